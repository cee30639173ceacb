"""What an infrared channel sees of a column of air, by a grey-band model.

Each band has one optical depth for the well-mixed gases and one for water vapour. These, and the
beta ratios, are our own round figures: they have not been checked against a line-by-line model.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.clouds.atmosphere import Atmosphere
from xsky.core.types import Floats

_SECOND_CONSTANT = 14_387.77  # hc/k, in µm K
# Cloud is taken to turn from water to ice over this range, a rule of thumb.
_FREEZING_STARTS = 263  # K
_FREEZING_RANGE = 20  # K

#: The radiance at 3.75 µm of a white surface under an overhead sun, in `planck`'s units:
#: 11.2 W/m²/µm, the mean of ASTM G173's extraterrestrial spectrum from 3.55 to 3.95 µm.
SUNLIGHT = 2.2e-5


class _Absorption(NamedTuple):
    """How strongly air and cloud absorb at one wavelength."""

    dry_depth: float  # the optical depth of the well-mixed gases above sea level
    water_lines: float  # optical depth per cm of precipitable water
    water_continuum: float  # optical depth per cm squared
    water_beta: float  # a water cloud's absorption, divided by that at 11 µm
    ice_beta: float  # the same for an ice cloud


# Each row is a wavelength in µm, and then the fields of `_Absorption`.
_BANDS = np.array(
    [
        (3.75, 0.060, 0.035, 0.000, 0.55, 0.70),
        (6.25, 0.000, 140.0, 0.000, 1.00, 1.00),
        (7.10, 0.300, 14.00, 0.000, 1.00, 1.00),
        (7.35, 0.300, 6.000, 0.000, 1.00, 1.00),
        (8.50, 0.090, 0.145, 0.000, 0.95, 0.85),
        (10.8, 0.015, 0.050, 0.022, 1.00, 1.00),
        (11.2, 0.010, 0.050, 0.024, 1.00, 1.00),
        (12.0, 0.015, 0.105, 0.029, 1.25, 1.10),
        (12.3, 0.015, 0.120, 0.031, 1.25, 1.10),
        (13.3, 0.850, 0.200, 0.035, 1.35, 1.15),
        (13.5, 1.900, 0.200, 0.035, 1.35, 1.15),
    ]
)


def planck(kelvins: NDArray[Any], wavelength: float) -> Floats:
    """Give a black body's radiance, in units that differ with the wavelength.

    Examples
    --------
    >>> brightness_temperature(planck(np.array(250.0), 10.8), 10.8).round(3)
    np.float64(250.0)
    """
    return np.asarray(1 / (np.exp(_SECOND_CONSTANT / wavelength / kelvins) - 1))


def brightness_temperature(radiance: Floats, wavelength: float) -> Floats:
    """Invert `planck`."""
    return np.asarray(_SECOND_CONSTANT / wavelength / np.log(1 + 1 / radiance))


def cooling_per_emissivity(seen: Floats, cloud: Floats, wavelength: float) -> Floats:
    """Give the kelvins by which a thin cloud cools a scene, for each unit of its emissivity.

    This uses Wien's approximation to `planck`.

    Examples
    --------
    A cloud at 220 K with an emissivity of 0.01 cools a scene of 280 K by 0.43 K:

    >>> float(cooling_per_emissivity(np.array(280.0), np.array(220.0), 10.8).round())
    43.0
    """
    scale = _SECOND_CONSTANT / wavelength
    return np.asarray(seen**2 / scale * (1 - np.exp(scale / seen - scale / cloud)))


def frozen(kelvins: Floats) -> Floats:
    """Give the share of a cloud that is ice: none at 263 K, and all at 243 K."""
    return np.asarray(((_FREEZING_STARTS - kelvins) / _FREEZING_RANGE).clip(0, 1))


def beta(ice_fraction: Floats, wavelength: float) -> Floats:
    """Give a cloud's beta ratio: its absorption at `wavelength`, divided by that at 11 µm."""
    band = _absorption(wavelength)
    return np.asarray(band.water_beta + (band.ice_beta - band.water_beta) * ice_fraction)


def radiances(air: Atmosphere, wavelength: float) -> tuple[Floats, Floats]:
    """Give the radiance that leaves each column: clear, and with a black cloud at each level."""
    band = _absorption(wavelength)
    water = air.water_above
    water_depth = water * (band.water_lines + band.water_continuum * water) / air.view
    transmittance = np.exp(-band.dry_depth * air.dry_path - water_depth)  # from each level to space
    emitted = planck(air.temperature, wavelength)

    # Moving a black cloud down one level adds the change in its emission, times the
    # transmittance of the air above it.
    opaque = emitted.copy()
    for level in reversed(range(len(emitted) - 1)):
        mean_transmittance = (transmittance[level] + transmittance[level + 1]) / 2
        change = emitted[level] - emitted[level + 1]
        opaque[level] = opaque[level + 1] + mean_transmittance * change
    clear = opaque[0] + transmittance[0] * (planck(air.skin, wavelength) - emitted[0])
    return clear, opaque


@lru_cache(maxsize=64)
def _absorption(wavelength: float) -> _Absorption:
    """Interpolate the table of bands."""
    values = [float(np.interp(wavelength, _BANDS[:, 0], column)) for column in _BANDS.T[1:]]
    return _Absorption(*values)
