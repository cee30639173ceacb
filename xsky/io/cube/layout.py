"""Which arrays a cube has, and creating an empty one."""

import warnings
from typing import Any, Literal

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, ZstdCodec
from zarr.errors import ZarrUserWarning
from zarr.storage import MemoryStore

from xsky.core.clock import FLAG
from xsky.core.source import block_length
from xsky.io.cube.codec import FORMAT_VERSION, PacketCodec
from xsky.io.cube.store import ROOT, CubeStore

CodecName = Literal["packets", "zstd"]

VERSION_ATTR = "xsky_format_version"
EVERY_ATTR = "xsky_every"
LEDGER = "ledger/files"
#: The coordinates that grow with ``image``.
ALONG_TIME = ("time", FLAG, "source", "source_frame")
#: A ledger row: a file's start, the frames `first` to `stop` taken from it out of `count`, their
#: position in the cube, the last one's time, and hashes of its content and its name, size and age.
_FIELDS = ("start", "first", "stop", "count", "position", "end", "digest", "stamp")
LEDGER_ROW = np.dtype([(name, "<i8") for name in _FIELDS])

#: Each shard repeats about half a group from the one before, which with this many costs 3%.
GROUPS_PER_SHARD = 16
CHUNKS_PER_BLOCK = 4
_SHARD_FRAMES, _SHARD_BYTES = 2048, 64 * 2**20
_COORDINATE_CHUNK = 32_768
_FLAT_KEYS: Any = {"name": "default", "separator": "."}
_COUNTERS = BloscCodec(cname="zstd", clevel=3, shuffle="shuffle")


def codec_of(store: CubeStore) -> CodecName:
    """Say how a cube that xsky wrote holds its frames."""
    return "packets" if store.array("image")["codecs"][0]["name"] == "sharding_indexed" else "zstd"


def shard_length(frame_shape: tuple[int, ...], frame_bytes: float, reach: int) -> int:
    """Choose how many frames share a file: an append rewrites the last, so it stays modest.

    Examples
    --------
    >>> shard_length((1024, 1280, 3), 20e3, reach=250), shard_length((1024, 1280, 3), 2e5, reach=1)
    (4000, 336)
    """
    chunk = block_length(frame_shape)
    frames = max(GROUPS_PER_SHARD * reach, min(_SHARD_FRAMES, int(_SHARD_BYTES / frame_bytes)))
    return frames + -frames % chunk


def create(store: CubeStore, empty: xr.Dataset, shard: int | None, every: str | None) -> None:
    """Write a cube of no frames, shaped as `empty`: of packets, or plain if `shard` is None."""
    shape = empty["image"].shape[1:]
    block = block_length(shape)
    image: dict[str, Any] = {"chunk_key_encoding": _FLAT_KEYS}
    if shard is None:
        image |= {"chunks": (max(block // CHUNKS_PER_BLOCK, 1), *shape), "compressors": ZstdCodec()}
    else:
        image |= {"chunks": (block, *shape), "shards": (shard, *shape)}
        image |= {"serializer": PacketCodec(), "compressors": None}
    sources = empty["source"].variable.astype(np.dtypes.StringDType())
    empty = empty.assign_coords(source=sources).copy()
    empty.attrs |= {VERSION_ATTR: FORMAT_VERSION} | ({EVERY_ATTR: every} if every else {})
    empty["image"].encoding = image
    for name in ALONG_TIME:
        empty[name].encoding |= {"chunks": (_COORDINATE_CHUNK,)}
    for name in "time", "source_frame", "y", "x":
        empty[name].encoding |= {"compressors": _COUNTERS}

    files: dict[str, Any] = {}
    memory = MemoryStore(files)
    empty.to_zarr(memory, zarr_format=3, consolidated=False, write_empty_chunks=True)
    zarr.create_array(
        memory,
        name=LEDGER,
        shape=(0, len(_FIELDS)),
        chunks=(4096, len(_FIELDS)),
        dtype="int64",
        dimension_names=("file", "field"),
        attributes={"fields": list(_FIELDS)},
    )
    with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
        zarr.consolidate_metadata(memory)  # warns that Zarr's specification has yet to adopt this
    for key in sorted(files, key=lambda key: key == ROOT):
        store.put(key, files[key].to_bytes())
    store.reload()
