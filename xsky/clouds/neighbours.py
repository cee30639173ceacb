"""Statistics of the pixels around each pixel of a picture."""

import numpy as np

from xsky.core.types import Floats


def highest_around(picture: Floats) -> Floats:
    """Give the greatest value among the 3 x 3 pixels around each, ignoring NaN."""
    return _combine_around(picture, np.fmax)


def lowest_around(picture: Floats) -> Floats:
    """Give the least value among the 3 x 3 pixels around each, ignoring NaN."""
    return _combine_around(picture, np.fmin)


def mean_around(picture: Floats) -> Floats:
    """Give the mean of the 3 x 3 pixels around each, ignoring NaN.

    Examples
    --------
    >>> mean_around(np.float32([[1, 3, np.nan, 8]]))
    array([[2. , 2. , 5.5, 8. ]], dtype=float32)
    """
    known = ~np.isnan(picture)
    count = _weighted_sum(known.astype(np.float32), [1, 1, 1])
    total = _weighted_sum(np.where(known, picture, np.float32(0)), [1, 1, 1])
    with np.errstate(invalid="ignore"):
        return np.asarray(total / count, np.float32)


def sum_within_two(picture: Floats) -> Floats:
    """Add up the 5 x 5 pixels around each, with weights of 1, 2, 3, 2 and 1 along each axis."""
    return _weighted_sum(picture, [1, 2, 3, 2, 1])


def regression_around(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Give the variance of `x`, and its covariance with `y`, in the 5 x 5 pixels around each.

    Nearer pixels weigh more. Both are NaN within two pixels of a NaN.
    """
    weight = sum_within_two(np.ones_like(x))
    mean_x, mean_y, mean_xx, mean_xy = (
        sum_within_two(each) / weight for each in (x, y, x * x, x * y)
    )
    return mean_xx - mean_x**2, mean_xy - mean_x * mean_y


def _weighted_sum(picture: Floats, weights: list[int]) -> Floats:
    """Add up the pixels around each, with the same weights along each axis."""
    import cv2

    kernel = np.array(weights, np.float32)
    total = cv2.sepFilter2D(picture, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(total, np.float32)


def _combine_around(picture: Floats, combine: np.ufunc) -> Floats:
    """Combine each pixel with those above and below it, and then with those beside it."""
    return _combine_rows(_combine_rows(picture, combine).T, combine).T


def _combine_rows(picture: Floats, combine: np.ufunc) -> Floats:
    result = np.empty_like(picture)
    result[0] = picture[0]
    combine(picture[1:], picture[:-1], out=result[1:])
    combine(result[:-1], picture[1:], out=result[:-1])
    return result
