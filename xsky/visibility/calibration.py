"""Turning a haze index into metres, by a curve that never rises with haze.

The settings are rules of thumb with no published source.
"""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from xsky.core.fog import FOG_LIMIT, GRADE_LIMITS, KOSCHMIEDER_CONSTANT
from xsky.core.types import Floats
from xsky.learning.model import Arrays, part, prefixed
from xsky.visibility.haze import LIGHTS

_KNOT_COUNT = 199
# The very haziest frames may show a passing lorry, and the very lowest labels may be wrong. So the
# curve ends just before them.
_LAST_RANK = 0.99

# Beyond its labels the curve is a straight line. A scene holds objects at many distances, so each
# doubling of extinction removes about the same amount of log contrast.
_SLOPE = 3.5  # log visibility for each unit of the index
_HIGHEST = np.log(GRADE_LIMITS[0])  # unless a label is higher; beyond it, haze hardly shows
# The line cannot fall for ever. By Koschmieder's law, the nearer the scene, the more extinction it
# takes to remove its contrast. So a near scene gives the lowest visibility that an index can mean.
_NEAR_SCENE = 100.0  # metres

# A meter can miss a fog that the camera sees. So haze is known to be harmless only if several
# labelled frames were as hazy: this share of them, within these numbers.
_WITNESS_SHARE = 0.05
_MIN_WITNESSES, _MAX_WITNESSES = 3, 25
# A distant station that never had fog may have missed any number of them.
_MAX_KNOWN_FROM_AFAR = 0.8  # of the index; over half of the scene's contrast is then gone
_HARMLESS_EXCESS = 0.1  # of the index; a change of light alone can add this much

# A missed fog is worse than a false alarm, so doubtful estimates are lowered to the limit of fog.
_MISS_COST = 3  # in false alarms
_FOG_CUTS = np.log(FOG_LIMIT * np.array([1, 1.1, 1.2, 1.3, 1.4, 1.5]))  # the candidates
_LEAN_REACH = np.log(3)  # estimates that differ more than this from the cut are not lowered

# How closely the rank of the index is taken to follow the rank of visibility, as the correlation
# of a Gaussian copula. `recipes/visibility_without_meter.py` measures the coverage that it gives.
_RANK_CORRELATION = 0.82
_COPULA_POINTS = 41


@dataclass(frozen=True, eq=False)
class Curve:
    """Log visibility at ascending values of the index, which span those of the labelled frames."""

    haze: Floats
    log_visibility: Floats
    #: The index up to which the labels show what haze means; see `known_haze`.
    known: Floats

    @classmethod
    def of_ranks(cls, haze: Floats, observed: Floats, known: Floats) -> Self:
        """Give each frame the log visibility of its rank. The two samples need not be paired.

        Unlike a regression, this does not shrink rare fog towards the usual clear air.

        Examples
        --------
        >>> curve = Curve.of_ranks(np.array([0.0, 1, 0.5]), np.log([900, 100, 8000]), known=1)
        >>> np.exp(curve.at(np.array([0, 0.25, 0.5]))).round()
        array([8000., 2683.,  900.])
        """
        ranks = np.linspace(0, _LAST_RANK, _KNOT_COUNT)
        return cls(np.quantile(haze, ranks), np.quantile(observed, 1 - ranks), known)

    def at(self, haze: Floats) -> Floats:
        """Give log visibility. Beyond the labels, this is the value at the nearer end."""
        return np.interp(haze, self.haze, self.log_visibility)

    def extrapolation(self, haze: Floats) -> Floats:
        """Give what to add to `at`: under zero for hazier frames than any with a label."""
        beyond = np.clip(haze, self.haze[0], self.haze[-1]) - haze
        most_lost = self.worst_fall(self.haze[-1], haze)
        most_gained = max(_HIGHEST - self.log_visibility[0], 0)
        return np.asarray(np.clip(_SLOPE * beyond, -most_lost, most_gained))

    def worst_fall(self, start: Floats, haze: Floats) -> Floats:
        """Give the most that log visibility can fall while the index rises from `start`."""
        added_extinction = np.maximum(haze - start, 0) / _NEAR_SCENE
        extinction = KOSCHMIEDER_CONSTANT / np.exp(self.at(start))
        return np.asarray(np.log1p(added_extinction / extinction))

    def is_beyond_known(self, haze: float) -> bool:
        """Say whether the labels cannot rule out fog, for a frame with this index.

        A picture does not show its own scale. Haze beyond the labels is a dense fog if the scene
        is a road, and a light mist if it is a distant shore.
        """
        return bool(haze >= self.known + _HARMLESS_EXCESS)


def known_haze(haze: Floats, observed: Floats, *, is_own_meter: bool) -> Floats:
    """Give the index up to which `observed`, as log visibility, speaks for these frames.

    Examples
    --------
    >>> haze, observed = np.linspace(0.01, 2, 200), np.log([3000, 9000])
    >>> float(known_haze(haze, observed, is_own_meter=True).round(2))
    1.91
    >>> float(known_haze(haze, observed, is_own_meter=False))
    0.8
    """
    witnesses = np.clip(round(_WITNESS_SHARE * len(haze)), _MIN_WITNESSES, _MAX_WITNESSES)
    haziest = np.sort(haze)[-witnesses:]
    known = haziest.min()
    if not is_own_meter and observed.min() >= np.log(FOG_LIMIT):
        known = min(known, _MAX_KNOWN_FROM_AFAR)
    return np.asarray(known)


def curves_to_arrays(curves: list[Curve]) -> Arrays:
    """Give the curve of each of `LIGHTS` as arrays for a model file."""
    arrays: Arrays = {}
    for light, curve in zip(LIGHTS, curves, strict=True):
        arrays |= prefixed(light, dataclasses.asdict(curve))
    return arrays


def curves_from_arrays(arrays: Arrays) -> list[Curve]:
    """Read what `curves_to_arrays` gave."""
    return [Curve(**part(light, arrays)) for light in LIGHTS]


def choose_fog_cut(estimate: Floats, observed: Floats) -> float:
    """Give the log visibility under which held-out estimates are best taken as fog.

    It is the limit of fog itself, unless the estimates just above that limit often missed a fog.

    Examples
    --------
    >>> estimate, observed = np.log([[500, 1150, 1450], [400, 900, 1800]])
    >>> float(np.exp(choose_fog_cut(estimate, observed)).round())
    1200.0
    """
    is_fog = observed < np.log(FOG_LIMIT)
    alarms = estimate < _FOG_CUTS[:, None]
    costs = _MISS_COST * (is_fog & ~alarms).sum(axis=1) + (alarms & ~is_fog).sum(axis=1)
    return float(_FOG_CUTS[costs.argmin()])


def lean_towards_fog(estimate: Floats, cut: float) -> Floats:
    """Lower the estimates near `cut`, so that it becomes the limit of fog. They keep their order.

    Examples
    --------
    >>> np.exp(lean_towards_fog(np.log([200, 1200, 9000]), np.log(1200))).round()
    array([ 200., 1000., 9000.])
    """
    nearness = np.maximum(1 - abs(estimate - cut) / _LEAN_REACH, 0)
    return np.asarray(estimate - nearness * (cut - np.log(FOG_LIMIT)))


def rank_errors(observed: Floats) -> tuple[Floats, Floats]:
    """Give the pairs of estimate and truth that `Curve.of_ranks` is expected to make.

    With no paired labels there are no errors to measure. So the rank of a frame's index is taken
    to be an imperfect guide to the rank of its visibility, whose distribution is `observed`.
    """
    from scipy.special import ndtr, ndtri

    normal = ndtri((np.arange(_COPULA_POINTS) + 0.5) / _COPULA_POINTS)
    index, noise = (values.ravel() for values in np.meshgrid(normal, normal))
    truth = _RANK_CORRELATION * index + np.sqrt(1 - _RANK_CORRELATION**2) * noise
    return np.quantile(observed, ndtr(index)), np.quantile(observed, ndtr(truth))
