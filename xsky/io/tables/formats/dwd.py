"""What the metadata in a zip of the German weather service says about its reports.

A station may have moved, and some old records are not in UTC. The files ``Metadaten_Geographie``
and ``Metadaten_Parameter`` give the position and the zone for each span of days.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.errors import FileError
from xsky.io.paths import base_name
from xsky.io.period import Period
from xsky.io.tables import cells, times
from xsky.io.tables.description import find_column, require_column
from xsky.io.tables.headings import parse_heading
from xsky.io.tables.sources import Found
from xsky.io.tables.table import Block, Table
from xsky.io.tables.texts import Document

#: The title of the layout in the catalog.
TITLE = "DWD"

_PLACE_HEADINGS = {
    "latitude": "geogr.breite",
    "longitude": "geogr.laenge",
    "altitude (m)": "stationshoehe",
}
_DAILY_DIGITS, _TEN_MINUTE_DIGITS = 8, 12
#: Ten-minute records are in UTC+1 until the end of 1999, and in UTC from this time on.
_FIRST_TEN_MINUTES_IN_UTC = np.datetime64("1999-12-31T23:00")
_END_OF_1999 = np.datetime64("2000-01-01")
#: The note on East Germany's records, which are in UTC+1.
_EAST_GERMAN_NOTE = "MEZ (MD)"
#: Notes of a local clock. A plain "MEZ" is unclear too, since many such records are in fact in UTC.
_LOCAL_NOTE = re.compile(r"\b(MEZ|MOZ|WOZ|GZ)\b")
#: Hourly files with one of these columns come from SYNOP reports, and were always in UTC.
_ALWAYS_UTC = ("V_VV", "TD", "TD_STD", "V_S1_HHS", "V_N")
#: Other files need their metadata for records before this day.
_FIRST_DAY_IN_UTC = np.datetime64("2007-01-01")


class _Span(NamedTuple):
    """One row of metadata: its first and last day, written as 20210413, and its cells."""

    first: float
    last: float
    cells: dict[str, str]


class Metadata(NamedTuple):
    """The spans of each station, by its number."""

    places: dict[int, list[_Span]]
    parameters: dict[int, list[_Span]]


def is_metadata(path: str) -> bool:
    """Say whether a file is one of the notes that come with DWD's reports."""
    return base_name(path).startswith("Metadaten_")


def read_metadata(documents: Iterable[Document]) -> Metadata:
    """Read those of a zip's or a folder's files that give positions and zones."""
    metadata = Metadata({}, {})
    for document in documents:
        name = re.fullmatch(r"Metadaten_(Geographie|Parameter).*\.txt", base_name(document.path))
        if name:
            spans = metadata.places if name[1] == "Geographie" else metadata.parameters
            for station, span in _read_spans(document):
                spans.setdefault(station, []).append(span)
    return metadata


def apply_metadata(found: Found, metadata: Metadata, zone: str | None, period: Any) -> Found:
    """Give each report its position on that day, and its time in UTC.

    `zone` is the user's, for records whose zone is unclear. It is needed only within `period`.
    """
    table, layout = found.table.whole(), found.layout
    time_column = table.column(require_column(table, "MESS_DATUM"))
    time = times.read_times(time_column).values
    station = cells.read_numbers(table.column(require_column(table, "STATIONS_ID")), ".").values

    digits = max(map(len, time_column.sample))
    hours = _hours_ahead_of_utc(table, station, time, digits, metadata)
    is_unclear = np.isnan(hours)
    if is_unclear.any():
        if zone is None:
            _refuse_unclear(table.path, time[is_unclear], period)
        offset = clock.standard_time(zone or "UTC", year=2000).utcoffset(None)
        hours[is_unclear] = pd.Timedelta(offset or 0) / pd.Timedelta(hours=1)
    if hours.any():
        layout = replace(layout, title=f"{TITLE}, with old records converted to UTC")

    columns = list(table.block.cells)
    columns[time_column.index] = _as_cells(time - (hours * 3600).astype("m8[s]"))
    places = _places(station, time, metadata)
    block = Block([*columns, *map(_as_cells, places.values())], table.block.lines)
    headings = [*table.headings, *map(parse_heading, places)]
    return Found(replace(table, headings=headings).only(block), layout)


def _read_spans(document: Document) -> Iterator[tuple[int, _Span]]:
    lines = document.read_bytes().decode("latin-1").splitlines()
    rows = ([cell.strip() for cell in line.split(";")] for line in lines)
    names = [name.lower() for name in next(rows, [])]
    for row in rows:
        if re.fullmatch(r"[0-9]{1,9}", row[0]):  # a legend follows the rows
            named = dict(zip(names, row, strict=False))
            first, last = (_number(named, name) for name in ("von_datum", "bis_datum"))
            yield int(row[0]), _Span(np.nan_to_num(first), np.nan_to_num(last, nan=np.inf), named)


def _number(row: dict[str, str], name: str) -> float:
    return cells.parse_number(row.get(name, "")).value


def _day_numbers(time: NDArray[Any]) -> NDArray[np.float64]:
    """Write days as the metadata does."""
    index = pd.DatetimeIndex(time)
    return np.asarray(10_000 * index.year + 100 * index.month + index.day, float)


def _places(station: NDArray[Any], time: NDArray[Any], metadata: Metadata) -> dict[str, Any]:
    """Return columns of the position, which is NaN on a day that no span covers."""
    listed = [number for number in pd.unique(station) if number in metadata.places]
    if not listed:
        return {}
    day = _day_numbers(time)
    columns = {heading: np.full(len(time), np.nan) for heading in _PLACE_HEADINGS}
    for number in listed:
        spans = sorted(metadata.places[number], key=lambda span: span.first)
        for first, last, row in spans:
            is_in_span = (day >= first) & (day <= last) if len(spans) > 1 else True
            for heading, name in _PLACE_HEADINGS.items():
                columns[heading][(station == number) & is_in_span] = _number(row, name)
    return columns


def _hours_ahead_of_utc(
    table: Table, station: NDArray[Any], time: NDArray[Any], digits: int, metadata: Metadata
) -> NDArray[np.float64]:
    """Return the offset of each row's clock, or NaN where it is unclear."""
    if digits >= _TEN_MINUTE_DIGITS and not (time < _FIRST_TEN_MINUTES_IN_UTC).any():
        return np.zeros(len(time))
    if digits >= _TEN_MINUTE_DIGITS:
        return np.where(time < _END_OF_1999, 1.0, 0.0)
    if digits <= _DAILY_DIGITS:
        return np.zeros(len(time))

    is_always_utc = any(find_column(table, name) is not None for name in _ALWAYS_UTC)
    hours = np.where(is_always_utc | ~(time < _FIRST_DAY_IN_UTC), 0.0, np.nan)
    for number in pd.unique(station):
        rows = np.flatnonzero(station == number)
        spans = metadata.parameters.get(number, [])
        stated = [
            _stated_hours(
                [span for span in spans if span.cells.get("parameter") == name], time[rows]
            )
            for name in table.labels
        ]
        lowest, highest = np.fmin.reduce(stated), np.fmax.reduce(stated)
        agreed = np.where((lowest == highest) & np.isfinite(lowest), lowest, np.nan)
        hours[rows] = np.where(np.isnan(lowest), hours[rows], agreed)
    return hours


def _stated_hours(spans: list[_Span], time: NDArray[Any]) -> NDArray[np.float64]:
    """Return one parameter's offsets: NaN outside its spans, and infinity for an unclear clock."""
    hours = np.full(len(time), np.nan)
    if not spans:
        return hours
    day, is_midnight = _day_numbers(time), time == time.astype("M8[D]")
    for first, last, row in sorted(spans, key=lambda span: span.first):
        # Where two spans share a day, its midnight belongs to the earlier one.
        is_earlier = (day == first) & is_midnight & ~np.isnan(hours)
        note = row.get("zusatz-info", "")
        offset = 1 if _EAST_GERMAN_NOTE in note else np.inf if _LOCAL_NOTE.search(note) else 0
        hours[(day >= first) & (day <= last) & ~is_earlier] = offset
    return hours


def _refuse_unclear(path: str, time: NDArray[Any], period: Any) -> None:
    span, ticks = Period.parse(period, utc=True), time.view(np.int64)
    wanted = time[(ticks >= span.first) & (ticks <= span.last)].astype("M8[D]")
    if len(wanted):
        cause = f"its records from {wanted.min()} to {wanted.max()} may be in UTC or in UTC+1"
        remedy = "Give timezone='UTC' or timezone='UTC+1' for those, or a period= without them."
        raise FileError(path, cause, remedy)


def _as_cells(values: NDArray[Any]) -> Any:
    return pa.chunked_array([pa.array(values, from_pandas=True)])
