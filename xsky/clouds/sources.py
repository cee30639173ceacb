"""Saying where each variable of a clouds dataset came from."""

import xarray as xr

from xsky.clouds.channels import find_roles, wavelengths
from xsky.clouds.composite import WARMEST
from xsky.core.clouds import (
    BASE,
    COVER,
    OPTICAL_DEPTH,
    PRESSURE,
    TEMPERATURE,
    TOP,
    TYPE,
    WATER_PATH,
)

_MASK_ROLES = "red", "cirrus", "snow", "shortwave", "phase", "window", "split"
_THIN_CLOUD_ROLES = "phase", "split", "co2"


def describe_sources(used: xr.Dataset, era5: xr.Dataset | None) -> dict[str, str]:
    """Give each result's ``source`` attribute, from the variables that the retrieval reads."""
    era5 = xr.Dataset() if era5 is None else era5
    roles = find_roles(wavelengths(used))
    air = _air(used, era5)

    def given(name: str) -> list[str]:
        return [used[name].attrs.get("source", "given")] if name in used else []

    def channels(wanted: tuple[str, ...]) -> str:
        return ", ".join(roles[role] for role in wanted if role in roles)

    tops, covers, depths = given(TOP), given(COVER), given(OPTICAL_DEPTH)
    if PRESSURE in used:
        tops.append(f"the top's pressure in {air}")
    if TEMPERATURE in used:
        tops.append(f"the top's temperature against {air}")
    if tops and not covers:
        covers.append("assumed: 1 where there is a top")
    if WATER_PATH in used:
        depths.append("the given water path")

    if "window" in roles:
        tops.append(f"{roles['window']} against {air}")
        covers.append(f"spectral tests of {channels(_MASK_ROLES)} against the clear sky")
        if WARMEST in used:
            covers[-1] += ", from a series of scans"
        thin_cloud_channels = channels(_THIN_CLOUD_ROLES)
        if thin_cloud_channels:
            tops[-1] += f", corrected for thin cloud with {thin_cloud_channels}"
            if "vapour" in roles:
                tops[-1] += f" where {roles['vapour']} allows"
            depths.append("thin cloud's emissivity")
        if "red" in roles:
            depths.append(f"{roles['red']} by day")

    base = "the top less a thickness from its height and water path (NOAA's relation)"
    if not depths:
        base = "assumed: the top less the thickness of a thin cloud at its height"
    if {"t2m", "d2m"} <= era5.keys() or {"air_temperature", "dew_point_temperature"} <= used.keys():
        base += ", tied to the condensation level"
    bases = [*given(BASE), f"ERA5's where it fits, or else {base}" if BASE in era5 else base]
    sources = {TOP: tops, BASE: bases, COVER: covers, OPTICAL_DEPTH: depths}
    described = {name: "; where that has none, ".join(each) for name, each in sources.items()}
    described[TYPE] = "the top's height and the cloud's opacity, after ISCCP"
    return {name: text or "nothing: the scene does not tell" for name, text in described.items()}


def _air(used: xr.Dataset, era5: xr.Dataset) -> str:
    """Say what the air's temperature rests on."""
    profile = "climatology by latitude and season"
    if "t" in era5:
        profile = "ERA5's profile (climatology at hours that it lacks)"
    adjustments = [f"ERA5's {name}" for name in ("t2m", "skt", "tcwv") if name in era5]
    if "air_temperature" in used:
        adjustments.append("the scene's air_temperature")
    return f"{profile}, with {' and '.join(adjustments)}" if adjustments else profile
