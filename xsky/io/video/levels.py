"""Bringing pictures of more than 8 bits to 8, on one scale for a whole recording.

A 16-bit file often holds 10- or 12-bit counts, and seldom says so. The white level is therefore
found from the pixels. It is the value that becomes 256, just above the brightest 8-bit level.
"""

import math
import warnings
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.core.errors import XskyError, XskyWarning, without_secrets
from xsky.core.types import Pixels

_EIGHT_BIT_LEVELS = 256
#: White levels are powers of this number. For counts, that gives 8, 10, 12, 14 or 16 bits.
_WHITE_LEVEL_STEP = 4


class FoundLevel(float):
    """A white level that xsky found from a sample. The user has not agreed to any clipping."""


def white_level_for(picture: NDArray[Any]) -> float:
    """Give the lowest usual white level at which nothing in a picture is clipped.

    Examples
    --------
    >>> white_level_for(np.array([3, 700], "uint16")), white_level_for(np.array([0.1, 0.9]))
    (1024.0, 1.0)
    """
    peak = _peak(picture)
    if picture.dtype.kind != "f":
        peak = max(peak + 1, _EIGHT_BIT_LEVELS)
    if peak <= 0:
        return 0.0
    steps = math.ceil(math.log2(peak) / math.log2(_WHITE_LEVEL_STEP))
    return float(_WHITE_LEVEL_STEP**steps)


def to_rgb8(picture: NDArray[Any], white_level: float, origin: str) -> Pixels:
    """Turn a grey (y, x) or RGB picture into 8-bit RGB. Negative values and NaN become black."""
    if picture.dtype != np.uint8:
        if _peak(picture) > white_level:
            _report_clipping(without_secrets(origin), white_level, white_level_for(picture))
        picture = to_8_bits(picture, white_level)
    if picture.ndim == 2:
        return np.asarray(cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB))
    return np.ascontiguousarray(picture)


def _report_clipping(origin: str, white_level: float, needed: float) -> None:
    if isinstance(white_level, FoundLevel):
        raise XskyError(
            f"{origin} is brighter than the pictures from which the recording's white level of "
            f"{white_level:g} was found, and would be clipped. Give the camera's full range: "
            f"white_level = {needed:g} or more in the camera file, or in Python "
            f"xsky.Camera(white_level={needed:g})."
        )
    message = (
        f"{origin} has values above {white_level:g}, which are shown as white. To keep them, "
        "set a higher white_level in the camera file."
    )
    warnings.warn(message, XskyWarning, stacklevel=3)


def to_8_bits(picture: NDArray[Any], white_level: float) -> Pixels:
    """Scale so that `white_level` becomes 256, round down, and clip to 8 bits."""
    factor = _EIGHT_BIT_LEVELS / (white_level or 1)
    if picture.dtype == np.uint16:  # OpenCV is faster. The offset makes its rounding go down.
        offset = (min(factor, 1) - 1) / 2
        return np.asarray(cv2.convertScaleAbs(picture, alpha=factor, beta=offset))
    scaled = np.fmax(picture.astype(np.float32) * np.float32(factor), 0)
    return np.asarray(np.minimum(scaled, _EIGHT_BIT_LEVELS - 1), np.uint8)


def _peak(picture: NDArray[Any]) -> float:
    """Give the highest finite value."""
    if picture.dtype.kind == "f":
        return float(picture.max(where=np.isfinite(picture), initial=0))
    return float(picture.max())
