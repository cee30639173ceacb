"""The haze index: how much contrast a camera's scene has lost. It needs no labels.

By Koschmieder's law, haze multiplies the contrast of an object at distance d by
``exp(-extinction * d)``. So each tile's loss of log contrast grows with extinction. The index is a
mean of these losses. No weight is negative, so the index grows with extinction too.

The settings are rules of thumb, chosen by looking at the real cameras of
`recipes/visibility_without_meter.py`.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Pixels, Positions
from xsky.learning.model import Arrays
from xsky.visibility.detail import Detail, tile_correlation
from xsky.visibility.lamplight import LAYOUT, Lamplight
from xsky.visibility.scene import SAMPLE_SIZE, sample_evenly
from xsky.visibility.view import TILE_GRID, tile_means

_TILE_COUNT = TILE_GRID[0] * TILE_GRID[1]

# The columns of `haze_features`
_CONTRASTS = slice(0, 3 * _TILE_COUNT)
_FINE_CONTRAST = slice(0, _TILE_COUNT)
_LOCAL_CONTRAST = slice(_TILE_COUNT, 2 * _TILE_COUNT)
_COARSE_CONTRAST = slice(2 * _TILE_COUNT, 3 * _TILE_COUNT)
_LIGHT = slice(3 * _TILE_COUNT, None)

# Offsets that keep a logarithm finite, and limit the noise of dark pixels
_DIFFERENCE_OFFSET = 1  # grey levels
_SUM_OFFSET = 16  # grey levels
_COARSE_OFFSET = np.float32(0.002)  # log luminance
_MIN_BRIGHTNESS = np.float32(0.05)  # of the frame's mean, for a tile from which haze is removed

WINDOW_SIZES = (3, 9)  # thumbnail pixels over which Michelson contrast is taken
MIN_LIGHT_FRAMES = 3  # of one light, to learn its index or to calibrate it
_CLEAR_QUANTILE = 0.75  # of a tile's contrast; taken as its contrast in clear air
_STEADY_QUANTILE = 0.6  # of a tile's correlation with its mean picture; the lower ones may be fog
_WEIGHT_POWER = 4  # of a correlation; favours the best tiles without choosing only one
_WEIGHT_ROUNDS = 3
_DEVIATION_OFFSET = 0.02  # in log contrast, in case a tile never changes
_GAIN_WEIGHT = 0.25  # contrast above that of clear air counts less, since sunshine causes most

#: The lights, in the order of the rows of a `HazeIndex`.
LIGHTS = ("day", "night")
# At night, noise keeps up the contrast of dark tiles, and lamps stay saturated in fog. So the same
# air removes about a third as much contrast as by day.
_LIGHT_GAINS = np.array([1.0, 3.0])


class Survey(NamedTuple):
    """Frames with no fault, labelled or not: their `haze_features`, and their grey thumbnails."""

    features: Floats
    thumbnails: Pixels
    #: How the days and the nights among them look.
    lamplight: Lamplight


def haze_features(frame: Detail) -> Floats:
    """Give each tile's log contrast at three scales, and then the frame's `light_features`."""
    michelson = [tile_contrasts(frame.grey, size) for size in WINDOW_SIZES]
    coarse_rms = np.sqrt(tile_means(np.square(frame.coarse_band), TILE_GRID))
    coarse = np.log(coarse_rms + _COARSE_OFFSET)
    return np.concatenate([np.ravel([*michelson, coarse]), frame.light])


def tile_features(features: Floats) -> Floats:
    """Keep the columns of `haze_features` that describe tiles: contrast and brightness."""
    return np.hstack([features[:, _CONTRASTS], features[:, _LIGHT][:, LAYOUT]])


def add_haze(features: Floats, veils: Floats) -> Floats:
    """Give one frame's `haze_features` behind each of some even veils of haze, as rows.

    A veil is given as minus the logarithm of its transmission; a negative one removes haze. It
    shrinks every difference of brightness by that transmission. The features do not depend on the
    exposure, so the veil's own light may be taken as the frame's mean brightness. Two veils in turn
    act as one with their sum.
    """
    veils = veils.astype(np.float32)[:, None]
    layout = features[_LIGHT][LAYOUT]
    brightness = 1 + np.exp(-veils) * np.expm1(layout)
    veiled_layout = np.log(np.maximum(brightness, _MIN_BRIGHTNESS))
    # Contrast is a difference over a brightness. So a dark tile, which the veil lights, loses most.
    losses = veils + veiled_layout - layout

    copies = np.tile(features, (len(veils), 1))
    for scale in _FINE_CONTRAST, _LOCAL_CONTRAST, _COARSE_CONTRAST:
        copies[:, scale] -= losses
    copies[:, _LIGHT][:, LAYOUT] = veiled_layout
    return copies


def tile_contrasts(grey: Pixels, size: int) -> Floats:
    """Give each tile's mean of ``ln((max - min) / (max + min))`` over windows of `size` pixels."""
    window = np.ones((size, size), np.uint8)
    low, high = cv2.erode(grey, window), cv2.dilate(grey, window)
    # This runs for every frame, so the arithmetic is done in place.
    contrast = (high - low).astype(np.float32)
    total = np.add(high, low, dtype=np.float32)
    contrast += _DIFFERENCE_OFFSET
    total += _SUM_OFFSET
    contrast /= total
    cv2.log(contrast, contrast)
    return tile_means(contrast, TILE_GRID)


@dataclass(frozen=True, eq=False)
class HazeIndex:
    """One camera's index. It is near zero in clear air, and about 1 in dense fog.

    The arrays have a row for daylight and a row for lamplight, which is NaN if that light was
    never seen.
    """

    lamplight: Lamplight
    #: Each tile's log contrast in clear air, and its weight.
    clear: Floats
    weights: Floats
    #: The mean loss of a clear frame, which is subtracted so that both lights start from zero.
    zero: Floats

    @classmethod
    def learn(cls, survey: Survey) -> Self:
        """Learn the index for each light that the frames show."""
        is_night = survey.lamplight.is_night(survey.features[:, _LIGHT])
        clear, weights = np.full((2, 2, _TILE_COUNT), np.nan)
        zero = np.full(2, np.nan)
        for row, chosen in enumerate([~is_night, is_night]):
            if chosen.sum() < MIN_LIGHT_FRAMES:
                continue
            contrast = _contrast(survey.features[chosen])
            clear[row] = np.quantile(contrast, _CLEAR_QUANTILE, axis=0)
            loss = _loss(clear[row], contrast)
            sample = sample_evenly(np.flatnonzero(chosen), SAMPLE_SIZE)
            steadiness = _steadiness(survey.thumbnails[sample])
            weights[row] = _weights(loss, prior=steadiness**_WEIGHT_POWER * np.exp(clear[row]))
            zero[row] = np.quantile(loss @ weights[row], 1 - _CLEAR_QUANTILE)
        return cls(survey.lamplight, clear, weights, zero)

    def without(self, lights: NDArray[np.bool_]) -> Self:
        """Give the index as if the marked ones of `LIGHTS` had never been seen."""
        return dataclasses.replace(self, zero=np.where(lights, np.nan, self.zero))

    def lights(self, features: Floats) -> Positions:
        """Give the light of each frame (rows of `haze_features`), as its place in `LIGHTS`."""
        return self.lamplight.is_night(features[:, _LIGHT]).astype(np.intp)

    def measure(self, features: Floats) -> Floats:
        """Give each frame's index; NaN in a light that was never seen."""
        return self.measure_in(self.lights(features), features)

    def measure_in(self, lights: Positions | int, features: Floats) -> Floats:
        """Give the index of frames whose light is known, such as copies from `add_haze`."""
        loss = _loss(self.clear[lights], _contrast(features))
        mean_loss = (loss * self.weights[lights]).sum(axis=1)
        return np.asarray(_LIGHT_GAINS[lights] * (mean_loss - self.zero[lights]))

    def veil(self, lights: Positions | int, features: Floats) -> Floats:
        """Give each frame's haze on a scale to which `add_haze` adds exactly its own veil.

        Unlike the index, this compares a tile's detail with the brightness of the whole frame.
        """
        loss = self.clear[lights] - _contrast(features) - features[:, _LIGHT][:, LAYOUT]
        return np.asarray((loss * self.weights[lights]).sum(axis=1))

    def to_arrays(self) -> Arrays:
        """Give the index as arrays for a model file."""
        arrays = {"clear": self.clear, "weights": self.weights, "zero": self.zero}
        return arrays | dataclasses.asdict(self.lamplight)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read what `to_arrays` gave."""
        lamplight = Lamplight(arrays["day"], arrays["night"], arrays["day_level"])
        return cls(lamplight, arrays["clear"], arrays["weights"], arrays["zero"])


def _contrast(features: Floats) -> Floats:
    """Give each tile's log contrast. The finest scale is left out, since at night it is noise."""
    return np.asarray((features[:, _LOCAL_CONTRAST] + features[:, _COARSE_CONTRAST]) / 2)


def _loss(clear: Floats, contrast: Floats) -> Floats:
    loss = clear - contrast
    return np.asarray(np.maximum(loss, _GAIN_WEIGHT * loss))


def _steadiness(thumbnails: Pixels) -> Floats:
    """Say how well each tile keeps one picture, from 0 (clouds, water or noise) to 1."""
    patterns = np.stack([Detail(thumbnail).pattern for thumbnail in thumbnails])
    usual = patterns.mean(axis=0)
    correlations = [tile_correlation(pattern, usual, TILE_GRID).ravel() for pattern in patterns]
    return np.asarray(np.quantile(correlations, _STEADY_QUANTILE, axis=0).clip(1e-3))


def _weights(loss: Floats, prior: Floats) -> Floats:
    """Favour the tiles whose losses (frame, tile) rise and fall with those of all the others."""
    standardised = (loss - loss.mean(axis=0)) / (loss.std(axis=0) + _DEVIATION_OFFSET)
    weights = prior / prior.sum()
    for _ in range(_WEIGHT_ROUNDS):
        index = loss @ weights
        correlation = standardised.T @ (index - index.mean()) / (len(index) * index.std() + 1e-9)
        weights = prior * correlation.clip(1e-3) ** _WEIGHT_POWER
        weights /= weights.sum()
    return np.asarray(weights)
