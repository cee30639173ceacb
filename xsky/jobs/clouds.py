"""From satellite files to clouds, one scan after another."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import TypedDict, Unpack

import xarray as xr

from xsky.clouds import cloud_params
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import FileError, XskyError, leave_out
from xsky.core.grid import GridLike
from xsky.core.types import PathLike, ProgressCallback, ignore_progress
from xsky.io.era5 import open_era5
from xsky.io.listing import Paths, each, list_files
from xsky.io.paths import normalise
from xsky.io.period import Period
from xsky.io.satellite import open_scans
from xsky.io.satellite.names import check_platform, find_files, is_agri_name, usual_platform
from xsky.io.satellite.sources import group_files
from xsky.io.tables.stations import open_stations
from xsky.io.video.options import PeriodLike
from xsky.jobs.job import Job, Update, describe_grid, refuse_period
from xsky.jobs.journal import WHOLE, Input, Journal
from xsky.jobs.runner import Batch, run_job
from xsky.jobs.watch import DEFAULT_INTERVAL, watch_job
from xsky.learning.model import Model, as_model

#: The most scans in one Dask graph. Taking a few scans out of a larger graph gets slow.
_SCANS_AT_ONCE = 128


class CloudOptions(TypedDict, total=False):
    """The options of `xsky.find_clouds`."""

    reader: str | None
    grid: "GridLike | None"
    era5: Paths | None
    stations: Paths | None
    model: Model | PathLike | None
    parallax: bool
    period: PeriodLike | None


def find_clouds(
    source: Paths,
    output: PathLike,
    *,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[CloudOptions],
) -> Batch:
    """Find the clouds in satellite files, and add them to the NetCDF or Zarr at `output`.

    `source` holds FY-4 AGRI files, unless `reader` names a satpy reader; see `xsky.open_scans`, for
    `grid` and `period` too. `era5` and `stations` name files for `xsky.open_era5` and
    `xsky.open_stations`. `model` and `parallax` are as for `xsky.cloud_params`, and the other
    arguments are as for `xsky.find_lightning`. The clouds are the batch's ``data``.

    Examples
    --------
    >>> import xsky
    >>> batch = xsky.find_clouds("fy4a", "clouds.zarr", grid="yangtze-delta")  # doctest: +SKIP
    """
    return run_job(CloudsJob(source, **options), output, overwrite=overwrite, progress=progress)


def watch_clouds(
    source: Paths,
    output: PathLike,
    *,
    interval: float = DEFAULT_INTERVAL,
    overwrite: bool = False,
    **options: Unpack[CloudOptions],
) -> Generator[Batch]:
    """Do `find_clouds` for ever, and yield a batch after each change of the folder.

    Examples
    --------
    >>> import xsky
    >>> for batch in xsky.watch_clouds("fy4a", "clouds.zarr"):  # doctest: +SKIP
    ...     print(batch.count, "scans so far")
    """
    return watch_job(CloudsJob(source, **options), output, interval=interval, overwrite=overwrite)


class CloudsJob(Job):
    """Runs `xsky.cloud_params` on each scan. A scan is done again if it gains another product."""

    name = "clouds"
    input_name = "scans"
    suffixes = (".nc", ".zarr")
    variables = ("time", "cloud_top_altitude", "cloud_type")

    def __init__(
        self,
        source: Paths,
        *,
        reader: str | None = None,
        grid: "GridLike | None" = None,
        era5: Paths | None = None,
        stations: Paths | None = None,
        model: Model | PathLike | None = None,
        parallax: bool = False,
        period: PeriodLike | None = None,
    ) -> None:
        super().__init__()
        self.sources = each(source)
        self._era5 = each(era5) if era5 else []
        self._stations = each(stations) if stations else []
        self.also_reads = [*self._era5, *self._stations]
        self._reader = reader
        self._grid = grid
        self._model = None if model is None else as_model(model, "clouds")
        self._parallax = parallax
        self._period = period
        self.selection = str(period)
        self.settings = {
            "grid": describe_grid(grid),
            "era5": bool(era5),
            "model": self._model.token if self._model else None,
            "parallax": parallax,
            "reader": reader,
            "stations": bool(stations),
        }

    def accepts(self, path: str) -> bool:
        """Take the AGRI products that xsky reads. A satpy reader chooses its own files later."""
        return bool(self._reader) or is_agri_name(path)

    def with_companions(self, paths: list[str]) -> list[str]:
        """Give all the files of the scans to which some files belong."""
        if not (self._reader and paths):
            return paths
        try:
            scans = self._satpy_scans()
        except FileError:  # none has come yet
            return []
        arrived = set(paths)
        return [path for scan in scans if not arrived.isdisjoint(scan) for path in scan]

    def check_watchable(self) -> None:
        """Refuse a period."""
        refuse_period(self._period)

    def find(self, paths: list[str] | None) -> list[Input]:
        """List the files of the scans in the period. Those for satpy are dated later."""
        if self._reader:
            return [Input(path) for path in paths or chain(*self._satpy_scans())]
        files = find_files(paths or self.sources, self._period)
        return [
            Input(file.path, int(to_nanoseconds(file.start)), is_instant=True) for file in files
        ]

    def all_clouds(self) -> xr.Dataset:
        """Give the lazy clouds of the scans, to draw them without saving them."""
        return self.clouds_of([item.path for item in self.find(None)])

    def _satpy_scans(self) -> list[list[str]]:
        """Sort the files that the reader knows into scans, by their names."""
        scans = group_files(list(list_files(self.sources)), str(self._reader))
        return [[normalise(file) for file in files] for files in scans]

    def clouds_of(self, paths: list[str]) -> xr.Dataset:
        """Give the lazy clouds of some files."""
        era5 = open_era5(self._era5) if self._era5 else None
        stations = open_stations(self._stations) if self._stations else None
        scene = open_scans(paths, reader=self._reader, grid=self._grid)
        return cloud_params(
            scene, era5=era5, stations=stations, model=self._model, parallax=self._parallax
        )

    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """Open each new file together with the earlier files of its scan."""
        if self._reader:
            yield from self._satpy_updates(new, journal)
            return
        new = _of_one_satellite(new, journal)
        scans = [list(files) for _, files in groupby(new, lambda item: item.order)]
        for first in range(0, len(scans), _SCANS_AT_ONCE):
            done = [item for files in scans[first : first + _SCANS_AT_ONCE] for item in files]
            paths = {item.path for item in done}
            known = [
                item
                for time in {item.order for item in done}
                for item in journal.inputs[
                    journal.position_of(time) : journal.position_of(time + 1)
                ]
            ]
            superseded = [item for item in known if item.path in paths]
            context = [item for item in known if item.path not in paths and self.reopened(item)]
            digests = defaultdict(set)
            for item in done + context:
                digests[item.order].add(item.digest)
            clouds = self.clouds_of([item.path for item in done + context])
            yield Update(
                clouds,
                digests=[tuple(sorted(digests[time])) for time in sorted(digests)],
                span=(min(digests), max(digests)),
                done=[replace(item, selections=[WHOLE]) for item in done],
                context=context,
                superseded=superseded,
                removes=False,
            )

    def _satpy_updates(self, new: list[Input], journal: Journal) -> Iterator[Update]:
        """Do each scan that has a new file. A scan that lacks a file is named, until that comes."""
        period = Period() if self._period is None else Period.parse(self._period, utc=True)
        new_by_path = {item.path: item for item in new}
        for paths in self._satpy_scans():
            if new_by_path.keys().isdisjoint(paths):
                continue
            known = [journal.by_path[path] for path in paths if path in journal.by_path]
            files = {item.path: item for item in known} | {
                path: new_by_path[path] for path in paths if path in new_by_path
            }
            try:
                clouds = self.clouds_of(list(files))
            except FileError as error:
                if error.path not in files:
                    raise
                leave_out(error)
                continue
            except XskyError as error:
                remedy = "Check that all the files of its scan are there."
                leave_out(FileError(paths[0], str(error).rstrip("."), remedy))
                continue
            times = to_nanoseconds(clouds["time"])
            in_period = period.of(times)
            if in_period.start == in_period.stop:
                continue
            first, last = int(times[0]), int(times[-1])
            selection = WHOLE if len(times[in_period]) == len(times) else self.selection
            # The scan's time may shift a little as it gains files, so its old row is in the span.
            starts = [first, last, *(item.order for item in known)]
            yield Update(
                clouds.isel(time=in_period),
                digests=[tuple(sorted(item.digest for item in files.values()))]
                * len(times[in_period]),
                span=(min(starts), max(starts)),
                done=[
                    replace(i, start=first, end=last, selections=[selection])
                    for i in files.values()
                ],
                superseded=known,
                removes=selection == WHOLE,
            )


def _of_one_satellite(new: list[Input], journal: Journal) -> list[Input]:
    """Keep the files of the result's satellite, or else of the one that most files are from."""
    platform = usual_platform([item.path for item in journal.inputs[:1] or new])
    kept = []
    for item in new:
        try:
            check_platform(item.path, platform)
        except FileError as error:
            leave_out(error)
        else:
            kept.append(item)
    return kept
