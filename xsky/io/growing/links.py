"""Each row names the rows that were written before it, so that a result shows what was deleted.

Rows on one clock are named by their times. Those of unrelated clips are named by their clips.
"""

import numpy as np

from xsky.core.types import Nanoseconds
from xsky.io.growing.rows import whole_recording

#: Each row names this many. A run of deleted rows that is shorter than this is known exactly.
_LINK_COUNT = 3
#: Stands for a time that cannot be read.
NO_TIME = np.iinfo(np.int64).min


class Links:
    """What a result's `links` show, with the `last` rows, which no other row names.

    Attributes
    ----------
    deleted_times
        The times of the rows that are named, but are not there.
    deleted_spans
        The pairs of times between which more rows may have been deleted.
    clips
        The digests of the clips that have or had rows, in the order in which they were added.

    Examples
    --------
    >>> links = Links.of_times(np.array([10, 30, 45]), ["", "10+20", "15+25+35"], "20+30+45")
    >>> links.deleted_times
    {20}
    >>> links.for_times(np.array([50]), np.array([10, 30, 45]))
    (['5+20+30'], '30+45+50')
    """

    def __init__(self) -> None:
        self.deleted_times: set[int] = set()
        self.deleted_spans: list[tuple[int, int]] = []
        self.clips: list[str] = []

    @classmethod
    def of_times(cls, times: Nanoseconds, links: list[str], last: str) -> "Links":
        """Read the links of rows that are on one clock."""
        found = cls()
        present = set(times.tolist())
        named = [
            [time - int(gap) for gap in text.split("+") if gap.isdecimal()]
            for time, text in zip(times.tolist(), links, strict=True)
        ]
        named.append([int(time) for time in last.split("+") if time])
        found.deleted_times = set().union(*named) - present
        in_order = np.sort(np.append(times, NO_TIME))
        for earlier in named:
            if len(earlier) == _LINK_COUNT and present.isdisjoint(earlier):
                survivor = in_order[in_order.searchsorted(min(earlier)) - 1]
                found.deleted_spans.append((int(survivor), min(earlier)))
        return found

    @classmethod
    def of_clips(cls, ids: list[str], links: list[str], last: str) -> "Links":
        """Read the links of rows from unrelated clips."""
        found = cls()
        named = [
            [*text.split("+"), whole_recording(own)] for own, text in zip(ids, links, strict=True)
        ]
        in_order = [clip for clips in [*named, last.split("+")] for clip in clips if clip]
        found.clips = list(dict.fromkeys(in_order))
        return found

    def for_times(self, times: Nanoseconds, others: Nanoseconds) -> tuple[list[str], str]:
        """Give the links of rows at some times, among `others`, and then the last rows."""
        deleted = np.fromiter(self.deleted_times, np.int64)
        written = np.sort(np.concatenate([others, deleted, times]))
        written = written[written != np.append(NO_TIME, written[:-1])]  # each readable time once
        links = []
        for time, stop in zip(times.tolist(), written.searchsorted(times).tolist(), strict=True):
            earlier = written[max(stop - _LINK_COUNT, 0) : stop].tolist()
            links.append("+".join(str(time - other) for other in reversed(earlier)))
        return links, "+".join(map(str, written[-_LINK_COUNT:].tolist()))

    def for_clips(self, ids: list[str]) -> tuple[list[str], str]:
        """Give the links of some rows of clips, and then the last clips."""
        own_clips = [whole_recording(text) for text in ids]
        self.clips = list(dict.fromkeys(filter(None, self.clips + own_clips)))
        places = {clip: place for place, clip in enumerate(self.clips)}
        stops = [places.get(clip, 0) for clip in own_clips]
        links = ["+".join(self.clips[max(stop - _LINK_COUNT, 0) : stop]) for stop in stops]
        return links, "+".join(self.clips[-_LINK_COUNT:])
