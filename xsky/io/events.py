"""Reading back the table of flashes that ``xsky lightning`` wrote."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.cf import describe
from xsky.core.errors import FileError
from xsky.io import cells
from xsky.io.tables import Column, parse_tables, read_texts

_NEEDED = ("time", "end_time", "azimuth", "station", "latitude", "longitude")
_TEXT = {"station", "source", "kind"}
_REMEDY = "Give a table that xsky lightning wrote."


def open_events(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open lightning events that xsky saved as CSV, NetCDF or Zarr."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileError(path, "there is no such file", "Check the path.")
    if engine := {".nc": "netcdf4", ".zarr": "zarr"}.get(path.suffix.lower()):
        try:
            options: dict[str, Any] = {"consolidated": False} if engine == "zarr" else {}
            events = xr.load_dataset(path, engine=engine, **options)
        except (OSError, ValueError) as error:
            raise FileError(path, f"it cannot be read ({error})", _REMEDY) from None
    else:
        events = _read_table(path)
    if missing := [name for name in _NEEDED if name not in events.variables]:
        raise FileError(path, f"it has no {missing[0]!r}", _REMEDY)
    return events


def _read_table(path: Path) -> xr.Dataset:
    names = {name.replace("_", "") for name in _NEEDED}
    table = parse_tables(
        path, read_texts(path), known=lambda h: h.name in names, expected=", ".join(_NEEDED)
    )[0]
    columns = {label: table.column(i) for i, label in enumerate(table.labels) if label}
    mark = cells.decimal_mark(map(columns.get, ("latitude", "longitude", "azimuth"))) or "."
    columns.pop("event", None)
    events = xr.Dataset({name: ("event", _values(c, mark)) for name, c in columns.items()})
    coords = {"time", "station", "latitude", "longitude", clock.FLAG} & events.keys()
    call = f"open_events({path.name!r})"
    return describe(events.set_coords(coords), title="Lightning events", call=call, kind="events")


def _values(column: Column, mark: cells.Mark) -> NDArray[Any]:
    name = column.heading.text
    if name == clock.FLAG:
        return column.map(lambda text: text.lower() in ("true", "1"), bool)
    if name.endswith("time"):
        if not any(":" in text for text in column.distinct) and name in _NEEDED:
            remedy = "Find the flashes again, with --start or in files named by their time."
            raise FileError(column.path, "its times are not dates", remedy)
        return clock.to_utc(cells.read_times(column), None)[0]
    numbers = cells.read_numbers(column, mark)
    if name in _TEXT or numbers.unreadable.any():
        # The apostrophe was put there to keep a spreadsheet from running the text.
        return column.map(lambda text: text[text[:2] in ("'=", "'+", "'-", "'@") :])
    is_whole = all(text.lstrip("-").isdecimal() for text in column.distinct)
    return numbers.values.astype(np.int64) if is_whole else numbers.values
