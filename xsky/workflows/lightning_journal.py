"""The record from which a lightning batch resumes: a header, then one JSON line per run."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from xsky.core.errors import FileError
from xsky.io.paths import file_system
from xsky.lightning.events import Event

FORMAT_VERSION = 1

#: The name of a file or a stretch of a cube, and a text that changes if its frames do.
Item = tuple[str, str]


@dataclass(frozen=True)
class Restart:
    """Where reading begins again, so that every flash from `settled` on is found as before."""

    #: The name of the item that holds the frame at `time` and `position`.
    item: str = ""
    end_before: int | None = None
    time: int = -(2**63)
    position: int = 0
    settled: int = 0
    settled_time: int = -(2**63)


@dataclass
class Entry:
    """What was learned since the entry before."""

    #: The items that have been begun.
    items: list[Item] = field(default_factory=list)
    #: Rows of the table, each with its file's ``path`` and a ``thumbnail`` in base64.
    events: list[Event] = field(default_factory=list)
    #: The path, cause and remedy of each file left out.
    errors: list[tuple[str, str, str]] = field(default_factory=list)
    #: None in the last entry, whose flashes more files might yet prolong.
    restart: Restart | None = None


@dataclass(frozen=True)
class Resumed:
    """How far an earlier run's work still holds."""

    restart: Restart
    #: The numbers of the first item to read, and of the first that has not been begun.
    first: int
    begun: int
    #: How many events the earlier run had.
    count: int


class Journal:
    """Any whole number of its lines is a true record, so a kill can cost only the last."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def resume(self, settings: str, items: Sequence[Item], *, keep_deleted: bool) -> Resumed:
        """Keep the entries that still hold: those with the same `settings`, and `items` so far.

        Flashes in files that have been deleted cannot be found again. Unless they are to be kept,
        they stop the run.
        """
        header = {"format_version": FORMAT_VERSION, "settings": settings}
        lines = self._lines()
        size, found = next(lines, (0, {}))
        holds, restart, begun, count = found == header, Restart(), 0, 0
        kept, keep_deleted, orphans = size if holds else 0, keep_deleted and holds, []
        numbers = {"": 0}
        for size, line in lines if found.get("format_version") == FORMAT_VERSION else ():
            count, number = count + len(line["events"]), begun
            for name, key in line["items"] if holds else ():
                numbers[name] = number
                listed_name, listed_key = items[number] if number < len(items) else ("", "")
                number += listed_name == name
                holds &= (listed_name, listed_key) == (name, key) or (
                    keep_deleted and is_gone(name)
                )
            if holds := holds and bool(line["restart"]):
                kept, restart, begun = size, Restart(**line["restart"]), number
            else:
                orphans += [event for event in line["events"] if is_gone(event["path"])]
        if orphans and not keep_deleted:
            raise FileError(
                orphans[0]["path"],
                "it is gone, and the earlier result holds its flashes, which would be lost",
                f"Write to another name, or delete {self.path} to replace that result.",
            )
        self.path.touch()
        with self.path.open("r+b") as file:
            file.seek(kept)
            if orphans or not kept:
                file.write(
                    _encode(asdict(Entry(events=orphans, restart=restart)) if kept else header)
                )
            file.truncate()
        return Resumed(restart, numbers[restart.item], begun, count)

    def add(self, entry: Entry) -> None:
        """Append an entry."""
        with self.path.open("ab") as file:
            file.write(_encode(asdict(entry)))

    def entries(self) -> Iterator[Entry]:
        """Read the entries back, without their restarts."""
        for _, line in self._lines():
            if "events" in line:
                yield Entry(line["items"], line["events"], line["errors"])

    def _lines(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Give each whole line, and the bytes up to its end."""
        if self.path.exists():
            with self.path.open("rb") as file:
                size = 0
                for text in file:
                    try:
                        line = json.loads(text)
                    except ValueError:
                        return
                    if not text.endswith(b"\n") or not isinstance(line, dict):
                        return
                    yield (size := size + len(text)), line


def _encode(line: dict[str, Any]) -> bytes:
    return json.dumps(line).encode() + b"\n"


def is_gone(path: str) -> bool:
    """Say whether a file has been deleted."""
    system, inner = file_system(path)
    return not system.exists(inner)
