"""`open_forecast`: one variable of a model's forecast, from GRIB or NetCDF."""

import bz2
import shutil
import tempfile
from pathlib import Path

import xarray as xr

from xsky.core.errors import FileError
from xsky.core.forecasts import along_valid_time, find_field
from xsky.io.lazy import check_heaps, chunked
from xsky.io.listing import Paths, list_files
from xsky.io.paths import reading

_REMEDY = "Download the forecast again, as GRIB or NetCDF."
_NETCDF_STARTS = (b"CDF", b"\x89HDF")
_BZIP2_START = b"BZh"
#: A GRIB file may have a bulletin's heading, of up to this many bytes, before its first message.
_HEADING_BYTES = 256


def open_forecast(source: Paths, *, variable: str = "visibility") -> xr.Dataset:
    """Open a forecast lazily, along the times for which it is valid, for ``first_guess=``.

    Parameters
    ----------
    source
        GRIB or NetCDF files, a folder or a glob. A file may hold one step or many, and other
        variables too. Where runs overlap, the latest is used. Files packed with bzip2, as DWD's
        are, are read into memory.
    variable
        The variable's name; in GRIB, its short name. Visibility is found under its usual names.

    Returns
    -------
    xarray.Dataset
        `variable` on the model's own grid, along ``time`` (UTC), with each time's lead as ``step``.

    Raises
    ------
    FileError
        If a file cannot be read or lacks the variable, or the files' grids differ.

    See Also
    --------
    xsky.cressman, xsky.cross_validate

    Examples
    --------
    >>> import xsky
    >>> forecast = xsky.open_forecast("gfs.t00z.pgrb2.0p25.f00*")  # doctest: +SKIP
    >>> reports = xsky.open_stations("meters.csv")  # doctest: +SKIP
    >>> maps = reports.sky.cressman("shanghai", first_guess=forecast)  # doctest: +SKIP
    """
    fields = {}
    for path, is_named in list_files(source).items():
        field = _open_field(path, variable, is_named)
        if field is not None:
            fields[path] = along_valid_time(field)
    if not fields:
        raise FileError(str(source), "no GRIB or NetCDF file is there", "Check the path.")
    first_path, *other_paths = fields
    if not other_paths:
        return fields[first_path].to_dataset(name=variable)
    try:
        joined = xr.concat(
            list(fields.values()), "time", coords="different", compat="equals", join="exact"
        )
    except ValueError:
        cause = "its grid differs from that of another file, or one of them has no time"
        raise FileError(first_path, cause, "Give the files of one model and area.") from None
    return along_valid_time(joined).to_dataset(name=variable)


def _open_field(path: Path, variable: str, is_named: bool) -> xr.DataArray | None:
    """Open one file's variable. A file of another format is passed over, unless it was named."""
    with reading(path, _REMEDY):
        with path.open("rb") as file:
            start = file.read(_HEADING_BYTES)
        if start.startswith(_NETCDF_STARTS):
            check_heaps(path)
            # With all its coordinates, a projected field keeps its grid mapping.
            ds = xr.open_dataset(path, decode_timedelta=True, decode_coords="all")
        elif start.startswith(_BZIP2_START):
            ds = _load_packed_grib(path, variable)
        elif b"GRIB" in start and path.suffix != ".idx":
            ds = _open_grib(path, variable)
        elif is_named:
            raise FileError(path, "it is not GRIB or NetCDF", _REMEDY)
        else:
            return None
        chunks = {dim: 1 if ds[dim].dtype.kind in "Mm" else size for dim, size in ds.sizes.items()}
        ds = chunked(ds, chunks, path, _REMEDY)
    field = find_field(ds, variable)
    if field is None and not start.startswith(_NETCDF_STARTS) and ds.data_vars:
        field = next(iter(ds.data_vars.values()))  # cfgrib calls "2t" t2m
    if field is None:
        raise FileError(path, f"it has no {variable}", "Download a forecast that has it.")
    return field


def _open_grib(path: Path, variable: str) -> xr.Dataset:
    keys = {"shortName": "vis" if variable == "visibility" else variable}
    # With no index path, nothing is written beside the user's file.
    options = {"filter_by_keys": keys, "indexpath": "", "errors": "raise"}
    return xr.open_dataset(path, engine="cfgrib", decode_timedelta=True, backend_kwargs=options)


def _load_packed_grib(path: Path, variable: str) -> xr.Dataset:
    """Read GRIB that is packed with bzip2, by way of a temporary copy, which ecCodes needs."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "forecast.grib")
        with bz2.open(path) as packed, copy.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        with _open_grib(copy, variable) as ds:
            return ds.load()
