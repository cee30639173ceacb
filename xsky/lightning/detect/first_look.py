"""A quick first look, which finds the frames that need no exact decoding.

The luma of MJPEG can be decoded alone, much faster than its colour, and gives almost the same
tiles. A frame is a "suspect" if it has even part of the new light that would begin a pulse. Only
the suspects and the frames around them are then screened exactly, so no flash ever rests on the
first look's pixels. Every frame that the first look did not see is a suspect too.

recipes/lightning_first_look.py measures how near the two kinds of tiles are. It also shows why
H.264 gets no first look.
"""

import math
from itertools import islice, pairwise

import dask
import numpy as np
import xarray as xr

from xsky.camera.source import FrameSource, trace
from xsky.core.types import Nanoseconds, Positions
from xsky.lightning.detect.breaks import SECOND, Flags
from xsky.lightning.detect.measure import (
    FRAMES_AFTER,
    FRAMES_BEFORE,
    Measures,
    beats_own_motion,
    measure_frames,
)
from xsky.lightning.detect.pulses import MAX_PULSE_FRAMES
from xsky.lightning.detect.screen import BLOCK_FRAMES, UNMEASURED_AT_START, SlidingWindow
from xsky.lightning.detect.tiles import GLOW, LINE, Tiler
from xsky.lightning.detect.view import View
from xsky.parallel.cluster import compute, parallelism
from xsky.parallel.nodes import shared_node
from xsky.parallel.threads import one_thread

#: The share of a pulse's least new light that makes a frame a suspect.
SUSPECT_SHARE = 0.6

# The frames that one task looks at. These limits are rules of thumb, which change only speed.
_MIN_PART_FRAMES = 500  # with fewer, the overlap between parts costs more than the look saves
_MAX_PART_FRAMES = 3000

# From a pulse's onset to the frame after it. A rolling shutter may add one frame to a pulse.
_PULSE_REACH = MAX_PULSE_FRAMES + 2


def take_first_look(
    image: xr.DataArray, times: Nanoseconds, after_break: Flags, view: View, gap: float
) -> Flags:
    """Mark the frames that must be screened exactly. Without a shortcut, that is all of them."""
    everything = np.ones(len(times), bool)
    traced = trace(image.data) if len(times) >= _MIN_PART_FRAMES else None
    if traced is None or not (np.diff(traced.positions) > 0).all():
        return everything
    has_shortcut = len(list(traced.source.read_luma(traced.positions[:1]))) > 0
    if not has_shortcut:
        return everything

    source = shared_node(traced.source)
    shared_view = dask.delayed(view, traverse=False)
    parts = list(pairwise(_part_edges(len(times))))
    tasks = []
    for start, stop in parts:
        first = max(start - FRAMES_BEFORE, 0)
        read = slice(first, stop + FRAMES_AFTER)
        judged = slice(start - first, stop - first)
        task = dask.delayed(_count_quiet_frames)(
            source, traced.positions[read], after_break[read], judged, shared_view
        )
        tasks.append(task)
    is_suspect = everything
    for (start, _), quiet_count in zip(parts, compute(*tasks), strict=True):
        is_suspect[start : start + quiet_count] = False
    return _with_context(is_suspect, times, gap)


def suspects(measures: Measures) -> Flags:
    """Mark the frames that have nearly enough new light to begin a pulse."""
    has_glow = beats_own_motion(GLOW, measures, SUSPECT_SHARE)
    has_line = beats_own_motion(LINE, measures, SUSPECT_SHARE)
    return has_glow | has_line


def is_beside_cut(position: int, is_needed: Flags) -> bool:
    """Say whether a frame's measures depend on frames that were left out.

    Such a frame is no suspect, so a pulse that seems to begin in it is made by the cut.
    """
    start = max(position - UNMEASURED_AT_START, 0)
    return not is_needed[start : position + FRAMES_AFTER + 1].all()


def _part_edges(frame_count: int) -> list[int]:
    """Cut the frames into equal parts, so that each thread gets as many, if there are enough."""
    threads = parallelism()
    parts_per_thread = math.ceil(frame_count / (_MAX_PART_FRAMES * threads))
    part_count = min(threads * parts_per_thread, frame_count // _MIN_PART_FRAMES)
    return [number * frame_count // part_count for number in range(part_count + 1)]


@one_thread()
def _count_quiet_frames(
    source: FrameSource, positions: Positions, after_break: Flags, judged: slice, view: View
) -> int:
    """Count the `judged` frames that come before the first suspect. The others are only context.

    It stops there, because in a storm the rest would have to be decoded twice.
    """
    tiler = Tiler(view)
    measurer = SlidingWindow(measure_frames, FRAMES_BEFORE, FRAMES_AFTER)
    lumas = source.read_luma(positions)
    is_quiet = np.zeros(len(positions), bool)
    measured_count = 0
    # The first block is short, so that a storm wastes little.
    block_ends = [*range(BLOCK_FRAMES // 2, len(positions), BLOCK_FRAMES), len(positions)]
    for start, stop in pairwise([0, *block_ends]):
        breaks = after_break[start:stop]
        tiles = np.empty((len(breaks), *tiler.shape), np.int16)
        read_count = 0
        for luma in islice(lumas, len(tiles)):
            tiler.tile_luma(luma, out=tiles[read_count])
            read_count += 1
        if read_count < len(tiles):  # a frame has no shortcut
            break
        measurer.add(tiles, breaks)
        measures = measurer.take(ended=stop == len(positions))
        is_quiet[measured_count : measured_count + len(measures)] = ~suspects(measures)
        measured_count += len(measures)
        if not is_quiet[judged.start : measured_count].all():
            break
    return int(np.logical_and.accumulate(is_quiet[judged]).sum())


def _with_context(is_suspect: Flags, times: Nanoseconds, gap: float) -> Flags:
    """Add the frames on which a flash that begins at a suspect could depend.

    Those are its pulse, the `gap` in which another pulse would join it, and the frames that their
    measures need. So a false pulse beside a cut is always too far away to join a flash.
    """
    # Each stretch of suspects begins at one change of the flag, and ends before the next.
    changes = np.flatnonzero(np.diff(is_suspect, prepend=False, append=False))
    elapsed = np.diff(times, prepend=times[0]).clip(min=0).cumsum()  # it never goes back
    gap_time = math.ceil(gap * SECOND)
    is_needed = np.zeros(len(times), bool)
    for first, stop in changes.reshape(-1, 2):
        earliest_joining = elapsed.searchsorted(elapsed[first] - gap_time) - _PULSE_REACH
        pulse_end = min(stop + _PULSE_REACH, len(times) - 1)
        latest_joining = elapsed.searchsorted(elapsed[pulse_end] + gap_time, side="right")
        start = max(earliest_joining - UNMEASURED_AT_START, 0)
        is_needed[start : latest_joining + FRAMES_AFTER + 1] = True
    return is_needed
