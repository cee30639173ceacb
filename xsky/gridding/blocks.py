"""The maps of a block of times: the work of one Dask task, or of the whole call for one map."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsky.core.reports import CAMERA, METER
from xsky.core.types import Floats
from xsky.gridding.cells import OUTSIDE
from xsky.gridding.geometry import Geometry
from xsky.gridding.guess import GuessBlock
from xsky.gridding.snapshots import Snapshots
from xsky.gridding.suspects import SUSPECT
from xsky.gridding.tiles import Places, from_tiles, to_tiles

#: Some variables of the maps by name, each (time, row, column).
Fields = dict[str, NDArray[Any]]


def analysis(geometry: Geometry, snapshots: Snapshots, guess: GuessBlock | None) -> Floats:
    """Analyse a block's times, as (time, row, column)."""
    passes = geometry.analysis(snapshots, geometry.guess_at_stations(guess, snapshots))
    with_ground = geometry.request.scheme.terrain
    return _on_grid(passes, geometry, guess, snapshots.time_count, with_ground)


def probability(
    geometry: Geometry, snapshots: Snapshots, guess: GuessBlock | None, unknown: NDArray[np.bool_]
) -> Fields:
    """Return ``fog_probability``, which is NaN wherever the analysed visibility is `unknown`."""
    around = geometry.neighbourhood(snapshots)

    def evaluate(places: Places, background: Floats | None) -> Floats:
        return around(places, background).probability()

    with_ground = geometry.request.has_terrain
    field = _on_grid(evaluate, geometry, guess, snapshots.time_count, with_ground)
    field[unknown] = np.nan
    return {"fog_probability": field}


def coverage(geometry: Geometry, snapshots: Snapshots) -> Fields:
    """Return the three variables that say how well each point is observed."""
    request, time_count = geometry.request, snapshots.time_count
    network = geometry.network(snapshots.sites, with_ground=False)
    reporting = snapshots.weights > 0
    radius = max(request.scheme.radii)
    count = np.empty((time_count, *geometry.shape), request.count_dtype)
    metres = np.empty(count.shape, np.float32)
    for rows, shape, places in geometry.strips(time_count, with_ground=False):
        count[:, rows] = from_tiles(network.counts(places, reporting, radius), shape)
        metres[:, rows] = from_tiles(network.nearest_distances(places, reporting), shape)
    return {
        "station_count": count,
        "nearest_station_distance": metres,
        "station_marker": _markers(geometry, snapshots).reshape(time_count, *geometry.shape),
    }


def _on_grid(
    evaluate: Callable[[Places, Floats | None], Floats],
    geometry: Geometry,
    guess: GuessBlock | None,
    time_count: int,
    with_ground: bool,
) -> Floats:
    """Evaluate a function of some places and their first guess at every point of the grid."""
    maps = np.empty((time_count, *geometry.shape), np.float32)
    if guess is not None:  # each strip of the guess is read just before it is overwritten
        maps[:] = guess.read(geometry.guess_to_grid)
    for rows, shape, places in geometry.strips(time_count, with_ground=with_ground):
        background = None if guess is None else to_tiles(maps[:, rows])
        maps[:, rows] = from_tiles(evaluate(places, background), shape)
    if geometry.off_earth is not None:
        maps[:, geometry.off_earth] = np.nan
    return maps


def _markers(geometry: Geometry, snapshots: Snapshots) -> NDArray[np.int8]:
    """Return flags (time, cell) for the reports of meters and cameras, and the suspect ones."""
    cells = geometry.request.cells[snapshots.sites]
    is_camera = geometry.request.sites.is_camera[snapshots.sites, None]
    is_inside = (snapshots.weights > 0) & (cells != OUTSIDE)[:, None]
    is_suspect = geometry.suspects(snapshots)
    markers = np.zeros((snapshots.time_count, math.prod(geometry.shape)), np.int8)
    for flag, chosen in (METER, ~is_camera), (CAMERA, is_camera), (SUSPECT, is_suspect):
        station, time = np.nonzero(is_inside & chosen)
        markers[time, cells[station]] |= flag
    return markers
