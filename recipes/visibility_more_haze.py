"""Add simulated haze to held-out real frames, and look for an estimate that rises (minutes)."""

import warnings

import numpy as np
import pandas as pd
from visibility_sites import open_site

import xsky

TRANSMISSIONS = (1, 0.97, 0.93, 0.88, 0.8, 0.7, 0.6, 0.45, 0.3)
FRAMES_PER_FOLD = 24


def veiled(frames, transmission, *, graded):
    """Add even haze, or haze that grows towards the top. It is as bright as the frame's sky."""
    pixels = frames.image.to_numpy()
    airlight = np.quantile(pixels[:, ::4, ::4], 0.9, axis=(1, 2), keepdims=True).astype("f4")
    top, bottom = (1.7, 0.3) if graded else (1, 1)
    depth = np.linspace(top, bottom, pixels.shape[1], dtype="f4")[:, None, None]
    hazy = airlight + transmission**depth * (pixels - airlight)
    return frames.assign(image=frames.image.copy(data=hazy.round().astype("u1")))


def rises(site, fold):
    """Yield each frame's largest ratio of an estimate to one with less haze, for both kinds."""
    out = site.folds == fold
    model = xsky.visibility.fit(site.frames.isel(time=~out), site.observed[~out], memory="0min")
    positions = np.flatnonzero(out)
    chosen = positions[np.linspace(0, len(positions) - 1, FRAMES_PER_FOLD).astype(int)]
    frames = site.frames.isel(time=chosen).load()
    for kind in "even", "graded":
        copies = (veiled(frames, each, graded=kind == "graded") for each in TRANSMISSIONS)
        estimates = np.array([copy.sky.visibility(model).visibility for copy in copies])
        ratios = np.fmax.reduce(estimates / np.fmin.accumulate(estimates))
        yield pd.DataFrame({"haze": kind, "rise": ratios - 1})


def main():
    for name in "highway", "debilt", "vancouver":
        site = open_site(name)
        table = pd.concat(part for fold in site.scored for part in rises(site, fold)).dropna()
        summary = table.groupby("haze").rise.agg(
            frames="size", risen=lambda rise: (rise > 0).sum(), largest="max"
        )
        print(name, summary.round(4), sep="\n", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", xsky.XskyWarning)
    main()
