"""A table of how well each camera of a network is working.

The limits are rules of thumb with no published source.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core import clock
from xsky.core.cf import describe
from xsky.learning.model import Model
from xsky.visibility.alerts import latest_possible_time
from xsky.visibility.quality import Quality, flag_label
from xsky.visibility.scoring import MIN_SKILL

_MIN_JUDGED = 0.8  # share of a camera's frames
_RECENT_FRAMES = 10  # a camera with no estimate in its last frames has a fault now
_MAX_SILENCE = pd.Timedelta("1h")  # behind the network, or with no new frame,
_MAX_SILENT_STEPS = 3  # or this many of the camera's usual steps, if that is longer

# Each column's dtype, long name and units
_COLUMNS: dict[str, tuple[Any, str, str | None]] = {
    "status": (object, "the camera's worst problem, or ok", None),
    "frames": (int, "number of frames read", "1"),
    "judged": (float, "share of the frames that have a visibility", "1"),
    "commonest_flag": (object, "commonest reason for no visibility", None),
    "last_time": ("M8[ns]", "time of the last frame", None),
    "last_visibility": (float, "visibility in the last frame", "m"),
    "fog_events": (float, "number of fog events; missing if they are unknown", "1"),
    "fitted_to": (object, "stations that the model was fitted to", None),
    "station_distance": (float, "distance to the nearest of those stations", "m"),
    "log_error": (float, "log error on held-out frames", "1"),
    "constant_log_error": (float, "log error of a constant on those frames", "1"),
    "notes": (object, "errors and warnings", None),
    clock.FLAG: (bool, "whether last_time is UTC", None),
}


class CameraState(NamedTuple):
    """A camera's series and model, if it has them, and what went wrong with it."""

    name: str
    series: xr.Dataset | None
    model: Model | None
    notes: list[str]
    has_failed: bool
    #: While watching: the seconds since a new frame was last read.
    idle_seconds: float = 0.0


def health_table(cameras: Sequence[CameraState], events: xr.Dataset | None) -> xr.Dataset:
    """Give a row for each camera, along ``station``. `events` are those of all the cameras."""
    rows = [_describe(camera, events) for camera in cameras]
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"last_time": "M8[ns]"})
    # One camera with a date in the future must not make all the others seem late.
    possible = table["last_time"].where(table["last_time"] <= latest_possible_time())
    silences = possible.groupby(table[clock.FLAG]).transform("max") - table["last_time"]
    table["status"] = [
        _status(camera, silence) for camera, silence in zip(cameras, silences, strict=True)
    ]
    variables = {}
    for name, (dtype, long_name, units) in _COLUMNS.items():
        column = table[name].astype(object).fillna("") if dtype is object else table[name]
        attrs = {"long_name": long_name} | ({"units": units} if units else {})
        variables[name] = "station", column.to_numpy(dtype), attrs
    names = np.array([camera.name for camera in cameras], object)
    health = xr.Dataset(variables, {"station": names})
    return describe(health, title="Health of cameras", call="find_network_visibility()")


def _describe(camera: CameraState, events: xr.Dataset | None) -> dict[str, Any]:
    row: dict[str, Any] = {"frames": 0, clock.FLAG: False, "notes": " ".join(camera.notes)}
    if camera.model is not None:
        training = camera.model.training
        row |= camera.model.scores
        row["fitted_to"] = ", ".join(training["stations"])
        row["station_distance"] = training.get("station_distance")
    series = camera.series
    if series is None:
        return row

    flags = series["quality_flag"].to_numpy().astype(int)
    row["frames"] = len(flags)
    row["judged"] = float(series["visibility"].notnull().mean())
    row["last_visibility"] = float(series["visibility"][-1])
    if flags.any():
        commonest = max(Quality, key=lambda flag: np.count_nonzero(flags & flag))
        row["commonest_flag"] = flag_label(commonest)
    if clock.clock_of(series) != "elapsed":
        row["last_time"] = series["time"].to_numpy()[-1]
        row[clock.FLAG] = clock.is_utc(series)
        if row["judged"] and events is not None:
            row["fog_events"] = int((events["station"] == camera.name).sum())
    return row


def _status(camera: CameraState, silence: pd.Timedelta) -> str:
    series = camera.series
    if camera.has_failed:
        return "failed"
    if series is None:
        return "no frames"
    usual_step = pd.Series(series["time"].to_numpy()).diff().median()
    for wait in silence, pd.Timedelta(seconds=camera.idle_seconds):
        if wait > _MAX_SILENCE and not wait <= _MAX_SILENT_STEPS * usual_step:
            return "silent"
    flags = series["quality_flag"].to_numpy().astype(int)
    if (flags & Quality.UNCALIBRATED).all():
        return "uncalibrated"
    if flags[-1] & Quality.POSSIBLE_FOG:
        return "possible fog"
    is_judged = series["visibility"].notnull().to_numpy()
    if not is_judged[-_RECENT_FRAMES:].any():
        return "not judging now"
    if is_judged.mean() < _MIN_JUDGED:
        return "often flagged"
    if camera.model and not camera.model.scores.get("skill", 1.0) >= MIN_SKILL:
        return "no skill"
    return "ok"
