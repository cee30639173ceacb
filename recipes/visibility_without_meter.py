"""Measure, on real frames, what a camera can say with no meter beside it, and the quality flags."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
from visibility_labels import own_table
from visibility_sites import DEBILT, cross_validate, open_site, scores

import xsky

# The boxes are model-labelled; the distances are KNMI's.
LANDMARKS = (
    xsky.Landmark(name="radiation sensors", distance=17, box=(650, 372, 688, 390)),
    xsky.Landmark(name="shed", distance=108, box=(183, 328, 232, 368)),
    xsky.Landmark(name="building", distance=170, box=(312, 328, 408, 361)),
    xsky.Landmark(name="radar tower", distance=310, box=(447, 242, 463, 286)),
)
ENDS = ["visibility", "visibility_lower", "visibility_upper"]


def shuffled(_frames, observed):
    return observed.copy(data=np.random.default_rng(0).permutation(observed))


def twenty(frames, observed):
    """Take the meter's readings in place of a person's, for the frames that xsky chooses."""
    return observed.sel(time=xsky.visibility.frames_to_label(frames).time)


def print_fog_limits(sites):
    """Test whether one limit on the haze index finds fog everywhere. It would need no labels."""
    limits = np.arange(0.2, 1.3, 0.2)
    for name, site in sites.items():
        model = xsky.visibility.fit(site.frames, site.observed, pairing="distribution")
        haze, log_metres = (model.arrays[f"method.day.{n}"] for n in ("haze", "log_visibility"))
        metres = np.exp(np.interp(limits, haze, log_metres)).round()
        print(f"{name}: an index of {limits.round(1)} means {metres} m")


def main():
    sites, rows = {name: open_site(name) for name in ("highway", "debilt")}, {}
    print_fog_limits(sites)
    for (name, site), other in zip(sites.items(), reversed(sites.values()), strict=True):
        series = site.frames.sky.visibility().compute()
        rows[name, "the site's median"] = scores(site, series)
        by_rank = cross_validate(site, labels=shuffled, pairing="distribution")
        rows[name, "distribution"] = scores(site, by_rank)
        rows[name, "twenty labels"] = scores(site, cross_validate(site, labels=twenty))
        foreign = xsky.visibility.fit(other.frames, other.observed)
        moved = site.frames.sky.visibility(foreign, transfer=True).compute()
        rows[name, "the other site's model"] = scores(site, moved)

    site = sites["debilt"]
    camera = dataclasses.replace(DEBILT, landmarks=LANDMARKS)
    series = camera.attach(site.frames).sky.visibility().compute()
    rows["debilt", "landmarks, all frames"] = scores(site, series)
    rows["debilt", "landmarks, frames judged"] = scores(site, series.dropna("time", subset=ENDS))
    shown = ["log_error", "fog_accuracy", "coverage", "flagged", "frames"]
    print(pd.DataFrame(rows).T[shown].round(3).to_string())

    faults = xsky.open_camera(xsky.fetch_dataset("twente-faults")).sky.visibility().compute()
    seen = own_table("twente-faults").set_index("time").seen
    flags = [xsky.visibility.Quality(int(flag)).name for flag in faults.quality_flag]
    print(seen[faults.time].fillna("").to_frame().assign(flag=flags).value_counts().to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", xsky.XskyWarning)
    main()
