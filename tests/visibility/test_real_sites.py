"""The manual's figures for a camera that is fitted to its own meter."""

import runpy
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.mark.parametrize(
    ("name", "log_error", "fog_accuracy", "fog_recall"),
    [("highway", 0.30, 0.94, 0.87), ("debilt", 0.27, 1, 1)],
)
def test_held_out_scores(data, monkeypatch, name, log_error, fog_accuracy, fog_recall):
    monkeypatch.syspath_prepend(RECIPES)
    recipe = runpy.run_path(RECIPES / "visibility_sites.py")
    site = recipe["open_site"](name)
    scores = recipe["scores"](site, recipe["cross_validate"](site))
    assert round(scores["log_error"], 2) <= log_error
    assert round(scores["fog_accuracy"], 2) >= fog_accuracy
    assert scores["fog_recall"] >= fog_recall - 0.01  # another processor may round one frame over
    assert 0.7 <= scores["coverage"] <= 0.9
