"""Where places fall on a grid: the nearest point, and interpolation from a first guess."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import cKDTree

from xsky.core import clock
from xsky.core.errors import XskyError
from xsky.core.grid import grid_coords, grid_dims
from xsky.core.sphere import unit_vectors, wrap_longitude
from xsky.gridding.observations import Observations, Ticks, in_metres
from xsky.gridding.tiles import Floats, Indices


def planes(coords: xr.Dataset) -> tuple[Floats, Floats]:
    """Return a grid's latitudes and longitudes as 2-D arrays that broadcast."""
    north, east = (
        coords.variables[name].to_numpy().astype(float) for name in ("latitude", "longitude")
    )
    return (north[:, None], east[None]) if north.ndim == 1 else (north, east)


def nearest_points(coords: xr.Dataset, latitude: Floats, longitude: Floats) -> Indices:
    """Return the flat index of the grid cell that holds each place, or -1 outside the grid."""
    north, east = planes(coords)
    if coords["latitude"].ndim == 1:
        (row, down), (column, across) = _corners(north, east, latitude, longitude)
        index = np.where(down < 0.5, *row) * east.size + np.where(across < 0.5, *column)
        return np.where(np.isnan(down + across), -1, index)
    points = unit_vectors(latitude=north, longitude=east)
    sizes = np.zeros(north.shape)
    for axis in (axis for axis in (0, 1) if north.shape[axis] > 1):
        sizes = np.hypot(
            sizes, np.nan_to_num(np.linalg.norm(np.gradient(points, axis=axis), axis=-1))
        )
    real = np.flatnonzero(~np.isnan(north))
    tree = cKDTree(points.reshape(-1, 3)[real], balanced_tree=False, compact_nodes=False)
    places = np.nan_to_num(unit_vectors(latitude=latitude, longitude=longitude))
    chords, found = tree.query(places, distance_upper_bound=sizes.max() + 1e-9)
    index = real.take(found, mode="clip")
    return np.where(chords <= sizes.ravel()[index] / 2 + 1e-9, index, -1)


def interpolator(coords: xr.Dataset, latitude: Floats, longitude: Floats) -> sparse.csr_array:
    """Return the matrix that takes a flattened field to places, giving NaN outside its grid.

    It is bilinear for a grid of latitude and longitude, and takes the nearest point of any other.
    """
    latitude, longitude = (np.ravel(part) for part in np.broadcast_arrays(latitude, longitude))
    north, east = planes(coords)
    if coords["latitude"].ndim == 1:
        (rows, down), (columns, across) = _corners(north, east, latitude, longitude)
        index = (rows[:, None] * east.size + columns).reshape(4, -1)
        shares = (np.array([1 - down, down])[:, None] * [1 - across, across]).reshape(4, -1)
    else:
        index = nearest_points(coords, latitude, longitude)[None]
        shares = np.where(index < 0, np.nan, 1)
    starts = np.arange(len(latitude) + 1) * len(index)
    matrix = sparse.csr_array(
        (shares.T.ravel().astype(np.float32), index.T.ravel().clip(0), starts),
        shape=(len(latitude), np.broadcast(north, east).size),
    )
    matrix.eliminate_zeros()  # a missing neighbour with no share must not spread
    return matrix


@dataclass(frozen=True)
class Guess:
    """A first guess (time, row, column) on its own grid, and which time serves each map."""

    coords: xr.Dataset
    fields: Any
    picks: Indices

    @classmethod
    def of(
        cls,
        guess: float | xr.DataArray | xr.Dataset,
        observed: Observations,
        times: Ticks,
        window: int,
    ) -> Self:
        """Check a user's first guess."""
        if isinstance(guess, xr.Dataset) and observed.name in guess:
            guess = guess[observed.name]
        if isinstance(guess, int | float | np.number) or getattr(guess, "ndim", None) == 0:
            world = {"latitude": [-90.0, 90.0], "longitude": [0.0, 180.0]}
            attrs = getattr(guess, "attrs", None)
            guess = xr.DataArray(np.full((2, 2), guess, float), world, attrs=attrs)
        if not isinstance(guess, xr.DataArray):
            raise XskyError(
                f"first_guess must be a number, or {observed.name!r} as a DataArray with latitude "
                "and longitude."
            )
        coords = grid_coords(guess)
        own = {
            str(name).casefold()[:3]: guess[name].dims
            for name in guess.coords
            if str(name).casefold() in ("lat", "latitude", "lon", "longitude")
        }
        dims = (own["lat"][0], own["lon"][0]) if coords["latitude"].ndim == 1 else grid_dims(coords)
        if "valid_time" in guess.dims:  # ERA5's name
            guess = guess.drop_vars("time", errors="ignore").rename(valid_time="time")
        if extra := set(guess.dims) - {"time", *dims}:
            raise XskyError(
                f"first_guess also runs along {sorted(map(str, extra))}. Select one, with .isel()."
            )
        if observed.name == "visibility":
            guess = guess.copy(data=in_metres(guess.variable).data)
        elif len({guess.attrs.get("units"), observed.attrs.get("units")} - {None}) > 1:
            raise XskyError(
                f"first_guess is in {guess.attrs['units']!r}, but the reports are in "
                f"{observed.attrs['units']!r}. Convert it, and set its units attribute."
            )
        if guess.sizes.get("time", 1) == 1:
            picks = np.zeros(len(times), np.intp)
        else:
            picks = _nearest_times(guess, observed, times, window)
            guess = guess if guess.chunks else guess.chunk(time="auto")
        return cls(
            coords, guess.variable.set_dims(("time", *dims)).transpose("time", *dims).data, picks
        )

    def block(self, chosen: slice) -> tuple[Any, Indices]:
        """Return the distinct fields that some maps need, and which serves each."""
        distinct, picks = np.unique(self.picks[chosen], return_inverse=True)
        return self.fields if len(self.fields) == 1 else self.fields[distinct], picks


def _nearest_times(
    guess: xr.DataArray, observed: Observations, times: Ticks, window: int
) -> Indices:
    maps = clock.mark(xr.Dataset(coords={"time": times.view(observed.time_dtype)}), observed.utc)
    clock.require_same_clock(guess, maps)
    own = guess["time"].to_numpy().astype(observed.time_dtype).view(np.int64)
    if times[0] < own.min() - window or times[-1] > own.max() + window:
        raise XskyError(
            f"first_guess runs from {guess['time'].values.min()} to {guess['time'].values.max()}, "
            "which does not cover the maps' times. Give a longer one, or choose times=."
        )
    order = np.argsort(own)
    picks: Indices = order[np.searchsorted(own[order][:-1] + np.diff(own[order]) // 2, times)]
    return picks


def _corners(
    north: Floats, east: Floats, latitude: Floats, longitude: Floats
) -> tuple[tuple[Indices, Floats], tuple[Indices, Floats]]:
    """Bracket places along each axis."""
    east = np.unwrap(east.ravel(), period=360)
    step = np.abs(np.diff(east)).max(initial=0)
    order = np.argsort(east)
    if east.max() + step * 1.001 >= east.min() + 360 > east.max():  # round the world
        order, east = np.append(order, order[0]), np.append(east[order], east.min() + 360)
        step = 0
    else:
        east = east[order]
    rows = np.argsort(north.ravel())
    longitude = wrap_longitude(longitude, west=east[0] - min(step / 2, (360 - np.ptp(east)) / 2))
    return _bracket(north.ravel()[rows], rows, latitude), _bracket(east, order, longitude)


def _bracket(axis: Floats, index: Indices, places: Floats) -> tuple[Indices, Floats]:
    """Return the indices either side of each place, and the second one's share.

    The share is NaN more than half a step beyond the ends.
    """
    position = np.interp(places, axis, np.arange(len(axis)))
    steps = np.diff(axis) if len(axis) > 1 else np.zeros(1)
    inside = (places >= axis[0] - steps[0] / 2) & (places <= axis[-1] + steps[-1] / 2)
    # A place on a grid line, to rounding, must owe nothing to the next line, which may be NaN.
    position = np.where(abs(position - position.round()) < 1e-3, position.round(), position)
    position = np.where(inside, position, 0)
    below = position.astype(np.intp)
    return index.take([below, below + 1], mode="clip"), np.where(inside, position - below, np.nan)
