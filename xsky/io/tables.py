"""CSV and Excel tables as people save them: any separator, titles above, a row of units below."""

import csv
import gzip
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.units import metres_in

MAX_BYTES = 2**31
#: How many lines from the top the header may stand.
HEADER_LINES = 100

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_SEPARATORS = ",\t;| "
_COMMENT = re.compile(r"# |```")
_TOTAL = re.compile(r"(totals?|sum|average|mean|合计|总计|平均)[:：]?$", re.IGNORECASE)
_ZONES = {
    "UTC": {"utc", "gmt", "z", "世界时"},
    "UTC+8": {"bjt", "beijing", "北京时", "北京时间"},
}


class Heading(NamedTuple):
    """A column's heading, taken apart. `name` is in lower case, without spaces or marks."""

    text: str
    name: str
    unit: str | None
    zone: str | None


def parse_heading(text: str) -> Heading:
    """Separate a heading's name from the unit or time zone written beside it.

    Examples
    --------
    >>> for text in ["Visibility_statute_mi", "能见度（km）", 'lat[unit="deg"]', "Time (UTC+8)"]:
    ...     print(parse_heading(text)[1:])
    ('visibility', 'statute mi', None)
    ('能见度', 'km', None)
    ('lat', 'deg', None)
    ('time', None, 'UTC+8')
    """
    plain = tidy(text).casefold()
    unit = zone = None
    if offset := re.search(r"(?:utc|gmt) ?[+-]\d{1,2}(?::?\d\d)?", plain):
        zone, plain = offset[0].upper(), plain.replace(offset[0], "")
    for known, words in _ZONES.items():
        if zone is None and words & set(re.split(r"[\W_]+", plain)):
            zone = known
    note = re.search(r"[(\[/,]\s*(?:units?=|单位:)?([^)\]]*)[)\]]?$", plain)
    if note and note[1] != "time":  # "Date/Time" is one name
        plain, unit = plain[: note.start()], None if zone else note[1].strip("\"' ") or None
    parts = [part for part in re.split(r"[\W_]+", plain) if part]
    if zone and len(parts) > 1 and parts[-1] in _ZONES.get(zone, ()):
        parts.pop()
    for start in range(1, len(parts)):
        suffix = " ".join(parts[start:])
        # MOR_10M is a 10-minute minimum, so a suffix that starts with a digit is no unit.
        if unit is None and suffix[0].isalpha() and metres_in(suffix):
            unit, parts = suffix, parts[: start - (parts[start - 1] == "in")]
            break
    return Heading(text.strip(), "".join(parts), unit, zone)


def tidy(text: str) -> str:
    """Turn full-width and typographic characters into plain ones."""
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip()


@dataclass(frozen=True)
class Column:
    """A column of text. Each distinct cell is stored, and so parsed, only once."""

    path: Path
    heading: Heading
    distinct: list[str]
    codes: NDArray[np.integer]
    lines: NDArray[np.integer]

    @classmethod
    def of(cls, path: Path, heading: str, cells: "pd.Series[Any]") -> "Column":
        """Make a column from cells whose index is their line number."""
        codes, texts = pd.factorize(cells)
        distinct = [unicodedata.normalize("NFC", text).strip() for text in np.asarray(texts)]
        return cls(path, parse_heading(heading), distinct, codes, cells.index.to_numpy())

    def map(self, parse: Callable[[str], Any], dtype: Any = object) -> NDArray[Any]:
        """Return `parse` of every cell."""
        return np.array([parse(text) for text in self.distinct], dtype=dtype).take(self.codes, 0)

    def where(self, row: int) -> str:
        """Describe a cell, for a message."""
        text = self.distinct[self.codes[row]]
        return f"{text[:60]!r} in column {self.heading.text!r} on line {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Cells of text under their headings. The rows' index is their line number in the file."""

    path: Path
    labels: list[str]
    cells: pd.DataFrame
    separator: str

    @cached_property
    def headings(self) -> list[Heading]:
        """The headings, from left to right."""
        return [parse_heading(label) for label in self.labels]

    def column(self, index: int) -> Column:
        """Return the column at `index`."""
        return Column.of(self.path, self.labels[index], self.cells[index])

    def find(self, names: Collection[str]) -> Column | None:
        """Return the column that has the earliest of `names`, if any has."""
        for name in names:
            found = [i for i, heading in enumerate(self.headings) if heading.name == name]
            if len(found) > 1:
                # Of one time in two zones, either will do, provided that it names its zone.
                zoned = [i for i in found if self.headings[i].zone]
                if not zoned:
                    cause = f"{self.describe(found)} mean the same"
                    raise FileError(self.path, cause, "Rename or remove all but one.")
                found = zoned
            if found:
                return self.column(found[0])
        return None

    def describe(self, indices: Collection[int] | None = None) -> str:
        """List headings, for a message."""
        chosen = self.labels if indices is None else [self.labels[i] for i in indices]
        return "the columns " + ", ".join(repr(label[:40]) for label in chosen[:60] if label)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a text file's content, which may be gzipped, with every line ending in a newline."""
    from charset_normalizer import from_bytes

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read() if path.stat().st_size < 2**20 else file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FileError(path, "it holds over 2 GiB of text", "Split it, and give every part.")
        if encoding is None:
            readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
            # Bytes that are valid UTF-8 are hardly ever anything else.
            names = [reading.encoding for reading in readings]
            encoding = min(names, key=lambda name: name != "utf_8", default="utf_8")
        text = data.decode(encoding)
    except (OSError, EOFError) as error:
        raise FileError(path, f"it cannot be read ({error})", "Check the file.") from None
    except (UnicodeError, LookupError):
        remedy = "If it is a text file, name its encoding, such as encoding='gbk'."
        raise FileError(path, f"it is not {encoding} text", remedy) from None
    if not text or text.isspace():
        raise FileError(path, "it is empty", "Export or download it again.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def read_texts(path: Path, encoding: str | None = None) -> list[str]:
    """Return a text file's content, or each of a workbook's sheets as CSV."""
    if path.suffix.lower() not in _WORKBOOKS:
        return [read_text(path, encoding)]
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (OSError, CalamineError) as error:
        cause = f"it cannot be read as a workbook ({error})"
        raise FileError(path, cause, "Save it again, as .xlsx or .csv.") from None
    return [s.to_csv(index=False, header=False, lineterminator="\n") for s in sheets.values()]


def parse_tables(
    path: Path, texts: list[str], *, known: Callable[[Heading], bool], expected: str
) -> list[Table]:
    """Find the table in each of a file's texts, passing over sheets that hold none.

    Parameters
    ----------
    path, texts
        The file, and `read_texts` of it.
    known
        Whether the caller has a use for a heading. The header is the line with most such.
    expected
        Those headings in words, for the message if there is no header.
    """
    tables = [table for text in texts if (table := _parse_table(path, text, known))]
    if not tables:
        cause = f"none of its first {HEADER_LINES} lines is a header"
        raise FileError(path, cause, f"Head the columns {expected}.")
    if all(table.cells.empty for table in tables):
        raise FileError(path, "it has a header but no rows", "Export it again.")
    return [table for table in tables if not table.cells.empty]


def _parse_table(path: Path, text: str, known: Callable[[Heading], bool]) -> Table | None:
    top = text[: 2**20].split("\n")[:HEADER_LINES]
    best, start, separator = 0, 0, ","
    for number, mark, cells in _possible_headers(top):
        if (score := len({h.name for h in map(parse_heading, cells) if known(h)})) > best:
            best, start, separator = score, number, mark
    if not best:
        return None

    body = text.split("\n", start)[-1]
    width = max(len(_split(line, separator)) for line in top[start:])
    try:
        frame = pd.read_csv(
            io.BytesIO(("\n" * start + body).encode()),  # blank lines keep the line numbers true
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            dtype="category",
            na_filter=False,
            low_memory=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = f"its rows do not fit its header ({str(error).split('error: ')[-1].strip()})"
        raise FileError(path, cause, "Check the separators and quotes there.") from None
    frame.index += 1
    header = frame.iloc[start]
    labels = [str(cell).strip() for cell in header]
    frame = frame.iloc[start + 1 :]
    # A row of dashes is a ruled line, or a row of units that names none.
    filled = np.array([_matches(frame[i], lambda cell: cell.strip("-=")) for i in range(width)])
    named = len(_split(top[start], separator))
    if (spilled := filled[named:].any(axis=0)).any():
        cause = (
            f"line {frame.index[int(spilled.argmax())]} has more cells than the header's {named}"
        )
        raise FileError(path, cause, "Put quotes round any cell that holds the separator.")
    # Files joined end to end repeat their header, and some exports have comments or totals.
    # A total has no time or place, which tells it from a station that is called SUM.
    counts = filled.sum(axis=0)
    totals = _matches(frame[0], _TOTAL.match) & (counts < counts.max(initial=0))
    comments = _matches(frame[0], _COMMENT.match) | totals
    repeats = np.all([frame[i] == header[i] for i in range(named)], axis=0)
    frame = frame[filled.any(axis=0) & ~comments & ~repeats]
    if len(frame) and _is_units_row(units := [str(cell).strip() for cell in frame.iloc[0]]):
        notes = [f" ({unit.strip('()[]')})" if unit.strip("-") else "" for unit in units]
        labels = [
            label if parse_heading(label).unit else label + note
            for label, note in zip(labels, notes, strict=True)
        ]
        frame = frame.iloc[1:]
    return Table(path, labels, frame, separator)


def _possible_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines):
        if len(re.findall(r"\d", line)) * 4 > len(line):
            continue  # a row of data
        for mark in _SEPARATORS:
            if mark not in line:
                continue
            cells = _split(line, mark)
            # Any sentence splits at spaces, so such a header must fit the row below it.
            below = islice(filter(str.strip, lines[number + 1 :]), 1)
            if mark != " " or all(len(_split(row, mark)) == len(cells) for row in below):
                yield number, mark, cells


def _split(line: str, separator: str) -> list[str]:
    line = line[:100_000]  # within the csv module's limit on a field
    if separator == " ":
        line = " ".join(line.split())
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _matches(cells: "pd.Series[Any]", test: Callable[[str], object]) -> NDArray[np.bool_]:
    passed = np.array([bool(test(text.strip())) for text in cells.cat.categories.tolist()], bool)
    return passed.take(cells.cat.codes.to_numpy())


def _is_units_row(cells: list[str]) -> bool:
    if any(re.fullmatch(r"[-+\d.,]*\d", cell) for cell in cells):
        return False
    notes = [cell.strip("()[]").casefold() for cell in cells]
    return any(
        (note[:1].isalpha() and metres_in(note)) or note.startswith(("deg", "°", "度"))
        for note in notes
    )
