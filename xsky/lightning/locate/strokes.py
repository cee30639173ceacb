"""Matching a camera's flashes to a location network's strokes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core.checks import check_number
from xsky.core.clock import require_same_clock
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.events import describe_events
from xsky.core.geodesy import geodesic
from xsky.core.sphere import distance
from xsky.core.types import Floats, Indices
from xsky.lightning.locate.coincidence import estimate_offsets
from xsky.lightning.locate.flashes import (
    Flashes,
    as_table,
    first_time,
    to_seconds,
)
from xsky.lightning.locate.pairing import Pairing, Pairs, stroke_column

# Metres within which strokes belong to one flash. It is a rule of thumb.
_FLASH_RADIUS = 10_000.0
_NO_STROKE = -1


class Matches(NamedTuple):
    """The result for each flash of one station."""

    #: The index of its first stroke, or `_NO_STROKE`.
    first_stroke: Indices
    stroke_count: Indices
    clock_offset: Floats
    #: The indices of all the strokes that were matched to some flash.
    strokes: Indices


def match_strokes(
    events: xr.Dataset,
    strokes: xr.Dataset,
    *,
    clock_offset: float | None = None,
    max_offset: float = 120.0,
    max_range: float = 200_000.0,
) -> xr.Dataset:
    """Match flashes to a network's strokes by time and bearing, to add range and peak current.

    Parameters
    ----------
    events
        Of one camera or several, each with its position. Events with no azimuth are matched by
        time alone.
    strokes
        From `xsky.open_strokes`.
    clock_offset
        The seconds by which the camera's clock is ahead of the network's. By default it is
        estimated, for each station and as it drifts.
    max_offset
        The largest offset to look for, in seconds either way.
    max_range
        The greatest distance at which a camera sees a flash, in metres.

    Returns
    -------
    xarray.Dataset
        `events`, with ``stroke_count``, ``clock_offset``, and the first matched stroke's
        ``range``, ``peak_current``, ``stroke_time``, ``stroke_latitude``, ``stroke_longitude``,
        ``stroke_azimuth`` and ``stroke_index``. ``time`` stays as the camera had it.

    Raises
    ------
    XskyError
        If the events have no time of day or no position, or only one input has a time zone.

    See Also
    --------
    xsky.triangulate : Locates flashes without a network, from two or more cameras.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> import xsky
    >>> time = [np.datetime64("2023-06-12T13:30:00.25", "ns")]
    >>> camera = {"time": ("event", time), "latitude": 0.0, "longitude": 0.0}
    >>> events = xr.Dataset({"azimuth": ("event", [90.0])}, camera)
    >>> stroke = {"time": time, "latitude": [0.0], "longitude": [0.1]}
    >>> strokes = xr.Dataset({name: ("stroke", values) for name, values in stroke.items()})
    >>> xsky.match_strokes(events, strokes, clock_offset=0).range.values
    array([11132.])
    """
    events = as_table(events, "Matching strokes")
    check_matching(events, strokes, clock_offset, max_offset, max_range)

    origin = first_time(events)
    flashes = Flashes.of(events, origin)
    stroke_times = to_seconds(strokes["time"].to_numpy(), origin)
    stroke_index = np.full(len(flashes), _NO_STROKE)
    stroke_count = np.zeros(len(flashes), np.int32)
    offsets = np.zeros(len(flashes))
    for name in np.unique(flashes.station):
        rows = np.flatnonzero(flashes.station == name)
        matches = match_station(
            flashes[rows], strokes, stroke_times, clock_offset, max_offset, max_range
        )
        stroke_index[rows] = matches.first_stroke
        stroke_count[rows] = matches.stroke_count
        offsets[rows] = matches.clock_offset

    def of_first_stroke(name: str, missing: Any = np.nan) -> NDArray[Any]:
        # `_NO_STROKE` is -1, which selects the appended value.
        return np.append(stroke_column(strokes, name), missing).take(stroke_index)

    azimuth, metres, _ = geodesic(
        latitude=flashes.latitude,
        longitude=flashes.longitude,
        to_latitude=of_first_stroke("latitude"),
        to_longitude=of_first_stroke("longitude"),
    )
    added = {
        "range": metres.round(),
        "peak_current": of_first_stroke("peak_current"),
        "stroke_time": of_first_stroke("time", np.datetime64("NaT", "ns")),
        "stroke_latitude": of_first_stroke("latitude"),
        "stroke_longitude": of_first_stroke("longitude"),
        "stroke_azimuth": azimuth.round(2) % 360,
        "stroke_count": stroke_count,
        "stroke_index": stroke_index,
        "clock_offset": offsets.round(3),
    }
    return describe_events(
        events.assign({name: ("event", values) for name, values in added.items()}),
        title="Lightning events, matched to strokes",
        call=f"match_strokes({clock_offset=}, {max_offset=:g}, {max_range=:g})",
        history=events.attrs.get("history", ""),
    )


def check_matching(
    events: xr.Dataset,
    strokes: xr.Dataset,
    clock_offset: float | None,
    max_offset: float,
    max_range: float,
) -> None:
    """Refuse strokes that cannot be matched to these events, and options that are out of range."""
    if "stroke" not in getattr(strokes, "dims", ()):
        raise XskyError("Matching strokes needs strokes, as xsky.open_strokes() gives.")
    if events.sizes["event"] and strokes.sizes["stroke"]:
        require_same_clock(events, strokes)
    check_number("max_offset", max_offset, 0, 86_400)
    check_number("max_range", max_range, 1000, 2_000_000)
    if clock_offset is not None:
        check_number("clock_offset", clock_offset, -1e9, 1e9)


def match_station(
    flashes: Flashes,
    strokes: xr.Dataset,
    stroke_times: Floats,
    clock_offset: float | None,
    max_offset: float,
    max_range: float,
) -> Matches:
    """Match the flashes of one station, estimating its clock's offset unless that is given."""
    pairing = Pairing(flashes, strokes, stroke_times, max_range)
    offsets: Floats
    if clock_offset is None and max_offset > 0:
        pairing.check_size(max_offset)
        offsets = estimate_offsets(pairing.candidates, flashes.start, max_offset)
    else:
        offsets = np.full(len(flashes), clock_offset or 0.0)
    if np.isnan(offsets).all():
        warnings.warn(
            f"None of the {len(flashes):,} flashes of {str(flashes.station[0])!r} was matched: at "
            f"no clock offset up to {max_offset:g} s do more coincide with strokes than by chance. "
            "Check both time zones and the camera's heading; or give clock_offset=, or a larger "
            "max_offset=.",
            XskyWarning,
            stacklevel=3,
        )
    pairs = _assign_strokes(pairing.coinciding(offsets), strokes, stroke_times, len(flashes))

    # A flash is described by its earliest stroke to the ground, or else its earliest in the cloud.
    in_cloud = stroke_column(strokes, "in_cloud")[pairs.stroke] == 1
    pairs = pairs.select(np.lexsort((pairs.cost, stroke_times[pairs.stroke], in_cloud)))
    matched, first_pair = np.unique(pairs.flash, return_index=True)
    first_stroke = np.full(len(flashes), _NO_STROKE)
    first_stroke[matched] = pairs.stroke[first_pair]
    stroke_count = np.bincount(pairs.flash, minlength=len(flashes))
    return Matches(first_stroke, stroke_count, offsets, pairs.stroke)


def _assign_strokes(
    pairs: Pairs, strokes: xr.Dataset, stroke_times: Floats, flash_count: int
) -> Pairs:
    """Keep pairs so that each stroke belongs to one flash, and a flash's strokes lie together."""
    # From the best pair to the worst, each flash takes its best stroke that is still free.
    taken = set()
    chosen = [_NO_STROKE] * flash_count
    ranked = pairs.select(np.lexsort((stroke_times[pairs.stroke], pairs.cost)))
    for flash, stroke in zip(ranked.flash.tolist(), ranked.stroke.tolist(), strict=True):
        if chosen[flash] == _NO_STROKE and stroke not in taken:
            chosen[flash] = stroke
            taken.add(stroke)
    best_stroke = np.array(chosen, np.intp)
    pairs = pairs.select(best_stroke[pairs.flash] != _NO_STROKE)

    # Each other stroke goes to the flash whose best stroke is nearest, if that is near enough.
    latitude, longitude = stroke_column(strokes, "latitude"), stroke_column(strokes, "longitude")
    separation = distance(
        latitude=latitude[pairs.stroke],
        longitude=longitude[pairs.stroke],
        to_latitude=latitude[best_stroke[pairs.flash]],
        to_longitude=longitude[best_stroke[pairs.flash]],
    )
    is_others_best = np.isin(pairs.stroke, best_stroke) & (pairs.stroke != best_stroke[pairs.flash])
    allowed = np.flatnonzero((separation <= _FLASH_RADIUS) & ~is_others_best)
    pairs = pairs.select(allowed[np.argsort(separation[allowed], kind="stable")])
    _, nearest = np.unique(pairs.stroke, return_index=True)
    return pairs.select(np.sort(nearest))
