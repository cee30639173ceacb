"""The probability of fog: a logistic regression on five physical predictors.

- Obscurity: how far the visibility of the stations around lies below 3 km.
- Dryness: their dew-point depression, which counts more the closer a station is.
  So stations with no visibility sensor count too.
- Summit: how far the place stands above the ground around it, where low cloud becomes fog.
- Low cloud: cloud just above the stations around that have no fog themselves.
- Excess: how much more fog the wider region reports than its humidity would suggest.

`recipes/gridding_skill.py` fits the coefficients, and scores them on sets left out of the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Floats
from xsky.gridding.ground import Ground
from xsky.gridding.network import Network, as_table
from xsky.gridding.snapshots import Snapshots
from xsky.gridding.tiles import Places


class Coefficients(NamedTuple):
    """The logarithm of the odds of fog is the intercept, plus each predictor times its factor."""

    intercept: float
    obscurity: float
    dryness: float
    summit: float
    low_cloud: float
    excess: float


WITH_HUMIDITY = Coefficients(
    intercept=-3.79, obscurity=2.78, dryness=-2.11, summit=3.23, low_cloud=1.65, excess=0.55
)
WITHOUT_HUMIDITY = Coefficients(
    intercept=-4.68, obscurity=3.03, dryness=0.0, summit=2.0, low_cloud=2.12, excess=0.82
)

#: Warning of fog from this probability up gives about the best CSI.
WARNING_PROBABILITY = 0.25

#: Visibility is clipped to these metres. Denser fog, or clearer air, says no more about fog nearby.
_DENSE, _CLEAR = 200.0, 3000.0
#: The weights of clear air, which is assumed where stations weigh less, and of a first guess. One
#: station has these weights at 600 km and at 60 km.
_CLEAR_AIR_WEIGHT, _GUESS_WEIGHT = 0.01, 0.1
#: Dryness counts half at this inverse-square weight: that of one station at 40 km.
_HALF_DRYNESS_WEIGHT = 0.02
#: Kelvin. The first is added before the logarithm, because sensors cannot resolve less. Air with
#: the second depression is too dry for fog, so larger ones are clipped.
_DEPRESSION_OFFSET, _MAX_DEPRESSION = 0.6, 15.0
#: Metres of prominence. Less than the first is within the error of the map of terrain. The summit
#: predictor then grows by 1 for each of the second, up to the third.
_MIN_PROMINENCE, _PROMINENCE_SCALE, _MAX_PROMINENCE = 50.0, 600.0, 1200.0
#: The summit predictor fades to nothing between these depressions in kelvin.
_SUMMIT_HUMID, _SUMMIT_DRY = 10.0, 15.0
#: A cloud base counts 1 at the ground, and falls by a factor of e in this many metres.
_LOW_CLOUD_SCALE = 60.0
#: The radius in metres of the region whose excess of fog is measured.
_REGION_RADIUS = 1_000_000.0
#: The usual log odds of fog at a station: this intercept, plus this factor times its dryness.
_USUAL_INTERCEPT, _USUAL_DRYNESS_FACTOR = -1.9, -2.2
#: The usual share of fog at a station that gives no humidity.
_USUAL_FOG_SHARE = 0.04
#: This many reports of fog are added to those seen and those expected, so that a few say little.
_PRIOR_FOG_COUNT = 1.0
#: The regression's weight against reports at the place itself: that of one station at 8 km.
_REGRESSION_WEIGHT = 0.1
_TINY_WEIGHT = 1e-30


class Predictors(NamedTuple):
    """What is known of some places. The arrays have one shape."""

    obscurity: Floats
    dryness: Floats
    summit: Floats
    low_cloud: Floats
    excess: Floats
    #: How well humidity is observed: from 0 (not at all) to 1 (about as well as visibility).
    humidity_share: Floats
    #: The weight of the visibility reports very close by, and of those among them that are fog.
    close_weight: Floats
    close_fog_weight: Floats

    def probability(
        self,
        with_humidity: Coefficients = WITH_HUMIDITY,
        without_humidity: Coefficients = WITHOUT_HUMIDITY,
    ) -> Floats:
        """Apply the regression, and let a station have the last word at its own position."""
        log_odds = self.humidity_share * self._log_odds(with_humidity)
        log_odds += (1 - self.humidity_share) * self._log_odds(without_humidity)
        fog_weight = _REGRESSION_WEIGHT * expit(log_odds) + self.close_fog_weight
        probability: Floats = fog_weight / (_REGRESSION_WEIGHT + self.close_weight)
        return probability.clip(0, 1)

    def _log_odds(self, factors: Coefficients) -> Floats:
        log_odds: Floats = (
            factors.intercept
            + factors.obscurity * self.obscurity
            + factors.dryness * self.dryness
            + factors.summit * self.summit
            + factors.low_cloud * self.low_cloud
            + factors.excess * self.excess
        )
        return log_odds


def fog_excess(network: Network, reports: Snapshots) -> Floats:
    """Return ln(fog reported / fog expected from humidity) around each station, as (station, time).

    Saturated air is foggy far more often in some weather than in other, and networks differ in how
    their hygrometers read near saturation. This lets the reports calibrate the probability.
    """
    usual_share = expit(_USUAL_INTERCEPT + _USUAL_DRYNESS_FACTOR * _dryness(reports.depression))
    usual_share = np.where(np.isnan(usual_share), _USUAL_FOG_SHARE, usual_share)
    is_fog = reports.values < FOG_LIMIT
    table = as_table(is_fog * reports.weights, usual_share * reports.weights)
    sums = network.from_places(network.weighted_sums(network.places, table, _REGION_RADIUS))
    reported, expected = np.hsplit(sums + _PRIOR_FOG_COUNT, 2)
    excess: Floats = np.log(reported / expected)
    return excess


class Neighbourhood:
    """The reports within `radius` metres and their `fog_excess`, which make the predictors."""

    def __init__(self, network: Network, radius: float, reports: Snapshots, excess: Floats) -> None:
        self.network = network
        self._radius = radius
        weights, is_fog = reports.weights, reports.values < FOG_LIMIT
        obscuration = np.where(weights > 0, _obscuration(reports.values), 0)
        low_cloud = np.where(is_fog, 0, np.exp(-reports.cloud_base / _LOW_CLOUD_SCALE))
        has_humidity = np.isfinite(reports.depression)
        dryness = np.where(has_humidity, _dryness(reports.depression), 0)
        # Each column, and the power of closeness by which it is weighted.
        columns = [
            (weights, 1),
            (obscuration * weights, 1),
            (low_cloud * weights, 1),
            (excess * weights, 1),
            (has_humidity, 1),
            (dryness, 1),
            (has_humidity, 2),
            (weights, 4),
            (is_fog * weights, 4),
        ]
        self._table = as_table(*(column for column, _ in columns))
        self._powers = np.repeat([power for _, power in columns], reports.time_count)
        self._column_count = len(columns)

    def __call__(self, places: Places, guess: Floats | None = None) -> Predictors:
        """Return the predictors (time, tile, point), given any first guess in that shape."""
        all_sums = self.network.weighted_sums(places, self._table, self._radius, self._powers)
        sums = np.split(all_sums, self._column_count)
        visibility_weight, obscuration_sum, low_cloud_sum, excess_sum = sums[:4]
        humidity_weight, dryness_sum, near_humidity_weight = sums[4:7]
        close_weight, close_fog_weight = sums[7:]

        total_weight = visibility_weight + _CLEAR_AIR_WEIGHT
        low_cloud, excess = np.sqrt(low_cloud_sum / total_weight), excess_sum / total_weight
        if guess is not None:
            has_guess = ~np.isnan(guess)
            obscuration_sum += np.where(has_guess, _GUESS_WEIGHT * _obscuration(guess), 0)
            total_weight[has_guess] += _GUESS_WEIGHT - _CLEAR_AIR_WEIGHT
        mean_dryness = dryness_sum / np.maximum(humidity_weight, _TINY_WEIGHT)
        nearness = near_humidity_weight / (near_humidity_weight + _HALF_DRYNESS_WEIGHT)
        humidity_share = 2 * humidity_weight / np.maximum(visibility_weight, _TINY_WEIGHT)
        return Predictors(
            obscurity=np.sqrt(obscuration_sum / total_weight),
            dryness=nearness * mean_dryness,
            summit=_summit(places.ground, mean_dryness),
            low_cloud=low_cloud,
            excess=excess,
            humidity_share=np.minimum(humidity_share, 1),
            close_weight=close_weight,
            close_fog_weight=close_fog_weight,
        )


def _obscuration(visibility: Floats) -> Floats:
    """Return ln(3 km / visibility): 0 in clear air, 1.1 at the limit of fog, and at most 2.7."""
    obscuration: Floats = np.log(_CLEAR / visibility.clip(_DENSE, _CLEAR))
    return obscuration


def _dryness(depression: Floats) -> Floats:
    """Return the logarithm of the dew-point depression: -0.5 in saturated air, and at most 2.7."""
    dryness: Floats = np.log(np.minimum(depression, _MAX_DEPRESSION) + _DEPRESSION_OFFSET)
    return dryness


def _summit(ground: Ground | None, mean_dryness: Floats) -> Floats:
    """Return the scaled prominence, where the air is humid enough for a summit to be in cloud."""
    if ground is None or ground.prominence.max() <= _MIN_PROMINENCE:
        return np.zeros_like(mean_dryness)
    depression = np.exp(mean_dryness) - _DEPRESSION_OFFSET
    is_humid = ((_SUMMIT_DRY - depression) / (_SUMMIT_DRY - _SUMMIT_HUMID)).clip(0, 1)
    metres = ground.prominence.clip(_MIN_PROMINENCE, _MAX_PROMINENCE) - _MIN_PROMINENCE
    summit: Floats = is_humid * metres / _PROMINENCE_SCALE
    return summit
