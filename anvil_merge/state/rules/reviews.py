"""Submissions and their reviews."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state.context import Fold, Suppressed
from anvil_merge.state.fields import instant, loose, nested, number, objects, text
from anvil_merge.state.model import HELD, LOST, REDUNDANT, Claim, Evidence, Task
from anvil_merge.state.rules import claims, holds
from anvil_merge.state.rules.tasks import prerequisites

_NOT_STARTED = ("proposed", "drafted", "reviewed", "ready", "blocked", "rejected")


def evidence_submitted(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    claim = claims.active(fold, event)
    task = fold.task(event, text(payload, "task_id", claim.task_id))
    if task.id != claim.task_id:
        raise Suppressed(f"claim {claim.id} is on {claim.task_id}")
    for proof in objects(payload, "proofs"):
        if binding := nested(proof, "attribution") or nested(proof, "evidence_core"):
            _check_proof(fold, event, binding, claim, task)
    evidence_id = text(payload, "evidence_id", event.id)
    if taken := state.evidence[evidence_id]:
        raise Suppressed(f"the id {evidence_id} already names the evidence of {taken.event_id}")
    holds.let_go(state, claim, task)
    state.claims.put(claim._replace(status="released", evidence_id=evidence_id))
    state.tasks.put(
        task._replace(status="needs_review" if task.status in HELD else task.status, evidence_id=evidence_id)
    )
    state.evidence.put(Evidence(evidence_id, task.id, claim.id, text(payload, "submitted_by", event.actor), event.id))


def _check_proof(fold: Fold, event: Event, binding: Payload, claim: Claim, task: Task) -> None:
    prd, revision = fold.state.prds[task.prd_id], number(binding, "prd_revision")
    if prd and prd.revision != revision:
        raise Suppressed(f"its proof is for revision {revision} of PRD {prd.id}, which is at revision {prd.revision}")
    if number(binding, "generation") not in (0, claim.generation):
        raise Suppressed(f"its proof is for another generation of claim {claim.id}")
    if (lease_end := instant(claim.lease_expires_at)) and lease_end <= event.instant:
        raise Suppressed(f"its proof came after the lease of claim {claim.id} ended")
    if not binding.get("repository_id") and fold.concurrent(event, task.edited_by):
        raise Suppressed(f"its proof is for {task.id} as it was before {task.edited_by}")


def task_applied(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    task = fold.task(event, text(payload, "task_id", event.target_id))
    decision, reviewer = text(payload, "decision"), text(payload, "reviewer", event.actor)
    rejection, invalidation = nested(payload, "rejection"), nested(payload, "invalidation")
    attempt = loose(rejection, "review_attempt_id") or loose(payload, "review_attempt_id")
    evidence = state.evidence[task.evidence_id]
    outcome = "done" if decision == "accepted" else "drafted"
    if attempt and attempt != task.evidence_id:
        raise Suppressed(f"evidence {attempt} is not the submission that counts for {task.id}")
    if rejection.get("reason_code") == "evidence_incomplete" and fold.concurrent(event, task.edited_by):
        raise Suppressed(f"it judges {task.id} as it was before {task.edited_by}")
    if invalidation:
        _check_invalidation(fold, event, invalidation, task, evidence)
    elif evidence and evidence.decision and task.status != "needs_review":
        kind = REDUNDANT if (evidence.decision, task.status) == (decision, outcome) else LOST
        raise Suppressed(f"{evidence.reviewer} had already {evidence.decision} evidence {evidence.id}", kind)
    elif task.status != "needs_review":
        raise Suppressed(f"{task.id} is {task.status}, not awaiting review")
    barred = reviewer if invalidation else "" if decision == "accepted" else task.barred
    state.tasks.put(task._replace(status=outcome, barred=barred))
    if evidence:
        state.evidence.put(evidence._replace(decision=decision, reviewer=reviewer, review_event_id=event.id))


def _check_invalidation(fold: Fold, event: Event, invalidation: Payload, task: Task, evidence: Evidence | None) -> None:
    """Voiding an acceptance binds a digest of the task and its PRD, and needs all that depends on it to be idle."""
    state = fold.state
    if task.status != "done" or not evidence or evidence.review_event_id != invalidation.get("accepted_event_id"):
        raise Suppressed(f"the acceptance that it voids is not the one that counts for {task.id}")
    prd = state.prds[task.prd_id]
    for change in (task.edited_by, prd.changed_by if prd else ""):
        if fold.concurrent(event, change):
            raise Suppressed(f"it judges {task.id} as it was before {change}")
    for other in sorted(state.tasks.all()):
        if other.status not in _NOT_STARTED and task.id in prerequisites(state, other.id):
            raise Suppressed(f"{other.id} depends on {task.id} and is {other.status}")
