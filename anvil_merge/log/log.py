"""`Log`: one version of a log. It says which events it holds, in what order, and which another version lacks."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.log import carriers, local_mode
from anvil_merge.log.event import ANVIL_MARK, SNAPSHOT, Event, clock, is_derived, moment, same_content
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import (
    Damage,
    Reading,
    clash_damage,
    common_size,
    dedupe,
    in_clock_order,
    join,
    line_number,
    read,
    salvage,
)
from anvil_merge.log.paths import shown

_OPENING_BYTES = 1 << 16  # the project's creation and anvil's mark are a log's first two lines
_MOST_CLASHES_REPORTED = 100
_ID = re.compile(rb'"id\\?" ?: ?\\?"(E-[0-9a-f]+)')  # in an event's own line or, with the quotes escaped, in a carrier


class BrokenLog(Refusal):
    code = Code.BROKEN_LOG

    def __init__(self, name: str, damage: Damage) -> None:
        super().__init__(f"{name}: line {damage.number} {damage.reason}. Run `anvil-merge repair`.")


class _Parsed(NamedTuple):
    lines: list[Event]
    written: list[Event]
    local: bool
    damage: list[Damage]
    mended: bool


class Log:
    """The bytes of a log, or of several files that make one. Nothing is parsed until a question needs it."""

    def __init__(self, *parts: bytes) -> None:
        self._parts = parts
        self.data = b"\n".join(parts)

    @classmethod
    def load(cls, data: bytes, name: str) -> "Log":
        """Parse a log, or refuse with the first line that stands in the way."""
        log = cls(data)
        if log.damage:
            raise BrokenLog(name, log.damage[0])
        return log

    @classmethod
    def load_file(cls, path: str) -> "Log":
        return cls.load(system.contents(path), shown(path))

    @classmethod
    def opening_of(cls, path: str) -> "Log":
        """Read the start of a file, which is enough for `is_anvils` and `project_id`."""
        return cls(system.read_range(path, 0, _OPENING_BYTES))

    @classmethod
    def following(cls, last: Event, data: bytes, local: bool = False) -> "Log | None":
        """Parse the lines that follow a known event. Return None unless they leave all before them as it was."""
        log = cls(data)
        events = log._reading.events
        if len(local_mode.unmigrated(events)) != (len(events) if local else 0):
            return None
        log._parsed = _arrange(data, log._reading, local, last)
        return None if log.damage or log.mended or (log.lines and moment(log.lines[0]) <= moment(last)) else log

    # What it holds, in order

    @property
    def lines(self) -> list[Event]:
        """The distinct lines in clock order, with carriers still wrapped."""
        return self._parsed.lines

    @property
    def events(self) -> list[Event]:
        """The distinct events in clock order, with each carrier replaced by its cargo."""
        return self.lines if self.local else carriers.unwrap(self.lines)

    @property
    def written(self) -> list[Event]:
        """An event for each line of the file, in the file's order."""
        return self._parsed.written

    @property
    def local(self) -> bool:
        return self._parsed.local

    @property
    def damage(self) -> list[Damage]:
        return self._parsed.damage

    @property
    def torn(self) -> bytes:
        """A last line that a crash cut short."""
        return self._reading.torn

    @property
    def mended(self) -> bool:
        """Whether the file has stray lines, or originals beside their carriers, which `lines` has not."""
        return self._parsed.mended

    @cached_property
    def unreadable(self) -> set[bytes]:
        """The lines that hold no event, or more than one."""
        return {self.torn, *(damage.line for damage in self._reading.damage)}

    @cached_property
    def recoverable(self) -> list[Event]:
        """Every line that can be read, and every event that is glued into one that cannot."""
        return [*self._reading.events, *(event for line in self.unreadable for event in salvage(line))]

    @cached_property
    def by_id(self) -> dict[str, Event]:
        """Every recoverable line and every carried event, by id."""
        return {event.id: event for event in self._in_any_form}

    @property
    def is_anvils(self) -> bool:
        return any(event.action == ANVIL_MARK for event in self.lines_with(ANVIL_MARK.encode()))

    @property
    def project_id(self) -> str:
        creations = (event for event in self.lines_with(b"project.created") if event.action == "project.created")
        return next((event.target_id for event in creations), "")

    def lines_with(self, text: bytes) -> Iterator[Event]:
        """Parse only the lines that hold a text."""
        end = 0
        while (at := self.data.find(text, end)) >= 0:
            start, end = self._line_around(at)
            yield from read(self.data[start:end]).events

    # Whether it contains an event

    def missing(self, events: list[Event]) -> list[Event]:
        """Return the events that the log lacks, parsing few of its lines. A carried or compacted event is there."""
        if not events or self.data.rfind(join(events)) >= 0:
            return []
        wanted = {event.id.encode(): event for event in events}
        for match in _ID.finditer(self.data):
            if (event := wanted.get(match[1])) and self._is_line_of(event, match.start()):
                del wanted[match[1]]
        lists = (part.payload.get("covers") for part in self.lines_with(b'"covers"') if part.action == SNAPSHOT)
        covered = {event_id for ids in lists if isinstance(ids, str) for event_id in ids.split()}
        return [event for event in wanted.values() if event.id not in covered]

    def has_text_of(self, line: Event) -> bool:
        """Tell whether a line, or the one that it carries, is here with the same content."""
        event = carriers.unwrapped(line)
        known = self.by_id.get(event.id)
        return event.line in self._spellings or (known is not None and same_content(known, event))

    def accounts_for(self, line: Event) -> bool:
        """Tell whether an event is here in any form. One with a sequence id may have been given another id."""
        event = carriers.unwrapped(line)
        if is_derived(event):  # the fold adds and removes those
            return True
        return _identity(event) in self._identities if is_sequence_id(event.id) else event.id in self.by_id

    # What is new

    def lines_not_in(self, other: "Log") -> list[Event]:
        """Return the lines that another log lacks. The start that the two share is not parsed."""
        start = common_size(self.data, other.data, len(self.data))
        known = set(other.data[start:].split(b"\n"))
        return read(b"\n".join(line for line in self.data[start:].split(b"\n") if line not in known)).events

    def events_not_in(self, other: "Log") -> list[Event]:
        """Return the events that another log lacks in any form. Wrapping one in a carrier does not make it new."""
        new = [carriers.unwrapped(line) for line in self.lines_not_in(other)]
        known = {carriers.unwrapped(line).id for line in other.lines_not_in(self)} if new else set()
        return [event for event in new if event.id not in known]

    def with_events(self, events: list[Event]) -> "Log":
        """Return the log with events that it lacks, each where it sorts. Unreadable lines stay where they are."""
        if not events:
            return self
        data = self.data
        if data and not data.endswith(b"\n"):
            last = data[data.rfind(b"\n") + 1 :]
            data = data.removesuffix(last) if read(last).torn else data + b"\n"
        earliest, cut, later = min(map(clock, events)), len(data), []
        for start, line in _lines_backwards(data):
            found = read(line).events
            if not found or clock(found[0]) < earliest:
                break
            cut = start
            later += found
        return Log(data[:cut] + join(in_clock_order(later + events)))

    @cached_property
    def _reading(self) -> Reading:
        *earlier, last = map(read, self._parts or [b""])
        if not earlier:
            return last
        events = [event for part in [*earlier, last] for event in part.events]
        damage = [found for part in [*earlier, last] for found in part.damage]
        damage += [Damage(len(part.events) + 1, part.torn, "is cut short") for part in earlier if part.torn]
        return Reading(events, damage, last.torn)

    @cached_property
    def _parsed(self) -> _Parsed:
        events, damage, torn = self._reading
        local = local_mode.is_local(events)
        if local or not local_mode.unmigrated(events):
            return _arrange(self.data, self._reading, local, None)
        events = local_mode.adopt_strays(events)
        for event in local_mode.unmigrated(events)[:1]:
            reason = "is a local-mode event in a git-mode log"
            damage = [*damage, Damage(line_number(self.data, event), event.line, reason)]
        return _arrange(self.data, Reading(events, damage, torn), local, None)._replace(mended=True)

    @cached_property
    def _in_any_form(self) -> list[Event]:
        return [*self.recoverable, *carriers.all_cargo(self.recoverable)]

    @cached_property
    def _spellings(self) -> set[bytes]:
        return {event.line for event in self._in_any_form}

    @cached_property
    def _identities(self) -> set[tuple[object, ...]]:
        return set(map(_identity, self._in_any_form))

    def _line_around(self, position: int) -> tuple[int, int]:
        return self.data.rfind(b"\n", 0, position) + 1, self.data.find(b"\n", position) + 1 or len(self.data)

    def _is_line_of(self, event: Event, position: int) -> bool:
        """Tell whether the line at a position is an event's. Its id may also stand in a payload or in a torn line."""
        start, end = self._line_around(position)
        line = self.data[start:end].rstrip(b"\n")
        return line == event.line or any(carriers.unwrapped(found).id == event.id for found in read(line).events)


def without(lines: Iterable[Event], ids: set[str]) -> list[Event]:
    """Leave out some events, whether they stand plain or in a carrier."""
    return [line for line in lines if carriers.real_id(line) not in ids]


def _arrange(data: bytes, reading: Reading, local: bool, after: Event | None) -> _Parsed:
    by_id, clashes = dedupe(reading.events)
    damage = sorted(reading.damage + [clash_damage(data, clash) for clash in clashes[:_MOST_CLASHES_REPORTED]])
    if local:
        by_id = {event.id: event for event in local_mode.in_file_order(list(by_id.values()), after)}
        return _Parsed(list(by_id.values()), [by_id[event.id] for event in reading.events], True, damage, False)
    distinct = len(by_id)
    carriers.drop_originals(by_id)
    return _Parsed(in_clock_order(by_id.values()), reading.events, False, damage, len(by_id) < distinct)


def _identity(event: Event) -> tuple[object, ...]:
    """Return what stays the same when an event is given another id."""
    return event.instant, event.actor, event.action


def _lines_backwards(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank with its offset, the last one first."""
    end = len(data)
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        if not data[start:end].isspace():
            yield start, data[start:end]
        end = start
