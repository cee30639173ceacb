"""Saving a result in the format that its file name asks for."""

import warnings
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
import xarray as xr
from dask.callbacks import Callback

from xsky.core.atomic import check_writable, free_bytes, replacing
from xsky.core.errors import FileError
from xsky.core.outputs import check_columns_kept, check_not_growing
from xsky.core.types import PathLike, ProgressCallback, ignore_progress
from xsky.parallel.cluster import compute, current_client

if TYPE_CHECKING:
    from zarr.abc.store import Store

SUFFIXES = (".csv", ".nc", ".zarr")
#: Its byte order mark tells Excel that the text is UTF-8.
CSV_ENCODING = "utf-8-sig"
#: zlib is the one filter that every NetCDF library reads. Higher levels gain little, slowly.
_COMPRESSION = {"zlib": True, "complevel": 1, "shuffle": True, "contiguous": False}
#: A result may be this much smaller than one of its maps suggests.
_SIZE_MARGIN = 2
#: Matches the start of a text that a spreadsheet would run as a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r])"


def check_result_path(
    path: PathLike, suffixes: tuple[str, ...] = SUFFIXES, *, grows: bool = False
) -> None:
    """Refuse a path that a result cannot be written to. Call this before any slow work.

    `grows` says that the result will be extended, and not replaced.
    """
    _check_name(path, suffixes)
    check_writable(path)
    if not grows:
        check_not_growing(path)


def _check_name(path: PathLike, suffixes: tuple[str, ...]) -> None:
    """Refuse an unknown suffix, and a folder that must not be replaced."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        remedy = f"End the name with {' or '.join(suffixes)}."
        raise FileError(path, "the name does not say which format to write", remedy)
    if path.is_dir() and any(path.iterdir()):
        is_zarr = (path / "zarr.json").exists() or (path / ".zgroup").exists()
        is_cube = (path / "image").exists()
        if is_cube or not is_zarr:
            cause = "it is a folder that holds something other than an earlier result"
            raise FileError(path, cause, "Write to another name.")


def check_room(ds: xr.Dataset, path: PathLike) -> None:
    """Refuse maps that clearly cannot fit on the disk. In doubt, one of them is computed."""
    free = free_bytes(path)
    names = [name for name, data in ds.items() if data.ndim > 1 and "time" in data.dims]
    if ds.nbytes <= free or not names:
        return
    count = ds.sizes["time"]
    (sample,) = compute(ds[names].isel(time=count // 2))
    size = count * sum(len(zlib.compress(data.values.tobytes(), 1)) for data in sample.values())
    if size > _SIZE_MARGIN * free:
        cause = f"there is no room for about {size / 1e6:,.0f} MB, with {free / 1e6:,.0f} MB free"
        remedy = "Free some space, or ask for a coarser grid or fewer times."
        raise FileError(path, cause, remedy)


def write_result(
    ds: xr.Dataset,
    path: PathLike,
    *,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write CSV, NetCDF or Zarr, by `path`'s suffix. A failure leaves an earlier file as it was.

    While a lazy result is computed, `progress` is called with the steps done and their total.
    """
    _check_name(path, SUFFIXES)
    check_columns_kept(path, [*ds.variables, *ds.dims])
    check_room(ds, path)
    with replacing(path) as scratch:
        save(ds, scratch, progress)


def save(ds: xr.Dataset, path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Write a dataset to a scratch path that `replacing` gave."""
    client = current_client() if dask.is_dask_collection(ds) else None

    def report_task(_key: Any, _value: Any, _graph: Any, state: Any, _worker: Any) -> None:
        """Report progress after each task. Only Dask's local schedulers call this."""
        done = len(state["finished"])
        remaining = len(state["ready"]) + len(state["waiting"]) + len(state["running"])
        progress(done, done + remaining)

    with Callback(posttask=report_task):
        suffix = path.suffix.lower()
        if suffix == ".csv":
            to_table(ds.compute()).to_csv(path, index=False, encoding=CSV_ENCODING)
        elif suffix == ".zarr":
            from xsky.io.shared_store import SharedStore

            ds.to_zarr(SharedStore(path), zarr_format=3, consolidated=False)
            consolidate(path)
        elif client is not None:
            from xsky.io.netcdf import write_from_cluster

            write_from_cluster(_compressed(ds), path, client, progress)
        else:
            _compressed(ds).to_netcdf(path, engine="netcdf4")


def consolidate(store: "Path | Store") -> None:
    """Copy every array's metadata into a Zarr store's root, where `xarray.open_zarr` looks."""
    import zarr

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)


def _compressed(ds: xr.Dataset) -> xr.Dataset:
    """Ask for NetCDF's compression of every array of numbers, in a chunk for each time's map."""
    ds = ds.copy()
    for variable in ds.variables.values():
        if variable.ndim and variable.size and variable.dtype.kind in "biufMm":
            variable.encoding = variable.encoding | _COMPRESSION
            if variable.ndim > 2:
                variable.encoding["chunksizes"] = (1,) * (variable.ndim - 2) + variable.shape[-2:]
    return ds


def to_table(ds: xr.Dataset) -> pd.DataFrame:
    """Flatten a result for a spreadsheet.

    Durations become seconds. Text that would run as a formula gets an apostrophe in front.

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
            table[name] = column.replace(_FORMULA_START, "'", regex=True)
    return table
