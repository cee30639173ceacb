"""Speed and memory of the default visibility method, beside OpenCV and NumPy strip histograms.

    python recipes/benchmarks/visibility.py [FOLDER]

The frames are 1080p JPEGs of a simulated scene, or enlarged copies of the pictures in FOLDER.
Times are processor time on one core, with opening the files included.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import dask
import numpy as np
import pandas as pd
import psutil
import xarray as xr

import xsky
from xsky.simulate.fog import FogScene, fog_weather
from xsky.simulate.video import write_video

FRAMES, SIZE = 300, (1920, 1080)


def strip_histograms(path):
    """Do the least that the strip-histogram paper does to a frame, in the plain way."""
    picture = cv2.imread(str(path))
    grey, hsv = (cv2.cvtColor(picture, to) for to in (cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2HSV))
    across, down = (cv2.convertScaleAbs(cv2.Sobel(grey, cv2.CV_16S, x, 1 - x)) for x in (1, 0))
    return [
        [np.bincount(strip.ravel(), minlength=256) for strip in np.array_split(plane, 256)]
        for plane in (cv2.addWeighted(across, 0.5, down, 0.5, 0), hsv[..., 1], hsv[..., 2])
    ]


def pictures(metres):
    if sys.argv[1:]:
        files = sorted(Path(sys.argv[1]).iterdir())
        small = (cv2.imread(str(files[n % len(files)])) for n in range(FRAMES))
    else:
        scene = FogScene((640, 360))
        small = (scene.render(each, seed=n)[..., ::-1] for n, each in enumerate(metres))
    return (cv2.resize(picture, SIZE, interpolation=cv2.INTER_CUBIC) for picture in small)


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def command(*arguments):
    """Give a fresh process's seconds, and its peak memory in MB."""
    words = [sys.executable, "-m", "xsky", "visibility", *map(str, arguments), "--workers", "1"]
    process, peak = psutil.Popen(words, stdout=subprocess.DEVNULL), 0
    while process.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    spent = sum(process.cpu_times()[:2])
    assert process.wait() == 0
    return spent, peak / 1e6


def main(folder):
    times = xr.date_range("2021-01-01", periods=10 * FRAMES, freq="5min")
    meter = fog_weather(times[:FRAMES])
    few, many = folder / "few", folder / "many"
    few.mkdir(), many.mkdir()
    names = [f"{moment:%Y%m%d_%H%M}.jpg" for moment in times]
    for name, picture in zip(names, pictures(meter.to_numpy()), strict=False):
        cv2.imwrite(str(few / name), picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
    for number, name in enumerate(names):
        (many / name).hardlink_to(few / names[number % FRAMES])
    files = sorted(few.iterdir())
    print(f"{FRAMES} JPEGs of {np.mean([file.stat().st_size for file in files]) / 1e3:.0f} kB")

    frames = xsky.open_camera(few, timezone="UTC")
    model = xsky.visibility.fit(frames, meter)
    print(f"fit: {seconds(lambda: xsky.visibility.fit(frames, meter)):.1f} s")
    model.save(saved := folder / "model.safetensors")
    peer = seconds(lambda: [len(strip_histograms(file)) for file in files]) / FRAMES
    rows = {"OpenCV and NumPy strip histograms": (peer, np.nan)}
    ours = seconds(lambda: xsky.open_camera(few).sky.visibility(model).compute())
    rows["ds.sky.visibility(model)"] = ours / FRAMES, np.nan
    for source, count in (few, FRAMES), (many, 10 * FRAMES):
        spent, memory = command("run", source, "--model", saved, "-o", folder / "series.nc")
        rows[f"xsky visibility run, {count} files, start-up included"] = spent / count, memory
    table = pd.DataFrame(rows, ["ms a frame", "peak MB"]).T
    table.insert(1, "times faster", peer / table["ms a frame"])
    print((table * [1000, 1, 1]).round(1).to_string())
    some = frames.isel(time=slice(None, None, 6))
    lazy, loaded = (ds.sky.visibility(model).visibility.load() for ds in (some, some.compute()))
    change = abs(loaded / lazy - 1)
    print(f"loading first changes visibility by {change.mean():.2%}, at most {change.max():.2%}")

    video = folder / "20210101_000000.mp4"
    write_video(video, (cv2.imread(str(f))[..., ::-1] for f in files), fps=5, options={"g": "25"})
    for every in None, "10s":
        spent = seconds(
            lambda e=every: xsky.open_camera(video).sky.visibility(model, every=e).load()
        )
        print(f"a minute of H.264 at 5 frames a second, every={every}: {spent:.2f} s")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch, dask.config.set(scheduler="synchronous"):
        main(Path(scratch))
