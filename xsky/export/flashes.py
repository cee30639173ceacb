"""Cutting flashes out of a recording: small clips to review, and full-size clips and stills."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import dask
import numpy as np
import xarray as xr
from PIL import Image

from xsky.camera.frames import map_frames
from xsky.camera.source import Frame, source_of
from xsky.core.atomic import replacing
from xsky.core.durations import to_nanoseconds
from xsky.core.types import Pixels
from xsky.io.video.write import write_video
from xsky.parallel.cluster import compute
from xsky.parallel.nodes import shared_array

#: Frames per second of a clip for review. It is slow enough to show a flash of one frame.
PREVIEW_RATE = 8

_PREVIEW_SIZE = (800, 600)  # the most pixels across, and down
_PREVIEW_MARGIN = 3  # frames before and after the flash
_MAX_PREVIEW_FRAMES = 32
_PREVIEW_OPTIONS = {"preset": "ultrafast", "crf": "25"}
_EXPORT_MARGIN = 10  # frames
_EXPORT_OPTIONS = {"crf": "16"}  # no loss that the eye can see
_MIN_EXPORT_RATE = 2  # frames per second, at which stills are shown


class Span(NamedTuple):
    """The positions of a flash's first lit frame, its best one and its last."""

    first: int
    best: int
    last: int

    def frames(self, margin: int, frame_count: int) -> range:
        """Give the flash's frames with a margin, in a recording of `frame_count` frames."""
        return range(max(self.first - margin, 0), min(self.last + margin + 1, frame_count))


def spans_of(events: xr.Dataset) -> list[Span]:
    """Give each event's frames."""
    columns = (events[name].to_numpy() for name in ("first_frame", "best_frame", "last_frame"))
    return [Span(*map(int, row)) for row in zip(*columns, strict=True)]


def preview_clips(image: xr.DataArray, spans: Sequence[Span]) -> list[bytes]:
    """Make a small MP4 of each flash. A long flash is cut to the frames around its best."""
    if not spans:
        return []
    _, height, width, _ = image.shape
    scale = min(_PREVIEW_SIZE[0] / width, _PREVIEW_SIZE[1] / height, 1)
    size = 2 * round(scale * width / 2), 2 * round(scale * height / 2)  # H.264 needs even sides
    windows = [_preview_frames(span, len(image)) for span in spans]
    positions = np.unique(np.concatenate(windows))
    shrink = partial(_shrink, size=size)
    small = map_frames(shrink, image, shape=(*size[::-1], 3), dtype=np.uint8, positions=positions)
    starts = positions.searchsorted([window.start for window in windows])
    clips = [
        dask.delayed(_encode_preview)(shared_array(small[start : start + len(window)]))
        for start, window in zip(starts, windows, strict=True)
    ]
    return list(compute(*clips))


def write_flash(image: xr.DataArray, span: Span, *, clip: Path, still: Path) -> None:
    """Write a flash as a video at the camera's own size and rate, and its best frame as a PNG."""
    window = span.frames(_EXPORT_MARGIN, len(image))
    part = image.isel(time=slice(window.start, window.stop))
    steps = np.diff(to_nanoseconds(part["time"]))
    rate = 1e9 / max(float(np.median(steps)), 1) if len(steps) else 0
    source, positions = source_of(part.data if part.chunks else part.chunk().data)
    pictures = (_with_even_sides(frame.rgb()) for frame in source.read(positions))
    write_video(clip, pictures, fps=round(max(rate, _MIN_EXPORT_RATE), 3), options=_EXPORT_OPTIONS)
    with replacing(still) as scratch:
        Image.fromarray(image[span.best].to_numpy()).save(scratch, compress_level=1)


def _preview_frames(span: Span, frame_count: int) -> range:
    window = span.frames(_PREVIEW_MARGIN, frame_count)
    latest_start = max(len(window) - _MAX_PREVIEW_FRAMES, 0)
    start = np.clip(span.best - window.start - _MAX_PREVIEW_FRAMES // 2, 0, latest_start)
    return window[start : start + _MAX_PREVIEW_FRAMES]


def _shrink(frame: Frame, size: tuple[int, int]) -> Pixels:
    """Resize a frame. Halving it first is fast, and does not skip over a thin channel."""
    rgb = frame.rgb()
    while rgb.shape[1] >= 2 * size[0]:
        even = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
        rgb = np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR))


def _encode_preview(pictures: Pixels) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        write_video(path, pictures, fps=PREVIEW_RATE, options=_PREVIEW_OPTIONS)
        return path.read_bytes()


def _with_even_sides(rgb: Pixels) -> Pixels:
    """Repeat the last row or column if need be, because H.264 needs even sides."""
    height, width, _ = rgb.shape
    return np.asarray(cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE))
