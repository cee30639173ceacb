"""Points in tiles of close neighbours, which is how the compiled loops take them."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Indices
from xsky.gridding.ground import Ground

#: The rows and columns of a tile. They affect only speed.
TILE_ROWS, TILE_COLUMNS = 8, 16
TILE_SIZE = TILE_ROWS * TILE_COLUMNS
TILE_MIDDLE = TILE_SIZE // 2 + TILE_COLUMNS // 2


class Tiles(NamedTuple):
    """The positions of some points, in groups of `TILE_SIZE`."""

    #: (tile, x y z), and the chord from there to the tile's farthest point.
    centres: Floats
    radii: Floats
    #: (tile, x y z, point). Measuring from the centre keeps positions exact enough in float32.
    offsets: Floats
    #: (tile, point): scaled altitude and share of sea. They are empty if only distance counts.
    height: Floats
    sea: Floats


class Stations(NamedTuple):
    """Stations, sorted from south to north."""

    #: Their numbers before they were sorted.
    numbers: Indices
    x: Floats
    y: Floats
    z: Floats
    #: Scaled altitude and share of sea. They are empty if only distance counts.
    height: Floats
    sea: Floats


class Places(NamedTuple):
    """Points at which to analyse. Their `ground`, if that counts, is (tile, point)."""

    tiles: Tiles
    ground: Ground | None

    @classmethod
    def of(cls, north: Floats, east: Floats, tile_count: int, ground: Ground | None) -> Self:
        """Take the `cosine_and_sine` of the latitudes and longitudes, divided into tiles.

        A grid's axis is given only once for each row or column of tiles.
        """
        from xsky.gridding import compiled

        nothing = np.empty((0, TILE_SIZE), np.float32)
        height, sea = (nothing, nothing) if ground is None else (ground.scaled_height, ground.sea)
        return cls(Tiles(*compiled.measure_tiles(north, east, tile_count), height, sea), ground)


def cosine_and_sine(degrees: Floats) -> Floats:
    """Return both along a new first axis."""
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)])


def to_tiles(field: NDArray[Any]) -> NDArray[Any]:
    """Rearrange (..., row, column) as (..., tile, point). Edge tiles repeat their last points.

    Examples
    --------
    >>> field = np.arange(200).reshape(10, 20)
    >>> to_tiles(field)[:, 0]
    array([  0,  16, 160, 176])
    >>> np.array_equal(from_tiles(to_tiles(field), (10, 20)), field)
    True
    """
    rows, columns = field.shape[-2:]
    row_numbers = in_groups(np.arange(rows), TILE_ROWS).repeat(TILE_COLUMNS, axis=1)
    column_numbers = np.tile(in_groups(np.arange(columns), TILE_COLUMNS), TILE_ROWS)
    numbers = (row_numbers[:, None] * columns + column_numbers).reshape(-1, TILE_SIZE)
    return np.asarray(field.reshape(*field.shape[:-2], -1).take(numbers, axis=-1))


def from_tiles(tiled: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    """Rearrange (..., tile, point) as (..., row, column) of a grid of `shape`."""
    rows, columns = shape
    leading, tile_rows = tiled.shape[:-2], math.ceil(rows / TILE_ROWS)
    by_tile = tiled.reshape(*leading, tile_rows, -1, TILE_ROWS, TILE_COLUMNS)
    padded = by_tile.swapaxes(-3, -2).reshape(*leading, tile_rows * TILE_ROWS, -1)
    return padded[..., :rows, :columns]


def count_tiles(shape: tuple[int, int]) -> int:
    """Return the number of tiles that cover a grid."""
    return math.ceil(shape[0] / TILE_ROWS) * math.ceil(shape[1] / TILE_COLUMNS)


def in_groups(numbers: Indices, size: int) -> Indices:
    """Return rows of `size` numbers. The last number is repeated to fill the last row."""
    padded_length = math.ceil(len(numbers) / size) * size
    return numbers.take(np.arange(padded_length), mode="clip").reshape(-1, size)
