"""Grids to analyse on: xsky's own, a pyresample area, or another dataset's."""

import math
import numbers
import tomllib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xsky.core.catalog import catalog_path
from xsky.core.cf import is_grid_mapping
from xsky.core.errors import XskyError
from xsky.core.sphere import wrap_longitude

if TYPE_CHECKING:
    from pyresample.geometry import BaseDefinition

GridLike: TypeAlias = "Grid | str | BaseDefinition | xr.Dataset | xr.DataArray"
Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)

#: The most points in a grid. The whole world at 0.05 degrees has 26 million.
MAX_POINTS = 100_000_000

#: The finest step in degrees, about 0.1 m.
_MIN_STEP = 1e-6
#: An edge this close to a whole number of steps, as a fraction of a step, counts as on it.
_STEP_ROUNDING = 1e-6
#: Coordinates are rounded to this many decimals, so that 31.2 can be selected as 31.2.
_DECIMALS = 9
#: `Grid.around` covers at least this many degrees, so that a single station has a map around it.
_MIN_SIZE = 0.5
#: The steps in degrees that `round_step` chooses from, and the most steps it allows along a side.
_ROUND_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
_MAX_STEPS_ALONG_SIDE = 500
#: The steps of an even axis differ by less than this fraction. It allows for float32 coordinates.
_EVEN_TOLERANCE = 0.01

_NO_GRID = (
    "That dataset has no grid. It needs latitude (from -90 to 90) and longitude, either along "
    "one dimension each, or both along the same two."
)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Points evenly spaced in latitude and longitude, from the south-west corner.

    The east and north edges are points too, if a whole number of steps reaches them. A grid that
    crosses the date line has `east` below `west`, or above 180; its longitudes keep rising.

    Raises
    ------
    XskyError
        If the edges are out of order or off the Earth, or the grid has too many points.

    Examples
    --------
    >>> import xsky
    >>> xsky.Grid(west=120.8, east=122.3, south=30.5, north=32.0, step=0.01).shape
    (151, 151)
    >>> xsky.Grid(west=179, east=-179, south=0, north=1, step=1).longitude
    array([179., 180., 181.])
    """

    west: float
    east: float
    south: float
    north: float
    step: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, numbers.Real) or not math.isfinite(value):
                raise XskyError(f"A grid's {name} must be a number of degrees, not {value!r}.")
            object.__setattr__(self, name, float(value))
        if not -90 <= self.south <= self.north <= 90:
            raise XskyError(
                f"A grid cannot run from south={self.south} to north={self.north}. "
                "Give latitudes from -90 to 90, with the lower one as south."
            )
        # `east` may be below `west` only across the date line, or across Greenwich in 0 to 360.
        crosses_date_line = self.west > 0 > self.east
        crosses_greenwich = self.west > 180 > self.east
        in_order = self.west <= self.east or crosses_date_line or crosses_greenwich
        in_range = min(self.west, self.east) >= -360 and 0 <= self._width <= 360
        if not (in_order and in_range):
            raise XskyError(
                f"A grid cannot run from west={self.west} to east={self.east}. Give the lower "
                "longitude as west; across the date line, write west=170, east=-170."
            )
        if self.step < _MIN_STEP:
            raise XskyError(f"A grid's step must be positive, in degrees, not step={self.step}.")
        _check_points(math.prod(self.shape))

    @classmethod
    def named(cls, name: str) -> Self:
        """Return a domain from the catalog.

        Examples
        --------
        >>> import xsky
        >>> xsky.Grid.named("shanghai")
        Grid(west=120.8, east=122.3, south=30.5, north=32.0, step=0.01)
        """
        domains = tomllib.loads(catalog_path("domains.toml").read_text(encoding="utf-8"))
        if name.casefold() not in domains:
            raise XskyError(f"No domain is named {name!r}. Choose among {', '.join(domains)}.")
        return cls(**domains[name.casefold()])

    @classmethod
    def around(
        cls, *, latitude: ArrayLike, longitude: ArrayLike, step: float | None = None
    ) -> Self:
        """Return a grid that holds some places, with a margin of a tenth.

        By default `step` is the `round_step` of the longer side.

        Examples
        --------
        >>> import xsky
        >>> xsky.Grid.around(latitude=[-18, -16], longitude=[177, -179])
        Grid(west=176.6, east=181.4, south=-18.4, north=-15.6, step=0.01)
        """
        latitudes, longitudes = np.asarray(latitude, float), np.asarray(longitude, float)
        known = np.isfinite(latitudes) & np.isfinite(longitudes)
        if not known.any():
            raise XskyError("No station has a position. Open the reports with positions=.")
        latitudes, longitudes = latitudes[known], _in_narrowest_range(longitudes[known])
        size = max(np.ptp(latitudes), np.ptp(longitudes), _MIN_SIZE)
        margin = size / 10
        if step is None:
            step = round_step(size * 1.2)  # with both margins
        cls(west=0, east=0, south=0, north=0, step=step)  # raises an error for a bad step
        west = _round_down(longitudes.min() - margin, step)
        east = _round_up(longitudes.max() + margin, step)
        south = _round_down(latitudes.min() - margin, step)
        north = _round_up(latitudes.max() + margin, step)
        east = min(east, west + 360 - step)
        return cls(west=west, east=east, south=max(south, -90), north=min(north, 90), step=step)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of latitudes and of longitudes."""
        rows = int((self.north - self.south) / self.step + _STEP_ROUNDING) + 1
        columns = int(self._width / self.step + _STEP_ROUNDING) + 1
        return rows, columns

    @property
    def latitude(self) -> NDArray[np.float64]:
        """The latitudes, ascending."""
        return (self.south + self.step * np.arange(self.shape[0])).round(_DECIMALS)

    @property
    def longitude(self) -> NDArray[np.float64]:
        """The longitudes, ascending."""
        return (self.west + self.step * np.arange(self.shape[1])).round(_DECIMALS)

    @property
    def _width(self) -> float:
        return eastward_width(self.west, self.east)


def eastward_width(west: float, east: float) -> float:
    """Return the degrees from `west` eastwards to `east`, across the date line if needed."""
    width = east - west
    return width + 360 if width < 0 else width


def round_step(degrees: float) -> float:
    """Return a round step that gives 200 to 500 points along a side, but is at least 0.001."""
    for step in _ROUND_STEPS:
        if degrees / step <= _MAX_STEPS_ALONG_SIDE:
            return step
    return 1.0


def grid_coords(grid: GridLike) -> xr.Dataset:
    """Return any kind of grid as a dataset of coordinates alone.

    Either ``latitude`` and ``longitude`` are its dimensions, or both are two-dimensional, with NaN
    off the Earth. A grid that is not xsky's own keeps its order, so that results line up with it.

    Examples
    --------
    >>> dict(grid_coords(xr.Dataset(coords={"lat": [1, 0], "lon": [5, 6, 7]})).sizes)
    {'latitude': 2, 'longitude': 3}
    """
    if isinstance(grid, str):
        grid = Grid.named(grid)
    if isinstance(grid, Grid):
        return _own_coords(grid).copy()
    if isinstance(grid, xr.Dataset | xr.DataArray):
        return _dataset_coords(with_positions(grid))  # type: ignore[type-var]
    if hasattr(grid, "get_lonlats"):
        return _area_coords(grid)
    raise XskyError(
        f"A {type(grid).__name__} is not a grid. Give an xsky.Grid, the name of a domain, "
        "a pyresample area, or a dataset with latitude and longitude."
    )


def with_positions(data: Labelled) -> Labelled:
    """Give latitudes and longitudes to a raster that has only x, y and a CF grid mapping.

    That is how rioxarray opens a GeoTIFF. Any other data are returned as they are.
    """
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    mappings = [item.attrs for item in variables.values() if is_grid_mapping(item)]
    has_positions = _find_variable(variables, "latitude", "lat") is not None
    if has_positions or not mappings:
        return data
    if {"projection_x_coordinate", "projection_y_coordinate"} <= variables.keys():  # from Iris
        return with_positions(data.rename(projection_x_coordinate="x", projection_y_coordinate="y"))
    if not {"x", "y"} <= variables.keys():
        return data
    from pyproj import CRS, Transformer

    crs = CRS.from_cf(mappings[0])
    if crs.is_geographic and not crs.is_derived:
        return data.rename(x="longitude", y="latitude")
    _check_points(data.sizes["x"] * data.sizes["y"])
    is_in_metres = crs.axis_info[0].unit_name == "metre"
    for name in "x", "y":
        if is_in_metres and data[name].attrs.get("units") == "km":  # as THREDDS servers give them
            attrs = data[name].attrs | {"units": "m"}
            data = data.assign_coords({name: (name, data[name].to_numpy() * 1000.0, attrs)})
    to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    longitude, latitude = to_degrees.transform(*np.meshgrid(data["x"], data["y"]))
    return data.assign_coords(latitude=(("y", "x"), latitude), longitude=(("y", "x"), longitude))


def grid_dims(coords: xr.Dataset | xr.DataArray) -> tuple[str, str]:
    """Return the names of the dimensions of a grid's rows and columns."""
    variables = coords.variables if isinstance(coords, xr.Dataset) else coords.coords.variables
    return str(variables["latitude"].dims[0]), str(variables["longitude"].dims[-1])


def is_even(axis: NDArray[Any]) -> bool:
    """Say whether an axis's steps are all alike, to 1%."""
    steps = np.diff(axis)
    return len(steps) < 2 or bool(np.ptp(steps) < _EVEN_TOLERANCE * abs(steps.mean()))


def _in_narrowest_range(longitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Wrap longitudes so that they start just east of the widest gap between them."""
    ascending = np.unique(wrap_longitude(longitudes))
    gaps = np.diff(ascending, append=ascending[0] + 360)
    after_widest_gap = (gaps.argmax() + 1) % len(ascending)
    return wrap_longitude(ascending, west=ascending[after_widest_gap])


def _round_down(degrees: float, step: float) -> float:
    return float(np.round(np.floor(degrees / step + _STEP_ROUNDING) * step, _DECIMALS))


def _round_up(degrees: float, step: float) -> float:
    return -_round_down(-degrees, step)


def _check_points(count: int) -> None:
    if count > MAX_POINTS:
        raise XskyError(
            f"That grid has {count:,} points, and the limit is {MAX_POINTS:,}. "
            "Use a larger step, or a smaller area."
        )


@lru_cache(maxsize=8)
def _own_coords(grid: Grid) -> xr.Dataset:
    """Return a grid's coordinates. Building their indexes takes far longer than copying them."""
    return xr.Dataset(coords={"latitude": grid.latitude, "longitude": grid.longitude})


def _dataset_coords(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Return the grid of a dataset, from its coordinates or else from satpy's ``area``."""
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    latitude = _find_variable(variables, "latitude", "lat")
    longitude = _find_variable(variables, "longitude", "lon")
    if latitude is None or longitude is None:
        if "area" in data.attrs:
            return grid_coords(data.attrs["area"])
        raise XskyError(_NO_GRID)
    _check_points(math.prod({**latitude.sizes, **longitude.sizes}.values()))

    if _are_axes(latitude, longitude):
        return xr.Dataset(coords={"latitude": latitude.values, "longitude": longitude.values})
    if latitude.ndim == 2 and set(latitude.dims) == set(longitude.dims):
        projection = {
            name: variable
            for name, variable in variables.items()
            if name in latitude.dims or is_grid_mapping(variable)
        }
        longitude = longitude.transpose(*latitude.dims)
        coords = _curved_coords(latitude.values, longitude.values, latitude.dims)
        return coords.assign_coords(projection)
    raise XskyError(_NO_GRID)


def _find_variable(variables: Mapping[Hashable, xr.Variable], *names: str) -> xr.Variable | None:
    """Return the first variable that has one of `names`, in any letter case."""
    for name, variable in variables.items():
        if str(name).casefold() in names:
            return variable
    return None


def _are_axes(latitude: xr.Variable, longitude: xr.Variable) -> bool:
    """Say whether each runs along a dimension of its own, with valid values."""
    if latitude.ndim != 1 or longitude.ndim != 1 or latitude.dims == longitude.dims:
        return False
    if latitude.size == 0 or longitude.size == 0:
        return False
    return bool((abs(latitude.values) <= 90).all() and np.isfinite(longitude.values).all())


def _area_coords(area: Any) -> xr.Dataset:
    """Return the grid of a pyresample area or swath, with an area's projection."""
    if len(area.shape) != 2:
        raise XskyError("That area is no grid: it needs rows and columns.")
    _check_points(area.size)
    longitude, latitude = area.get_lonlats()
    coords = _curved_coords(latitude, longitude, ("y", "x"))
    if not hasattr(area, "projection_x_coords"):  # a swath
        return coords
    axis_attrs = {attrs["axis"]: attrs for attrs in area.crs.cs_to_cf()}
    return coords.assign_coords(
        x=("x", area.projection_x_coords, axis_attrs["X"]),
        y=("y", area.projection_y_coords, axis_attrs["Y"]),
        crs=((), 0, area.crs.to_cf()),
    )


def _curved_coords(
    latitude: ArrayLike, longitude: ArrayLike, dims: tuple[Hashable, ...]
) -> xr.Dataset:
    """Return two-dimensional coordinates, with NaN at the points that are off the Earth."""
    latitude, longitude = np.asarray(latitude, float), np.asarray(longitude, float)
    on_earth = (abs(latitude) <= 90) & np.isfinite(longitude)
    if not on_earth.any():
        raise XskyError("No point of that grid lies on the Earth. Check its extent.")
    return xr.Dataset(
        coords={
            "latitude": (dims, np.where(on_earth, latitude, np.nan)),
            "longitude": (dims, np.where(on_earth, longitude, np.nan)),
        }
    )
