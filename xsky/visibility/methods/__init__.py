"""The methods that `xsky.visibility.fit` can train. Each is imported only when it is chosen."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from xsky.camera.source import ArrayFrame, Frame
from xsky.core.checks import check_choice, check_number
from xsky.core.errors import XskyError
from xsky.core.extras import require_torch
from xsky.core.types import Floats, Nanoseconds
from xsky.learning.model import Arrays
from xsky.visibility.detail import Detail
from xsky.visibility.haze import Survey
from xsky.visibility.memory import LOG_MEAN, Averaging
from xsky.visibility.view import View

MethodName = Literal["haze", "tiles", "regression", "strips", "uresnet"]

# Each class is in the module that has the method's name.
_CLASS_NAMES = {
    "haze": "HazeMethod",
    "tiles": "TilesMethod",
    "regression": "RegressionMethod",
    "strips": "StripsMethod",
    "uresnet": "UResNetMethod",
}
METHODS = tuple(_CLASS_NAMES)
_NETWORK_METHODS = ("strips", "uresnet")

#: The fewest frames that can be fitted: two for each of the five folds.
MIN_FRAMES = 10


class Prediction(NamedTuple):
    """A method's result for one frame."""

    log_visibility: float
    #: Whether training had any frame like this one. A method that cannot tell says yes.
    is_familiar: bool = True
    #: The standard deviation of a further error, which the held-out frames did not show.
    spread: float = 0.0
    #: Whether it is hazier than the labelled frames. Its estimate then counts only if it is fog.
    is_beyond_labels: bool = False


#: Reduces a frame to a method's input.
Extractor = Callable[[View, Frame, Detail], NDArray[Any]]
#: Takes what `Method.extract` gave for one frame.
Predictor = Callable[[NDArray[Any]], Prediction]


@dataclass(frozen=True)
class Examples:
    """Labelled frames, in time order."""

    #: What `Method.extract` gave for each frame.
    inputs: NDArray[Any]
    #: The logarithm of the observed metres.
    observed: Floats
    times: Nanoseconds
    #: Each frame's validation fold.
    folds: NDArray[np.int64]
    seed: int
    #: These frames and unlabelled ones too, for a method that `extrapolates`.
    survey: Survey
    #: The usual time between the camera's frames, labelled or not, in nanoseconds.
    frame_gap: float
    #: Whether the labels are from beside the camera, and so from the air that it sees.
    is_own_meter: bool

    def select(self, chosen: NDArray[np.bool_]) -> Self:
        """Keep the chosen examples."""
        return dataclasses.replace(
            self,
            inputs=self.inputs[chosen],
            observed=self.observed[chosen],
            times=self.times[chosen],
            folds=self.folds[chosen],
        )


@dataclass(frozen=True)
class Fitted:
    """What a method learned."""

    arrays: Arrays
    #: For each example, the log visibility estimated while it was held out; NaN if it never was.
    held_out: Floats
    #: What the model file records about the training.
    training: dict[str, Any] = field(default_factory=dict)
    #: Seconds over which estimates are to be averaged; see `memory.py`.
    memory: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A way to estimate visibility from frames. Its fields are options of `xsky.visibility.fit`."""

    #: The options on which `extract` depends, and which a model file therefore keeps.
    saved_options: ClassVar[tuple[str, ...]] = ()
    #: Whether `extract` reads the frame's colours, and not only the thumbnail.
    uses_colour: ClassVar[bool] = True
    #: Whether it learns from unlabelled frames, and so can answer beyond its labels.
    extrapolates: ClassVar[bool] = False
    #: How its estimates are averaged over `Fitted.memory`.
    averaging: ClassVar[Averaging] = LOG_MEAN
    #: The highest `max_frames` that is accepted.
    frame_limit: ClassVar[int] = 100_000

    max_frames: int = 2000

    def __post_init__(self) -> None:
        check_number("max_frames", self.max_frames, MIN_FRAMES, self.frame_limit)

    def decoded(self, frame: Frame) -> Frame:
        """Decode a frame now, if it would otherwise be decoded for both thumbnail and colours."""
        return ArrayFrame(frame.rgb()) if self.uses_colour else frame

    @abstractmethod
    def extract(self, view: View, frame: Frame, detail: Detail) -> NDArray[Any]:
        """Reduce a frame to the method's input."""

    def extractor(self, arrays: Arrays) -> Extractor:
        """Give `extract` for a fitted model. It may leave out what that model never reads."""
        return self.extract

    @abstractmethod
    def fit(self, examples: Examples) -> Fitted:
        """Train on the examples."""

    @abstractmethod
    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the function that estimates visibility, from the arrays that `fit` gave."""


def check_method(name: str) -> None:
    """Refuse a method that is unknown, or that needs a package which is not installed."""
    check_choice("method", name, METHODS)
    if name in _NETWORK_METHODS:
        require_torch(f"The {name!r} method")


def create_method(name: str, options: dict[str, Any]) -> Method:
    """Give the method of that name, refusing options that it does not have."""
    check_method(name)
    module = import_module(f"{__name__}.{name}")
    method_class: type[Method] = getattr(module, _CLASS_NAMES[name])
    known = [option.name for option in dataclasses.fields(method_class)]
    unknown = sorted(options.keys() - known)
    if unknown:
        raise XskyError(f"Method {name!r} has no option {unknown[0]!r}; it has {', '.join(known)}.")
    return method_class(**options)
