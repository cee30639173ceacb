"""What a job tells the runner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from xxhash import xxh32_hexdigest

from xsky.core.errors import FileError, XskyError, without_secrets
from xsky.core.grid import GridLike, grid_coords, grid_dims
from xsky.core.types import PathLike
from xsky.io.growing.result import Result
from xsky.jobs.inputs import is_present
from xsky.jobs.journal import Input, Journal
from xsky.jobs.spares import Spares


class MisfitError(FileError):
    """An input can be read, but does not fit with the others."""


class OutgrownError(Exception):
    """The inputs now call for other defaults than the result was made with."""


@dataclass
class Update:
    """All the rows of a stretch of time, as they should now be."""

    #: Along the job's dimension, with a ``time``. Maps may be lazy: only new ones are computed.
    rows: xr.Dataset
    #: For each row, the digests of the inputs that it came from.
    digests: Sequence[tuple[str, ...]]
    #: The first and last time of the stretch, in nanoseconds.
    span: tuple[int, int]
    #: The inputs that are now done.
    done: list[Input]
    #: The inputs that were read, with the earlier ones on which the rows depend too.
    context: list[Input] = field(default_factory=list)
    #: The earlier versions of inputs that have changed.
    superseded: list[Input] = field(default_factory=list)
    #: For a piece of a long recording: how many of its frames are now done. See `Journal.begun`.
    begun: dict[str, int] = field(default_factory=dict)
    #: For each map, a hash of all that it is made from. While that stays, so does the map.
    checksums: Sequence[str] = ()
    #: Whether earlier rows of the stretch are removed if they are not made again.
    removes: bool = True
    #: Any JSON for the journal to keep. See `Journal.notes`.
    notes: dict[str, Any] = field(default_factory=dict)
    #: Changes the whole table at the next commit, once the rows are in order.
    edit: Callable[[xr.Dataset], xr.Dataset] | None = None


class Job(ABC):
    """Says what the inputs are, and how they become rows. The runner does the rest."""

    name: str
    input_name = "frames"
    #: The dimension along which the result grows, and the formats that can hold it.
    dim = "time"
    suffixes: tuple[str, ...] = (".csv", ".nc", ".zarr")
    #: Variables by which a result of this job from version 0.1.0 is recognised.
    variables: tuple[str, ...]
    #: Variables that depend on other rows. A change in them is not a change of the row.
    counters: tuple[str, ...] = ()
    #: Whether a sample of a large input is enough to know it by. It is not, for text.
    samples_inputs = True
    #: Whether the rows are on one clock. If not, they stay in the order in which they were added.
    in_time_order = True
    #: Whether the newest file of a watched folder may be unreadable until it is closed.
    waits_for_newest = False
    #: Whether the job has inputs that are not files in `sources`, which `find` itself looks for.
    has_other_inputs = False

    #: The files, folders and globs that hold the inputs.
    sources: list[PathLike]
    #: Other files that the job reads. No output may replace them.
    also_reads: Sequence[PathLike] = ()
    #: Names the part of the inputs that is asked for, such as a period.
    selection: str
    #: All that decides the rows' values. A result is extended only with the same settings.
    settings: dict[str, Any]

    def __init__(self) -> None:
        #: The paths of earlier inputs that turned out to be unreadable as context.
        self.unreadable: set[str] = set()
        #: Where a watcher keeps the `recent` inputs.
        self.spares: Spares | None = None
        #: Whether `updates` may raise `OutgrownError`, to have the whole result made afresh.
        self.may_start_afresh = False

    @abstractmethod
    def accepts(self, path: str) -> bool:
        """Say whether a file in a watched folder is an input."""

    @abstractmethod
    def find(self, paths: list[str] | None) -> list[Input]:
        """List the inputs in time order: these files, or with None all those in `sources`."""

    @abstractmethod
    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """Turn new inputs into rows. Each update is in `journal` before the next is asked for.

        `earlier` opens the result so far. To pass over an input, give its `FileError` to
        `leave_out`, or raise it: the runner then calls this again without that input.
        """

    def with_companions(self, paths: list[str]) -> list[str]:
        """Add to some files that have arrived those others without which they cannot be read."""
        return paths

    def recent(self, journal: Journal) -> list[Input]:
        """List the inputs that are done, and that the next one will be read together with."""
        return []

    def check_watchable(self) -> None:  # noqa: B027
        """Refuse options that make no sense while watching."""

    def check_unrecorded(self, result: xr.Dataset, path: PathLike) -> None:  # noqa: B027
        """Refuse a result of version 0.1.0, if its rows show that it had other settings."""

    def correct(self, result: Result) -> None:  # noqa: B027
        """Add or remove rows as a person has asked. It is called at the end of every run."""

    def empty(self) -> xr.Dataset:
        """Give a result with no rows, for a watcher that has had nothing to read yet."""
        empty: dict[str, Any] = {name: (self.dim, []) for name in self.variables}
        return xr.Dataset(empty | {"time": (self.dim, np.zeros(0, "M8[ns]"))})

    def finish(self, result: xr.Dataset) -> xr.Dataset:
        """Give a result that has been read back any attributes that its format lost."""
        return result

    def reopened(self, item: Input) -> Input | None:
        """Give an earlier input where it can be read again, or None if it cannot."""
        if without_secrets(item.path) in self.unreadable:
            return None
        if is_present(item):
            return item
        return self.spares.find(item) if self.spares else None


def describe_grid(grid: "GridLike | None") -> str:
    """Name a grid in a job's settings, by its shape and a hash of its coordinates."""
    if grid is None:
        return "default"
    coords = grid_coords(grid)
    rows, columns = (coords.sizes[dim] for dim in grid_dims(coords))
    places = [coords[name].to_numpy().astype("<f8").round(6) for name in ("latitude", "longitude")]
    return f"{rows}x{columns} {xxh32_hexdigest(b''.join(place.tobytes() for place in places))}"


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    """Refuse an option that the `TypedDict` of a job's options lacks."""
    unknown = options.keys() - known.__annotations__.keys()
    if unknown:
        raise TypeError(f"There is no option {min(unknown)!r}.")


def refuse_period(period: object) -> None:
    """Refuse to watch only a period."""
    if period is not None:
        raise XskyError("Watching takes every file, so it cannot have a period. Leave it out.")
