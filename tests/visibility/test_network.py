import itertools
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from typer.testing import CliRunner

import xsky
from xsky.cli.visibility import app
from xsky.jobs.visibility_network import watch_network_visibility
from xsky.jobs.watch import watch_job
from xsky.simulate.fog import fog_frames


def record(folder, metres, seed=0):
    folder.mkdir(exist_ok=True)
    frames = fog_frames(metres, seed=seed)
    for time, frame in zip(frames.indexes["time"], frames.image.values, strict=True):
        Image.fromarray(frame).save(folder / f"{time:%Y%m%d_%H%M}.png")


def hourly(first_hour, *metres):
    start = pd.Timestamp("2022") + pd.Timedelta(hours=first_hour)
    return xr.DataArray(list(metres), {"time": xr.date_range(start, periods=len(metres), freq="h")})


def next_changes(batches):
    return [(change.kind, pd.Timestamp(change.time).hour) for change in next(batches).fog_changes]


def test_one_command_fits_and_runs_a_network_from_one_airport(meter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    meter = meter[:40]
    record(tmp_path / "a", meter)
    record(tmp_path / "b", meter[:30], seed=1)
    record(tmp_path / "c", meter, seed=2)
    (tmp_path / "cameras.csv").write_text(
        "name,source,latitude,longitude\n"
        "A1/east,a,31.27,121\nstopped,b,31.1,121\nremote,c,35,121\nlost,nowhere,31,121\n"
    )
    airport = meter.to_dataframe("visibility_m").assign(station="X", latitude=31, longitude=121)
    airport.to_csv("airport.csv")
    line = ["network", "cameras.csv", "--labels", "airport.csv", "--timezone", "UTC"]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 1  # for the lost camera

    health = pd.read_csv("fog/health.csv", index_col="station")
    assert health.status.tolist() == ["ok", "silent", "uncalibrated", "failed"]
    assert health.frames.tolist() == [40, 30, 40, 0]
    assert health.station_distance.iloc[0] == pytest.approx(30_000, rel=0.01)
    assert "beyond 50 km" in health.notes["remote"]
    assert np.isnan(health.fog_events["remote"])  # and not 0
    events = pd.read_csv("fog/fog-events.csv", parse_dates=["time"]).query("station == 'A1/east'")
    np.testing.assert_array_equal(events.time, xsky.fog_events(meter).time)

    monkeypatch.setattr("xsky.jobs.network_member.fit", None)  # a second run fits nothing
    record(tmp_path / "b", meter[30:], seed=1)
    CliRunner().invoke(app, [*line[:2], *line[4:]], catch_exceptions=False)
    assert pd.read_csv("fog/health.csv").status[:2].tolist() == ["ok", "ok"]


def test_a_watcher_reports_each_change_once_even_after_a_restart(model, tmp_path):
    def watch():
        options = {"model": model, "interval": 0, "timezone": "UTC"}
        return closing(xsky.watch_visibility(tmp_path / "a", tmp_path / "a.csv", **options))

    record(tmp_path / "a", hourly(0, 9000, 300))
    with watch() as batches:
        assert next_changes(batches) == [("onset", 1)]
        record(tmp_path / "a", hourly(2, 200))
        assert next_changes(batches) == []
    record(tmp_path / "a", hourly(3, 250))
    with watch() as batches:
        assert next_changes(batches) == []
        record(tmp_path / "a", hourly(4, 8000, 400))
        assert next_changes(batches) == [("clearance", 4), ("onset", 5)]


def test_a_network_is_watched_in_one_loop(model, tmp_path):
    model.save(tmp_path / "north.safetensors")
    table = tmp_path / "cameras.csv"
    table.write_text("name,source,model\nnorth,a,north.safetensors\nsouth,b,\n")
    record(tmp_path / "a", hourly(0, 9000, 9000))
    record(tmp_path / "b", hourly(0, 9000, 9000))
    watcher = watch_network_visibility(table, tmp_path / "fog", timezone="UTC", interval=0)
    with closing(watcher) as batches:
        assert next(batches).health.status.values.tolist() == ["ok", "uncalibrated"]
        record(tmp_path / "a", hourly(2, 300))
        assert next_changes(batches) == [("onset", 2)]
    assert len(pd.read_csv(tmp_path / "fog/fog-events.csv")) == 1


def test_a_watcher_whose_cameras_have_all_failed_says_so_and_stops(model, tmp_path):
    model.save(tmp_path / "north.safetensors")
    table = tmp_path / "cameras.csv"
    table.write_text("name,source,model\nnorth,a,north.safetensors\n")
    record(tmp_path / "a", hourly(0, 9000, 300))
    (tmp_path / "fog/series").mkdir(parents=True)
    (tmp_path / "fog/series/north.csv").write_text("my,own\n1,2\n")
    batches = watch_network_visibility(table, tmp_path / "fog", timezone="UTC", interval=0)
    assert next(batches).health.status.item() == "failed"
    with pytest.raises(xsky.FileError, match="none of its cameras"):
        next(batches)


def test_a_camera_with_no_dates_does_not_stop_a_network(model, tmp_path):
    model.save(tmp_path / "north.safetensors")
    table = tmp_path / "cameras.csv"
    table.write_text("name,source,model\nnorth,a,north.safetensors\nundated,b,north.safetensors\n")
    record(tmp_path / "a", hourly(0, 9000, 300))
    record(tmp_path / "b", hourly(0, 300))
    (tmp_path / "b/20220101_0000.png").rename(tmp_path / "b/view.png")
    batch = xsky.find_network_visibility(table, tmp_path / "fog", timezone="UTC")
    np.testing.assert_equal(batch.health.fog_events.values, [1, np.nan])
    assert batch.events.station.values.tolist() == ["north"]


def test_the_command_prints_each_change_while_it_watches(model, tmp_path, monkeypatch):
    def first_batch(job, output):
        with closing(watch_job(job, output, interval=0)) as batches:
            yield next(batches)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xsky.jobs.watch.watch_job", first_batch)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    model.save("north.safetensors")
    record(tmp_path / "a", hourly(0, 9000, 300, 9000))
    Image.new("RGB", Image.open("a/20220101_0000.png").size).save("a/20220101_0300.png")
    line = ["run", "a", "--model", "north.safetensors", "--timezone", "UTC", "--watch"]
    printed = CliRunner().invoke(app, line, catch_exceptions=False).output
    assert "01:00:00 camera: fog onset" in printed
    assert "02:00:00 camera: fog clearance" in printed
    assert "4 frames; the last was not judged" in printed


@pytest.mark.parametrize("lost", ["a", "north.safetensors", "north.toml"])
def test_a_camera_that_fails_keeps_its_earlier_fog_events(model, tmp_path, lost):
    for name, folder in ("north", "a"), ("south", "b"):
        model.save(tmp_path / f"{name}.safetensors")
        record(tmp_path / folder, hourly(0, 9000, 300, 9000))
    (tmp_path / "north.toml").write_text('name = "north"')
    table = tmp_path / "cameras.csv"
    table.write_text(
        "name,source,model,camera\n"
        "north,a,north.safetensors,north.toml\ncamera,b,south.safetensors,\n"
    )
    xsky.find_network_visibility(table, tmp_path / "fog", timezone="UTC")
    before = (tmp_path / "fog/fog-events.csv").read_text()
    assert "north" in before
    assert "event,time,end_time" in before

    (tmp_path / lost).rename(tmp_path / "moved")
    health = xsky.find_network_visibility(table, tmp_path / "fog", timezone="UTC").health
    assert health.status.sel(station="north") == "failed"
    after = pd.read_csv(tmp_path / "fog/fog-events.csv")
    assert sorted(after.station) == ["camera", "north"]


@pytest.mark.parametrize("distance", [None, 5000])
def test_a_station_with_no_name_is_not_beside_every_camera(meter, tmp_path, distance):
    record(tmp_path / "a", meter[:30])
    table = tmp_path / "cameras.csv"
    table.write_text("name,source\nnorth,a\nsouth,a\n")
    health = xsky.find_network_visibility(
        table, tmp_path / "fog", observed=meter, distance=distance, timezone="UTC"
    ).health
    np.testing.assert_array_equal(health.station_distance, distance or np.nan)
    assert xsky.load_model(tmp_path / "fog/models/north.safetensors").preprocessing["label_spread"]


def test_a_fits_warnings_stay_in_the_health_table(meter, tmp_path):
    clear = meter[:30].clip(min=2000)
    record(tmp_path / "a", clear)
    table = tmp_path / "cameras.csv"
    table.write_text("name,source\nnorth,a\n")
    first, second = (
        xsky.find_network_visibility(table, tmp_path / "fog", observed=clear, timezone="UTC")
        for _ in range(2)
    )
    assert second.health.notes.item().count("both fog and clear air") == 1
    assert second.health.notes.item() == first.health.notes.item()


def test_a_watched_network_whose_frames_stop_arriving_is_silent(model, tmp_path, monkeypatch):
    seconds = itertools.count(step=600)
    clock = SimpleNamespace(monotonic=lambda: next(seconds), sleep=lambda _: None)
    monkeypatch.setattr("xsky.jobs.visibility_network.time", clock)
    monkeypatch.setattr("xsky.jobs.network_member.time", clock)
    model.save(tmp_path / "north.safetensors")
    table = tmp_path / "cameras.csv"
    table.write_text("name,source,model\nnorth,a,north.safetensors\n")
    record(tmp_path / "a", hourly(0, 9000, 9000))
    with closing(watch_network_visibility(table, tmp_path / "fog", timezone="UTC")) as batches:
        assert next(batches).health.status.item() == "ok"
        assert next(batches).health.status.item() == "silent"
        assert pd.read_csv(tmp_path / "fog/health.csv").status.item() == "silent"
        record(tmp_path / "a", hourly(2, 9000))
        assert next(batches).health.status.item() == "ok"


def test_one_frame_dated_in_the_future_silences_nothing(model, tmp_path):
    model.save(tmp_path / "north.safetensors")
    table = tmp_path / "cameras.csv"
    table.write_text("name,source,model\nnorth,a,north.safetensors\ncamera,b,north.safetensors\n")
    record(tmp_path / "a", hourly(0, 9000, 9000))
    record(tmp_path / "a", hourly(100 * 8760, 9000), seed=1)
    record(tmp_path / "b", hourly(0, 9000, 9000))
    watcher = watch_network_visibility(table, tmp_path / "fog", timezone="UTC", interval=0)
    with closing(watcher) as batches:
        assert next(batches).health.status.sel(station="camera") == "ok"
        record(tmp_path / "a", hourly(2, 300))
        assert next_changes(batches) == [("onset", 2)]


def test_a_picture_of_another_size_does_not_stop_a_watcher(model, tmp_path):
    options = {"model": model, "timezone": "UTC"}
    record(tmp_path / "a", hourly(0, 9000))
    watcher = xsky.watch_visibility(tmp_path / "a", tmp_path / "a.csv", interval=0, **options)
    with closing(watcher) as batches:
        next(batches)
        Image.new("RGB", (64, 48)).save(tmp_path / "a/20220101_0100.png")
        (error,) = next(batches).errors
        assert "20220101_0100.png: it has another size" in str(error)
        record(tmp_path / "a", hourly(2, 300))
        assert next_changes(batches) == [("onset", 2)]
    assert xsky.find_visibility(tmp_path / "a", tmp_path / "b.csv", **options).count == 2
    with pytest.raises(xsky.XskyError, match="not 64x48"):
        xsky.find_visibility(tmp_path / "a/20220101_0100.png", tmp_path / "c.csv", **options)
