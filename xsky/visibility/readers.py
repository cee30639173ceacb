"""Reading one frame: with a fitted model, from landmarks, or with neither.

The result is a "reading": one row of numbers, so that a run of frames gives a plain array.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from xsky.camera.source import Frame
from xsky.core.errors import XskyError
from xsky.core.types import Floats, Pixels, Positions
from xsky.learning.model import Model, part
from xsky.visibility.detail import Detail
from xsky.visibility.lamplight import Lamplight
from xsky.visibility.landmarks import Koschmieder, LandmarkWindows
from xsky.visibility.methods import Extractor, Method, Predictor, create_method
from xsky.visibility.quality import QUALITY_GRID, Quality, signature
from xsky.visibility.scene import Scene
from xsky.visibility.view import View, shrink

# The columns of a reading
FLAG = 0
CLARITY = 1
ESTIMATES = slice(2, 6)  # in the order of `interval.Estimates`
VISIBILITY = ESTIMATES.start
SPREAD = 6  # as in `methods.Prediction`
BEYOND_LABELS = 7  # the same; 1 or 0
SIGNATURE = slice(8, None)  # from `quality.signature`
COLUMN_COUNT = SIGNATURE.start + QUALITY_GRID[0] * QUALITY_GRID[1]

_FAULTS_OF_COMPARISON = Quality.VIEW_BLOCKED | Quality.CAMERA_MOVED


class ReducedFrame(NamedTuple):
    """A frame's grey thumbnail, and the contrasts of its landmarks if the camera has any."""

    thumbnail: Pixels
    contrasts: Floats | None


@dataclass(frozen=True, eq=False)
class Reader:
    """All that is needed to read one camera's frames."""

    view: View
    scene: Scene
    model: Model | None = None
    #: Whether the model was fitted to another camera.
    transfer: bool = False
    landmarks: LandmarkWindows | None = None
    law: Koschmieder | None = None
    lamplight: Lamplight | None = None

    @classmethod
    def of_model(cls, view: View, model: Model) -> Self:
        """Take the scene from a model that was fitted to this camera."""
        return cls(view, Scene.from_arrays(part("scene", model.arrays)), model)

    @classmethod
    def of_sample(
        cls,
        view: View,
        landmarks: LandmarkWindows | None,
        model: Model | None,
        *runs: list[ReducedFrame],
    ) -> Self:
        """Learn the scene from a sample of the frames. `model`, if given, is another camera's."""
        sample = [frame for run in runs for frame in run]
        details = [Detail(frame.thumbnail) for frame in sample]
        scene = Scene.learn(details)
        if landmarks is None:
            return cls(view, scene, model, transfer=model is not None)
        light = np.stack([detail.light for detail in details])
        lamplight = Lamplight.learn(light)
        good_contrasts = [
            frame.contrasts
            for frame, detail, night in zip(sample, details, lamplight.is_night(light), strict=True)
            if not night and scene.assess(detail).flag == Quality.GOOD
        ]
        table = np.array(good_contrasts).reshape(-1, len(landmarks.distances))
        law = Koschmieder.learn(landmarks.distances, table)
        return cls(view, scene, landmarks=landmarks, law=law, lamplight=lamplight)


def read_frame(frame: Frame, reader: Reader) -> Floats:
    """Give a frame's reading. What depends on earlier frames is added later, in `series.py`."""
    if reader.model:
        return _read_with_model(frame, reader, reader.model)
    return _read_without_model(frame, reader)


def reduce_frames(
    view: View, landmarks: LandmarkWindows | None, frames: Iterator[Frame], _: Positions
) -> list[ReducedFrame]:
    """Reduce a run of frames to what `Reader.of_sample` learns from."""
    return [_reduce_frame(view, landmarks, frame) for frame in frames]


def _read_with_model(frame: Frame, reader: Reader, model: Model) -> Floats:
    """Run the model on a frame that has no fault. The interval needs smoothing first, so waits."""
    method, extract, predict = model.built(load_method)
    frame = method.decoded(frame)
    thumbnail = reader.view.grey(frame)
    detail = Detail(thumbnail)
    flag, clarity = reader.scene.assess(detail)
    if not reader.transfer:
        flag = Quality(flag & ~model.preprocessing["excused_flags"])
    if flag & ~_FAULTS_OF_COMPARISON:
        return _reading(thumbnail, flag, clarity)

    prediction = predict(extract(reader.view, frame, detail))
    if np.isnan(prediction.log_visibility):
        # The light is new to the model, so a comparison with its scene says nothing.
        return _reading(thumbnail, Quality.UNFAMILIAR, clarity)
    too_hazy = clarity < model.preprocessing["least_clarity"]
    if not flag and not reader.transfer and (too_hazy or not prediction.is_familiar):
        flag = Quality.UNFAMILIAR
    reading = _reading(thumbnail, flag, clarity, np.exp(prediction.log_visibility))
    reading[SPREAD] = prediction.spread
    reading[BEYOND_LABELS] = prediction.is_beyond_labels and not reader.transfer
    return reading


def _read_without_model(frame: Frame, reader: Reader) -> Floats:
    """Estimate visibility from the landmarks. With none, give clarity alone."""
    thumbnail, contrasts = _reduce_frame(reader.view, reader.landmarks, frame)
    detail = Detail(thumbnail)
    flag, clarity = reader.scene.assess(detail)
    if reader.law is None or reader.lamplight is None or contrasts is None:
        return _reading(thumbnail, flag | Quality.UNCALIBRATED, clarity)
    # Koschmieder's law holds only where the sky lights the scene.
    if np.isnan(contrasts).any() or reader.lamplight.is_night(detail.light[None])[0]:
        return _reading(thumbnail, detail.fault or Quality.TOO_DARK, clarity)
    return _reading(thumbnail, flag, clarity, reader.law.estimate(contrasts))


def _reading(
    thumbnail: Pixels, flag: Quality, clarity: float, estimates: Floats | float = np.nan
) -> Floats:
    reading = np.zeros(COLUMN_COUNT)
    reading[FLAG] = flag
    reading[CLARITY] = clarity
    reading[ESTIMATES] = estimates
    reading[SIGNATURE] = signature(thumbnail)
    return reading


def _reduce_frame(view: View, landmarks: LandmarkWindows | None, frame: Frame) -> ReducedFrame:
    if landmarks is None:
        return ReducedFrame(view.grey(frame), None)
    # Small landmarks need a larger picture than the thumbnail, which is then made from that one.
    grey = view.grey(frame, landmarks.factor)
    thumbnail = shrink(grey, view.factor // landmarks.factor)
    return ReducedFrame(thumbnail, landmarks.contrasts(grey))


def load_method(model: Model) -> tuple[Method, Extractor, Predictor]:
    """Give a model's method and its fitted functions. Call this through `Model.built`."""
    method = create_method(model.method, model.preprocessing["options"])
    arrays = part("method", model.arrays)
    try:
        return method, method.extractor(arrays), method.predictor(arrays)
    except (KeyError, TypeError) as error:
        raise XskyError(
            f"The model lacks some of the arrays that the method {model.method!r} needs. "
            "Fit it again with xsky.visibility.fit()."
        ) from error
