"""The history that two logs share, checked without parsing it.

A line as anvil and we write it opens with its timestamp and closes with its id, parent and lamport. Those two ends
prove order and uniqueness. A stretch with any other kind of line goes through the parser instead.
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import compress, count, filterfalse
from mmap import mmap
from operator import attrgetter, ge, itemgetter
from typing import Any, NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from anvil_merge import parallel
from anvil_merge.log import carriers, local_mode
from anvil_merge.log.event import MAX_LINE_BYTES, Event, Unreadable, clock, expect, moment, parse
from anvil_merge.log.lines import chunks, join, read

Buffer = bytes | mmap

CHUNK = 1 << 18  # small enough to stay in the processor's cache between passes
TWO_CORES = 1 << 23  # from this size on, a second process pays for itself
_PIECES = 32  # which the two cores take in turn
_USUAL_LINE_BYTES = 500
_OPENING = b'{"timestamp":"'
_TIMESTAMP_END = len(_OPENING + b"2026-06-10T09:01:00.000000")
_CLOSING = b'},"id":"E-????????????","parent_event_id":"E-????????????","lamport":%b}\n'


class Prefix(NamedTuple):
    """The first `size` bytes of a log, known to be canonical."""

    size: int = 0
    ids: set[bytes] = set()  # noqa: RUF012
    last: Event | None = None

    def precedes(self, events: list[Event]) -> bool:
        """Tell whether the events can follow this prefix and leave it as it is."""
        if self.last is None or not events:
            return True
        carried = [event.target_id for event in events if event.action == carriers.ACTION]
        ids = map(str.encode, [*map(attrgetter("id"), events), *carried])
        return min(map(moment, events)) > moment(self.last) and self.ids.isdisjoint(ids)


def lines_with(
    data: Buffer, size: int, actions: Iterable[str], needles: list[bytes], but_not: Sequence[bytes] = ()
) -> Iterator[tuple[int, Event]]:
    """Like `events_of`, but parse only the lines that hold one of some texts, and yield each with its offset.

    A text does not count where it is the start of one in `but_not`.
    """
    if not needles or not size:
        return
    search = BytesAhoCorasick([*but_not, *needles], matchkind=MatchKind.LeftmostFirst)
    places = [at for needle, at, _ in search.find_matches_as_indexes(memoryview(data)[:size]) if needle >= len(but_not)]
    if not places:
        return
    expect(len(places) * _USUAL_LINE_BYTES)
    unwanted, stop = _with_none_of(actions), 0
    for at in places:
        if at >= stop:
            start, stop = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
            if not unwanted.match(line := data[start:stop]):
                yield start, parse(line)


def _with_none_of(actions: Iterable[str]) -> re.Pattern[bytes]:
    """Return a pattern for the lines that plainly have none of these actions."""
    wanted = b"|".join(re.escape(action.encode()) for action in actions)
    return re.compile(re.escape(_OPENING) + rb'[^"]*","actor":"[^"\\]*","action":"(?!(?:%b)")[\w.]*"' % wanted)


def _lines_of(data: Buffer, size: int) -> Iterator[list[bytes]]:
    for chunk in chunks(data, size, CHUNK):
        yield BytesIO(chunk).readlines()


def events_of(data: Buffer, size: int, actions: Iterable[str]) -> list[Event]:
    """Parse a prefix, less the lines that plainly have none of these actions."""
    expect(size)
    unwanted = _with_none_of(actions).match
    return [parse(line[:-1]) for lines in _lines_of(data, size) for line in filterfalse(unwanted, lines)]


def parents_of(data: Buffer, size: int) -> dict[str, str | None]:
    events = (parse(line[:-1]) for lines in _lines_of(data, size) for line in lines)
    return {event.id: event.parent for event in events}


def check(data: Buffer, size: int) -> Prefix:
    """Return the first `size` bytes as a prefix if they are canonical, or else the empty prefix."""
    return start_checking(data, size)()


def start_checking(data: Buffer, size: int) -> Callable[[], Prefix]:
    """Start `check` on a second core, for a caller that has other work. Call the result once, to finish it."""
    if size < TWO_CORES:
        return lambda: _as_prefix(data, size, [_ids_in(data, 0, size)])
    # Each piece ends with the first line of the next, so that the order is checked across the cut.
    starts = sorted({data.rfind(b"\n", 0, size * piece // _PIECES) + 1 for piece in range(_PIECES)})
    stops = [*(data.find(b"\n", start) + 1 for start in starts[1:]), size]
    pieces = parallel.start([partial(_ids_in, data, *ends) for ends in zip(starts, stops, strict=True)])
    return lambda: _as_prefix(data, size, pieces())


def _as_prefix(data: Buffer, size: int, pieces: list[tuple[list[bytes], list[bytes]]]) -> Prefix:
    ids, carried = zip(*pieces, strict=True)
    distinct: set[bytes] = set().union(*ids)
    lines = sum(map(len, ids)) - (len(pieces) - 1)
    if all(ids) and len(distinct) == lines and all(map(distinct.isdisjoint, carried)):
        with suppress(Unreadable):
            return Prefix(size, distinct, parse(data[data.rfind(b"\n", 0, size - 1) + 1 : size - 1]))
    return Prefix()


def _ids_in(data: Buffer, start: int, stop: int) -> tuple[list[bytes], list[bytes]]:
    """Return the ids of some lines, and the ids that they carry. Return none unless they are clean and in order."""
    ids: list[bytes] = []
    carried: list[bytes] = []
    last = b""
    try:
        for chunk in chunks(data, stop, CHUNK, start):
            for lines, new_ids, lamports in _runs(chunk, BytesIO(chunk).readlines()):
                ids += new_ids
                carried += _check_order(last, lines[0]) if last else []
                for at in compress(count(), map(ge, lamports, lamports[1:])):
                    if lamports[at] != lamports[at + 1] or not _plainly_earlier(lines[at], lines[at + 1]):
                        carried += _check_order(lines[at], lines[at + 1])
                last = lines[-1]
    except ValueError:
        return [], []
    return ids, carried


def _plainly_earlier(first: bytes, second: bytes) -> bool:
    """Tell, without parsing, whether one line is earlier than another.

    Timestamps of one length, both in UTC, sort as their text does.
    """
    end = _TIMESTAMP_END
    alike = first[end : end + 2] == second[end : end + 2] == b'Z"' and second.startswith(_OPENING)
    return alike and _OPENING < first[:end] < second[:end]


def _runs(chunk: bytes, lines: list[bytes]) -> Iterator[tuple[list[bytes], Sequence[bytes], Sequence[Any]]]:
    """Yield runs of lines with their ids and lamports. Halving narrows down the lines that need the parser."""
    if found := _from_line_ends(chunk, lines):
        yield lines, *found
    elif len(lines) <= 32:
        yield lines, *_from_parser(chunk)
    else:
        for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
            yield from _runs(b"".join(half), half)


def _from_line_ends(chunk: bytes, lines: list[bytes]) -> tuple[Sequence[bytes], Sequence[Any]] | None:
    """Stack the closings of the lines as rows of one width, and check them a column at a time.

    Return the ids, and the lamports as digits, which sort as the numbers do.
    """
    rows, digits = len(lines), len(lines[0]) - lines[0].rfind(b":") - len(b":}\n")
    if len(chunk) > MAX_LINE_BYTES or not 0 < digits < 19:
        return None
    shape = _CLOSING % (b"?" * digits)
    ends = b"".join(map(itemgetter(slice(-len(shape), None)), lines))
    if any(ends[at :: len(shape)] != shape[at : at + 1] * rows for at in range(len(shape)) if shape[at] != ord("?")):
        return None
    if not (min(lines).startswith(_OPENING) and max(lines).startswith(_OPENING) and _openings(chunk) == rows):
        return None  # a second opening in a line may be a whole event, glued to a torn one
    id_at, id_size, lamport_at = shape.index(b"E-"), len(b"E-????????????"), shape.rindex(b":") + 1
    id_and_lamport = f"{id_at}x {id_size}s {lamport_at - id_at - id_size}x {digits}s 2x"  # x skips, s takes
    fields = struct.unpack(id_and_lamport * rows, ends)
    return (fields[::2], fields[1::2]) if b"".join(fields[1::2]).isdigit() else None


def _openings(chunk: bytes) -> int:
    """Count the openings of lines. This takes half as long as `bytes.count`."""
    return len(BytesAhoCorasick([_OPENING]).find_matches_as_indexes(chunk))


def _from_parser(chunk: bytes) -> tuple[Sequence[bytes], Sequence[Any]]:
    events = read(chunk).events
    if join(events) != chunk or local_mode.unmigrated(events):
        raise ValueError("not canonical")
    return [event.id.encode() for event in events], [event.lamport for event in events]


def _check_order(first: bytes, second: bytes) -> list[bytes]:
    """Return the ids that two neighbours carry. A carrier ties with its cargo, so no such pair goes unseen."""
    pair = parse(first[:-1]), parse(second[:-1])
    if clock(pair[0]) >= clock(pair[1]):
        raise ValueError("out of order")
    return [event.target_id.encode() for event in pair if carriers.cargo(event)]
