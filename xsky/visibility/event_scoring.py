"""Scoring the timing of a camera's fog events against a meter's."""

from typing import Any

import numpy as np
import xarray as xr

from xsky.core.cf import describe
from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Duration
from xsky.learning.scores import mean
from xsky.visibility.events import fog_events
from xsky.visibility.labels import RADIUS, find_labels
from xsky.visibility.scoring import TOLERANCE, require_series

_MINUTE = np.timedelta64(1, "m")
_ATTRS = {
    "detected": ("whether a camera's event overlaps the meter's", None),
    "onset_error": ("camera's onset minus the meter's", "min"),
    "clearance_error": ("camera's clearance minus the meter's", "min"),
    "event_recall": ("share of the meter's events that were detected", "1"),
    "false_events": ("number of the camera's events that overlap none of the meter's", "1"),
    "mean_onset_error": ("mean absolute error of the onsets", "min"),
    "mean_clearance_error": ("mean absolute error of the clearances", "min"),
}


def score_events(
    series: xr.Dataset,
    observed: xr.DataArray | xr.Dataset,
    *,
    tolerance: Duration = TOLERANCE,
    radius: float = RADIUS,
    threshold: float = FOG_LIMIT,
    clear_above: float | None = None,
    min_duration: Duration = "0min",
    max_gap: Duration | None = None,
) -> xr.Dataset:
    """Compare the fog events of a camera with those of a meter, at the frames that both cover.

    Parameters
    ----------
    series, observed, tolerance, radius
        As for `xsky.visibility.score`.
    threshold, clear_above, min_duration, max_gap
        As for `xsky.visibility.fog_events`.

    Returns
    -------
    xarray.Dataset
        The meter's events, each with ``detected``, ``onset_error`` and ``clearance_error``. The
        errors are minutes, positive if the camera was late, and NaN unless both saw that end.
        Also ``event_recall``, ``false_events``, ``mean_onset_error`` and ``mean_clearance_error``.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames
    >>> times = xr.date_range("2021-04-13", periods=5, freq="10min")
    >>> air = xr.DataArray([9000, 9000, 200, 200, 9000], {"time": times})
    >>> meter = air.copy(data=[9000, 200, 200, 200, 9000])
    >>> scores = xsky.visibility.score_events(fog_frames(air).sky.visibility(), meter)
    >>> scores.onset_error.values, scores.clearance_error.values
    (array([10.]), array([0.]))
    """
    require_series(series)
    labels = find_labels(series, observed, tolerance=tolerance, radius=radius)
    paired = series.isel(time=labels.positions)
    camera, meter = (
        fog_events(
            values,
            threshold=threshold,
            clear_above=clear_above,
            min_duration=min_duration,
            max_gap=max_gap,
        )
        for values in (paired, paired["visibility"].copy(data=labels.metres))
    )
    # As (meter's event, camera's event)
    overlaps = (meter["time"].to_numpy()[:, None] <= camera["end_time"].to_numpy()) & (
        camera["time"].to_numpy() <= meter["end_time"].to_numpy()[:, None]
    )
    detected = np.asarray(overlaps.any(axis=1))
    onset_error, clearance_error = np.full((2, len(detected)), np.nan)
    for row in np.flatnonzero(detected):
        truth = meter.isel(event=row)
        first, last = (camera.isel(event=np.flatnonzero(overlaps[row])[end]) for end in (0, -1))
        if truth["onset_seen"] and first["onset_seen"]:
            onset_error[row] = (first["time"] - truth["time"]) / _MINUTE
        if truth["clearance_seen"] and last["clearance_seen"]:
            clearance_error[row] = (last["end_time"] - truth["end_time"]) / _MINUTE

    variables: dict[str, Any] = {
        "detected": ("event", detected),
        "onset_error": ("event", onset_error),
        "clearance_error": ("event", clearance_error),
        "event_recall": mean(detected),
        "false_events": int((~overlaps.any(axis=0)).sum()),
        "mean_onset_error": mean(np.abs(onset_error[~np.isnan(onset_error)])),
        "mean_clearance_error": mean(np.abs(clearance_error[~np.isnan(clearance_error)])),
    }
    scores = meter.assign(variables)
    for name, (long_name, units) in _ATTRS.items():
        scores[name].attrs = {"long_name": long_name} | ({"units": units} if units else {})
    history = series.attrs.get("history", "")
    return describe(scores, title="Scores of fog events", call="score_events()", history=history)
