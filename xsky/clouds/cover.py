"""Cloud cover from spectral tests, after MODIS's mask (Ackerman et al. 1998) and APOLLO.

Each test rises from 0 to 1 across its threshold, and the most confident one is the cover.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from xsky.core.sampling import Floats

#: The cosine of the sun's zenith angle above which reflectances are used (80 degrees).
DAYLIGHT = 0.17
#: And below which sunlight no longer reaches 3.7 µm.
DARKNESS = 0.0

# How far under the expected clear sky the window must be, at sea and on land, in kelvins: some
# two standard deviations of what the surface's temperature is known to.
_COLD = {"skin": (4.0, 7.0), "air": (5.0, 8.0), "climatology": (9.0, 16.0)}
_LEAST = 0.1  # less cover than this is noise


def cloud_cover(
    seen: Mapping[str, Floats],
    clear: Mapping[str, Floats],
    *,
    sun: Floats,
    sea: NDArray[np.bool_],
    ground: Floats,
    skin_from: str,
) -> Floats:
    """Give the cover, from 0 to 1.

    Parameters
    ----------
    seen, clear
        The channels by role, and the infrared ones as a clear sky would leave them.
    sun
        The cosine of the sun's zenith angle.
    sea, ground
        Where the sea is, and the ground's altitude.
    skin_from
        What `clear` rests on.
    """
    cover = np.zeros_like(seen["window"])
    at_sea, on_land = np.float32(_COLD[skin_from])
    tests = *_infrared(seen, clear, np.where(sea, at_sea, on_land)), *_night(seen, sun, sea)
    for test in *tests, *_day(seen, sun, sea, ground):
        np.fmax(cover, test, out=cover)  # a channel that is missing tests nothing
    return np.asarray(cover * (cover >= _LEAST))


def _infrared(
    seen: Mapping[str, Floats], clear: Mapping[str, Floats], margin: Floats
) -> Iterator[Floats]:
    window = seen["window"]
    yield _above((clear["window"] - window) / margin, 1, 0.25)
    if "split" in seen:
        # Thin ice absorbs more at 12 µm. So does vapour, the more so over hot ground.
        warmth = np.maximum(window - clear["window"], 0)
        usual = np.maximum(clear["window"] - clear["split"], 0) * (1 + 0.05 * warmth)
        yield _above(window - seen["split"] - 1.3 * usual - 0.04 * warmth, 1.0, 0.4)
    if "phase" in seen:
        yield _above(seen["phase"] - window, 0.5, 0.5)  # ice absorbs less at 8.5 µm
    if "vapour" in seen:
        yield _above(-seen["vapour"], -228, 3)  # colder than any clear sky


def _night(seen: Mapping[str, Floats], sun: Floats, sea: NDArray[np.bool_]) -> Iterator[Floats]:
    if "shortwave" not in seen or not (night := sun < DARKNESS).any():
        return
    # Below 240 K the channel's noise is several kelvins.
    excess, usable = seen["shortwave"] - seen["window"], night & (seen["window"] > 240)
    # Droplets emit poorly at 3.7 µm, as does sand to a lesser degree.
    yield usable * _above(-excess - ~sea, 1.5, 0.5)
    yield usable * _above(excess, 4.0, 1.0)  # warm ground shines through thin cloud


def _day(
    seen: Mapping[str, Floats], sun: Floats, sea: NDArray[np.bool_], ground: Floats
) -> Iterator[Floats]:
    if not (day := sun > DAYLIGHT).any():
        return
    window, height = seen["window"], np.maximum(sun, DAYLIGHT)
    if "red" in seen:
        red = seen["red"] / height
        # The air itself brightens as the sun sinks.
        bright = _above(red - 0.02 / height - np.float32(0.14) * ~sea, 0.16, 0.05)
        if "snow" in seen:  # snow is as bright as cloud, but dark at 1.6 µm
            bright *= ~((seen["snow"] < 0.43 * seen["red"]) & (window < 277))
        # Desert and the sun's glint are bright too, but warmer than any cloud.
        yield day * bright * _above(-window, -293, 3)
    if "cirrus" in seen:
        # Vapour hides the ground at 1.38 µm, unless that is high. The test allows for an offset.
        yield day * (ground < 2000) * _above(seen["cirrus"] - 0.03 * sun, 0.04, 0.01)


def _above(values: Floats, threshold: float, width: float) -> Floats:
    """Rise from 0 to 1 within `width` on either side of `threshold`."""
    return np.asarray(((values - (threshold - width)) / (2 * width)).clip(0, 1))
