"""Local paths and fsspec URLs, treated alike."""

import os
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
