"""VTK files under one index. They are written in parallel, and an export can resume."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar
from xml.etree import ElementTree

import dask
import numpy as np
import pyvista as pv
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray

from xsky.core.atomic import replacing
from xsky.core.errors import FileError
from xsky.core.version import VERSION
from xsky.export.vtk_xml import write_mesh
from xsky.parallel.cluster import compute
from xsky.parallel.threads import one_thread

# A file's name has its part if there are several, its step, and a hash until all are there.
_STEP_FILE = re.compile(r"(?P<name>([a-z]+(_\d+)?-)?\d+)(-\w+)?\.vt[ipsu]|\.xsky-partial-.*")

_Result = TypeVar("_Result")


class Entry(NamedTuple):
    """One line of an index. A lone series has no name for its `part`."""

    hour: float
    part: str
    file: Path


class StepFolders(NamedTuple):
    """The folders beside an index that hold its files."""

    finished: Path
    unfinished: Path


def map_times(
    function: Callable[..., _Result], ds: xr.Dataset, *arguments: object
) -> list[_Result]:
    """Give ``function(one_time, step, *arguments)`` for each time, each as a Dask task."""
    ds = ds if "time" in ds.dims else ds.expand_dims("time")
    task = dask.delayed(_with_one_thread)
    steps = range(ds.sizes["time"])
    return list(compute(*(task(function, ds.isel(time=n), n, *arguments) for n in steps)))


def _with_one_thread(function: Callable[..., _Result], *arguments: object) -> _Result:
    with one_thread():
        return function(*arguments)


def write_steps(
    ds: xr.Dataset,
    folder: Path,
    prefix: str,
    suffix: str,
    build: Callable[..., pv.DataSet],
    *arguments: object,
) -> list[Path]:
    """Write ``build(one_time, *arguments)`` for each time, and give the files.

    Each is named by a hash of what went into it. So a second try skips just those that would come
    out the same.
    """
    key = tokenize(build, arguments, VERSION)
    return map_times(_write_step, ds, key, folder.absolute(), prefix, suffix, build, *arguments)


def publish_series(path: Path, ds: xr.Dataset, files: list[Path]) -> None:
    """Write the ``.pvd`` of one dataset, which has a file for each time."""
    times = np.atleast_1d(hours(ds)).tolist()
    publish(path, [Entry(hour, "", file) for hour, file in zip(times, files, strict=True)])


def publish(path: Path, entries: Sequence[Entry]) -> None:
    """Move finished files to their folder, and write the ``.pvd`` or ``.vtm`` that lists them."""
    folder, unfinished = folders(path)
    names = {entry.file: _finished_name(entry.file) for entry in entries}
    listed = [entry._replace(file=Path(folder.name, names[entry.file])) for entry in entries]
    root = _collection(listed) if path.suffix.lower() == ".pvd" else _multiblock(listed)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    with replacing(path) as index, replacing(folder) as steps:
        steps.mkdir()
        for file, name in names.items():
            if not file.exists():
                cause = "the workers wrote its steps to a disk that this machine does not see"
                raise FileError(path, cause, "Write to a folder that they share with it.")
            file.rename(steps / name)
        index.write_bytes(text)
        if path.is_file() and not path.read_bytes().startswith(text):
            path.unlink()  # or a kill just now would leave it giving the new steps old times
    shutil.rmtree(unfinished)


def _finished_name(file: Path) -> str:
    match = _STEP_FILE.fullmatch(file.name)
    assert match is not None
    return f"{match['name']}{file.suffix}"


def _collection(entries: Sequence[Entry]) -> ElementTree.Element:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    parts = list(dict.fromkeys(entry.part for entry in entries))
    for hour, part, file in entries:
        attributes = {"timestep": repr(hour), "file": file.as_posix()}
        if part:
            attributes |= {"part": str(parts.index(part)), "name": part}
        ElementTree.SubElement(collection, "DataSet", attributes)
    return root


def _multiblock(entries: Sequence[Entry]) -> ElementTree.Element:
    root = ElementTree.Element("VTKFile", type="vtkMultiBlockDataSet", version="1.0")
    blocks = ElementTree.SubElement(root, "vtkMultiBlockDataSet")
    for number, (_, part, file) in enumerate(entries):
        ElementTree.SubElement(
            blocks, "DataSet", index=str(number), name=part, file=file.as_posix()
        )
    return root


def check_times(ds: xr.Dataset, path: Path) -> None:
    """Refuse times that a ``.pvd`` cannot list."""
    if "time" not in ds.variables or ds["time"].dtype.kind not in "mM" or ds["time"].isnull().any():
        cause = "a series needs a time coordinate of dates or durations, with none missing"
        raise FileError(path, cause, "Assign one, or write a single time as .vtm.")
    if len(np.unique(ds["time"])) < ds["time"].size:
        cause = "some times occur twice, and ParaView would draw those steps on top of each other"
        raise FileError(path, cause, "Use .drop_duplicates('time').")


def check_folders(path: Path) -> None:
    """Refuse to replace folders that hold someone else's files."""
    for folder in folders(path):
        if folder.exists() and not _holds_only_steps(folder):
            raise FileError(
                folder, "it holds more than an earlier export", "Write to another name."
            )


def folders(path: Path) -> StepFolders:
    """Give the folders of a ``.pvd``'s steps, or of a ``.vtm``'s parts."""
    name = f"{path.stem}_parts" if path.suffix.lower() == ".vtm" else f"{path.stem}_steps"
    return StepFolders(finished=path.with_name(name), unfinished=path.with_name(f"{name}.partial"))


def hours(ds: xr.Dataset) -> NDArray[np.float64]:
    """Give the times as hours from the earliest, since VTK has no type for dates."""
    time = ds["time"].to_numpy()
    return np.asarray((time - time.min()) / np.timedelta64(1, "h"))


def _write_step(
    one: xr.Dataset,
    step: int,
    key: str,
    folder: Path,
    prefix: str,
    suffix: str,
    build: Callable[..., pv.DataSet],
    *arguments: object,
) -> Path:
    """Write one step, unless an earlier try already wrote it from the same data and options."""
    path = folder / f"{prefix}{step:06}-{tokenize(one, key)}{suffix}"
    if not path.exists():
        # Without this, each try would take more of the disk.
        for stale in folder.glob(f"{prefix}{step:06}-*"):
            stale.unlink(missing_ok=True)
        write_mesh(build(one, *arguments), path)
    return path


def _holds_only_steps(folder: Path) -> bool:
    """Say whether xsky wrote everything in a folder, so that it may be replaced."""
    return folder.is_dir() and all(_STEP_FILE.fullmatch(file.name) for file in folder.iterdir())
