"""The analysis against a hand calculation, MetPy, and a brute-force version."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from station_data import DEGREE, haversine, hourly, reports, textbook

import xsky
from xsky import Grid, XskyError

CITY = Grid(west=121, east=122, south=31, north=31.7, step=0.02)
LINE = Grid(west=0, east=3, south=0, north=0, step=1)


def assert_textbook(maps, ds, radii):
    north, east = (c.values for c in xr.broadcast(maps.latitude, maps.longitude))
    maps = maps.compute()
    for time in range(ds.sizes["time"]):
        field, count, nearest = textbook(ds.isel(time=time), north, east, radii)
        got = maps.isel(time=time)
        # A point on the very rim of a radius may round to either side of it.
        close = np.isclose(got.visibility, field, rtol=1e-3, atol=0.5, equal_nan=True)
        assert np.count_nonzero(~close) <= close.size / 500
        assert np.count_nonzero(got.station_count != count) <= close.size / 500
        assert_allclose(got.nearest_station_distance, nearest, rtol=1e-3, atol=1)


def test_two_passes_by_hand():
    # Stations at 0°, 1° and 3°. With R = 2°, a station 1° away weighs (4-1)/(4+1) = 3/5, so the
    # first pass gives (1000 + 0.6·5000)/1.6 = 2500, 3500, (5000 + 9000)/2 = 7000 and 9000.
    # The residuals are -1500, 1500 and 0. With R = 1.5°, 1° away weighs 1.25/3.25 = 5/13, so the
    # corrections are -1500·(8/13)/(18/13) = -666.67, +666.67, (1500 + 0)/2 = 750 and 0.
    ds = reports(0, [0, 1, 3], [1000, 5000, 9000])
    maps = ds.sky.cressman(LINE, radii=[2 * DEGREE, 1.5 * DEGREE])
    assert_allclose(maps.visibility[0, 0], [1833.333, 4166.667, 7750, 9000], rtol=1e-5)


def test_one_pass_is_metpys():
    metpy = pytest.importorskip("metpy.interpolate")
    grid = Grid(west=10, east=10.6, south=-0.3, north=0.3, step=0.01)
    ds = hourly(grid, times=1, stations=60, gaps=0).isel(time=0)
    x, y = np.meshgrid(grid.longitude * DEGREE, grid.latitude * DEGREE)
    place = ds.longitude.values * DEGREE, ds.latitude.values * DEGREE
    expected = metpy.inverse_distance_to_grid(
        *place, ds.visibility.values, x, y, 20_000, min_neighbors=1, kind="cressman"
    )
    assert_allclose(ds.sky.cressman(grid, radii=20_000).visibility[0], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("grid", "radii"),
    [
        (CITY, [30_000, 12_000, 5000]),
        (Grid(west=178, east=-178, south=-2, north=1, step=0.1), [120_000, 60_000]),
        (Grid(west=-180, east=175, south=84, north=90, step=1), [300_000, 100_000]),
        (Grid(west=0, east=355, south=-90, north=90, step=5), [3_000_000]),
        (Grid(west=0, east=60, south=0, north=40, step=1), [40_000]),
    ],
    ids=["city", "date line", "pole", "world", "coarse"],
)
@pytest.mark.parametrize("gaps", [0, 0.3, 0.95])
def test_brute_force_agrees(grid, radii, gaps):
    ds = hourly(grid, gaps=gaps)
    ds["longitude"] = (ds.longitude + 180) % 360 - 180
    # Given times are mapped however few stations they have.
    assert_textbook(ds.sky.cressman(grid, radii=radii, times=ds.time), ds, radii)


@given(
    seed=st.integers(0, 99),
    chunks=st.tuples(st.integers(1, 6), st.integers(5, 40)),
    scheduler=st.sampled_from(["synchronous", "threads"]),
)
def test_chunks_order_and_layout_change_nothing(seed, chunks, scheduler):
    ds, rng = hourly(CITY, seed=seed, gaps=0.1), np.random.default_rng(seed)
    expected = ds.sky.cressman(CITY).compute()
    shuffled = ds.isel(time=rng.permutation(6), station=rng.permutation(40)).transpose()
    lazy = shuffled.chunk(time=chunks[0], station=chunks[1])
    rows = ds.stack(report=["time", "station"]).reset_index("report")
    for other in lazy, rows.isel(report=rng.permutation(240)):
        xr.testing.assert_equal(other.sky.cressman(CITY).compute(scheduler=scheduler), expected)


def test_blocks_of_times_join_up(monkeypatch):
    ds = hourly(CITY, times=11)
    whole = ds.sky.cressman(CITY).compute()
    monkeypatch.setattr("xsky.gridding.maps._BLOCK_TIMES", 3)
    blocked = ds.sky.cressman(CITY)
    assert blocked.chunksizes["time"] == (3, 3, 3, 2)
    xr.testing.assert_allclose(blocked.compute(), whole, rtol=1e-4)


def test_a_place_gets_one_value_whatever_the_grid():
    ds = hourly(CITY, times=1, gaps=0)
    options = {"radii": [40_000, 15_000, 5000], "log": True, "taper": True}
    part = ds.sky.cressman(
        Grid(west=121.4, east=121.6, south=31.2, north=31.5, step=0.1), **options
    )
    whole = ds.sky.cressman(CITY, **options).sel(latitude=part.latitude, longitude=part.longitude)
    assert_allclose(part.visibility, whole.visibility, rtol=1e-4)


def test_a_whole_block_of_silence_gives_empty_maps(monkeypatch):
    monkeypatch.setattr("xsky.gridding.maps._BLOCK_TIMES", 2)
    ds = hourly(CITY)
    ds.visibility[2:4] = np.nan
    maps = ds.sky.cressman(CITY).compute()
    for name in "visibility", "nearest_station_distance":
        assert maps[name].isnull().all(["latitude", "longitude"]).values.tolist() == [
            0,
            0,
            1,
            1,
            0,
            0,
        ]
    assert not maps.station_count[2:4].any()


def test_lazy_input_is_not_read_until_asked():
    def fail(block):
        raise AssertionError("computed")

    ds = hourly(CITY).chunk(time=2)
    ds["visibility"].data = ds.visibility.data.map_blocks(fail, meta=np.empty((0, 0)))
    assert ds.sky.cressman(CITY).visibility.chunks
    assert ds.sky.cressman(CITY, times=ds.time[0]).visibility.chunks


def test_lazy_input_is_computed_once_for_all_blocks_of_maps():
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    ds = hourly(LINE, times=400).chunk(time=100)
    ds["visibility"].data = ds.visibility.data.map_blocks(read, meta=np.empty((0, 0)))
    maps = ds.sky.cressman(LINE).visibility
    assert len(maps.chunksizes["time"]) > 1
    maps.compute(scheduler="synchronous")
    assert sum(reads) == 400


@given(seed=st.integers(0, 999), radii=st.sampled_from([None, [60_000, 20_000, 8000]]))
def test_values_stay_within_the_reports_that_reach_them(seed, radii):
    ds = hourly(CITY, times=3, seed=seed)
    ds.visibility[0, 0] = 0
    maps = ds.sky.cressman(CITY, radii=radii)
    field = maps.visibility.compute()
    metres = haversine(maps.latitude, maps.longitude, ds.latitude, ds.longitude)
    reached = ds.visibility.astype("f4").where(metres < 1.001 * maps.radii[0])
    assert not (field < reached.min("station") * (1 - 1e-6)).any()
    assert not (field > reached.max("station") * (1 + 1e-6)).any()


def test_defaults_keep_fog_and_stop_far_from_stations():
    north, east = np.meshgrid(np.arange(31, 31.5, 0.1), np.arange(121, 121.5, 0.1))
    values = np.full(25, 20_000.0)
    values[0] = 300  # at the network's corner
    ds = reports(north.ravel(), east.ravel(), values)
    maps = ds.sky.cressman(Grid(west=120, east=122, south=30, north=32, step=0.01)).isel(time=0)
    assert_allclose(maps.visibility.sel(latitude=31, longitude=121), 300, rtol=1e-3)
    # Where only its fog reaches, faintly, the visibility is unknown.
    assert maps.visibility.where(maps.station_count > 1, 1).notnull().all()
    assert maps.visibility.sel(latitude=30.67, longitude=120.96).isnull()
    assert maps.visibility.where(maps.nearest_station_distance > maps.radii[0]).isnull().all()
    # Its fog does not fill the empty quarter beyond it, and nothing jumps.
    away = haversine(maps.latitude, maps.longitude, 31, 121) > maps.radii[0] / 2
    assert maps.visibility.where(away).min() > 1000
    assert abs(np.log(maps.visibility).diff("longitude")).max() < 0.7


def test_any_variable_and_unit():
    ds = reports(0, [0, 3], [1, 5], temperature=[-5.0, 7.0])
    ds.visibility.attrs["units"], ds.temperature.attrs["units"] = "km", "degC"
    assert_allclose(ds.sky.cressman(LINE, radii=50_000).visibility[0, 0, [0, 3]], [1000, 5000])
    maps = ds.drop_vars("visibility").sky.cressman(LINE)
    assert_allclose(maps.temperature[0, 0, [0, 3]], [-5, 7], rtol=1e-4)
    assert maps.temperature.units == "degC"
    with pytest.raises(XskyError, match=r"no numeric variable 'wind'.*temperature"):
        ds.sky.cressman(LINE, variable="wind")


def test_a_first_guess_is_corrected_near_stations_and_kept_elsewhere():
    ds = reports(0, [0.5], [500])
    model = {"lat": [1.0, -1.0], "lon": [0.0, 3.0]}  # latitude descends, as in ERA5
    guess = xr.DataArray([[2.0, 8.0], [2.0, 8.0]], model, attrs={"units": "km"})
    maps = ds.sky.cressman(LINE, radii=DEGREE, first_guess=guess)
    # The guess is 3000 m at the station, so 2500 comes off the two points in range.
    assert_allclose(maps.visibility[0, 0], [500, 1500, 6000, 8000], rtol=1e-5)
    constant = ds.sky.cressman(LINE, radii=DEGREE, first_guess=9000)
    assert_allclose(constant.visibility[0, 0], [500, 500, 9000, 9000], rtol=1e-5)


def test_a_first_guess_follows_time_and_may_have_holes():
    ds = hourly(CITY, times=4, stations=5)
    earlier = (ds * 2).sky.cressman(CITY, radii=15_000).compute()
    maps = ds.sky.cressman(CITY, radii=4000, first_guess=earlier).compute()
    far = maps.station_count == 0
    assert_array_equal(maps.visibility.where(far), earlier.visibility.where(far))
    empty = ds.sky.cressman(CITY, radii=4000, first_guess=earlier.visibility * np.nan)
    assert_array_equal(empty.visibility.isnull(), far)
    with pytest.raises(XskyError, match="does not cover"):
        ds.sky.cressman(CITY, first_guess=earlier.isel(time=[0, 1]))


def test_another_datasets_grid_keeps_its_order():
    ds = hourly(CITY)
    other = xr.Dataset(coords={"lat": CITY.latitude[::-1], "lon": [121.0, 121.1, 121.5, 121.55]})
    maps = ds.sky.cressman(other, radii=30_000)
    assert_array_equal(maps.latitude, other.lat)
    assert_textbook(maps, ds, [30_000])


def test_a_pyresample_area_even_one_that_leaves_the_earth(tmp_path):
    from pyresample.geometry import AreaDefinition

    view = {"proj": "geos", "lon_0": 104.7, "h": 35_785_863}
    area = AreaDefinition("disk", "", "", view, 50, 40, (-5.5e6, -5.5e6, 5.5e6, 5.5e6))
    ds = hourly(Grid(west=60, east=150, south=-50, north=50, step=1))
    maps = ds.sky.cressman(area, radii=1_500_000)
    assert maps.visibility.dims == ("time", "y", "x")
    assert maps.latitude[0, 0].isnull()
    assert_textbook(maps, ds, [1_500_000])
    maps.to_netcdf(tmp_path / "disk.nc")
    saved = xr.load_dataset(tmp_path / "disk.nc")
    assert saved.visibility.grid_mapping == "crs"
    xr.testing.assert_equal(ds.sky.cressman(saved, radii=1_500_000).compute(), maps.compute())


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_maps_are_cf_and_save_unaided(tmp_path, suffix):
    ds = hourly(CITY).assign_attrs(title="the input's", instrument="FD12")
    maps, path = ds.sky.cressman(CITY), tmp_path / f"maps{suffix}"
    maps.to_netcdf(path) if suffix == ".nc" else maps.to_zarr(path, consolidated=False)
    options = {"engine": "zarr", "consolidated": False} if suffix == ".zarr" else {}
    xr.testing.assert_equal(xr.load_dataset(path, **options), maps.compute())
    assert maps.visibility.standard_name == "visibility_in_air"
    assert "instrument" not in maps.attrs
    assert "radii=[" in maps.history


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": [5, 1]}, "in metres"),
        ({"radii": []}, "in metres"),
        ({"radii": "far"}, "in metres"),
        ({"pick": "mean"}, "erase fog"),
        ({"window": 30}, "with its unit"),
        ({"every": "0s"}, "longer every"),
        ({"times": "teatime"}, "one or more times"),
        ({"times": "2020-01-01"}, "They run from 2021-04-13"),
        ({"first_guess": "era5"}, "first_guess must be"),
    ],
)
def test_bad_options_say_what_to_do(options, message):
    with pytest.raises(XskyError, match=message):
        hourly(CITY).sky.cressman(CITY, **options)


def test_bad_data_say_what_to_do():
    with pytest.raises(XskyError, match="swapped"):
        reports([121, 122], [31, 32], 500).sky.cressman(CITY)
    with pytest.raises(XskyError, match="positions="):
        reports(np.nan, np.nan, 500).sky.cressman(CITY)
    with pytest.raises(XskyError, match="A map"):
        hourly(CITY).sky.cressman(CITY).sky.cressman(CITY)
    with pytest.warns(xsky.XskyWarning, match="taken as metres"):
        hourly(CITY).sky.cressman(CITY, radii=[150, 75])
    with pytest.warns(xsky.XskyWarning, match="No station lies inside"):
        assert reports(0, [0, 1], 500).sky.cressman(CITY).visibility.isnull().all()


@pytest.mark.parametrize("name", ["wind_direction", "wind_dir_degrees", "drct", "风向"])
def test_a_direction_is_not_averaged(name):
    ds = reports([31, 31.1], 121, 5000, **{name: [350, 10]})
    with pytest.raises(XskyError, match="components"):
        ds.sky.cressman("shanghai", variable=name)
