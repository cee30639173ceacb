"""Pictures of visibility through time: cameras' series, and fog events."""

from itertools import pairwise
from typing import Any

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.durations import parse_duration, to_nanoseconds
from xsky.core.errors import XskyError
from xsky.core.fog import FOG_LIMIT, GRADE_COLOURS, GRADE_NAMES, fog_grade
from xsky.core.types import Duration
from xsky.plot.time_axis import time_axis
from xsky.visibility.observations import nearest_meters
from xsky.visibility.quality import Quality, flag_label
from xsky.visibility.scoring import TOLERANCE

CAMERA_COLOUR = "#1c7ed6"
METER_COLOUR = "#1d2733"
FOG_LINE: dict[str, Any] = {"color": "#d9480f", "linestyle": "--", "linewidth": 0.8}

_CAMERA_COLOURS = (CAMERA_COLOUR, "C2", "C4", "C1", "C5", "C6", "C8", "C9", "C3", "C7")
_CAMERA_LINE: dict[str, Any] = {"linewidth": 1.2, "marker": ".", "markersize": 2}
_CAMERA_GID = "camera"  # marks cameras' lines, so that a later call on the same axes counts them
_MAX_CAMERAS_WITH_INTERVALS = 3
_LEGEND_ROWS = 14
_FAULTS = ~Quality.UNCALIBRATED
_FAULT_MARK_HEIGHT = 0.03  # fraction of the axes' height

_GAP_STEPS = 10  # a line is broken where frames are more than this many usual steps apart
_MAX_EMPTY_SHARE = 0.5  # of the time axis; with more, the gaps are drawn narrow
_MAX_NARROWED_GAPS = 60
_NARROW_GAP = 0.08  # of the mean length of the recorded parts
_MAX_TICKS = 12
_MAX_NAMED_STATIONS = 60


def plot_series(
    ds: xr.Dataset,
    *,
    observed: xr.DataArray | xr.Dataset | None = None,
    tolerance: Duration = TOLERANCE,
    ax: Axes | None = None,
) -> Axes:
    """Draw visibility with its interval and its flagged frames; or clarity, if uncalibrated.

    Parameters
    ----------
    ds
        One camera's series, or several that were joined by ``xarray.concat``. It may be resampled.
    observed
        A meter to draw beside it; of several stations, the nearest to the first camera.
    tolerance
        How far in time a reading may be from the frames, and still be drawn.
    ax
        Where to draw.
    """
    if "time" not in ds["visibility"].dims or not ds["visibility"].size:
        raise XskyError("A series is drawn along time. Select a period that has some frames.")
    if ax is None:
        _, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
    ds = ds.compute().sortby("time")
    all_times = np.unique(time_axis(ds, ax)[_has_frame(ds)])
    if clock.clock_of(ds) == "utc" and clock.FLAG not in ds.coords:
        ax.set_xlabel("time")  # resampling drops the mark that says which clock this is
    cameras = _split_cameras(ds)
    has_metres = bool(ds["visibility"].notnull().any() or ds["clarity"].isnull().all())
    variable = "visibility" if has_metres else "clarity"

    is_alone = len(cameras) == 1 and not _camera_count(ax)
    for camera in cameras:
        label = "camera" if is_alone else _name_of(camera)
        with_interval = has_metres and len(cameras) <= _MAX_CAMERAS_WITH_INTERVALS
        _draw_camera(ax, camera, variable, label, with_interval)
    if has_metres:
        if "fog limit" not in ax.get_legend_handles_labels()[1]:
            ax.axhline(FOG_LIMIT, label="fog limit", **FOG_LINE)
        if observed is not None:
            _draw_meter(ax, cameras[0], observed, tolerance)
        ax.set(ylabel="visibility (m)", yscale="log")
        ax.yaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.set(ylabel="clarity", ylim=(0, 1.05))
    if is_alone:
        _mark_faults(ax, cameras[0], variable)
    if all_times.dtype.kind == "M":
        _narrow_gaps(ax, all_times)
    _add_legend(ax, _name_of(cameras[0]) if is_alone else "")
    return ax


def plot_fog_events(events: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw a row of bars for each station, coloured by the lowest visibility of each event."""
    names, rows = np.unique(events["station"].to_numpy().astype(str), return_inverse=True)
    if ax is None:
        height = 1.8 + 0.22 * min(len(names), _MAX_NAMED_STATIONS)
        _, ax = plt.subplots(figsize=(10, height), layout="constrained")
    starts = time_axis(events, ax)
    lengths = events["duration"].to_numpy()
    if starts.dtype.kind != "M":
        lengths = lengths / np.timedelta64(1, "s")
    grades = fog_grade(events["lowest_visibility"])
    colours = [GRADE_COLOURS[grade] for grade in grades]
    ax.barh(rows, lengths, left=starts, height=0.7, color=colours, edgecolor=colours)
    ax.set_autoscalex_on(True)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    if not len(rows):
        ax.xaxis.set_visible(False)  # matplotlib would show a day of 1970
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    shown = names if len(names) <= _MAX_NAMED_STATIONS else names[:0]
    ax.set_yticks(range(len(shown)), shown, parse_math=False)
    key = [
        Patch(color=GRADE_COLOURS[grade], label=GRADE_NAMES[grade].replace("_", " "))
        for grade in np.unique(grades)
    ]
    ax.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set_title(f"{len(rows):,} fog events", loc="left")
    return ax


def _has_frame(ds: xr.Dataset) -> NDArray[np.bool_]:
    """Mark the times that have any value. Resampling fills a gap with times that have none."""
    has_value = ds.notnull().to_dataarray()
    other_dims = [dim for dim in has_value.dims if dim != "time"]
    return has_value.any(other_dims).to_numpy()


def _split_cameras(ds: xr.Dataset) -> list[xr.Dataset]:
    """Give each camera's series, without the times that a join added to it."""
    other_dims = [dim for dim in ds["visibility"].dims if dim != "time"]
    if other_dims:
        dim = other_dims[0]
        parts = [ds.isel({dim: position}) for position in range(ds.sizes[dim])]
        parts = [part.dropna("time", how="all", subset=list(ds.data_vars)) for part in parts]
        return [camera for part in parts for camera in _split_cameras(part)]
    if "station" in ds.coords and ds["station"].ndim:
        stations = ds["station"].to_numpy()
        return [ds.isel(time=stations == name) for name in pd.unique(stations)]
    return [ds]


def _name_of(camera: xr.Dataset) -> str:
    return str(camera["station"].to_numpy().flat[0]) if "station" in camera.coords else ""


def _camera_count(ax: Axes) -> int:
    return sum(line.get_gid() == _CAMERA_GID for line in ax.lines)


def _drawn_times(data: xr.Dataset | xr.DataArray) -> NDArray[Any]:
    times = data["time"].to_numpy()
    return times if times.dtype.kind == "M" else np.asarray(times / np.timedelta64(1, "s"))


def _draw_camera(
    ax: Axes, camera: xr.Dataset, variable: str, label: str, with_interval: bool
) -> None:
    times = _drawn_times(camera)
    after_gaps = _positions_after_gaps(times)
    line_times = np.insert(times, after_gaps, times[after_gaps])

    def line_values(name: str) -> NDArray[Any]:
        """Give a variable with a NaN in each gap, so that no line is drawn across it."""
        return np.insert(camera[name].to_numpy(), after_gaps, np.nan)

    number = _camera_count(ax)
    if number == 1 and ax.lines[0].get_label() == "camera":  # an earlier call drew it alone
        ax.lines[0].set_label(ax.get_title("left") or "camera")
    colour = _CAMERA_COLOURS[number % len(_CAMERA_COLOURS)]
    if camera["visibility"].isnull().all():
        label += " (uncalibrated)" if variable == "clarity" else " (no estimate)"
    values = line_values(variable)
    ax.plot(line_times, values, color=colour, label=label, gid=_CAMERA_GID, **_CAMERA_LINE)
    if with_interval:
        lower, upper = line_values("visibility_lower"), line_values("visibility_upper")
        name = None if number else "80% interval"
        ax.fill_between(line_times, lower, upper, color=colour, alpha=0.2, lw=0, label=name)


def _draw_meter(
    ax: Axes, camera: xr.Dataset, observed: xr.DataArray | xr.Dataset, tolerance: Duration
) -> None:
    """Draw every reading that is near a frame, or within the series' usual step of one."""
    if clock.clock_of(camera) == "utc" and clock.FLAG not in camera.coords:
        camera = clock.mark(camera, clock.is_utc(observed))
    readings = nearest_meters(camera, observed)[0].readings
    frame_times = pd.Index(np.unique(to_nanoseconds(camera["time"])))
    reach = parse_duration("tolerance", tolerance)
    if len(frame_times) > 1:
        reach = max(reach, int(np.median(np.diff(frame_times))) - 1)
    times = pd.Index(to_nanoseconds(readings["time"]))
    near = readings[frame_times.get_indexer(times, method="nearest", tolerance=reach) >= 0]
    if not near.size:
        raise XskyError("No reading is near a frame in time. Check both time zones.")
    ax.plot(_drawn_times(near), near.to_numpy(), ".", color=METER_COLOUR, ms=3, label="meter")


def _positions_after_gaps(times: NDArray[Any]) -> NDArray[np.intp]:
    """Give the position of the first frame after each gap in the record."""
    steps = np.diff(times)
    if not len(steps):
        return np.empty(0, np.intp)
    return np.flatnonzero(steps > _GAP_STEPS * np.median(steps)) + 1


def _narrow_gaps(ax: Axes, times: NDArray[np.datetime64]) -> None:
    """If most of the time axis would be empty, draw each gap as a narrow grey band."""
    after_gaps = _positions_after_gaps(times)
    if not 0 < len(after_gaps) <= _MAX_NARROWED_GAPS:
        return
    starts, ends = times[np.r_[0, after_gaps]], times[np.r_[after_gaps - 1, -1]]
    edges = mdates.date2num(np.column_stack([starts, ends]).ravel())
    widths = np.diff(edges)  # recorded parts and gaps, in turn
    if widths[1::2].sum() < _MAX_EMPTY_SHARE * widths.sum():
        return
    widths[1::2] = _NARROW_GAP * widths[::2].mean()
    places = np.r_[0, np.cumsum(widths)]

    # Outside the record, time runs at its usual scale.
    far = 1e6  # days
    days, drawn = (
        np.r_[edges[0] - far, edges, edges[-1] + far],
        np.r_[-far, places, places[-1] + far],
    )
    scale = (lambda x: np.interp(x, days, drawn)), (lambda x: np.interp(x, drawn, days))
    ax.set_xscale("function", functions=scale)
    ax.set_xlim(edges[0], edges[-1])
    for gap_start, gap_end in list(pairwise(edges))[1::2]:
        ax.axvspan(gap_start, gap_end, color="0.9", lw=0, zorder=0)
    labelled = [0]
    for number, place in enumerate(places[::2]):
        if place - places[2 * labelled[-1]] >= places[-1] / _MAX_TICKS:
            labelled.append(number)
    ax.set_xticks(edges[::2][labelled], pd.DatetimeIndex(starts[labelled]).strftime("%d %b\n%H:%M"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(f"{ax.get_xlabel()}, from {pd.Timestamp(times[0]):%Y}; gaps are drawn narrow")


def _mark_faults(ax: Axes, camera: xr.Dataset, variable: str) -> None:
    """Draw a cross near the bottom for each time that a fault left without a value."""
    if "quality_flag" not in camera:
        return
    flags = camera["quality_flag"].to_numpy()
    is_missing = camera[variable].isnull().to_numpy()
    if flags.dtype.kind == "f":  # an average of flags, whose bits mean nothing
        marks = {"flagged": is_missing & (flags > 0)}
    else:
        marks = {flag_label(fault): is_missing & ((flags & fault) != 0) for fault in _FAULTS}
    for number, (label, marked) in enumerate(marks.items(), start=1):
        if marked.any():
            heights = np.full(marked.sum(), _FAULT_MARK_HEIGHT)
            times = _drawn_times(camera)[marked]
            style: dict[str, Any] = {"color": f"C{number}", "transform": ax.get_xaxis_transform()}
            ax.plot(times, heights, "x", label=label, **style)


def _add_legend(ax: Axes, title: str) -> None:
    columns = 1 + (len(ax.get_legend_handles_labels()[1]) - 1) // _LEGEND_ROWS
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns)
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_title(title, loc="left", parse_math=False)
