"""Each kind of lens as a vector of parameters to fit, with priors on those parameters.

A day's track of the sun cannot fix every parameter: a tilt moves the track almost as a shifted
centre does. The priors decide such cases, and their width becomes part of the stated uncertainty.
Pixels are complex numbers, column + i row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xsky.camera.calibration.pictures import Rim
from xsky.camera.lens import Directional, Fisheye, Handedness, Size
from xsky.core.types import Floats, Pair

# The priors are rules of thumb about how cameras are built and mounted. A sigma is a standard
# deviation.
_LEVELLING_SIGMA = 3  # degrees of a fisheye's tilt, or of a directional camera's roll
_USUAL_BEND = 0.1  # most fisheyes lie between equidistant, 0, and equisolid, 0.25
_BEND_SIGMA = 0.2
_CENTRE_SIGMA = 0.04  # with no rim: the centre's offset, as a fraction of the longer side
_HORIZON_OVER_RIM = 0.99  # most fisheyes end just below the horizon
_LOG_RADIUS_SIGMA_WITH_RIM = 0.01
_LOG_RADIUS_SIGMA_WITHOUT_RIM = 0.5
_USUAL_LOG_WIDTH = -0.5  # a field of view of 62°, with a sigma of 1


def tilt_chi_square(tilt: float) -> float:
    """Give the part of a fisheye's prior chi-square that its tilt, in degrees, accounts for."""
    return (tilt / _LEVELLING_SIGMA) ** 2


def mean_azimuth(azimuth: Floats) -> float:
    """Give the circular mean of angles, from -180° to 180°."""
    return float(np.angle(np.exp(1j * np.radians(azimuth)).sum(), deg=True))


@dataclass(frozen=True)
class FisheyeModel:
    """A fisheye as seven parameters.

    They are the centre's column and row, the log of the radius, north, the tilt to the north and
    to the east, and the bend. Bend is the signed square of `Fisheye.distortion`, doubled where it
    is negative, so that the picture changes evenly with it.
    """

    size: Size
    handedness: Handedness
    rim: Rim | None

    def lens(self, parameters: Floats) -> Fisheye:
        """Build the lens, clipping what the optimiser tries to values that a `Fisheye` accepts."""
        column, row, log_radius, north, tilt_north, tilt_east, bend = parameters.tolist()
        tilt = complex(tilt_north, tilt_east)
        distortion = min(bend**0.5, 0.9) if bend >= 0 else -min((-bend / 2) ** 0.5, 0.6)
        return Fisheye(
            centre=tuple(np.clip([column, row], -1e5, 1e5)),
            radius=float(np.exp(np.clip(log_radius, 1, 11))),
            north=(north + 180) % 360 - 180,
            handedness=self.handedness,
            tilt=min(abs(tilt), 45),
            tilt_azimuth=float(np.angle(tilt, deg=True) % 360),
            distortion=distortion,
        )

    def rough_lens(self, azimuth: Floats, elevation: Floats) -> Fisheye:
        """Give a lens whose picture differs from the true one by a shift, rotation and scale."""
        log_radius = np.log(min(self.size) / 2)
        return self.lens(np.array([0, 0, log_radius, 0, 0, 0, _USUAL_BEND]))

    def first_guess(self, rough: Any, factor: complex, shift: complex) -> Floats:
        """Give the parameters of the lens that moves `rough`'s pixel p to factor * p + shift."""
        log_radius = np.log(abs(factor) * rough.radius)
        north = np.angle(factor, deg=True)
        return np.array([shift.real, shift.imag, log_radius, north, 0, 0, _USUAL_BEND])

    def prior_residuals(self, parameters: Floats) -> Floats:
        """Give how many standard deviations the parameters lie from their usual values."""
        column, row, log_radius, _north, tilt_north, tilt_east, bend = parameters
        if self.rim is None:
            # Assume a circle that is centred in the picture and touches its edges.
            rim = Rim(_middle(self.size), min(self.size) / 2, _CENTRE_SIGMA * max(self.size))
            log_radius_sigma = _LOG_RADIUS_SIGMA_WITHOUT_RIM
        else:
            rim = self.rim
            log_radius_sigma = _LOG_RADIUS_SIGMA_WITH_RIM
        centre_residual = (complex(column, row) - rim.centre) / rim.error
        radius_residual = (log_radius - np.log(_HORIZON_OVER_RIM * rim.radius)) / log_radius_sigma
        residuals = [
            centre_residual.real,
            centre_residual.imag,
            np.arcsinh(radius_residual),  # long tails: some lenses end far from the horizon
            tilt_north / _LEVELLING_SIGMA,
            tilt_east / _LEVELLING_SIGMA,
            (bend - _USUAL_BEND) / _BEND_SIGMA,
        ]
        return np.array(residuals)

    def horizon_pixels(self, lens: Any) -> Pair:
        """Give the columns and rows at which bearings are judged: all round, 2° up."""
        return Fisheye.pixel(lens, azimuth=np.arange(0, 360, 10), elevation=2)


@dataclass(frozen=True)
class DirectionalModel:
    """A directional lens as four parameters: heading, tilt, roll and log width.

    The width is the tangent of half the field of view.
    """

    size: Size

    def lens(self, parameters: Floats) -> Directional:
        """Build the lens, clipping what the optimiser tries to values that the lens accepts."""
        heading, tilt, roll, log_width = parameters.tolist()
        width = np.exp(np.clip(log_width, -5, 3))
        return Directional(
            heading=heading % 360,
            field_of_view=float(2 * np.degrees(np.arctan(width))),
            tilt=float(np.clip(tilt, -90, 90)),
            roll=(roll + 180) % 360 - 180,
        )

    def rough_lens(self, azimuth: Floats, elevation: Floats) -> Directional:
        """Give a usual lens that points at the middle of the sun's track."""
        heading = mean_azimuth(azimuth)
        return self.lens(np.array([heading, np.median(elevation), 0, _USUAL_LOG_WIDTH]))

    def first_guess(self, rough: Any, factor: complex, shift: complex) -> Floats:
        """Give the parameters of the lens that moves `rough`'s pixel p to factor * p + shift."""
        middle = (_middle(self.size) - shift) / factor
        heading, tilt = rough.direction(middle.real, middle.imag, self.size)
        log_width = _USUAL_LOG_WIDTH - np.log(abs(factor))
        return np.array([heading, tilt, 0, log_width])

    def prior_residuals(self, parameters: Floats) -> Floats:
        """Give how many standard deviations the parameters lie from their usual values."""
        _heading, _tilt, roll, log_width = parameters
        return np.array([roll / _LEVELLING_SIGMA, log_width - _USUAL_LOG_WIDTH])

    def horizon_pixels(self, lens: Any) -> Pair:
        """Give the columns and rows at which bearings are judged: the row nearest the horizon."""
        width, height = self.size
        _, horizon_row = lens.pixel(lens.heading, 0, self.size)
        row = np.clip(np.nan_to_num(horizon_row), 0, height)
        columns = np.linspace(0, width, 21)
        return columns, np.full(len(columns), row)


LensModel = FisheyeModel | DirectionalModel


def _middle(size: Size) -> complex:
    """Give the pixel at the middle of a picture."""
    width, height = size
    return complex(width - 1, height - 1) / 2
