"""One pass over a run of frames: the task that a worker does."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from xsky.core.source import Frame
from xsky.lightning.flashes import Flash, Shots
from xsky.lightning.looking import Inspector, Sighting
from xsky.lightning.measure import AFTER, MEASURES
from xsky.lightning.screen import BLOCK, Flags, Rows, Screen, Summary, Ticks
from xsky.lightning.tiles import UNIT, Tiler, Tiles
from xsky.lightning.view import View

_KEPT_BYTES = 300 * 2**20  # as RGB; a video's frames take half as much
_LEAST_GAINS = 1.0 * UNIT, 8.0 * UNIT  # in each layer
_BATCH = 8  # frames decoded at a time, which keeps each step's code and tables in the cache
_SHORTEST_GUESS = 40  # frames


@dataclass(frozen=True)
class Scan:
    """A run's summary, and the places of the flashes that it seemed to hold when seen alone."""

    summary: Summary
    sightings: dict[Shots, Sighting]

    def sightings_from(self, start: int) -> dict[Shots, Sighting]:
        """Give the sightings by position along time, for a run that begins at `start`."""
        return {
            tuple(shot.moved(start) for shot in shots): sighting
            for shots, sighting in self.sightings.items()
        }


def scan(
    frames: Iterator[Frame],
    times: Ticks,
    fresh: Flags,
    view: View,
    gap: float,
    inspector: Inspector,
) -> Scan:
    """Summarise a run, and locate its flashes while their frames are still at hand.

    The run is screened as though it were a whole recording. That is only a guess at which frames
    will be wanted, so `times` need only be about right: a wrong guess costs a second reading of a
    few frames, and never changes a result.
    """
    # Freeing a block this large teaches glibc to reuse smaller ones (mallopt(3), M_MMAP_THRESHOLD)
    # rather than fault their pages in afresh, which would add a seventh to the cost of screening.
    np.empty(31 * 2**20, np.uint8)
    tiler = Tiler(view)
    tiles = np.empty((len(times), *tiler.shape), np.int16)
    if len(times) < _SHORTEST_GUESS:
        for frame, out in zip(frames, tiles, strict=True):
            tiler(frame, out)
        return Scan(Summary(tiles), {})

    fresh = np.concatenate([[True], fresh[1:]])
    measures: list[Rows] = [np.zeros(0, MEASURES)]
    screen, kept = Screen(gap, on_measured=measures.append), _Kept(view, inspector.composes)
    sightings: dict[Shots, Sighting] = {}

    def look(flashes: list[Flash]) -> None:
        for shots in (flash.shots for flash in flashes):
            if kept.frames.keys() >= set(inspector.needs(shots)):
                sightings[shots] = inspector.look(shots, lambda at: kept.frames[at].rgb(), view)
        kept.release(screen.settled - 1)

    for start in range(0, len(times), BLOCK):
        for first in range(start, min(start + BLOCK, len(times)), _BATCH):
            for position, frame in enumerate(list(islice(frames, _BATCH)), first):
                tiler(frame, tiles[position])
                kept.offer(position, frame, tiles)
        block = slice(start, start + BLOCK)
        look(screen.push(Summary(tiles[block]), times[block], fresh[block]))
    look(screen.finish())
    return Scan(Summary.of(tiles, np.concatenate(measures)), sightings)


class _Kept:
    """Holds on to the frames that stand out from the last ordinary one, each with the one before.

    Holding every frame until it is scored would send the decoder's output out of the cache.
    """

    def __init__(self, view: View, and_after: bool) -> None:
        self._and_after = and_after
        self.frames: dict[int, Frame] = {}
        self._merits: dict[int, float] = {}
        self._room = max(int(_KEPT_BYTES / (3 * view.span**2)), 4)
        self._previous: Frame | None = None
        self._ordinary = 0
        self._limits = [4 * least for least in _LEAST_GAINS]

    def offer(self, position: int, frame: Frame, tiles: Tiles) -> None:
        """Take the next frame, given the run's tiles so far, and keep it if it may be wanted."""
        gains = (tiles[position] - tiles[self._ordinary]).reshape(2, -1).max(axis=1).tolist()
        merit = max(gains[0] / self._limits[0], gains[1] / self._limits[1])
        if self._previous and merit > 1 and position - self._ordinary < AFTER:
            self._keep(position - 1, self._previous, merit)
            self._keep(position, frame, merit)
        else:
            if self._and_after and self._ordinary < position - 1:
                self._keep(position, frame, self._merits.get(position - 1, 0))
            self._ordinary = position
        self._previous = frame
        # Each limit seeks thrice a calm frame's gain, and rises too slowly to follow a flash.
        self._limits = [
            max(limit * (1.03 if 3 * gain > limit else 0.9), least)
            for gain, limit, least in zip(gains, self._limits, _LEAST_GAINS, strict=True)
        ]

    def release(self, settled: int) -> None:
        """Let go of the frames before a position."""
        for position in [position for position in self.frames if position < settled]:
            del self.frames[position], self._merits[position]

    def _keep(self, position: int, frame: Frame, merit: float) -> None:
        self.frames[position] = frame
        self._merits[position] = max(merit, self._merits.get(position, 0))
        if len(self.frames) > self._room:
            least = min(self._merits, key=self._merits.__getitem__)
            del self.frames[least], self._merits[least]
