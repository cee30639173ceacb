"""Opening a cube as a lazy dataset of frames.

A year of video has gigabytes of times alone. So even the coordinates are opened lazily, and only
the part that ``period=`` selects is loaded.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray
from xarray.core import indexing

from xsky.camera.camera import Camera
from xsky.camera.frames import DIMS
from xsky.camera.source import FrameSource, block_length
from xsky.core.cf import describe_time
from xsky.core.clock import clock_of, mark, to_utc
from xsky.core.errors import FileError
from xsky.core.types import PathLike, Positions
from xsky.io.cube import METADATA_FILE, layout
from xsky.io.cube.ledger import LEDGER
from xsky.io.cube.records import damaged, parsing
from xsky.io.cube.sources import CheckedArray, CubeFrames, PlainFrames
from xsky.io.cube.store import CubeStore
from xsky.io.paths import size_and_stamp
from xsky.io.period import Period
from xsky.io.video.files import empty_period_error, parse_start
from xsky.io.video.group import check_frame_size
from xsky.io.video.options import PeriodLike, TimeLike

#: Turns a source of frames into the lazy array that the dataset holds.
_Wrap = Callable[[FrameSource], Any]


class _Clock(NamedTuple):
    """How the stored times become the times that the user sees."""

    convert: Callable[[NDArray[Any]], NDArray[Any]]
    #: Whether the converted times are UTC.
    utc: bool


def open_cube(
    path: PathLike,
    wrap: _Wrap = FrameSource.to_dask,
    *,
    camera: Camera | None = None,
    start: TimeLike | None = None,
    timezone: str | None = None,
    period: PeriodLike | None = None,
    pattern: str | None = None,
    frame_rate: float | None = None,
) -> xr.Dataset:
    """Open a cube, with `xsky.open_camera`'s options.

    `wrap` makes the lazy array of pixels. `pattern` and `frame_rate` apply only to camera files,
    and are refused.
    """
    store = CubeStore(path)
    for name, value in {"pattern": pattern, "frame_rate": frame_rate}.items():
        if value is not None:
            raise FileError(path, f"a cube has its own times, so {name}= does nothing", "Omit it.")
    ds = _open_lazily(store)
    if camera is not None:
        ds = camera.attach(ds)
    camera = Camera.of(ds)
    if not timezone and camera is not None:
        timezone = camera.timezone
    clock = _choose_clock(ds, start, timezone)

    positions = slice(None)
    if period is not None:
        positions = _find_period(path, ds, Period.parse(period, utc=clock.utc), clock)
    ds = _select_frames(ds, store, positions, wrap)
    if clock.convert is not _unchanged:
        ds = ds.assign_coords(time=clock.convert(ds["time"].to_numpy()))
        ds = mark(ds, clock.utc)
    return describe_time(ds)


def stored_frames(store: CubeStore, positions: slice) -> xr.Dataset:
    """Open the cube's frames at `positions`, with their times exactly as stored."""
    return _select_frames(_open_lazily(store), store, positions, FrameSource.to_dask)


def stored_sources(store: CubeStore, positions: Positions) -> list[str | None]:
    """Name the file of each frame at `positions`. Give None for a frame that is not stored yet."""
    if len(positions) == 0:
        return []
    sources = _open_lazily(store)["source"]
    return [sources[position].item() if position < len(sources) else None for position in positions]


def _open_lazily(store: CubeStore) -> xr.Dataset:
    """Open a cube, or another program's Zarr store of frames, without Dask and without indexes."""
    is_xsky_cube = layout.is_xsky_cube(store)
    with parsing(f"{store.path}/{METADATA_FILE}"):
        ds: xr.Dataset = xr.open_zarr(
            store.path, chunks=None, consolidated=bool(store.arrays), create_default_indexes=False
        ).drop_encoding()
        _check_frames(store.path, ds)
        camera = layout.camera_of(store) if is_xsky_cube else None
        if camera is not None:
            ds = ds.assign_coords(camera.coordinate())

        for name, variable in ds.variables.items():
            if is_xsky_cube and name in layout.ARRAYS:
                array = indexing.LazilyIndexedArray(CheckedArray(store, str(name), variable))
                variable.data = array if name == "image" else indexing.MemoryCachedArray(array)
            elif name in ds.coords:
                variable.load()
        if not is_xsky_cube:  # other programs may store times in another unit
            ds["time"] = ds["time"].variable.astype(f"{ds['time'].dtype.kind}8[ns]")
        return ds


def _check_frames(path: str, ds: xr.Dataset) -> None:
    """Refuse a Zarr store that does not hold RGB frames with times."""
    image = ds.get("image")
    has_rgb_frames = (
        image is not None
        and image.dims == DIMS
        and image.dtype == np.uint8
        and image.sizes["band"] == 3
    )
    if not has_rgb_frames:
        cause = "it is not a cube: it has no uint8 image (time, y, x, band)"
        raise FileError(path, cause, "Open other Zarr stores with xr.open_zarr.")
    if ds["time"].dtype.kind not in "Mm":
        raise FileError(path, "its frames have no times", "Give them a 'time'.")
    check_frame_size(path, ds.sizes["x"], ds.sizes["y"])


def _unchanged(times: NDArray[Any]) -> NDArray[Any]:
    return times


def _choose_clock(ds: xr.Dataset, start: TimeLike | None, timezone: str | None) -> _Clock:
    """Work out what ``start=`` and ``timezone=`` do to a cube's times. Only one time is read."""
    first_frame = ds.isel(time=slice(0, 1))
    if start is not None and first_frame.sizes["time"] > 0:
        new_start, utc = parse_start(start, timezone)
        stored_start = first_frame["time"].to_numpy()[0]
        return _Clock(lambda times: new_start + (times - stored_start), utc)

    stored_clock = clock_of(first_frame)
    if timezone and stored_clock == "unzoned":

        def local_to_utc(times: NDArray[Any]) -> NDArray[Any]:
            utc_times, _ = to_utc(times, timezone)
            return utc_times

        return _Clock(local_to_utc, utc=True)
    return _Clock(_unchanged, utc=stored_clock == "utc")


def _find_period(path: PathLike, ds: xr.Dataset, period: Period, clock: _Clock) -> slice:
    """Return the positions of a period's frames. A binary search reads only a few chunks."""
    stored_times = ds["time"].variable
    if len(stored_times) == 0:
        raise FileError(path, "it holds no frames yet", "Add some with xsky ingest.")

    def time_at(position: int) -> int:
        times = clock.convert(stored_times[position : position + 1].to_numpy())
        return int(times.view(np.int64)[0])

    positions = range(len(stored_times))
    first = bisect_left(positions, period.first, key=time_at)
    stop = bisect_right(positions, period.last, lo=first, key=time_at)
    if first == stop:
        first_and_last = np.array([stored_times[0].data, stored_times[-1].data])
        raise empty_period_error(period, clock.convert(first_and_last), clock.utc)
    return slice(first, stop)


def _select_frames(ds: xr.Dataset, store: CubeStore, positions: slice, wrap: _Wrap) -> xr.Dataset:
    """Select frames of a lazily opened cube, load their indexes, and attach their pixels."""
    first, stop, _ = positions.indices(ds.sizes["time"])
    is_xsky_cube = LEDGER in store.arrays
    whole_image = ds["image"].variable
    ds = ds.isel(time=positions)
    indexes = {dim: ds[dim].variable.load() for dim in DIMS if dim in ds.coords}
    ds = ds.assign_coords(indexes)
    if is_xsky_cube:
        time_steps = np.diff(ds["time"].to_numpy().view(np.int64))
        if not (time_steps > 0).all():
            raise damaged(f"{store.path}/time")

    source: FrameSource
    if is_xsky_cube and layout.codec_of(store) == "packets":
        source = CubeFrames(store, first, stop)
    else:
        if is_xsky_cube:
            read_length = store.chunk_length("image")
        else:
            read_length = block_length(whole_image.shape[1:])
        source = PlainFrames(whole_image, read_length, first, stop, f"{store.path}/image")
    # Dask names the array by this token, so the token must change whenever the cube does.
    _, stamp = size_and_stamp(f"{store.path}/{METADATA_FILE}")
    source.token = tokenize(store.path, stamp, first, stop)
    return ds.assign(image=xr.Variable(DIMS, wrap(source), whole_image.attrs))
