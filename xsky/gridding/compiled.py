"""The loops over pairs of a station and a point, which Numba compiles on first use.

Points come in tiles of close neighbours. The few stations near a tile are found once, and the
innermost loops then run over its points, in the processor's cache and vector registers. Positions
are unit vectors, and distances are chords. Results are arrays (column, tile, point).

Importing Numba is slow, so other modules import this one only when they compute. The loops are
written out, because Numba takes several times longer to compile array expressions.
"""

from typing import Any

import numpy as np

from xsky.core.types import Floats, Indices
from xsky.gridding.tiles import TILE_MIDDLE, TILE_SIZE, Stations, Tiles
from xsky.parallel.jit import compiled

Vector = tuple[np.float32, np.float32, np.float32]

# A Python number would turn the arithmetic into double precision, which is half as fast.
_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
#: A tile's radius is enlarged by this factor, so that rounding cannot leave out a station.
_RADIUS_SAFETY_FACTOR = 1.0001
#: An allowance for rounding in a chord: 0.6 m on the Earth.
_ROUNDING = 1e-7


@compiled
def measure_tiles(north: Floats, east: Floats, tile_count: int) -> tuple[Floats, Floats, Floats]:
    """Return the centres, radii and offsets of `Tiles`, from (cosine and sine, tile, point).

    On a grid with axes, the latitudes are given once for each row of tiles, and the longitudes
    once for each column.
    """
    centres = np.empty((tile_count, 3))
    radii = np.empty(tile_count)
    offsets = np.empty((tile_count, 3, TILE_SIZE), np.float32)
    squares = np.empty(TILE_SIZE, np.float32)
    # Positive floats sort as their bits do, and the processor finds the largest integer faster.
    square_bits = squares.view(np.int32)
    for tile in range(tile_count):
        row = tile // (tile_count // north.shape[1])
        column = tile % east.shape[1]
        centre = TILE_MIDDLE
        for point in range(TILE_SIZE):
            if not np.isnan(north[0, row, centre]):
                break
            centre = point  # the middle is off the Earth, so any other point will do
        centre_x = centres[tile, 0] = north[0, row, centre] * east[0, column, centre]
        centre_y = centres[tile, 1] = north[0, row, centre] * east[1, column, centre]
        centre_z = centres[tile, 2] = north[1, row, centre]
        for point in range(TILE_SIZE):
            x = np.float32(north[0, row, point] * east[0, column, point] - centre_x)
            y = np.float32(north[0, row, point] * east[1, column, point] - centre_y)
            z = np.float32(north[1, row, point] - centre_z)
            offsets[tile, 0, point], offsets[tile, 1, point], offsets[tile, 2, point] = x, y, z
            squares[point] = _square_if_known(x) + _square_if_known(y) + _square_if_known(z)

        largest = np.int32(0)
        for point in range(TILE_SIZE):
            largest = max(largest, square_bits[point])
        square_bits[0] = largest
        radii[tile] = np.sqrt(squares[0]) * _RADIUS_SAFETY_FACTOR
    return centres, radii, offsets


@compiled
def _find_stations(stations: Stations, tiles: Tiles, tile: int, chord: float, found: Any) -> Any:
    """List in `found` the stations that may be within `chord` of a tile. Return their count."""
    centres = tiles.centres
    centre_x, centre_y, centre_z = centres[tile, 0], centres[tile, 1], centres[tile, 2]
    reach = tiles.radii[tile] + chord + _ROUNDING
    # The stations are sorted from south to north, so only one band of them need be tried.
    start = _count_below(stations.z, centre_z - reach)
    stop = _count_below(stations.z, centre_z + reach)
    # The first loop uses the vector registers. The second has no branch that could be mispredicted.
    for station in range(start, stop):
        x = stations.x[station] - centre_x
        y = stations.y[station] - centre_y
        z = stations.z[station] - centre_z
        found[station] = x * x + y * y + z * z <= reach * reach
    count = np.uintp(0)
    for station in range(start, stop):
        is_near = found[station]
        found[count] = station
        count += is_near
    return count


@compiled
def _count_below(ascending: Floats, limit: float) -> Any:
    """Search by halves, because Numba is slow to compile `np.searchsorted`.

    The count is unsigned, which spares Numba the check for an index that counts from the end.
    """
    start, stop = 0, len(ascending)
    while start < stop:
        middle = (start + stop) // 2
        if ascending[middle] < limit:
            start = middle + 1
        else:
            stop = middle
    return np.uintp(start)


@compiled
def _offset(stations: Stations, station: int, tiles: Tiles, tile: int) -> Vector:
    """Return a station's position, measured from a tile's centre."""
    return (
        np.float32(stations.x[station] - tiles.centres[tile, 0]),
        np.float32(stations.y[station] - tiles.centres[tile, 1]),
        np.float32(stations.z[station] - tiles.centres[tile, 2]),
    )


@compiled
def _squared_chord(tiles: Tiles, tile: int, point: int, offset: Vector) -> Any:
    """Return the squared chord from an offset to a point. Off the Earth it is NaN."""
    x = tiles.offsets[tile, 0, point] - offset[0]
    y = tiles.offsets[tile, 1, point] - offset[1]
    z = tiles.offsets[tile, 2, point] - offset[2]
    return x * x + y * y + z * z


@compiled
def weighted_sums(
    stations: Stations,
    tiles: Tiles,
    table: Floats,
    powers: Indices,
    chord: float,
    curvature: float,
    core_chord: float,
) -> Floats:
    """Sum each column of `table` (station, column), with the weights of `Network.weighted_sums`."""
    limit, squared_core = np.float32(chord * chord), np.float32(core_chord * core_chord)
    found = np.empty(len(stations.x), np.uintp)
    weights = np.empty(TILE_SIZE, np.float32)
    closeness = np.empty(TILE_SIZE, np.float32)
    sums = np.zeros((table.shape[1], len(tiles.centres), TILE_SIZE), np.float32)
    for tile in range(len(tiles.centres)):
        for slot in range(_find_stations(stations, tiles, tile, chord, found)):
            station = found[slot]
            offset = _offset(stations, station, tiles, tile)
            for point in range(TILE_SIZE):
                square = _squared_chord(tiles, tile, point, offset)
                weight = (limit - square) / (limit + np.float32(curvature) * square)
                weights[point] = weight if square < limit else _ZERO
            if len(stations.height):
                station_height, station_sea = stations.height[station], stations.sea[station]
                for point in range(TILE_SIZE):
                    height = tiles.height[tile, point] - station_height
                    sea = tiles.sea[tile, point] - station_sea
                    unlike = _ONE + _square_if_known(height) + _square_if_known(sea)
                    weights[point] /= unlike * unlike
            if powers[-1]:
                for point in range(TILE_SIZE):
                    square = _squared_chord(tiles, tile, point, offset)
                    closeness[point] = np.sqrt(squared_core / (squared_core + square))

            power = 0
            for column in range(table.shape[1]):
                while power < powers[column]:
                    for point in range(TILE_SIZE):
                        weights[point] *= closeness[point]
                    power += 1
                value = table[stations.numbers[station], column]
                if value:
                    for point in range(TILE_SIZE):
                        sums[column, tile, point] += value * weights[point]
    return sums


@compiled
def _square_if_known(difference: Any) -> Any:
    return _ZERO if np.isnan(difference) else difference * difference


@compiled
def extremes(
    stations: Stations, tiles: Tiles, values: Floats, chord: float
) -> tuple[Floats, Floats]:
    """Return the lowest and highest of `values` (station, time) within `chord` of each point."""
    shape = values.shape[1], len(tiles.centres), TILE_SIZE
    low, high = np.full(shape, _INFINITY), np.full(shape, -_INFINITY)
    limit = np.float32(chord * chord)
    found = np.empty(len(stations.x), np.uintp)
    penalty = np.empty(TILE_SIZE, np.float32)
    for tile in range(len(tiles.centres)):
        for slot in range(_find_stations(stations, tiles, tile, chord, found)):
            station = found[slot]
            offset = _offset(stations, station, tiles, tile)
            for point in range(TILE_SIZE):
                is_in_range = _squared_chord(tiles, tile, point, offset) < limit
                penalty[point] = _ZERO if is_in_range else _INFINITY
            for time in range(values.shape[1]):
                value = values[stations.numbers[station], time]
                if np.isnan(value):
                    continue
                # Python's min and max would compile to masked stores, which are much slower.
                for point in range(TILE_SIZE):
                    index = time, tile, point
                    low[index] = np.minimum(value + penalty[point], low[index])
                    high[index] = np.maximum(value - penalty[point], high[index])
    return low, high


@compiled
def nearest_squares(stations: Stations, tiles: Tiles, reporting: Any, chords: Floats) -> Floats:
    """Return the squared chord to the nearest station that is `reporting` (station, time).

    For each tile, only the stations within its entry in `chords` are tried.
    """
    lowest = np.full((reporting.shape[1], len(tiles.centres), TILE_SIZE), _INFINITY)
    found = np.empty(len(stations.x), np.uintp)
    squares = np.empty(TILE_SIZE, np.float32)
    for tile in range(len(tiles.centres)):
        for slot in range(_find_stations(stations, tiles, tile, chords[tile], found)):
            station = found[slot]
            offset = _offset(stations, station, tiles, tile)
            for point in range(TILE_SIZE):
                squares[point] = _squared_chord(tiles, tile, point, offset)
            for time in range(reporting.shape[1]):
                if reporting[stations.numbers[station], time]:
                    for point in range(TILE_SIZE):
                        index = time, tile, point
                        lowest[index] = np.minimum(squares[point], lowest[index])
    return lowest
