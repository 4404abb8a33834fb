"""`LogStart`: the lines with which every log in the cache opens. They are numbered by position, and are not parsed.

Versions of a long log differ near their ends, so most of its lines never need a row of their own.
"""

import os
import sqlite3
from functools import cached_property
from mmap import mmap

from anvil_merge import system
from anvil_merge.log.event import SNAPSHOT, Event, moment, parse
from anvil_merge.log.lines import common_size, read

_SHORTEST_BYTES = 1 << 20
_MARGIN_BYTES = 1 << 18  # left before the place where a log ends or differs, so that the next seldom cuts again


class LogStart:
    """The first `size` bytes of a file, which are `count` distinct lines in clock order. Both only ever shrink."""

    def __init__(self, db: sqlite3.Connection, folder: str) -> None:
        self._db, self._path = db, os.path.join(folder, "start.jsonl")
        row: tuple[int, int, str] = db.execute("SELECT * FROM start").fetchone() or (0, 0, "")
        self.size, self.count, stamp = row
        self._margin = _MARGIN_BYTES
        self.is_lost = bool(self.size) and stamp != system.stamp([self._path])

    @property
    def lines(self) -> int:
        return (2 << self.count) - 2

    @property
    def text(self) -> memoryview:
        return memoryview(self._file if self.size else b"")[: self.size]

    def take_from(self, data: bytes) -> None:
        """Keep the start of a log that is known to parse, if it is long, canonical and not compacted."""
        if len(data) < _SHORTEST_BYTES:
            return
        from anvil_merge.merge import shared_prefix  # only a first look at a long log needs it

        size = _line_start(data, len(data) - _MARGIN_BYTES)
        may_be_snapshots = shared_prefix.lines_with(data, size, [SNAPSHOT], [SNAPSHOT.encode(), b"\\u"])
        if size and (prefix := shared_prefix.check(data, size)).size:
            if any(event.action == SNAPSHOT for _, event in may_be_snapshots):
                return
            system.replace(self._path, memoryview(data)[:size], durable=False)
            self.size, self.count = size, len(prefix.ids)
            self._db.execute("INSERT INTO start VALUES (?, ?, ?)", (size, self.count, system.stamp([self._path])))
            self._db.execute("INSERT INTO start_ids VALUES (?)", [b"\n".join(prefix.ids)])

    def precedes(self, events: list[Event]) -> bool:
        """Tell whether some events sort after all of these lines, and have other ids."""
        if not (self.size and events):
            return True
        last = parse(self._file[_line_start(self._file, self.size - 1) : self.size - 1])
        return min(map(moment, events)) > moment(last) and self._ids.isdisjoint(event.id.encode() for event in events)

    def size_shared_with(self, data: bytes) -> int:
        return common_size(data, self._file, self.size) if self.size else 0

    def cut_before(self, offset: int) -> list[Event]:
        """End somewhat before an offset, by more each time. Return the events that are cut off, which now need rows."""
        size = _line_start(self._file, offset - self._margin)
        self._margin *= 2
        cut = read(self._file[size : self.size])
        if cut.damage or cut.torn:
            raise sqlite3.DatabaseError("the cache holds a line that cannot be read")
        self.size, self.count = size, self.count - len(cut.events)
        self._db.execute("UPDATE start SET size = ?, count = ?", (self.size, self.count))
        return cut.events

    @cached_property
    def _file(self) -> bytes | mmap:
        return system.mapped(self._path)

    @cached_property
    def _ids(self) -> set[bytes]:
        """The ids of all the lines that this has ever had."""
        return set(self._db.execute("SELECT ids FROM start_ids").fetchone()[0].split(b"\n"))


def _line_start(data: bytes | mmap, offset: int) -> int:
    return data.rfind(b"\n", 0, max(offset, 0)) + 1
