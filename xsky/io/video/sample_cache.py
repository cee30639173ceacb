"""The 16-bit pictures that were decoded to find a white level, kept until they are read as frames.

Without this, a short recording would be decoded twice. Only the latest recording's sample is kept,
at 8 bits, so it takes at most a byte for each value that `white_level` reads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Pixels
from xsky.io.video.levels import to_8_bits


class Key(NamedTuple):
    """One picture in one version of a file."""

    path: str
    stamp: str
    position: int


class _Scaled(NamedTuple):
    pixels: Pixels
    white_level: float


_pictures: dict[Key, _Scaled] = {}


def clear() -> None:
    """Forget every picture."""
    _pictures.clear()


def put(key: Key, picture: NDArray[Any], white_level: float) -> None:
    """Keep a picture of 16-bit counts, on a scale that does not clip it."""
    if picture.dtype == np.uint16:
        _pictures[key] = _Scaled(to_8_bits(picture, white_level), white_level)


def take(key: Key, white_level: float | None) -> Pixels | None:
    """Remove a picture and give it on the scale of `white_level`; None if that cannot be exact."""
    scaled = _pictures.pop(key, None)
    if scaled is None or not white_level:
        return None
    bits_to_drop = math.log2(white_level / scaled.white_level)
    if bits_to_drop < 0 or not bits_to_drop.is_integer():
        return None
    return np.asarray(scaled.pixels >> int(bits_to_drop)) if bits_to_drop else scaled.pixels
