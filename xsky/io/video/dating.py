"""Finding when each of a camera's files starts, and putting those times on one clock."""

import os
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.core.clock import to_utc_in_order
from xsky.core.errors import FileError, XskyWarning
from xsky.io.paths import is_local
from xsky.io.video import lookalikes
from xsky.io.video.file import open_video
from xsky.io.video.fits import fits_time, is_fits
from xsky.io.video.kinds import kind_by_suffix
from xsky.io.video.names import seems_to_hold_a_time, time_in_name, unix_times
from xsky.io.video.still import exif_time

#: How far the repeated hour's files may differ in the delay from their start to their last change.
_MAX_DELAY_SPREAD = np.timedelta64(30, "m")


def read_times(paths: list[str], pattern: str | None, *, has_start: bool) -> list[datetime | None]:
    """Read each file's time from its name, or else from a still's header.

    `has_start` says whether the user gave the time of the first frame.
    """
    meaning = "time"
    if pattern is None:
        lookalikes.refuse_unclear_year(paths)
        meaning = lookalikes.meaning_of_four_digits(paths)
    times = []
    for path in paths:
        is_doubtful = meaning != "time" and lookalikes.has_four_digits(path)
        time = (None if is_doubtful else time_in_name(path, pattern)) or _time_in_still(path)
        if time is None and is_doubtful and meaning == "unclear" and not has_start:
            raise lookalikes.four_digits_error(path)
        times.append(time)
    if any(times):
        return times
    if pattern:
        cause = f"pattern={pattern!r} finds no time in this path, nor in any other"
        raise FileError(paths[0], cause, "Correct the pattern.")
    return list(unix_times(paths) or times)


def warn_of_unread_time(paths: list[str]) -> None:
    """Warn if files that got no time seem to have one in their paths."""
    if seems_to_hold_a_time(paths[-1], whole_path=len(paths) > 1):
        message = (
            f"{paths[-1]} seems to have a time in its path, but not in a usual spelling, so it "
            "gets no clock. To read it, give pattern=, such as '%d-%m-%Y_%H%M%S', or give start=."
        )
        warnings.warn(message, XskyWarning, stacklevel=5)


def creation_time(path: str) -> datetime:
    """Read the time in a still's header or a video's metadata, for ``start="metadata"``."""
    time: Any
    if kind_by_suffix(path) == "still":
        time = _time_in_still(path)
    else:
        with open_video(path) as stream:
            text = (stream.metadata | stream.container.metadata).get("creation_time")
        time = pd.to_datetime(text, errors="coerce") if text else None
    if time is None or pd.isna(time):
        raise FileError(path, "its metadata has no creation time", "Give start= a time.")
    return cast(datetime, time)


def local_to_utc(time_of: dict[str, datetime], zone: str) -> NDArray[np.datetime64]:
    """Convert the times of paths, which are in name order, to UTC.

    In the hour that autumn repeats, the files' order decides: that of their names, as with serial
    numbers, or else that in which they were written. What stays unclear is NaT.
    """
    if not time_of:
        return np.empty(0, "M8[ns]")
    paths = list(time_of)
    written = pd.DatetimeIndex(list(time_of.values()))
    utc = to_utc_in_order(written, zone)
    unclear = np.flatnonzero(np.isnat(utc))
    if len(unclear) < 2 or not is_local(paths[0]):
        return utc
    try:
        changed = np.array([os.stat(paths[row]).st_mtime_ns for row in unclear], "M8[ns]")  # noqa: PTH116
    except OSError:
        return utc

    for night in np.unique(written[unclear].date):
        in_night = np.flatnonzero(written[unclear].date == night)
        in_night = in_night[np.argsort(changed[in_night], kind="stable")]
        rows = unclear[in_night]
        resolved = to_utc_in_order(written[rows], zone)
        # Copying gives files new times of change, whose order may mean nothing. They are believed
        # only if they keep step with the times that result.
        if np.ptp(changed[in_night] - resolved) < _MAX_DELAY_SPREAD:
            utc[rows] = resolved
    return utc


def zoned_to_utc(time: datetime) -> np.datetime64:
    """Convert a time that has its own zone."""
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "ns")


def _time_in_still(path: str) -> datetime | None:
    if kind_by_suffix(path) == "still":
        with suppress(FileError):  # the file is reported, with the cause, when it is opened
            return fits_time(path) if is_fits(path) else exif_time(path)
    return None
