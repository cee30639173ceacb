"""A fitted model, and its file: safetensors arrays under a JSON description."""

import hashlib
import json
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from xsky.core.atomic import replacing
from xsky.core.errors import FileError, XskyError
from xsky.core.version import VERSION

FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]
_T = TypeVar("_T")

_DESCRIBED = ("task", "method", "preprocessing", "training", "scores")
_KEPT_PER_PROCESS = 64
_built: OrderedDict[tuple[str, Any], Any] = OrderedDict()
_building = threading.RLock()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """A fitted model. It is data alone: the package named by `task` knows how to run it.

    Parameters
    ----------
    task, method
        What it estimates, such as "visibility", and how.
    preprocessing
        All that must be done to an input as it was done in training.
    training
        How it was trained, and on how much.
    scores
        Its scores on data that were held out.
    arrays
        Its weights.
    """

    task: str
    method: str
    preprocessing: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, by convention named ``*.safetensors``."""
        write_arrays(path, self.arrays, {name: getattr(self, name) for name in _DESCRIBED})

    def built(self, build: Callable[["Model"], _T]) -> _T:
        """Give ``build(self)``, made once in a process however many tasks and threads ask."""
        key = self.token, build
        with _building:
            if key not in _built:
                _built[key] = build(self)
                if len(_built) > _KEPT_PER_PROCESS:
                    _built.popitem(last=False)
            _built.move_to_end(key)
            result: _T = _built[key]
            return result

    @cached_property
    def token(self) -> str:
        """A digest of what the model computes, which saving and loading do not change."""
        described = json.dumps([self.task, self.method, self.preprocessing], sort_keys=True)
        digest = hashlib.sha256(described.encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()[:32]

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        scores = (f"{name}={v:.3g}" for name, v in self.scores.items() if isinstance(v, float))
        return f"<xsky {self.task} model {self.method!r}; held out: {', '.join(scores)}>"


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that ``model.save(path)`` wrote. Nothing in the file is ever run as code."""
    arrays, description = read_arrays(path)
    if not description.keys() >= set(_DESCRIBED):
        cause = "it is a training checkpoint, not a model"
        raise FileError(path, cause, "Finish the training, and save the model that it returns.")
    return Model(arrays=arrays, **{name: description[name] for name in _DESCRIBED})


def as_model(model: Model | str | os.PathLike[str], task: str) -> Model:
    """Accept a model for `task`, or the path of one."""
    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    if not isinstance(model, Model) or model.task != task:
        given = f"a {model.task} model" if isinstance(model, Model) else type(model).__name__
        raise XskyError(f"This needs a model from xsky.{task}.fit(), or its path, not {given}.")
    return model


def write_arrays(
    path: str | os.PathLike[str], arrays: Arrays, description: Mapping[str, Any]
) -> None:
    """Write arrays with their description, all or nothing."""
    if Path(path).is_dir():
        raise FileError(path, "it is a folder", "Give a file name, such as model.safetensors.")
    header = {"format_version": FORMAT_VERSION, "xsky_version": VERSION, **description}
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(ordered, {"xsky": json.dumps(header)}))


def read_arrays(path: str | os.PathLike[str]) -> tuple[Arrays, dict[str, Any]]:
    """Read what `write_arrays` wrote."""
    remedy = "Give a file written by model.save() or by an xsky fit command."
    if not (file := Path(path).expanduser()).is_file():
        raise FileError(path, "there is no such file", remedy)
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            description = json.loads((opened.metadata() or {})["xsky"])
            if (version := description["format_version"]) == FORMAT_VERSION:
                return {name: opened.get_tensor(name) for name in opened.keys()}, description  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise FileError(path, "it is not an xsky model, or it is damaged", remedy) from None
    cause = f"its format is version {version!r}, but this xsky reads version {FORMAT_VERSION}"
    raise FileError(path, cause, "Upgrade xsky.")


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """Put one part's arrays under a common name, so that several parts can share a file.

    Examples
    --------
    >>> part("day", prefixed("day", {"bias": 1}) | prefixed("night", {"bias": 2}))
    {'bias': 1}
    """
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Arrays) -> Arrays:
    """Take out what `prefixed` put in."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
