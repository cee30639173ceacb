"""Render the README's picture, of simulated storms around Taiwan.

python recipes/particles_picture.py docs/images/clouds.jpg
"""

import sys

import xsky
from xsky.simulate.clouds import cloud_field

if __name__ == "__main__":
    grid = xsky.Grid(west=116, east=125, south=19, north=28, step=0.0125)
    cloud_field(grid, "2023-07-20 11:00", seed=11).sky.render(
        sys.argv[1], budget=5_000_000, size=(1600, 760), exaggeration=4, azimuth=185, elevation=21,
        zoom=2.05, sun=(266, 26), labels=False,
    )  # fmt: skip
