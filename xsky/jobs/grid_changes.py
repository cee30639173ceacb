"""Deciding which stored maps must be made again when the reports change."""

import numpy as np
import pandas as pd
import xarray as xr
from xxhash import xxh32_hexdigest

from xsky.core.durations import to_nanoseconds
from xsky.core.types import Nanoseconds
from xsky.io.period import Period
from xsky.jobs.job import describe_grid

#: A map is not made again from less than this share of its stations.
_MIN_STATION_SHARE = 0.5


def window_checksums(reports: xr.Dataset | None, times: Nanoseconds, window: int) -> list[str]:
    """Hash the reports within a window of each time. Their order and their files do not matter."""
    if reports is None:
        return [""] * len(times)
    names = sorted(
        str(name)
        for name, variable in reports.variables.items()
        if variable.dtype.kind in "fM" and variable.ndim
    )
    reports = reports.reset_coords()  # or broadcasting would copy them for every column
    report_time, *columns = (
        column.to_numpy().ravel()
        for column in xr.broadcast(reports["time"], *map(reports.get, names))
    )
    hashes = np.zeros(len(report_time), np.uint64)
    for values in columns:
        # A missing value is passed over, because another file may or may not bring its column.
        mixed = pd.util.hash_array(hashes ^ pd.util.hash_array(values, categorize=False))
        hashes = np.where(pd.isna(values), hashes, mixed)
    order = np.argsort(report_time, kind="stable")
    report_times = to_nanoseconds(report_time[order])
    totals = np.append(np.uint64(0), hashes[order]).cumsum()
    starts = report_times.searchsorted(times - window)
    stops = report_times.searchsorted(times + window, side="right")
    return [xxh32_hexdigest(total.tobytes()) for total in totals[stops] - totals[starts]]


def has_other_defaults(maps: xr.Dataset, stored: xr.Dataset, changing: Period) -> bool:
    """Say whether two series differ in grid, radii or window, or in times outside a period."""

    def defaults(series: xr.Dataset) -> tuple[object, ...]:
        times = to_nanoseconds(series["time"])
        other_times = np.delete(times, changing.of(times)).tolist()
        radii = np.ravel(series.attrs["radii"]).tolist()
        return describe_grid(series), radii, series.attrs["window"], other_times

    return defaults(maps) != defaults(stored)


def without_poorer_maps(maps: xr.Dataset, stored: xr.Dataset) -> xr.Dataset:
    """Leave out the maps whose reports are mostly gone, so that the stored ones stay.

    A file of each station's latest report loses its earlier reports whenever it is written.
    """
    stored_at = {time: at for at, time in enumerate(to_nanoseconds(stored["time"]).tolist())}
    station_counts = maps["station_count"].max(set(maps["station_count"].dims) - {"time"}).values
    kept = [
        at
        for at, time in enumerate(to_nanoseconds(maps["time"]).tolist())
        if time not in stored_at
        or station_counts[at] >= _MIN_STATION_SHARE * stored["station_count"][stored_at[time]].max()
    ]
    return maps.isel(time=kept)
