"""Knowing an imager's channels by their wavelengths, whatever they are called."""

import xarray as xr

#: The span of central wavelengths, in µm, that can serve in each role; and the best one.
ROLES = {
    "red": (0.55, 0.65, 0.72),
    "cirrus": (1.35, 1.38, 1.40),
    "snow": (1.55, 1.61, 1.70),
    "shortwave": (3.6, 3.75, 4.0),
    "vapour": (6.6, 7.3, 7.6),
    "phase": (8.3, 8.5, 8.8),
    "window": (10.2, 11.0, 11.5),
    "split": (11.8, 12.0, 12.6),
    "co2": (13.1, 13.3, 13.7),
}


def wavelengths(scene: xr.Dataset) -> dict[str, float]:
    """Give each channel's central wavelength in µm, from the shortest."""
    found = {
        str(name): float(data.attrs["wavelength"])
        for name, data in scene.data_vars.items()
        if "wavelength" in data.attrs
    }
    return dict(sorted(found.items(), key=lambda item: item[::-1]))


def is_solar(wavelength: float) -> bool:
    """Say whether a channel measures reflectance, and not temperature."""
    return wavelength < 3


def find_roles(
    channels: dict[str, float], spans: dict[str, tuple[float, float, float]] = ROLES
) -> dict[str, str]:
    """Name the channel for each role that one can fill.

    Of two with one wavelength the later is taken, which on AGRI is the one not meant for fires.

    Examples
    --------
    >>> find_roles({"C07": 3.72, "C08": 3.72, "C13": 10.8})
    {'shortwave': 'C08', 'window': 'C13'}
    """
    roles = {}
    for role, (shortest, best, longest) in spans.items():
        misses = {name: abs(w - best) for name, w in channels.items() if shortest <= w <= longest}
        if misses:
            roles[role] = min(reversed(misses), key=misses.__getitem__)
    return roles
