"""Successive correction (Cressman 1959).

The first pass is a weighted mean of the reports. Each later one adds a weighted mean of what the
analysis still misses at the stations. That residual is computed at each station's own position,
not read off the grid, so the value at a place does not depend on the grid's step or extent.

Corrections overshoot where the field is steep, and would invent fog. So a value is always held
within what reaches it: the reports in range, and the first guess.
"""

import numpy as np

from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Floats
from xsky.gridding.network import Network, as_table
from xsky.gridding.scheme import Scheme
from xsky.gridding.tiles import Places

#: The metres that replace a report of zero, which has no logarithm. Zero stands for under 50 m,
#: the lowest visibility that is coded, and this is the middle of that range.
ZERO_VISIBILITY = 25.0

#: The weight of one meter at the point itself. With a taper, less weight corrects only in part.
_FULL_WEIGHT = 1.0
#: Prevents division by zero where no station has any weight.
_TINY_WEIGHT = 1e-30
#: Fog is not mapped from less weight than this: that of one station 450 m higher, or at the very
#: end of its range.
_MIN_WEIGHT_FOR_FOG = 0.01


class Analysis:
    """All the passes, fitted to the stations and ready to be evaluated at any points.

    Parameters
    ----------
    scheme
        The radii, and whether to use the logarithm and the taper.
    network
        The stations.
    values, weights
        (station, time). A missing value has zero weight.
    guess
        (station, time): a first guess at the stations. Where it is NaN, the first pass is used.
    """

    def __init__(
        self,
        scheme: Scheme,
        network: Network,
        values: Floats,
        weights: Floats,
        guess: Floats | None = None,
    ) -> None:
        self._scheme = scheme
        self.network = network
        self._weights = weights
        values = np.where(weights > 0, values, np.nan)
        self._lowest, self._highest = _float32_limits(values)
        self._values = as_table(values)
        values = self._transform(values)
        self._transformed = as_table(values)

        anomalies = values
        self._mean_report = None
        if scheme.taper and scheme.log:
            total = np.nansum(values * weights, axis=0)
            total_weight = np.maximum(weights.sum(axis=0), _TINY_WEIGHT)
            self._mean_report = (total / total_weight).astype(np.float32)
            anomalies = values - self._mean_report
        self._first_table = self._table(anomalies)

        # With a first guess, every radius is a correction.
        correction_radii = scheme.radii[1:] if guess is None else scheme.radii
        self._corrections: list[tuple[float, Floats]] = []
        if not correction_radii:
            return
        estimate, _ = self._first_pass(network.places, network.to_places(guess))
        for radius in correction_radii:
            residuals = self._table(values - network.from_places(estimate))
            self._corrections.append((radius, residuals))
            estimate = self._corrected(network.places, estimate, radius, residuals)

    def __call__(self, places: Places, guess: Floats | None = None) -> Floats:
        """Return the analysis (time, tile, point), given any first guess in that shape."""
        field, total_weight = self._first_pass(places, guess)
        for radius, table in self._corrections:
            field = self._corrected(places, field, radius, table)
        if self._scheme.log:
            np.exp(field, out=field)

        is_plain_mean = not self._corrections and self._mean_report is None
        if not is_plain_mean:  # which cannot leave its reports' range
            self._hold_in_range(field, places, guess, total_weight)
        if guess is None:  # against rounding, which would turn 1,000 m into fog
            field.clip(self._lowest, self._highest, out=field)
        return field

    def _table(self, values: Floats) -> Floats:
        """Return the columns whose weighted sums give the weighted mean of `values`."""
        return as_table(np.where(self._weights > 0, values, 0) * self._weights, self._weights)

    def _first_pass(self, places: Places, guess: Floats | None) -> tuple[Floats, Floats]:
        """Return the guess or else the weighted mean of the reports, and the reports' weight.

        The field is NaN where there is neither.
        """
        both = self.network.weighted_sums(places, self._first_table, self._scheme.radii[0])
        sums, total_weight = np.split(both, 2)
        divisor = total_weight
        if self._mean_report is not None:
            # At a network's edge only one station is in range, and its fog would fill the whole
            # radius. So a value below the mean report is divided by a weight of at least 1 (True),
            # which makes it fade to that mean.
            below_mean = sums < 0
            divisor = np.maximum(total_weight, below_mean)
        with np.errstate(invalid="ignore"):
            field: Floats = np.divide(sums, divisor, out=sums)
        if self._mean_report is not None:
            field += self._mean_report[:, None, None]
        if guess is not None:
            np.copyto(field, self._transform(guess), where=~np.isnan(guess))
        return field, total_weight

    def _corrected(self, places: Places, field: Floats, radius: float, table: Floats) -> Floats:
        """Add the weighted mean of a pass's residuals, which is 0 where none is in range."""
        sums, total_weight = np.split(self.network.weighted_sums(places, table, radius), 2)
        min_weight = _FULL_WEIGHT if self._scheme.taper else _TINY_WEIGHT
        corrected: Floats = field + sums / np.maximum(total_weight, min_weight)
        if self._scheme.taper:
            # A pass may move a value towards the reports in its own radius, but not past them.
            low, high = self.network.extremes(places, self._transformed, radius)
            np.maximum(corrected, np.minimum(low, field), out=corrected)
            np.minimum(corrected, np.maximum(high, field), out=corrected)
        return corrected

    def _hold_in_range(
        self, field: Floats, places: Places, guess: Floats | None, total_weight: Floats
    ) -> None:
        """Clip `field`, in place, to the reports within the widest radius and the first guess."""
        low, high = self.network.extremes(places, self._values, max(self._scheme.radii))
        if guess is not None:
            low, high = np.fmin(low, guess), np.fmax(high, guess)
        if self._mean_report is not None:
            # Only fog reaches these points, but too faintly to be believed. Nothing says that they
            # are clear either, so they are unknown.
            has_faded = (field >= FOG_LIMIT) | (total_weight < _MIN_WEIGHT_FOR_FOG)
            unknown = has_faded & (high < FOG_LIMIT)
            if guess is not None:
                unknown &= np.isnan(guess)
            field[unknown] = np.nan
        field[low > high] = np.nan  # nothing is in range
        np.maximum(field, low, out=field)
        np.minimum(field, high, out=field)

    def _transform(self, values: Floats) -> Floats:
        """Take the logarithm, if the scheme asks for it."""
        if not self._scheme.log:
            return values
        return np.log(np.where(values <= 0, ZERO_VISIBILITY, values))


def _float32_limits(values: Floats) -> tuple[Floats, Floats]:
    """Return each time's lowest and highest number, rounded inwards to single precision."""
    exact_low = np.fmin.reduce(values, axis=0, initial=np.nan)[:, None, None]
    exact_high = np.fmax.reduce(values, axis=0, initial=np.nan)[:, None, None]
    low, high = exact_low.astype(np.float32), exact_high.astype(np.float32)
    low = np.where(low < exact_low, np.nextafter(low, np.float32(np.inf)), low)
    high = np.where(high > exact_high, np.nextafter(high, np.float32(-np.inf)), high)
    return low, high
