"""Estimating a camera's visibility through time.

There are two lazy steps. First each frame is read alone (`readers.py`). Then each block of
readings is completed with what depends on earlier frames: the test for a frozen picture, and a
model's trailing mean and interval.
"""

import warnings
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import ArrayLike, NDArray

from xsky.camera.camera import Camera, site_coords
from xsky.camera.frames import map_frames, map_runs
from xsky.camera.regions import Mask
from xsky.core.cf import describe
from xsky.core.clock import clock_of
from xsky.core.durations import parse_duration, to_nanoseconds
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.fog import FOG_LIMIT, GRADE_ATTRS, fog_grade
from xsky.core.sun import apparent_sun
from xsky.core.types import Duration, Floats, Nanoseconds, PathLike, Positions
from xsky.learning.model import Model, as_model, part
from xsky.visibility import readers
from xsky.visibility.interval import ErrorTable, Estimates
from xsky.visibility.landmarks import LandmarkWindows
from xsky.visibility.methods import check_method
from xsky.visibility.quality import FROZEN_AFTER, Quality, is_frozen
from xsky.visibility.readers import Reader
from xsky.visibility.scene import SAMPLE_SIZE, sample_evenly
from xsky.visibility.view import View, in_time_order

#: The further error, in log visibility, of a model on a camera that it was not fitted to.
#: `recipes/visibility_without_meter.py` finds errors of this order between two real cameras.
TRANSFER_SPREAD = 3.0

_MIN_SUN_ELEVATION = -6.0  # degrees; the end of civil twilight

HOW_TO_CALIBRATE = (
    "For metres, fit a model with xsky.visibility.fit(): to a meter, to a distant station, or to "
    "twenty frames that you label. Or list landmarks at known distances in the camera file."
)

_ATTRS: dict[str, dict[str, Any]] = {
    "visibility": {
        "standard_name": "visibility_in_air",
        "long_name": "meteorological optical range",
        "units": "m",
        "ancillary_variables": "visibility_lower visibility_upper quality_flag",
    },
    "visibility_lower": {"long_name": "lower end of the 80% interval", "units": "m"},
    "visibility_upper": {"long_name": "upper end of the 80% interval", "units": "m"},
    "fog_probability": {"long_name": "probability of visibility under 1000 m", "units": "1"},
    "fog_grade": GRADE_ATTRS,
    "clarity": {"long_name": "share of its clear-air contrast that the scene keeps", "units": "1"},
    "quality_flag": {
        "standard_name": "quality_flag",
        "long_name": "reasons why a frame has no visibility",
        "flag_masks": np.array(list(Quality), np.int16),
        "flag_meanings": " ".join(str(flag.name).lower() for flag in Quality),
    },
}
_WAS_FITTED_ATTRS = {"long_name": "whether the model was fitted to this frame"}
_INTEGER_DTYPES = {"fog_grade": np.int8, "quality_flag": np.int16}


def estimate(
    ds: xr.Dataset,
    model: Model | PathLike | None = None,
    *,
    every: Duration | None = None,
    transfer: bool = False,
    reference: xr.Dataset | None = None,
) -> xr.Dataset:
    """Estimate visibility from camera frames, lazily.

    Parameters
    ----------
    ds
        Frames, from `xsky.open_camera`.
    model
        From `xsky.visibility.fit`, or its path. Without one, the camera file's model is used, or
        else its landmarks. With neither there are no metres, only ``clarity``.
    every
        Read only the first frame of each such period, such as "1min".
    transfer
        Allow a model that was fitted to another camera, with a much wider interval.
    reference
        Without a model of this camera: the frames from which its scene is learned, by default
        `ds`. Give a longer record if `ds` has few frames, or no clear ones.

    Returns
    -------
    xarray.Dataset
        In time order: ``visibility`` (m), its 80% interval ``visibility_lower`` to
        ``visibility_upper``, ``fog_probability``, ``fog_grade``, ``clarity``, and
        ``quality_flag``, whose bits are those of `xsky.visibility.Quality`. A frame with any flag
        has NaN metres and grade -1. The coordinate ``was_fitted`` marks the frames whose labels
        the model was fitted to.

    Raises
    ------
    XskyError
        If the model was fitted to another camera or crop, and `transfer` is false.

    See Also
    --------
    xsky.visibility.fit : Fit a model to a camera.
    xsky.visibility.score : Compare the result with a meter.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames
    >>> times = xr.date_range("2021-04-13", periods=3, freq="h")
    >>> frames = fog_frames(xr.DataArray([5000, 700, 100], {"time": times}))
    >>> xsky.visibility.estimate(frames).fog_grade.to_numpy()
    array([1, 2, 4], dtype=int8)
    """
    image = in_time_order(ds)
    camera = Camera.of(image) or Camera()
    view = View.of(image, camera)
    model = camera.visibility_model if model is None else model
    landmarks = None
    if model is None:
        transfer = False
        if camera.landmarks:
            landmarks = LandmarkWindows.of(view, camera.landmarks)
    else:
        model = as_model(model, "visibility")
        check_method(model.method)
        if not transfer:
            _require_same_camera(model, camera, view)
            view = View.of(image, camera, model.preprocessing["view"])

    times = to_nanoseconds(image["time"])
    positions = _first_in_each_period(times, every)
    # One node for the model, so that its weights are in the graph once.
    shared_model = dask.delayed(model, pure=True, traverse=False)
    if model and not transfer:
        reader = dask.delayed(partial(Reader.of_model, view), pure=True)(shared_model)
    else:
        sampled_image, sampled = _scene_sample(image, positions, reference)
        reduce = partial(readers.reduce_frames, view, landmarks)
        runs = map_runs(reduce, sampled_image, positions=sampled)
        learn_scene = dask.delayed(partial(Reader.of_sample, view, landmarks), pure=True)
        reader = learn_scene(shared_model, *runs)
    readings = map_frames(
        readers.read_frame,
        image,
        shape=(readers.COLUMN_COUNT,),
        dtype=float,
        positions=positions,
        setup=reader,
    )
    memory = model.preprocessing["memory_seconds"] if model else 0.0
    flags = np.zeros(len(positions), int)
    if landmarks:
        flags[_is_sun_down(image, camera)[positions]] = Quality.TOO_DARK
    table = _complete_blocks(readings, times[positions], flags, shared_model, memory, transfer)
    series = _to_dataset(table, image, positions)
    fitted_times: ArrayLike = []
    if model and not transfer:
        fitted_times = model.arrays.get("fitted_times", [])
    series.coords["was_fitted"] = "time", np.isin(times[positions], fitted_times), _WAS_FITTED_ATTRS

    if model:
        source = f"{model.method} model"
    elif landmarks:
        source = "landmarks"
    else:
        source = "uncalibrated"
    call = f"visibility({source}, every={every!r}, transfer={bool(transfer)})"
    history = ds.attrs.get("history", "")
    series = describe(series, title="Camera visibility", call=call, kind="series", history=history)
    if source == "uncalibrated":
        series.attrs["comment"] = HOW_TO_CALIBRATE
        message = f"The camera is uncalibrated, so it gives clarity alone. {HOW_TO_CALIBRATE}"
        warnings.warn(message, XskyWarning, stacklevel=2)
    return series


def _require_same_camera(model: Model, camera: Camera, view: View) -> None:
    """Refuse a model that was fitted to another camera, size, crop or set of masks."""
    fitted_name = model.preprocessing["camera"]
    fitted_view = model.preprocessing["view"]
    fitted_masks = [Mask(**mask) for mask in fitted_view["masks"]]
    current_view = view.describe()
    default_name = Camera.name

    if fitted_name != camera.name and default_name not in (fitted_name, camera.name):
        cause = f"camera {fitted_name!r}, not {camera.name!r}"
    elif fitted_view["size"] != current_view["size"]:
        fitted_width, fitted_height = fitted_view["size"]
        width, height = current_view["size"]
        cause = f"pictures of {fitted_width}x{fitted_height} pixels, not {width}x{height}"
    elif fitted_view["corners"] != current_view["corners"]:
        cause = "another crop of the picture"
    elif any(mask not in fitted_masks for mask in view.masks):
        # A masked area loses its contrast, which the model would take for haze.
        cause = "pictures without one of this camera's overlay masks"
    else:
        return
    raise XskyError(
        f"The model was fitted to {cause}. Fit one to this camera with xsky.visibility.fit(), "
        "or give transfer=True to use it anyway, with a much wider interval."
    )


def _scene_sample(
    image: xr.DataArray, positions: Positions, reference: xr.Dataset | None
) -> tuple[xr.DataArray, Positions]:
    """Give the frames from which to learn the scene, and the positions to read among them."""
    if reference is None:
        return image, sample_evenly(positions, SAMPLE_SIZE)
    frames = in_time_order(reference)
    if not len(frames) or frames.shape[1:3] != image.shape[1:3]:
        raise XskyError("reference= must hold frames of the same camera, of the same size.")
    return frames, sample_evenly(np.arange(len(frames)), SAMPLE_SIZE)


def _is_sun_down(image: xr.DataArray, camera: Camera) -> NDArray[np.bool_]:
    """Mark the frames that are known, from their place and time, to have no daylight."""
    if camera.latitude is None or camera.longitude is None or clock_of(image) != "utc":
        return np.zeros(len(image), bool)
    times = image["time"].to_numpy()
    _, elevation = apparent_sun(times, latitude=camera.latitude, longitude=camera.longitude)
    return np.asarray(elevation < _MIN_SUN_ELEVATION)


def _first_in_each_period(times: Nanoseconds, every: Duration | None) -> Positions:
    period = 0 if every is None else parse_duration("every", every)
    if not period:
        return np.arange(len(times))
    _, positions = np.unique(times // period, return_index=True)
    return positions


def _complete_blocks(
    readings: da.Array,
    times: Nanoseconds,
    flags: NDArray[np.int64],
    model: Delayed,
    memory: float,
    transfer: bool,
) -> da.Array:
    """Apply `_complete_block` lazily, giving each block the earlier blocks that affect it.

    Dask's ``map_overlap`` does not suit, because the overlap is a length of time, and so is a
    different number of frames for each block.
    """
    if not len(times):
        empty: da.Array = da.empty((len(_ATTRS), 0), dtype=np.float32)
        return empty
    blocks = list(readings.to_delayed(optimize_graph=False).ravel())
    edges = np.cumsum([0, *readings.chunks[0]])
    complete = dask.delayed(_complete_block, pure=True)
    completed = []
    for index, (start, stop) in enumerate(pairwise(edges)):
        oldest_averaged = times.searchsorted(times[start] - int(memory * 1e9))
        # Whether that frame is frozen depends on the last frame at least a minute before it.
        oldest_needed = times.searchsorted(times[oldest_averaged] - FROZEN_AFTER) - 1
        first = max(int(edges.searchsorted(oldest_needed, side="right")) - 1, 0)
        count = int(stop - start)
        needed = slice(edges[first], stop)
        task = complete(
            blocks[first : index + 1], times[needed], flags[needed], count, model, memory, transfer
        )
        completed.append(da.from_delayed(task, (len(_ATTRS), count), dtype=np.float32))
    table: da.Array = da.concatenate(completed, axis=1)
    return table


def _complete_block(
    blocks: list[Floats],
    times: Nanoseconds,
    known_flags: NDArray[np.int64],
    count: int,
    model: Model | None,
    memory: float,
    transfer: bool,
) -> Floats:
    """Give the last `count` frames' results as (variable, time), in the order of `_ATTRS`."""
    readings = np.concatenate(blocks)
    flags = readings[:, readers.FLAG].astype(int) | known_flags
    frozen = is_frozen(readings[:, readers.SIGNATURE], times)
    flags[frozen] |= Quality.FROZEN
    is_beyond_labels = readings[:, readers.BEYOND_LABELS].astype(bool)
    is_unproven_all_clear = is_beyond_labels & (readings[:, readers.VISIBILITY] >= FOG_LIMIT)
    flags[is_unproven_all_clear & (flags == Quality.GOOD)] = Quality.POSSIBLE_FOG
    good = flags == Quality.GOOD
    readings[frozen, readers.CLARITY] = np.nan
    readings[~good, readers.ESTIMATES] = np.nan

    if model:
        estimates = _mean_and_interval(readings[good], times[good], model, memory, transfer)
        readings[good, readers.ESTIMATES] = np.column_stack(estimates)

    block = readings[-count:].astype(np.float32)
    visibility, lower, upper, fog_probability = block[:, readers.ESTIMATES].T
    variables = {
        "visibility": visibility,
        "visibility_lower": lower,
        "visibility_upper": upper,
        "fog_probability": fog_probability,
        "fog_grade": fog_grade(visibility),
        "clarity": block[:, readers.CLARITY],
        "quality_flag": flags[-count:],
    }
    return np.array([variables[name] for name in _ATTRS], np.float32)


def _mean_and_interval(
    readings: Floats, times: Nanoseconds, model: Model, memory: float, transfer: bool
) -> Estimates:
    """Average a model's readings of frames that have no flag, and give each its interval."""
    method, _, _ = model.built(readers.load_method)
    unsmoothed = readings[:, readers.VISIBILITY]
    own = np.log(unsmoothed)
    smoothed = method.averaging.smooth(own, times, memory)
    # Beyond the labels, the mean must not turn a frame's fog into an all-clear.
    is_beyond_labels = readings[:, readers.BEYOND_LABELS].astype(bool)
    hides_fog = is_beyond_labels & (smoothed >= np.log(FOG_LIMIT))
    smoothed = np.where(hides_fog, own, smoothed)

    spread = method.averaging.spread(readings[:, readers.SPREAD], own, times, memory)
    errors = model.built(_transfer_errors if transfer else _held_out_errors)
    estimates = errors.look_up(smoothed, spread)
    # The mean shows a sudden fog late, so the interval extends down to the frame's own value.
    return estimates._replace(lower=np.minimum(estimates.lower, unsmoothed))


def _to_dataset(table: da.Array, image: xr.DataArray, positions: Positions) -> xr.Dataset:
    """Make a variable of each row of `table`, with the coordinates of the frames that were read."""
    variables = {}
    for row, (name, attrs) in enumerate(_ATTRS.items()):
        dtype = _INTEGER_DTYPES.get(name, np.float32)
        variables[name] = ("time", table[row].astype(dtype), dict(attrs))
    time_coords = {
        name: coord.variable[positions]
        for name, coord in image.coords.items()
        if coord.dims == ("time",)
    }
    return xr.Dataset(variables, time_coords | site_coords(image))


def _held_out_errors(model: Model, extra_spread: float = 0.0) -> ErrorTable:
    spread = float(np.hypot(model.preprocessing["label_spread"], extra_spread))
    return ErrorTable(**part("errors", model.arrays), spread=spread)


def _transfer_errors(model: Model) -> ErrorTable:
    return _held_out_errors(model, TRANSFER_SPREAD)
