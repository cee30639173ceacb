"""Opening NetCDF, Zarr and GRIB files lazily, so that an error in a Dask task names its file."""

import json
import re
import struct
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from xsky.core.cf import FORMAT_VERSION
from xsky.core.errors import FileError
from xsky.core.outputs import ROW_ID
from xsky.io.paths import reading

#: Zarr fills a missing chunk with zeros, which xarray decodes as this time.
_LOST_TIME = np.datetime64("1970-01-01", "s")

#: The start of an HDF5 global heap: its signature, version 1, and its size in 8 bytes.
_HEAP_HEADER = re.compile(b"GCOL\x01\0\0\0(?P<size>.{8})", re.DOTALL)
#: The start of an entry in such a heap: its index, 6 bytes that are not needed here, and its size.
_ENTRY_HEADER = struct.Struct("<H6xQ")
_ENTRY_ALIGNMENT = 8  # bytes
#: How much of a file is searched for heaps. Those that list the dimensions are near the start.
_HEAP_SEARCH_BYTES = 2**20


def check_heaps(path: Path) -> None:
    """Raise ValueError for a damaged NetCDF-4 file that would make HDF5 loop for ever.

    HDF5 keeps attributes in heaps that have no checksum. It walks a heap by adding each entry's
    size to its position, so it never gets past an entry whose size has become zero.
    """
    with path.open("rb") as file:
        head = file.read(_HEAP_SEARCH_BYTES)
    for heap in _HEAP_HEADER.finditer(head):
        heap_size = int.from_bytes(heap["size"], "little")
        heap_end = min(heap.start() + heap_size, len(head))
        position = heap.end()
        while position + _ENTRY_HEADER.size <= heap_end:
            index, size = _ENTRY_HEADER.unpack_from(head, position)
            step = _entry_length(index, size)
            if step == 0:
                raise ValueError("a heap's entry has no size")
            position += step


def _entry_length(index: int, size: int) -> int:
    """Return the number of bytes by which HDF5 moves on after a heap's entry."""
    if index == 0:  # the heap's free space, whose size includes its header
        return size
    padding = -size % _ENTRY_ALIGNMENT
    return (_ENTRY_HEADER.size + size + padding) % 2**64  # HDF5's 64-bit sum can overflow


def chunked(
    ds: xr.Dataset, chunks: Mapping[Any, int], path: Path, remedy: str, *, name: Path | None = None
) -> xr.Dataset:
    """Turn a dataset that was opened from `path` without Dask into Dask arrays.

    If a chunk cannot be read, the error gives `remedy`. It names the file as `name`, if that is
    given, and otherwise as `path`.
    """
    # One GRIB file holds several datasets, which differ in their attributes.
    attributes = [variable.attrs for variable in ds.values()]
    token = tokenize(str(path), path.stat().st_mtime_ns, attributes)
    read_chunk = partial(_read_chunk, name or path, remedy)
    return ds.chunk(chunks, token=token, from_array_kwargs={"getitem": read_chunk})


def _read_chunk(path: Path, remedy: str, array: Any, index: Any) -> Any:
    with reading(path, remedy):
        return np.asarray(array[index])


def _is_consolidated(path: Path) -> bool:
    """Say whether a Zarr store has consolidated metadata, which hides an unfinished append."""
    root = path / "zarr.json"
    return root.is_file() and bool(json.loads(root.read_bytes()).get("consolidated_metadata"))


def open_saved(path: Path, remedy: str, *, step: int = 1) -> xr.Dataset:
    """Open a result that xsky saved as NetCDF or Zarr, with `step` times in each Dask chunk.

    The suffix of `path` decides the format. If the file is damaged, the error gives `remedy`.
    """
    with reading(path, remedy):
        if path.is_file():
            check_heaps(path)
        if path.suffix.lower() == ".zarr":
            ds = xr.open_dataset(path, engine="zarr", consolidated=_is_consolidated(path))
        else:
            ds = xr.open_dataset(path, engine="netcdf4")
        if "xsky_kind" in ds.attrs and ds.attrs.get("format_version", 0) > FORMAT_VERSION:
            raise FileError(path, "a later version of xsky wrote it", "Upgrade xsky.")
        ds = ds.drop_vars(ROW_ID, errors="ignore")
        for name, variable in ds.variables.items():
            if variable.dtype.kind == "M" and (variable == _LOST_TIME).any():
                raise ValueError(f"some of the times in {name!r} are lost")
        chunks = {"time": step} if "time" in ds.dims else {}
        return chunked(ds, chunks, path, remedy)
