"""Every version of the log that the clone has seen, each kept as one integer.

Two hundred branches hold two hundred copies of nearly the same log. So each distinct line is stored once, under a
number, and a version is the set of its lines' numbers. `theirs & ~ours` is then what a merge would bring.
"""

import hashlib
import os
import re
import sqlite3
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log import local_mode
from anvil_merge.log.event import Event, expect
from anvil_merge.log.lines import read, split
from anvil_merge.state import snapshots
from anvil_merge.storage.elsewhere.common_prefix import LogStart
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock

LineSet = int  # bit n is set if line n is in the set

_CHUNK_BYTES = 1 << 15
_DATABASE = "lines-2.db"  # a new schema takes a new name
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS lines (
    number INTEGER PRIMARY KEY, digest BLOB UNIQUE, id TEXT, target_id TEXT, lamport REAL, instant REAL, line BLOB
);
CREATE INDEX IF NOT EXISTS lines_by_id ON lines (id);
CREATE TABLE IF NOT EXISTS versions (key TEXT PRIMARY KEY, stamp TEXT, lowest INTEGER, bits BLOB, fault TEXT);
CREATE TABLE IF NOT EXISTS answers (question TEXT PRIMARY KEY, answer TEXT);
CREATE TABLE IF NOT EXISTS start (size INTEGER, count INTEGER, stamp TEXT);
CREATE TABLE IF NOT EXISTS start_ids (ids BLOB);
"""


class CachedLog(NamedTuple):
    """A log's lines, or else why it cannot be read."""

    lines: LineSet = 0
    fault: str = ""


class Line(NamedTuple):
    number: int
    id: str
    target_id: str
    lamport: float
    instant: float
    text: bytes


class _Chunk(NamedTuple):
    """Some whole lines of a log, and their numbers."""

    text: bytes
    lowest: int
    bits: int


def location(folder: Folder) -> str:
    return os.path.join(folder.data, "elsewhere")


def forget(folder: Folder) -> None:
    """Delete the cache. After a scrub it would be the last place that holds the secret."""
    if os.path.isdir(path := location(folder)):
        with folder.locks.hold(Lock.CLONE):
            empty(path)


def empty(path: str) -> None:
    """Delete the cache's files."""
    for folder, _, names in os.walk(path):
        for name in names:
            os.unlink(os.path.join(folder, name))


def numbers_in(lines: LineSet) -> list[int]:
    lowest, bits = _without_low_zeros(lines)
    return [lowest + one.start() for one in re.finditer("1", f"{bits:b}"[::-1])]


def _without_low_zeros(lines: LineSet) -> tuple[int, int]:
    """Return the lowest number in a set, and its bits from there up. Most sets are a few late lines."""
    lowest = max((lines & -lines).bit_length() - 1, 0)
    return lowest, lines >> lowest


def together(versions: Iterable[CachedLog]) -> CachedLog:
    """Join a live log and its archives. If one of them cannot be read, the whole cannot."""
    lines = 0
    for version in versions:
        if version.fault:
            return version
        lines |= version.lines
    return CachedLog(lines)


class Cache:
    """Use it only under the clone's lock."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._open()
        if self.start.is_lost:
            self.close()
            empty(path)
            self._open()
        self._numbers: dict[bytes, int] = {}
        self._parsed = 0  # bytes
        self._chunks_at: dict[int, _Chunk] = {}  # by offset, from the logs read so far

    def _open(self) -> None:
        self.db = sqlite3.connect(system.make_file(os.path.join(self.path, _DATABASE)))
        self.db.executescript(_SCHEMA)
        self.start = LogStart(self.db, self.path)

    def close(self) -> None:
        self.db.close()

    def version(self, key: str, stamp: str = "") -> CachedLog | None:
        """Return what was kept under a key, unless it was kept with another stamp."""
        query = "SELECT lowest, bits, fault FROM versions WHERE key = ? AND stamp = ?"
        for lowest, bits, fault in self.db.execute(query, (key, stamp)):
            return CachedLog(int.from_bytes(zlib.decompress(bits)) << lowest, fault)
        return None

    def keep(self, key: str, version: CachedLog, stamp: str = "") -> CachedLog:
        lowest, bits = _without_low_zeros(version.lines)
        packed = zlib.compress(bits.to_bytes(bits.bit_length() // 8 + 1), 1)
        self.db.execute("REPLACE INTO versions VALUES (?, ?, ?, ?, ?)", (key, stamp, lowest, packed, version.fault))
        return version

    def answer(self, question: str) -> str | None:
        """Return what git answered earlier to a question whose answer cannot change."""
        row = self.db.execute("SELECT answer FROM answers WHERE question = ?", [question]).fetchone()
        return row[0] if row else None

    def keep_answer(self, question: str, answer: str) -> None:
        self.db.execute("REPLACE INTO answers VALUES (?, ?)", (question, answer))

    def lines(self, wanted: LineSet) -> list[Line]:
        """Return some lines in clock order, but for those of `start`. They come before all others, in every log."""
        query = """
            SELECT number, id, target_id, lamport, instant, line FROM lines
            WHERE number IN (SELECT value FROM json_each(?))
        """
        found = map(Line._make, self.db.execute(query, [str(numbers_in(wanted & ~self.start.lines))]))
        return sorted(found, key=lambda line: (line.lamport, line.instant, line.id))

    def has_twin(self, line: Line) -> bool:
        """Tell whether another line has the same id, as after an edit by hand."""
        query = "SELECT 1 FROM lines WHERE id = ? AND number != ?"
        return self.db.execute(query, (line.id, line.number)).fetchone() is not None

    def read(self, data: bytes, is_sound: bool = False) -> CachedLog:
        """Number a log's lines. Only the chunks that no earlier log had are parsed.

        `is_sound` says that the log is known to parse. If it is the first, even less of it is.
        """
        if is_sound and not self._last_number():
            self.start.take_from(data)
        if (shared := self.start.size_shared_with(data)) < self.start.size:
            self._cut_start(shared)
        lines, start = self.start.lines, self.start.size
        while start < len(data):
            chunk = self._chunks_at.get(start)
            if chunk is None or not data.startswith(chunk.text, start):
                stop = data.find(b"\n", start + _CHUNK_BYTES) + 1 or len(data)
                version = self._read_chunk(data[start:stop], is_last=stop == len(data))
                if version is None:
                    return CachedLog(fault=_fault_of(data))
                chunk = _Chunk(data[start:stop], *_without_low_zeros(version.lines))
                if stop < len(data):
                    self._chunks_at[start] = chunk
            lines |= chunk.bits << chunk.lowest
            start += len(chunk.text)
        return CachedLog(lines)

    def _read_chunk(self, chunk: bytes, is_last: bool) -> CachedLog | None:
        key = f"chunk {hashlib.sha256(chunk).hexdigest()}"
        if known := self.version(key):
            return known
        texts = [text for text in split(chunk) if text]
        unseen = {_digest(text): text for text in texts if text not in self._numbers}
        query = f"SELECT digest, number FROM lines WHERE digest IN ({', '.join('?' * len(unseen))})"
        for digest, number in self.db.execute(query, [*unseen]):
            self._numbers[unseen.pop(digest)] = number
        self._parsed += sum(map(len, unseen.values()))
        expect(self._parsed)
        reading = read(b"".join(text + b"\n" for text in unseen.values()))
        # A last line that is cut short is being written just now, or was never acknowledged.
        if reading.damage or (reading.torn and not (is_last and reading.torn == texts[-1])):
            return None
        # The archives are read too, so a snapshot says nothing new. A local-mode line has no place in a merge.
        new = [one for one in reading.events if one.action != snapshots.ACTION and not local_mode.unmigrated([one])]
        if not self.start.precedes(new):
            self._cut_start(self.start.size)
            return self._read_chunk(chunk, is_last)
        self._add(new, self._last_number())
        numbers = [self._numbers[text] for text in texts if text in self._numbers]
        lowest = min(numbers, default=0)
        version = CachedLog(sum(1 << (number - lowest) for number in set(numbers)) << lowest)
        # The last chunk of a log differs after each write, so keeping it would only fill the cache.
        return version if is_last else self.keep(key, version)

    def _cut_start(self, before: int) -> None:
        events = self.start.cut_before(before)
        self._add(events, self.start.count)

    def _last_number(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(number), ?) FROM lines", [self.start.count]).fetchone()[0])

    def _add(self, events: list[Event], after: int) -> None:
        rows = []
        for number, event in enumerate(events, after + 1):
            self._numbers[event.line] = number
            clock = float(max(-(2**63), min(event.lamport, 2**63))), event.instant.timestamp()
            rows.append((number, _digest(event.line), event.id, event.target_id, *clock, event.line))
        self.db.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()[:16]


def _fault_of(data: bytes) -> str:
    for damage in read(data).damage:
        return f"line {damage.number} of its log {damage.reason}"
    return "its log is damaged"
