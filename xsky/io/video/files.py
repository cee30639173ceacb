"""Listing a camera's files in time order, from their names."""

import dataclasses
import re
import warnings
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.camera.camera import Camera, as_camera
from xsky.core.clock import parse_time, to_utc
from xsky.core.errors import FileError, XskyError, XskyWarning, leave_out
from xsky.core.types import PathLike
from xsky.io.listing import Paths, each
from xsky.io.paths import base_name, expand
from xsky.io.period import Period
from xsky.io.video import dating
from xsky.io.video.counters import date_numbered_stills
from xsky.io.video.kinds import (
    FITS_SUFFIXES,
    STILL_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    kind_by_suffix,
    recordings_among,
)
from xsky.io.video.names import by_day
from xsky.io.video.options import PeriodLike, TimeLike
from xsky.io.video.streams import refuse_stream
from xsky.io.video.white_level import find_white_level, marked_level

#: The years that a file may start in. They lie well within what datetime64[ns] can hold.
_YEARS = range(1800, 2200)
#: GoPro's names give the chapter before the recording: GH020007 is chapter 2 of recording 7.
#: Older models call the first chapter GOPR0007.
_GOPRO_NAME = re.compile(r"(?<![^/])G(?:OPR|[HXPS](?P<chapter>\d\d))(?P<recording>\d{4})(?=\.\w+$)")
#: Numbers in names are padded to this many digits for sorting.
_SORT_DIGITS = 20

Source = Paths


@dataclass(frozen=True)
class CameraFile:
    """A video or a still that has been listed, but not yet opened."""

    path: str
    #: When its first frame was taken, if that is known.
    start: np.datetime64 | None = None
    #: Whether `start` is UTC, and not a clock of unknown zone.
    utc: bool = False
    #: Whether it is the last video to start before ``period=``. It may run on into the period.
    starts_before_period: bool = False
    #: Whether it has no time of its own, and comes right after the file before.
    follows: bool = False
    #: The recording's scale, if its pictures have more than 8 bits. See `levels`.
    white_level: float | None = None

    @property
    def name(self) -> str:
        """The name without its folder."""
        return base_name(self.path)

    @property
    def start_ns(self) -> int | None:
        """`start` in nanoseconds."""
        return None if self.start is None else int(self.start.astype(np.int64))

    @property
    def is_still(self) -> bool:
        """Whether it is a picture, and not a video."""
        return kind_by_suffix(self.path) == "still"

    @property
    def is_one_frame(self) -> bool:
        """Whether its format can hold only one frame."""
        return self.is_still and not self.path.lower().endswith(TIFF_SUFFIXES + FITS_SUFFIXES)


def find_files(
    source: Source,
    *,
    camera: Camera | PathLike | None = None,
    start: TimeLike | None = None,
    timezone: str | None = None,
    period: PeriodLike | None = None,
    pattern: str | None = None,
    white_level: float | None = None,
) -> list[CameraFile]:
    """List a camera's files in time order, followed in name order by those that have no time.

    The options are `open_camera`'s. `white_level` keeps the scale of deep pictures that were read
    earlier, unless the camera states one. A file whose time cannot be known is left out by name.
    """
    camera = as_camera(camera)
    if camera is not None:
        timezone = timezone or camera.timezone
        white_level = camera.white_level or white_level
    all_paths = _list_paths(source)
    paths = all_paths
    if period is not None and start is None:
        paths = _near_period(paths, Period.parse(period, utc=True), pattern)
    paths = sorted(set(paths), key=_natural_order)

    from_metadata = isinstance(start, str) and start == "metadata"
    if from_metadata:
        time_of = _creation_times(paths)
    else:
        times = dating.read_times(paths, pattern, has_start=start is not None)
        time_of = dict(zip(paths, times, strict=True))
    if start is None and not any(time_of.values()):
        dating.warn_of_unread_time(paths)

    files = _in_time_order(time_of, timezone, pattern)
    if start is not None and not from_metadata:
        files = _starting_at(files, start, timezone)
    if period is not None:
        files = _in_period(files, period)

    if white_level is None:
        white_level = find_white_level([file.path for file in files], all_paths)
    if white_level is not None:
        white_level = marked_level(white_level, camera)
        files = [dataclasses.replace(file, white_level=white_level) for file in files]
    return files


def parse_start(start: TimeLike, zone: str | None) -> tuple[np.datetime64, bool]:
    """Read ``start=``, and say whether the result is UTC."""
    is_number = isinstance(start, int | float)  # pandas would read it as nanoseconds since 1970
    try:
        time = pd.NaT if is_number else parse_time(start)
    except (TypeError, ValueError):
        time = pd.NaT
    if pd.isna(time) or time.year not in _YEARS:
        raise XskyError(f"start={start!r} is not a time, year first: '2023-06-12 21:30:05'.")
    converted, utc = to_utc([time], zone)
    return converted[0], utc


def empty_period_error(period: Period, times: NDArray[Any], utc: bool) -> XskyError:
    """Make the error for a period that holds none of these ascending times."""
    zone = " UTC" if utc else ""
    first, last = pd.Index(times[[0, -1]])
    return XskyError(
        f"There are no frames from {period}{zone}. The nearest run from "
        f"{first} to {last}; choose a period among them."
    )


def _list_paths(source: Source) -> list[str]:
    """Expand files, folders and globs. A file given by its name is taken whatever its suffix."""
    paths: list[str] = []
    for item in each(source):
        refuse_stream(item)
        found = expand(item, files=VIDEO_SUFFIXES + STILL_SUFFIXES)
        given_by_name = any(found.values())
        paths.extend(found if given_by_name else _videos_or_stills(list(found), item))
    return paths


def _videos_or_stills(paths: list[str], folder_or_glob: PathLike) -> list[str]:
    """Give the videos among the paths or, if there are none, the stills."""
    recordings = recordings_among(paths)
    videos = [path for path, kind in recordings.items() if kind == "video"]
    stills = [path for path, kind in recordings.items() if kind == "still"]
    if videos and stills:
        message = (
            f"{folder_or_glob} holds {len(videos)} videos, which are read, and {len(stills)} "
            "pictures, which are not. To read the pictures, give a glob such as 'folder/*.jpg'."
        )
        warnings.warn(message, XskyWarning, stacklevel=6)
    if not videos and not stills:
        suffixes = " ".join(VIDEO_SUFFIXES + STILL_SUFFIXES)
        remedy = f"Their names must end in one of {suffixes}; give any other file by its name."
        raise FileError(folder_or_glob, "no videos or pictures were found", remedy)
    return videos or stills


def _near_period(paths: list[str], period: Period, pattern: str | None) -> list[str]:
    """Drop the paths whose day is far from a period, so that a long archive opens quickly."""
    paths_by_day = by_day(paths, pattern)
    days = [day for day in paths_by_day if day is not None]
    # One day to either side allows for any time zone.
    first = pd.Timestamp(period.first).date() - timedelta(days=1)
    last = pd.Timestamp(period.last).date() + timedelta(days=1)
    kept_days = [day for day in days if first <= day <= last]
    earlier_days = [day for day in days if day < first]
    later_days = [day for day in days if day > last]
    if later_days and not kept_days:
        kept_days.append(min(later_days))  # for the error that quotes the nearest times
    if earlier_days:
        kept_days.append(max(earlier_days))  # its last video may run on into the period

    kept = paths_by_day[None]
    for day in kept_days:
        kept.extend(paths_by_day[day])
    return kept


def _natural_order(path: str) -> tuple[str, str]:
    """Give a sort key that puts frame2 before frame10, and a GoPro's chapters in their order."""
    key = _GOPRO_NAME.sub(lambda name: f"G{name['recording']}-{name['chapter'] or 0}", path)
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(_SORT_DIGITS), key)
    return padded, path


def _creation_times(paths: list[str]) -> dict[str, datetime | None]:
    """Read the times in the files' metadata, and leave out the files that have none."""
    time_of: dict[str, datetime | None] = {}
    errors = []
    for path in paths:
        try:
            time_of[path] = dating.creation_time(path)
        except FileError as error:
            errors.append(error)
    _leave_out_unless_all(errors, len(paths))
    return time_of


def _leave_out_unless_all(errors: list[FileError], file_count: int) -> None:
    """Name the files that are left out. If no file would remain, raise the first error."""
    if len(errors) == file_count:
        raise errors[0]
    for error in errors:
        leave_out(error)


def _in_time_order(
    time_of: dict[str, datetime | None], zone: str | None, pattern: str | None
) -> list[CameraFile]:
    """Put the files' times on one clock and sort by them. Files with no time come last."""
    known = {path: time for path, time in time_of.items() if time and time.year in _YEARS}
    undated = [CameraFile(path) for path in time_of if path not in known]
    without_zone = {path: time for path, time in known.items() if time.tzinfo is None}
    if zone is None and 0 < len(without_zone) < len(known):
        cause = "its time has no zone, while other files' times have"
        raise FileError(next(iter(without_zone)), cause, "Give timezone=.")

    start_of = {path: dating.zoned_to_utc(time) for path, time in known.items() if time.tzinfo}
    if zone is None:
        starts, _ = to_utc(list(without_zone.values()), None)
    else:
        starts = dating.local_to_utc(without_zone, zone)
    errors = []
    for path, start, is_unclear in zip(without_zone, starts, np.isnat(starts), strict=True):
        if is_unclear:
            errors.append(_daylight_saving_error(path, without_zone[path], zone))
        else:
            start_of[path] = start
    _leave_out_unless_all(errors, len(time_of))

    utc = zone is not None or not without_zone
    start_of, followers = date_numbered_stills(start_of, pattern)
    dated = [CameraFile(path, start, utc) for path, start in start_of.items()]
    dated.sort(key=lambda file: (file.start_ns, file.path))
    files = []
    for file in dated:
        files.append(file)
        files.extend(CameraFile(path, follows=True) for path in followers.get(file.path, ()))
    return files + undated


def _daylight_saving_error(path: str, time: datetime, zone: str | None) -> FileError:
    cause = (
        f"{time} is repeated or skipped in {zone} by a daylight-saving change, and the order of "
        "the files does not settle it"
    )
    remedy = "Open it by itself, with the clock's offset at that time, such as timezone='UTC+1'."
    return FileError(path, cause, remedy)


def _starting_at(files: list[CameraFile], start: TimeLike, zone: str | None) -> list[CameraFile]:
    """Start the first file at `start`. Others that have times keep their distance from it."""
    new_start, utc = parse_start(start, zone)
    old_start = files[0].start
    if old_start is None:
        following = [CameraFile(file.path, follows=True) for file in files[1:]]
        return [CameraFile(files[0].path, new_start, utc), *following]
    shifted = []
    for file in files:
        if file.start is None:
            shifted.append(file)
        else:
            shifted.append(CameraFile(file.path, new_start + (file.start - old_start), utc))
    return shifted


def _in_period(files: list[CameraFile], period: PeriodLike) -> list[CameraFile]:
    """Give the files that start in a period, after the earlier video that may run on into it."""
    undated = next((file for file in reversed(files) if file.start is None), None)
    if undated is not None:
        cause = "period= picks files by the times in their names, and this name has none of its own"
        raise FileError(undated.path, cause, "Give pattern=, or leave the file out.")
    span = Period.parse(period, utc=files[0].utc)
    starts = np.array([file.start for file in files])
    inside = span.of(starts)
    chosen = files[inside]

    covers_start_of_period = bool(chosen) and chosen[0].start_ns == span.first
    if inside.start > 0 and not covers_start_of_period:
        previous = files[inside.start - 1]
        if not previous.is_one_frame:
            chosen.insert(0, dataclasses.replace(previous, starts_before_period=True))
    if not chosen:
        raise empty_period_error(span, starts, files[0].utc)
    return chosen
