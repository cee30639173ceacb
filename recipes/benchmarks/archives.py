"""The jobs on archives: what one more input costs as they grow, and how large a saved scan is."""

import multiprocessing
import os
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import harness
import numpy as np
import pandas as pd
import xarray as xr

import xsky

STILLS = 500, 50_000
SCANS = 10, 1000
REPEATS = 9
GRID = xsky.Grid(west=116, east=120, south=28, north=32, step=0.04)
LARGE_GRID = xsky.Grid(west=100, east=139.96, south=10, north=49.96, step=0.04)


def jobs(folder):
    stills, scans, model = folder / "stills", folder / "scans", folder / "model.safetensors"
    series, store = folder / "series.csv", folder / "clouds.zarr"
    if not scans.exists():
        pictures = make_pictures(folder)
        stills.mkdir(exist_ok=True)
        for number in range(STILLS[0]):
            put_still(stills, pictures, number)
        scans.mkdir()
        for number in range(SCANS[0]):
            put_scan(scans, number)
    visibility = partial(result_of, xsky.find_visibility, stills, series, model=model)
    command = "visibility", "run", stills, "--model", model, "-o", series
    given = f"{STILLS[0]} JPEGs of 320x180"
    yield harness.Job(
        "Visibility to a new CSV",
        given,
        partial(visibility, overwrite=True),
        command,
        cluster=True,
    )
    yield harness.Job("A rerun with nothing new", given, visibility, command, is_rerun=True)
    bounds = "--bounds", GRID.west, GRID.east, GRID.south, GRID.north, "--step", GRID.step
    yield harness.Job(
        "Clouds to a new Zarr store",
        f"{SCANS[0]} scans of 101 x 101 points",
        partial(result_of, xsky.find_clouds, scans, store, grid=GRID, overwrite=True),
        ("clouds", "run", scans, *bounds, "-o", store),
        cluster=True,
    )


def result_of(find, source, output, **options):
    return find(source, output, **options).data.load()


def make_pictures(folder):
    """Give 96 JPEGs of a camera, and save its model."""
    import cv2

    from xsky.simulate.fog import fog_frames, fog_weather

    meter = fog_weather(xr.date_range("2021-04-08", periods=96, freq="h"), seed=3)
    frames = fog_frames(meter, camera=xsky.Camera(width=320, height=180), landmarks=False).load()
    xsky.visibility.fit(frames, meter, memory="15min").save(folder / "model.safetensors")
    pixels = np.ascontiguousarray(frames["image"].to_numpy()[..., ::-1])
    return [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pixels]


def put_still(place, pictures, number):
    when = pd.Timestamp("2021-04-13") + pd.Timedelta(minutes=number)
    (place / f"{when:%Y%m%d_%H%M%S}.jpg").write_bytes(pictures[number % len(pictures)])


def put_scan(place, number):
    from xsky.simulate.agri_files import file_name, window_over, write_level_2

    window = window_over(GRID)
    first = place.parent / file_name("CTH", pd.Timestamp("2023-07-01"), window)
    if not first.exists():
        write_level_2(place.parent, "2023-07-01", window)
    when = pd.Timestamp("2023-07-01") + pd.Timedelta(minutes=15 * number)
    os.link(first, path := place / file_name("CTH", when, window))
    return path


def do_archive(find, place, suffix):
    """Do the files that are there already. This is not timed."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        find(place, place.with_suffix(suffix))


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def compared(title, costs):
    """Compare the median costs in a small archive and a large one, which were timed in turns."""
    (small, few), (large, many) = ((count, statistics.median(costs[count])) for count in costs)
    text = f"{few:.3f} s and {many:.3f} s of CPU: {many / few:.2f} times"
    return harness.Figure(f"{title}, among {small:,} and among {large:,}", text)


def new_still(name, watch, stills, pictures):
    """Time a watcher's work on a new still, from the look that finds it to the saved table."""
    costs = {count: [] for count in stills}
    with ExitStack() as stack:
        watchers = {}
        for count, place in stills.items():
            batches = watch(place, place.with_suffix(f".{name}.csv"), interval=0.1)
            watchers[count] = stack.enter_context(closing(batches))
            next(batches)
        for _ in range(REPEATS):
            for count, place in stills.items():
                put_still(place, pictures, len(list(place.iterdir())))
                time.sleep(0.1)
                costs[count].append(cpu_seconds(watchers[count].__next__))
    return compared(f"A new still under `--watch`, for {name}", costs)


def new_scan(scans):
    """Time adding one scan to a Zarr store."""
    costs = {count: [] for count in scans}
    for number in range(REPEATS):
        for count, place in scans.items():
            scan, store = put_scan(place, count + number), place.with_suffix(".zarr")
            costs[count].append(cpu_seconds(partial(xsky.find_clouds, scan, store, grid=GRID)))
    return compared("A scan of 101 x 101 points added to Zarr", costs)


def sizes(folder):
    """Save one scan in both formats."""
    from xsky.simulate.agri_files import window_over, write_level_2

    scan = write_level_2(folder / "large", "2023-07-01", window_over(LARGE_GRID))
    clouds = xsky.find_clouds(scan, folder / "large.nc", grid=LARGE_GRID).data
    xsky.find_clouds(scan, folder / "large.zarr", grid=LARGE_GRID)
    netcdf = (folder / "large.nc").stat().st_size
    zarr = sum(file.stat().st_size for file in folder.glob("large.zarr/**/*") if file.is_file())
    text = f"{clouds.nbytes / 1e6:.1f} MB, {netcdf / 1e6:.1f} MB and {zarr / 1e6:.1f} MB"
    return harness.Figure("A scan of 1000 x 1000 points: in memory, as NetCDF and as Zarr", text)


def figures(folder):
    shutil.rmtree(folder := folder / "growing", ignore_errors=True)
    stills = {count: folder / f"stills{count}" for count in STILLS}
    scans = {count: folder / f"scans{count}" for count in SCANS}
    for place in [*stills.values(), *scans.values()]:
        place.mkdir(parents=True)
    pictures = make_pictures(folder)
    model = folder / "model.safetensors"
    for count, place in stills.items():
        for number in range(count):
            put_still(place, pictures, number)
    for count, place in scans.items():
        for number in range(count):
            put_scan(place, number)

    archives = [
        (partial(xsky.find_visibility, model=model), stills, ".visibility.csv"),
        (xsky.find_lightning, stills, ".lightning.csv"),
        (partial(xsky.find_clouds, grid=GRID), scans, ".zarr"),
    ]
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        tasks = [
            pool.submit(do_archive, find, place, suffix)
            for find, places, suffix in archives
            for place in places.values()
        ]
        for task in tasks:
            task.result()
    yield new_still("visibility", partial(xsky.watch_visibility, model=model), stills, pictures)
    yield new_still("lightning", xsky.watch_lightning, stills, pictures)
    yield new_scan(scans)
    yield sizes(folder)
