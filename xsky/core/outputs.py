"""Keeping an output from replacing an input, or a file that xsky did not write.

Every writer calls `check_replaceable`, through `core.atomic`. The checks apply inside `protecting`,
which every command and every job enters. Elsewhere, as in other libraries, a function replaces the
file that it is given.
"""

import glob
import json
import os
import re
import struct
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from xsky.core.clock import FLAG
from xsky.core.errors import FileError
from xsky.core.types import PathLike

#: In a result that grows: the variable that says which inputs each row came from.
ROW_ID = "row_id"
#: In a result that grows: the attribute, or the column of a CSV, that has the job's settings.
MADE_WITH = "made_with"
OVERWRITE_REMEDY = "Write to another name, or give overwrite=True to replace it."

#: Every table that xsky writes has one of these columns.
_OWN_NAMES = {FLAG, MADE_WITH, "distance_in_cloud", "stroke_index", "detected_by_chance"}
_SIGNATURE = b"written by xsky"
_PNG_TEXT = b"tEXtComment\0" + _SIGNATURE
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_XML = (".svg", ".html", ".htm", ".pvd", ".vtm", ".vti", ".vtp", ".vts", ".vtu")
#: What is added at the end of each kind of file. Readers of that format pass over it.
_TRAILERS = {
    **dict.fromkeys(_XML, b"\n<!-- " + _SIGNATURE + b" -->\n"),
    **dict.fromkeys((".jpg", ".jpeg", ".gif", ".tif", ".tiff"), _SIGNATURE),
    ".pdf": b"% " + _SIGNATURE + b"\n",
    ".mp4": struct.pack(">I4s", 8 + len(_SIGNATURE), b"free") + _SIGNATURE,
    ".geojson": b"\n\t \t \t\t  \n",  # JSON has no comments, so this signature is white space
    ".png": b"".join(
        [
            struct.pack(">I", len(_PNG_TEXT) - 4),
            _PNG_TEXT,
            struct.pack(">I", zlib.crc32(_PNG_TEXT)),
            _PNG_END,
        ]
    ),
}
_REPORT_FOOTER = b"<footer>Made by xsky"  # all that marks a report of version 0.1.0
#: How much of each end of a file is searched for the marks of xsky.
_SEARCH_BYTES = 2**16


class _Protection(NamedTuple):
    inputs: tuple[str, ...]
    overwrite: bool


_protection: ContextVar[_Protection | None] = ContextVar("protection", default=None)


@contextmanager
def protecting(inputs: Iterable[PathLike], *, overwrite: bool = False) -> Iterator[None]:
    """Protect some files, folders and globs. Without `overwrite`, protect foreign files too."""
    outer = _protection.get() or _Protection((), False)
    paths = tuple(os.path.expanduser(path) for path in inputs)  # noqa: PTH111
    token = _protection.set(_Protection(outer.inputs + paths, outer.overwrite or overwrite))
    try:
        yield
    finally:
        _protection.reset(token)


def may_overwrite() -> bool:
    """Say whether the user has asked to replace what is in the way."""
    protection = _protection.get()
    return protection is not None and protection.overwrite


def check_replaceable(path: PathLike) -> None:
    """Refuse to write over an input, or over a file or store that xsky did not write."""
    protection = _protection.get()
    path = Path(path).expanduser()
    if protection is None or not os.path.exists(path):  # noqa: PTH110
        return
    real_path = path.resolve()
    for source in protection.inputs:
        real_source = Path(os.path.realpath(source))
        # A folder of inputs may hold xsky's results too, and those may be written again.
        is_among_inputs = real_path.is_relative_to(real_source) or _matches(source, real_path)
        if real_source.is_relative_to(real_path) or (is_among_inputs and is_foreign(path)):
            raise FileError(path, "it is also an input", "Write to another name.")
    if not protection.overwrite and is_foreign(path):
        raise FileError(path, "it is there already, and xsky did not write it", OVERWRITE_REMEDY)


def check_not_growing(path: PathLike) -> None:
    """Refuse to replace a result that a job has built up. Its inputs may be gone."""
    path = Path(path).expanduser()
    is_protected = _protection.get() is not None and not may_overwrite()
    if is_protected and path.exists() and MADE_WITH in _names_in(path):
        cause = "it holds the result of another job, which would be lost"
        raise FileError(path, cause, OVERWRITE_REMEDY)


def check_columns_kept(path: PathLike, columns: Iterable[Hashable]) -> None:
    """Refuse to replace a CSV by one that lacks some of its columns. A user may have added them."""
    path = Path(path).expanduser()
    is_protected = _protection.get() is not None and not may_overwrite()
    if is_protected and path.suffix.lower() == ".csv" and path.is_file():
        lost = _names_in(path).keys() - {str(name).lower() for name in columns}
        if lost:
            raise FileError(path, f"its column {min(lost)!r} would be lost", OVERWRITE_REMEDY)


def add_signature(path: Path) -> None:
    """Mark a new picture, page or mesh as xsky's, so that it may be drawn again."""
    trailer = _TRAILERS.get(path.suffix.lower())
    if trailer is None or not path.is_file():
        return
    with path.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)
        if trailer.endswith(_PNG_END):  # a PNG's closing chunk has to stay last
            file.seek(max(end - len(_PNG_END), 0))
        file.write(trailer)


def is_foreign(path: Path) -> bool:
    """Say whether an existing file or store has content that xsky did not write.

    Camera files and plain folders are not judged here. Their writers have rules of their own.
    """
    suffix = path.suffix.lower()
    is_empty = not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0
    if is_empty:
        return False
    if suffix in (".csv", ".nc", ".zarr"):
        names = _names_in(path)
        has_xsky_history = re.search(r"^xsky \d", names.get("history", ""), re.MULTILINE)
        return not (has_xsky_history or names.keys() & _OWN_NAMES)
    if path.is_dir() or suffix not in (*_TRAILERS, ".safetensors"):
        return False
    with path.open("rb") as file:
        head = file.read(_SEARCH_BYTES)
        file.seek(max(path.stat().st_size - _SEARCH_BYTES, 0))
        tail = file.read()
    if suffix == ".safetensors":
        return b'"xsky"' not in head
    return not (tail.endswith(_TRAILERS[suffix]) or _REPORT_FOOTER in tail)


def _names_in(path: Path) -> dict[str, str]:
    """Read a CSV's headings, or the attributes of NetCDF or Zarr. Anything unreadable has none."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".csv":
            with path.open("rb") as file:
                first_line = file.readline(_SEARCH_BYTES).replace(b"\0", b"")
            headings = re.split(r"[,;\t]", first_line.decode("utf-8-sig", errors="ignore"))
            return {heading.strip('"\r\n ').lower(): "" for heading in headings}
        if suffix == ".zarr":
            # Adding a variable with xarray may erase the root's attributes, but not an array's.
            attributes = _zarr_attributes(path / ROW_ID) | _zarr_attributes(path)
            return {name: str(value) for name, value in attributes.items()}
        if suffix == ".nc":
            from xarray.backends import NetCDF4DataStore

            with NetCDF4DataStore.open(path) as store:
                return {name: str(value) for name, value in store.get_attrs().items()}
    except (OSError, KeyError, RuntimeError, ValueError):
        pass
    return {}


def _zarr_attributes(node: Path) -> dict[str, object]:
    metadata = node / "zarr.json"
    return json.loads(metadata.read_bytes()).get("attributes", {}) if metadata.exists() else {}


def _matches(pattern: str, real_path: Path) -> bool:
    """Say whether a glob matches a path, or a folder above it."""
    if not glob.has_magic(pattern):
        return False
    real_pattern = os.path.realpath(pattern)
    return any(path.match(real_pattern) for path in (real_path, *real_path.parents))
