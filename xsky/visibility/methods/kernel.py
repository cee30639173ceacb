"""Support-vector regression on the features of tiles, which "haze" and "tiles" share."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.durations import parse_duration
from xsky.core.types import Duration, Floats, Nanoseconds
from xsky.learning.model import Arrays
from xsky.visibility.methods import Method

# Added to a feature's standard deviation. A feature that changes less than this is mostly noise.
_DEVIATION_OFFSET = 0.08
_UNEXPLAINED_OFFSET = 0.05  # the same, for the standardised part that an estimate leaves
RELEVANCE_POWER = 4  # a feature's weight is this power of its correlation with the labels
_KEPT_VARIANCE = 0.999  # fraction, of the weighted features, that pruning keeps
_KERNEL_DECAY = 0.3  # per standard deviation of distance

# A frame is unfamiliar if its distance to the nearest example exceeds both of these.
_FAMILIAR_DISTANCE_RATIO = 1.5  # times the 95th percentile of that distance for held-out frames
_MIN_FAMILIAR_DISTANCE = 1.0  # standard deviations

_MEMORY_COST = 1.02  # averaging hides quick changes, so it must lower the error by over 2%


class Settings(NamedTuple):
    """What validation chooses: the seconds of the trailing mean, and the regression's C."""

    memory: float
    penalty: float


@dataclass(frozen=True, kw_only=True)
class KernelMethod(Method):
    """A method that reads only the thumbnail, and may average its estimates over time."""

    uses_colour: ClassVar = False
    frame_limit: ClassVar = 10_000  # the kernel grows with the square of the number of frames
    #: The seconds of memory that validation tries, besides none.
    memories: ClassVar[tuple[float, ...]]

    memory: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None:
            parse_duration("memory", self.memory)  # refuses a bad one before any frame is read

    def candidate_memories(self, times: Nanoseconds) -> list[float]:
        """Give the seconds to try. A memory shorter than the gap between frames does nothing."""
        if self.memory is not None:
            return [parse_duration("memory", self.memory) / 1e9]
        short_gap = np.quantile(np.diff(times), 0.25)
        useful = [seconds for seconds in self.memories if seconds * 1e9 > short_gap]
        return [0.0, *useful]


class Regression:
    """Fits a function whose trailing mean, and not whose own value, is what the meter read.

    With W for that mean and K for the kernel, this is support-vector regression with the kernel
    W K W'. Its loss is the absolute error, so a wrong label has no more influence than any other.
    `mean` is W, or None if each frame stands alone.
    """

    def __init__(self, distances: Floats, mean: Floats | None) -> None:
        self._mean = mean
        self._kernel = _kernel(distances)
        if mean is not None:
            self._kernel = mean @ self._kernel @ mean.T

    def solve(self, targets: Floats, penalty: float, ignored_error: float) -> Arrays:
        """Give each example's weight, and the bias. The options are SVR's C and epsilon."""
        from sklearn.svm import SVR

        machine = SVR(kernel="precomputed", C=penalty, epsilon=ignored_error)
        machine.fit(self._kernel, targets)
        weights = np.zeros(len(targets))
        weights[machine.support_] = machine.dual_coef_[0]
        if self._mean is not None:
            weights = weights @ self._mean
        return {"weights": weights, "bias": machine.intercept_}


def best_settings(
    held_out: dict[Settings, Floats],
    observed: Floats,
    penalty_costs: dict[float, float] | None = None,
) -> Settings:
    """Choose the settings whose held-out estimates are nearest to the labels.

    `penalty_costs` multiply the errors of some penalties, so that a near tie goes to the others.
    """

    def cost(settings: Settings) -> float:
        error = float(np.abs(held_out[settings] - observed).mean())
        error *= (penalty_costs or {}).get(settings.penalty, 1)
        return error * _MEMORY_COST if settings.memory else error

    return min(held_out, key=cost)


def evaluate(solution: Arrays, distances: Floats) -> Floats:
    """Give the function that `Regression.solve` found, at these distances from its examples."""
    return np.asarray(_kernel(distances) @ solution["weights"] + solution["bias"])


def feature_space(
    inputs: Floats, observed: Floats, known: Floats | None = None, power: int = RELEVANCE_POWER
) -> Arrays:
    """Standardise the features, and weight each by how closely it follows visibility.

    `known` is an estimate of `observed`. With it, a feature counts only for what it adds to that.
    The result holds that transformation, the transformed examples, and their squared lengths.
    """
    centre = inputs.mean(axis=0)
    deviation = inputs.std(axis=0) + _DEVIATION_OFFSET
    standardised = (inputs - centre) / deviation
    target = observed - observed.mean()
    if known is not None:  # a partial correlation
        standardised = _unexplained(standardised, known)
        standardised /= standardised.std(axis=0) + _UNEXPLAINED_OFFSET
    covariance = standardised.T @ target / len(observed)
    relevance = covariance**power + 1e-30
    scale = (relevance / np.linalg.norm(relevance) / deviation).astype(np.float32)
    points = (inputs - centre) * scale
    return {"centre": centre, "scale": scale, "examples": points, "norms": _squared_lengths(points)}


def prune(space: Arrays) -> Arrays:
    """Leave out the features that hardly count, for speed. ``columns`` lists those that stay."""
    variances = space["examples"].var(axis=0)
    order = np.argsort(-variances, kind="stable")
    count = variances[order].cumsum().searchsorted(_KEPT_VARIANCE * variances.sum()) + 1
    columns = np.sort(order[:count])
    examples = space["examples"].take(columns, axis=1)
    return {
        "columns": columns,
        "centre": space["centre"][columns],
        "scale": space["scale"][columns],
        "examples": examples,
        "norms": _squared_lengths(examples),
    }


def distances_to_examples(space: Arrays, inputs: Floats) -> Floats:
    """Give the distance from each input (rows) to each example (columns) in the feature space."""
    points = (inputs - space["centre"]) * space["scale"]
    squares = _squared_lengths(points)[:, None] + space["norms"] - 2 * points @ space["examples"].T
    # Near zero, a square root would magnify the rounding error. The small offset prevents that.
    return np.asarray(np.sqrt(np.maximum(squares, 0) + 1e-3), float)


def familiar_distance(distances: Floats, folds: NDArray[np.int64]) -> Floats:
    """Give how far a frame may be from the nearest example, from distances between examples."""
    to_other_folds = np.where(folds[:, None] == folds, np.inf, distances).min(axis=1)
    if np.isinf(to_other_folds).all():  # one fold, so nothing shows how far new frames lie
        return np.array(_MIN_FAMILIAR_DISTANCE)
    usual = _FAMILIAR_DISTANCE_RATIO * np.quantile(to_other_folds, 0.95)
    return np.array(max(usual, _MIN_FAMILIAR_DISTANCE))


def _unexplained(centred: Floats, known: Floats) -> Floats:
    """Take from each column what a straight line through `known` explains of it."""
    known = known - known.mean()
    slopes = known @ centred / (known @ known + 1e-9)
    return np.asarray(centred - np.outer(known, slopes))


def _squared_lengths(points: Floats) -> Floats:
    return np.asarray(np.square(points).sum(axis=1))


def _kernel(distances: Floats) -> Floats:
    return np.asarray(np.exp(-_KERNEL_DECAY * distances))
