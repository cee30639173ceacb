"""Finding the one white level of a recording of deep pictures, from its pixels."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from xsky.camera.camera import Camera
from xsky.core.errors import FileError, XskyError, without_secrets
from xsky.io.video import sample_cache
from xsky.io.video.arrays import ARRAY_SUFFIXES, ArrayFile
from xsky.io.video.file import open_video
from xsky.io.video.levels import FoundLevel, white_level_for
from xsky.io.video.pictures import deep_pixels, is_deep
from xsky.io.video.sample_cache import Key
from xsky.parallel.cluster import current_client
from xsky.parallel.prefetch import prefetch

#: The whole range of 16 bits, which is the scale of a cube that does not record one.
FULL_RANGE = 65536.0
#: The containers that can hold 16-bit video.
_DEEP_VIDEO_SUFFIXES = (".ser", ".avi", ".mkv", ".mov", ".nut", ".y4m", ".cine")
#: The most values that are read. A longer recording is sampled evenly. This takes a few seconds.
_MAX_VALUES = 2**28
#: Files that are tried, to learn whether the recording is deep. The first may be unreadable.
_TRIAL_FILES = 3


def find_white_level(wanted_paths: Sequence[str], all_paths: Sequence[str]) -> float | None:
    """Give the lowest usual white level that clips no picture; None if the wanted ones have 8 bits.

    All the recording's files decide it, so that it is the same whichever of them are wanted.
    """
    first_picture = _first_deep_picture(wanted_paths)
    if first_picture is None:
        return None
    paths = sorted(all_paths)
    max_pictures = math.ceil(_MAX_VALUES / first_picture.size)
    sampled_paths = paths[:: math.ceil(len(paths) / max_pictures)]
    pictures_per_file = max_pictures // len(sampled_paths)
    # A cluster's workers would decode the frames themselves.
    paths_to_keep = set() if current_client() else set(wanted_paths)
    is_integer = first_picture.dtype.kind != "f"
    highest_level = np.iinfo(first_picture.dtype).max + 1 if is_integer else math.inf

    def level_of_sample(path: str) -> float:
        level = 0.0
        with suppress(FileError):  # the file is named when it is opened for its frames
            for key, picture in _deep_pictures(path, pictures_per_file):
                level = max(level, white_level_for(picture))
                if level >= highest_level:
                    break
                if key is not None and path in paths_to_keep:
                    sample_cache.put(key, picture, level)
        return level

    sample_cache.clear()
    white_level = white_level_for(first_picture)
    if white_level < highest_level:
        with closing(prefetch(level_of_sample, sampled_paths)) as levels:
            for level in levels:
                white_level = max(white_level, level)
                if white_level >= highest_level:
                    break
    return white_level or 1.0


def marked_level(white_level: float | None, camera: Camera | None) -> float | None:
    """Mark a white level as found by xsky, unless the camera states it."""
    is_stated = camera is not None and camera.white_level is not None
    return white_level if is_stated or white_level is None else FoundLevel(white_level)


def white_level_of_file(path: str) -> float:
    """Read all of a file's pictures for the level that they need; zero if it is not deep."""
    levels = (white_level_for(picture) for _, picture in _deep_pictures(path, sys.maxsize))
    return max(levels, default=0.0)


def brighter_error(path: str, needed: float, kept: float, holder: str) -> XskyError:
    """Make the error for pictures that would be clipped on the scale of earlier ones."""
    return XskyError(
        f"The new pictures, such as {without_secrets(path)}, need a white level of {needed:g}, but "
        f"the scale of {holder} ends at {kept:g}. They would be clipped, so none was added. Put "
        f"the camera's full range in the camera file (white_level = {needed:g} or more). Then make "
        f"{holder} again from all the files, or start another."
    )


def _first_deep_picture(paths: Sequence[str]) -> NDArray[Any] | None:
    for path in paths[:_TRIAL_FILES]:
        with suppress(FileError):
            for _, picture in _deep_pictures(path, 1):
                return picture
            if not path.lower().endswith(ARRAY_SUFFIXES):  # an 8-bit video settles it
                return None
    return None


def _deep_pictures(path: str, max_count: int) -> Iterator[tuple[Key | None, NDArray[Any]]]:
    """Stream up to `max_count` of a deep file's pictures. Those of a video have no key."""
    if path.lower().endswith(ARRAY_SUFFIXES):
        file = ArrayFile.open(path)
        if file is not None and file.is_deep:
            positions = np.arange(0, file.count, math.ceil(file.count / max_count))
            keys = [Key(path, file.stamp, position) for position in positions.tolist()]
            yield from zip(keys, file.arrays(positions), strict=True)
        return
    if not path.lower().endswith(_DEEP_VIDEO_SUFFIXES):
        return
    with open_video(path) as stream:
        assert isinstance(stream.container, av.container.InputContainer)
        if not is_deep(stream.codec_context.pix_fmt):
            return
        for frame in islice(stream.container.decode(stream), max_count):
            yield None, deep_pixels(frame)
