"""A fitted model, and its file: safetensors arrays under a JSON description."""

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
import xxhash
from numpy.typing import NDArray

from xsky.core.atomic import replacing
from xsky.core.errors import FileError, XskyError
from xsky.core.types import PathLike
from xsky.core.version import VERSION

FORMAT_VERSION = 1
#: The largest model file or training checkpoint that is written or read.
MAX_BYTES = 4 * 10**9

Arrays = dict[str, NDArray[Any]]
_T = TypeVar("_T")

# The fields of a model that its file holds as JSON.
_JSON_FIELDS = ("task", "method", "preprocessing", "training", "scores")

# What `Model.built` has made in this process, with the most recently used last.
_cache: OrderedDict[tuple[str, Callable[..., Any]], Any] = OrderedDict()
_cache_lock = threading.RLock()
_MAX_CACHED = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """A fitted model. It holds only data, and the package named by `task` runs it.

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

    See Also
    --------
    xsky.load_model : Read a model that was saved.
    """

    task: str
    method: str
    preprocessing: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, by convention named ``*.safetensors``."""
        description = {name: getattr(self, name) for name in _JSON_FIELDS}
        write_arrays(path, self.arrays, description)

    def built(self, build: Callable[["Model"], _T]) -> _T:
        """Give ``build(self)``, such as a torch network, calling it only once in each process.

        Copies of a model share the result, so a worker does not rebuild it for every task.
        """
        key = self.token, build
        with _cache_lock:
            if key not in _cache:
                _cache[key] = build(self)
                if len(_cache) > _MAX_CACHED:
                    _cache.popitem(last=False)
            _cache.move_to_end(key)
            result: _T = _cache[key]
            return result

    @cached_property
    def token(self) -> str:
        """A hash of all that decides the model's results. Saving and loading do not change it."""
        return _digest([self.task, self.method, self.preprocessing], self.arrays)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        scores = [
            f"{name}={value:.3g}" for name, value in self.scores.items() if isinstance(value, float)
        ]
        held_out = f"; held out: {', '.join(scores)}" if scores else ""
        return f"<xsky {self.task} model {self.method!r}{held_out}>"


def load_model(path: PathLike) -> Model:
    """Read a model that ``model.save(path)`` wrote. Nothing in the file is ever run as code.

    Raises
    ------
    FileError
        If the file is missing, damaged, not a model, or written by a newer xsky.

    Examples
    --------
    >>> import tempfile
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.simulate.fog import fog_frames, fog_weather
    >>> meter = fog_weather(xr.date_range("2021-04-13", periods=30, freq="h"))
    >>> model = xsky.visibility.fit(fog_frames(meter), meter)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/north.safetensors")
    ...     xsky.load_model(f"{folder}/north.safetensors").method
    'haze'
    """
    arrays, description = read_arrays(path)
    if any(name not in description for name in _JSON_FIELDS):
        cause = "it is a training checkpoint, not a model"
        raise FileError(path, cause, "Finish the training, and save the model that it returns.")
    return Model(arrays=arrays, **{name: description[name] for name in _JSON_FIELDS})


def as_model(model: Model | PathLike, task: str) -> Model:
    """Accept a model for `task`, or the path of one, and refuse anything else.

    To use the model in many Dask tasks, wrap it once with ``dask.delayed(model, traverse=False)``
    and pass that to each task. Its weights then go to each worker only once.
    """
    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    if isinstance(model, Model) and model.task == task:
        return model
    given = f"a {model.task} model" if isinstance(model, Model) else type(model).__name__
    raise XskyError(f"This needs a model from xsky.{task}.fit(), or its path, not {given}.")


def write_arrays(path: PathLike, arrays: Arrays, description: Mapping[str, Any]) -> None:
    """Write arrays with their description and a checksum. A failure leaves no partial file."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    size = sum(array.nbytes for array in contiguous.values())
    _check_size(path, size, "Train a smaller network.")
    header = {"format_version": FORMAT_VERSION, "xsky_version": VERSION, **description}
    header_as_read = json.loads(json.dumps(header))
    header["checksum"] = _digest(header_as_read, contiguous)
    # One key only, since safetensors writes several in an order that differs from run to run.
    metadata = {"xsky": json.dumps(header)}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read_arrays(path: PathLike) -> tuple[Arrays, dict[str, Any]]:
    """Read the arrays and the description that `write_arrays` wrote, and verify the checksum."""
    remedy = "Give a file written by model.save() or by an xsky fit command."
    file = Path(path).expanduser()
    if not file.is_file():
        cause = "it is a folder" if file.is_dir() else "there is no such file"
        raise FileError(path, cause, remedy)
    _check_size(path, file.stat().st_size, remedy)
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            description = json.loads(opened.metadata()["xsky"])
            version = description["format_version"]
            if version == FORMAT_VERSION:
                names = opened.keys()
                arrays = {name: opened.get_tensor(name) for name in names}
    except OSError as error:
        raise FileError(path, f"it cannot be read ({error})", "Check its permissions.") from None
    except (safetensors.SafetensorError, KeyError, RecursionError, TypeError, ValueError):
        raise FileError(path, "it is not an xsky model, or it is cut short", remedy) from None
    if version != FORMAT_VERSION:
        cause = f"its format is version {version!r}, but this xsky reads version {FORMAT_VERSION}"
        raise FileError(path, cause, "Upgrade xsky.")
    checksum = description.pop("checksum", None)  # the format does not require one
    if checksum and checksum != _digest(description, arrays):
        cause = "it is damaged: its contents do not match its checksum"
        raise FileError(path, cause, "Copy it again, or fit the model again.")
    return arrays, description


def _check_size(path: PathLike, size: int, remedy: str) -> None:
    if size > MAX_BYTES:
        cause = f"at {size / 1e9:.1f} GB it is over the limit for a model, {MAX_BYTES / 1e9:g} GB"
        raise FileError(path, cause, remedy)


def _digest(description: Any, arrays: Arrays) -> str:
    """Hash the JSON of a description, and then each array's name, type, shape and bytes."""
    digest = xxhash.xxh3_128(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """Put one part's arrays under a common name, so that several parts can share a file.

    Examples
    --------
    >>> part("day", prefixed("day", {"bias": 1}) | prefixed("night", {"bias": 2}))
    {'bias': 1}
    """
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Arrays) -> Arrays:
    """Give the arrays that `prefixed` put under `prefix`, with their original names."""
    start = f"{prefix}."
    return {
        name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)
    }
