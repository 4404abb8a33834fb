"""The one way from a file's bytes to its distinct lines, in order."""

from typing import NamedTuple

from anvil_merge.anvil import carriers, strays
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.errors import Refusal
from anvil_merge.log import modes
from anvil_merge.log.event import Event, moment
from anvil_merge.log.lines import Damage, Reading, clash_damage, dedupe, in_clock_order, line_number, read
from anvil_merge.state.dialect import Dialect


class BrokenLog(Refusal):
    def __init__(self, name: str, damage: Damage) -> None:
        super().__init__(f"{name}: line {damage.number} {damage.reason}. Run `anvil-merge repair`.")


class Log(NamedTuple):
    lines: list[Event]  # canonical, with carriers still wrapped
    written: list[Event]  # one for each event of the file, in the file's order
    local: bool
    damage: list[Damage]
    torn: bytes
    mended: bool  # the file has stray lines, or originals beside their carriers, and `lines` has not

    @property
    def dialect(self) -> Dialect:
        return dialect_of(self.lines, self.local)

    @property
    def events(self) -> list[Event]:
        return self.lines if self.local else carriers.unwrap(self.lines)


def inspect(data: bytes) -> Log:
    """Read as much of a log as can be read, and list what cannot."""
    events, damage, torn = read(data)
    local = modes.is_local(events)
    if not local and modes.unmigrated(events):
        events = strays.adopt_strays(events)
        for event in modes.unmigrated(events)[:1]:
            damage.append(Damage(line_number(data, event), event.line, "is a local-mode event in a git-mode log"))
        return _arrange(data, Reading(events, damage, torn), local, None)._replace(mended=True)
    return _arrange(data, Reading(events, damage, torn), local, None)


def load(data: bytes, name: str) -> Log:
    """Read a log, or refuse with the first line that stands in the way."""
    log = inspect(data)
    if log.damage:
        raise BrokenLog(name, log.damage[0])
    return log


def continuation(data: bytes, after: Event, local: bool) -> Log | None:
    """Read the lines that follow a known event. Return None unless they leave all before them as it was."""
    reading = read(data)
    if len(modes.unmigrated(reading.events)) != (len(reading.events) if local else 0):
        return None
    log = _arrange(data, reading, local, after)
    return None if log.damage or log.mended or (log.lines and moment(log.lines[0]) <= moment(after)) else log


def _arrange(data: bytes, reading: Reading, local: bool, after: Event | None) -> Log:
    by_id, clashes = dedupe(reading.events)
    damage = sorted(reading.damage + [clash_damage(data, clash) for clash in clashes[:100]])
    if local:
        by_id = {event.id: event for event in modes.in_file_order(list(by_id.values()), after)}
        written = [by_id[event.id] for event in reading.events]
        return Log(list(by_id.values()), written, True, damage, reading.torn, False)
    distinct = len(by_id)
    carriers.drop_originals(by_id)
    return Log(in_clock_order(by_id.values()), reading.events, False, damage, reading.torn, len(by_id) < distinct)
