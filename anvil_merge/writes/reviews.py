"""Submitting work, and judging it."""

from collections.abc import Sequence

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.results import Receipt
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage import evidence_buffer
from anvil_merge.storage.elsewhere import claim_obstacles, merged_view
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import lookup


def submit(work: Transaction, task: str, commands: Sequence[str], files: Sequence[str], sha256: str | None) -> Receipt:
    """Submit a task that you hold for review. `sha256` is that of its output, which stays out of git."""
    claim = lookup.active_claim(work, task)
    refuse_if_overtaken(work, claim)
    payload: Payload = {
        "task_id": claim.task_id,
        "claim_id": claim.id,
        "submitted_by": work.actor,
        "evidence_id": work.new_id("V"),
        "commands_run": lookup.listed(commands, "commands"),
        "files_changed": lookup.listed(files, "files"),
    }
    if sha256:
        payload |= work.state.dialect.output_fields(sha256, evidence_buffer.output_path(sha256))
    return work.add("evidence.submitted", "task", claim.task_id, payload)


def review(work: Transaction, task: str, approve: bool, notes: str | None) -> Receipt:
    """Approve a submitted task, which makes it done, or reject it, after which it can be claimed again."""
    judged = lookup.task(work, task)
    if judged.status != TaskStatus.NEEDS_REVIEW:
        raise Refusal(f"{task} is {judged.status}. {_where_to_review(work, judged)}")
    payload = {"task_id": judged.id, "reviewer": work.actor, "notes": notes}
    payload |= work.state.dialect.review_fields(approve, judged.evidence_id)
    return work.add("task.applied", "task", judged.id, payload)


def refuse_if_overtaken(work: Transaction, claim: Claim) -> None:
    """Refuse late work that would beat a claim made elsewhere once the lease had ended."""
    work.lock_clone()
    if not claim.has_expired(work.clock()):
        return
    with merged_view.look(work.store, merged_view.turned_off()) as elsewhere:
        task = lookup.task(work, claim.task_id)
        if reason := claim_obstacles.taken(elsewhere, task, work.clock(), but_for=claim.id):
            raise Refusal(
                f"the lease of {claim.id} has ended, and {work.view.alias(task.id)} {reason}. "
                "To submit all the same, and let the merge decide, set ANVIL_MERGE_HERE=1."
            )


def _where_to_review(work: Transaction, task: Task) -> str:
    """Say where a task can be reviewed: only where its submission is."""
    with merged_view.look(work.store) as elsewhere:
        if (
            elsewhere.view
            and (merged := elsewhere.view.state.tasks[task.id])
            and merged.status == TaskStatus.NEEDS_REVIEW
        ):
            evidence = elsewhere.view.state.evidence[merged.evidence_id]
            if evidence and (place := elsewhere.place_of(evidence.event_id)):
                return f"It was submitted in {place}. Review it there, or merge that first."
    return "Only a submitted task can be reviewed."
