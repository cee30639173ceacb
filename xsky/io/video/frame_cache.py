"""A cache of frames that were decoded only on the way to other frames.

Dask reads a long group in many small blocks, often from the last to the first. Without this
cache, each block would decode the group again from its keyframe.
"""

import threading
from collections import OrderedDict

from xsky.camera.source import Frame
from xsky.io.video.group import Codec, Group
from xsky.io.video.pictures import VideoFrame

#: Pixels in the whole cache. This is about 400 MB of ordinary video, or 200 frames of 1280x1024.
#: In Dask's order, that many wait at once in a group of 250, which is x264's default length.
_MAX_CACHED_PIXELS = 2**28

# The key is a group's fingerprint and a frame's place in it. The oldest frame is first.
_frames: OrderedDict[tuple[int, int], Frame] = OrderedDict()
_lock = threading.Lock()


def capacity(codec: Codec) -> int:
    """Count the frames of this size that fit in the cache."""
    return max(_MAX_CACHED_PIXELS // (codec.width * codec.height), 1)


def put(group: Group, place: int, frame: VideoFrame) -> None:
    """Cache a copy of a frame, and drop the oldest frames if the cache is then too full."""
    key = (group.fingerprint, place)
    copy = frame.detached()
    with _lock:
        _frames[key] = copy
        while len(_frames) > capacity(group.codec):
            _frames.popitem(last=False)


def take(group: Group, place: int) -> Frame | None:
    """Remove a frame from the cache and give it; None if it is not there."""
    if not _frames or len(group.packets) == 1:  # saves computing the fingerprint
        return None
    key = (group.fingerprint, place)
    with _lock:
        return _frames.pop(key, None)
