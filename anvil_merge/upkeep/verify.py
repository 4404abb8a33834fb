"""Checking a project from end to end. It needs no install, and changes no log."""

from collections.abc import Iterator
from typing import TypedDict

from anvil_merge.anvil import carriers
from anvil_merge.anvil.dialect import has_plain_verdict
from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.log.event import Event, clock, exact
from anvil_merge.log.ids import hash_id, is_sequence_id
from anvil_merge.log.lines import TORN, split
from anvil_merge.merge import canonical
from anvil_merge.merge.inventory import Inventory
from anvil_merge.state import conflicts, history, payloads, snapshots
from anvil_merge.state.context import NeedsHistory
from anvil_merge.state.fields import VERDICT
from anvil_merge.state.fold import replay
from anvil_merge.state.model import INVALID, State
from anvil_merge.state.prd_facts import content_operation
from anvil_merge.store import archives, projection
from anvil_merge.store.layout import Folder, shown
from anvil_merge.upkeep import stubs
from anvil_merge.upkeep.recovery import vanished

_REPAIR, _RECONCILE = "Run `anvil-merge repair`.", "Run `anvil-merge reconcile`."


class Problem(TypedDict):
    severity: str  # error or warning
    where: str
    message: str


def _error(where: str, message: str) -> Problem:
    return Problem(severity="error", where=where, message=message)


def _warning(where: str, message: str) -> Problem:
    return Problem(severity="warning", where=where, message=message)


def verify(folder: Folder, since: str | None = None, signed: bool = False) -> list[Problem]:
    texts = {path: files.contents(path) for path in folder.logs()}
    inventory = Inventory(texts.values())
    logs = {path: canonical.inspect(text) for path, text in texts.items()}
    problems = [problem for path, log in logs.items() for problem in _file(shown(path), texts[path], log, inventory)]
    if not any(log.damage for log in logs.values()):
        try:
            problems += _state(folder, logs[folder.log])
        except Refusal as refusal:
            problems.append(_error(shown(folder.path), str(refusal)))
        if signed:
            from anvil_merge.upkeep.signed import faults

            problems += [_error(*fault) for fault in faults(folder, since)]
    for event in vanished(folder, since, inventory) if since else []:
        message = (
            f"{event.action} by {event.actor} was committed and is gone. Run `anvil-merge repair --since {since}`."
        )
        problems.append(_error(event.id, message))
    return problems


def _file(name: str, text: bytes, log: canonical.Log, inventory: Inventory) -> Iterator[Problem]:
    numbers = {line: number for number, line in enumerate(split(text), 1)}
    for damage in log.damage:
        yield _error(f"{name}:{damage.number}", f"this line {damage.reason}. {_REPAIR}")
    if log.torn:
        yield _error(f"{name}:{numbers[log.torn]}", f"this line {TORN}. {_REPAIR}")
    seen = set()
    for event in log.written:
        where = f"{name}:{numbers[event.line]}" if event.line in numbers else name
        if event.id in seen:
            yield _error(where, f"{event.id} is there more than once. {_REPAIR}")
        else:
            yield from _line(where, event, inventory, log.local)
        seen.add(event.id)
    if log.mended:
        yield _error(name, f"it has stray local-mode lines, or events beside their carriers. {_RECONCILE}")
    elif not log.local and list(map(clock, log.written)) != sorted(map(clock, log.written)):
        yield _warning(name, f"its lines are not in clock order, as after a union merge. {_RECONCILE}")


def _line(where: str, event: Event, inventory: Inventory, local: bool) -> Iterator[Problem]:
    fields = exact(event.line)
    if fault := payloads.fault(payloads.Envelope, {"payload_json": {}} | fields):
        yield _error(where, f"{event.id} has a bad envelope. {fault}.")
    if local or is_sequence_id(event.id) or stubs.is_stub(event):
        return
    if event.id != hash_id(fields) and event.id != (content_operation(event.payload) or [""])[0]:
        yield _error(where, f"{event.id} is not the hash of its line, which was edited. Restore it from git.")
    parent = inventory.by_id.get(event.parent or "")
    if event.lamport < 1 or (parent and event.lamport <= parent.lamport):
        yield _error(
            where, f"{event.id} has lamport {event.lamport}, which is not above its parent's. Restore it from git."
        )
    elif event.parent and not parent and not is_sequence_id(event.parent) and not carriers.cargo(event):
        cause = "A cherry-pick or revert does that; `verify --since` finds other losses."
        yield _warning(where, f"{event.id} follows {event.parent}, which is not in the log. {cause}")
    if held := carriers.cargo(event):
        yield from _line(where, held, inventory, local)


def _state(folder: Folder, log: canonical.Log) -> Iterator[Problem]:
    name = shown(folder.log)
    whole = history.in_full(log.events, log.dialect, archives.reader(folder))
    state = whole.state
    for conflict in conflicts.explain(state, state.set_aside.all()):
        if not conflict["settled"]:
            yield _error(conflict["event_id"], f"{conflict['action']} is in an unreconciled conflict. {_RECONCILE}")
    if has_plain_verdict(state.dialect, log.lines):
        yield _error(name, f"anvil cannot open a log with a plain {VERDICT} line. {_RECONCILE}")
    for aside in state.set_aside.all():
        if aside.kind == INVALID:
            yield _warning(aside.id, f"{aside.action} has no effect: {aside.reason}.")
    for snapshot in snapshots.find(log.events):
        covered = [event for event in whole.events if event.id in snapshot.covers]
        expected = state if _adds_nothing(whole.events, snapshot) else replay(covered, state.dialect).state
        if not _holds(snapshot, expected):
            yield _error(
                snapshot.parts[0].id,
                "this snapshot is not the state of the events that it covers. Restore the log and archives from git.",
            )
    if projection.existing(folder) and projection.read(folder, lambda view: view.state.contents()) != state.contents():
        yield _error(shown(folder.path), "the projection differs from a fresh replay. Run `anvil-merge rebuild`.")


def _adds_nothing(events: list[Event], snapshot: snapshots.Snapshot) -> bool:
    return len(events) == len(snapshot.covers) + len(snapshot.parts)


def _holds(snapshot: snapshots.Snapshot, expected: State) -> bool:
    try:
        return snapshot.state().contents() == expected.contents()
    except NeedsHistory:  # one in another format is never used
        return snapshot.whole and snapshot.parts[0].payload.get("format") != snapshots.FORMAT
