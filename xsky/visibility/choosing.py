"""Choosing the frames that are most worth labelling, for a camera with no meter."""

import numpy as np
import xarray as xr

from xsky.camera.camera import Camera
from xsky.core.checks import check_number
from xsky.core.errors import XskyError
from xsky.core.types import Floats, Positions
from xsky.visibility.haze import LIGHTS, HazeIndex
from xsky.visibility.methods import MIN_FRAMES, create_method
from xsky.visibility.scene import sample_evenly
from xsky.visibility.screening import read_and_screen
from xsky.visibility.view import View, in_time_order

_MIN_NIGHT_LABELS = 4


def frames_to_label(ds: xr.Dataset, *, count: int = 20) -> xr.Dataset:
    """Choose a few frames that span the camera's haze, from its clearest air to its densest fog.

    Look at each frame, judge its visibility by objects at known distances, and pass those metres
    to `xsky.visibility.fit` with all of `ds`.

    Parameters
    ----------
    ds
        Frames, from `xsky.open_camera`. Up to 2,000 are read, evenly spaced.
    count
        How many to choose. Day and night each get their share.

    Returns
    -------
    xarray.Dataset
        Those frames of `ds`, in time order. None has a fault.

    Raises
    ------
    XskyError
        If fewer than `count` frames are free of faults.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames, fog_weather
    >>> truth = fog_weather(xr.date_range("2021-04-13", periods=60, freq="h"))
    >>> frames = fog_frames(truth)
    >>> chosen = xsky.visibility.frames_to_label(frames)
    >>> xsky.visibility.fit(frames, truth.sel(time=chosen.time)).training["frames"]
    20
    """
    method = create_method("haze", {})
    check_number("count", count, MIN_FRAMES, method.max_frames)
    count = int(count)
    image = in_time_order(ds)
    view = View.of(image, Camera.of(image) or Camera())
    _require(count, len(image), "")
    positions = sample_evenly(np.arange(len(image)), method.max_frames)
    screened = read_and_screen(method, view, image, positions, np.full(len(positions), np.nan))
    survey = screened.survey()
    _require(count, len(survey.features), " without a fault")

    haze = np.nan_to_num(HazeIndex.learn(survey).measure(survey.features))
    is_night = screened.lights[screened.good] == LIGHTS.index("night")
    night_count = max(round(count * is_night.mean()), min(_MIN_NIGHT_LABELS, is_night.sum()))
    day_count = min(count - night_count, (~is_night).sum())
    chosen = [
        group[_span_haze(haze[group], share)]
        for group, share in (
            (np.flatnonzero(~is_night), day_count),
            (np.flatnonzero(is_night), count - day_count),
        )
    ]
    in_order = ds if ds.get_index("time").is_monotonic_increasing else ds.sortby("time")
    return in_order.isel(time=np.sort(positions[screened.good][np.concatenate(chosen)]))


def _span_haze(haze: Floats, count: int) -> Positions:
    """Choose frames at even steps of rank and haze together, so that rare fog is included."""
    if not count:
        return np.empty(0, np.intp)
    order = np.argsort(haze, kind="stable")
    by_rank = np.linspace(0, 1, len(haze))
    by_haze = (haze[order] - haze.min()) / (np.ptp(haze) + 1e-9)
    place = (by_rank + by_haze) / 2
    chosen: list[int] = []
    for target in (np.arange(count) + 0.5) / count:
        gaps = np.abs(place - target)
        gaps[chosen] = np.inf
        chosen.append(int(gaps.argmin()))
    return order[chosen]


def _require(count: int, available: int, condition: str) -> None:
    if available < count:
        raise XskyError(
            f"There are only {available} frames{condition}, but count is {count}. "
            "Give a longer record, with both fog and clear air."
        )
