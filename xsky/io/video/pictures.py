"""Turning decoded frames and picture files into RGB."""

import threading
from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from xsky.core.errors import FileError
from xsky.core.source import Frame, Pixels
from xsky.io.video.group import Codec

# For each pixel format, the one in which every row has colour samples of its own.
_BY_ROW = {
    "yuv420p": "yuv422p",
    "yuvj420p": "yuvj422p",
    **{name: name for name in ("yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray")},
}
_GREY = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


class _Converters(threading.local):
    """Converters are costly to set up and cannot be shared between threads."""

    def __init__(self) -> None:
        self.whole, self.rows = VideoReformatter(), VideoReformatter()


_converters = _Converters()


@dataclass(frozen=True, eq=False)
class VideoFrame(Frame):
    """A decoder's output, still in its own pixel format."""

    frame: av.VideoFrame
    codec: Codec

    def rgb(self) -> Pixels:
        """Convert by the frame's own colour matrix and range, and turn it the right way up."""
        rgb = np.rot90(_to_rgb(self.frame, _converters.whole), self.codec.turns)
        return np.ascontiguousarray(rgb[:, ::-1] if self.codec.mirrored else rgb)

    def rows(self, step: int) -> Pixels:
        """Convert only every `step`-th row."""
        frame, upright = self.frame, not (self.codec.turns or self.codec.mirrored)
        layout = frame.format.name, frame.width, frame.height, frame.colorspace, frame.color_range
        if upright and step > 1 and _rows_convert_alone(*layout, step):
            return _convert_rows(frame, step)
        return super().rows(step)


@dataclass(frozen=True, eq=False)
class StillFrame(Frame):
    """A picture file's bytes, decoded when they are asked for."""

    data: bytes | memoryview
    codec: Codec
    origin: str

    def rgb(self) -> Pixels:
        """Decode the picture, turned as its EXIF orientation says."""
        bgr = self._decode(cv2.IMREAD_COLOR, 1)
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr))

    def grey(self, factor: int) -> Pixels:
        """Decode only a JPEG's luma, straight to a smaller size."""
        is_jpeg = self.data[:2] == b"\xff\xd8"
        return self._decode(_GREY[factor], factor) if is_jpeg else super().grey(factor)

    def _decode(self, mode: int, factor: int) -> Pixels:
        pixels = cv2.imdecode(np.frombuffer(self.data, np.uint8), mode) if self.data else None
        size = tuple(-(-length // factor) for length in self.codec.shape[:2])
        if pixels is None or pixels.shape[:2] != size:
            cause = "the picture is truncated or damaged"
            raise FileError(self.origin, cause, "Copy it from the camera again, or leave it out.")
        return np.asarray(pixels)


def _to_rgb(frame: av.VideoFrame, converter: VideoReformatter) -> Pixels:
    return np.asarray(converter.reformat(frame, format="rgb24", threads=1).to_ndarray())


def _planes(frame: av.VideoFrame) -> list[Pixels]:
    return [
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def _convert_rows(frame: av.VideoFrame, step: int) -> Pixels:
    rows = np.arange(0, frame.height, step)
    # FFmpeg converts an odd number of rows in another, slower way.
    part = av.VideoFrame(frame.width, len(rows) + len(rows) % 2, _BY_ROW[frame.format.name])
    part.colorspace, part.color_range = frame.colorspace, frame.color_range
    for plane, into in zip(_planes(frame), _planes(part), strict=True):
        if len(plane) == frame.height:
            into[: len(rows)] = plane[::step]
        else:
            into[: len(rows)] = plane[rows // 2] if step % 2 else plane[:: step // 2]
    return _to_rgb(part, _converters.rows)[: len(rows)]


@cache
def _rows_convert_alone(
    pix_fmt: str, width: int, height: int, colorspace: int, color_range: int, step: int
) -> bool:
    """Say whether rows convert to the same pixels alone as within their frame.

    FFmpeg blends colour between rows for some sizes and processors, so this tries it on noise.
    """
    if pix_fmt not in _BY_ROW:
        return False
    noise = av.VideoFrame(width, min(height, 4 * step + height % 4), pix_fmt)
    noise.colorspace, noise.color_range = colorspace, color_range
    for seed, plane in enumerate(_planes(noise)):
        plane[:] = np.random.default_rng(seed).integers(256, size=plane.shape, dtype=np.uint8)
    return np.array_equal(_convert_rows(noise, step), _to_rgb(noise, _converters.whole)[::step])
