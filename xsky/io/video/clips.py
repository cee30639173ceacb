"""Opening camera files and putting their frames on one time axis."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd
from dask.base import tokenize
from dask.system import CPU_COUNT

from xsky.camera.source import ArrayFrame, Frame
from xsky.core.checks import check_number
from xsky.core.errors import FileError
from xsky.core.types import Nanoseconds, Positions
from xsky.io.video.arrays import ArrayFile
from xsky.io.video.file import VideoFile
from xsky.io.video.files import CameraFile
from xsky.io.video.group import Pick
from xsky.io.video.index import index_video
from xsky.io.video.source import PacketSource
from xsky.io.video.still import StillFile
from xsky.parallel.cluster import current_client, on_worker, parallelism
from xsky.parallel.prefetch import prefetch

Result = TypeVar("Result")
Reader = VideoFile | StillFile | ArrayFile

# In nanoseconds.
MICROSECOND = 10**3
MILLISECOND = 10**6
SECOND = 10**9
#: The last time that datetime64[ns] can hold, in the year 2262.
_MAX_TIME = np.iinfo(np.int64).max

# These are rules of thumb, which change only speed.
#: Stills to open in one task, because one alone takes less time than scheduling it.
_STILLS_PER_TASK = 32
#: Tasks to keep submitted for each thread of a cluster, to hide the network's delay.
_TASKS_PER_CLUSTER_THREAD = 4


@dataclass(frozen=True, eq=False)
class Clip:
    """An opened video or still."""

    file: CameraFile
    reader: Reader
    #: Each frame's time since the first.
    elapsed: Nanoseconds
    #: Nanoseconds from its last frame to the first of a file that follows without a gap.
    step: int


def open_clip(file: CameraFile, frame_rate: float | None = None) -> Clip:
    """Index a video, or read a picture's header."""
    if frame_rate is not None:
        check_number("frame_rate", frame_rate, 1e-6, 1e6)
    reader: Reader
    if file.is_still:
        reader = ArrayFile.open(file.path, file.white_level) or StillFile.open(file.path)
        has_clock = file.start is not None or file.follows
        if reader.count > 1 and has_clock and frame_rate is None:
            cause = f"it is a stack of {reader.count} frames, and does not say how far apart"
            raise FileError(file.path, cause, "Give frame_rate=, in frames per second.")
        microseconds = np.rint(np.arange(reader.count) * 1e6 / (frame_rate or 1))
        elapsed = microseconds.astype(np.int64) * MICROSECOND
    else:
        reader, elapsed = index_video(file.path, frame_rate, file.white_level)
    step = np.median(np.diff(elapsed)) if len(elapsed) > 1 else SECOND / (frame_rate or 1)
    return Clip(file, reader, elapsed, step=round(step / MICROSECOND) * MICROSECOND)


def prefetch_files(
    work: Callable[[CameraFile], Result], files: Sequence[CameraFile], *, use_cluster: bool = False
) -> Iterator[tuple[CameraFile, Callable[[], Result]]]:
    """Do `work` on each file a little early. Give the files in order, each with a function.

    That function returns the file's result or raises its `FileError`, so that the caller can go on
    after a bad file. The work is done on threads, since reading packets and waiting for a disk
    both release the interpreter lock.
    With `use_cluster` it is done on Dask's cluster, if one is in use.
    """
    batch_size = _STILLS_PER_TASK if all(file.is_still for file in files) else 1
    batches = [files[start : start + batch_size] for start in range(0, len(files), batch_size)]
    # A task that waits for other tasks can leave them no thread to run on.
    client = current_client() if use_cluster and len(batches) > 1 and not on_worker() else None

    try_batch = partial(_try_each, work)
    if client is None:
        threads = min(parallelism(), CPU_COUNT)
        results = prefetch(try_batch, batches, threads=threads, tasks_per_thread=1)
    else:
        results = prefetch(
            try_batch, batches, client=client, tasks_per_thread=_TASKS_PER_CLUSTER_THREAD
        )
    with closing(results):
        for batch, outcomes in zip(batches, results, strict=True):
            for file, outcome in zip(batch, outcomes, strict=True):
                if client is not None and isinstance(outcome, FileError):
                    # The file's disk may not be mounted on that worker, so try it here too.
                    (outcome,) = _try_each(work, [file])
                yield file, partial(_return_or_raise, outcome)


def _try_each(
    work: Callable[[CameraFile], Result], files: Sequence[CameraFile]
) -> list[Result | FileError]:
    """Give each file's result, or the error that says why it has none."""
    outcomes: list[Result | FileError] = []
    for file in files:
        try:
            outcomes.append(work(file))
        except FileError as error:
            outcomes.append(error)
    return outcomes


def _return_or_raise(outcome: Result | FileError) -> Result:
    if isinstance(outcome, FileError):
        raise outcome
    return outcome


class Timeline:
    """Gives times to the frames of clips, which must be passed to it in order.

    If the files have no times of their own, each follows the one before without a gap, and the
    first starts at ``start=`` or at zero.
    """

    def __init__(self, files: Sequence[CameraFile], frame_rate: float | None) -> None:
        undated = next((file for file in files if file.follows and file.is_still), None)
        if undated is not None and frame_rate is None:
            cause = "only the time of the first picture in its series is known"
            remedy = "Give frame_rate= too, or pattern=, or start='metadata' if they have EXIF."
            raise FileError(undated.path, cause, remedy)
        self.utc = files[0].utc
        self.has_clock = files[0].start is not None
        self._next_start = 0
        self._last_path = ""
        # For each file whose time follows from the file before it, that file's path.
        self._path_before = {
            file.path: before.path for before, file in pairwise(files) if file.follows
        }

    def times(self, clip: Clip) -> Nanoseconds:
        """Give the times of the next clip's frames."""
        file = clip.file
        if file.start_ns is not None:
            self._next_start = file.start_ns
        elif self.has_clock and not file.follows:
            cause = "its name has no time, while other files' names have"
            raise FileError(file.path, cause, "Rename it, give pattern=, or leave it out.")
        elif file.follows and self._last_path != self._path_before[file.path]:
            cause = "its time follows from the length of an earlier file, which could not be read"
            raise FileError(file.path, cause, "Open the files from here on with their own start=.")
        self._last_path = file.path

        end = self._next_start + int(clip.elapsed[-1]) + clip.step
        if end > _MAX_TIME:
            raise FileError(file.path, "its frames run past the year 2262", "Check frame_rate=.")
        times = self._next_start + clip.elapsed
        self._next_start = end
        return times


def fit_after(
    times: Nanoseconds, end: int | None, *, earlier_start: int | None = None
) -> Nanoseconds | None:
    """Fit a file's times after `end`, an earlier file's last frame; None if they truly overlap.

    Names are rounded to the second, so one file may seem to begin just before the last has ended.
    An overlap is put down to that if it is under a second, and the file is the later of the two:
    it ends after `end`, or starts after `earlier_start`.
    Only the frames in the overlap are moved, so that no error builds up from file to file.

    Examples
    --------
    >>> fit_after(np.arange(0, 30 * SECOND, SECOND // 2), end=SECOND // 2)[:4] / SECOND
    array([0.501, 0.502, 1.   , 1.5  ])
    >>> fit_after(np.arange(0, 30 * SECOND, SECOND // 2), end=10 * SECOND) is None
    True
    """
    if end is None or times[0] > end:
        return times
    starts_later = earlier_start is not None and times[0] > earlier_start
    if end - times[0] >= SECOND or not (times[-1] > end or starts_later):
        return None
    # The moved frames are a tenth of a frame interval apart, so that they soon catch up.
    tenth_of_interval = np.diff(times).min(initial=SECOND) // 10
    spacing = int(np.clip(tenth_of_interval, MICROSECOND, MILLISECOND))
    spacing -= spacing % MICROSECOND
    earliest_times = end + spacing * np.arange(1, len(times) + 1)
    return np.maximum(times, earliest_times)


def overlap_error(clip: Clip, times: Nanoseconds, earlier: Clip) -> FileError:
    """Make the error for two files that claim the same time."""
    return FileError(
        clip.file.path,
        f"it starts at {pd.Timestamp(int(times[0]))}, before {earlier.file.path} has ended",
        "If these are two cameras, open each by its own glob. Otherwise check the times in their "
        "names with pattern=, and their rate with frame_rate=.",
    )


def usual_shape(clips: Sequence[Clip]) -> tuple[int, int, int]:
    """Give the frame shape that most frames have. In a tie, the larger wins."""
    frame_counts: Counter[tuple[int, int, int]] = Counter()
    for clip in clips:
        frame_counts[clip.reader.codec.shape] += clip.reader.count
    return max(frame_counts, key=lambda shape: (frame_counts[shape], shape[0] * shape[1]))


def size_error(path: str, shape: tuple[int, ...], other: str, wanted: tuple[int, ...]) -> FileError:
    """Make the error for frames whose `shape` is not the `wanted` shape of the file `other`."""
    cause = (
        f"its frames are {shape[1]}x{shape[0]}, but those of {other} are {wanted[1]}x{wanted[0]}"
    )
    return FileError(path, cause, "Keep each camera and size apart, with a glob or period=.")


class FileFrames(PacketSource):
    """The frames of several files, one after another."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers
        # The position of each file's first frame, and then the number of all frames.
        self._edges = np.cumsum([0, *(reader.count for reader in readers)])
        self.shape = (int(self._edges[-1]), *readers[0].codec.shape)
        self.max_packets_per_frame = max(reader.max_packets_per_frame for reader in readers)
        self._holds_arrays = all(isinstance(reader, ArrayFile) for reader in readers)
        self.token = tokenize("\n".join(map(_describe, readers)))

    def picks(self, positions: Positions) -> Iterator[Pick]:
        """Stream the groups that hold the frames at ascending `positions`."""
        for reader, positions_in_file in self._by_file(positions):
            yield from reader.picks(positions_in_file)

    def read(self, positions: Positions) -> Iterator[Frame]:
        """Stream the frames at ascending `positions`."""
        return self._read_arrays(positions) if self._holds_arrays else super().read(positions)

    def read_block(self, positions: Positions) -> Iterator[Frame]:
        """Do as `read` does, for one of many short blocks that Dask asks for in any order."""
        return self._read_arrays(positions) if self._holds_arrays else super().read_block(positions)

    def _read_arrays(self, positions: Positions) -> Iterator[Frame]:
        """Read frames that have no packets, without compressing them as `picks` does."""
        for reader, positions_in_file in self._by_file(positions):
            assert isinstance(reader, ArrayFile)
            yield from map(ArrayFrame, reader.frames(positions_in_file))

    def _by_file(self, positions: Positions) -> Iterator[tuple[Reader, Positions]]:
        """Give each file that holds some of the frames, with their positions in it."""
        file_numbers = np.searchsorted(self._edges, positions, side="right") - 1
        _, first_of_each_file = np.unique(file_numbers, return_index=True)
        for start, stop in pairwise([*first_of_each_file, len(positions)]):
            number = file_numbers[start]
            yield self._readers[number], positions[start:stop] - self._edges[number]

    def next_keyframe(self, position: int) -> int:
        """Give the next keyframe, or the start of the next file."""
        number = int(np.searchsorted(self._edges, position, side="right")) - 1
        file_start = int(self._edges[number])
        return file_start + self._readers[number].next_keyframe(position - file_start)


def _describe(reader: Reader) -> str:
    """Give a text that is equal only for readers of the same pixels."""
    white_level = reader.white_level if isinstance(reader, ArrayFile) else reader.codec.white_level
    return f"{reader.path} {reader.stamp} {white_level}"
