"""Cloud top from the window channel, raised where other channels show the cloud to be thin.

An opaque cloud lies where the air is as cold as it looks. A thin one, higher up, can look the same
at 11 µm, but not at 8.5, 12 and 13.3 µm too. So each higher level is tried, with the emissivity
that reproduces the window, and is weighed by how well it reproduces the rest. This joins the split-
window method to CO2 slicing. The errors, depths and prior below are our own assumptions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from xsky.clouds.atmosphere import LEVELS, Atmosphere, interpolate_levels, level_of
from xsky.clouds.radiance import beta, frozen, planck, radiances
from xsky.clouds.scan import select
from xsky.clouds.signals import Pixels, ramp, shortwave_reflectance
from xsky.clouds.vapour import VapourTexture
from xsky.core.types import Floats, Indices


class ChannelError(NamedTuple):
    """The assumed error, in kelvins, of a channel's modelled difference from the window."""

    opaque: float  # for an opaque cloud
    clear: float  # added in proportion to how much of the clear sky shows through


#: The channels that can show a cloud to be thin, by role.
ERRORS = {
    "split": ChannelError(opaque=0.7, clear=0.7),
    "phase": ChannelError(opaque=1.0, clear=1.4),
    "co2": ChannelError(opaque=2.0, clear=2.0),
}

# What rules out thin, high cloud. Signals are reflectances at 1.38 µm, over the clear sky's.
_MIN_CIRRUS_SIGNAL = 0.003
_THICK_CIRRUS_SIGNAL = 0.02
_DROPLET_EXCESS = -1.0  # K, of 3.7 µm over 11 µm by night
_DROPLET_REFLECTANCE = 0.08  # at 3.7 µm
_THICK_REFLECTANCE = 0.4  # at 0.65 µm
_COLDEST_DROPLETS = 240  # K

_LOWEST_THIN_LEVEL = 2  # the first level at which a thin cloud is tried
_DROPLET_SCATTERING = -1.5  # K at 8.5 µm, where a thick water cloud scatters and so is not black
_MIN_CLEAR_RATIO = 1.03  # the clear sky is at least this many times as bright as a cloudy pixel
_CO2_SURFACE_SHARE = 0.3  # the share of a correction to the clear sky that shows at 13.3 µm

# Ice cloud radiates from below its top: thin ice from its middle, and thick ice from one optical
# depth down.
_THIN_ICE_DEPTH = 1200.0  # m
_THICK_ICE_DEPTH = 500.0  # m

# The prior for thin cloud is a Gaussian in temperature, with a peak of 1 and a floor.
_CIRRUS_BELOW_TROPOPAUSE = 15.0  # K warmer than the tropopause, at the peak
_CIRRUS_SPREAD = 15.0  # K
_MIN_PRIOR = 0.15

# A top starts to move from the opaque one to the thin one at some probability. Channels that tell
# nothing give about 0.5. That is enough for cloud that is cold, or that shows at 1.38 µm. But warm
# cloud is mostly low, and the infrared alone must clearly favour thin cloud before it is raised.
_MIN_PROBABILITY, _MIN_PROBABILITY_IF_WARM = 0.15, 0.65
_PROBABILITY_RANGE = 0.3  # the top has moved all the way at this much more
_COLD_CLOUD, _WARM_CLOUD = 265.0, 280.0  # K at 11 µm
_COLDEST_LOW_CLOUD = 255.0  # K at 11 µm
_CIRRUS_OVER_LOW_CLOUD = 0.02, 0.04  # signals at 1.38 µm, from possible to certain

_MIN_EXPONENT = -80  # keeps likelihoods within the range of float32


@dataclass(frozen=True)
class Band:
    """One channel's radiances in each column: clear, and with a black cloud at each level."""

    wavelength: float
    clear: Floats
    opaque: Floats

    @classmethod
    def of(cls, air: Atmosphere, wavelength: float) -> Self:
        """Model one channel's radiances in the columns of `air`."""
        return cls(wavelength, *radiances(air, wavelength))


def cirrus_signal(departure: Floats, dark: float, has_clear_sky: bool) -> Floats:
    """Give the signal at 1.38 µm, or NaN where its absence shows nothing.

    `dark` is the darkest reading, which was taken for the channel's offset. If the scene has no
    clear sky, it may be a veil of cirrus instead.
    """
    if has_clear_sky or dark < _MIN_CIRRUS_SIGNAL:
        return departure
    return np.where(departure < _MIN_CIRRUS_SIGNAL, np.float32("nan"), departure)


def _may_be_thin(pixels: Pixels, high: Floats) -> NDArray[np.bool_]:
    """Mark cloud that could be thin and high. `high` is its signal at 1.38 µm, or NaN.

    Warm, broken cloud looks like cirrus in the infrared. But cirrus shows at 1.38 µm by day, and
    droplets with no ice above them show at 3.7 µm.
    """
    observed, sun = pixels.observed, pixels.sun
    window = observed["window"]
    droplets = (sun < 0) & (observed.get("shortwave", window) - window < _DROPLET_EXCESS)
    if "red" in observed:
        is_bright = observed["red"] > _THICK_REFLECTANCE * sun
        reflects = shortwave_reflectance(observed, pixels.daytime_sun) > _DROPLET_REFLECTANCE
        droplets |= is_bright & reflects & ~(high > _THICK_CIRRUS_SIGNAL)
    return np.asarray(~(droplets & (window > _COLDEST_DROPLETS)) & ~(high < _MIN_CIRRUS_SIGNAL))


def cloud_top(
    pixels: Pixels,
    bands: Mapping[str, Band],
    air: Atmosphere,
    column: Indices,
    *,
    high: Floats,
    texture: VapourTexture | None,
    clear_temperature: Floats,
) -> tuple[Floats, Floats]:
    """Give cloudy pixels' tops, and their emissivities at 11 µm: 1 if opaque, NaN if unknown.

    Parameters
    ----------
    pixels, bands
        The pixels, and the modelled radiances by each channel's role.
    air, column
        The atmosphere, and each pixel's column in it.
    high
        The `cirrus_signal`.
    texture
        Of the vapour channel, if the scan is a picture with one.
    clear_temperature
        The clear sky at 11 µm, as the mask measured it.
    """
    observed, window = pixels.observed, bands["window"]
    window_kelvins = observed["window"]
    radiance = planck(window_kelvins, window.wavelength)
    black_radiance = window.opaque.take(column, axis=1)

    opaque_level = level_of(radiance, black_radiance)
    opaque_top = air.altitude_at(opaque_level, column)
    overshoots = opaque_level >= LEVELS - 1
    if overshoots.any():
        opaque_top[overshoots] = air.altitude_of(window_kelvins[overshoots], column[overshoots])
    ice_fraction = frozen(window_kelvins)
    opaque_top += np.where(overshoots, 0, _THICK_ICE_DEPTH * ice_fraction)

    if not ERRORS.keys() & observed.keys():
        return opaque_top, np.full_like(opaque_top, np.nan)

    top, emissivity = opaque_top, np.ones_like(opaque_top)
    tried = np.flatnonzero(_may_be_thin(pixels, high))
    probability, thin_top, thin_emissivity = _thin_cloud(
        select(observed, tried),
        bands,
        air,
        column[tried],
        opaque_level[tried],
        clear_temperature[tried],
    )
    warm = np.isnan(high[tried]) * ramp(window_kelvins[tried], _COLD_CLOUD, _WARM_CLOUD)
    least = _MIN_PROBABILITY + warm * (_MIN_PROBABILITY_IF_WARM - _MIN_PROBABILITY)
    weight = ramp(probability - least, 0, _PROBABILITY_RANGE)
    if texture is not None:
        seen = window_kelvins[tried]
        cloud_kelvins = air.temperature_at(thin_top - _THIN_ICE_DEPTH, column[tried])
        denial = texture.at(tried).denies(cloud_kelvins, seen, window.wavelength)
        # Cirrus over broken low cloud is flat too. It is cold, or bright at 1.38 µm.
        denial *= ramp(seen, _COLDEST_LOW_CLOUD, _COLD_CLOUD)
        denial *= 1 - ramp(np.fmax(high[tried], 0), *_CIRRUS_OVER_LOW_CLOUD)
        weight *= 1 - denial
    top[tried] += weight * (thin_top - top[tried]).clip(0)
    emissivity[tried] += weight * (thin_emissivity - 1)
    return top, emissivity


def _thin_cloud(
    observed: Mapping[str, Floats],
    bands: Mapping[str, Band],
    air: Atmosphere,
    column: Indices,
    opaque_level: Floats,
    clear_temperature: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Give the probability that a cloud is thin, and its top and emissivity if it is."""
    window = bands["window"]
    radiance = planck(observed["window"], window.wavelength)
    ice_fraction = frozen(observed["window"])
    kelvins = air.temperature[_LOWEST_THIN_LEVEL:].take(column, axis=1)
    level_ice_fraction = frozen(kelvins)

    # At each level, find the transmittance with which a thin cloud would match the window.
    black_radiance = window.opaque[_LOWEST_THIN_LEVEL:].take(column, axis=1)
    clear = np.maximum(
        planck(clear_temperature, window.wavelength), radiance * np.float32(_MIN_CLEAR_RATIO)
    )
    clear_correction = clear / window.clear[column] - 1
    possible = black_radiance < radiance
    transmittance = (radiance - black_radiance) / np.maximum(clear - black_radiance, 1e-9)
    transmittance = transmittance.clip(1e-3, 0.999)
    log_transmittance = np.log(transmittance)

    # Sum the other channels' squared errors: for the opaque cloud, and for each thin one.
    opaque_misfit = np.zeros_like(radiance)
    thin_misfit = np.zeros_like(transmittance)
    for role in filter(observed.__contains__, ERRORS):
        band, error = bands[role], ERRORS[role]
        measured = planck(observed[role], band.wavelength)
        # Both are 0 where the channel is missing.
        to_kelvins = np.fmax(1 / (planck(observed[role] + 1, band.wavelength) - measured), 0)
        measured = np.fmax(measured, 0)

        opaque_radiance = interpolate_levels(band.opaque, opaque_level, column)
        opaque_residual = (opaque_radiance - measured) * to_kelvins
        if role == "phase":
            scattering = _DROPLET_SCATTERING * (1 - ice_fraction)
            opaque_residual += np.where(to_kelvins > 0, scattering, 0)
        opaque_misfit += (opaque_residual / error.opaque) ** 2

        surface_share = _CO2_SURFACE_SHARE if role == "co2" else 1
        band_clear = band.clear[column] * (1 + clear_correction * surface_share)
        band_black = band.opaque[_LOWEST_THIN_LEVEL:].take(column, axis=1)
        # The model is black + transmittance**beta * (clear - black). It is in place, for speed.
        residual = beta(level_ice_fraction, band.wavelength)
        residual *= log_transmittance
        np.exp(residual, out=residual)
        residual *= band_clear - band_black
        residual += band_black
        residual -= measured
        residual *= to_kelvins
        residual /= error.opaque + error.clear * transmittance
        thin_misfit += np.square(residual, out=residual)

    probability, weights = _weigh_levels(kelvins, possible, thin_misfit, opaque_misfit)
    levels = np.arange(_LOWEST_THIN_LEVEL, LEVELS, dtype=np.float32)[:, None]
    thin_top = air.altitude_at((weights * levels).sum(axis=0), column)
    thin_top += _THIN_ICE_DEPTH * frozen((weights * kelvins).sum(axis=0))
    emissivity = 1 - (weights * transmittance).sum(axis=0)
    return probability, thin_top, emissivity


def _weigh_levels(
    kelvins: Floats, possible: NDArray[np.bool_], thin_misfit: Floats, opaque_misfit: Floats
) -> tuple[Floats, Floats]:
    """Give the probability that a cloud is thin, and each level's probability if it is.

    Before the channels are seen, a cloud is as likely to be thin as opaque.
    """
    deviation = (kelvins - kelvins[-1] - _CIRRUS_BELOW_TROPOPAUSE) / _CIRRUS_SPREAD
    prior = np.maximum(np.exp(-(deviation**2) / 2), _MIN_PRIOR)

    # Likelihoods are relative to the best fit's, so that they do not underflow.
    best_thin_misfit = np.where(possible, thin_misfit, np.inf).min(axis=0)
    best_misfit = np.minimum(best_thin_misfit, opaque_misfit)
    thin_likelihood = np.exp((best_misfit - thin_misfit).clip(_MIN_EXPONENT, 0) / 2)
    opaque_likelihood = np.exp((best_misfit - opaque_misfit).clip(_MIN_EXPONENT) / 2)

    weights = prior * possible * thin_likelihood
    total = weights.sum(axis=0)
    thin_odds = total / prior.sum(axis=0)
    weights /= np.maximum(total, 1e-30)
    return thin_odds / (thin_odds + opaque_likelihood), weights
