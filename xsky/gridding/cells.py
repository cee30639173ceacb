"""Where places fall on any kind of grid, and a field's values there."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree

from xsky.core.errors import XskyError
from xsky.core.grid import grid_coords, with_positions
from xsky.core.sampling import Sampler, Tolerances, bracket_latitudes, bracket_longitudes
from xsky.core.sphere import unit_vectors
from xsky.core.types import Floats, Indices

#: The cell of a place that is outside the grid.
OUTSIDE = -1

#: A cell ends exactly half a step from its point. A place on a grid line, to within rounding,
#: takes nothing from the next line, which may be NaN.
_TOLERANCES = Tolerances(margin=0.5, single_point_step=0.0, snap=1e-3)
#: An allowance for rounding in a chord on the unit sphere: 6 mm on the Earth.
_ROUNDING = 1e-9

#: Takes fields (time, row, column) and returns their values (time, ...) at some places.
Interpolator = Callable[[Floats], Floats]


def grid_positions(coords: xr.Dataset) -> tuple[Floats, Floats]:
    """Return a grid's latitudes and longitudes as 2-D arrays that broadcast together."""
    latitude = coords.variables["latitude"].to_numpy().astype(float)
    longitude = coords.variables["longitude"].to_numpy().astype(float)
    if latitude.ndim == 1:
        return latitude[:, None], longitude[None, :]
    return latitude, longitude


def horizontal_field(
    field: xr.DataArray, option: str, *, keep: str | None = None
) -> tuple[xr.DataArray, xr.Dataset]:
    """Return an option's field as (row, column) or (`keep`, row, column), and its grid."""
    field = with_positions(field)
    # Without attributes, the grid comes from the coordinates and not from satpy's area.
    try:
        coords = grid_coords(field.drop_attrs(deep=False))
    except XskyError as error:
        raise XskyError(f"{option} cannot be used. {error}") from None
    latitude = next(key for key in field.coords if str(key).casefold() in ("lat", "latitude"))
    longitude = next(key for key in field.coords if str(key).casefold() in ("lon", "longitude"))
    horizontal = tuple(dict.fromkeys(field[latitude].dims + field[longitude].dims))
    others = [dim for dim in field.dims if dim not in (keep, *horizontal)]
    long_dims = sorted(str(dim) for dim in others if field.sizes[dim] > 1)
    if long_dims:
        raise XskyError(f"{option} also runs along {long_dims}. Select one, with .isel().")
    return field.squeeze(others, drop=True).transpose(..., *horizontal), coords


def nearest_points(coords: xr.Dataset, latitude: Floats, longitude: Floats) -> Indices:
    """Return the flat index of the grid cell that holds each place, or `OUTSIDE`."""
    if coords.variables["latitude"].ndim == 2:
        return _nearest_on_curved_grid(coords, latitude, longitude)
    rows = bracket_latitudes(coords.variables["latitude"].values, latitude, _TOLERANCES)
    columns = bracket_longitudes(coords.variables["longitude"].values, longitude, _TOLERANCES)
    row = np.where(rows.fraction < 0.5, rows.lower, rows.upper)
    column = np.where(columns.fraction < 0.5, columns.lower, columns.upper)
    outside = np.isnan(rows.fraction) | np.isnan(columns.fraction)
    return np.where(outside, OUTSIDE, row * coords.variables["longitude"].size + column)


def interpolator(coords: xr.Dataset, latitude: Floats, longitude: Floats) -> Interpolator:
    """Return a function that reads fields on the grid `coords` at some places.

    It is bilinear on a grid of latitude and longitude, and takes the nearest point of any other
    grid. Places outside the grid get NaN.
    """
    if coords["latitude"].ndim == 2:
        return partial(_read_cells, nearest_points(coords, latitude, longitude))
    sampler = Sampler(
        coords["latitude"],
        coords["longitude"],
        latitude=latitude,
        longitude=longitude,
        tolerances=_TOLERANCES,
    )
    return sampler.without_filling


def _read_cells(cells: Indices, fields: Floats) -> Floats:
    values = fields.reshape(len(fields), -1)[:, cells]
    return np.where(cells == OUTSIDE, np.float32("nan"), values)


def _nearest_on_curved_grid(coords: xr.Dataset, latitude: Floats, longitude: Floats) -> Indices:
    """Find each place's nearest grid point, and accept it within half of its cell's diagonal."""
    grid_latitude, grid_longitude = grid_positions(coords)
    points = unit_vectors(latitude=grid_latitude, longitude=grid_longitude)
    diagonals = np.zeros(grid_latitude.shape)
    for axis, size in enumerate(grid_latitude.shape):
        if size > 1:
            sides = np.linalg.norm(np.gradient(points, axis=axis), axis=-1)
            diagonals = np.hypot(diagonals, np.nan_to_num(sides))

    on_earth = np.flatnonzero(~np.isnan(grid_latitude))
    tree = cKDTree(points.reshape(-1, 3)[on_earth], balanced_tree=False, compact_nodes=False)
    places = np.nan_to_num(unit_vectors(latitude=latitude, longitude=longitude))
    chords, found = tree.query(places, distance_upper_bound=diagonals.max() + _ROUNDING)
    cells = on_earth.take(found, mode="clip")
    return np.where(chords <= diagonals.ravel()[cells] / 2 + _ROUNDING, cells, OUTSIDE)
