"""The real visibility sites, and how methods are scored on them."""

import argparse
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from visibility_labels import read_labels

import xsky
from xsky.cli.visibility_summary import write_figure
from xsky.visibility import Quality
from xsky.visibility.scoring import measures

LOWEST_LABEL = 50.0  # metres

# The text bar holds a clock.
DEBILT = xsky.Camera(
    name="debilt",
    latitude=52.1093,
    longitude=5.1810,
    timezone="UTC",
    masks=[xsky.Mask(kind="overlay", box=(0, 0, 768, 16))],
)
CAMERAS = {"debilt": DEBILT, "vancouver": xsky.Camera(timezone="America/Vancouver")}


@dataclass(frozen=True)
class Site:
    """Labelled frames, each with its metres and its fold."""

    frames: xr.Dataset
    observed: xr.DataArray
    folds: np.ndarray
    #: The folds to score, and how a fit should validate itself to match them.
    scored: tuple
    hold_out: str = "auto"


def open_site(name):
    """Open "highway", "debilt", "vancouver", "airport-split" or "airport-blocks"."""
    place, _, division = name.partition("-")
    folder, table = xsky.fetch_dataset(place), read_labels(place)
    times = table.time.to_numpy("M8[ns]")
    if place == "airport":  # its pictures are numbered, and the table has their times
        frames = xsky.open_camera(folder / "frames", start=times[0], frame_rate=1)
        frames = frames.assign_coords(time=times)
    else:
        frames = xsky.open_camera(folder / "frames", camera=CAMERAS.get(place)).sel(time=times)
    metres = table.metres.clip(lower=LOWEST_LABEL).to_numpy(float)
    observed = xr.DataArray(metres, frames.time.coords)
    if division == "split":
        return Site(frames, observed, table.fold.to_numpy(), ("test",), "random")
    if division == "blocks":
        folds = (times - times[0].astype("M8[D]")) // np.timedelta64(30, "m") % 5
        return Site(frames, observed, folds, tuple(range(5)), "30min")
    return Site(frames, observed, table.fold.to_numpy(), tuple(np.unique(table.fold)))


def all_labels(_frames, observed):
    return observed


def held_out(site, fold, labels=all_labels, **options):
    """Fit to the other folds, and give the series of this one, from its own frames alone.

    `labels` takes the other folds' frames and observations, and gives what the fit may see.
    """
    out = site.folds == fold
    with warnings.catch_warnings(action="ignore", category=xsky.XskyWarning):
        frames = site.frames.isel(time=~out)
        observed = labels(frames, site.observed[~out])
        model = xsky.visibility.fit(frames, observed, hold_out=site.hold_out, **options)
    return site.frames.isel(time=out).sky.visibility(model).compute()


def cross_validate(site, **options):
    return xr.concat([held_out(site, fold, **options) for fold in site.scored], "time")


def scores(site, series):
    """Score a series. A flagged frame counts as the site's median, and as outside its interval."""
    observed = site.observed.sel(time=series.time)
    series, observed = series.isel(time=observed.notnull()), observed.dropna("time")
    estimate = series.visibility.fillna(site.observed.median())
    inside = (series.visibility_lower <= observed) & (observed <= series.visibility_upper)
    return measures(estimate.to_numpy(), observed.to_numpy()) | {
        "coverage": float(inside.mean()),
        "flagged": float(series.visibility.isnull().mean()),
        "view_blocked": float((series.quality_flag & Quality.VIEW_BLOCKED > 0).mean()),
        "frames": observed.size,
    }


def study(name, method, **settings):
    """Run one paper's method on a site: print its scores beside the default's, and draw them.

    Each of the method's `settings` is a whole number, which an option of the same name replaces.
    """
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--figure", default=f"{method}.png", type=Path)
    for setting, default in settings.items():
        parser.add_argument(f"--{setting}", default=default, type=int)
    options = vars(parser.parse_args())
    figure, site = options.pop("figure"), open_site(name)
    series = cross_validate(site, method=method, **options)
    rows = {method: scores(site, series), "haze": scores(site, cross_validate(site))}
    print(pd.DataFrame(rows).round(3))
    write_figure(series, figure, xsky.visibility.score(series, site.observed, tolerance="0s"))
    print(f"Wrote {figure}.")
    return site, series
