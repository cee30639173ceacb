"""Opening a cube."""

import os
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, TypeGuard

import numpy as np
import xarray as xr
from dask.base import tokenize

from xsky.core.camera import Camera
from xsky.core.cf import describe_time
from xsky.core.clock import clock_of, mark, to_utc
from xsky.core.errors import FileError
from xsky.core.frames import DIMS
from xsky.core.source import ArrayFrame, Frame, FrameSource, Positions, block_length
from xsky.io.cube.codec import FORMAT_VERSION, check_version
from xsky.io.cube.layout import GROUPS_PER_SHARD, LEDGER, VERSION_ATTR, codec_of
from xsky.io.cube.records import damaged
from xsky.io.cube.shard import read_index, read_picks
from xsky.io.cube.store import ROOT, CubeStore
from xsky.io.files import nothing_in, parse_start
from xsky.io.paths import PathLike, file_system, size_and_stamp
from xsky.io.period import Period
from xsky.io.video.group import Pick
from xsky.io.video.source import PacketSource


def is_cube(source: Any) -> TypeGuard[PathLike]:
    """Say whether `source` is the path of a Zarr group."""
    if not isinstance(source, str | os.PathLike):
        return False
    system, inner = file_system(source)
    return bool(system.exists(f"{inner}/{ROOT}"))


def open_cube(
    path: PathLike,
    wrap: Callable[[FrameSource], Any] = FrameSource.to_dask,
    *,
    camera: Camera | None = None,
    start: Any = None,
    timezone: str | None = None,
    period: Any = None,
    **file_options: Any,
) -> xr.Dataset:
    """Open a cube, with `xsky.open_camera`'s options."""
    store = CubeStore(path)
    for name, value in file_options.items():
        if value is not None:
            raise FileError(path, f"a cube has its own times, so {name}= does nothing", "Omit it.")
    ds = open_metadata(store)
    stamp = size_and_stamp(f"{store.path}/{ROOT}")[1]
    image = ds["image"].variable
    source: FrameSource
    if LEDGER in store.arrays and codec_of(store) == "packets":
        source = CubeFrames(store, len(image))
    else:
        source = _PlainFrames(image, store if LEDGER in store.arrays else None)
    source.token = tokenize(store.path, stamp, len(image))
    ds["image"] = xr.Variable(DIMS, wrap(source), image.attrs)

    if camera:
        ds = camera.attach(ds)
    camera = Camera.of(ds)
    ds = _with_clock(ds, start, timezone or (camera.timezone if camera else None))
    if period is None:
        return ds
    utc = clock_of(ds.isel(time=slice(1))) == "utc"
    span, times = Period.parse(period, utc=utc), ds["time"].to_numpy()
    if (inside := span.of(times)).start >= inside.stop:
        raise nothing_in(span, times, utc)
    return ds.isel(time=inside)


def open_metadata(store: CubeStore) -> xr.Dataset:
    """Open a cube as xarray does, reading only its indexes."""
    try:
        check_version(store.root.get("attributes", {}).get(VERSION_ATTR, FORMAT_VERSION))
        ds: xr.Dataset = xr.open_zarr(store.path, chunks=None, consolidated=bool(store.arrays))
    except (ValueError, RuntimeError) as error:
        raise FileError(store.path, str(error), "It cannot be opened as a cube.") from None
    if "image" not in ds or ds["image"].dims != DIMS or ds["image"].dtype != np.uint8:
        cause = "it is not a cube: it has no uint8 image (time, y, x, band)"
        raise FileError(store.path, cause, "Open other Zarr stores with xr.open_zarr.")
    if LEDGER in store.arrays and not (np.diff(ds["time"].to_numpy().view(np.int64)) > 0).all():
        raise damaged(f"{store.path}/time")  # Zarr shows a missing chunk as 1970
    return describe_time(ds.drop_encoding())


def _with_clock(ds: xr.Dataset, start: Any, zone: str | None) -> xr.Dataset:
    times = ds["time"].to_numpy()
    if start is not None and len(times):
        first, utc = parse_start(start, zone)
        times = first + (times - times[0])
    elif zone and clock_of(ds) == "unzoned":
        times, utc = to_utc(times, zone)
    else:
        return ds
    return describe_time(mark(ds.assign_coords(time=times), utc))


class CubeFrames(PacketSource):
    """The first `count` frames of a cube of packets."""

    def __init__(self, store: CubeStore, count: int) -> None:
        array = store.array("image")
        self._store, self._shard_length = store, store.chunk_length("image")
        self._chunk_shape = tuple(array["codecs"][0]["configuration"]["chunk_shape"])
        self._chunks = self._shard_length // self._chunk_shape[0]
        self.shape = (count, *array["shape"][1:])
        self.reach = max(self._shard_length // GROUPS_PER_SHARD, 1)

    def picks(self, positions: Positions) -> Iterator[Pick]:
        """Stream the groups that hold the frames at ascending `positions`."""
        shards, within = np.divmod(positions, self._shard_length)
        for shard in np.unique(shards):
            key = self._store.chunk_key("image", shard)
            with self._store.open(key) as file:
                origin = f"{self._store.path}/{key}"
                wanted = within[shards == shard]
                yield from read_picks(file, self._chunks, self._chunk_shape, wanted, origin)

    def entry_after(self, position: int) -> int:
        """Give the start of the next chunk that is the first to begin at some keyframe."""
        shard, within = divmod(position, self._shard_length)
        with self._store.open(key := self._store.chunk_key("image", shard)) as file:
            offsets = read_index(file, self._chunks, f"{self._store.path}/{key}")[:, 0]
        entries = (np.flatnonzero(offsets[1:] != offsets[:-1]) + 1) * self._chunk_shape[0]
        later = entries[entries >= within] - within + position
        return int(next(iter(later[later < self.shape[0]]), position))


class _PlainFrames(FrameSource):
    """Frames in any Zarr array, read a chunk at a time. A `store` of ours lacks no chunk."""

    def __init__(self, image: xr.Variable, store: CubeStore | None) -> None:
        self._store = store
        self._image, self.shape = image, image.shape
        self._length = store.chunk_length("image") if store else block_length(image.shape[1:])

    def read(self, positions: Positions) -> Iterator[Frame]:
        for chunk, wanted in groupby(positions.tolist(), lambda at: at // self._length):
            if self._store:  # Zarr would show a missing chunk as black
                self._store.open(self._store.chunk_key("image", chunk)).close()
            yield from map(ArrayFrame, self._image[list(wanted)].to_numpy())

    def entry_after(self, position: int) -> int:
        return position + -position % self._length
