"""The history that two logs share, checked without parsing it.

A line as anvil and we write it opens with its timestamp and closes with its id, parent and lamport. Those two ends
prove order and uniqueness. A stretch with any other kind of line goes through the parser instead.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import compress, count, islice, repeat
from mmap import mmap
from operator import ge, itemgetter
from typing import NamedTuple

from anvil_merge.log import carriers, modes
from anvil_merge.log.event import MAX_LINE_BYTES, Event, clock, instant_of, parse
from anvil_merge.log.lines import join, read

Buffer = bytes | mmap

CHUNK = 1 << 18  # small enough to stay in the processor's cache between passes
_OPENING = b'{"timestamp":"'
_CLOSING = re.compile(rb'\},"id":"(E-............)","parent_event_id":"E-............","lamport":([0-9]+)\}\n')
_end_of = itemgetter(slice(-80, None))


class Prefix(NamedTuple):
    """The first `size` bytes of a log, known to be canonical."""

    size: int = 0
    ids: set[bytes] = set()  # noqa: RUF012
    last: Event | None = None

    def precedes(self, events: list[Event]) -> bool:
        """Tell whether the events can follow this prefix and leave it as it is."""
        if self.last is None:
            return True
        end = clock(self.last)
        return all(clock(event) > end and event.id.encode() not in self.ids for event in events) and not any(
            event.target_id.encode() in self.ids for event in events if event.action == carriers.ACTION
        )


def common_size(one: Buffer, other: Buffer, limit: int) -> int:
    """Return the size of the whole lines that open both buffers, up to a limit."""
    size, step = 0, CHUNK
    limit = min(limit, len(one), len(other))
    while step:
        stop = size + step
        if stop <= limit and one[size:stop] == other[size:stop]:
            size = stop
        else:
            step //= 2
    return one.rfind(b"\n", 0, size) + 1


def chunks(data: Buffer, size: int, step: int = CHUNK, start: int = 0) -> Iterator[bytes]:
    """Cut the first `size` bytes into runs of whole lines."""
    while start < size:
        stop = data.find(b"\n", start + step, size) + 1 or size
        yield data[start:stop]
        start = stop


def lines_with(data: Buffer, size: int, needle: bytes, unless_followed_by: bytes) -> Iterator[Event]:
    """Parse only those lines of a prefix that hold some text."""
    at = 0
    while (at := data.find(needle, at, size)) >= 0:
        at += len(needle)
        if data[at : at + len(unless_followed_by)] != unless_followed_by:
            start, at = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
            yield parse(data[start:at])


def check(data: Buffer, size: int) -> Prefix:
    """Return the first `size` bytes as a prefix if they are canonical, or else the empty prefix."""
    ids: set[bytes] = set()
    carried: list[bytes] = []
    lines_seen, last, last_lamport = 0, b"", -1
    try:
        for chunk in chunks(data, size, CHUNK):
            lines = BytesIO(chunk).readlines()
            new_ids, lamports = _from_line_ends(chunk, lines) or _from_parser(chunk)
            ids.update(new_ids)
            lines_seen += len(lines)
            lines.insert(0, last)
            lamports.insert(0, last_lamport)
            for tie in compress(count(), map(ge, lamports, islice(lamports, 1, None))):
                if lamports[tie] > lamports[tie + 1]:
                    return Prefix()
                carried += _check_tie(lines[tie], lines[tie + 1])
            last, last_lamport = lines[-1], lamports[-1]
        if not last or len(ids) != lines_seen or not ids.isdisjoint(carried):
            return Prefix()
        return Prefix(size, ids, parse(last.rstrip()))
    except ValueError:
        return Prefix()


def _from_line_ends(chunk: bytes, lines: list[bytes]) -> tuple[list[bytes], list[int]] | None:
    closings = _CLOSING.findall(b"".join(map(_end_of, lines)))
    one_event_a_line = len(closings) == len(lines) == chunk.count(_OPENING)
    if not one_event_a_line or len(chunk) > MAX_LINE_BYTES or not all(map(bytes.startswith, lines, repeat(_OPENING))):
        return None
    return list(map(itemgetter(0), closings)), list(map(int, map(itemgetter(1), closings)))


def _from_parser(chunk: bytes) -> tuple[list[bytes], list[int]]:
    events = read(chunk).events
    if join(events) != chunk or modes.unmigrated(events):
        raise ValueError("not canonical")
    return [event.id.encode() for event in events], [event.lamport for event in events]


def _check_tie(first: bytes, second: bytes) -> list[bytes]:
    """Check the order of two lines with one lamport. Return what they carry: a carrier ties with its cargo."""
    if first.startswith(_OPENING) and second.startswith(_OPENING):
        before, after = (instant_of(line.split(b'"', 4)[3].decode()) for line in (first, second))
        if before < after:
            return []
    pair = parse(first.rstrip()), parse(second.rstrip())
    if clock(pair[0]) >= clock(pair[1]):
        raise ValueError("out of order")
    return [event.target_id.encode() for event in pair if carriers.cargo(event)]
