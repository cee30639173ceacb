"""From a mask to the cloudy fraction of each pixel."""

from typing import NamedTuple

import numpy as np

from xsky.clouds.neighbours import highest_around, lowest_around, mean_around
from xsky.core.types import Floats

_NEIGHBOURS_WEIGHT = 0.5  # of the mean log odds of the 3 x 3 pixels, beside a pixel's own
_MAX_LOG_ODDS = 12.0  # so that one thick cloud does not outweigh all its clear neighbours
# The faintest overcast is a water cloud 750 m up, with an optical depth of 2.
_MIN_OVERCAST_CONTRAST = 5.0  # K
_MIN_OVERCAST_BRIGHTNESS = 0.2
_SURE_VEIL = 3.0  # log odds, which are 95%
_MIN_FRACTION = 0.1


class Signs(NamedTuple):
    """What shows how much of each pixel is cloudy.

    Parameters
    ----------
    contrast
        The kelvins by which it is colder than the clear sky.
    brightness
        The reflectance by which it is brighter, or NaN.
    veil
        The log odds of cloud that need show in neither: cirrus, and fog by night.
    """

    contrast: Floats
    brightness: Floats
    veil: Floats


def with_neighbours(log_odds: Floats, coarseness: float) -> Floats:
    """Let each pixel's neighbours weigh in, since clouds are wider than the instrument's noise.

    They weigh less as `Scan.coarseness` grows, because they are then further away.
    """
    log_odds = np.minimum(log_odds, _MAX_LOG_ODDS)
    weight = _NEIGHBOURS_WEIGHT / coarseness
    return np.asarray((1 - weight) * log_odds + weight * mean_around(log_odds))


def cloudy_fraction(log_odds: Floats, signs: Signs) -> Floats:
    """Give the share of each pixel that cloud covers.

    A cloudy pixel is a mixture of clear sky and overcast, in the proportion that gives its
    temperature or its brightness, whichever is more. A veil is faint in both, yet fills the pixel.

    Parameters
    ----------
    log_odds
        Of cloud; NaN where there is no data.
    signs
        Of the same shape.

    Examples
    --------
    Clear sky, small cumulus, stratus and thin cirrus:

    >>> signs = Signs(*np.float32([[0, 1, 9, 1], [0, 0.08, 0.5, 0], [0, 0, 0, 6]]))
    >>> cloudy_fraction(np.float32([-4, 2, 9, 5]), signs).round(2)
    array([0. , 0.4, 1. , 1. ], dtype=float32)
    """
    fraction = _mixture(signs, _MIN_OVERCAST_CONTRAST).clip(_MIN_FRACTION, 1)
    return np.asarray(fraction * (log_odds > 0))


def cloudy_fraction_of_picture(log_odds: Floats, signs: Signs) -> Floats:
    """Give `cloudy_fraction`, and refine it where a cloudy pixel has a clear neighbour.

    There, overcast is as cold as the cloud further in. And the share is at most the area on the
    cloudy side of the edge, if the log odds change evenly across it.

    Examples
    --------
    The edge of a cold cloud, and of a veil:

    >>> log_odds, zeros = np.float32([[-4, 1, 6, 6]]), np.zeros((1, 4), np.float32)
    >>> cloudy_fraction_of_picture(log_odds, Signs(np.float32([[0, 5, 20, 20]]), zeros, zeros))
    array([[0.  , 0.25, 1.  , 1.  ]], dtype=float32)
    >>> cloudy_fraction_of_picture(log_odds, Signs(zeros, zeros, zeros + 6))
    array([[0. , 0.6, 1. , 1. ]], dtype=float32)
    """
    clearest = lowest_around(log_odds)
    is_inside = clearest > 0
    edge = np.nonzero((log_odds > 0) & ~is_inside)

    # The edge is where the log odds are zero. If that is at a pixel's centre, half is cloudy.
    change = highest_around(log_odds)[edge] - clearest[edge]
    by_area = 0.5 + log_odds[edge] / change

    inner_contrast = mean_around(np.where(is_inside, signs.contrast, np.float32("nan")))[edge]
    overcast_contrast = np.fmax(inner_contrast, _MIN_OVERCAST_CONTRAST)
    by_mixture = _mixture(Signs(*(sign[edge] for sign in signs)), overcast_contrast)

    fraction = cloudy_fraction(log_odds, signs)
    fraction[edge] = np.minimum(by_area, by_mixture).clip(_MIN_FRACTION, 1)
    return fraction


def _mixture(signs: Signs, overcast_contrast: Floats | float) -> Floats:
    opaque = np.fmax(
        signs.contrast / overcast_contrast, signs.brightness / _MIN_OVERCAST_BRIGHTNESS
    )
    return np.asarray(np.fmax(opaque, signs.veil / _SURE_VEIL))
