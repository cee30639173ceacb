"""Decoding exactly the frames that are asked for."""

import threading
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import av
import numpy as np
import simplejpeg
from dask.system import CPU_COUNT

from xsky.camera.source import ArrayFrame, Frame
from xsky.core.errors import FileError, XskyWarning
from xsky.core.types import Pixels
from xsky.io.video import frame_cache
from xsky.io.video.group import HIDDEN, LOSSLESS, MAX_PIXELS, STILL, Codec, Group, Pick
from xsky.io.video.pictures import StillFrame, VideoFrame

#: Frames to decode in a row before handing them on, which keeps the decoder's code and tables in
#: the processor's cache. A rule of thumb; it changes only speed.
_BATCH_FRAMES = 8

# Decoders that stopped within a group. The reader of the next block takes one over, and so does
# not decode the start of that group again.
_paused: deque["_Decoder"] = deque(maxlen=CPU_COUNT)
_paused_lock = threading.Lock()


def decode(picks: Iterable[Pick], *, share: bool = False) -> Iterator[Frame]:
    """Stream the picked frames, on one thread.

    With `share`, the frames decoded on the way to the first are cached for other readers.
    """
    decoder = None
    for pick, next_pick in pairwise(chain(picks, [None])):
        assert pick is not None
        group, places = pick
        if group.codec.name == STILL:
            yield StillFrame(group.packets[0], group.codec, group.origin)
            continue
        if group.codec.name == LOSSLESS:
            yield _decompress(group)
            continue

        is_first_group = decoder is None
        if is_first_group:  # other readers may have done some of the work
            for frame in _cached_frames(group, places):
                yield frame
                places = places[1:]
            if not places:
                continue
            decoder = _take_paused_decoder(group, places[0])
        if decoder is None or decoder.codec != group.codec:
            decoder = _new_decoder(group)

        if group.codec.name == "mjpeg" and len(group.packets) == 1:
            yield decoder.jpeg_frame(group)
            continue
        next_group = next_pick.group if next_pick else None
        frames = decoder.frames(group, places, next_group, cache_skipped=is_first_group and share)
        yield from _in_batches(frames, min(_BATCH_FRAMES, frame_cache.capacity(group.codec)))

    if decoder is not None and decoder.has_frames_left:
        with _paused_lock:
            _paused.append(decoder)


def jpeg_luma(group: Group) -> Pixels | None:
    """Decode only the luma of a frame of MJPEG, which takes 60% of the time of `decode`.

    It may differ by a level or two from the grey of the frame's RGB. The result is None for any
    other codec, and for a frame that is turned, damaged or not of the usual size.
    """
    codec = group.codec
    if codec.name != "mjpeg" or len(group.packets) != 1 or codec.turns or codec.mirrored:
        return None
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(group.packets[0])
        if (width, height) != (codec.width, codec.height):
            return None
        luma = simplejpeg.decode_jpeg(group.packets[0], colorspace="GRAY", strict=True)
    except (ValueError, KeyError):  # a KeyError is an unusual sampling of the colours
        return None
    return np.asarray(luma[..., 0])


def labelled_packet(data: bytes, label: int) -> "av.Packet[Any]":
    """Make a packet whose frame will leave the decoder with `label` as its ``pts``."""
    packet = av.Packet(len(data))  # this allocates the padding that FFmpeg reads into
    packet.update(data)
    packet.pts = label
    return packet


def _decompress(group: Group) -> Frame:
    """Give the one frame of a `LOSSLESS` group."""
    import numcodecs

    pixels = np.empty(group.codec.shape, np.uint8)
    try:
        numcodecs.Zstd().decode(group.packets[0], out=pixels)
    except (RuntimeError, ValueError):
        raise _damage_error(group) from None
    return ArrayFrame(pixels)


def _cached_frames(group: Group, places: Sequence[int]) -> Iterator[Frame]:
    """Take frames from the cache, up to the first that is not there."""
    for place in places:
        frame = frame_cache.take(group, place)
        if frame is None:
            return
        yield frame


def _in_batches(frames: Iterator[Frame], size: int) -> Iterator[Frame]:
    """Give the same frames, but decode `size` of them at a time."""
    while True:
        batch = list(islice(frames, size))
        if not batch:
            return
        yield from batch


def _take_paused_decoder(group: Group, place: int) -> "_Decoder | None":
    """Take the paused decoder that is closest before a frame, if any can go on to it."""
    with _paused_lock:
        distances = {}
        for decoder in _paused:
            distance = decoder.distance_to(group, place)
            if distance is not None:
                distances[decoder] = distance
        if not distances:
            return None
        closest = min(distances, key=lambda decoder: distances[decoder])
        _paused.remove(closest)
        return closest


def _new_decoder(group: Group) -> "_Decoder":
    try:
        return _Decoder(group.codec)
    except (ValueError, OverflowError, AssertionError):
        cause = f"this FFmpeg has no decoder for its {group.codec.name!r} frames"
        raise FileError(group.origin, cause, "Upgrade the package av.") from None


def _open_context(codec: Codec) -> av.VideoCodecContext:
    """Make an FFmpeg decoder that needs no container."""
    context = av.CodecContext.create(codec.name, "r")
    assert isinstance(context, av.VideoCodecContext)
    context.thread_count = 1  # Dask runs one task per core already
    context.width = codec.width
    context.height = codec.height
    context.extradata = codec.extradata or None
    context.bits_per_coded_sample = codec.bits
    context.reorder_depth = codec.reorder_depth
    context.colorspace = codec.colorspace
    context.color_range = codec.color_range
    context.options = {"max_pixels": str(MAX_PIXELS)}
    if codec.name == "mjpeg":  # by default this decoder ignores damage and does not mark the frame
        context.options |= {"err_detect": "explode"}
    if codec.tag:
        context.codec_tag = codec.tag
    if codec.pix_fmt:
        context.pix_fmt = codec.pix_fmt
    return context


def _damage_error(group: Group) -> FileError:
    return FileError(
        group.origin,
        "the video is damaged part of the way through",
        "Copy it from the recorder again, re-encode it with ffmpeg, or leave it out.",
    )


class _DamagedError(Exception):
    """The decoder had to repair a frame, or never gave one."""


class _QueuedGroup(NamedTuple):
    group: Group
    #: The decoder's number for the group's first frame.
    first_number: int


class _Decoder:
    """An FFmpeg decoder that knows which frame it will give next.

    Frames are numbered in display order, from zero at each restart. A packet goes in labelled
    with its frame's number, and the frame comes out with that label. In a group whose display
    order is unknown (`Group.counted`), all packets get the number of its first frame, and the
    frames are counted as they come out.
    """

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._context = _open_context(codec)
        # The group being decoded and the one after it, if that has been queued.
        self._groups: deque[_QueuedGroup] = deque(maxlen=2)
        # Packets that FFmpeg has not had yet, each with its label.
        self._packets: deque[tuple[bytes, int]] = deque()
        # Frames that FFmpeg has given, but that have not been looked at.
        self._frames: deque[av.VideoFrame] = deque()
        # For counted groups: how many frames have come out with each label.
        self._label_counts: Counter[int] = Counter()
        self._next_number = 0
        # Whether FFmpeg was told that the stream has ended. It then takes no more packets.
        self._drained = False

    @property
    def has_frames_left(self) -> bool:
        """Whether there are frames left that a later reader could use."""
        return bool(self._packets or self._frames) or not self._drained

    def distance_to(self, group: Group, place: int) -> int | None:
        """Count the frames still to come before this one; None if it needs a restart."""
        for queued in self._groups:
            number = queued.first_number + place
            if number >= self._next_number and _give_same_frames(queued.group, group):
                return number - self._next_number
        if self._can_continue_with(group):
            return self._end_number + place - self._next_number
        return None

    def frames(
        self, group: Group, places: Sequence[int], next_group: Group | None, *, cache_skipped: bool
    ) -> Iterator[Frame]:
        """Stream the frames at a group's `places`, given which group will be wanted after it.

        With `cache_skipped`, the frames that must be decoded to get to the first are cached.
        """
        first_number = self._prepare_for(group, places[0])
        try:
            if cache_skipped:
                skipped = range(max(self._next_number - first_number, 0), places[0])
                for place in skipped[-frame_cache.capacity(self.codec) :]:
                    frame = self._decode_up_to(first_number + place, next_group)
                    frame_cache.put(group, place, frame)
            for place in places:
                yield self._decode_up_to(first_number + place, next_group)
        except (av.FFmpegError, _DamagedError):
            raise _damage_error(group) from None

    def jpeg_frame(self, group: Group) -> Frame:
        """Decode a JPEG. It depends on no other frame, so the decoder needs no restart."""
        self._drained = True
        try:
            (frame,) = self._context.decode(labelled_packet(group.packets[0], 0))
        except (av.FFmpegError, ValueError):
            raise _damage_error(group) from None
        if frame.is_corrupt:
            raise _damage_error(group)
        return self._at_first_size(frame, group)

    def _at_first_size(self, frame: av.VideoFrame, group: Group) -> VideoFrame:
        """Scale a frame to the size that its file starts with, if the camera has changed size."""
        width, height = self.codec.width, self.codec.height
        if (frame.width, frame.height) != (width, height):
            message = (
                f"{group.origin} changes size from {width}x{height} to "
                f"{frame.width}x{frame.height}. Those frames are scaled to the first size."
            )
            warnings.warn(message, XskyWarning, stacklevel=2)
            frame = frame.reformat(width, height, interpolation="AREA", threads=1)
        return VideoFrame(frame, self.codec)

    @property
    def _end_number(self) -> int:
        """The number after that of the last queued frame."""
        if not self._groups:
            return 0
        last = self._groups[-1]
        return last.first_number + len(last.group)

    def _can_continue_with(self, group: Group) -> bool:
        """Say whether this is an open group that depends on the one queued last."""
        if group.before is None or self._drained or not self._groups:
            return False
        return group.before == self._groups[-1].group

    def _prepare_for(self, group: Group, place: int) -> int:
        """Queue what is needed for a frame, and give the number of its group's first frame."""
        distance = self.distance_to(group, place)
        if distance is None:
            self._restart(group)
            return 0
        first_number = self._next_number + distance - place
        if first_number == self._end_number:
            self._enqueue(group)
        return first_number

    def _restart(self, group: Group) -> None:
        """Forget everything, and queue a group after the one that it depends on, if any."""
        self._context.flush_buffers()
        self._groups.clear()
        self._packets.clear()
        self._frames.clear()
        self._label_counts.clear()
        self._next_number = 0
        self._drained = False
        if group.before is not None:
            self._packets.extend((data, HIDDEN) for data in group.before.packets)
        self._enqueue(group)

    def _enqueue(self, group: Group) -> None:
        first_number = self._end_number
        self._groups.append(_QueuedGroup(group, first_number))
        for data, place in zip(group.packets, group.places, strict=True):
            if place == HIDDEN:
                label = HIDDEN
            elif group.counted:
                label = first_number
            else:
                label = first_number + place
            self._packets.append((data, label))

    def _decode_up_to(self, wanted_number: int, next_group: Group | None) -> VideoFrame:
        """Give the frame with this number. Damage on the way would spread to it, so is refused."""
        while self._next_number <= wanted_number:
            if not self._frames:
                self._feed(next_group)
                continue
            frame = self._frames.popleft()
            label = frame.pts
            if label is None or label == HIDDEN:
                continue
            if frame.is_corrupt:
                raise _DamagedError
            number = label
            if self._groups[-1].group.counted:
                number += self._label_counts[label]
                self._label_counts[label] += 1
            self._next_number = number + 1
            if number == wanted_number:
                return self._at_first_size(frame, self._groups[-1].group)
        raise _DamagedError  # the decoder skipped that frame

    def _feed(self, next_group: Group | None) -> None:
        """Take one step towards getting more frames out of FFmpeg."""
        if self._packets:
            data, label = self._packets.popleft()
            self._frames.extend(self._context.decode(labelled_packet(data, label)))
        elif next_group is not None and self._can_continue_with(next_group):
            self._enqueue(next_group)  # draining would lose the frames that it refers to
        elif not self._drained:
            self._drained = True
            self._frames.extend(self._context.decode(None))
        else:
            raise _DamagedError


def _give_same_frames(first: Group, second: Group) -> bool:
    return first is second or (first == second and first.before == second.before)
