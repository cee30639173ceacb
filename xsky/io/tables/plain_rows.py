"""Splitting rows that have no quotes, so that each distinct cell is copied and parsed only once.

In a table of stations nearly every cell repeats: the time, the station, its position and most
values. One compiled pass finds the cells and numbers them. It reads eight bytes at a time, as one
little-endian "word". Numba is slow to import, so `splitting` uses this only for large files.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xsky.parallel.jit import compiled

Indices = NDArray[np.intp]
Words = NDArray[np.uint64]

# Numba turns a sum of signed and unsigned numbers into a float, so these are all unsigned.
_ONE, _WORD_BYTES = np.uint64(1), np.uint64(8)
_LOW_BITS = np.uint64(0x0101_0101_0101_0101)
_HIGH_BITS = np.uint64(0x8080_8080_8080_8080)
_PADDING = bytes(8)
_LINE_FEED = ord("\n")
#: An odd number with irregular bits: 2**64 divided by the golden ratio.
_HASH_FACTOR = np.uint64(0x9E37_79B9_7F4A_7C15)
_SLOT_BITS = 16
_SLOTS = np.uint64(2**_SLOT_BITS)
#: Beyond this many distinct cells, a column is no longer compared. Half the slots stay free.
_MAX_DISTINCT = 2**_SLOT_BITS // 2

#: What is kept of each distinct cell.
_CELL = np.dtype(
    [
        ("start", np.uint32),  # in the text, where it first appears
        ("length", np.uint32),
        ("below", np.uint32),  # the code of the cell that last stood below it
    ]
)


def split_plain_rows(text: bytes, separator: str, width: int) -> list[Any] | None:
    r"""Give an Arrow array for each column; None unless every line has `width` cells.

    An empty cell is null. `text` is UTF-8, has no quotes or zero bytes, and ends with a line feed.

    Examples
    --------
    >>> [cells.to_pylist() for cells in split_plain_rows(b"a,1\nb,\na,1\n", ",", 2)]
    [['a', 'b', 'a'], ['1', None, '1']]
    """
    line_count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == _LINE_FEED))
    if width * line_count > len(text):
        return None
    # These overlap: one starts at each byte.
    words: Words = np.ndarray(len(text) + 1, "<u8", text + _PADDING, strides=(1,))
    codes = np.empty((width, line_count), np.intp)
    cells = np.empty((width, line_count), _CELL)
    counts = np.zeros(width, np.intp)
    if not _number_cells(words, ord(separator), codes, cells, counts):
        return None
    return [
        pa.chunked_array([_as_arrow(text, codes[column], cells[column, :count])])
        for column, count in enumerate(counts)
    ]


def _as_arrow(text: bytes, codes: Indices, cells: NDArray[np.void]) -> Any:
    # To Arrow, the text is the distinct cells with a further piece between each two.
    edges = np.empty(2 * len(cells), np.int32)
    edges[0::2] = cells["start"]
    edges[1::2] = cells["start"] + cells["length"]
    pieces = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(text))
    is_empty = cells["length"] == 0
    if len(cells) > _MAX_DISTINCT:
        return pieces.take(pa.array(2 * codes, mask=is_empty[codes]))
    distinct = pieces.take(2 * np.flatnonzero(~is_empty))
    indices = codes
    if is_empty.any():
        empty_code = is_empty.argmax()
        indices = pa.array(codes - (codes > empty_code), mask=codes == empty_code)
    return pa.DictionaryArray.from_arrays(indices, distinct, safe=False)


@compiled
def _number_cells(
    words: Words, separator: int, codes: Indices, cells: NDArray[np.void], counts: Indices
) -> bool:
    """Give each column's distinct cells a code from 0 up, and say if each line has them all.

    This fills `codes` (column, line), `cells` (column, code), and `counts` of each column's codes.
    """
    width, line_count = codes.shape
    slots = np.zeros((width, _SLOTS), np.uint16)  # hash tables of a code plus one, or zero
    start = np.uint64(0)
    for line in range(line_count):
        for column in range(width):
            # Times stay the same and stations take turns, so the cell above foretells most cells.
            above = np.uint64(codes[column, line - 1] if line else 0)
            code = np.uint64(cells[column, above]["below"] if line else 0)
            if line == 0 or not _stands_at(words, start, cells[column, code]):
                length, slot = _read_cell(words, start, separator)
                ends_line = np.uint8(words[start + length]) == _LINE_FEED
                if ends_line != (column == width - 1):
                    return False
                is_known = False
                is_compared = counts[column] <= _MAX_DISTINCT
                while is_compared and slots[column, slot] and not is_known:
                    code = np.uint64(slots[column, slot] - 1)
                    is_known = _stands_at(words, start, cells[column, code])
                    slot = (slot + _ONE) % _SLOTS
                if not is_known:
                    code = np.uint64(counts[column])
                    new = cells[column, code]
                    new["start"], new["length"], new["below"] = start, length, code
                    counts[column] += 1
                    if is_compared:
                        slots[column, slot] = code + _ONE
                cells[column, above]["below"] = code
            codes[column, line] = code
            start += cells[column, code]["length"] + _ONE
    return True


@compiled
def _stands_at(words: Words, start: np.uint64, cell: np.void) -> bool:
    """Say whether a known cell, with the mark that ends it, is also at `start`."""
    other, left = np.uint64(cell["start"]), np.uint64(cell["length"])
    while left >= _WORD_BYTES:
        if words[start] != words[other]:
            return False
        start += _WORD_BYTES
        other += _WORD_BYTES
        left -= _WORD_BYTES
    bits_beyond = np.uint64(56) - np.uint64(8) * left
    return bool((words[start] ^ words[other]) << bits_beyond == 0)


@compiled
def _read_cell(words: Words, start: np.uint64, separator: int) -> tuple[np.uint64, np.uint64]:
    """Give the length of the cell at `start`, and its slot in a hash table."""
    length, cell_hash, marks = np.uint64(0), np.uint64(0), np.uint64(0)
    while not marks:
        word = words[start + length]
        marks = _marks_of(word, separator) | _marks_of(word, _LINE_FEED)
        inside = (marks - _ONE) ^ marks  # the bytes up to the first mark, or all if there is none
        if marks:
            inside >>= np.uint64(8)
        length += ((inside & _LOW_BITS) * _LOW_BITS) >> np.uint64(56)  # adds 1 for each byte
        cell_hash = (cell_hash + (word & inside)) * _HASH_FACTOR
    return length, cell_hash >> np.uint64(64 - _SLOT_BITS)


@compiled
def _marks_of(word: np.uint64, character: int) -> np.uint64:
    """Set the highest bit of the first byte that is `character`, and no bit below it."""
    different = word ^ (_LOW_BITS * np.uint64(character))
    return (different - _LOW_BITS) & ~different & _HIGH_BITS
