"""Reading the time and position of each row by a description, and counting rows left out."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.errors import FileError, XskyError, XskyWarning
from xsky.core.sphere import wrap_longitude
from xsky.io.period import Period
from xsky.io.tables import cells, times
from xsky.io.tables.abbreviations import check_abbreviations
from xsky.io.tables.description import TIME_ROLES, Description
from xsky.io.tables.headings import STANDARD_TIME, Heading, tidy
from xsky.io.tables.parsing import read_facts
from xsky.io.tables.table import Column, Table, join_blocks
from xsky.io.tables.time_columns import date_column, read_written_times

Mask = NDArray[np.bool_]

_NAT = np.datetime64("NaT", "ns")
_MAX_ZONE_OFFSET = 15 * 3600 * 10**9  # ns
# xsky's own tables have the column time_is_utc.
_ZONE_CELLS = {"true": "UTC", "false": "", "z": "UTC"}


@dataclass
class Tally:
    """The rows left out, by reason, with an example of each where one helps."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    lost_values: int = 0
    lost_example: str = ""

    def drop(self, keep: Mask, bad: Mask, why: str, column: Column | None = None) -> None:
        """Clear `keep` where `bad`, counting each row under the first reason that it meets."""
        newly = keep & bad
        if newly.any():
            self.counts[why] += int(newly.sum())
            if column:
                self.examples.setdefault(why, column.where(int(newly.argmax())))
            keep &= ~bad

    def note(self, is_lost: Mask, why: str, column: Column | None) -> None:
        """Count rows that stay for their other values, though one of their values is lost."""
        if is_lost.any() and column:
            self.lost_values += int(is_lost.sum())
            self.lost_example = (
                self.lost_example or f"{why}, such as {column.where(int(is_lost.argmax()))}"
            )

    def report(self, source: str, kept: int) -> None:
        """Warn of what was left out of `source`, or refuse it if that is everything."""
        dropped = self.counts.total()
        if dropped and not kept:
            remedy = "Check its columns and their units."
            raise FileError(source, f"no row can be used ({self})", remedy)
        if dropped or self.lost_values:
            message = f"{source}: left out {dropped:,} of {dropped + kept:,} rows: {self}."
            warnings.warn(message, XskyWarning, stacklevel=3)

    def __str__(self) -> str:
        reasons = []
        for why, count in self.counts.items():
            example = f", such as {self.examples[why]}" if why in self.examples else ""
            reasons.append(f"{count:,} {why}{example}")
        if self.lost_values:
            reasons.append(f"kept {self.lost_values:,} {self.lost_example}")
        return "; ".join(reasons) or "nothing"


class TimedRows(NamedTuple):
    """The rows of one block that have a time within the period."""

    part: Table
    time: NDArray[Any]


@dataclass
class TimeReader:
    """Reads one table's times, and records what kind of clock they turn out to have."""

    description: Description
    #: The zone of times that state none.
    zone: str | None
    period: Any
    tally: Tally
    is_utc: bool = False
    #: Whether the file left its zone open, so that `zone` was needed.
    needs_zone: bool = False
    #: The earliest and latest time in each block, as written.
    extremes: list[np.datetime64] = field(default_factory=list)
    _has_clock: bool = False

    def blocks(self) -> Iterator[TimedRows]:
        """Yield the usable rows of each block, in UTC if the zone is known."""
        description = self.description
        # Rows near a change of the clock wait, since any later block may show their order.
        waiting = []
        for block in description.table.parts():
            _require_same_facts(description, block)
            part = _selected(description, block)
            if not len(part):
                continue
            if date_column(description, part) is None:
                yield TimedRows(part, np.zeros(len(part), "m8[ns]"))
                continue
            written = read_written_times(description, part)
            waits = self._is_near_change(written, part)
            if waits.any():
                waiting.append(part.filter(waits).block)
                part, written = part.filter(~waits), written._replace(values=written.values[~waits])
            yield from self._usable_rows(part, written)
        if waiting:
            part = replace(description.table, block=join_blocks(waiting))
            yield from self._usable_rows(part, read_written_times(description, part))

    def _usable_rows(self, part: Table, written: times.Times) -> Iterator[TimedRows]:
        column = date_column(self.description, part)
        keep = np.ones(len(part), bool)
        self.tally.drop(keep, np.isnat(written.values), "with no time, or cut short", column)
        if not keep.any():
            return
        time = self._to_utc(written, part)
        if self.period is not None:
            keep &= self._is_in_period(time, written.values)
        why = "at a time that a daylight-saving change repeats or skips"
        self.tally.drop(keep, np.isnat(time), why, column)
        if keep.any():
            yield TimedRows(part.filter(keep), time if keep.all() else time[keep])

    def _is_near_change(self, written: times.Times, part: Table) -> Mask:
        """Find the rows within about a day of a daylight-saving change in any of their zones."""
        column = self.description.column("timezone", part)
        names = [self._stated_zone() or self.zone, *(column.distinct if column else ())]
        is_near = np.zeros(len(part), bool)
        for name in [] if written.is_utc else filter(None, names):
            with suppress(XskyError):  # an unknown zone is reported when it is applied
                is_near |= clock.is_near_change(written.values, name)
        return is_near

    def explain(self) -> str:
        """Say which zone the times were read in."""
        if date_column(self.description, self.description.table) is None:
            return "no times"
        if not self.is_utc:
            return "times as written, in no known zone"
        zone = self.zone if self.needs_zone else self._stated_zone()
        return f"times in {zone or 'the zone that each row states'}" + (
            ", without daylight saving" if self.needs_zone and self._is_standard_time() else ""
        )

    def _is_in_period(self, time: NDArray[Any], written: NDArray[Any]) -> Mask:
        """Find the rows in the period. Those whose time is unclear count if they may be in it."""
        self.extremes += [np.nanmin(written), np.nanmax(written)]
        span = Period.parse(self.period, utc=self.is_utc)
        ticks, written_ticks = time.view(np.int64), written.view(np.int64)
        is_inside: Mask = (ticks >= span.first) & (ticks <= span.last)
        may_be_inside = (written_ticks >= span.first - _MAX_ZONE_OFFSET) & (
            written_ticks <= span.last + _MAX_ZONE_OFFSET
        )
        return np.where(np.isnat(time), may_be_inside, is_inside)

    def _headings(self) -> list[Heading]:
        description = self.description
        indices = [
            description.roles[role][0].index for role in TIME_ROLES[:-1] if role in description
        ]
        return [description.table.headings[i] for i in indices if i is not None]

    def _heading_zones(self) -> list[str]:
        return [heading.zone for heading in self._headings() if heading.zone]

    def _stated_zone(self) -> str | None:
        zones = [zone for zone in self._heading_zones() if zone != STANDARD_TIME]
        return zones[0] if zones else self.description.zone

    def _is_standard_time(self) -> bool:
        return self.description.is_standard_time or STANDARD_TIME in self._heading_zones()

    def _to_utc(self, written: times.Times, part: Table) -> NDArray[Any]:
        if written.is_utc:
            self._set_clock(is_utc=True)
            return written.values
        column = (
            None
            if self._heading_zones() and self._stated_zone()
            else self.description.column("timezone", part)
        )
        if column is None:
            return self._from_zone(written.values, self._stated_zone(), part)
        time = np.full(len(part), _NAT)
        for code, text in enumerate(column.distinct):
            rows = column.codes == code
            if np.isnat(written.values[rows]).all():
                continue
            zone = self._zone_in_cell(text, column, int(rows.argmax()))
            time[rows] = self._from_zone(written.values[rows], zone, part.filter(rows))
        return time

    def _set_clock(self, *, is_utc: bool) -> None:
        """Record whether some rows' zone is known, which must be so for all the rows or none."""
        if self._has_clock and is_utc != self.is_utc:
            cause = "only some of its rows have a time zone"
            raise FileError(self.description.table.path, cause, "Give timezone= for the others.")
        self.is_utc, self._has_clock = is_utc, True

    def _zone_in_cell(self, text: str, column: Column, row: int) -> str | None:
        zone = _ZONE_CELLS.get(text.casefold(), "" if cells.is_blank(text) else tidy(text))
        if zone[:1].isdigit():  # a number of hours
            zone = f"+{zone}"
        try:
            return zone if zone and clock.parse_zone(zone) else None
        except XskyError:
            if self.zone and len(column.distinct) == 1:  # such as CST, which timezone= explains
                return None
            cause = f"{column.where(row)} is not the name of one time zone"
            remedy = "Give timezone=, or write zones like Asia/Shanghai or UTC+8."
            raise FileError(column.path, cause, remedy) from None

    def _from_zone(self, written: NDArray[Any], stated: str | None, part: Table) -> NDArray[Any]:
        self.needs_zone |= stated is None
        name = stated or self.zone
        self._set_clock(is_utc=name is not None)
        if name is None or name == "UTC":
            return written
        try:
            zone: tzinfo = clock.parse_zone(name)
        except XskyError as error:
            raise FileError(part.path, "the zone that it states is unknown", str(error)) from None
        if self._is_standard_time():
            zone = clock.standard_time(zone, pd.Timestamp(np.nanmin(written)).year)
        sites = np.zeros(len(part), np.int64)
        if zone.utcoffset(None) is None:  # its offset may change
            roles = ["station"] if "station" in self.description else ["latitude", "longitude"]
            for column in filter(None, (self.description.column(role, part) for role in roles)):
                sites = sites * len(column.distinct_cells) + column.codes
        utc = clock.to_utc_in_order(written, zone, sources=sites)
        if stated is None:
            check_abbreviations(part.path, self._headings(), name, written - utc)
        return utc


def read_positions(
    description: Description, part: Table, keep: Mask, tally: Tally
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return latitude and longitude, which are NaN throughout if the table has neither."""
    latitude = description.column("latitude", part)
    longitude = description.column("longitude", part)
    if latitude is None and longitude is None:
        return np.full(len(part), np.nan), np.full(len(part), np.nan)
    if latitude is None or longitude is None:
        lacking = "longitude" if latitude else "latitude"
        cause = f"it has no {lacking} among {part.describe()}"
        raise description.unclear(cause, {lacking: "HEADING"})
    north = _signed(cells.read_angles(latitude), description.column("north_south", part), "ns北南")
    east = _signed(cells.read_angles(longitude), description.column("east_west", part), "ew东西")
    is_off_earth = ~(abs(north) <= 90)
    if is_off_earth.any():
        seems_swapped = is_off_earth & (abs(north) <= 180) & (abs(east) <= 90)
        if seems_swapped.mean() > 0.5:
            cause = "most latitudes lie beyond 90, so latitude and longitude seem to be swapped"
            suggestion = {"latitude": longitude.heading.text, "longitude": latitude.heading.text}
            raise description.unclear(cause, suggestion)
    why = "with no possible position"
    tally.drop(keep, is_off_earth, why, latitude)
    is_unplaced = (north == 0) & (east == 0)  # as feeds write a station that they cannot place
    tally.drop(keep, ~((east >= -180) & (east <= 360)) | is_unplaced, why, longitude)
    return north, wrap_longitude(east) if (east >= 180).any() else east


def find_decimal_mark(description: Description) -> cells.Mark | None:
    """Return the table's decimal mark, if its positions or its separator show it."""
    if description.has_decimal_point:
        return "."
    mark = cells.decimal_mark([description.column("latitude"), description.column("longitude")])
    return mark or (None if description.table.separator == ";" else ".")


def _signed(degrees: NDArray[np.float64], column: Column | None, letters: str) -> Any:
    """Apply a column of hemispheres, whose `letters` are positive and negative by turns."""
    if column is None:
        return degrees
    signs = dict(zip(letters, (1, -1, 1, -1), strict=True))
    return abs(degrees) * column.map(lambda text: signs.get(text[:1].casefold(), np.nan), float)


def _selected(description: Description, part: Table) -> Table:
    if description.selection is None:
        return part
    index, wanted = description.selection
    return part.filter(part.column(index).map(wanted.__eq__, bool))


def _require_same_facts(description: Description, part: Table) -> None:
    """Refuse a file of several tables, if the lines above them state different stations."""
    if not part.block.notes:
        return
    used = {fields[0].constant for fields in description.roles.values()} | {description.zone}
    later = (read_facts(replace(part, title=[note])) for note in part.block.notes)
    first = {name: value for name, value in read_facts(part).items() if value in used}
    for facts in later if first else ():
        for name, value in facts.items():
            if first.get(name, value) != value:
                cause = f"it states {name.text!r} as {first[name]!r}, and further down as {value!r}"
                raise FileError(part.path, cause, "Save each table in a file of its own.")
