"""A CSV that grows. Its cells are held as text, so that a user's edits are kept exactly."""

import io
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core.atomic import replacing
from xsky.core.clock import FLAG
from xsky.core.durations import to_nanoseconds
from xsky.core.outputs import MADE_WITH, ROW_ID
from xsky.core.types import Indices
from xsky.io.growing.result import Result
from xsky.io.growing.rows import RowId, restored_time, to_cells
from xsky.io.paths import reading
from xsky.io.results import CSV_ENCODING
from xsky.io.tables.texts import read_texts

_TEXT_COLUMNS = ("source", "station")
_COORDINATES = {"time", "station", "latitude", "longitude", FLAG}
#: The dimension of a table of flashes. Its column is numbered afresh at each commit. In any other
#: table, a column of this name is the user's own.
_COUNTER = "event"
#: Those that `read_texts` may take a spreadsheet's file to be in, besides Unicode's own.
_LOCAL_ENCODINGS = ("gb18030", "cp1252")
_WHOLE_SECOND = r"(\d\d:\d\d:\d\d)$"


class CsvResult(Result):
    """A table. It keeps the separator, headings and encoding with which a spreadsheet saved it."""

    def __init__(self, path: Path, dim: str, *, afresh: bool, in_time_order: bool) -> None:
        self._parts: list[pd.DataFrame] = []
        #: Each column's heading in the file, by its name in lower case.
        self._headings: dict[str, str] = {}
        self._separator = ","
        self._encoding = CSV_ENCODING
        self._has_decimal_commas = False
        super().__init__(path, dim, afresh=afresh, in_time_order=in_time_order)

    def stored(self) -> xr.Dataset:
        """Give the rows that have been written, as text."""
        return self._as_dataset(self._table())

    def read(self) -> xr.Dataset:
        """Give the table as numbers, times and text."""
        table = self._table().drop(columns=[ROW_ID, MADE_WITH], errors="ignore")
        if self.dim == _COUNTER:
            table = table.drop(columns=_COUNTER, errors="ignore")
        variables = {}
        for name, cells in table.items():
            label = name if name in _COORDINATES else self._headings.get(str(name), name)
            variables[label] = (self.dim, self._values(str(name), cells))
        ds = xr.Dataset(variables)
        return ds.set_coords(_COORDINATES & ds.variables.keys())

    def cells(self, positions: Indices) -> pd.DataFrame:
        """Give the text of some rows."""
        return self._as_table(self.rows(positions))

    def _load(self) -> None:
        text = read_texts(self.path)[0]
        self._separator = max(",;\t", key=text.partition("\n")[0].count)
        with reading(self.path, "Mend it in an editor, or write to another name."):
            cells = pd.read_csv(
                io.StringIO(text), sep=self._separator, header=None, dtype=object, na_filter=False
            )
        for heading in cells.iloc[0]:
            name = heading.strip().lower() or "unnamed"
            while name in self._headings:
                name += "_"
            self._headings[name] = heading
        table = cells.iloc[1:].set_axis(list(self._headings), axis=1).reset_index(drop=True)
        self._parts = [table]
        if self._separator != ",":
            has_comma = table.head(100).stack().astype(str).str.fullmatch(r"-?\d+,\d+")
            self._has_decimal_commas = bool(has_comma.any())
        with self.path.open("rb") as file:
            has_mark = file.read(3) == "".encode(CSV_ENCODING)
        self._must_rewrite = not (has_mark and text.endswith("\n"))  # or lines cannot be added
        if not (has_mark or text.isascii()):
            self._encoding = _encoding_to_keep(self.path, text)

        empty = pd.Series("", table.index, object)
        self.made_with = next(filter(None, table.get(MADE_WITH, empty)), "")
        self.ids = table.get(ROW_ID, empty).tolist()
        self.times = to_nanoseconds(self._values("time", table.get("time", empty))).copy()
        for position, row_id in enumerate(map(RowId.parse, self.ids)):
            if row_id is not None:
                self.times[position] = row_id.time
        self._restore_times(table)

    def _restore_times(self, table: pd.DataFrame) -> None:
        """Undo a spreadsheet's rounding of the times, since the ids have them exactly."""
        ids = [RowId.parse(text) for text in self.ids]
        for name in {"time", "end_time"} & set(table.columns):
            restored = [
                restored_time(cell, row.time + row.duration * (name == "end_time")) if row else cell
                for cell, row in zip(table[name].tolist(), ids, strict=True)
            ]
            if restored != table[name].tolist():
                table[name] = np.array(restored, object)
                self.is_changed = True
                self._must_rewrite = True

    def _to_stored(self, rows: xr.Dataset) -> xr.Dataset:
        table = to_cells(rows)
        if self._has_decimal_commas:
            table = table.replace(r"^(-?\d+)\.(\d+(e[-+]\d+)?)$", r"\1,\2", regex=True)
        if self.dim == "time":  # a spreadsheet shows the date only if there is no fraction
            needs_fractions = not table["time"].str.endswith(".000").all()
            if not (needs_fractions or self._has_fractions()):
                table["time"] = table["time"].str.removesuffix(".000")
        table[ROW_ID] = table.pop(ROW_ID)
        table[MADE_WITH] = self.made_with
        return self._as_dataset(table)

    def _can_write(self, rows: xr.Dataset) -> bool:
        if self.dim == _COUNTER or "time" not in rows:  # lines can only be added, and whole
            return False
        has_columns = rows.variables.keys() <= set(self._parts[0].columns)
        return has_columns and ("." in rows["time"].item(0)) == self._has_fractions()

    def _write(self, positions: Indices, rows: xr.Dataset) -> None:
        table = self._as_table(rows).reindex(columns=self._parts[0].columns, fill_value="")
        self._save(table, self._working_copy(), mode="a", header=False)
        self._parts.append(table)

    def _rewrite(self, rows: xr.Dataset) -> None:
        table = self._as_table(rows)
        if self.dim == _COUNTER and _COUNTER in table:
            table[_COUNTER] = np.arange(len(table)).astype(str).astype(object)
        if self.dim == "time" and table["time"].str.contains(r":\d\d\.").any():
            table["time"] = table["time"].str.replace(_WHOLE_SECOND, r"\1.000", regex=True)
        headings = [self._headings.get(name, name) for name in table.columns]
        with replacing(self.path) as scratch:
            self._save(table, scratch, mode="w", header=headings)
        self._parts = [table]

    def _save(
        self, table: pd.DataFrame, file: Path, *, mode: Literal["a", "w"], header: bool | list[str]
    ) -> None:
        table.to_csv(
            file,
            mode=mode,
            header=header,
            index=False,
            sep=self._separator,
            encoding=self._encoding,
            errors="backslashreplace",
        )

    def _table(self) -> pd.DataFrame:
        if len(self._parts) > 1:
            self._parts = [pd.concat(self._parts, ignore_index=True)]
        return self._parts[0]

    def _has_fractions(self) -> bool:
        """Say whether the stored times are written with fractions of a second."""
        first = self._parts[0].head(1) if self._parts else pd.DataFrame()
        return any("." in text for text in first.get("time", ()))

    def _as_dataset(self, table: pd.DataFrame) -> xr.Dataset:
        variables = {name: (self.dim, cells.to_numpy(object)) for name, cells in table.items()}
        return xr.Dataset(variables)

    def _as_table(self, rows: xr.Dataset) -> pd.DataFrame:
        """Make a table with the file's columns first, and then any new ones."""
        own = [name for name in rows.variables if name not in (ROW_ID, MADE_WITH)]
        known = [
            *(self._parts[0].columns if self._parts else ()),
            self.dim,
            *own,
            ROW_ID,
            MADE_WITH,
        ]
        names = [name for name in dict.fromkeys(known) if name in rows.variables]
        return pd.DataFrame({name: rows.variables[name].to_numpy() for name in names}, dtype=object)

    def _values(self, name: str, cells: "pd.Series[Any]") -> NDArray[Any]:
        """Read a column. It is numbers if every cell that is not empty is a number."""
        text = cells.astype(str)
        if name == FLAG or (len(text) and text.str.lower().isin(["true", "false"]).all()):
            return text.str.lower().eq("true").to_numpy()
        plain = text.str.replace(",", ".") if self._has_decimal_commas else text
        is_filled = text != ""
        try:
            numbers = pd.to_numeric(plain.where(is_filled)) if is_filled.any() else None
        except ValueError:
            numbers = None
        if name in ("time", "end_time"):
            if numbers is not None:  # seconds since the start of a clip that has no clock
                return pd.to_timedelta(numbers, "s").dt.round("us").to_numpy("m8[ns]")
            return pd.to_datetime(text, format="ISO8601", errors="coerce").to_numpy("M8[ns]")
        if name in _TEXT_COLUMNS or (numbers is None and is_filled.any()):
            # The apostrophe was put there to keep a spreadsheet from running the text.
            return text.str.replace(r"^'(?=[=+\-@])", "", regex=True).to_numpy(object)
        return np.full(len(text), np.nan) if numbers is None else numbers.to_numpy()


def _encoding_to_keep(path: Path, text: str) -> str:
    """Give the encoding that turns `text` back into a file's bytes.

    A few words are too little to tell an encoding by. If they were misread, saving them as UTF-8
    would spoil them for good.
    """
    words = path.read_bytes().split()
    for encoding in _LOCAL_ENCODINGS:
        if text.encode(encoding, errors="replace").split() == words:
            return encoding
    return CSV_ENCODING
