"""The cloud mask: the signs of cloud, weighed together against the scan's own clear sky."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xsky.clouds import clear_sky
from xsky.clouds.clear_sky import Cells, Reference
from xsky.clouds.scan import Selection, batches
from xsky.clouds.signals import Pixels, Signal, find_signals, ramp
from xsky.core.types import Floats, Indices

_MAX_EVIDENCE = 6.0  # log odds; no one sign is surer than this
_SAMPLE_SIZE = 60_000  # pixels, from which the clear sky is measured
_PASSES = 2  # each finds the clear pixels again, against the reference of the one before
# A pixel's weight in the reference rises from 0 to 1 between these shares of the greatest log odds
# of clear sky that its signals could give.
_MAYBE_CLEAR, _SURELY_CLEAR = 0.3, 0.8
# The signals whose clear sky is measured, and how many times its doubt each may move towards cloud.
_MAX_CORRECTIONS = {"cold": 3.0, "thin": 0.8, "bright": 3.0, "high": 2.0}
# The signals of cloud that may be neither cold nor bright.
_VEIL_SIGNALS = "thin", "ice", "high", "droplets", "translucent"

# Reflectances that mark a surface by day.
_MAX_WATER_RED, _MAX_WATER_INFRARED = 0.2, 0.08
_MIN_SNOW_RATIO = 1.0  # of 0.65 µm to 1.6 µm


class Mask(NamedTuple):
    """The mask's findings at each pixel."""

    log_odds: Floats  # of cloud
    clear_temperature: Floats  # at 11 µm
    high_departure: Floats  # the 1.38 µm reflectance over the clear sky's, or NaN
    bright_departure: Floats  # the same for sunlight that any cloud reflects
    veil_odds: Floats  # the log odds from those of `_VEIL_SIGNALS` that favour cloud


def find_mask(
    pixels_at: Callable[[Selection], Pixels], column: Indices, cells: Cells | None
) -> Mask:
    """Weigh the signs of cloud at every pixel.

    Parameters
    ----------
    pixels_at
        Gives some of the pixels.
    column, cells
        Each pixel's column of air, and the cell of each column. Without cells, as for a few
        sites, the modelled clear sky is used as it is.
    """
    count = len(column)
    references: dict[str, Reference] = {}
    if cells is not None:
        sample = slice(None, None, max(count // _SAMPLE_SIZE, 1) | 1)
        references = _measure_clear_sky(pixels_at(sample), column[sample], cells)

    mask = Mask(*np.full((len(Mask._fields), count), np.nan, np.float32))
    for batch in batches(count):
        pixels = pixels_at(batch)
        signals = find_signals(pixels)
        if cells is not None:
            signals = _corrected(signals, references, cells.slots(column[batch], _surface(pixels)))
        evidence = {name: _evidence(signal) for name, signal in signals.items()}
        mask.log_odds[batch] = sum(evidence.values())
        mask.clear_temperature[batch] = pixels.observed["window"] + signals["cold"].departure
        if "high" in signals:
            mask.high_departure[batch] = signals["high"].departure
        if "bright" in signals:
            mask.bright_departure[batch] = signals["bright"].departure
        veil_evidence = [evidence[name] for name in _VEIL_SIGNALS if name in evidence]
        mask.veil_odds[batch] = sum(np.maximum(each, 0) for each in veil_evidence)
    return mask


def _measure_clear_sky(pixels: Pixels, column: Indices, cells: Cells) -> dict[str, Reference]:
    signals = find_signals(pixels)
    slots = cells.slots(column, _surface(pixels))
    references: dict[str, Reference] = {}
    for _ in range(_PASSES):
        corrected = _corrected(signals, references, slots)
        log_odds = np.sum([_evidence(signal) for signal in corrected.values()], axis=0)
        most = np.sum([_credit(signal) for signal in signals.values()], axis=0)
        clear = ramp(-log_odds / most, _MAYBE_CLEAR, _SURELY_CLEAR)
        references = {
            name: cells.reference(signals[name].departure, clear, slots)
            for name in _MAX_CORRECTIONS
            if name in signals
        }
    return references


def _corrected(
    signals: dict[str, Signal], references: dict[str, Reference], slots: Indices
) -> dict[str, Signal]:
    """Measure the signals from the scan's own clear sky, in place of the model's."""
    corrected = dict(signals)
    for name in signals.keys() & references.keys():
        signal = signals[name]
        mean, variance, doubt_left = (values.take(slots) for values in references[name])
        # A veil of thin cloud can pass for clear sky, so the model has the last word.
        mean = np.minimum(mean, _MAX_CORRECTIONS[name] * signal.doubt)
        corrected[name] = signal._replace(
            departure=signal.departure - mean,
            noise=np.sqrt(np.maximum(signal.noise**2, variance)),
            doubt=signal.doubt * np.sqrt(doubt_left),
        )
    return corrected


def _evidence(signal: Signal) -> Floats:
    """Give the log odds of cloud, which are 0 where the signal cannot be used.

    If cloud made every departure as likely, they would grow with the square of the departure. But
    thin and small clouds are common, so small departures count too.
    """
    deviations = np.maximum(signal.departure, 0)
    deviations /= (signal.noise**2 + signal.doubt**2) ** 0.5
    evidence = deviations * (0.6 + 0.4 * deviations)
    evidence -= signal.credit
    np.minimum(evidence, _MAX_EVIDENCE, out=evidence)
    evidence[np.isnan(evidence)] = 0
    return evidence


def _credit(signal: Signal) -> Floats:
    return np.where(np.isnan(signal.departure), np.float32(0), signal.credit)


def _surface(pixels: Pixels) -> Indices:
    """Give each pixel's kind of surface. By day, lakes and snow are known by their colour."""
    surface = np.where(pixels.sea, clear_sky.WATER, clear_sky.LAND)
    surface[pixels.coast] = clear_sky.COAST
    if {"red", "snow"} <= pixels.observed.keys():
        red, infrared = pixels.reflectance("red"), pixels.reflectance("snow")
        surface[(red > _MIN_SNOW_RATIO * infrared) & ~pixels.sea] = clear_sky.SNOW
        surface[(red < _MAX_WATER_RED) & (infrared < _MAX_WATER_INFRARED)] = clear_sky.WATER
    return surface
