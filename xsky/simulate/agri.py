"""What AGRI would see of the simulated sky.

The infrared follows the retrieval's own band model, but through air that departs from climatology,
in several layers and with noise. It tests the software; it is no evidence about the real sky.
"""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from xsky.clouds.atmosphere import WATER_SCALE_HEIGHT, Atmosphere
from xsky.clouds.channels import is_solar
from xsky.clouds.climatology import STEP, temperature_profiles
from xsky.clouds.radiance import SUNLIGHT, beta, brightness_temperature, frozen, radiances
from xsky.clouds.scan import Scan
from xsky.core import cf, terrain
from xsky.core.clouds import ATTRS, GROUND, channel_attrs
from xsky.core.grid import GridLike, grid_dims
from xsky.core.types import Floats, Indices
from xsky.simulate.clouds import Layer, Weather, cloud_field, cloud_layers

_SOLAR = (0.47, 0.65, 0.83, 1.37, 1.61, 2.22, 3.72, 3.72)
WAVELENGTHS = {
    "FY4A": (*_SOLAR, 6.25, 7.1, 8.5, 10.8, 12.0, 13.5),
    "FY4B": (*_SOLAR, 6.25, 6.95, 7.42, 8.5, 10.8, 12.0, 13.22),
}

# The standard deviations of the instrument's noise, in reflectance and in kelvins.
_SOLAR_NOISE = 0.001
_THERMAL_NOISE = 0.2
_CIRRUS_WAVELENGTH = 1.37  # µm, where water vapour hides all but high cloud

# Reflectances of the sea, of land, of deep water cloud and of deep ice cloud: round figures.
_REFLECTANCE = {
    0.47: (0.08, 0.11, 0.92, 0.92),
    0.65: (0.04, 0.11, 0.92, 0.92),
    0.83: (0.02, 0.27, 0.92, 0.92),
    1.37: (0.00, 0.00, 0.75, 0.65),
    1.61: (0.01, 0.22, 0.65, 0.28),
    2.22: (0.01, 0.14, 0.45, 0.25),
    3.72: (0.02, 0.04, 0.17, 0.03),
}


def agri_scene(
    grid: GridLike, times: Any = "2023-07-22 05:00", *, seed: int = 0, longitude: float = 104.7
) -> xr.Dataset:
    """Simulate FY-4A's channels over `cloud_field`'s sky, lazily, as `xsky.open_agri` gives them.

    Examples
    --------
    >>> from xsky.core.grid import Grid
    >>> scene = agri_scene(Grid(west=110, east=120, south=20, north=30, step=0.25))
    >>> len(scene), scene.C12.attrs["wavelength"], bool(190 < scene.C12.min() < 250)
    (14, 10.8, True)
    """
    sky = cloud_field(grid, times, seed=seed)
    dims = grid_dims(sky)
    places = [
        each.transpose(*dims).to_numpy() for each in xr.broadcast(sky.latitude, sky.longitude)
    ]
    shared = delayed(np.array(places, np.float32), pure=True)
    wavelengths = WAVELENGTHS["FY4A"]
    scans = (
        delayed(observe, pure=True)(shared, time, wavelengths, longitude, seed)
        for time in sky["time"].to_numpy()
    )
    shape = (len(wavelengths), *places[0].shape)
    channels = da.stack([da.from_delayed(scan, shape, np.float32) for scan in scans], axis=1)
    under = "time", np.full(sky.sizes["time"], longitude), ATTRS["satellite_longitude"]
    scene = xr.Dataset(coords=sky.coords).assign_coords(satellite_longitude=under)
    for number, wavelength in enumerate(wavelengths):
        attrs = channel_attrs(wavelength, reflectance=is_solar(wavelength))
        scene[f"C{number + 1:02}"] = ("time", *dims), channels[number], attrs
    return cf.describe(
        scene, title="Simulated scans", call=f"agri_scene(seed={seed})", kind="scene"
    )


def air_temperature(weather: Weather, ground: Floats, time: np.datetime64) -> Floats:
    """Give the temperature at 2 m: climatology's, with air masses and a daily cycle on land."""
    profiles = temperature_profiles(weather.north.round(1).ravel(), time)
    at_sea_level = profiles[0].reshape(ground.shape)
    at_3_km = profiles[int(3000 / STEP)].reshape(ground.shape)
    climate = at_sea_level + (at_3_km - at_sea_level) * ground / 3000
    local_hour = weather.hours + weather.east / 15
    daily_cycle = np.where(ground > 0, 4 * np.cos(2 * np.pi * (local_hour - 14) / 24), 0)
    air_masses = 2.5 * weather.noise(20, 3000, smooth=6)
    return np.asarray(climate + air_masses + daily_cycle, np.float32)


class _Cloud(NamedTuple):
    """One layer, at the pixels where it is present."""

    pixels: Indices
    altitude: Floats  # from which it radiates
    kelvins: Floats
    optical_depth: Floats
    cover: Floats


def observe(
    places: Floats, time: np.datetime64, wavelengths: tuple[float, ...], longitude: float, seed: int
) -> Floats:
    """Give each channel at some latitudes and longitudes, which are stacked in `places`.

    `longitude` is the satellite's.
    """
    ground = terrain.surface_altitude(latitude=places[0], longitude=places[1])
    on_earth = np.isfinite(ground)
    north, east = places[:, on_earth]
    ground = ground[on_earth]
    weather = Weather(north, east, time, seed)
    fields = {"latitude": north, "longitude": east, GROUND: ground}
    fields["air_temperature"] = air_temperature(weather, ground, time)
    scan = Scan(fields, channels={}, time=time, satellite=longitude)
    air = scan.atmosphere(slice(None))
    sun = scan.sun().clip(0)
    soil_brightness = 1 + 0.25 * weather.noise(21, 600, wind=0).clip(-2, 3)
    clouds = [_cloud_of(layer, air) for layer in cloud_layers(weather, ground)]

    rng = np.random.default_rng([seed, int(time.astype("M8[s]").astype(np.int64))])
    channels = np.full((len(wavelengths), *on_earth.shape), np.nan, np.float32)
    for channel, wavelength in zip(channels, wavelengths, strict=True):
        if wavelength in _REFLECTANCE:
            reflected = _reflectance(wavelength, clouds, ground, soil_brightness)
        else:
            reflected = np.zeros_like(sun)
        noise = rng.standard_normal(len(sun), np.float32)
        if is_solar(wavelength):
            channel[on_earth] = (reflected * sun + _SOLAR_NOISE * noise).clip(0)
        else:
            emitted = _emission(wavelength, clouds, air)
            radiance = emitted * (1 - reflected) + reflected * sun * SUNLIGHT
            kelvins = brightness_temperature(radiance, wavelength)
            channel[on_earth] = kelvins + _THERMAL_NOISE * noise
    return channels


def _cloud_of(layer: Layer, air: Atmosphere) -> _Cloud:
    pixels = np.flatnonzero(layer.cover)
    top, base, depth, cover = (
        field[pixels].astype(np.float32)
        for field in (layer.top, layer.base, layer.optical_depth, layer.cover)
    )
    # A cloud radiates from about one optical depth below its top.
    altitude = top - (top - base) * np.minimum(0.5, 1 / depth)
    return _Cloud(pixels, altitude, air.temperature_at(altitude, air.column[pixels]), depth, cover)


def _reflectance(
    wavelength: float, clouds: list[_Cloud], ground: Floats, soil_brightness: Floats
) -> Floats:
    """Start from the surface's reflectance, and blend in each cloud's from the lowest up."""
    sea, land, water, ice = _REFLECTANCE[wavelength]
    reflected = np.where(ground == 0, sea, land * soil_brightness)
    for cloud in clouds:
        if_deep = water + (ice - water) * frozen(cloud.kelvins)
        if wavelength == _CIRRUS_WAVELENGTH:
            if_deep *= np.exp(-12 * np.exp(-cloud.altitude / WATER_SCALE_HEIGHT))
        weight = cloud.cover * cloud.optical_depth / (cloud.optical_depth + 7)
        reflected[cloud.pixels] += weight * (if_deep - reflected[cloud.pixels])
    return reflected


def _emission(wavelength: float, clouds: list[_Cloud], air: Atmosphere) -> Floats:
    """Start from the clear sky's radiance, and blend in each cloud's from the lowest up."""
    clear, opaque = radiances(air, wavelength)
    radiance = clear[air.column]
    for cloud in clouds:
        column = air.column[cloud.pixels]
        absorption = (
            cloud.optical_depth / 2 * beta(frozen(cloud.kelvins), wavelength) / air.view[column]
        )
        emissivity = cloud.cover * (1 - np.exp(-absorption))
        if_black = air.value_at(opaque, cloud.altitude, column)
        radiance[cloud.pixels] += emissivity * (if_black - radiance[cloud.pixels])
    return radiance
