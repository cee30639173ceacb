"""Recognising a pulse whose light comes from a travelling point, as a meteor's does.

Lightning stays where it is, or jumps. A meteor is a point that moves steadily along a nearly
straight line, for many frames. Positions are tiles, as column + i row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Indices
from xsky.lightning.detect.measure import Measures
from xsky.lightning.detect.tiles import LEVEL

_MIN_POINT_LIGHT = 12 * LEVEL  # averaged over its tile; fainter peaks may be noise
_MAX_POINT_RADIUS = 2.5  # tiles; a bright fireball fills this much with its glare
_DAZZLING_LIGHT = 150 * LEVEL  # a point must be this bright, to light a distant part of the sky
_MAX_MISSING_FRAMES = 3  # in a row, in which a point may be hidden
_MAX_FRAMES_TO_PULSE = 12  # from a chain of points; a flare may hide the point for a while
_MAX_SPEED = 5  # tiles per frame
_MIN_POINTS = 4
_MIN_TRAVEL = 1.5  # tiles
# Both are shares of the distance travelled. Light that jumps between two places fails them.
_MAX_SCATTER = 0.15
_MAX_JUMP = 0.6
_ROUNDING_SCATTER = 0.45  # tiles; a small point is placed only to the nearest tile
_MIN_POINTS_OF_SLOW_TRACK = 15  # with fewer, a flash that creeps through a cloud scatters as little
# Times its radius, which is about its width. A flash that flickers in a cloud wanders by less.
_MIN_TRAVEL_OVER_RADIUS = 2.5
_ON_TRACK = 1.5  # tiles
_NEAR_TRACK = 5  # tiles; a flare is brightest around the point, which was white already
_MIN_FLARE = 1.5  # times the point's usual light
_MIN_FLARE_OVER_SKY = 3  # times the sky's mean light; a wide flash brightens every point as well
# A vehicle's track is level, and low in the picture. A meteor near the horizon descends.
_MAX_LEVEL_SLOPE = 0.25
_MIN_GROUND_DEPTH = 0.65  # share of the way down the picture

#: The travelling point that gave a pulse, if one did. Its speed is in tiles per frame.
TRAVEL = np.dtype([("is_seen", bool), ("speed", np.float32), ("is_on_ground", bool)])


class Travel(NamedTuple):
    """One value of `TRAVEL`."""

    is_seen: bool = False
    speed: float = 0
    is_on_ground: bool = False


class _Track(NamedTuple):
    """Steady motion along a straight line."""

    start: complex
    velocity: complex

    def at(self, frames: Any) -> Any:
        """Give the positions in these frames."""
        return self.start + self.velocity * frames


def find_travelling_point(measures: Measures, first: int, last: int) -> Travel:
    """Look for a travelling point that gave the pulse that lights frames `first` to `last`.

    `measures` are those of the pulse and of the frames around it.
    """
    peaks = measures["peak"]
    is_point = (peaks["light"] >= _MIN_POINT_LIGHT) & (peaks["radius"] <= _MAX_POINT_RADIUS)
    point_frames = np.flatnonzero(is_point)
    if len(point_frames) < _MIN_POINTS:
        return Travel()
    positions = peaks["position"].astype(complex)
    for chain in _chains(point_frames, positions[point_frames]):
        track = _fit_track(chain, peaks[chain]) if _is_near(chain, first, last) else None
        if track is None:
            continue
        is_on_track = np.abs(positions[point_frames] - track.at(point_frames)) <= _ON_TRACK
        seen = np.union1d(chain, point_frames[is_on_track])
        if _explains_pulse(track, seen, measures, first, last):
            is_level = abs(track.velocity.imag) < _MAX_LEVEL_SLOPE * abs(track.velocity.real)
            is_low = peaks["depth"][chain].min() > _MIN_GROUND_DEPTH
            return Travel(True, abs(track.velocity), is_on_ground=bool(is_level and is_low))
    return Travel()


def _is_near(chain: Indices, first: int, last: int) -> bool:
    return bool(
        chain[0] <= last + _MAX_FRAMES_TO_PULSE and chain[-1] >= first - _MAX_FRAMES_TO_PULSE
    )


def _chains(frames: Indices, positions: NDArray[Any]) -> list[Indices]:
    """Cut the frames that show a point wherever it vanishes, or is too far away to be the same."""
    frame_steps = np.diff(frames)
    vanished = frame_steps > _MAX_MISSING_FRAMES + 1
    jumped = np.abs(np.diff(positions)) > _MAX_SPEED
    return np.split(frames, np.flatnonzero(vanished | jumped) + 1)


def _fit_track(frames: Indices, peaks: NDArray[np.void]) -> _Track | None:
    """Fit steady motion to a point's positions, or give None if it does not move steadily."""
    if len(frames) < _MIN_POINTS:
        return None
    positions = peaks["position"].astype(complex)
    largest_jump = np.abs(positions[1:] - positions[:-1]).max()
    if largest_jump > abs(positions[-1] - positions[0]):  # a quick test, which most flashes fail
        return None
    offsets = frames - frames.mean()
    velocity = (offsets * positions).sum() / (offsets**2).sum()
    track = _Track(start=positions.mean() - velocity * frames.mean(), velocity=velocity)
    travel = abs(velocity) * np.ptp(frames)
    scatter = np.sqrt(np.mean(np.abs(positions - track.at(frames)) ** 2))
    max_scatter = _MAX_SCATTER * travel
    if len(frames) >= _MIN_POINTS_OF_SLOW_TRACK:
        max_scatter = max(max_scatter, _ROUNDING_SCATTER)
    elif travel < _MIN_TRAVEL_OVER_RADIUS * peaks["radius"].max():
        return None
    is_steady = scatter <= max_scatter and largest_jump <= _MAX_JUMP * travel
    return track if is_steady and travel >= _MIN_TRAVEL else None


def _explains_pulse(
    track: _Track, seen: Indices, measures: Measures, first: int, last: int
) -> bool:
    """Tell the source of a pulse from an aircraft or a car that only passes at the same time."""
    frames_from_pulse = np.maximum(first - seen, seen - last)
    if frames_from_pulse.min() > _MAX_MISSING_FRAMES:
        return False
    distances = np.abs(measures["new_light_position"][first] - track.at(first))
    if (distances <= _NEAR_TRACK).any():
        return True
    during = seen[frames_from_pulse <= 0]
    if _flares(measures["peak"], seen, during):
        return True
    # A fireball may light the whole sky from outside the picture, and enter it later.
    is_dazzling = measures["peak"]["light"][during].max(initial=0) >= _DAZZLING_LIGHT
    only_passes = seen[0] < first and seen[-1] > last
    return bool(is_dazzling and not only_passes)


def _flares(peaks: NDArray[np.void], seen: Indices, during: Indices) -> bool:
    """Say whether the point is at its brightest `during` the pulse, and much more so than usual."""
    light = peaks["light"][seen]
    brightest = seen[light.argmax()]
    usual_light = np.median(light)
    is_much_brighter = light.max() >= _MIN_FLARE * usual_light
    gain = light.max() - usual_light
    outshines_sky = gain >= _MIN_FLARE_OVER_SKY * peaks["sky_light"][brightest]
    return bool(brightest in during and is_much_brighter and outshines_sky)
