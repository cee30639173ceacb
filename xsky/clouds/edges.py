"""The top of a cloud's edge, from the colder cloud beside it.

A pixel that an opaque cloud half fills looks like thin cirrus in every infrared channel. Alone it
would be put near the tropopause, and each cumulus would have a rim that is higher than its core.
"""

import numpy as np
from numpy.typing import NDArray

from xsky.clouds.neighbours import sum_within_two
from xsky.clouds.signals import ramp
from xsky.core.types import Floats

# These are xsky's own round figures.
_TYPICAL_KELVINS = 260  # keeps the weights within the range of float32
_WEIGHT_SCALE = 3.0  # K; a pixel that is this much colder weighs e times as much in the core
_SAME_DEPTH, _EDGE = 2.0, 6.0  # K by which the core is colder: no edge, and surely one


def lower_edges(top: Floats, window: Floats, is_raised: NDArray[np.bool_]) -> Floats:
    """Bring raised tops down to that of the coldest cloud within two pixels.

    Parameters
    ----------
    top, window
        Pictures of the top, NaN where there is none, and of the kelvins at 11 µm.
    is_raised
        Marks the tops that were raised because the cloud seemed thin.

    Examples
    --------
    >>> top, window = np.float32([[np.nan, 13_000, 7000]]), np.float32([[295, 285, 250]])
    >>> lower_edges(top, window, np.array([[False, True, False]])).round()
    array([[  nan, 7000., 7000.]], dtype=float32)
    """
    has_top = ~np.isnan(top)
    zero = np.float32(0)
    warmth = np.where(has_top, window - _TYPICAL_KELVINS, zero)
    weight = np.exp(warmth / -_WEIGHT_SCALE) * has_top
    total = sum_within_two(weight)[is_raised]
    core_top = sum_within_two(weight * np.where(has_top, top, zero))[is_raised] / total
    core_warmth = sum_within_two(weight * warmth)[is_raised] / total

    is_edge = ramp(warmth[is_raised] - core_warmth, _SAME_DEPTH, _EDGE)
    lowered = top.copy()
    lowered[is_raised] -= is_edge * (top[is_raised] - core_top).clip(0)
    return lowered
