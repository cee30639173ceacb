"""Reading FY-4 scans and ERA5, and finding clouds; beside satpy, xarray and cfgrib."""

import shutil
from contextlib import redirect_stdout
from functools import partial

import harness
import numpy as np
import pandas as pd
import xarray as xr
from harness import Figure, Job

import xsky

TIMES = pd.date_range("2023-07-22 01:00", periods=24, freq="h")
CHANNELS = [f"C{number:02}" for number in range(1, 15)]
RETRIEVED_FROM = ["C02", "C04", "C05", "C08", "C11", "C12", "C13", "C14"]
# West, south, east and north of the cells, which are 0.04 degrees wide.
LARGE, SMALL = (90, 10, 130, 50), (112, 22, 122, 32)


def grid(edges):
    west, south, east, north = np.add(edges, [0.02, 0.02, -0.02, -0.02]).round(2).tolist()
    return xsky.Grid(west=west, east=east, south=south, north=north, step=0.04)


def bounds(edges):
    return "--bounds", *(getattr(grid(edges), side) for side in ("west", "east", "south", "north"))


def simulate(folder):
    """Write one regional scan, copied under every time's name, and ERA5 as it is downloaded."""
    from xsky.io.satellite.disk import Window
    from xsky.simulate import agri_files as files

    window = Window(104.7, range(175, 1267))
    scan = files.write_level_1(folder / "scans", TIMES[0], window)
    (top,) = files.write_level_2(folder / "tops", TIMES[0], window)
    for time in TIMES[1:]:
        for path, product in (scan, "FDI"), (top, "CTH"):
            shutil.copyfile(path, path.with_name(files.file_name(product, time, window)))

    hour = xr.load_dataset(files.write_era5(folder / "hour.nc", grid(LARGE), TIMES[:1]))
    hours = pd.date_range("2023-07-01", periods=744, freq="h")
    month = hour.astype("f4").drop_encoding().reindex(valid_time=hours, method="nearest")
    month *= 1 + 1e-3 * np.sin(np.arange(744, dtype="f4"))[:, None, None]
    stored = {"zlib": True, "complevel": 1, "chunksizes": (372, 81, 81)}
    month.to_netcdf(folder / "month.nc", encoding=dict.fromkeys(month, stored))
    files.write_grib(folder / "days.grib", month.isel(valid_time=slice(96)))

    pairs = folder / "pairs.zarr"
    harness.run_command("clouds", "prepare", folder / "scans", folder / "tops", *TINY, "-o", pairs)
    harness.run_command("clouds", "train", pairs, "--epochs", 1, "-o", folder / "a.safetensors")


TINY = bounds((112, 22, 116, 26))


def regrid(paths, edges):
    scene = xsky.open_agri(paths, grid=grid(edges))
    for number in range(len(paths)):
        scan = scene.isel(time=number).compute()
    return [scan[name].to_numpy() for name in CHANNELS]


def with_satpy(paths, edges, cache=None, channels=CHANNELS):
    import dask
    from pyresample import create_area_def
    from satpy import Scene

    area = create_area_def("grid", "EPSG:4326", shape=grid(edges).shape, area_extent=edges)
    for path in paths:
        scene = Scene([path], reader="agri_fy4a_l1")
        scene.load(channels)
        local = scene.resample(area, **({"cache_dir": str(cache)} if cache else {}))
        scan = dask.compute(*(local[name].data for name in channels))
    return scan


def find_clouds(paths, edges, era5=None, model=None):
    scene = xsky.open_agri(paths, grid=grid(edges))
    return scene.sky.cloud_params(era5=era5 and xsky.open_era5(era5), model=model).compute()


def validate(scans, tops):
    return xsky.clouds.validate(find_clouds(scans, LARGE), xsky.open_agri(tops, grid=grid(LARGE)))


def read_heights(paths):
    import h5py

    for path in paths:
        with h5py.File(path) as file:
            file["CTH"][()]


def read_era5(path):
    return xsky.open_era5(path)[["cbh", "tcc", "t2m"]].compute()


def with_netcdf4(path):
    import netCDF4

    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        return [file[name][:] for name in ("cbh", "tcc", "t2m")]


def with_xarray(path):
    return xr.open_mfdataset([path])[["cbh", "tcc", "t2m"]].compute()


def with_cfgrib(path):
    import cfgrib

    datasets = cfgrib.open_datasets(path, backend_kwargs={"indexpath": ""})
    return [ds.drop_vars("z", errors="ignore").load() for ds in datasets]


def train(path):
    pairs = xr.open_zarr(path, consolidated=False)
    return xsky.clouds.fit(pairs, epochs=1)


def jobs(folder):
    model = folder / "a.safetensors"
    if not model.exists():
        simulate(folder)
    scans, tops = (sorted((folder / name).iterdir()) for name in ("scans", "tops"))
    month, days, out = folder / "month.nc", folder / "days.grib", folder / "out.nc"
    cache = folder / "cache"
    if not cache.exists():
        cache.mkdir()
        for edges in SMALL, LARGE:
            with_satpy(scans[:1], edges, cache, ["C12"])

    for given, paths, edges, peer, kept in (
        ("1 scan to 250 x 250", scans[:1], SMALL, "satpy", None),
        ("1 scan to 250 x 250", scans[:1], SMALL, "satpy with its cache", cache),
        ("4 scans to 1000 x 1000", scans[:4], LARGE, "satpy with its cache", cache),
    ):
        theirs = partial(with_satpy, paths, edges, kept)
        yield Job("14 AGRI channels", given, partial(regrid, paths, edges), peer=(peer, theirs))

    def clouds(
        feature, given, paths, edges, *options, cluster=False, limit=None, peer=None, **more
    ):
        command = "clouds", "run", *paths, *bounds(edges), *options, "-o", out
        work = partial(find_clouds, paths, edges, **more)
        return Job(feature, given, work, command, peer=peer, limit=limit, cluster=cluster)

    loading = partial(with_satpy, scans[:1], SMALL, cache, RETRIEVED_FROM)
    peer = "satpy's loading alone, cached", loading
    yield clouds("Cloud parameters", "1 scan, 250 x 250", scans[:1], SMALL, peer=peer)
    large = scans[:16], LARGE, "--era5", month
    yield clouds(
        "Cloud parameters", "16 scans, 1000 x 1000, ERA5", *large, era5=month, cluster=True
    )
    limit = "reading the files", partial(read_heights, tops[:8])
    yield clouds("Clouds from level 2", "8 scans, 1000 x 1000", tops[:8], LARGE, limit=limit)
    yield Job("Validating clouds", "1 scan, 1000 x 1000", partial(validate, scans[:1], tops[:1]))
    one = scans[:1], LARGE, "--model", model
    yield clouds("Clouds by the per-pixel model", "1 scan, 1000 x 1000", *one, model=model)
    yield Job("Training that model", "24 scans, 1 epoch", partial(train, folder / "pairs.zarr"))

    peer, limit = partial(with_xarray, month), partial(with_netcdf4, month)
    others = {"peer": ("xarray", peer), "limit": ("netCDF4", limit)}
    yield Job("ERA5", "a month of NetCDF", partial(read_era5, month), **others)
    peer = "cfgrib", partial(with_cfgrib, days)
    yield Job("ERA5", "4 days of GRIB", partial(read_era5, days), peer=peer)


def figures(folder):
    """Time the command in this process, once it and its workers have started."""
    from xsky.cli import app

    scans = sorted((folder / "scans").iterdir())[:16]

    def rate(name, *options, some=scans):
        words = "clouds", "run", *some, *bounds(LARGE), *options, "-o", folder / name
        words += ("--overwrite",)
        with redirect_stdout(None):
            work = partial(app, list(map(str, words)), standalone_mode=False)
            return len(some) / min(harness.seconds(work) for _ in range(2))

    rate("out.zarr", some=scans[:1])
    rates = {"local threads, to NetCDF": [rate("out.nc", "--workers", n) for n in (1, 2)]}
    for count in 1, 2:
        with harness.cluster(count) as client:
            remote = "--scheduler", client.scheduler.address
            rate("out.zarr", *remote, some=scans[:count])
            for kind, name in ("NetCDF", "out.nc"), ("Zarr", "out.zarr"):
                rates.setdefault(f"a cluster, to {kind}", []).append(rate(name, *remote))
    for way, (one, two) in rates.items():
        value = f"{one:.2f} and {two:.2f} scans/s: {two / one:.2f} times"
        yield Figure(f"`xsky clouds run` on one and two workers; {way}", value)
