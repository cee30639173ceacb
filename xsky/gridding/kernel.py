"""Successive correction (Cressman 1959).

The first pass is a weighted mean of the reports. Each later one adds a weighted mean of what the
analysis still misses at the stations. That residual is computed at each station's own position,
not read off the grid, so the value at a place does not depend on the grid's step or extent.
"""

import numpy as np
from scipy.spatial import cKDTree

from xsky.core.sphere import EARTH_RADIUS, chord_from_arc
from xsky.gridding.scheme import Scheme
from xsky.gridding.tiles import Batch, Floats, Tiles

#: A report of zero has no logarithm. It stands for under 50 m, the least that is ever coded.
LEAST_VISIBILITY = 25.0


class Pass:
    """The mean ``sum(w q v) / max(sum(w q), least)`` of the stations within a radius R.

    Here w is (R² - d²) / (R² + d²) at great-circle distance d, and q and v are the station's
    `weights` and `values` (station, time). A point out of reach gets `beyond`, or NaN if `least`
    is 0.
    """

    def __init__(
        self, values: Floats, weights: Floats, radius: float, *, least: float, beyond: float
    ) -> None:
        # In radians, d² = c² / (1 - c²/12) for the chord c, to 1 part in 4,000 at 3,000 km. That
        # makes k w = (C² - c²) / (C²/k + c²), where C is R's chord, with no arcsine to take.
        self.chord, self._least, self._beyond = float(chord_from_arc(radius)), least, beyond
        self._k = (12 - (radius / EARTH_RADIUS) ** 2) / (12 + (radius / EARTH_RADIUS) ** 2)
        self._times = values.shape[1]
        self._table = np.zeros((len(values) + 1, 2 * self._times), np.float32)
        self._table[:-1] = (
            np.hstack([np.where(weights > 0, values, 0) * weights, weights]) / self._k
        )

    def __call__(self, batch: Batch) -> Floats:
        """Return the means, as (tile, time, point)."""
        listed, squares = batch.within(self.chord)
        w, below = batch.scratch[:, : squares.size].reshape(2, *squares.shape)
        np.subtract(self.chord**2, squares, out=w).clip(0, np.inf, out=w)
        w /= np.add(squares, self.chord**2 / self._k, out=below)
        sums = self._table.take(listed, axis=0).swapaxes(1, 2) @ w
        means, total = sums[:, : self._times], sums[:, self._times :]
        if self._least:
            if self._beyond:
                means[total == 0] = self._beyond
            total.clip(self._least, np.inf, out=total)
        with np.errstate(invalid="ignore"):
            result: Floats = means / total
        return result


class Analysis:
    """The passes that fit `values` (station, time), of which a missing one has zero weight.

    A first guess is given by its values `guess` at the stations, and by `extremes` (time, any)
    that span its range. Where it is NaN, the first pass stands in for it.
    """

    def __init__(
        self,
        scheme: Scheme,
        stations: cKDTree,
        values: Floats,
        weights: Floats,
        guess: Floats | None = None,
        extremes: Floats | None = None,
    ) -> None:
        self._log, self._stations, self._times = scheme.log, stations, values.shape[1]
        self.chord = float(chord_from_arc(max(scheme.radii)))
        reported = np.where(weights > 0, values, np.nan).T
        self._limits = _limits(reported if extremes is None else np.hstack([reported, extremes]))

        values = self._forward(values)
        # A weight of 1 is one meter at the point itself. With less, a taper corrects only in part.
        least = 1.0 if scheme.taper else 1e-30
        # At the fringe of a network one station decides, and its fog would reach the whole radius.
        # So there, visibility fades to the mean report. Other quantities have no such usual value.
        fades = scheme.taper and scheme.log
        self._usual = np.zeros((self._times, 1), np.float32)
        if fades:
            total = np.sum(values * weights, axis=0, where=weights > 0)
            self._usual[:, 0] = total / np.maximum(weights.sum(axis=0), 1e-30)
        estimate = np.tile(self._usual.T.astype(float), (len(values), 1))
        self._passes = [
            Pass(values - estimate, weights, scheme.radii[0], least=fades, beyond=np.nan)
        ]
        for radius in scheme.radii[1:] if guess is None else scheme.radii:
            estimate += self._at_stations(self._passes[-1], self._passes[-1].chord)
            if guess is not None and len(self._passes) == 1:
                estimate = np.where(np.isnan(guess), estimate, self._forward(guess))
            self._passes.append(Pass(values - estimate, weights, radius, least=least, beyond=0))

    def __call__(self, batch: Batch, guess: Floats | None = None) -> Floats:
        """Return the analysis (tile, time, point), given any first guess in that shape."""
        first, *corrections = self._passes
        field = first(batch)
        if self._usual.any():
            field += self._usual
        if guess is not None:
            np.copyto(field, self._forward(guess), where=~np.isnan(guess))
        for correction in corrections:
            field += correction(batch)
        if self._log:
            np.exp(field, out=field)
        # Corrections overshoot where the field is steep, even to below zero.
        return field.clip(*self._limits, out=field)

    def at_stations(self) -> Floats:
        """Return the analysis (station, time) at every station, even one of zero weight."""
        return self._at_stations(self, self.chord)

    def _at_stations(self, evaluate: "Pass | Analysis", chord: float) -> Floats:
        points = Tiles.of_points(self._stations.data)
        result = np.empty((self._stations.n, self._times))
        for batch in points.batches(self._stations, points.reach + chord, times=self._times):
            result[batch.tiles] = evaluate(batch)[..., 0]
        return result

    def _forward(self, values: Floats) -> Floats:
        return np.log(np.where(values <= 0, LEAST_VISIBILITY, values)) if self._log else values


def value_range(values: Floats) -> Floats:
    """Return each row's least and greatest number, or NaN if it has none."""
    return np.column_stack([f.reduce(values, axis=1, initial=np.nan) for f in (np.fmin, np.fmax)])


def _limits(values: Floats) -> tuple[Floats, Floats]:
    """Return each row's range as two columns, rounded to single precision without widening it."""
    low, high = value_range(values).T[..., None]
    bottom, top = low.astype(np.float32), high.astype(np.float32)
    bottom = np.where(bottom < low, np.nextafter(bottom, np.float32(np.inf)), bottom)
    return bottom, np.where(top > high, np.nextafter(top, np.float32(-np.inf)), top)
