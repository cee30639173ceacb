"""The air above each pixel, from ERA5 where it is given and from climatology where it is not."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyorbital.astronomy import cos_zen

from xsky.clouds import climatology
from xsky.core.geostationary import direction_to_satellite
from xsky.core.sampling import Sampler
from xsky.core.terrain import is_sea
from xsky.core.types import Floats, Indices

#: The number of levels in a column, from the ground to the tropopause.
LEVELS = 14
GRAVITY = 9.80665  # m/s²
DRY_AIR_CONSTANT = 287.05  # J/kg/K
SEA_LEVEL_PRESSURE = 1013.25  # hPa, in the standard atmosphere
LAPSE_RATE = 0.0065  # K/m, as in the standard atmosphere
SCALE_HEIGHT = 7600.0  # m, over which pressure falls by a factor of e
_TROPOPAUSE_LAPSE = 0.002  # K/m, by the WMO's definition
_TROPOPAUSE_LAYER = 2000  # m, over which that definition averages the lapse rate

# Pixels share a column if they are equal after rounding to these steps.
_POSITION_STEP = 0.25  # degrees, as in ERA5
_GROUND_STEP = 100.0  # m
_AIR_TEMPERATURE_STEP = 0.5  # K

# The rest are xsky's own assumptions.
_ANOMALY_DEPTH = 3000.0  # m, over which a departure from climatology fades
_SURFACE_LAYER_DEPTH = 300  # m, the same for a departure from ERA5's profile
_LAND_COOLING = 2.0  # K, by which land is colder than the air at night
_LAND_HEATING = 10.0  # K, by which an overhead sun warms it
_LOWEST_TROPOPAUSE = 7000  # m
_MIN_COLUMN_DEPTH = 2000  # m, from the ground to the tropopause
_OVERSHOOT_LAPSE = 0.008  # K/m, in a cloud that rises above the tropopause
_MAX_OVERSHOOT = 2000.0  # m
_DEFAULT_VIEW = 0.75  # the cosine of the satellite's zenith angle, where that is unknown
_RELATIVE_HUMIDITY = 0.65
#: Metres over which water vapour thins by a factor of e.
WATER_SCALE_HEIGHT = 2100.0
#: The cosine of the satellite's zenith angle, below which the Earth cannot be treated as flat.
MIN_VIEW = 0.15
#: The share of the interpolation weight that must be on known ERA5 values: half, less rounding.
MIN_KNOWN_SHARE = 0.49

Fields = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Atmosphere:
    """Columns of air. Pixels share one if they are close together and at a similar altitude.

    Parameters
    ----------
    column
        The number of each pixel's column. The other arrays have one value for each column.
    latitude, longitude
        Where each column stands.
    ground, tropopause
        Altitudes, between which `LEVELS` levels are evenly spaced.
    temperature
        At each level (the first axis).
    skin
        The temperature of the surface itself.
    skin_from
        What `skin` is derived from: "skin" or "air" temperatures, or "climatology".
    water
        Precipitable water, in centimetres.
    view
        The cosine of the satellite's zenith angle.
    lowest_base
        ERA5's cloud base, or NaN.
    condensation_height
        Metres above the ground at which rising air forms cloud, or NaN.
    """

    column: NDArray[np.intp]
    latitude: Floats
    longitude: Floats
    ground: Floats
    tropopause: Floats
    temperature: Floats
    skin: Floats
    skin_from: str
    water: Floats
    view: Floats
    lowest_base: Floats
    condensation_height: Floats

    @classmethod
    def over(cls, pixels: Fields, time: np.datetime64, satellite: float, era5: Fields) -> Self:
        """Build the columns of some pixels, whose positions and ground must all be known."""
        steps = {
            "latitude": _POSITION_STEP,
            "longitude": _POSITION_STEP,
            "surface_altitude": _GROUND_STEP,
        }
        if "air_temperature" in pixels:
            steps["air_temperature"] = _AIR_TEMPERATURE_STEP
        column, rounded = _group_pixels(pixels, steps)
        latitude = rounded["latitude"]
        longitude = rounded["longitude"]
        ground = rounded["surface_altitude"]
        reanalysis = _sample_era5(era5, latitude, longitude)
        has_profile = "t" in reanalysis

        profile = climatology.temperature_profiles(latitude, time)
        if has_profile:
            profile = _merge_profiles(profile, reanalysis["t"], reanalysis["altitude"])
        free_air = interpolate_levels(profile, ground / climatology.STEP)

        # ERA5's ground is smoother than the pixels', so its temperatures are moved to ours.
        era5_ground = reanalysis.get("surface_altitude", ground)
        altitude_correction = LAPSE_RATE * np.nan_to_num(era5_ground - ground)
        era5_air = reanalysis.get("t2m", np.nan) + altitude_correction
        era5_skin = reanalysis.get("skt", np.nan) + altitude_correction
        measured_air = rounded.get("air_temperature", era5_air)
        unmeasured = np.isnan(measured_air)

        # Land changes the temperature of the air above it. The sea changes only the surface's.
        sea = is_sea(latitude=latitude, longitude=longitude) & (ground == 0)
        contrast = climatology.surface_contrast(latitude, time, sea)
        if has_profile:
            contrast = np.zeros_like(contrast)
        air = np.where(unmeasured, free_air + np.where(sea, 0, contrast), measured_air)
        sun = cos_zen(time, longitude, latitude).clip(0).astype(np.float32)
        sea_offset = np.where(unmeasured, contrast, 0)
        land_offset = _LAND_HEATING * sun - _LAND_COOLING
        estimated_skin = air + np.where(sea, sea_offset, land_offset)

        tropopause = np.maximum(_tropopause(profile), ground + _MIN_COLUMN_DEPTH)
        altitudes = _level_altitudes(ground, tropopause)
        temperature = interpolate_levels(profile, altitudes / climatology.STEP)
        # Join the profile to the air at the ground.
        depth = _SURFACE_LAYER_DEPTH if has_profile else _ANOMALY_DEPTH
        temperature += (air - free_air) * np.exp((ground - altitudes) / depth)

        if "skt" in reanalysis:
            skin_from = "skin"
        elif has_profile or "t2m" in reanalysis or "air_temperature" in rounded:
            skin_from = "air"
        else:
            skin_from = "climatology"

        view = direction_to_satellite(
            latitude=latitude, longitude=longitude, satellite_longitude=satellite
        ).up
        era5_water = reanalysis.get("tcwv", np.nan) / 10  # from kg/m² to cm
        return cls(
            column=column,
            latitude=latitude,
            longitude=longitude,
            ground=ground,
            tropopause=tropopause,
            temperature=temperature,
            skin=np.where(np.isnan(era5_skin), estimated_skin, era5_skin),
            skin_from=skin_from,
            water=np.where(np.isnan(era5_water), typical_water(air), era5_water),
            view=np.nan_to_num(view, nan=_DEFAULT_VIEW).clip(MIN_VIEW, 1).astype(np.float32),
            lowest_base=reanalysis.get("cloud_base_altitude", np.full_like(ground, np.nan)),
            condensation_height=condensation_height(
                reanalysis.get("t2m", np.full_like(ground, np.nan)), reanalysis.get("d2m", np.nan)
            ),
        )

    @property
    def altitudes(self) -> Floats:
        """The altitude of each level of each column."""
        return _level_altitudes(self.ground, self.tropopause)

    @cached_property
    def water_above(self) -> Floats:
        """The centimetres of precipitable water above each level."""
        return np.asarray(self.water * np.exp((self.ground - self.altitudes) / WATER_SCALE_HEIGHT))

    @cached_property
    def dry_path(self) -> Floats:
        """The optical depth of the well-mixed gases above each level, towards the satellite.

        It is 1 for a vertical path from sea level. Their lines are saturated, so it grows more
        slowly than the slant path.
        """
        return np.asarray(np.exp(-1.5 * self.altitudes / SCALE_HEIGHT) / self.view**0.6)

    def altitude_of(self, kelvins: Floats, column: NDArray[np.intp]) -> Floats:
        """Find where the air first gets as cold as `kelvins`, going up.

        A cloud that is colder than the tropopause is taken to have risen above it.
        """
        profile = self.temperature.take(column, axis=1)
        overshoot = (profile.min(axis=0) - kelvins) / _OVERSHOOT_LAPSE
        reached = self.altitude_at(level_of(kelvins, profile), column)
        return np.asarray(reached + overshoot.clip(0, _MAX_OVERSHOOT))

    def altitude_of_pressure(self, hectopascals: Floats, column: NDArray[np.intp]) -> Floats:
        """Convert pressures by the hypsometric equation, from a standard pressure at sea level."""
        scale_height = self.temperature * np.float32(DRY_AIR_CONSTANT / GRAVITY)
        steps = np.diff(self.altitudes, axis=0, prepend=0) / scale_height
        steps[1:] *= 2 * scale_height[1:] / (scale_height[1:] + scale_height[:-1])  # layer means
        log_pressure = (np.log(SEA_LEVEL_PRESSURE) - steps.cumsum(axis=0)).take(column, axis=1)
        wanted = np.log(hectopascals)
        above_tropopause = (log_pressure[-1] - wanted).clip(0) * scale_height[-1, column]
        altitude = self.altitude_at(level_of(wanted, log_pressure), column)
        return np.asarray(altitude + above_tropopause)

    def altitude_at(self, level: Floats, column: NDArray[np.intp]) -> Floats:
        """Convert fractional levels to altitudes."""
        spacing = (self.tropopause - self.ground) / (LEVELS - 1)
        return self.ground[column] + level * spacing[column]

    def temperature_at(self, altitude: Floats, column: NDArray[np.intp]) -> Floats:
        """Give the air's temperature, which is constant above the tropopause."""
        return self.value_at(self.temperature, altitude, column)

    def value_at(self, levels: Floats, altitude: Floats, column: NDArray[np.intp]) -> Floats:
        """Interpolate anything that is known at each level of each column."""
        share = (altitude - self.ground[column]) / (self.tropopause - self.ground)[column]
        return interpolate_levels(levels, share * (LEVELS - 1), column)


def level_of(values: Floats, profile: Floats) -> Floats:
    """Give the fractional level at which each column of `profile` first falls to its value.

    Examples
    --------
    >>> level_of(np.array([275, 300, 200]), np.array([[280] * 3, [270] * 3, [260] * 3]))
    array([0.5, 0. , 2. ], dtype=float32)
    """
    column_count = len(values)
    lower_level = np.zeros(column_count, np.uint8)
    still_above = np.ones(column_count, bool)
    for row in profile[1:-1]:
        still_above &= row > values
        lower_level += still_above
    flat_index = lower_level.astype(np.intp) * column_count + np.arange(column_count)
    lower = profile.take(flat_index)
    upper = profile.take(flat_index + column_count)
    fraction = (lower - values) / np.maximum(lower - upper, 1e-9)
    return np.asarray(lower_level + fraction.clip(0, 1), np.float32)


def condensation_height(air: Floats, dew_point: Floats | float) -> Floats:
    """Give the lifting condensation level, in metres above the ground.

    Rising air cools by 9.8 K/km and its dew point by about 1.8 K/km, so they meet after 125 m for
    each kelvin between them.

    Examples
    --------
    >>> float(condensation_height(np.array(293.0), 285.0))
    1000.0
    """
    return np.asarray(125 * (air - dew_point).clip(0))


def typical_water(air: Floats) -> Floats:
    """Give the centimetres of water in a column that is 65% saturated, thinning over 2.1 km.

    Examples
    --------
    The U.S. Standard Atmosphere holds 1.4 cm:

    >>> float(typical_water(np.array(288.0)).round(1))
    1.7
    """
    saturation_pascals = 611.2 * np.exp(17.67 * (air - 273.15) / (air - 29.65))  # Bolton (1980)
    gas_constant = 461.5  # of water vapour, in J/kg/K
    density = _RELATIVE_HUMIDITY * saturation_pascals / (gas_constant * air)
    return np.asarray(density * WATER_SCALE_HEIGHT / 10)  # from kg/m² to cm


def _group_pixels(pixels: Fields, steps: dict[str, float]) -> tuple[Indices, dict[str, Floats]]:
    """Group the pixels whose fields are equal after rounding to `steps`.

    Returns each pixel's group number, and each group's rounded fields.
    """
    rounded = {name: np.rint(pixels[name] / np.float32(step)) for name, step in steps.items()}
    # Pack the fields into one integer, 13 bits each. NaN becomes a value that no field takes.
    key = np.zeros(len(pixels["latitude"]), np.int64)
    for values in rounded.values():
        key *= 2**13
        key += np.fmax(values, -4000).astype(np.int16)
    # Pixels in a row often share a key, so only the first of each run is looked up.
    starts_run = np.ones(len(key), bool)
    starts_run[1:] = key[1:] != key[:-1]
    run_starts = np.flatnonzero(starts_run)
    run_group, distinct = pd.factorize(key[run_starts])
    group = np.repeat(run_group, np.diff(run_starts, append=len(key)))
    member = np.empty(len(distinct), np.intp)  # one pixel of each group
    member[run_group] = run_starts
    return group, {name: np.float32(step) * rounded[name][member] for name, step in steps.items()}


def _sample_era5(era5: Fields, latitude: Floats, longitude: Floats) -> dict[str, Floats]:
    """Interpolate ERA5's fields to some places, leaving out fields and levels with no data."""
    if not era5:
        return {}
    rows, columns = era5["latitude"], era5["longitude"]
    centre = columns.mean()
    wrapped = centre + (longitude - centre + 180) % 360 - 180
    # Rounding to a quarter degree may have carried a column just past ERA5's edge.
    sampler = Sampler(
        rows,
        columns,
        latitude=latitude.clip(rows[0], rows[-1]),
        longitude=wrapped.clip(columns[0], columns[-1]),
    )
    # Files of different hours or levels are padded with NaN when they are joined.
    fields = {
        name: field for name, field in era5.items() if field.ndim == 2 and not np.isnan(field).all()
    }
    if "t" in era5:
        has_data = ~np.isnan(era5["t"] + era5["altitude"]).all(axis=(1, 2))
        if has_data.any():
            fields["t"] = era5["t"][has_data]
            fields["altitude"] = era5["altitude"][has_data]
    return {name: sampler(field, share=MIN_KNOWN_SHARE) for name, field in fields.items()}


def _merge_profiles(profile: Floats, kelvins: Floats, altitude: Floats) -> Floats:
    """Adjust a climatological profile to match ERA5's levels, which rise along the first axis.

    Beyond the lowest and highest of them, the departure from climatology fades.
    """
    departure = np.nan_to_num(kelvins - interpolate_levels(profile, altitude / climatology.STEP))
    merged = profile.copy()
    for row, height in zip(merged, climatology.ALTITUDES, strict=True):
        if len(altitude) > 1:
            # level_of searches a falling profile, so the altitudes are negated.
            level = level_of(np.full_like(row, -height), -altitude)
        else:
            level = np.zeros_like(row)
        distance_outside = np.maximum(altitude[0] - height, height - altitude[-1]).clip(0)
        fading = np.exp(-np.nan_to_num(distance_outside) / _ANOMALY_DEPTH)
        row += interpolate_levels(departure, level) * fading
    return merged


def _tropopause(profile: Floats) -> Floats:
    """Find where, above 7 km, cooling over the next 2 km first falls under the WMO's limit."""
    first = int(_LOWEST_TROPOPAUSE / climatology.STEP)
    span = int(_TROPOPAUSE_LAYER / climatology.STEP)
    lapse = (profile[first:-span] - profile[first + span :]) / _TROPOPAUSE_LAYER
    level = level_of(np.full(profile.shape[1], _TROPOPAUSE_LAPSE, np.float32), lapse)
    # The mean over 2 km reaches the limit about this many metres below the tropopause itself.
    offset = 500
    return np.asarray(_LOWEST_TROPOPAUSE + level * np.float32(climatology.STEP) + offset)


def _level_altitudes(ground: Floats, tropopause: Floats) -> Floats:
    fractions = np.linspace(0, 1, LEVELS, dtype=np.float32)[:, None]
    return ground + fractions * (tropopause - ground)


def interpolate_levels(profile: Floats, level: Floats, column: Indices | None = None) -> Floats:
    """Interpolate (level, column) values at fractional levels; by default, in every column."""
    level_count, column_count = profile.shape
    if column is None:
        column = np.arange(column_count)
    level = np.fmin(np.fmax(level, 0), level_count - 1)  # NaN becomes 0
    lower_level = np.floor(level)
    flat_index = lower_level.astype(np.intp) * column_count + column
    lower = profile.take(flat_index)
    upper = profile.take(flat_index + column_count, mode="clip")
    return np.asarray(lower + (level - lower_level) * (upper - lower), np.float32)
