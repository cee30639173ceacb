"""Terrain, humidity, suspect reports and the probability of fog."""

import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit
from station_data import DEGREE, hourly, reports

import xsky
from xsky import Grid, XskyError
from xsky.gridding.probability import WITH_HUMIDITY, WITHOUT_HUMIDITY

SEA = Grid(west=-0.5, east=0.5, south=-0.5, north=0.5, step=0.02)
#: A station at the middle, and four around it at 31 km.
NORTH, EAST = np.array([0, 0.2, 0.2, -0.2, -0.2]), np.array([0, 0.2, -0.2, 0.2, -0.2])


def five(visibility, depression):
    dew_point = 280 - np.broadcast_to(depression, 5).astype(float)
    return reports(
        NORTH, EAST, visibility, air_temperature=[280] * 5, dew_point_temperature=dew_point
    )


def at(maps, latitude=0, longitude=0):
    return maps.isel(time=0).sel(latitude=latitude, longitude=longitude)


def test_a_summit_does_not_fog_its_valley():
    # Huangshan's summit, in cloud, and four clear stations in the valleys around.
    grid = Grid(west=117.5, east=118.8, south=29.5, north=30.8, step=0.01)
    ds = reports(30.13 + 2 * NORTH, 118.15 + 2 * EAST, [50] + [15_000] * 4)
    ds = ds.assign_coords(altitude=("report", [1840, 80, 140, 150, 120]))
    maps = ds.sky.cressman(grid)
    assert at(maps, 30.13, 118.15).visibility < 100
    assert at(maps, 30.13, 118.15).fog_probability > 0.9
    assert (maps.visibility < 1000).sum() <= 5
    assert (maps.fog_probability > 0.25).sum() <= 5
    assert (ds.sky.cressman(grid, terrain=False).visibility < 1000).sum() > 1000


def test_valley_fog_follows_a_finer_terrain():
    grid = Grid(west=10, east=11, south=52, north=52.6, step=0.02)
    coords = {"lat": grid.latitude[::-1], "lon": grid.longitude}
    terrain = xr.DataArray(np.full(grid.shape, 0.5), coords, attrs={"units": "km"})
    terrain.loc[52.3] = 0.05  # a valley from west to east
    ds = reports([52.3, 52.5, 52.1], 10.5, [100, 20_000, 20_000])
    maps = ds.sky.cressman(grid, terrain=terrain)
    assert at(maps, 52.3, 10.8).visibility < 1000 < at(maps, 52.32, 10.5).visibility
    with pytest.raises(XskyError, match="terrain must be"):
        ds.sky.cressman(grid, terrain="alps")


def test_fog_on_land_weighs_less_at_sea():
    # Off the Dutch coast, with fog on the land to the east and a clear platform to the west.
    ds = reports(52.5, [3.7, 4.9], [20_000, 200]).assign_coords(altitude=("report", [0, 0]))
    midway = Grid(west=4.3, east=4.3, south=52.5, north=52.5, step=1)
    options = {"radii": 200_000, "log": True}
    assert_allclose(ds.sky.cressman(midway, **options).visibility, 2000, rtol=1e-3)
    expected = np.exp((np.log(20_000) + np.log(200) / 4) / 1.25)
    assert_allclose(
        ds.sky.cressman(midway, terrain=True, **options).visibility, expected, rtol=1e-3
    )


@pytest.mark.parametrize("depression", [np.nan, 0.4])
def test_the_probability_by_hand(depression):
    # Four stations report 600 m, each 31.4 km from the middle, and the reach is 200 km.
    ds = five(600, depression).isel(report=slice(1, None))
    distance = np.hypot(0.2, 0.2) * DEGREE
    cressman = 4 * (200e3**2 - distance**2) / (200e3**2 + distance**2)
    core = 6000**2 / (6000**2 + distance**2)
    wide, near, close = cressman * core ** np.array([0.5, 1, 2])
    obscurity = np.sqrt(np.log(3000 / 600) * wide / (wide + 0.01))
    dryness = np.nan_to_num(np.log(depression + 0.6) * near / (near + 0.02))
    factors = WITHOUT_HUMIDITY if np.isnan(depression) else WITH_HUMIDITY
    # Within 1,000 km of each station are itself, two at 44 km and one at 63 km.
    apart = np.array([0, 0.4, 0.4, np.hypot(0.4, 0.4)]) * DEGREE
    region = np.sum((1e6**2 - apart**2) / (1e6**2 + apart**2))
    usual_share = 0.04 if np.isnan(depression) else expit(-1.9)
    excess = np.log((region + 1) / (region * usual_share + 1)) * wide / (wide + 0.01)
    regression = expit(np.dot(factors, [1, obscurity, dryness, 0, 0, excess]))
    found = at(ds.sky.cressman(SEA, radii=200_000)).fog_probability
    assert_allclose(found, (0.1 * regression + close) / (0.1 + close), rtol=1e-3)


def test_cloud_just_above_the_stations_raises_the_probability():
    def probability(base, unit="m"):
        ds = five(4000, 0.3).assign(cloud_base_height=("report", [base] * 5, {"units": unit}))
        return at(xsky.combine_reports(ds).sky.cressman(SEA), 0.2, 0).fog_probability.item()

    no_cloud = probability(np.nan)
    assert probability(30) == pytest.approx(probability(0.03, "km"))
    assert probability(30) > 2 * no_cloud
    assert probability(1500) == pytest.approx(no_cloud, rel=1e-3)
    assert probability(-999) == no_cloud


def test_reports_that_differ_only_in_cloud_base_may_come_in_any_order():
    ds = reports(0.1, 0.1, [4000] * 3, station=["a"] * 3, cloud_base_height=[np.nan, 900, 30])
    expected = ds.isel(report=[2]).sky.cressman(SEA).fog_probability
    for order in [0, 1, 2], [2, 1, 0]:
        xr.testing.assert_equal(ds.isel(report=order).sky.cressman(SEA).fog_probability, expected)


def test_a_station_with_no_visibility_sensor_counts():
    visibility = [np.nan, 500, 2000, 900, 3000]
    wet, dry = (five(visibility, [middle, 1, 1, 1, 1]) for middle in (0, 6))
    wet_map, dry_map = (at(xsky.combine_reports(ds).sky.cressman(SEA)) for ds in (wet, dry))
    assert wet_map.fog_probability > 0.25 > 0.05 > dry_map.fog_probability
    assert wet_map.visibility == dry_map.visibility
    assert (wet_map.station_count, wet_map.station_marker) == (4, 0)


@pytest.mark.parametrize(
    ("neighbour", "depression", "is_suspect"),
    [(20_000, 9, True), (20_000, 0.2, False), (20_000, np.nan, False), (2000, 9, False)],
    ids=["a dirty sensor", "patchy fog", "no humidity", "dust"],
)
def test_only_fog_in_dry_air_among_clear_neighbours_is_suspect(neighbour, depression, is_suspect):
    ds = five([200, neighbour, 20_000, 20_000, 20_000], depression)
    middle = at(ds.sky.cressman(SEA))
    assert middle.station_marker == (5 if is_suspect else 1)
    assert (middle.visibility < 1000) == (middle.fog_probability > 0.5) == (not is_suspect)
    assert ds.sky.cross_validate().suspect.values.tolist() == [is_suspect] + [False] * 4
    assert at(ds.sky.cressman(SEA, radii=20_000)).visibility == pytest.approx(200)


@pytest.mark.parametrize("withhold", ["station", "visibility"])
def test_cross_validation_is_the_map_without_the_station(withhold):
    ds = five([700, 500, 2000, 900, 3000], [0, 0.5, 2, 0.1, 3])
    options = {"radii": [150_000, 40_000], "log": True, "taper": True, "first_guess": 1500}
    scores = ds.sky.cross_validate(folds=5, withhold=withhold, **options)
    rest = ds.copy(deep=True)
    rest.visibility[0] = np.nan
    if withhold == "station":
        rest = rest.isel(report=slice(1, None))
    middle = at(rest.sky.cressman(SEA, **options))
    assert_allclose(scores.predicted[0], middle.visibility, rtol=1e-4)
    assert_allclose(scores.fog_probability[0], middle.fog_probability, rtol=1e-4)
    brier = ((scores.fog_probability - (scores.observed < 1000)) ** 2).mean()
    assert_allclose(scores.brier_skill, 1 - brier / (0.6 * 0.4))
    assert scores.bin_count.sum() == 5


def test_one_map_is_the_same_alone_among_others_and_pickled():
    grid = Grid(west=118, east=119, south=30, north=30.7, step=0.02)
    ds = hourly(grid, times=3)
    ds["air_temperature"] = xr.full_like(ds.visibility, 280).assign_attrs(units="K")
    ds["dew_point_temperature"] = (6.85 - ds.visibility / 5000).assign_attrs(units="degC")
    among = ds.chunk(time=1).sky.cressman(grid).isel(time=[1]).compute()
    alone = pickle.loads(pickle.dumps(ds.sky.cressman(grid, times=ds.time[1])))
    assert not alone.chunks
    xr.testing.assert_allclose(alone, among, rtol=1e-3, atol=1e-4)
    assert (alone.fog_probability.isnull() == alone.visibility.isnull()).all()


def test_a_single_maps_later_variables_slice_and_save_as_loaded_ones_do(tmp_path):
    grid = Grid(west=10, east=11, south=50, north=50.7, step=0.1)
    ds = reports([50.1, 50.5, 50.3], [10.2, 10.4, 10.9], [200, 9000, 3000])
    loaded = ds.sky.cressman(grid).load()
    points = {dim: xr.Variable("point", [5, 0, 5]) for dim in ("latitude", "longitude")}

    def through_netcdf(maps):
        maps.to_netcdf(tmp_path / "maps.nc")
        return xr.load_dataset(tmp_path / "maps.nc")

    def through_zarr(maps):
        maps.to_zarr(tmp_path / "maps.zarr", mode="w", consolidated=False)
        return xr.load_dataset(tmp_path / "maps.zarr", engine="zarr", consolidated=False)

    for use in (
        lambda maps: maps.isel(time=0, latitude=slice(None, None, -2), longitude=[7, 1, 1]),
        lambda maps: maps.isel(time=0, latitude=-1, longitude=3),
        lambda maps: maps.isel(latitude=slice(0, 0)),
        lambda maps: maps.transpose("longitude", ...).isel(points),
        lambda maps: maps.copy(deep=True).chunk(latitude=3).compute(),
        lambda maps: pickle.loads(pickle.dumps(maps.isel(longitude=slice(2, 6)))),
        through_netcdf,
        through_zarr,
    ):
        xr.testing.assert_equal(use(ds.sky.cressman(grid)), use(loaded))


def test_changing_a_map_or_its_inputs_does_not_change_its_later_variables():
    grid = Grid(west=10, east=11, south=50, north=50.7, step=0.1)
    ds = reports([50.1, 50.5, 50.3], [10.2, 10.4, 10.9], [200, 9000, 3000])
    axes = {"latitude": grid.latitude, "longitude": grid.longitude}
    guess = xr.DataArray(np.full(grid.shape, 500, np.float32), axes)
    expected = ds.sky.cressman(grid, first_guess=guess).load()
    maps = ds.sky.cressman(grid, first_guess=guess)
    guess[:] = 20_000
    ds["visibility"][:] = 20_000
    maps["visibility"][:] = np.nan
    maps["station_count"][0, 0, 0] = 99
    xr.testing.assert_identical(maps.fog_probability, expected.fog_probability)
    assert maps.station_count[0, 0, 0] == 99


def test_a_missing_value_code_in_a_first_guess_is_not_fog():
    grid = Grid(west=10, east=11, south=50, north=50.7, step=0.1)
    ds = reports([50.1, 50.5, 50.3], [10.2, 10.4, 10.9], [8000, 9000, 3000])
    axes = {"latitude": grid.latitude, "longitude": grid.longitude}
    guess = xr.DataArray(np.full(grid.shape, 10_000.0), axes)
    has_value = guess.longitude < 10.55
    maps = ds.sky.cressman(grid, first_guess=guess.where(has_value, -999))
    assert maps.visibility.min() >= 3000
    xr.testing.assert_equal(maps, ds.sky.cressman(grid, first_guess=guess.where(has_value)))
