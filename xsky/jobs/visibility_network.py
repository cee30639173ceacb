"""Fitting and running every camera of a network, with a table of their health."""

import math
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import xarray as xr

from xsky.core.checks import check_choice, check_number
from xsky.core.clock import clock_of
from xsky.core.errors import FileError
from xsky.core.fog import FOG_LIMIT
from xsky.core.outputs import protecting
from xsky.core.types import Duration, PathLike, ProgressCallback, ignore_progress
from xsky.io.results import write_result
from xsky.io.tables.network import read_network
from xsky.jobs.network_member import Member, NetworkSettings, saved_series
from xsky.jobs.runner import run_job
from xsky.jobs.watch import DEFAULT_INTERVAL, watch_steps
from xsky.visibility import fog_events
from xsky.visibility.alerts import FogChange
from xsky.visibility.fitting import Pairing
from xsky.visibility.health import CameraState, health_table
from xsky.visibility.labels import RADIUS

#: While watching, the tables are written this often, and at each change of fog or failure.
_TABLE_SECONDS = 60.0


@dataclass(frozen=True)
class NetworkBatch:
    """The state of a network."""

    #: A row for each camera, along ``station``.
    health: xr.Dataset
    #: The fog events of all cameras; None if no frame was judged.
    events: xr.Dataset | None
    #: While watching: the onsets and clearances since the last batch.
    fog_changes: list[FogChange] = field(default_factory=list)


def find_network_visibility(
    cameras: PathLike,
    output: PathLike,
    *,
    observed: xr.Dataset | xr.DataArray | None = None,
    pairing: Pairing = "time",
    radius: float = RADIUS,
    distance: float | None = None,
    every: Duration | None = None,
    threshold: float = FOG_LIMIT,
    timezone: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> NetworkBatch:
    """Fit each camera that has no model yet, and bring its series up to date.

    A camera that fails does not stop the others. Its row of the health table gives the cause.

    Parameters
    ----------
    cameras
        A table of cameras, as for `xsky.open_network`.
    output
        A folder. It gets ``health.csv``, ``fog-events.csv``, ``models/`` and ``series/``.
    observed, pairing, radius, distance
        As for `xsky.visibility.fit`. Without `observed`, nothing is fitted. With several cameras,
        a station that has no name and no position is taken to be distant from them all.
    every
        As for `xsky.visibility.estimate`.
    threshold
        As for `xsky.visibility.fog_events`.
    timezone
        The zone of the cameras for which neither the table nor a camera file gives one.
    overwrite
        Fit every model and make every series again.

    Raises
    ------
    FileError
        If the table cannot be read, or the folder cannot be written.

    Examples
    --------
    >>> import xsky
    >>> airport = xsky.open_stations("airport.csv")  # doctest: +SKIP
    >>> xsky.find_network_visibility("cameras.csv", "fog", observed=airport)  # doctest: +SKIP
    """
    settings = NetworkSettings(observed, pairing, radius, distance, every, threshold, overwrite)
    network = _Network(cameras, output, timezone, settings)
    for number, member in enumerate(network.members):
        progress(number, len(network.members))
        job = member.prepare()
        if job is not None:
            with member.noting_problems():
                member.take(run_job(job, member.series_path, overwrite=overwrite))
    progress(len(network.members), len(network.members))
    return network.write_tables([])


def watch_network_visibility(
    cameras: PathLike,
    output: PathLike,
    *,
    observed: xr.Dataset | xr.DataArray | None = None,
    pairing: Pairing = "time",
    radius: float = RADIUS,
    distance: float | None = None,
    every: Duration | None = None,
    threshold: float = FOG_LIMIT,
    timezone: str | None = None,
    overwrite: bool = False,
    interval: float = DEFAULT_INTERVAL,
) -> Generator[NetworkBatch]:
    """Do `find_network_visibility` for ever. Models are fitted only at the start.

    A batch is yielded at each onset or clearance, when a camera fails, and otherwise once a minute
    if there are new frames or a camera has become silent.

    Raises
    ------
    FileError
        As soon as every camera has failed.

    Examples
    --------
    >>> import xsky
    >>> for batch in xsky.watch_network_visibility("cameras.csv", "fog"):  # doctest: +SKIP
    ...     print(*batch.fog_changes)
    """
    check_number("interval, in seconds,", interval, 0, 86_400)
    settings = NetworkSettings(observed, pairing, radius, distance, every, threshold, overwrite)
    network = _Network(cameras, output, timezone, settings, is_watched=True)
    with ExitStack() as stack:
        watchers = []
        for member in network.members:
            job = member.prepare()
            if job is not None:
                steps = watch_steps(job, member.series_path, overwrite=overwrite)
                watchers.append((member, job, stack.enter_context(closing(steps))))

        schedule = _TableSchedule(network)
        while watchers:
            changes = []
            for member, job, steps in watchers:
                with member.noting_problems():
                    batch = next(steps, None)
                    if batch is not None:
                        member.take(batch)
                        changes += job.fog_changes(batch)
                        schedule.has_new_frames = True
            working = [(member, job, steps) for member, job, steps in watchers if member.is_working]
            has_failure = len(working) < len(watchers)
            watchers = working
            if changes or has_failure or schedule.look_for_news():
                tables = network.write_tables(changes)
                yield tables
                schedule.restart(tables.health)
            time.sleep(interval)
    network.write_tables([])
    cause = "none of its cameras can be watched"
    raise FileError(cameras, cause, f"See {network.folder / 'health.csv'}.")


class _Network:
    def __init__(
        self,
        cameras: PathLike,
        output: PathLike,
        timezone: str | None,
        settings: NetworkSettings,
        *,
        is_watched: bool = False,
    ) -> None:
        check_choice("pairing", settings.pairing, ("time", "distribution"))
        check_number("threshold", settings.threshold, 1, 1e6)
        entries, unreadable = read_network(cameras, timezone=timezone)
        has_several_cameras = len(entries) + len(unreadable) > 1
        if has_several_cameras and settings.has_unplaced_meter:
            settings = replace(settings, distance=math.nan)  # it cannot be beside every camera
        self._table = cameras
        self._settings = settings
        self._is_watched = is_watched
        self.folder = Path(output).expanduser()
        if self.folder.is_file():
            raise FileError(output, "it is a file", "Give the name of a folder.")
        self.members = [Member(entry, self.folder, settings) for entry in entries]
        self._unreadable = []
        for cause in unreadable:
            name = cause.partition(" (line")[0]
            series = saved_series(self.folder, name)
            self._unreadable.append(CameraState(name, series, None, [cause], True))

    def health(self) -> xr.Dataset:
        """Give the cameras' health, without counting their fog events."""
        return health_table(self._states(), None)

    def _states(self) -> list[CameraState]:
        return [member.state(self._is_watched) for member in self.members] + self._unreadable

    def write_tables(self, changes: list[FogChange]) -> NetworkBatch:
        """Write the health and the fog events of all the cameras."""
        states = self._states()
        all_series = [state.series for state in states if state.series is not None]
        by_camera = [
            fog_events(series, threshold=self._settings.threshold)
            for series in all_series
            if series["visibility"].count() and clock_of(series) != "elapsed"
        ]
        events = None
        if by_camera:
            columns = list(by_camera[0].variables)
            events = xr.concat(by_camera, "event").sortby("time")[columns]
        health = health_table(states, events)
        with protecting([self._table], overwrite=self._settings.overwrite):
            write_result(health, self.folder / "health.csv")
            if events is not None:
                write_result(events, self.folder / "fog-events.csv")
        return NetworkBatch(health, events, changes)


class _TableSchedule:
    """Says when a watcher's tables are old, and have something new to show."""

    def __init__(self, network: _Network) -> None:
        self.has_new_frames = False
        self._network = network
        self._next_look = 0.0
        self._statuses: xr.DataArray | None = None

    def look_for_news(self) -> bool:
        """Say whether to write the tables. After the first ones, it looks only once in a while."""
        if self._statuses is None:
            return self.has_new_frames
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _TABLE_SECONDS
        # With no new frame, a camera may still have become silent.
        return self.has_new_frames or not self._network.health()["status"].equals(self._statuses)

    def restart(self, health: xr.Dataset) -> None:
        """Note that the tables were written, with this health."""
        self.has_new_frames = False
        self._next_look = time.monotonic() + _TABLE_SECONDS
        self._statuses = health["status"]
