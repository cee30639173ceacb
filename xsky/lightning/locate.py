"""Finding where a flash is, from the whole of a lit frame and an unlit one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.core.lens import wrap
from xsky.core.panorama import Unwrap
from xsky.core.source import Pixels
from xsky.lightning.channel import find_channel
from xsky.lightning.flashes import Pairs
from xsky.lightning.view import View

_GLOW_SPAN = 240  # pixels to which a glow is shrunk
_PANORAMA = 48, 360
_EVEN = 0.65  # a glow fills the sky if three quarters of its columns reach this share of the peak
_THUMBNAIL_SPAN = 240

Values = NDArray[Any]


@dataclass(frozen=True)
class Sighting:
    """What a flash looks like, and where it is. Whatever is not known is NaN."""

    kind: Literal["channel", "glow"]
    #: Which of the flash's pairs of frames this was seen in.
    pair: int = 0
    column: float = np.nan
    row: float = np.nan
    column_min: float = np.nan
    column_max: float = np.nan
    azimuth: float = np.nan
    azimuth_min: float = np.nan
    azimuth_max: float = np.nan
    #: A JPEG, if one was asked for.
    thumbnail: bytes = b""


def locate(
    pairs: Pairs, picture: Callable[[int], Pixels], view: View, *, thumbnail: bool = False
) -> Sighting:
    """Look for a channel in each pair of frames, and failing that a glow in the last.

    `picture` gives the RGB frame at a position.
    """
    for number, (position, unlit_position) in enumerate(pairs):  # noqa: B007
        rgb = picture(position)
        lit = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        unlit = cv2.cvtColor(picture(unlit_position), cv2.COLOR_RGB2GRAY)
        if channel := find_channel(lit, unlit, view):
            sighting = _place_channel(*channel, view)
            break
    else:
        sighting = _place_glow(lit, unlit, view)
    jpeg = _thumbnail(rgb, sighting, view) if thumbnail else b""
    return replace(sighting, pair=number, thumbnail=jpeg)


def _place_channel(rows: Values, columns: Values, weights: Values, view: View) -> Sighting:
    """Place a channel at its lowest end if it descends, and otherwise at its middle."""
    x, y = view.x[columns].astype(float), view.y[rows].astype(float)
    across, down = x, y
    if lens := view.fisheye:
        # Pixels along and towards the horizon, so that a channel's slope means the same.
        offset = (x - lens.centre[0]) + 1j * (y - lens.centre[1])
        down = np.abs(offset)
        across = np.angle(offset / np.average(offset, weights=weights)) * down.mean()
    if np.ptp(down) > 0.5 * np.ptp(across):
        weights = weights * (down >= down.max() - max(0.02 * np.ptp(down), 2))
    else:
        distance = np.abs(across - np.average(across, weights=weights))
        weights = weights * (distance <= distance.min() + 2)
    column, row = np.average(x, weights=weights), np.average(y, weights=weights)
    sighting = Sighting("channel", 0, column, row, x.min(), x.max())
    return _with_azimuths(sighting, x, y, view)


def _place_glow(lit: Values, unlit: Values, view: View) -> Sighting:
    """Place a glow at the peak of the columns' gains in brightness."""
    step = max(round(view.span / _GLOW_SPAN), 1)
    x, y, sky = view.x[::step], view.y[::step], view.sky[::step, ::step] > 0
    gain = lit[::step, ::step] - unlit[::step, ::step].astype(np.float32)
    # Where the sensor is full, as it is around the sun, the gain is more than it shows.
    full = (lit[::step, ::step] >= 250) & sky
    gain[full] = np.maximum(gain[full], np.median(gain[sky]) if full.any() else 0)
    gain, seen = gain * sky, sky.astype(np.float32)
    if lens := view.fisheye:
        unwrap = Unwrap.of(lens, x, y, _PANORAMA)
        gain, seen = unwrap(gain), unwrap(seen)

    def smooth(profile: Values) -> Values:
        reach = max(len(profile) // 60, 1)
        padded = np.pad(profile, reach, mode="wrap" if lens else "constant")
        return np.convolve(padded, np.bartlett(2 * reach + 3)[1:-1], mode="valid")

    # A mean over the sky in each column, as masks leave some columns shorter than others.
    heights = smooth(seen.sum(axis=0))
    profile = smooth(gain.sum(axis=0)) / np.maximum(heights, heights.max() / 2)
    floor, peak = np.percentile(profile[heights >= heights.max() / 2], 25), int(profile.argmax())
    if floor >= _EVEN * profile[peak] or profile[peak] <= 0:
        return Sighting("glow")

    # Counting columns from the dimmest one keeps a glow across north in one piece.
    shift = int(profile.argmin()) if lens else 0
    share = (np.roll(profile, -shift) - floor) / (profile[peak] - floor)
    lobes = np.cumsum(share < 0.7)
    top = np.flatnonzero((lobes == lobes[(peak - shift) % len(share)]) & (share >= 0.7))
    middle = np.average(top, weights=share[top] - 0.69)
    first, last = np.flatnonzero(share >= 0.5)[[0, -1]]
    level = int(gain[:, (top + shift) % len(share)].sum(axis=1).argmax())
    if lens:
        azimuth, low, high = wrap(np.array([middle, first, last]) + shift)
        column, row = map(float, lens.pixel(azimuth, unwrap.elevation[level]))
        return Sighting("glow", 0, column, row, azimuth=azimuth, azimuth_min=low, azimuth_max=high)
    ends = np.sort(x[[first, last]]).astype(float)
    column = float(np.interp(middle, np.arange(len(x)), x))
    sighting = Sighting("glow", 0, column, float(y[level]), ends[0], ends[1])
    return _with_azimuths(sighting, ends, np.full(2, sighting.row), view)


def _with_azimuths(sighting: Sighting, x: Values, y: Values, view: View) -> Sighting:
    """Add the azimuth of a sighting's place, and the range of the pixels `x`, `y` around it."""
    if (lens := view.camera.lens) is None:
        return sighting
    azimuth = float(lens.direction(sighting.column, sighting.row, view.camera.size)[0])
    turns = (lens.direction(x, y, view.camera.size)[0] - azimuth + 180) % 360 - 180
    low, high = wrap(azimuth + np.array([min(turns.min(), 0), max(turns.max(), 0)]))
    return replace(sighting, azimuth=azimuth, azimuth_min=low, azimuth_max=high)


def _thumbnail(rgb: Pixels, sighting: Sighting, view: View) -> bytes:
    """Shrink a frame, and ring the flash's place in it."""
    small: Values = rgb
    while np.sqrt(small.size / 3) > 1.5 * _THUMBNAIL_SPAN:  # halving is OpenCV's quick case
        even = small[: len(small) // 2 * 2, : small.shape[1] // 2 * 2]
        small = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    small = cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
    if np.isfinite(sighting.column):
        index = np.abs(view.x - sighting.column).argmin(), np.abs(view.y - sighting.row).argmin()
        column, row = (round(at * len(small) / len(rgb)) for at in index)
        cv2.circle(small, (column, row), 9, (74, 213, 255), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
