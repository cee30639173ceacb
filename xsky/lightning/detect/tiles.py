"""Reducing a frame to a few kilobytes of tiles. This is the only work done on every frame's pixels.

The thresholds here were chosen by trial, on real clips and simulated flashes.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.camera.lens import Fisheye
from xsky.camera.source import Frame
from xsky.core.types import Floats, Indices, Pixels
from xsky.lightning.detect.view import SECTOR_COUNT, View

#: A tile's value for one grey level. Tiles are integers, so that later sums are exact.
LEVEL = 32
#: The two layers of a frame's tiles: mean brightness, and the contrast of the brightest thin line.
GLOW = 0
LINE = 1

#: An array (layer, y, x) for one frame, or (time, layer, y, x) for several.
Tiles = NDArray[np.int16]

_TILES_PER_FRAME = 1000
_MIN_TILE_SIDE = 4  # pixels
_MIN_TILES_EACH_WAY = 4  # the side of the largest shape that the screen looks for
_ROW_SPACING = 16  # pixels, roughly, between the rows that are read
_MIN_ROWS_PER_TILE = 2
_MIN_CHANNEL_WIDTH = 3  # pixels, after a lens and an encoder have blurred it
# A pixel is compared with those this far to each side of it, to see whether it is on a line.
_SIDE_OFFSETS_PER_TILE = 8
_MIN_SIDE_OFFSET = 4  # pixels
_CHANNEL_RADIUS = 0.8  # share of a fisheye's radius at which channels are expected
_SECTOR_SAMPLES = 4 * SECTOR_COUNT  # pixels each way that show which tiles a sector touches


class Sectors(NamedTuple):
    """Which tiles lie in each sector of bearing."""

    #: An array (sector, tile) of flags, with the tiles in the order of a flattened (y, x).
    has_tile: NDArray[np.bool_]
    is_fisheye: bool


class Tiler:
    """Gives each tile of the sky its mean brightness, and the contrast of its brightest thin line.

    A tile is a square of about a thousandth of the frame. For speed, only a few rows of each tile
    are read. That is enough to see a glow, or a channel that crosses the rows.

    Attributes
    ----------
    shape
        The shape (layer, y, x) of one frame's tiles.
    sectors
        The tiles in each sector of bearing.
    """

    def __init__(self, view: View) -> None:
        tile_side = max(view.span / _TILES_PER_FRAME**0.5, _MIN_TILE_SIDE)
        self._side_offset = max(round(tile_side / _SIDE_OFFSETS_PER_TILE), _MIN_SIDE_OFFSET)

        # The tiles cover only the part of the frame that holds sky.
        top, height = _sky_extent(view.sky.any(axis=1), margin=2 * self._side_offset)
        left, width = _sky_extent(view.sky.any(axis=0), margin=2 * self._side_offset)
        self._columns = slice(left, left + width)
        tiles_down = max(round(height / tile_side), _MIN_TILES_EACH_WAY)
        tiles_across = max(round(width / tile_side), _MIN_TILES_EACH_WAY)
        self.shape = (2, tiles_down, tiles_across)
        self.sectors = self._find_sectors(view, top, left, height, width)

        # Evenly spaced rows come first. Any extra rows follow, and are used only to find lines.
        rows_per_tile = max(round(tile_side / _ROW_SPACING), _MIN_ROWS_PER_TILE)
        if view.fisheye:
            rows_per_tile += 1
        self._even_row_count = tiles_down * rows_per_tile
        rows = (2 * np.arange(self._even_row_count) + 1) * height // (2 * self._even_row_count)
        if view.fisheye:
            rows = _with_extra_rows(rows, view.y[top:], view.fisheye, tile_side)
        self._rows = top + rows

        # For each row, the nearest rows that are at least the side offset above and below it.
        order = np.argsort(rows, kind="stable")
        sorted_rows = rows[order]
        above = np.searchsorted(sorted_rows, rows - self._side_offset + 1) - 1
        below = np.searchsorted(sorted_rows, rows + self._side_offset)
        self._row_above = order[above.clip(0, len(rows) - 1)]
        self._row_below = order[below.clip(0, len(rows) - 1)]

        row_edges = np.arange(tiles_down + 1) * height / tiles_down
        column_edges = np.arange(tiles_across + 1) * width / tiles_across
        self._rows_of_tiles = order[_group_between(row_edges, sorted_rows)]
        self._columns_of_tiles = _group_between(column_edges, np.arange(width))
        self._first_columns = self._columns_of_tiles[0]

        sky = view.sky[self._rows, self._columns]
        self._mask = None if sky.all() else sky
        self._left_or_right = np.full_like(sky, 255)  # a buffer that every frame reuses
        # The mean of very few pixels is noisy, so a tile that is under half sky is dimmed.
        pixel_counts = self._sum_by_tile(np.ones_like(sky))
        sky_counts = self._sum_by_tile(sky // 255)
        self._sum_to_mean = (LEVEL / np.maximum(sky_counts, pixel_counts / 2)).astype(np.float32)

    def __call__(self, frame: Frame, out: Tiles) -> None:
        """Write a frame's tiles (layer, y, x) to `out`."""
        grey = cv2.cvtColor(frame.rows(self._rows)[:, self._columns], cv2.COLOR_RGB2GRAY)
        self._tile_rows(grey, out)

    def tile_luma(self, luma: Pixels, out: Tiles) -> None:
        """Write the tiles of a whole grey picture (y, x) to `out`."""
        self._tile_rows(luma[self._rows, self._columns], out)

    def _tile_rows(self, grey: NDArray[Any], out: Tiles) -> None:
        """Tile the rows that are read. `grey` is overwritten."""
        contrast = self._line_contrast(grey)
        if self._mask is not None:
            cv2.min(grey, self._mask, dst=grey)
            cv2.min(contrast, self._mask, dst=contrast)
        out[LINE] = self._max_by_tile(contrast) * np.int16(LEVEL)
        out[GLOW] = self._sum_by_tile(grey) * self._sum_to_mean

    def _find_sectors(self, view: View, top: int, left: int, height: int, width: int) -> Sectors:
        _, tiles_down, tiles_across = self.shape
        shares = (np.arange(_SECTOR_SAMPLES) + 0.5) / _SECTOR_SAMPLES
        tile_rows = (shares * tiles_down).astype(int)
        tile_columns = (shares * tiles_across).astype(int)
        rows = top + (shares * height).astype(int)
        columns = left + (shares * width).astype(int)
        has_tile = np.zeros((SECTOR_COUNT, tiles_down, tiles_across), bool)
        has_tile[view.sector_of(rows, columns), tile_rows[:, None], tile_columns] = True
        return Sectors(has_tile.reshape(SECTOR_COUNT, -1), is_fisheye=view.fisheye is not None)

    def _line_contrast(self, grey: NDArray[Any]) -> NDArray[Any]:
        """Give how far each pixel outshines both its sides: left and right, or above and below."""
        offset = self._side_offset
        left = grey[:, : -2 * offset]
        right = grey[:, 2 * offset :]
        cv2.max(left, right, dst=self._left_or_right[:, offset:-offset])
        above = grey.take(self._row_above, axis=0)
        below = grey.take(self._row_below, axis=0)
        background = cv2.max(above, below)
        cv2.min(background, self._left_or_right, dst=background)
        return cv2.subtract(grey, background, dst=background)

    def _max_by_tile(self, pixels: Pixels) -> NDArray[Any]:
        """Give the highest value in each tile."""
        strips = np.maximum.reduce(pixels.take(self._rows_of_tiles, axis=0))
        # NumPy gathers whole rows much faster than columns.
        transposed = cv2.transpose(strips)
        return np.asarray(np.maximum.reduce(transposed.take(self._columns_of_tiles, axis=0)).T)

    def _sum_by_tile(self, pixels: NDArray[Any]) -> NDArray[np.uint32]:
        """Give the sum over each tile's evenly spaced rows."""
        tiles_down = self.shape[1]
        rows = pixels[: self._even_row_count].reshape(tiles_down, -1, pixels.shape[1])
        strips = np.add.reduce(rows, axis=1, dtype=np.uint16)
        return np.add.reduceat(strips, self._first_columns, axis=1, dtype=np.uint32)


def _with_extra_rows(rows: Indices, y: NDArray[Any], lens: Fisheye, tile_side: float) -> Indices:
    """Append more rows between `rows`, near the middle of a fisheye's picture.

    In a fisheye, channels point at the centre. Near the middle row they are therefore almost
    horizontal, and could lie between two rows unseen. `y` is the camera's number for each row.
    """
    midpoints = (rows[1:] + rows[:-1]) // 2
    distance_from_middle = np.abs(y[midpoints] - lens.centre[1])
    # How far a channel rises while it crosses one tile.
    channel_rise = tile_side * distance_from_middle / (_CHANNEL_RADIUS * lens.radius)
    max_spacing = _MIN_CHANNEL_WIDTH + channel_rise
    part_counts = np.maximum(np.round(np.diff(rows) / max_spacing), 1).astype(int)
    extra_rows = [
        np.linspace(upper, lower, count + 1)[1:-1]
        for upper, lower, count in zip(rows[:-1], rows[1:], part_counts, strict=True)
    ]
    return np.concatenate([rows, *extra_rows]).round().astype(int)


def _sky_extent(has_sky: Any, margin: int) -> tuple[int, int]:
    """Give the start and the length of the rows or columns that hold sky, with a margin.

    The length is at least twice the margin.
    """
    first, last = np.flatnonzero(has_sky)[[0, -1]].tolist()
    start = min(first - margin, len(has_sky) - 2 * margin)
    stop = max(last + 1 + margin, 2 * margin)
    start = max(start, 0)
    stop = min(stop, len(has_sky))
    return start, stop - start


def _group_between(edges: Floats, values: Indices) -> Indices:
    """Give the indices of the sorted `values` between each two edges, one group to a column.

    A group that is shorter than the others repeats its last index.

    Examples
    --------
    >>> _group_between(np.array([0, 3, 5]), np.arange(5)).T
    array([[0, 1, 2],
           [3, 4, 4]])
    """
    cuts = np.searchsorted(values, edges)
    offsets = np.arange(np.diff(cuts).max())[:, None]
    return np.minimum(cuts[:-1] + offsets, cuts[1:] - 1)
