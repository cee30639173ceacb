"""Indexing a video in one pass over its packets, because the counts in headers are often wrong."""

import dataclasses
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.types import Nanoseconds
from xsky.io.paths import size_and_stamp
from xsky.io.video.decode import labelled_packet
from xsky.io.video.file import (
    NO_OFFSET,
    SEEK_ENTRY,
    DisplayOrder,
    Packet,
    VideoFile,
    demux,
    open_video,
)
from xsky.io.video.group import Codec, check_frame_size
from xsky.io.video.keyframes import is_closed
from xsky.io.video.pictures import is_deep
from xsky.io.video.timing import mend_timestamps
from xsky.io.video.truncation import is_truncated

_NO_TIMESTAMP = np.iinfo(np.int64).min
#: What is noted about each packet.
_PACKET_ROW = np.dtype(
    [
        ("pts", "i8"),  # when its frame is shown, in the stream's time base
        ("dts", "i8"),  # when it is decoded
        ("offset", "i8"),  # in bytes
        ("keyframe", "?"),
        ("closed", "?"),  # whether it starts a group that can be decoded by itself
        ("cut", "?"),  # whether an edit list hides its frame
        ("corrupt", "?"),  # whether FFmpeg thinks that some of its data was lost
    ]
)
#: Formats in which FFmpeg guesses ``pts``. AVI only counts packets; MPEG-PS stamps only some.
_FORMATS_WITHOUT_PTS = ("avi", "mpeg")
#: What stands for the name of any stream without a container. Such a stream has no timestamps,
#: and cannot be sought.
_RAW = "raw"
_RAW_FORMATS = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "mpjpeg")
#: Formats for which the frame rate stated in the codec's header may stand in for timestamps.
_FORMATS_TIMED_BY_RATE = ("mpeg", _RAW)
#: Where transport streams were joined, FFmpeg marks one of this many last packets as corrupt.
_PACKETS_AT_A_JOIN = 2

#: The seek table has at most one row for this many packets, so that it stays small when every
#: frame is a keyframe. A rule of thumb.
_PACKETS_PER_SEEK_ENTRY = 16
#: The longest video, in microseconds. This is 32 years, so anything longer has broken timestamps.
_MAX_DURATION = 1e15
#: Packets kept for a trial decoding: more than a decoder may hold back before its first frame.
_HEAD_PACKETS = 48


class IndexedVideo(NamedTuple):
    """A video's index, and each frame's time since the first."""

    file: VideoFile
    elapsed: Nanoseconds


class _PacketList(NamedTuple):
    #: A `_PACKET_ROW` for every packet.
    table: NDArray[np.void]
    #: The first few packets themselves, from the first keyframe on.
    head: list[Packet]


class _TrialDecoding(NamedTuple):
    #: The codec, with the frames' true size and their rotation.
    codec: Codec
    #: How many packets right after the first keyframe give no frame.
    lost_packets: int


def index_video(
    path: str, frame_rate: float | None = None, white_level: float | None = None
) -> IndexedVideo:
    """Index a video. `frame_rate` replaces its own timing, and `white_level` scales 16 bits."""
    size, stamp = size_and_stamp(path)
    with open_video(path) as stream:
        container = _container_of(stream)
        codec = _codec_of(stream)
        if white_level and is_deep(codec.pix_fmt):
            codec = dataclasses.replace(codec, white_level=white_level)
        check_frame_size(path, codec.width, codec.height)
        packets, head = _list_packets(stream, codec)
        if not len(packets) or is_truncated(stream, path, size=size, packet_count=len(packets)):
            cause = f"it is truncated after {len(packets)} frames, or still being written"
            remedy = "Copy it again, or save what is there: ffmpeg -i FILE -c copy NEW."
            raise FileError(path, cause, remedy)
        if not head:
            cause = "it has no keyframe at which decoding could start"
            raise FileError(path, cause, "Re-encode it with ffmpeg, or leave it out.")
        if _has_lost_data(packets):
            cause = "it is truncated, or has lost data part of the way through"
            raise FileError(path, cause, "Copy it again, or re-encode it with ffmpeg.")
        first_keyframe = int(packets["keyframe"].argmax())
        starts_closed = packets["closed"][first_keyframe]
        codec, lost_packets = _try_decoding(stream, head[:1] if starts_closed else head, codec)
        time_base = _fraction(stream.time_base) or Fraction(1)
        stated_rate = _fraction(stream.codec_context.framerate)

    shown = ~packets["cut"]
    shown[:first_keyframe] = False
    shown[first_keyframe + 1 : first_keyframe + 1 + lost_packets] = False
    frames = packets[shown]
    if not len(frames):
        raise FileError(path, "it shows no frames", "Leave it out.")

    elapsed = _elapsed_times(path, frames, container, time_base, frame_rate, stated_rate)
    seek_table = _seek_table(packets, shown)
    if container == _RAW:
        seek_table["offset"] = NO_OFFSET
    file = VideoFile(
        path=path,
        stamp=stamp,
        codec=codec,
        count=len(frames),
        packet_count=len(packets),
        seek_table=seek_table,
        hidden=frozenset(np.flatnonzero(~shown).tolist()),
        order=_display_order(frames, container, codec),
        max_packets_per_frame=_max_packets_per_frame(packets),
    )
    return IndexedVideo(file, elapsed)


def _container_of(stream: av.VideoStream) -> str:
    """Give FFmpeg's name for the file's format, or `_RAW`."""
    container = stream.container.format
    has_no_timestamps = av.format.Flags.no_timestamps in av.format.Flags(container.flags)
    is_raw = container.name in _RAW_FORMATS or container.name.endswith("_pipe")
    return _RAW if is_raw or has_no_timestamps else container.name


def _codec_of(stream: av.VideoStream) -> Codec:
    context = stream.codec_context
    try:
        tag = context.codec_tag if context.codec_tag.isprintable() else ""
    except UnicodeDecodeError:
        tag = ""
    return Codec(
        name=context.name,
        width=context.width,
        height=context.height,
        extradata=context.extradata or b"",
        tag=tag,
        pix_fmt=context.pix_fmt,
        bits=context.bits_per_coded_sample,
        colorspace=int(context.colorspace),
        color_range=int(context.color_range),
        reorder_depth=context.reorder_depth,
    )


def _list_packets(stream: av.VideoStream, codec: Codec) -> _PacketList:
    """Read every packet of the stream, without decoding any."""
    rows = []
    head: list[Packet] = []
    for packet in demux(stream):
        is_keyframe = packet.is_keyframe
        if len(head) < _HEAD_PACKETS and (is_keyframe or head):
            head.append(packet)
        pts = _NO_TIMESTAMP if packet.pts is None else packet.pts
        dts = _NO_TIMESTAMP if packet.dts is None else packet.dts
        offset = NO_OFFSET if packet.pos is None else packet.pos
        closed = is_keyframe and is_closed(codec, memoryview(packet))
        rows.append((pts, dts, offset, is_keyframe, closed, packet.is_discard, packet.is_corrupt))
    return _PacketList(np.array(rows, _PACKET_ROW), head)


def _has_lost_data(packets: NDArray[np.void]) -> bool:
    """Say whether data was lost. Where the clock restarts, the mark only shows a join of files."""
    restarts = packets["closed"][1:] & (packets["dts"][1:] < packets["dts"][:-1])
    for number in np.flatnonzero(packets["corrupt"]):
        if not restarts[number : number + _PACKETS_AT_A_JOIN].any():
            return True
    return False


def _try_decoding(stream: av.VideoStream, head: list[Packet], codec: Codec) -> _TrialDecoding:
    """Decode the first packets, to learn the frames' size and rotation and how many are lost.

    A recording that begins with an open group lacks the frames that its first few packets refer
    to, so those packets give no frame.
    """
    context = stream.codec_context
    context.thread_count = 1
    frames = []
    for number, packet in enumerate(head):
        frames.extend(context.decode(labelled_packet(bytes(packet), number)))
    frames.extend(context.decode(None))
    if not frames:
        raise av.InvalidDataError(0, "no frame")

    first = frames[0]
    later_numbers = [frame.pts for frame in frames[1:] if frame.pts]
    # If the keyframe does not come out first, the decoder shows the frames before it after all.
    lost_packets = min(later_numbers) - 1 if first.pts == 0 and later_numbers else 0
    codec = dataclasses.replace(codec, width=first.width, height=first.height)
    return _TrialDecoding(_with_rotation(codec, first), lost_packets)


def _fraction(ratio: Any) -> Fraction:
    """Convert one of PyAV's ratios, whose type depends on its version. An unknown one is zero."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def _with_rotation(codec: Codec, frame: av.VideoFrame) -> Codec:
    """Add the turning and mirroring that the frame's display matrix asks for, if it has one."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return codec
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
    (a, b), (c, d) = matrix[:2, :2].tolist()  # the part that turns and mirrors
    determinant = a * d - b * c
    mirrored = determinant < 0
    angle = np.arctan2(-b, -a if mirrored else a)
    turns = round(angle / (np.pi / 2)) % 4
    return dataclasses.replace(codec, turns=turns, mirrored=mirrored)


def _has_pts(frames: NDArray[np.void], container: str) -> bool:
    """Say whether the container gives each frame a display time."""
    is_stamped = container not in (*_FORMATS_WITHOUT_PTS, _RAW)
    return is_stamped and bool(frames["pts"].min() > _NO_TIMESTAMP)


def _pts_in_display_order(frames: NDArray[np.void]) -> NDArray[np.int64]:
    """Sort the timestamps within each group. The groups are shown one after another."""
    group_numbers = np.cumsum(frames["keyframe"])
    return np.asarray(frames["pts"][np.lexsort((frames["pts"], group_numbers))])


def _display_order(frames: NDArray[np.void], container: str, codec: Codec) -> DisplayOrder:
    if _has_pts(frames, container):
        within_group = ~frames["keyframe"][1:]
        is_reordered = (np.diff(frames["pts"])[within_group] < 0).any()
        are_distinct = (np.diff(_pts_in_display_order(frames))[within_group] > 0).all()
        if is_reordered and are_distinct:
            return "timestamps"
    return "counted" if codec.reorder_depth else "packets"


def _elapsed_times(
    path: str,
    frames: NDArray[np.void],
    container: str,
    time_base: Fraction,
    given_rate: float | None,
    stated_rate: Fraction,
) -> Nanoseconds:
    """Give each frame's time since the first, from its timestamp or else from a frame rate."""
    timestamps = None
    if given_rate is None and container != _RAW:
        if _has_pts(frames, container):
            timestamps = mend_timestamps(_pts_in_display_order(frames), frames["keyframe"])
        if timestamps is None and frames["dts"].min() > _NO_TIMESTAMP:
            timestamps = mend_timestamps(frames["dts"], frames["keyframe"])
    rate = given_rate or (stated_rate if container in _FORMATS_TIMED_BY_RATE else None)
    if timestamps is None and rate:
        timestamps = np.arange(len(frames), dtype=float)
        time_base = 1 / Fraction(rate).limit_denominator(10**6)
    if timestamps is None:
        cause = "its frames have no timestamps, or mostly repeat them"
        raise FileError(path, cause, "Give frame_rate=, in frames per second.")

    # Times are rounded to microseconds, because cftime reads nothing finer.
    microseconds = np.rint(timestamps * float(time_base * 10**6))
    if not (np.diff(microseconds) > 0).all() or microseconds[-1] > _MAX_DURATION:
        cause = "its frames are under a microsecond apart, or span decades"
        raise FileError(path, cause, "Give their true frame_rate=, in frames per second.")
    elapsed: Nanoseconds = microseconds.astype(np.int64) * 1000
    return elapsed


def _seek_table(packets: NDArray[np.void], shown: NDArray[np.bool_]) -> NDArray[np.void]:
    """Make the rows of `SEEK_ENTRY`, given which packets show a frame."""
    # Only an offset that no other packet shares can identify a keyframe after a seek.
    _, inverse, counts = np.unique(packets["offset"], return_inverse=True, return_counts=True)
    offsets = np.where(counts[inverse] == 1, packets["offset"], NO_OFFSET)

    # Cut the packets into equal stretches, and keep the first keyframe of each.
    keyframes = np.flatnonzero(packets["keyframe"])
    stretches = (keyframes - keyframes[0]) // _PACKETS_PER_SEEK_ENTRY
    _, first_in_stretch = np.unique(stretches, return_index=True)
    keyframes = keyframes[first_in_stretch]

    frames_before: NDArray[np.int64] = np.cumsum(shown) - shown
    table = np.empty(len(keyframes), SEEK_ENTRY)
    table["packet"] = keyframes
    table["frame"] = frames_before[keyframes]
    table["timestamp"] = packets["pts"][keyframes]
    table["offset"] = offsets[keyframes]
    table["closed"] = packets["closed"][keyframes]
    table["closed"][0] = True
    return table


def _max_packets_per_frame(packets: NDArray[np.void]) -> int:
    """Count the most packets to decode for one frame: its group, and the one before if open."""
    keyframes = np.flatnonzero(packets["keyframe"])
    lengths = np.diff(keyframes, append=len(packets))
    lengths[1:] += np.where(packets["closed"][keyframes[1:]], 0, lengths[:-1])
    return int(lengths.max())
