"""NetCDF files and Zarr stores that grow along one dimension."""

import shutil
import warnings
from abc import abstractmethod
from collections.abc import Hashable
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import NetCDF4DataStore
from xarray.conventions import encode_cf_variable

from xsky.core.atomic import replacing
from xsky.core.cf import describe_time
from xsky.core.durations import to_nanoseconds
from xsky.core.outputs import MADE_WITH, ROW_ID
from xsky.core.types import Indices
from xsky.io.growing.result import LAST_ROWS, Result
from xsky.io.growing.rows import is_table, to_cells
from xsky.io.lazy import check_heaps
from xsky.io.paths import reading
from xsky.io.results import consolidate, save

_REMEDY = "Restore it from a copy, or write to another name."
#: The rows in a chunk of a variable that has one value for each row. An append rewrites one chunk.
_CHUNK_ROWS = 1024
#: The parts of an encoding that say what the stored numbers mean.
_MEANING = ("dtype", "units", "calendar", "_FillValue", "scale_factor", "add_offset")
_TEXT = np.dtype(object, metadata={"element_type": str})


class _Form(NamedTuple):
    """How a variable is stored."""

    dims: tuple[Hashable, ...]
    encoding: dict[str, Any]
    #: Whether a row that is not written reads as NaN, False or no text, and not as some number.
    can_be_empty: bool

    @classmethod
    def of(cls, variable: xr.Variable) -> Self:
        encoding = {key: variable.encoding[key] for key in _MEANING if key in variable.encoding}
        can_be_empty = variable.dtype.kind in "bOUT" or "_FillValue" in encoding
        return cls(variable.dims, encoding, can_be_empty)


class _ArrayResult(Result):
    """What NetCDF and Zarr share."""

    _stored: xr.Dataset | None = None
    #: The form of each variable along the dimension. It changes only with a rewrite.
    _forms: dict[str, _Form] | None = None

    @abstractmethod
    def _open(self, *, committed: bool = False) -> xr.Dataset:
        """Open the rows that have been written, or only those `committed`, without Dask."""

    def stored(self) -> xr.Dataset:
        """Give the rows that have been written. Maps are not read until they are needed."""
        if self._stored is None:
            with reading(self.path, _REMEDY):
                self._stored = self._open()
        return self._stored

    def read(self) -> xr.Dataset:
        """Open the result. A table is loaded, and maps are lazy."""
        with reading(self.path, _REMEDY):
            ds = self._open(committed=True)
            if is_table(ds):
                ds.load().close()
        ds = ds.drop_vars(ROW_ID, errors="ignore")
        for name in MADE_WITH, LAST_ROWS:
            ds.attrs.pop(name, None)
        return ds if is_table(ds) else self._chunked(ds)

    def cells(self, positions: Indices) -> pd.DataFrame:
        """Give the text of some rows of a table."""
        return to_cells(self.rows(positions))

    def close(self) -> None:
        """Drop what has not been committed."""
        self._forget()
        super().close()

    def _load(self) -> None:
        ds = self.stored()
        id_attrs = ds[ROW_ID].attrs if ROW_ID in ds else {}
        self.made_with = str((id_attrs | ds.attrs).get(MADE_WITH, ""))
        if "time" in ds.variables and ds["time"].dims == (self.dim,):
            self.times = to_nanoseconds(ds["time"])
            ids = ds[ROW_ID].to_numpy() if ROW_ID in ds else [""] * len(self.times)
            self.ids = [str(text) for text in ids]
            self._last_rows = str(ds.attrs.get(LAST_ROWS, ""))
        self._find_forms()
        self._forget()

    def _to_stored(self, rows: xr.Dataset) -> xr.Dataset:
        return rows.assign_attrs({MADE_WITH: self.made_with})

    def _find_forms(self) -> dict[str, _Form]:
        if self._forms is None:
            self._forms = {
                str(name): _Form.of(variable)
                for name, variable in self.stored().variables.items()
                if self.dim in variable.dims
            }
        return self._forms

    def _can_write(self, rows: xr.Dataset) -> bool:
        if not self.exists:
            return False
        forms = self._find_forms()
        lacking = forms.keys() - rows.variables.keys() if rows.data_vars else ()
        if not all(forms[name].can_be_empty for name in lacking):
            return False
        for name, variable in rows.variables.items():
            if self.dim not in variable.dims:
                continue
            form = forms.get(str(name))
            if form is None or form.dims != variable.dims or variable.dims[0] != self.dim:
                return False
            if variable.dtype.kind in "Mm":  # xarray changes the unit if a time needs a finer one
                unit = self._encode(str(name), variable).attrs["units"].split()[0]
                if unit != form.encoding["units"].split()[0]:
                    return False
        return True

    def _encode(self, name: str, variable: xr.Variable) -> xr.Variable:
        encoding = dict(self._find_forms()[name].encoding)
        plain = xr.Variable(variable.dims, variable.to_numpy(), encoding=encoding)
        if variable.dtype.kind in "OUT":
            return plain
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* can't be serialized faithfully")
            return encode_cf_variable(plain, name=name)

    def _encoded_values(self, rows: xr.Dataset) -> dict[str, NDArray[Any]]:
        """Encode the variables along the dimension."""
        names = [str(name) for name, values in rows.variables.items() if self.dim in values.dims]
        return {name: self._encode(name, rows.variables[name]).to_numpy() for name in names}

    def _joined(self) -> xr.Dataset:
        if self.exists:
            stored = self.stored()
            self._stored = self._chunked(stored)
            self._stored.set_close(stored.close)
        return super()._joined()

    def _chunked(self, ds: xr.Dataset) -> xr.Dataset:
        """Put each map in a Dask chunk of its own, and load the small variables."""
        ds = ds.copy()
        for name, variable in ds.variables.items():
            if variable.ndim > 1 and self.dim in variable.dims:
                ds[name] = variable.chunk(dict.fromkeys(variable.dims, -1) | {self.dim: 1})
            else:
                variable.load()
        return ds

    def _prepared(self, rows: xr.Dataset, chunk_key: str) -> xr.Dataset:
        """Set the encodings for writing a whole result, in chunks that suit later appends."""
        rows = rows.copy()
        for name, variable in rows.variables.items():
            kept = (*_MEANING, "grid_mapping")
            variable.encoding = {
                key: value for key, value in variable.encoding.items() if key in kept
            }
            if variable.dtype.kind in "OUT" and name not in rows.indexes:
                variable.data = variable.to_numpy().astype(object).astype(_TEXT)
                variable.encoding = {}
        if self.exists and rows["time"].encoding.get("dtype") != np.float64:
            rows = describe_time(rows)  # new times may need a finer unit
        for variable in rows.variables.values():
            if variable.dims == (self.dim,):
                variable.encoding[chunk_key] = (_CHUNK_ROWS,)
            elif self.dim in variable.dims:
                sizes = variable.sizes.items()
                variable.encoding[chunk_key] = tuple(1 if d == self.dim else n for d, n in sizes)
        return rows

    def _forget(self) -> None:
        if self._stored is not None:
            self._stored.close()
        self._stored = None


class NetcdfResult(_ArrayResult):
    """A NetCDF file. Rows are added to a copy of it, because a kill can spoil an open file."""

    _is_unlimited = True

    def _open(self, *, committed: bool = False) -> xr.Dataset:
        path = self.path if committed else self._copy or self.path
        check_heaps(path)
        ds = xr.open_dataset(path, engine="netcdf4", cache=False)
        self._is_unlimited = self.dim in ds.encoding.get("unlimited_dims", ())
        return ds

    def _can_write(self, rows: xr.Dataset) -> bool:
        return super()._can_write(rows) and self._is_unlimited

    def _write(self, positions: Indices, rows: xr.Dataset) -> None:
        encoded = self._encoded_values(rows)
        self._forget()
        store = NetCDF4DataStore.open(self._working_copy(), mode="a")
        with closing(store):
            file = store.ds
            with store.lock:  # HDF5 cannot be used by two threads at once
                file.set_auto_maskandscale(False)
                file.setncattr(LAST_ROWS, rows.attrs[LAST_ROWS])
                new_rows = slice(len(file.dimensions[self.dim]), int(positions[-1]) + 1)
                for name, values in encoded.items():
                    for target, source in _runs(positions):
                        file.variables[name][target] = values[source]
                for name, form in self._find_forms().items():
                    # NetCDF's own fill value would read as True.
                    if name not in encoded and form.encoding.get("dtype") == "bool":
                        index = [new_rows if dim == self.dim else slice(None) for dim in form.dims]
                        file.variables[name][tuple(index)] = 0

    def _rewrite(self, rows: xr.Dataset) -> None:
        rows = self._prepared(rows, "chunksizes")
        rows.encoding = {"unlimited_dims": {self.dim}}
        with replacing(self._copy or self.path) as scratch:
            save(rows, scratch)
            self._forget()
            if self.exists:
                _copy_netcdf_groups(self.path, scratch)
        self._forms = None


class ZarrResult(_ArrayResult):
    """A Zarr store. What is written waits beside it until the commit."""

    #: Adding a variable with xarray may erase the attributes. The next rewrite restores them.
    _has_attributes = True

    def __init__(self, path: Path, dim: str, *, afresh: bool, in_time_order: bool) -> None:
        from xsky.io.growing.staging import StagedStore

        self._store = StagedStore(path)
        super().__init__(path, dim, afresh=afresh, in_time_order=in_time_order)

    def close(self) -> None:
        """Drop what has not been committed."""
        super().close()
        self._store.recover()

    def _can_write(self, rows: xr.Dataset) -> bool:
        if not super()._can_write(rows):
            return False
        # A user may have saved text at a fixed length, which would cut longer text.
        forms = [form for name, form in self._find_forms().items() if name in rows.variables]
        has_fixed_text = any(np.dtype(form.encoding["dtype"]).kind in "SU" for form in forms)
        return self._has_attributes and not has_fixed_text

    def _open(self, *, committed: bool = False) -> xr.Dataset:
        store: Any = self.path if committed else self._store
        ds = xr.open_dataset(store, engine="zarr", consolidated=False, cache=False)
        self._has_attributes = MADE_WITH in ds.attrs
        return ds[sorted(ds.variables, key=str)]  # Zarr lists them in another order each time

    def _write(self, positions: Indices, rows: xr.Dataset) -> None:
        import zarr

        encoded = self._encoded_values(rows)
        self._forget()
        group = zarr.open_group(self._store, mode="r+", use_consolidated=False)
        group.attrs[LAST_ROWS] = rows.attrs[LAST_ROWS]
        for name, array in group.arrays():  # the user's own variables grow too
            dims = getattr(array.metadata, "dimension_names", None) or ()
            shape = list(array.shape)
            if self.dim in dims and shape[dims.index(self.dim)] <= positions[-1]:
                shape[dims.index(self.dim)] = int(positions[-1]) + 1
                array.resize(tuple(shape))
            if name in encoded:
                for target, source in _runs(positions):
                    array[target] = encoded[name][source]

    def _rewrite(self, rows: xr.Dataset) -> None:
        with replacing(self.path) as scratch:
            save(self._prepared(rows, "chunks"), scratch)
            if self.exists:
                self._copy_other_entries(scratch)
        self._store.recover()
        self._forget()
        self._forms = None

    def _copy_other_entries(self, store: Path) -> None:
        """Copy the groups and files that a user has put in the store."""
        own = {"zarr.json", *self.stored().variables}
        others = [entry for entry in self.path.iterdir() if entry.name not in own]
        for entry in others:
            (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, store / entry.name)
        if others:
            consolidate(store)

    def _publish(self) -> None:
        consolidate(self._store)
        self._store.publish()


def _copy_netcdf_groups(source: Path, target: Path) -> None:
    """Copy the groups that a user has put in a file."""
    groups = xr.open_groups(source, engine="netcdf4", decode_cf=False)
    with ExitStack() as stack:
        for group in groups.values():
            stack.enter_context(group)
        for name in sorted(groups.keys() - {"/"}):
            groups[name].to_netcdf(target, mode="a", group=name, engine="netcdf4")


def _runs(positions: Indices) -> list[tuple[slice, slice]]:
    """Cut ascending positions into unbroken runs. Give each run, and its place among them.

    Examples
    --------
    >>> _runs(np.array([2, 7, 8]))[1]
    (slice(7, 9, None), slice(1, 3, None))
    """
    breaks = (np.flatnonzero(np.diff(positions) > 1) + 1).tolist()
    return [
        (slice(int(positions[start]), int(positions[stop - 1]) + 1), slice(start, stop))
        for start, stop in pairwise([0, *breaks, len(positions)])
    ]
