"""Writing a file so that a reader sees either the old file or the new one, never a part."""

import errno
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from xsky.core.errors import FileError
from xsky.core.outputs import add_signature, check_replaceable
from xsky.core.types import PathLike

#: The errors for a full disk, an exhausted quota, and a file above the size limit.
_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
#: A disk with fewer free bytes than this counts as full. It is a rule of thumb.
_MIN_FREE_BYTES = 2**16
#: The start of a URL. A scheme has two letters or more, unlike a Windows drive.
_URL_SCHEME = re.compile(r"\w{2,}:/")
#: Characters of a file's name that go into its scratch folder's name, which must fit in 255 bytes.
_MAX_NAME_LENGTH = 50


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot or must not be written to. Call this before any slow work."""
    check_folder(path)
    check_replaceable(path)


def check_folder(path: PathLike) -> None:
    """Refuse a path whose folder cannot be written in."""
    if _URL_SCHEME.match(str(path)):
        raise FileError(path, "only cubes can be written to a URL", "Write to a local name.")
    folder = _nearest_existing_parent(path)
    if not folder.is_dir():
        raise FileError(path, f"{folder} is not a folder", "Write to another place.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise FileError(path, f"you may not write in {folder}", "Write to another place.")


def free_bytes(path: PathLike) -> int:
    """Give the room on the disk on which `path` is, or would be."""
    return shutil.disk_usage(_nearest_existing_parent(path)).free


@contextmanager
def writing_to(path: PathLike) -> Iterator[None]:
    """Turn a failure that comes from a full disk into an error that names `path`."""
    try:
        yield
    except Exception as error:
        # HDF5 and FFmpeg do not say why a write failed, so the disk is checked too.
        if free_bytes(path) < _MIN_FREE_BYTES or getattr(error, "errno", None) in _NO_SPACE_ERRORS:
            remedy = "Free some space and run again; what was written before is safe."
            raise FileError(path, "there is no room left for it", remedy) from error
        if str(error).startswith("NetCDF: HDF error"):
            remedy = "Check the room on the disk, your quota, and any limit on the size of files."
            raise FileError(path, f"it cannot be written ({error})", remedy) from error
        raise


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name as `path`, and move it there if the block succeeds.

    The block may make a file or a folder at the scratch path. That path is inside a hidden folder
    beside `path`, which holds:

    - ``new/``, with what the block writes;
    - ``old/``, with the earlier folder, for the moment in which it is being replaced;
    - ``lock``, which is locked for as long as the writer is alive.

    Scratch folders that killed writers of `path` left behind are removed first.
    """
    check_writable(path)
    path = Path(path).expanduser().absolute()
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        recover_abandoned(path)
        scratch = Path(tempfile.mkdtemp(prefix=_scratch_prefix(path), dir=path.parent))
    try:
        with writing_to(path), FileLock(scratch / "lock"):
            new = scratch / "new" / path.name
            new.parent.mkdir()
            yield new
            add_signature(new)
            if path.exists() and path.is_dir() != new.is_dir():
                kind = "folder" if path.is_dir() else "file"
                raise FileError(path, f"a {kind} has that name", "Write to another name.")
            if path.is_dir():  # a folder cannot be replaced in one step
                (scratch / "old").mkdir()
                path.rename(scratch / "old" / path.name)
            new.replace(path)
    finally:
        _remove_scratch(scratch)


def _nearest_existing_parent(path: PathLike) -> Path:
    parents = Path(path).expanduser().absolute().parents
    # Unlike Path.exists, this does not raise an error inside a folder that may not be read.
    return next(parent for parent in parents if os.path.exists(parent))  # noqa: PTH110


def _scratch_prefix(path: Path) -> str:
    return f".xsky-partial-{path.name[:_MAX_NAME_LENGTH]}-"


def recover_abandoned(path: Path) -> None:
    """Remove the scratch folders of a path's dead writers, and put back a folder that one moved."""
    for scratch in path.parent.glob(f"{glob.escape(_scratch_prefix(path))}*"):
        # The lock can be taken only if no living writer holds it.
        with suppress(Timeout, OSError), FileLock(scratch / "lock", blocking=False):
            _remove_scratch(scratch)


def _remove_scratch(scratch: Path) -> None:
    """Remove a scratch folder. If it holds an old result that nothing replaced, put that back."""
    for old in scratch.glob("old/*"):
        original_path = scratch.parent / old.name
        if not original_path.exists():
            old.rename(original_path)
    shutil.rmtree(scratch, ignore_errors=True)
