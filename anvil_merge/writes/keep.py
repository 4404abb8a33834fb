"""`keep`: a person's choice, which outranks every other rule of who wins."""

import re

from anvil_merge.errors import Refusal
from anvil_merge.results import Kept
from anvil_merge.state import conflicts, id_collisions
from anvil_merge.state.fields import CHOICE
from anvil_merge.state.model import IdCollision, SetAside, State, is_hash_suffixed
from anvil_merge.state.reasons import Reason
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.transaction import Transaction


def keep(work: Transaction, name: str) -> Kept:
    """Write the choice of something that was set aside. Reconciling the log then writes the verdicts that follow."""
    if work.state.dialect.local:
        raise Refusal("a local-mode log has one history, so nothing in it has a rival to be kept over.")
    before = _lost(work.state)
    target = _target(work, name, before)
    if tasks := _collisions_of(work.state, target):
        kept, *_ = [_bring_back(work, collision) for collision in tasks]
    else:
        kept = _choose(work, target)
    return _outcome(work, kept, target, tasks, before)


def _choose(work: Transaction, target: SetAside) -> str:
    payload = {"event_id": target.id, "task_id": target.task_id or None}
    work.add(CHOICE, "choice", target.id, payload)
    if (still := work.state.set_aside[target.id]) and still.is_conflict:
        raise Refusal(f"{target.id} cannot be kept: {still.reason}. Nothing was written.")
    return target.claim_id if target.action == "claim.created" else target.id


def _bring_back(work: Transaction, collision: IdCollision) -> str:
    old = collision.task_id
    new = work.new_id("T") if is_hash_suffixed(old) and work.state.tasks[old] else _free_id(work.state, old)
    payload = {"event_id": collision.event_id, "task_id": new, "old_task_id": old, "new_task_id": new}
    work.add(CHOICE, "choice", collision.event_id, payload)
    if not work.state.tasks[new]:
        raise Refusal(f'{old} "{collision.title}" cannot come back, as its feature or parent is gone. Add it anew.')
    return new


def _lost(state: State) -> dict[str, SetAside]:
    return {aside.id: aside for aside in state.set_aside.all() if aside.is_conflict}


def _target(work: Transaction, name: str, lost: dict[str, SetAside]) -> SetAside:
    """Return the event that a name means: an event's id, or that of the claim, submission or task that it made."""
    state, key = work.state, work.view.resolve(name)
    submitted = "SELECT id FROM events WHERE action = 'evidence.submitted' AND instr(line, ?)"
    candidates = [key, *(row[0] for row in work.view.db.execute(submitted, [f'"evidence_id":"{key}"']))]
    if claim := state.claims[key]:
        candidates = [claim.event_id]
    elif left_out := [one.event_id for one in id_collisions.of(state, key) if _is_waiting(one)]:
        candidates = left_out
    elif state.tasks[key]:
        candidates = [one.id for one in lost.values() if (one.task_id, one.action) == (key, "claim.created")]
    found = [lost[event_id] for event_id in candidates if event_id in lost]
    if len(found) > 1:
        choices = ", ".join(f"{aside.claim_id or aside.id} ({aside.actor})" for aside in found)
        raise Refusal(f"{name} has more than one rival that is set aside. Keep one of {choices}.")
    if not found:
        raise Refusal(f"nothing named {name} is set aside. `anvil-merge conflicts` lists what is.")
    return lost.get(found[0].details[1], found[0]) if found[0].code == Reason.OTHER_TASK.code else found[0]


def _collisions_of(state: State, creation: SetAside) -> list[IdCollision]:
    return sorted(one for one in state.id_collisions.all() if one.event_id == creation.id and _is_waiting(one))


def _is_waiting(collision: IdCollision) -> bool:
    return not collision.new_id and not collision.deleted_by


def _free_id(state: State, old: str) -> str:
    """Return the old id if it is free, or else the next number: T014 after T013, and next:T002 after next:T001."""
    if not state.tasks[old]:
        return old
    prefix = old[: old.rfind(":") + 1]
    used = [*(task.id for task in state.tasks.all()), *(one.task_id for one in state.id_collisions.all())]
    used += [removal.id.removeprefix("task ") for removal in state.removed.all()]
    numbers = [int(found[1]) for name in used if (found := re.match(rf"{re.escape(prefix)}T(\d+)", name))]
    return f"{prefix}T{max(numbers, default=0) + 1:03d}"


def _outcome(
    work: Transaction, name: str, target: SetAside, tasks: list[IdCollision], before: dict[str, SetAside]
) -> Kept:
    state, receipt = work.state, work.receipts[-1]
    after = _lost(state)
    again = sorted(before.keys() - after.keys(), key=lambda event_id: before[event_id].timestamp)
    rivals = [aside for aside in after.values() if aside.id not in before]
    return Kept(
        id=name,
        alias=name,
        event_id=receipt["event_id"],
        action=receipt["action"],
        redacted=receipt["redacted"],
        notices=[],
        counts_again=again,
        set_aside=[conflict | {"settled": True} for conflict in conflicts.explain(state, rivals)],
        to_redo=_reopened(work, rivals) + _to_redo(state, target, tasks, before, again),
    )


def _reopened(work: Transaction, rivals: list[SetAside]) -> list[str]:
    reviewed = (work.state.tasks[aside.task_id] for aside in rivals if aside.action == "task.applied")
    still_open = {task.id: task.status for task in reviewed if task and task.status != TaskStatus.DONE}
    return [
        f"Get {work.view.alias(task_id)} reviewed again: its review is set aside, and it is {status}."
        for task_id, status in still_open.items()
    ]


def _to_redo(
    state: State, target: SetAside, tasks: list[IdCollision], before: dict[str, SetAside], again: list[str]
) -> list[str]:
    claims = {before[event_id].claim_id for event_id in again} - {""}
    found = []
    for aside in sorted(_lost(state).values(), key=lambda aside: aside.timestamp):
        on_the_task = aside.code == Reason.OTHER_TASK.code and aside.details[1] == target.id
        if aside.id in before and (on_the_task or aside.claim_id in claims):
            found.append(f"Repeat {aside.actor}'s {aside.action} {aside.id}, which stays set aside: {aside.reason}.")
    for event_id in again:
        if state.derived[event_id] and before[event_id].action == "evidence.submitted":
            found.append(f"Submission {event_id} counts without its proofs, if it had any.")
    if state.dialect.anvil:
        for old in tasks:
            new_id = moved.new_id if (moved := state.id_collisions[old.id]) else old.task_id
            found.append(f'Put "{old.title}" in the PRD as {new_id}, or `anvil plan` will take it for deleted.')
    return found
