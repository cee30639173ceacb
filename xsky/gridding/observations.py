"""Station data in one form, whether it comes as a list of reports or along time and station."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import XskyError
from xsky.core.reports import VISIBILITY_ATTRS, in_metres, number_sites
from xsky.core.sphere import unit_vectors, wrap_longitude
from xsky.core.types import Floats, Indices, Nanoseconds
from xsky.core.units import to_units

#: Variables that describe a report, and so are never the default variable to analyse.
_METADATA = {
    "altitude",
    "censored",
    "is_camera",
    "uncertainty",
    "weight",
    "latitude",
    "longitude",
    "lat",
    "lon",
    "time",
}
#: The usual names of wind direction.
_DIRECTION = re.compile(r"wind.*dir|\b(wdir|drct|wd|win_d)(\b|_)|风向", re.IGNORECASE)
#: A missing time (NaT) as an integer. It sorts first.
_NO_TIME = np.iinfo(np.int64).min
_UNKNOWN = xr.Variable((), np.nan)


class Readings(NamedTuple):
    """Observations in order of time.

    The arrays are either all along one axis, or broadcast to (time, station). The last four
    may be Dask arrays. `depression` is the temperature minus the dew point, and `cloud_base` is in
    metres above the ground. Either may be NaN.
    """

    time: Nanoseconds
    site: Indices
    value: Any
    weight: Any
    depression: Any
    cloud_base: Any


@dataclass(frozen=True)
class Sites:
    """The distinct instruments: each is a name at a position."""

    name: NDArray[Any]
    latitude: Floats
    longitude: Floats
    is_camera: NDArray[np.bool_]
    #: Metres above sea level, or NaN if the reports do not say.
    altitude: Floats

    def points(self, chosen: Indices) -> Floats:
        """Return the unit vectors of some sites."""
        return unit_vectors(latitude=self.latitude[chosen], longitude=self.longitude[chosen])


class _SiteVariables(NamedTuple):
    """The variables of a dataset that say who made each report."""

    name: xr.Variable
    latitude: xr.Variable
    longitude: xr.Variable
    is_camera: xr.Variable
    altitude: xr.Variable


class _ReadingVariables(NamedTuple):
    """The variables of a dataset that say what was measured."""

    value: xr.Variable
    weight: xr.Variable
    depression: xr.Variable
    cloud_base: xr.Variable


@dataclass(frozen=True)
class Observations:
    """One variable's observations, and the sites that made them."""

    name: str
    attrs: dict[str, Any]
    sites: Sites
    readings: Readings
    #: Dates or durations, in nanoseconds.
    time_dtype: np.dtype[Any]
    utc: bool

    @classmethod
    def of(cls, ds: xr.Dataset, variable: str | None) -> Self:
        """Take `variable` from a dataset. Data along time and station stay lazy."""
        name = choose_variable(ds, variable)
        if _DIRECTION.search(f"{name} {ds.variables[name].attrs.get('standard_name', '')}"):
            raise XskyError(
                f"{name!r} is a direction, and the mean of 350 and 10 degrees would be 180. "
                "Analyse the wind's eastward and northward components instead."
            )
        ds = with_coordinates(ds)
        variables = ds.variables  # far quicker to handle than DataArrays
        data, time, weight = variables[name], variables["time"], xr.Variable((), 1.0)
        measured = _ReadingVariables(data, weight, _UNKNOWN, _UNKNOWN)
        if name == "visibility":
            data = in_metres(data)
            measured = _ReadingVariables(
                value=data,
                weight=variables.get("weight", weight),
                depression=_depression(ds),
                cloud_base=_height(ds, "cloud_base_height"),
            )
        has_interval = "visibility_upper" in variables  # only cameras give one
        who = _SiteVariables(
            name=variables["station"] if "station" in variables else ds["station"].variable,
            latitude=variables["latitude"],
            longitude=variables["longitude"],
            is_camera=variables.get("is_camera", xr.Variable((), has_interval)),
            altitude=_height(ds, "altitude"),
        )

        site_dims = {dim for part in who for dim in part.dims}
        has_fixed_stations = len(site_dims) == 1 and "time" not in site_dims
        if has_fixed_stations and set(data.dims) == {"time", *site_dims}:
            sites, readings = _read_time_by_station(measured, time, who, site_dims.pop())
        else:
            extra_dims = set(data.dims) - site_dims - set(time.dims)
            if extra_dims:
                raise XskyError(
                    f"{name!r} also runs along {sorted(map(str, extra_dims))}, and a map needs one "
                    "value for a station and time. Select along that first, with .isel()."
                )
            sites, readings = _read_reports(measured, time, who)
        if not (readings.site.size and readings.time.size):
            raise XskyError(
                "No report has both a position and a time. "
                "If the file gives no positions, open it with positions=."
            )
        time_dtype = np.dtype(f"{time.dtype.kind}8[ns]")
        return cls(name, _attributes(name, data), sites, readings, time_dtype, clock.is_utc(ds))

    def reporting_sites(self) -> NDArray[np.bool_]:
        """Say which sites have the variable. Others may still give humidity."""
        if self.readings.site.ndim == 2:  # the values may be lazy, so they are not read
            return np.ones(len(self.sites.name), bool)
        with_value = self.readings.site[np.isfinite(self.readings.value)]
        return np.bincount(with_value, minlength=len(self.sites.name)) > 0

    def network_sites(self) -> Indices:
        """Return the sites whose spacing sets the default radii.

        A ship is a new site at each report. So in a long record, where most reports come from
        sites that report three times or more, the sites that report only once are left out.
        """
        if self.readings.site.ndim == 2:  # along time and station, where no site moves
            return np.arange(len(self.sites.name))
        counts = np.bincount(self.readings.site[np.isfinite(self.readings.value)])
        is_long_record = counts[counts >= 3].sum() > counts.sum() / 2
        min_count = 2 if is_long_record else 1
        return np.flatnonzero(counts >= min_count)

    def near(self, times: Nanoseconds, window: int) -> Readings:
        """Return the readings within `window` of any of some ascending `times`, or a few more."""
        starts, stops = window_bounds(self.readings.time.ravel(), times, window)
        chosen: slice | Indices = slice(starts[0], stops[-1])
        # A slice copies nothing, so it is used unless over half of it is not needed.
        if (stops - starts).sum() < (stops[-1] - starts[0]) / 2:
            spans = [np.arange(start, stop) for start, stop in zip(starts, stops, strict=True)]
            chosen = np.unique(np.concatenate(spans))
        length = len(self.readings.time)
        # An array that does not vary with time has length 1, and is kept whole.
        return Readings(*(part[chosen] if len(part) == length else part for part in self.readings))


def window_bounds(
    reading_times: Nanoseconds, times: Nanoseconds, window: int
) -> tuple[Indices, Indices]:
    """Return where the ascending `reading_times` within `window` of each time start and stop."""
    starts = reading_times.searchsorted(times - window)
    stops = reading_times.searchsorted(times + window, side="right")
    return starts, stops


def choose_variable(ds: xr.Dataset, variable: str | None) -> str:
    """Return `variable`; by default visibility, or else the only variable there is."""
    numeric = [str(name) for name in ds.data_vars if ds.variables[name].dtype.kind in "fiub"]
    choices = [name for name in numeric if name not in _METADATA]
    if variable is None and len(choices) == 1:
        return choices[0]
    wanted = variable or "visibility"
    if wanted in numeric:
        return wanted
    raise XskyError(
        f"These data have no numeric variable {wanted!r}. Choose among {choices} "
        "with variable=. open_stations reads a file's other columns with column=."
    )


def with_coordinates(ds: xr.Dataset) -> xr.Dataset:
    """Check that `ds` holds station data, and supply a name and a time if it has none."""
    for short_name, name in ("lat", "latitude"), ("lon", "longitude"):
        if short_name in ds and name not in ds:
            ds = ds.rename_vars({short_name: name})
    if "latitude" not in ds or "longitude" not in ds or "latitude" in ds.dims:
        raise XskyError(
            "Station data need coordinates latitude and longitude along their reports or stations, "
            "as open_stations gives. A map or a camera's frames cannot be analysed."
        )
    if "station" not in ds and "station" not in ds.dims:
        ds = ds.assign_coords(station=np.array("unnamed", object))
    if "time" not in ds:
        ds = ds.assign_coords(time=np.timedelta64(0, "ns"))
    if ds.variables["time"].dtype.kind not in "Mm":
        raise XskyError(f"time holds {ds['time'].dtype}. Convert it, with pandas.to_datetime.")
    return ds


def has_position(latitude: Floats, longitude: Floats) -> NDArray[np.bool_]:
    """Say which positions are known. Raise an error for any that is not on the Earth."""
    wrong = (abs(latitude) > 90) | (abs(longitude) > 360)
    if wrong.any():
        raise XskyError(
            f"Latitude {latitude[wrong][0]}, longitude {longitude[wrong][0]} is not on the Earth. "
            "Check that the two are not swapped, and set unknown positions to NaN."
        )
    return np.isfinite(latitude) & np.isfinite(longitude)


def flatten(data: xr.Variable, sizes: dict[Any, int]) -> NDArray[Any]:
    """Broadcast `data` to the dimensions in `sizes`, and return it as a 1-D array."""
    if data.dims and data.dims != tuple(sizes):
        data = data.set_dims(sizes).transpose(*sizes)
    return np.broadcast_to(data.values, tuple(sizes.values())).ravel()


def _depression(ds: xr.Dataset) -> xr.Variable:
    """Return the dew-point depression in kelvin, which is zero in saturated air."""
    if "air_temperature" not in ds or "dew_point_temperature" not in ds:
        return _UNKNOWN
    temperature = to_units(ds.variables["air_temperature"], "K")
    return temperature - to_units(ds.variables["dew_point_temperature"], "K")


def _height(ds: xr.Dataset, name: str) -> xr.Variable:
    """Return a height in metres, or NaN if the data do not have it."""
    if name not in ds or ds.variables[name].dtype.kind not in "fiu":
        return _UNKNOWN
    return to_units(ds.variables[name].to_base_variable(), "m")


def _read_time_by_station(
    measured: _ReadingVariables, time: xr.Variable, who: _SiteVariables, station_dim: Hashable
) -> tuple[Sites, Readings]:
    """Sort data along time and station by time, without computing it."""
    station_sizes = {station_dim: measured.value.sizes[station_dim]}
    name, latitude, longitude, *more = (flatten(part, station_sizes) for part in who)
    placed = np.flatnonzero(has_position(latitude, longitude))
    sites, site = _find_sites(*(part[placed] for part in (name, latitude, longitude, *more)))

    times = to_nanoseconds(time.to_numpy())
    order = np.argsort(times, kind="stable")
    order = order[times[order] != _NO_TIME]

    def select(variable: xr.Variable) -> Any:
        if not variable.dims:
            return variable.data[None, None]
        dims = ("time", station_dim)
        selected = variable if variable.dims == dims else variable.set_dims(dims)
        for dim, index in ("time", order), (station_dim, placed):
            # Indexing copies, so it is skipped where it would change nothing.
            if dim in variable.dims and not np.array_equal(index, np.arange(variable.sizes[dim])):
                selected = selected.isel({dim: index})
        return selected.data

    return sites, Readings(times[order, None], site[None], *map(select, measured))


def _read_reports(
    measured: _ReadingVariables, time: xr.Variable, who: _SiteVariables
) -> tuple[Sites, Readings]:
    """Flatten data of any other layout into one reading for each report."""
    sizes: dict[Hashable, int] = {}
    for variable in (measured.value, *who):
        sizes.update(variable.sizes)
    name, latitude, longitude, *more = (flatten(part, sizes) for part in who)
    times = to_nanoseconds(flatten(time, sizes))
    kept = np.flatnonzero(has_position(latitude, longitude) & (times != _NO_TIME))
    kept = kept[np.argsort(times[kept], kind="stable")]
    sites, site = _find_sites(*(part[kept] for part in (name, latitude, longitude, *more)))
    return sites, Readings(times[kept], site, *(flatten(part, sizes)[kept] for part in measured))


def _find_sites(
    name: NDArray[Any],
    latitude: Floats,
    longitude: Floats,
    is_camera: NDArray[Any],
    altitude: Floats,
) -> tuple[Sites, Indices]:
    """Return the distinct sites among some reports, and the number of each report's site."""
    latitude = latitude.astype(float)
    longitude = wrap_longitude(longitude)
    is_camera = is_camera == 1  # NaN counts as a meter
    # A camera may share a meter's name and position, and is still a site of its own.
    site = number_sites(name, latitude, longitude, is_camera)
    example = np.zeros(site.max(initial=-1) + 1, np.intp)  # one report from each site
    example[site] = np.arange(len(site))
    # A site's reports may differ in altitude, or leave it out. The choice must not follow order.
    site_altitude = np.full(len(example), np.nan)
    np.fmin.at(site_altitude, site, altitude.astype(float))
    sites = Sites(
        name[example], latitude[example], longitude[example], is_camera[example], site_altitude
    )
    return sites, site


def _attributes(name: str, data: xr.Variable) -> dict[str, Any]:
    """Return those attributes of the reports that are also true of their analysis."""
    if name == "visibility":
        return dict(VISIBILITY_ATTRS)
    keys = ("standard_name", "long_name", "units")
    return {"long_name": name} | {key: value for key, value in data.attrs.items() if key in keys}
