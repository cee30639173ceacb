"""Telling cirrus from broken low cloud, by how a water-vapour channel changes across a cloud.

Both can look the same from 8 to 13 µm, and both make 11 µm uneven. But near 7 µm the vapour hides
low cloud. So that channel is uneven in step with 11 µm only if the cloud is high. The numbers are
xsky's own round figures.
"""

from typing import NamedTuple, Self

import numpy as np

from xsky.clouds.neighbours import regression_around
from xsky.clouds.radiance import cooling_per_emissivity
from xsky.clouds.scan import Selection
from xsky.clouds.signals import ramp
from xsky.core.types import Floats

_TYPICAL_KELVINS = 260  # taken from temperatures before they are squared, for precision
_EVEN, _UNEVEN = 0.25, 1.0  # K², variances at 11 µm; below the first, the slope is only noise
# A cloud is not as high as proposed if its slope is under the first of these shares of the slope
# that it should have. It may be, if it is over the second.
_TOO_FLAT, _STEEP_ENOUGH = 0.3, 0.45
_MIN_COOLING = 1.0  # K, to divide by


class VapourTexture(NamedTuple):
    """How the vapour channel and the window vary around some pixels."""

    kelvins: Floats  # in the vapour channel
    variance: Floats  # of the window
    covariance: Floats  # of the two
    wavelength: float

    @classmethod
    def of(cls, window: Floats, vapour: Floats, wavelength: float, where: Selection) -> Self:
        """Measure it in two pictures, and keep some of their pixels."""
        moments = regression_around(window - _TYPICAL_KELVINS, vapour - _TYPICAL_KELVINS)
        kelvins, variance, covariance = (each.reshape(-1)[where] for each in (vapour, *moments))
        return cls(kelvins, variance, covariance, wavelength)

    def at(self, chosen: Selection) -> Self:
        """Give some of the pixels."""
        return self._replace(
            kelvins=self.kelvins[chosen],
            variance=self.variance[chosen],
            covariance=self.covariance[chosen],
        )

    def denies(self, cloud: Floats, window: Floats, window_wavelength: float) -> Floats:
        """Give how surely, from 0 to 1, the pixels hold no thin cloud as cold as `cloud`."""
        vapour_cooling = cooling_per_emissivity(self.kelvins, cloud, self.wavelength)
        window_cooling = cooling_per_emissivity(window, cloud, window_wavelength)
        expected = vapour_cooling.clip(_MIN_COOLING) / window_cooling.clip(_MIN_COOLING)
        slope = self.covariance / np.maximum(self.variance, _EVEN)
        is_flat = 1 - ramp(slope / expected, _TOO_FLAT, _STEEP_ENOUGH)
        return np.asarray(np.fmax(is_flat * ramp(self.variance, _EVEN, _UNEVEN), 0))  # 0 for NaN
