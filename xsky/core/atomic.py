"""Writing a file so that a reader sees the old one or the new one, never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path of the same name, and move it to `path` if the block succeeds.

    The block may make a file or a folder there.
    """
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".xsky-partial-", dir=path.parent))
    try:
        new = scratch / path.name
        yield new
        if new.is_dir() and path.is_dir():
            path.rename(scratch / f"old-{path.name}")  # a folder cannot be replaced in one step
        new.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
