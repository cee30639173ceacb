"""The trailing mean by which a camera follows a meter that reports one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_LAG = np.log(1.5)


def remembered(estimates: NDArray[Any], ticks: NDArray[np.int64], seconds: float) -> NDArray[Any]:
    """Give the trailing mean of log visibility, but never over 1.5 times a frame's own metres.

    The mean alone would show a sudden fog minutes late, and a short one not at all.

    Examples
    --------
    >>> np.exp(remembered(np.log([9000, 9000, 200]), np.arange(3) * 10**9, 900)).round()
    array([9000., 9000.,  300.])
    """
    return np.asarray(np.minimum(trailing_mean(estimates, ticks, seconds), estimates + _MOST_LAG))


def trailing_mean(values: NDArray[Any], ticks: NDArray[np.int64], seconds: float) -> NDArray[Any]:
    """Average each row with those before it, by weights that fall to zero over `seconds`.

    `ticks` are ascending nanoseconds. The cost does not grow with the length of the window.

    Examples
    --------
    >>> trailing_mean(np.array([3.0, 6.0, 1.0]), np.array([0, 5, 60]) * 10**9, 10).round(9)
    array([3., 5., 1.])
    """
    if not seconds or not len(values):
        return values
    start = np.searchsorted(ticks, ticks - int(seconds * 1e9), "right")
    # Long gaps are closed up, to keep the running sums small enough to subtract accurately.
    steps = np.minimum(np.diff(ticks, prepend=ticks[0]) / (seconds * 1e9), 1)
    time = np.cumsum(steps).reshape(-1, *[1] * (values.ndim - 1))

    def window(terms: NDArray[Any]) -> NDArray[Any]:
        sums = np.cumsum(terms, axis=0, dtype=float)
        return np.asarray(sums - (sums - terms)[start])

    def weighted(terms: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((1 - time) * window(terms) + window(time * terms))

    return np.asarray(weighted(values) / weighted(np.ones_like(time)))
