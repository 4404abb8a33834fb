"""Closing, reopening and deleting tasks."""

from collections.abc import Sequence

from anvil_merge.errors import Code, Refusal
from anvil_merge.results import Receipt
from anvil_merge.state.actions.closing import accepted_submission
from anvil_merge.state.model import Task
from anvil_merge.state.statuses import ENDED, ClaimStatus, TaskStatus
from anvil_merge.storage import clock_skew
from anvil_merge.storage.elsewhere import claim_obstacles, merged_view
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import claims, lookup, self_approval


def close_task(work: Transaction, task: str, reason: str, done: bool, own: Sequence[str] = ()) -> Receipt:
    """Close a task that nobody else is at work on. A claim on it that is yours, or has lapsed, is released first."""
    work.state.dialect.check_writable("task.closed")
    closed = lookup.task(work, task)
    if not reason.strip():
        raise Refusal(f"give a reason for closing {task}.")
    if closed.status == TaskStatus.DONE or (closed.status == TaskStatus.CLOSED and not done):
        raise Refusal(f"{task} is already {closed.status}.", Code.NOT_READY)
    if closed.status == TaskStatus.NEEDS_REVIEW:
        raise Refusal(f"{task} awaits review. Approve or reject it first, with `anvil-merge review`.", Code.TAKEN)
    if done:
        self_approval.refuse_if_own(work, closed, own)
    _refuse_if_taken_elsewhere(work, closed, task)
    if (claim := work.state.claims[closed.claim_id]) and claim.status == ClaimStatus.ACTIVE:
        if claim.has_expired(work.clock()) and not clock_skew.doubt(work.store, work.view, claim, work.clock()):
            claims.record_expiry(work, claim)
        elif claim.holder.same_as(work.author.actor):
            claims.release(work, claim.id, reason, force=False)
        else:
            remedy = f"Run `anvil-merge release {task} --force` first."
            raise Refusal(f"{task} is claimed by {claim.holder.with_label()}. {remedy}", Code.TAKEN)
    return work.add("task.closed", "task", closed.id, {"task_id": closed.id, "reason": reason, "done": done})


def reopen_task(work: Transaction, task: str, reason: str | None) -> Receipt:
    work.state.dialect.check_writable("task.reopened")
    ended = lookup.task(work, task)
    if ended.status not in ENDED:
        raise Refusal(f"{task} is {ended.status}. Only a closed or done task can be reopened.")
    accepted = accepted_submission(work.state, ended) or None
    payload = {"task_id": ended.id, "from": str(ended.status), "accepted": accepted, "reason": reason}
    return work.add("task.reopened", "task", ended.id, payload | {"reviews": " ".join(_reviews(work, ended))})


def _reviews(work: Transaction, task: Task) -> list[str]:
    """Return the ids of a task's reviews, with those that are set aside."""
    submissions = [
        *work.view.select(work.state.evidence, "task_id = ?", task.id),
        work.state.evidence[task.evidence_id],
    ]
    lost = work.view.select(work.state.set_aside, "task_id = ? AND action = 'task.applied'", task.id)
    return sorted({*(one.review_event_id for one in submissions if one), *(aside.id for aside in lost)} - {""})


def delete_task(work: Transaction, task: str) -> Receipt:
    """Delete a task, unless that would lose the record of some work, or free a task that waits for it."""
    work.state.dialect.check_writable("task.deleted")
    doomed = lookup.task(work, task)
    if doomed.claim_id or doomed.status == TaskStatus.DONE:
        remedy = "" if doomed.status in ENDED else f" Use `anvil-merge task close {task} --reason TEXT`."
        raise Refusal(f"{task} has been worked on, and its history stays.{remedy}")
    waiting = [one.id for one in work.state.tasks.all() if doomed.id in one.dependencies and one.status not in ENDED]
    if waiting:
        name = work.view.alias(min(waiting))
        raise Refusal(f"{name} depends on {task}. Change that first, with `anvil-merge task edit {name}`.")
    _refuse_if_taken_elsewhere(work, doomed, task)
    receipt = work.add("task.deleted", "task", doomed.id, {"task_id": doomed.id})
    receipt["title"] = doomed.title
    return receipt


def _refuse_if_taken_elsewhere(work: Transaction, task: Task, name: str) -> None:
    work.lock_clone()
    with merged_view.look(work.store, merged_view.turned_off()) as elsewhere:
        if reason := claim_obstacles.taken(elsewhere, task, work.clock(), force=True, but_for=task.claim_id):
            raise Refusal(f"{name} {reason}. Merge that first.", Code.TAKEN)
