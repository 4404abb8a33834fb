"""Snapshot events: the state after a set of events, cut into lines of bounded size."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from anvil_merge.log.event import SNAPSHOT, SYSTEM_ACTOR, Event, Payload, encode
from anvil_merge.log.ids import digest, envelope, issue
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import loose, number
from anvil_merge.state.model import SetAside, State, Table
from anvil_merge.state.reasons import NeedsHistory, wording

ACTION = SNAPSHOT
FORMAT = 3  # of the rules and the records
OLDEST_USABLE = 2  # it lacks only fields that have defaults. The archives are replayed in place of an older snapshot.
PART_BYTES = 256 * 1024

# Given the ids that snapshots cover, returns those events. It raises Refusal if the archives lack any.
Archives = Callable[[set[str]], list[Event]]


def no_archives(_: set[str]) -> list[Event]:
    raise NeedsHistory


class Snapshot(NamedTuple):
    parts: list[Event]
    covers: set[str]

    @property
    def whole(self) -> bool:
        return len(self.parts) == number(self.parts[0].payload, "parts")

    @property
    def format(self) -> int:
        return number(self.parts[0].payload, "format")

    def state(self, oldest_format: int = OLDEST_USABLE) -> State:
        """Return the state that the snapshot records.

        Raise NeedsHistory if the snapshot is incomplete, damaged, or of a format that may not be used.
        """
        if not self.whole or not oldest_format <= self.format <= FORMAT:
            raise NeedsHistory
        state = State(Dialect())
        try:
            for payload in (part.payload for part in self.parts if "table" in part.payload):
                _load(state.tables[payload["table"]], payload["columns"], payload["rows"])
        except (KeyError, TypeError, IndexError):
            raise NeedsHistory from None
        return state


def _load(table: Table[Any], columns: list[str], rows: list[list[Any]]) -> None:
    """Fill a table from a snapshot's rows.

    Columns are matched by name. One that the record lacks is left out, and one that is missing has its default.
    """
    known = [(place, name) for place, name in enumerate(columns) if name in table.record._fields]
    for row in rows:
        record = table.record(**{name: tuple(row[at]) if type(row[at]) is list else row[at] for at, name in known})
        if isinstance(record, SetAside) and record.code:
            record = record._replace(reason=wording(record.code, record.details))
        table[record.id] = record


def find(events: list[Event]) -> list[Snapshot]:
    """Return the snapshots among ordered events. Their parts share a target."""
    found: dict[str, Snapshot] = {}
    for event in events:
        if event.action == ACTION and "covers" in event.payload:
            snapshot = found.setdefault(event.target_id, Snapshot([], set()))
            snapshot.parts.append(event)
            snapshot.covers.update(loose(event.payload, "covers").split())
    return list(found.values())


def covered(snapshots: list[Snapshot]) -> set[str]:
    return set().union(*(snapshot.covers for snapshot in snapshots))


def take(state: State, covers: set[str], last: Event) -> list[Event]:
    """Return the lines of a snapshot. They derive from what it covers, so equal histories give equal snapshots."""
    ids = sorted(covers)
    step = PART_BYTES // 16
    bodies: list[Payload] = [{"covers": " ".join(ids[at : at + step])} for at in range(0, len(ids), step)]
    for name, rows in state.contents().items():
        if name == state.set_aside.name:  # words may change between releases, and a snapshot's id may not
            rows = [row._replace(reason="") if row.code else row for row in rows]
        heading = {"covers": "", "table": name, "columns": state.tables[name].record._fields}
        bodies += [heading | {"rows": batch} for batch in _batches(rows)]
    name = "S-" + digest("snapshot", [FORMAT, ids])[:12]
    parts = []
    for index, body in enumerate(bodies, 1):
        payload = {"format": FORMAT, "part": index, "parts": len(bodies), **body}
        last = issue(envelope(last.instant, SYSTEM_ACTOR, ACTION, "snapshot", name, payload), last.id, last.lamport + 1)
        parts.append(last)
    return parts


def _batches(rows: list[Any]) -> Iterator[list[Any]]:
    if len(rows) > 1 and len(encode({"": rows})) > PART_BYTES:
        middle = len(rows) // 2
        yield from _batches(rows[:middle])
        yield from _batches(rows[middle:])
    elif rows:
        yield rows
