"""Time building, exporting and rendering particles, and planning routes, on simulated clouds.

    OMP_NUM_THREADS=1 python recipes/benchmarks/particles.py [build export render plan]

Times are CPU seconds, over all threads and child processes, unless they say otherwise.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr

import xsky
from xsky.simulate.clouds import cloud_field

# The peak is the process's own: ru_maxrss would include what its parent held when it began.
EXPORT = """
import re, sys, dask, xarray as xr, pathlib, xsky
one = xr.load_dataset("a.nc", engine="netcdf4").chunk()
times = xr.date_range("2023-07-22", periods=int(sys.argv[1]), freq="h")
scans = [one.assign(cloud_top_altitude=one.cloud_top_altitude + n) for n in range(len(times))]
with dask.config.set(num_workers=2):
    xr.concat(scans, "time", data_vars="all").assign_coords(time=times).sky.to_vtk("a.pvd")
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@cache
def clouds() -> xr.Dataset:
    return cloud_field(xsky.Grid.named("east-asia")).isel(time=0).compute()


def spent():
    return time.process_time() + sum(os.times()[2:4])


def cpu(function):
    start = spent()
    function()
    return spent() - start


def build():
    rng = np.random.default_rng(0)
    for count, globe in (10**6, False), (10**7, False), (10**7, True):

        def particles(count=count, globe=globe):
            return clouds().sky.particles(budget=count, globe=globe)

        particles()
        pairs = [(cpu(particles), cpu(lambda n=count: rng.random((n, 3)))) for _ in range(7)]
        own, floor = np.median(pairs, axis=0)
        tracemalloc.start()
        mesh = particles()
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"{mesh.n_points:,} particles, {globe=}: {own:.2f} s, {own / floor:.1f} times "
            f"rng.random's {floor:.3f} s; peak {peak / held:.2f} times its {held / 1e6:.0f} MB"
        )


def export():
    with tempfile.TemporaryDirectory() as folder:
        clouds().to_netcdf(Path(folder) / "a.nc")
        for steps in 4, 24:
            start = spent()
            said = subprocess.check_output([sys.executable, "-c", EXPORT, str(steps)], cwd=folder)
            peak = int(said.split()[-1]) / 1e3
            print(f"{steps} steps of a million: {spent() - start:.1f} s, peak {peak:.0f} MB")


def render():
    sky = clouds()
    with tempfile.TemporaryDirectory() as folder:
        for call in "first", "second":
            start = time.perf_counter()
            seconds = cpu(lambda: sky.sky.render(Path(folder) / "a.png"))
            wall = time.perf_counter() - start
            print(f"A million to PNG, {call} call: {seconds:.1f} s ({wall:.1f} s by the clock)")


def plan():
    sky = clouds()
    for end in (24, 118), (49, 91):

        def flight(end=end):
            return sky.sky.plan_route(latitude=[21, end[0]], longitude=[121, end[1]])

        print(f"Planning {flight().distance[-1] / 1000:,.0f} km: {cpu(flight):.2f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["render", "build", "export", "plan"]:
        {"build": build, "export": export, "render": render, "plan": plan}[name]()
