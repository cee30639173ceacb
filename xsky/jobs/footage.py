"""A camera's files, or its cube, as the inputs of a job."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import xarray as xr
from xxhash import xxh3_64_hexdigest

from xsky.camera.camera import Camera, as_camera
from xsky.core.clock import Clock, clock_of
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import FileError, XskyError, XskyWarning, leave_out
from xsky.core.types import Nanoseconds, PathLike
from xsky.io.paths import normalise
from xsky.io.period import Period
from xsky.io.video.clips import Clip, FileFrames, Timeline, open_clip, prefetch_files
from xsky.io.video.dataset import frames_dataset
from xsky.io.video.files import CameraFile, find_files
from xsky.io.video.open import open_camera
from xsky.io.video.options import CameraOptions
from xsky.io.video.white_level import marked_level
from xsky.jobs.journal import Input


@dataclass(frozen=True)
class Recording:
    """An opened input, or a run of its frames."""

    item: Input
    times: Nanoseconds
    #: The number in its file of the first of these frames, and how many frames the file has.
    first: int
    frame_count: int
    clip: Clip | None = None
    #: Whether other frames of its file could not be read.
    is_damaged: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a frame. A cube has only one, so there it is left empty."""
        return self.clip.reader.codec.shape if self.clip else ()

    def part(self, frames: slice) -> Self:
        """Give some of the frames."""
        return replace(self, times=self.times[frames], first=self.first + frames.start)


Opened = Iterator[tuple[Input, Callable[[], Recording]]]


class Files:
    """Videos or stills. With `joins_undated`, videos with no clock follow one another."""

    clock: Clock

    def __init__(
        self, sources: list[PathLike], options: CameraOptions, joins_undated: bool
    ) -> None:
        self.camera = as_camera(options.get("camera")) or Camera()
        self.period = Period()
        self._sources = sources
        self._options = options | {"camera": self.camera}
        self._frame_rate = self._options.pop("frame_rate", None)
        self._joins_undated = joins_undated
        self._are_stills: bool | None = None

    def find(self, paths: list[str] | None) -> list[Input]:
        """List and date some files, or with None all of them."""
        files = find_files(paths or self._sources, **self._options)  # type: ignore[misc]
        if self._are_stills is None:
            self._are_stills = all(file.is_still for file in files)
            self.clock = _clock_of(files[0])
            self.period = Period.parse(self._options.get("period"), utc=files[0].utc)
        if paths:
            files = self._of_one_kind(files)
        is_counted = self.clock == "elapsed" and (self._joins_undated or self._are_stills)
        if is_counted or any(file.follows for file in files):
            return self.find(None) if paths else self._dated_by_length(files)
        found = []
        for file in files:
            if _clock_of(file) == self.clock:
                found.append(_as_input(file, file.start_ns))
            else:
                cause = "its name has no time, or another kind of time than other files' names"
                leave_out(FileError(file.path, cause, "Rename it, give pattern=, or leave it out."))
        return found

    def open(self, items: list[Input]) -> Opened:
        """Give each input with a function that returns it opened, or raises its `FileError`."""
        files = [
            CameraFile(
                item.path,
                np.datetime64(item.order, "ns") if self.clock != "elapsed" else None,
                white_level=marked_level(item.white_level, self.camera),
            )
            for item in items
        ]
        opening = prefetch_files(
            partial(open_clip, frame_rate=self._frame_rate), files, use_cluster=True
        )
        for item, (_, get_clip) in zip(items, opening, strict=True):
            yield item, partial(self._recording, item, get_clip)

    def join(self, recordings: list[Recording]) -> xr.Dataset:
        """Put recordings of one size together as lazy frames."""
        clips = [recording.clip for recording in recordings if recording.clip]
        numbers = [rec.first + np.arange(len(rec.times)) for rec in recordings]
        offsets = np.cumsum([0, *(clip.reader.count for clip in clips)])
        image = FileFrames([clip.reader for clip in clips]).to_dask()
        positions = np.concatenate(
            [offset + n for offset, n in zip(offsets, numbers, strict=False)]
        )
        times = np.zeros(offsets[-1], np.int64)
        times[positions] = np.concatenate([recording.times for recording in recordings])
        counts = np.diff(offsets)
        frames = frames_dataset(
            image,
            times.view("m8[ns]" if self.clock == "elapsed" else "M8[ns]"),
            utc=self.clock == "utc",
            source=np.repeat(np.array([clip.file.name for clip in clips], object), counts),
            source_frame=np.concatenate([np.arange(count) for count in counts]),
            camera=self.camera,
        )
        return _select(frames, positions)

    def _recording(self, item: Input, get_clip: Callable[[], Clip]) -> Recording:
        clip = get_clip()
        height, width, _ = clip.reader.codec.shape
        try:
            self.camera.sized(width, height)
        except XskyError as error:
            raise FileError(item.path, str(error), "Or leave the file out.") from None
        return Recording(item, item.order + clip.elapsed, 0, clip.reader.count, clip)

    def _of_one_kind(self, files: list[CameraFile]) -> list[CameraFile]:
        """Pass over the pictures in a watched folder of videos, as a listing of it would."""
        if self._are_stills:
            return files
        for file in files:
            if file.is_still:
                message = f"{file.path} is not read, because it is a picture among videos."
                warnings.warn(message, XskyWarning, stacklevel=2)
        return [file for file in files if not file.is_still]

    def _dated_by_length(self, files: list[CameraFile]) -> list[Input]:
        """Date files that have no times of their own: each begins where the one before ends."""
        timeline = Timeline(files, self._frame_rate)
        found = []
        for file, get_clip in prefetch_files(
            partial(open_clip, frame_rate=self._frame_rate), files
        ):
            try:
                start = int(timeline.times(get_clip())[0])
                found.append(_as_input(file, start))
            except FileError as error:
                leave_out(error)
        return found


class Cube:
    """A cube. Each file that went into it is one input."""

    def __init__(self, path: PathLike, options: CameraOptions) -> None:
        self._path = normalise(path)
        self._frames = open_camera(path, **options)
        self._times = to_nanoseconds(self._frames["time"])
        self._parts: dict[str, slice] = {}
        self.camera = Camera.of(self._frames) or Camera()
        self.clock = clock_of(self._frames)
        self.period = Period.parse(options.get("period"), utc=self.clock == "utc")

    def find(self, paths: list[str] | None) -> list[Input]:
        """List the cube's parts."""
        from xsky.io.cube import layout, ledger
        from xsky.io.cube.store import CubeStore

        store = CubeStore(self._path)
        files: Any = ledger.read_since(store, None) if ledger.LEDGER in store.arrays else []
        content_by_end = {int(row["end"]): int(row["digest"]) for row in files}
        cube_id = layout.identity(store)
        names = np.broadcast_to(self._frames.get("source", ""), len(self._times))
        numbers = np.broadcast_to(self._frames.get("source_frame", 0), len(self._times))
        starts = np.flatnonzero((names[1:] != names[:-1]) | (numbers[1:] < numbers[:-1])) + 1
        found = []
        for start, stop in pairwise([0, *starts.tolist(), len(names)]):
            first, last = int(self._times[start]), int(self._times[stop - 1])
            content = content_by_end.get(last, f"{cube_id} {first}")
            digest = xxh3_64_hexdigest(f"{content} {names[start]} {stop - start}".encode())
            self._parts[digest] = slice(start, stop)
            path = f"{self._path}/{names[start]}"
            found.append(Input(path, first, last, digest=digest, stamp=digest))
        return found

    def open(self, items: list[Input]) -> Opened:
        """Give each input with a function that returns it opened."""
        for item in items:
            times = self._times[self._parts[item.digest]]
            yield item, partial(Recording, item, times, 0, len(times))

    def has(self, item: Input) -> bool:
        """Say whether an earlier input is still in the cube."""
        return item.digest in self._parts

    def join(self, recordings: list[Recording]) -> xr.Dataset:
        """Put recordings together as lazy frames."""
        positions = [
            self._parts[recording.item.digest].start
            + recording.first
            + np.arange(len(recording.times))
            for recording in recordings
        ]
        return _select(self._frames, np.concatenate(positions))


def _as_input(file: CameraFile, start: int | None) -> Input:
    return Input(file.path, start, is_instant=file.is_still, white_level=file.white_level)


def _select(frames: xr.Dataset, positions: Nanoseconds) -> xr.Dataset:
    """Select frames by ascending positions; with a slice if possible, which Dask does faster."""
    first, stop = int(positions[0]), int(positions[-1]) + 1
    return frames.isel(time=slice(first, stop) if stop - first == len(positions) else positions)


def _clock_of(file: CameraFile) -> Clock:
    if file.start is None:
        return "elapsed"
    return "utc" if file.utc else "unzoned"
