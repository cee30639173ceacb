"""A column is understood although its values begin far down the file."""

import numpy as np
import pandas as pd
import pytest

import xsky
from xsky.io.tables import table, texts

EMPTY_ROWS, ROWS = 1200, 1500


def write(path, **columns):
    time = pd.date_range("2024-01-01", periods=ROWS, freq="61s")
    pd.DataFrame({"time": time, "lat": 50.1, "lon": 7.2} | columns).to_csv(path, index=False)
    return path


def late(values, fill):
    assert EMPTY_ROWS > table.SAMPLE_ROWS
    return [fill] * EMPTY_ROWS + np.resize(values, ROWS - EMPTY_ROWS).tolist()


@pytest.fixture(params=[texts.BLOCK_BYTES, 2**13], ids=["one block", "many blocks"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "BLOCK_BYTES", request.param)
    return tmp_path / "table.csv"


@pytest.mark.parametrize("fill", ["", "M", -9999])
def test_late_kelvins_and_fractions_of_humidity(path, fill):
    weather = {"temperature": late([280.5, 281.5], fill), "rh": late([0.9, 1.0], fill)}
    reports = xsky.open_stations(write(path, station="A", visibility_m=800, **weather))
    assert reports["dew_point_temperature"][-1] == pytest.approx(281.5, abs=0.01)


@pytest.mark.parametrize("fill", ["", 0])
def test_late_amperes(path, fill):
    strokes = xsky.open_strokes(write(path, current=late([-12_000, 31_000], fill)))
    assert strokes["peak_current"][-2:].values.tolist() == [-12, 31]


def test_late_signs(tmp_path):
    path = write(tmp_path / "table.csv", current_ka=20, p=late(["-", "+"], ""))
    assert xsky.open_strokes(path)["peak_current"][-2:].values.tolist() == [-20, 20]


def test_kinds_of_stroke_are_read_beside_an_unknown_one(tmp_path):
    path = write(tmp_path / "table.csv", type=np.resize(["CG", "IC", "UNKNOWN"], ROWS))
    np.testing.assert_array_equal(xsky.open_strokes(path)["in_cloud"][:3], [0, 1, np.nan])
