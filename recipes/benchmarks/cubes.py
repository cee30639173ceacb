"""Size and speed of cubes, beside decoding the same video with PyAV on one core.

    python recipes/benchmarks/cubes.py [VIDEO ...]

Without arguments it simulates 1280x1024, 50 fps recordings of a noisy sky, in H.264 and MJPEG.
Give it a video to measure that instead.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import dask
import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.simulate.sky import expose, sky_radiance
from xsky.simulate.video import write_video

FRAMES, FILES = 750, 4


def simulate(folder):
    sky = expose(0.8 * sky_radiance(xsky.Camera.load("directional")))
    noise = np.random.default_rng(0).integers(9, size=(1100, 1400, 1), dtype="u1").repeat(3, axis=2)
    shifts = np.random.default_rng(1).integers(76, size=(FRAMES, 2))
    for codec in "h264", "mjpeg":
        frames = (sky + noise[row : row + 1024, column : column + 1280] for row, column in shifts)
        write_video(path := folder / f"simulated_{codec}.avi", frames, codec=codec)
        yield path


def timed(work):
    """Give the best of three runs' seconds on the clock, and of processor time."""
    runs = []
    for _ in range(3):
        clock, processor = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - clock, time.process_time() - processor))
    return np.min(runs, axis=0)


def decode(video):
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def opencv(video):
    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def read(image):
    with dask.config.set(scheduler="synchronous"):
        image.data.map_blocks(
            lambda block: block[:, :1, :1].copy(), chunks=(image.chunks[0], 1, 1, 3)
        ).compute()


def measure(video, folder):
    files, cube = folder / "files", folder / "cube.zarr"
    shutil.rmtree(files, ignore_errors=True)
    files.mkdir()
    for hour in range(FILES):
        shutil.copy(video, files / f"20230612_{hour:02}0000{video.suffix}")

    def write(command=False):
        shutil.rmtree(cube, ignore_errors=True)
        if command:
            arguments = [sys.executable, "-m", "xsky", "ingest", files, cube]
            subprocess.run(arguments, check=True, capture_output=True)
        else:
            xsky.write_cube(files, cube)

    decoding, peer = timed(lambda: decode(video)), timed(lambda: opencv(video))
    command, writing = timed(lambda: write(command=True)), timed(write)
    count = xsky.open_camera(video).sizes["time"]
    size = sum(file.stat().st_size for file in cube.rglob("*") if file.is_file())
    return {
        "decoding, frames/s": count / decoding[1],
        "cube size / sources": size / FILES / video.stat().st_size,
        "write_cube / decoding, by the clock": FILES * decoding[0] / writing[0],
        "write_cube / decoding, per core": FILES * decoding[1] / writing[1],
        "xsky ingest, start-up s": command[0] - writing[0],
        "RGB from a file / OpenCV": peer[1] / timed(lambda: read(xsky.open_camera(video).image))[1],
        "RGB from open_camera(cube) / OpenCV": peer[1]
        / timed(lambda: read(xsky.open_camera(cube).image[:count]))[1],
        "RGB from xr.open_zarr / OpenCV": peer[1]
        / timed(lambda: read(xr.open_zarr(cube).image[:count]))[1],
    }


def import_seconds():
    code = (
        "import time, xarray; t = time.perf_counter(); import xsky; print(time.perf_counter() - t)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        videos = map(Path, sys.argv[1:]) if sys.argv[1:] else simulate(Path(scratch))
        table = {video.name: measure(video, Path(scratch)) for video in videos}
    print("Each ratio but the size is one of rates: higher is faster.")
    print(pd.DataFrame(table).round(2).to_string())
    print(f"import xsky adds {1000 * import_seconds():.0f} ms to import xarray")
