"""CF metadata that every output shares."""

import numpy as np
import xarray as xr

from xsky.core.errors import without_secrets
from xsky.core.version import VERSION

CONVENTIONS = "CF-1.11"
#: The layout of results. One with no ``format_version`` is from xsky 0.1.0, and still opens.
FORMAT_VERSION = 1

AZIMUTH_ATTRS = {"long_name": "azimuth, clockwise from true north", "units": "degree"}
ELEVATION_ATTRS = {"long_name": "elevation above the horizon", "units": "degree"}

COORDINATE_ATTRS = {
    "latitude": {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"},
    "station": {"long_name": "station or camera name"},
    "source": {"long_name": "file that holds the frame"},
    "source_frame": {"long_name": "frame number within that file, from zero", "units": "1"},
}

#: The grid mapping of a grid of latitudes and longitudes. It is written out, because asking pyproj
#: for it takes longer than making a small map. A test compares the two.
WGS84_ATTRS = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "longitude_of_prime_meridian": 0.0,
    "crs_wkt": (
        'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
        'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],'
        'AXIS["Latitude",NORTH],AXIS["Longitude",EAST],AUTHORITY["EPSG","4326"]]'
    ),
}

# By default xarray chooses the time unit from the values that it is writing. A frame appended
# 40 ms after the first then reads back 40 days later. So xsky takes the unit from the dtype.
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NO_LEAP_SECONDS = {"units_metadata": "leap_seconds: none"}
# Text is stored as objects, because Zarr 3 has no standard for NumPy's fixed-length text. The
# metadata keeps an empty array of text from being saved as numbers.
_TEXT = np.dtype(object, metadata={"element_type": str})


def describe(
    ds: xr.Dataset, *, title: str, call: str, kind: str | None = None, history: str = ""
) -> xr.Dataset:
    """Replace a result's global attributes, and describe its common coordinates and any grid.

    Parameters
    ----------
    ds
        The result. Its own variables should already have their attributes.
    title
        What the result is.
    call
        The call that made it. No date is added, so that a rerun gives an identical result.
    kind
        Its name in the table of datasets, such as "events".
    history
        The input's history, which the new line follows.

    Examples
    --------
    >>> describe(xr.Dataset(), title="Nothing", call="example()").attrs["history"]
    'xsky ...: example()'
    """
    ds = ds.copy()
    ds.attrs = {
        "Conventions": CONVENTIONS,
        "format_version": FORMAT_VERSION,
        "title": title,
        "history": f"{history}\nxsky {VERSION}: {without_secrets(call)}".lstrip(),
    }
    if kind:
        ds.attrs["xsky_kind"] = kind
    for name, variable in ds.variables.items():
        variable.attrs = variable.attrs | COORDINATE_ATTRS.get(str(name), {})
        if name in ds.dims and variable.dtype.kind == "f":
            variable.encoding["_FillValue"] = None  # CF allows no gaps in a dimension
        is_text = variable.dtype.kind in "OUT"
        if is_text and name not in ds.indexes and variable.chunks is None:
            variable.data = variable.values.astype(_TEXT)
            variable.encoding = {}
    return describe_time(add_grid_mapping(ds))


def wgs84() -> xr.Variable:
    """Return the coordinate ``crs`` of a grid of latitudes and longitudes."""
    return xr.Variable((), np.array(0, np.int32), WGS84_ATTRS)


def is_grid_mapping(variable: xr.Variable) -> bool:
    """Say whether a variable describes a coordinate reference system.

    A projection that CF has no name for, such as Web Mercator, has only its WKT.
    """
    return "grid_mapping_name" in variable.attrs or "crs_wkt" in variable.attrs


def add_grid_mapping(ds: xr.Dataset) -> xr.Dataset:
    """Tie each gridded variable to its coordinate reference system, in place.

    A grid of latitudes and longitudes gets the coordinate ``crs``, and a projected grid keeps its
    own. The link is an attribute and not an encoding, so that it outlasts arithmetic, and ``crs``
    is still a coordinate when a saved file is opened.

    Examples
    --------
    >>> ds = xr.Dataset({"fog": (("latitude", "longitude"), [[1]])})
    >>> add_grid_mapping(ds.assign_coords(latitude=[31], longitude=[121])).fog.grid_mapping
    'crs'
    """
    if "latitude" not in ds.variables or "longitude" not in ds.variables:
        return ds
    latitude, longitude = ds.variables["latitude"], ds.variables["longitude"]
    grid_dims = {*latitude.dims, *longitude.dims}
    if len(grid_dims) != 2:
        return ds
    mappings = [name for name, item in ds.variables.items() if is_grid_mapping(item)]
    if not mappings:
        if grid_dims != {"latitude", "longitude"}:  # a swath, which has no projection
            if "time" in ds.dims:
                # Nothing marks a swath's dimensions as Y and X. The CF checker then accepts time
                # before them only as NetCDF's record dimension.
                ds.encoding["unlimited_dims"] = {"time"}
            return ds
        ds.coords["crs"] = wgs84()
        mappings = ["crs"]
    mapping = ds.variables[mappings[0]]
    mapping.attrs = {"long_name": "coordinate reference system"} | mapping.attrs
    for name in ds.data_vars:
        variable = ds.variables[name]
        if grid_dims <= set(variable.dims):
            variable.attrs = variable.attrs | {"grid_mapping": mappings[0]}
            variable.encoding.pop("grid_mapping", None)
    return ds


def describe_time(ds: xr.Dataset) -> xr.Dataset:
    """Give ``time`` its attributes, and every time and duration an exact encoding, in place."""
    for variable in ds.variables.values():
        if variable.dtype.kind in "Mm":
            units = _time_units(variable)
            variable.encoding = {"units": units, "dtype": "int64"}
        if variable.dtype.kind == "M":
            variable.encoding |= {"units": f"{units} since 1970-01-01", "calendar": "standard"}
            variable.attrs = variable.attrs | _NO_LEAP_SECONDS
    if "time" in ds.variables:
        time = ds.variables["time"]
        time.attrs = (
            {"standard_name": "time", "long_name": "time"} | _NO_LEAP_SECONDS
            if time.dtype.kind == "M"
            else {"long_name": "time since the first frame"}
        )
    return ds


def _time_units(variable: xr.Variable) -> str:
    """Name the dtype's unit. cftime cannot read nanoseconds, so they are used only if needed."""
    unit = np.datetime_data(variable.dtype)[0]
    if unit == "ns" and variable.chunks is None:
        values = variable.values[~np.isnat(variable.values)]
        has_nanoseconds = (values.view("int64") % 1000).any()
        unit = "ns" if has_nanoseconds else "us"
    return _TIME_UNITS[unit]
