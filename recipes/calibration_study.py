"""Measure calibration from the sun: the figures in the manual.

XSKY_DATA=... python recipes/calibration_study.py [STUDY ...]

The studies are sun, tilt, veil, no_sun, real_veil, thin_cloud and cirrus.
"""

import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.camera.calibration.discs import find_discs
from xsky.camera.frames import DIMS
from xsky.camera.lens import HANDEDNESS
from xsky.core.angles import turn
from xsky.core.catalog import catalog_path
from xsky.core.sun import apparent_sun
from xsky.simulate.sun import sunny_frames, veiled

SITE = {"latitude": 53.99777, "longitude": 9.56673}
VANCOUVER = {"latitude": 49.28, "longitude": -123.13}
#: The equidistant lens that fits the publishers' sun pixels in the real frames.
ROUGH_LENS = xsky.Fisheye(
    centre=(959.4, 955.6), radius=1063, north=-15.5, handedness="anticlockwise"
)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def real_frames(folder):
    """Open the real frames, and give the publishers' sun pixels beside them."""
    files = sorted(Path(xsky.fetch_dataset("allsky-sun")).glob("*.jpg"))
    for file in files:  # the copies' names keep the time, and lose the sun's pixel
        shutil.copyfile(file, folder / f"{file.name[:20]}.jpg")
    pixels = [re.search(r"sunrow(\d+)_suncol(\d+)", file.name).groups() for file in files]
    row, column = np.array(pixels, float).T
    return xsky.open_camera(folder, timezone="UTC+1"), column, row


def random_camera(seed, hours, frame_count):
    """Give a fisheye that leans by 2°, and times that are spread around its noon."""
    rng = np.random.default_rng([seed, int(hours)])
    lens = xsky.Fisheye(
        centre=tuple(rng.normal(320, 8, 2)),
        radius=295,
        north=rng.uniform(-180, 180),
        handedness=HANDEDNESS[seed % 2],
        tilt=2,
        tilt_azimuth=rng.uniform(0, 360),
        distortion=(0, 0.5, 0.3)[seed % 3],
    )
    latitude = rng.choice([-1, 1]) * rng.uniform(25, 50)
    noon = pd.Timestamp("2023-03-01 12:00") + pd.Timedelta(days=int(rng.integers(240)))
    times = noon + pd.to_timedelta(np.linspace(-0.5, 0.5, frame_count) * hours, "h")
    camera = xsky.Camera(width=640, height=640, lens=lens, latitude=latitude, longitude=0)
    return camera, times.to_numpy()


def horizon_errors(camera, true):
    """Give the errors of a camera's bearings, all along the horizon that it sees."""
    if true.lens.kind == "fisheye":
        azimuth = np.arange(360)
    else:
        azimuth = true.lens.heading + true.lens.field_of_view * np.linspace(-0.5, 0.5, 21)
    pixels = true.lens.pixel(azimuth, 0, true.size)
    return turn(azimuth, camera.lens.direction(*pixels, true.size)[0])


def report(label, trials):
    """Calibrate from each (frames, true camera), and compare bearings along the horizon."""
    errors, stated, refusals = [], [], 0
    for ds, true in trials:
        site = {"latitude": true.latitude, "longitude": true.longitude}
        try:
            camera = xsky.calibrate_from_sun(ds, **site, lens=true.lens.kind)
        except xsky.XskyError as error:
            print(f"  refused: {error}")
            refusals += 1
            continue
        errors.append(horizon_errors(camera, true))
        stated.append(camera.bearing_error)
    ratios = np.sqrt(np.mean(np.square(errors), axis=1)) / stated
    print(
        f"{label}: {len(errors)} solved, {refusals} refused; {rms(errors):.2f}° rms, worst "
        f"{np.abs(errors).max():.2f}°; states {rms(stated):.2f}°; a camera's error over what it "
        f"states is {rms(ratios):.2f} rms, and {ratios.max():.2f} at most"
    )


def sun(folder):
    """Calibrate from alternate real frames, and score on the publishers' pixels in the others."""
    ds, column, row = real_frames(folder)
    almanac, _ = apparent_sun(ds.time.values, **SITE)
    for first in 0, 1:
        camera = xsky.calibrate_from_sun(ds.isel(time=slice(first, None, 2)), **SITE)
        errors = turn(almanac, camera.direction(column=column, row=row).azimuth)[1 - first :: 2]
        print(f"Real frames from {first}: {rms(errors):.2f}° rms; states {camera.bearing_error}°")


def tilt(_):
    """Recover horizon bearings from 40 frames under 30% of cloud."""

    def trials(hours, rim):
        for seed in range(12):
            true, times = random_camera(seed, hours, 40)
            image = np.stack(list(sunny_frames(true, times, rim=rim, seed=seed)))
            yield xr.Dataset({"image": (DIMS, image)}, {"time": times}), true

    for hours, rim in (12, 1.02), (5, 1.02), (12, None), (5, None):
        report(f"{hours} h, rim {bool(rim)}", trials(hours, rim))


def veil(_):
    """Recover horizon bearings from five frames of a veiled sun, over three and a half hours."""

    def trials():
        for seed in range(200, 224):
            true, times = random_camera(seed, 3.5, 5)
            site = {"latitude": true.latitude, "longitude": true.longitude}
            columns, rows = true.lens.pixel(*apparent_sun(times, **site))
            clear = sunny_frames(true, times, cloud=0, seed=seed)
            rng = np.random.default_rng(seed)
            image = [
                veiled(rgb, true, column=column, row=row, rng=rng)
                for rgb, column, row in zip(clear, columns, rows, strict=True)
            ]
            yield xr.Dataset({"image": (DIMS, np.stack(image))}, {"time": times}), true

    report("Five veiled frames", trials())


def no_sun(_):
    """Put the aureoles at random places. Every calibration should be refused."""
    solved = 0
    for seed in range(12):
        true, times = random_camera(seed, 3.5, 5)
        rng = np.random.default_rng(seed)
        grey = np.full((640, 640, 3), 128, np.uint8)
        image = [
            veiled(grey, true, column=column, row=row, rng=rng)
            for column, row in rng.uniform(170, 470, (len(times), 2))
        ]
        ds = xr.Dataset({"image": (DIMS, np.stack(image))}, {"time": times})
        with suppress(xsky.XskyError):
            xsky.calibrate_from_sun(ds, latitude=true.latitude, longitude=true.longitude)
            solved += 1
    print(f"Five frames with glows at random places: {solved} of 12 were not refused")


def real_veil(folder):
    """Veil the real frames. Five at a time must give the camera that all the clear ones give."""
    ds, columns, rows = real_frames(folder)
    true = xsky.calibrate_from_sun(ds, **SITE)
    rough = replace(true, lens=ROUGH_LENS)
    rng = np.random.default_rng(1)
    image = [
        veiled(rgb.values, rough, column=column, row=row, rng=rng)
        for rgb, column, row in zip(ds.image, columns, rows, strict=True)
    ]
    ds = ds.assign(image=(DIMS, np.stack(image)))
    fifths = np.array_split(np.arange(len(image)), 5)
    choices = [[rng.choice(fifth) for fifth in fifths] for _ in range(12)]
    report("Five real frames, veiled", ((ds.isel(time=chosen), true) for chosen in choices))


def vancouver_suns(kind):
    """Open the real frames in which the evening sun is "clear", or "veiled" (model-labelled)."""
    labels = pd.read_csv(catalog_path("labels") / "vancouver" / "sun.csv")
    folder = xsky.fetch_dataset("vancouver") / "frames"
    files = [folder / name for name in labels.file[labels.sun == kind]]
    return xsky.open_camera(files, timezone="America/Vancouver").load()


def thin_cloud(_):
    """Calibrate from real veiled suns. They must give the camera that the clear ones give."""
    true = xsky.calibrate_from_sun(vancouver_suns("clear"), **VANCOUVER, lens="directional")
    ds = vancouver_suns("veiled")
    report("All the real veiled suns", [(ds, true)])
    # The sun is in view at only two hours of the day, and a track needs both.
    hours = ds.time.dt.hour.values
    earlier, later = (np.flatnonzero(hours == hour) for hour in np.unique(hours))
    rng = np.random.default_rng(0)
    choices = [
        sorted([*rng.choice(earlier, 3, replace=False), *rng.choice(later, 2, replace=False)])
        for _ in range(40)
    ]
    report("Five real veiled suns", ((ds.isel(time=chosen), true) for chosen in choices))


def cirrus(_):
    """Compare the scatter of real aureoles in cirrus with the errors that are expected of them.

    These frames span seven minutes, in which the sun moves along a short, straight line.
    """
    image = xsky.open_camera(xsky.fetch_dataset("allsky-day")).image.values
    sky = np.ones(image.shape[1:3], bool)
    aureoles = [max(find_discs(rgb, sky), key=lambda disc: disc.error) for rgb in image]
    middles, errors = map(np.array, zip(*aureoles, strict=True))
    minutes = np.arange(len(image))
    residuals = middles - np.polyval(np.polyfit(minutes, middles, 1), minutes)
    scatter = np.sqrt(np.sum(abs(residuals) ** 2) / (2 * (len(image) - 2)))
    width = image.shape[2]
    print(
        f"Real aureoles scatter by {scatter * width:.0f} px; expected {rms(errors) * width:.0f} px"
    )


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (sun, tilt, veil, no_sun, real_veil, thin_cloud, cirrus)
    }
    for name in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as scratch:
            studies[name](Path(scratch))
