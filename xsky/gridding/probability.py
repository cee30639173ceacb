"""The probability of fog: a logistic regression on three physical predictors.

- Obscurity: how far the visibility of the stations around lies below 3 km.
- Dryness: their dew-point depression, which counts more the closer a station is.
  So stations with no visibility sensor count too.
- Summit: how far the place stands above the ground around it, where low cloud becomes fog.

`recipes/gridding_skill.py` fits the coefficients, and scores them on sets left out of the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Floats
from xsky.gridding.ground import Ground
from xsky.gridding.network import Network, as_table
from xsky.gridding.tiles import Places


class Coefficients(NamedTuple):
    """The logarithm of the odds of fog is the intercept, plus each predictor times its factor."""

    intercept: float
    obscurity: float
    dryness: float
    summit: float


WITH_HUMIDITY = Coefficients(intercept=-3.87, obscurity=2.98, dryness=-2.98, summit=3.77)
WITHOUT_HUMIDITY = Coefficients(intercept=-4.67, obscurity=3.97, dryness=0.0, summit=2.0)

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
#: The regression's weight against reports at the place itself: that of one station at 8 km.
_REGRESSION_WEIGHT = 0.1
_TINY_WEIGHT = 1e-30


class Predictors(NamedTuple):
    """What is known of some places. The arrays have one shape."""

    obscurity: Floats
    dryness: Floats
    summit: Floats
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
        )
        return log_odds


class Neighbourhood:
    """The reports (station, time) within `radius` metres, from which the predictors are made.

    A missing visibility has zero weight, and a missing dew-point depression is NaN.
    """

    def __init__(
        self,
        network: Network,
        radius: float,
        visibility: Floats,
        weights: Floats,
        depression: Floats,
    ) -> None:
        self.network = network
        self._radius = radius
        obscuration = np.where(weights > 0, _obscuration(visibility), 0)
        has_humidity = np.isfinite(depression)
        dryness = np.log(np.minimum(depression, _MAX_DEPRESSION) + _DEPRESSION_OFFSET)
        dryness = np.where(has_humidity, dryness, 0)
        fog_weights = weights * (visibility < FOG_LIMIT)
        wide = [obscuration * weights, weights, dryness, has_humidity]
        self._table = as_table(*wide, has_humidity, fog_weights, weights)
        self._powers = np.repeat([1, 1, 1, 1, 2, 4, 4], weights.shape[1])

    def __call__(self, places: Places, guess: Floats | None = None) -> Predictors:
        """Return the predictors (time, tile, point), given any first guess in that shape."""
        sums = np.split(
            self.network.weighted_sums(places, self._table, self._radius, self._powers), 7
        )
        obscuration_sum, visibility_weight, dryness_sum, humidity_weight = sums[:4]
        near_humidity_weight, close_fog_weight, close_weight = sums[4:]

        total_weight = visibility_weight + _CLEAR_AIR_WEIGHT
        if guess is not None:
            has_guess = ~np.isnan(guess)
            obscuration_sum += np.where(has_guess, _GUESS_WEIGHT * _obscuration(guess), 0)
            total_weight[has_guess] += _GUESS_WEIGHT - _CLEAR_AIR_WEIGHT
        mean_dryness = dryness_sum / np.maximum(humidity_weight, _TINY_WEIGHT)
        nearness = near_humidity_weight / (near_humidity_weight + _HALF_DRYNESS_WEIGHT)
        humidity_share = 2 * humidity_weight / np.maximum(visibility_weight, _TINY_WEIGHT)
        obscurity = np.sqrt(obscuration_sum / total_weight)
        return Predictors(
            obscurity=obscurity,
            dryness=nearness * mean_dryness,
            summit=_summit(places.ground, obscurity, mean_dryness),
            humidity_share=np.minimum(humidity_share, 1),
            close_weight=close_weight,
            close_fog_weight=close_fog_weight,
        )


def _obscuration(visibility: Floats) -> Floats:
    """Return ln(3 km / visibility): 0 in clear air, 1.1 at the limit of fog, and at most 2.7."""
    obscuration: Floats = np.log(_CLEAR / visibility.clip(_DENSE, _CLEAR))
    return obscuration


def _summit(ground: Ground | None, obscurity: Floats, mean_dryness: Floats) -> Floats:
    """Return the scaled prominence, where a summit may stand in cloud.

    It does not in very dry air. And if the stations around are in fog, it may well be above it.
    """
    if ground is None or ground.prominence.max() <= _MIN_PROMINENCE:
        return np.zeros_like(obscurity)
    depression = np.exp(mean_dryness) - _DEPRESSION_OFFSET
    is_humid = ((_SUMMIT_DRY - depression) / (_SUMMIT_DRY - _SUMMIT_HUMID)).clip(0, 1)
    is_clear_around = (1 - obscurity).clip(0, 1)
    metres = ground.prominence.clip(_MIN_PROMINENCE, _MAX_PROMINENCE) - _MIN_PROMINENCE
    summit: Floats = is_humid * is_clear_around * metres / _PROMINENCE_SCALE
    return summit
