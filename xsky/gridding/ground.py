"""The ground under stations and grid points.

Fog lies in layers, and often stops at a coast. So a station says little about a place that is much
higher or lower, or across a shore. gridpp's structure functions use the same two differences.
"""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from xsky.core.errors import XskyError
from xsky.core.terrain import sea_fraction, surface_altitude
from xsky.core.types import Floats
from xsky.core.units import to_units
from xsky.gridding.cells import horizontal_field, interpolator

#: What ``terrain=`` takes.
TerrainLike = xr.DataArray | xr.Dataset | bool

#: A station this many metres higher or lower than a place keeps a quarter of its weight there. So
#: does a station across a coast.
HEIGHT_SCALE = 150.0
#: No ground lies outside these altitudes, in metres. Other values are codes for "unknown".
_LOWEST_GROUND, _HIGHEST_GROUND = -450.0, 8850.0
#: The usual names of ground height in a dataset.
_NAMES = ("surface_altitude", "altitude", "elevation", "orography", "orog", "height")


class Terrain(NamedTuple):
    """A user's map of ground height: its grid, and its metres (1, row, column)."""

    coords: xr.Dataset
    metres: Floats

    @classmethod
    def of(cls, terrain: xr.DataArray | xr.Dataset) -> Self:
        """Check the option ``terrain=``."""
        if isinstance(terrain, xr.Dataset):
            fields = [name for name, data in terrain.data_vars.items() if data.ndim >= 2]
            named = [name for name in _NAMES if name in fields]
            if not named and len(fields) != 1:
                raise XskyError(f"terrain holds {fields}. Select the one that is ground height.")
            terrain = terrain[(named or fields)[0]]
        if not isinstance(terrain, xr.DataArray):
            raise XskyError("terrain must be True, False, or ground height as a DataArray.")
        field, coords = horizontal_field(terrain, "terrain")
        metres = to_units(field, "m").to_numpy().astype(np.float32)
        return cls(coords, _plausible(metres)[None])


class Ground(NamedTuple):
    """The ground at some places. The three arrays have the same shape.

    Attributes
    ----------
    altitude
        Metres above sea level, or NaN if unknown.
    sea
        From 0 on land to 1 at sea.
    prominence
        Metres above the mean ground of the surrounding 9 km, or 0 if lower.
    """

    altitude: Floats
    sea: Floats
    prominence: Floats

    @classmethod
    def at(
        cls,
        latitude: Floats,
        longitude: Floats,
        terrain: Terrain | None,
        altitude: Floats | None = None,
    ) -> Self:
        """Look up places. A known `altitude` comes first, then `terrain`, then the built-in map."""
        mean_ground = surface_altitude(latitude=latitude, longitude=longitude)
        metres = mean_ground
        if terrain is not None:
            finer = interpolator(terrain.coords, latitude, longitude)(terrain.metres)[0]
            metres = np.where(np.isnan(finer), metres, finer)
        if altitude is not None:
            stated = _plausible(altitude.astype(np.float32))
            metres = np.where(np.isnan(stated), metres, stated)
        sea = sea_fraction(latitude=latitude, longitude=longitude)
        # Elevation models often give the depth of the sea bed, but the air lies on the water.
        metres = np.where((sea > 0) & (metres < 0), 0, metres)
        prominence = np.fmax(metres - mean_ground, 0)
        return cls(*(part.astype(np.float32, copy=False) for part in (metres, sea, prominence)))

    @property
    def scaled_height(self) -> Floats:
        """The altitude in units of `HEIGHT_SCALE`."""
        return self.altitude / HEIGHT_SCALE

    def take(self, index: object) -> "Ground":
        """Select some of the places."""
        return Ground(*(part[index] for part in self))  # type: ignore[call-overload]


def _plausible(metres: Floats) -> Floats:
    """Replace codes such as 9999 and -32768 with NaN."""
    is_ground = (metres >= _LOWEST_GROUND) & (metres <= _HIGHEST_GROUND)
    return np.where(is_ground, metres, np.float32("nan"))
