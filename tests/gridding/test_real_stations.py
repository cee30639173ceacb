"""The default analysis on real reports."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import xsky

pytestmark = pytest.mark.filterwarnings("ignore::xsky.XskyWarning")


def american(ds):
    return (abs(ds.latitude - 37) <= 13) & (abs(ds.longitude + 95.5) <= 29.5)


def chinese(ds):
    return ds.station.str.match(r"5\d{4}$")


@pytest.mark.parametrize(
    ("file", "inside", "domain", "limit"),
    [
        ("metars.cache.2014-12-18.csv", american, "conus", 0.240),
        ("20020402.000", chinese, "china", 0.552),
    ],
)
def test_fog_is_kept_and_withheld_stations_are_predicted(data, file, inside, domain, limit):
    ds = xsky.open_stations(data / "stations" / file)
    ds = ds.isel(report=(inside(ds) & ds.visibility.notnull()).values)
    ds = ds.isel(report=np.sort(np.unique(ds.station, return_index=True)[1]))
    field = ds.sky.cressman(domain).visibility.squeeze("time", drop=True)
    fog = ds.isel(report=ds.visibility.values < 1000)
    cells = field.sel(
        latitude=fog.latitude.variable, longitude=fog.longitude.variable, method="nearest"
    )
    assert fog.sizes["report"] > 15
    assert (cells < 1000).mean() >= 0.9
    assert 0 <= field.min() <= field.max() <= ds.visibility.max()
    assert ds.sky.cross_validate(folds=np.arange(ds.sizes["report"]) % 10).log_error <= limit


def test_no_fog_is_invented_over_the_netherlands(data):
    metars = xsky.open_stations(data / "stations/metars.cache.2014-12-18.csv")
    grid = xsky.Grid(west=2, east=8, south=50, north=54, step=0.05)
    assert metars.sky.cressman(grid).visibility.min() > 1000


@pytest.mark.parametrize(
    ("withhold", "brier_skill", "csi"), [("station", 0.27, 0.33), ("visibility", 0.37, 0.42)]
)
def test_the_probability_of_a_german_morning(data, withhold, brier_skill, csi):
    ds = xsky.open_stations(data / "stations/result_20131112.bufr")
    scores = ds.sky.cross_validate(withhold=withhold)
    assert scores.brier_skill == pytest.approx(brier_skill, abs=0.01)
    assert scores.fog_probability_csi == pytest.approx(csi, abs=0.02)


def test_the_mean_skill_of_the_three_main_sets(data):
    recipe = runpy.run_path(Path(__file__).parents[2] / "recipes" / "gridding_skill.py")
    sets = recipe["open_sets"]()
    for withhold, published in ("station", 0.247), ("visibility", 0.345):
        scores = [sets[name].sky.cross_validate(withhold=withhold) for name in recipe["MAIN_SETS"]]
        assert np.mean([each.brier_skill for each in scores]) == pytest.approx(published, abs=0.003)
