"""What limits the GAN's cloud top, on simulated scans. Each trial changes one thing.

    python recipes/clouds_gan_top.py

The errors are the paper's, on scans of other weather.
"""

import runpy
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import xsky
from xsky.clouds.learned import networks

PAPER = runpy.run_path(Path(__file__).with_name("clouds_paper.py"))


def main():
    scene, truth = PAPER["simulate"](pd.date_range("2023-06-01", periods=160, freq="19h"), seed=0)
    times = pd.date_range("2023-08-12 04:00", periods=24, freq="11h")
    later, later_truth = PAPER["simulate"](times, seed=1)

    def report(name, model=None):
        clouds = later.sky.cloud_params(model=model)
        error = xsky.clouds.score(clouds, later_truth)["top"]
        print(f"{name}: {error:.0f} m,", PAPER["top_errors"](clouds, later_truth), flush=True)

    def gan(every, epochs):
        some = {"time": slice(None, None, every)}
        options = {"method": "gan", "width": 16, "epochs": epochs}
        return xsky.clouds.fit(scene.isel(some), truth[["top"]].isel(some), **options)

    report("physical")
    report("40 scans, 32 epochs", gan(every=4, epochs=32))
    # Adam ignores the scale of a loss, so this leaves the discriminator with no say.
    with patch.object(networks, "_L1_WEIGHT", 1e6):
        report("the same with no discriminator", gan(every=4, epochs=32))
    report("160 scans, 8 epochs", gan(every=1, epochs=8))
    report("40 scans, 128 epochs", gan(every=4, epochs=128))
    report("160 scans, 32 epochs", gan(every=1, epochs=32))


if __name__ == "__main__":
    main()
