"""The file beside a table of flashes that holds every candidate, its pictures, and verdicts.

It is a SQLite database. The table of flashes never depends on it, so it may be deleted.
"""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from io import StringIO
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.atomic import writing_to
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import FileError
from xsky.core.events import COLUMNS, describe_events

FORMAT_VERSION = 1

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS candidates (
    id INTEGER PRIMARY KEY, time INTEGER, digest TEXT, row TEXT,
    thumbnail BLOB, composite BLOB, clip BLOB
);
CREATE INDEX IF NOT EXISTS by_time ON candidates (time);
CREATE TABLE IF NOT EXISTS verdict_files (saved INTEGER PRIMARY KEY, rows TEXT);
PRAGMA user_version = {FORMAT_VERSION};
"""
_TIMES = ("time", "end_time")


class Pictures(NamedTuple):
    """A candidate's JPEG with its place marked, its composite as a PNG, and its MP4."""

    thumbnail: bytes = b""
    composite: bytes = b""
    clip: bytes = b""


class CandidateStore:
    """The store of the table at `table_path`. Its file is made when something is first added."""

    def __init__(self, table_path: Path) -> None:
        self.path = table_path.expanduser().with_name(f"{table_path.name}.candidates")

    def add(
        self, candidates: xr.Dataset, digests: Sequence[str], pictures: Sequence[Pictures]
    ) -> None:
        """Add candidates, each with the digest of its recording."""
        if not digests:
            return
        table = candidates.to_dataframe()
        kinds = {"coords": list(candidates.coords), "time_type": str(candidates["time"].dtype)}
        for name in _TIMES:
            table[name] = to_nanoseconds(table[name].to_numpy())
        records = [
            (row["time"], digest, json.dumps({"values": row, **kinds}), *three_pictures)
            for row, digest, three_pictures in zip(
                table.to_dict("records"), digests, pictures, strict=True
            )
        ]
        with self._connection() as database:
            database.executemany("INSERT INTO candidates VALUES (NULL, ?, ?, ?, ?, ?, ?)", records)

    def remove_between(self, first_time: int, last_time: int) -> None:
        """Remove the candidates from one time to another, in nanoseconds."""
        self._run("DELETE FROM candidates WHERE time BETWEEN ? AND ?", first_time, last_time)

    def remove_recordings(self, digests: Collection[str], first_time: int, last_time: int) -> None:
        """Remove the candidates of some recordings, from one time to another."""
        statement = "DELETE FROM candidates WHERE digest = ? AND time BETWEEN ? AND ?"
        for digest in digests:
            self._run(statement, digest, first_time, last_time)

    def remove_all(self) -> None:
        """Remove every candidate. The verdicts stay."""
        self._run("DELETE FROM candidates")

    def candidates(self) -> xr.Dataset | None:
        """Give the candidates with their ``store_id`` and ``digest``, or None if there are none."""
        records = self._run("SELECT id, digest, row FROM candidates ORDER BY id")
        if not records:
            return None
        rows = [json.loads(row) for _, _, row in records]
        variables = {}
        for name, column in pd.DataFrame([row["values"] for row in rows]).items():
            dtype = COLUMNS[str(name)].dtype if name in COLUMNS else None
            values = column.to_numpy(dtype)
            variables[name] = (
                "event",
                values.view(rows[0]["time_type"]) if name in _TIMES else values,
            )
        variables["store_id"] = ("event", np.array([record[0] for record in records]))
        variables["digest"] = ("event", np.array([record[1] for record in records], object))
        ds = xr.Dataset(variables).set_coords(rows[0]["coords"])
        if ds["time"].dtype.kind == "M":  # files may have arrived late
            ds = ds.isel(event=np.argsort(ds["time"].to_numpy(), kind="stable"))
        return describe_events(ds, title="Lightning events", call="lightning_candidates()")

    def picture(self, store_id: int, kind: Literal["thumbnail", "composite", "clip"]) -> bytes:
        """Give one of a candidate's `Pictures`. It is empty if it was not made."""
        records = self._run(f"SELECT {kind} FROM candidates WHERE id = ?", int(store_id))
        return bytes(records[0][0]) if records else b""

    def add_verdicts(self, verdicts: pd.DataFrame, saved: int) -> None:
        """Keep the verdicts of a file, which was saved at a time in nanoseconds."""
        rows = verdicts.to_json(orient="table", index=False)
        with self._connection() as database:
            database.execute("INSERT OR REPLACE INTO verdict_files VALUES (?, ?)", (saved, rows))

    def verdict_files(self) -> dict[int, pd.DataFrame]:
        """Give each file's verdicts, by the time at which it was saved."""
        records = self._run("SELECT saved, rows FROM verdict_files")
        return {saved: pd.read_json(StringIO(rows), orient="table") for saved, rows in records}

    def _run(self, statement: str, *values: int | str) -> list[sqlite3.Row]:
        if not self.path.exists():
            return []
        with self._connection() as database:
            return database.execute(statement, values).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Open the database for one transaction."""
        try:
            with writing_to(self.path), closing(sqlite3.connect(self.path)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise FileError(self.path, "a later version of xsky wrote it", "Upgrade xsky.")
                if version == 0:
                    database.executescript(_SCHEMA)
                yield database
        except sqlite3.DatabaseError as error:
            remedy = "Delete it. The table of flashes does not need it."
            raise FileError(self.path, f"it cannot be used ({error})", remedy) from None
