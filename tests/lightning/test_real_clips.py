"""The figures that docs/accuracy/lightning.md gives for real clips and stills."""

import runpy
from pathlib import Path

import pytest

import xsky

RECIPES = Path(__file__).parents[2] / "recipes"
RECIPE = runpy.run_path(str(RECIPES / "lightning_clips.py"))


def counts_of(name):
    clips, labels = RECIPE["read_labels"](name)
    events = {path.name: RECIPE["events_of"](path) for path in clips["path"]}
    return RECIPE["count"](events, clips, labels)


def test_the_first_set_of_clips(data):
    counts = counts_of("lightning-clips")
    assert counts["flashes"] == 70
    assert counts["found"] >= 67
    assert counts["credited once"] >= 62
    assert counts["placed"] >= 23
    assert counts["none frames in events"] == 0
    assert counts["look-alike frames in events"] == 0
    assert counts["stray frames"] <= 0.01 * counts["lightning frames in events"]


def test_the_second_set_of_clips(data):
    counts = counts_of("lightning-clips-2")
    assert counts["flashes"] == 33
    assert counts["found"] >= 32
    assert counts["none frames in events"] == 0
    assert counts["look-alike frames in events"] == 0
    assert counts["stray frames"] <= 0.15 * counts["lightning frames in events"]


@pytest.mark.parametrize(
    "clip", ["night_allsky_fireball_flare.flv", "night_fireball_sky_flash_wilcot.gif"]
)
def test_real_fireballs_are_meteors_at_full_size_and_at_half(data, clip):
    ds = xsky.open_camera(data / "lightning-clips-2" / clip).load()
    for frames in ds, ds.isel(x=slice(None, None, 2), y=slice(None, None, 2)):
        assert frames.sky.lightning_candidates().objection.values.tolist() == ["meteor"]


@pytest.mark.parametrize(("site", "most"), [("airport", 0), ("debilt", 0), ("vancouver", 1)])
def test_false_flashes_in_real_stills(data, site, most):
    assert xsky.open_camera(data / site / "frames").sky.lightning_events().sizes["event"] <= most


@pytest.mark.parametrize(("site", "least"), [("debilt", 6), ("vancouver", 21), ("airport", 20)])
def test_channels_planted_in_real_stills(data, site, least):
    recipe = runpy.run_path(str(RECIPES / "lightning_bearings.py"))
    found_count, _ = recipe["count_in_ordinary_stills"](site)
    assert found_count >= least
