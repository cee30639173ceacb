"""Identifying an imager's channels by their wavelengths, whatever they are called."""

from typing import NamedTuple

import xarray as xr

from xsky.core.scenes import MAX_SOLAR_WAVELENGTH


class WavelengthRange(NamedTuple):
    """The central wavelengths, in µm, of the channels that can serve one purpose."""

    shortest: float
    best: float
    longest: float


#: The roles that channels have in the retrieval. "window" is the thermal infrared window, and
#: "split" is its partner in the split-window method. "phase" tells ice from water, and
#: "vapour" sees no cloud below the middle troposphere.
ROLES = {
    "red": WavelengthRange(0.55, 0.65, 0.72),
    "cirrus": WavelengthRange(1.35, 1.38, 1.40),
    "snow": WavelengthRange(1.55, 1.61, 1.70),
    "shortwave": WavelengthRange(3.6, 3.75, 4.0),
    "vapour": WavelengthRange(6.9, 7.35, 7.5),
    "phase": WavelengthRange(8.3, 8.5, 8.8),
    "window": WavelengthRange(10.2, 11.0, 11.5),
    "split": WavelengthRange(11.8, 12.0, 12.6),
    "co2": WavelengthRange(13.1, 13.3, 13.7),
}


def wavelengths(scene: xr.Dataset) -> dict[str, float]:
    """Give each channel's central wavelength in µm, in order of wavelength and then of name."""
    channels = [
        (float(data.attrs["wavelength"]), str(name))
        for name, data in scene.data_vars.items()
        if "wavelength" in data.attrs
    ]
    return {name: wavelength for wavelength, name in sorted(channels)}


def is_solar(wavelength: float) -> bool:
    """Say whether a channel measures reflectance, and not temperature."""
    return wavelength < MAX_SOLAR_WAVELENGTH


def find_roles(
    channels: dict[str, float], ranges: dict[str, WavelengthRange] = ROLES
) -> dict[str, str]:
    """Name the channel for each role that one can fill.

    Of two with one wavelength the later is taken, which on AGRI is the one not meant for fires.

    Examples
    --------
    >>> find_roles({"C07": 3.72, "C08": 3.72, "C13": 10.8})
    {'shortwave': 'C08', 'window': 'C13'}
    """
    roles = {}
    for role, allowed in ranges.items():
        distances = {
            name: abs(wavelength - allowed.best)
            for name, wavelength in channels.items()
            if allowed.shortest <= wavelength <= allowed.longest
        }
        if distances:
            roles[role] = min(reversed(distances), key=lambda name: distances[name])
    return roles
