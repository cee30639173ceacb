"""Joining the curve and its correction, so that more haze never reads as clearer air.

A regression alone has no such guarantee. So even haze is added to a frame, or taken from it, until
it stands on each rung of a fixed ladder in turn. Each of these copies is read, and a falling line
is fitted to the readings. The frame's estimate is that line's value at the frame's own place.

A frame and any veiled copy of it have the same copies on the rungs, and so the same line. The
veiled one is only farther along it.

The settings are rules of thumb with no published source.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from xsky.core.types import Floats
from xsky.learning.model import Arrays
from xsky.visibility.calibration import Curve, curves_from_arrays
from xsky.visibility.haze import HazeIndex, add_haze, tile_features
from xsky.visibility.methods import kernel

# Rungs are values of `HazeIndex.veil`.
_INNER_RUNG_COUNT = 32  # over the range of the labelled frames
_OUTER_RUNGS = np.array([0.06, 0.15, 0.4, 1, 2, 4])  # beyond each end of it

# Real haze is not even, and so moves a frame slightly off its line. A line that always falls keeps
# that from raising the estimate. Beyond the labels, the curve's own fall does so.
_MIN_SLOPE = 0.8  # log visibility for each unit of the veil
_TRUST_POWER = 8  # a copy's weight falls with this power of its distance from the examples
_FULL_FADE = 0.2  # of the index; this far beyond the known haze, the curve answers alone


class Reading(NamedTuple):
    """A frame's log visibility, and how unlike the examples it is, from 0 to 1."""

    log_visibility: float
    strangeness: float


def place_rungs(veils: Floats) -> Floats:
    """Give the rungs for labelled frames with these values of `HazeIndex.veil`."""
    inner = np.linspace(veils.min(), veils.max(), _INNER_RUNG_COUNT)
    return np.concatenate([inner[0] - _OUTER_RUNGS[::-1], inner, inner[-1] + _OUTER_RUNGS])


class Ladder:
    """Reads frames with the arrays that `HazeMethod.fit` gave."""

    def __init__(self, index: HazeIndex, arrays: Arrays) -> None:
        self._index = index
        self._arrays = arrays
        self._curves = curves_from_arrays(arrays)

    def read(self, light: int, features: Floats) -> Reading:
        """Read a frame's `haze_features`. `light` is from `HazeIndex.lights`."""
        curve = self._curves[light]
        rungs = self._arrays["rungs"]
        (place,) = self._index.veil(light, features[None])
        copies = add_haze(features, rungs - place)
        haze = self._index.measure_in(light, copies)
        tiles = tile_features(copies)[:, self._arrays["columns"]]
        distances = kernel.distances_to_examples(self._arrays, tiles)
        nearest = distances.min(axis=1)
        strangeness = (nearest / self._arrays["farthest"] - 1).clip(0, 1)
        beyond = curve.extrapolation(haze)
        readings = self._corrected(curve, haze, beyond, distances, strangeness)

        # Where the line must leave the readings, it keeps to those that are most like an example.
        haziest_labelled = rungs[-len(_OUTER_RUNGS) - 1]
        slope = _MIN_SLOPE * np.minimum(rungs, haziest_labelled)
        trust = nearest**-_TRUST_POWER
        line = isotonic_regression(readings + slope, weights=trust, increasing=False).x - slope
        _, highest = self._arrays["range"]
        ceiling = highest + np.maximum(beyond, 0)
        estimate = np.interp(place, rungs, np.minimum(line, ceiling))
        return Reading(float(estimate), float(np.interp(place, rungs, strangeness)))

    def _corrected(
        self, curve: Curve, haze: Floats, beyond: Floats, distances: Floats, strangeness: Floats
    ) -> Floats:
        """Give the log visibility of each copy. `beyond` is the curve's extrapolation."""
        arrays = self._arrays
        plain = curve.at(haze)
        corrected = arrays["curve_share"] * plain + kernel.evaluate(arrays, distances)
        corrected = corrected.clip(*arrays["range"]) + np.maximum(beyond, 0)
        # Only a correction towards clearer air fades, since a missed fog is the worse error.
        clearer_by = np.maximum(corrected - (plain + beyond), 0)
        too_hazy = ((haze - curve.known) / _FULL_FADE).clip(0, 1)
        return np.asarray(corrected - np.maximum(strangeness, too_hazy) * clearer_by)
