"""Finding the table in a text: its header, its separator, a row of units, and facts above it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from xsky.core.errors import FileError
from xsky.core.types import PathLike
from xsky.core.units import metres_in
from xsky.io.tables.headings import Heading, parse_heading
from xsky.io.tables.splitting import MAX_COLUMNS, Header, read_blocks, split_line
from xsky.io.tables.table import Table
from xsky.io.tables.texts import HEADER_LINES, Document, from_text

SEPARATORS = ",\t;| "
# A line with more digits than this share is a row of data.
_MAX_HEADER_DIGITS = 0.25
_FACT = re.compile(r"[#\s]*(?:DEBUG:)?(?P<name>[^:：=>]+?)\s*(?:->|[:：=])\s*(?P<value>\S.*)")


def find_header(document: Document, score: Callable[[list[Heading]], int]) -> Header | None:
    """Return the line whose headings score highest, unless none scores above zero."""
    top = document.top
    best_score, best = 0, None
    for number, separator, labels in _possible_headers(top):
        line_score = score([parse_heading(label) for label in labels])
        if line_score > best_score:
            best_score, best = line_score, Header(labels, separator, number, number + 1)
    if best is None or best.separator == " " or top[best.title_lines].count('"') % 2 == 0:
        return best
    # A quoted heading runs over several lines.
    lines = (f"{line[:1000]}\n" for line in top[best.title_lines :])
    reader = csv.reader(lines, delimiter=best.separator)
    labels = [" ".join(cell.split()) for cell in next(reader)]
    return replace(best, labels=labels, skipped_lines=best.title_lines + reader.line_num)


def read_table(document: Document, header: Header) -> Table:
    """Read the first block of the table under `header`."""
    headings = [parse_heading(label) for label in header.labels]
    for number in range(header.skipped_lines, len(document.top)):
        cells = split_line(document.top[number], header.separator)
        if _is_units_row(cells):
            headings[: len(cells)] = map(_with_unit, headings, cells)
            header = replace(header, skipped_lines=number + 1)
        if any(cell.strip("-=") for cell in cells):
            break
    table = Table.from_blocks(document.path, headings, partial(read_blocks, document, header))
    title = document.top[: header.title_lines]
    return replace(table, separator=header.separator, title=title)


def read_facts(table: Table) -> dict[Heading, str]:
    """Return what the lines above a header state, such as the station's position.

    A fact is "name: value", a row of two cells, or a column of a small table with one row.
    """
    facts = {}
    rows = [_filled_cells(line, table.separator) for line in table.title]
    for line, cells in zip(table.title, rows, strict=True):
        match = _FACT.fullmatch(cells[0] if len(cells) == 1 else line)
        if len(cells) == 2:
            facts[parse_heading(cells[0])] = cells[1]
        elif match:
            facts[parse_heading(match["name"])] = match["value"].strip()
    for number, (names, values) in enumerate(pairwise(rows)):
        is_last_row = not any(rows[number + 2 : number + 3])
        if len(names) == len(values) > 2 and is_last_row:
            facts |= dict(zip(map(parse_heading, names), values, strict=True))
    return facts


def parse_tables(
    path: PathLike,
    texts: Sequence[str],
    *,
    known: Callable[[Heading], bool],
    expected: str,
    allow_empty: bool = False,
) -> list[Table]:
    """Read each table in a file whole, passing over sheets that hold none.

    Parameters
    ----------
    path, texts
        The file, and `read_texts` of it.
    known
        Whether the caller has a use for a heading. The header is the line with most such.
    expected
        Those headings in words, for the message if there is no header.
    allow_empty
        Whether a header with no rows is a table.
    """

    def score(headings: list[Heading]) -> int:
        return len({heading.name for heading in headings if known(heading)})

    documents = [from_text(str(path), text) for text in texts]
    tables = []
    for document in documents:
        header = find_header(document, score)
        if header:
            tables.append(read_table(document, header).whole())
    if not tables:
        raise no_header(str(path), documents, f"Head the columns {expected}.")
    return tables[:1] if allow_empty and not any(tables) else with_rows(tables)


def no_header(path: str, documents: Sequence[Document], remedy: str) -> FileError:
    """Make the error for a file in which no header was found."""
    if not any(line.strip() for document in documents for line in document.top):
        return FileError(path, "it is empty", "Export or download it again.")
    return FileError(path, f"none of its first {HEADER_LINES} lines is a header", remedy)


def with_rows(tables: list[Table]) -> list[Table]:
    """Return the tables that have rows, or refuse a file in which none has."""
    filled = [table for table in tables if len(table)]
    if not filled:
        raise FileError(tables[0].path, "it has a header but no rows", "Export it again.")
    return filled


def _possible_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the number, separator and cells of each line that could be a header."""
    for number, line in enumerate(lines):
        if len(re.findall(r"\d", line)) > _MAX_HEADER_DIGITS * len(line):
            continue
        for separator in SEPARATORS:
            if separator not in line:
                continue
            labels = split_line(line, separator)[: MAX_COLUMNS + 1]
            if separator == " ":
                # Any sentence splits at spaces, so such a header must fit the row below it.
                labels = labels[1:] if labels[:1] == ["#"] else labels
                below = next(filter(str.strip, lines[number + 1 :]), None)
                if below is not None and len(split_line(below, " ")) != len(labels):
                    continue
            yield number, separator, labels


def _filled_cells(line: str, separator: str) -> list[str]:
    cells = [line.strip()] if separator == " " else split_line(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_units_row(cells: list[str]) -> bool:
    if any(re.fullmatch(r"[-+\d.,]*\d|.*\d\d:\d\d.*", cell) for cell in cells):
        return False
    notes = [cell.strip("()[]").casefold() for cell in cells]
    has_length = any(note[:1].isalpha() and metres_in(note) for note in notes)
    return has_length or any(note.startswith(("deg", "°", "度")) for note in notes)


def _with_unit(heading: Heading, cell: str) -> Heading:
    """Add to a heading the unit or zone that stands below it."""
    if not cell.strip("-"):
        return heading
    below = parse_heading(f"column ({cell.strip('()[]')})")
    return heading._replace(unit=heading.unit or below.unit, zone=heading.zone or below.zone)
