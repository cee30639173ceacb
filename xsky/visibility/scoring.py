"""Scoring a visibility series against a meter."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from xsky.core.cf import describe
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.fog import FOG_LIMIT, GRADE_ATTRS, GRADE_NAMES, fog_grade
from xsky.core.types import Duration, Floats
from xsky.learning.scores import confusion, log_error, mean, mean_relative_error, r_squared
from xsky.visibility.labels import RADIUS, find_labels

#: The default for the longest time between a frame and its observation.
TOLERANCE = "5min"

#: A model with less skill than this is no better than a constant. A rule of thumb.
MIN_SKILL = 0.1

_SCORED_VARIABLES = ["visibility", "visibility_lower", "visibility_upper"]

_LONG_NAMES = {
    "log_error": "mean of |ln(estimate / observed)|",
    "constant_log_error": "log error of always answering the median observation",
    "skill": "share of a constant's log error that is removed",
    "mean_relative_error": "mean of |estimate - observed| / observed",
    "r_squared": "share of the observed variance, in metres, that is explained",
    "within_wmo": "share within the WMO tolerance",
    "fog_accuracy": "share on the right side of 1000 m",
    "fog_recall": "share of frames observed under 1000 m that are estimated so",
    "no_fog_recall": "share of frames observed at 1000 m or more that are estimated so",
    "grade_accuracy": "share in the right fog grade",
    "coverage": "share inside the 80% interval",
    "flagged": "share of paired frames that have no estimate",
    "fitted": "share of paired frames that the model was fitted to",
    "count": "number of pairs scored",
}


def score(
    series: xr.Dataset,
    observed: xr.DataArray | xr.Dataset,
    *,
    tolerance: Duration = TOLERANCE,
    radius: float = RADIUS,
) -> xr.Dataset:
    """Score ``ds.sky.visibility()`` against a meter, by the papers' measures and the WMO's.

    Frames without an estimate count in ``flagged``, and in nothing else. Fog is visibility under
    1,000 m. Scores on frames that the model was fitted to are too good, and give a warning.

    Parameters
    ----------
    series
        The estimates, for frames that the model was not fitted to.
    observed
        Metres along time, or reports. The stations are chosen as in `xsky.visibility.fit`.
    tolerance
        The longest time between a frame and its observation.
    radius
        Metres within which stations count as nearby.

    Returns
    -------
    xarray.Dataset
        One number for each score, ``accuracy_by_grade``, the ``confusion`` matrix, and the pairs
        ``estimate`` and ``observed``. Grades are numbered as in ``fog_grade``.

    Raises
    ------
    XskyError
        If no station is within `radius` of the camera, or no observation is near a frame in time.

    See Also
    --------
    xsky.visibility.estimate : Gives the series.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames
    >>> times = xr.date_range("2021-04-13", periods=3, freq="h")
    >>> meter = xr.DataArray([5000, 700, 100], {"time": times})
    >>> series = xsky.visibility.estimate(fog_frames(meter))
    >>> float(xsky.visibility.score(series, meter).fog_accuracy)
    1.0
    """
    require_series(series)
    labels = find_labels(series, observed, tolerance=tolerance, radius=radius)
    paired = series[_SCORED_VARIABLES].isel(time=labels.positions).compute()
    estimate, lower, upper = paired.to_dataarray().to_numpy().astype(float)
    has_estimate = ~np.isnan(estimate)
    scored_estimate, scored_observed = estimate[has_estimate], labels.metres[has_estimate]
    in_interval = (lower <= labels.metres) & (labels.metres <= upper)

    scores = measures(scored_estimate, scored_observed)
    scores["coverage"] = mean(in_interval[has_estimate])
    scores["flagged"] = mean(~has_estimate)
    scores["fitted"] = 0.0
    if "was_fitted" in series.variables:
        scores["fitted"] = mean(series["was_fitted"].to_numpy()[labels.positions])
    if scores["fitted"]:
        warnings.warn(
            f"The model was fitted to {scores['fitted']:.0%} of these frames, so the scores are "
            "too good. Score other frames, or read model.scores, which were held out.",
            XskyWarning,
            stacklevel=2,
        )
    scores["count"] = int(has_estimate.sum())
    variables: dict[str, Any] = {
        name: ((), value, _attrs(_LONG_NAMES[name])) for name, value in scores.items()
    }

    counts = confusion(fog_grade(scored_estimate), fog_grade(scored_observed), len(GRADE_NAMES))
    count_by_grade = np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)
    accuracy_by_grade = np.diag(counts) / count_by_grade
    variables |= {
        "accuracy_by_grade": ("grade", accuracy_by_grade, _attrs("share in the right grade")),
        "confusion": (("grade", "estimated_grade"), counts, _attrs("number of pairs")),
        "estimate": ("time", estimate, _attrs("visibility from the camera", "m")),
        "observed": ("time", labels.metres, _attrs("visibility from the meter", "m")),
    }
    grades = np.arange(len(GRADE_NAMES), dtype=np.int8)
    grade_coords = {name: (name, grades, GRADE_ATTRS) for name in ("grade", "estimated_grade")}
    result = xr.Dataset(variables, {**paired.coords, **grade_coords})
    history = series.attrs.get("history", "")
    return describe(result, title="Visibility scores", call="score()", history=history)


def measures(estimate: Floats, observed: Floats) -> dict[str, float]:
    """Give the scores that need only estimates and observations, in metres."""
    observed_fog = observed < FOG_LIMIT
    estimated_fog = estimate < FOG_LIMIT
    error = log_error(estimate, observed)
    median = np.median(observed) if len(observed) else np.nan
    constant_error = log_error(np.full(len(observed), median), observed)
    return {
        "log_error": error,
        "constant_log_error": constant_error,
        "skill": 1 - error / constant_error if constant_error else np.nan,
        "mean_relative_error": mean_relative_error(estimate, observed),
        "r_squared": r_squared(estimate, observed),
        "within_wmo": mean(np.abs(estimate - observed) <= wmo_tolerance(observed)),
        "fog_accuracy": mean(observed_fog == estimated_fog),
        "fog_recall": mean(estimated_fog[observed_fog]),
        "no_fog_recall": mean(~estimated_fog[~observed_fog]),
        "grade_accuracy": mean(fog_grade(estimate) == fog_grade(observed)),
    }


def wmo_tolerance(metres: Floats) -> Floats:
    """Give the WMO's tolerance for a meter: 50 m up to 600 m, 10% up to 1500 m, and then 20%.

    Examples
    --------
    >>> wmo_tolerance(np.array([600, 1000, 5000]))
    array([  50.,  100., 1000.])
    """
    return np.select([metres <= 600, metres <= 1500], [50.0, 0.1 * metres], 0.2 * metres)


def require_series(series: object) -> None:
    """Refuse anything but one camera's whole series."""
    is_series = isinstance(series, xr.Dataset) and all(
        name in series and series[name].dims == ("time",) for name in _SCORED_VARIABLES
    )
    if not is_series:
        raise XskyError("Give the whole Dataset from ds.sky.visibility(): one camera, along time.")


def _attrs(long_name: str, units: str = "1") -> dict[str, str]:
    return {"long_name": long_name, "units": units}
