"""Snapshot events: the state after a set of events, cut into lines of bounded size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from anvil_merge.log.event import Event, Payload, encode
from anvil_merge.log.ids import digest, envelope, issue
from anvil_merge.state.context import NeedsHistory
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import SYSTEM_ACTOR, loose, number
from anvil_merge.state.model import State

ACTION = "snapshot"
FORMAT = 1  # of the records. A snapshot in another format is passed over, and the archives are replayed.
PART_BYTES = 256 * 1024


class Snapshot(NamedTuple):
    parts: list[Event]
    covers: set[str]

    @property
    def whole(self) -> bool:
        return len(self.parts) == number(self.parts[0].payload, "parts")

    def state(self) -> State:
        state = State(Dialect())
        try:
            for part in self.parts:
                if not self.whole or part.payload["format"] != FORMAT:
                    raise NeedsHistory
                if "table" in part.payload:
                    table = state.tables[part.payload["table"]]
                    table.update(
                        (row[0], table.record(*[tuple(v) if type(v) is list else v for v in row]))
                        for row in part.payload["rows"]
                    )
        except (KeyError, TypeError, IndexError):
            raise NeedsHistory from None
        return state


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
