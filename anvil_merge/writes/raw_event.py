"""Writing an event that has no method of its own."""

import re
from contextlib import nullcontext
from typing import Any

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.event import MAX_DEPTH, Payload, timestamp_of
from anvil_merge.results import Receipt
from anvil_merge.state import write_checks
from anvil_merge.state.actions import EFFECTS
from anvil_merge.state.fields import BATCH, loose, nested, objects
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.elsewhere import claim_obstacles
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import claims, lookup, reviews, self_approval

_NOTE = "progress.noted"
_ID_FIELDS = (
    "task_id",
    "claim_id",
    "feature_id",
    "parent_task_id",
    "task_ids",
    "dependencies",
    "expected_dependencies",
)


def append(
    work: Transaction,
    action: str,
    target: str | None,
    payload: dict[str, Any] | None,
    kind: str | None,
    may_finish: bool = True,
) -> Receipt:
    """Write any other event, such as `progress.noted`. Aliases in the target and in id fields become ids."""
    write_checks.check_appendable(action, kind)
    work.state.dialect.check_appendable(action)
    fields: Payload = _with_ids(work, payload or {})
    named = target or loose(fields, "id") or loose(fields, "task_id") or loose(fields, "claim_id")
    target = work.view.resolve(named) if named else lookup.project_id(work)
    if action == _NOTE:
        task = lookup.task(work, named or "(no target)")
        fields = {"task_id": task.id, "actor": work.actor, "noted_at": timestamp_of(work.clock())} | fields
    _refuse_unknown_status(action, fields)
    if action == "claim.created":
        _refuse_if_taken(work, loose(fields, "task_id"), bool(fields.get("force")))
    if action == "evidence.submitted" and (claim := work.state.claims[loose(fields, "claim_id")]):
        reviews.refuse_if_overtaken(work, claim)
    with nullcontext() if may_finish or action == _NOTE else self_approval.finishing_no_task(work):
        receipt = work.add(action, kind or _kind_of(work, action, target), target, fields)
    if action != _NOTE and action not in EFFECTS:
        receipt["notices"].append(f"{action} is in the log, but has no effect on the state.")
    return receipt


def _refuse_unknown_status(action: str, payload: Payload) -> None:
    """Refuse a task's status that does not exist. The fold takes any, and nothing could then move the task on."""
    sets_status = action.startswith("task.") and action in EFFECTS
    for part in [payload, *objects(payload, "subtasks")] if sets_status else []:
        for field in ("status", "to", "to_status"):
            if part.get(field) is not None and part[field] not in list(TaskStatus):
                raise Refusal(f"{action} was not written. {field} must be one of: {', '.join(TaskStatus)}.")
    for step in objects(payload, "operations") if action == BATCH else []:
        _refuse_unknown_status(loose(step, "action"), nested(step, "payload_json"))


def _refuse_if_taken(work: Transaction, task_id: str, force: bool) -> None:
    """Refuse a claim that is taken elsewhere. The transaction's own checks know only this worktree."""
    if isinstance(work.store, SharedStore):
        raise Refusal("in shared state a claim must be published before it counts. Use `anvil-merge claim`.")
    with claims.availability(work, here=False) as available:
        task = work.state.tasks[task_id]
        if task and (reason := claim_obstacles.taken(available.elsewhere, task, work.clock(), force)):
            raise Refusal(f"{work.view.alias(task.id)} {reason}.")


def _with_ids(work: Transaction, value: Any, field: str = "", depth: int = 0) -> Any:
    """Replace each alias in an id field. An alias means nothing in another clone, so none may reach the log."""
    if depth > MAX_DEPTH:
        raise Refusal(f"the payload nests deeper than the limit of {MAX_DEPTH} levels, so nothing was written.")
    if isinstance(value, dict):
        return {name: _with_ids(work, item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_ids(work, item, field, depth + 1) for item in value]
    if isinstance(value, str) and field in _ID_FIELDS:
        return work.view.resolve(value)
    return value


def _kind_of(work: Transaction, action: str, target: str) -> str:
    """Return the kind of a known target, or else the action's first word."""
    for kind in ("task", "claim", "feature", "project"):
        if work.state.tables[f"{kind}s"][target]:
            return kind
    return re.split("[._]", action)[0]


def repeat(work: Transaction, **addition: Any) -> Receipt:
    """Add an event that another transaction has drafted, such as a batch's, and check it against this one's state."""
    if addition["action"] == "claim.created" and claims.about_unheard(work):
        raise Refusal("the batch was not written.", Code.TAKEN)  # only a claim outside a batch can give that one back
    return work.add(**addition)
