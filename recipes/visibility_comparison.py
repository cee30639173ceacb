"""Score every visibility method on the same folds of the real sites.

python recipes/visibility_comparison.py --methods haze regression     # minutes on a CPU
python recipes/visibility_comparison.py --jobs 12                     # wants a GPU
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import dask
import pandas as pd
import xarray as xr
from visibility_sites import held_out, open_site, scores

import xsky
from xsky.visibility.methods import METHODS

# Each network keeps its best epoch. An epoch of the strips repeats the rarer grades' frames.
SITES = ["highway", "debilt", "airport-split", "airport-blocks", "vancouver"]
EPOCHS = {"strips": [80, 400, 35, 35, 35], "uresnet": [160, 400, 300, 35, 35]}
SHOWN = ["log_error", "fog_accuracy", "grade_accuracy", "r_squared", "mean_relative_error"]


def run(name, method, fold):
    options = {"epochs": EPOCHS[method][SITES.index(name)]} if method in EPOCHS else {}
    with dask.config.set(scheduler="synchronous"):
        return held_out(open_site(name), fold, method=method, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", nargs="+", default=SITES, choices=SITES)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--jobs", type=int, default=1, help="folds to fit at once")
    args = parser.parse_args()

    sites, rows = {name: open_site(name) for name in args.sites}, {}
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        started = {
            (name, method): [pool.submit(run, name, method, fold) for fold in sites[name].scored]
            for name, method in product(args.sites, args.methods)
        }
        for (name, method), folds in started.items():
            series = xr.concat([fold.result() for fold in folds], "time")
            rows[name, method] = scores(sites[name], series)
            if name == "debilt":
                timing = xsky.visibility.score_events(series.sortby("time"), sites[name].observed)
                errors = ["time", "end_time", "onset_error", "clearance_error"]
                print(timing.to_dataframe()[errors].to_string())
            print(
                name,
                method,
                {key: round(x, 4) for key, x in rows[name, method].items()},
                flush=True,
            )
    table = pd.DataFrame(rows).T[
        [*SHOWN, "fog_recall", "within_wmo", "coverage", "flagged", "view_blocked"]
    ]
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
