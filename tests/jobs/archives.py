"""Small archives for each job: a few inputs, of which each gives rows at times that are known."""

import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xarray as xr
from lightning.storms import bolt, night, rgb

import xsky
from xsky.io.results import write_result
from xsky.io.video.write import write_video
from xsky.simulate.agri_files import window_over, write_level_2
from xsky.simulate.fog import fog_frames, fog_weather

GRID = xsky.Grid(west=120, east=121, south=30, north=31, step=0.1)
START = pd.Timestamp("2023-06-12 21:00")
COUNT = 5


@dataclass
class Archive:
    find: object
    watch: object
    suffixes: tuple
    names: list = field(default_factory=list)
    #: Two different versions of each input's content.
    contents: list = field(default_factory=list)
    #: The time of the row that each input gives.
    times: list = field(default_factory=list)

    def add(self, time, write):
        paths = []
        for version in 0, 1:
            path = Path(write(version))
            paths.append(path.read_bytes())
        self.names.append(path.name)
        self.contents.append(paths)
        self.times.append(time)

    def put(self, folder, number, version=0):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / self.names[number]
        path.write_bytes(self.contents[number][version])
        return path


def lightning(folder):
    archive = Archive(xsky.find_lightning, xsky.watch_lightning, (".csv", ".nc", ".zarr"))

    def write(time, number, version):
        grey = np.roll(night(50), 2 * number + version, axis=0)
        grey[20] += bolt(40 + 30 * version)
        path = folder / f"{time:%Y%m%d_%H%M%S}.mp4"
        write_video(path, rgb(grey), fps=25)
        return path

    for number in range(COUNT):
        time = START + pd.Timedelta(seconds=2 * number)
        archive.add(time + pd.Timedelta(seconds=0.8), partial(write, time, number))
    return archive


def visibility(folder):
    meter = fog_weather(xr.date_range("2021-04-08", periods=96, freq="h"), seed=3)
    model = xsky.visibility.fit(fog_frames(meter, landmarks=False).load(), meter, memory="15min")
    archive = Archive(
        partial(xsky.find_visibility, model=model),
        partial(xsky.watch_visibility, model=model),
        (".csv", ".nc", ".zarr"),
    )
    times = pd.date_range(START, periods=COUNT, freq="2min")
    metres = xr.DataArray(np.geomspace(400, 4000, COUNT), {"time": times})
    versions = [fog_frames(metres * scale, landmarks=False).image.values for scale in (1, 1.3)]

    def write(number, version):
        path = folder / f"{times[number]:%Y%m%d_%H%M%S}.png"
        cv2.imwrite(path, versions[version][number, :, :, ::-1])
        return path

    for number, time in enumerate(times):
        archive.add(time, partial(write, number))
    archive.model = model
    return archive


def grid(folder):
    options = {"grid": GRID, "every": "1h", "window": "20min"}
    archive = Archive(
        partial(xsky.make_maps, **options), partial(xsky.watch_maps, **options), (".nc", ".zarr")
    )

    def write(time, version):
        level = time.hour + version
        rows = [
            f"S{n},{time},{30.1 + n / 10},{120.1 + n * 3 % 8 / 10},{(n + level) * 90 + 50}"
            for n in range(8)
        ]
        path = folder / f"{time:%d%H}.csv"
        path.write_text("\n".join(["station,time,lat,lon,vis_m", *rows]))
        return path

    for time in pd.date_range(START, periods=COUNT, freq="h"):
        archive.add(time, partial(write, time))
    return archive


def clouds(folder):
    archive = Archive(
        partial(xsky.find_clouds, grid=GRID),
        partial(xsky.watch_clouds, grid=GRID),
        (".nc", ".zarr"),
    )
    window = window_over(GRID)

    def write(time, version):
        return write_level_2(folder, time, window, seed=2 * time.hour + version)[0]

    for time in pd.date_range(START, periods=COUNT, freq="h"):
        archive.add(time, partial(write, time))
    return archive


def delete_rows(output, numbers):
    """Delete rows of a result as a user would."""
    if output.suffix == ".csv":
        pd.read_csv(output).drop(index=numbers).to_csv(output, index=False)
    else:
        result = xr.load_dataset(output)
        (dim,) = result["time"].dims
        shutil.rmtree(output) if output.is_dir() else output.unlink()
        write_result(result.drop_isel({dim: numbers}).drop_encoding(), output)


JOBS = {"lightning": lightning, "visibility": visibility, "grid": grid, "clouds": clouds}
