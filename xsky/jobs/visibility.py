"""From camera files to a series of visibility."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any, Unpack

import numpy as np
import xarray as xr

from xsky.core.durations import parse_duration
from xsky.core.errors import FileError, XskyError, leave_out
from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Duration, PathLike, ProgressCallback, ignore_progress
from xsky.io.video.files import Source
from xsky.io.video.options import CameraOptions
from xsky.jobs.cameras import CameraJob, Reach
from xsky.jobs.footage import Recording
from xsky.jobs.job import MisfitError, Update
from xsky.jobs.journal import Input, Journal
from xsky.jobs.runner import Batch, run_job
from xsky.jobs.watch import DEFAULT_INTERVAL, watch_job
from xsky.learning.model import Model, as_model
from xsky.parallel.cluster import compute
from xsky.visibility import estimate
from xsky.visibility.alerts import FogChange, FogWatch
from xsky.visibility.quality import FROZEN_AFTER, Quality
from xsky.visibility.scene import SAMPLE_SIZE, sample_evenly

#: With no model, the scene is learned from the frames themselves. Until there are this many, every
#: row is made again when frames are added. After that, it is done whenever the inputs have doubled.
_FRAMES_TO_LEARN = 4 * SAMPLE_SIZE


@dataclass(frozen=True)
class VisibilityBatch(Batch):
    """A watcher's batch, with the onsets and clearances of fog among its new frames."""

    fog_changes: list[FogChange]


def find_visibility(
    source: Source,
    output: PathLike,
    *,
    model: Model | PathLike | None = None,
    every: Duration | None = None,
    transfer: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[CameraOptions],
) -> Batch:
    """Estimate visibility from files or a cube, and add it to the series at `output`.

    `model`, `every` and `transfer` are as for `xsky.visibility.estimate`, and the other arguments
    are as for `xsky.find_lightning`. The series is the batch's ``data``.

    Examples
    --------
    >>> import xsky
    >>> batch = xsky.find_visibility("harbour", "series.csv", every="1min")  # doctest: +SKIP
    """
    job = VisibilityJob(source, model, every, transfer, options)
    return run_job(job, output, overwrite=overwrite, progress=progress)


def watch_visibility(
    source: Source,
    output: PathLike,
    *,
    model: Model | PathLike | None = None,
    every: Duration | None = None,
    transfer: bool = False,
    threshold: float = FOG_LIMIT,
    clear_above: float | None = None,
    interval: float = DEFAULT_INTERVAL,
    overwrite: bool = False,
    **options: Unpack[CameraOptions],
) -> Generator[VisibilityBatch]:
    """Do `find_visibility` for ever, and yield a batch after each change of the folder.

    Each batch's ``fog_changes`` lists the onsets and clearances among its new frames. `threshold`
    and `clear_above` are as for `xsky.fog_events`.

    Examples
    --------
    >>> import xsky
    >>> for batch in xsky.watch_visibility("harbour", "series.csv"):  # doctest: +SKIP
    ...     print(batch.added, "new rows", *batch.fog_changes)
    """
    job = VisibilityJob(source, model, every, transfer, options, threshold, clear_above)
    return _with_fog_changes(job, watch_job(job, output, interval=interval, overwrite=overwrite))


def _with_fog_changes(
    job: "VisibilityJob", batches: Generator[Batch]
) -> Generator[VisibilityBatch]:
    with closing(batches):
        for batch in batches:
            values = {field.name: getattr(batch, field.name) for field in fields(Batch)}
            yield VisibilityBatch(**values, fog_changes=job.fog_changes(batch))


class VisibilityJob(CameraJob):
    """Runs `xsky.visibility.estimate` on each batch of recordings."""

    name = "visibility"
    variables = ("time", "visibility", "clarity", "quality_flag")

    def __init__(
        self,
        source: Source,
        model: Model | PathLike | None,
        every: Duration | None,
        transfer: bool,
        options: CameraOptions,
        threshold: float = FOG_LIMIT,
        clear_above: float | None = None,
    ) -> None:
        step = 0 if every is None else parse_duration("every", every)
        settings: dict[str, Any] = {"every": f"{step / 1e9:g}s", "transfer": transfer}
        super().__init__(source, options, settings, joins_undated=True)
        model = self.footage.camera.visibility_model if model is None else model
        self._model = None if model is None else as_model(model, "visibility")
        settings["model"] = self._model.token if self._model else None
        self._every = every
        self._transfer = transfer
        self._fog_watch = FogWatch(threshold, clear_above)
        #: The visibility made since `fog_changes` was last called; None before its first call.
        self._unreported: list[xr.DataArray] | None = None
        #: The flags of the frame that was read last.
        self.last_flags = Quality.GOOD
        self._reference: xr.Dataset | None = None
        self._accepted_shape: tuple[int, ...] | None = None
        # The trailing mean looks back over the model's memory. Whether its oldest frame is frozen
        # depends on the minute before that, and on the last frame that was read before that minute.
        memory = int(self._model.preprocessing["memory_seconds"] * 1e9) if self._model else 0
        self.needs_before = [Reach(time=memory + FROZEN_AFTER), Reach(frames=1, time=step)]

    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """With no model of this camera, first choose the frames from which the scene is learned."""
        if self._model is None or self._transfer:
            self._reference = self._sample(journal.inputs + new)
            if _has_more_to_learn(journal.inputs, new):
                paths = {item.path for item in new}
                again = [i for i in journal.inputs if i.path not in paths and self.reopened(i) is i]
                new = sorted(again + new, key=lambda item: item.order)
        yield from super().updates(new, journal, earlier)

    def rows_of(self, frames: xr.Dataset) -> xr.Dataset:
        """Estimate the visibility."""
        reference = self._reference
        if reference is not None and reference["image"].shape[1:] != frames["image"].shape[1:]:
            reference = None
        lazy = estimate(
            frames,
            self._model,
            every=self._every,
            transfer=self._transfer,
            reference=reference,
        )
        try:
            series: xr.Dataset = compute(lazy)[0]
        except FileError:
            if reference is None:
                raise
            self._reference = None  # the damage may be there, and not in these frames
            return self.rows_of(frames)
        if series.sizes["time"]:
            self.last_flags = Quality(int(series["quality_flag"][-1]))
        if self._unreported is not None:
            self._unreported.append(series["visibility"])
        return series

    def fog_changes(self, batch: Batch) -> list[FogChange]:
        """Give the onsets and clearances since the last call. Only the first reads the result."""
        if self._unreported is None:
            if not batch.count:
                return []
            visibility = batch.data["visibility"]
            # The rows of an earlier run say whether there is fog, but are not reported again.
            self._fog_watch.follow(visibility[: batch.count - batch.added])
            self._unreported = [visibility]
        parts, self._unreported = self._unreported, []
        return [change for part in parts for change in self._fog_watch.follow(part)]

    def _recordings(self, new: list[Input], journal: Journal) -> Iterator[Recording]:
        """Leave out pictures whose size the model refuses, so that they do not stop a watcher.

        If it has accepted none yet, it is probably the wrong model, and that is an error.
        """
        for recording in super()._recordings(new, journal):
            if self._model and not self._transfer and recording.shape != self._accepted_shape:
                try:
                    estimate(self.footage.join([recording]), self._model)  # lazy, so only a check
                except XskyError as error:
                    if self._accepted_shape is None and not journal.inputs:
                        raise
                    leave_out(MisfitError(recording.item.path, "it has another size", str(error)))
                    continue
                self._accepted_shape = recording.shape
            yield recording

    def _sample(self, items: list[Input]) -> xr.Dataset | None:
        """Open inputs that are spread evenly over all there are."""
        items = sorted({item.path: item for item in items}.values(), key=lambda item: item.order)
        chosen = [items[at] for at in sample_evenly(np.arange(len(items)), SAMPLE_SIZE)]
        recordings = []
        for _, get_recording in self.footage.open(list(filter(None, map(self.reopened, chosen)))):
            try:
                recordings.append(get_recording())
            except FileError:  # it is named when its own turn comes
                continue
        recordings = [rec for rec in recordings if rec.shape == recordings[-1].shape]
        return self.footage.join(recordings) if recordings else None


def _has_more_to_learn(done: list[Input], new: list[Input]) -> bool:
    """Say whether the earlier rows rest on too small a part of the record that there now is."""
    frame_count = sum(item.frames[1] - item.frames[0] for item in done[:_FRAMES_TO_LEARN])
    passes_power_of_two = (len(done) + len(new)).bit_length() > len(done).bit_length()
    return frame_count < _FRAMES_TO_LEARN or passes_power_of_two
