"""Keeping a watcher's newest inputs, in case the recorder deletes them before the next comes."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xsky.io.paths import is_local
from xsky.jobs.inputs import is_present
from xsky.jobs.journal import Input


class Spares:
    """A hidden folder beside a result, with a hard link to each input, or else a copy of it."""

    def __init__(self, output: Path) -> None:
        self._folder = output.absolute().with_name(f".{output.name}.recent")

    def keep_only(self, items: list[Input]) -> None:
        """Keep these inputs, and let go of any others."""
        wanted = {self._path(item).parent.name: item for item in items if is_local(item.path)}
        kept = {path.name for path in self._folder.glob("*")}
        for name in kept - wanted.keys():
            shutil.rmtree(self._folder / name)
        for name in wanted.keys() - kept:
            spare = self._path(wanted[name])
            with suppress(OSError):  # the input is gone already, or there is no room for it
                spare.parent.mkdir(parents=True)
                is_same_disk = Path(wanted[name].path).stat().st_dev == spare.parent.stat().st_dev
                (os.link if is_same_disk else shutil.copy2)(wanted[name].path, spare)

    def find(self, item: Input) -> Input | None:
        """Give an input as it is kept here, if it is."""
        spare = replace(item, path=str(self._path(item)))
        return spare if is_present(spare) else None

    def remove(self) -> None:
        """Remove the folder."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, item: Input) -> Path:
        return self._folder / f"{item.digest}_{item.order}" / Path(item.path).name
