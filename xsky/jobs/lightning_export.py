"""From a table of flashes and their footage to a clip and a full-size still of each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core.atomic import check_writable
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import FileError, XskyError
from xsky.core.types import PathLike, ProgressCallback, ignore_progress
from xsky.export.flashes import Span, spans_of, write_flash
from xsky.io.cube import is_cube
from xsky.io.growing import open_result
from xsky.io.growing.rows import whole_recording
from xsky.io.listing import each
from xsky.io.results import SUFFIXES
from xsky.io.video.files import CameraFile, Source, find_files
from xsky.io.video.open import open_camera
from xsky.io.video.options import CameraOptions

_FRAME_NUMBERS = ("source_frame", "first_frame", "best_frame", "last_frame")
#: A file whose clock differs by more from a flash's is another day's. A time zone explains less.
_MAX_CLOCK_DIFFERENCE = np.timedelta64(15, "h")


def export_flashes(
    events: xr.Dataset | PathLike,
    source: Source,
    folder: PathLike,
    *,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[CameraOptions],
) -> tuple[int, list[FileError]]:
    """Write each flash as a clip (MP4) and as a full-size still (PNG) of its best frame.

    Each pair is named by the flash's file, and its first frame there.

    Parameters
    ----------
    events
        Flashes, or their table.
    source
        The footage in which they were found, as for `xsky.open_camera`.
    folder
        Where to write.
    progress
        Is told how many flashes are done, and how many there are.
    **options
        For `xsky.open_camera`.

    Returns
    -------
    count
        The number of flashes written.
    errors
        The files that are gone, cannot be read, or cannot be told from another of the same name.
        Their flashes are left out.

    Raises
    ------
    XskyError
        If the table does not say which frames a flash is in.

    Examples
    --------
    >>> import xsky
    >>> count, errors = xsky.export_flashes("flashes.csv", "videos", "clips")  # doctest: +SKIP
    """
    row_ids: list[str] = []
    if isinstance(events, xr.Dataset):
        table = events
    else:
        table, row_ids = _read_table(Path(events).expanduser())
    table = _with_frame_numbers(table)
    folder = Path(folder).expanduser()
    check_writable(folder / "clip.mp4")
    footage = _Footage(source, options, shared_names=_shared_names(table, row_ids))
    errors: dict[str, FileError] = {}
    count = 0
    names = list(_names(table))
    for number, (name, span) in enumerate(zip(names, spans_of(table), strict=True)):
        try:
            image, in_image = footage.find(table.isel(event=number), span)
        except FileError as error:
            errors[error.path] = error
        else:
            write_flash(image, in_image, clip=folder / f"{name}.mp4", still=folder / f"{name}.png")
            count += 1
        progress(number + 1, len(names))
    return count, list(errors.values())


def _read_table(path: Path) -> tuple[xr.Dataset, list[str]]:
    """Give a table, and the id of each row."""
    if not path.exists() or path.suffix.lower() not in SUFFIXES:
        raise FileError(path, "there is no such table", "Give the table that xsky lightning wrote.")
    result = open_result(path, "event")
    return result.read(), result.ids


def _with_frame_numbers(table: xr.Dataset) -> xr.Dataset:
    """Check the columns that locate each flash. A person may have edited them, or added a row."""
    for name in "time", "source", *_FRAME_NUMBERS:
        if name not in table.variables:
            raise XskyError(f"The flashes have no {name!r}. Give what xsky lightning found.")
    if "event" not in table.dims:
        table = table.expand_dims("event")
    for name in _FRAME_NUMBERS:
        numbers = pd.to_numeric(table[name].to_numpy(), errors="coerce")
        is_missing = pd.isna(numbers)
        if is_missing.any():
            raise XskyError(
                f"Flash {is_missing.argmax() + 1} of the table has no number in {name!r}, so its "
                "frames are not known. Fill it in, or export a copy of the table without that row."
            )
        table = table.assign({name: ("event", numbers.astype(int))})
    return table


def _names(events: xr.Dataset) -> Iterator[str]:
    """Name each flash by its file and frame. Flashes that share both are numbered."""
    stems = [re.sub(r"[^\w-]", "_", Path(str(name)).stem) for name in events["source"].values]
    frames = events["source_frame"].to_numpy()
    names = pd.Series([f"{stem}_{frame:06}" for stem, frame in zip(stems, frames, strict=True)])
    for name, earlier_count in zip(names, names.groupby(names).cumcount(), strict=True):
        yield f"{name}_{earlier_count + 1}" if earlier_count else name


def _shared_names(events: xr.Dataset, row_ids: list[str]) -> set[str]:
    """Give the names that stand for more than one recording in a table."""
    if not row_ids:
        return set()
    digests = pd.Series(map(whole_recording, row_ids), events["source"].values)
    counts = digests[digests != ""].groupby(level=0).nunique()
    return set(map(str, counts.index[counts > 1]))


class _Footage:
    """Opens only the files that a flash needs, so that a large or damaged archive does no harm."""

    def __init__(self, source: Source, options: CameraOptions, shared_names: set[str]) -> None:
        sources = each(source)
        self._options = options
        self._shared_names = shared_names
        self._files: list[CameraFile] = []
        self._opened: tuple[int, xr.Dataset] | None = None
        self._cube: xr.Dataset | None = None
        if len(sources) == 1 and is_cube(sources[0]):
            self._cube = open_camera(sources[0], **options)
        else:
            self._files = find_files(
                source,
                camera=options.get("camera"),
                start=options.get("start"),
                timezone=options.get("timezone"),
                pattern=options.get("pattern"),
            )

    def find(self, event: xr.Dataset, span: Span) -> tuple[xr.DataArray, Span]:
        """Give frames that hold a flash, and its `span` as positions among them."""
        name = str(event["source"].item())
        time = int(to_nanoseconds(event["time"].to_numpy()))
        frames = self._frames_around(name, time) if self._cube is None else self._cube
        is_first = (frames["source"] == name) & (frames["source_frame"] == event["source_frame"])
        positions = np.flatnonzero(is_first.to_numpy())
        if len(positions) == 0:
            raise FileError(name, "it does not hold the flash's frames", "Give the same footage.")
        # Files in the folders of different days may have the same name.
        closest = np.abs(to_nanoseconds(frames["time"])[positions] - time).argmin()
        self._check_day(name, event["time"].to_numpy(), frames["time"].values[positions[closest]])
        shift = int(positions[closest]) - span.first
        in_frames = Span(*(position + shift for position in span))
        if in_frames.best >= frames.sizes["time"]:
            cause = "a flash runs on into the next file, which is missing or cannot be read"
            raise FileError(name, cause, "Give the same footage.")
        return frames["image"], in_frames

    def _check_day(self, name: str, flash_time: NDArray[Any], frame_time: NDArray[Any]) -> None:
        """Refuse another day's file of the same name, as when the flash's own has been deleted."""
        have_clocks = flash_time.dtype.kind == frame_time.dtype.kind == "M"
        if not have_clocks or self._options.get("start") is not None:
            return
        if abs(flash_time - frame_time) > _MAX_CLOCK_DIFFERENCE:
            cause = "no file of this name is from the day of its flashes"
            raise FileError(name, cause, "Give the same footage, and the same options.")

    def _frames_around(self, name: str, time: int) -> xr.Dataset:
        """Open a file, with its neighbours if it has a clock. A flash may run on into the next."""
        numbers = [number for number, file in enumerate(self._files) if file.name == name]
        if not numbers:
            raise FileError(name, "it is not among the files given", "Give the same footage.")
        is_shared = len(numbers) > 1 or name in self._shared_names
        if is_shared and any(self._files[one].start is None for one in numbers):
            cause = "several files have this name, and no clock to tell them apart"
            raise FileError(name, cause, "Find and export the flashes of one folder at a time.")
        number = min(numbers, key=lambda one: abs((self._files[one].start_ns or 0) - time))
        if self._opened is None or self._opened[0] != number:
            file = self._files[number]
            has_neighbours = file.start is not None or file.follows or file.is_still
            around = self._files[max(number - 1, 0) : number + 2] if has_neighbours else [file]
            try:
                frames = self._open(around)
            except XskyError:  # a neighbour may be damaged, or of another size
                frames = self._open([file])
            self._opened = number, frames
        return self._opened[1]

    def _open(self, files: list[CameraFile]) -> xr.Dataset:
        return open_camera(
            [file.path for file in files],
            frame_rate=self._options.get("frame_rate"),
            pattern=self._options.get("pattern"),
        )
