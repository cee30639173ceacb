"""`cressman`: maps from station data."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike
from xarray.indexes import PandasIndex

from xsky.core import cf, clock
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.grid import GridLike, grid_coords, grid_dims
from xsky.core.reports import CAMERA, METER
from xsky.core.types import Duration
from xsky.gridding import blocks
from xsky.gridding.cells import OUTSIDE
from xsky.gridding.deferred import Once, deferred
from xsky.gridding.geometry import Geometry
from xsky.gridding.ground import TerrainLike
from xsky.gridding.guess import FirstGuess
from xsky.gridding.settings import Options, Settings
from xsky.gridding.snapshots import Pick
from xsky.gridding.suspects import SUSPECT
from xsky.gridding.times import SECOND, Times
from xsky.parallel.threads import one_thread

#: The most points times maps. Ten years of hourly maps on ERA5's global grid have 91 billion.
MAX_VALUES = 100_000_000_000

# The maps of one block share their distances and weights, so larger blocks are faster but use more
# memory. Both limits are rules of thumb.
#: The most values in a block: 36 MB of float32.
_BLOCK_VALUES = 9_000_000
#: The most maps in a block: a week of hours.
_BLOCK_TIMES = 168

#: Times are saved in seconds because cftime cannot read nanoseconds. They are floats so that any
#: later time can be appended.
_TIME_ENCODING = {"units": "seconds since 1970-01-01", "dtype": "float64", "_FillValue": None}

_ATTRS: dict[str, dict[str, Any]] = {
    "fog_probability": {"long_name": "probability of visibility under 1 km", "units": "1"},
    "station_count": {"long_name": "stations that report within the widest radius", "units": "1"},
    "nearest_station_distance": {
        "long_name": "great-circle distance to the nearest station that reports",
        "units": "m",
    },
    "station_marker": {
        "long_name": "the kinds of report in the cell",
        "flag_masks": np.array([METER, CAMERA, SUSPECT], np.int8),
        "flag_meanings": "meter camera suspect",
    },
}


def cressman(
    ds: xr.Dataset,
    grid: GridLike,
    *,
    variable: str | None = None,
    times: "Times | None" = None,
    every: Duration | None = None,
    window: Duration | None = None,
    pick: Pick = "nearest",
    radii: ArrayLike | None = None,
    log: bool | None = None,
    taper: bool | None = None,
    first_guess: FirstGuess | None = None,
    terrain: TerrainLike | None = None,
) -> xr.Dataset:
    """Analyse station data onto a grid by Cressman's successive correction.

    A station at great-circle distance d has weight (R² - d²) / (R² + d²) in a pass of radius R,
    times its ``weight`` from `combine_reports`. Each value stays within the reports that reach
    it and the first guess, and is NaN beyond the first radius from every station.

    Visibility also gets ``fog_probability``. It uses the stations' ``altitude``,
    ``air_temperature``, ``dew_point_temperature`` and ``cloud_base_height``, if the data have them.

    Parameters
    ----------
    ds
        Reports, or data along time and station, with coordinates latitude and longitude.
    grid
        An `xsky.Grid`, a named domain, a pyresample area, or a dataset whose grid to use.
    variable
        What to analyse: by default visibility, or else the only variable.
    times
        When to analyse, on the reports' clock. By default one round of reports gives one map, and
        stations that report repeatedly give several. A time with too few stations gets no map.
    every
        The time between maps, such as "10min", instead of `times`.
    window
        How far from a map's time a report may lie: 30 minutes by default.
    pick
        Which of a station's reports within the window to use: the "nearest" or the "minimum".
    radii
        The radius of each pass, in metres. By default they follow the station spacing, `log`,
        `taper` and `terrain` are on, and suspect reports are left out. Given radii make the
        textbook analysis, and one gives MetPy's.
    log
        Whether to analyse the logarithm of visibility, so that 200 m of fog counts for as much as
        20 km of clear air.
    taper
        Whether corrections fade to nothing at the radius. Otherwise a lone station leaves a disc.
    first_guess
        A number, or a field on any grid, for the passes to correct. It remains where no station
        reaches. It may be a forecast along ``step``, and any time that it has must be current.
    terrain
        Whether a station weighs less at another height, or across a coast. Give a field of ground
        height to use it in place of the built-in one, whose cells are 9 km wide.

    Returns
    -------
    xarray.Dataset
        The variable, ``station_count``, ``nearest_station_distance``, ``station_marker`` and, for
        visibility, ``fog_probability``. They run along time, latitude and longitude (or a projected
        grid's own dimensions). Several maps are Dask arrays.

    Raises
    ------
    XskyError
        If an option is not valid, no report has a position or lies near a map's time, the variable
        is a direction, or the maps are over the limit on size.

    See Also
    --------
    xsky.combine_reports : Join meters and cameras, with weights.
    xsky.cross_validate : Score the analysis at withheld stations.
    xsky.compare_cameras : Analyse without the cameras and with them.

    Examples
    --------
    Two stations 11 km apart, and points at each and midway:

    >>> import xarray as xr
    >>> import xsky
    >>> stations = {"latitude": ("report", [0, 0]), "longitude": ("report", [0, 0.1])}
    >>> reports = xr.Dataset({"visibility": ("report", [200, 5000])}, stations)
    >>> grid = xsky.Grid(west=0, east=0.1, south=0, north=0, step=0.05)
    >>> reports.sky.cressman(grid).visibility.values.round()
    array([[[ 200., 1000., 5000.]]], dtype=float32)
    >>> reports.sky.cressman(grid, radii=20_000).visibility.values.round()
    array([[[1858., 2600., 3342.]]], dtype=float32)
    """
    options = Options(
        variable=variable,
        times=times,
        every=every,
        window=window,
        pick=pick,
        radii=radii,
        log=log,
        taper=taper,
        first_guess=first_guess,
        terrain=terrain,
    )
    coords = grid_coords(grid)
    settings = Settings.of(ds, coords, options)
    observed, times_of_maps = settings.observed, settings.schedule.times
    _check_size(len(times_of_maps), math.prod(_grid_shape(coords)))
    has_area = min(coords.sizes.values()) > 1  # a line or a point seldom holds a station
    if has_area and not _holds_a_station(coords, settings):
        message = "No station lies inside the grid, so the maps may be empty. Check its edges."
        warnings.warn(message, XskyWarning, stacklevel=2)

    has_lazy_readings = any(hasattr(array, "dask") for array in observed.readings)
    if len(times_of_maps) > 1 or has_lazy_readings:
        fields = _lazy_fields(settings, coords)
    else:
        fields = _single_map_fields(settings, coords)

    maps = cf.describe(
        _as_dataset(fields, coords, settings),
        title=f"Cressman analysis of {observed.name}",
        call=f"cressman({settings})",
        kind="maps",
        history=ds.attrs.get("history", ""),
    )
    has_dates = observed.time_dtype.kind == "M"
    if has_dates and (times_of_maps % SECOND == 0).all():
        maps.variables["time"].encoding.update(_TIME_ENCODING)
    maps.attrs |= {"radii": list(settings.request.scheme.radii), "window": settings.window_text}
    return maps


def _grid_shape(coords: xr.Dataset) -> tuple[int, int]:
    rows, columns = grid_dims(coords)
    return coords.sizes[rows], coords.sizes[columns]


def _holds_a_station(coords: xr.Dataset, settings: Settings) -> bool:
    """Say whether any station is inside the grid. Finding every station's cell is left to last."""
    sites = settings.observed.sites
    latitude, longitude = coords.variables["latitude"].values, coords.variables["longitude"].values
    if latitude.ndim == 1:
        in_rows = (sites.latitude >= latitude.min()) & (sites.latitude <= latitude.max())
        in_columns = (sites.longitude >= longitude.min()) & (sites.longitude <= longitude.max())
        jumps_at_date_line = abs(np.diff(longitude)).max() > 180
        if (in_rows & in_columns).any() and not jumps_at_date_line:
            return True
    return bool((settings.request.cells != OUTSIDE).any())


def _check_size(time_count: int, point_count: int) -> None:
    if time_count * point_count > MAX_VALUES:
        raise XskyError(
            f"{time_count:,} maps of {point_count:,} points are over the limit of {MAX_VALUES:,} "
            "values. Use a coarser grid, a longer every=, or a shorter period at a time."
        )


def _coverage_dtypes(settings: Settings) -> dict[str, DTypeLike]:
    return {
        "station_count": settings.request.count_dtype,
        "nearest_station_distance": np.float32,
        "station_marker": np.int8,
    }


def _single_map_fields(settings: Settings, coords: xr.Dataset) -> dict[str, Any]:
    """Compute one analysis now, without Dask. The other variables follow when they are read."""
    block = next(settings.blocks(1))
    geometry = Geometry(settings.request, coords)
    snapshots = block.pick(block.readings)
    guess = block.guess and block.guess.loaded()
    analysis = blocks.analysis(geometry, snapshots, guess)
    shape = analysis.shape
    fields: dict[str, Any] = {settings.observed.name: analysis}
    if settings.observed.name == "visibility":
        unknown = np.isnan(analysis)  # the user may change the visibility before reading the rest
        probability = Once(partial(blocks.probability, geometry, snapshots, guess, unknown))
        fields["fog_probability"] = deferred(probability, "fog_probability", shape, np.float32)
    coverage = Once(partial(blocks.coverage, geometry, snapshots))
    for name, dtype in _coverage_dtypes(settings).items():
        fields[name] = deferred(coverage, name, shape, dtype)
    return fields


def _lazy_fields(settings: Settings, coords: xr.Dataset) -> dict[str, Any]:
    """Return Dask arrays, chunked along time.

    The analysis, the probability and the coverage are separate tasks, so a user who needs only the
    analysis does not pay for the rest.
    """
    import dask.array as da
    from dask.delayed import delayed

    shape = _grid_shape(coords)
    geometry = delayed(Geometry)(
        delayed(settings.request, traverse=False), delayed(partial(xr.Dataset.copy, coords))()
    )
    parts: dict[str, list[Any]] = defaultdict(list)
    for block in settings.blocks(_block_size(len(settings.schedule.times), math.prod(shape))):
        as_array = partial(da.from_delayed, shape=(len(block.times), *shape))
        snapshots = block.lazy_snapshots()
        analysis = delayed(_as_task)(blocks.analysis, geometry, snapshots, block.guess)
        parts[settings.observed.name].append(as_array(analysis, dtype=np.float32))
        if settings.observed.name == "visibility":
            unknown = delayed(np.isnan)(analysis)
            task = delayed(_as_task)(blocks.probability, geometry, snapshots, block.guess, unknown)
            parts["fog_probability"].append(as_array(task["fog_probability"], dtype=np.float32))
        coverage = delayed(_as_task)(blocks.coverage, geometry, snapshots)
        for name, dtype in _coverage_dtypes(settings).items():
            parts[name].append(as_array(coverage[name], dtype=dtype))
    return {name: da.concatenate(arrays) for name, arrays in parts.items()}


@one_thread()
def _as_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with the settings that suit a Dask worker."""
    return function(*arguments)


def _block_size(time_count: int, point_count: int) -> int:
    """Return the number of maps in a block, so that the blocks are as even as possible."""
    max_block_size = int(np.clip(_BLOCK_VALUES // point_count, 1, _BLOCK_TIMES))
    block_count = math.ceil(time_count / max_block_size)
    return math.ceil(time_count / block_count)


def _as_dataset(fields: dict[str, Any], coords: xr.Dataset, settings: Settings) -> xr.Dataset:
    """Give the fields their attributes and coordinates."""
    observed, times = settings.observed, settings.schedule.times
    dims = ("time", *grid_dims(coords))
    attrs = _ATTRS | {observed.name: observed.attrs}
    variables = {name: xr.Variable(dims, data, attrs[name]) for name, data in fields.items()}
    # Coordinates that bring their own indexes spare xarray from building and aligning them.
    time_index = PandasIndex(pd.Index(times.view(observed.time_dtype)), "time")
    is_utc = xr.Variable("time", np.full(len(times), observed.utc), clock.FLAG_ATTRS)
    all_coords = {**time_index.create_variables(), clock.FLAG: is_utc, **coords.variables}
    if coords.variables["latitude"].ndim == 1:
        all_coords["crs"] = cf.wgs84()
    return xr.Dataset(
        variables, xr.Coordinates(all_coords, {"time": time_index, **coords.xindexes})
    )
