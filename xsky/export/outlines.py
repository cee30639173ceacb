"""The areas on one side of a level, as the polygons that GeoJSON (RFC 7946) wants.

They are valid, run anticlockwise, and lie between 180° W and 180° E.
"""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from contourpy import contour_generator
from shapely.affinity import translate

from xsky.core.types import Floats
from xsky.plot.plane import Plane

#: Positions are rounded to this many degrees, about 0.1 m.
_PRECISION = 1e-6
#: A grid goes round the Earth if the gap between its ends is under this many of its steps.
_MAX_SEAM_STEPS = 1.5


def outline(flat: Plane, field: Floats, level: float, side: str) -> Iterator[shapely.Polygon]:
    """Yield the areas where `field` is "above" or "below" a level, in longitude and latitude."""
    if side == "below":  # visibility was analysed as its logarithm, so it is interpolated so too
        field, level = -np.log1p(field), -np.log1p(level)
    x, field = _without_seam(flat, field)
    _, _, south, north = flat.box
    pole = math.copysign(90, south + north)
    contours = contour_generator(x, flat.y, field, fill_type="OuterOffset")
    for points, offsets in zip(*contours.filled(level, np.inf), strict=True):
        positions = np.column_stack(flat.unproject(*points.T))
        area, *holes = (_inside(ring, pole) for ring in np.split(positions, offsets[1:-1]))
        if holes:
            area = area.difference(shapely.union_all(holes))
        rounded = shapely.orient_polygons(shapely.set_precision(area, _PRECISION))
        yield from _polygons(rounded)


def _without_seam(flat: Plane, field: Floats) -> tuple[Floats, Floats]:
    """Return x and the field. If the grid goes round the Earth, its first column is also last."""
    x = flat.x
    if flat.crs or x.ndim == 2:
        return x, field
    gap = 360 - abs(x[-1] - x[0])
    if not 0 < gap < _MAX_SEAM_STEPS * abs(x[-1] - x[-2]):
        return x, field
    one_turn_on = x[0] + math.copysign(360, x[-1] - x[0])
    return np.append(x, one_turn_on), np.column_stack([field, field[:, 0]])


def _inside(ring: Floats, pole: float) -> shapely.Geometry:
    """Return the area in a closed ring. A ring round the Earth holds the latitude `pole`."""
    longitude, latitude = ring[np.isfinite(ring).all(axis=1)].T
    if len(longitude) < 4:
        return shapely.Polygon()
    longitude = np.unwrap(longitude, period=360)
    is_around_pole = abs(longitude[-1] - longitude[0]) > 180
    if is_around_pole:
        # Start at the point nearest the pole, so that the way to the pole crosses no other part.
        start = np.argmax(latitude * pole)
        order = (start + np.arange(len(longitude))) % (len(longitude) - 1)
        longitude = np.unwrap(longitude[order], period=360)
        longitude = np.append(longitude, longitude[[-1, 0]])
        latitude = np.append(latitude[order], [pole, pole])
    area = shapely.make_valid(
        shapely.polygons(np.column_stack([longitude, latitude])),
        method="structure",
        keep_collapsed=False,
    )
    if abs(longitude).max() <= 180:
        return area

    first_turn, last_turn = round(longitude.min() / 360), round(longitude.max() / 360)
    world = shapely.box(-180, -90, 180, 90)
    pieces = [
        piece
        for turn in range(first_turn, last_turn + 1)
        for piece in _polygons(translate(area, xoff=-360 * turn).intersection(world))
    ]
    return shapely.union_all(pieces, grid_size=_PRECISION)


def _polygons(area: shapely.Geometry) -> list[shapely.Polygon]:
    """Return the separate parts of an area, without any lines or points that cutting has left."""
    return [part for part in shapely.get_parts(area) if part.area > 0]
