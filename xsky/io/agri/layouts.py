"""Where a scan's pixels go: onto the satellite's own grid, or onto another."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.sampling import Floats
from xsky.io.agri.disk import Window
from xsky.io.agri.names import AgriFile
from xsky.io.agri.regrid import Regridder, Target


@dataclass(frozen=True)
class Padder:
    """A `Regridder` that only sets a window within a larger one."""

    margins: tuple[tuple[int, int], ...]
    window = slice(None), slice(None)
    members = None

    def pick(self, values: NDArray[Any], fill: Any) -> NDArray[Any]:
        """Surround `values` with `fill`."""
        return np.pad(values, self.margins, constant_values=fill)

    def __call__(self, values: Floats, *, share: float = 0.5) -> Floats:
        """Surround `values` with NaN."""
        return self.pick(values, np.nan)


def placement(file: AgriFile, window: Window, layout: Window | Target) -> Regridder | Padder:
    """Give what carries a file's pixels, which lie in `window`, to the result's grid."""
    if isinstance(layout, Target):
        return layout.regridder(window.area)
    if Window.around([layout, window]) != layout or window.longitude != layout.longitude:
        cause = "it covers another part of the Earth than the other files"
        raise FileError(file.path, cause, "Give grid=, or open it separately.")
    pairs = (window.lines, layout.lines), (window.columns, layout.columns)
    return Padder(tuple((own.start - whole.start, whole.stop - own.stop) for own, whole in pairs))


def native_coords(area: Any) -> xr.Dataset:
    """Describe a pyresample area or swath. Latitudes are lazy, and NaN in space."""
    shape = (2, *area.shape)
    places = da.from_delayed(delayed(positions, pure=True)(area), shape, np.float32)
    coords = {"latitude": (("y", "x"), places[0]), "longitude": (("y", "x"), places[1])}
    if not hasattr(area, "area_extent"):
        return xr.Dataset(coords=coords)
    axes = {attrs["axis"]: attrs for attrs in area.crs.cs_to_cf()}
    return xr.Dataset(coords=coords).assign_coords(
        x=("x", area.projection_x_coords, axes["X"]),
        y=("y", area.projection_y_coords, axes["Y"]),
        crs=((), 0, area.crs.to_cf()),
    )


@lru_cache(maxsize=2)
def positions(area: Any) -> Floats:
    """Give the latitude and longitude of every pixel, stacked."""
    places = np.array(area.get_lonlats()[::-1], np.float32)
    places[np.isinf(places)] = np.nan
    places.flags.writeable = False
    return places
