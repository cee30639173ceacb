"""Choosing, for each station and each map, the one report that the analysis uses."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Indices, Nanoseconds
from xsky.gridding.observations import Readings, window_bounds

Pick = Literal["nearest", "minimum"]

#: A dew point over this many kelvin above the temperature is a fault, and not rounding.
_MAX_SUPERSATURATION = 2.0


class Snapshots(NamedTuple):
    """What the `sites` that report give, as (site, time).

    A gap has zero weight. The dew-point depression is NaN where it is not known, and the cloud
    base is infinite where none is reported.
    """

    sites: Indices
    values: Floats
    weights: Floats
    depression: Floats
    cloud_base: Floats

    @property
    def time_count(self) -> int:
        """The number of times."""
        return int(self.values.shape[1])


def pick_snapshots(
    readings: Readings,
    *,
    times: Nanoseconds,
    wanted: NDArray[np.bool_],
    window: int,
    pick: Pick,
    min_value: float,
) -> Snapshots:
    """Pick each site's nearest or lowest report within `window` nanoseconds of each `wanted` time.

    Of two equally near reports the lower is taken, so that fog is kept and the order of the
    readings does not matter. A value below `min_value` counts as missing. Humidity is picked by
    itself in the same way, because many reports have only one of the two. The cloud base is
    that of the report whose value is picked.
    """
    time, site, value, weight, depression, base = map(np.ravel, np.broadcast_arrays(*readings))
    base = np.where(base >= 0, base, np.inf)  # unlike NaN, infinity can break a tie
    has_value = np.isfinite(value) & (value >= min_value) & (weight > 0) & np.isfinite(weight)
    has_humidity = np.isfinite(depression) & (depression >= -_MAX_SUPERSATURATION)

    # Number the sites that report from zero. This is faster than np.unique, which sorts.
    is_reporting = np.bincount(site, weights=has_value | has_humidity) > 0
    sites = np.flatnonzero(is_reporting)
    site = (is_reporting.cumsum() - 1)[site]

    def best_readings(usable: NDArray[np.bool_], quantity: Floats) -> Iterator[tuple[int, Indices]]:
        """Yield each time's position, and the best of each site's usable readings."""
        rows = np.flatnonzero(usable)
        starts, stops = window_bounds(time[rows], times, window)
        for index in np.flatnonzero(wanted & (stops > starts)):
            near = rows[starts[index] : stops[index]]
            time_gap = np.abs(time[near] - times[index])
            if pick == "minimum":
                criteria = [quantity[near], time_gap, -weight[near], base[near]]
            else:
                criteria = [time_gap, quantity[near], -weight[near], base[near]]
            yield int(index), near[_best_of_each_site(site[near], criteria, len(sites))]

    values, depressions = np.full((2, len(times), len(sites)), np.nan)
    bases = np.full((len(times), len(sites)), np.inf)
    weights = np.zeros((len(times), len(sites)))
    for index, best in best_readings(has_value, value):
        values[index, site[best]] = value[best]
        weights[index, site[best]] = weight[best]
        bases[index, site[best]] = base[best]
    for index, best in best_readings(has_humidity, depression):
        depressions[index, site[best]] = np.maximum(depression[best], 0)
    return Snapshots(sites, values.T, weights.T, depressions.T, bases.T)


def _best_of_each_site(site: Indices, criteria: list[Floats], site_count: int) -> Indices:
    """Return each site's reading that is lowest in the first criterion. Later ones break ties."""
    candidates = np.arange(len(site))
    reporting_count = np.count_nonzero(np.bincount(site))
    for criterion in criteria:
        candidate_sites = site[candidates]
        scores = criterion[candidates].astype(float)
        lowest = np.full(site_count, np.inf)
        np.minimum.at(lowest, candidate_sites, scores)
        candidates = candidates[scores == lowest[candidate_sites]]
        no_ties_remain = len(candidates) == reporting_count
        if no_ties_remain:
            break
    return candidates
