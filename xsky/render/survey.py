"""How much cloud a series holds, found before any of it is built."""

from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.clouds.boxes import Boxes
from xsky.clouds.cells import Cells
from xsky.render.series import map_steps


class Survey(NamedTuple):
    """Each time's cloudy cells, their sum of cover times thickness, and the unknown share."""

    boxes: NDArray[Any]
    amount: NDArray[Any]
    missing: NDArray[Any]


def survey(clouds: xr.Dataset, cells: Cells) -> Survey:
    """Measure every time, in parallel."""
    return Survey(*np.array(map_steps(_measure, without_places(clouds), dask.delayed(cells))).T)


def without_places(clouds: xr.Dataset) -> xr.Dataset:
    """Drop the latitudes and longitudes, for tasks that are given the cells."""
    return clouds.drop_vars(["latitude", "longitude", "surface_altitude"], errors="ignore")


def _measure(one: xr.Dataset, _: int, cells: Cells) -> tuple[int, float, float]:
    boxes = Boxes.of(one, cells)
    return len(boxes.cell), float(boxes.amount.sum()), boxes.missing_fraction
