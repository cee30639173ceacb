"""Grouping the flashes of several cameras or stations, whose clocks may differ."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.errors import XskyWarning
from xsky.core.types import Floats, Indices
from xsky.lightning.locate.coincidence import CandidatePairs, estimate_offsets, pairs_within
from xsky.lightning.locate.flashes import Flashes

#: Compares two tables row by row. A lower cost is a better pair, and infinity an impossible one.
PairCost = Callable[[Flashes, Flashes], Floats]


class Groups(NamedTuple):
    """Which flashes are the same lightning."""

    #: For each flash, its group, given as the index of the group's first member.
    group: Indices
    #: For each flash, the seconds by which its clock is ahead of the first station's; or NaN.
    offsets: Floats


def group_flashes(
    flashes: Flashes, names: NDArray[Any], pair_cost: PairCost, max_offset: float
) -> Groups:
    """Group flashes that coincide, with at most one from each station in a group.

    Stations are added in the order of `names`. Each is compared with all that came before it, on
    the first one's clock. A flash whose clock offset cannot be found stays alone in its group.
    """
    group = np.arange(len(flashes))
    offsets = np.zeros(len(flashes))
    for number in range(1, len(names)):
        known_offsets = np.nan_to_num(offsets)
        start = flashes.start - known_offsets
        end = flashes.end - known_offsets
        new = np.flatnonzero(flashes.station == names[number])
        earlier = np.flatnonzero(np.isin(flashes.station, names[:number]))
        earlier = earlier[np.argsort(start[earlier], kind="stable")]

        # Find the pairs that are close enough in time, and whose bearings allow them.
        margin = max_offset + flashes.tolerance.max()
        longest = (end - start)[earlier].max()
        in_new, in_earlier = pairs_within(
            start[earlier], low=start[new] - margin - longest, high=end[new] + margin
        )
        costs = pair_cost(flashes[new[in_new]], flashes[earlier[in_earlier]])
        possible = np.isfinite(costs)
        costs, in_new = costs[possible], in_new[possible]
        flash = new[in_new]
        partner = earlier[in_earlier[possible]]

        tolerance = np.maximum(flashes.tolerance[flash], flashes.tolerance[partner])
        pairs = CandidatePairs(
            flash=in_new,
            low=start[flash] - end[partner] - tolerance,
            high=end[flash] - start[partner] + tolerance,
            onset=start[flash] - start[partner],
        )
        if max_offset:
            offsets[new] = estimate_offsets(pairs.of_flashes, start[new], max_offset)
        if np.isnan(offsets[new]).all():
            warnings.warn(
                f"Too few flashes of {str(names[number])!r} coincide with those of "
                f"{str(names[0])!r}, at any clock offset up to {max_offset:g} s, to be paired. "
                "Check their time zones; raise max_offset=, or set it to 0 to trust the clocks.",
                XskyWarning,
                stacklevel=3,
            )

        costs = costs + ((pairs.onset - offsets[flash]) / tolerance) ** 2
        coinciding = np.flatnonzero(pairs.coincide(offsets[new]))
        best_first = coinciding[np.argsort(costs[coinciding], kind="stable")]
        _join_groups(group, flash[best_first], partner[best_first])
    return Groups(group, offsets)


def _join_groups(group: Indices, flashes: Indices, partners: Indices) -> None:
    """Put each flash in its partner's group, in place. No flash or group is used twice."""
    joined_groups = set()
    for flash, partner in zip(flashes.tolist(), partners.tolist(), strict=True):
        is_alone = group[flash] == flash
        if is_alone and group[partner] not in joined_groups:
            group[flash] = group[partner]
            joined_groups.add(group[partner])


def joined_names(groups: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Give each group of names as one text, such as "east, west"."""
    return np.array([", ".join(sorted(names.tolist())) for names in groups], object)
