"""The ids of rows, and their text in a table."""

import re
import zlib
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

import pandas as pd
import xarray as xr

from xsky.io.results import to_table

#: Stands among a row's digests if only a part of its recording was read.
PART = "part"
#: Stands between a stored id and its `links.Links`.
SEPARATOR = "~"
#: How a spreadsheet saves a time: "30:01.6", with no date or hour; or any date and then "21:30".
_MINUTE_AND_SECOND = re.compile(r"(?P<minute>\d\d):(?P<second>\d\d\.\d)")
_DATE_AND_TIME = re.compile(
    r"(?P<date>.+) (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"(?: (?P<half_of_day>[AP]M))?"
)


class RowId(NamedTuple):
    """What a row came from. It is stored with the row, so it lasts as long as the row does.

    Examples
    --------
    >>> row_id = RowId(("9f2c", "07ab"), time=1686605401600000000, checksum="5e1d")
    >>> str(row_id)
    '9f2c+07ab_1686605401600000000_0_5e1d'
    >>> RowId.parse(str(row_id)) == row_id
    True
    """

    #: The digests of the inputs' content.
    digests: tuple[str, ...]
    #: In nanoseconds. A spreadsheet may round the table's times, but it leaves this one alone.
    time: int
    #: Of a table row's cells as xsky wrote them, to tell whether a user has edited them since.
    #: For a map it is of the reports in its window, to tell whether it must be made again.
    checksum: str = ""
    #: Nanoseconds from `time` to the row's ``end_time``, if it has one.
    duration: int = 0

    def __str__(self) -> str:
        return f"{'+'.join(self.digests)}_{self.time}_{self.duration}_{self.checksum}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read an id. A row that a user added, or that version 0.1.0 wrote, has none."""
        try:
            digests, time, duration, checksum = text.partition(SEPARATOR)[0].split("_")
            return cls(tuple(digests.split("+")), int(time), checksum, int(duration))
        except (AttributeError, ValueError):
            return None


def whole_recording(text: str) -> str:
    """Give the digest of a row's recording. It is empty unless that was read whole."""
    row_id = RowId.parse(text)
    return row_id.digests[0] if row_id and PART not in row_id.digests else ""


def is_table(rows: xr.Dataset) -> bool:
    """Say whether each row is a line of cells, and not a map."""
    return all(variable.ndim <= 1 for variable in rows.variables.values())


def to_cells(rows: xr.Dataset) -> pd.DataFrame:
    """Give the text of each cell. Times always have a fraction, so that all have one spelling."""
    cells = {}
    for name, column in to_table(rows).items():
        if column.dtype.kind == "M":
            text = column.dt.strftime("%Y-%m-%d %H:%M:%S.%f").astype(str).str.removesuffix("000")
        else:
            text = column.astype(str)
        cells[name] = text.astype(object).where(column.notna(), "")
    return pd.DataFrame(cells)


def restored_time(cell: str, nanoseconds: int) -> str:
    """Give a time in full if a cell holds a spreadsheet's rounding of it, and otherwise the cell.

    Examples
    --------
    >>> time = pd.Timestamp("2023-06-12 21:30:01.64").value
    >>> {restored_time(cell, time) for cell in ("30:01.6", "6/12/2023 21:30")}
    {'2023-06-12 21:30:01.640'}
    >>> restored_time("2023-06-12 21:30:05", time)  # a user's correction
    '2023-06-12 21:30:05'
    """
    time = pd.Timestamp(nanoseconds)
    if cell != str(time) and _is_rounding_of(cell, time):
        return f"{time:%Y-%m-%d %H:%M:%S.%f}".removesuffix("000")
    return cell


def _is_rounding_of(cell: str, time: pd.Timestamp) -> bool:
    match = _MINUTE_AND_SECOND.fullmatch(cell) or _DATE_AND_TIME.fullmatch(cell)
    if match is None:
        return False
    parts = match.groupdict()
    if "date" in parts and not _is_date_of(parts["date"], time):
        return False
    hour = int(parts.get("hour", time.hour))
    if parts.get("half_of_day"):
        hour = hour % 12 + (12 if parts["half_of_day"] == "PM" else 0)
    shown = hour * 3600 + int(parts["minute"]) * 60 + float(parts["second"] or 0)
    true = (time - time.normalize()).total_seconds()
    return abs(shown - true) < (1 if parts["second"] else 60)


def _is_date_of(text: str, time: pd.Timestamp) -> bool:
    """Say whether a text is a time's date, with the year, the month or the day first."""
    numbers = tuple(int(number) for number in re.findall(r"\d+", text))
    return any(
        numbers == order
        for year in (time.year, time.year % 100)
        for order in [
            (year, time.month, time.day),
            (time.month, time.day, year),
            (time.day, time.month, year),
        ]
    )


def checksums(cells: pd.DataFrame, columns: Collection[str]) -> list[str]:
    """Give a checksum of some columns for each row. A column that is missing counts as empty."""
    chosen = cells.reindex(columns=sorted(columns), fill_value="")
    return [_checksum(row) for row in chosen.to_numpy().tolist()]


def _checksum(cells: Iterable[str]) -> str:
    text = "\t".join(str(cell).removesuffix(".000") for cell in cells)
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
