"""A cloud's type, from its height and optical depth, after ISCCP."""

import numpy as np
from numpy.typing import NDArray

from xsky.core.clouds import CloudType
from xsky.core.types import Floats

_LOW, _HIGH = 3000.0, 6500.0  # near ISCCP's 680 and 440 hPa; the first is above the ground
_THIN, _THICK = 3.6, 23.0  # ISCCP's optical depths
_SOLID = 0.7  # the cover of an unbroken sheet
# Where the base is given in place of an optical depth, these metres stand for those classes.
_THIN_LAYER, _DEEP_BASE = 1500.0, 2000.0
_NEAR_TROPOPAUSE, _LOWEST_ANVIL = 1500.0, 10_000.0  # m


def classify(
    *,
    top: Floats,
    ground: Floats,
    tropopause: Floats,
    cover: Floats,
    optical_depth: Floats,
    is_opaque: NDArray[np.bool_],
    given_base: Floats,
) -> NDArray[np.int8]:
    """Give each cloud's type, which is unknown if only its top is known.

    `optical_depth` and `given_base` may be NaN. `is_opaque` marks cloud that the infrared shows to
    be opaque. That alone tells the type of a low cloud, or of one that reaches the tropopause.
    """
    has_depth = ~np.isnan(optical_depth)
    is_known = has_depth | ~np.isnan(given_base)
    if not (is_known | is_opaque | (cover < _SOLID)).any():
        return np.full(top.shape, CloudType.UNKNOWN, np.int8)
    thin = np.where(has_depth, optical_depth < _THIN, top - given_base < _THIN_LAYER)
    deep = np.where(has_depth, optical_depth > _THICK, given_base - ground < _DEEP_BASE) & ~thin
    towering = (top > tropopause - _NEAR_TROPOPAUSE) & (top > _LOWEST_ANVIL)
    low = top - ground < _LOW
    high = top > np.maximum(_HIGH, ground + _LOW)
    choices = [
        (low & ((cover < _SOLID) | (optical_depth < _THIN)), CloudType.CUMULUS),
        (low & (is_known | is_opaque), CloudType.STRATUS),
        (towering & (deep | (is_opaque & ~is_known)), CloudType.CUMULONIMBUS),
        (~is_known, CloudType.UNKNOWN),
        (deep, CloudType.NIMBOSTRATUS),
        (high & thin, CloudType.CIRRUS),
        (high, CloudType.CIRROSTRATUS),
        (thin, CloudType.ALTOCUMULUS),
    ]
    types = [np.int8(kind) for _, kind in choices]
    return np.select([where for where, _ in choices], types, np.int8(CloudType.ALTOSTRATUS))
