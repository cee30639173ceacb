"""Reading back the table of flashes that ``xsky lightning`` wrote."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.errors import FileError
from xsky.core.events import COLUMNS, TEXT, describe_events
from xsky.core.outputs import MADE_WITH, ROW_ID
from xsky.io.lazy import open_saved
from xsky.io.paths import base_name
from xsky.io.tables import cells
from xsky.io.tables.parsing import parse_tables
from xsky.io.tables.saved import DAMAGE_REMEDY, read_truths, unguarded
from xsky.io.tables.table import Column
from xsky.io.tables.texts import read_texts
from xsky.io.tables.times import read_times

_NEEDED = ("time", "end_time", "azimuth", "station", "latitude", "longitude")
_REMEDY = "Give a table that xsky lightning wrote."


def open_events(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open lightning events that xsky saved as CSV, NetCDF or Zarr.

    Raises
    ------
    FileError
        If the file is missing, damaged, or not a table of events.

    Examples
    --------
    >>> import xsky
    >>> events = xsky.open_events("flashes.csv")  # doctest: +SKIP
    """
    file = Path(path)
    if file.suffix.lower() in (".nc", ".zarr"):
        if not file.expanduser().exists():
            raise FileError(path, "there is no such file", "Check the path; a URL must be a CSV's.")
        with open_saved(file.expanduser(), _REMEDY) as saved:
            # A cluster may not see the file; and merging may turn its integers into NaN.
            events = saved.load(scheduler="synchronous").drop_encoding()
    else:
        events = _read_table(path)
    missing = [name for name in _NEEDED if name not in events.variables]
    if missing:
        raise FileError(path, f"it has no {missing[0]!r}", _REMEDY)
    if set(events.dims) - {"event"}:
        raise FileError(path, "it is not one row for each event", _REMEDY)
    for name, variable in events.variables.items():
        if name in COLUMNS and COLUMNS[name].dtype is not TEXT:
            is_time = str(name).endswith("time")
            if variable.dtype.kind not in ("Mm" if is_time else "biuf"):
                cause = f"its {name!r} is damaged, or is not {'times' if is_time else 'numbers'}"
                raise FileError(path, cause, _REMEDY)
    title, history = events.attrs.get("title", "Lightning events"), events.attrs.get("history", "")
    opened = describe_events(events, title=title, call=f"open_events({base_name(path)!r})")
    return opened.assign_attrs(history=history) if history else opened


def _read_table(path: str | os.PathLike[str]) -> xr.Dataset:
    needed = {name.replace("_", "") for name in _NEEDED}
    table = parse_tables(
        path,
        read_texts(path),
        known=lambda heading: heading.name in needed,
        expected=", ".join(_NEEDED),
        allow_empty=True,
    )[0]
    columns = {_name(label): table.column(i) for i, label in enumerate(table.labels) if label}
    mark = cells.decimal_mark(map(columns.get, ("latitude", "longitude", "azimuth"))) or "."
    for name in "event", ROW_ID, MADE_WITH:
        columns.pop(name, None)
    events = xr.Dataset(
        {
            name: ("event", _values(name, column, mark), {"long_name": column.heading.text})
            for name, column in columns.items()
        }
    )
    if {"first_frame", "last_frame", "time", "end_time"} <= events.keys():
        is_long = events["last_frame"] > events["first_frame"]
        if (is_long & (events["time"] == events["end_time"])).any():
            cause = "its times have been rounded, as they are when a spreadsheet saves a CSV"
            remedy = "Run the same xsky lightning again, which restores them at once."
            raise FileError(path, cause, remedy)
    coords = {"time", "station", "latitude", "longitude", clock.FLAG} & events.keys()
    return events.set_coords(coords)


def _name(label: str) -> str:
    """Give one of xsky's columns its own name in any letter case, and others one that CF allows."""
    name = re.sub(r"\W+", "_", label.strip()).strip("_")
    is_own = name.lower() in {*COLUMNS, *_NEEDED, clock.FLAG, "event"}
    return name.lower() if is_own else name if name[:1].isalpha() else f"column_{name}"


def _values(name: str, column: Column, mark: cells.Mark) -> NDArray[Any]:
    dtype = COLUMNS[name].dtype if name in COLUMNS else None

    if dtype is bool:
        return read_truths(column)
    if dtype is not None and name.endswith("time"):
        if name in _NEEDED and column.sample and not any(":" in text for text in column.sample):
            remedy = "Find the flashes again, with --start or in files named by their time."
            raise FileError(column.path, "its times are not dates", remedy)
        times = read_times(column).values
        column.refuse(np.isnat(times) & (name in _NEEDED), "is not a time", DAMAGE_REMEDY)
        return times
    numbers = None if dtype is TEXT else cells.read_numbers(column, mark)
    if numbers is None or (dtype is None and numbers.unreadable.any()):
        return column.map(unguarded)
    column.refuse(numbers.unreadable, "is not a number", DAMAGE_REMEDY)
    return numbers.values.astype(dtype if (abs(numbers.values) < 2**31).all() else float)
