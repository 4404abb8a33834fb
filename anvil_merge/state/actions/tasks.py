"""Tasks: their definitions, statuses, dependencies and links to outside trackers."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state import claim_holds, id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Creates, Field, Schema, Write, as_it_is, naming
from anvil_merge.state.actions import permissions
from anvil_merge.state.fields import DEFAULT_PRD, loose, names, objects, task_named, tasks_defined, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import IdCollision, Index, State, Task, is_hash_suffixed, key_of
from anvil_merge.state.reasons import Cause, Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import ClaimStatus, TaskStatus

_HISTORY = ("status", "event_id", "created_at", "claim_id", "evidence_id", "barred", "bundles", "links", "moved_by")
_DELETABLE = (TaskStatus.PROPOSED, TaskStatus.DRAFTED, TaskStatus.READY, TaskStatus.CLOSED)


def task_created(fold: Fold, event: Event) -> None:
    _refuse_second_import(fold.state, event)
    _refuse_second_creation(fold, event, event.payload)
    define(fold, event, event.payload)


def _refuse_second_import(state: State, event: Event) -> None:
    """Set aside the creation of a task that was imported already.

    An imported task's id derives from its source, so two clones that import one file add the same tasks.
    """
    if "imported_from" in event.payload:
        task_id = text(event.payload, "id", event.target_id)
        if state.tasks[task_id] or state.removed[key_of("task", task_id)]:
            raise Unmet(Reason.ALREADY, task_id, "imported", kind=SetAsideKind.REDUNDANT)


def task_expanded(fold: Fold, event: Event) -> None:
    parent = id_collisions.task(fold, event, text(event.payload, "parent_task_id"))
    for subtask in objects(event.payload, "subtasks"):
        _refuse_second_creation(fold, event, subtask)
        define(fold, event, subtask | {"parent_task_id": parent.id})


def _refuse_second_creation(fold: Fold, event: Event, payload: Payload) -> None:
    old = fold.state.tasks[text(payload, "id", event.target_id)]
    if old is None:
        return
    unaware = fold.concurrent(event, old.event_id) or not fold.state.dialect.edits_by_creating_again
    if is_hash_suffixed(old.id) or (unaware and old.title != payload.get("title")):
        raise Unmet(Reason.ID_TAKEN, old.id, "task", old.event_id, blockers=[old.event_id])


def _creation_set_aside(fold: Fold, event: Event, cause: Cause) -> list[Event]:
    derived = []
    for payload in tasks_defined(event):
        task = fold.state.tasks[loose(payload, "id")]
        if task is None:
            collides = bool(loose(payload, "id"))
        else:
            is_refused_for_it = cause.reason is Reason.ID_TAKEN and cause.details[0] == task.id
            collides = is_refused_for_it or is_other_task(fold, event, payload, task)
        if collides and (new_id := record_collision(fold, event, payload)):
            derived.append(_under_new_id(event, payload, new_id))
    return derived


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
        labels=_labels(payload),
        old_id=loose(payload, "old_id"),
    )
    if old := state.tasks[task_id]:
        task = task._replace(**{field: getattr(old, field) for field in _HISTORY})
        if (claim := state.claims[old.claim_id]) and claim.status == ClaimStatus.ACTIVE:
            claim_holds.regroup(state, claim, old, task)
    elif removal := state.removed[key_of("task", task_id)]:
        _note_reuse(fold, task, deletion_id=removal.members[0])
    state.tasks.put(task)


def _labels(payload: Payload) -> tuple[str, ...]:
    """Return the labels that are text. Another writer may use the field otherwise, and its task must still count."""
    labels = payload.get("labels")
    return tuple(label for label in labels if type(label) is str) if type(labels) is list else ()


def _note_reuse(fold: Fold, task: Task, deletion_id: str) -> None:
    """Record a collision if a new task takes the id of a deleted one.

    Someone who has not seen the deletion may still be at work on the old task.
    """
    definition = fold.state.removed[key_of("definition", task.id)]
    assert definition, "a deletion records both"
    creation_id, title = definition.members
    if title != task.title and not fold.state.dialect.local:
        id_collisions.add(
            fold, IdCollision(key_of(creation_id, task.id), task.id, creation_id, title, deleted_by=deletion_id)
        )


def _is_displaced(fold: Fold, key: str, task_id: str) -> bool:
    return key in fold.rulings.displaced and fold.rulings.new_ids.get(key) != task_id


def is_other_task(fold: Fold, event: Event, payload: Payload, task: Task) -> bool:
    """Tell whether an event that adds a task means another than the one that has the id."""
    if is_hash_suffixed(task.id):
        return True
    return task.title != payload.get("title") and not fold.descends(event, task.event_id)


def record_collision(fold: Fold, event: Event, payload: Payload) -> str:
    """Record a task whose creation is set aside as colliding. Return the id under which it counts, or ""."""
    task_id = loose(payload, "id")
    key = key_of(event.id, task_id)
    new_id = fold.rulings.new_ids.get(key, "")
    if fold.state.tasks[new_id]:  # two people kept different tasks under one free id
        new_id = id_collisions.derived_id(IdCollision(key, task_id, event.id, ""))
    if new_id != task_id:
        old_carrier = event.carrier.id if event.carrier and fold.state.dialect.recorded_cause(event) else ""
        id_collisions.add(fold, IdCollision(key, task_id, event.id, loose(payload, "title"), new_id, old_carrier))
    return new_id


def _under_new_id(event: Event, payload: Payload, new_id: str) -> Event:
    return event._replace(action="task.created", target_kind="task", target_id=new_id, payload=payload | {"id": new_id})


def task_edited(fold: Fold, event: Event) -> None:
    """Change the fields of a task that the payload has.

    It has only those that change, so edits of different fields on two branches both stand.
    """
    payload = event.payload
    task = id_collisions.task(fold, event, text(payload, "task_id"))
    task = task._replace(title=text(payload, "title", task.title), priority=text(payload, "priority", task.priority))
    if "likely_files" in payload:
        task = task._replace(files=names(payload, "likely_files"))
    if "labels" in payload:
        task = task._replace(labels=_labels(payload))
    if "feature_id" in payload:
        task = _in_feature(fold.state, task, loose(payload, "feature_id"))
    if "dependencies" in payload:
        task = task._replace(dependencies=_dependencies(fold, event, payload))
    fold.state.tasks.put(task._replace(edited_by=event.id))
    if "dependencies" in payload:
        _refuse_cycle(fold.state, task.id)


def _in_feature(state: State, task: Task, feature_id: str) -> Task:
    feature = state.features[feature_id]
    if feature_id and not feature:
        removal = state.removed[key_of("feature", feature_id)]
        raise Unmet(Reason.NO_FEATURE, feature_id, blockers=removal.members if removal else ())
    return task._replace(feature_id=feature_id, prd_id=feature.prd_id if feature else task.prd_id)


def _edit_touches(event: Event) -> list[str] | None:
    return None if "dependencies" in event.payload else [task_named(event)]


def task_scored(fold: Fold, event: Event) -> None:
    task = id_collisions.task(fold, event, text(event.payload, "task_id"))
    fold.state.tasks.put(task._replace(edited_by=event.id))


def task_synced(fold: Fold, event: Event) -> None:
    payload = event.payload
    task = id_collisions.task(fold, event, text(payload, "task_id"))
    status = text(payload, "status")
    if status != task.status and (claim := fold.state.claims[task.claim_id]) and fold.concurrent(event, claim.event_id):
        raise Unmet(Reason.CLAIMED, task.id, claim.id, blockers=[claim.event_id])
    if status != task.status:
        task = task._replace(status=status, moved_by=event.id)
    fold.state.tasks.put(task._replace(title=text(payload, "title"), edited_by=event.id))


def status_changed(fold: Fold, event: Event) -> None:
    payload = event.payload
    task = id_collisions.task(fold, event, text(payload, "task_id", event.target_id))
    before = loose(payload, "from_status") or text(payload, "from")
    after = loose(payload, "to_status") or text(payload, "to")
    if task.status == before:
        fold.state.tasks.put(task._replace(status=after, moved_by=event.id))
    elif task.status == after:
        raise Unmet(Reason.ALREADY, task.id, after, kind=SetAsideKind.REDUNDANT)
    else:
        raise Unmet(Reason.STATUS, task.id, task.status, before)


def _permit_status_change(write: Write) -> None:
    task = write.state.tasks[task_named(write.event)]
    claim = write.state.claims[task.claim_id] if task else None
    if claim and claim.status == ClaimStatus.ACTIVE:
        permissions.require_holder(write, claim)


def status_change(source: Event, task: Task, status: TaskStatus) -> Event:
    """Return a derived event that gives a task the status that the writer of protected work saw."""
    payload = {"task_id": task.id, "from": str(task.status), "to": status.value, "reason": f"as {source.id} found it"}
    return source._replace(action="task.status_changed", target_kind="task", target_id=task.id, payload=payload)


def task_deleted(fold: Fold, event: Event) -> None:
    task = id_collisions.task(fold, event, text(event.payload, "task_id", event.target_id))
    if task.claim_id:
        claim = fold.state.claims[task.claim_id]
        raise Unmet(Reason.DELETION_OF_CLAIMED, task.id, task.claim_id, blockers=[claim.event_id if claim else ""])
    if task.bundles:
        raise Unmet(Reason.DELETION_OF_BUNDLED, task.id, task.bundles[-1])
    if task.status not in _DELETABLE and not event.payload.get("force"):
        raise Unmet(Reason.DELETION_OF_STARTED, task.id, task.status)
    fold.state.tasks.remove(task.id)
    fold.state.removed.put(Index(key_of("task", task.id), (event.id,)))
    fold.state.removed.put(Index(key_of("definition", task.id), (task.event_id, task.title)))


def dependencies_edited(fold: Fold, event: Event) -> None:
    edited = []
    for edit in objects(event.payload, "edits"):
        task = id_collisions.task(fold, event, text(edit, "task_id"))
        if task.dependencies != names(edit, "expected_dependencies"):
            raise Unmet(Reason.DEPENDENCIES_CHANGED, task.id)
        if task.feature_id != text(edit, "feature_id", task.feature_id):
            raise Unmet(Reason.FEATURE_CHANGED, task.id, task.feature_id)
        fold.state.tasks.put(task._replace(dependencies=_dependencies(fold, event, edit), edited_by=event.id))
        edited.append(task.id)
    for task_id in edited:
        _refuse_cycle(fold.state, task_id)


def _dependencies(fold: Fold, event: Event, payload: Payload) -> tuple[str, ...]:
    return tuple(id_collisions.task(fold, event, name).id for name in names(payload, "dependencies"))


def _refuse_cycle(state: State, task_id: str) -> None:
    if task_id in prerequisites(state, task_id):
        raise Unmet(Reason.CYCLE, task_id)


def prerequisites(state: State, task_id: str) -> set[str]:
    """Return all that a task depends on, directly or not."""
    found: set[str] = set()
    pending = [task_id]
    while pending:
        if task := state.tasks[pending.pop()]:
            pending += set(task.dependencies) - found
            found.update(task.dependencies)
    return found


def link_upserted(fold: Fold, event: Event) -> None:
    payload, state = event.payload, fold.state
    if not payload.get("task_id"):
        return
    task = id_collisions.task(fold, event, text(payload, "task_id"))
    system = text(payload, "external_system")
    key = f"{system} {text(payload, 'external_id')}"
    other = state.tasks[link.members[0]] if (link := state.links[key]) else None
    if other and other.id != task.id and key in other.links:
        raise Unmet(Reason.LINKED, key, other.id)
    state.links.put(Index(key, (task.id,)))
    state.tasks.put(task._replace(links=(*_links_outside(task, system), key)))


def link_deleted(fold: Fold, event: Event) -> None:
    task = id_collisions.task(fold, event, text(event.payload, "task_id"))
    system = loose(event.payload, "external_system")
    fold.state.tasks.put(task._replace(links=_links_outside(task, system) if system else ()))


def _links_outside(task: Task, system: str) -> tuple[str, ...]:
    return tuple(key for key in task.links if not key.startswith(f"{system} "))


_EDITABLE = {
    "description": Field.TEXT,
    "priority": Field.PRIORITY,
    "dependencies": Field.NAMES,
    "likely_files": Field.NAMES,
    "labels": Field.NAMES,
}

ACTIONS = (
    Action(
        "task.created",
        task_created,
        Schema(required={"id": Field.NAME, "title": Field.NAME}, optional={"feature_id": Field.NAME, **_EDITABLE}),
        touches=naming("id", "parent_task_id", lists=("conflict_groups",)),
        creates=Creates("T", "id"),
        when_set_aside=_creation_set_aside,
    ),
    Action(
        "task.edited",
        task_edited,
        Schema(
            required={"task_id": Field.NAME}, optional={"title": Field.NAME, "feature_id": Field.TITLE, **_EDITABLE}
        ),
        beside_anvil=BesideAnvil.UNKNOWN,
        touches=_edit_touches,
        restate=as_it_is,
    ),
    Action("task.expanded", task_expanded, when_set_aside=_creation_set_aside),
    Action("task.scored", task_scored, touches=naming("task_id"), restate=as_it_is),
    Action(
        "task.status_changed",
        status_changed,
        permit=_permit_status_change,
        beside_anvil=BesideAnvil.COMMAND,
        touches=naming("task_id"),
        restate=as_it_is,
    ),
    Action("task.synced_from_remote", task_synced, permit=_permit_status_change),
    Action("task.dependencies_batch_edited", dependencies_edited),
    Action("task.deleted", task_deleted),
    Action("sync_mapping.upserted", link_upserted),
    Action("sync_mapping.deleted", link_deleted),
)
