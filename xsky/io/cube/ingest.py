"""Adding camera files to a cube, each exactly once."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from xxhash import xxh3_64

from xsky.camera.camera import Camera
from xsky.core.errors import FileError, without_secrets
from xsky.core.types import Nanoseconds, Positions, ProgressCallback
from xsky.io.cube import ledger
from xsky.io.cube.appender import Appender
from xsky.io.cube.ledger import LedgerRow, LedgerTable
from xsky.io.cube.read import stored_frames, stored_sources
from xsky.io.cube.scale import on_scale_of_cube
from xsky.io.cube.selection import Crop, crop_slices, thinned
from xsky.io.paths import AccessError, open_binary, reading, size_and_stamp
from xsky.io.period import Period
from xsky.io.video.clips import (
    Clip,
    Timeline,
    fit_after,
    open_clip,
    overlap_error,
    prefetch_files,
    size_error,
    usual_shape,
)
from xsky.io.video.dataset import frames_dataset
from xsky.io.video.decode import decode
from xsky.io.video.files import CameraFile

#: The number of stills whose sizes are compared, to choose the size of a new cube.
_SIZE_SAMPLE_FILES = 16

#: Nanoseconds between the clocks of the two zones that are furthest apart.
_MAX_ZONE_DIFFERENCE = 26 * 3600 * 10**9


@dataclass
class Ingested:
    """What a call of `xsky.write_cube` did."""

    #: How many frames it added.
    frames: int = 0
    #: The files that they came from.
    added: list[str] = field(default_factory=list, repr=False)
    #: The files that were in the cube already.
    skipped: list[str] = field(default_factory=list, repr=False)
    #: An error for each file that could not be added.
    refused: list[FileError] = field(default_factory=list)


@dataclass(frozen=True)
class _HashedClip:
    """An opened file, with its size in bytes and the two hashes of a `LedgerRow`."""

    clip: Clip
    size: int
    digest: int
    stamp: int


class FileIngest:
    """One run that adds `files`, which are in time order, to a cube.

    The keyword options are those of `xsky.write_cube`.
    """

    def __init__(
        self,
        appender: Appender,
        files: list[CameraFile],
        *,
        camera: Camera | None,
        frame_rate: float | None,
        period: Period,
        crop: Crop | None,
    ) -> None:
        self._appender = appender
        self._files = files
        self._camera = camera
        self._frame_rate = frame_rate
        self._period = period
        self._crop = crop
        self._timeline = Timeline(files, frame_rate)
        start = files[0].start_ns
        since = None if start is None else start - _MAX_ZONE_DIFFERENCE
        #: The ledger's rows from before this run, as far as they can concern these files.
        self._ledger = ledger.read_since(appender.store, since)
        #: The last frame shape that was found to fit the cube.
        self._accepted_shape: tuple[int, ...] | None = None
        #: The start of the last file that was added in this run.
        self._last_start: int | None = None
        self._result = Ingested()

    def run(self, progress: ProgressCallback) -> Ingested:
        """Add every file that can be added, and report what happened to each."""
        files = self._files
        # If each file's time follows from the length of the one before, all have to be opened.
        is_chained = any(file.follows for file in files)
        unchanged_paths = set() if is_chained else _unchanged_paths(files, self._ledger)
        files_to_open = [file for file in files if file.path not in unchanged_paths]
        files_to_open = on_scale_of_cube(files_to_open, self._appender.store, self._camera)
        open_file = partial(_open_and_hash, frame_rate=self._frame_rate)
        prefetched = prefetch_files(open_file, files_to_open, use_cluster=True)

        for number, file in enumerate(files):
            progress(number, len(files))
            if file.path in unchanged_paths:
                self._result.skipped.append(file.path)
                continue
            next_file = files[number + 1] if number + 1 < len(files) else None
            try:
                _, get_hashed_clip = next(prefetched)
                self._add_file(get_hashed_clip(), next_file)
            except FileError as error:
                # Only a file that is itself bad is left out. A cube grows only forwards, so going
                # on past a good file would leave a gap that could never be filled.
                is_named = error.path == without_secrets(file.path)
                is_bad_file = is_named and not isinstance(error, AccessError)
                if not is_bad_file:
                    self._appender.commit()
                    raise
                self._result.refused.append(error)
            self._appender.commit_if_due()
        progress(len(files), len(files))
        return self._result

    def _add_file(self, hashed: _HashedClip, next_file: CameraFile | None) -> None:
        """Add those of a file's frames that are in the period and are not in the cube yet."""
        clip = hashed.clip
        times = self._timeline.times(clip)
        if next_file is not None:
            _check_no_overlap(clip, times, next_file)
        in_period = self._period.of(times)
        if in_period.start >= in_period.stop:
            return

        self._prepare_cube(hashed)
        start_time = int(times[0])
        self._refuse_other_time(hashed, start_time)
        if self._has_grown(hashed, start_time, in_period):
            self._appender.remove_last_file()
            self._ledger = self._ledger[:-1]

        rows_with_same_start = self._ledger[self._ledger["start"] == start_time]
        rows_of_this_file = rows_with_same_start[rows_with_same_start["digest"] == hashed.digest]
        is_wanted = np.zeros(len(times), bool)
        is_wanted[in_period] = True
        for row in rows_of_this_file:
            is_wanted[row["first"] : row["stop"]] = False
        wanted = np.flatnonzero(is_wanted)
        if len(wanted) == 0:
            self._result.skipped.append(clip.file.path)
            return

        wanted_times = fit_after(
            times[wanted], self._appender.end_time, earlier_start=self._last_start
        )
        if wanted_times is None:
            has_changed = len(rows_with_same_start) > 0 and len(rows_of_this_file) == 0
            raise self._too_early_error(clip.file, has_changed)

        new_row = LedgerRow(
            start=start_time,
            first=int(wanted[0]),
            stop=int(wanted[-1]) + 1,
            frame_count=len(times),
            position=self._appender.frame_count,
            end=int(wanted_times[-1]),
            digest=hashed.digest,
            stamp=hashed.stamp,
        )
        self._append_frames(clip, wanted, wanted_times)
        self._appender.record_file(new_row)
        self._last_start = start_time
        self._result.added.append(clip.file.path)

    def _append_frames(self, clip: Clip, positions: Positions, times: Nanoseconds) -> None:
        """Thin, crop and append the clip's frames at `positions`, which have these `times`."""
        appender = self._appender
        kept = thinned(times, appender.every, appender.last_stored_time)
        sources = np.full(len(kept), clip.file.name, object)
        with appender.adding(times[kept], sources, positions[kept]) as writer:
            picks = clip.reader.picks(positions[kept]) if len(kept) else ()
            if self._crop is None:
                writer.add_picks(picks)
            else:
                crop = crop_slices(self._crop, clip.reader.codec.shape)
                writer.add_pixels(frame.rgb()[crop["y"], crop["x"]] for frame in decode(picks))
        self._result.frames += len(kept)

    def _refuse_other_time(self, hashed: _HashedClip, start_time: int) -> None:
        """Refuse a file that the cube holds at another time, as it would under another zone.

        A copy with another name is a new file. So is a new still, since a camera may be frozen.
        """
        file = hashed.clip.file
        rows = self._ledger[self._ledger["digest"] == hashed.digest]
        if start_time in rows["start"]:
            return
        if file.is_still:
            rows = rows[rows["stamp"] == hashed.stamp]
        names = stored_sources(self._appender.store, rows["position"])
        for row, name in zip(rows, names, strict=True):
            if row["stamp"] == hashed.stamp or name == file.name:
                cause = f"the cube has it at another time, from {pd.Timestamp(row['start'])}"
                remedy = "Give the same timezone= and start= as before, or write a new cube."
                raise FileError(file.path, cause, remedy)

    def _has_grown(self, hashed: _HashedClip, start_time: int, in_period: slice) -> bool:
        """Say whether the cube ends with an earlier, shorter version of this file.

        A stream such as MPEG-TS looks complete at every moment, so it can be added while it is
        still being recorded. Its last frames may then be cut short. The caller therefore replaces
        all of the earlier version's frames, instead of only adding the new ones.
        """
        if len(self._ledger) == 0:
            return False
        last_row = self._ledger[-1]
        reader = hashed.clip.reader
        is_end_of_cube = last_row["end"] == self._appender.end_time
        has_same_start = last_row["start"] == start_time
        is_longer = last_row["digest"] != hashed.digest and reader.count > last_row["count"]
        covers_old = in_period.start <= last_row["first"] and in_period.stop >= last_row["stop"]
        if not (is_end_of_cube and has_same_start and is_longer and covers_old):
            return False

        # Compare one frame, to be sure that this is the same recording.
        stored = stored_frames(self._appender.store, slice(last_row["position"], None))
        if stored.sizes["time"] == 0:  # thinning kept none of its frames
            return True
        first_position = stored["source_frame"].to_numpy()[:1].astype(np.int64)
        pixels = next(decode(reader.picks(first_position))).rgb()
        crop = crop_slices(self._crop, reader.codec.shape)
        return np.array_equal(pixels[crop["y"], crop["x"]], stored["image"][0])

    def _prepare_cube(self, hashed: _HashedClip) -> None:
        """Create the cube for this file's frames, or check that they fit it."""
        reader = hashed.clip.reader
        frame_shape = reader.codec.shape
        if frame_shape == self._accepted_shape:
            return
        if not self._appender.store.root:
            self._check_usual_size(hashed.clip)
        crop = crop_slices(self._crop, frame_shape)
        time_dtype = "datetime64[ns]" if self._timeline.has_clock else "timedelta64[ns]"
        template = frames_dataset(
            np.empty((0, *frame_shape), np.uint8),
            np.empty(0, time_dtype),
            utc=self._timeline.utc,
            source=[],
            source_frame=[],
            camera=None,
            white_level=hashed.clip.file.white_level,
        )
        if self._camera is not None:
            try:
                template = self._camera.attach(template)
            except ValueError as error:
                raise FileError(reader.path, str(error), "Or leave this file out.") from None
        self._appender.prepare(
            reader.path,
            template.isel(crop),
            utc=self._timeline.utc,
            frame_bytes=hashed.size / reader.count,
            group_length=reader.max_packets_per_frame,
        )
        self._accepted_shape = frame_shape

    def _check_usual_size(self, clip: Clip) -> None:
        """Refuse to start a cube with an odd picture, such as a camera's "offline" card."""
        if not clip.file.is_still:
            return
        clips = [clip]
        for file in self._files[:: math.ceil(len(self._files) / _SIZE_SAMPLE_FILES)]:
            if file != clip.file:
                with suppress(FileError):  # the error is reported when the file's turn comes
                    clips.append(open_clip(file, self._frame_rate))
        shape = usual_shape(clips)
        if shape != clip.reader.codec.shape:
            usual_path = next(each.file.path for each in clips if each.reader.codec.shape == shape)
            raise size_error(clip.file.path, clip.reader.codec.shape, usual_path, shape)

    def _too_early_error(self, file: CameraFile, has_changed: bool) -> FileError:
        """Make the error for a file whose new frames are from before the cube's end."""
        end_time = self._appender.end_time
        if end_time is None or not self._timeline.has_clock:
            cause = "it has no clock, so it cannot be placed after the cube's frames"
            return FileError(file.path, cause, "Write a new cube, with start= or pattern=.")
        if has_changed:
            cause = "the cube holds a file with the same start and other content"
        else:
            end = pd.Timestamp(end_time)
            cause = f"it is late: the cube already runs to {end}, and only grows forwards"
        return FileError(file.path, cause, "Write it to another cube, or write this cube afresh.")


def _open_and_hash(file: CameraFile, frame_rate: float | None) -> _HashedClip:
    """Index and hash a file. Refuse it if it is cut short, or changes in the meantime."""
    size, stamp = size_and_stamp(file.path)
    clip = open_clip(file, frame_rate)
    with open_binary(file.path) as content, reading(file.path):
        content_hash = hashlib.file_digest(content, xxh3_64)  # type: ignore[call-overload]
    if file.is_still:  # only decoding a picture shows that it is complete
        picks = clip.reader.picks(np.zeros(1, np.int64))
        next(decode(picks)).grey()
    _, stamp_afterwards = size_and_stamp(file.path)
    if stamp_afterwards != stamp:
        raise FileError(file.path, "it is still being written", "Run again when it is finished.")
    return _HashedClip(clip, size, _to_int64(content_hash.digest()), _hash_stamp(file, stamp))


def _unchanged_paths(files: list[CameraFile], rows: LedgerTable) -> set[str]:
    """Return the paths of the files that the cube holds completely, without opening them.

    A file is recognised by its start time, name, size and modification time.
    """
    is_complete = (rows["first"] == 0) & (rows["stop"] == rows["count"])
    starts = rows["start"][is_complete].tolist()
    stamps = rows["stamp"][is_complete].tolist()
    known_starts = set(starts)
    known_files = set(zip(starts, stamps, strict=True))

    paths = set()
    for file in files:
        if file.start_ns in known_starts:
            with suppress(FileError):  # the error is reported later, when the file is opened
                _, stamp = size_and_stamp(file.path)
                if (file.start_ns, _hash_stamp(file, stamp)) in known_files:
                    paths.add(file.path)
    return paths


def _hash_stamp(file: CameraFile, stamp: str) -> int:
    """Hash a file's name together with the stamp from `size_and_stamp`."""
    text = f"{file.name} {stamp}".encode(errors="replace")
    return _to_int64(xxh3_64(text).digest())


def _to_int64(digest: bytes) -> int:
    """Read an 8-byte hash as a signed integer, which is what the ledger stores."""
    return int.from_bytes(digest, signed=True)


def _check_no_overlap(clip: Clip, times: Nanoseconds, next_file: CameraFile) -> None:
    """Raise an error if the next file starts before this clip ends.

    The files may come from two cameras, so this is checked before either of them is added. The
    next file is not open yet, and is assumed to be as long as this one.
    """
    if next_file.start_ns is None:
        return
    next_times = next_file.start_ns + clip.elapsed
    if fit_after(next_times, int(times[-1]), earlier_start=int(times[0])) is None:
        next_clip = Clip(next_file, clip.reader, clip.elapsed, step=0)
        raise overlap_error(next_clip, next_times, clip)
