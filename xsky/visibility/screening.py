"""Reading the frames for a fit, and finding those with a fault.

The thresholds here are rules of thumb with no published source.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.frames import map_runs
from xsky.camera.source import Frame
from xsky.core.durations import to_nanoseconds
from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Floats, Pixels, Positions
from xsky.parallel.cluster import compute
from xsky.visibility.detail import Detail
from xsky.visibility.haze import Survey
from xsky.visibility.lamplight import Lamplight, light_features
from xsky.visibility.methods import MIN_FRAMES, Method
from xsky.visibility.quality import Quality, is_frozen, signature
from xsky.visibility.scene import SAMPLE_SIZE, Scene, sample_evenly
from xsky.visibility.view import View

_FRAMES_PER_TASK = 128
_CLEAREST_DIVISOR = 8  # half of the scene's sample is from the clearest one in this many frames

# Faults that dense fog can cause by itself, and when they are put down to fog
_FOG_LIKE_FAULTS = Quality.WET_LENS, Quality.VIEW_BLOCKED, Quality.CAMERA_MOVED
_MIN_FLAGGED_FRACTION = 0.05  # of all frames
_MIN_FOGGY_FRACTION = 0.9  # of the frames with that fault


@dataclass(frozen=True, eq=False)
class Screened:
    """Frames that were read, and tested against the scene that they show."""

    #: What `Method.extract` gave for each frame.
    inputs: NDArray[Any]
    thumbnails: Pixels
    flags: NDArray[np.int64]
    clarity: Floats
    #: Learned from the frames that have no fault.
    lamplight: Lamplight
    #: Each frame's place in `haze.LIGHTS`.
    lights: Positions
    scene: Scene
    #: The kinds of fault that are put down to fog, and so are not in `flags`.
    excused: Quality

    @property
    def good(self) -> NDArray[np.bool_]:
        """Which frames have no fault."""
        return np.asarray(self.flags == Quality.GOOD)

    def survey(self) -> Survey:
        """Give the frames that have no fault."""
        return Survey(self.inputs[self.good], self.thumbnails[self.good], self.lamplight)


def read_and_screen(
    method: Method, view: View, image: xr.DataArray, positions: Positions, metres: Floats
) -> Screened:
    """Read the frames at `positions`, in parallel. `metres` are their labels, or NaN."""
    extract_run = partial(_extract_run, method, view)
    tasks = map_runs(extract_run, image, positions=positions, max_length=_FRAMES_PER_TASK)
    by_run = zip(*compute(*tasks), strict=True)
    inputs, thumbnails = (np.concatenate(arrays) for arrays in by_run)

    light = np.stack([light_features(thumbnail) for thumbnail in thumbnails])
    scene = Scene.learn([Detail(thumbnails[index]) for index in _scene_sample(light, metres)])
    assessments = [scene.assess(Detail(thumbnail)) for thumbnail in thumbnails]
    flags = np.array([assessment.flag for assessment in assessments])
    clarity = np.array([assessment.clarity for assessment in assessments])
    labelled = ~np.isnan(metres)
    excused = _faults_caused_by_fog(flags[labelled], metres[labelled] < FOG_LIMIT)
    flags &= ~int(excused)
    signatures = np.stack([signature(thumbnail) for thumbnail in thumbnails])
    times = to_nanoseconds(image["time"])[positions]
    flags[is_frozen(signatures, times)] |= Quality.FROZEN
    lamplight = Lamplight.learn(light[flags == Quality.GOOD])
    lights = lamplight.is_night(light).astype(np.intp)
    return Screened(inputs, thumbnails, flags, clarity, lamplight, lights, scene, excused)


def _extract_run(
    method: Method, view: View, frames: Iterator[Frame], _: Positions
) -> tuple[NDArray[Any], Pixels]:
    inputs, thumbnails = [], []
    for frame in map(method.decoded, frames):
        thumbnail = view.grey(frame)
        thumbnails.append(thumbnail)
        inputs.append(method.extract(view, frame, Detail(thumbnail)))
    return np.stack(inputs), np.stack(thumbnails)


def _scene_sample(light: Floats, metres: Floats) -> Positions:
    """Choose frames of the day and of the night; of each, up to half are the clearest ones."""
    is_night = Lamplight.learn(light).is_night(light)
    samples = []
    for group in np.flatnonzero(~is_night), np.flatnonzero(is_night):
        labelled = group[~np.isnan(metres[group])]
        clear_count = max(len(labelled) // _CLEAREST_DIVISOR, MIN_FRAMES)
        clear_limit = np.sort(metres[labelled])[-clear_count:].min(initial=np.inf)
        clearest = sample_evenly(labelled[metres[labelled] >= clear_limit], SAMPLE_SIZE // 2)
        samples += [clearest, sample_evenly(group, SAMPLE_SIZE - len(clearest))]
    return np.unique(np.concatenate(samples))


def _faults_caused_by_fog(flags: NDArray[np.int64], is_fog: NDArray[np.bool_]) -> Quality:
    """Give the faults that are frequent, and that nearly always come when the meter reads fog.

    At some cameras, dense fog hides everything and so looks like a fault. The model then ignores
    that kind of fault.

    Examples
    --------
    >>> flags = np.repeat([0, Quality.WET_LENS, Quality.VIEW_BLOCKED], [50, 20, 1])
    >>> _faults_caused_by_fog(flags, flags > 0).name, _faults_caused_by_fog(flags, flags == 0).name
    ('WET_LENS', 'GOOD')
    """
    excused = Quality.GOOD
    if not len(flags) or np.isin(flags, _FOG_LIKE_FAULTS).mean() < _MIN_FLAGGED_FRACTION:
        return excused
    for fault in _FOG_LIKE_FAULTS:
        has_fault = flags == fault
        if has_fault.sum() >= MIN_FRAMES and is_fog[has_fault].mean() >= _MIN_FOGGY_FRACTION:
            excused |= fault
    return excused
