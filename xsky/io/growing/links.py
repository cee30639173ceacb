"""Each row names the rows that were written before it, so that a result shows what was deleted."""

from typing import NamedTuple

import numpy as np

from xsky.core.types import Nanoseconds

#: Stands between a row's id and its links.
SEPARATOR = "~"
#: Each row names this many. A shorter run of deleted rows is known exactly.
_LINK_COUNT = 3
_BEFORE_ALL = np.iinfo(np.int64).min


class Deletions(NamedTuple):
    """The rows that a result has lost."""

    times: set[int]
    #: The pairs of times between which it may have lost more.
    spans: list[tuple[int, int]]


def links_of(times: list[int], written: Nanoseconds) -> list[str]:
    """Say for each time how long before it the nearest of the ascending `written` times are.

    Examples
    --------
    >>> links_of([10, 50], np.array([10, 20, 30, 45, 50]))
    ['', '5+20+30']
    """
    links = []
    for time, stop in zip(times, written.searchsorted(times).tolist(), strict=True):
        earlier = written[max(stop - _LINK_COUNT, 0) : stop].tolist()
        links.append("+".join(str(time - other) for other in reversed(earlier)))
    return links


def last_times(written: Nanoseconds) -> str:
    """List the last of the `written` times, which no row names."""
    return " ".join(map(str, written[-_LINK_COUNT:].tolist()))


def find_deletions(times: Nanoseconds, links: list[str], last: str) -> Deletions:
    """Compare the rows that a result has with those that its `links` and `last` times name.

    Examples
    --------
    >>> find_deletions(np.array([10, 30, 45]), ["", "10+20", "15+25+35"], "20 30 45")
    Deletions(times={20}, spans=[])
    """
    present = set(times.tolist())
    named = [
        [time - int(gap) for gap in text.split("+") if gap.isdecimal()]
        for time, text in zip(times.tolist(), links, strict=True)
    ]
    named.append([int(time) for time in last.split()])
    in_order = np.sort(np.append(times, _BEFORE_ALL))
    spans = []
    for earlier in named:
        if len(earlier) == _LINK_COUNT and present.isdisjoint(earlier):
            survivor = in_order[in_order.searchsorted(min(earlier)) - 1]
            spans.append((int(survivor), min(earlier)))
    return Deletions(set().union(*named) - present, spans)
