"""Real level 2, ERA5 and imager data."""

import runpy
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from satpy import Scene

import xsky
from xsky.core.clouds import Status
from xsky.core.terrain import is_sea


@pytest.fixture(scope="module")
def recipe(data):
    return runpy.run_path(Path(__file__).parents[2] / "recipes" / "clouds_real.py")


def test_the_mask_s_land_lies_on_land(data, tmp_path):
    (source,) = (data / "fy4a-l2").glob("*CLM*")
    with h5py.File(shutil.copyfile(source, tmp_path / source.name), "r+") as file:
        file["CLM"][...] = (file["qc"][()] >> 3) & 1  # the file's own land bit, in the mask's place
    grid = xsky.Grid(west=99, east=128, south=18, north=40, step=0.1)
    land = xsky.open_agri(tmp_path, grid=grid, resample="nearest").cloud_mask[0].compute()
    # Hainan, Taiwan and Jeju; Qinghai Lake, the Bohai Sea and the Taiwan Strait.
    places = [(19.2, 109.7), (23.7, 121), (33.4, 126.5), (36.9, 100.2), (38.7, 120), (24.3, 119.5)]
    assert [land.sel(latitude=y, longitude=x).item() for y, x in places] == [1, 1, 1, 0, 0, 0]
    assert (
        land == ~is_sea(latitude=grid.latitude[:, None], longitude=grid.longitude)
    ).mean() > 0.98


def test_no_code_survives_as_a_height(data):
    scene = xsky.open_agri(data / "fy4a-l2" / "*CTH*").isel(time=0).compute()
    assert 1 <= scene.cloud_top_altitude.min() < scene.cloud_top_altitude.max() <= 20_000
    lines, columns = np.nonzero(scene.status.values <= Status.CLOUDY)
    assert (lines.min() + 175, lines.max() + 175, columns.min(), columns.max()) == (
        183,
        1253,
        315,
        2240,
    )
    assert ((scene.status == Status.SPACE) == scene.latitude.isnull()).all()


def test_height_from_the_real_top_temperature(recipe):
    assert recipe["ctt_errors"]()["domain"] <= 750


def test_the_retrieval_on_real_goes_channels(recipe):
    scene, truth, _ = recipe["open_goes"]()
    scores = recipe["goes_scores"](scene.sky.cloud_params(), truth)
    assert scores["samples"] == 4044
    assert scores["top"] <= 1380
    assert scores["mask"] >= 0.915


def test_the_mask_and_tops_of_a_real_scan(recipe):
    scene, mask = recipe["open_fy4b"]()
    scores = recipe["fy4b_scores"](scene, mask, scene.sky.cloud_params())
    assert scores["agreement"] >= 0.91
    assert scores["false cloud"] <= 0.04
    assert max(scores["seas"], scores["Gobi"], scores["Tibet"]) <= 0.08
    assert scores["dark high tops"] < 0.03
    infrared = recipe["infrared_only"](scene).sky.cloud_params()
    scores = recipe["fy4b_scores"](scene, mask, infrared)
    assert scores["agreement"] >= 0.885
    assert scores["seas"] <= 0.01
    assert scores["false cloud"] <= 0.04
    assert scores["dark high tops"] < 0.03


def test_bases_against_radar_and_withheld_stations(recipe, data):
    assert recipe["cloudnet_scores"]()["base"] <= 1480
    reports = xsky.open_stations(data / "stations" / "metars.cache.2014-12-18.csv")
    assert recipe["metar_scores"](reports)["base"] <= 380


def test_a_satpy_reader_opens_a_real_goes_file(data):
    from xsky.io.satellite import open_scans

    grid = xsky.Grid(west=-100, east=-95, south=35, north=40, step=0.25)
    found = open_scans(data / "other-imagers", reader="abi_l1b", grid=grid).compute()
    assert 190 < found.C08.min() < found.C08.max() < 260


def test_cover_by_night_is_like_that_by_day_on_real_agri_channels(recipe):
    cover = recipe["day_and_night"](recipe["open_point"]().thin(time=5))
    assert abs(cover["day"] - cover["night"]) <= 0.15


def test_every_era5_file_opens_with_all_its_variables(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    grib = {"download.grib": "u10 v10 t2m stl1 slt tcc tp", "test4.grib": "t z"}
    for path in (data / "era5").iterdir():
        names = (
            list(xr.open_dataset(path))
            if path.suffix == ".nc"
            else grib.get(path.name, "t2m").split()
        )
        era5 = xsky.open_era5(path)[names].isel(time=slice(3), missing_dims="ignore").compute()
        assert all(era5[name].notnull().any() for name in names if name != "tp")


def test_real_orography_of_another_date_and_area_lifts_real_bases(data):
    bases = data / "era5" / "ERA5_2mT_SST_CBH.nc"
    alone = xsky.open_era5(bases)
    both = xsky.open_era5([bases, data / "era5" / "era5_orography.nc"])
    assert both.sizes == alone.sizes
    assert both.surface_altitude.max() > 2000  # the Alps
    assert abs(both.surface_altitude - alone.surface_altitude).mean() < 30


def test_a_real_goes_scene_comes_in_through_satpy(data):
    scene = Scene(
        [str(path) for path in (data / "other-imagers").glob("OR_ABI*")], reader="abi_l1b"
    )
    scene.load(["C08"])
    grid = xsky.Grid(west=-100, east=-95, south=35, north=40, step=0.25)
    found = xsky.open_agri(scene, grid=grid).compute()
    assert found.C08.wavelength == pytest.approx(6.2, abs=0.05)
    assert 190 < found.C08.min() < found.C08.max() < 260
