"""Describing how a candidate's light changed with time."""

from typing import NamedTuple

import numpy as np

from xsky.lightning.detect.measure import Measures
from xsky.lightning.detect.tiles import GLOW, LINE


class LightCurve(NamedTuple):
    """How a candidate's light came and went."""

    #: From the first lit frame to the last.
    seconds: float
    pulse_count: int
    #: The largest share of its light that came in one frame.
    fastest_rise: float
    #: The largest share of its light that went in one frame.
    fastest_fall: float
    #: The share of the largest rise that was gone one frame later.
    immediate_fade: float
    #: The share of the rises that came with as large a fall elsewhere, as in motion.
    moved_fraction: float
    #: The same, for thin lines.
    moved_line_fraction: float
    #: The transient light in the frame after it, as a share of that in its brightest frame.
    light_remaining: float
    #: Whether its strongest pulse came from a travelling point.
    travels: bool = False
    #: That point's speed, in tiles per second.
    point_speed: float = 0
    #: Whether that point moves as a vehicle does: level, and low in the picture.
    is_point_on_ground: bool = False


def describe_light_curve(measures: Measures, seconds: float, pulse_count: int) -> LightCurve:
    """Describe a candidate, from its first lit frame to the frame after its last."""
    changes = measures["net_change"]
    largest_rise = max(changes.max(), 1)
    peak_light = max(np.cumsum(changes).max(), largest_rise)

    immediate_fade = 1.0  # assumed, if the recording ends with the largest rise
    next_frame = changes.argmax() + 1
    if next_frame < len(changes):
        immediate_fade = -changes[next_frame] / largest_rise

    rises = measures["rise_power"]
    matched_rises = np.minimum(rises, measures["fall_power"])
    moved_fractions = matched_rises.sum(axis=0) / rises.sum(axis=0).clip(min=1)

    transient_light = measures["clarity"][:, GLOW]
    return LightCurve(
        seconds=seconds,
        pulse_count=pulse_count,
        fastest_rise=largest_rise / peak_light,
        fastest_fall=-changes.min() / peak_light,
        immediate_fade=immediate_fade,
        moved_fraction=moved_fractions[GLOW],
        moved_line_fraction=moved_fractions[LINE],
        light_remaining=transient_light[-1] / max(transient_light.max(), 1),
    )
