"""The signs of cloud in an imager's channels, each as a departure from the clear sky.

They are of the kinds that MODIS's cloud mask uses. The numbers are xsky's own round figures.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.clouds.atmosphere import SCALE_HEIGHT
from xsky.clouds.radiance import SUNLIGHT, planck
from xsky.core.types import Floats

#: The cosine of the sun's zenith angle above which reflectances are used (85 degrees).
DAYLIGHT = 0.087
#: And below which sunlight no longer reaches 3.7 µm.
DARKNESS = 0.0

_NAN = np.array(np.nan, np.float32)
_SHORTWAVE = 3.75  # µm
_AIR_REFLECTANCE = 0.03  # at 0.65 µm and sea level, with the sun and the satellite overhead
_SOIL_COLOUR = 0.4  # the ground's reflectance at 0.65 µm, divided by that at 1.6 µm
_SAND_COLOUR = 0.6  # the same for bright sand, which is paler
# Sand is brighter than other ground at 1.6 µm, and redder than any cloud that is as bright.
_SAND_BRIGHTNESS = 0.35, 0.5  # at 1.6 µm
_MAX_SAND_COLOUR = 0.7, 0.8
_USUAL_SOIL = 0.25  # its reflectance at 1.6 µm, where there is no such channel
_WARMEST_SNOW = 280.0  # K at 11 µm, of a pixel that is partly snow
_SNOW_SPLIT = 0.3  # K at 11 µm less 12 µm, since snow emits less well at 12 µm


class Signal(NamedTuple):
    """One sign of cloud, at some pixels.

    Parameters
    ----------
    departure
        From the value that is expected in a clear sky. Cloud makes it positive. It is NaN where
        the sign cannot be used.
    noise
        Its standard deviation among clear pixels that lie close together.
    doubt
        The standard deviation of the expected value's own error. Clear pixels nearby reveal that
        error, and so remove the doubt.
    credit
        The log odds for clear sky if there is no departure. It is larger for a sign that more
        clouds show.
    """

    departure: Floats
    noise: Floats | float
    doubt: Floats | float
    credit: Floats | float


@dataclass(frozen=True)
class Pixels:
    """What the mask knows of some pixels.

    Parameters
    ----------
    observed
        The channels, by role.
    clear
        The modelled clear sky in the "window" and "split" channels.
    sun, view
        The cosines of the sun's and the satellite's zenith angles.
    sea, coast
        Where the open sea is, and where a pixel may be either sea or land.
    ground
        The ground's altitude.
    water
        Precipitable water, in centimetres.
    skin_doubt
        The standard deviation of the error in the surface's temperature.
    glint
        The reflectance that the sun's glint would have on water.
    dip
        Kelvins by which the warmest neighbouring pixel is warmer at 11 µm, or NaN.
    dark
        What the 1.38 µm channel reads where it sees nothing.
    """

    observed: Mapping[str, Floats]
    clear: Mapping[str, Floats]
    sun: Floats
    view: Floats
    sea: NDArray[np.bool_]
    coast: NDArray[np.bool_]
    ground: Floats
    water: Floats
    skin_doubt: Floats
    glint: Floats
    dip: Floats
    dark: float

    @cached_property
    def daytime_sun(self) -> Floats:
        """The sun's cosine where reflectances can be used, and NaN elsewhere."""
        return np.where(self.sun > DAYLIGHT, self.sun, _NAN)

    def reflectance(self, role: str) -> Floats:
        """Give a solar channel divided by the sun's cosine; NaN at night, or if it is missing."""
        return np.asarray(self.observed.get(role, _NAN) / self.daytime_sun)

    def by_surface(self, *, sea: Floats | float, land: Floats | float) -> Floats:
        """Choose between a value for the sea and one for land."""
        return np.where(self.sea, np.float32(sea), np.float32(land))


def find_signals(pixels: Pixels) -> dict[str, Signal]:
    """Give every sign that the channels and the time of day allow."""
    roles = pixels.observed.keys()
    signals = {"cold": _cold(pixels), "uneven": _uneven(pixels)}
    if "split" in roles:
        signals["thin"] = _thin(pixels)
    if "phase" in roles:
        signals["ice"] = _ice(pixels)
    if "shortwave" in roles and (pixels.sun < DARKNESS).any():
        signals["droplets"] = _droplets_by_night(pixels)
        signals["translucent"] = _translucent_by_night(pixels)
    if (pixels.sun > DAYLIGHT).any():
        if "red" in roles:
            signals["bright"] = _bright(pixels)
        if "cirrus" in roles:
            signals["high"] = _high(pixels)
    return signals


def _cold(pixels: Pixels) -> Signal:
    """Cloud is colder than the surface at 11 µm. Sunlit land is less even than the sea."""
    departure = pixels.clear["window"] - pixels.observed["window"]
    noise = pixels.by_surface(sea=1.0, land=3.0 + 2.0 * pixels.sun.clip(0))
    # By night the land cools, and cloud can be as warm as it is. But a pixel that is much warmer
    # than expected is the more surely clear.
    credit = pixels.by_surface(sea=3.0, land=1.5 + 1.5 * ramp(pixels.sun, 0, 0.3))
    credit += 2.5 * ramp(-departure, 7.0, 20.0)
    return Signal(departure, noise, pixels.skin_doubt, credit)


def _uneven(pixels: Pixels) -> Signal:
    """Cloud is seldom as even as the sea. Mountains are uneven too."""
    noise = pixels.by_surface(sea=0.7, land=2.0 + pixels.ground.clip(0) / 800)
    dip = np.where(pixels.coast, _NAN, pixels.dip)
    return Signal(dip, noise, doubt=0, credit=pixels.by_surface(sea=1.0, land=0.3))


def _thin(pixels: Pixels) -> Signal:
    """Thin cloud absorbs more at 12 µm than at 11 µm. So does vapour, which is allowed for."""
    expected = _clear_split(pixels)
    departure = pixels.observed["window"] - pixels.observed["split"] - expected
    vapour = abs(expected)
    doubt = 0.2 + 0.3 * vapour + _SNOW_SPLIT * _may_be_unseen_snow(pixels)
    return Signal(departure, 0.3 + 0.1 * vapour, doubt, credit=1.0)


def _may_be_unseen_snow(pixels: Pixels) -> Floats:
    """Give 1 for frozen land where no sunlit channel can speak for clear sky, and 0 for thawed."""
    is_unseen = np.isnan(pixels.reflectance("snow")) & ~pixels.sea
    is_thawed = ramp(pixels.clear["window"], _WARMEST_SNOW - 10, _WARMEST_SNOW)
    return np.asarray(is_unseen * (1 - is_thawed))


def _ice(pixels: Pixels) -> Signal:
    """Ice absorbs less at 8.5 µm than at 11 µm, whereas vapour and sand make 8.5 µm colder."""
    expected = -np.minimum(0.7 + 2.0 * _clear_split(pixels), 2.0)
    departure = pixels.observed["phase"] - pixels.observed["window"] - expected
    return Signal(departure, noise=1.0, doubt=0, credit=0.4)


def _clear_split(pixels: Pixels) -> Floats:
    """Give 11 µm less 12 µm in a clear sky. It grows as the land gets warmer than the air."""
    modelled = pixels.clear["window"] - pixels.clear["split"]
    return np.asarray(modelled + pixels.by_surface(sea=0, land=0.7 * pixels.sun.clip(0) - 0.5))


def _droplets_by_night(pixels: Pixels) -> Signal:
    """Droplets emit poorly at 3.7 µm. So does sand, which is known by its coldness at 8.5 µm."""
    window = pixels.observed["window"]
    sand = 0.7 * np.fmax(window - pixels.observed.get("phase", _NAN) - 1.5, 0) * ~pixels.sea
    departure = -_night_excess(pixels) - sand
    noise = _shortwave_noise(window) + 0.2
    return Signal(departure, noise, doubt=0, credit=0.5)


def _translucent_by_night(pixels: Pixels) -> Signal:
    """Thin or broken cloud lets the warm ground shine through at 3.7 µm, as vapour does."""
    vapour = abs(_clear_split(pixels))
    noise = _shortwave_noise(pixels.observed["window"]) + 0.3 + 0.2 * vapour
    return Signal(_night_excess(pixels) - vapour, noise, doubt=0, credit=0.5)


def _night_excess(pixels: Pixels) -> Floats:
    excess = pixels.observed["shortwave"] - pixels.observed["window"]
    return np.where(pixels.sun < DARKNESS, excess, _NAN)


def _shortwave_noise(kelvins: Floats) -> Floats:
    """Give the noise at 3.7 µm in kelvins, which grows quickly as the scene gets colder."""
    return np.asarray(0.2 + 0.3 * np.exp((250 - kelvins) / 15))


def _bright(pixels: Pixels) -> Signal:
    """Cloud is bright and white. The sea is dark, desert is red, and snow is dark at 3.7 µm."""
    observed = pixels.observed
    slant = 1 / (pixels.daytime_sun * pixels.view)
    haze = _AIR_REFLECTANCE * slant * np.exp(-pixels.ground / SCALE_HEIGHT)
    red = pixels.reflectance("red") - haze
    infrared = pixels.reflectance("snow")
    has_infrared = ~np.isnan(infrared)
    soil = np.where(has_infrared, infrared, np.float32(_USUAL_SOIL))
    warm = ramp(observed["window"], _WARMEST_SNOW, _WARMEST_SNOW + 10.0)
    whiteness = red - _SOIL_COLOUR * soil
    whiteness -= np.minimum(warm * _sand_whiteness(red, soil), whiteness.clip(0))

    # Where there may be snow, whiteness counts only as far as 3.7 µm is bright too.
    shortwave = shortwave_reflectance(observed, pixels.daytime_sun)
    droplets = np.fmin(ramp(shortwave, 0.04, 0.2), ramp(infrared, 0.35, 0.45))
    without_snow = whiteness * droplets
    on_land = np.fmax(np.minimum(whiteness, without_snow), np.minimum(whiteness, warm * whiteness))
    # Mud and sea ice are bright at 0.65 µm, but not at 1.6 µm.
    at_sea = np.where(has_infrared, infrared - haze / 3, red) - pixels.glint

    noise = pixels.by_surface(sea=0.02 + pixels.glint / 2, land=0.025) + haze / 8
    soil_doubt = np.where(has_infrared, np.float32(0.02), np.float32(0.1))
    doubt = pixels.by_surface(sea=0.01 + pixels.glint, land=soil_doubt)
    is_dark = 1 - ramp(whiteness, 0.05, 0.2)
    credit = pixels.by_surface(sea=2.0, land=0.5 + is_dark)
    return Signal(pixels.by_surface(sea=at_sea, land=on_land), noise, doubt, credit)


def _sand_whiteness(red: Floats, infrared: Floats) -> Floats:
    """Give how much brighter than other soil a pixel may be at 0.65 µm, if it looks like sand."""
    colour = red / np.maximum(infrared, _SAND_BRIGHTNESS[0])
    is_sand = ramp(infrared, *_SAND_BRIGHTNESS) * (1 - ramp(colour, *_MAX_SAND_COLOUR))
    return np.asarray(is_sand * (_SAND_COLOUR - _SOIL_COLOUR) * infrared)


def _high(pixels: Pixels) -> Signal:
    """Vapour hides the ground at 1.38 µm, but not high cloud. In dry air the ground shows."""
    sun = pixels.daytime_sun
    path = pixels.water * (1 / sun + 1 / pixels.view)
    albedo = np.fmin(pixels.reflectance("red") + 0.1, 0.4)
    ground = sun * albedo * np.exp(-2.2 * np.sqrt(path))
    departure = pixels.observed["cirrus"] - pixels.dark - ground
    return Signal(departure, 0.002 + ground / 2, doubt=0.002 + ground, credit=0.5)


def shortwave_reflectance(observed: Mapping[str, Floats], daytime_sun: Floats) -> Floats:
    """Give the reflectance at 3.7 µm, by taking away what a body as warm as 11 µm would emit."""
    emitted = planck(observed["window"], _SHORTWAVE)
    radiance = planck(observed.get("shortwave", _NAN), _SHORTWAVE)
    sunlight = SUNLIGHT * daytime_sun
    return np.asarray((radiance - emitted) / np.maximum(sunlight - emitted, sunlight / 3))


def ramp(values: Floats, start: float, end: float) -> Floats:
    """Rise in a straight line from 0 at `start` to 1 at `end`.

    Examples
    --------
    >>> ramp(np.array([0, 15, 30]), 10, 20)
    array([0. , 0.5, 1. ])
    """
    return np.asarray(((values - start) / (end - start)).clip(0, 1))
