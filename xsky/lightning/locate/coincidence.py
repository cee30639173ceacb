"""Estimating the offset between two clocks from the lightning that both recorded.

Times are seconds from any origin. An offset is what a clock reads minus the true time.

Each flash "votes" for every offset at which it would coincide with something on the other clock.
The offset with the most votes wins, if chance is unlikely to give that many.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from xsky.core.errors import XskyError
from xsky.core.types import Floats, Indices

_SIGNIFICANCE = 0.01  # the usual 1% level: the highest probability that an offset is due to chance
_STEADY_PERIOD = 1200.0  # seconds in which a clock drifts by less than a frame; a rule of thumb
MAX_PAIRS = 50_000_000  # the limit on pairs to compare, which bounds memory
# In a dense storm, a few flashes are enough to find the offset roughly. All of them then vote only
# on the offsets nearby. These are rules of thumb.
_SAMPLE_FLASHES = 40
_SAMPLE_SIGNIFICANCE_SHARE = 0.1  # of the usual level, since a sample is one more test
_ROUGH_OFFSET_ERROR = 1.0  # seconds; some networks give only whole seconds

_Numbers = NDArray[np.number]


def pairs_within(times: _Numbers, low: _Numbers, high: _Numbers) -> tuple[Indices, Indices]:
    """Pair each interval from `low` to `high` with each of the ascending `times` in it.

    Examples
    --------
    The result is each pair's interval, and each pair's time, as indices.

    >>> pairs_within(np.array([1, 2, 5]), low=np.array([0, 4]), high=np.array([2, 9]))
    (array([0, 0, 1]), array([0, 1, 2]))
    """
    first, counts = count_within(times, low, high)
    interval = np.repeat(np.arange(len(low)), counts)
    # An interval's pairs are consecutive, and so are its times: one shift maps each to the other.
    first_pair = counts.cumsum() - counts
    shift = first - first_pair
    return interval, np.arange(len(interval)) + shift[interval]


def count_within(times: _Numbers, low: _Numbers, high: _Numbers) -> tuple[Indices, Indices]:
    """Give the index of each interval's first time, and how many it holds. Too many are refused."""
    first = times.searchsorted(low)
    stop = times.searchsorted(high, "right")
    counts = np.maximum(stop - first, 0)
    if counts.sum() > MAX_PAIRS:
        raise XskyError(
            f"There are {counts.sum():,} pairs of times to compare, and the limit is "
            f"{MAX_PAIRS:,}. Lower max_offset=, or work on a day at a time."
        )
    return first, counts


class _Votes(NamedTuple):
    """Intervals of offset that flashes vote for. The intervals of one flash never overlap."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class CandidatePairs:
    """Pairs of a flash and something on another clock that might be the same lightning."""

    #: The index of the pair's flash.
    flash: Indices
    #: The two coincide if the offset lies from `low` to `high`.
    low: Floats
    high: Floats
    #: The offset at which the two begin together.
    onset: Floats

    def __len__(self) -> int:
        return len(self.flash)

    def __getitem__(self, rows: Any) -> "CandidatePairs":
        return CandidatePairs(self.flash[rows], self.low[rows], self.high[rows], self.onset[rows])

    def coincide(self, offsets: Floats) -> NDArray[np.bool_]:
        """Say which pairs coincide, given each flash's offset."""
        offset = offsets[self.flash]
        return (self.low <= offset) & (offset <= self.high)

    def of_flashes(self, flashes: Indices, lowest: float, highest: float) -> "CandidatePairs":
        """Give the pairs of some flashes, at any offset. `flash` must be ascending.

        This is a `PairFinder` for pairs that are all known already.
        """
        _, rows = pairs_within(self.flash, low=flashes, high=flashes)
        return self[rows]


#: Takes some flashes, and the lowest and highest offset. Gives all their pairs that coincide at an
#: offset between those, and maybe others.
PairFinder = Callable[[Indices, float, float], CandidatePairs]


class _Peak(NamedTuple):
    """The offsets that have the most votes, and how many that is."""

    low: float
    high: float
    votes: int


def estimate_offsets(find_pairs: PairFinder, start: Floats, max_offset: float) -> Floats:
    """Estimate the offset at each flash, which begins at `start`; all NaN if it cannot be found.

    Clocks drift and are reset, so the period is split in two again and again. A flash gets the
    estimate of the shortest part that holds it and has enough evidence. If there is no such part,
    it gets the estimate of the nearest flash that has one.
    """
    order = np.argsort(start, kind="stable")
    times = start[order]
    offsets = np.full(len(times), np.nan)  # in the order of `times`

    def pairs_of(flashes: Indices, lowest: float, highest: float) -> CandidatePairs:
        lowest, highest = max(lowest, -max_offset), min(highest, max_offset)
        pairs = find_pairs(flashes, lowest, highest)
        return pairs[(pairs.low <= highest) & (pairs.high >= lowest)]

    def estimate_part(first: int, stop: int) -> None:
        """Fill in ``offsets[first:stop]``, from its halves if possible and else as a whole."""
        if stop - first < 2:
            return
        if times[stop - 1] - times[first] > _STEADY_PERIOD:
            split = first + _best_split(times[first:stop])
            estimate_part(first, split)
            estimate_part(split, stop)
        unknown = first + np.flatnonzero(np.isnan(offsets[first:stop]))
        if unknown.size:
            # Many parts are tested, so each needs a stricter level, or some would pass by chance.
            significance = _SIGNIFICANCE * (stop - first) / len(times)
            offsets[unknown] = _steady_offset(pairs_of, order[first:stop], max_offset, significance)

    estimate_part(0, len(times))
    known = np.flatnonzero(~np.isnan(offsets))
    if not known.size:
        pairs = pairs_of(order, -max_offset, max_offset)
        return np.full(len(times), 0.0 if _clocks_agree(pairs, max_offset) else np.nan)
    nearest = np.interp(times, times[known], range(len(known))).round().astype(int)
    offsets = offsets[known[nearest]]
    return np.asarray(offsets[np.argsort(order)])


def _best_split(times: Floats) -> int:
    """Give the index at which to split `times`: at a long gap near the middle, between storms."""
    gaps = np.diff(times)
    shorter_side = np.minimum(times[1:] - times[0], times[-1] - times[:-1])
    return 1 + int((gaps * shorter_side).argmax())


def _steady_offset(
    find_pairs: PairFinder, flashes: Indices, max_offset: float, significance: float
) -> float:
    """Find one offset for all of `flashes`, from a sample of them first if they are many."""
    step = len(flashes) // _SAMPLE_FLASHES
    if step > 1:
        sample = find_pairs(flashes[::step], -max_offset, max_offset)
        rough = _best_offset(sample, max_offset, _SAMPLE_SIGNIFICANCE_SHARE * significance)
        if not np.isnan(rough):
            near = find_pairs(flashes, rough - _ROUGH_OFFSET_ERROR, rough + _ROUGH_OFFSET_ERROR)
            return _offset_in_peak(near, _highest_peak(_votes_of(near, max_offset)))
    return _best_offset(find_pairs(flashes, -max_offset, max_offset), max_offset, significance)


def _best_offset(pairs: CandidatePairs, max_offset: float, significance: float) -> float:
    """Find the offset at which most flashes have a partner; NaN if chance could explain it."""
    if len(pairs) < 2:
        return np.nan
    votes = _votes_of(pairs, max_offset)
    peak = _highest_peak(votes)
    if peak.votes < 2:
        return np.nan
    # Some offset suits any one flash, so the first vote is no evidence. And a peak could have
    # begun at any of the intervals, which multiplies the probability.
    expected = _votes_by_chance(pairs, votes, peak.votes, max_offset)
    if len(votes.low) * _poisson_at_least(peak.votes - 1, expected) > significance:
        return np.nan
    return _offset_in_peak(pairs, peak)


def _highest_peak(votes: _Votes) -> _Peak:
    """Find the offsets with the most votes. Of equal peaks, take the one nearest to no offset."""
    # The count at an interval's low end is the intervals begun by then, less those already ended.
    lows, highs = np.sort(votes.low), np.sort(votes.high)
    ended = highs.searchsorted(lows)
    counts = np.arange(1, len(lows) + 1) - ended
    tied = np.flatnonzero(counts == counts.max())
    peak = tied[abs(lows[tied]).argmin()]
    return _Peak(low=lows[peak], high=highs[ended[peak]], votes=counts[peak])


def _offset_in_peak(pairs: CandidatePairs, peak: _Peak) -> float:
    """Give the offset in a peak at which flashes typically begin with their first partner."""
    middle = (peak.low + peak.high) / 2
    coinciding = pairs[(pairs.low <= middle) & (middle <= pairs.high)]
    coinciding = coinciding[np.lexsort((-coinciding.onset, coinciding.flash))]
    _, first_partner = np.unique(coinciding.flash, return_index=True)
    return float(np.clip(np.median(coinciding.onset[first_partner]), peak.low, peak.high))


def _clocks_agree(pairs: CandidatePairs, max_offset: float) -> bool:
    """Say whether more flashes coincide with no offset than chance would explain."""
    if len(pairs) == 0:
        return False
    votes = _votes_of(pairs, max_offset)
    count = int(np.sum((votes.low <= 0) & (votes.high >= 0)))
    expected = _votes_by_chance(pairs, votes, count, max_offset)
    return count > 0 and _poisson_at_least(count, expected) < _SIGNIFICANCE


def _votes_of(pairs: CandidatePairs, max_offset: float) -> _Votes:
    """Join each flash's overlapping intervals, so that it has at most one vote at any offset."""
    # Each flash's intervals are moved to a separate stretch of the number line. One pass over the
    # sorted intervals can then join them for all flashes at once.
    stretch = pairs.high.max() - pairs.low.min() + 1
    shift = (pairs.flash - pairs.flash.min()) * stretch
    order = np.argsort(pairs.low + shift, kind="stable")
    pairs, shift = pairs[order], shift[order]
    shifted_low = pairs.low + shift
    highest_so_far = np.maximum.accumulate(pairs.high + shift)
    begins_vote = np.append(True, shifted_low[1:] > highest_so_far[:-1])
    ends_vote = np.roll(begins_vote, -1)
    low = pairs.low[begins_vote]
    high = (highest_so_far - shift)[ends_vote]
    return _Votes(low.clip(-max_offset, max_offset), high.clip(-max_offset, max_offset))


def _votes_by_chance(
    pairs: CandidatePairs, votes: _Votes, peak_count: int, max_offset: float
) -> float:
    """Give the mean number of votes at a wrong offset, leaving out the peak's `peak_count`."""
    widths = votes.high - votes.low
    width_outside_peak = max(widths.sum() - peak_count * np.median(widths), 0)
    # One pair's width is added, so that the mean is never zero.
    pair_width = np.median(pairs.high - pairs.low)
    return float((width_outside_peak + pair_width) / max(2 * max_offset, pair_width))


def _poisson_at_least(count: int, mean: float) -> float:
    """Give the probability that a Poisson variable is `count` or more."""
    return float(gammainc(count, mean))
