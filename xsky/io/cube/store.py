"""A cube's files, written in an order that a kill at any moment cannot spoil.

Chunks are written first, each whole or not at all, beyond the end that the metadata declares.
Replacing the root's ``zarr.json``, which holds every array's shape, then commits them all at once.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np
import zarr
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from xsky.core.errors import FileError
from xsky.io.cube.records import damaged
from xsky.io.paths import PathLike, file_system, full_path, is_local

ROOT = "zarr.json"
PARTIAL = ".partial"


class CubeStore:
    """Reads and writes the files of a cube, and knows its metadata as last committed."""

    def __init__(self, path: PathLike) -> None:
        self._system, self._inner = file_system(path)
        self.path = full_path(self._system, self._inner)
        self._seen: bytes | None = None  # the root as this process last read or wrote it

    @cached_property
    def root(self) -> dict[str, Any]:
        """The root's metadata; empty if there is no cube yet."""
        return self._read_root()

    def array(self, name: str) -> dict[str, Any]:
        """Give an array's metadata, which the caller may change and then `commit`."""
        return self.arrays[name]

    @property
    def arrays(self) -> dict[str, dict[str, Any]]:
        """Every array's metadata."""
        nodes = (self.root.get("consolidated_metadata") or {}).get("metadata", {})
        return {name: node for name, node in nodes.items() if node["node_type"] == "array"}

    def names(self) -> set[str]:
        """List what the cube's folder holds."""
        if not self._system.exists(self._inner):
            return set()
        paths = self._system.ls(self._inner, detail=False)
        return {path.rstrip("/").rpartition("/")[2] for path in paths}

    def chunk_key(self, name: str, number: int) -> str:
        """Give the key of an array's `number`-th chunk (or shard) along its first axis."""
        array = self.array(name)
        separator: str = array["chunk_key_encoding"]["configuration"]["separator"]
        return f"{name}/" + separator.join(["c", str(number), *"0" * (len(array["shape"]) - 1)])

    def chunk_length(self, name: str) -> int:
        """Give the length of an array's chunks (or shards) along its first axis."""
        return int(self.array(name)["chunk_grid"]["configuration"]["chunk_shape"][0])

    def open(self, key: str) -> IO[bytes]:
        """Open a file that has to be there."""
        try:
            file: IO[bytes] = self._system.open(f"{self._inner}/{key}", "rb")
        except FileNotFoundError:
            raise damaged(f"{self.path}/{key}") from None
        return file

    @contextmanager
    def writing(self, key: str) -> Iterator[IO[bytes]]:
        """Write a file under another name, and put it in place if the block succeeds."""
        path = f"{self._inner}/{key}"
        if not self._system.async_impl:  # on an object store this would make a mistyped bucket
            self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
        # On a disk the lock makes a fixed name safe, and the next run overwrites what a kill left.
        partial = path + PARTIAL + ("" if is_local(self.path) else os.urandom(4).hex())
        try:
            with self._system.open(partial, "wb") as file:
                yield file
            self._check_alone()
            (os.replace if is_local(self.path) else self._system.mv)(partial, path)
        except BaseException as error:
            if self._system.exists(partial):
                self._system.rm_file(partial)
            if isinstance(error, OSError):
                cause = f"it cannot be written ({error.strerror or error})"
                remedy = "Make room or mend the path, and run again: nothing is lost."
                raise FileError(self.path, cause, remedy) from error
            raise

    def put(self, key: str, data: bytes) -> None:
        """Write a small file, whole or not at all."""
        with self.writing(key) as file:
            file.write(data)

    def read_rows(self, name: str, start: int, stop: int) -> np.ndarray[Any, Any]:
        """Read part of an array that is not sharded, whether or not it has been committed."""
        return np.asarray(self._staged(name, start, stop, stop)[0][start:stop])

    def write_rows(self, name: str, start: int, values: np.ndarray[Any, Any]) -> None:
        """Write the end of an array that is not sharded, without committing it."""
        stop = start + len(values)
        array, files = self._staged(name, start, start, stop)
        array.with_config({"write_empty_chunks": True})[start:stop] = values
        for key in files.keys() - {f"{name}/{ROOT}"}:
            self.put(key, files[key].to_bytes())

    def commit(self, lengths: dict[str, int]) -> None:
        """Declare arrays' new lengths: in their own metadata, then all at once in the root's."""
        for name, length in lengths.items():
            self.array(name)["shape"][0] = length
            self.put(f"{name}/{ROOT}", json.dumps(self.array(name)).encode())
        self.put(ROOT, text := json.dumps(self.root).encode())
        self._seen = text

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Refuse a second writer, where the file system can. The lock dies with its process."""
        if not is_local(self.path):
            yield
            return
        real = Path(self.path).resolve()
        lock = filelock.FileLock(real.with_name(f".{real.name}.lock"), blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise self._second_writer() from None
        try:
            yield
        finally:
            lock.release()

    def reload(self) -> None:
        """Read the metadata again."""
        self.root = self._read_root()

    def _check_alone(self) -> None:
        """Where there is no lock, at least stop on seeing another writer's commit."""
        if not is_local(self.path) and self._root_text() != self._seen:
            raise self._second_writer()

    def _second_writer(self) -> FileError:
        return FileError(self.path, "another process is writing it", "Run again when that ends.")

    def _root_text(self) -> bytes | None:
        try:
            return bytes(self._system.cat_file(f"{self._inner}/{ROOT}"))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _read_root(self) -> dict[str, Any]:
        self._seen = self._root_text()
        try:
            return {} if self._seen is None else dict(json.loads(self._seen))
        except (TypeError, ValueError):
            raise damaged(f"{self.path}/{ROOT}") from None

    def _staged(self, name: str, start: int, stop: int, length: int) -> tuple[Any, dict[str, Any]]:
        """Copy an array's chunks of rows `start` to `stop` into memory, and give it `length`."""
        array, step = self.array(name), self.chunk_length(name)
        metadata = array | {"shape": [length, *array["shape"][1:]]}
        files: dict[str, Any] = {
            f"{name}/{ROOT}": cpu.Buffer.from_bytes(json.dumps(metadata).encode())
        }
        for number in range(start // step, -(-stop // step)):
            with self.open(key := self.chunk_key(name, number)) as file:
                files[key] = cpu.Buffer.from_bytes(file.read())
        return zarr.open_array(MemoryStore(files), path=name, zarr_format=3), files
