"""Reading groups of packets from a video file that has been indexed."""

import dataclasses
from collections import deque
from collections.abc import Generator, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

import av
import numpy as np
from av.stream import Disposition
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.types import Positions
from xsky.io.paths import is_local, open_binary, reading, size_and_stamp
from xsky.io.video.group import HIDDEN, Codec, Group, Pick
from xsky.io.video.keyframes import is_closed

Packet: TypeAlias = "av.Packet[av.VideoStream]"

#: What gives the order in which frames are shown: the order of their packets, their timestamps,
#: or only counting them as they leave the decoder.
DisplayOrder = Literal["packets", "timestamps", "counted"]

#: The byte offset of a packet that cannot be recognised by its offset.
NO_OFFSET = -1

#: A row of the seek table, which describes one keyframe.
SEEK_ENTRY = np.dtype(
    [
        ("packet", "i8"),  # its packet's number in the file
        ("frame", "i8"),  # the position of its group's first frame
        ("timestamp", "i8"),  # what to ask FFmpeg to seek to
        ("offset", "i8"),  # its packet's byte offset, or NO_OFFSET
        ("closed", "?"),  # whether its group can be decoded by itself
    ]
)

#: FFmpeg's formats that are not plain video. Playlists could make it open any file or address that
#: they name, and it would draw any text as a picture.
_REFUSED_FORMATS = {
    *("concat", "hls", "dash", "webm_dash_manifest", "imf", "vobsub", "mlv", "image2"),
    *("sdp", "sap", "rtp", "rtsp", "lavfi", "avisynth", "vapoursynth"),
    *("tty", "bin", "xbin", "adf", "idf", "svg_pipe"),
}
_CONTAINER_OPTIONS = {
    "format_whitelist": ",".join(sorted(av.formats_available - _REFUSED_FORMATS)),
    "protocol_whitelist": "file",
}
# Recorders write titles in GBK and the like, which PyAV refused by default before version 19.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_PLAYLIST_HEADERS = (b"#EXTM3U", b"ffconcat", b"v=0")
_PLAYLIST_HEADER_BYTES = 8
#: A gap of up to this many frames is read through, because a seek opens the file again.
#: A rule of thumb; it changes only speed.
_MAX_GAP_WITHOUT_SEEK = 64


@contextmanager
def open_video(path: str, *, probe: bool = True) -> Iterator[av.VideoStream]:
    """Open a file's video stream, turning FFmpeg's errors into ones that name the file.

    Without `probe`, FFmpeg does not decode the first frames to learn their size and format.
    """
    remedy = "Copy it from the recorder again, or leave it out."
    try:
        with ExitStack() as stack:
            file = path if is_local(path) else stack.enter_context(open_binary(path))
            container = av.open(
                file,
                "r",
                options={} if probe else {"skip_frame": "all"},
                container_options=dict(_CONTAINER_OPTIONS),
                **_ANY_METADATA,
            )
            stream = stack.enter_context(container).streams.best("video")
            is_cover_art = stream is not None and stream.disposition & Disposition.attached_pic
            if not isinstance(stream, av.VideoStream) or is_cover_art:
                if container.streams.audio:
                    raise FileError(path, "it holds no video, only sound", "Leave it out.")
                raise FileError(path, "it holds no video", remedy)
            if stream.codec_context is None:
                cause = "FFmpeg has no decoder for its video, which may be encrypted"
                raise FileError(path, cause, "Export it from the recorder as MP4.")
            yield stream
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        with reading(path):  # turns the error into the usual message about access to a file
            raise
    except (av.FFmpegError, OSError):
        with open_binary(path) as content, reading(path):
            is_playlist = content.read(_PLAYLIST_HEADER_BYTES).startswith(_PLAYLIST_HEADERS)
        if is_playlist:
            cause = "it is a playlist and not a video, and playlists are not followed"
            raise FileError(path, cause, "Give the files that it lists.") from None
        raise FileError(path, "it is truncated, damaged or not a video", remedy) from None


def demux(stream: av.VideoStream) -> Iterator[Packet]:
    """Stream the packets that are not empty."""
    assert isinstance(stream.container, av.container.InputContainer)
    last_pts = None
    try:
        for packet in stream.container.demux(stream):
            if packet.size:
                last_pts = packet.pts
                yield packet
    except av.InvalidDataError:
        # Some cameras put a table after the last frame, which FFmpeg fails to read as a packet.
        if last_pts is None or stream.start_time is None or not stream.duration:
            raise
        if last_pts < stream.start_time + stream.duration:
            raise


class _RecentGroup(NamedTuple):
    """A group of which only some frames were wanted, and the position of its first frame."""

    file_key: Hashable
    start: int
    group: Group


# Dask reads a long group in many blocks. With these, each block need not read the file again.
_recent_groups: deque[_RecentGroup] = deque(maxlen=CPU_COUNT)


@dataclass(frozen=True, eq=False)
class VideoFile:
    """The index of a video: enough to find any frame again, and small enough to send to workers.

    Parameters
    ----------
    path, stamp
        The file, and what tells it from a later version of itself.
    codec
        How to decode it.
    count, packet_count
        The number of its frames, and of its packets.
    seek_table
        Rows of `SEEK_ENTRY`. The first is for the first keyframe, which counts as closed.
    hidden
        The numbers of packets that show no frame: cut by an edit list, or undecodable at the start.
    order
        What gives the order in which frames are shown.
    max_packets_per_frame
        The most packets that may have to be decoded to get one frame.
    """

    path: str
    stamp: str
    codec: Codec
    count: int
    packet_count: int
    seek_table: NDArray[np.void]
    hidden: frozenset[int]
    order: DisplayOrder
    max_packets_per_frame: int

    def next_keyframe(self, position: int) -> int:
        """Give the first frame from `position` on at which decoding starts cheaply."""
        if self.max_packets_per_frame <= 1:  # every frame is a keyframe
            return position
        keyframes = self.seek_table["frame"]
        row = np.searchsorted(keyframes, position)
        keyframe = int(keyframes[row]) if row < len(keyframes) else self.count
        return keyframe if keyframe - position <= self.max_packets_per_frame else position

    def picks(self, positions: Positions) -> Iterator[Pick]:
        """Stream the groups that hold the frames at ascending `positions`."""
        _, stamp = size_and_stamp(self.path)
        if stamp != self.stamp:
            raise FileError(self.path, "it has changed since it was opened", "Open it again.")

        for recent in _recent_groups.copy():  # other threads may add to it
            places = positions - recent.start
            is_within = places[0] >= 0 and places[-1] < len(recent.group)
            if is_within and recent.file_key == self._key:
                yield Pick(recent.group, places.tolist())
                return

        # For each frame, the row of the seek table from which it can be decoded.
        rows = np.searchsorted(self.seek_table["frame"], positions, side="right") - 1
        is_open = ~self.seek_table["closed"][rows]
        rows[is_open] -= 1  # an open group needs the one before it

        gaps = self.seek_table["frame"][rows[1:]] - positions[:-1]
        seeks = np.flatnonzero(gaps > _MAX_GAP_WITHOUT_SEEK) + 1
        for wanted, row in zip(np.split(positions, seeks), rows[[0, *seeks]], strict=True):
            yield from self._picks_from(row, wanted.tolist())

    @property
    def _key(self) -> Hashable:
        """What decides its groups."""
        return self.path, self.stamp, self.codec, self.packet_count

    def _picks_from(self, row: int, wanted: list[int]) -> Iterator[Pick]:
        """Seek once, to a row of the seek table, and read on until all wanted frames are found."""
        group_start = int(self.seek_table["frame"][row])
        found_count = 0
        with closing(self._groups(row)) as groups:
            for group in groups:
                group_end = group_start + len(group)
                places = []
                while found_count < len(wanted) and wanted[found_count] < group_end:
                    places.append(wanted[found_count] - group_start)
                    found_count += 1
                if 0 < len(places) < len(group):
                    _recent_groups.append(_RecentGroup(self._key, group_start, group))
                if places:
                    yield Pick(group, places)
                if found_count == len(wanted):
                    return
                group_start = group_end
        raise FileError(self.path, "it ends sooner than when it was opened", "Open it again.")

    def _groups(self, row: int) -> Generator[Group]:
        """Stream every group from a row of the seek table onwards."""
        packet_number = int(self.seek_table["packet"][row])
        indexed_packets = islice(self._packets(row), self.packet_count - packet_number)
        previous = None
        for packets in _split_at_keyframes(indexed_packets):
            group = self._group(packets, packet_number)
            if previous is None or is_closed(self.codec, group.packets[0]):
                yield group
            else:
                yield dataclasses.replace(group, before=previous)
            packet_number += len(packets)
            previous = group

    def _group(self, packets: list[Packet], first_number: int) -> Group:
        """Make a group of packets, the first of which has that number in the file."""
        shown = [index for index in range(len(packets)) if first_number + index not in self.hidden]
        if self.order == "timestamps":
            shown.sort(key=lambda index: packets[index].pts or 0)
        places = [HIDDEN] * len(packets)
        for place, index in enumerate(shown):
            places[index] = place
        data = [bytes(packet) for packet in packets]
        return Group(self.codec, data, places, counted=self.order == "counted", origin=self.path)

    def _packets(self, row: int) -> Iterator[Packet]:
        """Stream packets from a row of the seek table onwards.

        A seek may land early or late, so the keyframe is recognised by its offset in the file.
        If the seek went past it, this tries the row before, and then counts packets from the start.
        """
        target = self.seek_table[row]
        worth_seeking = row > 1 and target["offset"] >= 0
        rows_to_try = (row, row - 1) if worth_seeking else ()
        for seek_row in rows_to_try:
            with open_video(self.path, probe=False) as stream:
                assert isinstance(stream.container, av.container.InputContainer)
                timestamp = int(self.seek_table["timestamp"][seek_row])
                try:
                    stream.container.seek(timestamp, stream=stream)
                except av.FFmpegError:
                    break
                packets = demux(stream)
                keyframe = _skip_to_keyframe(packets, int(target["offset"]))
                if keyframe is not None:
                    yield keyframe
                    yield from packets
                    return
        with open_video(self.path, probe=False) as stream:
            yield from islice(demux(stream), int(target["packet"]), None)


def _split_at_keyframes(packets: Iterator[Packet]) -> Iterator[list[Packet]]:
    """Give the packets in lists, starting a new list at each keyframe."""
    group: list[Packet] = []
    for packet in packets:
        if group and packet.is_keyframe:
            yield group
            group = []
        group.append(packet)
    if group:
        yield group


def _skip_to_keyframe(packets: Iterator[Packet], offset: int) -> "Packet | None":
    """Read up to the keyframe at a byte offset, and give it; None if it is not among `packets`."""
    for packet in packets:
        if (packet.pos or 0) >= offset:
            return packet if packet.pos == offset and packet.is_keyframe else None
    return None
