"""Matching events to strokes, merging cameras, and triangulating."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from pyproj import Geod
from typer.testing import CliRunner

import xsky
from xsky import XskyError, XskyWarning
from xsky.cli import app
from xsky.io.results import write_result
from xsky.lightning.locate import coincidence
from xsky.simulate.stations import record_strikes

EARTH = Geod(ellps="WGS84")
WEST, EAST, NORTH = (32.0, 118.694), (32.0, 118.906), (32.25, 118.8)  # 20 km apart, and a third


def delay(seconds):
    return np.round(np.atleast_1d(seconds) * 1e6).astype("m8[us]")


def storm(count, *, every=8.0, centre=(32.1, 118.8), spread=0.04, seed=0):
    rng = np.random.default_rng(seed)
    time = np.datetime64("2023-06-12T13:00", "ns") + delay(
        (1 + rng.exponential(every, count)).cumsum()
    )
    north, east = rng.normal(centre, spread, (count, 2)).T
    coords = {
        "time": ("stroke", time),
        "latitude": ("stroke", north),
        "longitude": ("stroke", east),
    }
    return xr.Dataset({"peak_current": ("stroke", rng.normal(-30, 9, count))}, coords)


def look(site, to):
    ones = np.ones(to.latitude.shape)
    return EARTH.inv(site[1] * ones, site[0] * ones, to.longitude.values, to.latitude.values)[::2]


def seen(strokes, site=WEST, name="west", *, offset=0.0, error=0.0, noise=0.5):
    rng = np.random.default_rng(list(name.encode()))
    count = strokes.sizes["stroke"]
    azimuth = (look(site, strokes)[0] + error + rng.normal(0, noise, count)) % 360
    time = strokes.time.values + delay(offset - rng.uniform(0, 0.04, count))
    columns = {
        "end_time": time + delay(0.12),
        "azimuth": azimuth,
        "azimuth_min": (azimuth - 1) % 360,
        "azimuth_max": (azimuth + 1) % 360,
        "azimuth_uncertainty": np.full(count, 0.5),
        "kind": np.full(count, "channel", object),
    }
    station = np.array(name, object)
    coords = {
        "time": ("event", time),
        "station": station,
        "latitude": site[0],
        "longitude": site[1],
    }
    return xr.Dataset({name: ("event", values) for name, values in columns.items()}, coords)


def misses(strikes, truth):
    ends = strikes.longitude, strikes.latitude, truth.longitude, truth.latitude
    return EARTH.inv(*(end.values for end in ends))[::2]


def test_real_strokes_seen_by_a_camera_7_s_fast(data):
    strokes = xsky.open_strokes(data / "stroke-networks/adtd", timezone="Asia/Shanghai")
    site = 22.3, 112.2
    near = np.flatnonzero(look(site, strokes)[1] < 80_000)
    near = near[np.diff(strokes.time[near], prepend=strokes.time.values[0]) > delay(0.5)]
    matched = seen(strokes.isel(stroke=near), site, offset=7, noise=1).sky.match_strokes(strokes)
    assert len(near) > 500
    assert (matched.stroke_index == near).mean() > 0.95
    np.testing.assert_allclose(matched.clock_offset, 7, atol=0.1)


def test_bearing_tells_simultaneous_strokes_apart():
    own = storm(30)
    other = own.assign_coords(latitude=64 - own.latitude, time=own.time - delay(0.01))
    later = own.assign_coords(time=own.time + delay(0.06))
    strokes = xr.concat([other, later, own], "stroke")
    matched = seen(own, offset=-41).sky.match_strokes(strokes)
    np.testing.assert_array_equal(matched.stroke_index, 60 + np.arange(30))
    np.testing.assert_array_equal(matched.peak_current, own.peak_current)
    np.testing.assert_allclose(matched["range"], look(WEST, own)[1], atol=1)
    assert (matched.stroke_count == 2).all()


def test_a_clock_that_drifts_and_is_reset():
    strokes = storm(2000, every=20)
    hours = (strokes.time - strokes.time[0]).values / np.timedelta64(1, "h")
    offset = np.where(hours < 7, 3 + 0.1 * hours, -20)
    matched = seen(strokes, offset=offset).sky.match_strokes(strokes)
    assert (matched.stroke_index == np.arange(2000)).mean() > 0.98


def test_whole_seconds_and_flashes_that_the_network_missed():
    strokes = storm(200)
    reported = strokes.isel(stroke=slice(0, None, 3))
    reported = reported.assign_coords(time=reported.time.dt.floor("s"))
    matched = seen(strokes, offset=7).sky.match_strokes(reported)
    np.testing.assert_array_equal(matched.stroke_index[::3], np.arange(67))
    assert matched.stroke_count.sum() == matched["range"].count() == 67
    np.testing.assert_allclose(matched.clock_offset, 7, atol=0.2)


def test_a_sample_of_flashes_gives_the_offset_that_all_give(monkeypatch):
    strokes = storm(1500, every=1)
    strokes = strokes.assign_coords(time=strokes.time.dt.floor("s"))
    events = seen(storm(1500, every=1), offset=-33.3)
    moved = seen(storm(1500, every=1), site=EAST, offset=-33.3)
    events = xr.concat(
        [events.isel(event=slice(0, None, 4)), moved.isel(event=slice(2, None, 4))],
        "event",
        coords="different",
        compat="equals",
    )
    from_sample = events.sky.match_strokes(strokes)
    assert from_sample["range"].notnull().all()
    monkeypatch.setattr(coincidence, "_SAMPLE_FLASHES", 10**6)
    xr.testing.assert_identical(events.sky.match_strokes(strokes), from_sample)


def test_other_storms_are_hardly_ever_matched():
    events = seen(storm(300))
    with pytest.warns(XskyWarning, match="time zones"):
        tries = [events.sky.match_strokes(storm(300, seed=seed)) for seed in range(1, 21)]
    assert sum(bool(matched.clock_offset.count()) for matched in tries) <= 1  # 1% each, by chance
    assert sum(bool(matched.stroke_count.any()) for matched in tries) <= 1


def test_few_events_and_none():
    strokes = storm(5)
    events = seen(strokes, offset=300)
    assert events.isel(event=2).sky.match_strokes(strokes, clock_offset=300).stroke_index == 2
    assert events.isel(event=[]).sky.match_strokes(strokes).sizes["event"] == 0
    assert not events.sky.match_strokes(strokes.isel(stroke=[]), clock_offset=0).stroke_count.any()
    assert xsky.merge_events(events.isel(event=[])).sizes["event"] == 0
    with pytest.warns(XskyWarning, match="Too few"):
        strikes = xsky.triangulate(events, seen(strokes, EAST, "e", offset=300, error=180))
    assert strikes.sizes == {"event": 0, "site": 2}
    assert seen(strokes.isel(stroke=[3])).sky.match_strokes(strokes).stroke_index == 3


@pytest.mark.parametrize("count", [0, 2])
def test_flashes_with_no_stroke_are_saved(tmp_path, count):
    strokes = storm(5)
    matched = seen(strokes).sky.match_strokes(strokes.isel(stroke=slice(count)), clock_offset=0)
    for name in "a.zarr", "a.nc":
        path = tmp_path / name
        write_result(matched, path)
        xr.testing.assert_equal(xsky.open_events(path), matched)
    assert_cf(path)
    (tmp_path / "a.zarr/time/c/0").unlink()
    with pytest.raises(xsky.FileError, match="times in 'time' are lost"):
        xsky.open_events(tmp_path / "a.zarr")


def test_what_cannot_be_paired_is_refused():
    strokes = storm(5)
    events = seen(strokes)
    with pytest.raises(XskyError, match="timezone="):
        events.sky.match_strokes(strokes.assign_coords(time_is_utc=strokes.time.isnull()))
    with pytest.raises(XskyError, match="position"):
        events.assign_coords(latitude=np.nan).sky.match_strokes(strokes)
    with pytest.raises(XskyError, match="no clock"):
        events.assign_coords(time=events.time - events.time[0]).sky.match_strokes(strokes)
    for other, cause in (
        (seen(strokes, WEST, "beside"), "within 200 m of beside"),
        (seen(strokes, EAST, "east").isel(event=[]), "no flashes in table 2 of 2"),
        (seen(strokes, EAST, "east", error=np.nan), "no flash of east has an azimuth"),
    ):
        with pytest.raises(XskyError, match=cause):
            xsky.triangulate(events, other)


def test_cameras_that_share_a_name():
    strokes = storm(20)
    events = seen(strokes)
    strikes = xsky.triangulate(seen(strokes, EAST), events)
    assert strikes.stations.values.tolist() == ["west, west (2)"] * 20
    assert (xsky.merge_events(events, seen(strokes, error=0.3)).camera_count == 2).all()
    halves = events.isel(event=slice(9, None)), events.isel(event=slice(9))
    assert xsky.merge_events(*halves).cameras.values.tolist() == ["west"] * 20


def test_one_station_s_cameras_are_merged():
    strokes = storm(40)
    glows = seen(strokes.isel(stroke=slice(30)), name="a", error=90)
    glows["kind"][:], glows["azimuth"][:5] = "glow", np.nan
    channels = seen(strokes.isel(stroke=slice(10, None)), name="b", offset=4)
    merged = xsky.merge_events(channels, glows)
    xr.testing.assert_identical(merged, xsky.merge_events(glows, channels))
    assert merged.cameras.values.tolist() == ["a"] * 10 + ["a, b"] * 20 + ["b"] * 10
    np.testing.assert_array_equal(merged.azimuth[10:], channels.azimuth)
    assert (abs(merged.time.values - strokes.time.values) < delay(0.06)).all()
    assert set(merged.station.values) == {"a"}


def test_channels_at_different_bearings_stay_apart():
    strokes = storm(10)
    views = seen(strokes, name="a"), seen(strokes, name="b", error=60), seen(strokes, name="c")
    merged = xsky.merge_events(*views, max_offset=0)
    assert sorted(merged.cameras.values) == ["a, c"] * 10 + ["b"] * 10


@pytest.mark.parametrize("sites", [(WEST, EAST), (WEST, EAST, NORTH)])
def test_ellipses_hold_95_percent_of_strikes(sites):
    truth = storm(600, centre=(32.12, 118.8), spread=0.02)
    views = [seen(truth, site, f"s{n}", offset=11 * n) for n, site in enumerate(sites)]
    strikes = xsky.triangulate(*views)
    xr.testing.assert_identical(strikes, xsky.triangulate(*views[::-1]))
    azimuth, metres = misses(strikes, truth)
    angle = np.radians(azimuth - strikes.ellipse_azimuth)
    reach = np.hypot(
        np.cos(angle) / strikes.semi_major_axis, np.sin(angle) / strikes.semi_minor_axis
    )
    assert 0.92 < (metres * reach < 1).mean() < 0.99
    assert (strikes.station_count == len(sites)).all()
    np.testing.assert_allclose(strikes.clock_offset.sel(station="s1"), 11, atol=0.05)


def test_bearings_that_meet_behind_a_station_give_no_place():
    truth = storm(20)
    west, east = seen(truth), seen(truth, EAST, "east")
    west["azimuth"][:3], east["azimuth"][:3] = [115, 20, 170], [270.06, 269.9, 272]
    assert misses(xsky.triangulate(west, east), truth.isel(stroke=slice(3, None)))[1].max() < 1000


def test_exact_bearings_across_the_date_line():
    truth = storm(20, centre=(-16.5, 180), spread=0.08)
    a, b = seen(truth, (-17, 179.8), "a", noise=0), seen(truth, (-17, -179.8), "b", noise=0)
    assert misses(xsky.triangulate(a, b), truth)[1].max() < 1


def test_strikes_from_rendered_video(tmp_path):
    truth, views = storm(6, every=0.01, centre=(32.08, 118.8), spread=0.02), []
    places = {name: truth[name].values for name in ("time", "latitude", "longitude")}
    for name, (latitude, longitude), heading in ("a", WEST, 48), ("b", EAST, -48):
        lens = xsky.Directional(heading=heading, field_of_view=70, tilt=9)
        site = {"latitude": latitude, "longitude": longitude, "timezone": "UTC"}
        camera = xsky.Camera(name=name, width=480, height=180, lens=lens, **site)
        record_strikes(tmp_path / name, camera, **places, heading_error=0.5)
        views.append(xsky.open_camera(tmp_path / name, camera=camera).sky.lightning_events())
    assert np.median(misses(xsky.triangulate(*views), truth)[1]) < 500


@pytest.mark.parametrize("suffix", ["csv", "nc", "zarr"])
def test_commands_read_what_the_lightning_command_writes(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    truth = storm(12)
    views = seen(truth, name="=w"), seen(truth, EAST, "007", offset=7), seen(truth, name="w2")
    for name, events in zip("abc", views, strict=True):
        write_result(events.assign_coords(time_is_utc=events.time.notnull()), f"{name}.{suffix}")
    write_result(truth, "network.csv")
    for words in "triangulate a.@ b.@ c.@", "merge a.@ c.@", "match b.@ network.csv --timezone UTC":
        words = f"{words} -o {words[:5]}.@".replace("@", suffix).split()
        result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert "Matched 12 of 12 flashes.\nThe clock of 007 is off by +6.9" in result.output
    np.testing.assert_allclose(xsky.open_events(f"match.{suffix}").peak_current, truth.peak_current)
    assert set(xsky.open_events(f"merge.{suffix}").station.values) == {"=w"}
    assert (tmp_path / "trian.png").exists()
    if suffix == "csv":
        expected = xsky.triangulate(*views).latitude
        np.testing.assert_allclose(pd.read_csv("trian.csv").latitude, expected)
        for words in "triangulate a.csv b.csv", "merge a.csv c.csv", "match b.csv network.csv":
            zone = ["--timezone", "UTC"] * words.startswith("match")
            CliRunner().invoke(app, [*words.split(), *zone, "-o", "out.nc"], catch_exceptions=False)
            assert_cf("out.nc")
        # The match of a user's own table, which states no zone, is known as xsky's too.
        pd.read_csv("b.csv").drop(columns="time_is_utc").to_csv("own.csv", index=False)
        words = "match own.csv network.csv --timezone UTC"
        for _ in range(2):
            assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize("suffix", ["csv", "nc", "zarr"])
def test_a_night_with_no_flashes_is_read_back(tmp_path, suffix):
    none = xsky.merge_events(seen(storm(3))).isel(event=[])
    path = tmp_path / f"none.{suffix}"
    write_result(none, path)
    assert xsky.merge_events(xsky.open_events(path), seen(storm(3))).sizes["event"] == 3


@pytest.mark.parametrize(
    ("suffix", "spoil", "message"),
    [
        ("csv", lambda data: data[:-4], "on line 4 is not True or False"),
        ("csv", lambda data: data.replace(b",0.5,", b",NE,"), "'NE' in column .* not a number"),
        ("csv", lambda data: data.replace(b",32.0,", b",,"), "position"),
        ("csv", lambda data: b"", "empty"),
        ("nc", lambda data: data[: len(data) // 2], "damaged"),
        ("nc", lambda data: b"time,azimuth", "damaged"),
    ],
)
def test_a_spoilt_table_is_refused_by_name(tmp_path, suffix, spoil, message):
    events = seen(storm(3))
    path = tmp_path / f"a.{suffix}"
    write_result(events.assign_coords(time_is_utc=events.time.notnull()), path)
    path.write_bytes(spoil(path.read_bytes()))
    words = ["triangulate", str(path), str(path), "-o", str(tmp_path / "out.csv")]
    with pytest.raises(XskyError, match=rf"a\.{suffix}: .*{message}"):
        CliRunner().invoke(app, words, catch_exceptions=False)
    assert list(tmp_path.iterdir()) == [path]
