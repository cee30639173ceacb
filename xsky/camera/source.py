"""What a reader of frames provides, and how to get the reader behind a lazy array of frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import dask.array as da
import numpy as np

from xsky.core.types import Pixels, Positions
from xsky.parallel.tracing import find_selection, lazy_frames

#: The most bytes in a block. Above 32 MiB, malloc asks the system for new pages for every block.
_BLOCK_BYTES = 32 * 10**6
#: The most frames in a block, however small they are. A rule of thumb.
_BLOCK_FRAMES = 256


class Frame(ABC):
    """One picture. Only the part that is asked for is converted to RGB."""

    @abstractmethod
    def rgb(self) -> Pixels:
        """Give the picture (y, x, band)."""

    def rows(self, which: Positions) -> Pixels:
        """Give exactly ``rgb()[which]``, at less cost where that is possible."""
        return self.rgb()[which]

    def grey(self) -> Pixels:
        """Give the luma (y, x). A JPEG's is decoded directly, and so may differ by a level."""
        return np.asarray(cv2.cvtColor(self.rgb(), cv2.COLOR_RGB2GRAY))


@dataclass(frozen=True, eq=False)
class ArrayFrame(Frame):
    """A picture that is in memory already."""

    pixels: Pixels

    def rgb(self) -> Pixels:
        """Give the picture."""
        return self.pixels


class FrameSource(ABC):
    """A picklable reader that is indexed like an array (time, y, x, band) of RGB frames."""

    dtype = np.dtype(np.uint8)
    ndim = 4
    shape: tuple[int, ...]
    #: Equal for sources of the same pixels, and only for those.
    token: str

    @abstractmethod
    def read(self, positions: Positions) -> Iterator[Frame]:
        """Stream the frames at ascending `positions`."""

    def read_block(self, positions: Positions) -> Iterator[Frame]:
        """Do as `read` does, for one of many short blocks that Dask asks for in any order."""
        return self.read(positions)

    def read_luma(self, positions: Positions) -> Iterator[Pixels]:
        """Stream the frames' approximate luma (y, x), for as long as that is much faster.

        It stops early, at the first frame that has no such shortcut.
        """
        return iter(())

    @abstractmethod
    def next_keyframe(self, position: int) -> int:
        """Give a position, at or soon after `position`, at which reading starts cheaply."""

    @property
    def frames_per_block(self) -> int:
        """The length along time of the blocks of `to_dask`."""
        return block_length(self.shape[1:])

    def to_dask(self) -> da.Array:
        """Give the frames as a lazy array, in blocks of whole frames."""
        return lazy_frames(self)

    def __getitem__(self, key: tuple[Any, ...]) -> Pixels:
        """Read pixels. Each index is an integer, a slice or an array, and acts on its own axis."""
        time_index, frame_indexes = key[0], key[1:]
        wanted = range(self.shape[0])[time_index] if isinstance(time_index, slice) else time_index
        # Frames are read once each, in ascending order, and then put in the order asked for.
        positions, order = np.unique(np.asarray(wanted, dtype=np.int64), return_inverse=True)

        blank_frame = np.broadcast_to(np.uint8(0), self.shape[1:])
        cropped_shape = _crop(blank_frame, frame_indexes).shape
        pixels = np.empty((len(positions), *cropped_shape), self.dtype)
        if len(positions):
            for index, frame in enumerate(self.read_block(positions)):
                pixels[index] = _crop(frame.rgb(), frame_indexes)
        return pixels if np.array_equal(positions, wanted) else pixels[order]

    def __dask_tokenize__(self) -> str:
        return self.token


def _crop(picture: Pixels, indexes: tuple[Any, ...]) -> Pixels:
    """Apply each index to its own axis, the last first, because an integer removes an axis."""
    for axis in reversed(range(len(indexes))):
        earlier_axes = (slice(None),) * axis
        picture = picture[(*earlier_axes, indexes[axis])]
    return picture


def block_length(frame_shape: tuple[int, ...]) -> int:
    """Give the number of frames in a Dask block: the largest power of two that is within limits.

    Examples
    --------
    >>> block_length((1024, 1280, 3))
    8
    """
    frames_that_fit = max(_BLOCK_BYTES // math.prod(frame_shape), 1)
    power_of_two: int = 2 ** math.floor(math.log2(frames_that_fit))
    return min(power_of_two, _BLOCK_FRAMES)


class TracedFrames(NamedTuple):
    """A source, and the position in it of each frame of an array."""

    source: FrameSource
    positions: Positions


def trace(array: object) -> TracedFrames | None:
    """Find which frames of which source an array holds.

    The result is None if the pixels may have been edited, or if Dask's graph cannot be followed.
    Callers must then read the array itself, as `source_of` does.
    """
    selection = find_selection(array)
    if selection is None or not isinstance(selection.reader, FrameSource):
        return None
    return TracedFrames(selection.reader, selection.positions)


def source_of(array: da.Array) -> TracedFrames:
    """Give a source of a lazy array's frames: its own if `trace` finds it, or else its blocks."""
    return trace(array) or TracedFrames(_BlockSource(array), np.arange(len(array)))


class _BlockSource(FrameSource):
    """Reads the frames of any Dask array, by computing one block at a time in this thread."""

    def __init__(self, array: da.Array) -> None:
        self._array = array
        self.shape = array.shape
        self.token = array.name

    def read(self, positions: Positions) -> Iterator[Frame]:
        """Stream the frames at ascending `positions`."""
        block_edges = np.cumsum([0, *self._array.chunks[0]])
        for start, stop in pairwise(np.searchsorted(positions, block_edges)):
            if stop > start:
                block = self._array[positions[start:stop]].compute(scheduler="synchronous")
                for pixels in block:
                    yield ArrayFrame(np.ascontiguousarray(pixels))

    def next_keyframe(self, position: int) -> int:
        """Give `position`, since nothing is known about keyframes."""
        return position
