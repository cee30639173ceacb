"""Checking a user's visibility observations, and sorting their stations by distance."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.camera import site_coords
from xsky.core.checks import check_number
from xsky.core.clock import FLAG, clock_of, mark, require_same_clock, to_utc
from xsky.core.errors import XskyError
from xsky.core.sphere import distance

_METRE_SPELLINGS = {"m", "metre", "metres", "meter", "meters"}
_NO_NAMES = ["", "unnamed"]  # the second is what `xsky.open_stations` gives
# The next three are rules of thumb.
_MAX_ZERO_READING = 50.0  # metres; the most that a reading of zero is taken to mean
_MAX_KILOMETRE_READING = 50  # a record with no units and nothing this high is probably not metres
_MAX_STATIONS = 32  # only the nearest ones can label a camera, so the others are not separated


class Meter(NamedTuple):
    """One station's distance from the camera, and its readings. Both are in metres."""

    name: str
    distance: float
    readings: xr.DataArray

    @property
    def times(self) -> NDArray[np.datetime64]:
        """The times of the readings."""
        return self.readings["time"].to_numpy()

    @property
    def metres(self) -> NDArray[np.float64]:
        """The values of the readings."""
        return self.readings.to_numpy().astype(float)


def nearest_meters(
    frames: xr.Dataset | xr.DataArray,
    observed: xr.DataArray | xr.Dataset,
    stated_distance: float | None = None,
    *,
    timed: bool = True,
) -> list[Meter]:
    """Split observations by station, and give the stations nearest to the camera first.

    Where a position is missing, a station counts as the camera's own if it has the camera's name,
    or no name and no position at all. Any other single station has the distance NaN, as it does
    if that is the `stated_distance`. Unless `timed`, the observations need no times.
    """
    readings = _valid_readings(observed, timed)
    if timed:
        readings = _on_clock_of(frames, readings)
    site = _site_of(frames)
    stations = _for_each_reading(readings, "station", "")
    distances = distance(
        latitude=_for_each_reading(readings, "latitude", np.nan),
        longitude=_for_each_reading(readings, "longitude", np.nan),
        to_latitude=site["latitude"],
        to_longitude=site["longitude"],
    )
    # A station that moved has one group for each of its positions.
    table = pd.DataFrame({"station": stations, "distance": distances})
    groups = table.groupby(["station", "distance"], dropna=False, sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(groups, return_index=True)

    is_one_station = len(set(stations[first_rows])) == 1
    if stated_distance is not None:
        if not pd.isna(stated_distance):
            check_number("distance", stated_distance, 0, 1e6)
        if not is_one_station:
            raise XskyError("distance= is for a single station, but the reports have several.")
        return [Meter(str(stations[0]), stated_distance, readings)]
    is_own = is_anonymous(readings).to_numpy() | (stations == site["station"])
    distances[np.isnan(distances) & is_own] = 0
    if is_one_station and np.isnan(distances).all():
        return [Meter(str(stations[0]), np.nan, readings)]
    if np.isnan(distances).all():
        raise XskyError(
            f"The reports come from {len(first_rows)} stations, and without positions for both "
            "them and the camera there is no telling which are near. Put latitude and longitude in "
            "the camera file, or pass one station's reports."
        )

    nearest_first = first_rows[np.argsort(distances[first_rows], kind="stable")]
    meters: dict[str, Meter] = {}
    for row in nearest_first[:_MAX_STATIONS]:
        name = str(stations[row])
        if name not in meters and not np.isnan(distances[row]):
            meters[name] = Meter(name, distances[row], readings[groups == groups[row]])
    return list(meters.values())


def is_anonymous(observed: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """Mark the readings that have no station's name and no position."""
    stations = xr.DataArray(observed.coords.get("station", ""))
    latitudes = xr.DataArray(observed.coords.get("latitude", np.nan))
    return stations.isin(_NO_NAMES) & latitudes.isnull()


def _valid_readings(observed: xr.DataArray | xr.Dataset, timed: bool) -> xr.DataArray:
    """Give the meters' readings that are not missing. Refuse what is not visibility in metres."""
    readings = observed.get("visibility") if isinstance(observed, xr.Dataset) else observed
    if not isinstance(readings, xr.DataArray) or not _is_record(readings, timed):
        raise XskyError(
            "Observations must be reports from xsky.open_stations(), or numbers with dates along "
            "one dimension: xr.DataArray(metres, {'time': times})."
        )
    units = readings.attrs.get("units", "m")
    if str(units).lower() not in _METRE_SPELLINGS:
        raise XskyError(f"The observations are in {units!r}. Convert them to metres, units 'm'.")

    readings = readings.compute()
    usable = np.isfinite(readings.to_numpy())
    names = observed.variables if isinstance(observed, xr.Dataset) else observed.coords
    if "is_camera" in names:  # another camera's estimate must not be used as a label
        usable &= np.logical_not(observed["is_camera"].to_numpy())
    readings = readings[usable]
    if not readings.size:
        raise XskyError("Every observation is missing. Check the column that was read.")

    lowest, highest = float(readings.min()), float(readings.max())
    if lowest < 0:
        raise XskyError(f"An observation is {lowest:g} m. Replace missing-value codes with NaN.")
    if highest < _MAX_KILOMETRE_READING and "units" not in readings.attrs:
        raise XskyError(
            f"No observation is above {highest:g}, so they look like kilometres or miles. "
            "Convert them to metres, or confirm with observed.assign_attrs(units='m')."
        )
    # Zero means "below the meter's range", and has no logarithm. Use the lowest positive reading.
    is_positive = readings > 0
    lowest_positive = float(readings.where(is_positive, _MAX_ZERO_READING).min())
    return readings.where(is_positive, min(lowest_positive, _MAX_ZERO_READING))


def _is_record(readings: xr.DataArray, timed: bool) -> bool:
    if readings.ndim != 1 or readings.dtype.kind not in "fiu":
        return False
    return not timed or (
        "time" in readings.coords
        and readings["time"].dims == readings.dims
        and readings["time"].dtype.kind in "mM"
    )


def _on_clock_of(frames: xr.Dataset | xr.DataArray, readings: xr.DataArray) -> xr.DataArray:
    """Give the readings with times that can be compared with the frames', or raise an error."""
    time = readings["time"]
    # Times that were read from a CF file have units, and are UTC.
    states_no_zone = FLAG not in readings.coords and "units" not in time.encoding
    if isinstance(time.dtype, pd.DatetimeTZDtype):
        utc, _ = to_utc(time.variable.data, None)
        readings = readings.assign_coords(time=(readings.dims, utc))
    elif states_no_zone and clock_of(frames) == "unzoned":
        readings = mark(readings, False)
    if clock_of(frames) == "utc" and clock_of(readings) == "unzoned":
        raise XskyError(
            "The frames are in UTC, but the observations have a clock of unknown zone. Give the "
            "observations' zone, as in xsky.open_stations(timezone='Asia/Shanghai'). "
            "In a command, give --labels-timezone."
        )
    require_same_clock(frames, readings)
    return readings


def _site_of(frames: xr.Dataset | xr.DataArray) -> dict[str, Any]:
    """Give the camera's ``station``, ``latitude`` and ``longitude``."""
    site = site_coords(frames)
    if "camera" not in frames.coords:  # a series, which has its site as coordinates
        site |= {name: frames[name].variable for name in site if name in frames.coords}
    return {name: site[name].values.flat[0] for name in ("station", "latitude", "longitude")}


def _for_each_reading(readings: xr.DataArray, name: str, default: str | float) -> NDArray[Any]:
    """Give a coordinate, which may be a scalar or absent, with one value for each reading."""
    return np.broadcast_to(readings.coords.get(name, default), readings.shape)
