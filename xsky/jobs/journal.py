"""The journal beside a result: which inputs are done, and which rows have ever been written.

It saves work, and it knows every row that a user has deleted, of which the result shows only most.
No row depends on it. Each line is the CRC-32 of its JSON, a space, and the JSON.
"""

import json
import zlib
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xsky.core.atomic import writing_to
from xsky.core.errors import FileError, without_secrets
from xsky.io.growing.result import Result
from xsky.io.growing.rows import whole_recording

FORMAT_VERSION = 2
#: The selection of an input that has been done whole, and not only for some period.
WHOLE = ""


@dataclass(eq=False)
class Input:
    """A file, or a part of a cube. It is known by its `digest` and `start`, and not by its path."""

    path: str
    #: The times of its first and last data, in nanoseconds. They are None until they are known.
    start: int | None = None
    end: int | None = None
    #: Whether it has a single time, as a still or a scan has.
    is_instant: bool = False
    #: A hash of its content.
    digest: str = ""
    #: A text that changes when the file does, so that an unchanged file is not hashed again.
    stamp: str = ""
    #: The periods for which it has been done.
    selections: list[str] = field(default_factory=list)
    #: Of a recording: the numbers of the first frame that was used, and of the one after the last.
    frames: tuple[int, int] = (0, 0)
    #: Of a recording with more than 8 bits to a sample: the value that was taken for white.
    white_level: float | None = None

    @property
    def order(self) -> int:
        """Its place in time order."""
        return self.start or 0


class Journal:
    """The inputs that are done, in time order. Changes are held back until `save`."""

    def __init__(self, path: Path, made_with: str, *, afresh: bool) -> None:
        self.path = path
        self.inputs: list[Input] = []
        self.by_path: dict[str, Input] = {}
        self.by_digest: dict[str, list[Input]] = defaultdict(list)
        self.by_digest_and_start: dict[tuple[str, int | None], Input] = {}
        #: The times of all the rows that have been written, but for those that xsky has removed.
        self.row_times: set[int] = set()
        #: The (source, source_frame) of the flashes in the journal of version 0.1.0.
        self.old_flashes: set[tuple[str, int]] = set()
        #: The digests of recordings that had rows in the table when an earlier journal was lost.
        self.recovered: set[str] = set()
        #: How many frames are done of each long recording that is unfinished, by a job's own key.
        self.begun: dict[str, int] = {}
        self._header = {"format_version": FORMAT_VERSION, "made_with": made_with}
        self._unsaved: list[dict[str, Any]] = []
        self.is_valid = False
        if not afresh:
            self._load()
        #: Whether the result had no journal of its own when this one was opened.
        self.was_lost = not self.is_valid

    def add(self, item: Input) -> None:
        """Record an input as done, or record its new path."""
        self._apply({"add": vars(item) | {"path": without_secrets(item.path)}}).path = item.path

    def remove(self, item: Input) -> None:
        """Forget an input that a later version has replaced."""
        self._apply({"remove": [item.digest, item.start]})

    def record_rows(self, added: list[int], removed: list[int]) -> None:
        """Record the times of rows."""
        self._apply({"rows": added, "removed_rows": removed})

    def record_work(self, notes: dict[str, Any], begun: dict[str, int]) -> None:
        """Record any notes that the job wants kept, and how far it is in a long recording."""
        if notes or begun:
            self._apply({"notes": notes, "begun": begun})

    def recover(self, found: list[Input], result: Result) -> None:
        """Learn from a table's rows which recordings were done before the journal was lost."""
        whole = {*map(whole_recording, result.ids), *result.links.clips}
        copies = Counter(item.digest for item in found if not item.is_instant)
        self._apply({"recovered": [digest for digest in whole if copies[digest] == 1]})

    def position_of(self, time: int) -> int:
        """Count the inputs that start before a time."""
        return bisect_left(self.inputs, time, key=lambda item: item.order)

    def notes(self) -> Iterator[tuple[str, Any]]:
        """Read back the saved notes, oldest first."""
        for line in self._lines():
            yield from line.get("notes", {}).items()

    def begin(self) -> None:
        """Replace a journal that does not belong to the result. Call this before a commit."""
        if not self.is_valid:
            self._write([self._header], "wb")
            self.is_valid = True

    def save(self) -> None:
        """Write what has been recorded. Call this after the result's commit."""
        self._write(self._unsaved, "ab")
        self._unsaved = []

    def _apply(self, line: dict[str, Any], *, is_saved: bool = False) -> Any:
        if not is_saved:
            self._unsaved.append(line)
        self.row_times.difference_update(line.get("removed_rows", ()))
        self.row_times.update(line.get("rows", ()))
        self.old_flashes.update((source, frame) for source, frame in line.get("old_flashes", ()))
        self.recovered.update(line.get("recovered", ()))
        self.begun.update(line.get("begun", {}))
        if "remove" in line:
            self._forget(*line["remove"])
        if "add" not in line:
            return None
        item = Input(**line["add"])
        self._forget(item.digest, item.start)
        insort(self.inputs, item, key=lambda item: item.order)
        self.by_path[item.path] = item
        self.by_digest[item.digest].append(item)
        self.by_digest_and_start[item.digest, item.start] = item
        return item

    def _forget(self, digest: str, start: int | None) -> None:
        item = self.by_digest_and_start.pop((digest, start), None)
        if item is not None:
            self.by_digest[digest].remove(item)
            del self.inputs[self.inputs.index(item, self.position_of(item.order))]
            if self.by_path.get(without_secrets(item.path)) is item:
                del self.by_path[without_secrets(item.path)]

    def _load(self) -> None:
        lines = self._lines()
        header = next(lines, {})
        if header.get("format_version", 0) > FORMAT_VERSION:
            remedy = "Upgrade xsky, or write to another name."
            raise FileError(self.path, "a later version of xsky wrote it", remedy)
        if header.get("format_version") == 1:
            self._migrate(list(lines))
        elif header == self._header:
            self.is_valid = True
            for line in lines:
                self._apply(line, is_saved=True)

    def _migrate(self, lines: list[dict[str, Any]]) -> None:
        """Take the thumbnails from a journal of 0.1.0, and its flashes if its run was finished."""
        events = [event for line in lines for event in line.get("events", ())]
        for event in events:
            key = f"thumbnail {event['time'] // 10**6} {event['source']}"
            self._apply({"notes": {key: [event["thumbnail"]]}})
        if events and lines[-1].get("restart") is None:
            self._apply({"old_flashes": [[e["source"], e["source_frame"]] for e in events]})

    def _lines(self) -> Iterator[dict[str, Any]]:
        """Read the lines that are sound. A damaged line costs only the work that it recorded."""
        if self.path.exists():
            with self.path.open("rb") as file:
                for text in file:
                    _, _, body = text.rstrip(b"\n").partition(b" ")
                    if text == _with_checksum(body):
                        yield json.loads(body)

    def _write(self, lines: list[dict[str, Any]], mode: str) -> None:
        text = b"".join(_with_checksum(json.dumps(line).encode()) for line in lines)
        with writing_to(self.path), self.path.open(mode) as file:
            # The empty line ends any line that a kill cut short.
            file.write(b"\n" + text if file.tell() and text else text)


def _with_checksum(text: bytes) -> bytes:
    return b"%08x %b\n" % (zlib.crc32(text), text)
