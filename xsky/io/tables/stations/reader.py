"""`open_stations`: any number of station files, as one set of reports."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core import clock
from xsky.core.errors import FileError, XskyWarning
from xsky.core.reports import make_reports
from xsky.core.types import PathLike
from xsky.core.units import require_metres_in
from xsky.io.listing import Paths, each, list_paths
from xsky.io.period import Period
from xsky.io.tables.description import Columns, check_columns
from xsky.io.tables.headings import Heading, parse_heading
from xsky.io.tables.layouts import known_layouts
from xsky.io.tables.rows import Tally, TimeReader
from xsky.io.tables.sources import (
    DATAFRAME,
    Found,
    Request,
    from_frame,
    name_all,
    quote_all,
    units_by_role,
)
from xsky.io.tables.stations import joining, roles
from xsky.io.tables.stations.blocks import UNNAMED, BlockReader, units_of_others
from xsky.io.tables.stations.files import open_files
from xsky.io.tables.stations.places import Positions, read_places
from xsky.io.tables.stations.quantities import METAR, QUANTITIES, SYNOP
from xsky.io.video.options import PeriodLike


def open_stations(
    path: Paths | pd.DataFrame,
    *,
    columns: Columns | None = None,
    units: str | Mapping[str, str] | None = None,
    column: str | Sequence[str] | None = None,
    timezone: str | None = None,
    default_timezone: str | None = None,
    time_format: str | None = None,
    period: PeriodLike | None = None,
    encoding: str | None = None,
    missing: float | Sequence[float] = (),
    positions: Positions | None = None,
    layout: PathLike | None = None,
) -> xr.Dataset:
    r"""Open station reports, with visibility in metres.

    Reads raw METAR, SYNOP in BUFR, MICAPS, the tables of many weather services, xsky's own saved
    series, and any CSV or Excel table. The attribute ``read_as`` says how each table was read.
    Rows that cannot be used are counted in a warning and in the attribute ``left_out``.

    Parameters
    ----------
    path
        A file, a folder, a glob, a list of them, or a DataFrame. Paths may be fsspec URLs.
    columns
        Which heading has which role, as in ``{"station": "numer_sta", "visibility": "vv"}``.
        Roles that are not named are found from the headings. The role "ignore" lists columns
        that are to be left unread.
    units
        The unit of visibility, if the file does not define it: "m", "km", "mi", "metar" (metres,
        with 9999 for "10 km or more") or "synop" (WMO code 4377). Or units by role, as in
        ``{"visibility": "km", "air_temperature": "degC"}``.
    column
        The column to read, or several; only rows with a value there are kept. A column that is
        not visibility keeps its own name and unit.
    timezone
        The zone of times that state none, such as "Asia/Shanghai". If no file needs it, it
        replaces the zone that MICAPS and Iowa's exports have by convention.
    default_timezone
        As `timezone`, which overrides it, but it never replaces a format's usual zone.
    time_format
        How dates are written, as for `strptime`, if they could be read in two ways.
    period
        A day, or a first and last time, as for `open_camera`: in UTC if the zone is known.
        Only those rows are held in memory.
    encoding
        The text encoding, if it is not UTF-8, UTF-16, GBK or Windows-1252.
    missing
        Further numbers that stand for a missing value.
    positions
        Where the stations are: a table or DataFrame with station, latitude, longitude and perhaps
        altitude; or a mapping from station to (latitude, longitude).
    layout
        A TOML file that describes the table, or the name of a layout in the catalog.

    Returns
    -------
    xarray.Dataset
        ``visibility`` and ``censored`` along ``report``, in order of time, with
        coordinates ``station``, ``time``, ``latitude`` and ``longitude``. Where the files have
        them, also ``air_temperature``, ``dew_point_temperature``, ``cloud_base_height`` and the
        coordinate ``altitude``. ``sel(time=...)`` selects reports.

    Raises
    ------
    FileError
        If a file could be read in more than one way. The message shows the option to give.

    Examples
    --------
    >>> import pandas as pd
    >>> import xsky
    >>> table = pd.DataFrame({"poste": ["A", "B"], "date": "2021-04-13 05:00", "vv": [0.8, 12]})
    >>> reports = xsky.open_stations(table, columns={"visibility": "vv"}, units="km")
    >>> reports.station.values.tolist(), reports.visibility.values.tolist()
    (['A', 'B'], [800.0, 12000.0])
    """
    for zone in filter(None, (timezone, default_timezone)):
        clock.parse_zone(zone)
    if period is not None:
        Period.parse(period, utc=True)
    names = [column] if isinstance(column, str) else list(column or ())
    options = _Options(
        source=path if isinstance(path, pd.DataFrame) else _list_files(path),
        request=_make_request(columns, units, names, time_format, layout),
        column=names,
        zone=timezone or default_timezone,
        period=period,
        encoding=encoding,
        missing=np.ravel(missing).tolist(),
        places=None if positions is None else read_places(positions, encoding),
    )
    reading = _Reading.of(options)
    if timezone and reading.in_usual_zone and not reading.needs_zone:
        reading = _in_another_zone(reading, options, timezone)

    files = [DATAFRAME] if isinstance(options.source, pd.DataFrame) else options.source
    source, tally = name_all(files), reading.blocks.tally
    if not reading.tables:
        _refuse_as_empty(source, reading, period)
    numbers = reading.blocks.numbers
    arrays = joining.in_order_of_time(joining.join(reading.tables, tally))
    arrays = joining.without_repeats(source, arrays, numbers.get(UNNAMED), tally)
    tally.report(source, len(arrays["time"]))
    arrays["station"] = np.array(list(numbers), object).take(arrays["station"])
    first = reading.tables[0]
    reports = make_reports(arrays, utc=first.is_utc, call=f"open_stations({quote_all(files)})")
    for name, unit in first.units.items():
        reports[name].attrs["units"] = unit
    return reports.assign_attrs(read_as="\n".join(reading.explanations), left_out=str(tally))


@dataclass(frozen=True)
class _Options:
    """The options of `open_stations`, checked."""

    source: list[str] | pd.DataFrame
    request: Request
    column: Sequence[str]
    zone: str | None
    period: Any
    encoding: str | None
    missing: Sequence[float]
    places: pd.DataFrame | None

    def tables(self) -> Iterator[Found]:
        if isinstance(self.source, pd.DataFrame):
            return iter([from_frame(DATAFRAME, self.source, self.request)])
        return open_files(self.source, self.request, self.encoding, self.zone, self.period)


@dataclass
class _Reading:
    """What has been read from all the tables."""

    blocks: BlockReader
    tables: list[joining.Reports] = field(default_factory=list)
    #: How the tables were read, each way once.
    explanations: dict[str, None] = field(default_factory=dict)
    #: The files that were read in their format's usual zone, with that zone.
    in_usual_zone: dict[str, str] = field(default_factory=dict)
    #: Whether any other file left its zone open.
    needs_zone: bool = False
    extremes: list[np.datetime64] = field(default_factory=list)

    @classmethod
    def of(cls, options: _Options, *, keeps_usual_zones: bool = True) -> "_Reading":
        reading = cls(BlockReader(options.missing, Tally()))
        for found in options.tables():
            reading._add(found, options, keeps_usual_zones)
        return reading

    def _add(self, found: Found, options: _Options, keeps_usual_zone: bool) -> None:
        places = options.places
        source = roles.describe_stations(
            found, options.request, options.column, has_positions=places is not None
        )
        description, table = source.description, found.table
        usual_zone = description.usual_zone if keeps_usual_zone else None
        times = TimeReader(
            description, usual_zone or options.zone, options.period, self.blocks.tally
        )
        blocks = [self.blocks.read(source, rows, places) for rows in times.blocks()]
        if blocks:
            units = units_of_others(source)
            labels = tuple(table.labels)
            self.tables.append(joining.Reports(table.path, labels, times.is_utc, units, blocks))
            self.explanations[f"{description.explain()}; {times.explain()}."] = None
        self.extremes += times.extremes
        if times.needs_zone and usual_zone:
            self.in_usual_zone[table.path] = usual_zone
        elif times.needs_zone:
            self.needs_zone = True


def _in_another_zone(reading: _Reading, options: _Options, timezone: str) -> _Reading:
    """Read the files again in `timezone`, which can only be meant for those with a usual zone."""
    again = _Reading.of(options, keeps_usual_zones=False)

    def first_times(done: _Reading) -> list[list[Any]]:
        return [table.blocks[0]["time"][:1].tolist() for table in done.tables]

    if first_times(again) != first_times(reading):
        path, usual = next(iter(reading.in_usual_zone.items()))
        message = (
            f"{path}: read in {timezone}, though its format is usually in {usual}. "
            "If it is, leave timezone= out; cameras can have zones of their own."
        )
        warnings.warn(message, XskyWarning, stacklevel=3)
    return again


def _refuse_as_empty(source: str, reading: _Reading, period: Any) -> None:
    if reading.extremes:
        first, last = pd.Timestamp(min(reading.extremes)), pd.Timestamp(max(reading.extremes))
        cause = f"its reports run from {first} to {last}, outside {Period.parse(period, utc=True)}"
        raise FileError(source, cause, "Choose another period.")
    cause = f"no row can be used ({reading.blocks.tally})"
    raise FileError(source, cause, "Check its columns and their units.")


def _list_files(source: Paths) -> list[str]:
    """List the files. A Zarr store is a folder, but counts as one file."""
    items = [os.fspath(item).rstrip("/") or "/" for item in each(source)]
    stores = [item for item in items if item.lower().endswith(".zarr")]
    others = [item for item in items if item not in stores]
    return [*(list_paths(others) if others else ()), *stores]


def _make_request(
    columns: Columns | None,
    units: str | Mapping[str, str] | None,
    column: Sequence[str],
    time_format: str | None,
    layout: PathLike | None,
) -> Request:
    checked = check_columns(columns, roles.ROLES)
    by_role = units_by_role(units, ["visibility", *QUANTITIES])
    unit = by_role.get("visibility", "m")
    if unit.casefold() not in (METAR, SYNOP):
        require_metres_in(unit)
    named = [*column, *(name for role in roles.MAIN_ROLES for name in checked.get(role, ()))]
    wanted = {parse_heading(name).name for name in named}

    def is_main(heading: Heading) -> bool:
        return heading.name in wanted if wanted else roles.is_visibility(heading)

    def is_known(heading: Heading) -> bool:
        return heading.name in wanted or roles.is_known(heading)

    layouts = known_layouts("stations", roles.ROLES, layout)
    return Request(checked, by_role, time_format, layouts, layout is not None, is_main, is_known)
