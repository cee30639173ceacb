import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from PIL import Image
from typer.testing import CliRunner

import xsky
from xsky.cli.visibility import app
from xsky.visibility import fit, score


def test_scores_by_hand():
    time = {"time": xr.date_range("2021", periods=5, freq="h")}
    estimate = xr.DataArray([140, 1200, 2200, 20_000, np.nan], time)
    ends = {"visibility_lower": 0.8 * estimate, "visibility_upper": 1.2 * estimate}
    scores = score(
        xr.Dataset({"visibility": estimate} | ends),
        xr.DataArray([100, 800, 2000, 20_000, 50], time),
    )
    expected = {
        "log_error": np.log(1.4 * 1.5 * 1.1) / 4,
        "mean_relative_error": (0.4 + 0.5 + 0.1) / 4,
        "r_squared": 1 - (40**2 + 400**2 + 200**2) / (5625**2 + 4925**2 + 3725**2 + 14_275**2),
        "within_wmo": 0.75,
        "fog_accuracy": 0.75,
        "fog_recall": 0.5,
        "no_fog_recall": 1,
        "grade_accuracy": 0.75,
        "coverage": 0.5,
        "flagged": 0.2,
        "count": 4,
    }
    assert {name: scores[name].item() for name in expected} == pytest.approx(expected)
    np.testing.assert_equal(scores.accuracy_by_grade.values, [1, 1, 0, np.nan, 1, np.nan])
    assert scores.confusion.sel(grade=2, estimated_grade=1) == 1


def test_only_one_cameras_whole_series_is_scored(model, later, meter):
    series = later.sky.visibility(model)
    for other in series.visibility, series.isel(time=0), series.expand_dims(camera=2), later:
        with pytest.raises(xsky.XskyError, match="whole Dataset"):
            score(other, meter)


def test_the_plot_shows_the_series_the_meter_and_the_flags(model, later, meter):
    frames = later.copy(deep=True)
    frames.image[3] = 0
    series = frames.sky.visibility(model).load()
    lines = {line.get_label(): line for line in series.sky.plot(observed=meter).lines}
    np.testing.assert_equal(lines["camera"].get_ydata(), series.visibility.values)
    np.testing.assert_equal(lines["meter"].get_ydata(), meter.values[120:])
    assert lines["too dark"].get_xdata() == [series.time.values[3]]
    with pytest.warns(xsky.XskyWarning):
        assert frames.sky.visibility().sky.plot().get_ylabel() == "clarity"
    plt.close("all")


def test_several_cameras_plot_together_however_they_are_joined(model, later):
    north = later.sky.visibility(model).load()
    south = north.isel(time=slice(5, 20)).assign_coords(station="south")
    for dim in "station", "time":
        joined = xr.concat([north, south], dim, join="outer", coords="all", data_vars="all")
        lines = {line.get_label(): line for line in joined.sky.plot().lines}
        np.testing.assert_equal(lines["south"].get_ydata(), south.visibility.values)
        np.testing.assert_equal(lines["north"].get_ydata(), north.visibility.values)
    ax = south.sky.plot(ax=north.sky.plot())
    assert {"north", "south"} <= set(ax.get_legend_handles_labels()[1])
    plt.close("all")


def test_a_resampled_series_shows_no_fault_that_it_never_had(model, later, meter):
    frames = later.copy(deep=True)
    frames.image[3] = 128  # blank is bit 2, and its mean over two frames is the bit for too dark
    series = frames.sky.visibility(model).load().resample(time="2h").mean()
    lines = {line.get_label(): line for line in series.sky.plot(observed=meter).lines}
    assert set(lines) == {"camera", "fog limit", "meter"}
    assert set(meter.values[120:]) <= set(lines["meter"].get_ydata())
    plt.close("all")


def test_long_gaps_are_drawn_narrow(model, later):
    series = later.isel(time=slice(12)).sky.visibility(model).load()
    series["time"] = series.time + np.repeat([0, 30], 6).astype("m8[D]")
    ax = series.sky.plot()
    places = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[0].get_xydata())[:, 0]
    assert places[5] - places[0] > 0.4
    assert xsky.fog_events(series).sky.plot().get_yticklabels()[0].get_text() == "north"
    plt.close("all")


def test_fit_run_and_score_from_files(frames, meter, tmp_path, monkeypatch):
    def command(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).output

    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    for time, frame in zip(frames.indexes["time"], frames.image.values, strict=True):
        Image.fromarray(frame).save(f"frames/{time:%Y%m%d_%H%M}.jpg", quality=95)
    meter.rename("visibility_m").to_dataframe().to_csv("meter.csv")

    fitted = command("fit frames --labels meter.csv --timezone UTC+8 --period /2021-04-12")
    assert "to 128 frames" in fitted
    reports = []
    for name in "a.csv", "a.nc", "a.zarr":
        command(f"run frames --model visibility.safetensors --period 2021-04-14 -o {name}")
        reports.append(command(f"score {name} --labels meter.csv"))
    assert_cf("a.nc")
    assert reports[0] == reports[1] == reports[2]
    assert "On 24 frames" in reports[0]
    assert abs(np.log(pd.read_csv("a.csv").visibility / meter[-24:].values)).mean() < 0.2
    command("run frames --model visibility.safetensors --timezone UTC+8 --every 1D -o utc.nc")
    assert "On 8 frames" in command("score utc.nc --labels meter.csv --timezone UTC+8")
    command("score a.nc --labels meter.csv --plot scores.png")
    assert Image.open("scores.png").width > 1000
    assert "fog events" in command(
        "score a.csv --labels meter.csv --report errors.html --frames frames"
    )
    assert (tmp_path / "errors.html").read_text().count("data:image/jpeg") > 8
    with pytest.raises(xsky.XskyError, match="series"):
        command("score meter.csv --labels meter.csv")
    assert "log error of a constant" in fitted
    uncalibrated = command("run frames --period 2021-04-14 -o none.csv")
    assert "0 judged" in uncalibrated
    assert "in fog" not in uncalibrated

    command("events a.csv -o events.csv --hours hours.csv")
    expected = xsky.fog_events(meter[-24:])
    assert len(pd.read_csv("events.csv")) == expected.sizes["event"] > 0
    assert len(pd.read_csv("hours.csv")) == 1

    command("label frames --timezone UTC --period /2021-04-12")
    table = pd.read_csv("to-label/labels.csv")
    assert len(table) == len(list(tmp_path.glob("to-label/*.jpg"))) == 20
    times = pd.to_datetime(table.time).dt.tz_localize(None).to_numpy()
    table.assign(visibility_m=meter.sel(time=times).values).to_csv("labelled.csv", index=False)
    assert "to 20 frames" in command("fit frames --timezone UTC --labels labelled.csv")


def test_scores_and_an_empty_series_follow_cf(model, later, meter):
    assert_cf(score(later.sky.visibility(model), meter))
    assert_cf(later.isel(time=slice(0)).sky.visibility(model))


@pytest.mark.parametrize("option", [{"max_frames": 10_001}, {"memory": "5"}])
def test_a_bad_option_is_refused_before_any_frame_is_read(option):
    with pytest.raises(xsky.XskyError, match=next(iter(option))):
        fit(None, None, **option)


def test_a_real_day_and_night_held_out_by_the_hour(data):
    table = pd.read_csv(data / "debilt/labels.csv", parse_dates=["name_time_utc"])
    observed = xr.DataArray(table.mor_m.to_numpy(), {"time": table.name_time_utc.to_numpy()})
    frames = xsky.open_camera(data / "debilt/frames", timezone="UTC").load()
    parts = [
        frames.isel(time=out).sky.visibility(fit(frames.isel(time=~out), observed[~out]))
        for out in table.fold.to_numpy() == np.arange(6)[:, None]
    ]
    scores = score(xr.concat(parts, "time"), observed)
    assert scores.log_error <= 0.30
    assert scores.fog_accuracy >= 0.979
    assert scores.flagged == 0  # not even in thick fog, under an unmasked caption


def test_the_gaps_of_a_resampled_series_are_drawn_narrow_too(model, later):
    series = later.isel(time=[0, 1, 2, 3, 44, 45, 46, 47]).sky.visibility(model).load()
    assert "gaps are drawn narrow" in series.resample(time="1h").mean().sky.plot().get_xlabel()
    plt.close("all")


def test_a_plot_of_no_events_shows_no_dates(meter):
    ax = xsky.fog_events(meter.clip(min=5000)).sky.plot()
    ax.figure.draw_without_rendering()
    assert not ax.xaxis.get_visible()
    plt.close("all")


def test_the_report_says_that_its_times_are_utc(model, later, meter, tmp_path):
    xsky.visibility_report(score(later.sky.visibility(model), meter), later, tmp_path / "a.html")
    assert ":00 UTC: camera" in (tmp_path / "a.html").read_text()
