"""Fitting a visibility model to a camera.

The thresholds here are rules of thumb with no published source.
"""

import json
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.camera import Camera
from xsky.core.checks import check_choice, check_number
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.fog import FOG_LIMIT, fog_grade
from xsky.core.types import Duration, Floats, PathLike, Positions
from xsky.learning.model import Model, prefixed
from xsky.learning.splits import time_folds
from xsky.visibility import cautions
from xsky.visibility.calibration import rank_errors
from xsky.visibility.labels import RADIUS, Labels, find_distribution, find_labels
from xsky.visibility.methods import MIN_FRAMES, Examples, Fitted, Method, MethodName, create_method
from xsky.visibility.methods.haze import HazeMethod
from xsky.visibility.quality import Quality, fault_names
from xsky.visibility.scene import sample_evenly
from xsky.visibility.scoring import TOLERANCE, measures
from xsky.visibility.screening import Screened, read_and_screen
from xsky.visibility.view import View, in_time_order

Pairing = Literal["time", "distribution"]

_SURVEY_SIZE = 600  # frames; a shorter record of labels is filled up with unlabelled frames
_MIN_UNLABELLED_DIVISOR = 4  # a longer one gets a quarter as many, in case a light has no labels
_MIN_FOGGY_HAZE_RANGE = 0.15  # frames whose index varies less show no fog, or nothing else

# A model that has seen no fog accepts clarity down to this fraction of its frames' 10th percentile.
_CLARITY_MARGIN = 0.95


class _Outcome(NamedTuple):
    """What either pairing gives, for the model's file."""

    fitted: Fitted
    screened: Screened
    #: The labels and the times of the frames that were fitted.
    metres: Floats
    times: NDArray[Any]
    #: Pairs of estimated and true log visibility, from which intervals are made.
    errors: tuple[Floats, Floats]
    scores: dict[str, float]
    #: What `cautions.py` says of the labels.
    cautions: list[str]


def fit(
    ds: xr.Dataset,
    observed: xr.DataArray | xr.Dataset,
    *,
    method: MethodName = "haze",
    pairing: Pairing = "time",
    tolerance: Duration = TOLERANCE,
    hold_out: Duration = "auto",
    radius: float = RADIUS,
    distance: float | None = None,
    seed: int = 0,
    max_frames: int | None = None,
    memory: Duration | None = None,
    regions: Sequence[Sequence[float]] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    size: int | None = None,
) -> Model:
    """Fit a model that gives this camera's visibility in metres.

    The labelled frames are read, and up to 600 others. Those with a quality fault are left out. On
    a cluster the workers read them, and the training runs here.

    Parameters
    ----------
    ds
        Frames, from `xsky.open_camera`.
    observed
        Metres along one dimension with a ``time`` coordinate; or reports, from
        `xsky.open_stations`. A meter within 1 km is the camera's own. Without one, the nearest
        stations are used, and the interval is wider the farther they are.
    method
        "haze"; or "tiles", which has no physics under it; or one of the papers': "regression",
        "strips" or "uresnet". The last two are networks, and need the ``torch`` extra.
    pairing
        "time" labels each frame with the observation of its time. "distribution" uses only how
        often each visibility occurs, so the observations may be from other dates. It suits a
        station whose fog is as common as the camera's, but comes at other times.
    tolerance
        The longest time between a frame and its label.
    hold_out
        The blocks of time that validation keeps together, such as "1D" or "30min". By default
        they are days, or fifteenths of a record of under five days. "random" splits single
        frames, which makes the scores look better than they are.
    radius
        Metres within which meters count as nearby.
    distance
        Metres from the camera to a single station, if a position is missing. Give 0 for a meter
        beside the camera, or NaN for one that is somewhere else.
    seed
        For a network's training, and for ``hold_out="random"``.
    max_frames
        The most labelled frames to use: by default 2,000, or 8,000 for a network. The commonest
        fog grades are thinned first.
    memory
        For "haze" and "tiles": the time over which estimates are averaged, such as "0min" for each
        frame alone. By default it is whatever follows the meter best, up to 15 minutes.
    regions
        For "regression": boxes of left, top, right and bottom pixels. By default eight are chosen.
    epochs, batch_size
        For a network: passes over the frames (40), and frames in a step (16).
    device
        For a network: a torch device. By default a GPU, if there is one.
    checkpoint
        For a network: a folder in which training keeps its state, so that the same call resumes.
    size
        For "uresnet": the side, in pixels, of the square to which frames are shrunk (224).

    Returns
    -------
    Model
        For ``ds.sky.visibility(model)``. Its ``scores`` are those on the held-out blocks, and
        include its ``skill`` against a constant. With ``pairing="distribution"`` there are none.

    Raises
    ------
    XskyError
        If fewer than ten good frames have a label, or an option belongs to another method.

    See Also
    --------
    xsky.visibility.estimate : Use the model.
    xsky.visibility.frames_to_label : Choose frames to label, where there is no meter.
    xsky.visibility.score : Test it on other frames.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames, fog_weather
    >>> meter = fog_weather(xr.date_range("2021-04-13", periods=90, freq="30min"))
    >>> model = xsky.visibility.fit(fog_frames(meter), meter)
    >>> model.scores["fog_accuracy"] > 0.95
    True
    """
    options = {
        "max_frames": max_frames,
        "memory": memory,
        "regions": regions,
        "epochs": epochs,
        "batch_size": batch_size,
        "device": device,
        "checkpoint": checkpoint,
        "size": size,
    }
    given_options = {name: value for name, value in options.items() if value is not None}
    estimator = create_method(method, given_options)
    check_choice("pairing", pairing, ("time", "distribution"))
    check_number("radius", radius, 0, 1e6)
    check_number("seed", seed, 0, 2**32)
    image = in_time_order(ds)
    camera = Camera.of(image) or Camera()
    view = View.of(image, camera)

    if pairing == "time":
        labels = find_labels(image, observed, tolerance=tolerance, radius=radius, distance=distance)
        outcome = _fit_pairs(estimator, view, image, labels, hold_out, seed)
    elif isinstance(estimator, HazeMethod):
        labels = find_distribution(image, observed, radius=radius, distance=distance)
        outcome = _fit_distribution(estimator, view, image, labels.metres)
    else:
        raise XskyError(f"pairing='distribution' needs method='haze', not {method!r}.")
    fitted, screened, metres, times, errors, scores, about_labels = outcome
    messages = [
        *cautions.about_station(labels),
        *cautions.about_faults(screened),
        *about_labels,
        *cautions.about_skill(scores),
    ]
    for message in messages:
        warnings.warn(message, XskyWarning, stacklevel=2)

    preprocessing = {
        "camera": camera.name,
        "view": view.describe(),
        "options": {name: getattr(estimator, name) for name in estimator.saved_options},
        "memory_seconds": fitted.memory,
        "excused_flags": int(screened.excused),
        "least_clarity": _min_familiar_clarity(estimator, screened, metres),
        "label_spread": labels.spread,
    }
    training = {
        "pairing": pairing,
        "frames": len(times),
        "faulty_frames": int((~screened.good).sum()),
        "held_out_frames": int((~np.isnan(fitted.held_out)).sum()),
        "hold_out": str(hold_out),
        "period": [str(times[0]), str(times[-1])],
        "metres": [float(metres.min()), float(metres.max())],
        "stations": [name for name in labels.stations if name],
        "station_distance": None if np.isnan(labels.distance) else float(labels.distance),
        "seed": int(seed),
        "cautions": messages,
    }
    arrays = prefixed("method", fitted.arrays)
    arrays |= prefixed("scene", screened.scene.to_arrays())
    arrays |= prefixed("errors", {"estimate": errors[0], "observed": errors[1]})
    if pairing == "time":
        arrays["fitted_times"] = to_nanoseconds(times)
    return Model(
        task="visibility",
        method=method,
        preprocessing=json.loads(json.dumps(preprocessing)),  # as it will come back from a file
        training=training | fitted.training,
        scores=scores,
        arrays=arrays,
    )


def _fit_pairs(
    method: Method, view: View, image: xr.DataArray, labels: Labels, hold_out: Duration, seed: int
) -> _Outcome:
    kept = _thin_common_grades(labels.metres, int(method.max_frames))
    _require_enough(len(kept), "have a label", "Give a longer record, or tolerance=.")
    positions = labels.positions[kept]
    all_times = image["time"].to_numpy()
    time_folds(all_times[positions], hold_out=hold_out)  # refuses a bad one before any is read
    all_metres = np.full(len(image), np.nan)
    all_metres[positions] = labels.metres[kept]
    if method.extrapolates:
        survey_size = min(_SURVEY_SIZE, int(method.max_frames))
        room = max(survey_size - len(positions), survey_size // _MIN_UNLABELLED_DIVISOR)
        positions = np.union1d(positions, sample_evenly(np.flatnonzero(np.isnan(all_metres)), room))

    screened = read_and_screen(method, view, image, positions, all_metres[positions])
    labelled = ~np.isnan(all_metres[positions])
    _require_good(screened.flags[labelled])
    usable = labelled & screened.good
    metres, times = all_metres[positions[usable]], all_times[positions[usable]]
    examples = Examples(
        inputs=screened.inputs[usable],
        observed=np.log(metres),
        times=to_nanoseconds(times),
        folds=time_folds(times, hold_out=hold_out, seed=seed),
        seed=seed,
        survey=screened.survey(),
        frame_gap=_frame_gap(image),
        is_own_meter=labels.is_own_meter,
    )
    fitted = method.fit(examples)
    held_out = ~np.isnan(fitted.held_out)
    estimate = fitted.held_out[held_out]
    scores = measures(np.exp(estimate).round(3), metres[held_out])
    errors = estimate, examples.observed[held_out]
    about_labels = [
        *cautions.about_range(method, metres, is_own_meter=examples.is_own_meter),
        *cautions.about_lights(method, screened, usable, metres),
    ]
    return _Outcome(fitted, screened, metres, times, errors, scores, about_labels)


def _fit_distribution(
    method: HazeMethod, view: View, image: xr.DataArray, metres: Floats
) -> _Outcome:
    _require_enough(len(image), "were given", "Give a longer record.")
    positions = sample_evenly(np.arange(len(image)), int(method.max_frames))
    screened = read_and_screen(method, view, image, positions, np.full(len(positions), np.nan))
    _require_good(screened.flags)
    fitted = method.fit_distribution(screened.survey(), np.log(metres), _frame_gap(image))
    is_haze_steady = fitted.training["haze_range"] < _MIN_FOGGY_HAZE_RANGE
    if is_haze_steady and cautions.has_fog_and_clear_air(metres):
        raise XskyError(
            f"The observations run from {metres.min():.0f} to {metres.max():.0f} m, but the "
            "frames' haze hardly changes, so their distributions cannot be matched. Give a record "
            "of frames with both fog and clear air."
        )
    times = image["time"].to_numpy()[positions[screened.good]]
    about_labels = list(cautions.about_range(method, metres, is_own_meter=False))
    return _Outcome(fitted, screened, metres, times, rank_errors(np.log(metres)), {}, about_labels)


def _frame_gap(image: xr.DataArray) -> float:
    return float(np.median(np.diff(to_nanoseconds(image["time"]))))


def _thin_common_grades(metres: Floats, max_count: int) -> Positions:
    """Choose at most `max_count` labels, so that those of rare fog grades all stay.

    From the rarest grade to the commonest, each may take an equal share of the remaining places.
    """
    grades = fog_grade(metres)
    groups = [np.flatnonzero(grades == grade) for grade in np.unique(grades)]
    kept: list[int] = []
    for index, group in enumerate(sorted(groups, key=len)):
        places_left = max_count - len(kept)
        groups_left = len(groups) - index
        kept.extend(sample_evenly(group, places_left // groups_left))
    return np.sort(kept)


def _min_familiar_clarity(method: Method, screened: Screened, metres: Floats) -> float:
    """Give the clarity under which a frame is unfamiliar, or zero if there is no such limit.

    A model that cannot extrapolate would otherwise report clear air in denser fog than it has seen.
    """
    if method.extrapolates or metres.min() < FOG_LIMIT:
        return 0.0
    clarity = np.nan_to_num(screened.clarity[screened.good])
    return float(_CLARITY_MARGIN * np.quantile(clarity, 0.1))


def _require_good(flags: NDArray[np.int64]) -> None:
    condition = f"are free of faults ({fault_names(flags)})"
    _require_enough((flags == Quality.GOOD).sum(), condition, "Look at the frames and masks.")


def _require_enough(count: int, condition: str, remedy: str) -> None:
    if count < MIN_FRAMES:
        raise XskyError(
            f"Only {count} frames {condition}, but a fit needs {MIN_FRAMES}, and does best "
            f"with a few hundred. {remedy}"
        )
