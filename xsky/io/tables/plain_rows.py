"""Splitting rows that have no quotes, so that each distinct cell is copied and parsed only once.

In a table of stations nearly every cell repeats: the time, the station, its position and most
values. Eight bytes of a cell are one 64-bit "word", which NumPy compares far faster than text.
This takes two thirds of the time of Arrow's CSV reader, which `splitting` uses for other rows.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Words = NDArray[np.uint64]

_WORD_BYTES = 8
#: Longer cells are free text, which seldom repeats.
_MAX_WORDS = 4
_MAX_BYTES = _MAX_WORDS * _WORD_BYTES
#: For each length of a cell in bytes, the bits of its words that belong to the cell.
_BITS_OF_CELL = (255 * np.tri(_MAX_BYTES + 1, _MAX_BYTES, k=-1, dtype=np.uint8)).view(np.uint64)


def split_plain_rows(text: bytes, separator: str, width: int) -> list[Any] | None:
    r"""Give an Arrow array for each column; None unless every line has `width` cells.

    An empty cell is null. `text` is UTF-8, has no quotes or zero bytes, and ends with a line feed.

    Examples
    --------
    >>> [cells.to_pylist() for cells in split_plain_rows(b"a,1\nb,\na,1\n", ",", 2)]
    [['a', 'b', 'a'], ['1', None, '1']]
    """
    characters = np.frombuffer(text, np.uint8)
    is_line_end = characters == ord("\n")
    ends = np.flatnonzero(is_line_end | (characters == ord(separator)))
    line_ends = ends[width - 1 :: width]
    if len(ends) != width * np.count_nonzero(is_line_end) or not is_line_end[line_ends].all():
        return None

    columns = []
    starts = np.append(0, line_ends[:-1] + 1)
    for column_ends in ends.reshape(-1, width).T:
        lengths = column_ends - starts
        word_count = math.ceil(lengths.max() / _WORD_BYTES)
        if word_count <= 1:
            cells = _short_cells(text, starts, lengths)
        elif word_count <= _MAX_WORDS:
            cells = _long_cells(text, starts, lengths, word_count)
        else:
            cells = _copy_cells(text, starts, lengths)
        columns.append(pa.chunked_array([cells]))
        starts += lengths
        starts += 1
    return columns


def _short_cells(text: bytes, starts: Offsets, lengths: Offsets) -> Any:
    """Encode cells of at most one word."""
    words = _words(text, starts, lengths, 1).ravel()
    encoded = pa.array(words, mask=None if lengths.all() else lengths == 0).dictionary_encode()
    distinct = encoded.dictionary.to_numpy().view(f"S{_WORD_BYTES}")
    distinct_starts = _WORD_BYTES * np.arange(len(distinct))
    texts = _copy_cells(distinct.tobytes(), distinct_starts, np.strings.str_len(distinct))
    return pa.DictionaryArray.from_arrays(encoded.indices, texts, safe=False)


def _long_cells(text: bytes, starts: Offsets, lengths: Offsets, word_count: int) -> Any:
    """Encode longer cells if most equal the one above, as times do. Otherwise copy them all."""
    is_new = np.arange(len(starts)) == 0
    for word in _words(text, starts, lengths, word_count).T:
        is_new[1:] |= word[1:] != word[:-1]
    run_starts = np.flatnonzero(is_new)
    if len(run_starts) > len(starts) / 2:
        return _copy_cells(text, starts, lengths)
    runs = _copy_cells(text, starts[run_starts], lengths[run_starts]).dictionary_encode()
    return runs.take(np.repeat(np.arange(len(runs)), np.diff(run_starts, append=len(starts))))


def _words(text: bytes, starts: Offsets, lengths: Offsets, word_count: int) -> Words:
    """Give a row of words for each cell, with zero bytes after the cell's end."""
    size = word_count * _WORD_BYTES
    text = text.ljust(size)
    last_start = len(text) - size
    # These overlap: one starts at each byte.
    windows: NDArray[np.void] = np.ndarray(last_start + 1, f"V{size}", text, strides=(1,))
    cells = windows[np.minimum(starts, last_start)]
    for row in range(starts.searchsorted(last_start), len(starts)):  # near the end of the text
        cells[row] = text[starts[row] :].ljust(size)
    words: Words = cells.view(np.uint64).reshape(-1, word_count)
    words &= np.ascontiguousarray(_BITS_OF_CELL[:, :word_count]).take(lengths, axis=0)
    return words


def _copy_cells(text: bytes, starts: Offsets, lengths: Offsets) -> Any:
    if not len(starts):
        return pa.array([], pa.string())
    # To Arrow, the text is these cells with a further piece between each two.
    edges = np.column_stack([starts, starts + lengths]).astype(np.int32).ravel()
    pieces = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(text))
    return pieces.take(pa.array(np.arange(0, len(edges), 2), mask=lengths == 0))
