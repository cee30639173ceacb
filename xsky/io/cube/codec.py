"""The Zarr 3 codec that lets any Zarr reader in Python open a cube of packets.

Zarr finds it through an entry point. xsky itself reads the shards directly, which is faster.
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from zarr.abc.buffer import Buffer, BufferPrototype, NDBuffer
from zarr.abc.codec import ArrayBytesCodec

from xsky.core.errors import XskyError
from xsky.core.types import Pixels

NAME = "xsky.packets"
FORMAT_VERSION = 1

# Each thread keeps the memory that it has once used, so there are no more threads than cores.
_decoders = ThreadPoolExecutor(os.cpu_count())


class ChunkSpec(Protocol):
    """The parts that are used here of Zarr's description of a chunk, which Zarr does not export."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The chunk's shape."""

    @property
    def prototype(self) -> BufferPrototype:
        """The classes in which Zarr wants bytes and arrays to be returned."""


@dataclass(frozen=True)
class PacketCodec(ArrayBytesCodec):
    """Decodes chunks that hold a camera's own packets, and encodes any others losslessly."""

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Read the codec's entry in an array's metadata."""
        check_version(data.get("configuration", {}).get("version"))
        return cls()

    def to_dict(self) -> dict[str, Any]:
        """Return the codec's entry in an array's metadata."""
        return {"name": NAME, "configuration": {"version": FORMAT_VERSION}}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ChunkSpec) -> int:
        """Raise NotImplementedError, which tells Zarr that the size depends on the pictures."""
        raise NotImplementedError

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ChunkSpec) -> NDBuffer:
        future = _decoders.submit(_decode, chunk_data.to_bytes(), chunk_spec.shape)
        pixels = await asyncio.wrap_future(future)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(pixels)

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ChunkSpec) -> Buffer:
        data = await asyncio.to_thread(_encode, chunk_data.as_numpy_array())
        return chunk_spec.prototype.buffer.from_bytes(data)


def check_version(version: Any) -> None:
    """Refuse a cube that a later release wrote."""
    if version != FORMAT_VERSION:
        raise XskyError(
            f"This cube has format version {version!r}, but this xsky reads {FORMAT_VERSION}. "
            "Upgrade xsky."
        )


# Zarr loads every registered codec whenever it opens an array, so this module must import
# quickly. The two functions below therefore import FFmpeg only when they are called.
def _decode(data: bytes, shape: tuple[int, ...]) -> Pixels:
    """Decode one chunk. If it has fewer frames than `shape` says, the rest are black."""
    from xsky.io.cube.records import ChunkReader
    from xsky.io.video.decode import decode

    pixels = np.empty(shape, np.uint8)
    picks = ChunkReader("A Zarr chunk", shape).picks(0, data)
    for index, frame in enumerate(decode(picks, share=True)):
        pixels[index] = frame.rgb()
    frame_count = sum(len(pick.places) for pick in picks)
    pixels[frame_count:] = 0
    return pixels


def _encode(pixels: Pixels) -> bytes:
    """Encode one chunk losslessly, with each frame as a group of its own."""
    from xsky.io.cube.records import ShownFrames, group_record, show_record
    from xsky.io.video.group import lossless_pick

    if pixels.ndim != 4 or pixels.shape[3] != 3 or pixels.dtype != np.uint8:
        raise XskyError(
            "A cube's encoding holds only uint8 frames (time, y, x, band). "
            "Call .drop_encoding() on this dataset before writing it."
        )
    group_records = [group_record(lossless_pick(frame).group) for frame in pixels]
    shown = [ShownFrames(group_number, places=[0]) for group_number in range(len(pixels))]
    return b"".join([*group_records, show_record(shown)])
