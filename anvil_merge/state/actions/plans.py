"""Plans: anvil's planning batches, which apply whole or not at all. A plan that loses still adds its new tasks."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.log.ids import operation_id
from anvil_merge.state import id_collisions
from anvil_merge.state.action import Action, Reach
from anvil_merge.state.actions import features, prds, tasks
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, loose, number, objects, operations, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Task, key_of
from anvil_merge.state.reasons import Cause, Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import FactKind, TaskStatus

_EFFECTS = {
    action.name: action.effect
    for action in (*features.ACTIONS, *tasks.ACTIONS)
    if action.name.startswith(("feature.", "task."))
}


class Displaces(Exception):
    """A plan that counts adds a task under the id that a losing plan's task took. The fold starts again without it."""

    def __init__(self, key: str) -> None:
        self.key = key


def plan_applied(fold: Fold, plan: Event) -> None:
    if loss := fold.prd_policy.losses.get(plan.id):
        raise Unmet.of(loss._replace(kind=SetAsideKind.LOST))
    prd = fold.state.prds[text(plan.payload, "prd_id", DEFAULT_PRD)]
    planned = number(plan.payload, "expected_prd_revision")
    if fold.prd_policy.facts[plan.id].kind == FactKind.PLAN and prd and planned and prd.revision != planned:
        raise Unmet(Reason.PRD_AT_OTHER_REVISION, planned, prd.id, prd.revision)
    steps, written = operations(plan), objects(plan.payload, "operations")
    added = _added_by(steps)
    for index, step in enumerate(steps):
        try:
            if step.action in prds.EFFECTS:
                prds.EFFECTS[step.action](fold, step, operation_id(index, written[index]))
            elif step.action == "task.created":
                _task_planned(fold, step, step.target_id in added)
            elif effect := _EFFECTS.get(step.action):
                effect(fold, step)
        except Unmet as unmet:
            if unmet.cause.kind is SetAsideKind.INVALID:
                raise
            if unmet.cause.kind is not SetAsideKind.REDUNDANT:
                raise Unmet.of(unmet.cause._replace(kind=SetAsideKind.LOST)) from None


def _added_by(steps: list[Event]) -> set[str]:
    """Return the ids of the tasks that a plan adds.

    A plan lists every task of its PRD. Those that are new to its writer are the ones that it also drafts.
    """
    changes = (step for step in steps if step.action == "task.status_changed")
    return {step.target_id for step in changes if step.payload.get("from") == TaskStatus.PROPOSED}


def _adds_another(fold: Fold, step: Event, task: Task) -> bool:
    """Tell whether a plan's new task is another than the one that has its id.

    A writer who drafts a task that is past drafting has not seen it, or has seen it deleted.
    """
    if task.status != TaskStatus.PROPOSED and task.title != step.payload.get("title"):
        return True
    return tasks.is_other_task(fold, step, step.payload, task)


def _task_planned(fold: Fold, step: Event, is_new: bool) -> None:
    state = fold.state
    old = state.tasks[step.target_id]
    if is_new and old and not state.dialect.local and _adds_another(fold, step, old):
        key = key_of(old.event_id, old.id)
        if state.set_aside[old.event_id] and key not in fold.rulings.displaced and not fold.rulings.gives(old.id):
            raise Displaces(key)
        raise Unmet(Reason.ID_TAKEN, old.id, "task", old.event_id, blockers=[old.event_id])
    tasks.define(fold, step, step.payload)


def _plan_set_aside(fold: Fold, plan: Event, cause: Cause) -> list[Event]:
    """Return the steps that add the plan's new tasks, with the features that they need and their first status."""
    state, steps = fold.state, operations(plan)
    if state.dialect.local:
        return []
    added, new_ids = _added_by(steps), {}
    for step in steps:
        if step.action == "task.created" and _is_its_own(fold, step, step.target_id in added):
            new_ids[step.target_id] = _new_id(fold, step, cause)
    if state.dialect.needs_references and not state.prds[loose(plan.payload, "prd_id") or DEFAULT_PRD]:
        return []
    kept = [step for step in steps if step.action.startswith("task.") and new_ids.get(step.target_id)]
    needed = {loose(step.payload, "feature_id") for step in kept}
    missing = [s for s in steps if s.action == "feature.created" and s.target_id in needed]
    derived = [step for step in missing if not state.features[step.target_id]]
    for step in kept:
        derived.append(step._replace(target_id=new_ids[step.target_id], payload=_renamed(step.payload, new_ids)))
    return [step for step in derived if step.action in _EFFECTS]


def _is_its_own(fold: Fold, step: Event, is_new: bool) -> bool:
    """Tell a task that only this plan has from one that the state has, has had, or knows as colliding."""
    state, task_id = fold.state, step.target_id
    if any(collision.title == step.payload.get("title") for collision in id_collisions.of(state, task_id)):
        return False
    if task := state.tasks[task_id]:
        return is_new and _adds_another(fold, step, task)
    return is_new or not (state.removed[key_of("task", task_id)] or state.collisions_by_task[task_id])


def _new_id(fold: Fold, step: Event, cause: Cause) -> str:
    key, rulings = key_of(step.id, step.target_id), fold.rulings
    is_free = not fold.state.tasks[step.target_id] and key not in rulings.displaced and key not in rulings.new_ids
    if is_free and cause.reason is not Reason.AS_RECORDED:
        return step.target_id
    return tasks.record_collision(fold, step, {"id": step.target_id} | step.payload)


def _renamed(payload: Payload, new_ids: dict[str, str]) -> Payload:
    """Point a step at the new ids.

    A dependency on a task that stays set aside is dropped, as it would fall on the task that has the id.
    """
    renamed = dict(payload)
    for key in ("id", "task_id", "parent_task_id"):
        if loose(payload, key) in new_ids:
            renamed[key] = new_ids[payload[key]] or None
    if isinstance(payload.get("dependencies"), list):
        renamed["dependencies"] = [new for old in payload["dependencies"] if (new := new_ids.get(str(old), old))]
    return renamed


ACTIONS = (Action(BATCH, plan_applied, reach=Reach.SETTING, when_set_aside=_plan_set_aside),)
