"""Detection efficiency, against cameras and networks whose efficiency is known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from PIL import Image
from pyproj import Geod
from typer import Typer
from typer.testing import CliRunner

import xsky
from xsky import Camera, Directional, Fisheye, Mask, XskyError
from xsky.cli.efficiency import efficiency
from xsky.io.results import write_result
from xsky.lightning.locate.coverage import in_view
from xsky.lightning.locate.efficiency import detection_efficiency
from xsky.simulate.stations import record_strikes

START = np.datetime64("2023-06-12T13:00", "ns")
EAST = Camera(name="east", width=640, height=480, lens=Directional(heading=90, field_of_view=90))
WEST = Camera(name="west", width=640, height=480, lens=Directional(heading=270, field_of_view=90))
RECORDED = [("2023-06-12 13:10", "2023-06-12 14:00"), ("2023-06-12 14:30", "2023-06-12 15:00")]
ALL = {"range": "all", "peak_current": "all"}
STILLS = xr.Dataset(
    {"image": (("time", "y", "x", "band"), np.zeros((3, 480, 640, 3), np.uint8))},
    {"time": START + np.arange(3).astype("m8[m]")},
)


def after(seconds):
    return START + np.round(np.asarray(seconds) * 1e6).astype("m8[us]")


def as_strokes(table):
    ones = np.ones(len(table))
    ends = Geod(ellps="WGS84").fwd(118.8 * ones, 32 * ones, table.azimuth, table.metres)
    columns = {"time": after(table.seconds), "longitude": ends[0], "latitude": ends[1]}
    coords = {name: ("stroke", np.asarray(values)) for name, values in columns.items()}
    return xr.Dataset({"peak_current": ("stroke", table.current.values)}, coords)


def as_events(table, offset):
    columns = {
        "end_time": after(table.seconds + offset + 0.1),
        "azimuth": table.azimuth.values,
        "azimuth_uncertainty": np.full(len(table), 0.5),
        "kind": np.where(table.metres < 30e3, "channel", "glow").astype(object),
    }
    time = "event", after(table.seconds + offset - 0.02)
    coords = {"time": time, "station": "east", "latitude": 32.0, "longitude": 118.8}
    return xr.Dataset({name: ("event", values) for name, values in columns.items()}, coords)


@pytest.fixture(scope="module")
def truth():
    """Flashes all round. A camera, 20 s fast, sees fewer far ones; a network locates 80%."""
    rng = np.random.default_rng(0)
    count = 1500
    table = pd.DataFrame(
        {
            "seconds": (2 + rng.exponential(3, count)).cumsum(),
            "azimuth": rng.integers(36, size=count) * 10.0,
            "metres": rng.uniform(3e3, 99e3, count),
            "current": -rng.lognormal(3.2, 0.7, count),
            "located": rng.random(count) < 0.8,
        }
    )
    minutes = (table.seconds + 20) / 60
    is_recorded = minutes.between(10, 60) | minutes.between(90, 120)
    table["possible"] = is_recorded & table.azimuth.between(45, 135)
    table["seen"] = table.possible & (rng.random(count) > table.metres / 120e3)
    return table


@pytest.fixture(scope="module")
def inputs(truth):
    return as_events(truth[truth.seen], 20), as_strokes(truth[truth.located])


def test_counts_equal_the_truth(truth, inputs):
    result = detection_efficiency(*inputs, RECORDED, camera=EAST)
    counted = truth[truth.possible & truth.located]
    assert result.strokes.sel(ALL) == len(counted)
    assert result.strokes_seen.sel(ALL) == counted.seen.sum()
    some = counted[counted.metres.between(50e3, 75e3) & counted.current.between(-30, -20)]
    cell = result.sel(range="50-75 km", peak_current="20-30 kA")
    assert cell.camera_efficiency == pytest.approx(some.seen.mean())
    assert cell.camera_efficiency_lower < cell.camera_efficiency < cell.camera_efficiency_upper
    assert result.strokes_seen_by_chance.sel(ALL) < 0.03 * len(counted)
    assert result.hours_recorded == pytest.approx(80 / 60)

    seen = truth[truth.seen]
    network = result.network_efficiency
    assert network.sel(kind="all", range="all") == pytest.approx(seen.located.mean())
    channels = seen[seen.metres < 30e3]
    assert network.sel(kind="channel", range="all") == pytest.approx(channels.located.mean())
    assert network.sel(range="0-10 km").isnull().all()  # a missed flash has no range
    assert_cf(result)


def test_triangulated_ranges_divide_the_network_s_efficiency(truth, inputs):
    seen = truth[truth.seen]
    by_site = ("event", "site")
    strikes = xr.Dataset(
        {
            "range": (by_site, seen[["azimuth", "metres"]].values),
            "clock_offset": (by_site, np.tile([0.0, 20.0], (len(seen), 1))),
        },
        {"time": ("event", after(seen.seconds)), "station": ("site", ["west", "east"])},
    )
    result = detection_efficiency(*inputs, RECORDED, camera=EAST, strikes=strikes)
    share = seen[seen.metres.between(30e3, 50e3)].located.mean()
    assert result.network_efficiency.sel(kind="all", range="30-50 km") == pytest.approx(share)


def test_flashes_outside_the_network_s_file_are_not_misses(truth, inputs):
    first_hour = as_strokes(truth[truth.seconds < 4000])
    result = detection_efficiency(inputs[0], first_hour, RECORDED, camera=EAST)
    assert result.network_efficiency.sel(kind="all", range="all") == 1


def test_masks_crops_and_tilt_limit_the_view():
    def sees(camera, azimuth, metres, frames=None):
        return in_view(camera, frames, azimuth=np.array(azimuth), metres=np.array(metres)).tolist()

    assert sees(EAST, [44, 46, 134, 136, 270], [20e3] * 5) == [False, True, True, False, False]
    left_half = xr.Dataset(coords={"x": np.arange(320), "y": np.arange(480)})
    assert sees(EAST, [80, 100], [20e3] * 2, left_half) == [True, False]
    raised = Camera(width=600, height=600, lens=Directional(heading=0, field_of_view=60, tilt=45))
    assert sees(raised, [0, 0], [30e3, 45e3]) == [True, False]  # 10 km up is at 18° and 12°
    lens = Fisheye(centre=(100, 100), radius=100, north=0, handedness="anticlockwise")
    hill = Mask(kind="ground", box=(0, 80, 30, 120))  # in the east, up to 27°
    fisheye = Camera(width=201, height=201, lens=lens, masks=[hill])
    assert sees(fisheye, [90, 90, 270], [10e3, 30e3, 30e3]) == [True, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": None}, r"has a \[lens\]"),
        ({"recording": [("2023-06-12 14:00", "2023-06-12 13:00")]}, r"\(start, end\)"),
        ({"recording": [("2023-06-12 21:10", "2023-06-12 22:00")]}, "No flash lies within"),
        ({"camera": WEST}, "outside this camera's view"),
        ({"recording": STILLS}, "shutter"),
        ({"ranges": [0, 300e3]}, "rising numbers"),
        ({"strikes": xr.Dataset()}, "no ranges from the station 'east'"),
    ],
)
def test_bad_input(inputs, options, message):
    with pytest.raises(XskyError, match=message):
        detection_efficiency(*inputs, **{"recording": RECORDED, "camera": EAST} | options)


@pytest.mark.filterwarnings("ignore:None of the")
def test_a_wrong_time_zone_is_an_error_and_not_zero(inputs):
    events, strokes = inputs
    late = strokes.assign_coords(time=strokes.time + np.timedelta64(8, "h"))
    with pytest.raises(XskyError, match="time zones"):
        detection_efficiency(events, late, RECORDED, camera=EAST)


def test_the_command_from_videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seconds = [1, 2, 3, 4, 600]  # the last is after the recording
    columns = {"seconds": seconds, "azimuth": [20, 130, 200, 300, 50], "metres": 9e3, "current": 25}
    strokes = as_strokes(pd.DataFrame(columns))
    strokes.to_dataframe().to_csv("s.csv", index=False)
    lens = Fisheye(centre=(159.5, 159.5), radius=155, north=0, handedness="anticlockwise")
    camera = Camera(timezone="UTC", width=320, height=320, lens=lens, latitude=32, longitude=118.8)
    camera.save("roof.toml")
    filmed = {name: strokes[name].values[:4] for name in ("time", "latitude", "longitude")}
    record_strikes(tmp_path / "videos", camera, **filmed)
    events = xsky.open_camera("videos", camera=camera).sky.lightning_events()
    write_result(events.isel(event=[0, 1, 3]), "flashes.csv")

    app = Typer()
    app.command()(efficiency)
    words = "flashes.csv s.csv --camera roof.toml --stroke-timezone UTC --clock-offset 0"
    result = CliRunner().invoke(app, f"{words} --frames videos".split(), catch_exceptions=False)
    assert "saw 3 of 4 strokes" in result.output
    table = pd.read_csv("efficiency.csv").set_index(["observer", "kind", "range", "peak_current"])
    assert table.efficiency["camera", "all", "0-10 km", "20-30 kA"] == 0.75
    assert table.efficiency["network", "all", "all", "all"] == 1
    assert Image.open("efficiency.png").width > 1000

    words += " --recorded 2023-06-12T13:00/2023-06-12T14:00 -o e.nc --ranges 0,5e3,20e3"
    CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert xr.load_dataset("e.nc").strokes.sel(range="5-20 km", peak_current="all") == 5
