"""Keeping from a workspace what its anvil would stop at, such as a claim that was written by hand and has no lease.

A key that anvil does not know is only left off, as a newer anvil reads old logs and so can do without its new keys.
Any other fault keeps the whole event out. The shared log is not changed.
"""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from anvil_merge.anvil import schemas
from anvil_merge.anvil.json_shapes import UNKNOWN_KEY, Fault, without_keys
from anvil_merge.log.event import Event, Payload, exact
from anvil_merge.state.actions import EFFECTS
from anvil_merge.state.fields import DEFAULT_PRD, loose, nested
from anvil_merge.state.model import State
from anvil_merge.state.prd_facts import KINDS
from anvil_merge.state.reasons import SetAsideKind
from anvil_merge.sync.workspace.id_map import IdMap
from anvil_merge.sync.workspace.shared_log_view import SharedLogView

_UNDER_A_PRD = ("bundle.created", "task.dependencies_batch_edited")


class Validated(NamedTuple):
    shared: SharedLogView  # as it would be without the events that are kept out
    notes: dict[str, str]  # by what each is about: an event's id, or an action's unknown key


def learn(id_map: IdMap, lines: Iterable[Event]) -> None:
    """Record the faults in anvil's own lines as tolerated.

    What this machine's anvil has written is no fault here. That anvil may be newer than our schemas.
    """
    written = {_kind_of(line, fault) for line in lines for fault in schemas.faults(line)}
    id_map.tolerated = sorted({*id_map.tolerated, *written})


def validate(
    shared: SharedLogView, id_map: IdMap, fold_without: Callable[[Container[str]], SharedLogView]
) -> Validated:
    """Judge the events that the workspace lacks. What rests on one that is kept out stops counting, too."""
    invalid = (aside for aside in shared.state.set_aside.all() if aside.kind == SetAsideKind.INVALID)
    notes = {aside.id: _kept_out(aside.id, aside.action, aside.actor, aside.reason) for aside in invalid}
    judged, refused = set(id_map.ids.values()), set(notes)
    changes_state = any(shared.actions.get(name) in KINDS for name in refused)  # which can still retitle a PRD
    while True:
        for event in shared.events(name for name in shared.counting if name not in judged):
            found = _faults(event, id_map) + _false_references(event, shared.state)
            if fatal := [fault for fault in found if fault.problem != UNKNOWN_KEY]:
                refused.add(event.id)
                notes[event.id] = _kept_out(event.id, event.action, event.actor, str(fatal[0]))
                changes_state |= event.action in EFFECTS
            else:
                notes |= {_kind_of(event, fault): _left_off(event, fault) for fault in found}
        if not changes_state:
            break
        judged.update(shared.counting)
        shared = fold_without(refused)  # in which an event that had lost to one of them may count
        changes_state = False
    return Validated(shared._replace(counting=[name for name in shared.counting if name not in refused]), notes)


def without_unknown_keys(event: Event, id_map: IdMap) -> Payload | None:
    """Return a copy of an event's fields that lacks the keys which anvil does not know, or None if it has none."""
    paths = [fault.path for fault in _faults(event, id_map) if fault.problem == UNKNOWN_KEY]
    return without_keys(exact(event.line), paths) if paths else None


def _false_references(event: Event, state: State) -> list[Fault]:
    """Return the faults in the references that anvil follows, and our fold does not."""
    found, rejection = [], nested(event.payload, "rejection")
    prd_id = loose(event.payload, "prd_id") or DEFAULT_PRD
    if event.action in _UNDER_A_PRD and not state.prds[prd_id]:
        found.append(Fault(("prd_id",), "names no PRD"))
    is_second = event.action == "prd.parsed" and prd_id != DEFAULT_PRD and state.prds[DEFAULT_PRD]
    if is_second and event.payload.get("is_default", True) is True:
        found.append(Fault(("is_default",), "makes a second PRD the default one"))
    judged = state.evidence[loose(rejection, "review_attempt_id")] if event.action == "task.applied" else None
    if judged and loose(rejection, "claim_id") not in ("", judged.claim_id):
        found.append(Fault(("rejection", "claim_id"), "is not the submission's"))
    return found


def _faults(event: Event, id_map: IdMap) -> list[Fault]:
    return [fault for fault in schemas.faults(event) if _kind_of(event, fault) not in id_map.tolerated]


def _kind_of(event: Event, fault: Fault) -> str:
    return f"{event.action}: {fault}"


def _kept_out(event_id: str, action: str, actor: str, why: str) -> str:
    return (
        f"{event_id} ({action} by {actor}) is kept out of anvil, with any event that rests on it, as it is malformed: "
        f"{why}. The shared log keeps it."
    )


def _left_off(event: Event, fault: Fault) -> str:
    return (
        f"anvil gets {event.id}, and any other {event.action}, without the key {fault.place}, which it may not know. "
        "The shared log keeps it."
    )
