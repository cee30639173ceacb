"""ERA5 from the Climate Data Store (GRIB, NetCDF and zips of them), from NCAR, and ARCO-ERA5."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core import cf, clock, terrain
from xsky.core.clouds import ATTRS, BASE_KNOWN, KELVINS
from xsky.core.errors import FileError, XskyError
from xsky.core.sampling import Sampler, sampled
from xsky.core.types import Floats
from xsky.io.era5_names import short_name, with_usual_names
from xsky.io.lazy import check_heaps, chunked
from xsky.io.listing import Paths, each, list_files
from xsky.io.paths import reading
from xsky.io.zips import unzipped

_GRAVITY = 9.80665  # m/s²
_LEVEL = {"standard_name": "air_pressure", "units": "hPa", "positive": "down"}
_STATIC = ("z", "lsm")  # surface fields that never change: orography, and the land-sea mask
_CHUNK_SIZE = 500_000  # values, so that a chunk is about one time of a large field
_POSITION_DECIMALS = 4  # rounding to these makes float32 and float64 coordinates equal
_REMEDY = "Download it again; catalog/era5.toml has the request."
# netCDF-C reads zeros from beyond the end of a classic file that was cut short; SciPy refuses it.
_ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"CDF\x05": "netcdf4", b"\x89HDF": "netcdf4"}
_GRIB = b"GRIB"
_ZIP = b"PK\x03\x04"
_FORMATS = {_GRIB, _ZIP, *_ENGINES}


class _Field(NamedTuple):
    """What identifies a field. One name, ``z``, is used both on levels and at the surface."""

    name: str
    on_levels: bool

    @property
    def is_static(self) -> bool:
        return self.name in _STATIC and not self.on_levels


class _Piece(NamedTuple):
    """The part of a field that is in one file."""

    path: Path
    data: xr.DataArray


def open_era5(source: Paths | xr.Dataset) -> xr.Dataset:
    """Open ERA5 files as one lazy dataset, with every variable under its own short name.

    Parameters
    ----------
    source
        Files, Zarr stores, folders or globs; or a dataset that xarray has opened. A zip is
        unpacked once, under ``$XDG_CACHE_HOME/xsky``.

    Returns
    -------
    xarray.Dataset
        Along ``time``, ``level`` (hPa), ``latitude`` and ``longitude``, all ascending. From ``z``,
        ``tcc`` and ``cbh`` come ``surface_altitude``, ``cloud_area_fraction`` and
        ``cloud_base_altitude``, which is above sea level and NaN in clear sky; ``base_is_known``
        is false at times that have no ``cbh``. Beside levels, a surface ``z`` is ``z_surface``.

    Raises
    ------
    FileError
        If a file is damaged, is not on a regular grid, or is of another area than the rest.

    See Also
    --------
    xsky.cloud_params : Takes the result as ``era5=``.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import xsky
    >>> from xsky.simulate.agri_files import write_era5
    >>> grid = xsky.Grid(west=120, east=122, south=30, north=32, step=0.25)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = write_era5(Path(folder, "era5.nc"), grid, "2023-07-22 05:00")
    ...     era5 = xsky.open_era5(path).compute()
    >>> era5.cloud_base_altitude.shape
    (1, 9, 9)
    """
    if isinstance(source, xr.Dataset):
        given = Path("<dataset>")
        contents = {given: _variables(given, source.chunk())}
    else:
        contents = {path: _read(path, file) for path, file in _find_files(source).items()}
    pieces: dict[_Field, list[_Piece]] = {}
    for path, fields in contents.items():
        for data in fields:
            field = _Field(str(data.name), on_levels="level" in data.dims)
            pieces.setdefault(field, []).append(_Piece(path, data))
    if not pieces:
        raise XskyError(f"No GRIB or NetCDF fields are in {source}. Check the path.")

    # The first field that changes with time sets the grid.
    changing = [field for field in pieces if not field.is_static]
    first_field = changing[0] if changing else next(iter(pieces))
    reference = pieces[first_field][0]
    variables = {}
    for field, parts in pieces.items():
        name = field.name
        if not field.on_levels and _Field(name, on_levels=True) in pieces:
            name += "_surface"
        if field.is_static:
            variables[name] = _static(parts[0].path, parts[0].data, like=reference.data)
        else:
            variables[name] = _joined(parts, reference)

    aligned = xr.align(*variables.values(), join="outer")
    era5 = xr.Dataset(dict(zip(variables, aligned, strict=True)))
    if "time" not in era5.coords and "time" in reference.data.coords:
        era5 = era5.assign_coords(time=reference.data["time"][:1])
    for short, long in (("t", "air_temperature"), ("z", "geopotential")):
        if long in era5 and short not in era5:
            era5[short] = era5[long]
    era5 = _with_clouds(era5, variables.get("cbh"))
    if "time" in era5.coords:
        era5 = clock.mark(era5, True)
    arguments = repr(next(iter(contents)).name)
    if len(contents) > 1:
        arguments += ", ..."
    return cf.describe(era5, title="ERA5", call=f"open_era5({arguments})")


def _find_files(source: Paths) -> dict[Path, Path]:
    """Map each name that messages should use to the file to read. They differ within a zip."""
    items = each(source)
    stores = [item for item in items if _is_zarr(Path(item).expanduser())]
    files = {Path(store): Path(store).expanduser() for store in stores}
    others = [item for item in items if item not in stores]
    listed = list_files(others) if others else {}
    for path, named_by_user in listed.items():
        magic = _magic(path)
        if magic == _ZIP:
            members = unzipped(path, _REMEDY)
            files |= {name: file for name, file in members.items() if _magic(file) in _FORMATS}
        elif named_by_user or magic in _FORMATS or path.suffix.lower() in (".nc", ".grib", ".zip"):
            files[path] = path
    return files


def _is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def _magic(path: Path) -> bytes:
    """Tell a file's format by its content: new downloads may be a zip under a ``.nc`` name."""
    with reading(path, _REMEDY), path.open("rb") as file:
        return file.read(4)


def _read(path: Path, file: Path) -> list[xr.DataArray]:
    """Open each variable of `file` lazily. Errors call the file `path`."""
    with reading(path, _REMEDY):
        magic = b"" if _is_zarr(file) else _magic(file)
        if _is_zarr(file):
            datasets = [xr.open_dataset(file, engine="zarr", consolidated=False)]
        elif magic == _GRIB:
            from xsky.io.grib import open_variables

            datasets = open_variables(file)
        elif magic in _ENGINES:
            check_heaps(file)
            datasets = [xr.open_dataset(file, engine=_ENGINES[magic])]
        else:
            cause = "it is not GRIB, NetCDF or a zip of them" if magic else "it is empty"
            raise FileError(path, cause, _REMEDY)
        variables: list[xr.DataArray] = []
        for ds in datasets:
            lazy = chunked(ds, _chunks(ds), file, _REMEDY, name=path)
            variables.extend(_variables(path, lazy))
        return variables


def _variables(path: Path, ds: xr.Dataset) -> list[xr.DataArray]:
    """Give a dataset's variables, with xsky's dimensions and ECMWF's short names."""
    return [data.rename(short_name(str(name))) for name, data in _tidy(path, ds).items()]


def _chunks(ds: xr.Dataset) -> dict[Any, int]:
    """Give about one time of a large field, unless the file itself compresses many together."""
    data = max(ds.data_vars.values(), key=lambda data: data.size)
    time = "valid_time" if "valid_time" in data.dims else "time"
    if time not in data.dims:
        return {}
    wanted_times = max(_CHUNK_SIZE * data.sizes[time] // max(data.size, 1), 1)
    stored_chunks = data.encoding.get("preferred_chunks", {})
    stored_times = stored_chunks.get(time, 1)
    if stored_times > wanted_times:
        return dict(stored_chunks)
    return {time: wanted_times // stored_times * stored_times}  # a whole number of stored chunks


def _tidy(path: Path, ds: xr.Dataset) -> xr.Dataset:
    """Give a file's dimensions xsky's names and order."""
    ds = with_usual_names(path, ds)
    if not {"latitude", "longitude"} <= set(ds.dims):
        cause = "it is not on a regular grid of latitudes and longitudes"
        raise FileError(path, cause, "Download it with grid = [0.25, 0.25].")
    ds = ds.expand_dims(
        [dim for dim in ("time", "level") if dim in ds.coords and dim not in ds.dims]
    )
    if "expver" in ds.dims:  # final and preliminary data, each missing where the other is not
        ds = ds.max("expver", keep_attrs=True)
    ds = ds.reset_coords(drop=True).drop_encoding()
    if "level" in ds.coords and ds["level"].attrs.get("units") == "Pa":
        ds = ds.assign_coords(level=ds["level"].to_numpy() / 100)
    for name, data in ds.variables.items():
        data.attrs = _LEVEL if name == "level" else _cf_attrs(str(name), data.attrs)

    latitude = ds["latitude"].to_numpy().astype(float).round(_POSITION_DECIMALS)
    longitude = ds["longitude"].to_numpy().astype(float).round(_POSITION_DECIMALS)
    if not (pd.Index(latitude).is_unique and pd.Index(longitude).is_unique):
        cause = "it is damaged: its latitudes or longitudes repeat"
        raise FileError(path, cause, "Download it again.")
    # Longitudes run from -180 to 180, unless a region crosses the date line.
    longitude = np.unwrap(longitude, period=360)
    step = np.ptp(longitude) / max(len(longitude) - 1, 1)
    is_global = step * len(longitude) > 359.9
    if is_global or longitude.min() >= 180:
        longitude = (longitude + 180) % 360 - 180
    ds = ds.assign_coords(longitude=longitude, latitude=latitude)
    if "time" in ds.dims:
        ds = ds.assign_coords(time=ds["time"].to_numpy().astype("M8[ns]"))
    order = [dim for dim in ("time", "level", "latitude", "longitude") if dim in ds.dims]
    for dim in order:
        if not ds.indexes[dim].is_monotonic_increasing:
            backwards = ds.indexes[dim].is_monotonic_decreasing
            ds = ds.isel({dim: slice(None, None, -1)}) if backwards else ds.sortby(dim)
    return ds.transpose(..., *order)


def _cf_attrs(name: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """Correct the attributes from ECMWF's tables that CF does not allow."""
    known = {key: value for key, value in attrs.items() if str(value) != "unknown"}
    attrs = {"long_name": name} | known
    units = str(attrs.get("units"))
    if units.startswith(("(", "~")):  # "(0 - 1)", or a code table
        attrs["units"] = "1"
    return attrs | KELVINS if units == "K" else attrs


def _same_grid(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(
        np.array_equal(one.get_index(x), other.get_index(x)) for x in ("latitude", "longitude")
    )


def _joined(parts: list[_Piece], reference: _Piece) -> xr.DataArray:
    """Join one variable's pieces, which may differ in time and in level."""
    by_levels: dict[tuple[float, ...], list[xr.DataArray]] = {}
    for path, data in parts:
        if "latitude" in data.dims and not _same_grid(data, reference.data):
            cause = f"its area or spacing differs from that of {reference.path.name}"
            raise FileError(path, cause, "Download both for one area, or open them separately.")
        by_levels.setdefault(tuple(data.indexes.get("level", ())), []).append(data)
    if "time" not in parts[0].data.dims:
        return parts[0].data
    series = [_concatenated(group) for group in by_levels.values()]
    whole = series[0]
    for other_levels in series[1:]:
        whole = whole.combine_first(other_levels)
    return whole


def _concatenated(arrays: list[xr.DataArray]) -> xr.DataArray:
    """Join arrays in time order. Of two at one time, the first is kept."""
    if len(arrays) == 1:
        return arrays[0]
    return xr.concat(arrays, "time", join="exact").drop_duplicates("time").sortby("time")


def _static(path: Path, data: xr.DataArray, *, like: xr.DataArray) -> xr.DataArray:
    """Put a field that never changes onto the grid of `like`, whatever its own date and area."""
    data = data.isel(time=0, drop=True, missing_dims="ignore")
    if _same_grid(data, like):
        return data
    latitude, longitude = like["latitude"].to_numpy(), like["longitude"].to_numpy()
    sampler = Sampler(
        data["latitude"], data["longitude"], latitude=latitude[:, None], longitude=longitude
    )
    if not sampler.inside.all():
        cause = f"its {data.name} does not cover the other files' area"
        raise FileError(path, cause, "Download it for the same area, or leave it out.")
    coords = {"latitude": latitude, "longitude": longitude}
    return xr.DataArray(sampled(data, like), coords, attrs=data.attrs)


def _with_clouds(era5: xr.Dataset, base: xr.DataArray | None) -> xr.Dataset:
    """Add the cover, ground and base under xsky's names. `base` is ``cbh`` at its own times."""

    def add(name: str, data: xr.DataArray | xr.Variable, source: str) -> None:
        era5[name] = data.dims, data.data.astype(np.float32), ATTRS[name] | {"source": source}

    if "tcc" in era5:
        add("cloud_area_fraction", era5["tcc"].clip(0, 1), "ERA5's tcc")
    ground = era5.get("z_surface", era5.get("z"))
    if ground is not None and "level" not in ground.dims:
        add("surface_altitude", ground / _GRAVITY, "ERA5's orography")
    elif base is not None:
        places = (era5.variables[x].to_base_variable().chunk() for x in ("latitude", "longitude"))
        mapped = xr.apply_ufunc(_cell_means, *places, dask="parallelized", output_dtypes=["f4"])
        add("surface_altitude", mapped, terrain.SOURCE)
    if base is None:
        return era5
    source = f"ERA5's cbh, of the lowest layer, plus {era5['surface_altitude'].attrs['source']}"
    add("cloud_base_altitude", era5["cbh"] + era5["surface_altitude"], source)
    known = np.isin(era5["time"], base["time"])
    return era5.assign_coords({BASE_KNOWN: ("time", known, ATTRS[BASE_KNOWN])})


def _cell_means(latitude: Floats, longitude: Floats) -> Floats:
    """Give the packaged map's mean altitude in each quarter-degree cell, from 3 x 3 points."""
    offsets = np.array([-1, 0, 1]) / 12  # degrees, which is that map's step
    heights = [
        terrain.surface_altitude(latitude=(latitude + dy).clip(-90, 90), longitude=longitude + dx)
        for dy in offsets
        for dx in offsets
    ]
    return np.asarray(np.mean(heights, axis=0))
