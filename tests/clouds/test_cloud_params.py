"""The physical retrieval, and completing level 2."""

import dask
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from satpy.modifiers.parallax import get_parallax_corrected_lonlats

import xsky
from xsky.core.clouds import CloudType, Quality
from xsky.simulate.agri import agri_scene
from xsky.simulate.clouds import cloud_field

TOP, BASE, COVER = "cloud_top_altitude", "cloud_base_altitude", "cloud_area_fraction"
GRID = xsky.Grid(west=100, east=128, south=16, north=40, step=0.4)
TIMES = np.array(["2023-07-22T05:00", "2023-07-22T17:00"], "M8[ns]")  # noon and midnight


@pytest.fixture(scope="module")
def scene():
    return agri_scene(GRID, TIMES).compute()


@pytest.fixture(scope="module")
def clouds(scene):
    return scene.sky.cloud_params()


def at_sea(**fields):
    count = len(next(iter(fields.values())))
    coords = {"latitude": [20.0], "longitude": 125 + np.arange(count) / 4, "time": TIMES[0]}
    return xr.Dataset({x: (("latitude", "longitude"), [v]) for x, v in fields.items()}, coords)


def reanalysis(**fields):
    coords = {"time": TIMES[:1], "latitude": [19.0, 21.0], "longitude": [124.0, 128.0]}
    ones = xr.DataArray(np.ones((1, 2, 2)), coords)
    return xr.Dataset({name: ones * value for name, value in fields.items()})


def assert_consistent(clouds):
    top, base, cover = clouds[TOP], clouds[BASE], clouds[COVER]
    assert (((base >= clouds.surface_altitude) & (base < top)) == top.notnull()).all()
    assert base.where(top.isnull()).isnull().all()
    assert top.where(~(cover > 0)).isnull().all()
    assert ((clouds.cloud_type == CloudType.CLEAR) == (cover == 0)).all()
    assert ((clouds.quality_flag & int(Quality.NO_DATA) > 0) == cover.isnull()).all()


@pytest.mark.parametrize("time", [0, 1])
def test_the_retrieval_finds_the_simulated_sky_by_day_and_night(clouds, time):
    found, truth = clouds.isel(time=time), cloud_field(GRID, TIMES[time]).isel(time=0).compute()
    assert_consistent(found)
    assert ((found[COVER] > 0.5) == (truth[COVER] > 0.5)).mean() > 0.85
    assert abs(found[TOP] - truth[TOP]).where(truth[COVER] > 0.9).median() < 800


def test_thin_cirrus_is_raised_from_where_the_window_alone_puts_it(scene, clouds):
    truth = cloud_field(GRID, TIMES).compute()
    cirrus = (truth.cloud_type == CloudType.CIRRUS) & (truth[COVER] > 0.9)
    window, every = (
        abs(each[TOP] - truth[TOP]).where(cirrus).mean()
        for each in (scene[["C12"]].sky.cloud_params(), clouds)
    )
    assert every < window / 2


@pytest.mark.parametrize(("rows", "threads"), [(8, False), (23, True), (61, True)])
def test_results_do_not_depend_on_chunks_scheduler_or_other_scans(scene, clouds, rows, threads):
    lazy = scene.chunk(latitude=rows, time=1 + threads).sky.cloud_params()
    with dask.config.set(scheduler="threads" if threads else "synchronous"):
        xr.testing.assert_identical(lazy.compute(), clouds)
    xr.testing.assert_identical(scene.isel(time=[1]).sky.cloud_params(), clouds.isel(time=[1]))


def test_the_order_of_dimensions_does_not_matter(scene, clouds):
    xr.testing.assert_identical(scene.transpose().sky.cloud_params(), clouds)


def test_missing_data_is_never_clear_sky(scene, clouds):
    holed = scene.assign(C12=scene.C12.where(scene.latitude > 20), C14=scene.C14 * np.nan)
    found = holed.sky.cloud_params()
    assert_consistent(found)
    assert (found[COVER].isnull() == (scene.latitude <= 20)).all()
    assert (scene * np.nan).sky.cloud_params()[COVER].isnull().all()
    assert at_sea(cloud_top_altitude=[np.nan]).sky.cloud_params()[COVER].isnull().all()


@pytest.mark.parametrize(("channel", "fill"), [("C13", 0), ("C10", -999), ("C02", -999)])
def test_a_fill_value_in_a_channel_is_missing_data(scene, channel, fill):
    scan = scene.isel(time=0).compute()
    is_kept = xr.DataArray(np.arange(scan.sizes["latitude"]) % 5 > 0, dims="latitude")
    filled, masked = (
        scan.assign({channel: scan[channel].where(is_kept, value)}).sky.cloud_params()
        for value in (fill, np.nan)
    )
    xr.testing.assert_equal(filled, masked)


def test_a_level_2_top_is_completed_and_its_sources_recorded(tmp_path):
    given = at_sea(
        cloud_top_altitude=[2000, np.nan, np.nan, np.nan, 5],
        cloud_top_temperature=[280, 240.9, np.nan, np.nan, 300],
        cloud_area_fraction=[1, 1, 1, 0, 1],
    )
    found = given.sky.cloud_params()
    assert_consistent(found)
    np.testing.assert_allclose(found[TOP][0], [2000, 9690, np.nan, np.nan, 100], rtol=0.03)
    bits = [0, Quality.TOP_FROM_TEMPERATURE, Quality.NO_HEIGHT, 0, Quality.TOP_RAISED_ABOVE_GROUND]
    assert (found.quality_flag.values[0] & ~int(Quality.BASE_ASSUMED)).tolist() == bits
    assert found[BASE].source.startswith("assumed")
    found.to_netcdf(tmp_path / "a.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), found)


def test_scans_that_level_2_lacks_are_retrieved_from_their_channels(scene, clouds):
    top = xr.full_like(scene.C12, 9000).where(scene.time == TIMES[0]).drop_attrs()
    found = scene.assign({TOP: top}).sky.cloud_params()
    assert (found[TOP][0] == 9000).all()
    xr.testing.assert_equal(found.isel(time=1), clouds.isel(time=1))


def test_era5_fields_that_lack_a_scan_s_hour_do_not_clear_its_sky():
    scene = at_sea(C12=[295.0, 250.0])
    scene.C12.attrs["wavelength"] = 10.8
    profile = xr.DataArray([np.nan, np.nan], {"level": [850.0, 500.0]})
    padded = reanalysis(t2m=300, tcwv=np.nan, skt=np.nan, t=profile)
    found = scene.sky.cloud_params(era5=padded)
    assert found[COVER].values.tolist() == [[0, 1]]
    xr.testing.assert_equal(found, scene.sky.cloud_params(era5=padded[["t2m"]]))


def test_era5_s_base_is_used_only_where_it_fits():
    era5 = reanalysis(cloud_base_altitude=1200)
    found = at_sea(cloud_top_altitude=[2000, 11000, 900]).sky.cloud_params(era5=era5)
    assert found[BASE].values[0].tolist() == [1200, 9134, 494]
    layered = Quality.BASE_ASSUMED | Quality.MULTILAYER
    assert found.quality_flag.values[0].tolist() == [
        Quality.BASE_FROM_ERA5,
        layered,
        Quality.BASE_ASSUMED,
    ]


@pytest.mark.parametrize("geopotential", [True, False])
def test_era5_s_profile_replaces_climatology(geopotential):
    level = xr.DataArray(np.arange(250.0, 1001, 75), dims="level")
    altitude = (44330.8 * (1 - (level / 1013.25) ** 0.190263)).assign_coords(level=level)
    era5 = reanalysis(t=288.15 - 0.0065 * altitude, z=9.80665 * altitude)
    era5 = era5 if geopotential else era5.drop_vars("z")
    found = at_sea(cloud_top_temperature=[275.15, 249.15]).sky.cloud_params(era5=era5)
    np.testing.assert_allclose(found[TOP][0], [2000, 6000], atol=30)


def test_inputs_that_do_not_match_are_refused():
    scene, era5 = at_sea(cloud_top_altitude=[2000]), reanalysis(t2m=300)
    hills = era5.t2m.assign_coords(longitude=[0, 1])
    for data, options, words in [
        (scene, {"era5": era5.assign_coords(time=TIMES[1:])}, "nothing within"),
        (scene, {"era5": era5.assign_coords(longitude=[0, 1])}, "larger area"),
        (scene, {"era5": reanalysis(u10=1)}, "nothing that helps"),
        (scene, {"terrain": hills}, "larger map"),
        (scene, {"parallax": True}, "geostationary"),
        (at_sea(rain=[1]), {}, "CTH or CTT"),
        (scene, {"era5": reanalysis(t2m=300, cbh=500)}, "open_era5"),
        (scene, {"era5": era5.rename(time="valid_time")}, "open_era5"),
    ]:
        with pytest.raises(xsky.XskyError, match=words):
            data.sky.cloud_params(**options)


def test_given_terrain_is_used_and_unknown_ground_is_not_sea_level():
    scene = at_sea(cloud_top_altitude=[2000])
    for terrain in 1500, reanalysis(height=1500).height:
        assert scene.sky.cloud_params(terrain=terrain)[BASE].item() == 1750
    pole = scene.assign_coords(latitude=[-89.0]).sky.cloud_params()
    assert np.isnan([pole.surface_altitude.item(), pole[BASE].item()]).all()


def test_parallax_moves_a_cloud_as_satpy_does_and_only_once():
    axes = {"latitude": 39 + np.arange(101) / 50, "longitude": 129 + np.arange(101) / 50}
    top = xr.DataArray(np.full((101, 101), np.nan), axes)
    top[50, 50] = 12_000
    scene = xr.Dataset(
        {TOP: top, COVER: top.notnull() * 1.0}, {"time": TIMES[0], "satellite_longitude": 104.7}
    )
    moved = scene.sky.cloud_params(parallax=True)
    place = moved[TOP].where(moved[TOP] > 0, drop=True)
    expected = get_parallax_corrected_lonlats(
        104.7, 0, 35_786_000, np.array([130.0]), np.array([40.0]), 12_000
    )
    np.testing.assert_allclose([place.longitude, place.latitude], expected, atol=0.011)
    assert moved.parallax_corrected
    assert moved.quality_flag[50, 50] & int(Quality.HIDDEN_BY_PARALLAX)
    assert_consistent(moved)
    xr.testing.assert_equal(moved.sky.cloud_params(parallax=True), moved)


def test_plots(scene, clouds):
    assert [ax.get_title().split(",")[0] for ax in clouds.sky.plot().flat][-1] == "Cloud type"
    assert "17:00" in scene.sky.plot(time=1).get_title()
    plt.close("all")
