"""Measuring each frame's new light and motion, from its tiles.

A flash brightens part of the picture suddenly, and its light is gone within a second. A moving
object (an insect, a drop, a cloud, or the camera itself) brightens one tile and darkens another.
A change of exposure does not go away. So "new light" is a rise that soon fades and has no fall
beside it, and "motion" is a rise that has as large a fall nearby.

A frame's measures depend on a fixed number of frames to each side, so a recording can be measured
in pieces. The thresholds were chosen by trial on the real clips of docs/accuracy/lightning.md.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.lightning.detect.filters import (
    Layer,
    chain_min,
    frame_max,
    frame_sum,
    frame_sum_of_squares,
    nearby_max,
    rolling,
    square_min,
    time_last,
)
from xsky.lightning.detect.pulses import (
    MAX_PULSE_FRAMES,
    MIN_FADED_SHARE,
    follow_pulses,
    possible_onsets,
)
from xsky.lightning.detect.tiles import GLOW, LEVEL, LINE, Sectors, Tiles
from xsky.lightning.detect.view import SECTOR_COUNT

#: How many frames before a frame, and after it, its measures depend on.
FRAMES_BEFORE = 32
FRAMES_AFTER = MAX_PULSE_FRAMES + 1

_NOISE_WINDOW = 12  # frames; a tile's noise is its mean change in the calmest window nearby
_NOISE_SEARCH = 24  # frames to each side, within which that window is looked for
_NOISE_FLOOR = {GLOW: 0.25 * LEVEL, LINE: 3 * LEVEL}  # added to the noise, in each layer
_NEIGHBOUR_NOISE_DIVISOR = 3  # a line's tile takes on a third of the change in the tiles beside it
_MOTION_RADIUS = 3  # tiles; a rise and a fall this close are taken for one moving object
_SIGNIFICANT_CHANGE = 4  # times a tile's noise
_MIN_CLEAR_LINE = 16 * LEVEL  # the contrast above which a line shows a channel's place
_PEAK_SHARE = 0.6  # the tiles above this share of the brightest are the frame's peak
_FLAT_DIFFERENCE = LEVEL // 8  # neighbouring tiles that differ by less than this are equal
_FLAT_SHARE = 0.7  # of the new light, in equal tiles, that makes a frame flat


class Shape(NamedTuple):
    """A group of tiles that new light must fill, and how bright all of the group must be."""

    layer: int
    #: The side of a square, in tiles. None is a chain of three tiles.
    side: int | None
    #: The least new light, in multiples of each tile's noise.
    min_rise: float
    #: The least new light, in multiples of the motion in the frame and in the frames around it.
    min_rise_over_motion: float
    #: Whether an insect or a drop could fill it. If so, it is held to the worst motion nearby.
    is_compact: bool = True


# Objects near the lens are small and lightning's light spreads, so wider shapes pass more easily.
_WIDEST_SHAPE = Shape(GLOW, side=4, min_rise=8, min_rise_over_motion=3.0, is_compact=False)
SHAPES = (
    Shape(GLOW, side=2, min_rise=12, min_rise_over_motion=4.0),
    Shape(GLOW, side=3, min_rise=5, min_rise_over_motion=0.85),
    _WIDEST_SHAPE,
    Shape(LINE, side=None, min_rise=3, min_rise_over_motion=2.25),
)
_MIN_RISE = min(shape.min_rise for shape in SHAPES)

#: A frame's brightest transient light. Its position is in tiles, as column + i row.
PEAK = np.dtype(
    [
        ("light", np.int16),
        ("position", np.complex64),
        ("radius", np.float32),
        # How far down the picture it is, from 0 to 1. In a fisheye, which has no down, it is 0.
        ("depth", np.float32),
        # The mean transient light of all the tiles.
        ("sky_light", np.float32),
    ]
)
#: What is measured of one frame. A field with two values has one for each layer.
MEASURES = np.dtype(
    [
        # For each of SHAPES, the new light of the brightest such group, in multiples of the noise.
        ("new_light", np.float32, len(SHAPES)),
        # The largest rise that has as large a fall nearby, in multiples of the noise.
        ("motion", np.float32, 2),
        # For how many frames the brightest new light lasts.
        ("duration", np.uint8, 2),
        # How well the frame shows the place of a glow, and of a channel.
        ("clarity", np.float32, 2),
        # The sum of the significant changes in brightness since the frame before.
        ("net_change", np.int64),
        # The sums of the squares of the significant rises and falls, in multiples of the noise.
        ("rise_power", np.int64, 2),
        ("fall_power", np.int64, 2),
        ("peak", PEAK),
        # The rest are measured only if there is enough new light to begin a pulse.
        # The tile with the most new light, as column + i row.
        ("new_light_position", np.complex64, 2),
        # The most new light in each sector of bearing.
        ("new_light_by_sector", np.int16, (2, SECTOR_COUNT)),
        # Whether the new light left the picture featureless, as in a damaged frame.
        ("is_flat", bool),
    ]
)
#: An array of MEASURES, one for each frame.
Measures = NDArray[np.void]


def measure_frames(tiles: Tiles, sectors: Sectors | None = None) -> Measures:
    """Measure every frame of an unbroken recording, from its tiles (time, layer, y, x)."""
    measures = np.zeros(len(tiles), MEASURES)
    measures["new_light_position"] = np.nan
    if len(tiles) < 2:
        return measures
    transient_glow = _measure_layer(tiles, GLOW, measures, sectors)
    transient_line = _measure_layer(tiles, LINE, measures, sectors)
    _join_split_pulses(measures)
    _measure_peaks(transient_glow, measures["peak"])
    if sectors is None or not sectors.is_fisheye:
        measures["peak"]["depth"] = (measures["peak"]["position"].imag + 0.5) / len(transient_glow)
    mean_glow = frame_sum(transient_glow) / transient_glow[..., 0].size
    measures["peak"]["sky_light"] = mean_glow

    # A glow's place is clearest when its peak is far above its mean.
    measures["clarity"][:, GLOW] = measures["peak"]["light"] - mean_glow / 2
    # A channel's place is clearest when its line is much brighter than the glow around it.
    line_over_glow = transient_line - nearby_max(transient_glow, 1) // np.int16(2)
    clear_lines = chain_min(line_over_glow) - _MIN_CLEAR_LINE
    measures["clarity"][:, LINE] = frame_sum_of_squares(clear_lines // LEVEL, threshold=1)
    return measures


def _measure_peaks(transient: Layer, peaks: NDArray[np.void]) -> None:
    """Fill in the brightness, the centre and the radius of each frame's brightest light."""
    peaks["light"] = frame_max(transient)
    threshold = (_PEAK_SHARE * peaks["light"]).astype(np.int16)
    weights = np.maximum(transient, threshold) - threshold
    centres = []
    variance = np.zeros(len(peaks))
    for axis in 0, 1:  # the sum over rows gives the column, and then the reverse
        profile = weights.sum(axis=axis, dtype=np.int32)
        indices = np.arange(len(profile))[:, None]
        total = profile.sum(axis=0).clip(min=1)
        centre = (indices * profile).sum(axis=0) / total
        variance += (indices**2 * profile).sum(axis=0) / total - centre**2
        centres.append(centre)
    column, row = centres
    peaks["position"] = column + 1j * row
    peaks["radius"] = np.sqrt(variance.clip(min=0))


def _join_split_pulses(measures: Measures) -> None:
    """Lengthen a pulse if the next frame also has wide new light.

    A rolling shutter records one pulse in the bottom of one frame and the top of the next.
    """
    wide_light = measures["new_light"][:, SHAPES.index(_WIDEST_SHAPE)]
    threshold = np.maximum(MIN_FADED_SHARE * wide_light[:-1], _WIDEST_SHAPE.min_rise)
    continues = wide_light[1:] > threshold
    duration = measures["duration"][:, GLOW]
    joined_duration = np.where(continues, 1 + duration[1:], 0)
    duration[:-1] = np.maximum(duration[:-1], joined_duration)


def _measure_layer(tiles: Tiles, layer: int, measures: Measures, sectors: Sectors | None) -> Layer:
    """Fill in one layer's part of `measures`, and give its transient light (y, x, time).

    Transient light is how far a tile is above its lowest value in the frames that follow.
    """
    brightness = np.ascontiguousarray(tiles[:, layer])
    # The first and last frames have only one neighbour, which is used for both sides.
    previous = np.concatenate([brightness[1:2], brightness[:-1]])
    end_padding = brightness[-2:-1].repeat(MAX_PULSE_FRAMES, axis=0)
    following = np.concatenate([brightness[1:], end_padding])

    transient = time_last(brightness - rolling(np.minimum, following, MAX_PULSE_FRAMES))
    change = time_last(brightness - previous)
    absolute_change = np.abs(change)
    transient_rise = np.minimum(change, transient)
    fall = (absolute_change - change) // np.int16(2)  # 0 wherever the tile brightened
    inverse_noise = _inverse_noise(absolute_change, layer)

    unmatched_rise = transient_rise - nearby_max(fall, 1)
    new_light = unmatched_rise * inverse_noise
    scaled_change = change * inverse_noise
    scaled_fall = fall * inverse_noise

    # Sums of integers are the same however the frames are cut into pieces.
    whole_change = scaled_change.astype(np.int16)
    measures["rise_power"][:, layer] = frame_sum_of_squares(whole_change, _SIGNIFICANT_CHANGE)
    measures["fall_power"][:, layer] = frame_sum_of_squares(-whole_change, _SIGNIFICANT_CHANGE)
    if layer == GLOW:
        is_significant = np.abs(whole_change) >= _SIGNIFICANT_CHANGE
        measures["net_change"] = frame_sum(change * is_significant)
    else:
        scaled_change = chain_min(scaled_change)
        scaled_fall = chain_min(scaled_fall)
    matched_rise = np.minimum(scaled_change, nearby_max(scaled_fall, _MOTION_RADIUS))
    measures["motion"][:, layer] = frame_max(matched_rise)

    smallest_groups = _measure_shapes(new_light, layer, measures)
    onsets = possible_onsets(smallest_groups, _MIN_RISE)
    measures["duration"][:, layer] = 1
    if len(onsets.time) == 0:
        return transient

    pulses = follow_pulses(onsets, brightness, following, transient_rise, inverse_noise)
    measures["duration"][onsets.time, layer] = np.where(pulses.is_step, 1, pulses.durations)
    shapes_of_layer = [index for index, shape in enumerate(SHAPES) if shape.layer == layer]
    step_times = onsets.time[pulses.is_step]
    measures["new_light"][step_times[:, None], shapes_of_layer] = 0
    measures["new_light_position"][onsets.time, layer] = onsets.x + 1j * onsets.y
    time = np.flatnonzero(beats_own_motion(layer, measures))
    if len(time) == 0:
        return transient

    rise = np.maximum(unmatched_rise.take(time, axis=-1), 0)
    if layer == GLOW:
        measures["is_flat"][time] = _is_flat(time_last(brightness[time]), rise)
    if sectors is not None:
        measures["new_light_by_sector"][time, layer] = _max_by_sector(rise, layer, sectors)
    return transient


def beats_own_motion(layer: int, measures: Measures, share: float = 1) -> Layer:
    """Mark the frames that would begin a pulse if the frames around them were still.

    With a `share` under 1, only that much of the usual new light is needed.
    """
    passes = np.zeros(len(measures), bool)
    for shape, new_light in zip(SHAPES, measures["new_light"].T, strict=True):
        if shape.layer == layer:
            from_motion = shape.min_rise_over_motion * measures["motion"][:, layer]
            passes |= new_light >= share * np.maximum(from_motion, shape.min_rise)
    return passes


def _is_flat(brightness: Layer, rise: Layer) -> Layer:
    """Say of each frame whether most of its rise is in tiles that equal the tile beside them."""
    is_equal = np.abs(np.diff(brightness, axis=1)) < _FLAT_DIFFERENCE
    return frame_sum(rise[:, 1:] * is_equal) > _FLAT_SHARE * frame_sum(rise[:, 1:])


def _max_by_sector(rise: Layer, layer: int, sectors: Sectors) -> Layer:
    """Give the rise (time, sector) of the brightest small shape in each sector."""
    if layer == GLOW:
        shapes = np.zeros_like(rise)
        shapes[:-1, :-1] = square_min(rise)
    else:
        shapes = chain_min(rise)
    by_tile = shapes.reshape(-1, rise.shape[-1])
    return np.stack([by_tile[tiles].max(axis=0, initial=0) for tiles in sectors.has_tile], axis=1)


def _measure_shapes(new_light: Layer, layer: int, measures: Measures) -> Layer:
    """Fill in the new light of a layer's shapes, and give that of its smallest at every tile."""
    smallest_groups = square_min(new_light) if layer == GLOW else chain_min(new_light)
    groups = smallest_groups
    side = 2
    for index, shape in enumerate(SHAPES):
        if shape.layer != layer:
            continue
        while shape.side is not None and side < shape.side:
            groups = square_min(groups)  # the squares that are one tile larger
            side += 1
        measures["new_light"][:, index] = frame_max(groups)
    return smallest_groups


def _inverse_noise(absolute_change: Layer, layer: int) -> Layer:
    """Give 1 over each tile's noise at each frame."""
    if layer == LINE:
        # A drifting line, such as a contrail, will soon enter the tiles beside it.
        from_neighbours = nearby_max(absolute_change, 1) // np.int16(_NEIGHBOUR_NOISE_DIVISOR)
        absolute_change = np.maximum(absolute_change, from_neighbours)
    noise = _calmest_mean_change(absolute_change)
    noise += np.float32(_NOISE_FLOOR[layer])
    return np.asarray(np.divide(1, noise, out=noise))


def _calmest_mean_change(absolute_change: Layer) -> Layer:
    """Give each tile's mean change in the calmest window nearby, which a flash does not raise."""
    height, width, frame_count = absolute_change.shape
    window = _NOISE_WINDOW if frame_count > FRAMES_BEFORE else frame_count // 4
    if window == 0:
        return np.zeros(absolute_change.shape, np.float32)

    max_summable = np.iinfo(np.int16).max // _NOISE_WINDOW
    by_tile = cv2.min(absolute_change.reshape(-1, frame_count), max_summable)
    by_frame = cv2.transpose(by_tile)
    padded_frames = np.pad(np.arange(frame_count), window // 2 + _NOISE_SEARCH, mode="reflect")
    sums = rolling(np.add, by_frame[padded_frames], window)
    calmest = rolling(np.minimum, sums, 2 * _NOISE_SEARCH + 1)
    calmest = calmest[:frame_count].reshape(frame_count, height, width)
    return time_last(calmest) * np.float32(1 / window)
