"""Telling daylight from lamplight, by the picture alone.

By day the sky is about the brightest thing in view. At night lamps are far brighter than the sky.
Some frames are doubtful: those with white objects in sunshine, or with clouds lit by a town. They
are compared with the same camera's certain frames.

The thresholds are rules of thumb with no published source.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Pixels
from xsky.visibility.view import TILE_GRID, grey_levels, tile_means

# The columns of `light_features`
_LAMP_CONTRAST = 0
_MEDIAN_LEVEL = 1
LAYOUT = slice(2, None)

_SKY_ROWS = 4  # of tiles, from the top
_LEVEL_OFFSET = np.float32(8)  # grey levels; keeps a logarithm finite and limits dark noise
_MAX_DAY_LAMP_CONTRAST = 0.1  # log ratio of the brightest spots to the brightest tile of sky
_MIN_NIGHT_LAMP_CONTRAST = 0.45
_MAX_NIGHT_MEDIAN = 100  # grey level
_DULL_DAY_QUANTILE = 0.1  # of the days' median levels; no night is brighter
_DEEP_NIGHT_QUANTILE = 0.95  # of the nights' lamp contrast

# A frame of any brightness is a night if its layout correlates this well with the nights', and
# better than with the days' by this much.
_MIN_NIGHT_CORRELATION = 0.9
_MIN_NIGHT_LEAD = 0.1


def light_features(grey: Pixels) -> Floats:
    """Give how far lamps outshine the sky, the median level, and each tile's log brightness."""
    median, peak = grey_levels(grey, (0.5, 0.999))
    brightness = tile_means(grey + _LEVEL_OFFSET, TILE_GRID)
    lamp_contrast = np.log((peak + _LEVEL_OFFSET) / brightness[:_SKY_ROWS].max())
    layout = np.log(brightness / brightness.mean())
    return np.concatenate([[lamp_contrast, median], layout.ravel()], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Lamplight:
    """How one camera's days and nights look."""

    #: The usual layout of brightness; zeros if that light was never seen.
    day: Floats
    night: Floats
    #: The median grey level from which a frame is taken as a day, unless its layout is a night's.
    day_level: Floats

    @classmethod
    def learn(cls, features: Floats) -> Self:
        """Learn from `light_features` of some frames, given as rows."""
        days = features[_is_certain_day(features)]
        dull_day = np.quantile(days[:, _MEDIAN_LEVEL], _DULL_DAY_QUANTILE) if len(days) else np.inf
        return cls(
            day=_mean_layout(days),
            night=_mean_layout(_deep_nights(features)),
            day_level=np.array(max(dull_day, _MAX_NIGHT_MEDIAN), float),
        )

    def is_night(self, features: Floats) -> NDArray[np.bool_]:
        """Say which frames (rows) are lit by lamps."""
        if not self.night.any():
            return _is_certain_night(features)
        layouts = _unit(features[:, LAYOUT])
        like_night, like_day = layouts @ self.night, layouts @ self.day
        # Sunlit ground under a deep blue sky has the layout of a night, but is far brighter.
        is_dark = features[:, _MEDIAN_LEVEL] < self.day_level
        is_likely = (like_night > like_day) & is_dark & ~_is_certain_day(features)
        # A lit fog brightens a night and dims its lamps, but leaves the layout that they make.
        has_layout = like_night > np.maximum(_MIN_NIGHT_CORRELATION, like_day + _MIN_NIGHT_LEAD)
        return np.asarray(is_likely | (has_layout & self.day.any()))


def _is_certain_day(features: Floats) -> NDArray[np.bool_]:
    return np.asarray(features[:, _LAMP_CONTRAST] < _MAX_DAY_LAMP_CONTRAST)


def _is_certain_night(features: Floats) -> NDArray[np.bool_]:
    has_lamps = features[:, _LAMP_CONTRAST] > _MIN_NIGHT_LAMP_CONTRAST
    return np.asarray(has_lamps & (features[:, _MEDIAN_LEVEL] < _MAX_NIGHT_MEDIAN))


def _deep_nights(features: Floats) -> Floats:
    """Keep the darkest nights. A low sun in the picture outshines the sky too, but by far less."""
    nights = features[_is_certain_night(features)]
    if not len(nights):
        return nights
    lamp_contrast = nights[:, _LAMP_CONTRAST]
    return np.asarray(nights[lamp_contrast >= np.quantile(lamp_contrast, _DEEP_NIGHT_QUANTILE) / 2])


def _mean_layout(features: Floats) -> Floats:
    return _unit(features[:, LAYOUT].sum(axis=0))


def _unit(layouts: Floats) -> Floats:
    """Centre each layout and give it a length of 1, so that a dot product correlates."""
    centred = layouts - layouts.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.asarray(centred / (lengths + np.float32(1e-9)))
