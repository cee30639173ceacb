"""A first guess from a forecast, as it is downloaded."""

import bz2
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from PIL import Image
from pyproj import CRS, Transformer
from station_data import reports
from typer.testing import CliRunner

from xsky import FileError, Grid, XskyError
from xsky.cli import app
from xsky.export.gis import to_geotiff
from xsky.io.forecast import open_forecast

GRID = Grid(west=-4, east=4, south=50, north=54, step=1)


def write_grib(path, run, steps):
    """Write temperature, and a visibility of 1 km for each hour of the day plus the run's hour."""
    import eccodes

    area = {
        "Ni": 360,
        "Nj": 11,
        "latitudeOfFirstGridPointInDegrees": 55,
        "latitudeOfLastGridPointInDegrees": 45,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 359,
        "iDirectionIncrementInDegrees": 1,
        "jDirectionIncrementInDegrees": 1,
    }
    with path.open("wb") as file:
        for step in steps:
            for name, value in ("2t", 280), ("vis", 1000 * (run + step) + run):
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                keys = {
                    "shortName": name,
                    "dataDate": 20210413,
                    "dataTime": 100 * run,
                    "step": step,
                }
                for key, setting in (area | keys).items():
                    eccodes.codes_set(message, key, setting)
                eccodes.codes_set_values(message, np.full(360 * 11, float(value)))
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
    return path


def far_from_stations(guess, hours):
    """Return the map where only the first guess reaches."""
    times = np.datetime64("2021-04-13T00") + np.array(hours, "m8[h]")
    ds = reports(54, 4, 500, time=times, station=["a"] * len(hours))
    return ds.sky.cressman(GRID, first_guess=guess).visibility.sel(latitude=50, longitude=-4)


def test_grib_files_of_several_runs_and_steps(tmp_path):
    write_grib(tmp_path / "run0.grib2", 0, [3, 6, 9])
    write_grib(tmp_path / "run6.f003", 6, [3])
    (tmp_path / "run6.f003.idx").write_text("1:0:d=2021041306:VIS:surface:3 hour fcst:")
    before = set(tmp_path.iterdir())
    forecast = open_forecast(tmp_path)
    assert_allclose(far_from_stations(forecast, [3, 5, 9]), [3000, 6000, 9006], rtol=1e-5)
    assert set(tmp_path.iterdir()) == before
    assert open_forecast(tmp_path / "run6.f003", variable="2t")["2t"].mean() == 280


def test_a_forecast_as_cfgrib_opens_it(tmp_path):
    path = write_grib(tmp_path / "a.grib", 0, [3, 6, 9])
    keys = {"shortName": "vis"}
    ds = xr.load_dataset(path, engine="cfgrib", filter_by_keys=keys, indexpath="")
    ds.to_netcdf(tmp_path / "a.nc")
    for guess in ds, ds.vis, ds.vis.drop_vars("valid_time"), open_forecast(tmp_path / "a.nc"):
        assert_allclose(far_from_stations(guess, [3, 9]), [3000, 9000], rtol=1e-5)
    assert_allclose(far_from_stations(ds.isel(step=1), [6]), 6000, rtol=1e-5)
    with pytest.raises(XskyError, match="nearest time is 2021-04-13 06:00"):
        far_from_stations(ds.isel(step=1), [0])  # the run's start is not its valid time


def test_grib_packed_with_bzip2(tmp_path):
    packed = bz2.compress(write_grib(tmp_path / "a.grib2", 0, [3, 6]).read_bytes())
    path = tmp_path / "icon_VIS.grib2.bz2"
    path.write_bytes(packed)
    assert_allclose(far_from_stations(open_forecast(path), [3, 6]), [3000, 6000], rtol=1e-5)
    for useless in packed[:-40], bz2.compress(b"Not found"):
        path.write_bytes(useless)
        with pytest.raises(FileError, match=path.name):
            open_forecast(path)


@pytest.mark.parametrize(
    ("axis", "unit", "metres"), [("{}", "km", 1000), ("projection_{}_coordinate", "m", 1)]
)
def test_a_projected_forecast_with_no_latitudes(tmp_path, axis, unit, metres):
    crs = CRS("+proj=lcc +lat_0=52 +lon_0=0 +lat_1=52 +R=6371229")
    steps = np.arange(-500_000, 500_000, 10_000)
    axes = {
        axis.format(name): (axis.format(name), steps / metres, {"units": unit}) for name in "yx"
    }
    attrs = {"standard_name": "visibility_in_air", "units": "m", "grid_mapping": "lambert"}
    field = tuple(axes), np.tile(10_000 + steps / 100, (len(steps), 1)), attrs
    time = {"time": np.datetime64("2021-04-13T03", "ns")}
    ds = xr.Dataset({"seen": field, "lambert": ((), 0, crs.to_cf())}, axes | time)
    ds.to_netcdf(tmp_path / "a.nc")
    x, _ = Transformer.from_crs(4326, crs, always_xy=True).transform(-4, 50)
    found = far_from_stations(open_forecast(tmp_path / "a.nc"), [3])
    assert_allclose(found, 10_000 + x / 100, atol=50)


def test_a_first_guess_must_be_current():
    place = {"latitude": [45, 55], "longitude": [-10, 10]}
    times = pd.to_datetime(["2021-04-12", "2021-04-14"])
    guess = xr.DataArray(np.full((2, 2, 2), 5000.0), {"time": times} | place)
    for outdated in guess, guess[0], guess[:1]:
        with pytest.raises(XskyError, match="does not cover"):
            far_from_stations(outdated, [5])
    assert_allclose(far_from_stations(guess[0].drop_vars("time"), [5]), 5000, rtol=1e-5)


def test_a_useless_forecast_file(tmp_path):
    (tmp_path / "a.grib").write_text("<html>Not found</html>")
    with pytest.raises(FileError, match="not GRIB or NetCDF"):
        open_forecast(tmp_path / "a.grib")
    with pytest.raises(FileError, match="it has no tp"):
        open_forecast(write_grib(tmp_path / "b.grib", 0, [3]), variable="tp")


def test_the_command_takes_a_forecast_and_terrain_and_writes_gis_files(tmp_path, monkeypatch):
    pytest.importorskip("rioxarray")
    monkeypatch.chdir(tmp_path)
    for folder in "reports", "model":
        (tmp_path / folder).mkdir()
    ground = xr.DataArray(np.full((2, 2), 40.0), {"latitude": [49, 55], "longitude": [-5, 5]})
    to_geotiff(ground.to_dataset(name="height"), "ground.tif")
    (tmp_path / "road.json").write_text('{"type": "LineString", "coordinates": [[0, 51], [2, 53]]}')

    def run(hours, *more):
        rows = [f"{x},2021-04-13 0{hour}:00Z,54,{x},300" for hour in hours for x in (3.8, 4)]
        table = tmp_path / f"reports/{hours[0]}.csv"
        table.write_text("\n".join(["station,time,lat,lon,vis_m", *rows]))
        write_grib(tmp_path / "model/latest.grib2", 0, hours)  # which replaces the earlier run
        command = "grid reports --bounds -4 4 50 54 --step 0.5 --first-guess model -o a.nc"
        arguments = [*command.split(), "--terrain", "ground.tif", *more]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    assert "Brier skill" in run([1, 2], "--validate")
    pictures = "--panels --values --level 500 --level 1000 --overlay road.json --title Fog"
    run([8, 9], *pictures.split(), *(f"-oa.{kind}" for kind in ("png", "gif", "tif", "geojson")))
    far = xr.load_dataset("a.nc").visibility.sel(latitude=50, longitude=-4)
    assert_allclose(far, [1000, 2000, 8000, 9000], rtol=1e-5)
    assert_allclose(xr.load_dataarray("a.tif", engine="rasterio")[:, -1, 0], far)
    assert len(json.loads((tmp_path / "a.geojson").read_text())["features"]) == 8
    assert Image.open("a.gif").n_frames == 4


def test_a_time_under_another_name_must_be_current_too(tmp_path):
    axes = {"time1": np.array(["2021-04-12T05"], "M8[ns]"), "lat": [-1.0, 1], "lon": [-1.0, 1]}
    field = xr.DataArray(np.full((1, 2, 2), 300.0), axes, attrs={"units": "m"})
    field.to_dataset(name="Visibility_surface").to_netcdf(tmp_path / "thredds.nc")
    grid = Grid(west=0, east=1, south=0, north=1, step=0.5)
    for guess in field, open_forecast(tmp_path / "thredds.nc"):
        with pytest.raises(XskyError, match="does not cover"):
            reports(0, 0, 5000).sky.cressman(grid, first_guess=guess)
        maps = reports(0, 0, 5000, time="2021-04-12 05:00").sky.cressman(grid, first_guess=guess)
        assert float(maps.visibility[0, -1, -1]) == pytest.approx(300)
