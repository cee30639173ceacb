"""Keeping a result up to date while its inputs arrive."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from xsky.core.checks import check_number
from xsky.core.errors import FileError, collecting_left_out, without_secrets
from xsky.core.types import PathLike
from xsky.io.arrivals import Arrivals
from xsky.jobs.inputs import exists
from xsky.jobs.job import Job, MisfitError
from xsky.jobs.runner import Batch, Runner
from xsky.jobs.spares import Spares

#: Seconds between two looks at a folder.
DEFAULT_INTERVAL = 2.0
#: The largest share of the time that goes on looking for inputs and finding none.
_IDLE_SHARE = 0.1


def watch_job(
    job: Job, output: PathLike, *, interval: float = DEFAULT_INTERVAL, overwrite: bool = False
) -> Generator[Batch]:
    """Run a job for ever, and yield its result after each change of the inputs."""
    check_number("interval, in seconds,", interval, 0, 86_400)
    last_idle = 0.0
    with closing(watch_steps(job, output, overwrite=overwrite)) as steps:
        while True:
            began = time.monotonic()
            batch = next(steps)
            if batch is None:
                # One slow look, such as the first, is no reason to wait. Slow looks in a row are.
                idle = time.monotonic() - began
                time.sleep(max(interval - idle, min(idle, last_idle) / _IDLE_SHARE))
                last_idle = idle
            else:
                yield batch
                time.sleep(max(began + interval - time.monotonic(), 0))


def watch_steps(job: Job, output: PathLike, *, overwrite: bool = False) -> Generator[Batch | None]:
    """Look for new inputs at each step, without waiting. Yield None if nothing has changed.

    A file is read once two steps have found it the same, and again whenever it changes.
    """
    job.check_watchable()
    arrivals = Arrivals(job.sources, job.accepts)
    errors: dict[str, FileError] = {}
    named: list[FileError] = []
    is_error_waiting = False
    with Runner(job, output, overwrite=overwrite) as runner:
        job.may_start_afresh = True
        job.spares = Spares(runner.output)
        while True:
            with collecting_left_out() as new_errors:
                paths = arrivals.ready()
            batch = None
            if paths or job.has_other_inputs:
                paths = job.with_companions(paths)
                for path in paths:
                    errors.pop(without_secrets(path), None)
                batch = runner.run(paths)
                # A file that the recorder has deleted since it was listed is no fault.
                gone = {path for path in paths if batch.errors and not exists(path)}
                new_errors += [error for error in batch.errors if error.path not in gone]
            errors |= {error.path: error for error in new_errors}
            known = {error.path for error in named}
            # The newest video may be unreadable only because the recorder has not closed it yet.
            due = [
                error
                for path, error in errors.items()
                if isinstance(error, MisfitError)
                or not (job.waits_for_newest and arrivals.may_be_unfinished(path))
            ]
            if paths or is_error_waiting or (batch and batch.added):
                named = due
                is_error_waiting = False
                yield replace(batch or runner.batch([]), errors=named)
            else:
                # A bad entry is named one step later, together with any files that came with it.
                is_error_waiting = any(error.path not in known for error in due)
                yield None
