"""The method of Liu et al.: histograms of 256 horizontal strips, graded by a small network.

The paper leaves the layers' sizes and the thresholds open. Those here are rules of thumb.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from xsky.camera.source import Frame
from xsky.core.fog import fog_grade
from xsky.core.types import Floats, Indices, Pixels, Positions
from xsky.learning.loop import Learner, choose_device, predict, restore, weights
from xsky.learning.model import Arrays, part, prefixed
from xsky.learning.splits import validation_fold
from xsky.parallel.jit import compiled
from xsky.visibility.detail import Detail
from xsky.visibility.methods import Examples, Fitted, Prediction, Predictor
from xsky.visibility.methods.network import NetworkMethod
from xsky.visibility.view import View

STRIP_COUNT = 256  # as in the paper

_STRIPS_PER_BAND = 32  # a picture is processed in bands that fit the processor's cache
_MIN_EXAMPLES = 16  # frames, of day and of night, for each to have its own network
_MAX_NIGHT_SATURATION = 2  # of 255; a frame with a lower mean is monochrome
_MAX_NIGHT_VALUE = 40  # of 255; a frame with a lower mean is dark
_GRADIENT_OFFSET = 0.1  # grey levels; keeps the logarithm finite
_SLOPE_DAMPING = 0.01  # keeps a line's slope near zero if the gradient hardly varies


class _ChannelMeans(NamedTuple):
    """A frame's mean of each channel, from 0 to 255."""

    gradient: float
    saturation: float
    value: float


class GradeNet(Learner):
    """Two convolutions of 32 filters, each with ReLU and max pooling, and two dense layers."""

    def __init__(self, grade_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.MaxPool2d(4),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.MaxPool2d(4),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 16 * 16, 128),
            nn.ReLU(),
            nn.Linear(128, grade_count),
        )

    def forward(self, histograms: torch.Tensor) -> torch.Tensor:
        """Give each grade's logit."""
        channels_first = histograms.permute(0, 3, 1, 2)
        logits: torch.Tensor = self.layers(channels_first / 64)  # brings the inputs near to 1
        return logits

    def losses(self, *batch: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield the cross-entropy."""
        histograms, grades = batch
        yield nn.functional.cross_entropy(self(histograms), grades)

    def error(self, *batch: torch.Tensor) -> torch.Tensor:
        """Give the expected number of grades by which the network is wrong."""
        histograms, grades = batch
        probabilities = self(histograms).softmax(dim=1)
        all_grades = torch.arange(probabilities.shape[1], device=grades.device)
        differences = (all_grades - grades[:, None]).abs()
        expected: torch.Tensor = (probabilities * differences).sum(dim=1).mean()
        return expected


@dataclass(frozen=True, kw_only=True)
class StripsMethod(NetworkMethod):
    """The method "strips". `xsky.visibility.fit` describes its options.

    A network, for day or for night, gives the fog grade. Each grade then has a straight line that
    gives log visibility from the log of the mean gradient.
    """

    def extract(self, view: View, frame: Frame, detail: Detail) -> Pixels:
        """Give the strip histograms."""
        return strip_histograms(view.rgb(frame))

    def fit(self, examples: Examples) -> Fitted:
        """Train networks for day and for night, or one for both if either has too few examples."""
        night = np.array([is_night(histograms) for histograms in examples.inputs])
        day = ~night
        if _can_train(examples, day) and _can_train(examples, night):
            groups = {"day": day, "night": night}
        else:
            groups = {"both": day | night}

        arrays: Arrays = {"seen": np.array([day.any(), night.any()])}
        held_out = np.full(len(night), np.nan)
        training: dict[str, Any] = {}
        for name, in_group in groups.items():
            fitted = self._fit_network(name, examples, np.flatnonzero(in_group))
            arrays |= prefixed(name, fitted.arrays)
            held_out[in_group] = fitted.held_out[in_group]
            training[name] = fitted.training
        return Fitted(arrays, held_out, training)

    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the fitted function. Night is unfamiliar to a model that saw only day, and so on."""
        estimators = {}
        for name in "day", "night", "both":
            saved = part(name, arrays)
            if saved:
                network = restore(GradeNet(len(saved["lines"])), part("network", saved))
                network = network.to(choose_device(None))
                estimators[name] = partial(_estimate, network, saved["lines"])
        saw_day, saw_night = arrays["seen"]

        def predict_frame(histograms: Pixels) -> Prediction:
            if is_night(histograms):
                name, is_familiar = "night", saw_night
            else:
                name, is_familiar = "day", saw_day
            estimator = estimators.get("both") or estimators[name]
            return Prediction(float(estimator(histograms[None])[0]), bool(is_familiar))

        return predict_frame

    def _fit_network(self, name: str, examples: Examples, positions: Positions) -> Fitted:
        """Train one network, and fit its lines, on the examples at `positions`."""
        inputs, observed = examples.inputs, examples.observed
        is_validation = validation_fold(examples.folds[positions], observed[positions])
        training, validation = positions[~is_validation], positions[is_validation]

        # The network has a class for each grade in its training. Others count as the nearest.
        grades = fog_grade(np.exp(observed).round(3))
        known_grades = np.unique(grades[training])
        classes = np.abs(grades[:, None] - known_grades).argmin(axis=1)
        by_grade = [training[grades[training] == grade] for grade in known_grades]
        lines = np.array([_fit_line(inputs[members], observed[members]) for members in by_grade])

        def read_batch(samples: Positions, _: object) -> tuple[Pixels, Indices]:
            copies, originals = np.divmod(samples, len(inputs))  # see _oversample
            histograms = [
                swap_rows(inputs[original], copy)
                for original, copy in zip(originals, copies, strict=True)
            ]
            return np.stack(histograms), classes[originals]

        build = partial(GradeNet, len(known_grades))
        oversampled = _oversample(by_grade, len(inputs))
        trained = self.train(name, build, read_batch, examples, oversampled, validation)

        held_out = np.full(len(observed), np.nan)
        held_out[validation] = _estimate(trained.learner, lines, inputs[validation])
        arrays = prefixed("network", weights(trained.learner)) | {"lines": lines}
        return Fitted(arrays, held_out, self.describe_training(trained))


def strip_histograms(rgb: Pixels) -> Pixels:
    """Give (strip, level, channel) histograms of the Sobel gradient, saturation and value.

    A cell holds 255 times the square root of its share of the strip, whatever the frame's size.

    Examples
    --------
    >>> strip_histograms(np.full((300, 40, 3), (200, 100, 100), np.uint8))[0].argmax(axis=0)
    array([  0, 127, 200])
    """
    # In a picture with fewer rows than strips, several strips share a row. It is counted once.
    all_edges = np.arange(STRIP_COUNT + 1) * len(rgb) // STRIP_COUNT
    edges, edge_of_strip = np.unique(all_edges, return_inverse=True)
    bands = [
        _band_histograms(rgb, edges[first : first + _STRIPS_PER_BAND + 1])
        for first in range(0, len(edges) - 1, _STRIPS_PER_BAND)
    ]
    return np.concatenate(bands)[edge_of_strip[:-1]]


def _band_histograms(rgb: Pixels, edges: Indices) -> Pixels:
    """Give the histograms of the strips that lie between the rows `edges`."""
    top, bottom = edges[0], edges[-1]
    pixels_per_strip = np.diff(edges) * rgb.shape[1]

    rows_above = min(top, 1)  # the gradient needs one more row on each side
    grey = cv2.cvtColor(rgb[top - rows_above : bottom + 1], cv2.COLOR_RGB2GRAY)
    across = cv2.convertScaleAbs(cv2.Sobel(grey, cv2.CV_16S, 1, 0))
    down = cv2.convertScaleAbs(cv2.Sobel(grey, cv2.CV_16S, 0, 1))
    gradient = cv2.addWeighted(across, 0.5, down, 0.5, 0)[rows_above : rows_above + bottom - top]
    hsv = cv2.cvtColor(rgb[top:bottom], cv2.COLOR_RGB2HSV)

    counts = np.zeros((len(pixels_per_strip), 256, 3), np.int32)
    _count_levels(gradient, hsv, edges - top, counts)
    shares = counts.astype(np.float32) / pixels_per_strip.astype(np.float32)[:, None, None]
    return np.asarray(255 * np.sqrt(shares) + 0.5, np.uint8)


@compiled
def _count_levels(
    gradient: NDArray[Any], hsv: NDArray[Any], edges: Indices, counts: NDArray[np.int32]
) -> None:
    """Add each pixel's gradient, saturation and value to its strip's `counts`, in one pass."""
    for strip in range(len(counts)):
        histograms = counts[strip]
        for row in range(edges[strip], edges[strip + 1]):
            for column in range(gradient.shape[1]):
                histograms[gradient[row, column], 0] += 1
                histograms[hsv[row, column, 1], 1] += 1
                histograms[hsv[row, column, 2], 2] += 1


def swap_rows(histograms: Pixels, copy: int) -> Pixels:
    """Make a new example by swapping neighbouring strips at every ``copy + 1`` rows.

    Copy 0 is the original.

    Examples
    --------
    >>> swap_rows(np.arange(7), 0), swap_rows(np.arange(7), 2)
    (array([0, 1, 2, 3, 4, 5, 6]), array([1, 0, 2, 4, 3, 5, 6]))
    """
    order = np.arange(len(histograms))
    if copy:
        swapped = np.arange(0, len(histograms) - 1, copy + 1)
        order[swapped] = swapped + 1
        order[swapped + 1] = swapped
    return histograms[order]


def is_night(histograms: Pixels) -> bool:
    """Say whether the camera has switched to monochrome, as the paper's does, or is dark."""
    means = _channel_means(histograms)
    return bool(means.saturation < _MAX_NIGHT_SATURATION or means.value < _MAX_NIGHT_VALUE)


def _can_train(examples: Examples, selected: NDArray[np.bool_]) -> bool:
    """Say whether the selected examples are enough to train a network and to validate it."""
    fold_count = len(np.unique(examples.folds[selected]))
    return bool(selected.sum() >= _MIN_EXAMPLES and fold_count >= 2)


def _oversample(by_grade: list[Positions], example_count: int) -> Positions:
    """Repeat each grade's examples until it has as many as the commonest grade.

    Copy k of the example at position p is numbered ``k * example_count + p``.
    """
    draws = np.arange(max(len(members) for members in by_grade))
    samples = []
    for members in by_grade:
        copies, indices = np.divmod(draws, len(members))
        samples.append(copies * example_count + members[indices])
    return np.concatenate(samples)


def _channel_means(histograms: Pixels) -> _ChannelMeans:
    shares = np.square(histograms, dtype=np.float32).sum(axis=0)
    gradient, saturation, value = np.arange(256) @ shares / shares.sum(axis=0)
    return _ChannelMeans(gradient, saturation, value)


def _log_gradients(inputs: Pixels) -> Floats:
    return np.log([_channel_means(histograms).gradient + _GRADIENT_OFFSET for histograms in inputs])


def _fit_line(inputs: Pixels, observed: Floats) -> list[float]:
    """Fit one grade's log visibility to the log mean gradient.

    The result is a row of the model file's ``lines``: slope, intercept, lowest and highest label.
    """
    gradient = _log_gradients(inputs)
    centred = gradient - gradient.mean()
    slope = centred @ observed / (centred @ centred + _SLOPE_DAMPING)
    intercept = np.median(observed - slope * gradient)
    return [slope, intercept, observed.min(), observed.max()]


def _estimate(network: GradeNet, lines: Floats, inputs: Pixels) -> Floats:
    """Give log visibility from the line of each frame's most probable grade."""
    classes = predict(network, inputs).argmax(axis=1)
    slope, intercept, lowest, highest = lines[classes].T
    return np.asarray(np.clip(slope * _log_gradients(inputs) + intercept, lowest, highest))
