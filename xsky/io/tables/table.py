"""Tables of cells under headings, held by Arrow. A large table comes in blocks of rows."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.io.tables.headings import Heading, parse_heading

#: The most characters in a cell that is read.
MAX_CELL_LENGTH = 2000
#: No measurement is this large, and arithmetic on larger numbers could overflow.
LARGEST = 1e30
#: How many rows a column's sample looks at.
SAMPLE_ROWS = 1000
_TRIAL_ROWS = 100

Answer = TypeVar("Answer")


class Block(NamedTuple):
    """Some rows of a table: an Arrow array for each column, and each row's line in the file.

    A column whose cells repeat may be dictionary-encoded, which makes it quicker to parse.
    """

    cells: Sequence[Any]
    lines: NDArray[np.int64]
    #: The lines among the rows that are not data.
    notes: Sequence[str] = ()

    def filter(self, keep: NDArray[np.bool_]) -> "Block":
        """Return the rows where `keep` is true."""
        if keep.all():
            return self
        mask = pa.array(keep)
        kept = [decoded(cells).filter(mask) for cells in self.cells]
        return Block(kept, self.lines[keep], self.notes)


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Put blocks of one table end to end."""
    cells = [
        pa.chunked_array([chunk for part in parts for chunk in decoded(part).chunks])
        for parts in zip(*(block.cells for block in blocks), strict=True)
    ]
    return Block(cells, np.concatenate([block.lines for block in blocks]))


@dataclass(frozen=True, eq=False)
class Table:
    """One block of a table. `parts` goes through all the blocks."""

    path: str
    headings: Sequence[Heading]
    block: Block
    #: Yields every block of the whole table, from the first.
    all_blocks: Callable[[], Iterator[Block]]
    separator: str = ","
    #: The lines above the header.
    title: Sequence[str] = ()
    #: What `Column.settle` has found, which every block shares.
    settled: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def from_blocks(
        cls, path: str, headings: Sequence[Heading], read: Callable[[], Iterator[Block]]
    ) -> Self:
        """Read the first block now, and the others whenever they are wanted."""

        def filled() -> Iterator[Block]:
            return (block for block in read() if len(block.lines))

        blocks = filled()
        empty = Block([text_cells([]) for _ in headings], np.zeros(0, np.int64))
        first = next(blocks, empty)
        unfinished = [blocks]

        def all_blocks() -> Iterator[Block]:
            yield first
            yield from unfinished.pop() if unfinished else islice(filled(), 1, None)

        return cls(path, headings, first, all_blocks)

    @classmethod
    def from_frame(cls, path: str, frame: pd.DataFrame, lines: Any = None) -> Self:
        """Make a table of a DataFrame, whose rows count as lines 1, 2, 3 unless `lines` says."""
        if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
            frame = frame.reset_index(allow_duplicates=True)
        cells = [_as_arrow(values) for _, values in frame.items()]
        block = Block(cells, np.arange(1, len(frame) + 1) if lines is None else np.asarray(lines))
        headings = [parse_heading(str(label)) for label in frame.columns]
        return cls(path, headings, block, lambda: iter([block]))

    def __len__(self) -> int:
        return len(self.block.lines)

    @property
    def labels(self) -> list[str]:
        """The headings as they are written."""
        return [heading.text for heading in self.headings]

    def parts(self) -> Iterator["Table"]:
        """Yield a table for each block."""
        for block in self.all_blocks():
            yield self if block is self.block else replace(self, block=block)

    def whole(self) -> "Table":
        """Return all the rows as one block."""
        return self.only(join_blocks(list(self.all_blocks())))

    def only(self, block: Block) -> "Table":
        """Return a table with these headings whose only rows are `block`."""
        return replace(self, block=block, all_blocks=lambda: iter([block]), settled={})

    def filter(self, keep: NDArray[np.bool_]) -> "Table":
        """Return this block's rows where `keep` is true."""
        return self if keep.all() else replace(self, block=self.block.filter(keep))

    def column(self, index: int) -> "Column":
        """Return the column at `index`."""
        return Column(self, index, self.block.cells[index])

    def find(self, names: Collection[str]) -> "Column | None":
        """Return the column that has the earliest of `names`, if any has."""
        for name in names:
            found = [i for i, heading in enumerate(self.headings) if heading.name == name]
            if len(found) > 1:
                cause = f"{self.describe(found)} mean the same"
                raise FileError(self.path, cause, "Rename or remove all but one.")
            if found:
                return self.column(found[0])
        return None

    def describe(self, indices: Collection[int] | None = None) -> str:
        """List headings, for a message."""
        labels = self.labels if indices is None else [self.headings[i].text for i in indices]
        return "the columns " + ", ".join(repr(label[:40]) for label in labels[:60] if label)


@dataclass(frozen=True, eq=False)
class Column:
    """One block of a column. Each distinct cell is parsed only once."""

    table: Table
    index: int
    stored: Any

    @cached_property
    def cells(self) -> Any:
        """An Arrow array: of text, or of whatever type a DataFrame had."""
        return decoded(self.stored)

    @property
    def is_encoded(self) -> bool:
        """Whether the distinct cells are known already, so that it is quickest to parse those."""
        return bool(pa.types.is_dictionary(self.stored.type))

    @property
    def path(self) -> str:
        """The file's name, for messages."""
        return self.table.path

    @property
    def heading(self) -> Heading:
        """The column's heading."""
        return self.table.headings[self.index]

    @property
    def is_text(self) -> bool:
        """Whether the cells are text."""
        return self.is_encoded or bool(pa.types.is_string(self.stored.type))

    @cached_property
    def _encoded(self) -> Any:
        if not len(self.stored):  # Arrow cannot combine no chunks of encoded numbers or times
            return pc.dictionary_encode(pa.array([], self.cells.type))
        encoded = self.stored if self.is_encoded else pc.dictionary_encode(self.stored)
        return encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()

    @cached_property
    def distinct_cells(self) -> Any:
        """Each different cell, as an Arrow array. An empty cell comes last."""
        found = self._encoded.dictionary
        empty = pa.nulls(1 if self._encoded.null_count else 0, found.type)
        return pa.chunked_array([found, empty])

    @cached_property
    def distinct(self) -> list[str]:
        """The text of `distinct_cells`."""
        return self._texts(self.distinct_cells)

    @cached_property
    def codes(self) -> NDArray[np.intp]:
        """Each cell's place in `distinct`."""
        indices = self._encoded.indices
        if indices.null_count:
            indices = indices.fill_null(len(self._encoded.dictionary))
        return np.asarray(indices, np.intp)

    @cached_property
    def sample(self) -> list[str]:
        """The start of `distinct`, at a cost that does not grow with the table."""
        return self._texts(pc.unique(decoded(self.stored[:SAMPLE_ROWS])))

    def first_such(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Return the first distinct cells that are wanted, however far down the table they begin.

        The first station of a file may lack a sensor, so `sample` may show nothing of a column.
        """
        found = list(filter(is_wanted, self.sample))
        if found:
            return found
        for part in self.table.parts():
            found = list(islice(filter(is_wanted, part.column(self.index).distinct), SAMPLE_ROWS))
            if found:
                break
        return found

    def plain_numbers(self) -> NDArray[np.float64] | None:
        """Convert the cells at once, if all are plain numbers or empty."""
        cells = self.distinct_cells if self.is_encoded else self.cells
        try:
            cells[:_TRIAL_ROWS].cast(pa.float64())  # a failure is slow in a long column
            values: NDArray[np.float64] = cells.cast(pa.float64()).to_numpy()
        except pa.ArrowException:
            return None
        values = np.where(abs(values) < LARGEST, values, np.nan)
        return values.take(self.codes) if self.is_encoded else values

    def map(self, parse: Callable[[str], Any], dtype: Any = object) -> NDArray[Any]:
        """Return `parse` of every cell."""
        return np.array([parse(text) for text in self.distinct], dtype=dtype).take(self.codes, 0)

    def settle(self, decide: Callable[[Iterator[str]], Answer]) -> Answer:
        """Answer a question about the whole column, such as whether the day comes first.

        `decide` is given the distinct cells of every block, and should stop as soon as it knows.
        """
        key = (decide, self.index)
        if key not in self.table.settled:
            columns = (part.column(self.index) for part in self.table.parts())
            self.table.settled[key] = decide(_texts_of(columns))
        answer: Answer = self.table.settled[key]
        return answer

    def where(self, row: int) -> str:
        """Describe a cell, for a message."""
        text = (self.stored[row : row + 1].cast(pa.string())[0].as_py() or "").strip()[:60]
        return f"{text!r} in column {self.heading.text!r} on line {self.table.block.lines[row]}"

    def refuse(self, is_wrong: NDArray[np.bool_], problem: str, remedy: str) -> None:
        """Raise an error about the first row that `is_wrong`, if any is."""
        if is_wrong.any():
            raise FileError(self.path, f"{self.where(int(is_wrong.argmax()))} {problem}", remedy)

    def _texts(self, values: Any) -> list[str]:
        texts = pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")
        if (pc.max(pc.utf8_length(texts)).as_py() or 0) > MAX_CELL_LENGTH:
            lengths = pc.utf8_length(self.cells).fill_null(0).to_numpy()
            cause = f"{self.where(int(lengths.argmax()))} has over {MAX_CELL_LENGTH:,} characters"
            raise FileError(self.path, cause, "Look there for a quote that is never closed.")
        listed: list[str] = np.asarray(texts, object).tolist()
        if pc.all(pc.string_is_ascii(texts)).as_py():
            return listed
        return [unicodedata.normalize("NFC", text) for text in listed]


def decoded(cells: Any) -> Any:
    """Undo a column's dictionary encoding, if it has one."""
    return cells.cast(pa.string()) if pa.types.is_dictionary(cells.type) else cells


def text_cells(texts: Iterable[str | None]) -> Any:
    """Make the cells of a column from text."""
    return pa.chunked_array([pa.array(list(texts), pa.string())])


def _texts_of(columns: Iterable[Column]) -> Iterator[str]:
    for column in columns:
        yield from column.sample  # which nearly always settles a question
        yield from column.distinct


def _as_arrow(values: "pd.Series[Any]") -> Any:
    """Keep a DataFrame's numbers and times as they are, and turn anything else into text."""
    if values.dtype.kind in "iufbM" and values.dtype not in (np.float16, np.float32):
        cells = pa.array(values, from_pandas=True)
    else:  # as text, a 32-bit 31.4 stays 31.4
        cells = pa.array(values.astype("str"), from_pandas=True).cast(pa.string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
