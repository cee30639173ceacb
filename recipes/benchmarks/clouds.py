"""Ten scans of 14 channels onto the paper's grid, beside satpy; and the retrieval's time.

    python recipes/benchmarks/clouds.py FOLDER [--regional] [--scans N]

It simulates one full disk in FOLDER, which takes a minute, and copies it under ten names. Each way
then runs in a fresh process, on one thread; times are processor seconds, imports included.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

CHANNELS = [f"C{number:02}" for number in range(1, 15)]


def simulate(folder, window, count):
    import pandas as pd

    from xsky.simulate.agri_files import file_name, write_level_1

    times = pd.date_range("2023-07-22 05:00", periods=count, freq="h")
    paths = [folder / file_name("FDI", each, window) for each in times]
    if not paths[0].exists():
        write_level_1(folder, times[0], window)
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
    return paths


def with_xsky(paths, _):
    import xsky

    scene = xsky.open_agri(paths, grid="east-asia")
    for number in range(len(paths)):
        scan = scene.isel(time=number).compute()
    return [scan[name].to_numpy() for name in CHANNELS]


def with_satpy(paths, cache):
    import dask
    from pyresample import create_area_def
    from satpy import Scene

    area = create_area_def("paper", "EPSG:4326", shape=(1000, 1000), area_extent=(90, 10, 130, 50))
    for path in paths:
        scene = Scene([path], reader="agri_fy4a_l1")
        scene.load(CHANNELS)
        local = scene.resample(area, **({"cache_dir": cache} if cache else {}))
        scan = dask.compute(*(local[name].data for name in CHANNELS))
    return [values[::-1] / (100 if number < 6 else 1) for number, values in enumerate(scan)]


def one_way(way, cache, result, *paths):
    import dask
    import numpy as np

    with dask.config.set(scheduler="synchronous"):
        values = {"xsky": with_xsky, "satpy": with_satpy}[way](list(paths), cache)
    print(time.process_time())
    np.save(result, np.array(values, np.float32))


def main():
    import numpy as np

    import xsky
    from xsky.io.agri.disk import Window

    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--regional", action="store_true")
    parser.add_argument("--scans", type=int, default=10)
    options = parser.parse_args()
    window = Window(104.7, range(175, 1267)) if options.regional else Window(104.7)
    paths = simulate(options.folder, window, options.scans)
    (cache := options.folder / "cache").mkdir(exist_ok=True)

    def timed(way, cache, paths):
        arguments = [way, cache, result := options.folder / f"{way}.npy", *paths]
        output = subprocess.check_output([sys.executable, __file__, "--one", *map(str, arguments)])
        return float(output), np.load(result)

    own, values = timed("xsky", "", paths)
    print(f"xsky: {own:.1f} s", flush=True)
    timed("satpy", cache, paths[:1])  # fills the cache
    for label, folder in ("with its cache", cache), ("by default", ""):
        seconds, theirs = timed("satpy", folder, paths)
        same = np.isclose(values, theirs, rtol=1e-6, equal_nan=True).mean()
        print(
            f"satpy {label}: {seconds:.1f} s, {seconds / own:.1f} times; {same:.4%} equal",
            flush=True,
        )

    scene = xsky.open_agri(paths[0], grid="east-asia").compute()
    for call in "first", "second":
        start = time.process_time()
        scene.sky.cloud_params()
        print(f"Retrieval, {call} call: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    one_way(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main()
