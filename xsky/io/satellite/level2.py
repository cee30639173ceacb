"""Level 2: cloud-top height and temperature, the cloud mask and the cloud fraction."""

from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats
from xsky.io.satellite.disk import Window
from xsky.io.satellite.names import AgriFile

Marks = NDArray[np.bool_]
#: Some lines and columns of a file.
Part = tuple[slice, slice]

VARIABLES = {"CTH": "cloud_top_altitude", "CTT": "cloud_top_temperature", "CLM": "cloud_mask"}
MASK_MEANINGS = "cloud probably_cloud probably_clear clear"

#: The products that say how cloudy a pixel is, best first.
COVER_FROM = ("CFR", "CLM", "CTH", "CTT")

# Valid values: metres, kelvins, positions in MASK_MEANINGS, and fractions.
_VALID = {"CTH": (1, 20_000), "CTT": (160, 320), "CLM": (0, 3), "CFR": (0, 1)}
_PROBABLY_CLEAR = 2  # in CLM; lower values are cloud
# The codes of CTH and CTT.
_NO_VALUE = -999  # clear sky, or not scanned
_SPACE = 65535
# A rule of thumb: a line of this many pixels (4,000 km) is never wholly clear.
_MAX_CLEAR_LINE = 1000


@lru_cache(maxsize=64)
def geometry(file: AgriFile) -> Window:
    """Find which part of the disk a file holds. Its first axis is the line, whatever its name."""
    with file.reading(), h5py.File(file.path) as opened:
        extent = opened["geospatial_lat_lon_extent"].attrs
        line = int(_number(extent["begin_line_number"]))
        column = int(_number(extent["begin_pixel_number"]))
        lines, columns = opened[file.product].shape
        longitude = round(_number(opened["nominal_satellite_subpoint_lon"][()]), 3)
        return Window(longitude, range(line, line + lines), range(column, column + columns))


def read(file: AgriFile, part: Part) -> tuple[Floats, Floats]:
    """Give a product's values and the cloud cover that it implies, each NaN where unknown.

    A top outside the valid range is still cloud, of unknown height.
    """
    with file.reading(), h5py.File(file.path) as opened:
        variable = opened[file.product]
        raw = variable[()].astype(np.float32)
        values = raw[part] * _number(variable.attrs.get("scale_factor", 1))
        values += _number(variable.attrs.get("add_offset", 0))
    low, high = _VALID[file.product]
    valid = (values >= low) & (values <= high)
    values[~valid] = np.nan
    if file.product == "CFR":
        return values, values
    if file.product == "CLM":
        cloudy, known = values < _PROBABLY_CLEAR, valid
    else:
        cloudy, known = _cloud_in_heights(raw, _limb(geometry(file)), part)
    cover = cloudy.astype(np.float32)
    cover[~known] = np.nan
    return values, cover


@lru_cache(maxsize=4)
def _limb(window: Window) -> Marks:
    return window.limb()


def _cloud_in_heights(raw: Floats, limb: Marks, part: Part) -> tuple[Marks, Marks]:
    """Mark cloud in a part of CTH or CTT, and where it is known whether there is any.

    The files have one code for clear sky and for what was not scanned. A scan is a rectangle, so
    everything between the outermost clouds was scanned. The exception is a long line with no cloud
    at all, which is taken to have been lost.
    """
    has_no_value = raw == _NO_VALUE
    cloudy = (raw < _SPACE) & ~has_no_value
    line_has_cloud = np.asarray(cloudy.any(axis=1))
    lines = _from_first_to_last(line_has_cloud)
    columns = _from_first_to_last(np.asarray(cloudy.any(axis=0)))
    cloudless = np.flatnonzero(lines & ~line_has_cloud)
    lines[cloudless] = (has_no_value[cloudless] & columns).sum(axis=1) < _MAX_CLEAR_LINE

    scanned = lines[part[0], None] & columns[part[1]] & ~limb[part]
    return cloudy[part], cloudy[part] | (has_no_value[part] & scanned)


def _from_first_to_last(marked: Marks) -> Marks:
    """Mark everything from the first true element to the last."""
    from_first = np.logical_or.accumulate(marked)
    to_last = np.logical_or.accumulate(marked[::-1])[::-1]
    return np.asarray(from_first & to_last)


def _number(value: Any) -> float:
    """Read an HDF5 value, which may be a scalar or an array of one element."""
    return float(np.ravel(value)[0])
