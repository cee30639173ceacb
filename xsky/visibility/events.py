"""Fog events, and the hours of fog in each day, from cameras and meters alike."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.camera.camera import Camera
from xsky.core import clock
from xsky.core.cf import describe
from xsky.core.checks import check_number
from xsky.core.durations import parse_duration, to_nanoseconds
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.fog import FOG_LIMIT
from xsky.core.reports import number_sites
from xsky.core.types import Duration
from xsky.core.units import to_units
from xsky.visibility.quality import Quality

# The defaults are rules of thumb.
_CLEAR_RATIO = 1.2  # times the threshold
_GAP_STEPS = 3  # a gap is longer than this many of a station's usual steps,
_MIN_GAP = 30 * 60 * 10**9  # and than this many nanoseconds
_MAX_STEP = 12 * 3600 * 10**9  # a longer step is a gap, however seldom the station reports

_HOUR = 3600 * 10**9
_MAX_METRES = 1e6
_SITE_DEFAULTS = {"station": Camera.name, "latitude": np.nan, "longitude": np.nan}
_EVENT_ATTRS: dict[str, dict[str, str]] = {
    "end_time": {"long_name": "time of the first clear reading, or else of the last reading"},
    "duration": {"long_name": "time from the onset to the end"},
    "lowest_visibility": {
        "standard_name": "visibility_in_air",
        "long_name": "lowest visibility",
        "units": "m",
    },
    "onset_seen": {"long_name": "whether there is a reading without fog just before the event"},
    "clearance_seen": {"long_name": "whether there is a clear reading just after the event"},
}


def fog_events(
    ds: xr.Dataset | xr.DataArray,
    *,
    threshold: float = FOG_LIMIT,
    clear_above: float | None = None,
    min_duration: Duration = "0min",
    max_gap: Duration | None = None,
) -> xr.Dataset:
    """Find when each fog began and ended, and how dense it became.

    Parameters
    ----------
    ds
        A camera's series, several of them joined by ``xarray.concat``, station reports, or metres
        along ``time``. Missing values are skipped.
    threshold
        Fog begins at the first reading under this many metres.
    clear_above
        It ends at the first reading of at least this many metres; by default, 1.2 times
        `threshold`. So a visibility that wavers around the threshold gives one event.
    min_duration
        Shorter events are left out.
    max_gap
        A longer time with no reading ends an event, with its end not seen. By default it is three
        of the station's usual steps, but at least 30 minutes and at most 12 hours.

    Returns
    -------
    xarray.Dataset
        Along ``event``, in order of time: ``station``, ``time`` (the onset), ``end_time``,
        ``duration``, ``lowest_visibility`` (m), ``onset_seen`` and ``clearance_seen``. Where an
        end was not seen, the fog may have lasted longer.

    Raises
    ------
    XskyError
        If `ds` has no visibility at all, as from an uncalibrated camera.

    See Also
    --------
    xsky.visibility.fog_hours : The hours of fog in each day.
    xsky.visibility.score_events : Compare a camera's events with a meter's.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> times = xr.date_range("2021-04-13", periods=6, freq="h")
    >>> meter = xr.DataArray([5000, 800, 1100, 300, 4000, 900], {"time": times})
    >>> events = xsky.visibility.fog_events(meter)
    >>> events.end_time.dt.hour.values, events.clearance_seen.values
    (array([4, 5]), array([ True, False]))
    >>> events.lowest_visibility.values
    array([300., 900.])
    """
    shortest = parse_duration("min_duration", min_duration)
    readings = _classify(ds, threshold, clear_above, max_gap)
    foggy = readings[readings["in_fog"]]
    begins = ~(readings["in_fog"].shift(fill_value=False) & readings["follows"])[foggy.index]
    first, last = foggy[begins], foggy[begins.shift(-1, fill_value=True)]
    onset, end = first["time"].to_numpy(), last["until"].to_numpy()

    time_dtype = f"{ds['time'].dtype.kind}8[ns]"
    columns: dict[str, NDArray[Any]] = {
        "time": onset.view(time_dtype),
        "end_time": end.view(time_dtype),
        "duration": (end - onset).view("m8[ns]"),
        "lowest_visibility": foggy["visibility"].groupby(begins.cumsum()).min().to_numpy(),
        "onset_seen": first["follows"].to_numpy(),
        "clearance_seen": (last["until"] > last["time"]).to_numpy(),
    } | _site_columns(first)
    order = np.argsort(onset, kind="stable")
    kept = order[(end - onset)[order] >= shortest]
    events = xr.Dataset(
        {name: ("event", values[kept], _EVENT_ATTRS.get(name)) for name, values in columns.items()}
    ).set_coords(["time", *_SITE_DEFAULTS])
    if clock.clock_of(ds) != "elapsed":
        events = clock.mark(events, clock.is_utc(ds))
    call = (
        f"fog_events(threshold={threshold}, clear_above={clear_above}, "
        f"min_duration={min_duration!r}, max_gap={max_gap!r})"
    )
    history = ds.attrs.get("history", "")
    return describe(events, title="Fog events", call=call, kind="fog_events", history=history)


def fog_hours(
    ds: xr.Dataset | xr.DataArray,
    *,
    threshold: float = FOG_LIMIT,
    clear_above: float | None = None,
    max_gap: Duration | None = None,
    timezone: str | None = None,
) -> xr.Dataset:
    """Give each station's hours of fog in each day, and the hours for which it was observed.

    Parameters
    ----------
    ds, threshold, clear_above, max_gap
        As for `xsky.visibility.fog_events`. The hours of fog are those inside its events.
    timezone
        The zone whose midnights part the days; by default, the clock of `ds`.

    Returns
    -------
    xarray.Dataset
        ``fog_hours`` and ``observed_hours``, by ``station`` and ``day``. A day that was not
        observed at all has NaN hours of fog.

    Raises
    ------
    XskyError
        If `ds` has no dates, or no visibility at all.

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> times = xr.date_range("2021-04-13 21:00", periods=6, freq="h")
    >>> meter = xr.DataArray([5000, 800, 400, 300, 4000, 9000], {"time": times})
    >>> xsky.visibility.fog_hours(meter).fog_hours.values
    array([[2., 1.]])
    """
    readings = _classify(ds, threshold, clear_above, max_gap)
    if clock.clock_of(ds) == "elapsed" or readings.empty:
        raise XskyError("Hours of fog in each day need readings with dates. Give start=.")
    if timezone is not None:
        clock.require_utc(ds, "Finding the days of a time zone")
    doubtful = count_possible_fog(ds)
    if doubtful:
        message = (
            f"{doubtful:,} frames are flagged possible_fog and are not counted, so there may have "
            "been more fog. Fit the camera's model again, to labels that include fog."
        )
        warnings.warn(message, XskyWarning, stacklevel=2)
    zone = clock.parse_zone(timezone or "UTC")
    ends = pd.to_datetime([readings["time"].min(), readings["time"].max()], utc=True)
    first_day, last_day = ends.tz_convert(zone).tz_localize(None).normalize()
    days = pd.date_range(first_day, last_day + pd.Timedelta(days=1), unit="ns")
    is_summer_time = np.ones(len(days), bool)  # used only where a midnight comes twice
    local = days.tz_localize(zone, ambiguous=is_summer_time, nonexistent="shift_forward")
    midnights = to_nanoseconds(local.tz_convert(None))

    by_site = [site for _, site in readings.groupby("site")]
    observed = np.array([_hours_between(midnights, site) for site in by_site])
    in_fog = np.array([_hours_between(midnights, site[site["in_fog"]]) for site in by_site])
    dims = "station", "day"
    sites = _site_columns(readings.drop_duplicates("site"))
    hours = xr.Dataset(
        {
            "fog_hours": (dims, np.where(observed, in_fog, np.nan), _hour_attrs("in fog")),
            "observed_hours": (dims, observed, _hour_attrs("observed")),
        },
        {name: ("station", values) for name, values in sites.items()},
    )
    hours.coords["day"] = "day", days[:-1], {"long_name": f"date in {timezone or 'the input'}"}
    is_utc = np.full(len(days) - 1, clock.is_utc(ds) and timezone is None)
    hours.coords[clock.FLAG] = "day", is_utc, clock.FLAG_ATTRS
    call = f"fog_hours(threshold={threshold}, clear_above={clear_above}, max_gap={max_gap!r})"
    return describe(hours, title="Hours of fog", call=call, history=ds.attrs.get("history", ""))


def count_possible_fog(ds: xr.Dataset | xr.DataArray) -> int:
    """Count the frames of a camera's series that were too hazy for its model to judge."""
    if not isinstance(ds, xr.Dataset) or "quality_flag" not in ds:
        return 0
    return int((ds["quality_flag"] == Quality.POSSIBLE_FOG).sum())


def clearing_limit(threshold: float, clear_above: float | None) -> float:
    """Check both limits, and give the metres at which a fog ends."""
    check_number("threshold", threshold, 1, _MAX_METRES)
    if clear_above is None:
        return _CLEAR_RATIO * threshold
    check_number("clear_above", clear_above, threshold, _MAX_METRES)
    return clear_above


def _classify(
    ds: xr.Dataset | xr.DataArray,
    threshold: float,
    clear_above: float | None,
    max_gap: Duration | None,
) -> pd.DataFrame:
    """Tabulate the readings by site and time, and add three columns.

    ``follows`` says that there is no gap before the reading. ``until`` is the time of the next
    reading, or the reading's own if a gap comes next. ``in_fog`` is the state after the reading.
    """
    clear_above = clearing_limit(threshold, clear_above)
    readings = _tabulate(ds)

    same_site = readings["site"] == readings["site"].shift()
    step = readings["time"] - readings["time"].shift(fill_value=0)
    if max_gap is None:
        longest_step = (_GAP_STEPS * readings["usual_step"]).clip(_MIN_GAP, _MAX_STEP)
        follows = same_site & (step <= longest_step)
    else:
        follows = same_site & (step <= parse_duration("max_gap", max_gap))
    next_time = readings["time"].shift(-1, fill_value=0)
    until = next_time.where(follows.shift(-1, fill_value=False), readings["time"])

    # A reading between the two limits keeps the state of the last reading that decided one.
    is_low = (readings["visibility"] < threshold).to_numpy()
    decides = is_low | (readings["visibility"] >= clear_above) | ~follows
    last_deciding = np.maximum.accumulate(np.where(decides, np.arange(len(readings)), 0))
    return readings.assign(follows=follows, until=until, in_fog=is_low[last_deciding])


def _tabulate(ds: xr.Dataset | xr.DataArray) -> pd.DataFrame:
    """Give a row for each reading, in order of site and time. Of two at once, the lower is kept.

    ``usual_step`` is the site's median time between readings. A camera's flagged frames count in
    it. Otherwise a few readings, hours apart, would seem to cover the hours between them.
    """
    visibility = ds.get("visibility") if isinstance(ds, xr.Dataset) else ds
    if visibility is None or "time" not in visibility.coords or ds["time"].dtype.kind not in "mM":
        raise XskyError(
            "Fog events need visibility with times: a series from ds.sky.visibility(), or reports "
            "from xsky.open_stations()."
        )
    visibility = to_units(visibility, "m", default="m").compute()
    if set(visibility.dims) & {"latitude", "longitude"}:
        raise XskyError("Fog events are for stations, not maps. Select one cell of the map first.")

    def flat(values: xr.DataArray) -> NDArray[Any]:
        return np.ravel(values.variable.set_dims(dict(visibility.sizes)).to_numpy())

    def column(name: str) -> NDArray[Any]:
        values = visibility.coords.get(name, xr.DataArray(_SITE_DEFAULTS.get(name)))
        return flat(values)

    metres, times = visibility.to_numpy().ravel().astype(float), column("time")
    known = np.isfinite(metres) & ~np.isnat(times)
    if len(metres) and not known.any():
        raise XskyError(
            "Every visibility is missing, so nothing is known about fog. For a camera, look at "
            "quality_flag; an uncalibrated one needs xsky.visibility.fit()."
        )
    if (metres < 0).any():
        raise XskyError("A visibility is negative. Replace missing-value codes with NaN.")
    tried = known
    if isinstance(ds, xr.Dataset) and "quality_flag" in ds:
        tried = known | ((flat(ds["quality_flag"]) > 0) & ~np.isnat(times))
    site = {name: column(name)[tried] for name in _SITE_DEFAULTS}
    table = pd.DataFrame(site | {"time": to_nanoseconds(times[tried]), "visibility": metres[tried]})
    table["site"] = number_sites(*site.values())
    table = table.sort_values(["site", "time", "visibility"]).drop_duplicates(["site", "time"])
    steps = table.groupby("site")["time"].diff()
    table["usual_step"] = steps.groupby(table["site"]).transform("median")
    readings: pd.DataFrame = table[np.isfinite(table["visibility"])]
    return readings.reset_index(drop=True)


def _site_columns(readings: pd.DataFrame) -> dict[str, NDArray[Any]]:
    return {
        "station": readings["station"].astype(str).to_numpy(object),
        "latitude": readings["latitude"].to_numpy(float),
        "longitude": readings["longitude"].to_numpy(float),
    }


def _hours_between(midnights: NDArray[np.int64], readings: pd.DataFrame) -> NDArray[np.float64]:
    """Add up how long one site's readings hold, in each day."""
    if readings.empty:
        return np.zeros(len(midnights) - 1)
    start = readings["time"].to_numpy()
    length = readings["until"].to_numpy() - start
    before = np.cumsum(length) - length
    latest = np.maximum(start.searchsorted(midnights, side="right") - 1, 0)
    total = before[latest] + np.clip(midnights - start[latest], 0, length[latest])
    return np.asarray(np.diff(total) / _HOUR)


def _hour_attrs(state: str) -> dict[str, str]:
    return {"long_name": f"hours {state}", "units": "h"}
