"""Dates and times of day from a table's cells, in the spellings that people use."""

import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.io.tables.cells import is_blank
from xsky.io.tables.headings import tidy
from xsky.io.tables.table import Column

#: A year of two digits is in this century below this, and in the last century from it on.
CENTURY_PIVOT = 50
FIRST_YEAR, LAST_YEAR = 1800, 2199

#: The ``time_format=`` of Unix time.
UNIX_FORMAT = "%s"
#: The ``time_format=`` of a spreadsheet's count of days.
SPREADSHEET_FORMAT = "spreadsheet"

_FIRST, _END = np.datetime64(f"{FIRST_YEAR}"), np.datetime64(f"{LAST_YEAR + 1}")
_ANY_DAY = "2000-01-01"
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ms")
# Unix time in seconds, or in milli-, micro- or nanoseconds. Digits from 19 or 20 start a year.
_UNIX_TIME = re.compile(r"1[0-8]\d{8}(\.\d+|(\d{3}){1,3}(\.0)?)?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[ T_]?(\d\d)(\d\d)?(\d\d(?:\.\d+)?)?)?(Z?)(?:\.0)?")
_CHINESE = re.compile(
    r"(\d{4}) ?年 ?(\d+) ?月 ?(\d+) ?日? ?(上午|下午)? ?"
    r"(?:(\d+) ?[:时点]?(?: ?(\d+) ?[:分]?(?: ?([\d.]+) ?秒?)?)?)?(.*)"
)
_YEAR_NOT_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d),?")
_TWELVE_HOURS = re.compile(
    r"(?<![\d:])(\d\d?)((?::\d\d){1,2}(?:\.\d+)?) ?([ap])\.?m\b\.?", re.IGNORECASE
)
_HOUR_24 = re.compile(r"(?<=[ T])24(?=:00(:00(\.0+)?)?(?![:.\d]))")
_ZONED = re.compile(r":\d\d(\.\d+)? ?(Z|[+-]\d\d:?(\d\d)?)$")
_NAMED_OFFSET = re.compile(
    r" ?(?:UTC|GMT) ?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: \(.*\))?", re.IGNORECASE
)
# The orders of a date's parts, each with the part that comes first.
_ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}
# The parts of a time of day, with their codes for strptime.
_CLOCK_CODES = [
    (r"\d\d?:\d\d", "%H:%M"),
    (r"(?<=%M:)\d\d", "%S"),
    (r"(?<=%S[.,])\d+", "%f"),
    (r"[ap]m\b", "%p"),
    (r"Z$|[+-]\d\d:?\d\d$", "%z"),
]
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"


class Times(NamedTuple):
    """Instants, or durations since midnight. Blank cells are NaT."""

    values: NDArray[Any]
    #: True if the cells state their zone, in which case the values are in UTC.
    is_utc: bool


def read_times(column: Column, time_format: str | None = None) -> Times:
    """Parse a column of dates, with or without their times of day."""
    is_for_strptime = time_format not in (UNIX_FORMAT, SPREADSHEET_FORMAT)
    if time_format and is_for_strptime and not pa.types.is_timestamp(column.stored.type):
        return _parse_by_format(column, time_format)
    cells = column.distinct_cells if column.is_encoded else column.cells
    times = _cast_iso(cells) or _cast_compact(cells)
    if times and column.is_encoded:
        return times._replace(values=times.values.take(column.codes))
    times = times or _cast_unix(column)
    if times:
        return times
    return _parse_iso(column, [_spell_time(column, tidy(text)) for text in column.distinct])


def read_times_of_day(column: Column) -> Times:
    """Parse a column of cells such as 5, 0530, 5:30 or 5:30 PM."""
    times = None
    if column.is_text and ":" in "".join(column.sample[:1]):
        times = _cast_iso(pc.binary_join_element_wise(_ANY_DAY, column.cells, " "))
    if times is None:
        texts = [_spell_time_of_day(column, tidy(text)) for text in column.distinct]
        times = _parse_iso(column, texts)
    return Times(times.values - np.datetime64(_ANY_DAY), times.is_utc)


def full_year(year: Any) -> Any:
    """Give years of two digits their century."""
    return np.where(year < 100, year + np.where(year < CENTURY_PIVOT, 2000, 1900), year)


def _cast_iso(cells: Any) -> Times | None:
    """Convert cells at once if all are ISO 8601, which may come by the million."""
    if pa.types.is_timestamp(cells.type):
        kinds = [cells.type]
    elif pa.types.is_string(cells.type):
        kinds = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    else:
        return None
    for kind in kinds:
        try:
            cells[:100].cast(kind)  # a failure is slow in a long column
            stamps = cells.cast(kind)
        except pa.ArrowException:
            continue
        values = stamps.to_numpy()
        if (values < _FIRST).any() or (values >= _END).any():
            return None
        # Arrow's own conversion is several times faster than NumPy's.
        return Times(stamps.cast(pa.timestamp("ns", kind.tz)).to_numpy(), kind.tz is not None)
    return None


def _cast_compact(cells: Any) -> Times | None:
    """Convert cells at once if all are like 2021041305, with or without minutes and seconds."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    for rows in texts[:1], texts:  # the first row nearly always settles it
        if not pc.all(pc.match_substring_regex(rows, r"^(19|20)\d{6}(\d\d){0,3}$")).as_py():
            return None
    parts = r"(....)(..)(..)(..)(..)(..)"
    padded = pc.utf8_rpad(texts, 14, "0")
    return _cast_iso(pc.replace_substring_regex(padded, parts, r"\1-\2-\3T\4:\5:\6"))


def _cast_unix(column: Column) -> Times | None:
    """Convert cells at once if all are whole numbers of Unix time."""
    if not column.sample or not _UNIX_TIME.fullmatch(column.sample[0]):
        return None
    texts = column.cells.cast(pa.string())
    if not pc.all(pc.match_substring_regex(texts, r"^1[0-8]\d{8}(\d{3}){0,3}$")).as_py():
        return None
    nanoseconds = pc.utf8_rpad(texts, 19, "0").cast(pa.int64())
    return Times(nanoseconds.cast(pa.timestamp("ns")).to_numpy(), True)


def _parse_by_format(column: Column, time_format: str) -> Times:
    texts = np.array(["" if is_blank(text) else text for text in column.distinct], object)
    is_utc = "%z" in time_format
    try:
        times = pd.to_datetime(texts, format=time_format, errors="coerce", utc=is_utc)
    except (ValueError, re.error) as error:
        cause = f"{time_format!r} is not a format of times ({error})"
        raise FileError(column.path, cause, "Write it like '%d/%m/%Y %H:%M'.") from None
    is_wrong = (texts != "") & times.isna()
    _refuse(column, is_wrong, f"is not written as {time_format!r}", "Correct time_format=.")
    return _spread(column, times)


def _parse_iso(column: Column, spelt: list[str]) -> Times:
    """Parse a column's distinct cells, which have been respelt as nearly as possible in ISO."""
    is_hour_24 = np.array([bool(_HOUR_24.search(text)) for text in spelt], np.bool_)
    texts = np.array([_HOUR_24.sub("00", text) for text in spelt], object)
    is_given = np.asarray(texts != "")
    is_zoned = np.array([bool(_ZONED.search(text)) for text in texts], np.bool_)
    is_utc = bool(is_zoned.any())
    if is_utc:
        remedy = "Write every time like 2021-04-13T05:00Z."
        _refuse(column, is_given & ~is_zoned, "has no time zone, though other times have", remedy)

    names_month = any(re.search(_MONTH, text, re.IGNORECASE) for text in texts)
    # Pandas would take a bare number for a year, and guess at a date that lacks a part.
    is_whole = np.array([_is_whole_date(text) for text in texts], np.bool_)
    try:
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(
                np.where(is_whole, texts, ""),
                format="mixed" if names_month else "ISO8601",
                errors="coerce",
                utc=is_utc,
            )
    except (ValueError, OverflowError):  # some cells have a zone in an unusual spelling
        times = pd.DatetimeIndex([pd.NaT] * len(texts))
    remedy = "Write every time like 2021-04-13 05:00, or give time_format=."
    _refuse(column, is_given & times.isna(), "is not a time, or is spelt unlike the rest", remedy)
    return _spread(column, times + pd.to_timedelta(is_hour_24.astype(int), unit="D"))


def _is_whole_date(text: str) -> bool:
    if re.match(r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}[T ]\d", text):
        return True
    date = re.split(r"\d\d?:\d\d", text)[0] + " ".join(re.findall(r" \d{4}$", text))
    has_day_and_year = re.search(r"(?<!\d)\d\d?(?!\d)", date) and re.search(r"\d{4}", date)
    return bool(has_day_and_year and re.search(_MONTH, date, re.IGNORECASE))


def _spread(column: Column, times: pd.DatetimeIndex) -> Times:
    """Give every row the time of its distinct cell."""
    is_absurd = np.asarray((times.year < FIRST_YEAR) | (times.year > LAST_YEAR))
    problem = f"lies outside the years {FIRST_YEAR} to {LAST_YEAR}"
    _refuse(column, is_absurd, problem, "Correct it, or leave the cell empty.")
    naive = times if times.tz is None else times.tz_convert(None)
    return Times(naive.as_unit("ns").to_numpy()[column.codes], times.tz is not None)


def _refuse(column: Column, is_wrong: NDArray[np.bool_], problem: str, remedy: str) -> None:
    """Raise an error about the first of the distinct cells that `is_wrong`, if any is."""
    if is_wrong.any():
        column.refuse(is_wrong[column.codes], problem, remedy)


def _spell_time(column: Column, text: str) -> str:
    """Rewrite the spellings that pandas does not know as ISO 8601."""
    if is_blank(text):
        return ""
    if re.fullmatch(r"\d[.,\d]*[eE]\+1\d", text):
        cause = f"times such as {text!r} have been rounded, as a spreadsheet does"
        raise FileError(column.path, cause, "Give the original file.")
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _spell_spreadsheet_days(text.replace(",", "."))
    if _UNIX_TIME.fullmatch(text):
        nanoseconds = int(text.replace(".", "").ljust(19, "0")[:19])
        return f"{np.datetime64(nanoseconds, 'ns')}Z"
    compact = _COMPACT.fullmatch(text)
    if compact:
        return "{}-{}-{}T{}:{}:{}{}".format(*compact.groups("00"))
    chinese = _CHINESE.fullmatch(text)
    if chinese:
        year, month, day, half, hour, minute, second, rest = chinese.groups("0")
        numbers = [number.zfill(2) for number in (year, month, day, hour, minute, second)]
        half = {"上午": " AM", "下午": " PM"}.get(half, "")
        text = "{}-{}-{} {}:{}:{}".format(*numbers) + half + rest
    date = _YEAR_NOT_FIRST.match(text)
    if date:
        text = _put_year_first(column, date) + text[date.end() :]
    text = re.sub(rf"(?i)^(\d\d?-(?:{_MONTH})-)(\d\d)\b", _add_century, text)
    return _spell_clock(text)


def _add_century(match: re.Match[str]) -> str:
    return f"{match[1]}{full_year(int(match[2]))}"


def _spell_spreadsheet_days(text: str) -> str:
    """Spell a count of days to the millisecond, or to the second if its digits allow that."""
    seconds = float(text) * 86400
    precision = 86400 / 10 ** len(text.partition(".")[2])
    if abs(seconds - round(seconds)) <= precision:
        seconds = round(seconds)
    return str(_SPREADSHEET_EPOCH + np.timedelta64(round(seconds * 1000), "ms"))


def _spell_clock(text: str) -> str:
    """Put a time on the 24-hour clock, with a decimal point and an ISO zone."""
    text = re.sub(r"(?<=:\d\d),(?=\d)", ".", text)
    text = _TWELVE_HOURS.sub(_on_24_hours, text)
    text = _NAMED_OFFSET.sub(_as_iso_offset, text)
    return re.sub(r" ?(UTC|GMT|z)$", "Z", text, flags=re.IGNORECASE)


def _as_iso_offset(offset: re.Match[str]) -> str:
    """Respell an offset such as GMT+8, whose sign pandas would reverse."""
    return f"{offset['sign']}{int(offset['hours']):02}:{offset['minutes'] or '00'}"


def _on_24_hours(clock: re.Match[str]) -> str:
    afternoon = 12 if clock[3].upper() == "P" else 0
    return f"{int(clock[1]) % 12 + afternoon:02}{clock[2]}"


def _put_year_first(column: Column, date: re.Match[str]) -> str:
    """Rewrite a date such as 13/04/2021, in the order that the whole column shows."""
    orders = column.settle(_possible_orders)
    readings = {_read_in_order(date, order) for order in orders} - {None}
    if len(readings) > 1:
        is_this = np.array([tidy(text) == date.string for text in column.distinct])
        fitting = [order for order in _ORDERS if order in orders and _read_in_order(date, order)]
        first_parts = " or ".join(f"the {_ORDERS[order]}" for order in fitting)
        formats = " or ".join(f"time_format={_format_of(date, order)!r}" for order in fitting)
        _refuse(column, is_this, f"could have {first_parts} first", f"Give {formats}.")
    return next(filter(None, readings), "no date")


def _format_of(date: re.Match[str], order: str) -> str:
    """Give the ``time_format=`` of a cell that starts with a date in `order`."""
    codes = {"d": "%d", "m": "%m", "y": "%Y" if len(date[4]) == 4 else "%y"}
    rest = date.string[date.end(4) :]
    hour = "%I" if _TWELVE_HOURS.search(rest) else "%H"
    for pattern, code in _CLOCK_CODES:
        rest = re.sub(pattern, code.replace("%H", hour), rest, count=1, flags=re.IGNORECASE)
    return date[2].join(codes[part] for part in order) + rest


def _possible_orders(texts: Iterable[str]) -> set[str]:
    orders = set(_ORDERS)
    for text in texts:
        date = _YEAR_NOT_FIRST.match(tidy(text))
        if date:
            orders = {order for order in orders if _read_in_order(date, order)} or orders
        if len(orders) == 1:
            break
    return orders


def _read_in_order(date: re.Match[str], order: str) -> str | None:
    """Spell a date with its year first, if it can be in `order`."""
    has_points = date[2] == "."  # no country writes the month first with points
    if (has_points and order == "mdy") or (len(date[4]) == 4 and order == "ymd"):
        return None
    part = dict(zip(order, map(int, date.group(1, 3, 4)), strict=True))
    if not (1 <= part["m"] <= 12 and 1 <= part["d"] <= 31):
        return None
    return f"{full_year(part['y'])}-{part['m']:02}-{part['d']:02}"


def _spell_time_of_day(column: Column, text: str) -> str:
    if is_blank(text):
        return ""
    digits = re.fullmatch(r"(\d{1,6})(?:\.0|时)?(Z?)", text)
    if digits:
        padded = digits[1].zfill(column.settle(_clock_width)).ljust(4, "0")
        text = ":".join(re.findall("..", padded)) + digits[2]
    text = re.sub(r"^(\d\d)(\d\d)(\d\d\.\d+)$", r"\1:\2:\3", text)
    return f"{_ANY_DAY} {_spell_clock(text)}" if ":" in text else "no time"


def _clock_width(texts: Iterable[str]) -> int:
    """Say whether a column of digits is HH, HHMM or HHMMSS, by 2, 4 or 6.

    A spreadsheet drops leading zeros, so in a column that also holds 1310, 10 means 00:10.
    """
    width = 2
    for text in texts:
        digits = re.match(r"\d*", text)
        length = digits.end() if digits else 0
        width = max(width, length + length % 2)
    return width
