"""Any source of scans or of ERA5; bases from physics and stations; and validation."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from typer.testing import CliRunner

import xsky
from xsky.cli import app
from xsky.core.clouds import CloudType, Quality, channel_attrs
from xsky.io.satellite import open_scans
from xsky.simulate.agri_files import window_over, write_level_1

TOP, BASE, COVER = "cloud_top_altitude", "cloud_base_altitude", "cloud_area_fraction"
TIME = np.datetime64("2023-01-22T05:00", "ns")


def product(values, standard_name=TOP, units="m"):
    coords = {"lat": [20.0], "lon": 125 + np.arange(len(values)) / 1000, "time": TIME}
    attrs = {"standard_name": standard_name, "units": units}
    return xr.Dataset({"x": (("lat", "lon"), [np.array(values, float)], attrs)}, coords)


def reports(heights):
    count = len(heights)
    coords = {
        "station": ("report", [f"S{number}" for number in range(count)]),
        "time": ("report", [TIME] * count),
        "latitude": ("report", [20.0] * count),
        "longitude": ("report", 125 + np.arange(count) / 1000),
    }
    return xr.Dataset({"cloud_base_height": ("report", heights, {"units": "m"})}, coords)


def test_a_sea_far_colder_than_climatology_is_clear_and_a_cloud_s_edge_is_a_fraction():
    kelvins = np.full((40, 40), 277.0)
    kelvins[10:20, 10:20] = 250
    kelvins[10:20, 20] = 277 - 0.4 * 27
    axes = {"latitude": 35 + np.arange(40) / 25, "longitude": 123 + np.arange(40) / 25}
    window = xr.DataArray(kelvins, axes, attrs=channel_attrs(10.8, reflectance=False))
    cover = xr.Dataset({"ir": window}, {"time": TIME}).sky.cloud_params()[COVER]
    assert (cover[11:19, 11:20] == 1).all()
    assert (cover[25:] == 0).all()
    np.testing.assert_allclose(cover[12:18, 20], 0.4, atol=0.05)


def test_a_series_shows_a_deck_of_stratus_that_one_scan_takes_for_a_cold_sea():
    times = TIME + np.arange(6) * np.timedelta64(1, "D")
    axes = {"time": times, "latitude": 35 + np.arange(9) / 25, "longitude": 123 + np.arange(9) / 25}
    kelvins = np.array([278, 286, 286, 270, 286, 286.0])[:, None, None] * np.ones((9, 9))
    attrs = channel_attrs(10.8, reflectance=False)
    series = xr.Dataset({"ir": xr.DataArray(kelvins, axes, attrs=attrs)})
    assert (series.isel(time=0).sky.cloud_params()[COVER] == 0).all()
    cover = series.chunk().sky.cloud_params(clear_sky=series.chunk())[COVER]
    assert cover.mean(["latitude", "longitude"]).values.tolist() == [1, 0, 0, 1, 0, 0]
    with pytest.raises(xsky.XskyError, match="only 2 days"):
        series.sky.cloud_params(clear_sky=series.isel(time=[0, 1]))


@pytest.mark.parametrize(
    ("value", "standard_name", "units"),
    [
        (5.85, TOP, "km"),
        (19_190, "geopotential_height_at_cloud_top", "ft"),
        (5850, "height_at_cloud_top", "m"),
        (50_000, "air_pressure_at_cloud_top", "Pa"),
        (-10, "air_temperature_at_cloud_top", "degC"),
    ],
)
def test_products_are_known_by_standard_name_in_any_unit(value, standard_name, units):
    found = product([value], standard_name, units).sky.cloud_params()
    assert found[TOP].item() == pytest.approx(5850, rel=0.05)  # 500 hPa in the tropics
    assert found.cloud_type.item() == CloudType.UNKNOWN


@pytest.mark.parametrize(("values", "units"), [([1.5, 11], ""), ([-999, 9], "m"), ([900], "km")])
def test_an_impossible_range_is_refused(values, units):
    with pytest.raises(xsky.XskyError, match="impossible"):
        product(values, units=units).chunk().sky.cloud_params().compute()


def test_files_of_a_product_open_as_a_series_on_a_grid(tmp_path):
    axes = {"lat": [21.0, 20.5, 20.0], "lon": [125.0, 125.5, 126.0]}
    for hour in 1, 0:
        top = xr.DataArray(np.full((3, 3), 2.0 + hour), axes)
        top.attrs = {"standard_name": TOP, "units": "km"}
        time = TIME + np.timedelta64(hour, "h")
        xr.Dataset({"cth": top}, {"time": time}).to_netcdf(tmp_path / f"{1 - hour}.nc")
    grid = xsky.Grid(west=125, east=126, south=20, north=21, step=0.25)
    for scans in open_scans(tmp_path, grid=grid), open_scans(tmp_path):
        assert scans[TOP].mean(["latitude", "longitude"]).values.tolist() == [2000, 3000]


@pytest.mark.parametrize("depth", [np.nan, 1, 20, 150])
def test_the_base_is_continuous_in_the_top_and_inside_its_interval(depth):
    scene = product(np.arange(100, 16_000, 20))
    found = scene.assign(cloud_optical_depth=scene.x.drop_attrs() * 0 + depth).sky.cloud_params()
    assert abs(found[BASE].diff("longitude")).max() < 150
    assert ((found.cloud_base_lower <= found[BASE]) & (found[BASE] <= found.cloud_base_upper)).all()


def test_the_base_follows_the_published_thickness_and_the_condensation_level():
    wet = product([9000]).assign(cloud_water_path=((), 500, {"units": "g m-2"}))
    assert wet.sky.cloud_params()[BASE].item() == pytest.approx(9000 - 2460 / 2 - 3870, abs=1)
    low = product([1200]).assign(air_temperature=290.0, dew_point_temperature=287.6)
    assert low.sky.cloud_params()[BASE].item() == pytest.approx(300, abs=1)


@pytest.mark.parametrize("lazy", [False, True])
def test_stations_correct_a_low_base_and_reveal_a_layer_under_a_high_one(lazy):
    scene = product([1000, 10_000, np.nan])
    found = (scene.chunk() if lazy else scene).sky.cloud_params(stations=reports([400.0]))
    expected = [[400, 7996, np.nan], [np.nan, 400, np.nan]]
    np.testing.assert_allclose(found[BASE][:, 0], expected, atol=1)
    assert found.quality_flag.values[1, 0, 1] & Quality.BASE_FROM_STATIONS
    assert found[BASE].dims == ("layer", "latitude", "longitude")


def test_there_is_no_layer_dimension_unless_a_station_reveals_a_layer():
    low = product([1000]).sky.cloud_params(stations=reports([400.0]))
    assert "layer" not in low.dims
    assert low[BASE].item() == pytest.approx(400, abs=1)
    high = product([10_000])
    far = reports([400.0]).assign_coords(latitude=("report", [30.0]))
    xr.testing.assert_equal(high.sky.cloud_params(stations=far), high.sky.cloud_params())


def test_clouds_with_layers_follow_cf():
    axes = {"time": [TIME], "latitude": [20.0, 20.1], "longitude": [125.0, 125.1]}
    scene = xr.Dataset({TOP: xr.DataArray(np.full((1, 2, 2), 9000.0), axes)})
    clouds = scene.sky.cloud_params(stations=reports([400.0]))
    assert clouds[BASE].dims == ("time", "layer", "latitude", "longitude")
    assert_cf(clouds)


def test_validation_against_a_product_and_against_stations(tmp_path):
    def sky(tops, cover):
        return product(tops).assign({COVER: (("lat", "lon"), [cover])})

    clouds = sky([1000, 3000, 2000, np.nan], [1, 1, 1, 0]).sky.cloud_params()
    other = sky([1200, 2400, np.nan, 500], [1, 1, 0, 1])
    scores = xsky.clouds.validate(clouds, other)
    assert scores.bias.sel(quantity="top") == 200
    assert scores.mean_absolute_error.sel(quantity="top") == 400
    assert (scores.agreement, scores.detection, scores.false_alarm_rate) == (0.5, 2 / 3, 1)
    at_stations = xsky.clouds.validate(clouds, reports([494.0, np.nan, np.nan, 300]))
    assert at_stations.bias.sel(quantity="base") == pytest.approx(100, abs=1)
    assert at_stations.detection == 0.5
    plt.close(at_stations.sky.plot()[0].figure)

    clouds.expand_dims("time").to_netcdf(tmp_path / "a.nc")
    other.to_netcdf(tmp_path / "b.nc")
    words = ["clouds", "validate", "a.nc", "b.nc", "-o", "c.png", "-o", "c.nc"]
    run = CliRunner().invoke(app, [str(tmp_path / x) if "." in x else x for x in words])
    assert "bias +200 m" in run.output
    assert (tmp_path / "c.png").exists()


def test_the_command_takes_a_satpy_reader_and_stations(tmp_path):
    grid = xsky.Grid(west=120, east=122, south=30, north=32, step=0.1)
    write_level_1(tmp_path / "scans", "2023-07-22 05:00", window_over(grid))
    (tmp_path / "a.csv").write_text(
        "station_id,observation_time,latitude,longitude,visibility_statute_mi,sky_cover,"
        "cloud_base_ft_agl\nZSSS,2023-07-22T05:00:00Z,31.2,121.3,6,OVC,1000\n"
    )
    words = f"clouds run {tmp_path}/scans --reader agri_fy4a_l1 --bounds 120 122 30 32 --step 0.1"
    words += f" --stations {tmp_path}/a.csv -o {tmp_path}/a.nc -o {tmp_path}/a.png"
    run = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    found = xr.load_dataset(tmp_path / "a.nc")
    own = xsky.open_agri(tmp_path / "scans", grid=grid).sky.cloud_params()
    assert ((found[COVER].isel(layer=0) > 0) == (own[COVER] > 0)).mean() > 0.95
    assert 250 < found[BASE].min("layer").median() < 400


@pytest.mark.parametrize("layout", ["arco", "ncar", "ncar forecast", "monthly"])
def test_era5_from_other_archives(layout, tmp_path):
    times = pd.to_datetime(["2023-01-01", "2023-02-01"])
    axes = {"time": times, "latitude": [21.0, 20.0], "longitude": [125.0, 126.0]}
    ones = xr.DataArray(np.ones((2, 2, 2)), axes)
    ds = xr.Dataset({"cbh": 800 * ones, "t2m": 290 * ones, "z": 980.665 * ones})
    if layout == "arco":
        ds = ds.rename(cbh="cloud_base_height", t2m="2m_temperature", z="geopotential_at_surface")
    elif layout == "monthly":
        ds = ds.rename(time="date").assign_coords(date=[20230101, 20230201])
    else:
        ds = ds.rename(cbh="CBH", t2m="VAR_2T", z="Z").assign(utc_date=("time", [1, 2]))
    if layout == "ncar forecast":
        ds = ds.assign_coords(time=times - pd.Timedelta("6h")).rename(time="forecast_initial_time")
        ds = ds.expand_dims(forecast_hour=[6])
    ds.to_zarr(tmp_path / "a.zarr", consolidated=False)
    for source in tmp_path / "a.zarr", ds:
        era5 = xsky.open_era5(source)
        assert (era5.time == times).all()
        np.testing.assert_allclose(era5[BASE], 900)
        assert (era5.t2m == 290).all()
