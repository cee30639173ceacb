"""The runner of every job. It finds what is new, has the job make the rows, and commits them."""

import base64
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import filelock
import pandas as pd
import xarray as xr

from xsky.core.atomic import writing_to
from xsky.core.cf import FORMAT_VERSION
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import (
    FileError,
    XskyError,
    XskyWarning,
    collecting_left_out,
    leave_out,
    without_secrets,
)
from xsky.core.outputs import OVERWRITE_REMEDY, may_overwrite, protecting
from xsky.core.types import PathLike, ProgressCallback, ignore_progress
from xsky.io.growing import open_result, recover_result
from xsky.io.growing.replaced import set_aside
from xsky.io.growing.result import NO_ROW, Result
from xsky.io.paths import normalise
from xsky.io.results import check_result_path, check_room
from xsky.jobs.inputs import new_inputs
from xsky.jobs.job import Job, OutgrownError, Update
from xsky.jobs.journal import Input, Journal
from xsky.jobs.merging import Changes, irreplaceable_rows, plan_changes, rows_now_whole
from xsky.parallel.blocks import computed_parts

#: The largest share of the time that goes on commits, which may copy the whole result.
_COMMIT_SHARE = 0.05


@dataclass(frozen=True)
class Batch:
    """What a job's result now holds, and the files that had to be left out."""

    output: Path
    errors: list[FileError]
    #: How many rows or time steps the result has, and how many of them were just written.
    count: int
    added: int
    journal: Journal | None = field(repr=False)
    _read: Callable[[], xr.Dataset] = field(repr=False)

    @property
    def data(self) -> xr.Dataset:
        """The whole result, as it is when first asked for. Maps are lazy."""
        return self._read()

    @property
    def events(self) -> xr.Dataset:
        """The flashes of a lightning job. It is another name for `data`."""
        return self.data

    def thumbnails(self) -> Iterator[bytes]:
        """Give each flash's JPEG, in order. It is empty if the journal no longer has it."""
        notes = dict(self.journal.notes()) if self.journal else {}
        for key in thumbnail_keys(self.events):
            pictures = notes.get(key) or [""]  # flashes in two parts of the sky may share a key
            yield base64.b64decode(pictures.pop(0))


def thumbnail_keys(events: xr.Dataset) -> list[str]:
    """Give the key of each flash's thumbnail among a journal's notes."""
    sources = events["source"].to_numpy()
    times = to_nanoseconds(events["time"]) // 10**6  # in milliseconds, which a CSV keeps too
    return [f"thumbnail {time} {source}" for time, source in zip(times, sources, strict=True)]


class _ChangedByAnotherError(Exception):
    """The result was saved by another program, such as a spreadsheet, while rows were made."""


class Runner(ExitStack):
    """Keeps one result up to date. It is the result's only writer until its ``with`` block ends."""

    def __init__(self, job: Job, output: PathLike, *, overwrite: bool = False) -> None:
        super().__init__()
        self.job = job
        if Path(output).expanduser().is_symlink():  # a commit would replace the link itself
            output = os.path.realpath(Path(output).expanduser())
        with protecting([*job.sources, *job.also_reads], overwrite=overwrite):
            check_result_path(output, job.suffixes, grows=True)
            self._afresh = may_overwrite()
        self.output = Path(output).expanduser()
        self._is_locked = False
        self._is_open = False
        self._added = 0
        self._edit: Callable[[xr.Dataset], xr.Dataset] | None = None
        self._result: Result
        self._journal: Journal

    def run(
        self, paths: list[str] | None = None, progress: ProgressCallback = ignore_progress
    ) -> Batch:
        """Add some files, or else all the job's inputs."""
        self._added = 0
        was_afresh = self._afresh
        with collecting_left_out() as errors:
            found = self._find(paths)
            while found:
                try:
                    self._add_inputs(found, progress)
                    if self._result.exists:
                        self.job.correct(self._result)
                        self._commit()
                    break
                except _ChangedByAnotherError:
                    self._is_open = False
                    self._afresh = was_afresh and self._afresh  # new defaults never undo an edit
                except OutgrownError:
                    self._is_open = False
                    self._afresh = True
                    found = self._find(None)
        if self.job.spares and self._is_open:
            self.job.spares.keep_only(self.job.recent(self._journal))
        by_path = {error.path: error for error in errors}
        return self.batch([by_path[path] for path in sorted(by_path)])

    def batch(self, errors: list[FileError]) -> Batch:
        """Describe the result as it is now. It may not exist yet."""
        if not (self._is_open and self._result.exists):
            return Batch(self.output, errors, 0, 0, None, self.job.empty)
        result = self._result
        read = cache(lambda: self.job.finish(result.read()))
        if self.job.dim == "event":  # flashes are few, so each batch has its own copy
            read()
        return Batch(self.output, errors, len(result), self._added, self._journal, read)

    def _find(self, paths: list[str] | None) -> list[Input]:
        """List the inputs. Any of `paths` that cannot be listed is left out."""
        while paths != [] or self.job.has_other_inputs:
            try:
                found = self.job.find(paths)
            except FileError as error:
                if paths is None or error.path not in paths:
                    raise
                leave_out(error)
                paths = [path for path in paths if path != error.path]
            else:
                own = f"{normalise(self.output)}/"  # the result may lie among the inputs
                return [item for item in found if not f"{item.path}/".startswith(own)]
        return []

    def _add_inputs(self, found: list[Input], progress: ProgressCallback) -> None:
        if not self._is_open or self._result.is_changed_by_another():
            self._open()
        job = self.job
        pending = new_inputs(found, self._journal, job.selection, sample=job.samples_inputs)
        if not self._journal.is_valid:
            self._journal.recover(pending, self._result)
        total = len(pending)
        self._next_commit = 0.0
        self._is_whole = True
        try:
            while pending:
                done: set[str] = set()
                try:
                    for update in job.updates(pending, self._journal, self._earlier):
                        before = total - len(pending) + len(done)
                        for share in self._apply(update):
                            progress(before + int(share * len(update.done)), total)
                        done.update(item.path for item in update.done)
                    break
                except FileError as error:
                    pending = self._without(error, [i for i in pending if i.path not in done])
        finally:
            # Finished work is kept whatever went wrong, unless that was in writing the result.
            if self._is_whole:
                self._commit()
        progress(total, total)

    def _without(self, error: FileError, pending: list[Input]) -> list[Input]:
        """Leave out the input that an error names. Any other error ends the run."""
        rest = [item for item in pending if without_secrets(item.path) != error.path]
        if len(rest) < len(pending):
            leave_out(error)
        elif error.path in self._journal.by_path and error.path not in self.job.unreadable:
            self.job.unreadable.add(error.path)
        else:
            raise error
        return rest

    def _apply(self, update: Update) -> Iterator[float]:
        """Put an update in the result, and yield the share of it that is done."""
        result, journal = self._result, self._journal
        result.check_same_grid(update.rows)
        changes = plan_changes(update, self.job, result, journal)
        self._report_losses(update, changes)
        rows = update.rows.isel({self.job.dim: changes.added})
        check_room(rows, self.output)
        self._is_whole = False
        result.rename(changes.renamed)
        self._is_whole = True
        result.remove(changes.removed)
        journal.record_rows(changes.known_times, result.times[changes.removed].tolist())
        # Positions may change at a commit, so the rows to replace are followed by their ids.
        replaced = [result.ids[at] if at != NO_ROW else "" for at in changes.replaced]
        if changes.ids or not result.exists:
            with closing(computed_parts(rows, self.job.dim)) as parts:
                for part, values in parts:
                    ids = changes.ids[part]
                    self._is_whole = False
                    result.add(values, ids, result.positions_of(replaced[part]))
                    self._is_whole = True
                    journal.record_rows([row_id.time for row_id in ids], [])
                    self._added += len(ids)
                    if part.stop < len(changes.ids):
                        self._commit_if_due()
                        yield part.stop / len(changes.ids)
        if update.begun:
            result.rename(rows_now_whole(update, result))
        journal.record_work(update.notes, update.begun)
        for item in update.superseded if update.done else ():
            journal.remove(item)
        for item in update.done:
            journal.add(item)
        self._edit = update.edit or self._edit
        self._commit_if_due()
        yield 1

    def _report_losses(self, update: Update, changes: Changes) -> None:
        """Set aside the rows that cannot be made again, and name those that are left out."""
        lost = irreplaceable_rows(update, changes, self.job, self._result)
        if len(lost):
            message = (
                f"{update.superseded[0].path} has been written over, so rows of its earlier "
                f"content are moved to {set_aside(self._result, lost)}."
            )
            warnings.warn(message, XskyWarning, stacklevel=2)
        if changes.doubtful_times:
            first, last = pd.to_datetime(changes.doubtful_times)[[0, -1]]
            message = (
                f"The rows from {first} to {last} are left out of {self.output}, because the rows "
                "beside them were deleted and its journal is lost. For them, write to a new name."
            )
            warnings.warn(message, XskyWarning, stacklevel=2)

    def _commit_if_due(self) -> None:
        if time.monotonic() >= self._next_commit or self._result.holds_maps_in_memory:
            self._commit()

    def _commit(self) -> None:
        """Write the result and then the journal. A kill between the two only repeats some work."""
        began = time.monotonic()
        result = self._result
        if not (result.exists or result.is_changed):
            return
        self._is_whole = False
        if result.is_changed_by_another():
            raise _ChangedByAnotherError
        self._journal.begin()
        if result.is_changed or self._edit:
            result.commit(self._edit)
        self._journal.save()
        self._is_whole = True
        self._afresh = False
        self._edit = None
        self._next_commit = began + (time.monotonic() - began) / _COMMIT_SHARE

    def _earlier(self) -> xr.Dataset | None:
        return self._result.stored() if self._result.exists else None

    def _open(self) -> None:
        """Open the result and its journal, and refuse a result that was made in another way."""
        if self._is_locked:
            self._result.close()
        else:
            self._lock()
            recover_result(self.output)
        self._result = result = open_result(
            self.output, self.job.dim, afresh=self._afresh, in_time_order=self.job.in_time_order
        )
        self.callback(result.close)
        settings = "; ".join(f"{name}={value}" for name, value in self.job.settings.items())
        made_with = without_secrets(f"xsky {self.job.name} format {FORMAT_VERSION}; {settings}")
        if result.exists:
            _check_made_with(result, made_with, self.job)
            self.job.may_start_afresh = False  # it may hold a user's edits
        journal_path = self.output.with_name(f"{self.output.name}.journal")
        self._journal = Journal(journal_path, made_with, afresh=not result.exists)
        if self._journal.was_lost and result.made_with and self.output.suffix.lower() == ".csv":
            message = (
                f"{journal_path} is missing, so the inputs are read again. If you deleted the last "
                f"rows of {self.output}, they may come back."
            )
            warnings.warn(message, XskyWarning, stacklevel=2)
        result.made_with = made_with
        if result.in_time_order:
            result.links.deleted_times.update(self._journal.row_times - set(result.times.tolist()))
        self._edit = None
        self._is_open = True

    def _lock(self) -> None:
        lock = filelock.FileLock(self.output.with_name(f".{self.output.name}.lock"))
        with writing_to(self.output):
            self.output.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                remedy = "Wait for it to finish, or write to another name."
                raise FileError(self.output, "another batch is writing to it", remedy) from None
        self._is_locked = True
        if self.job.spares:
            self.callback(self.job.spares.remove)


def _check_made_with(result: Result, made_with: str, job: Job) -> None:
    """Refuse a result of another job, of other settings or of a later format."""
    if result.made_with:
        old = result.made_with.replace("=", " ").split("; ")
        new = made_with.replace("=", " ").split("; ")
        if set(old) != set(new):
            was = ", ".join(setting for setting in old if setting not in new) or "the defaults"
            now = ", ".join(setting for setting in new if setting not in old) or "the defaults"
            cause = f"it was made with {was}, and not with {now}"
            raise FileError(result.path, cause, OVERWRITE_REMEDY)
        return
    # Version 0.1.0 recorded no settings, and a CSV with no rows has nowhere to keep them.
    stored = result.stored()
    if not set(job.variables) <= set(stored.variables) or job.dim not in stored.dims:
        raise FileError(result.path, f"it is not a result of xsky {job.name}", OVERWRITE_REMEDY)
    if result.ids:
        job.check_unrecorded(result.read(), result.path)


def run_job(
    job: Job,
    output: PathLike,
    *,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Batch:
    """Bring a result up to date with all of a job's inputs."""
    with Runner(job, output, overwrite=overwrite) as runner:
        batch = runner.run(progress=progress)
    if batch.journal is not None:
        return batch
    if not batch.errors:
        raise XskyError(
            f"There are no {job.input_name} in this period. Choose one that the files cover."
        )
    first, *others = batch.errors
    more = f" The other {len(others):,} had to be left out too." if others else ""
    raise FileError(first.path, first.cause, first.remedy + more)
