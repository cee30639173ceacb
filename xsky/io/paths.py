"""Local paths and fsspec URLs, treated alike."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from xsky.core.errors import FileError

PathLike = str | os.PathLike[str]


def file_system(path: PathLike) -> tuple[Any, str]:
    """Give a path's fsspec file system, and the path within it."""
    try:
        system, inner = fsspec.url_to_fs(os.fspath(path))
    except (ImportError, ValueError) as error:
        raise FileError(path, str(error), "Check the URL, or install its fsspec package.") from None
    system.invalidate_cache()  # other processes add files, and append to cubes
    return system, inner


def full_path(system: Any, inner: str) -> str:
    """Give the absolute path or URL by which any worker finds a file."""
    return inner if isinstance(system, LocalFileSystem) else str(system.unstrip_protocol(inner))


def normalise(path: PathLike) -> str:
    """Give a path as an absolute one, or as a URL if it is not local."""
    return full_path(*file_system(path))


def is_local(path: str) -> bool:
    """Say whether a normalised path is on a mounted file system."""
    return "://" not in path


def expand(source: PathLike) -> dict[str, bool]:
    """Give the files that a path, folder or glob stands for, with whether it names them outright.

    Folders are searched to any depth and through links, but for hidden files.
    """
    system, inner = file_system(source)
    if system.isfile(inner):
        return {full_path(system, inner): True}
    local = isinstance(system, LocalFileSystem)
    if system.isdir(inner):
        matches = [inner]
    elif glob.has_magic(inner):
        matches = glob.glob(inner, recursive=True) if local else system.glob(inner)  # noqa: PTH207
    else:
        raise FileError(source, "there is no such file or folder", "Check the path.")
    found = []
    for match in matches:
        inside = _walk(Path(match), frozenset()) if local else system.find(match)
        found += [path for path in inside if "/." not in path[len(match) :]]
    return {full_path(system, path): False for path in found}


def _walk(path: Path, above: frozenset[Path]) -> Iterator[str]:
    if not path.is_dir():
        yield path.as_posix()
    elif (real := path.resolve()) not in above:  # a link may lead back up
        for entry in os.scandir(path):
            if entry.is_dir():
                yield from _walk(Path(entry), above | {real})
            else:
                yield f"{path.as_posix()}/{entry.name}"


def open_binary(path: str) -> IO[bytes]:
    """Open a file for reading."""
    system, inner = file_system(path)
    file: IO[bytes] = system.open(inner, "rb")
    return file


def size_and_stamp(path: str) -> tuple[int, str]:
    """Give a file's size, and a text that changes whenever the file does."""
    system, inner = file_system(path)
    try:
        info = system.info(inner)
    except OSError as error:
        raise FileError(path, error.strerror or "it does not exist", "Check the path.") from None
    if not info["size"]:
        raise FileError(path, "it is empty", "Copy it from the camera again, or leave it out.")
    versions = [info.get(key) for key in ("mtime", "ETag", "etag", "LastModified", "created")]
    return info["size"], f"{info['size']} {next(filter(None, versions), '')}"
