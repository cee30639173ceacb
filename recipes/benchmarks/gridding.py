"""Time the Cressman analysis beside MetPy and fast-barnes-py, and measure a year's memory.

    pip install metpy fast-barnes-py
    OMP_NUM_THREADS=1 python recipes/benchmarks/gridding.py [one many fresh tables year]

Times are the process's CPU time on one thread. The stations are random.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

import xsky

STATIONS, POINTS, STEP = 2400, 500, 0.05
DEGREE = 111_195.0
GRID = xsky.Grid(west=100, east=124.95, south=-12.5, north=12.45, step=STEP)


def cpu(function, repeats=7):
    """Return the median CPU seconds of `function`."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds))


def network(times, grid=GRID, stations=STATIONS, gaps=0.1):
    """Return hourly data along time and station, with a changing share of `gaps`."""
    rng = np.random.default_rng(0)
    values = np.exp(rng.uniform(5, 10, (times, stations)))
    values[rng.random(values.shape) < gaps] = np.nan
    coords = {
        "time": pd.date_range("2021-01-01", periods=times, freq="h"),
        "latitude": ("station", rng.uniform(grid.south, grid.north, stations)),
        "longitude": ("station", rng.uniform(grid.west, grid.east, stations)),
    }
    return xr.Dataset({"visibility": (("time", "station"), values)}, coords)


def one():
    from metpy.interpolate import inverse_distance_to_grid

    ds = network(1, gaps=0).isel(time=0)
    x, y = np.meshgrid(GRID.longitude, GRID.latitude)
    place = ds.longitude.values, ds.latitude.values, ds.visibility.values
    print(f"One pass, {STATIONS} stations on {POINTS}x{POINTS} points, all variables:")
    for radius in 50_000, 100_000, 150_000:
        options = {"r": radius / DEGREE, "min_neighbors": 1, "kind": "cressman"}
        peer = cpu(lambda o=options: inverse_distance_to_grid(*place, x, y, **o), 1)
        ours = cpu(lambda r=radius: ds.sky.cressman(GRID, radii=r))
        print(f"  {radius // 1000} km: {ours * 1e3:.1f} ms; MetPy {peer:.1f} s; {peer / ours:.0f}x")
    print(f"  the default passes: {cpu(lambda: ds.sky.cressman(GRID)) * 1e3:.0f} ms")


def many():
    from fastbarnes.interpolation import barnes

    ds = network(100)
    points = np.column_stack([ds.longitude, ds.latitude])
    corner = np.array([GRID.west, GRID.south])

    def peer(radius, values):
        # A Gaussian of this width halves its weight at the same distance as Cressman's does.
        sigma = radius / DEGREE / np.sqrt(3) / np.sqrt(2 * np.log(2))
        for row in values:
            there = ~np.isnan(row)
            barnes(points[there], row[there], sigma, corner, STEP, (POINTS, POINTS))

    peer(100_000, ds.visibility.values[:1])  # compiles it
    print("100 times with 10% changing gaps, per field:")
    for radius in 50_000, 100_000, 150_000:
        theirs = cpu(lambda r=radius: peer(r, ds.visibility.values), 5) * 10
        field = cpu(lambda r=radius: ds.sky.cressman(GRID, radii=r).visibility.values, 5) * 10
        whole = cpu(lambda r=radius: ds.sky.cressman(GRID, radii=r).compute(), 5) * 10
        print(
            f"  {radius // 1000} km: fast-barnes-py {theirs:.1f} ms; visibility {field:.1f} ms, "
            f"{theirs / field:.1f}x; all variables {whole:.1f} ms, {theirs / whole:.1f}x"
        )
    default = cpu(lambda: ds.sky.cressman(GRID).visibility.values, 5) * 10
    print(f"  the default passes: visibility {default:.1f} ms")


def fresh():
    code = """
import time, numpy as np, xarray as xr, xsky
rng = np.random.default_rng(0)
north, east = rng.random((2, 15))
place = {"latitude": ("report", 30.7 + north), "longitude": ("report", 121 + east)}
reports = xr.Dataset({"visibility": ("report", rng.uniform(200, 9000, 15))}, place)
start = time.process_time()
reports.sky.cressman("shanghai").load()
print(f"Shanghai, first call in a fresh process: {time.process_time() - start:.2f} s")
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def tables():
    print("A CSV table, beside pandas.read_csv with its dates parsed:")
    with tempfile.TemporaryDirectory() as folder:
        for times in 100, 1000:
            table = network(times, stations=1000, gaps=0).to_dataframe().reset_index()
            table = table.round({"visibility": 0, "latitude": 3, "longitude": 3})
            table["visibility"] = table["visibility"].astype(int) // 10 * 10
            path = Path(folder, "table.csv")
            table.rename(columns={"visibility": "visibility_m"}).to_csv(path, index=False)
            ours = cpu(lambda p=path: xsky.open_stations(p), 3)
            peer = cpu(lambda p=path: pd.read_csv(p, parse_dates=["time"]), 3)
            print(f"  {len(table):,} rows: {ours:.2f} s; pandas {peer:.2f} s")


def year():
    print("Hourly maps of 230 stations on the Shanghai grid, to Zarr:")
    for hours in 876, 8760:
        subprocess.run([sys.executable, __file__, "stream", str(hours)], check=True)


def stream(hours):
    grid = xsky.Grid.named("shanghai")
    ds = network(hours, grid, stations=230)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "maps.zarr")
        seconds = cpu(lambda: ds.sky.cressman(grid).to_zarr(path, consolidated=False), 1)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    size = ds.sky.cressman(grid).nbytes / 2**20
    print(f"  {hours} maps, {size:.0f} MiB: {seconds:.1f} s, peak memory {peak:.0f} MiB")


if __name__ == "__main__":
    dask.config.set(scheduler="synchronous")
    parts = {part.__name__: part for part in (one, many, fresh, tables, year)}
    if sys.argv[1:2] == ["stream"]:
        stream(int(sys.argv[2]))
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
