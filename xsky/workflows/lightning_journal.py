"""The record from which a lightning batch resumes: a header, then one JSON line per run."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from xsky.core.errors import FileError
from xsky.io.paths import file_system
from xsky.lightning.events import Event

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Restart:
    """Where reading begins again, so that every flash from `settled` on is found as before."""

    unit: int = 0
    end_before: int | None = None
    time: int = -(2**63)
    position: int = 0
    settled: int = 0


@dataclass
class Entry:
    """What was learned since the entry before."""

    #: The keys of the units that have been begun.
    units: list[str] = field(default_factory=list)
    #: Rows of the table, each with its file's ``path`` and a ``thumbnail`` in base64.
    events: list[Event] = field(default_factory=list)
    #: The path, cause and remedy of each file left out.
    errors: list[tuple[str, str, str]] = field(default_factory=list)
    #: None in the last entry, whose flashes more files might yet prolong.
    restart: Restart | None = None


class Journal:
    """Any whole number of its lines is a true record, so a kill can cost only the last."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def resume(self, settings: str, units: int, key: Callable[[int], str]) -> tuple[Restart, int]:
        """Keep the entries that still hold; give their restart, and how many units they began.

        Entries hold while the `settings` are the same, and so is the `key` of every unit so far.
        """
        header = {"format_version": FORMAT_VERSION, "settings": settings}
        lines = self._lines()
        size, found = next(lines, (0, {}))
        holds, restart, begun = found == header, Restart(), 0
        kept = size if holds else 0
        for size, line in lines if found.get("format_version") == FORMAT_VERSION else ():
            keys = enumerate(line["units"], begun)
            holds = holds and line["restart"] and all(n < units and key(n) == k for n, k in keys)
            if holds:
                kept, restart, begun = size, Restart(**line["restart"]), begun + len(line["units"])
            else:
                self._check_recoverable(line["events"])
        with self.path.open("ab") as file:
            file.truncate(kept)
        if not kept:
            self._append(header)
        return restart, begun

    def add(self, entry: Entry) -> None:
        """Append an entry."""
        self._append(asdict(entry))

    def entries(self) -> Iterator[Entry]:
        """Read the entries back, without their restarts."""
        for _, line in self._lines():
            if "events" in line:
                yield Entry(line["units"], line["events"], line["errors"])

    def _append(self, line: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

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

    def _check_recoverable(self, events: list[Event]) -> None:
        for path in {event["path"] for event in events}:
            system, inner = file_system(path)
            if not system.exists(inner):
                raise FileError(
                    path,
                    "it is gone, and the earlier result holds its flashes, which would be lost",
                    f"Write to another name, or delete {self.path} to replace that result.",
                )
