"""The recipe that rebuilds the real sites' labels must give those of the published figures."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat


@pytest.fixture(scope="module")
def recipe():
    return runpy.run_path(Path(__file__).parents[2] / "recipes/visibility_labels.py")


@pytest.mark.parametrize("name", ["airport", "vancouver"])
def test_labels_from_the_publishers_raw_records(recipe, data, name):
    built, known = recipe["read_labels"](name), pd.read_csv(data / name / "labels.csv")
    times = pd.to_datetime(known.iloc[:, 1], utc=True).dt.tz_localize(None)
    assert built.time.tolist() == times.tolist()
    assert built.metres.tolist() == known.iloc[:, 2].tolist()
    if name == "airport":
        assert built.fold.tolist() == known.split.tolist()


def test_highway_labels_from_a_mock_of_the_publishers_layout(recipe, data, tmp_path):
    known = pd.read_csv(data / "highway/labels.csv", index_col="file", parse_dates=["time"])
    (truth := tmp_path / "PublishedData/GroundTruth").mkdir(parents=True)
    for day, rows in known.groupby(known.time.dt.date):
        (folder := tmp_path / f"PublishedData/VideoFrame/Data{day:%Y%m%d}").mkdir(parents=True)
        for name in f"{day}-07-00.jpg", *rows.index:  # the first is not in the set
            (folder / Path(name).name).touch()
        metres = [1.0, *rows.visibility_m.replace(20_000, 31_000)]
        savemat(truth / f"Vis-{day:%d}-Feb-2020.mat", {"vis_data": metres})
    pd.testing.assert_frame_equal(
        recipe["highway"](tmp_path), known, check_names=False, check_dtype=False
    )
    savemat(truth / "Vis-29-Feb-2020.mat", {"vis_data": np.full(len(metres), 900)})
    with pytest.raises(SystemExit, match="not the labels"):
        recipe["highway"](tmp_path)


def test_debilt_labels_are_the_next_row_up_to_24_00(recipe, tmp_path):
    (folder := tmp_path / "inst/extdata/Sensor").mkdir(parents=True)
    rows = [f"20151009 {n // 6:02}{n % 6}000 {100 + n:6}.   7000.   9000.\n" for n in range(1, 145)]
    header = "yyyymmhh hhmmss   FS261  TMM261   FS260\n"
    (folder / "MOR_DeBilt_201510.txt").write_text(header + "".join(rows))
    built = recipe["debilt"](tmp_path)
    assert built.mor_m.tolist() == list(range(101, 245))
    assert built.fold.tolist() == (built.name_time_utc.dt.hour % 6).tolist()
