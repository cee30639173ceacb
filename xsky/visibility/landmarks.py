"""Visibility from the contrast of landmarks at known distances, with no meter.

By Koschmieder's law, an object at distance d has contrast ``C = C0 exp(-ln(20) d / visibility)``
against its background. C0 is its inherent contrast, as seen from close by. It is inferred from the
camera's clearest frames.

The landmarks' likelihoods are multiplied over a grid of visibilities. A landmark that is hidden by
fog, or too near to be dimmed, then gives only a bound, as it should.

The thresholds and spreads below are rules of thumb with no published source.
`recipes/visibility_without_meter.py` shows how they do on a real camera.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from xsky.camera.regions import Landmark
from xsky.core.errors import XskyError
from xsky.core.fog import FOG_LIMIT, KOSCHMIEDER_CONSTANT
from xsky.core.types import Floats, Pixels
from xsky.visibility.interval import INTERVAL_QUANTILES
from xsky.visibility.view import View, Window, floor_power_of_two, grey_levels

_VISIBILITY_GRID = np.geomspace(10, 50_000, 512)  # metres
_PRIOR = np.sqrt(_VISIBILITY_GRID)  # clear air is commoner than fog
_LINEAR_LUMINANCE = (np.arange(1, 257) / 256) ** 2.2  # by grey level; undoes the usual gamma
_MIN_WINDOW_SIDE = 4  # pixels, after shrinking
_CLEAREST_DIVISOR = 10  # C0 is inferred from the clearest one in this many frames

_MIN_DAYLIGHT_LEVEL = 50  # grey level of the 80th percentile

# The error model
_TYPICAL_CONTRAST = 0.8  # the prior mean of C0, for a tree or a building
_TYPICAL_CONTRAST_SPREAD = 0.15  # its standard deviation
_CONTRAST_NOISE = 0.05  # standard deviation of a measured contrast, from an uneven sky
_LIGHT_VARIATION = 0.15  # fraction by which a contrast changes with the light
# In log visibility. Glare, tone curves and nearer ground in a box affect all landmarks together. At
# the one real camera that was tried, they made dense fog read twice too high.
_SHARED_ERROR = 0.55
_DEGREES_OF_FREEDOM = 4  # of Student's t, whose long tails make one blocked landmark harmless

_LOG_GRID_STEP = np.log(_VISIBILITY_GRID[1] / _VISIBILITY_GRID[0])
_SHARED_ERROR_KERNEL = np.exp(-0.5 * (np.arange(-120, 121) * _LOG_GRID_STEP / _SHARED_ERROR) ** 2)


@dataclass(frozen=True, eq=False)
class LandmarkWindows:
    """Where the landmarks are, in frames that are shrunk by `factor`.

    Each window holds a landmark and some of the background above it.
    """

    factor: int
    distances: Floats
    windows: tuple[Window, ...]

    @classmethod
    def of(cls, view: View, landmarks: tuple[Landmark, ...]) -> Self:
        """Find the landmarks that are in view, and shrink as far as the smallest one allows."""
        in_view = []
        sides = []
        for landmark in landmarks:
            window = view.window(landmark.box)
            if window is not None:
                in_view.append(landmark)
                sides += [side.stop - side.start for side in window]
        if not in_view:
            raise XskyError(
                "Every landmark lies outside the frames, or under an overlay mask. "
                "Correct their boxes in the camera file, or crop the frames less."
            )
        factor = min(floor_power_of_two(min(sides) // _MIN_WINDOW_SIDE), view.factor)

        windows = []
        for landmark in in_view:
            window = view.window(landmark.box, factor)
            assert window is not None
            rows, columns = window
            half_height = math.ceil((rows.stop - rows.start) / 2)
            windows.append((slice(max(rows.start - half_height, 0), rows.stop), columns))
        distances = np.array([landmark.distance for landmark in in_view])
        return cls(factor, distances, tuple(windows))

    def contrasts(self, grey: Pixels) -> Floats:
        """Give each landmark's contrast, or NaN if the picture is too dark for daylight.

        Contrast is taken between the dark and the bright parts of the window. So a dark object is
        compared with the sky, and a white one in sunshine with its own shadows.
        """
        if grey_levels(grey, (0.8,))[0] < _MIN_DAYLIGHT_LEVEL:
            return np.full(len(self.windows), np.nan)
        levels = [grey_levels(grey[window], (0.1, 0.9)) for window in self.windows]
        dark, bright = np.transpose(levels)
        return np.asarray(1 - _LINEAR_LUMINANCE[dark] / _LINEAR_LUMINANCE[bright])


@dataclass(frozen=True, eq=False)
class Koschmieder:
    """The contrasts to expect, and their standard deviations, as (visibility, landmark)."""

    expected: Floats
    deviation: Floats

    @classmethod
    def learn(cls, distances: Floats, contrasts: Floats) -> Self:
        """Calibrate the law from the contrasts (frame, landmark) of a sample of frames."""
        transmission = np.exp(-KOSCHMIEDER_CONSTANT * distances / _VISIBILITY_GRID[:, None])
        by_daylight = contrasts[~np.isnan(contrasts).any(axis=1)]
        inherent, uncertainty = _inherent_contrasts(by_daylight, transmission)
        inherent_deviation = np.hypot(_LIGHT_VARIATION * inherent, uncertainty)
        deviation = np.hypot(inherent_deviation * transmission, _CONTRAST_NOISE)
        # Sums over landmarks are several times faster in column-major order.
        return cls(np.asfortranarray(inherent * transmission), np.asfortranarray(deviation))

    def estimate(self, contrasts: Floats) -> Floats:
        """Give one frame's four values, in the order of `interval.Estimates`."""
        probability = _posterior(contrasts, self.expected, self.deviation)
        probability = np.convolve(probability, _SHARED_ERROR_KERNEL, "same")
        cumulative = (np.cumsum(probability) - probability / 2) / probability.sum()
        median_and_interval = np.interp([0.5, *INTERVAL_QUANTILES], cumulative, _VISIBILITY_GRID)
        fog_probability = np.interp(FOG_LIMIT, _VISIBILITY_GRID, cumulative)
        return np.append(median_and_interval, fog_probability)


def _inherent_contrasts(contrasts: Floats, transmission: Floats) -> tuple[Floats, Floats]:
    """Infer each landmark's C0, and its standard deviation, from the clearest frames.

    Those frames may be foggy too. So their visibility is inferred first, from how contrast falls
    with distance and from the C0 that objects usually have.
    """
    frame_count, landmark_count = contrasts.shape
    if not frame_count:
        typical = np.full(landmark_count, _TYPICAL_CONTRAST)
        return typical, np.full(landmark_count, _TYPICAL_CONTRAST_SPREAD)
    clearest_first = np.argsort(-contrasts.sum(axis=1), kind="stable")
    clearest_count = math.ceil(frame_count / _CLEAREST_DIVISOR)
    measured = np.median(contrasts[clearest_first[:clearest_count]], axis=0)

    # The probability of each visibility in those frames
    expected = _TYPICAL_CONTRAST * transmission
    variance = (_TYPICAL_CONTRAST_SPREAD * transmission) ** 2 + _CONTRAST_NOISE**2
    probability = _posterior(measured, expected, np.sqrt(variance))

    # C0 at each visibility: the Gaussian update of its prior by the measured contrast
    gain = _TYPICAL_CONTRAST_SPREAD**2 * transmission / variance
    updated_mean = _TYPICAL_CONTRAST + gain * (measured - expected)
    updated_variance = _TYPICAL_CONTRAST_SPREAD**2 * (1 - gain * transmission)

    inherent = probability @ updated_mean
    total_variance = probability @ ((updated_mean - inherent) ** 2 + updated_variance)
    return inherent, np.sqrt(total_variance)


def _posterior(contrasts: Floats, expected: Floats, deviation: Floats) -> Floats:
    """Give the probability of each visibility of the grid, given the landmarks' contrasts."""
    squared_error = ((contrasts - expected) / deviation) ** 2
    exponent = (_DEGREES_OF_FREEDOM + 1) / 2
    penalty = exponent * np.log1p(squared_error / _DEGREES_OF_FREEDOM) + np.log(deviation)
    log_likelihood = -penalty.sum(axis=1)
    probability = _PRIOR * np.exp(log_likelihood - log_likelihood.max())
    return np.asarray(probability / probability.sum())
