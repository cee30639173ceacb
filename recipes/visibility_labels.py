"""Build the labels of the real visibility sites from their publishers' files.

Those of the airport and of Vancouver come with the frames, and need no step. For the other two:

    git clone https://github.com/Z-H-XU/Benchmark-Visibility
    git -C Benchmark-Visibility checkout 8b95faf04bc69e3dada80c6d52e0fe7a42cd3c7a
    python recipes/visibility_labels.py highway Benchmark-Visibility

    git clone https://github.com/KNMI-DataLab/visDec
    git -C visDec checkout e35b16df0e013005ed97de34be510d2707ac6bea
    python recipes/visibility_labels.py debilt visDec

Each writes labels.csv beside the set's frames.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

import xsky
from xsky.core.catalog import catalog_path

HIGHWAY_CAP = 20_000  # metres, as in the publishers' own scores
HIGHWAY_MEAN_LOG = 8.7213  # of the labels behind the manual's figures
DEBILT_DELAY = pd.Timedelta("10min")  # from a frame's name to the sensor's row that fits it best
VANCOUVER_TO_UTC = pd.Timedelta("8h")  # the airport reports in standard time all year
VANCOUVER_LEFT_OUT = "frames/katkam-20160605100000.jpg"  # not in the manual's figures

# The airport's pictures are numbered, 15 s apart, and their video has a gap. These are the times of
# number zero on each side of it, in Beijing time.
AIRPORT_STEP = pd.Timedelta("15s")
AIRPORT_ORIGINS = pd.to_datetime(["2020-03-13 00:01", "2020-03-13 00:15"])
AIRPORT_LAST_BEFORE_GAP = 186


def own_table(name):
    """Give xsky's own table of a set's frames."""
    return pd.read_csv(catalog_path("labels") / name / "frames.csv", parse_dates=["time"])


def read_labels(name):
    """Give each frame's ``time``, ``metres`` and ``fold``, in time order."""
    folder = xsky.fetch_dataset(name)
    if name == "airport":
        return airport(folder)
    if name == "vancouver":
        return vancouver(folder)
    if not (folder / "labels.csv").exists():
        raise SystemExit(f"{folder} has no labels.csv. See: python {__file__} --help")
    table = pd.read_csv(folder / "labels.csv")
    times, metres = pd.to_datetime(table.iloc[:, 1]), table.iloc[:, 2]
    return pd.DataFrame({"time": times, "metres": metres, "fold": table.fold})


def catalog_frames(name):
    """Give each frame's path at its publisher's, by its name in the set."""
    entry = tomllib.loads((catalog_path("datasets") / f"{name}.toml").read_text("utf-8"))
    paths = {
        file: path for source in entry["sources"] for file, (path, _) in source["files"].items()
    }
    return pd.Series(paths).filter(regex="^frames/").sort_index()


def airport(folder):
    """Take the latest row of the AMOS record. The folds are the contestants' own split."""
    paths = catalog_frames("airport")
    numbers = np.array([int(Path(file).stem) for file in paths.index])
    origins = AIRPORT_ORIGINS[(numbers > AIRPORT_LAST_BEFORE_GAP).astype(int)]
    times = origins + AIRPORT_STEP * numbers
    record = pd.read_csv(folder / "VIS_R06_12.his", sep="\t", skiprows=1, encoding="latin-1")
    record.index = pd.to_datetime(record["LOCALDATE (BEIJING)"])
    metres = record.MOR_1A.sort_index().reindex(times, method="ffill").to_numpy()
    folds = np.where(paths.str.contains("/test/"), "test", "train")
    return pd.DataFrame({"time": times, "metres": metres, "fold": folds})


def vancouver(folder):
    """Take the airport's report of the same hour. The folds are months."""
    files = catalog_frames("vancouver").index.drop(VANCOUVER_LEFT_OUT)
    local = pd.to_datetime(files, format="frames/katkam-%Y%m%d%H%M%S.jpg")
    times = local.tz_localize("America/Vancouver").tz_convert(None)
    months = [pd.read_csv(file, skiprows=16) for file in (folder / "weather").glob("*.csv")]
    record = pd.concat(months)
    record.index = pd.to_datetime(record["Date/Time"]) + VANCOUVER_TO_UTC
    metres = (1000 * record["Visibility (km)"][times]).round().to_numpy()
    return pd.DataFrame({"time": times, "metres": metres, "fold": local.month})


def highway(clone):
    """Pair each day's readings with that day's pictures, in the order of their names."""
    folds = pd.read_csv(catalog_path("labels") / "highway/folds.csv", parse_dates=["day"])
    rows = {}
    for day, fold in folds.itertuples(index=False):
        pictures = sorted(clone.glob(f"PublishedData/VideoFrame/Data{day:%Y%m%d}/*.jpg"))
        readings = loadmat(clone / f"PublishedData/GroundTruth/Vis-{day:%d}-Feb-2020.mat")
        for picture, metres in zip(pictures, readings["vis_data"].ravel(), strict=True):
            time = pd.to_datetime(picture.stem, format="%Y-%m-%d-%H-%M")
            rows[f"frames/{picture.name}"] = time, min(round(metres), HIGHWAY_CAP), fold
    table = pd.DataFrame.from_dict(rows, "index", columns=["time", "visibility_m", "fold"])
    table = table.loc[catalog_frames("highway").index]
    if abs(np.log(table.visibility_m).mean() - HIGHWAY_MEAN_LOG) > 1e-3:
        raise SystemExit("These are not the labels of the manual's figures. Check the commit.")
    return table


def debilt(clone):
    """Take the forward-scatter sensor on the test field. Its days end at 24:00."""
    file = clone / "inst/extdata/Sensor/MOR_DeBilt_201510.txt"
    record = pd.read_csv(file, sep=r"\s+", dtype=str)
    days, clocks = pd.to_datetime(record.iloc[:, 0]), record.hhmmss
    record.index = days + pd.to_timedelta(clocks.str[:2] + ":" + clocks.str[2:4] + ":00")
    frames = own_table("debilt").set_index(catalog_frames("debilt").index)
    metres = record.FS261[frames.time + DEBILT_DELAY].to_numpy(float)
    return pd.DataFrame({"name_time_utc": frames.time, "mor_m": metres, "fold": frames.fold})


def main():
    builders = {"highway": highway, "debilt": debilt}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("site", choices=builders)
    parser.add_argument("clone", type=Path, help="a clone of the publishers' repository")
    options = parser.parse_args()
    target = xsky.fetch_dataset(options.site) / "labels.csv"
    if target.exists():
        raise SystemExit(f"{target} exists already. Remove it to build it again.")
    builders[options.site](options.clone).to_csv(target, index_label="file")
    print(f"Wrote {target}.")


if __name__ == "__main__":
    main()
