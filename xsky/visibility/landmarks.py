"""Visibility from the contrast of landmarks at known distances, with no meter.

By Koschmieder's law, an object at distance d has contrast ``C = C0 exp(-ln(20) d / visibility)``
against the sky behind it. C0, its contrast from close by, is inferred from the camera's clearest
frames. The landmarks' likelihoods are multiplied over a grid of visibilities, so that those which
are lost in the fog, or too near to be dimmed, say no more than they know.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xsky.core.errors import XskyError
from xsky.core.fog import FOG_LIMIT
from xsky.core.regions import Landmark
from xsky.core.source import Pixels
from xsky.visibility.interval import ENDS
from xsky.visibility.view import Floats, View, Window

_GRID = np.geomspace(10, 50_000, 512)  # metres
_LINEAR = (np.arange(256) / 255) ** 2.2  # undoes a camera's usual gamma
_NOISE = 0.03  # of a contrast, from an uneven sky
_LIGHT = 0.08  # the share by which a contrast changes with the light
_USUAL, _USUAL_SPREAD = 0.85, 0.15  # C0 of the shaded side of a tree or a building
_DARKEST_SKY = 60  # grey level


@dataclass(frozen=True, eq=False)
class Sights:
    """Where the landmarks and the sky above them lie, in frames shrunk by `factor`."""

    factor: int
    distances: Floats
    objects: tuple[Window, ...]
    skies: tuple[Window, ...]

    @classmethod
    def of(cls, view: View, landmarks: tuple[Landmark, ...]) -> Self:
        """Place the landmarks that are in view, shrinking frames only so far as leaves them 4 px."""
        seen = [(mark, window) for mark in landmarks if (window := view.window(mark.box))]
        if not seen:
            raise XskyError(
                "Every landmark lies outside the frames, or under an overlay mask. "
                "Correct their boxes in the camera file, or crop the frames less."
            )
        smallest = min(side.stop - side.start for _, window in seen for side in window)
        factor = min(1 << max((smallest // 4).bit_length() - 1, 0), view.factor)
        objects = tuple(filter(None, (view.window(mark.box, factor) for mark, _ in seen)))
        skies = tuple((slice(0, max(rows.start, 1)), columns) for rows, columns in objects)
        return cls(factor, np.array([mark.distance for mark, _ in seen]), objects, skies)

    def contrasts(self, grey: Pixels) -> Floats:
        """Give each landmark's contrast, or NaN if the scene is lit by lamps and not by the sky."""
        dark = np.array([_level(grey[window], 0.25) for window in self.objects])
        sky = np.array([_sky(grey[window]) for window in self.skies])
        typical = np.median(sky)
        if typical < _DARKEST_SKY or _level(grey, 0.999) > 1.7 * typical:
            return np.full(len(dark), np.nan)
        return np.asarray(1 - _LINEAR[dark] / _LINEAR[np.maximum(sky, 1)])


@dataclass(frozen=True, eq=False)
class Koschmieder:
    """The contrasts to expect (visibility, landmark), and their standard deviations."""

    expected: Floats
    deviation: Floats

    @classmethod
    def learn(cls, distances: Floats, contrasts: Floats) -> Self:
        """Infer each C0 from the clearest of some frames' contrasts (frame, landmark).

        Those frames may be foggy too, so their visibility is itself inferred, from how contrast
        falls with distance and from the C0 that things usually have.
        """
        seen = np.exp(-np.log(20) * distances / _GRID[:, None])
        contrasts = contrasts[~np.isnan(contrasts).any(axis=1)]
        inherent, doubt = np.full(len(distances), _USUAL), np.full(len(distances), _USUAL_SPREAD)
        if len(contrasts):
            order = np.argsort(-contrasts.sum(axis=1), kind="stable")
            clearest = np.median(contrasts[order[: -(-len(order) // 10)]], axis=0)
            variance = (_USUAL_SPREAD * seen) ** 2 + _NOISE**2
            chance = _chances(clearest, _USUAL * seen, np.sqrt(variance), np.sqrt(_GRID))
            gain = _USUAL_SPREAD**2 * seen / variance
            each = _USUAL + gain * (clearest - _USUAL * seen)
            inherent = chance @ each
            doubt = np.sqrt(
                chance @ ((each - inherent) ** 2 + _USUAL_SPREAD**2 * (1 - gain * seen))
            )
        deviation = np.hypot(np.hypot(_LIGHT * inherent, doubt) * seen, _NOISE)
        return cls(inherent * seen, deviation)

    def __call__(self, contrasts: Floats) -> Floats:
        """Give visibility, its lower and upper ends, and the probability of fog."""
        chance = _chances(contrasts, self.expected, self.deviation, np.ones(len(_GRID)))
        cumulative = np.cumsum(chance) - chance / 2
        metres = np.interp([0.5, *ENDS], cumulative, _GRID)
        return np.append(metres, np.interp(FOG_LIMIT, _GRID, cumulative))


def _chances(contrasts: Floats, expected: Floats, deviation: Floats, prior: Floats) -> Floats:
    """Give each visibility's probability. Student's t lets one hidden landmark be outvoted."""
    misfit = ((contrasts - expected) / deviation) ** 2
    log = -(2.5 * np.log1p(misfit / 4) + np.log(deviation)).sum(axis=1)
    chance = prior * np.exp(log - log.max())
    return np.asarray(chance / chance.sum())


def _level(grey: Pixels, share: float) -> int:
    """Give the grey level that `share` of the pixels do not exceed."""
    return int(np.cumsum(np.bincount(grey.ravel())).searchsorted(share * grey.size))


def _sky(above: Pixels) -> int:
    """Give the sky's level from the nearer half of the picture above a landmark."""
    return _level(above[len(above) // 2 :], 0.6)
