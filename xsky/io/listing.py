"""Expanding files, folders and globs on a mounted file system."""

import os
from collections.abc import Iterable
from pathlib import Path

from xsky.core.errors import FileError, XskyError
from xsky.io.paths import PathLike

Paths = PathLike | Iterable[PathLike]


def list_files(source: Paths) -> dict[Path, bool]:
    """Give each file once, in order, with whether it was named outright.

    Folders are searched to any depth, but for hidden files.
    """
    files: dict[Path, bool] = {}
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(item).expanduser().absolute()
        if path.is_file():
            files[path] = True
            continue
        pattern = str(path.relative_to(path.anchor))
        found = [
            file
            for match in ([path] if path.is_dir() else Path(path.anchor).glob(pattern))
            for file in (match.rglob("*") if match.is_dir() else [match])
            if not file.name.startswith(".") and file.is_file()
        ]
        if not found:
            raise FileError(item, "no file is there", "Check the path, which cannot be a URL.")
        files = dict.fromkeys(found, False) | files
    if not files:
        raise XskyError("The list of files is empty. Check how it was made.")
    return dict(sorted(files.items()))
