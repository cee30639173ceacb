"""The quality flags of a frame, and the test for a frozen picture.

The other tests are in `detail.py` (the frame alone) and `scene.py` (the frame against the
camera's good frames).
"""

from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Nanoseconds, Pixels
from xsky.visibility.view import tile_means


class Quality(IntFlag):
    """The bits of ``quality_flag``. A frame with any of them has no visibility.

    Examples
    --------
    >>> import xsky
    >>> xsky.visibility.Quality(136).name
    'WET_LENS|UNCALIBRATED'
    """

    GOOD = 0
    TOO_DARK = 1
    BLANK = 2
    FROZEN = 4
    WET_LENS = 8
    VIEW_BLOCKED = 16
    CAMERA_MOVED = 32
    UNFAMILIAR = 64
    UNCALIBRATED = 128
    POSSIBLE_FOG = 256


#: The rows and columns of tiles into which the quality tests divide a picture.
QUALITY_GRID = (8, 8)

#: Nanoseconds without change after which a picture is frozen. A rule of thumb: a video encoder
#: may repeat a still scene for a shorter time.
FROZEN_AFTER = 60 * 10**9

# A picture is unchanged if more than this fraction of its tiles repeat exactly. A rule of thumb,
# which leaves room for a clock that is drawn on a frozen picture.
_MAX_REPEATED_FRACTION = 0.85


def flag_label(flag: Quality) -> str:
    """Give a flag's name as words, such as "wet lens"."""
    return str(flag.name).lower().replace("_", " ")


def fault_names(flags: NDArray[np.int64]) -> str:
    """Name every flag that any of these frames has, such as "BLANK|FROZEN"."""
    return str(Quality(int(np.bitwise_or.reduce(flags))).name)


def signature(grey: Pixels) -> Floats:
    """Give the mean grey level of each tile. These repeat exactly only if the picture does."""
    return tile_means(grey.astype(np.float32), QUALITY_GRID).ravel()


def is_frozen(signatures: Floats, times: Nanoseconds) -> NDArray[np.bool_]:
    """Mark the frames whose picture has not changed for `FROZEN_AFTER`.

    `signatures` has one row from `signature` for each frame, in time order.

    Examples
    --------
    >>> is_frozen(np.array([[1], [2], [2], [2], [3]]), np.arange(5) * FROZEN_AFTER // 2)
    array([False, False, False,  True, False])
    """
    current, previous = signatures[1:], signatures[:-1]
    repeated = current == previous
    # Pure black and pure white tiles repeat in a live picture too, so they are not counted.
    levels = current.round()
    counted = (levels > 0) & (levels < 255)
    repeated_count = (repeated & counted).sum(axis=1)
    mostly_repeated = repeated_count > _MAX_REPEATED_FRACTION * counted.sum(axis=1)

    changed = np.ones(len(times), bool)
    changed[1:] = ~(repeated.all(axis=1) | mostly_repeated)
    last_change = np.maximum.accumulate(np.where(changed, np.arange(len(times)), 0))
    return np.asarray(times - times[last_change] >= FROZEN_AFTER)
