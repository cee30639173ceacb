"""The stations of one analysis, and what they give at any places: sums, extremes and distances."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from xsky.core.sphere import EARTH_RADIUS, arc_from_chord, chord_from_arc, unit_vectors
from xsky.core.types import Floats, Indices
from xsky.gridding.ground import Ground
from xsky.gridding.tiles import TILE_SIZE, Places, Stations, cosine_and_sine, in_groups

#: Closeness is about 1 within this many metres of a station, and the inverse of distance beyond.
CORE_DISTANCE = 6000.0

#: How many of a tile's nearest stations are tried before a second search. It affects only speed.
_NEAREST_TRIED = 8


class Network:
    """Stations at some positions. Without their `ground`, only distance counts.

    The methods take radii in metres, and arrays (station, column), which are quickest from
    `as_table`. They return arrays (column, tile, point).
    """

    def __init__(self, latitude: Floats, longitude: Floats, ground: Ground | None) -> None:
        self._latitude, self._longitude, self._ground = latitude, longitude, ground
        self._points = unit_vectors(latitude=latitude, longitude=longitude)
        order = np.argsort(latitude)
        x, y, z = self._points.T.take(order, axis=1)
        nothing = np.empty(0, np.float32)
        self._stations = Stations(
            numbers=order,
            x=x,
            y=y,
            z=z,
            height=nothing if ground is None else ground.scaled_height[order],
            sea=nothing if ground is None else ground.sea[order],
        )

    @cached_property
    def places(self) -> Places:
        """The stations' own places."""
        members = self._members
        ground = None if self._ground is None else self._ground.take(members)
        north = cosine_and_sine(self._latitude[members])
        east = cosine_and_sine(self._longitude[members])
        return Places.of(north, east, len(members), ground)

    def to_places(self, values: Floats | None) -> Floats | None:
        """Rearrange (station, column) as (column, tile, point) of `places`."""
        return None if values is None else values.T[:, self._members]

    def from_places(self, values: Floats) -> Floats:
        """Rearrange (column, tile, point) of `places` as (station, column)."""
        by_station = np.empty((self._tree.n, len(values)), values.dtype)
        by_station[self._members] = np.moveaxis(values, 0, -1)
        return by_station

    def weighted_sums(
        self, places: Places, table: Floats, radius: float, powers: Indices | None = None
    ) -> Floats:
        """Sum with Cressman's weights: (R² - d²) / (R² + d²) at great-circle distance d < R.

        With the ground, a weight is divided by (1 + (Δz / 150 m)² + Δsea²)². With `powers`, which
        ascend, each column's is multiplied by that power of the closeness, 1 / √(1 + (d / 6 km)²).

        No arcsine is needed. In radians, d² = c² / (1 - c²/12) for the chord c, to 1 part in 4,000
        at 3,000 km. So the weight is (C² - c²) / (C² + k c²), where C is R's chord and the
        curvature k is (12 - R²) / (12 + R²).

        Examples
        --------
        Four stations at one position: the second is 150 m higher, the third 450 m, and the fourth
        is at sea. These are the weights of the first.

        >>> ground = Ground(*np.float32([[0, 150, 450, 0], [0, 0, 0, 1], [0, 0, 0, 0]]))
        >>> network = Network(np.zeros(4), np.zeros(4), ground)
        >>> sums = network.weighted_sums(network.places, np.array([[1], [0], [0], [0]]), 1000)
        >>> network.from_places(sums).ravel()
        array([1.  , 0.25, 0.01, 0.25], dtype=float32)
        """
        squared_angle = (radius / EARTH_RADIUS) ** 2
        curvature = (12 - squared_angle) / (12 + squared_angle)
        return self._sums(places, table, radius, curvature, powers)

    def counts(self, places: Places, reporting: NDArray[np.bool_], radius: float) -> Floats:
        """Count the stations in range that report. The network must have no ground."""
        # With a curvature of -1, every weight in range is exactly 1.
        return self._sums(places, reporting, radius, curvature=-1.0, powers=None)

    def extremes(self, places: Places, values: Floats, radius: float) -> tuple[Floats, Floats]:
        """Return the lowest and highest value in range that is not NaN, or else inf and -inf."""
        from xsky.gridding import compiled

        chord = float(chord_from_arc(radius))
        return compiled.extremes(self._stations, places.tiles, as_table(values), chord)

    def nearest_distances(self, places: Places, reporting: NDArray[np.bool_]) -> Floats:
        """Return the metres to the nearest station that reports, or NaN if none does."""
        from xsky.gridding import compiled

        tiles = places.tiles
        chords = self._farthest_nearest(np.nan_to_num(tiles.centres), reporting)
        chords += tiles.radii
        reporting = np.ascontiguousarray(reporting)
        squares = compiled.nearest_squares(self._stations, tiles, reporting, chords)
        squares[np.isinf(squares)] = np.nan
        return arc_from_chord(np.sqrt(squares))

    def _sums(
        self,
        places: Places,
        table: NDArray[Any],
        radius: float,
        curvature: float,
        powers: Indices | None,
    ) -> Floats:
        from xsky.gridding import compiled

        return compiled.weighted_sums(
            self._stations,
            places.tiles,
            as_table(table),
            np.zeros(table.shape[1], np.intp) if powers is None else powers,
            float(chord_from_arc(radius)),
            curvature,
            CORE_DISTANCE / EARTH_RADIUS,
        )

    def _farthest_nearest(self, points: Floats, reporting: NDArray[np.bool_]) -> Floats:
        """Return the chord from each point to its nearest report, at the time when that is most."""
        if not reporting.any():
            return np.zeros(len(points))
        reporting = reporting[:, reporting.any(axis=0)]
        tried_count = 1 if reporting.all() else min(_NEAREST_TRIED, self._tree.n)
        chords, tried = self._tree.query(points, k=range(1, tried_count + 1))
        nearest = np.where(reporting[tried], chords[..., None], np.inf).min(axis=1)
        for time in np.flatnonzero(np.isinf(nearest).any(axis=0)):
            nearest[:, time], _ = cKDTree(self._points[reporting[:, time]]).query(points)
        farthest: Floats = nearest.max(axis=1)
        return farthest

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self._points)

    @cached_property
    def _members(self) -> Indices:
        """The stations as (tile, point). The order of a k-d tree keeps neighbours together."""
        return in_groups(self._tree.indices, TILE_SIZE)


def as_table(*columns: NDArray[Any]) -> Floats:
    """Join arrays (station, column) in the form that the compiled loops take."""
    joined = columns[0] if len(columns) == 1 else np.hstack(columns)
    return np.ascontiguousarray(joined, np.float32)
