"""Labelling a camera's frames: with its own meter's readings, or those of nearby meters.

The thresholds here are rules of thumb with no published source.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core.durations import parse_duration
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Duration, Floats, Positions
from xsky.learning.pairing import pair_by_time
from xsky.visibility.observations import Meter, nearest_meters

#: Metres within which a meter counts as the camera's own.
OWN_METER_DISTANCE = 1000.0

#: The default for the metres within which a station counts as nearby.
RADIUS = 50_000.0

_MAX_NEARBY_METERS = 4
_MIN_NEARBY_TOLERANCE = 15 * 60 * 10**9  # ns; stations of a network report at different minutes
_MAX_AGREEING_RATIO = 2.0  # between the highest and the lowest of meters that agree
_MIN_AGREED_SHARE = 0.5  # of the nearest meter's labels, and of its labels of fog
_SPREAD_AT_10_KM = 0.35  # in log visibility; it grows with the square root of the distance
_ASSUMED_DISTANCE = 30_000.0  # metres, to a station whose distance is unknown
_MIN_DISTRIBUTION_SIZE = 10  # observations


@dataclass(frozen=True)
class Labels:
    """The visibility, in metres, of the frames at `positions`."""

    positions: Positions
    metres: Floats
    #: The standard deviation, in log visibility, between a label and the air at the camera.
    spread: float = 0.0
    stations: tuple[str, ...] = ()
    #: Metres to the nearest of the stations; NaN if that is unknown.
    distance: float = 0.0

    @property
    def is_own_meter(self) -> bool:
        """Whether the labels are known to be from beside the camera."""
        return bool(self.distance <= OWN_METER_DISTANCE)


def find_labels(
    frames: xr.Dataset | xr.DataArray,
    observed: xr.DataArray | xr.Dataset,
    *,
    tolerance: Duration,
    radius: float = RADIUS,
    distance: float | None = None,
) -> Labels:
    """Pair frames, or a series, with observations.

    The camera's own meter is used if there is one, and otherwise the meters within `radius` metres.
    """
    meters = _meters_in_reach(nearest_meters(frames, observed, distance), radius)
    times = np.atleast_1d(frames["time"].to_numpy())
    nearest = meters[0]
    if nearest.distance > OWN_METER_DISTANCE:
        nanoseconds = max(parse_duration("tolerance", tolerance), _MIN_NEARBY_TOLERANCE)
        nearby = {meter.name: meter for meter in meters}
        nearby_tolerance = np.timedelta64(nanoseconds, "ns")
        table = _readings_by_frame(times, nearby, nearby_tolerance)
        if not table.empty:
            meter = nearby[table.columns[0]]
            positions, readings = pair_by_time(times, meter.times, tolerance=nearby_tolerance)
            alone = _labels_of(meter, positions, meter.metres[readings])
            if len(table.columns) == 1:
                return alone
            agreed = _consensus(table, np.array([nearby[name].distance for name in table.columns]))
            return _agreed_or_nearest(agreed, alone)
    else:
        for meter in meters:
            if meter.distance > OWN_METER_DISTANCE:
                break
            positions, readings = pair_by_time(times, meter.times, tolerance=tolerance)
            if len(positions):
                return _labels_of(meter, positions, meter.metres[readings])
    raise XskyError(
        f"No frame lies within {tolerance} of an observation: the frames run from "
        f"{_describe_period(times)}, and the observations from {_describe_period(nearest.times)}. "
        "Check both time zones, or give a longer tolerance=."
    )


def find_distribution(
    frames: xr.DataArray,
    observed: xr.DataArray | xr.Dataset,
    *,
    radius: float,
    distance: float | None,
) -> Labels:
    """Give the readings of the nearest station that has enough. They belong to no frame."""
    meters = _meters_in_reach(nearest_meters(frames, observed, distance, timed=False), radius)
    for meter in meters:
        if len(meter.metres) >= _MIN_DISTRIBUTION_SIZE:
            return _labels_of(meter, np.empty(0, np.intp), meter.metres)
    raise XskyError(
        f"There are only {len(meters[0].metres)} observations, but a distribution needs "
        f"{_MIN_DISTRIBUTION_SIZE}, and does best with a season's. Give a longer record."
    )


def _meters_in_reach(meters: list[Meter], radius: float) -> list[Meter]:
    """Drop the meters that are known to be beyond `radius` metres."""
    reach = max(radius, OWN_METER_DISTANCE)
    nearest = meters[0]
    if nearest.distance > reach:
        raise XskyError(
            f"The nearest station, {nearest.name!r}, is {nearest.distance / 1000:.1f} km from the "
            f"camera, which is beyond {reach / 1000:g} km. To use it anyway, give a larger radius=."
        )
    return [meter for meter in meters if not meter.distance > reach]


def _labels_of(meter: Meter, positions: Positions, metres: Floats) -> Labels:
    return Labels(positions, metres, _spread_at(meter.distance), (meter.name,), meter.distance)


def _spread_at(distance: float) -> float:
    """Give the standard deviation of log visibility between the camera and a station."""
    if distance <= OWN_METER_DISTANCE:
        return 0.0
    metres = _ASSUMED_DISTANCE if np.isnan(distance) else distance
    return float(_SPREAD_AT_10_KM * np.sqrt(metres / 10_000))


def _readings_by_frame(
    times: NDArray[np.datetime64], meters: dict[str, Meter], tolerance: np.timedelta64
) -> pd.DataFrame:
    """Tabulate the nearest meters' readings, with a row for each frame and a column for each meter.

    Meters report at different minutes, so each would pair with different frames. The meter with
    the most pairs therefore chooses the frames, and all the meters are paired with those.
    """
    paired_frames = {}
    for name, meter in meters.items():
        positions, _ = pair_by_time(times, meter.times, tolerance=tolerance)
        if len(positions):
            paired_frames[name] = positions
        if len(paired_frames) == _MAX_NEARBY_METERS:
            break
    if not paired_frames:
        return pd.DataFrame()

    positions = max(paired_frames.values(), key=len)
    columns = {}
    for name in paired_frames:
        meter = meters[name]
        rows, readings = pair_by_time(times[positions], meter.times, tolerance=tolerance)
        columns[name] = pd.Series(meter.metres[readings], positions[rows])
    return pd.DataFrame(columns)


def _consensus(table: pd.DataFrame, distances: Floats) -> Labels:
    """Average the meters (columns) for each frame where two or more report, and all agree.

    The average is of logarithms, weighted by inverse distance.
    """
    names = tuple(str(name) for name in table.columns)
    logs = table.sort_index().apply(np.log)
    several_report = logs.count(axis=1) > 1
    all_agree = logs.max(axis=1) - logs.min(axis=1) <= np.log(_MAX_AGREEING_RATIO)
    logs = logs[several_report & all_agree]
    if logs.empty:
        raise XskyError(
            f"The meters near the camera ({', '.join(names)}) never agree within a factor of "
            f"{_MAX_AGREEING_RATIO:g} at the frames' times. "
            "Give a longer record, or a smaller radius=."
        )
    weights = logs.notna() / distances
    mean = (logs * weights).sum(axis=1) / weights.sum(axis=1)
    # The camera is one more site like the meters. A new sample differs from the mean of n others
    # with 1 + 1/n times their variance.
    variance = logs.var(axis=1) * (1 + 1 / logs.count(axis=1))
    spread = float(np.hypot(np.sqrt(variance.mean()), _spread_at(distances.min())))
    return Labels(logs.index.to_numpy(), np.exp(mean.to_numpy()), spread, names, distances.min())


def _agreed_or_nearest(agreed: Labels, nearest: Labels) -> Labels:
    """Choose the labels on which the meters agree, unless they lose most of the nearest one's.

    Meters disagree most in fog, so a farther one could otherwise remove all the fog from a record.
    """
    for what, limit in ("readings", np.inf), ("readings of fog", FOG_LIMIT):
        agreed_count = np.count_nonzero(agreed.metres < limit)
        nearest_count = np.count_nonzero(nearest.metres < limit)
        if agreed_count < _MIN_AGREED_SHARE * nearest_count:
            warnings.warn(
                f"The stations near the camera ({', '.join(agreed.stations)}) agree on only "
                f"{agreed_count} {what}, but the nearest has {nearest_count}. "
                f"So {nearest.stations[0]!r} is used alone.",
                XskyWarning,
                stacklevel=4,
            )
            return nearest
    return agreed


def _describe_period(times: NDArray[np.datetime64]) -> str:
    series = pd.Series(times)
    return f"{series.min()} to {series.max()}"
