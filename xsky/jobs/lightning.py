"""From camera files to a table of flashes."""

import base64
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from xsky.camera.frames import image_of
from xsky.core.events import describe_events
from xsky.core.outputs import ROW_ID, protecting
from xsky.core.types import PathLike, ProgressCallback, ignore_progress
from xsky.export.flashes import preview_clips, spans_of
from xsky.io.candidate_store import CandidateStore, Pictures
from xsky.io.growing.result import Result
from xsky.io.growing.rows import RowId
from xsky.io.results import check_result_path
from xsky.io.video.files import Source
from xsky.io.video.options import CameraOptions
from xsky.jobs.cameras import CameraJob, Reach
from xsky.jobs.job import Update
from xsky.jobs.journal import Input, Journal
from xsky.jobs.lightning_review import (
    correct_table,
    read_saved_verdicts,
    warn_if_about_nothing,
    write_report,
)
from xsky.jobs.runner import Batch, run_job, thumbnail_keys
from xsky.jobs.watch import DEFAULT_INTERVAL, watch_job
from xsky.lightning.detect.finding import DEFAULT_GAP, check_gap, find_and_inspect
from xsky.lightning.detect.inspection import Inspection, Inspector
from xsky.lightning.detect.rejection import check_rules
from xsky.lightning.detect.screen import FUTURE, HISTORY
from xsky.lightning.learned.prediction import ModelLike, load_lightning_model

#: Seconds. A flash that lasts longer, and runs on into a later batch, keeps its earlier end.
_LONGEST_FLASH = 3.0
_POSITIONS = ("first_frame", "last_frame", "best_frame")


def find_lightning(
    source: Source,
    output: PathLike,
    *,
    gap: float = DEFAULT_GAP,
    model: ModelLike | None = None,
    skip_rules: Collection[str] = (),
    report: PathLike | None = None,
    verdicts: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[CameraOptions],
) -> Batch:
    """Find the flashes in files or a cube, and add them to the table at `output`.

    The table is what `lightning_events` gives for the same files, with two differences. A file
    that cannot be read is left out. Videos with no clock are treated as unrelated clips. The same
    call continues after an interruption, or with more files, and keeps your edits.

    Parameters
    ----------
    source
        As for `xsky.open_camera`.
    output
        A name that ends in .csv, .nc or .zarr.
    gap, model, skip_rules
        As for `lightning_events`.
    report
        An HTML page to write, on which flashes and rejected candidates are played and reviewed.
        Clips are made only of the footage that is read in a call with a report.
    verdicts
        A file that such a page saved. It corrects the table, now and in every later call. A file
        beside the table, named like ``flashes.verdicts.csv``, is used without being named.
    overwrite
        Whether to replace what is at `output`, and not extend it.
    progress
        Is told how many inputs are done, and how many there are.
    **options
        For `xsky.open_camera`.

    Returns
    -------
    Batch
        The table as ``events``, and the files that were left out as ``errors``.

    Raises
    ------
    FileError
        If no file can be read, `output` was made in another way, or another process is writing it.

    See Also
    --------
    watch_lightning : Follow a folder while a recorder writes to it.

    Examples
    --------
    >>> import xsky
    >>> batch = xsky.find_lightning("videos", "flashes.csv", camera="camera.toml")  # doctest: +SKIP
    >>> batch.events.sky.plot()  # doctest: +SKIP
    """
    if report is not None:
        with protecting([], overwrite=overwrite):
            check_result_path(report, (".html", ".htm"))
    job = LightningJob(
        source,
        output,
        options,
        gap=gap,
        model=model,
        skip_rules=skip_rules,
        verdicts=verdicts,
        for_review=report is not None,
    )
    batch = run_job(job, output, overwrite=overwrite, progress=progress)
    if report is not None:
        write_report(batch, report)
    return batch


def watch_lightning(
    source: Source,
    output: PathLike,
    *,
    gap: float = DEFAULT_GAP,
    model: ModelLike | None = None,
    skip_rules: Collection[str] = (),
    interval: float = DEFAULT_INTERVAL,
    overwrite: bool = False,
    **options: Unpack[CameraOptions],
) -> Generator[Batch]:
    """Keep a table of flashes up to date with a folder for ever, yielding it after each change.

    A file is read once it has stayed the same for `interval` seconds, and again if it changes
    after all. The other arguments are as for `xsky.find_lightning`.

    Examples
    --------
    >>> import xsky
    >>> for batch in xsky.watch_lightning("recorder", "flashes.csv"):  # doctest: +SKIP
    ...     print(batch.events.sizes["event"], "flashes so far")
    """
    job = LightningJob(source, output, options, gap=gap, model=model, skip_rules=skip_rules)
    return watch_job(job, output, interval=interval, overwrite=overwrite)


class LightningJob(CameraJob):
    """Runs the engine of `xsky.lightning_events` on each batch of recordings.

    Every candidate goes to the table's `CandidateStore`: with `for_review`, its pictures too.
    """

    name = "lightning"
    dim = "event"
    variables = ("time", "end_time", "source", "source_frame", "pulse_count")
    counters = ("event", *_POSITIONS)

    def __init__(
        self,
        source: Source,
        output: PathLike,
        options: CameraOptions,
        *,
        gap: float,
        model: ModelLike | None = None,
        skip_rules: Collection[str] = (),
        verdicts: PathLike | None = None,
        for_review: bool = False,
    ) -> None:
        check_gap(gap)
        loaded = None if model is None else load_lightning_model(model)
        skipped = check_rules(skip_rules)
        settings: dict[str, Any] = {"gap": float(gap), "model": loaded.token if loaded else None}
        if skipped:
            settings["skip_rules"] = "+".join(skipped)
        super().__init__(source, options, settings, joins_undated=False)
        self.needs_before = [Reach(time=int(gap * 1e9)), Reach(frames=HISTORY)]
        self.needs_after = [Reach(FUTURE, int((gap + _LONGEST_FLASH) * 1e9))]
        self._gap = gap
        self._for_review = for_review
        self._inspector = Inspector(
            model=loaded,
            skip_rules=skipped,
            thumbnails=True,
            keep_rejected=True,
            composites=for_review,
        )
        self.also_reads = [] if verdicts is None else [verdicts]
        self._store = CandidateStore(Path(output))
        self._new_verdicts = None if verdicts is None else read_saved_verdicts(verdicts)
        # What `rows_of` last worked on, for `complete`.
        self._frames = xr.Dataset()
        self._inspections: list[Inspection] = []

    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """Work through the recordings. A new table starts with no candidates."""
        if not journal.inputs and earlier() is None:
            self._store.remove_all()
        return super().updates(new, journal, earlier)

    def rows_of(self, frames: xr.Dataset) -> xr.Dataset:
        """Find every candidate, including those in the frames that are only context."""
        candidates, self._inspections = find_and_inspect(frames, self._gap, self._inspector)
        self._frames = frames
        return candidates.assign(inspection=("event", np.arange(len(self._inspections))))

    def complete(self, update: Update, first: Input, position: int, journal: Journal) -> Update:
        """Store the candidates, and keep only the flashes as rows."""
        inspections = [self._inspections[number] for number in update.rows["inspection"].values]
        update = replace(update, rows=update.rows.drop_vars("inspection"))
        pictures = self._pictures(update.rows, inspections)
        update = self._count_frames(update, first, position, journal)
        if self.in_time_order:
            self._store.remove_between(*update.span)
        else:
            own = [item.digest for item in (first, *update.superseded)]
            self._store.remove_recordings(own, *update.span)
        self._store.add(update.rows, [digests[0] for digests in update.digests], pictures)

        kept = np.flatnonzero(update.rows["objection"].to_numpy() == "")
        flashes = update.rows.isel(event=kept)
        flashes = flashes.drop_vars(["objection", "default_objection"], errors="ignore")
        flashes.attrs["history"] = flashes.attrs["history"].replace("_candidates(", "_events(")
        # The thumbnails go in the journal too, for `Batch.thumbnails`.
        notes: dict[str, list[str]] = {}
        for key, index in zip(thumbnail_keys(flashes), kept, strict=True):
            thumbnail = base64.b64encode(inspections[index].thumbnail).decode()
            notes.setdefault(key, []).append(thumbnail)
        digests = [update.digests[index] for index in kept.tolist()]
        return replace(update, rows=flashes, digests=digests, notes=notes)

    def correct(self, result: Result) -> None:
        """Apply the verdicts."""
        if self._new_verdicts is not None:
            verdicts, saved = self._new_verdicts
            warn_if_about_nothing(result, verdicts, self.also_reads[0])
            self._store.add_verdicts(verdicts, saved)
            self._new_verdicts = None
        correct_table(result)

    def _pictures(self, candidates: xr.Dataset, inspections: list[Inspection]) -> list[Pictures]:
        if not self._for_review:
            return [Pictures(thumbnail=inspection.thumbnail) for inspection in inspections]
        clips = preview_clips(image_of(self._frames), spans_of(candidates))
        return [
            Pictures(inspection.thumbnail, inspection.composite, clip)
            for inspection, clip in zip(inspections, clips, strict=True)
        ]

    def _count_frames(
        self, update: Update, first: Input, position: int, journal: Journal
    ) -> Update:
        """Count frames from the first recording of all. A late one moves those after it."""
        at = journal.position_of(first.order) if self.in_time_order else 0
        if update.rows.sizes["event"]:
            position += sum(item.frames[1] - item.frames[0] for item in journal.inputs[:at])
            update.rows.update({name: update.rows[name].variable + position for name in _POSITIONS})
        is_late = self.in_time_order and at + len(update.superseded) < len(journal.inputs)
        return replace(update, edit=partial(_count_frames_again, journal) if is_late else None)

    def finish(self, result: xr.Dataset) -> xr.Dataset:
        """Describe the columns of a CSV."""
        if result.attrs:
            return result
        return describe_events(result, title="Lightning events", call="find_lightning()")


def _count_frames_again(journal: Journal, rows: xr.Dataset) -> xr.Dataset:
    """Correct the positions of frames, after a recording has been put among the others."""
    if not {*_POSITIONS, "source_frame"} <= rows.variables.keys():
        return rows
    counts = np.cumsum([0, *(item.frames[1] - item.frames[0] for item in journal.inputs)])
    numbers = {
        name: pd.to_numeric(rows[name].to_numpy(), errors="coerce")
        for name in (*_POSITIONS, "source_frame")
    }
    shifts = np.zeros(rows.sizes["event"])
    for index, row_id in enumerate(map(RowId.parse, rows[ROW_ID].to_numpy())):
        at = journal.position_of(row_id.time + 1) - 1 if row_id else -1
        if row_id and at >= 0 and journal.inputs[at].digest == row_id.digests[0]:
            position = counts[at] + numbers["source_frame"][index] - journal.inputs[at].frames[0]
            shifts[index] = position - numbers["first_frame"][index]
    for name in _POSITIONS:
        values = rows[name].to_numpy().copy()
        moves = np.isfinite(numbers[name] + shifts) & (shifts != 0)
        moved = (numbers[name] + shifts)[moves].astype(np.int64)
        values[moves] = moved.astype(str) if values.dtype == object else moved
        rows = rows.assign({name: rows[name].copy(data=values)})
    return rows
