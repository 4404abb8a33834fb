"""Submissions and their reviews."""

from anvil_merge.log.event import Event, Payload
from anvil_merge.state import claim_holds, id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Creates, Field, Schema, naming
from anvil_merge.state.actions import claims, permissions
from anvil_merge.state.actions.tasks import prerequisites, status_change
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import nested, number, objects, submission_judged, task_named, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Claim, Evidence, Task
from anvil_merge.state.reasons import Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import HELD, ClaimStatus, Decision, TaskStatus

_NOT_STARTED = (
    *(TaskStatus.PROPOSED, TaskStatus.DRAFTED, TaskStatus.REVIEWED),
    *(TaskStatus.READY, TaskStatus.BLOCKED, TaskStatus.REJECTED),
)


def evidence_submitted(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    claim = claims.active(fold, event)
    task = id_collisions.task(fold, event, text(payload, "task_id", claim.task_id))
    if task.id != claim.task_id:
        raise Unmet(Reason.CLAIM_ON_OTHER_TASK, claim.id, claim.task_id)
    try:
        for proof in objects(payload, "proofs"):
            _check_proof(fold, event, nested(proof, "attribution") or nested(proof, "evidence_core"), claim, task)
    except Unmet as outdated:
        derived = [event._replace(payload=_without_proofs(payload))] if fold.protected(event.id) else []
        raise Unmet.of(outdated.cause, derived) from None
    evidence_id = text(payload, "evidence_id", event.id)
    if taken := state.evidence[evidence_id]:
        raise Unmet(Reason.ID_TAKEN, evidence_id, "submission", taken.event_id)
    claim_holds.let_go(state, claim, task)
    state.claims.put(claim._replace(status=ClaimStatus.RELEASED, evidence_id=evidence_id, ended_by=event.id))
    status = TaskStatus.NEEDS_REVIEW if task.status in HELD else task.status
    state.tasks.put(task._replace(status=status, evidence_id=evidence_id))
    state.evidence.put(Evidence(evidence_id, task.id, claim.id, text(payload, "submitted_by", event.actor), event.id))


def _check_proof(fold: Fold, event: Event, binding: Payload, claim: Claim, task: Task) -> None:
    if not binding:
        return
    prd, revision = fold.state.prds[task.prd_id], number(binding, "prd_revision")
    if prd and prd.revision != revision:
        raise Unmet(Reason.PROOF_FOR_OLD_REVISION, revision, prd.id, prd.revision, blockers=[prd.content_event_id])
    if number(binding, "generation") not in (0, claim.generation):
        raise Unmet(Reason.PROOF_FOR_OTHER_GENERATION, claim.id)
    if claim.has_expired(event.instant):
        raise Unmet(Reason.PROOF_AFTER_LEASE, claim.id)
    if not binding.get("repository_id") and fold.concurrent(event, task.edited_by):
        raise Unmet(Reason.CHANGED_MEANWHILE, task.id, task.edited_by)


def _without_proofs(payload: Payload) -> Payload:
    return payload | {"proofs": []} if payload.get("proofs") else payload


def task_applied(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    task = id_collisions.task(fold, event, text(payload, "task_id", event.target_id))
    decision, reviewer = text(payload, "decision"), text(payload, "reviewer", event.actor)
    invalidation, evidence = nested(payload, "invalidation"), state.evidence[task.evidence_id]
    accepted = decision == Decision.ACCEPTED
    outcome = TaskStatus.DONE if accepted else TaskStatus.DRAFTED
    if submission_judged(event) not in ("", task.evidence_id):
        raise Unmet(Reason.OTHER_SUBMISSION, task.id, blockers=[evidence.event_id if evidence else ""])
    if invalidation:
        _check_invalidation(fold, event, invalidation, task, evidence)
    elif evidence and evidence.decision and task.status != TaskStatus.NEEDS_REVIEW:
        kind = SetAsideKind.REDUNDANT if (evidence.decision, task.status) == (decision, outcome) else SetAsideKind.LOST
        details = evidence.reviewer, evidence.decision, evidence.id
        raise Unmet(Reason.ALREADY_REVIEWED, *details, kind=kind, blockers=[evidence.review_event_id])
    elif task.status != TaskStatus.NEEDS_REVIEW:
        restated = evidence and fold.protected(event.id)
        derived = [status_change(event, task, TaskStatus.NEEDS_REVIEW), event] if restated else []
        raise Unmet(Reason.STATUS, task.id, task.status, "awaiting review", derived=derived)
    elif rejection := nested(payload, "rejection"):
        _check_rejection(fold, event, rejection, task, evidence)
    barred = reviewer if invalidation else "" if accepted else task.barred
    state.tasks.put(task._replace(status=outcome, barred=barred))
    if evidence:
        state.evidence.put(evidence._replace(decision=decision, reviewer=reviewer, review_event_id=event.id))


def _check_rejection(fold: Fold, event: Event, rejection: Payload, task: Task, evidence: Evidence | None) -> None:
    """Refuse a rejection whose submission or task changed meanwhile.

    anvil binds a rejection to a digest of the submission, and one for incomplete evidence to the task's too.
    """
    if rejection.get("reason_code") == "evidence_incomplete" and fold.concurrent(event, task.edited_by):
        raise Unmet(Reason.CHANGED_MEANWHILE, task.id, task.edited_by)
    in_a_merge = event.carrier or event.id in (fold.context.sides or ())
    if in_a_merge and evidence and (derived := fold.state.derived[evidence.event_id]):
        restated = event._replace(payload=_without_provenance(event.payload))
        raise Unmet(Reason.CHANGED_MEANWHILE, evidence.id, derived.members[-1], derived=[restated])


def _without_provenance(payload: Payload) -> Payload:
    if "rejection" not in payload or payload.get("decision") == Decision.ACCEPTED:
        return payload
    return {
        key: value for key, value in payload.items() if key in ("task_id", "reviewer", "decision", "notes", "device")
    }


def _check_invalidation(fold: Fold, event: Event, invalidation: Payload, task: Task, evidence: Evidence | None) -> None:
    """Refuse the voiding of an acceptance unless it still applies.

    Voiding an acceptance binds a digest of the task and its PRD, and needs all that depends on it to be idle.
    """
    state = fold.state
    acceptance = evidence.review_event_id if evidence else ""
    if derived := state.derived[acceptance]:
        acceptance = derived.members[-1]
    if task.status != TaskStatus.DONE or not acceptance or acceptance != invalidation.get("accepted_event_id"):
        raise Unmet(Reason.OTHER_ACCEPTANCE, task.id)
    prd = state.prds[task.prd_id]
    for change in (task.edited_by, prd.changed_by if prd else ""):
        if fold.concurrent(event, change):
            raise Unmet(Reason.CHANGED_MEANWHILE, task.id, change)
    for other in sorted(state.tasks.all()):
        if other.status not in _NOT_STARTED and task.id in prerequisites(state, other.id):
            raise Unmet(Reason.DEPENDENT_STARTED, other.id, task.id, other.status)


def _review_touches(event: Event) -> list[str] | None:
    return None if event.payload.get("invalidation") else [event.target_id, task_named(event)]


ACTIONS = (
    Action(
        "evidence.submitted",
        evidence_submitted,
        Schema(
            required=dict.fromkeys(("task_id", "claim_id", "submitted_by", "evidence_id"), Field.NAME),
            optional={
                "commands_run": Field.NAMES,
                "files_changed": Field.NAMES,
                "output_excerpt": Field.TEXT,
                "known_limitations": Field.TEXT,
                "commit_sha": Field.NAME,
                "pr_url": Field.NAME,
            },
        ),
        permit=permissions.to_work_under,
        beside_anvil=BesideAnvil.COMMAND,
        touches=naming("task_id", "claim_id", "evidence_id"),
        creates=Creates("V", "evidence_id"),
        role=Role.SUBMITS,
        restate=_without_proofs,
    ),
    Action(
        "task.applied",
        task_applied,
        Schema(
            required={"task_id": Field.NAME, "reviewer": Field.NAME, "decision": Field.DECISION},
            optional={"notes": Field.TEXT, "schema_version": Field.VERSION, "review_attempt_id": Field.NAME},
        ),
        beside_anvil=BesideAnvil.COMMAND,
        touches=_review_touches,
        role=Role.REVIEWS,
        restate=_without_provenance,
    ),
)
