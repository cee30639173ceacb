"""What the three formats share: noting changes to a result's rows, and committing them."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.atomic import replacing, writing_to
from xsky.core.errors import FileError
from xsky.core.outputs import MADE_WITH, OVERWRITE_REMEDY, ROW_ID
from xsky.core.types import Indices, Nanoseconds
from xsky.io.growing.links import NO_TIME, Links
from xsky.io.growing.rows import SEPARATOR, RowId, is_table

#: In place of a row's position, where there is no such row.
NO_ROW = -1
#: The attribute of NetCDF and Zarr that names the last rows that were written.
LAST_ROWS = "last_rows"
#: What a row has of a variable that it lacks, for the kinds of data type that have no NaN.
_EMPTY: dict[str, str | bool] = {"O": "", "U": "", "T": "", "b": False}


class Result(ABC):
    """A result on disk, with the changes that wait for the next commit.

    A row keeps its position until the next commit. New rows are placed after the others, and
    removed rows are only marked. The commit puts them in order.

    Attributes
    ----------
    made_with
        The settings that made the result. It is empty if they are not recorded.
    ids, times, is_kept
        For each position: the text of its `RowId`, its time, and whether it is still wanted.
    links
        What the rows say of those that were written before them, which a user may have deleted.
    """

    def __init__(self, path: Path, dim: str, *, afresh: bool, in_time_order: bool) -> None:
        self.path = path
        self.dim = dim
        self.in_time_order = in_time_order
        self.made_with = ""
        self.ids: list[str] = []
        self.times: Nanoseconds = np.zeros(0, np.int64)
        self.exists = not afresh and self._stamp() is not None
        #: Whether there is something to commit.
        self.is_changed = False
        self._must_rewrite = False
        self._waiting: list[xr.Dataset] = []
        self._open_files = ExitStack()
        self._copy: Path | None = None
        self._known_stamp = self._stamp()
        self._last_rows = ""
        if self.exists:
            self._load()
        parts = [text.partition(SEPARATOR) for text in self.ids]
        self.ids = [row_id for row_id, _, _ in parts]
        links = [text for _, _, text in parts]
        if in_time_order:
            self.links = Links.of_times(self.times, links, self._last_rows)
        else:
            self.links = Links.of_clips(self.ids, links, self._last_rows)
        self.is_kept = np.ones(len(self.ids), bool)

    # What each format provides

    @abstractmethod
    def stored(self) -> xr.Dataset:
        """Give the rows that have been written, in the format's own types."""

    @abstractmethod
    def read(self) -> xr.Dataset:
        """Give the committed result as users want it: in its proper types, and without ids."""

    @abstractmethod
    def cells(self, positions: Indices) -> pd.DataFrame:
        """Give the text of some rows of a table, as `rows.to_cells` would."""

    @abstractmethod
    def _load(self) -> None:
        """Set `made_with`, `ids`, `times` and `_last_rows` from the file."""

    @abstractmethod
    def _to_stored(self, rows: xr.Dataset) -> xr.Dataset:
        """Convert new rows to the format's own types, and record `made_with` in them."""

    @abstractmethod
    def _can_write(self, rows: xr.Dataset) -> bool:
        """Say whether rows can be written without writing the whole result again."""

    @abstractmethod
    def _write(self, positions: Indices, rows: xr.Dataset) -> None:
        """Write rows at ascending positions. They are hidden until `_publish`."""

    @abstractmethod
    def _rewrite(self, rows: xr.Dataset) -> None:
        """Write the whole result again."""

    def _publish(self) -> None:
        """Make what has been written visible, in one step."""
        self._copy = None
        self._open_files.close()

    # Changing the rows

    def __len__(self) -> int:
        return int(self.is_kept.sum())

    def is_changed_by_another(self) -> bool:
        """Say whether another program has saved or deleted the result since it was read."""
        return self._stamp() != self._known_stamp

    def rows(self, positions: Indices) -> xr.Dataset:
        """Give some rows, stored or waiting, in the format's own types."""
        with _on_this_machine():
            return self._joined().isel({self.dim: positions}).compute()

    def positions_of(self, ids: list[str]) -> Indices:
        """Find rows by their ids. An empty id gives `NO_ROW`."""
        positions = {text: at for at, text in enumerate(self.ids)} if any(ids) else {}
        return np.array([positions[text] if text else NO_ROW for text in ids], np.intp)

    def remove(self, positions: Indices) -> None:
        """Remove rows."""
        self.is_kept[positions] = False
        self.is_changed |= len(positions) > 0

    def rename(self, ids: dict[int, RowId]) -> None:
        """Give new ids to the rows at some positions."""
        if not ids:
            return
        positions = np.array(sorted(ids))
        for position, row_id in ids.items():
            self.ids[position] = str(row_id)
        rows = self._with_ids(
            xr.Dataset(), [self.ids[at] for at in positions], self.times[positions]
        )
        if self.exists and not self._waiting and self._can_write(rows):
            with writing_to(self.path):
                self._write(positions, rows)
        else:
            self._must_rewrite = True
        self.is_changed = True

    def add(self, rows: xr.Dataset, ids: list[RowId], replaced: Indices) -> None:
        """Add rows. Each may replace a row, and then takes the user's own variables from it."""
        texts = [str(row_id) for row_id in ids]
        times = np.array([row_id.time for row_id in ids], np.int64)
        rows = self._to_stored(self._with_ids(rows, texts, times))
        is_replacing = replaced != NO_ROW
        is_written_now = not is_table(rows) and not self._waiting and self._can_write(rows)
        is_added = ~is_replacing if is_written_now else np.ones(len(ids), bool)
        positions = replaced.copy()
        positions[is_added] = len(self.ids) + np.arange(is_added.sum())

        if is_written_now:  # maps are too large to wait in memory
            order = np.argsort(positions)
            with writing_to(self.path):
                self._write(positions[order], rows.isel({self.dim: order}))
        else:
            if is_replacing.any():
                rows = self._with_user_variables(rows, replaced)
            self._waiting.append(rows)
            self.remove(replaced[is_replacing])
        self.times = np.concatenate([self.times, times[is_added]])
        self.is_kept = np.concatenate([self.is_kept, is_added[is_added]])
        self.ids += [""] * int(is_added.sum())
        for position, text in zip(positions, texts, strict=True):
            self.ids[position] = text
        self.is_changed = True

    @property
    def holds_maps_in_memory(self) -> bool:
        """Whether maps wait for a commit, because the file has no place for them yet."""
        return not all(map(is_table, self._waiting))

    def check_same_grid(self, rows: xr.Dataset) -> None:
        """Refuse rows whose other dimensions are not those of the result."""
        other_dims = set(rows.dims) - {self.dim}
        if not self.exists or not other_dims:
            return
        stored = self.stored()
        for dim in other_dims:
            fits = stored.sizes.get(dim) == rows.sizes[dim]
            if not (fits and stored[dim].variable.equals(rows[dim].variable)):
                raise FileError(self.path, f"it has another grid along {dim}", OVERWRITE_REMEDY)

    def commit(self, edit: Callable[[xr.Dataset], xr.Dataset] | None = None) -> None:
        """Make every change visible at once. `edit` may change the rows, once they are in order."""
        order = np.flatnonzero(self.is_kept)
        if self.in_time_order:
            # A row with no readable time stays after the row before it.
            times = self.times[order]
            has_time = np.where(times != NO_TIME, np.arange(len(times)), 0)
            order = order[np.argsort(times[np.maximum.accumulate(has_time)], kind="stable")]
        only_grows = np.array_equal(order, np.arange(len(self.ids))) and edit is None
        with writing_to(self.path), _on_this_machine():
            can_add = self.exists and not self._must_rewrite
            if only_grows and can_add and all(map(self._can_write, self._waiting)):
                end = len(self.ids) - sum(rows.sizes[self.dim] for rows in self._waiting)
                for rows in self._waiting:
                    self._write(end + np.arange(rows.sizes[self.dim]), rows)
                    end += rows.sizes[self.dim]
            else:
                rows = self._joined().isel({self.dim: order})
                ids, times = [self.ids[position] for position in order], self.times[order]
                rows = self._with_ids(rows, ids, times)
                self._rewrite(edit(rows) if edit else rows)
                self.ids, self.times = ids, times
            self._publish()
        self.is_kept = np.ones(len(self.ids), bool)
        self._waiting = []
        self.exists = True
        self.is_changed = False
        self._must_rewrite = False
        self._known_stamp = self._stamp()

    def close(self) -> None:
        """Drop what has not been committed."""
        self._open_files.__exit__(GeneratorExit, GeneratorExit(), None)

    # Helpers

    def _with_ids(self, rows: xr.Dataset, ids: list[str], times: Nanoseconds) -> xr.Dataset:
        """Give rows their ids, each with its links to the rows before it."""
        if self.in_time_order:
            links, last = self.links.for_times(times, self.times[self.is_kept])
        else:
            links, last = self.links.for_clips(ids)
        ids = [
            f"{text}{SEPARATOR}{link}" if text and link else text
            for text, link in zip(ids, links, strict=True)
        ]
        attrs = {"long_name": "id of the row", MADE_WITH: self.made_with}
        row_ids = xr.Variable(self.dim, np.array(ids, object), attrs)
        return rows.assign_coords({ROW_ID: row_ids}).assign_attrs({LAST_ROWS: last})

    def _working_copy(self) -> Path:
        """Give a copy of the file, which replaces it at the next commit."""
        if self._copy is None:
            self._copy = self._open_files.enter_context(replacing(self.path))
            shutil.copyfile(self.path, self._copy)
        return self._copy

    def _stamp(self) -> tuple[int, int] | None:
        """Give a value that changes whenever the result is saved, or None if there is no result."""
        file = self.path / "zarr.json" if self.path.is_dir() else self.path
        info = file.stat() if file.exists() else None
        return (info.st_size, info.st_mtime_ns) if info and info.st_size else None

    def _joined(self) -> xr.Dataset:
        """Join the stored rows and the waiting ones. A variable that some of them lack is empty."""
        parts = [self.stored(), *self._waiting] if self.exists else self._waiting
        if len(parts) == 1:
            return parts[0]
        coords = {name for part in parts for name in part.coords}
        parts = [part.reset_coords() for part in parts]
        empty_values = {
            name: _EMPTY[variable.dtype.kind]
            for part in parts
            for name, variable in part.variables.items()
            if variable.dtype.kind in _EMPTY
        }
        joined = xr.concat(
            parts,
            self.dim,
            data_vars="minimal",
            coords="minimal",
            compat="override",
            join="override",
            fill_value=empty_values,
        )
        for name, variable in joined.variables.items():
            original = next(part.variables[name] for part in parts if name in part.variables)
            if variable.dtype != original.dtype:  # whole numbers that have gained NaN
                variable.encoding = {}
        joined.attrs = parts[-1].attrs | joined.attrs | {MADE_WITH: self.made_with}
        return joined.set_coords(coords)

    def _with_user_variables(self, rows: xr.Dataset, replaced: Indices) -> xr.Dataset:
        """Copy the variables that xsky did not write from the rows that are replaced."""
        old = self.rows(np.maximum(replaced, 0))
        is_replacing = xr.Variable(self.dim, replaced != NO_ROW)
        for name, variable in old.variables.items():
            if name not in rows.variables and self.dim in variable.dims:
                empty = _EMPTY.get(variable.dtype.kind, np.nan)
                kept = variable if is_replacing.all() else variable.where(is_replacing, empty)
                rows = rows.assign({name: kept})
        return rows


def _on_this_machine() -> dask.config.set:
    """Compute on local threads, because a cluster's workers may not see the result."""
    return dask.config.set(scheduler="threads")
