"""What is known of the surface and the geometry at a scan's pixels, before the mask is made."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyorbital.astronomy import get_alt_az

from xsky.clouds import climatology
from xsky.clouds.atmosphere import Atmosphere
from xsky.clouds.channels import find_roles
from xsky.clouds.composite import WARMEST
from xsky.clouds.neighbours import highest_around
from xsky.clouds.radiance import brightness_temperature
from xsky.clouds.scan import Scan, Selection, select
from xsky.clouds.signals import DAYLIGHT, Pixels
from xsky.clouds.tops import Band
from xsky.core import terrain
from xsky.core.clouds import GROUND
from xsky.core.geostationary import direction_to_satellite
from xsky.core.types import Floats

# The standard deviation of the error in the surface's temperature, in kelvins, at sea and on land,
# by what it is derived from. These are xsky's own round figures.
_SKIN_DOUBT = {"skin": (1.5, 3.0), "air": (2.5, 3.5)}
# The same for a clear day's, which is also how far it usually lies below the warmest of a series.
_DAY_TO_DAY_SPREAD = np.float32(1.0), np.float32(3.5)

_COAST_WIDTH = 0.06  # degrees, a little over half a cell of the map of the sea
_MAX_DARK_LEVEL = 0.03  # FY-4A reads 0.025 at 1.38 µm in the dark

_WATER_REFLECTANCE = 0.02  # of a flat surface, seen from above
_WAVE_SLOPE_VARIANCE = 0.03  # in a light wind
_UNKNOWN_GLINT = 0.04  # under an overhead sun, where the satellite's direction is unknown


class ScanPixels:
    """The usable pixels of one scan, from which `at` gives batches."""

    def __init__(
        self, scan: Scan, where: Selection, air: Atmosphere, bands: Mapping[str, Band]
    ) -> None:
        def flat(picture: NDArray[Any]) -> NDArray[Any]:
            return np.broadcast_to(picture, scan.shape).reshape(-1)[where]

        roles = find_roles(scan.channels)
        self.observed = {role: scan.channel(name, where) for role, name in roles.items()}
        self._air = air
        self._clear = {
            role: brightness_temperature(band.clear, band.wavelength)
            for role, band in bands.items()
        }
        # The signals need this even with no such channel. A centimetre of water takes about 0.8 K.
        self._clear.setdefault("split", self._clear["window"] - 0.8 * air.water)
        self._sea_doubt, self._land_doubt = _skin_doubt(air, scan.time)
        self._glint = _glint(air, scan.time, scan.satellite)
        self._sun = flat(scan.sun())
        self._ground = scan.flat(GROUND, where)
        self._sea, self._coast = map(flat, _sea_and_coast(scan))

        self._warmest = scan.flat(WARMEST, where) if WARMEST in scan.fields else None
        self._dip = np.full_like(self._ground, np.nan)
        if scan.is_picture:
            window = scan.spread(self.observed["window"], where, np.nan)
            # Clear ground differs more over a longer distance, by about its square root.
            self._dip = flat(highest_around(window) - window) / scan.coarseness() ** 0.5
        self._dark = _dark_level(self.observed.get("cirrus", self._sun * np.nan), self._sun)

    def at(self, chosen: Selection) -> Pixels:
        """Give some of the pixels."""
        column = self._air.column[chosen]
        sea, coast = self._sea[chosen], self._coast[chosen]
        clear = {role: self._clear[role][column] for role in ("window", "split")}
        doubt = np.where(sea, self._sea_doubt[column], self._land_doubt[column])
        if self._warmest is not None:
            spread = np.where(sea, *_DAY_TO_DAY_SPREAD)
            shift = self._warmest[chosen] - spread - clear["window"]
            is_usable = shift > -3 * doubt  # or else it was cloudy on every day
            clear = {
                role: kelvins + np.where(is_usable, shift, 0) for role, kelvins in clear.items()
            }
            doubt = np.where(is_usable, spread, doubt)
        return Pixels(
            observed=select(self.observed, chosen),
            clear=clear,
            sun=self._sun[chosen],
            view=self._air.view[column],
            sea=sea,
            coast=coast,
            ground=self._ground[chosen],
            water=self._air.water[column],
            skin_doubt=doubt,
            glint=self._glint[column],
            dip=self._dip[chosen],
            dark=self._dark,
        )


def _sea_and_coast(scan: Scan) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Mark the open sea, and where the map of the sea is too coarse to tell."""
    latitude, longitude = scan.fields["latitude"], scan.fields["longitude"]
    sea_count = sum(
        terrain.is_sea(latitude=latitude + north, longitude=longitude + east).view(np.uint8)
        for north, east in product((-_COAST_WIDTH, _COAST_WIDTH), repeat=2)
    )
    return np.equal(sea_count, 4), np.isin(sea_count, (1, 2, 3))


def _dark_level(cirrus: Floats, sun: Floats) -> float:
    """Give the 1.38 µm channel's offset, from the darkest of the sunlit pixels."""
    sunlit = cirrus[(sun > DAYLIGHT) & ~np.isnan(cirrus)]
    if not sunlit.size:
        return 0.0
    return min(float(np.percentile(sunlit[:: sunlit.size // 50_000 + 1], 1)), _MAX_DARK_LEVEL)


def _skin_doubt(air: Atmosphere, time: np.datetime64) -> tuple[Floats, Floats]:
    """Give the standard deviation of the error in `air.skin`, if it is sea and if it is land."""
    if air.skin_from == "climatology":
        return climatology.surface_spread(air.latitude, time)
    at_sea, on_land = _SKIN_DOUBT[air.skin_from]
    return np.full_like(air.ground, at_sea), np.full_like(air.ground, on_land)


def _glint(air: Atmosphere, time: np.datetime64, satellite_longitude: float) -> Floats:
    """Give the reflectance of the sun's glint on a sea whose waves have Gaussian slopes."""
    elevation, azimuth = np.asarray(get_alt_az(time, air.longitude, air.latitude), np.float32)
    sun = np.maximum(np.sin(elevation), DAYLIGHT)
    if np.isnan(satellite_longitude):
        return np.asarray(_UNKNOWN_GLINT * sun)
    satellite = direction_to_satellite(
        latitude=air.latitude, longitude=air.longitude, satellite_longitude=satellite_longitude
    )
    # A wave that mirrors the sun faces halfway between the sun and the satellite.
    east = np.cos(elevation) * np.sin(azimuth) + satellite.east
    north = np.cos(elevation) * np.cos(azimuth) + satellite.north
    slope_squared = (east**2 + north**2) / (sun + air.view) ** 2
    density = np.exp(-slope_squared / _WAVE_SLOPE_VARIANCE) / _WAVE_SLOPE_VARIANCE
    return np.asarray(_WATER_REFLECTANCE * density / (4 * sun * air.view), np.float32)
