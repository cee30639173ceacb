"""Kernel regression on the contrast and brightness of tiles, with no physics under it.

It answers only within the range of its labels. The default method, "haze", uses the same regression
as a correction. The settings have no published source.
"""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from xsky.camera.source import Frame
from xsky.core.types import Floats
from xsky.learning.model import Arrays
from xsky.parallel.threads import one_thread
from xsky.visibility.detail import Detail
from xsky.visibility.haze import WINDOW_SIZES, tile_contrasts
from xsky.visibility.lamplight import LAYOUT
from xsky.visibility.methods import Examples, Fitted, Prediction, Predictor, kernel
from xsky.visibility.methods.kernel import KernelMethod, Settings
from xsky.visibility.view import View

_PENALTIES = (1.0, 3.0, 10.0, 30.0)  # the C of support-vector regression
_IGNORED_ERROR = 0.03  # in log visibility; its epsilon


@dataclass(frozen=True, kw_only=True)
class TilesMethod(KernelMethod):
    """The method "tiles". `xsky.visibility.fit` describes its options."""

    memories: ClassVar = (300.0, 900.0)  # the last lags as much as a meter's 10-minute mean

    def extract(self, view: View, frame: Frame, detail: Detail) -> Floats:
        """Give each tile's log Michelson contrast at two scales, and its relative brightness."""
        contrasts = [tile_contrasts(detail.grey, size) for size in WINDOW_SIZES]
        return np.concatenate([np.ravel(contrasts), detail.light[LAYOUT]])

    @one_thread()  # BLAS rounds differently with more threads, and the solver magnifies that
    def fit(self, examples: Examples) -> Fitted:
        """Choose the penalty and the memory on held-out folds, and then fit to everything."""
        held_out = self._cross_validate(examples)
        best = kernel.best_settings(held_out, examples.observed)
        space = kernel.feature_space(examples.inputs, examples.observed)
        distances = kernel.distances_to_examples(space, examples.inputs)
        regression = kernel.Regression(
            distances, self.averaging.matrix(examples.times, best.memory)
        )
        arrays = space | _solve(regression, examples.observed, best.penalty)
        arrays["farthest"] = kernel.familiar_distance(distances, examples.folds)
        return Fitted(arrays, held_out[best], {"penalty": best.penalty}, best.memory)

    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the fitted function. A frame far from every example is unfamiliar."""

        def predict(features: Floats) -> Prediction:
            distances = kernel.distances_to_examples(arrays, features[None])
            is_familiar = distances.min() <= arrays["farthest"]
            return Prediction(float(_estimate(arrays, distances)[0]), bool(is_familiar))

        return predict

    def _cross_validate(self, examples: Examples) -> dict[Settings, Floats]:
        """For each memory and penalty, estimate every example from a fit to the other folds."""
        memories = self.candidate_memories(examples.times)
        held_out: dict[Settings, Floats] = {
            Settings(memory, penalty): np.empty(len(examples.observed))
            for memory, penalty in product(memories, _PENALTIES)
        }
        for fold in np.unique(examples.folds):
            test = examples.folds == fold
            train = ~test
            observed = examples.observed[train]
            space = kernel.feature_space(examples.inputs[train], observed)
            distances = kernel.distances_to_examples(space, examples.inputs)
            for memory in memories:
                mean = self.averaging.matrix(examples.times[train], memory)
                regression = kernel.Regression(distances[train], mean)
                for penalty in _PENALTIES:
                    own = _estimate(_solve(regression, observed, penalty), distances[test])
                    smoothed = self.averaging.smooth(own, examples.times[test], memory)
                    held_out[Settings(memory, penalty)][test] = smoothed
        return held_out


def _solve(regression: kernel.Regression, observed: Floats, penalty: float) -> Arrays:
    label_range = np.array([observed.min(), observed.max()])
    return regression.solve(observed, penalty, _IGNORED_ERROR) | {"range": label_range}


def _estimate(solution: Arrays, distances: Floats) -> Floats:
    """Give log visibility, kept within the range of the labels."""
    lowest, highest = solution["range"]
    return np.asarray(np.clip(kernel.evaluate(solution, distances), lowest, highest))
