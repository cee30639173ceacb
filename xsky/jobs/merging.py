"""Deciding what an update may change, so that nothing is lost or doubled and edits are kept."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xsky.core.durations import to_nanoseconds
from xsky.core.outputs import MADE_WITH, ROW_ID
from xsky.core.types import Indices
from xsky.io.growing.links import NO_TIME
from xsky.io.growing.result import NO_ROW, Result
from xsky.io.growing.rows import PART, RowId, checksums, is_table, to_cells
from xsky.jobs.inputs import has_grown
from xsky.jobs.job import Job, Update
from xsky.jobs.journal import WHOLE, Journal

#: A spreadsheet may round a time by this many nanoseconds.
_ROUNDING = 60 * 10**9


@dataclass
class Changes:
    """What to do to a result."""

    #: The positions in the update of the rows to add, their ids, and the rows that they replace.
    added: Indices
    ids: list[RowId]
    replaced: Indices
    #: The positions of other rows to remove.
    removed: Indices
    #: New ids, by position, for rows that are the same although their input has changed.
    renamed: dict[int, RowId]
    #: The times of rows that were written before, of which the journal may have lost track.
    known_times: list[int]
    #: The times of rows that are left out, because they lie among those that a user deleted.
    doubtful_times: list[int]


def plan_changes(update: Update, job: Job, result: Result, journal: Journal) -> Changes:
    """Compare an update with the result. Rows are matched by their time.

    An old row stays as it is if a user has edited it, or if an input that it came from was not
    read again. No new row is then added at its time. Nor is one that the user has deleted.
    """
    has_cells = is_table(update.rows)
    times = to_nanoseconds(update.rows["time"]).tolist()
    cells = to_cells(update.rows) if has_cells else pd.DataFrame()
    columns = set(cells.columns) - {*job.counters}
    sums = checksums(cells, columns) if has_cells else update.checksums or [""] * len(times)
    ends = to_nanoseconds(update.rows.get("end_time", update.rows["time"]))
    durations = (ends - np.array(times, np.int64)).tolist()
    ids = [RowId(*fields) for fields in zip(update.digests, times, sums, durations, strict=True)]

    old = _old_rows(update, result)
    unchanged = set(old.values()) & set(ids)
    readable = {item.digest for item in update.done + update.context + update.superseded}
    readable.add(PART)
    free = [
        position
        for position, row_id in old.items()
        if row_id and row_id not in unchanged and readable.issuperset(row_id.digests)
    ]
    annotated: set[int] = set()
    if has_cells and free:
        old_cells = result.cells(np.array(free))
        user_cells = old_cells.drop(columns=[*cells.columns, ROW_ID, MADE_WITH], errors="ignore")
        annotated = set(np.array(free)[(user_cells != "").any(axis=1)].tolist())
        free = [
            position
            for position, checksum in zip(free, checksums(old_cells, columns), strict=True)
            if result.ids[position].endswith(checksum)
            # A row from before a lost journal may have had neighbours that are unknown now.
            and (result.times[position] in journal.row_times or not journal.was_lost)
        ]

    free_at = defaultdict(list)
    for position in free:
        free_at[int(result.times[position])].append(position)
    fixed = {position for position, row_id in old.items() if row_id not in unchanged} - set(free)
    taken_times = {int(result.times[position]) for position in fixed}
    if result.in_time_order:
        present_times = {int(result.times[position]) for position in old}
        written = journal.row_times.intersection(times) | result.links.deleted_times
        taken_times |= written - present_times
    is_old = _written_by_0_1_0(update, times, result, journal) if has_cells else [False] * len(ids)
    # The table says that these recordings were read whole, so any row that it lacks was deleted.
    recovered = {item.digest for item in update.context if item.digest not in journal.by_digest}
    recovered &= journal.recovered if has_cells else set()
    deleted_spans = result.links.deleted_spans if journal.was_lost else []

    added, replaced, known_times, doubtful_times = [], [], [], []
    renamed = {}
    for index, row_id in enumerate(ids):
        if row_id in unchanged or row_id.time in taken_times or is_old[index]:
            continue
        if free_at[row_id.time]:
            position = free_at[row_id.time].pop(0)
            if row_id.checksum and result.ids[position].endswith(row_id.checksum):
                renamed[position] = row_id
            else:
                added.append(index)
                replaced.append(position)
        elif row_id.digests[0] in recovered:
            known_times.append(row_id.time)
        elif any(first < row_id.time < last for first, last in deleted_spans):
            doubtful_times.append(row_id.time)
        else:
            added.append(index)
            replaced.append(NO_ROW)
    # If the journal has lost track of a row, its input may be a twin that was renamed or deleted.
    tracked = {position for position in free if result.times[position] in journal.row_times}
    removed = tracked - {*replaced, *renamed, *annotated} if update.removes else set()
    return Changes(
        added=np.array(added, np.intp),
        ids=[ids[index] for index in added],
        replaced=np.array(replaced, np.intp),
        removed=np.array(sorted(removed), np.intp),
        renamed=renamed,
        known_times=[
            *known_times,
            *doubtful_times,
            *result.times[list(old.keys() - removed)].tolist(),
        ],
        doubtful_times=doubtful_times,
    )


def irreplaceable_rows(update: Update, changes: Changes, job: Job, result: Result) -> Indices:
    """Find the rows that a table is about to lose because their recording was written over.

    Nothing tells a mended file from a new recording that has taken its name and its time.
    """
    leaving = [*changes.removed.tolist(), *changes.replaced[changes.replaced != NO_ROW].tolist()]
    if not (leaving and is_table(update.rows)):
        return np.zeros(0, np.intp)
    written_over = {
        old.digest
        for old in update.superseded
        if not any(
            new.digest == old.digest or has_grown(old, new, sample=job.samples_inputs)
            for new in update.done + update.context
            if new.start == old.start
        )
    }
    ids = {position: RowId.parse(result.ids[position]) for position in sorted(leaving)}
    lost = [at for at, row in ids.items() if row and row.digests[0] in written_over]
    return np.array(lost, np.intp)


def rows_now_whole(update: Update, result: Result) -> dict[int, RowId]:
    """Give new ids to the rows of a recording's earlier pieces, once its last piece is done."""
    whole = [item.digest for item in update.done if update.begun and WHOLE in item.selections]
    starts = tuple(f"{digest}+{PART}_" for digest in whole)
    ids = {at: RowId.parse(text) for at, text in enumerate(result.ids) if text.startswith(starts)}
    return {at: row._replace(digests=row.digests[:1]) for at, row in ids.items() if row}


def _old_rows(update: Update, result: Result) -> dict[int, RowId | None]:
    """Give the ids, by position, of the rows in the update's stretch of time or undated clip."""
    first, last = update.span
    in_span = result.is_kept & (result.times >= first) & (result.times <= last)
    rows = {at: RowId.parse(result.ids[at]) for at in np.flatnonzero(in_span).tolist()}
    if result.in_time_order:
        return rows
    own = {item.digest for item in update.context + update.superseded}
    return {at: row_id for at, row_id in rows.items() if row_id and row_id.digests[0] in own}


def _written_by_0_1_0(
    update: Update, times: list[int], result: Result, journal: Journal
) -> list[bool]:
    """Say which new rows the table has, or had, with no id. They are known by file and frame."""
    frames = list(
        zip(update.rows["source"].values, update.rows["source_frame"].values, strict=True)
    )
    is_old = [frame in journal.old_flashes for frame in frames]
    if not times or "" not in result.ids:
        return is_old
    positions = np.flatnonzero(result.is_kept & (np.array(result.ids, object) == ""))
    cells = result.cells(positions).reindex(columns=["source", "source_frame"])
    numbers = pd.to_numeric(cells["source_frame"], errors="coerce")
    old_times = defaultdict(list)
    for source, number, time in zip(cells["source"], numbers, result.times[positions], strict=True):
        old_times[source, number].append(int(time))
    for index, frame in enumerate(frames):
        # Files in the folders of different days may have the same name.
        for time in old_times.get(frame, ()):
            is_old[index] |= time == NO_TIME or abs(time - times[index]) <= _ROUNDING
    return is_old
