"""Calibrating a camera from the sun in its ordinary daytime frames."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xsky.camera.calibration.acceptance import (
    check_tilt,
    fit_fisheye,
    require_sun,
    warn_if_mirrored,
)
from xsky.camera.calibration.fitting import MIN_SUN_FRAMES, Discs, Fit, fit_lens
from xsky.camera.calibration.models import DirectionalModel, FisheyeModel
from xsky.camera.calibration.pictures import Rim, find_rim
from xsky.camera.calibration.search import (
    DaytimeFrames,
    choose_daytime_frames,
    gather_discs,
    given_pixels,
    search_frames,
)
from xsky.camera.camera import Camera
from xsky.camera.frames import image_of
from xsky.camera.lens import HANDEDNESS, Directional, Fisheye, Handedness
from xsky.core.cf import AZIMUTH_ATTRS, ELEVATION_ATTRS, describe
from xsky.core.checks import check_choice, check_number
from xsky.core.clock import require_utc
from xsky.core.errors import XskyError

# A rule of thumb. recipes/calibration_study.py measures the accuracy that it gives.
_MAX_UNCERTAINTY = 3.0  # degrees; beyond this, a compass does better


@dataclass(frozen=True)
class SunFit:
    """A calibrated camera, and the evidence for it.

    `sightings` runs along ``time``, with each frame that was read: its position ``frame``, the
    sun's ``azimuth`` and ``elevation``, the ``column`` and ``row`` of the disc nearest the sun
    (NaN if none was seen), the angle ``miss`` between the two, the disc's standard ``error``, and
    whether it was ``used``. `rim` is the edge of a fisheye's picture, if the fit used one.
    """

    camera: Camera
    sightings: xr.Dataset
    rim: Rim | None


def calibrate_from_sun(
    ds: xr.Dataset,
    *,
    latitude: float | None = None,
    longitude: float | None = None,
    column: ArrayLike | None = None,
    row: ArrayLike | None = None,
    lens: Literal["fisheye", "directional"] | None = None,
    handedness: Handedness | None = None,
    max_tilt: float = 5.0,
    max_frames: int = 100,
) -> Camera:
    """Fit a camera's lens to the sun's track in some hours of its daytime frames.

    Parameters
    ----------
    ds
        Daytime frames, with a known time zone.
    latitude, longitude
        The site, if the frames' camera does not give it.
    column, row
        The sun's pixel in each frame, where you have read it yourself, and NaN in the others. With
        five or more, only those frames are used. With fewer, the others are searched.
    lens
        The kind of lens: by default that of the frames' camera, or else "fisheye".
    handedness
        A fisheye's. It is needed only in the tropics, when the sun passes overhead.
    max_tilt
        The largest tilt of a fisheye that is accepted, in degrees. A wrong clock looks like a tilt.
    max_frames
        The largest number of frames to read, spread evenly over the hours of daylight.

    Returns
    -------
    Camera
        The frames' camera, with the site, the lens and its ``azimuth_uncertainty``.

    Raises
    ------
    XskyError
        If the site or time zone is unknown, or the frames show too little of the sun's track.

    See Also
    --------
    xsky.calibration.fit_sun : Also says what was seen in each frame.
    xsky.calibrate_from_landmark : Needs no clock and no sun.

    Examples
    --------
    >>> import xsky
    >>> ds = xsky.open_camera("sunny_day/", timezone="UTC+8")  # doctest: +SKIP
    >>> camera = xsky.calibrate_from_sun(ds, latitude=32.06, longitude=118.8)  # doctest: +SKIP
    >>> camera.save("camera.toml")  # doctest: +SKIP
    """
    fit = fit_sun(
        ds,
        latitude=latitude,
        longitude=longitude,
        column=column,
        row=row,
        lens=lens,
        handedness=handedness,
        max_tilt=max_tilt,
        max_frames=max_frames,
    )
    return fit.camera


def fit_sun(
    ds: xr.Dataset,
    *,
    latitude: float | None = None,
    longitude: float | None = None,
    column: ArrayLike | None = None,
    row: ArrayLike | None = None,
    lens: Literal["fisheye", "directional"] | None = None,
    handedness: Handedness | None = None,
    max_tilt: float = 5.0,
    max_frames: int = 100,
) -> SunFit:
    """Fit a camera's lens to the sun's track, ignoring frames in which the sun is hidden.

    A fisheye gets its centre, radius, north, handedness, tilt and distortion, and a directional
    lens its heading, tilt, roll and field of view. The longer the track, the better: a whole day
    is ideal, and an hour is the least. The sun may be veiled by thin cloud.

    Parameters
    ----------
    ds
        Daytime frames, with a known time zone.
    latitude, longitude
        The site, if the frames' camera does not give it.
    column, row
        The sun's pixel in each frame, where you have read it yourself, and NaN in the others. With
        five or more, only those frames are used. With fewer, the others are searched.
    lens
        The kind of lens: by default that of the frames' camera, or else "fisheye".
    handedness
        A fisheye's. It is needed only in the tropics, when the sun passes overhead.
    max_tilt
        The largest tilt of a fisheye that is accepted, in degrees. A clock that is an hour out
        looks just like a tilt of 15° × cos(latitude), so a large tilt is refused.
    max_frames
        The largest number of frames to read, spread evenly over the hours of daylight.

    Returns
    -------
    SunFit
        The calibrated camera, and what was seen in each frame.

    Raises
    ------
    XskyError
        If the site or time zone is unknown, or the frames show too little of the sun's track.

    Examples
    --------
    >>> import xsky
    >>> ds = xsky.open_camera("sunny_day/", timezone="UTC+8")  # doctest: +SKIP
    >>> fit = xsky.calibration.fit_sun(ds, latitude=32.06, longitude=118.8)  # doctest: +SKIP
    >>> fit.sightings.miss.plot()  # doctest: +SKIP
    """
    image = image_of(ds)
    require_utc(image, "Finding the sun")
    camera = camera_with_site(ds, latitude, longitude)
    if camera.latitude is None or camera.longitude is None:
        raise XskyError("Finding the sun needs the site. Give latitude= and longitude=.")
    default_kind = camera.lens.kind if camera.lens else Fisheye.kind
    kind = lens or default_kind
    check_choice("lens", kind, (Fisheye.kind, Directional.kind))
    if handedness:
        check_choice("handedness", handedness, HANDEDNESS)
    check_number("max_frames", max_frames, MIN_SUN_FRAMES, 2000)
    check_number("max_tilt", max_tilt, 0, 45)
    assert camera.size is not None

    times = image["time"].to_numpy()
    given = given_pixels(column, row, len(times), camera.size)
    site = camera.latitude, camera.longitude
    daytime = choose_daytime_frames(times, *site, int(max_frames), np.isfinite(given))
    frame_count = len(daytime.positions)
    given_count = int(np.isfinite(given).sum())
    findings = search_frames(image, camera, daytime.positions)
    discs = gather_discs(findings.discs, given[daytime.positions], image, daytime)

    rim = None
    if kind == Fisheye.kind:
        mean_brightness = np.asarray(findings.brightness_sum / frame_count, np.float32)
        found_rim = find_rim(mean_brightness, image)
        fit = fit_fisheye(
            discs,
            camera.size,
            found_rim,
            handedness,
            frame_count=frame_count,
            given_count=given_count,
        )
        check_tilt(fit, max_tilt)
        assert isinstance(fit.model, FisheyeModel)
        rim = fit.model.rim
    else:
        attempt = fit_lens(DirectionalModel(camera.size), discs)
        fit = require_sun(attempt, discs, frame_count, given_count)
    if fit.uncertainty > _MAX_UNCERTAINTY:
        raise XskyError(
            f"These frames fix bearings only to {fit.uncertainty:.0f}°. Give frames from more of "
            "the day, above all with the sun low in the morning and the evening."
        )
    is_known_mirror = isinstance(camera.lens, Fisheye) and camera.lens.handedness == "clockwise"
    if not handedness and not is_known_mirror:
        warn_if_mirrored(fit)
    uncertainty = round(fit.uncertainty, 2)
    camera = replace(camera, lens=round_lens(fit.lens), azimuth_uncertainty=uncertainty)
    return SunFit(camera, _describe_frames(times, daytime, discs, fit), rim)


def camera_with_site(ds: xr.Dataset, latitude: float | None, longitude: float | None) -> Camera:
    """Give the frames' camera, or a new one, with their size and any site that was given."""
    described = Camera.of(image_of(ds)) or Camera()
    camera = Camera.of(described.attach(ds))  # attaching fills in the size
    assert camera is not None
    if latitude is None:
        latitude = camera.latitude
    if longitude is None:
        longitude = camera.longitude
    return replace(camera, latitude=latitude, longitude=longitude)


def round_lens(lens: Directional | Fisheye) -> Directional | Fisheye:
    """Round a lens's numbers to three decimals, so that the camera file is easy to read."""
    rounded = {}
    for name, value in vars(lens).items():
        if not isinstance(value, str):
            rounded[name] = np.round(value, 3).tolist()
    return replace(lens, **rounded)


def _describe_frames(
    times: NDArray[Any], daytime: DaytimeFrames, discs: Discs, fit: Fit
) -> xr.Dataset:
    """Build `SunFit.sightings`, which describes each frame by one of its discs."""
    order = np.lexsort((fit.miss, ~fit.used))  # the disc that was used, or else the nearest
    _, first_of_frame = np.unique(discs.frame[order], return_index=True)
    nearest = order[first_of_frame]

    def by_frame(values: NDArray[Any], missing: float | bool = np.nan) -> NDArray[Any]:
        result = np.full(len(daytime.positions), missing)
        result[discs.frame[nearest]] = values[nearest]
        return result

    column = by_frame(discs.pixel.real)
    row = by_frame(discs.pixel.imag)
    miss = by_frame(fit.miss)
    error = by_frame(fit.sigma)
    used = by_frame(fit.used, missing=False)
    variables = {
        "frame": ("time", daytime.positions, {"long_name": "position of the frame", "units": "1"}),
        "azimuth": ("time", daytime.azimuth, AZIMUTH_ATTRS),
        "elevation": ("time", daytime.elevation, ELEVATION_ATTRS),
        "column": ("time", column, {"long_name": "pixel column of the disc", "units": "1"}),
        "row": ("time", row, {"long_name": "pixel row of the disc", "units": "1"}),
        "miss": ("time", miss, {"long_name": "angle from disc to sun", "units": "degree"}),
        "error": ("time", error, {"long_name": "standard error of the disc", "units": "degree"}),
        "used": ("time", used, {"long_name": "whether the disc was taken for the sun"}),
    }
    ds = xr.Dataset(variables, {"time": times[daytime.positions]})
    return describe(ds, title="Sightings of the sun", call="fit_sun()")
