"""Projects, features, tasks and dependencies."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state.context import Fold, Suppressed
from anvil_merge.state.fields import DEFAULT_PRD, loose, names, objects, text
from anvil_merge.state.model import REDUNDANT, Feature, Project, Roster, State, Task, is_hash_suffixed
from anvil_merge.state.rules import holds


def project_created(fold: Fold, event: Event) -> None:
    fold.state.projects.put(Project(text(event.payload, "id", event.target_id), text(event.payload, "name", "")))


def feature_created(fold: Fold, event: Event) -> None:
    payload = event.payload
    feature_id = text(payload, "id", event.target_id)
    old = fold.state.features[feature_id]
    if old and is_hash_suffixed(feature_id):
        raise Suppressed(f"the id {feature_id} already names the feature that {old.event_id} added. Add it again")
    title, prd_id = text(payload, "title", ""), text(payload, "prd_id", DEFAULT_PRD)
    fold.state.features.put(Feature(feature_id, title, prd_id, old.event_id if old else event.id))


def feature_deleted(fold: Fold, event: Event) -> None:
    feature_id = text(event.payload, "feature_id")
    if not fold.state.features[feature_id]:
        raise Suppressed(f"feature {feature_id} does not exist")
    if tasks := [task.id for task in fold.state.tasks.all() if task.feature_id == feature_id]:
        raise Suppressed(f"feature {feature_id} still has task {min(tasks)}")
    fold.state.features.remove(feature_id)


def task_created(fold: Fold, event: Event) -> None:
    _refuse_second_creation(fold, event, event.payload)
    define(fold, event, event.payload)


def task_planned(fold: Fold, event: Event) -> None:
    """Inside a batch that the PRD policy keeps, the plan says what each id means."""
    define(fold, event, event.payload)


def task_expanded(fold: Fold, event: Event) -> None:
    parent = fold.task(event, text(event.payload, "parent_task_id"))
    for subtask in objects(event.payload, "subtasks"):
        _refuse_second_creation(fold, event, subtask)
        define(fold, event, subtask | {"parent_task_id": parent.id})


def _refuse_second_creation(fold: Fold, event: Event, payload: Payload) -> None:
    old = fold.state.tasks[text(payload, "id", event.target_id)]
    if old is None:
        return
    unaware = fold.concurrent(event, old.event_id) or not fold.state.dialect.edits_by_creating_again
    if is_hash_suffixed(old.id) or (unaware and old.title != payload.get("title")):
        raise Suppressed(f"the id {old.id} already names the task that {old.event_id} added")


def define(fold: Fold, event: Event, payload: Payload) -> None:
    """Create a task, or replace everything about it but its status and history."""
    state = fold.state
    task_id, feature_id = text(payload, "id", event.target_id), text(payload, "feature_id", "")
    feature, parent_id = state.features[feature_id], text(payload, "parent_task_id", "")
    prd_id = text(payload, "prd_id", feature.prd_id if feature else DEFAULT_PRD)
    if state.dialect.needs_references and not (feature and feature.prd_id == prd_id):
        raise Suppressed(f"feature {feature_id} does not exist in PRD {prd_id}")
    if parent_id:
        fold.task(event, parent_id)
    lists = names(payload, "dependencies"), names(payload, "likely_files"), names(payload, "conflict_groups")
    title, status = text(payload, "title", ""), text(payload, "status", "proposed")
    task = Task(task_id, title, status, feature_id, prd_id, parent_id, *lists, event.id, event.id)
    task = task._replace(priority=loose(payload, "priority") or "medium", created_at=event.timestamp)
    if old := state.tasks[task_id]:
        kept = ("status", "event_id", "claim_id", "evidence_id", "barred", "bundles", "links", "created_at")
        task = task._replace(**{field: getattr(old, field) for field in kept})
        if (claim := state.claims[old.claim_id]) and claim.status == "active":
            holds.let_go(state, claim, old)
            holds.take(state, claim, task)
    state.tasks.put(task)


def task_edited(fold: Fold, event: Event) -> None:
    payload = event.payload
    task = fold.task(event, text(payload, "task_id"))
    task = task._replace(title=text(payload, "title", task.title), priority=text(payload, "priority", task.priority))
    if "likely_files" in payload:
        task = task._replace(files=names(payload, "likely_files"))
    if "dependencies" in payload:
        task = task._replace(dependencies=names(payload, "dependencies"))
    fold.state.tasks.put(task._replace(edited_by=event.id))
    if task.id in prerequisites(fold.state, task.id):
        raise Suppressed(f"{task.id} would depend on itself")


def task_scored(fold: Fold, event: Event) -> None:
    fold.state.tasks.put(fold.task(event, text(event.payload, "task_id"))._replace(edited_by=event.id))


def task_synced(fold: Fold, event: Event) -> None:
    payload = event.payload
    task = fold.task(event, text(payload, "task_id"))
    status = text(payload, "status")
    if status != task.status and (claim := fold.state.claims[task.claim_id]) and fold.concurrent(event, claim.event_id):
        raise Suppressed(f"{claim.claimed_by} claimed {task.id} meanwhile")
    fold.state.tasks.put(task._replace(title=text(payload, "title"), status=status, edited_by=event.id))


def status_changed(fold: Fold, event: Event) -> None:
    payload = event.payload
    task = fold.task(event, text(payload, "task_id", event.target_id))
    before = loose(payload, "from_status") or text(payload, "from")
    after = loose(payload, "to_status") or text(payload, "to")
    if task.status == before:
        fold.state.tasks.put(task._replace(status=after))
    elif task.status == after:
        raise Suppressed(f"{task.id} is already {after}", REDUNDANT)
    else:
        raise Suppressed(f"{task.id} is {task.status}, not {before}")


def task_deleted(fold: Fold, event: Event) -> None:
    task = fold.task(event, text(event.payload, "task_id", event.target_id))
    if task.claim_id:
        raise Suppressed(f"{task.id} cannot be deleted, as it was claimed by {task.claim_id}")
    if task.bundles:
        raise Suppressed(f"{task.id} cannot be deleted, as it is in bundle {task.bundles[-1]}")
    if task.status not in ("proposed", "drafted", "ready") and not event.payload.get("force"):
        raise Suppressed(f"{task.id} cannot be deleted while it is {task.status}")
    fold.state.tasks.remove(task.id)


def dependencies_edited(fold: Fold, event: Event) -> None:
    edited = []
    for edit in objects(event.payload, "edits"):
        task = fold.task(event, text(edit, "task_id"))
        if task.dependencies != names(edit, "expected_dependencies"):
            raise Suppressed(f"the dependencies of {task.id} changed meanwhile")
        if task.feature_id != text(edit, "feature_id", task.feature_id):
            raise Suppressed(f"{task.id} moved to feature {task.feature_id} meanwhile")
        dependencies = tuple(fold.task(event, name).id for name in names(edit, "dependencies"))
        fold.state.tasks.put(task._replace(dependencies=dependencies, edited_by=event.id))
        edited.append(task.id)
    for task_id in edited:
        if task_id in prerequisites(fold.state, task_id):
            raise Suppressed(f"{task_id} would depend on itself")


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
    task = fold.task(event, text(payload, "task_id"))
    system = text(payload, "external_system")
    key = f"{system} {text(payload, 'external_id')}"
    other = state.tasks[link.members[0]] if (link := state.links[key]) else None
    if other and other.id != task.id and key in other.links:
        raise Suppressed(f"{key} is already linked to {other.id}")
    state.links.put(Roster(key, (task.id,)))
    state.tasks.put(task._replace(links=(*_links_outside(task, system), key)))


def link_deleted(fold: Fold, event: Event) -> None:
    task = fold.task(event, text(event.payload, "task_id"))
    system = loose(event.payload, "external_system")
    fold.state.tasks.put(task._replace(links=_links_outside(task, system) if system else ()))


def _links_outside(task: Task, system: str) -> tuple[str, ...]:
    return tuple(key for key in task.links if not key.startswith(f"{system} "))
