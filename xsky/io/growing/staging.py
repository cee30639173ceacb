"""Changes to a Zarr store that wait in a hidden folder, and are then moved in together."""

import shutil
from pathlib import Path
from typing import Self

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore


class StagedStore(LocalStore):
    """A store that shows its own changes, while no other reader sees them until `publish`.

    In the hidden folder, an empty file stands for one that is to be deleted.
    """

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        super().__init__(root, read_only=read_only)
        self._staged = root.with_name(f".xsky-partial-{root.name}.staged")
        #: The hidden folder's name once it is whole. From then on, the change cannot be undone.
        self._whole = root.with_name(f".xsky-partial-{root.name}.whole")

    def with_read_only(self, read_only: bool = False) -> Self:
        """Give another view of the same store and changes."""
        return type(self)(self.root, read_only=read_only)

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        """Read one file of the store."""
        if not (self._staged / key).is_file():
            return await super().get(key, prototype, byte_range)
        return await LocalStore(self._staged).get(key, prototype, byte_range) or None

    async def set(self, key: str, value: Buffer) -> None:
        """Write one file of the store."""
        self._stage(key, value.to_bytes())

    async def delete(self, key: str) -> None:
        """Delete one file of the store."""
        self._stage(key, b"")

    def publish(self) -> None:
        """Move the changes into the store."""
        if self._staged.exists():
            self._staged.rename(self._whole)
        self.recover()

    def recover(self) -> None:
        """Finish a publication that has begun, and drop any other changes."""
        if self._whole.exists() and self.root.is_dir():
            files = [file for file in self._whole.rglob("*") if file.is_file()]
            targets = {file: self.root / file.relative_to(self._whole) for file in files}
            for target in targets.values():
                target.parent.mkdir(parents=True, exist_ok=True)
            # New chunks lie beyond the arrays' ends, so they go first. The root's metadata is last.
            files.sort(key=lambda file: file.parent == self._whole)
            files.sort(key=lambda file: (targets[file].exists(), file.name == "zarr.json"))
            for file in files:
                if file.stat().st_size:
                    file.replace(targets[file])
                else:
                    targets[file].unlink(missing_ok=True)
        for folder in self._whole, self._staged:
            shutil.rmtree(folder, ignore_errors=True)

    def _stage(self, key: str, content: bytes) -> None:
        file = self._staged / key
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
