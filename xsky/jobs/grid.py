"""From station files and a table of cameras to maps."""

import dataclasses
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from xsky.core.clock import is_utc
from xsky.core.durations import parse_duration, to_nanoseconds
from xsky.core.errors import FileError, XskyError, XskyWarning, leave_out
from xsky.core.grid import Grid, GridLike, eastward_width, round_step
from xsky.core.outputs import OVERWRITE_REMEDY
from xsky.core.types import Duration, PathLike, ProgressCallback, ignore_progress
from xsky.gridding import combine_reports, cressman
from xsky.gridding.ground import Terrain
from xsky.gridding.observations import choose_variable
from xsky.gridding.snapshots import Pick
from xsky.gridding.times import Times
from xsky.io.forecast import open_forecast
from xsky.io.listing import Paths, each, list_paths
from xsky.io.period import Period
from xsky.io.tables.stations import open_stations
from xsky.io.terrain import open_terrain
from xsky.io.video.options import PeriodLike
from xsky.jobs.grid_changes import has_other_defaults, window_checksums, without_poorer_maps
from xsky.jobs.inputs import has_grown, is_present
from xsky.jobs.job import Job, OutgrownError, Update, describe_grid, refuse_period, refuse_unknown
from xsky.jobs.journal import Input, Journal
from xsky.jobs.runner import Batch, run_job
from xsky.jobs.watch import DEFAULT_INTERVAL, watch_job

_HOUR = 3600 * 10**9
#: The default times and radii follow the network, so a day of earlier reports is read again.
_CONTEXT = 24 * _HOUR
#: Up to this many inputs, a watcher reads them all again, to see whether the defaults change.
_MAX_INPUTS_TO_RECHECK = 500
#: Files that a folder of reports may also hold, because xsky has written them there.
_PICTURES = (".png", ".pdf", ".svg", ".gif", ".mp4", ".html")
_BESIDE_RESULTS = (".journal", ".replaced", ".candidates")
_NOT_REPORTS = (*_BESIDE_RESULTS, *_PICTURES, ".vti", ".vts", ".pvd", ".tif", ".tiff", ".geojson")


class MapOptions(TypedDict, total=False):
    """The options of `xsky.make_maps`."""

    grid: "GridLike | None"
    step: float | None
    cameras: PathLike | None
    frames_every: Duration | None
    timezone: str | None
    period: PeriodLike | None
    reading: dict[str, Any]
    times: "Times | None"
    every: Duration | None
    window: Duration | None
    pick: Pick
    radii: ArrayLike | None
    first_guess: Paths | None
    terrain: PathLike | None


def make_maps(
    stations: Paths | None,
    output: PathLike,
    *,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[MapOptions],
) -> Batch:
    """Map station files and cameras, and add the maps to the NetCDF or Zarr at `output`.

    Parameters
    ----------
    stations
        As for `xsky.open_stations`. It may be None if there are `cameras`.
    output, overwrite, progress
        As for `xsky.find_lightning`. The maps are the batch's ``data``.
    **options
        ``grid``, ``times``, ``every``, ``window``, ``pick`` and ``radii`` are as for
        `xsky.cressman`. By default the grid is that of the earlier maps, or else it surrounds the
        stations, with points ``step`` degrees apart. ``cameras`` is a table for
        `xsky.open_network`, of which one frame in ``frames_every`` is read. ``timezone`` is the
        zone of clocks that state none. ``period`` picks the maps to make. ``reading`` holds other
        options for `xsky.open_stations`. ``first_guess`` names files for `xsky.open_forecast`,
        which are listed again for each new map. ``terrain`` is a GeoTIFF or NetCDF file of ground
        height.

    Examples
    --------
    >>> import xsky
    >>> batch = xsky.make_maps("reports", "maps.zarr", grid="shanghai")  # doctest: +SKIP
    """
    return run_job(GridJob(stations, options), output, overwrite=overwrite, progress=progress)


def watch_maps(
    stations: Paths | None,
    output: PathLike,
    *,
    interval: float = DEFAULT_INTERVAL,
    overwrite: bool = False,
    **options: Unpack[MapOptions],
) -> Generator[Batch]:
    """Do `make_maps` for ever, and yield a batch after each change of the inputs.

    Examples
    --------
    >>> import xsky
    >>> for batch in xsky.watch_maps("reports", "maps.zarr", grid="shanghai"):  # doctest: +SKIP
    ...     print(batch.count, "maps so far")
    """
    return watch_job(GridJob(stations, options), output, interval=interval, overwrite=overwrite)


class GridJob(Job):
    """Runs `xsky.cressman`. Its inputs are station files, and each hour of each camera."""

    name = "grid"
    input_name = "maps"
    suffixes = (".nc", ".zarr")
    variables = ("time", "station_count")
    samples_inputs = False

    def __init__(self, stations: Paths | None, options: MapOptions) -> None:
        super().__init__()
        refuse_unknown(options, MapOptions)
        self.options = options
        self.sources = each(stations) if stations else []
        cameras = options.get("cameras")
        if not (self.sources or cameras):
            raise XskyError("There is nothing to map. Give station files, or cameras=.")
        forecast, terrain = options.get("first_guess"), options.get("terrain")
        forecast_files = list_paths(forecast) if forecast else {}
        self.also_reads = [path for path in (cameras, terrain, *forecast_files) if path]
        self.has_other_inputs = bool(cameras)
        #: The options that are passed on to `cressman`.
        self.analysis: dict[str, Any] = {
            name: value
            for name, value in options.items()
            if name in ("times", "every", "window", "pick", "radii") and value is not None
        }
        self._reading = {"default_timezone": options.get("timezone"), **options.get("reading", {})}
        #: Is given the reports whenever the way in which they were read is new.
        self.on_read: Callable[[xr.Dataset], None] = lambda reports: None
        self._read_as = ""
        self._series: list[xr.Dataset] = []
        self._camera_hours: set[str] = set()

        period = options.get("period")
        self._period = Period() if period is None else Period.parse(period, utc=True)
        self._window = parse_duration("window", options.get("window") or "30min")
        self.selection = f"{self._period} {np.ravel(self.analysis.get('times', [])).tolist()}"
        unset: tuple[Any, ...] = ("None", "()", "[]", "{}", "nearest")
        settings = self._reading | self.analysis | {"step": options.get("step")}
        if cameras:
            settings["frames_every"] = options.get("frames_every", "10min")
        self.settings = {name: value for name, value in settings.items() if str(value) not in unset}
        self.settings |= {"grid": describe_grid(options.get("grid"))}
        # Neither the stations' places nor the times that are asked for change what a map means.
        self.settings.pop("positions", None)
        if "times" in self.settings:
            self.settings["times"] = "given"
        if forecast:  # which grows with the reports, so its content is no setting
            self.settings["first_guess"] = "given"
        if terrain:
            self.analysis["terrain"] = open_terrain(terrain)
            coords, metres = Terrain.of(self.analysis["terrain"])
            digest = xxh3_64_hexdigest(metres.tobytes())
            self.settings["terrain"] = f"{describe_grid(coords)} {digest}"

    def accepts(self, path: str) -> bool:
        """Take any file but a spreadsheet's lock, and xsky's own pictures."""
        return "/~$" not in path and not path.lower().endswith(_NOT_REPORTS)

    def check_watchable(self) -> None:
        """Refuse a period."""
        refuse_period(self.options.get("period"))

    def find(self, paths: list[str] | None) -> list[Input]:
        """List the station files, and open the cameras."""
        if paths is None:
            listed = list_paths(self.sources) if self.sources else {}
            paths = [path for path, is_named in listed.items() if is_named or self.accepts(path)]
        return [*map(Input, paths), *self._open_cameras()]

    def recent(self, journal: Journal) -> list[Input]:
        """List the station files of the last day."""
        files = [item for item in journal.inputs if item.digest not in self._camera_hours]
        last = max((item.end or 0 for item in files), default=0)
        return [item for item in files if (item.end or 0) >= last - _CONTEXT]

    def all_reports(self) -> xr.Dataset:
        """Open every input, to score the analysis or to draw it without saving it."""
        return self._with_cameras(self._stations(self.find(None)))

    def first_guess(self, reports: xr.Dataset) -> xr.Dataset | None:
        """Open the forecast as it now is, if there is one."""
        forecast = self.options.get("first_guess")
        if not forecast:
            return None
        return open_forecast(forecast, variable=choose_variable(reports, None))

    def with_first_guess(
        self, analyse: Callable[..., xr.Dataset], maps: xr.Dataset, reports: xr.Dataset
    ) -> xr.Dataset:
        """Plan some `maps` again from the forecast, which need not cover any other times."""
        guess = self.first_guess(reports)
        if guess is None or not maps.sizes["time"]:
            return maps
        same_times = {"times": maps["time"], "every": None, "window": maps.attrs["window"]}
        return analyse(reports, maps, first_guess=guess, **self.analysis | same_times)

    def grid_for(self, reports: xr.Dataset) -> GridLike:
        """Give the grid that was asked for, or else one around the stations."""
        grid = self.options.get("grid")
        if grid is not None:
            return grid
        step = self.options.get("step")
        return Grid.around(latitude=reports["latitude"], longitude=reports["longitude"], step=step)

    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """Make the maps within whose windows the new inputs lie."""
        is_only_input = len(new) == 1 and not self._series
        stations = (
            self._stations(new)
            if is_only_input and (self._period == Period() or not journal.inputs)
            else None
        )
        new = [item for item in self._dated(new, stations) if self._is_near_period(item)]
        if not new:
            return
        first = min(item.order for item in new)
        last = max(item.end or 0 for item in new)
        superseded, is_written_over = _earlier_versions(new, journal)
        others = [item for item in journal.inputs if item not in superseded]
        rechecks_defaults = not is_written_over and self._can_start_afresh(others)
        if not rechecks_defaults:
            others = [item for item in others if _overlaps(item, first - _CONTEXT, last + _CONTEXT)]
        context = list(filter(None, map(self.reopened, others)))
        if context or stations is None:
            stations = self._stations(new + context)
        reports = self._with_cameras(stations)

        stored = earlier()
        if stored is not None and is_utc(stored) != is_utc(reports):
            cause = "its reports and the earlier maps are not both in UTC"
            raise FileError(new[0].path, cause, f"Give timezone=. {OVERWRITE_REMEDY}")
        grid = self.grid_for(reports)
        if stored is not None and self.options.get("grid") is None and not rechecks_defaults:
            grid = stored
        maps = cressman(reports, grid, **self.analysis)
        window = parse_duration("window", maps.attrs["window"])
        has_input = np.array([bool(near) for near in _digests_near(maps, new + context, window)])
        if not has_input.all():
            maps = maps.isel(time=has_input)

        span = max(first - window, self._period.first), min(last + window, self._period.last)
        if (
            stored is not None
            and rechecks_defaults
            and has_other_defaults(maps, stored, Period(*span))
        ):
            raise OutgrownError
        maps = maps.isel(time=Period(*span).of(to_nanoseconds(maps["time"])))
        if stored is None and not maps.sizes["time"]:
            return
        if stored is not None and is_written_over:
            maps = without_poorer_maps(maps, stored)
        digests = _digests_near(maps, new + context, window)
        checksums = window_checksums(stations, to_nanoseconds(maps["time"]), window)
        checksums = [
            xxh32_hexdigest(f"{checksum} {sorted(self._camera_hours.intersection(near))}".encode())
            for checksum, near in zip(checksums, digests, strict=True)
        ]
        yield Update(
            self.with_first_guess(cressman, maps, reports),
            digests=digests,
            span=span,
            done=[dataclasses.replace(i, selections=[*i.selections, self.selection]) for i in new],
            context=context,
            superseded=superseded,
            checksums=checksums,
            removes="times" not in self.analysis and not is_written_over,
        )

    def reopened(self, item: Input) -> Input | None:
        """Give an earlier input where it can be read again, or None if it cannot."""
        return item if item.digest in self._camera_hours else super().reopened(item)

    def _can_start_afresh(self, done: list[Input]) -> bool:
        """Say whether the maps follow defaults, and could all be made again at little cost."""
        is_all_given = (
            self.options.get("grid") is not None and {"radii", "every"} <= self.analysis.keys()
        )
        if is_all_given or not self.may_start_afresh or len(done) > _MAX_INPUTS_TO_RECHECK:
            return False
        return all(item.digest in self._camera_hours or is_present(item) for item in done)

    def _stations(self, inputs: list[Input]) -> xr.Dataset | None:
        """Open the station files among some inputs, for the period."""
        paths = [item.path for item in inputs if item.digest not in self._camera_hours]
        if not paths:
            return None
        stations = open_stations(paths, period=self._read_period(), **self._reading)
        if stations.attrs["read_as"] != self._read_as:
            self._read_as = stations.attrs["read_as"]
            self.on_read(stations)
        return stations

    def _with_cameras(self, stations: xr.Dataset | None) -> xr.Dataset:
        if stations is None:
            return combine_reports(self._series)
        has_cameras = self._series or "is_camera" in stations  # saved series need weights too
        return combine_reports([stations, *self._series]) if has_cameras else stations

    def _read_period(self) -> PeriodLike | None:
        """Give the period with a window's margin, so that its first and last maps are whole."""
        if self._period == Period():
            return None
        first, last = self._period.first, self._period.last
        return (
            None if first == Period.first else pd.Timestamp(first - self._window),
            None if last == Period.last else pd.Timestamp(last + self._window),
        )

    def _is_near_period(self, item: Input) -> bool:
        return _overlaps(item, self._period.first - self._window, self._period.last + self._window)

    def _dated(self, items: list[Input], reports: xr.Dataset | None) -> Iterator[Input]:
        """Read each station file's first and last time, unless `reports` are already its own."""
        for item in items:
            if item.digest in self._camera_hours:
                yield item
                continue
            try:
                with warnings.catch_warnings():  # they come again when the files are read together
                    warnings.simplefilter("ignore", XskyWarning)
                    own = open_stations(item.path, **self._reading) if reports is None else reports
            except FileError as error:
                leave_out(error)
            else:
                times = to_nanoseconds(own["time"])
                yield dataclasses.replace(item, start=int(times.min()), end=int(times.max()))

    def _open_cameras(self) -> list[Input]:
        """Open each camera's lazy visibility, and make an input of each hour that it has."""
        table = self.options.get("cameras")
        if table is None:
            return []
        from xsky.io.tables.network import open_network
        from xsky.visibility import estimate

        every = self.options.get("frames_every", "10min")
        if every is not None:
            parse_duration("frames_every", every)
        cameras = open_network(
            table,
            timezone=self.options.get("timezone"),
            period=self._read_period(),
            encoding=self._reading.get("encoding"),
        )
        self._series, found = [], []
        for name, frames in cameras.items():
            try:
                self._series.append(estimate(frames, every=every))
            except XskyError as error:
                warnings.warn(f"Left out {name}: {error}", XskyWarning, stacklevel=2)
                continue
            times = to_nanoseconds(self._series[-1]["time"])
            for hour in np.split(times, np.flatnonzero(np.diff(times // _HOUR)) + 1):
                digest = xxh3_64_hexdigest(name.encode() + hour.tobytes())
                path = f"{table}/{name}/{hour[0] // _HOUR}"
                found.append(Input(path, int(hour[0]), int(hour[-1]), digest=digest, stamp=digest))
        self._camera_hours = {item.digest for item in found}
        return found


def _overlaps(item: Input, first: int, last: int) -> bool:
    return item.order <= last and (item.end or 0) >= first


def _earlier_versions(new: list[Input], journal: Journal) -> tuple[list[Input], bool]:
    """Find the inputs that new ones replace. Say whether any has changed other than by growing."""
    new_by_path = {item.path: item for item in new}
    superseded = []
    is_written_over = False
    for item in journal.inputs:
        later = new_by_path.get(item.path)
        if later and later.digest == item.digest:
            superseded.append(item)
        # A file that has lost its first reports is a new input, and their maps stay.
        elif later and _overlaps(later, item.order, item.order):
            superseded.append(item)
            is_written_over |= not has_grown(item, later, sample=False)
    return superseded, is_written_over


def _digests_near(maps: xr.Dataset, inputs: list[Input], window: int) -> list[tuple[str, ...]]:
    """Give the digests of the inputs that reach into each map's window."""
    starts, ends = np.array([(item.start, item.end) for item in inputs]).T
    digests = np.array([item.digest for item in inputs])
    return [
        tuple(sorted(digests[(starts <= time + window) & (ends >= time - window)].tolist()))
        for time in to_nanoseconds(maps["time"])
    ]


def choose_grid(
    *, domain: str | None, bounds: tuple[float, float, float, float] | None, step: float | None
) -> Grid | None:
    """Give the grid of a named domain, or of west, east, south and north; or None, with neither."""
    if domain and bounds:
        raise XskyError("Give --domain or --bounds, but not both.")
    if domain:
        named = Grid.named(domain)
        return named if step is None else dataclasses.replace(named, step=step)
    if bounds is None:
        return None
    west, east, south, north = bounds
    if step is None:
        step = round_step(max(eastward_width(west, east), north - south))
    return Grid(west=west, east=east, south=south, north=north, step=step)
