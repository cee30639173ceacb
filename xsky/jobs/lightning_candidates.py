"""A training set as a folder: a table to label, and two pictures of each candidate."""

import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Unpack

import dask.array as da
import numpy as np
import xarray as xr

from xsky.core.atomic import check_writable, replacing
from xsky.core.errors import FileError
from xsky.core.types import Indices, PathLike, Pixels, ProgressCallback, ignore_progress
from xsky.io.candidate_store import CandidateStore
from xsky.io.results import write_result
from xsky.io.tables.events import open_events
from xsky.io.tables.verdicts import read_event_labels
from xsky.io.video.files import Source
from xsky.io.video.options import CameraOptions
from xsky.jobs.lightning import LightningJob
from xsky.jobs.lightning_review import verdict_files_of, verdicts_path
from xsky.jobs.runner import Batch, run_job
from xsky.lightning.detect.finding import DEFAULT_GAP, as_candidates
from xsky.lightning.detect.inspection import COMPOSITE_SIZE, decode_composite
from xsky.lightning.verdicts import apply_verdicts, latest_verdicts, no_verdicts
from xsky.plot.figures import save_figure

TABLE = "candidates.csv"
PAGE = "candidates.html"

_EVENTS = "events.nc"  # the table as it was found, since spreadsheets rewrite times
_VERDICTS = verdicts_path(Path(TABLE)).name
_CHUNK = 16  # composites


def export_candidates(
    source: Source,
    folder: PathLike,
    *,
    gap: float = DEFAULT_GAP,
    progress: ProgressCallback = ignore_progress,
    **options: Unpack[CameraOptions],
) -> tuple[int, list[FileError]]:
    """Write all that passes the screen to a new folder, to be labelled for `xsky.lightning.fit`.

    The other arguments are as for `xsky.find_lightning`. The same call continues after an
    interruption.

    Returns
    -------
    count
        The number of candidates.
    errors
        The files that had to be left out.

    Raises
    ------
    FileError
        If `folder` is not empty, because it may hold labels.

    See Also
    --------
    open_candidates : Read the folder back, with its labels.

    Examples
    --------
    >>> import xsky
    >>> count, errors = xsky.export_candidates("videos", "june")  # doctest: +SKIP
    """
    check_writable(folder)
    folder = Path(folder).expanduser().absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        cause = "it exists already, and any labels in it would be lost"
        raise FileError(folder, cause, "Export to a new folder; a model can learn from several.")
    work = folder.with_name(f".{folder.name}.unfinished")
    job = LightningJob(source, work / _EVENTS, options, gap=gap, for_review=True)
    try:
        batch = run_job(job, work / _EVENTS, progress=progress)
        with replacing(folder) as scratch:
            count = _write(batch, scratch)
        (work / f"{_EVENTS}.journal").unlink()
    finally:
        if not any(work.glob("*.journal")):  # there is nothing to resume
            shutil.rmtree(work, ignore_errors=True)
    return count, batch.errors


def open_candidates(source: PathLike | Iterable[PathLike]) -> xr.Dataset:
    """Open labelled candidates, to train on. The composites are read lazily.

    Parameters
    ----------
    source
        A table of flashes that has been reviewed, or a folder from `export_candidates`, or a table
        in that folder (CSV or Excel), or several of those. In a folder's table, rows may have been
        sorted or deleted; only their ``event`` and ``label`` are read.

    Raises
    ------
    FileError
        If a label or an event's number is not understood, or an event is repeated.

    Examples
    --------
    >>> import xsky
    >>> candidates = xsky.open_candidates(["june", "july"])  # doctest: +SKIP
    """
    paths = [source] if isinstance(source, str | os.PathLike) else source
    parts = [_open(Path(path).expanduser()) for path in paths]
    return xr.concat(parts, "event", data_vars="all", coords="all", join="exact")


def write_roc(scores: xr.Dataset, path: PathLike) -> None:
    """Save the picture of what `xsky.lightning.score` gave."""
    from matplotlib.figure import Figure

    from xsky.plot.lightning import plot_roc

    figure = Figure((5, 5), layout="constrained")
    plot_roc(scores, ax=figure.add_subplot())
    save_figure(figure, path)


def _write(batch: Batch, folder: Path) -> int:
    """Write the folder from a batch's store, and give the number of candidates."""
    from xsky.plot.lightning_review import Media, write_review

    store = CandidateStore(batch.output)
    stored = store.candidates()
    if stored is None:
        store_ids = np.zeros(0, int)
        events = batch.events.assign(objection=("event", np.zeros(0, object)))
    else:
        store_ids = stored["store_id"].to_numpy()
        events = stored.drop_vars(["store_id", "digest"])
    for kind in "thumbnail", "composite":
        (folder / f"{kind}s").mkdir(parents=True)
    for number, store_id in enumerate(store_ids):
        (folder / _picture("thumbnail", number)).write_bytes(store.picture(store_id, "thumbnail"))
        (folder / _picture("composite", number)).write_bytes(store.picture(store_id, "composite"))
    write_result(events, folder / _EVENTS)
    names = [_picture("thumbnail", number) for number in range(len(store_ids))]
    first_columns = {
        "label": ("event", np.full(len(names), np.nan)),
        "thumbnail": ("event", names),
        "objection": events["objection"],
    }
    write_result(xr.Dataset(first_columns).merge(events), folder / TABLE)

    def media_of(index: int) -> Media:
        store_id = store_ids[index]
        return Media(store.picture(store_id, "thumbnail"), store.picture(store_id, "clip"))

    write_review(
        folder / PAGE,
        events,
        media_of,
        flashes=batch.events,
        verdicts=no_verdicts(),
        verdicts_name=_VERDICTS,
        advice=f"To train on your verdicts, put {_VERDICTS} in this page's folder.",
        errors=batch.errors,
    )
    return len(store_ids)


def _picture(kind: str, number: int) -> str:
    return f"{kind}s/{number:06}.{'jpg' if kind == 'thumbnail' else 'png'}"


def _open(path: Path) -> xr.Dataset:
    if CandidateStore(path.absolute()).path.exists():
        return _open_reviewed_table(path.absolute())
    folder, path = (path, path / TABLE) if path.is_dir() else (path.parent, path)
    if not (folder / _EVENTS).is_file():
        cause = f"there is no {_EVENTS} beside it, nor a {path.name}.candidates"
        remedy = "Keep it where 'xsky lightning' or 'xsky lightning-model export' wrote it."
        raise FileError(path, cause, remedy)
    events = open_events(folder / _EVENTS)
    labels = read_event_labels(path, events.sizes["event"])
    composites = _lazy_composites(np.arange(len(labels)), partial(_from_folder, folder.absolute()))
    candidates = as_candidates(events, composites, labels)
    files = verdict_files_of(folder / TABLE)
    return apply_verdicts(candidates, latest_verdicts(candidates, files)) if files else candidates


def _open_reviewed_table(table: Path) -> xr.Dataset:
    store = CandidateStore(table)
    stored = store.candidates()
    if stored is None:
        raise FileError(table, "it has no candidates", "Give a table with flashes to review.")
    composites = _lazy_composites(stored["store_id"].to_numpy(), partial(_from_store, store))
    events = stored.drop_vars(["store_id", "digest", "probability"], errors="ignore")
    if "default_objection" in events:  # a model found them, but a fit is compared with the rules
        events = events.drop_vars("objection").rename(default_objection="objection")
    candidates = as_candidates(events, composites, np.nan)
    return apply_verdicts(candidates, latest_verdicts(candidates, verdict_files_of(table)))


def _lazy_composites(numbers: Indices, read: Callable[[int], Pixels]) -> da.Array:
    lazy_numbers = da.from_array(numbers, chunks=_CHUNK)
    composites: da.Array = lazy_numbers.map_blocks(
        _read_composites,
        read,
        new_axis=(1, 2, 3),
        chunks=(lazy_numbers.chunks[0], COMPOSITE_SIZE, COMPOSITE_SIZE, 3),
        meta=np.empty((0,) * 4, np.uint8),
    )
    return composites


def _read_composites(numbers: Indices, read: Callable[[int], Pixels]) -> Pixels:
    composites = np.empty((len(numbers), COMPOSITE_SIZE, COMPOSITE_SIZE, 3), np.uint8)
    for number, out in zip(numbers.tolist(), composites, strict=True):
        out[:] = read(number)
    return composites


def _from_folder(folder: Path, number: int) -> Pixels:
    path = folder / _picture("composite", number)
    picture = decode_composite(path.read_bytes() or b"?") if path.is_file() else None
    if picture is None or picture.shape != (COMPOSITE_SIZE, COMPOSITE_SIZE, 3):
        raise FileError(path, "it is missing, or has been altered", "Export it again.")
    return picture


def _from_store(store: CandidateStore, store_id: int) -> Pixels:
    png = store.picture(store_id, "composite")
    if not png:
        cause = "some candidates were found with no report, so it has no pictures to train on"
        raise FileError(store.path, cause, "Find them again with report= and overwrite=True.")
    return decode_composite(png)
