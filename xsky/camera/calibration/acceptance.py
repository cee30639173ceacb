"""Choosing among the lenses that fit the sun, and refusing those that chance could explain."""

import warnings
from dataclasses import replace

import numpy as np

from xsky.camera.calibration.fitting import MIN_SUN_FRAMES, Discs, Fit, fit_lens
from xsky.camera.calibration.models import FisheyeModel, tilt_chi_square
from xsky.camera.calibration.pictures import Rim
from xsky.camera.lens import HANDEDNESS, Fisheye, Handedness, Size
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.types import Floats

# These limits are rules of thumb. recipes/calibration_study.py measures their accuracy.
_MIN_TRACK_LENGTH = 12.0  # degrees of the sun's track, which take it about an hour
_MAX_NOISE = 1.0  # degrees by which discs may scatter about the track, unless they look vague
_MAX_ERROR_FACTOR = 2.0  # how much more vague discs may scatter than their looks suggest
_MAX_SHARP_ERROR = 0.6  # degrees; a disc with a larger standard error is vague
_MIN_SHARE_IF_SHARP = 0.2  # of the frames with a sharp disc, the share that must fit the sun
_MIN_SHARE_IF_VAGUE = 0.5  # of the frames with any disc, since vague ones often fit by chance
_DECISIVE_CHI_SQUARE = 12.0  # the difference by which one fit is clearly better than another


def fit_fisheye(
    discs: Discs,
    size: Size,
    rim: Rim | None,
    handedness: Handedness | None,
    *,
    frame_count: int,
    given_count: int,
) -> Fit:
    """Choose the handedness, and then use the rim unless the sun contradicts it."""
    choices = (handedness,) if handedness else HANDEDNESS
    fits = []
    for choice in choices:
        attempt = fit_lens(FisheyeModel(size, choice, rim=None), discs)
        if attempt is not None:
            fits.append(attempt)
    # Chi-squares can be compared only if they assume the same errors.
    fits.sort(key=lambda fit: fit.error_factor)
    sigma = fits[0].sigma if fits else np.ones(len(discs.frame))
    fits.sort(key=lambda fit: fit.chi_square(discs, sigma))
    best = require_sun(fits[0] if fits else None, discs, frame_count, given_count)
    clearly_worse = best.chi_square(discs, sigma) + _DECISIVE_CHI_SQUARE
    plausible = [fit for fit in fits if fit.chi_square(discs, sigma) < clearly_worse]
    if rim is not None:
        # The rim fixes the centre, which also shows on which side of it the sun passes.
        models = [fit.model for fit in plausible if isinstance(fit.model, FisheyeModel)]
        attempts = [fit_lens(replace(model, rim=rim), discs) for model in models]
        with_rim = [fit for fit in attempts if fit is not None]
        with_rim.sort(key=lambda fit: fit.chi_square(discs, sigma))
        if with_rim and _agrees_with_rim(with_rim[0], best, discs, sigma):
            best = with_rim[0]
            clearly_worse = best.chi_square(discs, sigma) + _DECISIVE_CHI_SQUARE
            plausible = [fit for fit in with_rim if fit.chi_square(discs, sigma) < clearly_worse]
    if len(plausible) > 1:
        raise XskyError(
            "This track of the sun fits a mirrored picture as well as a true one. Give frames "
            "from more of the day, or handedness=: 'anticlockwise' unless the camera mirrors."
        )
    return best


def _agrees_with_rim(with_rim: Fit, without_rim: Fit, discs: Discs, sigma: Floats) -> bool:
    """Say whether the sun fits nearly as well with the rim as without it.

    A large tilt does not count against the rim. Without the rim, the fit would move the centre
    instead, and so hide a wrong clock or a camera that really leans.
    """
    rim_score = with_rim.chi_square(discs, sigma) - tilt_chi_square(with_rim.lens.tilt)
    free_score = without_rim.chi_square(discs, sigma) - tilt_chi_square(without_rim.lens.tilt)
    return rim_score < free_score + _DECISIVE_CHI_SQUARE


def warn_if_mirrored(fit: Fit) -> None:
    """Point out a mirrored picture. Few cameras give one, but several mistakes do."""
    if isinstance(fit.lens, Fisheye) and fit.lens.handedness == "clockwise":
        warnings.warn(
            "The sun's track fits a mirrored picture. If this camera does not mirror, its "
            "bearings are wrong: check the latitude's sign, and that any pixels are given as the "
            "column and then the row from the top. If it does, give handedness='clockwise'.",
            XskyWarning,
            stacklevel=3,
        )


def require_sun(fit: Fit | None, discs: Discs, frame_count: int, given_count: int) -> Fit:
    """Give `fit` back, unless clouds or lamps could have produced it."""
    frames_with_discs = len(np.unique(discs.frame))
    if fit is None or not _is_convincing(fit, discs):
        if given_count >= MIN_SUN_FRAMES:
            raise XskyError(
                f"Too few of the {given_count} pixels that were given move as the sun does. Check "
                "each pixel and its frame, and then the site, the time zone and lens=."
            )
        raise XskyError(
            f"The sun was not found: {frames_with_discs} of {frame_count} daytime frames show a "
            "bright disc or glow, but too few of those move as the sun does. Check the site, the "
            "time zone and lens=. Then give only the hours when the sun is in view, frames of a "
            f"sunnier day, or the sun's pixel in {MIN_SUN_FRAMES} frames."
        )
    sun = discs[fit.used].sun
    smallest_cosine = min((sun @ sun.T).min(), 1)
    track_length = np.degrees(np.arccos(smallest_cosine))
    if track_length < _MIN_TRACK_LENGTH:
        raise XskyError(
            f"The sun was seen over only {track_length:.0f}° of its track, and calibration needs "
            f"{_MIN_TRACK_LENGTH:.0f}°. Give frames that are hours apart."
        )
    return fit


def _is_convincing(fit: Fit, discs: Discs) -> bool:
    """Say whether enough discs lie close enough to the track for chance to be ruled out."""
    if fit.noise > _MAX_NOISE and fit.error_factor > _MAX_ERROR_FACTOR:
        return False
    is_sharp = fit.sigma <= _MAX_SHARP_ERROR
    sharp_inliers = np.sum(fit.used & is_sharp)
    frames_with_sharp_discs = len(np.unique(discs.frame[is_sharp]))
    if sharp_inliers >= max(MIN_SUN_FRAMES, _MIN_SHARE_IF_SHARP * frames_with_sharp_discs):
        return True
    return bool(fit.used.sum() >= _MIN_SHARE_IF_VAGUE * len(np.unique(discs.frame)))


def check_tilt(fit: Fit, max_tilt: float) -> None:
    """Refuse a fisheye that leans so far that a wrong clock is the likelier cause."""
    if fit.lens.tilt > max_tilt:
        raise XskyError(
            f"The sun's track would have the camera lean by {fit.lens.tilt:.1f}°, which is also "
            "what a wrong clock looks like. Check the time zone, daylight saving and the site. "
            "If the camera does lean, raise max_tilt=."
        )
