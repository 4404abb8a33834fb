"""Submitting work, judging it, and saying that it has landed."""

import json
from collections.abc import Sequence

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload, timestamp_of
from anvil_merge.queries import submitted_code
from anvil_merge.queries.submitted_code import CODE_PHASE, LANDED_PHASE
from anvil_merge.results import Receipt
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage import evidence_buffer
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import lookup, self_approval

_KNOWN_TO_ANVIL = ("commit_sha", "pr_url")


def submit(
    work: Transaction,
    task: str,
    commands: Sequence[str],
    files: Sequence[str],
    sha256: str | None,
    code: Payload | None = None,
    excerpt: str = "",
) -> Receipt:
    """Submit a task that you hold for review.

    `sha256` is that of its output, of which only the `excerpt` goes into the log.
    `code` is from `SubmittedCode.fields`.
    """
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
    if excerpt:  # anvil has one field for both
        payload["output_excerpt"] = "\n".join(filter(None, [excerpt, payload.get("output_excerpt")]))
    code = code or {}
    own = {key: code[key] for key in code if key in _KNOWN_TO_ANVIL or not work.state.dialect.anvil}
    receipt = work.add("evidence.submitted", "task", claim.task_id, payload | own)
    if own != code and "commit_sha" in code:
        note_code(work, claim.task_id, payload["evidence_id"], code)
    return receipt


def note_code(work: Transaction, task: str, evidence: str, code: Payload) -> Receipt:
    """Record the code of a submission in anvil's log, which has no field for most of it."""
    words = f"Submitted {code.get('branch', 'the work')} at {code['commit_sha'][:12]}."
    return _note(work, task, words, CODE_PHASE, json.dumps({"evidence_id": evidence, **code}))


def mark_landed(work: Transaction, task: str) -> Receipt:
    """Say that the code of a task's latest submission is on the target branch, where git cannot tell."""
    landed = lookup.task(work, task)
    if landed.status not in (TaskStatus.NEEDS_REVIEW, TaskStatus.DONE):
        raise Refusal(f"{task} is {landed.status}. Only the code of a submitted or done task can land.")
    if landed.evidence_id not in submitted_code.of_tasks(work.view, [landed.id]):
        raise Refusal(f"{task} names no code, so no task waits for it to land.")
    return _note(work, landed.id, "Its code has landed.", LANDED_PHASE, landed.evidence_id)


def review(work: Transaction, task: str, approve: bool, notes: str | None, own: Sequence[str] = ()) -> Receipt:
    """Approve a submitted task, which makes it done, or reject it, after which it can be claimed again."""
    judged = lookup.task(work, task)
    if judged.status != TaskStatus.NEEDS_REVIEW:
        raise Refusal(f"{task} is {judged.status}. {_where_to_review(work, judged)}")
    if approve:
        self_approval.refuse_if_own(work, judged, own)
    payload = {"task_id": judged.id, "reviewer": work.actor, "notes": notes}
    payload |= work.state.dialect.review_fields(approve, judged.evidence_id)
    receipt = work.add("task.applied", "task", judged.id, payload)
    if work.state.dialect.anvil and not approve:  # anvil would leave it drafted, where nobody can claim it
        change = {"task_id": judged.id, "from": "drafted", "to": "ready", "reason": "ready again after a rejection"}
        work.add("task.status_changed", "task", judged.id, change)
    submission = submitted_code.of_tasks(work.view, [judged.id]).get(judged.evidence_id)
    if submission and (commit := submission.code.change.commit):
        receipt["commit"], branch = commit, submission.code.branch
        what = f"{work.view.alias(judged.id)} ({judged.title}) at commit {commit[:12]}"
        verdict = "approved" if approve else "rejected"
        receipt["notices"].append(f"you {verdict} {what}{f' of {branch}' if branch else ''}.")
    return receipt


def refuse_if_overtaken(work: Transaction, claim: Claim) -> None:
    """Refuse late work that would beat a claim made elsewhere once the lease had ended."""
    work.lock_clone()
    if not claim.has_expired(work.clock()):
        return
    from anvil_merge.storage.elsewhere import claim_obstacles, merged_view  # most submissions need neither

    with merged_view.look(work.store, merged_view.turned_off()) as elsewhere:
        task = lookup.task(work, claim.task_id)
        if reason := claim_obstacles.taken(elsewhere, task, work.clock(), but_for=claim.id):
            raise Refusal(
                f"the lease of {claim.id} has ended, and {work.view.alias(task.id)} {reason}. "
                "To submit all the same, and let the merge decide, set ANVIL_MERGE_HERE=1."
            )


def _note(work: Transaction, task_id: str, words: str, phase: str, detail: str) -> Receipt:
    payload = {"task_id": task_id, "actor": work.actor, "noted_at": timestamp_of(work.clock()), "notes": words}
    return work.add("progress.noted", "task", task_id, payload | {"phase": phase, "detail": detail})


def _where_to_review(work: Transaction, task: Task) -> str:
    """Say where a task can be reviewed: only where its submission is."""
    from anvil_merge.storage.elsewhere import merged_view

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
