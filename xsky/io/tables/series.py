"""`open_series`: reading back the visibility that xsky saved."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core import cf, clock
from xsky.core.errors import FileError
from xsky.core.fog import GRADE_ATTRS
from xsky.core.outputs import MADE_WITH, ROW_ID
from xsky.core.reports import COORDINATES, VISIBILITY_ATTRS
from xsky.core.types import PathLike
from xsky.core.units import to_units
from xsky.io.lazy import open_saved
from xsky.io.tables import cells, times
from xsky.io.tables.parsing import parse_tables
from xsky.io.tables.saved import DAMAGE_REMEDY, read_truths, unguarded
from xsky.io.tables.table import Column
from xsky.io.tables.texts import NETCDF, open_documents, read_texts

_REMEDY = "Give a series that xsky visibility wrote."
# A CSV file holds no attributes, so they are given again.
_ATTRS: dict[str, dict[str, Any]] = {
    "visibility": VISIBILITY_ATTRS,
    "visibility_lower": {"long_name": "lower end of the 80% interval", "units": "m"},
    "visibility_upper": {"long_name": "upper end of the 80% interval", "units": "m"},
    "fog_probability": {"long_name": "probability of visibility under 1,000 m", "units": "1"},
    "fog_grade": GRADE_ATTRS,
    "clarity": {"long_name": "share of its clear-air contrast that the scene keeps", "units": "1"},
    "quality_flag": {"long_name": "sum of the quality flags"},
    clock.FLAG: clock.FLAG_ATTRS,
}
_INTEGERS = {"fog_grade": np.int8, "quality_flag": np.int16}
_YES_OR_NO = (clock.FLAG, "was_fitted")
_PLACE = ("station", "latitude", "longitude")
_IN_REPORTS = {
    "visibility": "m",
    "visibility_lower": "m",
    "visibility_upper": "m",
    "air_temperature": "K",
    "dew_point_temperature": "K",
    "cloud_base_height": "m",
    "altitude": "m",
}


def open_series(path: PathLike) -> xr.Dataset:
    r"""Open a series of visibility that xsky saved as CSV, NetCDF or Zarr.

    Raises
    ------
    FileError
        If the file is missing, damaged, or not a series.

    See Also
    --------
    xsky.open_stations : Opens the same files as reports, which can be mapped.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import xsky
    >>> file = Path(tempfile.mkdtemp()) / "harbour.csv"
    >>> _ = file.write_text("time,visibility,time_is_utc\n2021-04-13 05:00:00,850,True")
    >>> xsky.open_series(file).visibility.sel(time="2021-04-13 05:00").item()
    850.0
    """
    is_zarr = Path(path).suffix.lower() == ".zarr"
    if is_zarr or open_documents(path)[0].binary_format == NETCDF:
        series = _load(path, _REMEDY).drop_vars(ROW_ID, errors="ignore")
    else:
        series = _read_csv(path)
    if "visibility" not in series or series["visibility"].dims != ("time",):
        raise FileError(path, "it holds no visibility along time alone", _REMEDY)
    return cf.describe_time(series)


def read_saved_rows(path: str) -> pd.DataFrame:
    """Return a row for each report in NetCDF or Zarr: a series, reports, or stations by time."""
    remedy = "Open it with xarray, and give the DataFrame of its stations."
    ds = _load(path, remedy)
    has_grid = {"latitude", "longitude"} & set(ds.dims) or ds.attrs.get("xsky_kind") == "maps"
    if "visibility" not in ds or "time" not in ds.variables or has_grid:
        cause = "it is NetCDF or Zarr, but holds no series of visibility and no station reports"
        raise FileError(path, cause, remedy)
    if ds["time"].dtype.kind != "M":
        remedy = "Make the series again, from frames that have a clock."
        raise FileError(path, "its times are not dates", remedy)
    if ds.attrs.get("xsky_kind") is None and "units" not in ds["visibility"].attrs:
        raise FileError(path, "its visibility does not state its unit", remedy)
    ds = clock.mark(ds, clock.is_utc(ds))
    names = [*_IN_REPORTS, *COORDINATES, clock.FLAG, "censored", "uncertainty", "is_camera"]
    shape = ds["visibility"].variable
    columns = {}
    for name in names:
        if name in ds.variables and set(ds[name].dims) <= set(shape.dims):
            data = to_units(ds[name], _IN_REPORTS[name]) if name in _IN_REPORTS else ds[name]
            columns[name] = data.variable.set_dims(shape.sizes).to_numpy().ravel()
    return pd.DataFrame(columns)


def _load(path: PathLike, remedy: str) -> xr.Dataset:
    file = Path(path).expanduser()
    if not file.exists():
        raise FileError(path, "there is no such file", "Check the path; a URL must be a CSV's.")
    with open_saved(file, remedy, step=-1) as saved:
        return saved.load(scheduler="synchronous").drop_encoding()  # a cluster may not see it


def _read_csv(path: PathLike) -> xr.Dataset:
    table = parse_tables(
        path,
        read_texts(path),
        known=lambda heading: heading.name in ("time", "visibility", "timeisutc"),
        expected="time and visibility",
    )[0]
    columns = {label.lower(): table.column(i) for i, label in enumerate(table.labels) if label}
    has_own_column = any(name in _ATTRS and name != "visibility" for name in columns)
    if "time" not in columns or "visibility" not in columns or not has_own_column:
        raise FileError(path, "it is not a series", f"{_REMEDY} Other tables need open_stations.")
    columns = {name: column for name, column in columns.items() if name not in (ROW_ID, MADE_WITH)}
    mark = cells.decimal_mark(map(columns.get, ("latitude", "clarity", "visibility"))) or "."
    arrays = {name: _values(name, column, mark) for name, column in columns.items()}
    series = xr.Dataset(
        {
            name: ("time", values, _ATTRS.get(name, {"long_name": name}))
            for name, values in arrays.items()
        }
    )
    for name in [name for name in _PLACE if name in series]:
        if series[name].to_series().nunique(dropna=False) > 1:
            raise FileError(path, "it holds several stations", "Open it with open_stations.")
        series[name] = series[name].isel(time=0, drop=True)
    coordinates = [*_PLACE, "source", "source_frame", *_YES_OR_NO]
    series = series.set_coords([name for name in coordinates if name in series])
    call = f"open_series({Path(path).name!r})"
    return cf.describe(series, title="Visibility", call=call, kind="series")


def _values(name: str, column: Column, mark: cells.Mark) -> NDArray[Any]:
    if name in _YES_OR_NO:
        return read_truths(column)
    if name == "time" and any(re.search(r"\d[-/:]\d", text) for text in column.sample):
        values = times.read_times(column).values
        column.refuse(np.isnat(values), "is not a time", DAMAGE_REMEDY)
        return values
    numbers = None if name in ("station", "source") else cells.read_numbers(column, mark)
    if numbers is None or (name not in (*_ATTRS, "time") and numbers.unreadable.any()):
        return column.map(unguarded)
    column.refuse(numbers.unreadable, "is not a number", DAMAGE_REMEDY)
    if name == "time":  # frames with no clock count seconds from the first
        column.refuse(~(abs(numbers.values) < 1e9), "is not a time", DAMAGE_REMEDY)
        return np.round(numbers.values * 1e9).astype("m8[ns]")
    if name in _INTEGERS or name == "source_frame":
        column.refuse(~(abs(numbers.values) < 2**31), "is not a whole number", DAMAGE_REMEDY)
        return numbers.values.astype(_INTEGERS.get(name, np.int64))
    return numbers.values.astype(np.float32 if name in _ATTRS else np.float64)
