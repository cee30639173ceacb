"""The method of Tang et al.: a quadratic in a frame's saturation and its regions' contrast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from xsky.camera.source import Frame
from xsky.core.checks import check_pixels
from xsky.core.errors import XskyError
from xsky.core.types import Floats, Indices, Pixels
from xsky.learning.model import Arrays
from xsky.visibility.detail import Detail
from xsky.visibility.methods import Examples, Extractor, Fitted, Method, Prediction, Predictor
from xsky.visibility.view import View, Window, tile_means, tile_weights

_REGION_COUNT = 8  # as in the paper
_CANDIDATE_GRID = (12, 12)  # the tiles from which regions are chosen; a rule of thumb
_ROWS_PER_BAND = 32  # a picture is processed in bands that fit the processor's cache


@dataclass(frozen=True, kw_only=True)
class RegressionMethod(Method):
    """The method "regression". `xsky.visibility.fit` describes its options.

    Unlike the paper, it fits the logarithm of visibility, so that no estimate is negative.
    """

    saved_options: ClassVar = ("regions",)

    regions: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regions is not None:
            sides = "left", "top", "right", "bottom"
            boxes = [check_pixels("A region", box, sides) for box in self.regions]
            object.__setattr__(self, "regions", boxes or None)

    def extract(self, view: View, frame: Frame, detail: Detail) -> Floats:
        """Give the saturation, followed by the contrast of each region or candidate tile."""
        rgb = view.rgb(frame)
        features = [saturation(rgb)]
        if not self.regions:
            pixel_contrast = contrast(np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))
            features.extend(tile_means(pixel_contrast, _CANDIDATE_GRID).ravel().tolist())
            return np.array(features)
        for box in self.regions:
            window = view.window(tuple(box))
            if window is None:
                raise XskyError(f"Region {box} is outside the picture, or masked. Move it.")
            features.append(_window_contrast(rgb, window).mean())
        return np.array(features)

    def extractor(self, arrays: Arrays) -> Extractor:
        """Measure only the eight tiles that the fit chose. The others get NaN."""
        if self.regions:
            return self.extract

        def extract(view: View, frame: Frame, _: Detail) -> Floats:
            rgb = view.rgb(frame)
            contrasts = np.full(math.prod(_CANDIDATE_GRID), np.nan)
            contrasts[arrays["regions"]] = [_tile_contrast(rgb, tile) for tile in arrays["regions"]]
            return np.append(saturation(rgb), contrasts)

        return extract

    def fit(self, examples: Examples) -> Fitted:
        """Fit by least squares: once without each fold for the errors, and once to everything."""
        inputs, observed = examples.inputs, examples.observed
        held_out = np.empty(len(observed))
        for fold in np.unique(examples.folds):
            test = examples.folds == fold
            solution = self._solve(inputs[~test], observed[~test])
            held_out[test] = _estimate(solution, inputs[test])
        return Fitted(self._solve(inputs, observed), held_out)

    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the fitted quadratic."""

        def predict(features: Floats) -> Prediction:
            return Prediction(float(_estimate(arrays, features[None])[0]))

        return predict

    def _solve(self, inputs: Floats, observed: Floats) -> Arrays:
        """Give the regions, the ranges of the variables and the labels, and the coefficients."""
        if self.regions:
            regions = np.arange(len(self.regions))
        else:
            regions = _choose_regions(inputs[:, 1:], observed)
        variables = _saturation_and_contrast(inputs, regions)
        solution = {
            "regions": regions,
            "lowest": variables.min(axis=0),
            "highest": variables.max(axis=0),
            "range": np.array([observed.min(), observed.max()]),
        }
        solution["coefficients"] = np.linalg.lstsq(_quadratic_terms(solution, inputs), observed)[0]
        return solution


def saturation(rgb: Pixels) -> float:
    """Give the mean HSI saturation, ``1 - 3 min(R, G, B) / (R + G + B)``. That of black is zero.

    Examples
    --------
    >>> saturation(np.array([[[200, 100, 100], [0, 0, 0]]], np.uint8))
    0.125
    """
    saturation_sum = 0.0
    for start in range(0, len(rgb), _ROWS_PER_BAND):
        # This runs for every pixel of every frame, so arrays are reused.
        red, green, blue = cv2.split(rgb[start : start + _ROWS_PER_BAND])
        total = np.add(red, green, dtype=np.uint16)
        total += blue
        minimum = np.minimum(red, green, out=red)
        np.minimum(minimum, blue, out=minimum)
        not_black_count = np.count_nonzero(total)
        np.maximum(total, 1, out=total)
        ratio = cv2.divide(minimum, total, dtype=cv2.CV_32F)
        saturation_sum += not_black_count - 3 * cv2.sumElems(ratio)[0]
    height, width, _ = rgb.shape
    return float(saturation_sum / (height * width))


def contrast(grey: Pixels) -> Floats:
    """Give each pixel's mean squared difference from its eight neighbours.

    Examples
    --------
    >>> float(contrast(np.array([[0, 0, 0], [0, 4, 0], [0, 0, 8]], np.uint8))[1, 1])
    16.0
    """
    result = np.empty(grey.shape, np.float32)
    for start in range(0, len(grey), _ROWS_PER_BAND):
        stop = start + _ROWS_PER_BAND
        rows_above = min(start, 1)  # a band needs one more row on each side
        level = grey[start - rows_above : stop + 1].astype(np.float32)
        # Over a 3x3 window, the sum of (neighbour - level)² is squares + 9 level² - 2 level sums.
        sums = cv2.boxFilter(level, -1, (3, 3), normalize=False)
        squares = cv2.boxFilter(level**2, -1, (3, 3), normalize=False)
        band = squares / 8 + level * cv2.addWeighted(level, 9 / 8, sums, -2 / 8, 0)
        result[start:stop] = band[rows_above : rows_above + _ROWS_PER_BAND]
    return result


def _window_contrast(rgb: Pixels, window: Window) -> Floats:
    """Give the `contrast` within a window, reading only it and its neighbouring pixels."""
    rows, columns = window
    top, left = max(rows.start - 1, 0), max(columns.start - 1, 0)
    grey = cv2.cvtColor(rgb[top : rows.stop + 1, left : columns.stop + 1], cv2.COLOR_RGB2GRAY)
    padded = contrast(np.asarray(grey))
    return padded[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


def _tile_contrast(rgb: Pixels, tile: int) -> float:
    """Give the mean `contrast` of one candidate tile. They are numbered row by row."""
    row_count, column_count = _CANDIDATE_GRID
    row, column = divmod(tile, column_count)
    down = tile_weights(row_count, rgb.shape[0])[row]
    across = tile_weights(column_count, rgb.shape[1])[column]
    rows, columns = _nonzero_slice(down), _nonzero_slice(across)
    return float(down[rows] @ _window_contrast(rgb, (rows, columns)) @ across[columns])


def _nonzero_slice(weights: Floats) -> slice:
    nonzero = np.flatnonzero(weights)
    return slice(nonzero[0], nonzero[-1] + 1)


def _choose_regions(contrasts: Floats, observed: Floats) -> Indices:
    """Choose, among the more detailed half of the tiles, those that best follow visibility."""
    log_contrasts = np.log1p(contrasts)
    covariance = (observed - observed.mean()) @ (log_contrasts - log_contrasts.mean(axis=0))
    relevance = covariance / (log_contrasts.std(axis=0) + 1e-6)
    clear_air_contrast = np.quantile(contrasts, 0.9, axis=0)
    relevance[clear_air_contrast < np.median(clear_air_contrast)] = -np.inf
    return np.argsort(-relevance, kind="stable")[:_REGION_COUNT]


def _saturation_and_contrast(inputs: Floats, regions: Indices) -> Floats:
    """Give the paper's two variables as columns: saturation, and the regions' mean contrast."""
    mean_contrast = inputs[:, 1 + regions].mean(axis=1)
    return np.column_stack([inputs[:, 0], mean_contrast]).astype(float)


def _quadratic_terms(solution: Arrays, inputs: Floats) -> Floats:
    """Give the six terms of the quadratic, with each variable scaled from 0 to 1."""
    variables = _saturation_and_contrast(inputs, solution["regions"])
    span = solution["highest"] - solution["lowest"] + 1e-9
    # Outside the fitted range a parabola turns back, and would report fog in the clearest air.
    x, y = np.clip((variables - solution["lowest"]) / span, 0, 1).T
    return np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y])


def _estimate(solution: Arrays, inputs: Floats) -> Floats:
    """Give log visibility, kept within the range of the labels."""
    estimate = _quadratic_terms(solution, inputs) @ solution["coefficients"]
    lowest, highest = solution["range"]
    return np.asarray(np.clip(estimate, lowest, highest))
