"""Averaging estimates over the recent past, because many meters report such an average.

The length of the average is the model's "memory".
"""

from dataclasses import dataclass

import numpy as np

from xsky.core.types import Floats, Nanoseconds

# The average may be at most 1.5 times a frame's own visibility. A rule of thumb.
_MAX_LOG_EXCESS = np.log(1.5)


@dataclass(frozen=True)
class Averaging:
    """A kind of trailing mean. Times must be ascending."""

    #: True for the plain mean of extinction, as weather stations take it. False for a mean of log
    #: visibility, with weights that fall linearly to zero.
    of_extinction: bool

    def smooth(self, estimates: Floats, times: Nanoseconds, seconds: float) -> Floats:
        """Average log visibility, but never give over 1.5 times a frame's own metres.

        Without that limit, a sudden fog would show minutes late, and a short one not at all.

        Examples
        --------
        >>> metres, times = np.array([9000, 200, 200, 1000]), np.arange(4) * 10**9
        >>> np.exp(EXTINCTION_MEAN.smooth(np.log(metres), times, 2)).round()
        array([9000.,  300.,  200.,  333.])
        """
        if not seconds:
            return estimates
        values = np.exp(-estimates) if self.of_extinction else estimates
        means = self._means(values, times, seconds)
        if self.of_extinction:
            means = -np.log(means)
        return np.asarray(np.minimum(means, estimates + _MAX_LOG_EXCESS))

    def spread(
        self, spreads: Floats, estimates: Floats, times: Nanoseconds, seconds: float
    ) -> Floats:
        """Give the further error of each mean, from those of its frames; never under a frame's own.

        Examples
        --------
        >>> spreads, estimates = np.array([2.0, 0]), np.log([1000, 3000])
        >>> EXTINCTION_MEAN.spread(spreads, estimates, np.array([0, 10**9]), 2).round(2)
        array([2. , 1.5])
        """
        if not seconds or not spreads.any():
            return spreads
        influence = np.exp(-estimates) if self.of_extinction else np.ones(len(times))
        total = self._means(influence, times, seconds)
        shared = self._means(influence * spreads, times, seconds) / total
        return np.asarray(np.maximum(shared, spreads))

    def matrix(self, times: Nanoseconds, seconds: float) -> Floats | None:
        """Give the matrix that turns values at `times` into trailing means; None for no memory.

        Examples
        --------
        >>> LOG_MEAN.matrix(np.array([0, 5, 60]) * 10**9, 10) @ [3, 6, 1]
        array([3., 5., 1.])
        """
        if not seconds:
            return None
        weights = np.tril(self._weights(times[:, None] - times, seconds))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _means(self, values: Floats, times: Nanoseconds, seconds: float) -> Floats:
        # Each mean is summed separately. Running sums would round differently for each chunking.
        window_starts = times.searchsorted(times - int(seconds * 1e9))
        means = np.empty(len(times))
        for last, first in enumerate(window_starts):
            window = slice(first, last + 1)
            weights = self._weights(times[last] - times[window], seconds)
            means[last] = (weights * values[window]).sum() / weights.sum()
        return means

    def _weights(self, ages: Nanoseconds, seconds: float) -> Floats:
        remaining = np.maximum(1 - ages / (seconds * 1e9), 0)
        return np.asarray(np.sign(remaining) if self.of_extinction else remaining)


EXTINCTION_MEAN = Averaging(of_extinction=True)
LOG_MEAN = Averaging(of_extinction=False)
