"""Finding a few events in a log, and adding some to it, without parsing the rest of it."""

import re
from collections.abc import Iterator

from anvil_merge.log import carriers
from anvil_merge.log.event import SYSTEM_ACTOR, Event, clock
from anvil_merge.log.lines import in_clock_order, join, read, split
from anvil_merge.state import snapshots

# An event's id in its own line or, with the quotes escaped, in a carrier. Also the mark of a snapshot's list of ids.
_ID = re.compile(rb'"id\\?" ?: ?\\?"(E-[0-9a-f]+)')
_COVERS = re.compile(rb'"covers" ?: ?"E')


def absent(events: list[Event], data: bytes) -> list[Event]:
    """Return the events that a log lacks. One that is in a carrier, or that a snapshot covers, is there."""
    if not events or data.rfind(join(events)) >= 0:
        return []
    wanted = {event.id.encode(): event for event in events}
    for match in _ID.finditer(data):
        if (event := wanted.get(match[1])) and _holds(_line_around(data, match.start()), event):
            del wanted[match[1]]
    parts = [part for match in _COVERS.finditer(data) for part in read(_line_around(data, match.start())).events]
    covered = snapshots.covered(snapshots.find(parts))
    return [event for event in wanted.values() if event.id not in covered]


def merged(data: bytes, events: list[Event]) -> bytes:
    """Return a log with events that it lacks, each where it sorts. Lines that cannot be read stay where they are."""
    if not events:
        return data
    if not data.endswith(b"\n") and data:
        last = data[data.rfind(b"\n") + 1 :]
        data = data.removesuffix(last) if read(last).torn else data + b"\n"
    earliest, cut, later = min(map(clock, events)), len(data), []
    for start, line in _lines_backwards(data):
        found = read(line).events
        if not found or clock(found[0]) < earliest:
            break
        cut = start
        later += found
    return data[:cut] + join(in_clock_order(later + events))


def new_in(data: bytes, old: bytes) -> list[Event]:
    """Return the events that people wrote among the lines that are new. Verdicts and carriers derive from those."""
    if old.endswith(b"\n") and data.startswith(old):
        new = read(data[len(old) :]).events
    else:
        known = set(split(old))
        new = [event for line in split(data) if line not in known for event in read(line).events]
    written = (carriers.unwrapped(event) for event in new)
    return absent([event for event in written if event.actor != SYSTEM_ACTOR and event.lamport], old)


def _holds(line: bytes, event: Event) -> bool:
    """The id may also stand in some other event's payload, or in a line that was cut short."""
    if line == event.line:
        return True
    return any((carriers.unwrapped(found)).id == event.id for found in read(line).events)


def _line_around(data: bytes, position: int) -> bytes:
    end = data.find(b"\n", position)
    return data[data.rfind(b"\n", 0, position) + 1 : end if end >= 0 else len(data)]


def _lines_backwards(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank with its offset, the last one first."""
    end = len(data)
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        if not data[start:end].isspace():
            yield start, data[start:end]
        end = start
