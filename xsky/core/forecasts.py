"""Forecasts as they are downloaded: their visibility, and the times for which they are valid."""

import numpy as np
import xarray as xr

from xsky.core import clock

#: Visibility's names in forecasts, in lower case: xsky's, GRIB's, wgrib2's, THREDDS's and GrADS's.
_VISIBILITY_NAMES = ("visibility", "vis", "vis_surface", "visibility_surface", "vissfc")


def find_field(ds: xr.Dataset, name: str) -> xr.DataArray | None:
    """Return the variable `name`, or None. Visibility is also found under its other names."""
    if name in ds.data_vars:
        return ds[name]
    if name == "visibility":
        for key, data in ds.data_vars.items():
            has_standard_name = data.attrs.get("standard_name") == "visibility_in_air"
            if has_standard_name or str(key).casefold() in _VISIBILITY_NAMES:
                return data
    return None


def along_valid_time(field: xr.DataArray) -> xr.DataArray:
    """Give a forecast one dimension, ``time``, of the times for which it is valid.

    As downloaded, ``time`` is the start of the run and ``step`` the lead. Where runs overlap, the
    latest one is used. The result keeps ``valid_time`` and ``step``, so that it can be joined to
    others and passed again. A field that is no forecast is returned as it is.

    Examples
    --------
    >>> runs = np.array(["2024-12-01T00", "2024-12-01T06"], "M8[ns]")
    >>> steps = np.array([0, 6], "m8[h]").astype("m8[ns]")
    >>> field = along_valid_time(xr.DataArray([[1, 2], [3, 4]], {"time": runs, "step": steps}))
    >>> field.time.dt.hour.values, field.values
    (array([ 0,  6, 12]), array([1, 3, 4]))
    """
    date_dims = [dim for dim in field.dims if field[dim].dtype.kind == "M"]
    if len(date_dims) == 1 and not {"time", "valid_time"} & set(field.coords):
        field = field.rename({date_dims[0]: "time"})  # THREDDS calls it time1, time2 and so on
    has_step = "step" in field.coords and field["step"].dtype.kind == "m"
    lead = field["step"].variable if has_step else xr.Variable((), np.timedelta64(0, "ns"))
    if "valid_time" in field.coords:
        valid = field["valid_time"].variable
    elif has_step and "time" in field.coords:
        valid = field["time"].variable + lead
    else:
        return field
    valid_times, leads = xr.broadcast(xr.DataArray(valid), xr.DataArray(lead))
    dims, shape = valid_times.dims, valid_times.shape
    latest_first = np.argsort(leads.values.ravel(), kind="stable")
    times, first = np.unique(valid_times.values.ravel()[latest_first], return_index=True)
    chosen = latest_first[first]

    field = field.drop_vars(["time", "step", "valid_time", clock.FLAG], errors="ignore")
    if dims:
        # The old dimensions are renamed, because one of them may be called time too.
        old_dims = {dim: f"_{dim}" for dim in dims}
        field = field.rename(old_dims).chunk(dict.fromkeys(old_dims.values(), 1))
        positions = zip(old_dims.values(), np.unravel_index(chosen, shape), strict=True)
        field = field.isel({dim: xr.Variable("time", position) for dim, position in positions})
    else:
        field = field.expand_dims("time")
    steps = leads.values.ravel()[chosen]
    return field.assign_coords(time=times, valid_time=("time", times), step=("time", steps))
