"""One camera of a network: its model, its series, and what has gone wrong with it."""

import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import xarray as xr
from xxhash import xxh32_hexdigest

from xsky.core.clock import clock_of
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.types import Duration
from xsky.io.tables.network import NetworkCamera
from xsky.io.tables.series import open_series
from xsky.io.video.open import open_camera
from xsky.io.video.options import CameraOptions
from xsky.jobs.runner import Batch
from xsky.jobs.visibility import VisibilityJob
from xsky.learning.model import Model, as_model
from xsky.visibility import fit
from xsky.visibility.fitting import Pairing
from xsky.visibility.health import CameraState
from xsky.visibility.observations import is_anonymous

_SUFFIX = ".csv"
_NO_MODEL_SUFFIX = ".no-model.csv"


@dataclass(frozen=True)
class NetworkSettings:
    """The options of `xsky.find_network_visibility` that every camera shares."""

    observed: xr.Dataset | xr.DataArray | None
    pairing: Pairing
    radius: float
    distance: float | None
    every: Duration | None
    threshold: float
    overwrite: bool

    @property
    def has_unplaced_meter(self) -> bool:
        """Whether nothing says where the observations were made."""
        if self.observed is None or self.distance is not None:
            return False
        return bool(is_anonymous(self.observed).all())


class Member:
    """One camera of the network, and what has happened to it."""

    def __init__(self, entry: NetworkCamera, folder: Path, settings: NetworkSettings) -> None:
        self._entry = entry
        self._folder = folder
        self._settings = settings
        self._stem = _file_stem(entry.camera.name)
        self._model: Model | None = None
        self._batch: Batch | None = None
        self._notes: list[str] = []
        self._has_failed = False
        self._last_arrival = time.monotonic()

    @property
    def is_working(self) -> bool:
        """Whether no error has stopped the camera."""
        return not self._has_failed

    @property
    def series_path(self) -> Path:
        """A series with no model has a name of its own, so that a later model starts a new one."""
        suffix = _SUFFIX if self._model else _NO_MODEL_SUFFIX
        return self._folder / "series" / f"{self._stem}{suffix}"

    def prepare(self) -> VisibilityJob | None:
        """Find or fit the model, and give the job; None if the camera cannot run."""
        entry, settings = self._entry, self._settings
        options: CameraOptions = {
            "camera": entry.camera,
            "start": entry.start,
            "pattern": entry.pattern,
        }
        with self.noting_problems():
            self._model = self._saved_model()
        if self._has_failed:
            return None
        if self._model is None:
            with self.noting_problems():
                self._model = self._fit_model(options)
            self._has_failed = False  # with no model, it can still give clarity and flags
        with self.noting_problems():
            return VisibilityJob(
                entry.source, self._model, settings.every, False, options, settings.threshold
            )
        return None

    def take(self, batch: Batch) -> None:
        """Keep the camera's latest result."""
        self._batch = batch
        if batch.added:
            self._last_arrival = time.monotonic()

    def state(self, is_watched: bool) -> CameraState:
        """Give what the health table is made from."""
        batch = self._batch
        cautions = self._model.training.get("cautions", []) if self._model else []
        notes = list(dict.fromkeys([*self._notes, *cautions]))
        series = batch.data if batch and batch.count else None
        if batch is None:
            series = saved_series(self._folder, self._entry.camera.name)
        if series is not None and clock_of(series) == "elapsed":
            notes.append("Its frames have no dates, so its fog is not listed. Give it a start.")
        if batch and batch.errors:
            notes.append(f"{len(batch.errors)} files were left out, such as {batch.errors[0]}")
        idle_seconds = time.monotonic() - self._last_arrival if is_watched else 0.0
        name = self._entry.camera.name
        return CameraState(name, series, self._model, notes, self._has_failed, idle_seconds)

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        """Turn this camera's errors and warnings into notes for the health table."""
        with warnings.catch_warnings(record=True, action="always", category=XskyWarning) as caught:
            try:
                yield
            except (XskyError, OSError) as error:
                self._has_failed = True
                self._notes.append(str(error))
        for warning in caught:
            if str(warning.message) not in self._notes:
                self._notes.append(str(warning.message))

    @property
    def _model_path(self) -> Path:
        return self._folder / "models" / f"{self._stem}.safetensors"

    def _saved_model(self) -> Model | None:
        settings, camera = self._settings, self._entry.camera
        if camera.visibility_model:
            return as_model(camera.visibility_model, "visibility")
        if self._model_path.exists() and (settings.observed is None or not settings.overwrite):
            return as_model(self._model_path, "visibility")
        return None

    def _fit_model(self, options: CameraOptions) -> Model | None:
        settings = self._settings
        if settings.observed is None:
            return None
        frames = open_camera(self._entry.source, errors="skip", **options)
        model = fit(
            frames,
            settings.observed,
            pairing=settings.pairing,
            radius=settings.radius,
            distance=settings.distance,
        )
        model.save(self._model_path)
        return model


def saved_series(folder: Path, name: str) -> xr.Dataset | None:
    """Open an earlier run's series, so that a camera that fails now keeps its fog events."""
    for suffix in _SUFFIX, _NO_MODEL_SUFFIX:
        try:
            series = open_series(folder / "series" / f"{_file_stem(name)}{suffix}")
        except (XskyError, OSError):
            continue
        if "quality_flag" in series and series.sizes["time"]:
            return series
    return None


def _file_stem(name: str) -> str:
    """Make a camera's name safe as a file's. A hash keeps changed names apart."""
    stem = re.sub(r"[^\w-]", "_", name)
    return stem if stem == name else f"{stem}-{xxh32_hexdigest(name.encode())}"
