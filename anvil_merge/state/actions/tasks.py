"""Tasks: their definitions, statuses, dependencies and links to outside trackers."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state import id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Creates, Field, Schema, Write, as_it_is, naming
from anvil_merge.state.actions import creations, permits
from anvil_merge.state.fields import loose, names, objects, task_named, tasks_defined, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Index, State, Task, is_hash_suffixed, key_of
from anvil_merge.state.reasons import Cause, Kind, Reason, Unmet
from anvil_merge.state.statuses import ClaimStatus, TaskStatus

_DELETABLE = (TaskStatus.PROPOSED, TaskStatus.DRAFTED, TaskStatus.READY)


def task_created(fold: Fold, event: Event) -> None:
    _refuse_second_creation(fold, event, event.payload)
    creations.define(fold, event, event.payload)


def task_expanded(fold: Fold, event: Event) -> None:
    parent = id_collisions.task(fold, event, text(event.payload, "parent_task_id"))
    for subtask in objects(event.payload, "subtasks"):
        _refuse_second_creation(fold, event, subtask)
        creations.define(fold, event, subtask | {"parent_task_id": parent.id})


def _refuse_second_creation(fold: Fold, event: Event, payload: Payload) -> None:
    old = fold.state.tasks[text(payload, "id", event.target_id)]
    if old is None:
        return
    unaware = fold.concurrent(event, old.event_id) or not fold.state.dialect.edits_by_creating_again
    if is_hash_suffixed(old.id) or (unaware and old.title != payload.get("title")):
        raise Unmet(Reason.ID_TAKEN, old.id, "task", old.event_id, blockers=[old.event_id])


def _creation_set_aside(fold: Fold, event: Event, cause: Cause) -> list[Event]:
    stand_ins = []
    for payload in tasks_defined(event):
        task = fold.state.tasks[loose(payload, "id")]
        if task is None:
            is_namesake = bool(loose(payload, "id"))
        else:
            is_refused_for_it = cause.reason is Reason.ID_TAKEN and cause.details[0] == task.id
            is_namesake = is_refused_for_it or creations.is_other_task(fold, event, payload, task)
        if is_namesake and (new_id := creations.set_aside(fold, event, payload)):
            stand_ins.append(creations.stand_in(event, payload, new_id))
    return stand_ins


def task_edited(fold: Fold, event: Event) -> None:
    """The payload has only the fields that change, so edits of different fields on two branches both stand."""
    payload = event.payload
    task = id_collisions.task(fold, event, text(payload, "task_id"))
    task = task._replace(title=text(payload, "title", task.title), priority=text(payload, "priority", task.priority))
    if "likely_files" in payload:
        task = task._replace(files=names(payload, "likely_files"))
    if "dependencies" in payload:
        task = task._replace(dependencies=_dependencies(fold, event, payload))
    fold.state.tasks.put(task._replace(edited_by=event.id))
    if "dependencies" in payload:
        _refuse_cycle(fold.state, task.id)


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
        raise Unmet(Reason.ALREADY, task.id, after, kind=Kind.REDUNDANT)
    else:
        raise Unmet(Reason.STATUS, task.id, task.status, before)


def _permit_status_change(write: Write) -> None:
    task = write.state.tasks[task_named(write.event)]
    claim = write.state.claims[task.claim_id] if task else None
    if claim and claim.status == ClaimStatus.ACTIVE:
        permits.require_holder(write, claim)


def status_change(source: Event, task: Task, status: TaskStatus) -> Event:
    """Return a stand-in that gives a task the status that the writer of protected work saw."""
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
        Schema(required={"task_id": Field.NAME}, optional={"title": Field.NAME, **_EDITABLE}),
        beside_anvil=BesideAnvil.UNKNOWN,
        touches=_edit_touches,
        restate=as_it_is,
    ),
    Action("task.expanded", task_expanded, when_set_aside=_creation_set_aside),
    Action("task.scored", task_scored, touches=naming("task_id"), restate=as_it_is),
    Action(
        "task.status_changed", status_changed, permit=_permit_status_change, touches=naming("task_id"), restate=as_it_is
    ),
    Action("task.synced_from_remote", task_synced, permit=_permit_status_change),
    Action("task.dependencies_batch_edited", dependencies_edited),
    Action("task.deleted", task_deleted),
    Action("sync_mapping.upserted", link_upserted),
    Action("sync_mapping.deleted", link_deleted),
)
