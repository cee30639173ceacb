"""What the jobs on frames share: batches of recordings, read with their neighbours' frames."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from xxhash import xxh32_hexdigest

from xsky.core.clock import clock_of
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import FileError, XskyError, leave_out, without_secrets
from xsky.core.outputs import OVERWRITE_REMEDY
from xsky.core.types import Nanoseconds, PathLike
from xsky.io.cube import is_cube
from xsky.io.growing.rows import PART
from xsky.io.listing import each
from xsky.io.paths import base_name, normalise
from xsky.io.period import Period
from xsky.io.video.clips import fit_after
from xsky.io.video.files import Source
from xsky.io.video.kinds import camera_file_kind
from xsky.io.video.options import CameraOptions
from xsky.io.video.streams import refuse_stream
from xsky.io.video.white_level import brighter_error
from xsky.jobs.footage import Cube, Files, Recording
from xsky.jobs.inputs import exists
from xsky.jobs.job import Job, MisfitError, Update, refuse_unknown
from xsky.jobs.journal import WHOLE, Input, Journal
from xsky.parallel.cluster import parallelism

# Frames in a batch, for each worker. Batches start small, so that the first rows come soon, and
# grow, so that little time goes on their context. These are rules of thumb.
_FIRST_BATCH = 1500
_LARGEST_BATCH = 12_000
#: A still takes about as long to read as this many frames of video.
_STILL_COST = 6
#: A piece of a long video is at least this many times as long as the context that is read with it.
_MIN_PIECE_TO_CONTEXT = 8
#: Damage inside a video costs no more than this many frames around it.
_LOST_FRAMES = 1500


class Reach(NamedTuple):
    """A distance from a frame: some frames, and then some nanoseconds further."""

    frames: int = 0
    time: int = 0


class CameraJob(Job):
    """A job whose rows each belong to a frame, and depend on the frames around it."""

    waits_for_newest = True
    #: How far before its frame, and after it, the frames that decide a row may lie.
    needs_before: Sequence[Reach] = ()
    needs_after: Sequence[Reach] = ()

    def __init__(
        self, source: Source, options: CameraOptions, settings: dict[str, Any], joins_undated: bool
    ) -> None:
        super().__init__()
        refuse_unknown(options, CameraOptions)
        self.sources = each(source)
        for path in self.sources:
            refuse_stream(path)
        self._roots = [normalise(path).partition("*")[0].rstrip("/") for path in self.sources]
        self._options = options
        self._own_settings = settings
        self._limit = _FIRST_BATCH
        self.footage: Files | Cube
        if len(self.sources) == 1 and is_cube(self.sources[0]):
            self.footage = Cube(self.sources[0], options)
        else:
            self.footage = Files(self.sources, options, joins_undated)

    @abstractmethod
    def rows_of(self, frames: xr.Dataset) -> xr.Dataset:
        """Compute the rows of some frames."""

    def complete(self, update: Update, first: Input, position: int, journal: Journal) -> Update:
        """Finish an update. Its frames began at `position` among those of the input `first`."""
        return update

    def accepts(self, path: str) -> bool:
        """Take videos and stills."""
        root = next((root for root in self._roots if path.startswith(root)), "")
        return camera_file_kind(path, root) is not None

    def check_watchable(self) -> None:
        """Refuse a cube, and options that date or pick files by the rest of the listing."""
        if isinstance(self.footage, Cube):
            remedy = "Watch the folder that the recorder writes."
            raise FileError(self.sources[0], "it is a cube", remedy)
        if self._options.get("start") not in (None, "metadata") or self._options.get("period"):
            raise XskyError(
                "Watching takes every file, at the time in its name, so it cannot have a start or "
                "a period. Leave those out; for unusual names, give a pattern."
            )

    def check_unrecorded(self, result: xr.Dataset, path: PathLike) -> None:
        """Refuse another camera's name, or another kind of clock."""
        name = self.footage.camera.name
        stations = set(np.ravel(result.get("station", name)).tolist()) - {""}
        if stations - {name}:
            cause = f"it is of the camera {min(stations - {name})!r}, and not {name!r}"
            raise FileError(path, cause, OVERWRITE_REMEDY)
        if clock_of(result) != self.footage.clock:
            raise FileError(path, "its times are on another kind of clock", OVERWRITE_REMEDY)

    def find(self, paths: list[str] | None) -> list[Input]:
        """List the recordings. Their clock is one of the settings."""
        found = self.footage.find(paths)
        # The zone is left out because two spellings may mean the same. The model is named apart.
        camera = replace(self.footage.camera, timezone=None, visibility_model=None)
        self.settings = self._own_settings | {
            "camera": f"{camera.name} {xxh32_hexdigest(camera.to_toml().encode())}",
            "clock": self.footage.clock,
        }
        if self._options.get("frame_rate"):
            self.settings["frame_rate"] = float(self._options.get("frame_rate") or 0)
        self.selection = str(self.footage.period)
        if found:
            self.in_time_order = found[0].start is not None
        return found

    def updates(
        self, new: list[Input], journal: Journal, earlier: Callable[[], xr.Dataset | None]
    ) -> Iterator[Update]:
        """Work through the recordings in batches of neighbours."""
        kept = journal.inputs[0].white_level if journal.inputs else None
        if kept:  # a new scale would look like a flash
            for item in new:
                if item.white_level and item.white_level > kept:
                    raise brighter_error(item.path, item.white_level, kept, "the result")
            new = [replace(item, white_level=kept) for item in new]
        batch: list[Recording] = []
        size = 0
        self._limit = _FIRST_BATCH
        for recording in self._recordings(new, journal):
            is_long = self._piece_end(recording, 0) < len(recording.times)
            is_long = is_long or self._key(recording) in journal.begun
            is_full = size >= self._limit * parallelism()
            if batch and (is_long or is_full or not self._continues(batch, recording, journal)):
                yield from self._updates_despite_damage(batch, journal)
                batch, size = [], 0
            if is_long:
                yield from self._updates_in_pieces(recording, journal)
            else:
                batch.append(recording)
                size += max(len(recording.times), _STILL_COST)
        if batch:
            yield from self._updates_despite_damage(batch, journal)

    def recent(self, journal: Journal) -> list[Input]:
        """List the last recordings, as far back as the next one reaches."""
        if not (self.in_time_order and journal.inputs):
            return []
        reach = [*self.needs_after, *self.needs_before]
        return list(_within_reach(reversed(journal.inputs), journal.inputs[-1].end or 0, reach, -1))

    def reopened(self, item: Input) -> Input | None:
        """Give an earlier input where it can be read again, or None if it cannot."""
        if isinstance(self.footage, Cube):
            is_unreadable = without_secrets(item.path) in self.unreadable
            return item if self.footage.has(item) and not is_unreadable else None
        return super().reopened(item)

    def _recordings(self, new: list[Input], journal: Journal) -> Iterator[Recording]:
        """Open the inputs and cut them to the period. Leave out any that overlaps another."""
        previous: list[Input] = []
        for item, get_recording in self.footage.open(new):
            try:
                recording = get_recording()
                if self.in_time_order:
                    recording = self._fitted(recording, previous, journal)
            except FileError as error:
                leave_out(error)
                continue
            item.end = int(recording.times[-1])
            previous = [item]
            in_period = self.footage.period.of(recording.times)
            if in_period.start < in_period.stop:
                yield recording.part(in_period)

    def _fitted(self, recording: Recording, previous: list[Input], journal: Journal) -> Recording:
        """Fit a recording between its neighbours. Rounded names may overlap a little."""
        item = recording.item
        times: Nanoseconds | None = recording.times
        other = None
        for other in [*islice(self._neighbours(item, journal, -1), 1), *previous]:
            times = fit_after(recording.times, other.end, earlier_start=other.start)
            if times is None:
                break
            recording = replace(recording, times=times)
        else:
            other = next(self._neighbours(item, journal, 1), None)
            if other is not None:
                theirs = np.array([other.start, other.end])
                times = fit_after(theirs, int(recording.times[-1]), earlier_start=item.start)
        if other is not None and times is None:
            cause = f"it starts at {pd.Timestamp(item.order)}, and overlaps {other.path} in time"
            remedy = "Give each camera a result of its own. Or check the times in their names "
            raise MisfitError(
                item.path, cause, remedy + "with pattern=, and their rate with frame_rate=."
            )
        return recording

    def _earlier_versions(self, item: Input, journal: Journal) -> list[Input]:
        """Find what an input replaces: itself for another period, or before it grew or changed."""
        if not self.in_time_order:
            known = journal.by_path.get(without_secrets(item.path))
            return [known] if known else []
        if isinstance(self.footage, Cube):  # a period may have cut its parts anywhere
            stop = journal.position_of((item.end or 0) + 1)
            near = journal.inputs[max(journal.position_of(item.order) - 1, 0) : stop]
            return [known for known in near if (known.end or 0) >= item.order]
        at = journal.position_of(item.order)
        same_start = journal.inputs[at : journal.position_of(item.order + 1)]
        return [known for known in same_start if self._is_version_of(item, known)]

    def _is_version_of(self, item: Input, known: Input) -> bool:
        """Say whether an input takes the place of an earlier one that has the same start."""
        if known.digest == item.digest or known.path == item.path:
            return True
        # With no clock, a start is counted from the first file that is still there.
        if self.footage.clock == "elapsed" and base_name(known.path) != base_name(item.path):
            return False
        return not exists(known.path)

    def _neighbours(self, item: Input, journal: Journal, direction: int) -> Iterator[Input]:
        """Go through the inputs that are done, from an input backwards (-1) or forwards (1)."""
        versions = self._earlier_versions(item, journal)
        at = journal.position_of(item.order)
        for index in range(at - 1, -1, -1) if direction < 0 else range(at, len(journal.inputs)):
            if journal.inputs[index] not in versions:
                yield journal.inputs[index]

    def _continues(self, batch: list[Recording], recording: Recording, journal: Journal) -> bool:
        """Say whether a recording can join a batch: it is of the same size, and comes next."""
        if not self.in_time_order or recording.shape != batch[-1].shape:
            return False
        between = next(self._neighbours(batch[-1].item, journal, 1), None)
        return between is None or between.order >= recording.item.order

    def _key(self, recording: Recording) -> str:
        """Name the work on a recording, for `Journal.begun`."""
        return f"{recording.item.digest} {recording.item.start} {self.selection}"

    def _piece_end(self, recording: Recording, start: int) -> int:
        """Give the end of the piece that begins at a frame. A short rest goes with that piece."""
        count = len(recording.times)
        if count <= _FIRST_BATCH:
            return count
        context = _step(recording.times, 0, [*self.needs_before, *self.needs_after], 1)
        length = max(self._limit * parallelism(), _MIN_PIECE_TO_CONTEXT * context)
        return start + length if start + length + length // 2 < count else count

    def _updates_in_pieces(self, recording: Recording, journal: Journal) -> Iterator[Update]:
        """Do a long recording piece by piece, from where an earlier run was interrupted."""
        key, count = self._key(recording), len(recording.times)
        start = journal.begun.get(key, 0)
        while start < count:
            stop = self._piece_end(recording, start)
            try:
                update = self._update([recording], journal, slice(start, stop))
            except FileError:
                rest = replace(recording.part(slice(start, count)), is_damaged=start > 0)
                yield from self._updates_despite_damage([rest], journal)
                return
            yield replace(update, begun={key: stop if stop < count else 0})
            start = stop

    def _updates_despite_damage(self, batch: list[Recording], journal: Journal) -> Iterator[Update]:
        """Do a batch. If some frames cannot be read, divide it until only those are left out."""
        try:
            update = self._update(batch, journal)
        except FileError as error:
            paths = [without_secrets(recording.item.path) for recording in batch]
            length = len(batch[0].times)
            if error.path not in paths and error.path in journal.by_path.keys() - self.unreadable:
                self.unreadable.add(error.path)
                parts = [batch]
            elif len(batch) > 1:
                at = paths.index(error.path) if error.path in paths else len(batch) // 2
                parts = [batch[:at], batch[at : at + 1], batch[at + 1 :]]
            elif length > _LOST_FRAMES:
                halves = slice(0, length // 2), slice(length // 2, length)
                parts = [[replace(batch[0].part(half), is_damaged=True)] for half in halves]
            else:
                leave_out(error)
                parts = []
        else:
            yield update
            return
        for part in filter(None, parts):
            yield from self._updates_despite_damage(part, journal)

    def _update(
        self, batch: list[Recording], journal: Journal, piece: slice = slice(None)
    ) -> Update:
        """Compute the rows of a batch, or of a piece of it, and the neighbours' that it affects."""
        reach = [*self.needs_after, *self.needs_before] if self.in_time_order else []
        before, is_cut_before = self._context(batch[0], journal, reach, -1)
        after, is_cut_after = self._context(batch[-1], journal, reach[::-1], 1)
        recordings = _in_sequence([*before[::-1], *batch, *after])
        times = np.concatenate([recording.times for recording in recordings])
        starts = np.cumsum([0, *(len(recording.times) for recording in recordings)])
        first, last = int(starts[len(before)]), int(starts[len(before) + len(batch)]) - 1

        # The rows that may change. Where earlier inputs are gone, a row's own context is lacking.
        low = _step(times, first, self.needs_after, -1)
        high = _step(times, last, self.needs_before, 1)
        if is_cut_before:
            low = max(low, min(_step(times, 0, self.needs_before, 1), first))
        if is_cut_after:
            high = min(high, max(_step(times, len(times) - 1, self.needs_after, -1), last))
        start, stop, _ = piece.indices(last + 1 - first)
        is_last_piece = first + stop > last
        low = first + start if start else low
        high = high if is_last_piece else first + stop - 1
        read = slice(
            _step(times, low, self.needs_before, -1), _step(times, high, self.needs_after, 1) + 1
        )
        # A clip with no clock may have become shorter, so its span has no end.
        is_open_ended = is_last_piece and not (self.in_time_order or batch[-1].is_damaged)

        rows = self.rows_of(self.footage.join(recordings).isel(time=read))
        self._limit = min(2 * self._limit, _LARGEST_BATCH)
        positions = times.searchsorted(to_nanoseconds(rows["time"]))
        in_span = np.flatnonzero((positions >= low) & (positions <= high))
        owners = starts.searchsorted(positions[in_span], side="right") - 1
        unfinished = None if is_last_piece else batch[0].item
        update = Update(
            rows.isel({self.dim: in_span}),
            digests=[_digests(recordings[owner], unfinished) for owner in owners],
            span=(int(times[low]), Period.last if is_open_ended else int(times[high])),
            done=[self._done(rec) for rec in batch if is_last_piece and not rec.is_damaged],
            context=[recording.item for recording in recordings],
            superseded=[old for new in batch for old in self._earlier_versions(new.item, journal)],
        )
        skipped = batch[0].first if batch[0].is_damaged else 0
        return self.complete(update, batch[0].item, skipped + read.start - first, journal)

    def _context(
        self, edge: Recording, journal: Journal, reach: list[Reach], direction: int
    ) -> tuple[list[Recording], bool]:
        """Open the neighbours within reach of a batch's edge. Say whether one was missing."""
        frames_after = edge.frame_count - edge.first - len(edge.times)
        if edge.first if direction < 0 else frames_after:  # its own unread frames lie between
            return [], False
        neighbours = self._neighbours(edge.item, journal, direction)
        edge_time = int(edge.times[0 if direction < 0 else -1])
        wanted = list(_within_reach(neighbours, edge_time, reach, direction))
        items = list(filter(None, takewhile(bool, map(self.reopened, wanted))))
        recordings: list[Recording] = []
        for _, get_recording in self.footage.open(items):
            recording = get_recording()
            if recording.shape != edge.shape:
                return recordings, False
            recordings.append(recording.part(slice(*recording.item.frames)))
        return recordings, len(items) < len(wanted)

    def _done(self, recording: Recording) -> Input:
        """Describe an input for the journal, with the frames that have now been used."""
        item = recording.item
        first, stop = recording.first, recording.first + len(recording.times)
        selection = WHOLE if stop - first == recording.frame_count else self.selection
        if item.selections:
            first, stop = min(first, item.frames[0]), max(stop, item.frames[1])
        return replace(item, frames=(first, stop), selections=[*item.selections, selection])


def _within_reach(
    neighbours: Iterator[Input], edge_time: int, reach: list[Reach], direction: int
) -> Iterator[Input]:
    """Take neighbours, nearest first, until they cover a reach backwards (-1) or forwards (1)."""
    reached = edge_time
    all_frames = sum(step.frames for step in reach)
    all_time = sum(step.time for step in reach)
    # This takes more than is needed: all the frames, and the time both before and after them.
    for frames, time in (0, all_time), (all_frames, 0), (0, all_time):
        goal = reached + direction * time
        while frames > 0 or direction * (goal - reached) > 0:
            item = next(neighbours, None)
            if item is None:
                return
            yield item
            frames -= item.frames[1] - item.frames[0]
            reached = item.order if direction < 0 else item.end or 0


def _in_sequence(recordings: list[Recording]) -> list[Recording]:
    """Fit each recording's times after those of the one before, as when they were first read."""
    fitted = recordings[:1]
    for recording in recordings[1:]:
        before = fitted[-1]
        times = fit_after(recording.times, int(before.times[-1]), earlier_start=before.item.start)
        fitted.append(recording if times is None else replace(recording, times=times))
    return fitted


def _step(times: Nanoseconds, position: int, reach: Sequence[Reach], direction: int) -> int:
    """Give the furthest frame within reach of a position, backwards (-1) or forwards (1)."""
    for frames, time in reach if direction < 0 else reach[::-1]:
        if direction < 0:
            position = max(position - frames, 0)
            position = int(times.searchsorted(times[position] - time))
        else:  # the same steps, retraced
            position = int(times.searchsorted(times[position] + time, side="right")) - 1
            position = min(position + frames, len(times) - 1)
    return position


def _digests(recording: Recording, unfinished: Input | None) -> tuple[str, ...]:
    is_whole = len(recording.times) == recording.frame_count and recording.item is not unfinished
    return (recording.item.digest,) if is_whole else (recording.item.digest, PART)
