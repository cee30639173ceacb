"""Choosing the frames to calibrate from, and searching them for the sun."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xsky.camera.calibration.discs import Disc, find_discs
from xsky.camera.calibration.fitting import MIN_SUN_FRAMES, Discs
from xsky.camera.calibration.pictures import brightness, to_pixels
from xsky.camera.camera import Camera
from xsky.camera.frames import Frame, map_runs
from xsky.camera.lens import Size
from xsky.core.errors import XskyError
from xsky.core.sun import apparent_sun
from xsky.core.types import Floats, Positions
from xsky.parallel.cluster import compute

# These limits are rules of thumb. recipes/calibration_study.py measures their accuracy.
_MIN_ELEVATION = 4.0  # degrees; below this, the skyline and haze cut into the sun's glare
_GIVEN_ERROR = 0.0015  # of the picture's width: the standard error of a pixel that a user read

_MINUTES_PER_DAY = 1440
_MINUTES_PER_DEGREE = 4  # of solar time, per degree of longitude


class DaytimeFrames(NamedTuple):
    """The frames chosen for calibration, and the sun's direction in each, in degrees."""

    positions: Positions
    azimuth: Floats
    elevation: Floats


class Findings(NamedTuple):
    """What was found in some frames."""

    #: For each frame, the discs that `find_discs` gives.
    discs: list[list[Disc]]
    #: The sum of the frames' small grey pictures.
    brightness_sum: Floats


def given_pixels(
    column: ArrayLike | None, row: ArrayLike | None, frame_count: int, size: Size
) -> NDArray[np.complex128]:
    """Check the sun's pixels that a user gave. Give column + i row for each frame, or NaN."""
    if column is None and row is None:
        return np.full(frame_count, np.nan, complex)
    columns, rows = np.asarray(column, float), np.asarray(row, float)
    if not columns.shape == rows.shape == (frame_count,):
        raise XskyError(
            f"Give the sun's column and row for each of the {frame_count} frames, and NaN where "
            "they are unknown."
        )
    width, height = size
    if ((columns < 0) | (columns >= width) | (rows < 0) | (rows >= height)).any():
        raise XskyError(
            f"A pixel of the sun lies outside the {width}x{height} picture. Count columns from "
            "the left, and rows from the top."
        )
    return np.asarray(columns + 1j * rows)


def choose_daytime_frames(
    times: NDArray[Any],
    latitude: float,
    longitude: float,
    max_frames: int,
    is_given: NDArray[np.bool_],
) -> DaytimeFrames:
    """Choose the frames in which the sun's pixel is given and, unless they are enough, others."""
    positions = np.flatnonzero(is_given)
    if len(positions) < MIN_SUN_FRAMES:
        positions = np.union1d(positions, _spread_over_day(times, latitude, longitude, max_frames))
    azimuth, elevation = apparent_sun(times[positions], latitude=latitude, longitude=longitude)
    if (elevation < 0).any():
        raise XskyError(
            f"The sun's pixel is given for frame {positions[elevation.argmin()]}, but at that time "
            "the sun is below the horizon. Check the site and time zone."
        )
    return DaytimeFrames(positions, azimuth, elevation)


def _spread_over_day(
    times: NDArray[Any], latitude: float, longitude: float, max_frames: int
) -> Positions:
    """Choose frames with the sun up, at most one a minute, spread over the hours of the day."""
    minutes = times.astype("M8[m]")
    _, first_of_minute = np.unique(minutes, return_index=True)
    positions = np.sort(first_of_minute)
    _, elevation = apparent_sun(times[positions], latitude=latitude, longitude=longitude)
    sun_up = np.flatnonzero(elevation > _MIN_ELEVATION)
    if len(sun_up) < MIN_SUN_FRAMES:
        raise XskyError(
            f"The sun is up in frames from only {len(sun_up)} different minutes, and calibration "
            f"needs {MIN_SUN_FRAMES}. Give some hours of daytime frames; check the site and "
            "time zone."
        )
    # Even steps through many days could all fall at the same hour, so step through solar time.
    utc_minutes = minutes[positions[sun_up]].astype(int)
    solar_time = (utc_minutes + _MINUTES_PER_DEGREE * longitude) % _MINUTES_PER_DAY
    by_solar_time = sun_up[np.argsort(solar_time, kind="stable")]
    steps = np.linspace(0, len(sun_up) - 1, max_frames).round().astype(int)
    chosen = np.unique(by_solar_time[steps])
    return np.asarray(positions[chosen])


def search_frames(image: xr.DataArray, camera: Camera, positions: Positions) -> Findings:
    """Look for discs in the frames at `positions`, in parallel."""
    # The camera's present lens may be wrong, so only its masks say where the sky is.
    without_lens = replace(camera, lens=None)
    search = partial(_search_run, without_lens, image["x"].to_numpy(), image["y"].to_numpy())
    runs = compute(*map_runs(search, image, positions=positions))
    discs = []
    for run in runs:
        discs.extend(run.discs)
    return Findings(discs, np.asarray(sum(run.brightness_sum for run in runs)))


def _search_run(
    camera: Camera, x: NDArray[Any], y: NDArray[Any], frames: Iterator[Frame], _: Positions
) -> Findings:
    """Look for discs in one run of frames. This is one Dask task."""
    sky = camera.usable(xr.Dataset(coords={"x": x, "y": y}))
    discs = []
    brightness_sum = np.zeros(())
    for frame in frames:
        rgb = frame.rgb()
        discs.append(find_discs(rgb, sky))
        brightness_sum = brightness_sum + brightness(rgb)
    return Findings(discs, brightness_sum)


def gather_discs(
    found: list[list[Disc]],
    given: NDArray[np.complex128],
    image: xr.DataArray,
    daytime: DaytimeFrames,
) -> Discs:
    """Put every frame's discs in one table, in pixels. A given pixel replaces what was found."""
    frames, pixels, errors = [], [], []
    for frame, (discs, given_pixel) in enumerate(zip(found, given, strict=True)):
        if np.isfinite(given_pixel):
            frames.append(frame)
            pixels.append(given_pixel)
            errors.append(_GIVEN_ERROR)
            continue
        frames.extend([frame] * len(discs))
        pixels.extend(to_pixels(np.array([disc.middle for disc in discs], complex), image))
        errors.extend(disc.error for disc in discs)
    width = float(np.ptp(image["x"].to_numpy()))
    return Discs(
        frame=np.array(frames, np.int64),
        pixel=np.array(pixels, complex),
        error=width * np.array(errors),
        azimuth=daytime.azimuth[frames],
        elevation=daytime.elevation[frames],
    )
