"""Joining the reports of many blocks and files, and removing repeats."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from xsky.core.errors import FileError
from xsky.core.reports import COORDINATES, number_sites
from xsky.io.paths import base_name
from xsky.io.tables.guessing.place import MAX_REPEATED_SHARE
from xsky.io.tables.rows import Mask, Tally
from xsky.io.tables.stations.blocks import IS_9999, Arrays
from xsky.io.tables.stations.quantities import QUANTITIES, TEN_KM
from xsky.io.tables.stations.roles import MAIN_ROLES

# What a report holds for a variable that only other files have. Any other gets NaN.
_ABSENT = {"censored": np.int8(0), "is_camera": np.False_, IS_9999: np.False_}
_OPTIONAL = {*QUANTITIES, *_ABSENT, "visibility"}
_COMPLETED = {"air_temperature", "dew_point_temperature", "cloud_base_height", "altitude"}


@dataclass
class Reports:
    """The usable reports of one table."""

    path: str
    #: The table's headings, by which the files of one feed are known.
    labels: tuple[str, ...]
    is_utc: bool
    #: The stated units of columns that keep their own.
    units: dict[str, str]
    blocks: list[Arrays] = field(default_factory=list)


def join(tables: Sequence[Reports], tally: Tally) -> Arrays:
    """Put the reports of all the tables end to end."""
    _require_alike(tables)
    _settle_9999(tables, tally)
    blocks = [block for table in tables for block in table.blocks]
    names = dict.fromkeys(name for block in blocks for name in block if name != IS_9999)
    sizes = [len(block["time"]) for block in blocks]
    joined = {}
    for name in names:
        parts = [
            block.pop(name) if name in block else np.full(size, _ABSENT.get(name, np.nan))
            for block, size in zip(blocks, sizes, strict=True)
        ]
        joined[name] = np.concatenate(parts)
    return joined


def without_repeats(source: str, arrays: Arrays, unnamed: int | None, tally: Tally) -> Arrays:
    """Keep one report for each site and time: the lowest, so that fog stays and order is moot.

    Reports with no name and no position, whose station number is `unnamed`, may be from several
    stations. They are repeats only if their values are equal too.
    """
    ticks, station = arrays["time"].view(np.int64), arrays["station"]
    is_new_time = ticks[1:] != ticks[:-1]  # the reports are in order of time
    if (is_new_time | (station[1:] > station[:-1])).all():
        return arrays
    time_codes = np.cumsum(np.append(False, is_new_time))
    if pd.Index(time_codes * (station.max() + 1) + station).is_unique:
        return arrays
    site = number_sites(station, arrays["latitude"], arrays["longitude"])
    keys = time_codes * (site.max() + 1) + site
    rivals = np.flatnonzero(pd.Index(keys).duplicated(keep=False))
    names = [name for name in arrays if name not in COORDINATES]
    rows = pd.DataFrame({name: arrays[name][rivals] for name in names}, rivals)
    rows.insert(0, " key", keys[rivals])
    rows = rows.sort_values(sorted(names, key=lambda name: name != "visibility"), kind="stable")
    is_repeat = np.zeros(len(keys), bool)
    is_repeat[rows.index] = rows.duplicated(" key")
    differs = np.zeros(len(keys), bool)
    differs[rows.index] = ~rows.duplicated()
    differs &= is_repeat

    is_timeless = arrays["time"].dtype.kind == "m"
    is_unknown = differs & (station == unnamed)
    if is_timeless and differs.mean() > MAX_REPEATED_SHARE:
        cause = "its stations report many times each, but no column is headed as the time"
        raise FileError(source, cause, 'Name it, as in columns={"time": "HEADING"}.')
    if is_unknown.mean() > MAX_REPEATED_SHARE:
        cause = "many rows have the same time and different values, and none names its station"
        remedy = 'Give columns={"station": "HEADING"}, or open each station\'s files separately.'
        raise FileError(source, cause, remedy)
    is_known_station = station[rows.index] != unnamed
    _complete_from_repeats(arrays, rows[is_known_station])
    keep = np.ones(len(keys), bool)
    tally.drop(keep, is_repeat & ~is_unknown, "that repeat a station and time")
    return _filtered(arrays, keep)


def _complete_from_repeats(arrays: Arrays, rows: pd.DataFrame) -> None:
    """Give a report the values that it lacks and its repeats have, as in a file for each value."""
    for name in _COMPLETED & arrays.keys():
        first_given = rows.groupby(" key")[name].transform("first")
        arrays[name][rows.index] = rows[name].fillna(first_given)


def in_order_of_time(arrays: Arrays) -> Arrays:
    """Sort reports so that they can be sliced by time. Those at one time keep their order."""
    ticks = arrays["time"].view(np.int64)
    if (ticks[1:] >= ticks[:-1]).all():
        return arrays
    order = np.argsort(ticks, kind="stable")
    return {name: array[order] for name, array in arrays.items()}


def _require_alike(tables: Sequence[Reports]) -> None:
    first = tables[0]
    name = base_name(first.path)
    is_timeless = first.blocks[0]["time"].dtype.kind == "m"
    for table in tables[1:]:
        different = set(table.blocks[0]) ^ set(first.blocks[0])
        if different - _OPTIONAL or table.units != first.units:
            cause = f"it holds other quantities than {name}"
            raise FileError(table.path, cause, "Open the two separately.")
        if (table.blocks[0]["time"].dtype.kind == "m") != is_timeless:
            cause = f"only one of it and {name} has times"
            raise FileError(table.path, cause, "Add a column 'time' to the other.")
        if table.is_utc != first.is_utc:
            cause = f"only one of it and {name} has a known time zone"
            raise FileError(table.path, cause, "Give timezone=, such as timezone='Asia/Shanghai'.")
    if len(tables) > 1 and is_timeless:
        cause = "it has no times, so its rows cannot be told from those of the other tables"
        raise FileError(first.path, cause, "Add a column 'time', or open each one separately.")


def _settle_9999(tables: Sequence[Reports], tally: Tally) -> None:
    """Take 9999 m for a missing code in a feed that goes above 10 km, and refuse it in any other.

    All of a feed's files decide that together, since in a foggy hour's file nothing goes higher.
    """
    blocks = [(table, block) for table in tables for block in table.blocks if IS_9999 in block]
    goes_higher = {table.labels for table, block in blocks if (block["visibility"] > TEN_KM).any()}
    for table, block in blocks:
        is_9999 = block[IS_9999]
        if not is_9999.any():
            continue
        if table.labels not in goes_higher:
            cause = "its visibility of 9999 m could mean '10 km or more', or a missing value"
            remedy = "Give units='metar' for the first, or missing=[9999] for the second."
            raise FileError(table.path, cause, remedy)
        block["visibility"][is_9999] = np.nan
        is_empty = np.all([np.isnan(block[name]) for name in MAIN_ROLES if name in block], axis=0)
        keep = np.ones(len(is_9999), bool)
        tally.drop(keep, is_9999 & is_empty, "with no value")
        block.update(_filtered(block, keep))


def _filtered(arrays: Arrays, keep: Mask) -> Arrays:
    return arrays if keep.all() else {name: array[keep] for name, array in arrays.items()}
