"""Saving a result in the format that its file name asks for."""

import os
from pathlib import Path

import pandas as pd
import xarray as xr

from xsky.core.atomic import replacing
from xsky.core.errors import FileError

SUFFIXES = (".csv", ".nc", ".zarr")


def check_result_path(path: str | os.PathLike[str], suffixes: tuple[str, ...] = SUFFIXES) -> None:
    """Refuse a path that a result cannot be written to, before any work is spent on it."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        remedy = f"End the name with {' or '.join(suffixes)}."
        raise FileError(path, "the name does not say which format to write", remedy)
    if path.is_dir() and any(path.iterdir()):
        is_result = (path / "zarr.json").exists() and not (path / "image").exists()
        if not is_result:
            cause = "it is a folder that holds something other than an earlier result"
            raise FileError(path, cause, "Write to another name.")


def write_result(ds: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write CSV, NetCDF or Zarr, by `path`'s suffix. A failure leaves an earlier file as it was."""
    check_result_path(path)
    with replacing(path) as scratch:
        match scratch.suffix.lower():
            case ".csv":
                to_table(ds).to_csv(scratch, index=False, encoding="utf-8-sig")
            case ".nc":
                ds.to_netcdf(scratch)
            case _:
                ds.to_zarr(scratch, consolidated=False)


def to_table(ds: xr.Dataset) -> pd.DataFrame:
    """Flatten a result for a spreadsheet: durations in seconds, and text that cannot run.

    Examples
    --------
    >>> to_table(xr.Dataset({"source": ("event", ["=cmd()", "a.avi"])}))["source"].tolist()
    ["'=cmd()", 'a.avi']
    """
    table = ds.to_dataframe().reset_index()
    for name, column in table.items():
        if column.dtype.kind == "m":
            table[name] = column.dt.total_seconds()
        elif column.dtype.kind == "O":
            table[name] = column.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    return table
