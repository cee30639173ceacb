"""Tracing a lightning channel in the light that a frame has gained."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from xsky.lightning.view import View

# Lengths are shares of the view's span, and brightness is in levels out of 255.
_WIDEST = 0.012
_SHORTEST = 0.035
_CELL = 0.004  # pieces of a channel this far apart are joined
_FAINTEST = 10
# The share of its contrast that a line loses within two pixels, on both sides: at least, and if it
# is in focus. Lit clouds have soft, thin rims, and many of them.
_SOFT, _SHARP = 0.25, 0.72
_RIVALS = {True: 8, False: 2}  # how many times its pixels may be as bright, if it is sharp or not
_WHITE = 240  # a sharp line that fills the sensor is a source of light, whatever is around it
_SCHARR_GAIN = 16  # the filter's answer to a difference of one level across two pixels
_MOST_PIECES = 8

Values = NDArray[Any]


def find_channel(lit: Values, unlit: Values, view: View) -> tuple[Values, Values, Values] | None:
    """Give the rows, columns and contrasts of the pixels of the brightest channel, if any.

    A channel is a long line between two opposite Scharr edges. One edge alone would also trace
    every lit cloud and skyline.
    """
    width, reach = 2 * max(round(_WIDEST * view.span / 2), 4) + 1, round(_SHORTEST * view.span)
    gain = cv2.subtract(lit, unlit)
    broad = _opened(gain, width)
    contrast = cv2.min(cv2.subtract(gain, broad), view.sky)
    left, top, wide, high = cv2.boundingRect((contrast >= _FAINTEST).view(np.uint8))
    if np.hypot(wide, high) < reach:
        return None
    top, left = max(top - reach, 0), max(left - reach, 0)
    box = np.s_[top : top + high + 2 * reach, left : left + wide + 2 * reach]
    lit, unlit, gain, broad, contrast = (item[box] for item in (lit, unlit, gain, broad, contrast))

    cell = max(round(_CELL * view.span), 2)
    rows, columns = np.nonzero(contrast >= _FAINTEST)
    own = contrast[rows, columns]
    # Sky seen between twigs is thin too, but is no brighter than the open sky nearby.
    open_sky = _highest(broad[::cell, ::cell], 2 * reach // cell | 1)[rows // cell, columns // cell]
    keep = gain[rows, columns] > open_sky + 0.25 * own
    edges = _both_edges(contrast, width)[rows, columns]
    keep &= edges >= _SOFT * own
    keep &= own >= own.max(initial=0, where=keep) // 5
    everything = rows, columns, own
    rows, columns, own, edges = rows[keep], columns[keep], own[keep].astype(float), edges[keep]

    cells = np.zeros([size // cell + 2 for size in contrast.shape], np.uint8)
    cells[rows // cell, columns // cell] = 1
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(_highest(cells, 2))
    pieces = labels[rows // cell, columns // cell]
    is_long = cell * (np.hypot(boxes[:, 2], boxes[:, 3]) - 2) >= reach
    strengths = np.bincount(pieces, own**2, count) * is_long
    for piece in np.argsort(-strengths)[: min(np.count_nonzero(strengths), _MOST_PIECES)]:
        found = rows[pieces == piece], columns[pieces == piece], own[pieces == piece]
        weights = found[2] ** 2
        is_sharp = np.average(edges[pieces == piece] / found[2], weights=weights) >= _SHARP
        bright = np.average(found[2], weights=weights) / 2
        stands_out = (
            _count_near(*found[:2], *everything, bright, 3 * reach)
            <= _RIVALS[is_sharp] * (found[2] >= bright).sum()
        )
        is_white = np.average(lit[found[:2]], weights=weights) >= _WHITE
        if (is_sharp and is_white) or (
            stands_out and not _has_moved(lit, unlit, *found, width, reach)
        ):
            return found[0] + top, found[1] + left, found[2]
    return None


def _count_near(
    rows: Values, columns: Values, y: Values, x: Values, own: Values, least: float, reach: int
) -> int:
    near = (rows.min() - reach <= y) & (y <= rows.max() + reach) & (own >= least)
    return int((near & (columns.min() - reach <= x) & (x <= columns.max() + reach)).sum())


def _both_edges(pixels: Values, width: int) -> Values:
    """Give the weaker of the rising and falling edges nearby, across or down, whichever is more."""
    pairs = []
    for order, shape in ((1, 0), (1, width)), ((0, 1), (width, 1)):
        slope = cv2.Scharr(pixels, cv2.CV_16S, *order, scale=1 / _SCHARR_GAIN)
        window = np.ones(shape, np.uint8)
        pairs.append(np.minimum(cv2.dilate(slope, window), -cv2.erode(slope, window)))
    return np.asarray(np.maximum(*pairs))


def _has_moved(
    lit: Values, unlit: Values, rows: Values, columns: Values, own: Values, width: int, reach: int
) -> bool:
    """Say whether a line vanished close to this one, as when a contrail drifts or a wire shakes."""
    top, left = max(rows.min() - reach, 0), max(columns.min() - reach, 0)
    box = np.s_[top : rows.max() + reach, left : columns.max() + reach]
    loss = cv2.subtract(unlit[box], lit[box])
    vanished = _highest(cv2.subtract(loss, _opened(loss, width)), 2 * reach + 1)
    return bool(np.average(vanished[rows - top, columns - left] > 0.6 * own, weights=own) > 0.7)


def _opened(pixels: Values, width: int) -> Values:
    """Remove whatever is bright and narrower than `width`."""
    return np.asarray(cv2.morphologyEx(pixels, cv2.MORPH_OPEN, np.ones((width, width), np.uint8)))


def _highest(pixels: Values, width: int) -> Values:
    return np.asarray(cv2.dilate(pixels, np.ones((width, width), np.uint8)))
