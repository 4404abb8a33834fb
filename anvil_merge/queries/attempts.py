"""The attempts at a task: each claim, where its work is, and how it ended."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from anvil_merge.queries import submitted_code
from anvil_merge.queries.submitted_code import CODE_PHASE, LANDED_PHASE, SubmittedCode, among, arguments, extract, text
from anvil_merge.results import Attempt
from anvil_merge.state.model import Claim, Evidence
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage.projection import Projection

_FIELDS = ("claim_id", "branch", "notes", "phase", "release_reason", "force")


class _Step(NamedTuple):
    """As much of an event as an attempt needs."""

    seq: int
    id: str
    action: str
    actor: str
    timestamp: str
    task_id: str
    claim_id: Any
    branch: Any
    notes: Any
    phase: Any
    release_reason: Any
    force: Any


def of_tasks(
    view: Projection, task_ids: Collection[str] | None = None, with_notes: bool = True
) -> dict[str, list[Attempt]]:
    """List the attempts at some tasks, or at all, oldest first. A task with none is left out.

    Most of the time goes on finding each one's `note`, which is empty without `with_notes`.
    """
    chosen = () if task_ids is None else (arguments(task_ids)["tasks"],)
    condition = among("task_id", task_ids).replace(":tasks", "?")
    claims: list[Claim] = view.select(view.state.claims, condition, *chosen)
    if not claims:
        return {}
    evidence = {one.id: one for one in view.select(view.state.evidence, condition, *chosen)}
    submissions = submitted_code.of_tasks(view, task_ids)
    steps = _steps(view, task_ids, with_notes)
    branches = {text(step.claim_id): step.branch for step in steps.values() if text(step.branch)}
    notes = defaultdict(list)
    for step in steps.values():
        if step.action == "progress.noted" and step.phase not in (CODE_PHASE, LANDED_PHASE):
            notes[step.task_id, step.actor].append(step)
    found: dict[str, list[Attempt]] = defaultdict(list)
    for claim in sorted(claims, key=lambda one: (one.created_at, one.generation)):
        start, end = steps.get(claim.event_id), steps.get(claim.ended_by)
        code = submissions[claim.evidence_id].code if claim.evidence_id in submissions else SubmittedCode()
        own_notes = [
            note
            for note in notes.get((claim.task_id, claim.claimed_by), ())
            if start and start.seq < note.seq and not (end and end.seq < note.seq)
        ]
        outcome, ended_by, reason = _ending(claim, evidence.get(claim.evidence_id), steps)
        attempt = Attempt(
            claim_id=claim.id,
            evidence_id=claim.evidence_id,
            actor=claim.claimed_by,
            device=claim.device,
            device_label=claim.device_label,
            branch=code.branch or branches.get(claim.id) or (text(start.branch) if start else ""),
            commit=code.change.commit,
            pr=code.pr,
            started_at=claim.created_at,
            ended_at=claim.lease_expires_at if outcome == "expired" else end.timestamp if end else "",
            note=text(own_notes[-1].notes) if own_notes else "",
            outcome=outcome,
            ended_by=ended_by,
            reason=reason,
        )
        found[claim.task_id].append(attempt)
    return dict(found)


def of_task(view: Projection, task_id: str) -> list[Attempt]:
    return of_tasks(view, [task_id]).get(task_id, [])


def ending_in_words(attempt: Attempt) -> str:
    """Say how an attempt ended, or how it stands: "rejected by lena: no tests"."""
    words = {
        "active": "in progress",
        "submitted": "submitted, and awaiting review",
        "accepted": "approved by {}",
        "rejected": "rejected by {}",
        "released": "given up",
        "forced": "released by {} with --force",
        "expired": "ended by {} after its lease ran out",
        "superseded": "beaten by another claim",
    }[attempt["outcome"]].format(attempt["ended_by"] or "someone")
    return f"{words}: {attempt['reason']}" if attempt["reason"] else words


def _ending(claim: Claim, evidence: Evidence | None, steps: dict[str, _Step]) -> tuple[str, str, str]:
    """Return an attempt's outcome, who brought that about, and their reason."""
    if evidence:
        review = steps.get(evidence.review_event_id)
        outcome = (
            "submitted" if not evidence.decision else "accepted" if evidence.decision == "accepted" else "rejected"
        )
        return outcome, evidence.reviewer, text(review.notes) if review else ""
    end = steps.get(claim.ended_by)
    if claim.status == ClaimStatus.STALE:
        return "expired", end.actor if end else "", ""
    if claim.status == ClaimStatus.RELEASED and end:
        return "forced" if end.force else "released", end.actor, text(end.release_reason)
    return claim.status, "", ""


def _steps(view: Projection, task_ids: Collection[str] | None, with_notes: bool) -> dict[str, _Step]:
    """Read the events of some tasks' claims, by id and in order. A release need not name its task."""
    tasks = among("task_id", task_ids)
    query = f"""
        SELECT seq, id, action, actor, timestamp, task_id, {extract("line", *_FIELDS)} FROM events
        WHERE ({tasks} OR id IN (SELECT ended_by FROM claims WHERE {tasks})) AND action IN (
            'claim.created', 'claim.renewed', 'claim.released', 'claim.stale', 'evidence.submitted', 'task.applied',
            {"'progress.noted'" if with_notes else "NULL"}
        ) ORDER BY seq
    """
    rows = view.db.execute(query, arguments(task_ids))
    return {row[1]: _Step(*row[:-1], *json.loads(row[-1])) for row in rows}
