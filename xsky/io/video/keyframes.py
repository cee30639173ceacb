"""Telling the keyframes at which decoding can start from those that lean on earlier frames."""

import re
from collections.abc import Iterator

from xsky.io.video.group import Codec

_START_CODE = re.compile(b"\x00\x00\x01(.)", re.DOTALL)


def is_closed(codec: Codec, packet: bytes | memoryview) -> bool:
    """Say whether the group that this keyframe starts can be decoded by itself.

    Containers flag every recovery point as a keyframe. In H.264 and HEVC only an IDR picture
    promises a clean start; in other codecs any keyframe does, unless frames are reordered.
    """
    if codec.name == "h264":
        kinds = (header & 0x1F for header in _unit_headers(codec, packet, length_at=4))
        return next((kind for kind in kinds if 1 <= kind <= 5), None) == 5
    if codec.name == "hevc":
        kinds = (header >> 1 & 0x3F for header in _unit_headers(codec, packet, length_at=21))
        return next((kind for kind in kinds if kind < 32), None) in (19, 20)
    return codec.reorder_depth == 0


def _unit_headers(codec: Codec, packet: bytes | memoryview, length_at: int) -> Iterator[int]:
    """Give the first byte of each NAL unit, whether units follow start codes or lengths."""
    if codec.extradata[:1] != b"\x01" or len(codec.extradata) <= length_at:
        yield from (match[1][0] for match in _START_CODE.finditer(packet))
        return
    width, offset = (codec.extradata[length_at] & 3) + 1, 0
    while offset + width < len(packet):
        yield packet[offset + width]
        offset += width + int.from_bytes(packet[offset : offset + width])
