"""Splitting lines into cells: by Arrow or `plain_rows` if they are regular, else by `csv`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.io.tables.table import Block, decoded, text_cells
from xsky.io.tables.texts import HEADER_LINES, Document
from xsky.parallel.cluster import parallelism
from xsky.parallel.prefetch import prefetch

#: The most columns and cells in a table.
MAX_COLUMNS, MAX_CELLS = 2000, 500_000_000

_COMMENT = re.compile(r"#( |$)|```")
_TOTAL = re.compile(r"(totals?|sum|average|mean|合计|总计|平均)[:：]?$", re.IGNORECASE)
# The most lines that one quoted cell may run over, where it crosses from one block to the next.
_MAX_QUOTED_LINES = 100
# Arrow splits a smaller file in much less time than `plain_rows` needs to load Numba.
_MIN_PLAIN_BYTES = 2**25
# More threads than this would only wait for the one that reads the file.
_MAX_THREADS = 4


@dataclass(frozen=True)
class Header:
    """Where a table's rows start, and how they are split."""

    labels: list[str]
    separator: str
    #: The number of lines above the header, and above the first row.
    title_lines: int
    skipped_lines: int
    #: True if the labels come from a layout, because the file has none.
    is_implied: bool = False


class _Split(NamedTuple):
    """A block of text, and its columns if its rows are regular."""

    text: bytes
    cells: list[Any] | None


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into cells."""
    line = line[:100_000]  # within the csv module's limit on a field
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def read_blocks(document: Document, header: Header) -> Iterator[Block]:
    """Yield the rows of data below a header."""
    named = len(header.labels)
    below = document.top[header.skipped_lines :]
    width = max([named, *(len(split_line(line, header.separator)) for line in below)])
    next_line = header.skipped_lines + 1
    for text, cells in _split_blocks(document, header, width):
        if width * next_line > MAX_CELLS:
            raise _too_large(document.path)
        if cells is None:
            block = _split_ragged(document.path, text.decode(), header, next_line)
            next_line += text.count(b"\n")
        else:
            block = Block(cells, next_line + np.arange(len(cells[0])))
            next_line += len(block.lines)
        is_data = _is_data(block, header.labels)
        notes = [] if is_data.all() else pc.unique(block.filter(~is_data).cells[0]).to_pylist()
        block = _fitted(document.path, block.filter(is_data), header)
        yield block._replace(notes=list(filter(None, notes)))


def _split_blocks(document: Document, header: Header, width: int) -> Iterator[_Split]:
    """Split the first block, and then the others on several threads."""
    if width > MAX_COLUMNS:
        raise _too_large(document.path)
    texts = filter(None, _blocks_below(document, header.skipped_lines))
    is_large = document.stored_bytes >= _MIN_PLAIN_BYTES
    split = partial(_split_regular, separator=header.separator, width=width, is_large=is_large)
    yield from map(split, islice(texts, 1))
    threads = min(parallelism(), _MAX_THREADS)
    yield from prefetch(split, texts, threads=threads) if threads > 1 else map(split, texts)


def _too_large(path: str) -> FileError:
    cause = f"it is past the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
    return FileError(path, cause, "Keep only the columns that you need, or split it.")


def _blocks_below(document: Document, skipped_lines: int) -> Iterator[bytes]:
    """Yield the text after the first lines, without cutting a quoted cell in two."""
    held = b""
    for number, block in enumerate(document.utf8_blocks()):
        text = held + (block if number else block.split(b"\n", skipped_lines)[-1])
        cut = len(text)
        if b'"' in text and text.count(b'"') % 2:
            last_quoted_line = text.rfind(b"\n", 0, text.rfind(b'"')) + 1
            if text.count(b"\n", last_quoted_line) < _MAX_QUOTED_LINES:
                cut = last_quoted_line
        held = text[cut:]
        yield text[:cut]
    yield held


def _split_regular(text: bytes, separator: str, width: int, *, is_large: bool) -> _Split:
    """Split lines, if they all have `width` cells."""
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.decode().split("\n")).encode()
    has_quotes = b'"' in text
    if has_quotes and (f'{separator} "'.encode() in text or text.count(b'"') % 2):
        return _Split(text, None)
    if is_large and not has_quotes:
        from xsky.io.tables.plain_rows import split_plain_rows

        cells = split_plain_rows(text, separator, width)
        if cells is not None:
            return _Split(text, cells)
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(text) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return _Split(text, None)
    if has_quotes and len(table) != text.count(b"\n"):  # a quoted cell runs over lines
        return _Split(text, None)
    return _Split(text, table.columns)


def _split_ragged(path: str, text: str, header: Header, first_line: int) -> Block:
    """Split lines of any length, whose quoted cells may run over several lines."""
    last = "end of block"  # a quote that is never closed swallows this line
    reader = csv.reader(
        [*(f"{line}\n" for line in text.split("\n")[:-1]), last],
        delimiter=header.separator,
        skipinitialspace=True,
    )
    named = len(header.labels)
    rows, lines = [], [first_line]
    try:
        for row in reader:
            # Cells beyond the header are joined, so that one long row adds only one column.
            rows.append([*row[:named], "".join(row[named:])] if len(row) > named else row)
            lines.append(first_line + reader.line_num)
        is_closed = lines[-1] - lines[-2] == 1
        del rows[-1], lines[-1]
    except csv.Error:
        is_closed = False
    if not is_closed:
        cause = f"a quote on line {lines[-1]} is never closed, or a cell there is far too long"
        raise FileError(path, cause, "Check the separators and quotes there.")
    columns = list(zip_longest(*rows, fillvalue=""))
    columns += [("",) * len(rows)] * (named - len(columns))
    cells = [text_cells(cell or None for cell in column) for column in columns]
    return Block(cells, np.array(lines[:-1], np.int64))


def _is_data(block: Block, labels: list[str]) -> NDArray[np.bool_]:
    """Find the rows that are not empty, comments, notes, totals or repeated headers."""
    is_data: NDArray[np.bool_] = np.ones(len(block.lines), bool)
    first = block.cells[0]
    is_encoded = pa.types.is_dictionary(first.type) and not first.null_count
    starts_in_block = first.chunk(0).dictionary if is_encoded else decoded(first)
    if _starts_with_digit(starts_in_block).all() and not labels[0][:1].isdigit():
        return is_data
    if is_encoded and not any(cells.null_count for cells in block.cells[1:2]):
        names = starts_in_block.to_pylist()
        if not any(_is_odd_start(name, labels[0]) for name in names):
            return is_data

    first = decoded(first)
    starts_with_digit = _starts_with_digit(first)
    # Only rows that start oddly, or have no second cell, need a closer look.
    odd_cells = [cell for cell in pc.unique(first).to_pylist() if _is_odd_start(cell, labels[0])]
    is_suspect = pc.is_in(first, pa.array(odd_cells, pa.string())).to_numpy()
    if len(labels) > 1:
        is_suspect = is_suspect | (block.cells[1].is_null().to_numpy() & ~starts_with_digit)
    if not is_suspect.any():
        return is_data

    rows = block.filter(is_suspect)
    starts = [(cell or "").strip() for cell in rows.cells[0].to_pylist()]
    filled = _count_filled(rows.cells)
    full = _count_filled([cells[:HEADER_LINES] for cells in block.cells]).max()
    is_note = (filled == 0) | np.array([bool(_COMMENT.match(start)) for start in starts])
    if len(labels) > 1:
        is_note |= (filled == 1) & _is_filled(rows.cells[0])
    # A total lacks a cell, or stands below numbers. That tells it from a station called SUM.
    is_below_numbers = starts_with_digit[~is_suspect].all() and not is_suspect.all()
    could_be_total = (filled < full) | is_below_numbers
    is_total = np.array([bool(_TOTAL.match(start)) for start in starts]) & could_be_total
    is_header = np.ones(len(starts), bool)
    for cells, label in zip(rows.cells, labels, strict=False):
        trimmed = pc.utf8_trim(cells.cast(pa.string()).fill_null(""), " \t\ufeff")
        is_header &= pc.equal(trimmed, label).to_numpy()
    is_data[is_suspect] = ~(is_note | is_total | is_header)
    return is_data


def _starts_with_digit(cells: Any) -> NDArray[np.bool_]:
    first_characters = pc.utf8_slice_codeunits(cells, 0, 1)
    return np.asarray(pc.ascii_is_decimal(first_characters).fill_null(False), bool)


def _is_odd_start(cell: str | None, first_label: str) -> bool:
    text = (cell or "").strip().removeprefix("\ufeff")
    is_empty = not text.strip("-=")
    return is_empty or text == first_label or bool(_COMMENT.match(text) or _TOTAL.match(text))


def _is_filled(cells: Any) -> NDArray[np.bool_]:
    """Find the cells that hold more than the dashes of a ruled line."""
    is_filled: NDArray[np.bool_] = (
        pc.match_substring_regex(cells.cast(pa.string()), r"[^-=\s]").fill_null(False).to_numpy()
    )
    return is_filled


def _count_filled(columns: Any) -> NDArray[np.int64]:
    counts: NDArray[np.int64] = np.sum([_is_filled(cells) for cells in columns], axis=0)
    return counts


def _fitted(path: str, block: Block, header: Header) -> Block:
    """Keep the cells that have a heading, and check that the rows fit the header."""
    named = len(header.labels)
    cells = list(block.cells[:named])
    if header.is_implied:
        # A row that stops early may stop in the middle of a number, so it is emptied.
        is_whole = cells[-1].is_valid()
        if cells[-1].null_count:
            cells = [pc.if_else(is_whole, decoded(column), None) for column in cells]
        return Block(cells, block.lines)
    for extra in block.cells[named:]:
        is_spilled = _is_filled(extra)
        if is_spilled.any():
            line = block.lines[is_spilled.argmax()]
            cause = f"line {line} has more cells than the header's {named}"
            raise FileError(path, cause, "Put quotes round any cell that holds the separator.")
    return Block(cells, block.lines)
