"""Preparing a frame for any method: filling in overlays, and making a grey thumbnail."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.camera import Camera
from xsky.camera.frames import image_of
from xsky.camera.regions import Mask
from xsky.camera.source import Frame
from xsky.core.clock import FLAG
from xsky.core.errors import XskyError
from xsky.core.types import Floats, Indices, Pixels

#: The rows and the columns of a part of a picture.
Window = tuple[slice, slice]

#: The rows and columns of the tiles that measure haze. Distance changes faster down a picture than
#: across it.
TILE_GRID = (16, 12)

_MIN_THUMBNAIL_SIDE = 160  # pixels; a thumbnail's long side has from this many to twice as many
_MIN_FRAME_SIDE = 16  # pixels; two for each tile of the quality tests
_LARGE_FRAME = 1_500_000  # pixels; above this, speed matters enough to skip decoding the colours
_PER_FRAME_COORDS = (FLAG, "source", "source_frame")


class _Fill(NamedTuple):
    """The masked pixels, and the nearest unmasked pixel to each, as (rows, columns) indices."""

    masked: tuple[Indices, ...]
    nearest: tuple[Indices, ...]


@dataclass(frozen=True, eq=False)
class View:
    """The part of a camera's picture that some frames hold, and its overlays.

    A masked pixel takes the value of the nearest unmasked one. So nothing under a mask affects any
    method, and the mask's outline does not look like an edge.
    """

    #: The frames' x and y coordinates, in pixels of the whole camera picture.
    columns: NDArray[Any]
    rows: NDArray[Any]
    masks: tuple[Mask, ...] = ()

    @classmethod
    def of(
        cls, image: xr.DataArray, camera: Camera, described: dict[str, Any] | None = None
    ) -> Self:
        """Give the view of `image`, with the camera's masks and any that are `described`.

        `described` is what `describe` gave when a model was fitted.
        """
        width, height = image.sizes["x"], image.sizes["y"]
        if min(width, height) < _MIN_FRAME_SIDE:
            raise XskyError(
                f"The frames are {width}x{height} pixels, but visibility needs at least "
                f"{_MIN_FRAME_SIDE} each way. Crop or shrink them less."
            )
        masks = [mask for mask in camera.masks if mask.kind == "overlay"]
        if described:
            masks += [Mask(**mask) for mask in described["masks"]]
        distinct_masks = tuple(dict.fromkeys(masks))
        return cls(image["x"].to_numpy(), image["y"].to_numpy(), distinct_masks)

    def describe(self) -> dict[str, Any]:
        """Give what a model file records of the view."""
        corners = self.columns[0], self.rows[0], self.columns[-1], self.rows[-1]
        return {
            "size": [len(self.columns), len(self.rows)],
            "corners": [float(coordinate) for coordinate in corners],
            "masks": [dataclasses.asdict(mask) for mask in self.masks],
        }

    @property
    def factor(self) -> int:
        """The power of two by which a thumbnail is smaller than the frame."""
        long_side = max(len(self.columns), len(self.rows))
        return floor_power_of_two(long_side // _MIN_THUMBNAIL_SIDE)

    def rgb(self, frame: Frame) -> Pixels:
        """Give the whole picture in colour."""
        return self._fill_masks(frame.rgb(), 1)

    def grey(self, frame: Frame, factor: int | None = None) -> Pixels:
        """Give the luma, shrunk by `factor`; by default, the thumbnail."""
        factor = factor or self.factor
        if len(self.columns) * len(self.rows) > _LARGE_FRAME:
            # A JPEG's own luma takes half the time to decode. It differs from the luma of the
            # colours only where a colour is clipped.
            luma = frame.grey()
        else:
            luma = np.asarray(cv2.cvtColor(frame.rgb(), cv2.COLOR_RGB2GRAY))
        return self._fill_masks(shrink(np.asarray(luma), factor), factor)

    def window(self, box: tuple[float, ...], factor: int = 1) -> Window | None:
        """Find a box of camera pixels in frames shrunk by `factor`; None if it is out of view."""
        left, top, right, bottom = box
        rows = np.flatnonzero((top <= self.rows) & (self.rows < bottom))
        columns = np.flatnonzero((left <= self.columns) & (self.columns < right))
        if not self.usable[np.ix_(rows, columns)].any():
            return None
        return _shrunk_slice(rows, factor), _shrunk_slice(columns, factor)

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        """Which pixels (y, x) no overlay covers."""
        coords = xr.Dataset(coords={"x": self.columns, "y": self.rows})
        return Camera(masks=self.masks).usable(coords, ground=True)

    @cached_property
    def _fills(self) -> dict[int, _Fill]:
        """A cache of `_find_fill`, by factor."""
        return {}

    def _fill_masks(self, pixels: Pixels, factor: int) -> Pixels:
        """Replace the masked pixels of a picture that was shrunk by `factor`."""
        if not self.masks:
            return pixels
        if factor not in self._fills:
            self._fills[factor] = self._find_fill(factor)
        fill = self._fills[factor]
        pixels = pixels.copy()
        pixels[fill.masked] = pixels[fill.nearest]
        return pixels

    def _find_fill(self, factor: int) -> _Fill:
        from scipy.ndimage import distance_transform_edt

        # A shrunk pixel is masked if any of the pixels that it averages is.
        masked = ~self.usable
        for axis, length in enumerate(masked.shape):
            masked = np.logical_or.reduceat(masked, np.arange(0, length, factor), axis)
        if masked.all():
            raise XskyError("Overlay masks cover the whole picture. Make them smaller.")
        nearest = distance_transform_edt(masked, return_distances=False, return_indices=True)
        return _Fill(np.nonzero(masked), tuple(nearest[:, masked]))


def in_time_order(ds: xr.Dataset) -> xr.DataArray:
    """Give the frames' image, sorted by time."""
    image = image_of(ds)
    if image["time"].dtype.kind not in "mM":
        raise XskyError("The frames have no times. Open them with xsky.open_camera().")
    # After one frame is selected these are scalars, but the result needs them along time.
    for name in _PER_FRAME_COORDS:
        if name in image.coords and image[name].ndim == 0:
            image = image.assign_coords({name: image[name].variable.set_dims({"time": len(image)})})
    if image.get_index("time").is_monotonic_increasing:
        return image
    return image.sortby("time")


def floor_power_of_two(number: int) -> int:
    """Give the greatest power of two that does not exceed `number`, but at least 1.

    Examples
    --------
    >>> [floor_power_of_two(number) for number in (0, 1, 7, 8)]
    [1, 1, 4, 8]
    """
    power = 1
    while 2 * power <= number:
        power *= 2
    return power


def shrink(grey: Pixels, factor: int) -> Pixels:
    """Give the means of blocks of `factor` pixels a side, a power of two.

    Examples
    --------
    >>> shrink(np.array([[0, 4, 9], [8, 12, 9]], np.uint8), 2)
    array([[6, 9]], dtype=uint8)
    """
    # Halving is by far OpenCV's fastest case, so halve repeatedly.
    for _ in range(int(math.log2(factor))):
        height, width = grey.shape
        if height % 2 or width % 2:
            padded = cv2.copyMakeBorder(grey, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            grey = np.asarray(padded)
        grey = np.asarray(cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return grey


def grey_levels(grey: Pixels, quantiles: tuple[float, ...]) -> Indices:
    """Give quantiles of a picture's grey levels. A histogram is faster than sorting.

    Examples
    --------
    >>> grey_levels(np.array([[7, 0], [9, 200]], np.uint8), (0.5, 1))
    array([  7, 200])
    """
    cumulative = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum(dtype=float)
    pixel_count = cumulative[-1]
    return np.asarray(cumulative.searchsorted(np.multiply(quantiles, pixel_count)))


def tile_means(values: Floats, tiles: tuple[int, int]) -> Floats:
    """Average the last two axes over a grid of `tiles` rows and columns.

    Examples
    --------
    >>> tile_means(np.arange(8.0).reshape(2, 4), (1, 2))
    array([[2.5, 4.5]])
    """
    height, width = values.shape[-2:]
    rows, columns = tiles
    return np.asarray(tile_weights(rows, height) @ values @ tile_weights(columns, width).T)


@lru_cache(maxsize=64)
def tile_weights(tile_count: int, pixel_count: int) -> NDArray[np.float32]:
    """Give each pixel's weight in each tile, along one axis. A pixel on a border is shared."""
    edges = np.linspace(0, pixel_count, tile_count + 1)[:, None]
    fraction_before_edge = np.clip(edges - np.arange(pixel_count), 0, 1)
    fraction_in_tile = np.diff(fraction_before_edge, axis=0)
    return np.asarray(fraction_in_tile * tile_count / pixel_count, np.float32)


def _shrunk_slice(indices: Indices, factor: int) -> slice:
    """Give the shrunk pixels that lie wholly within consecutive `indices`, but at least one."""
    start = math.ceil(indices[0] / factor)
    stop = int(indices[-1] + 1) // factor
    return slice(start, max(stop, start + 1))
