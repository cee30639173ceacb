"""Following a camera's visibility as it arrives, to report each onset and clearance at once."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.fog import FOG_LIMIT
from xsky.visibility.events import clearing_limit

#: No time zone is further ahead of UTC than this, so a later date comes from a faulty clock.
_MAX_CLOCK_LEAD = np.timedelta64(1, "D")


def latest_possible_time() -> np.datetime64:
    """Give the latest date that a working camera's clock can show now."""
    return np.datetime64("now") + _MAX_CLOCK_LEAD


class FogChange(NamedTuple):
    """The frame at which a fog began or ended, and its visibility in metres."""

    station: str
    time: np.datetime64 | np.timedelta64
    kind: Literal["onset", "clearance"]
    visibility: float

    def __str__(self) -> str:
        time: pd.Timestamp | pd.Timedelta
        if isinstance(self.time, np.datetime64):
            time = pd.Timestamp(self.time).floor("s")
        else:
            time = pd.Timedelta(self.time)
        return f"{time} {self.station}: fog {self.kind}, {self.visibility:,.0f} m"


class FogWatch:
    """Remembers whether one camera is in fog. The limits are those of `fog_events`.

    A gap changes nothing here: a fog lasts until a clear frame is seen.

    Examples
    --------
    >>> times = xr.date_range("2021-04-13", periods=4, freq="h")
    >>> metres = xr.DataArray([5000, 800, 1100, 4000], {"time": times, "station": "A1"}, "time")
    >>> watch = FogWatch()
    >>> print(*watch.follow(metres[:3]))
    2021-04-13 01:00:00 A1: fog onset, 800 m
    >>> print(*watch.follow(metres))
    2021-04-13 03:00:00 A1: fog clearance, 4,000 m
    """

    def __init__(self, threshold: float = FOG_LIMIT, clear_above: float | None = None) -> None:
        self._threshold = threshold
        self._clear_above = clearing_limit(threshold, clear_above)
        self._last_time: np.datetime64 | np.timedelta64 | None = None
        self._future_times: set[np.datetime64] = set()
        self.in_fog = False

    def follow(self, visibility: xr.DataArray) -> list[FogChange]:
        """Give the changes in some visibility, in time order. Times already seen are skipped."""
        times, metres = visibility["time"].to_numpy(), visibility.to_numpy()
        stations = np.broadcast_to(visibility.coords.get("station", ""), times.shape)
        latest_possible = latest_possible_time()
        changes = []
        for station, time, value in zip(stations, times, metres, strict=True):
            if not self._note_time(time, latest_possible):
                continue
            if not self.in_fog and value < self._threshold:
                self.in_fog = True
                changes.append(FogChange(str(station), time, "onset", float(value)))
            elif self.in_fog and value >= self._clear_above:
                self.in_fog = False
                changes.append(FogChange(str(station), time, "clearance", float(value)))
        return changes

    def _note_time(
        self, time: np.datetime64 | np.timedelta64, latest_possible: np.datetime64
    ) -> bool:
        """Remember a frame's time, and say whether it is new.

        A date in the future is kept apart. Otherwise every frame after it would seem old.
        """
        if isinstance(time, np.datetime64) and time > latest_possible:
            is_new = time not in self._future_times
            self._future_times.add(time)
            return is_new
        if self._last_time is not None and time <= self._last_time:
            return False
        self._last_time = time
        return True
