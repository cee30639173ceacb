"""Putting a time together from the columns that hold its parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.io.tables import cells, times
from xsky.io.tables.description import IGNORE, Description, spell_columns
from xsky.io.tables.table import Column, Table

_NAT = np.datetime64("NaT", "ns")
# Each finer part of a time: its length, and the length of the part that it divides, in ns.
_FINER_PARTS = {
    "second_of_day": (1e9, 86_400e9),
    "minute": (60e9, 3600e9),
    "second": (1e9, 60e9),
    "millisecond": (1e6, 1e9),
    "microsecond": (1e3, 1e9),
    "nanosecond": (1.0, 1e9),
}
_MILLISECOND = 1e6


def date_column(description: Description, part: Table) -> Column | None:
    """Return the column in which the time starts, if the table has times."""
    roles = [role for role in ("date", "year", "time") if role in description]
    return description.column(roles[0], part) if roles else None


def _require(description: Description, role: str, part: Table) -> Column:
    column = description.column(role, part)
    if column is None:
        cause = f"it has no {role} among {part.describe()}"
        raise description.unclear(cause, {role: "HEADING"})
    return column


def read_written_times(description: Description, part: Table) -> times.Times:
    """Put the columns of the time together."""
    of_day = description.column("time", part) or description.column("hour", part)
    if "date" in description:
        time, is_utc = times.read_times(
            _require(description, "date", part), description.time_format
        )
    elif "year" in description:
        time, is_utc = _read_calendar(description, part), False
    else:
        time, is_utc = times.read_times(
            _require(description, "time", part), description.time_format
        )
        of_day = description.column("hour", part)
    if of_day:
        since_midnight, is_utc = times.read_times_of_day(of_day)
        time = time.astype("M8[D]") + since_midnight

    am_pm = description.column("am_pm", part)
    if am_pm:
        hours = (time - time.astype("M8[D]")) // np.timedelta64(1, "h") * ~np.isnat(time)
        is_pm = am_pm.map(lambda text: text[:1].casefold() in ("p", "下"), bool)
        is_am = am_pm.map(lambda text: text[:1].casefold() in ("a", "上"), bool)
        shift = 12 * (is_pm & (hours < 12)) - 12 * (is_am & (hours == 12))
        time = np.where(is_am | is_pm, time + shift.astype("m8[h]"), _NAT)
    for role in _FINER_PARTS:
        if role in description:
            time = _with_finer_part(time, _require(description, role, part), role)
    return times.Times(time, is_utc)


def _read_part(column: Column) -> NDArray[np.float64]:
    numbers = cells.read_numbers(column, ".")
    column.refuse(numbers.unreadable, "is not a number", "Correct it, or leave the cell empty.")
    return numbers.values


def _read_calendar(description: Description, part: Table) -> NDArray[np.datetime64]:
    """Make dates of the year, and either the month and day or the day of the year."""
    year_column = _require(description, "year", part)
    year = times.full_year(_read_part(year_column))
    counts_days = "day_of_year" in description
    day = _read_part(_require(description, "day_of_year" if counts_days else "day", part))
    month = np.ones(len(part)) if counts_days else _read_part(_require(description, "month", part))
    is_given = np.isfinite(year + month + day)
    is_valid = (year >= times.FIRST_YEAR) & (year <= times.LAST_YEAR) & np.isin(month, range(1, 13))
    is_valid &= np.isin(day, range(1, 367))
    months = np.where(is_valid, 12 * (year - 1970) + month - 1, 0).astype(int).astype("M8[M]")
    dates = months.astype("M8[D]") + np.where(is_valid, day - 1, 0).astype(int)
    within = "M8[Y]" if counts_days else "M8[M]"
    is_valid &= dates.astype(within) == months.astype(within)
    if (is_given & ~is_valid).any():
        line = part.block.lines[(is_given & ~is_valid).argmax()]
        raise FileError(part.path, f"the date on line {line} does not exist", "Correct it.")
    return np.where(is_given, dates.astype("M8[ns]"), _NAT)


def _with_finer_part(time: NDArray[Any], column: Column, role: str) -> NDArray[Any]:
    """Add minutes, seconds or fractions to times, unless those hold them already."""
    length, whole = _FINER_PARTS[role]
    added = np.round(_read_part(column) * length)
    ticks = time.view(np.int64)
    if length < _MILLISECOND and not (added >= _MILLISECOND).any():
        whole = _MILLISECOND  # the column divides a millisecond, and not a second
    present = ticks % int(whole)
    is_possible = (added >= 0) & (added < whole + length) & ~np.isnat(time)
    disagrees = is_possible & (present > 0) & (abs(added - present) >= max(length, _MILLISECOND))
    remedy = f"If it is no {role}, give {spell_columns({IGNORE: column.heading.text})}."
    column.refuse(disagrees, "disagrees with the time on that line", remedy)
    extra = np.where(is_possible, np.maximum(added - present, 0), 0).astype("m8[ns]")
    return np.where(is_possible, time + extra, _NAT)
