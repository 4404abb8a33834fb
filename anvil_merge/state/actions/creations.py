"""Adding a task, and what is left of one whose event is set aside."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state import id_collisions
from anvil_merge.state.actions import holds
from anvil_merge.state.fields import DEFAULT_PRD, loose, names, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Namesake, Task, is_hash_suffixed, key_of
from anvil_merge.state.reasons import Reason, Unmet
from anvil_merge.state.statuses import ClaimStatus, TaskStatus

_HISTORY = ("status", "event_id", "created_at", "claim_id", "evidence_id", "barred", "bundles", "links", "moved_by")


def define(fold: Fold, event: Event, payload: Payload) -> None:
    """Create a task, or replace everything about it but its status and history."""
    state = fold.state
    task_id, feature_id = text(payload, "id", event.target_id), text(payload, "feature_id", "")
    if fold.rulings.displaced and _is_displaced(fold, key_of(event.id, task_id), task_id):
        raise Unmet(Reason.ID_NEEDED, task_id)
    feature, parent_id = state.features[feature_id], text(payload, "parent_task_id", "")
    prd_id = text(payload, "prd_id", feature.prd_id if feature else DEFAULT_PRD)
    if state.dialect.needs_references and not (feature and feature.prd_id == prd_id):
        removal = state.removed[key_of("feature", feature_id)]
        raise Unmet(Reason.NO_FEATURE, feature_id, blockers=removal.members if removal else ())
    if parent_id:
        id_collisions.task(fold, event, parent_id)
    task = Task(
        id=task_id,
        title=text(payload, "title", ""),
        status=text(payload, "status", TaskStatus.PROPOSED),
        feature_id=feature_id,
        prd_id=prd_id,
        parent_id=parent_id,
        dependencies=names(payload, "dependencies"),
        files=names(payload, "likely_files"),
        conflict_groups=names(payload, "conflict_groups"),
        event_id=event.id,
        edited_by=event.id,
        priority=loose(payload, "priority") or "medium",
        created_at=event.timestamp,
    )
    if old := state.tasks[task_id]:
        task = task._replace(**{field: getattr(old, field) for field in _HISTORY})
        if (claim := state.claims[old.claim_id]) and claim.status == ClaimStatus.ACTIVE:
            holds.regroup(state, claim, old, task)
    elif removal := state.removed[key_of("task", task_id)]:
        _note_reuse(fold, task, deletion_id=removal.members[0])
    state.tasks.put(task)


def _note_reuse(fold: Fold, task: Task, deletion_id: str) -> None:
    """A new task takes the id of a deleted one. Someone who has not seen that may still be at work on the old."""
    definition = fold.state.removed[key_of("definition", task.id)]
    assert definition, "a deletion records both"
    creation_id, title = definition.members
    if title != task.title and not fold.state.dialect.local:
        id_collisions.add(
            fold, Namesake(key_of(creation_id, task.id), task.id, creation_id, title, deleted_by=deletion_id)
        )


def _is_displaced(fold: Fold, key: str, task_id: str) -> bool:
    return key in fold.rulings.displaced and fold.rulings.new_ids.get(key) != task_id


def is_other_task(fold: Fold, event: Event, payload: Payload, task: Task) -> bool:
    """Tell whether an event that adds a task means another than the one that has the id."""
    if is_hash_suffixed(task.id):
        return True
    return task.title != payload.get("title") and not fold.descends(event, task.event_id)


def set_aside(fold: Fold, event: Event, payload: Payload) -> str:
    """Record the namesake that an event which is set aside has added. Return the id under which it counts, or ""."""
    task_id = loose(payload, "id")
    key = key_of(event.id, task_id)
    new_id = fold.rulings.new_ids.get(key, "")
    if fold.state.tasks[new_id]:  # two people kept different tasks under one free id
        new_id = id_collisions.derived_id(Namesake(key, task_id, event.id, ""))
    if new_id != task_id:
        old_carrier = event.carrier.id if event.carrier and fold.state.dialect.recorded_cause(event) else ""
        id_collisions.add(fold, Namesake(key, task_id, event.id, loose(payload, "title"), new_id, old_carrier))
    return new_id


def stand_in(event: Event, payload: Payload, new_id: str) -> Event:
    return event._replace(action="task.created", target_kind="task", target_id=new_id, payload=payload | {"id": new_id})
