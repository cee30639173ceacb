"""Finding what may be the sun in a picture, and saying how well each place is known.

A clear sun is a round, white patch. Behind thin cloud it is an aureole: a broad glow, in which a
small disc may show. Some sensors turn the middle of the sun black.

Points are complex numbers, column + i row. A picture's span is the square root of its area.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.camera.calibration.pictures import shrink
from xsky.core.types import Pixels

# The thresholds here are rules of thumb. recipes/calibration_study.py measures the accuracy that
# they give, on real and simulated frames. Levels run from 0 to 255.

# White patches
_PATCH_SPAN = 1000  # pixels to which a picture is shrunk
_MIN_SATURATED_LEVEL = 225  # the lowest level at which a sensor is full; in video it is 235
_SATURATION_TOLERANCE = 4  # levels below the peak that still count as white
_MIN_DISC_RADIUS = 1.4  # pixels
_MAX_DISC_RADIUS = 0.16  # of the span
_MAX_AREA_RATIO = 2.0  # a disc's area over its inscribed circle's; it is 1.6 at the horizon
_MAX_PATCHES = 12  # the largest white patches of a frame that are examined
_MAX_DISCS = 3  # in a frame
_CORE_DEPTH = 0.85  # of the radius: how far inside the outline a disc's core begins
_MIN_CORE_RADIUS = 1.5  # pixels
_ROUND_ERROR = 0.03  # of the radius: the standard error of a round patch's middle
_IRREGULAR_ERROR = 0.15  # of the radius, for each unit by which the area ratio exceeds the usual
_VEILED_ERROR = 0.15  # of the radius, in a grey sky, where uneven cloud shapes the patch
_MIN_GREY_RATIO = 0.75  # a grey sky's darkest band over its brightest; a blue sky has less
_COLOUR_STRIDE = 16  # pixels between those whose colour is looked at
_USUAL_AREA_RATIO = 1.3

# Aureoles
_AUREOLE_SPAN = 250  # pixels to which a picture is shrunk
_CAPTION_SIZE = 7  # pixels; a median of this size removes captions and lamps
_AUREOLE_BLUR = 2.0  # pixels
_MIN_AUREOLE_CONTRAST = 15  # levels above the sky's median
_MIN_SKY_LEVEL = 0.25  # of the peak; what is darker is ground, or a fisheye's border
_AUREOLE_TOP = 0.2  # the share of that contrast within which the sky counts as the aureole's top
_AUREOLE_ERROR = 0.25  # of the top's radius; uneven cloud moves it this much
_CLOUD_ERROR = 0.6  # of the aureole's error: how far its brightest cloud may lie from the sun
_MAX_AUREOLE_RADIUS = 0.25  # of the span

# Spots within an aureole
_SPOT_SPAN = 1500  # pixels to which a picture is shrunk
_SPOT_RADII = (0.001, 0.0016, 0.0025, 0.004, 0.0065)  # of the span
_SPOT_MARGIN = 0.04  # of the span: how far outside the aureole's top a spot is looked for
_MIN_SPOT_RADIUS = 0.8  # pixels
_RING_RADIUS = 2.5  # of the spot's radius: where its surroundings are sampled
_RING_POINTS = 8
_MIN_BRIGHT_CONTRAST = 8  # levels by which a bright spot exceeds all its surroundings
_MIN_CLEAR_CONTRAST = 16  # levels; a fainter spot may be a lump of cloud
_MIN_DARK_CONTRAST = 20  # levels by which a dark spot lies below all its surroundings
_SPOT_TOLERANCE = 12  # levels by which a bright spot, or a dark one's ring, may lie below the peak
_SPOT_ERROR = 0.3  # of its radius


class Disc(NamedTuple):
    """A place where the sun may be."""

    #: As fractions of the picture's width and height.
    middle: complex
    #: The standard error of `middle` along each axis, as a fraction of the picture's width.
    error: float


class _Patch(NamedTuple):
    """A connected area of a picture, measured in pixels."""

    middle: complex
    #: The radius of the largest circle within it.
    radius: float
    #: Its area over that circle's.
    area_ratio: float
    #: Whether it touches the picture's edge or a mask, so that its middle is unknown.
    is_cut: bool

    @property
    def shape_error(self) -> float:
        """The standard error that its shape gives to its middle."""
        irregularity = max(self.area_ratio - _USUAL_AREA_RATIO, 0)
        return self.radius * (_ROUND_ERROR + _IRREGULAR_ERROR * irregularity)


class _Aureole(NamedTuple):
    """The sky's brightest broad glow."""

    disc: Disc
    #: Marks its brightest part, in a shrunk picture.
    top: Pixels
    #: Whether its top is small enough, and far enough from any edge, to have a known middle.
    is_whole: bool


def find_discs(rgb: Pixels, sky: NDArray[np.bool_]) -> list[Disc]:
    """Give the places in a picture that may be the sun. `sky` marks the pixels to look at."""
    is_veiled = _is_grey(rgb)
    discs = _white_discs(*_whiteness(rgb, sky, _PATCH_SPAN), is_veiled=is_veiled)
    aureole = _find_aureole(*_whiteness(rgb, sky, _AUREOLE_SPAN))
    if aureole is None:
        return discs
    # In a veil, a white patch or a faint spot may be only the brightest cloud near the sun.
    cloud_error = _CLOUD_ERROR * aureole.disc.error
    if is_veiled:
        discs = [_widened(disc, aureole, cloud_error) for disc in discs]
    if aureole.is_whole:
        discs.append(aureole.disc)
    whiteness, _ = _whiteness(rgb, sky, _SPOT_SPAN)
    return [*discs, *_spots(whiteness, aureole.top, cloud_error)]


def _widened(disc: Disc, aureole: _Aureole, cloud_error: float) -> Disc:
    """Raise the error of a white patch in a veil.

    A patch within the aureole's top may be the sun, or a lit cloud beside it. So it is trusted no
    further than it agrees with the aureole's middle.
    """
    height, width = aureole.top.shape
    is_within = aureole.top[int(disc.middle.imag * height), int(disc.middle.real * width)]
    offset = disc.middle - aureole.disc.middle
    distance = np.hypot(offset.real, offset.imag * height / width)
    disagreement = float(distance) if is_within else 0
    return disc._replace(error=max(disc.error, cloud_error, disagreement))


def _whiteness(
    rgb: Pixels, sky: NDArray[np.bool_], span: float
) -> tuple[Pixels, NDArray[np.bool_]]:
    """Shrink a picture and its mask. Each pixel's darkest band is high only where it is white."""
    small = shrink(rgb, span)
    height, width = small.shape[:2]
    sky_bytes = cv2.resize(sky.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    darkest_band = np.minimum(np.minimum(small[..., 0], small[..., 1]), small[..., 2])
    return darkest_band * sky_bytes, sky_bytes.view(bool)


def _is_grey(rgb: Pixels) -> bool:
    """Say whether the brighter half of a picture, which is sky, is mostly grey."""
    pixels = rgb[::_COLOUR_STRIDE, ::_COLOUR_STRIDE].reshape(-1, 3)
    brightest_band = pixels.max(axis=1)
    sky = pixels[brightest_band >= np.median(brightest_band)]
    return bool(np.median(sky.min(axis=1) / np.maximum(sky.max(axis=1), 1)) > _MIN_GREY_RATIO)


def _as_disc(middle: complex, error: float, shape: tuple[int, ...]) -> Disc:
    height, width = shape
    return Disc(complex(middle.real / width, middle.imag / height), float(error / width))


def _white_discs(whiteness: Pixels, sky: NDArray[np.bool_], *, is_veiled: bool) -> list[Disc]:
    """Find the largest patches that are round, whole, and fill the sensor."""
    whiteness = np.asarray(cv2.medianBlur(whiteness, 3))
    peak = int(whiteness.max())
    if peak < _MIN_SATURATED_LEVEL:
        return []
    hidden = np.pad(~sky, 1, constant_values=True)
    max_radius = _MAX_DISC_RADIUS * np.sqrt(sky.size)
    discs = []
    for outline in _outlines(whiteness >= peak - _SATURATION_TOLERANCE)[:_MAX_PATCHES]:
        patch = _measure(outline, hidden)
        is_round = patch.area_ratio <= _MAX_AREA_RATIO
        if is_round and not patch.is_cut and _MIN_DISC_RADIUS <= patch.radius <= max_radius:
            error = np.hypot(patch.shape_error, _VEILED_ERROR * patch.radius if is_veiled else 0)
            discs.append(_as_disc(patch.middle, error, sky.shape))
    # The smaller patches in a veil are bright cloud.
    return discs[: 1 if is_veiled else _MAX_DISCS]


def _outlines(is_inside: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """Give the outlines of a mask's areas, the largest first. Holes in them are ignored."""
    outlines, _ = cv2.findContours(
        is_inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    return sorted(outlines, key=cv2.contourArea, reverse=True)


def _measure(outline: NDArray[Any], hidden: NDArray[np.bool_]) -> _Patch:
    """Measure a patch. `hidden` marks what is not sky, with a border of one pixel all round."""
    left, top, width, height = cv2.boundingRect(outline)
    patch = np.zeros((height + 2, width + 2), np.uint8)  # also with a border of one pixel
    cv2.drawContours(patch, [outline], 0, (1,), cv2.FILLED, offset=(1 - left, 1 - top))
    depth = cv2.distanceTransform(patch, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last digits vary with the array's place in memory. The squares of the distances
    # are whole numbers, so rounding them makes the result repeatable.
    depth = np.sqrt(np.square(depth, dtype=float).round())
    radius = float(depth.max())

    # Rays of glare and dirt on the dome move the centroid, but hardly move the deepest part.
    core_depth = min(_CORE_DEPTH * radius, max(radius - _MIN_CORE_RADIUS, 0))
    core = np.maximum(depth - core_depth, 0)
    rows, columns = np.indices(core.shape)
    column = np.average(columns, weights=core)
    row = np.average(rows, weights=core)

    grown = cv2.dilate(patch, np.ones((3, 3), np.uint8)).view(bool)
    return _Patch(
        middle=complex(left + column - 0.5, top + row - 0.5),
        radius=radius,
        area_ratio=float(patch.sum() / (np.pi * radius**2)),
        is_cut=bool((grown & hidden[top : top + height + 2, left : left + width + 2]).any()),
    )


def _find_aureole(whiteness: Pixels, sky: NDArray[np.bool_]) -> _Aureole | None:
    """Find the sky's brightest broad glow."""
    smooth = cv2.GaussianBlur(
        cv2.medianBlur(whiteness, _CAPTION_SIZE).astype(np.float32), (0, 0), _AUREOLE_BLUR
    )
    peak = float(smooth.max())
    lit = smooth[smooth > _MIN_SKY_LEVEL * peak]
    contrast = peak - float(np.median(lit)) if lit.size else 0
    if contrast < _MIN_AUREOLE_CONTRAST:
        return None
    outline = _outlines(smooth >= peak - _AUREOLE_TOP * contrast)[0]
    patch = _measure(outline, np.pad(~sky, 1, constant_values=True))
    top = np.zeros(sky.shape, np.uint8)
    cv2.drawContours(top, [outline], 0, (1,), cv2.FILLED)

    is_whole = not patch.is_cut and patch.radius <= _MAX_AUREOLE_RADIUS * np.sqrt(sky.size)
    error = float(np.hypot(_AUREOLE_ERROR * patch.radius, patch.shape_error))
    return _Aureole(_as_disc(patch.middle, error, sky.shape), top, bool(is_whole))


def _spots(whiteness: Pixels, aureole_top: Pixels, faint_error: float) -> Iterator[Disc]:
    """Find the clearest small, round spot of each kind near an aureole's top: dark, and bright.

    A faint spot gets `faint_error`.
    """
    span = np.sqrt(whiteness.size)
    radii = sorted({max(radius * span, _MIN_SPOT_RADIUS) for radius in _SPOT_RADII})
    # The sun may lie beside the top, where the cloud is thinner.
    margin = round(_SPOT_MARGIN * np.sqrt(aureole_top.size))
    near_top = cv2.dilate(aureole_top, np.ones((2 * margin + 1,) * 2, np.uint8))
    near_top = cv2.resize(near_top, whiteness.shape[::-1], interpolation=cv2.INTER_NEAREST)
    left, top, width, height = cv2.boundingRect(near_top)
    window = whiteness[top : top + height, left : left + width].astype(np.float32)

    # Closing fills a dark middle, which would otherwise hide the bright spot around it.
    closing_size = 2 * round(radii[len(radii) // 2]) + 1
    closed = cv2.morphologyEx(window, cv2.MORPH_CLOSE, np.ones((closing_size,) * 2, np.uint8))
    near_peak = float(cv2.blur(closed, (3, 3)).max()) - _SPOT_TOLERANCE
    dark, bright = [], []
    for radius in radii:
        middle, ring = _middle_and_ring(window, radius)
        darkest = ring.min(axis=0)
        dark.append(np.where(darkest >= near_peak, darkest - middle, 0))
        middle, ring = _middle_and_ring(closed, radius)
        bright.append(np.where(middle >= near_peak, middle - ring.max(axis=0), 0))

    for contrasts, min_contrast in (dark, _MIN_DARK_CONTRAST), (bright, _MIN_BRIGHT_CONTRAST):
        best = int(np.argmax([contrast.max() for contrast in contrasts]))
        if contrasts[best].max() >= min_contrast:
            place = complex(left, top) + _peak_middle(contrasts[best], radii[best])
            spot = _as_disc(place, _SPOT_ERROR * radii[best], whiteness.shape)
            is_faint = contrasts[best].max() < _MIN_CLEAR_CONTRAST
            yield spot._replace(error=max(spot.error, faint_error)) if is_faint else spot


def _middle_and_ring(window: NDArray[Any], radius: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give the level around each pixel, and the levels (point, y, x) on a ring outside that."""
    middle = cv2.GaussianBlur(window, (0, 0), radius / 2)
    height, width = window.shape
    reach = round(_RING_RADIUS * radius)
    padded = np.pad(middle, reach, mode="edge")
    ring = []
    for angle in np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False):
        top = reach + round(reach * np.sin(angle))
        left = reach + round(reach * np.cos(angle))
        ring.append(padded[top : top + height, left : left + width])
    return middle, np.stack(ring)


def _peak_middle(contrast: NDArray[Any], radius: float) -> complex:
    """Give the middle of the highest peak, in pixels from the window's corner."""
    peak_row, peak_column = np.unravel_index(contrast.argmax(), contrast.shape)
    rows, columns = np.nonzero(contrast >= contrast.max() / 2)
    is_near = np.hypot(rows - peak_row, columns - peak_column) <= _RING_RADIUS * radius
    rows, columns = rows[is_near], columns[is_near]
    return complex(np.average(columns + 1j * rows, weights=contrast[rows, columns])) + 0.5 + 0.5j
