"""Putting back what `anvil plan` takes away without knowing of it.

A plan makes the tasks anew from the PRD. So it undoes each `anvil deps` edit, and deletes a task that outlived its own
revision of the PRD. Ordinary events of anvil's, after the plan, bring both back.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anvil_merge.log.actors import DEVICE_KEY
from anvil_merge.log.event import Event, Payload, is_derived, parse
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join
from anvil_merge.state.actions.tasks import prerequisites
from anvil_merge.state.fields import BATCH, loose, names, objects, operations
from anvil_merge.state.model import State
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore

DEPENDENCY_EDIT = "task.dependencies_batch_edited"
REPAIR_ACTOR = "anvil-merge.repair"

_Dependency = tuple[str, str]  # a task, and the one that it depends on
_DEFINITIONS = ("feature.created", "task.created", "task.scored", "task.status_changed", "task.deleted")


class Repair(NamedTuple):
    notice: str
    steps: list[Event]  # whose actions, targets and payloads are written anew


def write(store: LogStore) -> bool:
    """Append the repairs that are due, and say so. Tell whether there were any. The caller holds the log's lock."""
    wrote = False
    for _ in ("tasks", "and then their dependencies"):
        if repairs := store.query(due, refresh=False):
            log = store.load_file()  # in a hook an append would wait for git to end, and anvil would not see it
            store.replace(log, join([*log.lines, *_issued(repairs, log.lines[-1])]))
            store.reporter.say(*(repair.notice for repair in repairs))
            wrote = True
    return wrote


def write_after(store: LogStore, new: Iterable[Event]) -> None:
    """Do as `write` does, if some new events can have made a repair due."""
    if any(event.action in (BATCH, DEPENDENCY_EDIT) for event in new):
        write(store)


def due(view: Projection) -> list[Repair]:
    if not view.state.dialect.uses_carriers:
        return []
    has_lost_plan = view.value("SELECT 1 FROM suppressed WHERE action = ?", BATCH)
    if has_lost_plan and (tasks := list(_deleted_tasks(view))):
        return tasks
    has_edit = view.value("SELECT 1 FROM events WHERE action = ?", DEPENDENCY_EDIT)
    return _undone_edits(view) if has_edit else []


def _steps(view: Projection, *actions: str) -> Iterator[tuple[Event, bool]]:
    """Yield the events of some actions that count, and the steps of plans. Say of each whether it is a plan's."""
    among = ", ".join("?" * (len(actions) + 1))
    query = f"SELECT line FROM events WHERE action IN ({among}) AND id NOT IN (SELECT id FROM suppressed) ORDER BY seq"
    for (line,) in view.db.execute(query, [BATCH, *actions]).fetchall():
        event = parse(line.encode())
        yield from ((step, True) for step in operations(event)) if event.action == BATCH else [(event, False)]


def _deleted_tasks(view: Projection) -> Iterator[Repair]:
    """Yield the repair of each task that a lost plan added, and that the latest plan deleted though none listed it."""
    state = view.state
    survivors: dict[str, Event] = {}
    latest: dict[tuple[str, str], Event] = {}
    latest_plans: dict[str, str] = {}  # by PRD
    for step, is_planned in _steps(view, *_DEFINITIONS):
        latest[step.action, step.target_id] = step
        if is_planned and step.action == "task.created":
            latest_plans[loose(step.payload, "prd_id")] = step.id
        source = state.set_aside[step.parent or ""] if is_derived(step) else None
        if step.action == "task.created" and source and source.action == BATCH:
            survivors[step.target_id] = step
        elif step.action == ("task.created" if is_planned else "task.deleted"):
            survivors.pop(step.target_id, None)
    deleted_last = {
        name for (action, name), step in latest.items() if action == "task.deleted" and step.id in latest_plans.values()
    }
    survivors = {name: step for name, step in survivors.items() if name in deleted_last and not state.tasks[name]}
    for task_id, creation in survivors.items():
        feature_id, moved = loose(creation.payload, "feature_id"), latest.get(("task.status_changed", task_id))
        needs = [name for name in names(creation.payload, "dependencies") if state.tasks[name] or name in survivors]
        payload = creation.payload | {"dependencies": needs}
        if moved:
            payload["status"] = loose(moved.payload, "to_status") or loose(moved.payload, "to")
        feature = None if state.features[feature_id] else latest.get(("feature.created", feature_id))
        steps = [feature, creation._replace(payload=payload), latest.get(("task.scored", task_id))]
        notice = f"{task_id} ({loose(payload, 'title')}) is back: the plan never knew it. Add it to the PRD."
        yield Repair(notice, list(filter(None, steps)))


def _changes(edit: Event) -> Iterator[tuple[_Dependency, bool]]:
    """Yield each dependency that an edit changes, and whether it is added."""
    for change in objects(edit.payload, "edits"):
        after = names(change, "dependencies")
        for name in sorted(set(after) ^ set(names(change, "expected_dependencies"))):
            yield (loose(change, "task_id"), name), name in after


def _edits_to_keep(view: Projection) -> dict[_Dependency, tuple[bool, Event]]:
    """Map each dependency that a hand edit decides to whether it is wanted, and to an event that edited it.

    An edit decides until a plan adopts it, or two plans pass with no repair between them. A repair is no hand edit:
    one that was written unaware that its edit had been taken back is itself to be undone.
    """
    edits: dict[_Dependency, tuple[bool, Event]] = {}
    wrong_repairs: dict[_Dependency, tuple[bool, Event]] = {}
    plans_since: Counter[_Dependency] = Counter()  # since its last edit or repair
    deleted: set[str] = set()
    for step, is_planned in _steps(view, DEPENDENCY_EDIT, "task.created", "task.deleted"):
        task_id = step.target_id
        if step.action == DEPENDENCY_EDIT:
            for key, is_added in _changes(step):
                plans_since[key] = 0
                if wrong_repairs.pop(key, None):  # this undoes it
                    continue
                if step.actor == REPAIR_ACTOR:
                    if key not in edits:
                        wrong_repairs[key] = (not is_added, step)
                elif edits.setdefault(key, (is_added, step))[0] != is_added:  # it takes an earlier edit back
                    del edits[key]
        elif step.action == "task.deleted":
            deleted.add(task_id)
        elif step.action == "task.created":
            if is_planned:
                wrong_repairs = {key: value for key, value in wrong_repairs.items() if key[0] != task_id}
                plans_since.update(key for key in edits if key[0] == task_id)
            for key, (is_added, _) in list(edits.items()) if is_planned else ():
                is_adopted = key[0] == task_id and (key[1] in names(step.payload, "dependencies")) == is_added
                if is_adopted or (task_id in deleted and task_id in key):  # the id is now another task's
                    del edits[key]
            deleted.discard(task_id)
    return {key: edit for key, edit in edits.items() if plans_since[key] <= 1} | wrong_repairs


def _undone_edits(view: Projection) -> list[Repair]:
    state, repairs = view.state, []
    mark = len(state.journal)
    for (task_id, name), (is_added, edit) in _edits_to_keep(view).items():
        task = state.tasks[task_id]
        if not task or task.status == TaskStatus.DONE or (name in task.dependencies) == is_added:
            continue
        if is_added and not _may_depend(state, task_id, name):
            continue
        after = (*task.dependencies, name) if is_added else tuple(one for one in task.dependencies if one != name)
        state.tasks.put(task._replace(dependencies=after))
        change: Payload = {"task_id": task_id, "feature_id": task.feature_id}
        change |= {"expected_dependencies": list(task.dependencies), "dependencies": list(after)}
        notice = (
            f"{task_id} {'still depends' if is_added else 'still does not depend'} on {name}, as `anvil deps` said."
        )
        payload = {"schema_version": 1, "prd_id": task.prd_id, "edits": [change]}
        repairs.append(Repair(notice, [edit._replace(payload=payload)]))
    state.undo(mark)
    return repairs


def _may_depend(state: State, task_id: str, name: str) -> bool:
    return bool(state.tasks[name]) and task_id not in prerequisites(state, name)


def _issued(repairs: list[Repair], last: Event) -> Iterator[Event]:
    """Chain some repairs to the last line of the log. They take its time, so that every clone writes the same."""
    for step in (step for repair in repairs for step in repair.steps):
        payload = {key: value for key, value in step.payload.items() if key != DEVICE_KEY}
        fields = envelope(last.instant, REPAIR_ACTOR, step.action, step.target_kind, step.target_id, payload)
        last = issue(fields, last.id, last.lamport + 1)
        yield last
