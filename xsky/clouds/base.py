"""A cloud's base and its 80% interval, continuous in every input.

The thickness is that of NOAA's cloud-base algorithm (Noh and others, CIRA), which was fitted to
CloudSat and CALIPSO. Its coefficients are as in CLAVR-x's ``cloud_base_module.f90``. That algorithm
has steps between classes of height; here the coefficients are interpolated.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.clouds.signals import ramp
from xsky.core.clouds import Quality
from xsky.core.types import Floats

#: No cloud is thinner than this, in metres.
THINNEST = 100.0

# The thickness in km is slope * water path (kg/m²) + intercept. Each row is the middle of a class
# of top height in km, then the slope and intercept for little water, and then those for much.
_THICKNESS = np.array(
    [
        (1, 2.258, 0.406, 0.997, 0.517),
        (3, 6.110, 0.665, 0.913, 1.357),
        (5, 11.557, 1.225, 1.379, 2.587),
        (7, 14.538, 1.706, 1.687, 3.623),
        (9, 9.099, 2.142, 2.460, 3.870),
        (11, 13.577, 1.866, 4.831, 3.531),
        (13, 16.079, 1.650, 5.052, 3.986),
        (15, 14.603, 2.000, 6.064, 4.033),
        (17, 9.266, 2.296, 6.604, 3.264),
    ],
    np.float32,
)
# Between these water paths, a cloud comes to reach down to the condensation level.
_DEEP_STARTS, _DEEP_ENDS = 1.0, 1.2  # kg/m²

# The rest are xsky's own assumptions.
_USUAL_CONDENSATION_HEIGHT = 600.0  # m
# A top within the first of these of the condensation level is of a cloud that formed there. Beyond
# the second, it is not.
_COUPLED, _DECOUPLED = 1000.0, 3000.0  # m
# ERA5's base is trusted if it makes the cloud this many times as thick as expected: not at all
# below the first or above the last, and wholly between the middle two.
_ERA5_RATIOS = (0.1, 0.5, 2.0, 6.0)
_MAX_ERA5_SHIFT = 2000.0, 5000.0  # m; nor if it lies so far below the expected base
# The 80% interval of the thickness, as multiples of it.
_SPREAD_WITH_WATER = 0.4, 1.8
_SPREAD_WITHOUT_WATER = 0.08, 2.8
_ANCHORED_ERROR = 500.0  # m, on either side of a base from ERA5 or the condensation level


class Base(NamedTuple):
    """The altitude of cloud bases, the ends of its 80% interval, and where it came from."""

    altitude: Floats
    lower: Floats
    upper: Floats
    flags: NDArray[np.int16]


def thickness(height: Floats, water_path: Floats | float) -> Floats:
    """Give a cloud's thickness, from its top's metres above the ground and its kg/m² of water.

    Examples
    --------
    >>> thickness(np.float32([1000, 9000]), 0.05).round()
    array([ 519., 2597.], dtype=float32)
    """
    position = ((height / 1000 - 1) / 2).clip(0, len(_THICKNESS) - 1)
    lower_row = np.minimum(np.floor(position), len(_THICKNESS) - 2)
    share = (position - lower_row).astype(np.float32, copy=False)
    row = lower_row.astype(np.intp)
    slope, intercept, deep_slope, deep_intercept = (
        column.take(row) + share * np.diff(column).take(row) for column in _THICKNESS.T[1:]
    )
    water_path = np.minimum(water_path, _DEEP_ENDS, dtype=np.float32)
    kilometres = np.minimum(
        slope * water_path + intercept, deep_slope * water_path + deep_intercept
    )
    return np.asarray(1000 * kilometres)


def find_base(
    *,
    top: Floats,
    top_error: Floats,
    ground: Floats,
    water_path: Floats,
    condensation_height: Floats,
    era5_base: Floats,
) -> Base:
    """Give the bases of clouds whose tops are at least `THINNEST` above the ground.

    `top_error` is half of the top's 80% interval. The last three arguments are NaN where they are
    unknown. Without a water path, a cloud is taken to be thin, and its interval is wide.
    """
    height = top - ground
    has_water = ~np.isnan(water_path)
    water_path = np.where(has_water, water_path, np.float32(0))
    depth = thickness(height, water_path)

    # No cloud reaches below the condensation level. Deep cloud and low cloud start there.
    has_level = ~np.isnan(condensation_height)
    level = np.where(has_level, condensation_height, np.float32(_USUAL_CONDENSATION_HEIGHT))
    deepest = np.maximum(height - level, np.maximum(height / 2, THINNEST))
    deepest = np.where(has_level, np.maximum(height - level, THINNEST), deepest)
    depth = np.minimum(depth, deepest)
    coupled = has_level * (1 - ramp(deepest, _COUPLED, _DECOUPLED))
    anchored = np.maximum(coupled, ramp(water_path, _DEEP_STARTS, _DEEP_ENDS))
    depth += anchored * (deepest - depth)

    # ERA5's base is that of the lowest layer, which may or may not be this cloud.
    offered = top - np.maximum(era5_base, ground)
    trust = np.zeros_like(depth)
    is_lower_layer = np.zeros(depth.shape, bool)
    if not np.isnan(offered).all():
        ratio = offered / depth
        same_layer = 1 - np.maximum(
            ramp(ratio, *_ERA5_RATIOS[2:]), ramp(offered - depth, *_MAX_ERA5_SHIFT)
        )
        trust = np.nan_to_num(ramp(ratio, *_ERA5_RATIOS[:2]) * same_layer)
        is_lower_layer = same_layer < 0.5
        depth += trust * np.nan_to_num(offered - depth)
        anchored = np.maximum(anchored, trust)

    base = top - np.maximum(depth, THINNEST)
    least, most = (
        np.where(has_water, np.float32(known), np.float32(unknown))
        for known, unknown in zip(_SPREAD_WITH_WATER, _SPREAD_WITHOUT_WATER, strict=True)
    )
    below, above = (
        (1 - anchored) * np.sqrt((depth * share) ** 2 + top_error**2) + anchored * _ANCHORED_ERROR
        for share in (most - 1, 1 - least)
    )
    flags = np.where(has_water, Quality.BASE_FROM_WATER_PATH, Quality.BASE_ASSUMED)
    flags = np.where(trust > 0.5, Quality.BASE_FROM_ERA5, flags)
    flags |= is_lower_layer * int(Quality.MULTILAYER)
    base = np.maximum(base, ground)  # against rounding
    lower, upper = np.maximum(base - below, ground), np.minimum(base + above, top)
    return Base(base, lower, upper, flags.astype(np.int16))
