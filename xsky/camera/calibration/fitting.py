"""Fitting a lens to bright discs, of which only some are the sun.

A consensus search (RANSAC) first picks the discs that move as the sun does. Reweighted least
squares then refines the lens. A disc's "miss" is its angle from the sun, in degrees.

Each disc has a standard error that is expected from how it looks. The fit scales all of these by
one factor, to suit the misses.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from xsky.camera.calibration.models import LensModel
from xsky.camera.lens import Directional, Fisheye
from xsky.core.angles import turn
from xsky.core.sphere import unit_vectors
from xsky.core.types import Floats, Indices

# These values are rules of thumb. recipes/calibration_study.py measures their accuracy.
#: The smallest number of frames that must show the sun.
MIN_SUN_FRAMES = 5
_FEW_FRAMES = 7
_TRIAL_COUNT = 1500  # pairs of discs that the consensus search tries
_MIN_PAIR_SEPARATION = 3  # degrees that the sun must have moved between a pair's two frames
_MIN_SCALE, _MAX_SCALE = 0.3, 12  # the size of the true picture over that of the rough lens
_REWEIGHTING_ROUNDS = 6
_INITIAL_NOISE = 0.5  # degrees that are added to each error, until the lens has been refined
_ROUGH_LENS_ERROR = 1.0  # degrees by which the consensus search's lens may be out
_OUTLIER_COST = 10  # in that search, the most that a frame can cost; a sharp disc 3° away costs 9
_BASE_ERROR = 0.15  # degrees expected even of a sharp disc, since no lens follows its model exactly
_MIN_NOISE = 0.05  # degrees; the middle of the sun's glare is never known better
_EXPECTATION_WEIGHT = 4  # the expected errors count as much as this many measured values
_VAGUE_ERROR = 0.5  # degrees; what is expected beyond this may be the same in every frame
_CAUCHY_SIGMAS = 2.5  # the miss, in standard errors, at which a disc's weight is halved
_INLIER_SIGMAS = 3.5  # the largest miss, in standard errors, of a disc that is the sun
_MIN_INLIER_LIMIT = 0.3  # degrees; a smaller miss is accepted however low the noise
_MAX_INLIER_LIMIT = 2.5  # degrees; a larger miss is rejected, unless the disc is vague
_MAX_VAGUE_INLIER_LIMIT = 8.0  # degrees
_MAX_CHI_SQUARE_PER_DISC = 9  # three standard errors
_CORRELATION_RADIUS = 2.0  # degrees within which discs share errors, from dirt and thin cloud
_UNMODELLED_ERROR = 0.1  # degrees, for the lens's flaws and a clock that is half a minute out

_RAYLEIGH_MEDIAN = 1.177  # sqrt(2 ln 2): the median length of a 2D error whose sigma is 1
_DERIVATIVE_STEP = 1e-4


@dataclass(frozen=True)
class Discs:
    """A table of bright discs, each of which may be the sun."""

    #: The number of the disc's frame. A frame may have several discs.
    frame: NDArray[np.int64]
    #: The disc's middle, as column + i row.
    pixel: NDArray[np.complex128]
    #: The standard error that is expected of `pixel` along each axis, in pixels.
    error: Floats
    #: The sun's true direction at the time of that frame, in degrees.
    azimuth: Floats
    elevation: Floats

    def __getitem__(self, rows: Any) -> "Discs":
        return Discs(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def sun(self) -> Floats:
        """The sun's unit vectors."""
        return unit_vectors(latitude=self.elevation, longitude=self.azimuth)

    def miss_vectors(self, model: LensModel, parameters: Floats) -> Floats:
        """Give the vectors from the sun to where a lens says that the discs are, in degrees."""
        lens = model.lens(parameters)
        azimuth, elevation = lens.direction(self.pixel.real, self.pixel.imag, model.size)
        return np.degrees(unit_vectors(latitude=elevation, longitude=azimuth) - self.sun)

    def weights(self) -> Floats:
        """Weigh the discs so that each short stretch of the sun's track counts once in all."""
        is_neighbour = self.sun @ self.sun.T > np.cos(np.radians(_CORRELATION_RADIUS))
        return np.asarray(1 / is_neighbour.sum(axis=1))

    def best_in_each_frame(self, miss: Floats, sigma: Floats) -> Indices:
        """Give the index of each frame's likeliest disc. A sharp one beats a vague one near it."""
        order = np.argsort(_cost(miss, sigma), kind="stable")
        _, first_of_frame = np.unique(self.frame[order], return_index=True)
        return order[first_of_frame]


@dataclass(frozen=True)
class Fit:
    """A lens, and how well it explains the discs. Angles are degrees."""

    model: LensModel
    lens: Directional | Fisheye
    #: Which discs were taken for the sun.
    used: NDArray[np.bool_]
    #: The angle between each disc and the sun.
    miss: Floats
    #: The standard error of each disc's direction, along each axis.
    sigma: Floats
    #: `sigma` over the errors that were expected from how the discs look.
    error_factor: float
    #: The standard error of bearings along the horizon.
    uncertainty: float
    #: How unusual the lens is: the sum of the squares of its prior residuals.
    prior_chi_square: float

    @property
    def noise(self) -> float:
        """The usual standard error of the discs that were used."""
        return float(np.median(self.sigma[self.used]))

    def chi_square(self, discs: Discs, sigma: Floats) -> float:
        """Give a score by which to compare fits; lower is better. An outlier's part is capped."""
        squares = np.minimum((self.miss / sigma) ** 2, _MAX_CHI_SQUARE_PER_DISC)
        best = discs.best_in_each_frame(self.miss, sigma)
        return float(squares[best] @ discs[best].weights()) + self.prior_chi_square


class _Consensus(NamedTuple):
    """A first guess at the lens, and the discs that agree with it."""

    parameters: Floats
    miss: Floats
    pixels_per_degree: float


def fit_lens(model: LensModel, discs: Discs) -> Fit | None:
    """Fit `model` to the largest set of discs that move as the sun does, if there is one."""
    consensus = _find_consensus(model, discs)
    if consensus is None:
        return None
    parameters = consensus.parameters
    expected = np.hypot(discs.error / consensus.pixels_per_degree, _BASE_ERROR)
    sigma = np.hypot(expected, _INITIAL_NOISE)
    max_limit = np.clip(_INLIER_SIGMAS * expected, _MAX_INLIER_LIMIT, _MAX_VAGUE_INLIER_LIMIT)
    used = _select_inliers(discs, consensus.miss, np.hypot(expected, _ROUGH_LENS_ERROR), max_limit)
    has_few_frames = len(np.unique(discs.frame)) <= _FEW_FRAMES
    miss = np.zeros(len(used))
    for _ in range(_REWEIGHTING_ROUNDS):
        if used.sum() < MIN_SUN_FRAMES:
            return None
        inliers = discs[used]
        vague_error = np.maximum(expected[used] - _VAGUE_ERROR, 0)
        # Cauchy weights lessen the effect of discs that are far from the sun.
        weights = inliers.weights() / (1 + (miss[used] / (_CAUCHY_SIGMAS * sigma[used])) ** 2)
        scale = (np.sqrt(weights) / sigma[used])[:, None]
        result = least_squares(
            _residuals,
            parameters,
            args=(model, inliers, scale),
            x_scale="jac",
            max_nfev=30,
            ftol=1e-5,
        )
        parameters = result.x
        miss = np.linalg.norm(discs.miss_vectors(model, parameters), axis=1)
        factor = _error_factor(miss[used] / expected[used], _fitted_count(result.jac, inliers))
        sigma = np.maximum(factor * expected, _MIN_NOISE)
        limit = np.clip(_INLIER_SIGMAS * sigma, _MIN_INLIER_LIMIT, max_limit)
        used = _select_inliers(discs, miss, sigma, limit)
        if used.sum() < MIN_SUN_FRAMES and has_few_frames:  # too few to show which is an outlier
            used = _select_inliers(discs, miss, sigma, max_limit)
    if used.sum() < MIN_SUN_FRAMES:
        return None

    covariance = _covariance(result.jac, inliers, shared_error=vague_error[:, None] * scale)
    jackknife = _jackknife_covariance(result.jac, result.fun, inliers)
    bearing_error = max(_bearing_error(model, parameters, one) for one in (covariance, jackknife))
    return Fit(
        model=model,
        lens=model.lens(parameters),
        used=used,
        miss=miss,
        sigma=sigma,
        error_factor=factor,
        uncertainty=float(np.hypot(bearing_error, _UNMODELLED_ERROR)),
        prior_chi_square=float(np.sum(model.prior_residuals(parameters) ** 2)),
    )


def _residuals(parameters: Floats, model: LensModel, discs: Discs, scale: Floats) -> Floats:
    """Give what least squares makes small: the scaled misses, and then the priors."""
    misses = discs.miss_vectors(model, parameters) * scale
    return np.append(misses, model.prior_residuals(parameters))


def _fitted_count(jacobian: Floats, discs: Discs) -> float:
    """Count the parameters that the discs decide. The priors decide the rest."""
    of_discs = jacobian[: discs.sun.size]
    covariance = np.linalg.pinv(jacobian.T @ jacobian, hermitian=True)
    return float(np.trace(covariance @ of_discs.T @ of_discs))


def _error_factor(relative_miss: Floats, parameter_count: float) -> float:
    """Estimate how much larger the errors are than expected, from misses over expected errors.

    A few discs can lie close to the track by luck, so the estimate is drawn towards 1.
    """
    value_count = 2 * len(relative_miss)
    freedom = value_count - parameter_count
    # The lens was fitted to these discs, so their misses are smaller than their true errors.
    variance = (np.median(relative_miss) / _RAYLEIGH_MEDIAN) ** 2 * value_count / freedom
    return float(np.sqrt(np.average([variance, 1], weights=[freedom, _EXPECTATION_WEIGHT])))


def _covariance(jacobian: Floats, discs: Discs, shared_error: Floats) -> Floats:
    """Give the parameters' covariance, allowing for errors that many frames do not average out.

    An aureole is brighter towards the horizon, and one sheet of cloud may lie beside the sun for
    hours. So all discs may be moved together, up or sideways, each by its scaled `shared_error`.
    """
    covariance = np.linalg.pinv(jacobian.T @ jacobian, hermitian=True)
    up = unit_vectors(latitude=discs.elevation + 90, longitude=discs.azimuth)
    response = covariance @ jacobian[: up.size].T  # of the parameters, to a change in the misses
    for direction in up, np.cross(up, discs.sun):
        shift = response @ (direction * shared_error).ravel()
        covariance = covariance + np.outer(shift, shift)
    return np.asarray(covariance)


def _jackknife_covariance(jacobian: Floats, residuals: Floats, discs: Discs) -> Floats:
    """Give the parameters' covariance, from how far they would move without each disc in turn.

    Among a few frames, one lit cloud that passes for the sun can pull the lens to itself. Its miss
    is then small, so only leaving it out shows the harm.
    """
    curvature = jacobian.T @ jacobian
    shifts = []
    for rows in np.arange(discs.sun.size).reshape(discs.sun.shape):
        own = jacobian[rows]
        without_disc = np.linalg.pinv(curvature - own.T @ own, hermitian=True)
        shifts.append(without_disc @ own.T @ residuals[rows])
    return np.asarray((len(shifts) - 1) * np.cov(shifts, rowvar=False, bias=True))


def _find_consensus(model: LensModel, discs: Discs) -> _Consensus | None:
    """Try random pairs of discs as the sun, and keep the lens that the others agree with best.

    Each pair fixes the complex `factor` (rotation and scale) and `shift` that move the sun's
    pixels in a rough lens onto the two discs.
    """
    if len(discs.pixel) < MIN_SUN_FRAMES:
        return None
    rough = model.rough_lens(discs.azimuth, discs.elevation)
    column, row = rough.pixel(discs.azimuth, discs.elevation, model.size)
    expected = column + 1j * row

    first, second = np.random.default_rng(0).integers(len(expected), size=(2, _TRIAL_COUNT))
    separation = np.degrees(np.linalg.norm(discs.sun[first] - discs.sun[second], axis=1))
    far_enough = separation > _MIN_PAIR_SEPARATION
    first, second = first[far_enough], second[far_enough]
    pixel_step = discs.pixel[first] - discs.pixel[second]
    pixels_per_degree = abs(pixel_step) / separation[far_enough]
    with np.errstate(invalid="ignore"):  # `expected` is NaN behind a directional lens
        factor = pixel_step / (expected[first] - expected[second])
    shift = discs.pixel[first] - factor * expected[first]

    # Without a lower limit, a lamp that does not move would fit a lens of zero size.
    plausible = (abs(factor) > _MIN_SCALE) & (abs(factor) < _MAX_SCALE)
    if not plausible.any():
        return None
    factor, shift = factor[plausible], shift[plausible]
    predicted = factor[:, None] * expected + shift[:, None]  # (trial, disc)
    pixels_per_degree = pixels_per_degree[plausible]
    miss = abs(predicted - discs.pixel) / pixels_per_degree[:, None]
    sigma = np.hypot(discs.error / pixels_per_degree[:, None], _ROUGH_LENS_ERROR)
    cost = np.fmin(_cost(miss, sigma), _OUTLIER_COST)
    # Each frame counts once, by its likeliest disc. The discs are in the order of their frames.
    _, first_of_frame = np.unique(discs.frame, return_index=True)
    frame_cost = np.fmin.reduceat(cost, first_of_frame, axis=1)
    best = (frame_cost @ discs[first_of_frame].weights()).argmin()
    return _Consensus(
        parameters=model.first_guess(rough, factor[best], shift[best]),
        miss=miss[best],
        pixels_per_degree=float(pixels_per_degree[best]),
    )


def _cost(miss: Floats, sigma: Floats) -> Floats:
    """Give -2 times the log of the likelihood of a miss, in two dimensions."""
    return np.asarray((miss / sigma) ** 2 + 4 * np.log(sigma))


def _select_inliers(discs: Discs, miss: Floats, sigma: Floats, limit: Floats) -> NDArray[np.bool_]:
    """Mark each frame's likeliest disc among those whose miss is under their `limit`."""
    is_near = miss < limit
    is_best = np.zeros(len(miss), bool)
    is_best[discs.best_in_each_frame(np.where(is_near, miss, np.inf), sigma)] = True
    return is_best & is_near


def _bearing_error(model: LensModel, parameters: Floats, covariance: Floats) -> float:
    """Propagate the parameters' covariance to bearings on the horizon, as a root mean square."""
    lens = model.lens(parameters)
    columns, rows = model.horizon_pixels(lens)
    azimuth, _ = lens.direction(columns, rows, model.size)
    derivatives = []
    for step in _DERIVATIVE_STEP * np.eye(len(parameters)):
        changed_azimuth, _ = model.lens(parameters + step).direction(columns, rows, model.size)
        derivatives.append(turn(azimuth, changed_azimuth) / _DERIVATIVE_STEP)
    jacobian = np.array(derivatives)  # (parameter, pixel)
    variances = np.einsum("ip,ij,jp->p", jacobian, covariance, jacobian)
    return float(np.sqrt(variances.mean()))
