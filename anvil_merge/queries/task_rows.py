"""A task as `status` and `next` list it."""

from datetime import datetime

from anvil_merge.results import TaskRow
from anvil_merge.state.fields import instant
from anvil_merge.state.model import State, Task
from anvil_merge.state.statuses import ENDED, ClaimStatus, TaskStatus

HERE = "here"


def row(state: State, task: Task, alias: str, now: datetime) -> TaskRow:
    found = TaskRow(
        id=task.id,
        alias=alias,
        title=task.title,
        status=task.status,
        feature_id=task.feature_id,
        dependencies=list(task.dependencies),
        files=list(task.files),
        priority=task.priority,
        labels=list(task.labels),
        old_id=task.old_id,
        blocked_by=[],
        awaits_merge=[],
        holder="",
        machine="",
        lease_seconds_left=None,
        evidence_id=task.evidence_id,
        place=HERE,
        note=None,
        landed=None,
        branch="",
        commit="",
        pr="",
    )
    if task.status in ENDED:
        return found
    found["blocked_by"] = unfinished_dependencies(state, task)
    if claim := state.claims[task.claim_id]:
        if claim.status == ClaimStatus.ACTIVE or task.status == TaskStatus.NEEDS_REVIEW:
            found["holder"], found["machine"] = claim.claimed_by, claim.device_label or claim.device
        if claim.status == ClaimStatus.ACTIVE and (end := instant(claim.lease_expires_at)):
            found["lease_seconds_left"] = (end - now).total_seconds()
    return found


def unfinished_dependencies(state: State, task: Task) -> list[str]:
    return [key for key in task.dependencies if (needed := state.tasks[key]) and needed.status != TaskStatus.DONE]
