"""The default method: a haze index, a curve from it to metres, and a correction from the tiles.

The index needs no labels (`visibility/haze.py`), and the curve never rises with haze
(`calibration.py`). Kernel regression then corrects what is left, such as the effect of sunshine.
The correction holds only for frames like the labelled ones. For other frames it fades, the curve
answers alone, and the interval is wider. `ladder.py` joins the two.

Day and night each have their own index and curve. In each, a frame that is hazier than the labels
is marked, so that it gets metres only if they mean fog.

The method is xsky's own, so its settings have no published source. They were chosen by looking at
the real cameras of `recipes/visibility_comparison.py`.
"""

import dataclasses
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.camera.source import Frame
from xsky.core.durations import parse_duration
from xsky.core.errors import XskyError
from xsky.core.types import Floats, Positions
from xsky.learning.model import Arrays, part, prefixed
from xsky.parallel.threads import one_thread
from xsky.visibility.calibration import (
    Curve,
    choose_fog_cut,
    curves_from_arrays,
    curves_to_arrays,
    known_haze,
    lean_towards_fog,
)
from xsky.visibility.detail import Detail
from xsky.visibility.haze import (
    LIGHTS,
    MIN_LIGHT_FRAMES,
    HazeIndex,
    Survey,
    haze_features,
    tile_features,
)
from xsky.visibility.memory import EXTINCTION_MEAN
from xsky.visibility.methods import Examples, Fitted, Prediction, Predictor, kernel
from xsky.visibility.methods.kernel import KernelMethod, Settings
from xsky.visibility.methods.ladder import Ladder, place_rungs
from xsky.visibility.view import View

_METER_MEMORY = 600.0  # seconds; weather stations report the mean extinction over ten minutes

_IGNORED_ERROR = 0.01  # in log visibility; the epsilon of support-vector regression
# A meter's highest reading means "at least this". So the regression aims above it, by this much in
# log visibility, and its estimates are then cut off at that reading.
_CEILING_EXCESS = 0.25

# Further errors, as standard deviations of log visibility
_EXTRAPOLATION_SPREAD = 0.5  # for each unit of log visibility that is extrapolated
_UNFAMILIAR_SPREAD = 0.7  # of a frame that is unlike every labelled one


class _Correction(NamedTuple):
    """A way to correct the curve."""

    #: The correction starts from this share of the curve.
    curve_share: float
    #: Whether a tile is weighted only by what it adds to the curve.
    beyond_curve: bool
    #: The lower this is, the more evenly the tiles are weighted; see `kernel.feature_space`.
    power: int = kernel.RELEVANCE_POWER


# By penalty, the C of support-vector regression
_CORRECTIONS = {
    # For noisy labels: trust the curve, and look only for what it misses.
    3.0: _Correction(curve_share=0.55, beyond_curve=True),
    # For noisy labels in thin haze, where the light moves the index more than the air does
    2.0: _Correction(curve_share=0, beyond_curve=True, power=2),
    # For exact labels
    30.0: _Correction(curve_share=0, beyond_curve=False),
}
# The last two follow physics less, so they must lower the error by over 3%.
_PENALTY_COSTS = {2.0: 1.03, 30.0: 1.03}


@dataclass(frozen=True, kw_only=True)
class HazeMethod(KernelMethod):
    """The method "haze". `xsky.visibility.fit` describes its options."""

    averaging: ClassVar = EXTINCTION_MEAN
    memories: ClassVar = (_METER_MEMORY,)
    extrapolates: ClassVar = True

    def extract(self, view: View, frame: Frame, detail: Detail) -> Floats:
        """Give the contrast and the brightness of each tile."""
        return haze_features(detail)

    @one_thread()  # BLAS rounds differently with more threads, and the solver magnifies that
    def fit(self, examples: Examples) -> Fitted:
        """Learn the index, and calibrate it. A light with too few labels is left out."""
        surveyed = HazeIndex.learn(examples.survey)
        lights = surveyed.lights(examples.inputs)
        has_too_few_labels = np.bincount(lights, minlength=len(LIGHTS)) < MIN_LIGHT_FRAMES
        index = surveyed.without(has_too_few_labels)
        has_index = ~has_too_few_labels[lights]
        usable = examples.select(has_index)
        if len(np.unique(usable.folds)) < 2:
            raise XskyError(
                "The labelled frames of each light lie in one block of time, so none can be held "
                "out. Give shorter blocks, such as hold_out='30min', or a longer record."
            )
        fitted = self._calibrate(index, usable)
        held_out = np.full(len(has_index), np.nan)
        held_out[has_index] = fitted.held_out
        return dataclasses.replace(fitted, held_out=held_out)

    def _calibrate(self, index: HazeIndex, examples: Examples) -> Fitted:
        """Choose the settings on held-out folds, and then fit to everything."""
        own = self._cross_validate(index, examples)
        smoothed = {
            settings: self._smooth_folds(estimates, examples, settings.memory)
            for settings, estimates in own.items()
        }
        best = kernel.best_settings(smoothed, examples.observed, _PENALTY_COSTS)
        fog_cut = choose_fog_cut(smoothed[best], examples.observed)
        held_out = self._smooth_folds(lean_towards_fog(own[best], fog_cut), examples, best.memory)

        arrays = self._solve(index, examples, best)
        arrays |= prefixed("index", index.to_arrays()) | {"fog_cut": np.array(fog_cut)}
        return Fitted(arrays, held_out, {"penalty": best.penalty}, best.memory)

    def fit_distribution(self, survey: Survey, observed: Floats, frame_gap: float) -> Fitted:
        """Fit the curve alone, from how often each haze and each log visibility occurs."""
        index = HazeIndex.learn(survey)
        lights = index.lights(survey.features)
        haze = index.measure_in(lights, survey.features)
        has_index = ~np.isnan(haze)
        lights, haze = lights[has_index], haze[has_index]
        # The observations do not say in which light the fog came, so both are ranked together.
        curves = [
            Curve.of_ranks(haze, observed, known_haze(haze[chosen], observed, is_own_meter=False))
            for chosen in _frames_of_each_light(lights)
        ]
        arrays = curves_to_arrays(curves) | prefixed("index", index.to_arrays())
        training = {"haze_range": float(np.ptp(curves[0].haze))}
        return Fitted(arrays, np.empty(0), training, self._untested_memory(frame_gap))

    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the fitted function. A frame in a light that had no labels is unfamiliar."""
        index = HazeIndex.from_arrays(part("index", arrays))
        curves = curves_from_arrays(arrays)
        ladder = Ladder(index, arrays) if "weights" in arrays else None

        def predict(features: Floats) -> Prediction:
            (light,) = index.lights(features[None])
            (haze,) = index.measure_in(light, features[None])
            if np.isnan(haze):
                return Prediction(np.nan, is_familiar=False)
            curve = curves[light]
            beyond = float(curve.extrapolation(haze))
            if ladder:
                estimate, strangeness = ladder.read(light, features)
                estimate = float(lean_towards_fog(np.array(estimate), float(arrays["fog_cut"])))
            else:
                estimate, strangeness = float(curve.at(haze)) + beyond, 0.0
            unlabelled_rise = max(beyond, 0)
            unlabelled_fall = curve.worst_fall(curve.known, haze)
            extrapolation_spread = _EXTRAPOLATION_SPREAD * (unlabelled_rise + unlabelled_fall)
            spread = float(np.hypot(extrapolation_spread, _UNFAMILIAR_SPREAD * strangeness))
            return Prediction(estimate, spread=spread, is_beyond_labels=curve.is_beyond_known(haze))

        return predict

    def _untested_memory(self, frame_gap: float) -> float:
        """Give the seconds to average over, where the labels cannot tell."""
        if self.memory is not None:
            return parse_duration("memory", self.memory) / 1e9
        return _METER_MEMORY if frame_gap < _METER_MEMORY * 1e9 else 0.0

    def _cross_validate(self, index: HazeIndex, examples: Examples) -> dict[Settings, Floats]:
        """For each memory and penalty, read every example with a fit to the other folds."""
        memories = self.candidate_memories(examples.times)
        if memories == [0]:
            memories = [self._untested_memory(examples.frame_gap)]
        own: dict[Settings, Floats] = {
            Settings(memory, penalty): np.empty(len(examples.observed))
            for memory, penalty in product(memories, _CORRECTIONS)
        }
        for settings, fold in product(own, np.unique(examples.folds)):
            test = examples.folds == fold
            ladder = Ladder(index, self._solve(index, examples.select(~test), settings))
            features = examples.inputs[test]
            readings = map(ladder.read, index.lights(features), features)
            own[settings][test] = [reading.log_visibility for reading in readings]
        return own

    def _smooth_folds(self, estimates: Floats, examples: Examples, memory: float) -> Floats:
        """Average the examples' estimates over time, each fold alone."""
        smoothed = np.empty(len(estimates))
        for fold in np.unique(examples.folds):
            rows = examples.folds == fold
            smoothed[rows] = self.averaging.smooth(estimates[rows], examples.times[rows], memory)
        return smoothed

    def _solve(self, index: HazeIndex, examples: Examples, settings: Settings) -> Arrays:
        """Fit the curves and their correction."""
        features, observed = examples.inputs, examples.observed
        correction = _CORRECTIONS[settings.penalty]
        mean = self.averaging.matrix(examples.times, settings.memory)

        def averaged(values: Floats) -> Floats:
            return values if mean is None else np.asarray(mean @ values)

        lights = index.lights(features)
        haze = index.measure_in(lights, features)
        mean_haze = averaged(haze)
        curves = []
        for chosen in _frames_of_each_light(lights):
            known = known_haze(haze[chosen], observed[chosen], is_own_meter=examples.is_own_meter)
            curves.append(Curve.of_ranks(mean_haze[chosen], observed[chosen], known))
        plain = averaged(np.choose(lights, [curve.at(haze) for curve in curves]))

        tiles = tile_features(features)
        explained = plain if correction.beyond_curve else None
        space = kernel.prune(kernel.feature_space(tiles, observed, explained, correction.power))
        distances = kernel.distances_to_examples(space, tiles[:, space["columns"]])
        targets = observed + _CEILING_EXCESS * (observed == observed.max())
        left_over = targets - correction.curve_share * plain
        regression = kernel.Regression(distances, mean)
        solution = regression.solve(left_over, settings.penalty, _IGNORED_ERROR)
        limits = {
            "curve_share": np.array(correction.curve_share),
            "range": np.array([observed.min(), observed.max()]),
            "farthest": kernel.familiar_distance(distances, examples.folds),
            "rungs": place_rungs(index.veil(lights, features)),
        }
        return space | solution | limits | curves_to_arrays(curves)


def _frames_of_each_light(lights: Positions) -> list[NDArray[np.bool_]]:
    """Mark the frames of each of `LIGHTS`. One with too few, as in a fold, takes them all."""
    marks = [lights == light for light in range(len(LIGHTS))]
    return [own if own.sum() >= MIN_LIGHT_FRAMES else np.ones_like(own) for own in marks]
