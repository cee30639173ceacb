"""`open_strokes`: the files of lightning location networks, as one table."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.cf import describe
from xsky.core.errors import FileError, XskyError
from xsky.core.types import PathLike
from xsky.core.units import convert
from xsky.io.listing import Paths, list_paths
from xsky.io.paths import base_name
from xsky.io.tables import cells, sources
from xsky.io.tables.description import (
    IGNORE,
    PLACE_ROLES,
    TIME_ROLES,
    Columns,
    Description,
    check_columns,
    spell_columns,
)
from xsky.io.tables.formats import adtd, glm
from xsky.io.tables.guessing import place
from xsky.io.tables.guessing import strokes as guessing
from xsky.io.tables.guessing.time import guess_time, is_time
from xsky.io.tables.headings import Heading, parse_heading
from xsky.io.tables.layouts import Layout, known_layouts
from xsky.io.tables.rows import Tally, TimedRows, TimeReader, find_decimal_mark, read_positions
from xsky.io.tables.sources import Found, Request
from xsky.io.tables.table import Column, Table
from xsky.io.tables.texts import NETCDF, Document, open_documents
from xsky.io.video.options import PeriodLike

ROLES = (*TIME_ROLES, *PLACE_ROLES, "peak_current", "polarity", "in_cloud", "location_error")

_UNITS = {"peak_current": "kA", "location_error": "m"}
_ATTRS = {
    "peak_current": {"long_name": "peak current, negative for a negative stroke", "units": "kA"},
    "in_cloud": {"long_name": "1 for a pulse within the cloud, 0 for a stroke to ground"},
    "location_error": {"long_name": "semi-major axis of the network's error ellipse", "units": "m"},
    "network": {"long_name": "format of the file"},
}
_COORDINATES = ("time", "latitude", "longitude")
_QUARTER_HOUR = 900 * 10**9  # ns; midnight in any zone is a multiple of it
_REMEDY = (
    "Give the network's own file, head the columns time, latitude and longitude, "
    'or name them, as in columns={"latitude": "HEADING"}.'
)


def open_strokes(
    path: Paths | pd.DataFrame,
    *,
    columns: Columns | None = None,
    units: str | Mapping[str, str] | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    period: PeriodLike | None = None,
    encoding: str | None = None,
    layout: PathLike | None = None,
) -> xr.Dataset:
    r"""Open a lightning location network's strokes.

    Reads ADTD, GLD360, UALF, WWLLN, Blitzortung, Earth Networks and GOES GLM files, and any CSV or
    Excel table of time, latitude and longitude. The attribute ``read_as`` says how each table was
    read. Rows that cannot be used are counted in a warning and in the attribute ``left_out``.

    Parameters
    ----------
    path
        A file, a folder, a glob, a list of them, or a DataFrame. Paths may be fsspec URLs.
    columns
        Which heading has which role, as in ``{"time": "utc", "peak_current": "amp"}``. Roles that
        are not named are found from the headings. The role "ignore" lists columns that are to be
        left unread.
    units
        The unit of the peak current, "kA" or "A", if the file does not define it. Or units by
        role, as in ``{"location_error": "km"}``.
    timezone
        The zone of times that state none. ADTD files do not; they are usually in Beijing time,
        "Asia/Shanghai". The other networks are in UTC whatever this is.
    time_format
        How dates are written, as for `strptime`, if they could be read in two ways.
    period
        A day, or a first and last time, as for `open_camera`: in UTC if the zone is known.
    encoding
        The text encoding, if it is not UTF-8, UTF-16, GBK or Windows-1252.
    layout
        A TOML file that describes the table, or the name of a layout in the catalog.

    Returns
    -------
    xarray.Dataset
        ``peak_current``, ``in_cloud``, ``location_error`` (each NaN where the network does not
        give it) and ``network`` along ``stroke``, in order of ``time``, with ``latitude`` and
        ``longitude``. A stroke that several files hold appears once. Times are rounded to the
        microsecond.

    Raises
    ------
    FileError
        If a file could be read in more than one way. The message shows the option to give.

    Examples
    --------
    >>> import pandas as pd
    >>> import xsky
    >>> table = pd.DataFrame({"utc": ["2016-01-01 00:00:00.25"], "y": -7.6, "x": -64.7, "i": -9500})
    >>> roles = {"latitude": "y", "longitude": "x", "peak_current": "i"}
    >>> stroke = xsky.open_strokes(table, columns=roles, units="A").isel(stroke=0)
    >>> print(stroke.time.values, stroke.longitude.values, stroke.peak_current.values)
    2016-01-01T00:00:00.250000000 -64.7 -9.5
    """
    if timezone:
        clock.parse_zone(timezone)
    request = _make_request(columns, units, time_format, layout)
    if isinstance(path, pd.DataFrame):
        files = [sources.DATAFRAME]
        tables = iter([sources.from_frame(sources.DATAFRAME, path, request)])
    else:
        files = list(list_paths(path))
        tables = (found for file in files for found in _open_file(file, request, encoding))

    tally = Tally()
    frames = []
    explanations: dict[str, None] = {}
    file_by_clock: dict[bool, str] = {}
    for found in tables:
        description = _describe(found, request)
        times = TimeReader(description, timezone, period, tally)
        blocks = [_read_block(description, rows, tally) for rows in times.blocks()]
        if blocks:
            frames.append(pd.concat(blocks))
            _require_seconds(description, frames[-1]["time"].to_numpy())
        if blocks or times.extremes:
            file_by_clock[times.is_utc] = found.table.path
            explanations[f"{description.explain()}; {times.explain()}."] = None
    if len(file_by_clock) > 1:
        cause = f"its times have no zone, but those of {base_name(file_by_clock[True])} are in UTC"
        remedy = "Give timezone=, such as timezone='Asia/Shanghai'."
        raise FileError(file_by_clock[False], cause, remedy)

    frame = _in_order(_joined(frames))
    tally.report(sources.name_all(files), len(frame))
    strokes = xr.Dataset(
        {name: ("stroke", frame[name].to_numpy(), attrs) for name, attrs in _ATTRS.items()},
        {name: ("stroke", frame[name].to_numpy()) for name in _COORDINATES},
    )
    strokes = clock.mark(strokes, False not in file_by_clock)
    call = f"open_strokes({sources.quote_all(files)})"
    strokes = describe(strokes, title="Strokes", call=call, kind="strokes")
    return strokes.assign_attrs(
        read_as="\n".join(explanations) or "No strokes.", left_out=str(tally)
    )


def _make_request(
    columns: Columns | None,
    units: str | Mapping[str, str] | None,
    time_format: str | None,
    layout: PathLike | None,
) -> Request:
    checked = check_columns(columns, ROLES)
    by_role = sources.units_by_role(units, list(_UNITS))
    for role, unit in by_role.items():
        convert(1.0, unit, _UNITS[role], name=f"By units=, the {role}")
    named = {parse_heading(name).name for name in checked.get("latitude", ())}

    def is_main(heading: Heading) -> bool:
        return heading.name in named or bool(re.fullmatch("|".join(place.LATITUDE), heading.name))

    def is_known(heading: Heading) -> bool:
        patterns = [*place.LATITUDE, *place.LONGITUDE, *guessing.CURRENT]
        return is_time(heading) or bool(re.fullmatch("|".join(patterns), heading.name))

    layouts = known_layouts("strokes", ROLES, layout)
    return Request(checked, by_role, time_format, layouts, layout is not None, is_main, is_known)


def _open_file(path: str, request: Request, encoding: str | None) -> Iterator[Found]:
    """Yield each table of strokes in a file."""
    texts = []
    for document in open_documents(path, encoding):
        if document.binary_format == NETCDF:
            yield glm.read_glm(document.path)
        elif document.binary_format:
            texts.append(document)
        elif adtd.is_adtd(document.top):
            yield adtd.read_adtd(document)
        elif "".join(document.top[:5]).lstrip().startswith("{"):
            yield _read_blitzortung_json(document)
        else:
            texts.append(document)
    if texts:
        yield from sources.find_tables(texts, request, _REMEDY)


def _read_blitzortung_json(document: Document) -> Found:
    try:
        rows = pd.read_json(io.StringIO(document.read_text()), lines=True, dtype=False)
    except (ValueError, OverflowError) as error:
        cause = f"it is not one JSON object to a line ({error})"
        raise FileError(document.path, cause, "Download it again.") from None
    table = Table.from_frame(document.path, rows.filter(["time", "lat", "lon"]))
    return Found(table, Layout("Blitzortung", kind="strokes", timezone="UTC"))


def _describe(found: Found, request: Request) -> Description:
    description = sources.describe_as_told(found, request)
    place.guess_position(description)
    guess_time(description)
    guessing.guess_stroke_values(description)
    for role in _COORDINATES:
        has_date = role == "time" and ("date" in description or "year" in description)
        if role not in description and not has_date and len(found.table):
            cause = f"it has no {role} among {found.table.describe()}"
            raise description.unclear(cause, {role: "HEADING"})
    for role, unit in request.units.items():
        if role in description:
            description.roles[role] = [
                sources.with_unit(found.table, description.roles[role][0], unit)
            ]
    guessing.guess_stroke_units(description)
    return description


def _read_block(description: Description, rows: TimedRows, tally: Tally) -> pd.DataFrame:
    part = rows.part
    keep = np.ones(len(part), bool)
    latitude, longitude = read_positions(description, part, keep, tally)
    current = _read_measure(description, "peak_current", part)
    current = np.where(np.isin(abs(current), guessing.MISSING_KILOAMPERES), np.nan, current)
    polarity = description.column("polarity", part)
    if polarity:
        current = abs(current) * _read_signs(polarity)
    kinds = description.column("in_cloud", part)
    network = pd.Index([description.layout or "table"], dtype="object")  # text converts slowly
    columns = {
        "time": pd.DatetimeIndex(rows.time).round("us"),  # cftime reads nothing finer
        "latitude": latitude,
        "longitude": longitude,
        "peak_current": current,
        "in_cloud": kinds.map(_is_in_cloud, float) if kinds else np.nan,
        "location_error": _read_measure(description, "location_error", part),
        "network": pd.Categorical.from_codes(np.zeros(len(part), np.int8), network),
    }
    return pd.DataFrame(columns)[keep]


def _read_measure(description: Description, role: str, part: Table) -> NDArray[np.float64]:
    column = description.column(role, part)
    if column is None:
        return np.full(len(part), np.nan)
    item = description.roles[role][0]
    numbers = cells.read_numbers(column, find_decimal_mark(description) or ".")
    remedy = "Write it like -18.5, or leave the cell empty."
    column.refuse(numbers.unreadable, "is not a number", remedy)
    values = np.where(np.isin(numbers.values, item.missing), np.nan, numbers.values)
    try:
        return convert(
            values, item.unit or "", _UNITS[role], name=f"column {column.heading.text!r}"
        )
    except XskyError as error:
        raise FileError(column.path, str(error).partition(". ")[0], "Give units=.") from None


def _read_signs(column: Column) -> NDArray[np.float64]:
    def sign(text: str) -> float:
        if re.fullmatch(guessing.POSITIVE, text.casefold()):
            return 1
        if re.fullmatch(guessing.NEGATIVE, text.casefold()):
            return -1
        return np.nan if cells.is_blank(text) else 0

    signs: NDArray[np.float64] = column.map(sign, float)
    remedy = f"Write + or -, or give {spell_columns({IGNORE: column.heading.text})}."
    column.refuse(signs == 0, "is not a sign", remedy)
    return signs


def _is_in_cloud(text: str) -> float:
    if re.fullmatch(rf"1(\.0)?|true|yes|c|{guessing.IN_CLOUD}", text.casefold()):
        return 1
    return (
        0 if re.fullmatch(rf"0(\.0)?|false|no|g|{guessing.TO_GROUND}", text.casefold()) else np.nan
    )


def _require_seconds(description: Description, times: NDArray[Any]) -> None:
    """Refuse strokes that have only dates, or that all fall on whole minutes."""
    first = times[:1000]
    has_clock = "time" in description or "hour" in description
    if len(first) and not has_clock and not (first.view(np.int64) % _QUARTER_HOUR).any():
        raise description.unclear("its dates have no time of day", {"time": "HEADING"})
    if len(set(first)) > 2 and (first == first.astype("M8[m]")).all():
        cause = "its times have lost their seconds, as they do when a spreadsheet saves a CSV"
        raise FileError(description.table.path, cause, "Give the network's own file.")


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join tables, keeping once a stroke that several hold."""
    if not frames:
        empty = pd.DataFrame(columns=[*_COORDINATES, *_ATTRS], dtype=float)
        return empty.astype({"time": "M8[ns]", "network": object})
    if len(frames) == 1:
        return frames[0]
    # Numbering equal rows keeps those within one file, which whole seconds can make.
    numbered = [frame.assign(copy=frame.groupby(list(_COORDINATES)).cumcount()) for frame in frames]
    return pd.concat(numbered).drop_duplicates()


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort by time, and the few strokes that share a time by place, so that file order is moot."""
    times = frame["time"].to_numpy()
    order = np.argsort(times, kind="stable")
    is_same = times[order[1:]] == times[order[:-1]]
    tied = np.flatnonzero(np.r_[is_same, False] | np.r_[False, is_same])
    keys = [frame[name].to_numpy()[order[tied]] for name in ("longitude", "latitude", "time")]
    order[tied] = order[tied][np.lexsort(keys)]
    return frame.iloc[order]
