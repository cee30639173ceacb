"""Speed and memory of lightning detection, beside decoding alone and an OpenCV loop.

    python recipes/benchmarks/lightning.py FOLDER [VIDEO ...]

It simulates 15 s recordings at 1280x1024 and 50 fps in FOLDER, unless they are there: a quiet
night and a storm with a flash every 2 s, in H.264 and MJPEG, and the storm through a fisheye.
Give it videos to measure those instead. Rates are frames per second of processor time, and so
per core.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import dask
import numpy as np
import pandas as pd

import xsky
from xsky.core.lens import Directional, Fisheye
from xsky.simulate.lightning import Flash, storm_frames
from xsky.simulate.video import write_video

SIZE = {"width": 1280, "height": 1024}
DIRECTIONAL = xsky.Camera(lens=Directional(heading=0, field_of_view=60, tilt=15), **SIZE)
FISHEYE = xsky.Camera(
    lens=Fisheye(centre=(640, 512), radius=500, north=0, handedness="anticlockwise"), **SIZE
)
STORM = [
    Flash(
        time=1 + 2 * n, azimuth=7 * n - 21, kind=("ground", "cloud")[n % 2], strokes=(0, 0.06, 0.2)
    )
    for n in range(7)
]


def simulate(folder):
    scenes = [
        ("quiet_h264", DIRECTIONAL, [], "h264"),
        ("storm_h264", DIRECTIONAL, STORM, "h264"),
        ("storm_mjpeg", DIRECTIONAL, STORM, "mjpeg"),
        ("storm_fisheye_h264", FISHEYE, STORM, "h264"),
    ]
    for name, camera, flashes, codec in scenes:
        if not (path := folder / f"{name}.avi").exists():
            frames = storm_frames(camera, flashes, duration=15, noise=2.5)
            write_video(path, frames, codec=codec, options={"g": "50"})
        yield path, camera


def decode(video):
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def opencv(video):
    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    previous = None
    while (frame := capture.read()[1]) is not None:
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        if previous is not None:
            cv2.mean(cv2.absdiff(grey, previous))
        previous = grey


def rates(video, camera, folder):
    """Time each way in turn, twice over, and keep its best."""
    shutil.rmtree(cube := folder / "cube.zarr", ignore_errors=True)
    xsky.write_cube(video, cube, camera=camera)
    ways = {
        "decode": lambda: decode(video),
        "OpenCV loop": lambda: opencv(video),
        "file": lambda: xsky.open_camera(video, camera=camera).sky.lightning_events(),
        "cube": lambda: xsky.open_camera(cube).sky.lightning_events(),
    }
    seconds = dict.fromkeys(ways, np.inf)
    for name, work in [*ways.items()] * 2:
        start = time.process_time()
        with dask.config.set(scheduler="synchronous"):
            found = work()
        seconds[name] = min(seconds[name], time.process_time() - start)
    count = xsky.open_camera(cube).sizes["time"]
    shares = {
        f"{way}/decode": f"{seconds['decode'] / seconds[way]:.0%}" for way in ("file", "cube")
    }
    speeds = {name: round(count / spent) for name, spent in seconds.items()}
    return {"flashes": found.sizes["event"]} | speeds | shares


def command(video, files, folder):
    """Run the command on two cores, over links to one video that make a longer recording."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    ds = xsky.open_camera(video)
    length = pd.Timedelta(seconds=np.ceil(ds.time[-1] / np.timedelta64(1, "s")).item())
    for start in pd.date_range("2023-06-12", periods=files, freq=length):
        (folder / f"{start:%Y%m%d_%H%M%S}{video.suffix}").symlink_to(video.absolute())
    output, start, first = folder / "events.csv", time.perf_counter(), np.nan
    line = [sys.executable, "-m", "xsky", "lightning", folder, "-o", output, "--workers", "2"]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if np.isnan(first) and output.exists():
            first = time.perf_counter() - start
        time.sleep(0.05)
    count, usage = files * ds.sizes["time"], ended[2]
    return {
        "first event (s)": round(first, 1),
        "frames/s": round(count / (time.perf_counter() - start)),
        "per core": round(count / (usage.ru_utime + usage.ru_stime)),
        "peak MB": usage.ru_maxrss // 1024,
    }


def main():
    cv2.setNumThreads(1)
    folder, *given = map(Path, sys.argv[1:])
    videos = [(video, None) for video in given] or list(simulate(folder))
    table = {video.name: rates(video, camera, folder) for video, camera in videos}
    print(pd.DataFrame(table).T.to_string(), flush=True)
    if not given:
        ratio = table["quiet_h264.avi"]["file"] / table["storm_h264.avi"]["file"]
        print(f"\nThe storm takes {ratio:.2f} times as long as the quiet night.", flush=True)
    video = videos[0 if given else 1][0]
    table = {f"{files} files": command(video, files, folder / "links") for files in (4, 40)}
    print(f"\nxsky lightning on links to {video.name}\n{pd.DataFrame(table).T.to_string()}")


if __name__ == "__main__":
    main()
