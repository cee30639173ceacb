"""Grouping pulses into flashes, and choosing the frames that show each flash best.

A pulse is one brightening. Its "onset" is the frame in which it begins. A flash is one or more
pulses that follow each other closely. Unless a comment says otherwise, the thresholds were chosen
by trial on the real clips of docs/accuracy/lightning.md.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Indices
from xsky.lightning.detect.breaks import SECOND
from xsky.lightning.detect.light_curve import LightCurve, describe_light_curve
from xsky.lightning.detect.measure import MEASURES
from xsky.lightning.detect.parts import split_by_bearing
from xsky.lightning.detect.score import SCORES
from xsky.lightning.detect.tiles import GLOW, LEVEL, LINE

_MAX_PULSE_DURATION = 3 * SECOND  # three times a long flash, to allow for slow-motion video
# Frames this far apart are stills. Most flashes are over sooner, so stills cannot show how light
# came and went. Pictures with no clock are put exactly this far apart.
_STILL_INTERVAL = SECOND
_DAZZLING_GLOW = 80 * LEVEL  # a glow this bright may hide its channel
_MIN_GLOW_OVER_DRIFT = 2  # times the transient light that remains after the flash
_MUCH_WIDER = 2  # times the area of the brightest pulse

#: What is known of a frame once it is scored. ``after_break`` marks one with no frame just before.
#: ``interval`` is the time since the frame before.
SCORED_FRAME = np.dtype(
    [
        ("time", np.int64),
        ("interval", np.int64),
        ("after_break", bool),
        ("measures", MEASURES),
        ("scores", SCORES),
    ]
)
#: An array of SCORED_FRAME, for consecutive frames.
ScoredFrames = NDArray[np.void]


class FrameSet(NamedTuple):
    """The positions of the frames that are needed to inspect one lit frame."""

    lit: int
    #: A frame just outside the lit frame's pulse, to be subtracted from it.
    unlit: int
    #: The lit frame's neighbours, for a composite. The lit frame replaces one that is missing.
    before: int
    after: int
    #: Whether the frames are stills, and not video.
    is_still: bool = False
    #: The sectors of bearing to look in, if another flash lights the others.
    sectors: tuple[int, ...] = ()

    def shifted(self, offset: int) -> "FrameSet":
        """Add `offset` to every position."""
        return self._replace(
            lit=int(self.lit + offset),
            unlit=int(self.unlit + offset),
            before=int(self.before + offset),
            after=int(self.after + offset),
        )


#: The frame sets of one flash.
FrameSets = tuple[FrameSet, ...]


@dataclass(frozen=True)
class Flash:
    """Pulses that follow each other closely. It is only a candidate until it has been inspected."""

    #: The positions of the first and last lit frames.
    first: int
    last: int
    score: float
    #: Whether only thin lines passed the screen. If so, it is kept only if a channel is found.
    only_lines: bool
    #: The frames that best show a channel, the widest light and a glow, as far as those differ.
    frame_sets: FrameSets
    light_curve: LightCurve

    def shifted(self, offset: int) -> "Flash":
        """Add `offset` to every position."""
        frame_sets = tuple(frame_set.shifted(offset) for frame_set in self.frame_sets)
        return replace(
            self, first=self.first + offset, last=self.last + offset, frame_sets=frame_sets
        )


def group_pulses(
    frames: ScoredFrames, start: int, gap: float, *, ended: bool, is_fisheye: bool
) -> tuple[list[Flash], int]:
    """Find the flashes in scored frames.

    Parameters
    ----------
    frames
        Consecutive frames.
    start
        The position of the first of them.
    gap
        The most seconds from one pulse's last frame to the next one's first, within a flash.
    ended
        Whether the recording ends with these frames. If not, a flash that later frames could
        lengthen is left for the next call.
    is_fisheye
        Whether the sectors of bearing make a full circle.

    Returns
    -------
    flashes
        The flashes that are complete.
    next_start
        The position from which the next call needs the frames.
    """
    onsets = _find_onsets(frames)
    if len(onsets) == 0:
        return [], start + len(frames)
    ends = np.maximum.accumulate(_last_lit_frames(frames, onsets))

    times = frames["time"]
    breaks_so_far = np.cumsum(frames["after_break"])

    def are_apart(earlier: Any, later: Any) -> Any:
        """Say whether frames are too far apart to be in one flash, for one pair or for arrays."""
        # Consecutive frames belong together even if `gap` is 0, unless they are slow stills.
        max_seconds = np.where(later == earlier + 1, max(gap, 1), gap)
        is_too_late = times[later] - times[earlier] > max_seconds * SECOND
        return is_too_late | (breaks_so_far[later] > breaks_so_far[earlier])

    first_pulses = np.flatnonzero(are_apart(ends[:-1], onsets[1:])) + 1
    last_may_continue = not ended and not are_apart(ends[-1], len(frames) - 1)
    flashes: list[Flash] = []
    for first, stop in pairwise([0, *first_pulses, len(onsets)]):
        if stop == len(onsets) and last_may_continue:
            return flashes, start + int(onsets[first])
        pulses = slice(first, stop)
        if _passes_alone(frames, onsets[pulses]):
            flashes += _make_flashes(frames, start, onsets[pulses], is_fisheye)
    return flashes, start + len(frames)


def _passes_alone(frames: ScoredFrames, onsets: Indices) -> bool:
    """Say whether any of these pulses is clear enough to make a flash."""
    return bool(frames["scores"]["alone"][onsets].max(initial=0) >= 1)


def _find_onsets(frames: ScoredFrames) -> Indices:
    """Give the frames in which a pulse begins."""
    onsets = np.flatnonzero((frames["scores"]["in_flash"] >= 1).any(axis=1))
    durations = frames["time"][_last_lit_frames(frames, onsets)] - frames["time"][onsets]
    # In slow stills, light that lasts for a few frames is the sun or a lamp.
    return np.asarray(onsets[durations <= _MAX_PULSE_DURATION])


def _last_lit_frames(frames: ScoredFrames, onsets: Indices) -> Indices:
    """Give the last frame of each pulse."""
    passes_in_layer = frames["scores"]["in_flash"][onsets] >= 1
    durations = (frames["measures"]["duration"][onsets] * passes_in_layer).max(axis=1)
    return np.asarray(np.minimum(onsets + durations - 1, len(frames) - 1))


def _lit_frames(frames: ScoredFrames, onsets: Indices) -> Indices:
    """Give the frames that any of these pulses lights."""
    pulses = zip(onsets, _last_lit_frames(frames, onsets), strict=True)
    return np.unique(np.concatenate([np.arange(onset, last + 1) for onset, last in pulses]))


def _make_flashes(
    frames: ScoredFrames, start: int, onsets: Indices, is_fisheye: bool
) -> list[Flash]:
    """Make a flash of these pulses, or several if they light different parts of the sky."""
    passes_in_layer = frames["scores"]["in_flash"][onsets] >= 1
    profiles = frames["measures"]["new_light_by_sector"][onsets] * passes_in_layer[..., None]
    parts = split_by_bearing(profiles, is_fisheye=is_fisheye)
    frames = _with_flares_explained(frames, onsets)
    if not parts or not all(_passes_alone(frames, onsets[part.has_pulse]) for part in parts):
        return [_make_flash(frames, start, onsets)]
    flashes = []
    for part in sorted(parts, key=lambda part: (part.has_pulse.argmax(), part.sectors)):
        flash = _make_flash(frames, start, onsets[part.has_pulse], part.sectors)
        frame_sets = tuple(one._replace(sectors=part.sectors) for one in flash.frame_sets)
        only_lines = flash.only_lines or part.only_lines
        flashes.append(replace(flash, frame_sets=frame_sets, only_lines=only_lines))
    return flashes


def _with_flares_explained(frames: ScoredFrames, onsets: Indices) -> ScoredFrames:
    """Put down to a point in the sky every pulse that begins while one of its pulses is lit.

    A fireball's brightest flare may fill the sensor, and so hide the point itself.
    """
    travel = frames["scores"]["travel"]
    from_point = onsets[travel["is_seen"][onsets] & ~travel["is_on_ground"][onsets]]
    if len(from_point) == 0:
        return frames
    frames = frames.copy()
    unexplained = onsets[~travel["is_seen"][onsets]]
    for onset, last in zip(from_point, _last_lit_frames(frames, from_point), strict=True):
        within = unexplained[(unexplained > onset) & (unexplained <= last)]
        frames["scores"]["travel"][within] = travel[onset]
    return frames


def _make_flash(
    frames: ScoredFrames, start: int, onsets: Indices, sectors: tuple[int, ...] = ()
) -> Flash:
    """Describe the flash that is made of these pulses. It has `sectors` if it shares the sky."""
    lit = _lit_frames(frames, onsets)
    best_frames = _choose_best_frames(frames, onsets)
    if sectors and best_frames[-1] not in onsets:
        # That frame may show only the other flash. This one is surely lit at its own onsets.
        own_onset = _brightest_onset(frames, onsets, sectors)
        best_frames = [*(frame for frame in best_frames if frame != own_onset), own_onset]
    scores = frames["scores"]["alone"][onsets].max(axis=0)
    return Flash(
        first=start + int(lit[0]),
        last=start + int(lit[-1]),
        score=float(scores.max()),
        only_lines=bool(scores[GLOW] < 1),
        frame_sets=tuple(_frame_set(frames, lit, best).shifted(start) for best in best_frames),
        light_curve=_light_curve(frames, onsets, lit),
    )


def _brightest_onset(frames: ScoredFrames, onsets: Indices, sectors: tuple[int, ...]) -> int:
    """Give the onset that has the most new light in some sectors."""
    new_light = frames["measures"]["new_light_by_sector"][onsets][..., list(sectors)]
    return int(onsets[new_light.max(axis=(1, 2)).argmax()])


def _choose_best_frames(frames: ScoredFrames, onsets: Indices) -> list[int]:
    """Choose up to three frames to inspect: for a channel, for the widest light, and for a glow."""
    # A damaged frame may be brighter than the flash beside it, so flat pulses are a last resort.
    unflat_onsets = onsets[~frames["measures"]["is_flat"][onsets]]
    if 0 < len(unflat_onsets) < len(onsets) and _passes_alone(frames, unflat_onsets):
        onsets = unflat_onsets
    lit = _lit_frames(frames, onsets)

    clarity = frames["measures"]["clarity"]
    # A stroke may dazzle the camera, and show its channel only in the frame after.
    dazzled = lit[:-1][clarity[lit[:-1], GLOW] > _DAZZLING_GLOW]
    may_show_channel = np.union1d(lit, dazzled + 1)
    channel_frame = may_show_channel[clarity[may_show_channel, LINE].argmax()]
    glow_frame = lit[clarity[lit, GLOW].argmax()]

    frame_after = _next_frame(frames, lit[-1])
    is_faint = clarity[glow_frame, GLOW] < _MIN_GLOW_OVER_DRIFT * clarity[frame_after, GLOW]
    if frame_after > lit[-1] and is_faint:
        # Drifting clouds are as bright as the flash, so use the frames with the best scores.
        onset_scores = frames["scores"]["alone"][onsets]
        channel_frame = onsets[onset_scores[:, LINE].argmax()]
        glow_frame = onsets[onset_scores[:, GLOW].argmax()]

    best_frames = []
    if clarity[channel_frame, LINE] > 0:
        best_frames.append(channel_frame)

    # The brightest pulse may be a lamp, so a much wider pulse is inspected too.
    # A sum squared, over the sum of squares, grows with the number of tiles that are lit.
    measures = frames["measures"][onsets]
    squared_sums = measures["net_change"].clip(min=0) ** 2.0
    areas = squared_sums / measures["rise_power"][:, GLOW].clip(min=1)
    brightest_area = areas[onsets <= glow_frame][-1]
    widest_frame = onsets[areas.argmax()]
    if areas.max() > _MUCH_WIDER * brightest_area and widest_frame not in best_frames:
        best_frames.append(widest_frame)

    # The glow's frame comes last, because the last frame is used when no channel is found.
    other_frames = [frame for frame in best_frames if frame != glow_frame]
    return [*other_frames, glow_frame]


def _frame_set(frames: ScoredFrames, lit: Indices, best: int) -> FrameSet:
    """Find the frames that go with `best`, given all of its flash's `lit` frames."""
    consecutive_groups = np.split(lit, np.flatnonzero(np.diff(lit) > 1) + 1)
    group_start = max(group[0] for group in consecutive_groups if group[0] <= best)
    if frames["after_break"][group_start]:
        # A pulse at the very start of a recording has an unlit frame only after it.
        unlit = _next_frame(frames, consecutive_groups[0][-1])
    else:
        unlit = group_start - 1
    before = best if frames["after_break"][best] else best - 1
    after = _next_frame(frames, best)
    # A frame that follows a break has no interval of its own.
    interval = frames["interval"][after if frames["after_break"][best] else best]
    return FrameSet(best, unlit, before, after, is_still=bool(interval >= _STILL_INTERVAL))


def _light_curve(frames: ScoredFrames, onsets: Indices, lit: Indices) -> LightCurve:
    """Describe how a flash's light came and went."""
    # Onsets in consecutive frames are one pulse that took several frames to rise.
    pulse_count = 1 + int((np.diff(onsets) > 1).sum())
    seconds = (frames["time"][lit[-1]] - frames["time"][lit[0]]) / SECOND
    during = frames[lit[0] : _next_frame(frames, lit[-1]) + 1]
    curve = describe_light_curve(during["measures"], seconds, pulse_count)
    are_stills = np.diff(during["time"]).max(initial=0) >= _STILL_INTERVAL
    if are_stills:  # they are too far apart in time to show motion
        return curve._replace(moved_fraction=0, moved_line_fraction=0)
    scores = frames["scores"][onsets]
    strongest = scores["alone"].max(axis=1).argmax()
    travel = scores["travel"][strongest]
    if not travel["is_seen"]:
        return curve
    frame_seconds = max(np.ptp(during["time"]), 1) / SECOND / max(len(during) - 1, 1)
    return curve._replace(
        travels=True,
        point_speed=float(travel["speed"] / frame_seconds),
        is_point_on_ground=bool(travel["is_on_ground"]),
    )


def _next_frame(frames: ScoredFrames, index: int) -> int:
    """Give the index after `index`, or `index` itself if the recording ends or breaks there."""
    if index + 1 < len(frames) and not frames["after_break"][index + 1]:
        return index + 1
    return index
