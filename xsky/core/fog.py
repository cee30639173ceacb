"""The Chinese fog grades."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: Visibility below this many metres is fog.
FOG_LIMIT = 1000.0

#: Visibility times extinction, where an object is lost at 5% of its contrast.
KOSCHMIEDER_CONSTANT = float(np.log(20))

#: Grade ``i + 1`` is visibility below ``GRADE_LIMITS[i]`` metres; grade 0 is all above the first.
GRADE_LIMITS = (10_000.0, FOG_LIMIT, 500.0, 200.0, 50.0)
GRADE_NAMES = ("clear", "mist", "fog", "dense_fog", "very_dense_fog", "extremely_dense_fog")
GRADE_COLOURS = ("#f4f8fb", "#c9e2ef", "#fed976", "#fd8d3c", "#d7301f", "#67003f")

#: The grade of a missing visibility.
NO_GRADE = -1

GRADE_ATTRS = {
    "long_name": "fog grade",
    "flag_values": np.arange(NO_GRADE, len(GRADE_NAMES), dtype=np.int8),
    "flag_meanings": " ".join(["unknown", *GRADE_NAMES]),
}


def fog_grade(visibility: ArrayLike) -> NDArray[np.int8]:
    """Grade visibility in metres, from 0 (clear) to 5.

    Examples
    --------
    >>> fog_grade([20_000, 1000, 999, 50, 49, float("nan")])
    array([ 0,  1,  2,  4,  5, -1], dtype=int8)
    """
    metres = np.asarray(visibility, dtype=float)
    return np.where(np.isnan(metres), NO_GRADE, np.digitize(metres, GRADE_LIMITS)).astype(np.int8)
