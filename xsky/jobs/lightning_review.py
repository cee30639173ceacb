"""Reviewing a table of flashes: its page, and the corrections that the verdicts make."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.clock import FLAG
from xsky.core.durations import to_nanoseconds
from xsky.core.errors import XskyWarning
from xsky.core.events import DETECTION_COLUMNS, TEXT
from xsky.core.types import Indices, PathLike
from xsky.io.candidate_store import CandidateStore
from xsky.io.growing.result import NO_ROW, Result
from xsky.io.growing.rows import RowId
from xsky.io.tables.verdicts import open_verdicts
from xsky.lightning.verdicts import (
    NO_CANDIDATE,
    apply_verdicts,
    latest_verdicts,
    match_verdicts,
    verdict_keys,
)

if TYPE_CHECKING:
    from xsky.jobs.runner import Batch


def verdicts_path(table: Path) -> Path:
    """Give the name of the verdicts file that is used whenever it is beside a table."""
    return table.with_name(f"{table.stem}.verdicts.csv")


def read_saved_verdicts(path: PathLike) -> tuple[pd.DataFrame, int]:
    """Give a file's verdicts, and the time in nanoseconds at which it was saved."""
    file = Path(path).expanduser()
    return open_verdicts(file), file.stat().st_mtime_ns


def verdict_files_of(table: Path) -> list[pd.DataFrame]:
    """Give the verdicts of each file that a table has been given, in the order they were saved."""
    files = list(CandidateStore(table).verdict_files().items())
    for path in _verdict_paths_beside(table):
        verdicts, saved = read_saved_verdicts(path)
        files.append((saved, verdicts))
    files.sort(key=lambda file: file[0])
    return [verdicts for _, verdicts in files if len(verdicts)]


def _verdict_paths_beside(table: Path) -> list[Path]:
    """Find a table's verdicts file, and its copies. A browser numbers each later download."""
    stem = re.escape(verdicts_path(table).stem)
    name = re.compile(rf"{stem}(?:[ -]?\(?(\d+)\)?)?\.csv")
    numbers = {}
    for path in table.parent.glob("*.verdicts*.csv"):
        if match := name.fullmatch(path.name):
            numbers[path] = int(match[1] or 0)
    return sorted(numbers, key=lambda path: numbers[path])


def warn_if_about_nothing(result: Result, verdicts: pd.DataFrame, path: PathLike) -> None:
    """Warn of a file of verdicts that changes nothing, because it belongs to another table."""
    candidates = _all_candidates(result.read(), CandidateStore(result.path).candidates())
    if len(verdicts) and (match_verdicts(candidates, verdicts) == NO_CANDIDATE).all():
        warnings.warn(
            f"No verdict in {path} is about a candidate of {result.path.name}. Check that the file "
            "was saved from this table's page.",
            XskyWarning,
            stacklevel=2,
        )


def correct_table(result: Result) -> None:
    """Remove the flashes that a person has rejected, and add the candidates they have accepted."""
    files = verdict_files_of(result.path)
    if not files:
        return
    stored = CandidateStore(result.path).candidates()
    candidates = _all_candidates(result.read(), stored)
    candidates = apply_verdicts(candidates, latest_verdicts(candidates, files))
    labels = candidates["label"].to_numpy()
    table_rows = candidates["table_row"].to_numpy()
    result.remove(table_rows[(labels == 0) & (table_rows != NO_ROW)])

    is_missing = (labels == 1) & (table_rows == NO_ROW)
    if stored is not None and is_missing.any():
        rows = stored.isel(event=candidates["stored_row"].to_numpy()[is_missing])
        times = to_nanoseconds(rows["time"]).tolist()
        # With no checksum, a row counts as a person's own, so that later runs leave it alone.
        ids = [
            RowId((digest,), time)
            for digest, time in zip(rows["digest"].values, times, strict=True)
        ]
        rows = rows.drop_vars(
            ["store_id", "digest", "objection", "default_objection"], errors="ignore"
        )
        result.add(rows, ids, replaced=np.full(len(ids), NO_ROW))


def write_report(batch: "Batch", path: PathLike) -> None:
    """Write the review page of a table."""
    from xsky.plot.lightning_review import Media, write_review

    store = CandidateStore(batch.output)
    stored = store.candidates()
    candidates = _all_candidates(batch.events, stored)
    table_rows = candidates["table_row"].to_numpy()
    stored_rows = candidates["stored_row"].to_numpy()
    store_ids = np.zeros(0, int) if stored is None else stored["store_id"].to_numpy()
    thumbnails = list(batch.thumbnails())  # for flashes that were found before there was a store

    def media_of(index: int) -> Media:
        if stored_rows[index] == NO_ROW:
            return Media(thumbnail=thumbnails[table_rows[index]])
        store_id = store_ids[stored_rows[index]]
        return Media(store.picture(store_id, "thumbnail"), store.picture(store_id, "clip"))

    name = verdicts_path(batch.output).name
    write_review(
        path,
        candidates,
        media_of,
        flashes=candidates.isel(event=table_rows != NO_ROW),
        verdicts=latest_verdicts(candidates, verdict_files_of(batch.output)),
        verdicts_name=name,
        advice=f"To correct the table, put {name} beside it and run the same command again.",
        errors=batch.errors,
    )


def _all_candidates(table: xr.Dataset, stored: xr.Dataset | None) -> xr.Dataset:
    """Join a table's flashes and the stored candidates, with each one's row in both."""
    rows = _plain_rows(table, "table_row").assign(objection="", stored_row=NO_ROW)
    if stored is not None:
        stored_rows = _plain_rows(stored, "stored_row")
        # A flash that is in both keeps the table's values, which a person may have edited.
        positions = _positions_in(stored_rows, rows)
        is_stored = positions != NO_ROW
        rows["stored_row"] = positions
        rows.loc[is_stored, "objection"] = stored_rows["objection"].to_numpy()[positions[is_stored]]
        others = stored_rows.drop(index=positions[is_stored]).assign(table_row=NO_ROW)
        rows = pd.concat([rows, others]) if len(rows) else others
    rows = rows.dropna(subset="time")
    order = ["time"] if rows["time"].dtype.kind == "M" else ["source", "time"]
    return _as_events(rows.sort_values(order, kind="stable"))


def _plain_rows(events: xr.Dataset, position_name: str) -> pd.DataFrame:
    """Give detection's columns in their proper types, whatever a person has done to them."""
    rows = events.to_dataframe().reset_index(drop=True).reindex(columns=[*DETECTION_COLUMNS, FLAG])
    for name, column in DETECTION_COLUMNS.items():
        if column.dtype is TEXT:
            rows[name] = rows[name].astype(object).fillna("").astype(str)
        elif not name.endswith("time"):
            rows[name] = pd.to_numeric(rows[name], errors="coerce").astype(float)
    rows[FLAG] = rows[FLAG].eq(True)
    rows[position_name] = rows.index
    return rows.drop(columns="end_time")


def _positions_in(stored_rows: pd.DataFrame, rows: pd.DataFrame) -> Indices:
    """Find a table's rows among the stored ones, even if their time or place has been edited."""
    positions = _identities(stored_rows).get_indexer(_identities(rows))
    edited = np.flatnonzero(positions == NO_ROW)
    unclaimed = np.setdiff1d(np.arange(len(stored_rows)), positions)
    if len(edited) and len(unclaimed):
        keys = verdict_keys(_as_events(rows.iloc[edited])).assign(label=1)
        matches = match_verdicts(_as_events(stored_rows.iloc[unclaimed]), keys)
        positions[edited] = np.where(matches == NO_CANDIDATE, NO_ROW, unclaimed[matches])
    return np.asarray(positions)


def _identities(rows: pd.DataFrame) -> pd.MultiIndex:
    """Identify rows by their file, frame, time and place. Any copies are counted in order."""
    keys = verdict_keys(_as_events(rows)).drop(columns="frame_count").fillna(-1)
    keys["copy"] = keys.groupby(list(keys)).cumcount()
    return pd.MultiIndex.from_frame(keys)


def _as_events(rows: pd.DataFrame) -> xr.Dataset:
    variables = {name: ("event", column.to_numpy()) for name, column in rows.items()}
    return xr.Dataset(variables).set_coords(["time", FLAG])
