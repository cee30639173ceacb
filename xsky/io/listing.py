"""Expanding files, folders and globs on a mounted file system."""

import os
from collections.abc import Iterable
from pathlib import Path

from xsky.core.errors import FileError, XskyError
from xsky.io.paths import PathLike, expand, is_local

Paths = PathLike | Iterable[PathLike]


def list_files(source: Paths) -> dict[Path, bool]:
    """Give each file once, in order, with whether it was named outright."""
    files: dict[Path, bool] = {}
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        if not is_local(os.fspath(item)):
            raise FileError(item, "these files cannot be read from a URL", "Copy or mount them.")
        if not (found := expand(item)):
            raise FileError(item, "no file is there", "Check the path.")
        files |= {
            Path(path): named or files.get(Path(path), False) for path, named in found.items()
        }
    if not files:
        raise XskyError("The list of files is empty. Check how it was made.")
    return dict(sorted(files.items()))
