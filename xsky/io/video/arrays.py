"""Picture files that hold arrays of numbers: FITS, TIFF stacks, and deep TIFF and PNG pictures.

A deep picture has more than 8 bits for each value. See `levels` for how it is brought to 8.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.types import Pixels, Positions
from xsky.io.paths import open_binary, reading, size_and_stamp
from xsky.io.video import sample_cache
from xsky.io.video.fits import fits_arrays, fits_header, is_fits
from xsky.io.video.group import LOSSLESS, Codec, Pick, check_frame_size, lossless_pick
from xsky.io.video.kinds import FITS_SUFFIXES, TIFF_SUFFIXES
from xsky.io.video.levels import to_rgb8, white_level_for
from xsky.io.video.still import ArrayHeader, StillFile
from xsky.io.video.tiff import opencv_arrays, tiff_arrays, tiff_header

#: The suffixes of the files that may hold such arrays.
ARRAY_SUFFIXES = (".png", *TIFF_SUFFIXES, *FITS_SUFFIXES)

_PNG_SIGNATURE = b"\x89PNG"
_PNG_BIT_DEPTH_BYTE = 24
_TIFF_SIGNATURES = (b"II", b"MM")


@dataclass(frozen=True, eq=False)
class ArrayFile:
    """Such a file, whose header has been read. It is used as a `VideoFile` is."""

    max_packets_per_frame: ClassVar[int] = 1
    path: str
    stamp: str
    codec: Codec
    pages: Sequence[int]
    is_deep: bool
    #: The recording's white level. With None, each picture gets its own.
    white_level: float | None

    @classmethod
    def open(cls, path: str, white_level: float | None = None) -> Self | None:
        """Read a file's header. Give None for a single 8-bit picture, which is a `StillFile`."""
        header = _read_header(path) if path.lower().endswith(ARRAY_SUFFIXES) else None
        if header is None:
            return None
        check_frame_size(path, header.width, header.height)
        _, stamp = size_and_stamp(path)
        codec = Codec(LOSSLESS, header.width, header.height)
        return cls(path, stamp, codec, header.pages, header.is_deep, white_level)

    @property
    def count(self) -> int:
        """The number of its frames."""
        return len(self.pages)

    def next_keyframe(self, position: int) -> int:
        """Give `position`: reading can start at any frame."""
        return position

    def arrays(self, positions: Positions) -> Iterator[NDArray[Any]]:
        """Stream the frames at ascending `positions` as they are stored: grey (y, x) or RGB."""
        pages = [self.pages[position] for position in positions]
        if is_fits(self.path):
            read = fits_arrays
        elif self.path.lower().endswith(TIFF_SUFFIXES):
            read = tiff_arrays
        else:
            read = opencv_arrays
        for array in read(self.path, pages):
            if array.shape[:2] != self.codec.shape[:2]:
                raise FileError(self.path, "it has changed since it was opened", "Open it again.")
            yield array

    def frames(self, positions: Positions) -> Iterator[Pixels]:
        """Stream the frames at ascending `positions`, as 8-bit RGB."""
        keys = [sample_cache.Key(self.path, self.stamp, int(position)) for position in positions]
        kept = [sample_cache.take(key, self.white_level) for key in keys]
        decoded = self.arrays(positions[[pixels is None for pixels in kept]])
        for pixels in kept:
            array = next(decoded) if pixels is None else pixels
            yield to_rgb8(array, self.white_level or white_level_for(array), self.path)

    def picks(self, positions: Positions) -> Iterator[Pick]:
        """Stream the same frames compressed, as a cube stores them."""
        return map(lossless_pick, self.frames(positions))


def _read_header(path: str) -> ArrayHeader | None:
    if is_fits(path):
        return fits_header(path)
    with open_binary(path) as file, reading(path):
        start = file.read(_PNG_BIT_DEPTH_BYTE + 1)
    if start.startswith(_TIFF_SIGNATURES):
        header = tiff_header(path)
        return header if header.is_deep or header.pages != [0] else None
    if start.startswith(_PNG_SIGNATURE) and start[_PNG_BIT_DEPTH_BYTE:] == bytes([16]):
        codec = StillFile.open(path).codec
        return ArrayHeader(codec.width, codec.height, pages=[0], is_deep=True)
    return None
