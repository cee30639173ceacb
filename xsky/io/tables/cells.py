"""Numbers and positions from a table's cells, in the spellings that people use."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.units import metres_in
from xsky.io.tables.headings import tidy
from xsky.io.tables.table import LARGEST, Column

Mark = Literal[".", ","]

_BLANK = re.compile(r"[-*/.?\s]*|m|mm|mq|na|n/a|nan|nat|null|none|missing|缺测|#.*", re.IGNORECASE)
_BELOW = r"<=?|≤|m|less than|below|under|小于"
_ABOVE = r">=?|≥|p|more than|greater than|above|over|大于"
_NUMBER = re.compile(
    rf"(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?"
    r"(?P<digits>(?:\d+ )?\d+/\d+|[-+]?[\d.,][\d., ']*(?:e[-+]?\d+)?)"
    r" ?(?P<unit>[^\d+]*?) ?"
    r"(?:(?P<or_more>\+|(?:and|or) more|以上)|(?P<or_less>(?:and|or) less|以下)|(?P<variable>v))?"
)
_ANGLE = re.compile(
    r"(?P<before>[nsew])? ?(?P<sign>[-+])?(?P<degrees>[\d.]+(?:e[-+]?\d+)?) ?(?:[°度]|deg)? ?"
    r"(?:(?<=[°度 ])(?P<minutes>[\d.]+) ?['′分]? ?(?:(?P<seconds>[\d.]+) ?(?:\"|′′|''|秒)?)?)?"
    r" ?(?P<after>[nsew])?"
)
_SOUTH_OR_WEST = re.compile(r"([\W_]|deg(?!s)|degrees)(w|s)\W*$|(west|south)\W*$|西经|南纬")


class Numbers(NamedTuple):
    """A column of numbers."""

    #: NaN where the cell is blank or unreadable.
    values: NDArray[np.float64]
    #: 1 for a cell such as "10+" or ">10", -1 for "<50" or "M1/4", and otherwise 0.
    censored: NDArray[np.int8]
    #: The length in metres of a unit typed in the cell, or NaN. None if no cell has a unit.
    metres: NDArray[np.float64] | None
    unreadable: NDArray[np.bool_]


class Number(NamedTuple):
    """One cell, with the fields of `Numbers`."""

    value: float = np.nan
    censored: int = 0
    metres: float = np.nan
    unreadable: bool = False


def is_blank(text: str) -> bool:
    """Say whether a cell holds nothing, or one of the usual words for nothing."""
    return _BLANK.fullmatch(text) is not None


def decimal_mark(columns: Iterable[Column | None]) -> Mark | None:
    """Find the decimal mark from the first cell that shows it: 31,25 does and 1,250 does not."""
    for column in columns:
        mark = column.settle(_find_mark) if column else None
        if mark:
            return mark
    return None


def _find_mark(texts: Iterable[str]) -> Mark | None:
    for cell in texts:
        if cell.isdecimal():
            continue
        text = tidy(cell)
        last = re.search(r"([.,])\d+\D*$", text)
        could_be_thousands = re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", text)
        if last and text.count(last[1]) == 1 and not could_be_thousands:
            return "." if last[1] == "." else ","
    return None


def read_numbers(column: Column, mark: Mark | None, *, is_sure: bool = False) -> Numbers:
    """Parse a column of numbers.

    `mark` is the table's decimal mark, if it is known. The column's own cells overrule it, unless
    it `is_sure`.
    """
    plain = column.plain_numbers() if mark == "." or not column.is_text else None
    if plain is not None:
        return Numbers(plain, np.zeros(len(plain), np.int8), None, np.zeros(len(plain), bool))
    has_mark = np.array([bool(re.search(r"\d[.,，．]\d", text)) for text in column.distinct])
    if has_mark.any() and not is_sure:
        mark = decimal_mark([column]) or mark
        if mark is None:
            remedy = "Save it as CSV with commas between the cells."
            column.refuse(has_mark[column.codes], "could be a decimal or thousands", remedy)
    parsed = column.map(lambda text: parse_number(text, mark or "."), float).reshape(-1, 4)
    values, censored, metres, unreadable = parsed.T
    return Numbers(values, censored.astype(np.int8), metres, unreadable.astype(bool))


def parse_number(text: str, mark: Mark = ".") -> Number:
    """Parse one cell.

    Examples
    --------
    >>> parse_number("M1/4SM")
    Number(value=0.25, censored=-1, metres=1609.344, unreadable=False)
    >>> parse_number("1.234,5", mark=",").value, parse_number("10 and more").censored
    (1234.5, 1)
    """
    if _is_plain(text) and (mark == "." or "." not in text):
        return Number(float(text))  # nearly every cell, at a tenth of the cost
    text = _with_minus(tidy(text).casefold())
    if is_blank(text):
        return Number()
    match = _NUMBER.fullmatch(text)
    if match is None:
        return Number(unreadable=True)
    metres = metres_in(match["unit"]) if match["unit"] else np.nan
    value = _parse_digits(match["digits"].strip(), mark)
    if metres is None or not abs(value) < LARGEST:
        return Number(unreadable=True)
    if match["below"] or match["or_less"]:
        return Number(value, -1, metres)
    return Number(value, 1 if match["above"] or match["or_more"] else 0, metres)


def _with_minus(text: str) -> str:
    """Rewrite the negative numbers of a spreadsheet's accounting formats: (8.5) and 8.5-."""
    return re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)


def _is_plain(text: str) -> bool:
    return len(text) < 30 and text.removeprefix("-").replace(".", "", 1).isdecimal()


def _parse_digits(digits: str, mark: Mark) -> float:
    """Read a fraction, or digits with decimal and thousands marks. Anything else is NaN."""
    fraction = re.fullmatch(r"(?:(\d+) )?(\d+)/(\d+)", digits)
    thousands = "[, ']" if mark == "." else "[. ']"
    digits = re.sub(rf"(?<=\d){thousands}(?=\d{{3}}(\D|$))", "", digits)
    try:
        if fraction:
            return int(fraction[1] or 0) + int(fraction[2]) / int(fraction[3])
        if mark == "," and "." in digits:
            return np.nan
        return float(digits.replace(mark, "."))
    except (ValueError, ArithmeticError):
        return np.nan


def parse_angle(text: str) -> float:
    """Parse a latitude or longitude, giving NaN if the text is neither.

    Examples
    --------
    >>> [parse_angle(text) for text in ("31,25", "96.5 W", "31°15′N", "S 8 30 36", "(8)", "x")]
    [31.25, -96.5, 31.25, -8.51, -8.0, nan]
    """
    if _is_plain(text):
        return float(text)  # nearly every cell, at a tenth of the cost
    text = _with_minus(tidy(text).casefold().replace(",", "."))
    match = _ANGLE.fullmatch(text)
    if match is None:
        return np.nan
    try:
        parts = [float(match[part] or 0) for part in ("degrees", "minutes", "seconds")]
    except ValueError:
        return np.nan
    if max(parts[1:]) >= 60 or parts[0] > LARGEST:
        return np.nan
    negative = match["sign"] == "-" or (match["before"] or match["after"]) in ("s", "w")
    return (parts[0] + parts[1] / 60 + parts[2] / 3600) * (-1 if negative else 1)


def read_angles(column: Column) -> NDArray[np.float64]:
    """Parse a column of latitudes or longitudes, whose heading may say "degrees west"."""
    degrees = column.plain_numbers()
    if degrees is None:
        degrees = column.map(parse_angle, float)
    heading = column.heading
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tidy(heading.text))  # LonW is "Lon W"
    said = (words.casefold(), f" {heading.unit}")
    return -abs(degrees) if any(map(_SOUTH_OR_WEST.search, said)) else degrees
