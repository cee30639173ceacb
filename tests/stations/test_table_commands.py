"""The commands take a description of a table, say how they read it, and name their own options."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from xsky import FileError, open_stations
from xsky.cli import app


def test_columns_describe_a_table_for_a_visibility_command(tmp_path):
    times = pd.date_range("2021-04-13", periods=4, freq="h").repeat(2)
    table = {"kod": ["A", "B"] * 4, "time": times, "widz": [5, 9, 0.2, 9, 0.3, 9, 5, 9]}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    words = ["visibility", "events", str(tmp_path / "a.csv"), "-o", str(tmp_path / "fog.csv")]
    words += ["--columns", "visibility=widz", "--units", "km"]
    with pytest.raises(FileError, match="--columns station=kod"):
        CliRunner().invoke(app, words, catch_exceptions=False)
    done = CliRunner().invoke(app, [*words, "--columns", "station=kod"], catch_exceptions=False)
    assert "visibility from 'widz' in km" in " ".join(done.output.split())
    fog = pd.read_csv(tmp_path / "fog.csv")
    assert (fog.station.tolist(), fog.lowest_visibility.tolist()) == (["A"], [200])


def test_a_role_is_not_taken_for_the_option_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("date,x,lat,lon,visibility_m\n2021-04-13,6,31,121,500\n")
    with pytest.raises(FileError, match="as in --columns time=x;"):
        CliRunner().invoke(app, ["grid", str(tmp_path / "a.csv")], catch_exceptions=False)


def test_small_station_numbers_after_a_date_are_not_hours(tmp_path):
    rows = "2021-04-13,1,31,121,500\n2021-04-13,2,32,121,900\n"
    (tmp_path / "a.csv").write_text(f"time,station,lat,lon,visibility_m\n{rows}")
    assert open_stations(tmp_path / "a.csv").station.values.tolist() == ["1", "2"]
