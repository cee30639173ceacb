"""Lenses that lean, and calibration from the sun and from landmarks."""

import re
import runpy
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from PIL import Image
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import xsky
from xsky import Camera, Directional, Fisheye, Mask, XskyError
from xsky.camera.calibration import fit_sun
from xsky.camera.calibration.discs import find_discs
from xsky.camera.calibration.search import _spread_over_day
from xsky.camera.frames import DIMS
from xsky.cli import app
from xsky.core.angles import turn
from xsky.core.sun import apparent_sun
from xsky.simulate.sun import sunny_frames, veiled

SITE = {"latitude": 32.06, "longitude": 118.8}
DAY = pd.date_range("2023-06-11 22:00", "2023-06-12 10:00", freq="30min").to_numpy()
LEANING = Fisheye(
    centre=(163, 156),
    radius=148,
    north=-112,
    handedness="anticlockwise",
    tilt=2,
    tilt_azimuth=70,
    distortion=0.4,
)


def filmed(lens, times=DAY, site=SITE, **options):
    camera = Camera(width=320, height=320, lens=lens, **site)
    image = np.stack(list(sunny_frames(camera, times, **options)))
    return xr.Dataset({"image": (DIMS, image)}, {"time": times, "x": range(320), "y": range(320)})


def worst(camera, lens, azimuth=range(360)):
    column, row = lens.pixel(azimuth, 0, (320, 320))
    return abs(turn(azimuth, camera.direction(column=column, row=row).azimuth)).max()


@pytest.fixture(scope="module")
def day():
    return filmed(LEANING)


@pytest.mark.parametrize(
    ("distortion", "law"),
    [(0, lambda a: a), (0.5, lambda a: np.sin(a / 2)), (-0.5, lambda a: np.tan(a / 2))],
)
def test_a_leaning_fisheye_is_a_rotated_upright_one(distortion, law):
    lens = replace(LEANING, tilt=7, distortion=distortion)
    azimuth, elevation = np.random.default_rng(0).uniform(0, [[360], [80]], (2, 50))
    a, e, lean = np.radians(azimuth), np.radians(elevation), np.radians(70)
    sky = np.stack([np.sin(a) * np.cos(e), np.cos(a) * np.cos(e), np.sin(e)], axis=1)
    hinge = np.cross([0, 0, 1], [np.sin(lean), np.cos(lean), 0])
    east, north, up = Rotation.from_rotvec(7 * hinge, degrees=True).inv().apply(sky).T
    reach, angle = 148 * law(np.arccos(up)) / law(np.pi / 2), -np.arctan2(east, north)
    angle += np.radians(-112)
    pixel = 163 + reach * np.sin(angle), 156 - reach * np.cos(angle)
    np.testing.assert_allclose(lens.pixel(azimuth, elevation), pixel)
    np.testing.assert_allclose(lens.direction(*pixel), [azimuth, elevation])
    np.testing.assert_allclose(turn(azimuth, lens.turned(33).direction(*pixel)[0]), 33)


def test_the_sky_of_a_leaning_fisheye_ends_at_the_true_horizon(day):
    camera = Camera(lens=LEANING)
    elevation = camera.direction(column=day.x, row=day.y).elevation.transpose("y", "x").values
    sure = abs(elevation) > 0.2
    assert (camera.usable(day) == (elevation > 0))[sure].all()


def test_roll_lifts_the_right_of_the_horizon():
    lens = Directional(heading=0, field_of_view=90, roll=10)
    column, row = lens.pixel(30, 0, (201, 101))
    assert (50 - row) / (column - 100) == pytest.approx(np.tan(np.radians(10)))
    np.testing.assert_allclose(lens.direction(column, row, (201, 101)), [30, 0], atol=1e-9)


@pytest.mark.parametrize("first", [0, 1])
def test_real_frames_give_the_other_frames_azimuths(data, tmp_path, first):
    site = {"latitude": 53.99777, "longitude": 9.56673}
    files = sorted((data / "allsky-sun").glob("*.jpg"))
    for file in files:
        shutil.copyfile(file, tmp_path / f"{file.name[:20]}.jpg")
    row, column = np.array([re.findall(r"sun\D+(\d+)", file.name) for file in files], float).T
    ds = xsky.open_camera(tmp_path, timezone="UTC+1")
    camera = xsky.calibrate_from_sun(ds.isel(time=slice(first, None, 2)), **site)
    almanac = apparent_sun(ds.time.values, **site)[0]
    errors = turn(almanac, camera.direction(column=column, row=row).azimuth)[1 - first :: 2]
    assert np.sqrt(np.mean(errors**2)) < 0.5
    assert camera.lens.handedness == "anticlockwise"


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Berlin"])
def test_real_frames_are_refused_if_the_clock_is_an_hour_wrong(data, tmp_path, timezone):
    for file in (data / "allsky-sun").glob("*.jpg"):
        shutil.copyfile(file, tmp_path / f"{file.name[:20]}.jpg")
    ds = xsky.open_camera(tmp_path, timezone=timezone)
    with pytest.raises(XskyError, match="wrong clock"):
        xsky.calibrate_from_sun(ds, latitude=53.99777, longitude=9.56673)


def test_the_rim_is_kept_for_a_camera_that_leans_far():
    lens = replace(LEANING, tilt=12)
    fit = fit_sun(filmed(lens, DAY[8:19], cloud=0), max_tilt=20, **SITE)
    assert fit.rim is not None
    assert worst(fit.camera, lens) < 2


def test_horizon_bearings_of_a_leaning_fisheye(day):
    fit = fit_sun(day, **SITE)
    assert worst(fit.camera, LEANING) < min(1, 4 * fit.camera.azimuth_uncertainty)
    assert fit.camera.lens.tilt == pytest.approx(2, abs=0.5)
    assert 5 <= fit.sightings.used.sum() < len(DAY)  # cloud hides the rest
    assert Camera.from_toml(fit.camera.to_toml()) == fit.camera
    assert_cf(fit.sightings)


def test_frames_from_many_days_are_spread_over_the_sun_s_track():
    times = pd.date_range("2023-03-01", periods=99 * 144, freq="10min").to_numpy()
    chosen = _spread_over_day(times, 0, 30, 100)
    hours = (times[chosen] - times[0]) / np.timedelta64(1, "h") % 24
    assert np.histogram(hours, np.arange(5, 16))[0].min() >= 5


def test_a_skyline_is_not_taken_for_the_rim():
    fit = fit_sun(filmed(LEANING, rim=None, cloud=0.1), **SITE)
    assert fit.rim is None
    assert worst(fit.camera, LEANING) < 1


def test_a_mirrored_southern_camera_with_a_lamp_in_view():
    lens, site = replace(LEANING, handedness="clockwise"), SITE | {"latitude": -35}
    ds = filmed(lens, DAY + np.timedelta64(150, "D"), site, seed=3)
    ds.image[:, 60:84, 150:174] = 255
    with pytest.warns(xsky.XskyWarning, match="mirrored"):
        camera = xsky.calibrate_from_sun(ds, **site)
    assert camera.lens.handedness == "clockwise"
    assert worst(camera, lens) < 1
    with warnings.catch_warnings(action="error", category=xsky.XskyWarning):
        xsky.calibrate_from_sun(camera.attach(ds))  # its camera now says that it mirrors


def test_a_directional_camera_that_faces_the_evening_sun():
    lens = Directional(heading=280, field_of_view=80, tilt=22, roll=2)
    ds = filmed(lens, pd.date_range("2023-06-12 07:00", "2023-06-12 11:00", 20).to_numpy())
    camera = xsky.calibrate_from_sun(ds, lens="directional", **SITE)
    assert worst(camera, lens, range(245, 315)) < 0.5


def test_chunks_crops_and_masks(day):
    whole = xsky.calibrate_from_sun(day, **SITE)
    assert xsky.calibrate_from_sun(day.chunk(time=4, x=100), **SITE) == whole
    own = Camera(name="roof", masks=[Mask(kind="overlay", box=(0, 0, 40, 9))], **SITE)
    cropped = own.attach(day).assign_coords(x=day.x.assign_attrs(full_size=320))
    camera = xsky.calibrate_from_sun(cropped.isel(x=slice(None, 25, -1)))
    assert (camera.name, camera.masks) == ("roof", own.masks)
    assert worst(camera, LEANING) < 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ds: ds.assign_coords(time=ds.time + np.timedelta64(1, "h")), "wrong clock"),
        (lambda ds: ds.assign_coords(time_is_utc=ds.time.isnull()), "timezone="),
        (lambda ds: ds.assign(image=ds.image.clip(0, 60)), "not found"),
        (lambda ds: ds.isel(time=np.arange(25) * 7 % 25).assign_coords(time=DAY), "not found"),
        (lambda ds: ds.isel(time=slice(8, 11)), "some hours"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(day, change, message):
    with pytest.raises(XskyError, match=message):
        xsky.calibrate_from_sun(change(day), **SITE)


def test_a_landmark_swings_the_lens(day):
    column, row = LEANING.pixel(73.5, 3)
    wrong = Camera(lens=LEANING.turned(140), **SITE).attach(day)
    camera = xsky.calibrate_from_landmark(wrong, column=column, row=row, azimuth=73.5)
    assert worst(camera, LEANING) < 0.01
    bare = xsky.calibrate_from_landmark(
        day, column=column, row=row, azimuth=73.5, handedness="anticlockwise"
    )
    assert worst(bare, LEANING) < 0.3


def test_a_landmark_at_a_known_position(day):
    mark = {"column": 159.5 + 160, "row": 159.5, "position": (32.07, 118.8)}  # due north
    camera = xsky.calibrate_from_landmark(day, field_of_view=60, **mark, **SITE)
    assert camera.lens.heading == pytest.approx(330)
    with pytest.raises(XskyError, match="0 m from the camera"):
        xsky.calibrate_from_landmark(day, field_of_view=60, **mark, latitude=32.07, longitude=118.8)
    with pytest.raises(XskyError, match="disagree"):
        xsky.calibrate_from_landmark(
            day, column=[10, 300], row=[9, 9], azimuth=[50, 0], field_of_view=60
        )


def test_the_command_writes_a_camera_and_a_picture(day, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for time, rgb in zip(pd.DatetimeIndex(DAY) + pd.Timedelta("8h"), day.image.values, strict=True):
        Image.fromarray(rgb).save(f"{time:%Y%m%d_%H%M%S}.jpg", quality=90)
    words = "calibrate *.jpg -o roof.toml --latitude 32.06 --longitude 118.8 --timezone UTC+8"
    assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0
    camera = Camera.load("roof.toml")
    assert (camera.name, camera.timezone) == ("roof", "UTC+8")
    assert worst(camera, LEANING) < 1
    assert Image.open("roof.png").width > 1000
    assert "there already" in str(CliRunner().invoke(app, words.split()).exception)

    column, row = LEANING.pixel(10, 3)
    words = f"calibrate *.jpg -o roof.toml --camera roof.toml --landmark {column},{row},15"
    CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert worst(Camera.load("roof.toml"), LEANING.turned(5)) < 1

    xsky.write_cube("*.jpg", "cube.zarr", camera=camera)
    words = f"calibrate cube.zarr -o new.toml --landmark {column},{row},15"
    CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert replace(Camera.load("new.toml"), lens=None, azimuth_uncertainty=1) == replace(
        camera, lens=None, azimuth_uncertainty=1
    )


VEILED_TIMES = pd.date_range("2023-04-12 01:30", "2023-04-12 05:00", periods=5).to_numpy()


def veiled_day(seed):
    camera = Camera(width=320, height=320, lens=LEANING, **SITE)
    ds = filmed(LEANING, VEILED_TIMES, cloud=0, seed=seed)
    columns, rows = LEANING.pixel(*apparent_sun(VEILED_TIMES, **SITE))
    rng = np.random.default_rng(seed)
    for rgb, column, row in zip(ds.image.values, columns, rows, strict=True):
        rgb[:] = veiled(rgb, camera, column=column, row=row, rng=rng)
    return ds


def test_five_frames_of_a_veiled_sun_give_an_honest_uncertainty():
    ratios = []
    for seed in range(6):
        camera = xsky.calibrate_from_sun(veiled_day(seed), **SITE)
        ratios.append(worst(camera, LEANING) / camera.azimuth_uncertainty)
    assert max(ratios) < 3
    assert np.mean(ratios) > 0.2


@pytest.mark.parametrize(("disc_level", "spot_level"), [(235, 235), (255, 255), (255, 60)])
def test_a_tiny_sun_is_found_beside_a_white_caption(disc_level, spot_level):
    rows, columns = np.indices((900, 900))
    aureole = 120 + 95 * np.exp(-np.hypot(columns - 590, rows - 410) / 150)
    rgb = np.repeat(aureole.astype(np.uint8)[..., None], 3, axis=2)
    cv2.circle(rgb, (600, 400), 3, (disc_level,) * 3, cv2.FILLED)
    cv2.circle(rgb, (600, 400), 1, (spot_level,) * 3, cv2.FILLED)
    cv2.putText(rgb, "08.08.2008 00:00", (9, 30), 0, 1, (255, 255, 255), 3)
    discs = find_discs(rgb, np.ones((900, 900), bool))
    assert any(
        abs(900 * middle - 600.5 - 400.5j) < 1 and 900 * error < 2 for middle, error in discs
    )


def test_the_user_can_give_the_sun_s_pixels(day):
    hidden = day.assign(image=day.image.clip(0, 60))
    column, row = np.round(LEANING.pixel(*apparent_sun(DAY, **SITE)))
    column[np.arange(len(DAY)) % 5 != 2] = np.nan
    fit = fit_sun(hidden, column=column, row=row, **SITE)
    assert fit.sightings.frame.values.tolist() == [2, 7, 12, 17, 22]
    assert worst(fit.camera, LEANING) < min(1, 3 * fit.camera.azimuth_uncertainty)

    four_found = day.isel(time=slice(2, None, 5)).copy(data={"image": hidden.image[2::5].values})
    four_found.image[:4] = filmed(LEANING, DAY[2:20:5], cloud=0).image
    given = {"column": [np.nan] * 4 + [column[22]], "row": row[2::5]}
    assert fit_sun(four_found, **given, **SITE).sightings.used.all()
    with pytest.raises(XskyError, match="for each of the 25 frames"):
        fit_sun(day, column=[1, 2], row=[1, 2], **SITE)
    with pytest.raises(XskyError, match="outside the 320x320"):
        fit_sun(day, column=column + 320, row=row, **SITE)


def test_mistakes_in_the_sun_s_pixels_are_pointed_out(day):
    five = day.isel(time=slice(2, None, 5))
    column, row = np.round(LEANING.pixel(*apparent_sun(DAY[2::5], **SITE)))
    with pytest.warns(xsky.XskyWarning, match="column and then the row"):
        fit_sun(five, column=row, row=column, **SITE)
    column[2] += 100
    with pytest.raises(XskyError, match="5 pixels that were given"):
        fit_sun(five, column=column, row=row, **SITE)


def test_the_command_takes_the_sun_s_pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "calibrate *.png -o roof.toml --latitude 32.06 --longitude 118.8 --timezone UTC"
    pixels = np.transpose(LEANING.pixel(*apparent_sun(DAY[2::5], **SITE)))
    for number, (time, pixel) in enumerate(zip(pd.DatetimeIndex(DAY[2::5]), pixels, strict=True)):
        name = f"{time:%Y%m%d_%H%M%S}.png"
        Image.new("RGB", (320, 320), "grey").save(name)
        words += f" --sun {name if number else 0},{pixel[0]:.1f},{pixel[1]:.1f}"
    result = CliRunner().invoke(app, [*words.split(), "--sun", "other.png,1,2"])
    assert "FRAME,COLUMN,ROW" in str(result.exception)
    CliRunner().invoke(app, words.split(), catch_exceptions=False)
    camera = Camera.load("roof.toml")
    assert worst(camera, LEANING) < 3 * camera.azimuth_uncertainty


def test_real_veiled_suns_agree_with_clear_ones_even_beside_a_lit_cloud(data):
    study = runpy.run_path(str(Path(__file__).parents[2] / "recipes/calibration_study.py"))
    options = study["VANCOUVER"] | {"lens": "directional"}
    clear = xsky.calibrate_from_sun(study["vancouver_suns"]("clear"), **options)
    ds = study["vancouver_suns"]("veiled")
    camera = xsky.calibrate_from_sun(ds, **options)
    assert study["rms"](study["horizon_errors"](camera, clear)) < 0.7
    # In the last of these five, a lit cloud passes for the sun.
    camera = xsky.calibrate_from_sun(ds.isel(time=[2, 6, 12, 27, 29]), **options)
    assert study["rms"](study["horizon_errors"](camera, clear)) < 2 * camera.azimuth_uncertainty
