"""A cloud's optical depth and water path."""

import numpy as np

from xsky.clouds.radiance import frozen
from xsky.clouds.signals import Pixels, ramp
from xsky.core.types import Floats

# These are xsky's own round figures.
_SEA_ALBEDO, _LAND_ALBEDO = 0.06, 0.15
_WATER_ASYMMETRY, _ICE_ASYMMETRY = 0.85, 0.77
_DROPLET_RADIUS, _CRYSTAL_RADIUS = 10.0, 25.0  # µm
_ICE_DENSITY = 0.917
_MAX_REFLECTANCE = 0.92  # a brighter cloud cannot be told from an endless one
_MIN_SUN = 0.25  # the cosine below which shadows and lit sides spoil the reflectance
_FREEZING = 273.0  # K; colder ground may be bright with snow
# The infrared's optical depth gives way to that from the reflectance between these emissivities.
_THIN, _OPAQUE = 0.7, 0.95


def optical_depth(pixels: Pixels, emissivity: Floats, clear_temperature: Floats) -> Floats:
    """Give cloudy pixels' optical depth at 0.65 µm; NaN for an opaque cloud by night.

    A thin cloud's is twice its absorption at 11 µm. A thick one's is from its reflectance R, by the
    two-stream approximation R = s / (s + 2), where s = √3 (1 - g) τ for the asymmetry factor g.
    """
    reflectance = np.minimum(pixels.reflectance("red"), _MAX_REFLECTANCE)
    albedo = pixels.by_surface(sea=_SEA_ALBEDO, land=_LAND_ALBEDO)
    # Take away the light that has been to the surface and back.
    own = ((reflectance - albedo) / (1 + albedo * (reflectance - 2))).clip(0.01)
    ice = frozen(pixels.observed["window"])
    asymmetry = _WATER_ASYMMETRY + (_ICE_ASYMMETRY - _WATER_ASYMMETRY) * ice
    reflecting = 2 * own / (1 - own) / (3**0.5 * (1 - asymmetry))
    reflecting[(pixels.sun < _MIN_SUN) | (clear_temperature < _FREEZING)] = np.nan

    absorbing = -2 * pixels.view * np.log(1 - np.minimum(emissivity, _OPAQUE))
    opacity = np.fmin(ramp(emissivity, _THIN, _OPAQUE), 1)  # 1 if it is unknown
    blended = np.where(opacity < 1, absorbing + opacity * (reflecting - absorbing), reflecting)
    return np.asarray(np.where(np.isnan(blended) & (opacity < 1), absorbing, blended))


def water_path(depth: Floats, top_temperature: Floats) -> Floats:
    """Give kg/m² as 2/3 of the optical depth, times the particles' radius and density.

    Examples
    --------
    >>> float(water_path(np.array(15.0), np.array(280.0)).round(3))
    0.1
    """
    ice = frozen(top_temperature)
    size = _DROPLET_RADIUS + (_CRYSTAL_RADIUS * _ICE_DENSITY - _DROPLET_RADIUS) * ice
    return np.asarray(2 / 3 * depth * size / 1000)
