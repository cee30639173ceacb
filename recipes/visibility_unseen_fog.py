"""Fit to real labels that hold no fog, and count the fog that then reads as clear air."""

import warnings

import pandas as pd
import xarray as xr
from visibility_sites import open_site

import xsky
from xsky.core.fog import FOG_LIMIT

DENSE_FOG, CLEAR_AIR = 400, 3000  # metres


def trials(name):
    """Yield a description, the site, which frames the fit sees, and which of them have labels."""
    site = open_site(name)
    observed = site.observed
    every_frame = xr.ones_like(observed, bool)
    for limit in 1500, 5000:
        yield f"labels over {limit} m", site, every_frame, observed > limit
        if name == "highway":
            lowest = observed.to_series().resample("D").transform("min").to_xarray()
            yield f"days over {limit} m", site, lowest > limit, lowest > limit
        else:
            yield f"frames over {limit} m", site, observed > limit, observed > limit


def count(site, seen, labelled):
    """Fit a model, and count what it makes of the frames that had no label."""
    model = xsky.visibility.fit(site.frames.isel(time=seen), site.observed[labelled])
    return tally(site.frames.isel(time=~labelled), site.observed[~labelled], model)


def count_from_afar(site):
    """Do the same for every frame, with a simulated distant station that missed every fog."""
    model = xsky.visibility.fit(site.frames, site.observed.clip(min=CLEAR_AIR), distance=30_000)
    return tally(site.frames, site.observed, model)


def tally(frames, observed, model):
    series = frames.sky.visibility(model).compute()
    in_fog = series.visibility[observed < DENSE_FOG]
    in_thin_fog = series.visibility[(observed >= DENSE_FOG) & (observed < FOG_LIMIT)]
    in_clear_air = series.visibility[observed > CLEAR_AIR]
    return {
        "dense fog": in_fog.size,
        "found": int((in_fog < FOG_LIMIT).sum()),
        "flagged": int(in_fog.isnull().sum()),
        "missed": int((in_fog >= FOG_LIMIT).sum()),
        "thin fog": in_thin_fog.size,
        "thin missed": int((in_thin_fog >= FOG_LIMIT).sum()),
        "clear air": in_clear_air.size,
        "false fog": int((in_clear_air < FOG_LIMIT).sum()),
        "flagged clear": int(in_clear_air.isnull().sum()),
    }


def main():
    rows = {}
    for name in "highway", "debilt":
        for description, *trial in trials(name):
            rows[name, description] = count(*trial)
        rows[name, "a distant station"] = count_from_afar(open_site(name))
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", xsky.XskyWarning)
    main()
