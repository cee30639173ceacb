"""Detection efficiency: what share of a network's strokes a camera saw, and the reverse."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.camera import Camera, as_camera
from xsky.camera.frames import image_of
from xsky.core.cf import describe
from xsky.core.clock import is_utc, parse_time, require_same_clock
from xsky.core.errors import XskyError
from xsky.core.geodesy import geodesic
from xsky.core.types import Floats, PathLike
from xsky.lightning.locate.coverage import Spans, in_view
from xsky.lightning.locate.flashes import Flashes, as_table, first_time, to_seconds
from xsky.lightning.locate.pairing import stroke_column
from xsky.lightning.locate.strokes import check_matching, match_station

#: The edges of the classes of range, in metres, and of the size of the peak current, in kA.
DEFAULT_RANGES = (0, 10e3, 20e3, 30e3, 50e3, 75e3, 100e3)
DEFAULT_CURRENTS = (0, 10, 20, 30, 50, 100, np.inf)
#: The labels of the two classes that follow those between the edges.
UNKNOWN, ALL = "unknown", "all"
_KINDS = ("channel", "glow", ALL)

_COUNT_NAMES = {
    "camera": ("strokes", "strokes_seen", "strokes_seen_by_chance"),
    "network": ("flashes", "flashes_located"),
}
_LONG_NAMES = {
    "strokes": "number of the network's strokes in view while recording",
    "strokes_seen": "number of those strokes that the camera saw",
    "strokes_seen_by_chance": "number of those strokes that are matched with the clock set wrong",
    "camera_efficiency": "share of the strokes that the camera saw",
    "camera_efficiency_lower": "lower end of the 95% interval of the camera's efficiency",
    "camera_efficiency_upper": "upper end of the 95% interval of the camera's efficiency",
    "flashes": "number of the camera's flashes",
    "flashes_located": "number of those flashes that the network located",
    "network_efficiency": "share of the flashes that the network located",
    "network_efficiency_lower": "lower end of the 95% interval of the network's efficiency",
    "network_efficiency_upper": "upper end of the 95% interval of the network's efficiency",
}

_Z_95 = 1.96
#: Strokes within this many seconds of one another may be one flash, so are not independent.
_FLASH_PAUSE = 0.5
#: Seconds by which the clock is set wrong, to count chance matches. They exceed a flash's length.
_WRONG_OFFSETS = (-7.3, -3.1, 3.1, 7.3)
#: Seconds before its first stroke and after its last in which a network's file still counts.
_FILE_MARGIN = 60.0
#: Seconds within which a triangulated strike is the camera's flash.
_STRIKE_TOLERANCE = 0.5

Recording = xr.Dataset | Sequence[tuple[Any, Any]]


class _Classes(NamedTuple):
    """A way to divide strokes or flashes."""

    labels: list[str]
    #: Whether each stroke or flash is in each class (class, member).
    members: NDArray[np.bool_]


def detection_efficiency(
    events: xr.Dataset,
    strokes: xr.Dataset,
    recording: Recording,
    *,
    camera: Camera | PathLike | None = None,
    strikes: xr.Dataset | None = None,
    ranges: Sequence[float] = DEFAULT_RANGES,
    currents: Sequence[float] = DEFAULT_CURRENTS,
    clock_offset: float | None = None,
    max_offset: float = 120.0,
    max_range: float = 200_000.0,
) -> xr.Dataset:
    """Count the network's strokes that a camera saw, and the camera's flashes that it located.

    Only strokes that were in the camera's view while it was recording are counted.

    Parameters
    ----------
    events
        One camera's flashes.
    strokes
        From `xsky.open_strokes`. They must cover all of the time from their first to their last.
    recording
        The frames in which the flashes were found; no pixel is read. Or a list of (start, end)
        times by the camera's clock, in UTC if its zone is known.
    camera
        By default, that of the frames. Its lens and masks say what was in view.
    strikes
        From `xsky.triangulate`. They give a range to the flashes that the network missed.
    ranges, currents
        The edges of the classes of range, in metres, and of the peak current's size, in kA.
    clock_offset, max_offset, max_range
        As for `xsky.match_strokes`.

    Returns
    -------
    xarray.Dataset
        ``camera_efficiency`` by ``range`` and ``peak_current``, and ``network_efficiency`` by
        ``kind`` and ``range``, with their counts and 95% intervals. Each has a class "all".

    Raises
    ------
    XskyError
        If the camera has no lens, the clocks' offset cannot be found, no flash lies within the
        recording, most lie outside the camera's view, or the events are from several cameras.

    See Also
    --------
    xsky.match_strokes : Says which stroke belongs to each flash.

    Examples
    --------
    A camera faces east. It sees one of the two strokes there. The third stroke is behind it.

    >>> import numpy as np
    >>> import xarray as xr
    >>> import xsky
    >>> time = np.datetime64("2023-06-12T13:30:00.25", "ns") + np.array([0, 20, 40], "m8[s]")
    >>> stroke = {"time": time, "latitude": [0, 0, 0], "longitude": [0.1, 0.2, -0.1]}
    >>> strokes = xr.Dataset({name: ("stroke", values) for name, values in stroke.items()})
    >>> site = {"time": ("event", time[:1]), "latitude": 0.0, "longitude": 0.0}
    >>> events = xr.Dataset({"azimuth": ("event", [90.0])}, site)
    >>> lens = xsky.Directional(heading=90, field_of_view=60)
    >>> camera = xsky.Camera(width=640, height=480, lens=lens)
    >>> hour = [("2023-06-12 13:00", "2023-06-12 14:00")]
    >>> result = xsky.detection_efficiency(events, strokes, hour, camera=camera, clock_offset=0)
    >>> float(result.camera_efficiency.sel(range="all", peak_current="all"))
    0.5
    """
    frames = recording if isinstance(recording, xr.Dataset) else None
    camera = _camera_of(frames, as_camera(camera))
    events = _one_camera(events)
    check_matching(events, strokes, clock_offset, max_offset, max_range)
    if strokes.sizes["stroke"] == 0:
        raise XskyError("There are no strokes. Check the files, and any period that was chosen.")
    _check_edges("ranges", ranges, highest=max_range)
    _check_edges("currents", currents, highest=np.inf)

    origin = first_time(events)
    flashes = Flashes.of(events, origin)
    spans = _recording_spans(recording, events, origin)
    if not spans.contain(flashes.start).any():
        clock = "UTC" if is_utc(events) else "the camera's clock"
        raise XskyError(
            f"No flash lies within the recording. The first is at {origin.astype('M8[s]')} by "
            f"{clock}. Give the frames in which the flashes were found, or times by that clock."
        )
    _check_lens(camera, frames, flashes.azimuth)
    stroke_times = to_seconds(strokes["time"].to_numpy(), origin)
    matches = match_station(flashes, strokes, stroke_times, clock_offset, max_offset, max_range)
    if np.isnan(matches.clock_offset).all():
        raise XskyError(
            "The offset between the camera's clock and the network's was not found, so nothing "
            "can be counted. Check both time zones, or give clock_offset=."
        )

    # The network's strokes that the camera could have seen.
    order = np.argsort(flashes.start)
    true_start = flashes.start - matches.clock_offset
    offsets = np.interp(stroke_times, true_start[order], matches.clock_offset[order])
    recorded = np.flatnonzero(spans.contain(stroke_times + offsets))
    azimuth, metres, _ = geodesic(
        latitude=flashes.latitude[0],
        longitude=flashes.longitude[0],
        to_latitude=stroke_column(strokes, "latitude")[recorded],
        to_longitude=stroke_column(strokes, "longitude")[recorded],
    )
    is_counted = in_view(camera, frames, azimuth=azimuth, metres=metres)
    is_counted &= (metres >= ranges[0]) & (metres < ranges[-1])
    counted = recorded[is_counted]
    by_range = _classify(metres[is_counted] / 1000, np.divide(ranges, 1000), "km")
    by_current = _classify(abs(stroke_column(strokes, "peak_current")[counted]), currents, "kA")
    is_seen = np.isin(counted, matches.strokes)
    variables = _shares("camera", by_range, by_current, stroke_times[counted], is_seen)
    chance = _seen_by_chance(flashes, matches.clock_offset, strokes, stroke_times, max_range)
    variables["strokes_seen_by_chance"] = (
        by_range.members * chance[counted]
    ) @ by_current.members.T

    # The camera's flashes that the network could have located.
    in_file = true_start >= stroke_times.min() - _FILE_MARGIN
    in_file &= true_start <= stroke_times.max() + _FILE_MARGIN
    rows = in_file & spans.contain(flashes.start)
    is_channel = flashes.is_channel[rows]
    by_kind = _Classes(list(_KINDS), np.array([is_channel, ~is_channel, np.ones_like(is_channel)]))
    flash_metres = _triangulated_ranges(flashes, strikes, origin)[rows]
    by_flash_range = _classify(flash_metres / 1000, np.divide(ranges, 1000), "km")
    is_located = matches.stroke_count[rows] > 0
    variables |= _shares("network", by_kind, by_flash_range, flashes.start[rows], is_located)

    ds = _as_dataset(variables, by_range.labels, by_current.labels, spans, flashes.station[0])
    call = f"detection_efficiency({clock_offset=}, {max_offset=:g}, {max_range=:g})"
    history = events.attrs.get("history", "")
    return describe(ds, title="Detection efficiency", call=call, kind="efficiency", history=history)


def efficiency_table(efficiency: xr.Dataset) -> xr.Dataset:
    """Lay out both efficiencies as one table, with a row for each class that is not empty."""
    tables = []
    for observer, names in _COUNT_NAMES.items():
        columns = dict(zip(names, ("count", "detected", "detected_by_chance"), strict=False))
        for suffix in "", "_lower", "_upper":
            columns[f"{observer}_efficiency{suffix}"] = f"efficiency{suffix}"
        table = efficiency[list(columns)].to_dataframe().reset_index().rename(columns=columns)
        tables.append(table[table["count"] > 0].assign(observer=observer))
    table = pd.concat(tables, ignore_index=True).fillna({"kind": ALL, "peak_current": ALL})
    labels = ["station", "observer", "kind", "range", "peak_current"]
    counts = ["count", "detected", "detected_by_chance"]
    shares = ["efficiency", "efficiency_lower", "efficiency_upper"]
    return xr.Dataset({name: ("row", table[name].to_numpy()) for name in labels + counts + shares})


def _check_lens(camera: Camera, frames: xr.Dataset | None, azimuths: Floats) -> None:
    """Refuse a camera that could not have seen most of the flashes, even if they were overhead."""
    azimuths = azimuths[~np.isnan(azimuths)]
    is_unseen = ~in_view(camera, frames, azimuth=azimuths, metres=np.zeros_like(azimuths))
    if is_unseen.sum() > len(azimuths) / 2:
        raise XskyError(
            f"{is_unseen.sum()} of {len(azimuths)} flashes lie outside this camera's view. "
            "Give the camera file with which the flashes were found."
        )


def _camera_of(frames: xr.Dataset | None, camera: Camera | None) -> Camera:
    """Give the camera that was asked for, or else that of the frames."""
    if frames is None:
        return camera or Camera()
    image_of(frames)  # refuses any other dataset
    described = frames if camera is None else camera.attach(frames)
    return Camera.of(described) or Camera()


def _one_camera(events: xr.Dataset) -> xr.Dataset:
    events = as_table(events, "Detection efficiency")
    if events.sizes["event"] == 0:
        raise XskyError("There are no flashes, so the clocks cannot be compared. Give a storm's.")
    if "station" in events.variables and len(np.unique(events["station"])) > 1:
        raise XskyError("These flashes are from several cameras. Give one camera's at a time.")
    return events


def _check_edges(name: str, edges: Sequence[float], *, highest: float) -> None:
    values = np.asarray(edges, float)
    is_rising = values.ndim == 1 and len(values) > 1 and (np.diff(values) > 0).all()
    if not is_rising or values[0] < 0 or values[-1] > highest:
        raise XskyError(f"{name} is {edges}, but must be rising numbers from 0 to {highest:g}.")


def _recording_spans(recording: Recording, events: xr.Dataset, origin: np.datetime64) -> Spans:
    if isinstance(recording, xr.Dataset):
        require_same_clock(events, recording)
        return Spans.of_frames(recording["time"].to_numpy().ravel(), origin)
    try:
        pairs = [(parse_time(start), parse_time(end)) for start, end in recording]
        is_valid = bool(pairs) and all(start < end for start, end in pairs)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise XskyError(
            "The recording must be frames, or a list of (start, end) times such as "
            "[('2023-06-12 13:00', '2023-06-12 15:30')]."
        )
    if not is_utc(events) and any(start.tz for start, _ in pairs):
        raise XskyError("The recording's times have a zone, but the flashes' have none.")
    times = [np.array([start.to_datetime64(), end.to_datetime64()]) for start, end in pairs]
    return Spans.of_pairs(times, origin)


def _classify(values: Floats, edges: Any, unit: str) -> _Classes:
    """Divide values at `edges`, and add the classes "unknown" and "all"."""
    labels, members = [], []
    for low, high in pairwise(edges):
        labels.append(f"{low:g}-{high:g} {unit}" if np.isfinite(high) else f"over {low:g} {unit}")
        members.append((values >= low) & (values < high))
    members += [np.isnan(values), np.ones(len(values), bool)]
    return _Classes([*labels, UNKNOWN, ALL], np.array(members))


def _shares(
    observer: str, rows: _Classes, columns: _Classes, times: Floats, is_detected: NDArray[np.bool_]
) -> dict[str, NDArray[Any]]:
    """Give the counts, the share detected and its interval, for each pair of classes."""
    shape = len(rows.labels), len(columns.labels)
    total, detected, independent = np.zeros((3, *shape), np.int32)
    for row, column in np.ndindex(shape):
        is_member = rows.members[row] & columns.members[column]
        total[row, column] = is_member.sum()
        detected[row, column] = is_detected[is_member].sum()
        pauses = np.diff(np.sort(times[is_member]), prepend=-np.inf)
        independent[row, column] = np.sum(pauses > _FLASH_PAUSE)
    with np.errstate(invalid="ignore", divide="ignore"):  # an empty class has NaN
        share = detected / total
        lower, upper = _wilson_interval(share, independent)
    total_name, detected_name = _COUNT_NAMES[observer][:2]
    return {
        total_name: total,
        detected_name: detected,
        f"{observer}_efficiency": share,
        f"{observer}_efficiency_lower": lower,
        f"{observer}_efficiency_upper": upper,
    }


def _wilson_interval(share: Any, count: Any) -> tuple[Floats, Floats]:
    """Give Wilson's 95% interval for a share of `count` independent trials.

    Examples
    --------
    >>> np.round(_wilson_interval(0.5, 10), 3)
    array([0.237, 0.763])
    """
    weight = _Z_95**2 / count
    middle = (share + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return np.clip(middle - half_width, 0, share), np.clip(middle + half_width, share, 1)


def _seen_by_chance(
    flashes: Flashes, offsets: Floats, strokes: xr.Dataset, stroke_times: Floats, max_range: float
) -> Floats:
    """Give how often each stroke is matched when the camera's clock is set a few seconds wrong."""
    on_network_clock = replace(flashes, start=flashes.start - offsets, end=flashes.end - offsets)
    share = np.zeros(len(stroke_times))
    for offset in _WRONG_OFFSETS:
        matches = match_station(on_network_clock, strokes, stroke_times, offset, 0, max_range)
        share[matches.strokes] += 1 / len(_WRONG_OFFSETS)
    return share


def _triangulated_ranges(
    flashes: Flashes, strikes: xr.Dataset | None, origin: np.datetime64
) -> Floats:
    """Give each flash's range from `strikes`, or NaN.

    A matched stroke's range is no substitute: only flashes that the network located have one.
    """
    if strikes is None or strikes.sizes.get("event") == 0:
        return np.full(len(flashes), np.nan)
    name = flashes.station[0]
    if "site" not in strikes.dims or name not in strikes["station"].to_numpy():
        raise XskyError(
            f"The strikes have no ranges from the station {str(name)!r}. Give those that "
            "xsky.triangulate made with this camera; a CSV file does not keep them."
        )
    own = strikes.isel(site=strikes["station"].to_numpy().tolist().index(name))
    times = to_seconds(own["time"].to_numpy(), origin) + own["clock_offset"].to_numpy()
    metres = pd.Series(own["range"].to_numpy(), index=times).dropna()
    metres = metres[metres.index.notna() & ~metres.index.duplicated()].sort_index()
    return metres.reindex(flashes.start, method="nearest", tolerance=_STRIKE_TOLERANCE).to_numpy()


def _as_dataset(
    variables: dict[str, NDArray[Any]],
    range_labels: list[str],
    current_labels: list[str],
    spans: Spans,
    station: str,
) -> xr.Dataset:
    # CF allows no text in a dimension's own coordinate, so the labels have other names.
    ds = xr.Dataset(
        coords={
            "range": ("range_class", range_labels, {"long_name": "distance from the camera"}),
            "peak_current": (
                "current_class",
                current_labels,
                {"long_name": "size of peak current"},
            ),
            "kind": ("kind_class", list(_KINDS), {"long_name": "kind of flash"}),
            "station": str(station),
        }
    )
    for name, values in variables.items():
        is_of_strokes = name.startswith(("strokes", "camera"))
        dims = ("range_class", "current_class") if is_of_strokes else ("kind_class", "range_class")
        ds[name] = dims, values, {"long_name": _LONG_NAMES[name], "units": "1"}
    ds["hours_recorded"] = (), spans.duration / 3600, {"long_name": "time recorded", "units": "h"}
    return ds
