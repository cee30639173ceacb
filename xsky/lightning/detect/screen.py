"""Turning a stream of tiles into candidate flashes, with only a few hundred frames in memory.

A recording is cut into runs of consecutive frames, which workers measure in parallel. The frames
near the ends of a run depend on the next run, so `Screen` measures those when it joins the runs.
The result is the same however the recording is cut.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from xsky.core.types import Nanoseconds
from xsky.lightning.detect.breaks import Flags, PerFrame, apply_between_breaks
from xsky.lightning.detect.flashes import SCORED_FRAME, Flash, group_pulses
from xsky.lightning.detect.measure import FRAMES_AFTER, FRAMES_BEFORE, Measures, measure_frames
from xsky.lightning.detect.score import FRAMES_AROUND, score_frames
from xsky.lightning.detect.tiles import Sectors, Tiles

#: Frames at the start of a run that it cannot measure alone. Finding a break takes two more.
UNMEASURED_AT_START = FRAMES_BEFORE + 2

#: How many frames before a frame, and after it, its score depends on.
HISTORY = UNMEASURED_AT_START + FRAMES_AROUND
FUTURE = FRAMES_AFTER + FRAMES_AROUND
#: Frames to measure at once: many more than the overlap, and few enough to fit in a CPU's cache.
BLOCK_FRAMES = 256

_MIN_BLOCK_FRAMES = BLOCK_FRAMES // 4  # fewer new frames than this wait for the next run


@dataclass(frozen=True)
class RunSummary:
    """All that is needed to join a run of frames to its neighbours. A short run is all `head`."""

    #: The tiles of the first frames.
    head: Tiles
    #: The measures of the frames that no other run affects.
    middle: Measures | None = None
    #: The tiles of the last frames.
    tail: Tiles | None = None

    @classmethod
    def of(cls, tiles: Tiles, measures: Measures) -> Self:
        """Summarise a run from its tiles, and the measures that it gives when taken alone."""
        head_length = UNMEASURED_AT_START + FRAMES_AFTER
        tail_length = FRAMES_BEFORE + FRAMES_AFTER
        if len(tiles) <= 2 * head_length:
            return cls(head=tiles)
        # Copies, so that the rest of the tiles can be freed.
        return cls(
            head=tiles[:head_length].copy(),
            middle=measures[UNMEASURED_AT_START : len(tiles) - FRAMES_AFTER],
            tail=tiles[-tail_length:].copy(),
        )

    def __len__(self) -> int:
        """Count the run's frames.

        The head's overlap with the middle is as long as the part that follows the middle.
        """
        if self.middle is None:
            return len(self.head)
        return len(self.head) + len(self.middle)


class Screen:
    """Finds the candidate flashes in one recording. Push its runs in order, and then finish.

    Parameters
    ----------
    gap
        The most seconds between pulses of one flash.
    start
        The position of the first frame pushed.
    settled
        To resume from an earlier screen, its `settled`. The frames must start `HISTORY` before
        that, or at the start of the recording.
    on_measured
        Is called with the frames' measures, in order, as they become known.
    sectors
        From the `Tiler`. Without them, flashes at the same time are not told apart.

    Attributes
    ----------
    settled
        Every flash that begins before this position has been returned.
    """

    def __init__(
        self,
        gap: float,
        start: int = 0,
        settled: int = 0,
        on_measured: Callable[[Measures], object] | None = None,
        sectors: Sectors | None = None,
    ) -> None:
        self.settled = max(start, settled)
        self._gap = gap
        self._on_measured = on_measured
        self._is_fisheye = sectors is not None and sectors.is_fisheye
        measure = partial(measure_frames, sectors=sectors)
        self._measurer = SlidingWindow(measure, FRAMES_BEFORE, FRAMES_AFTER)
        self._scorer = SlidingWindow(score_frames, FRAMES_AROUND, FRAMES_AROUND)
        # The frames that are still needed, the position of the first, and how far work has got.
        self._frames = np.zeros(0, SCORED_FRAME)
        self._first_position = start
        self._measured_count = 0
        self._scored_count = 0
        self._last_time: int | None = None

    def push(self, run: RunSummary, times: Nanoseconds, after_break: Flags) -> list[Flash]:
        """Take the next run, and give the flashes that are now complete."""
        frames = np.zeros(len(times), SCORED_FRAME)
        frames["time"] = times
        frames["after_break"] = after_break
        if len(times):
            previous_time = times[0] if self._last_time is None else self._last_time
            frames["interval"] = np.diff(times, prepend=previous_time)
            self._last_time = int(times[-1])
        self._frames = np.concatenate([self._frames, frames])

        self._measurer.add(run.head, after_break[: len(run.head)])
        if run.middle is None or run.tail is None:
            if self._measurer.ready_count < _MIN_BLOCK_FRAMES:
                return []
            return self._advance(self._measurer.take())
        measures = np.concatenate([self._measurer.take(), run.middle])
        self._measurer.skip_to(run.tail, after_break[-len(run.tail) :])
        return self._advance(measures)

    def finish(self) -> list[Flash]:
        """End the recording, and give its last flashes."""
        if len(self._frames) == 0:
            return []
        return self._advance(self._measurer.take(ended=True), ended=True)

    def _advance(self, measures: Measures, *, ended: bool = False) -> list[Flash]:
        """Record the next frames' measures, score what can be scored, and group the pulses."""
        if self._on_measured:
            self._on_measured(measures)
        measured = slice(self._measured_count, self._measured_count + len(measures))
        self._frames["measures"][measured] = measures
        self._measured_count = measured.stop

        self._scorer.add(measures, self._frames["after_break"][measured].copy())
        scores = self._scorer.take(ended=ended)
        scored = slice(self._scored_count, self._scored_count + len(scores))
        self._frames["scores"][scored] = scores
        self._scored_count = scored.stop

        unsettled = self._frames[self.settled - self._first_position : self._scored_count]
        flashes, self.settled = group_pulses(
            unsettled, self.settled, self._gap, ended=ended, is_fisheye=self._is_fisheye
        )
        self._drop_settled_frames()
        return flashes

    def _drop_settled_frames(self) -> None:
        count = min(self.settled - self._first_position, self._scored_count)
        self._frames = self._frames[count:]
        self._first_position += count
        self._measured_count -= count
        self._scored_count -= count


class SlidingWindow:
    """Streams frames through a function whose result for a frame depends on its neighbours.

    The result may depend on `before` earlier frames and `after` later ones.
    """

    def __init__(self, func: Callable[[PerFrame], PerFrame], before: int, after: int) -> None:
        self._func = func
        self._before = before
        self._after = after
        self._values: list[PerFrame] = []
        self._after_break: list[Flags] = []
        self._stored_count = 0
        self._taken_count = 0  # of the stored frames, those whose results have been given

    @property
    def ready_count(self) -> int:
        """How many results `take` would give."""
        return max(self._stored_count - self._after - self._taken_count, 0)

    def add(self, values: PerFrame, after_break: Flags) -> None:
        """Store the next frames."""
        self._values.append(values)
        self._after_break.append(after_break)
        self._stored_count += len(values)

    def take(self, *, ended: bool = False) -> PerFrame:
        """Give the new results that no later frame can change."""
        values = np.concatenate(self._values)
        after_break = np.concatenate(self._after_break)
        stop = self._stored_count if ended else self._taken_count + self.ready_count
        results = apply_between_breaks(self._func, values, after_break)[self._taken_count : stop]
        first_needed = max(stop - self._before, 0)
        self._store_only(values[first_needed:], after_break[first_needed:], stop - first_needed)
        return results

    def skip_to(self, values: PerFrame, after_break: Flags) -> None:
        """Continue from later frames, of which all but the last `after` already have results."""
        self._store_only(values, after_break, taken_count=len(values) - self._after)

    def _store_only(self, values: PerFrame, after_break: Flags, taken_count: int) -> None:
        self._values = [values]
        self._after_break = [after_break]
        self._stored_count = len(values)
        self._taken_count = taken_count
