"""How far the mask's scores on the real FY-4B scan can be trusted.

    python recipes/clouds_robustness.py [parts] [cover] [constants]

parts: each quarter of the scan, retrieved alone.
cover: cover in pixels of 16 km, against the cloudy share of the 4 km pixels of NSMC's mask.
constants: the scores when each number of the mask is made a fifth smaller or larger in turn.
"""

import ast
import importlib
import runpy
import sys
from pathlib import Path

import pandas as pd
import xarray as xr

from xsky.clouds.radiance import brightness_temperature, planck

REAL = runpy.run_path(Path(__file__).with_name("clouds_real.py"))
COVER = "cloud_area_fraction"
#: The modules that hold the mask's numbers, each after those that it imports.
MODULES = "signals", "clear_sky", "mask", "cover", "surface"


def mask_scores(scene, mask):
    cloudy = scene.sky.cloud_params()[COVER].values[0] > 0.5
    return {
        "agreement": (cloudy == (mask.values <= 1)).mean(),
        "false cloud": cloudy[mask.values == 3].mean(),
    }


def quarters(scene, mask):
    rows = {"north": slice(36, None), "south": slice(36)}
    columns = {"west": slice(112.5), "east": slice(112.5, None)}
    scores = {}
    for row_name, row in rows.items():
        for column_name, column in columns.items():
            part = {"latitude": row, "longitude": column}
            scores[f"{row_name}-{column_name}"] = mask_scores(scene.sel(part), mask.sel(part))
    return pd.DataFrame(scores).T


def coarse_cover_errors(scene, mask):
    """Give the root-mean-square error of the cover, and of a cover that is only 0 or 1."""

    def mean(picture):
        return picture.coarsen(latitude=4, longitude=4, boundary="trim").mean()

    coarse = xr.Dataset()
    for name, channel in scene.items():
        if channel.wavelength < 3:
            coarse[name] = mean(channel)
        else:  # an imager averages radiance, not temperature
            radiance = mean(channel.copy(data=planck(channel.values, channel.wavelength)))
            kelvins = brightness_temperature(radiance.values, channel.wavelength)
            coarse[name] = radiance.copy(data=kelvins)
    cover, truth = coarse.sky.cloud_params()[COVER], mean(mask <= 1)
    covers = {"fraction": cover, "0 or 1": cover > 0}
    return {name: float(((each - truth) ** 2).mean() ** 0.5) for name, each in covers.items()}


def load(module, tree):
    """Run a module again from a changed syntax tree, and make the retrieval use it."""
    exec(compile(tree, module.__file__, "exec"), module.__dict__)
    users = [*MODULES, "retrieval", "params"]
    for name in users[users.index(module.__name__.rpartition(".")[2]) + 1 :]:
        importlib.reload(sys.modules[f"xsky.clouds.{name}"])


def changed_constants(scene, mask):
    """Score every change of one decimal number. Temperatures move by 5 K instead."""
    scores = {}
    for name in MODULES:
        module = importlib.import_module(f"xsky.clouds.{name}")
        tree = ast.parse(Path(module.__file__).read_text())
        for node in ast.walk(tree):
            if not (
                isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value
            ):
                continue
            original = node.value
            step = 5 if original > 200 else original / 5
            for value in original - step, original + step:
                node.value = value
                load(module, tree)
                change = f"{name}:{node.lineno}:{node.col_offset} {original:g} to {value:g}"
                scores[change] = mask_scores(scene, mask)
            node.value = original
        load(module, tree)
    return pd.DataFrame(scores).T


def main(parts):
    scene, mask = REAL["open_fy4b"]()
    if "parts" in parts:
        print(quarters(scene, mask).round(4))
    if "cover" in parts:
        print("Error of cover at 16 km:", coarse_cover_errors(scene, mask))
    if "constants" in parts:
        scores = changed_constants(scene, mask)
        print(scores.describe(percentiles=[0.05, 0.5, 0.95]).round(4))
        print("Changes that miss 91% or 4%:")
        print(scores[(scores["agreement"] < 0.91) | (scores["false cloud"] > 0.04)].round(4))


if __name__ == "__main__":
    main(sys.argv[1:] or ["parts", "cover", "constants"])
