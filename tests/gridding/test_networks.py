"""Meters and cameras together: weights, dead cameras, cross-validation and the command."""

import shutil

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from conventions import assert_cf
from numpy.testing import assert_allclose
from station_data import hourly, reports, textbook
from typer.testing import CliRunner

import xsky
from xsky import FileError, Grid, XskyError, XskyWarning
from xsky.cli import app
from xsky.core import clock
from xsky.simulate.network import write_network

CITY = Grid(west=121, east=122, south=31, north=31.7, step=0.02)


def series(name, metres, factor=1.5, latitude=31.2, longitude=121.5):
    ds = xr.Dataset(
        {"visibility": ("time", np.array(metres, float, ndmin=1))},
        {"station": name, "latitude": latitude, "longitude": longitude},
    ).assign_coords(time=[np.datetime64("2021-04-13T05:00", "ns")])
    return ds.assign(
        visibility_lower=ds.visibility / factor, visibility_upper=ds.visibility * factor
    )


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network"), CITY, meters=8, cameras=5, hours=3)


def test_each_source_counts_by_its_uncertainty():
    meter = reports(31.2, 121.5, 4000, station=["site"])
    both = xsky.combine_reports(meter, series("site", 500, factor=np.exp(1.2816 * 0.9)))
    assert_allclose(both.uncertainty, [0.1, 0.9])
    assert_allclose(both.weight, [1, 1 / 9])  # (0.1² + 0.3²) / (0.9² + 0.3²)
    maps = both.sky.cressman(CITY, radii=5000).sel(latitude=31.2, longitude=121.5)
    assert_allclose(maps.visibility, (9 * 4000 + 500) / 10, rtol=1e-5)
    assert maps.station_marker == 3
    xr.testing.assert_equal(xsky.combine_reports(both), both)
    assert xsky.combine_reports(meter.assign(uncertainty=0.9)).weight == pytest.approx(1 / 9)


def test_a_doubtful_camera_alone_moves_the_map_less_than_a_sure_one():
    meters = reports([31, 31, 31.7, 31.7], [121, 122, 121, 122], 10_000)
    sure, doubtful = (
        xsky.combine_reports(meters, series("c", 200, factor)).sky.cressman(CITY).visibility.min()
        for factor in (1.2, 20)
    )
    assert sure < 250 < 1000 < doubtful


def test_useless_cameras_are_named_and_the_rest_go_on():
    def fail(block):
        raise FileError("a.jpg", "it is cut short", "Copy it again.")

    broken = series("broken", 500)
    broken["visibility"].data = da.zeros(1).map_blocks(fail, meta=np.empty(0))
    flags = {"flag_masks": [1, 128], "flag_meanings": "too_dark uncalibrated"}
    blind = series("blind", np.nan).assign(quality_flag=("time", [128], flags))
    cameras = [series("good", 700).chunk(), broken, blind, series("lost", 1, latitude=np.nan)]
    with pytest.warns(XskyWarning) as caught:
        combined = xsky.combine_reports(cameras)
    assert combined.station.values.tolist() == ["good"]
    for part in "broken (a.jpg: it is cut short", "blind (uncalibrated)", "lost (no position)":
        assert part in str(caught[0].message)
        assert part in combined.left_out


def test_reports_may_be_masked_numbered_or_read_back(tmp_path):
    both = xsky.combine_reports(
        reports(31.2, [121.2, 121.8], [300, 900], station=[7, 8]), series("c", 500)
    )
    both.to_zarr(tmp_path / "a.zarr", consolidated=False)
    saved = xr.open_zarr(tmp_path / "a.zarr", consolidated=False)
    xr.testing.assert_equal(xsky.combine_reports(saved).sky.cressman(CITY), both.sky.cressman(CITY))
    with pytest.warns(XskyWarning, match=r"8 \(no values"):
        assert xsky.combine_reports(both.where(both.visibility < 600)).sizes["report"] == 2


def test_clocks_are_not_mixed():
    with pytest.raises(XskyError, match="timezone="):
        xsky.combine_reports(reports(31, 121, 500), clock.mark(series("c", 500), False))


def test_cross_validation_equals_leaving_stations_out():
    ds, radii = hourly(CITY, times=3), [40_000, 15_000]
    folds = np.arange(40) % 4
    scores = ds.sky.cross_validate(folds=folds, radii=radii)
    assert scores.sizes["report"] == ds.visibility.count()
    for row in (
        scores.drop_vars([n for n in scores if not scores[n].dims]).to_dataframe().itertuples()
    ):
        rest = ds.sel(time=row.time).isel(station=folds != row.fold)
        expected = textbook(rest, np.array(row.latitude), np.array(row.longitude), radii)[0]
        assert_allclose(row.predicted, expected, rtol=1e-3)
    fog = scores.observed < 1000
    assert scores.fog_hits + scores.fog_misses == fog.sum()
    assert scores.fog_false_alarms == ((scores.predicted < 1000) & ~fog).sum()


def test_a_network_table_with_dead_cameras(small, tmp_path):
    shutil.copytree(small.cameras.parent, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "cameras/camera001")
    (tmp_path / "cameras/camera002.toml").write_text("landmarks = [")
    with (tmp_path / "cameras.csv").open("a") as table:
        table.write(
            "nowhere,cameras/camera000,north,121,UTC,\nbare,cameras/camera000,31.1,121.1,,\n"
        )
    with pytest.warns(XskyWarning, match=r"(?s)3 of 7.*camera002 \(line 4\).*nowhere.*camera001"):
        cameras = xsky.open_network(tmp_path / "cameras.csv", timezone="UTC+8")
    assert list(cameras) == ["camera000", "camera003", "camera004", "bare"]
    assert xsky.Camera.of(cameras["bare"]).latitude == 31.1
    assert (
        cameras["camera000"].time.values - cameras["bare"].time.values == np.timedelta64(8, "h")
    ).all()


def test_a_network_table_in_chinese_with_a_model(small, tmp_path):
    source = small.cameras.parent / "cameras/camera000"
    text = f"名称;路径;经度;纬度;模型\n洋山;{source};122,1;30,6;yangshan.model\n"
    (tmp_path / "相机.csv").write_bytes(text.encode("gbk"))
    camera = xsky.Camera.of(xsky.open_network(tmp_path / "相机.csv")["洋山"])
    assert (camera.latitude, camera.longitude) == (30.6, 122.1)
    assert camera.visibility_model == str(tmp_path / "yangshan.model")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,lat,lon\na,1,2", "'source'"),
        ("name,source\na,x\na,y", "two cameras are named 'a'"),
        ("name,source\na,x", "none of its cameras"),
    ],
)
def test_a_useless_network_table(tmp_path, text, message):
    (tmp_path / "cameras.csv").write_text(text)
    with pytest.raises(FileError, match=message):
        xsky.open_network(tmp_path / "cameras.csv")


def test_200_cameras_double_the_fog_that_30_meters_find(tmp_path):
    grid = Grid.named("shanghai")
    network = write_network(tmp_path, grid, meters=30, cameras=200, hours=3)
    meters, cameras = xsky.open_stations(network.meters), xsky.open_network(network.cameras)
    combined = xsky.combine_reports(meters, [ds.sky.visibility() for ds in cameras.values()])
    maps = combined.sky.compare_cameras(grid)
    alone, both = (network.fog_scores(maps).isel(network=n) for n in (0, 1))
    assert both["found"] >= 2 * alone["found"] > 0
    assert both["false"] < alone["false"]
    assert maps.log_error[1] < maps.log_error[0]
    # Both are scored at the same meters, and never at a camera.
    assert maps.log_error[0] == meters.sky.cross_validate(grid).log_error
    assert combined.sky.cross_validate(grid).sizes["report"] == meters.sizes["report"]


def test_the_command_gives_the_same_maps(small, tmp_path):
    outputs = [tmp_path / name for name in ("a.nc", "a.zarr", "a.pvd", "a.png")]
    arguments = [small.meters, "--cameras", small.cameras, "--bounds", 121, 122, 31, 31.7]
    arguments += ["--step", 0.02, "--validate", *(x for path in outputs for x in ("-o", path))]
    result = CliRunner().invoke(app, ["grid", *map(str, arguments)], catch_exceptions=False)
    assert "3 maps of 36 x 51 points" in result.output
    assert "log error" in result.output
    assert all(path.exists() for path in outputs)
    cameras = [ds.sky.visibility() for ds in xsky.open_network(small.cameras).values()]
    expected = xsky.combine_reports(xsky.open_stations(small.meters), cameras).sky.cressman(CITY)
    xr.testing.assert_equal(xr.load_dataset(outputs[0]).drop_vars("row_id"), expected.compute())
    assert_cf(outputs[0])


def test_every_result_follows_cf(small):
    from pyresample import SwathDefinition, create_area_def

    cameras = [ds.sky.visibility() for ds in xsky.open_network(small.cameras).values()]
    both = xsky.combine_reports(xsky.open_stations(small.meters), cameras)
    area = create_area_def("utm", 32651, area_extent=(3e5, 34e5, 4e5, 35e5), shape=(5, 5))
    for result in (
        both,
        both.sky.cross_validate(),
        both.sky.compare_cameras(CITY),
        both.sky.cressman(area),
        both.sky.cressman(SwathDefinition(*area.get_lonlats())),
    ):
        assert_cf(result)


def test_the_zone_of_cameras_does_not_move_a_micaps_file(tmp_path):
    row = "{} 121.5 {} 3 1 0 0 0 0 0 0 0 0 0 0 0 0 0.5 0 9 0 0 0 0\n"
    text = "diamond 1 surface\n21 04 13 08 2\n" + row.format(1, 31.2) + row.format(2, 31.4)
    file = tmp_path / "21041308.000"
    file.write_text(text)

    def hour(*options):
        arguments = ["grid", file, "-o", tmp_path / "maps.nc", "--overwrite", *options]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return xr.load_dataset(tmp_path / "maps.nc").time.dt.hour.item()

    assert hour() == hour("--timezone", "UTC") == 0
    with pytest.warns(XskyWarning, match="usually"):
        assert hour("--stations-timezone", "UTC") == 8


def test_too_many_points_or_values_are_refused():
    day = hourly(CITY, times=24)
    axis = np.linspace(0, 80, 10_001)
    with pytest.raises(XskyError, match="100,020,001 points, and the limit"):
        day.sky.cressman(xr.Dataset(coords={"latitude": axis, "longitude": axis}))
    fine = Grid(west=121, east=122, south=31, north=32, step=0.0002)
    with pytest.raises(XskyError, match="8,281 maps of 25,010,001 points are over the limit"):
        day.sky.cressman(fine, every="10s")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-o", "a.shp"], "End the name"), (["-o", "a.png", "-o", "a.vti"], "cannot hold 3 maps")],
)
def test_the_command_writes_nothing_if_an_output_is_wrong(
    small, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileError, match=message):
        CliRunner().invoke(app, ["grid", str(small.meters), *arguments], catch_exceptions=False)
    assert not list(tmp_path.iterdir())
