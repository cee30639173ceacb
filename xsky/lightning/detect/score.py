"""Scoring each frame: its new light, as a multiple of the least that would begin a pulse.

The more motion there is in a frame and the frames around it, the more new light is needed.
The thresholds were chosen by trial on the real clips of docs/accuracy/lightning.md.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from xsky.core.types import Floats
from xsky.lightning.detect.measure import SHAPES, Measures
from xsky.lightning.detect.tiles import LINE
from xsky.lightning.detect.tracks import TRAVEL, find_travelling_point

#: How many frames' measures to each side of a frame its score depends on.
FRAMES_AROUND = 48

# Percentiles of the motion in the frames around. The worst is under 100, so that a flash's own
# flicker does not count against it.
_USUAL_MOTION = 50
_WORST_MOTION = 96
# Times the motion that a line needs if it lasts over one frame. A stroke is mostly over within a
# frame, while water that runs down the lens is not.
_LASTING_LINE_OVER_MOTION = 6.0

#: One frame's scores, with a value for each layer. A flash needs one pulse whose ``alone`` score
#: is at least 1. Its other pulses need only the easier ``in_flash`` score. ``travel`` describes
#: the travelling point that a pulse's light comes from.
SCORES = np.dtype([("alone", np.float32, 2), ("in_flash", np.float32, 2), ("travel", TRAVEL)])


def score_frames(measures: Measures) -> NDArray[np.void]:
    """Give the SCORES of every frame of an unbroken recording. A pulse begins at 1 or more."""
    scores = np.zeros(len(measures), SCORES)
    if len(measures) == 0:
        return scores

    @cache
    def motion_around(layer: int, percentile: int) -> Floats:
        padded = np.pad(measures["motion"][:, layer], FRAMES_AROUND, mode="reflect")
        filtered: Floats = ndimage.percentile_filter(padded, percentile, 2 * FRAMES_AROUND + 1)
        return filtered[FRAMES_AROUND:-FRAMES_AROUND]

    for shape, new_light in zip(SHAPES, measures["new_light"].T, strict=True):
        frame_motion = measures["motion"][:, shape.layer]
        motion_factor = np.full(len(measures), shape.min_rise_over_motion, np.float32)
        percentiles = {"alone": _USUAL_MOTION, "in_flash": _USUAL_MOTION}
        if shape.is_compact:
            percentiles["alone"] = _WORST_MOTION
            # An object that flies into view shows no motion until the frame after.
            next_motion = np.append(frame_motion[1:], np.float32(0))
            frame_motion = np.maximum(frame_motion, next_motion)
        if shape.layer == LINE:
            percentiles["in_flash"] = _WORST_MOTION
            motion_factor[measures["duration"][:, LINE] > 1] = _LASTING_LINE_OVER_MOTION

        for name, percentile in percentiles.items():
            motion = np.maximum(frame_motion, motion_around(shape.layer, percentile))
            threshold = np.maximum(motion_factor * motion, shape.min_rise)
            best_so_far = scores[name][:, shape.layer]
            scores[name][:, shape.layer] = np.maximum(best_so_far, new_light / threshold)

    for onset in np.flatnonzero(scores["alone"].max(axis=1) >= 1).tolist():
        start = max(onset - FRAMES_AROUND, 0)
        around = measures[start : onset + FRAMES_AROUND + 1]
        last = onset + int(measures["duration"][onset].max()) - 1
        scores["travel"][onset] = find_travelling_point(around, onset - start, last - start)
    return scores
