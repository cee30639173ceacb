"""ERA5 as the Climate Data Store delivers it: GRIB, old and new NetCDF, and zips of them."""

import hashlib
import os
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import xarray as xr
from dask.base import tokenize

from xsky.core import cf, clock, terrain
from xsky.core.atomic import replacing
from xsky.core.clouds import ATTRS, BASE_KNOWN
from xsky.core.errors import FileError, XskyError
from xsky.core.sampling import Sampler
from xsky.io.listing import Paths, list_files

#: The most bytes that a zip may unpack to.
MAX_UNZIPPED = 200 * 2**30

_GRAVITY = 9.80665
_DIMS = {"valid_time": "time", "pressure_level": "level", "isobaricInhPa": "level"}
_DIMS |= {"lat": "latitude", "lon": "longitude"}
_STATIC = ("z", "lsm")
_CHUNK = 500_000  # values, so that a chunk is about one time of a large field
_REMEDY = "Download it again; catalog/era5.toml has the request."


def open_era5(source: Paths) -> xr.Dataset:
    """Open ERA5 files as one lazy dataset, with every variable under its own short name.

    Parameters
    ----------
    source
        Files, folders or globs. A zip is unpacked once, under ``$XDG_CACHE_HOME/xsky``.

    Returns
    -------
    xarray.Dataset
        Along ``time``, ``level`` (hPa), ``latitude`` and ``longitude``, all ascending. From ``z``,
        ``tcc`` and ``cbh`` come ``surface_altitude``, ``cloud_area_fraction`` and
        ``cloud_base_altitude``, which is above sea level and NaN in clear sky; ``base_is_known``
        is false at times that have no ``cbh``. Beside levels, a surface ``z`` is ``z_surface``.
    """
    files = [
        member
        for path, named in list_files(source).items()
        if named or _format(path)
        for member in (_unzipped(path) if _format(path) == "zip" else [path])
    ]
    pieces: dict[tuple[str, bool], list[tuple[Path, xr.DataArray]]] = {}
    for path in files:
        for data in _read(path):
            pieces.setdefault((str(data.name), "level" in data.dims), []).append((path, data))
    if not pieces:
        raise XskyError(f"No GRIB or NetCDF fields are in {source}. Check the path.")

    static = {key for key in pieces if key[0] in _STATIC and not key[1]}
    first_path, first = next(iter(pieces[min(pieces, key=lambda key: key in static)]))
    variables = {}
    for (name, aloft), parts in pieces.items():
        label = f"{name}_surface" if not aloft and (name, True) in pieces else name
        if (name, aloft) in static:
            variables[label] = _static(*parts[0], like=first)
        else:
            variables[label] = _joined(parts, first_path, first)
    era5 = xr.Dataset(
        dict(zip(variables, xr.align(*variables.values(), join="outer"), strict=True))
    )
    if "time" not in era5.coords and "time" in first.coords:
        era5 = era5.assign_coords(time=first["time"][:1])
    for short, long in (("t", "air_temperature"), ("z", "geopotential")):
        if long in era5 and short not in era5:
            era5[short] = era5[long]
    era5 = _with_clouds(era5, variables.get("cbh"))
    call = f"open_era5({files[0].name!r}{', ...' * (len(files) > 1)})"
    era5 = clock.mark(era5, True) if "time" in era5.coords else era5
    return cf.describe(era5, title="ERA5", call=call)


def _format(path: Path) -> str | None:
    """Tell a file's format by its content: new downloads may be a zip under a ``.nc`` name."""
    with path.open("rb") as file:
        start = file.read(4)
    known = {b"PK": "zip", b"GRIB": "grib", b"CDF": "netcdf", b"\x89HDF": "netcdf"}
    return next((name for magic, name in known.items() if start.startswith(magic)), None)


def _unzipped(path: Path) -> list[Path]:
    info = path.stat()
    key = hashlib.sha256(f"{path} {info.st_size} {info.st_mtime_ns}".encode()).hexdigest()[:24]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xsky" / key
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_UNZIPPED:
                cause = f"it unpacks to over {MAX_UNZIPPED >> 30} GiB"
                raise FileError(path, cause, "Unzip it yourself, and open what it holds.")
            names = [f"{n:05}-{PurePosixPath(m.filename).name}" for n, m in enumerate(members)]
            for member, name in zip(members, names, strict=True):
                if not (folder / name).exists():
                    with replacing(folder / name) as scratch, scratch.open("wb") as copy:
                        shutil.copyfileobj(archive.open(member), copy)
    except (zipfile.BadZipFile, EOFError) as error:
        raise FileError(path, f"it is a damaged zip ({error})", _REMEDY) from None
    return [folder / name for name in names if _format(folder / name)]


def _read(path: Path) -> list[xr.DataArray]:
    if (kind := _format(path)) not in ("grib", "netcdf"):
        raise FileError(path, "it is not GRIB, NetCDF or a zip of them", _REMEDY)
    try:
        if kind == "grib":
            from xsky.io.grib import open_variables

            datasets = open_variables(path)
        else:
            datasets = [xr.open_dataset(path, engine="netcdf4")]
    except Exception as error:  # ecCodes' errors share no base with Python's
        raise FileError(path, f"it cannot be read ({error})", _REMEDY) from None
    token = tokenize(str(path), path.stat().st_mtime_ns)
    tidied = [_tidy(path, ds, f"{token}-{number}") for number, ds in enumerate(datasets)]
    return [data for ds in tidied for data in ds.data_vars.values()]


def _tidy(path: Path, ds: xr.Dataset, token: str) -> xr.Dataset:
    """Give a file's dimensions xsky's names and order."""
    if "valid_time" in ds.coords and "time" in ds.coords:
        if ds["valid_time"].ndim > 1:
            raise FileError(path, "its times are split into base and step", "Open the GRIB itself.")
        ds = ds.swap_dims(time="valid_time") if "time" in ds.dims else ds
        ds = ds.drop_vars("time")
    ds = ds.rename({old: new for old, new in _DIMS.items() if old in ds.variables})
    if not {"latitude", "longitude"} <= set(ds.dims):
        cause = "it is not on a regular grid of latitudes and longitudes"
        raise FileError(path, cause, "Download it with grid = [0.25, 0.25].")
    per_time = max(data.size // data.sizes.get("time", 1) for data in ds.data_vars.values())
    ds = ds.chunk({"time": max(_CHUNK // per_time, 1)} if "time" in ds.dims else {}, token=token)
    ds = ds.expand_dims(
        [dim for dim in ("time", "level") if dim in ds.coords and dim not in ds.dims]
    )
    if "expver" in ds.dims:  # final and preliminary data, each missing where the other is not
        ds = ds.max("expver", keep_attrs=True)
    ds = ds.reset_coords(drop=True).drop_encoding()

    east = ds["longitude"].to_numpy().astype(float).round(4)
    east = np.unwrap(east, period=360)
    if east.min() >= 180 or np.ptp(east) * len(east) > 359.9 * max(len(east) - 1, 1):
        east = (east + 180) % 360 - 180
    ds = ds.assign_coords(longitude=east, latitude=ds["latitude"].to_numpy().astype(float).round(4))
    if "time" in ds.dims:
        ds = ds.assign_coords(time=ds["time"].to_numpy().astype("M8[ns]"))
    order = [dim for dim in ("time", "level", "latitude", "longitude") if dim in ds.dims]
    for dim in order:
        if not ds.indexes[dim].is_monotonic_increasing:
            backwards = ds.indexes[dim].is_monotonic_decreasing
            ds = ds.isel({dim: slice(None, None, -1)}) if backwards else ds.sortby(dim)
    return ds.transpose(..., *order)


def _same_grid(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(
        np.array_equal(one.get_index(x), other.get_index(x)) for x in ("latitude", "longitude")
    )


def _joined(
    parts: list[tuple[Path, xr.DataArray]], first_path: Path, first: xr.DataArray
) -> xr.DataArray:
    """Join one variable's pieces, which may differ in time and in level."""
    by_levels: dict[tuple[float, ...], list[xr.DataArray]] = {}
    for path, data in parts:
        if "latitude" in data.dims and not _same_grid(data, first):
            cause = f"its area or spacing differs from that of {first_path.name}"
            raise FileError(path, cause, "Download both for one area, or open them separately.")
        by_levels.setdefault(tuple(data.indexes.get("level", ())), []).append(data)
    if "time" not in parts[0][1].dims:
        return parts[0][1]
    whole, *rest = (
        group[0]
        if len(group) == 1
        else xr.concat(group, "time", join="exact").drop_duplicates("time").sortby("time")
        for group in by_levels.values()
    )
    for more in rest:
        whole = whole.combine_first(more)
    return whole


def _static(path: Path, data: xr.DataArray, *, like: xr.DataArray) -> xr.DataArray:
    """Take a field that never changes, of whatever date and area, for the other fields' grid."""
    data = data.isel(time=0, drop=True, missing_dims="ignore")
    if _same_grid(data, like):
        return data
    north, east = like["latitude"].to_numpy(), like["longitude"].to_numpy()
    at = Sampler(data["latitude"], data["longitude"], latitude=north[:, None], longitude=east)
    if not at.inside.all():
        cause = f"its {data.name} does not cover the other files' area"
        raise FileError(path, cause, "Download it for the same area, or leave it out.")
    coords = {"latitude": north, "longitude": east}
    return xr.DataArray(at(data.to_numpy()), coords, tuple(coords), attrs=data.attrs).chunk()


def _with_clouds(era5: xr.Dataset, base: xr.DataArray | None) -> xr.Dataset:
    def add(name: str, data: xr.DataArray, source: str) -> None:
        era5[name] = data.dims, data.data.astype(np.float32), ATTRS[name] | {"source": source}

    if "tcc" in era5:
        add("cloud_area_fraction", era5["tcc"].clip(0, 1), "ERA5's tcc")
    ground = era5.get("z_surface", era5.get("z"))
    if ground is not None and "level" not in ground.dims:
        add("surface_altitude", ground / _GRAVITY, "ERA5's orography")
    elif base is not None:
        north, east = era5["latitude"].to_numpy()[:, None], era5["longitude"].to_numpy()
        # ERA5's ground is the mean of a cell, which is three of the map's each way.
        offsets = np.array([-1, 0, 1]) / 12
        heights = [
            terrain.surface_altitude(latitude=(north + dy).clip(-90, 90), longitude=east + dx)
            for dy in offsets
            for dx in offsets
        ]
        mapped = xr.DataArray(np.mean(heights, axis=0), dims=("latitude", "longitude")).chunk()
        add("surface_altitude", mapped, terrain.SOURCE)
    if base is None:
        return era5
    source = f"ERA5's cbh, of the lowest layer, plus {era5['surface_altitude'].attrs['source']}"
    add("cloud_base_altitude", era5["cbh"] + era5["surface_altitude"], source)
    known = np.isin(era5["time"], base["time"])
    return era5.assign_coords({BASE_KNOWN: ("time", known, ATTRS[BASE_KNOWN])})
