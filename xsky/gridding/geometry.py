"""Everything about a set of maps that does not depend on time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core.sphere import distance
from xsky.core.types import Floats, Indices
from xsky.gridding.analysis import Analysis
from xsky.gridding.cells import OUTSIDE, Interpolator, grid_positions, interpolator
from xsky.gridding.deferred import Once
from xsky.gridding.ground import Ground, Terrain
from xsky.gridding.guess import GuessBlock
from xsky.gridding.network import Network
from xsky.gridding.observations import Sites
from xsky.gridding.probability import Neighbourhood, fog_excess
from xsky.gridding.scheme import Scheme, choose_radii
from xsky.gridding.snapshots import Snapshots
from xsky.gridding.suspects import find_suspects
from xsky.gridding.tiles import TILE_ROWS, Places, cosine_and_sine, count_tiles, to_tiles

#: About how many values (points times maps) are computed at once. It suits the processor's cache.
_STRIP_VALUES = 48_000


@dataclass(frozen=True)
class Request:
    """The stations, and how to analyse them."""

    sites: Sites
    #: Gives `cells`, which the plain analysis does not need.
    find_cells: Once
    #: The sites that report the variable regularly, and so set the network's spacing.
    regular_sites: Indices
    scheme: Scheme
    #: Whether the probability of fog takes the ground into account, and any finer map of it.
    has_terrain: bool
    terrain: Terrain | None
    guess_coords: xr.Dataset | None

    @property
    def cells(self) -> Indices:
        """Each site's flat index on the grid, or `OUTSIDE`."""
        cells: Indices = self.find_cells()
        return cells

    @property
    def count_dtype(self) -> type[np.integer[Any]]:
        """The smallest type that can count the sites."""
        return np.int16 if len(self.sites.name) <= np.iinfo(np.int16).max else np.int32


class Strip(NamedTuple):
    """Some whole rows of a grid."""

    rows: slice
    shape: tuple[int, int]
    places: Places


class SiteGeometry:
    """What is known at the sites. Each part is computed when it is first needed, on a worker."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def analysis(self, snapshots: Snapshots, guess: Floats | None) -> Analysis:
        """Fit the passes to some reports, given any first guess (station, time)."""
        scheme = self.request.scheme
        network = self.network(snapshots.sites, with_ground=scheme.terrain)
        weights = self.believed_weights(snapshots) if scheme.screen else snapshots.weights
        return Analysis(scheme, network, snapshots.values, weights, guess)

    def neighbourhood(self, snapshots: Snapshots) -> Neighbourhood:
        """Prepare some reports for the probability of fog."""
        network = self.network(snapshots.sites, with_ground=self.request.has_terrain)
        believed = snapshots._replace(weights=self.believed_weights(snapshots))
        excess = fog_excess(self.network(snapshots.sites, with_ground=False), believed)
        return Neighbourhood(network, self.reach, believed, excess)

    def guess_at_stations(self, guess: GuessBlock | None, snapshots: Snapshots) -> Floats | None:
        """Read any first guess as (station, time)."""
        return None if guess is None else guess.read(self.guess_to_sites).T[snapshots.sites]

    def network(self, sites: Indices, *, with_ground: bool) -> Network:
        """Return some of the sites as a network."""
        ground = self.site_ground.take(sites) if with_ground else None
        all_sites = self.request.sites
        return Network(all_sites.latitude[sites], all_sites.longitude[sites], ground)

    def suspects(self, snapshots: Snapshots) -> NDArray[np.bool_]:
        """Say which reports (station, time) are suspect."""
        points = self.request.sites.points(snapshots.sites)
        return find_suspects(points, snapshots.values, snapshots.weights, snapshots.depression)

    def believed_weights(self, snapshots: Snapshots) -> Floats:
        """Return the reports' weights, with zero for the suspect ones."""
        return np.where(self.suspects(snapshots), 0, snapshots.weights)

    @cached_property
    def reach(self) -> float:
        """The radius for the probability of fog. It spans the network's gaps, whatever `radii`."""
        request = self.request
        regular = request.regular_sites
        default = choose_radii(request.sites.points(regular), request.cells[regular] != OUTSIDE)
        return max(*default, *request.scheme.radii)

    @cached_property
    def site_ground(self) -> Ground:
        """The ground at each site."""
        sites = self.request.sites
        return Ground.at(sites.latitude, sites.longitude, self.request.terrain, sites.altitude)

    @cached_property
    def guess_to_sites(self) -> Interpolator:
        """Reads the first guess at the sites."""
        return self._guess_to(self.request.sites.latitude, self.request.sites.longitude)

    def _guess_to(self, latitude: Floats, longitude: Floats) -> Interpolator:
        assert self.request.guess_coords is not None
        return interpolator(self.request.guess_coords, latitude, longitude)


class Geometry(SiteGeometry):
    """What is known at the sites and on the grid `coords`."""

    def __init__(self, request: Request, coords: xr.Dataset) -> None:
        super().__init__(request)
        self._latitude, self._longitude = grid_positions(coords)
        self.shape = np.broadcast_shapes(self._latitude.shape, self._longitude.shape)
        off_earth = np.isnan(self._latitude)
        #: Which grid points are off the Earth, or None if there are none.
        self.off_earth: NDArray[np.bool_] | None = off_earth if off_earth.any() else None

    def strips(self, time_count: int, *, with_ground: bool) -> Iterator[Strip]:
        """Yield the grid a few rows at a time."""
        row_count, column_count = self.shape
        tile_rows_per_strip = max(_STRIP_VALUES // (time_count * column_count * TILE_ROWS), 1)
        rows_per_strip = tile_rows_per_strip * TILE_ROWS
        has_axes = self._longitude.shape != self.shape
        east = to_tiles(cosine_and_sine(self._longitude)) if has_axes else np.empty(0)
        for start in range(0, row_count, rows_per_strip):
            rows = slice(start, start + rows_per_strip)
            latitude = self._latitude[rows]
            north = to_tiles(cosine_and_sine(latitude))
            if not has_axes:
                east = to_tiles(cosine_and_sine(self._longitude[rows]))
            shape = len(latitude), column_count
            ground = Ground(*to_tiles(self.grid_ground[:, rows])) if with_ground else None
            places = Places.of(north, east, count_tiles(shape), ground)
            yield Strip(rows, shape, places)

    @cached_property
    def grid_ground(self) -> Floats:
        """The parts of the `Ground`, as (part, row, column).

        A cell that holds a station takes that station's ground. Otherwise a summit, which a map of
        terrain rounds off, would lose its own report.
        """
        on_grid = Ground.at(self._latitude, self._longitude, self.request.terrain)
        field = np.array(on_grid)
        sites = self._one_site_per_cell()
        row, column = np.divmod(self.request.cells[sites], self.shape[1])
        field[:, row, column] = self.site_ground.take(sites)
        return field

    @cached_property
    def guess_to_grid(self) -> Interpolator:
        """Reads the first guess at the grid's points."""
        return self._guess_to(self._latitude, self._longitude)

    def _one_site_per_cell(self) -> Indices:
        """Choose the regular site that is nearest to each cell's point, or else any nearest."""
        sites, cells = self.request.sites, self.request.cells
        row, column = np.divmod(cells, self.shape[1])
        offsets = distance(
            latitude=np.broadcast_to(self._latitude, self.shape)[row, column],
            longitude=np.broadcast_to(self._longitude, self.shape)[row, column],
            to_latitude=sites.latitude,
            to_longitude=sites.longitude,
        )
        is_irregular = np.ones(len(cells), bool)
        is_irregular[self.request.regular_sites] = False
        best_first = np.lexsort([offsets, is_irregular])
        best_first = best_first[cells[best_first] != OUTSIDE]
        _, first_in_cell = np.unique(cells[best_first], return_index=True)
        chosen: Indices = best_first[first_in_cell]
        return chosen
