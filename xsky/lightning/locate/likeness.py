"""Stricter tests of a traced line, for when its timing does not show that it is lightning.

Between two stills, traffic, clouds and shadows all change, and many of them leave new thin lines.
The thresholds were chosen on the real stills of docs/accuracy/lightning.md, and on channels that
were drawn in them. Lengths are shares of the picture's span.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Pixels
from xsky.lightning.detect.view import View
from xsky.lightning.locate.channel import Line, max_channel_width, nearby_max, thin_lines

_MAX_WIDTH_OVER_LENGTH = 0.15
_MAX_SHIFT = 5  # pixels; the side of a square in which a line may move between stills
# Both are shares of the line's own contrast.
_MAX_CONTRAST_IN_NEIGHBOURS = 0.35
_MAX_CLUTTER = 0.25
_CLUTTER_PERCENTILE = 90
_STEEP_SLOPE = 0.75  # height over width
_DOUBTFUL_MIN_LENGTH = 0.1
_DOUBTFUL_MAX_CLUTTER = 0.1

# Little but lightning is steep, long and crooked. It may then cross a noisy sky, or strike a mast.
_TYPICAL_MIN_LENGTH = 0.25
_TYPICAL_MAX_CONTRAST_IN_NEIGHBOURS = 0.5
_TYPICAL_MAX_CLUTTER = 0.4

# Roads, horizons and layers of cloud are level, so more is asked of a level line.
_LEVEL_MIN_LENGTH = 0.15
_LEVEL_MAX_CLUTTER = 0.1
_LEVEL_MIN_CONTRAST = 30  # levels
_LEVEL_MIN_PERCENTILE = 90  # of the sky's brightness

_CROOKED_MIN_LENGTH = 0.1
_CROOKED_MIN_WIDTHS = 3  # how far it strays from a straight line


class Offsets(NamedTuple):
    """The positions of a line's pixels, along the horizon and towards it, in pixels."""

    across: Floats
    down: Floats


def across_and_down(line: Line, view: View) -> Offsets:
    """Give a line's pixels in directions that suit the lens."""
    x = view.x[line.columns].astype(float)
    y = view.y[line.rows].astype(float)
    if not view.fisheye:
        return Offsets(x, y)
    # In a fisheye, "down" is away from the centre and "across" is around it. As complex numbers,
    # one division gives each pixel's angle from the middle.
    centre_x, centre_y = view.fisheye.centre
    offsets = (x - centre_x) + 1j * (y - centre_y)
    middle = np.average(offsets, weights=line.contrasts)
    down = np.abs(offsets)
    return Offsets(np.angle(offsets / middle) * down.mean(), down)


def is_channel_in_still(line: Line, lit: Pixels, neighbours: Sequence[Pixels], view: View) -> bool:
    """Say whether a line is fine, stands alone in the sky, and is in no neighbouring still."""
    if line.area > _MAX_WIDTH_OVER_LENGTH * line.length**2:
        return False
    width = max_channel_width(view)
    box = line.box(margin=2 * width)
    contrasts = thin_lines(lit[box], width)
    contrast = line.mean(line.values_in(contrasts, box))
    across, down = across_and_down(line, view)
    is_steep = np.ptp(down) > _STEEP_SLOPE * np.ptp(across)
    is_typical = (
        is_steep and line.length >= _TYPICAL_MIN_LENGTH * view.span and is_crooked(line, view)
    )
    max_share = _TYPICAL_MAX_CONTRAST_IN_NEIGHBOURS if is_typical else _MAX_CONTRAST_IN_NEIGHBOURS
    for neighbour in neighbours:
        nearby = nearby_max(thin_lines(neighbour[box], width), _MAX_SHIFT)
        if line.mean(line.values_in(nearby, box)) > max_share * contrast:
            return False

    clutter = _clutter(line, contrasts, box, width)
    if is_steep:
        # With a neighbour missing, or part of the sky hidden, a piece of a longer line may pass.
        if len(neighbours) < 2 or view.sectors:
            is_long = line.length >= _DOUBTFUL_MIN_LENGTH * view.span
            return is_long and clutter <= _DOUBTFUL_MAX_CLUTTER * contrast
        max_clutter = _TYPICAL_MAX_CLUTTER if is_typical else _MAX_CLUTTER
        return clutter <= max_clutter * contrast
    if not is_crooked(line, view):
        return False
    sky_levels = view.subsample(lit)[view.subsample(view.sky) > 0]
    bright_sky = np.percentile(sky_levels, _LEVEL_MIN_PERCENTILE)
    is_long = line.length >= _LEVEL_MIN_LENGTH * view.span
    is_alone = clutter <= _LEVEL_MAX_CLUTTER * contrast
    outshines_sky = line.mean(lit[line.rows, line.columns]) >= bright_sky
    return bool(is_long and is_alone and outshines_sky and contrast >= _LEVEL_MIN_CONTRAST)


def is_crooked(line: Line, view: View) -> bool:
    """Say whether a line is long and strays far from straight, as a meteor's trail never does."""
    if line.length < _CROOKED_MIN_LENGTH * view.span:
        return False
    covariance = np.cov([line.rows, line.columns], aweights=line.contrasts)
    # A band of even brightness has a variance, across it, of its width squared over 12.
    band_width = np.sqrt(12 * max(np.linalg.eigvalsh(covariance)[0], 0))
    return bool(band_width > _CROOKED_MIN_WIDTHS * line.area / line.length)


def _clutter(line: Line, contrasts: NDArray[Any], box: tuple[slice, slice], width: int) -> float:
    """Give the contrast of the other fine detail beside a line."""
    rows, columns = box
    on_line = np.zeros_like(contrasts)
    on_line[line.rows - rows.start, line.columns - columns.start] = 1
    is_beside = nearby_max(on_line, 3 * width) > nearby_max(on_line, _MAX_SHIFT)
    if not is_beside.any():
        return 0.0
    return float(np.percentile(contrasts[is_beside], _CLUTTER_PERCENTILE))
