"""Frames that were decoded only on the way to others, kept for the reader that wants them next.

Dask reads a long group in many small blocks, often from the last to the first. Without these,
each block would decode the whole group up to itself again.
"""

import threading
from collections import OrderedDict

import av

from xsky.io.video.group import Group

#: About 200 MB of ordinary video: 100 frames of 1280x1024.
_MOST_PIXELS = 2**27

_frames: OrderedDict[tuple[int, int], av.VideoFrame] = OrderedDict()
_lock = threading.Lock()


def keep(group: Group, place: int, frame: av.VideoFrame) -> None:
    """Keep a frame, letting the oldest go."""
    key = group.fingerprint, place
    with _lock:
        _frames[key] = frame
        while len(_frames) * frame.width * frame.height > _MOST_PIXELS:
            _frames.popitem(last=False)


def take(group: Group, place: int) -> av.VideoFrame | None:
    """Hand over a frame, if it is here."""
    if not _frames or len(group.packets) == 1:
        return None
    key = group.fingerprint, place
    with _lock:
        return _frames.pop(key, None)
