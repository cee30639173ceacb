"""How every benchmark is timed.

An area's module has ``jobs(folder)``, which makes its inputs in `folder` unless they are there,
and yields a `Job` for each feature and size. It may also have ``figures(folder)``, which yields a
`Figure` for anything else. At its top it imports only NumPy, pandas, xarray and xsky: every other
import belongs inside the timed function, so that a first call pays for it.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Work = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    """One feature on one input.

    Attributes
    ----------
    feature, given
        What is done, and to what: "Lightning events", "15 s of H.264".
    python
        The library's call, from opening to a computed result: a top-level function, or a
        ``functools.partial`` of one. It runs several times, so it clears its own output.
    command
        The arguments of ``xsky`` that do the same.
    output
        Files or folders to remove before each run of the command, besides the one after ``-o``.
    is_rerun
        Whether the command's output is kept instead.
    peer, limit
        The name and call of the best other way, and of the work that no way can avoid.
    setup
        Untimed work that gives the one argument of `python`, `peer` and `limit`.
    cluster
        Whether to run `python` on one worker and on two, whose results must be identical.
    """

    feature: str
    given: str
    python: Callable[..., Any]
    command: Sequence[object] = ()
    output: Sequence[Path] = ()
    is_rerun: bool = False
    peer: tuple[str, Callable[..., Any]] | None = None
    limit: tuple[str, Callable[..., Any]] | None = None
    setup: Work | None = None
    cluster: bool = False


class Figure(NamedTuple):
    """A measure that is not a job's time, already in words: "2.1 s", "1.02 times"."""

    measure: str
    value: str


class Timing(NamedTuple):
    """Seconds on the clock for the first call and the best later one, and the peak memory."""

    first: float
    again: float
    megabytes: float


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work: Work, *, budget: float = 1.0) -> float:
    """Give the least seconds of as many runs as start within `budget`, at most ten."""
    runs = [seconds(work)]
    while sum(runs) < budget and len(runs) < 10:
        runs.append(seconds(work))
    return min(runs)


def megabytes(process: int | str = "self") -> float:
    """Give a process's peak memory. Unlike ``ru_maxrss``, this leaves out its parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Confine the processes that start meanwhile; Dask and BLAS size their pools to match."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def fresh(work: Callable[..., Any], setup: Work | None = None) -> Timing:
    """Time `work` in a new process on one core."""
    context = multiprocessing.get_context("spawn")
    with cores(1), ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(_timing, work, setup).result()


def prepared(work: Callable[..., Any], setup: Work | None) -> Work:
    given = [setup()] if setup else []
    return lambda: work(*given)


def _timing(work: Callable[..., Any], setup: Work | None) -> Timing:
    call = prepared(work, setup)
    first, peak = seconds(call), megabytes()
    # Start-up no longer counts in a run this long, and a slow peer would take minutes.
    return Timing(first, first if first > 20 else best(call), peak)


def xsky_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "xsky", *map(str, arguments)]


def run_command(*arguments: object, on: int = 1) -> float:
    """Give the seconds that ``xsky`` takes from start to exit, confined to `on` cores."""
    with cores(on):
        line = xsky_command(*arguments)
        return seconds(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


@contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """Give the client of a scheduler with `workers` processes of one thread each."""
    from distributed import Client

    with Client(n_workers=workers, threads_per_worker=1, dashboard_address=None) as client:
        yield client
