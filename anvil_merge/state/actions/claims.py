"""Claims. Of two that compete the earlier wins, unless it was given up or `precedence.py` says otherwise."""

from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event, Payload
from anvil_merge.state import claim_holds, id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Creates, Field, Schema, naming
from anvil_merge.state.actions import permissions
from anvil_merge.state.actions.tasks import status_change
from anvil_merge.state.claim_holds import open_bundle
from anvil_merge.state.claim_lookahead import ENDINGS, Role, creation_of, outcome_of
from anvil_merge.state.fields import claim_named, loose, names, number, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.reasons import Cause, Malformed, Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import HELD, ClaimStatus, TaskStatus


def claim_created(fold: Fold, event: Event) -> None:
    state = fold.state
    task = id_collisions.task(fold, event, text(event.payload, "task_id"))
    latest = state.claims[task.claim_id]
    claim = _as_written(event, number(event.payload, "generation") or next_generation(latest), task.claim_id)
    if taken := state.claims[claim.id]:
        raise Unmet(Reason.ID_TAKEN, claim.id, "claim", taken.event_id)
    if winner_id := _verdict_on(fold, claim):
        reason = Reason.BEATEN_BY_EARLIER_CLAIM if state.claims[winner_id] else Reason.BEATEN_BY_VERDICT
        raise Unmet(reason, winner_id, winner=winner_id)
    if bundle := open_bundle(state, task):
        raise Unmet(Reason.IN_BUNDLE, task.id, bundle.id, blockers=[bundle.event_id])
    if task.barred and task.barred == claim.claimed_by:
        raise Unmet(Reason.BARRED, task.barred, task.id)

    # A claim that is still active, or has this generation or a later one, was made without knowing of this one.
    rivals = []
    while latest and (latest.status == ClaimStatus.ACTIVE or latest.generation >= claim.generation):
        rivals.append(latest)
        latest = state.claims[latest.previous_id]
    if winners := [rival for rival in reversed(rivals) if not fold.is_given_up(rival, event)]:
        raise _beaten_by(winners)
    if task.status not in (TaskStatus.READY, TaskStatus.CLAIMED) and not (rivals and task.status in HELD):
        raise _not_ready(fold, event, task, latest)
    if holder := _holder_of_shared_work(fold, event, claim, task):
        raise _beaten_by([holder])

    for rival in rivals:
        give_way(fold, rival.id, event, claim.id)
    claim_holds.start(state, claim._replace(previous_id=latest.id if latest else "") if rivals else claim, task)


def _verdict_on(fold: Fold, claim: Claim) -> str:
    winners = fold.lookahead.verdicts.get(claim.id)
    if not winners or fold.protected(claim.event_id):
        return ""
    fold.rests_on += map(creation_of, winners)
    return fold.precedence.verdict_on(claim.id)


def _beaten_by(winners: list[Claim]) -> Unmet:
    blockers = [winner.event_id for winner in winners]
    return Unmet(Reason.BEATEN_BY_EARLIER_CLAIM, winners[0].id, blockers=blockers, winner=winners[0].id)


def _not_ready(fold: Fold, event: Event, task: Task, latest: Claim | None) -> Unmet:
    """Return why a claim on a task that is not ready fails.

    A claim loses to work that awaits review or is done. Any other status yields to protected work.
    """
    work_is_in = task.status in (TaskStatus.NEEDS_REVIEW, TaskStatus.DONE)
    if latest and latest.evidence_id and (work_is_in or not fold.protected(event.id)):
        return _beaten_by([latest])
    derived = [status_change(event, task, TaskStatus.READY), event] if fold.protected(event.id) else []
    return Unmet(Reason.STATUS, task.id, task.status, TaskStatus.READY, blockers=[task.moved_by], derived=derived)


def _holder_of_shared_work(fold: Fold, event: Event, claim: Claim, task: Task) -> Claim | None:
    """Return the claim that beats this one for a file or a conflict group, if any does.

    Accepted work has stopped using its files, so it need not compete for them. anvil insists for a bundle.
    """
    for _, other in claim_holds.clashing(fold.state, claim.files, task, claim.holder, bool(event.payload.get("force"))):
        if fold.is_given_up(other, event):
            continue
        if other.bundle_claim_id or not _both_may_count(fold, event, other):
            return other
    return None


def _both_may_count(fold: Fold, event: Event, other: Claim) -> bool:
    if not fold.protected(event.id):
        return False
    return any(fold.precedence.is_accepted(event_id) for event_id in (event.id, other.event_id))


def next_generation(latest: Claim | None) -> int:
    return latest.generation + 1 if latest else 1


def _as_written(event: Event, generation: int, previous_id: str) -> Claim:
    payload, device = event.payload, device_of(event.payload)
    return Claim(
        id=text(payload, "id", event.target_id),
        task_id=text(payload, "task_id"),
        claimed_by=text(payload, "claimed_by", event.actor),
        status=ClaimStatus.ACTIVE,
        created_at=event.timestamp,
        lease_expires_at=text(payload, "lease_expires_at", ""),
        files=names(payload, "expected_files"),
        event_id=event.id,
        generation=generation,
        previous_id=previous_id,
        device=device.id,
        device_label=device.label,
        spans_repositories=bool(payload.get("root_set")),
    )


def give_way(fold: Fold, claim_id: str, successor: Event, successor_name: str) -> None:
    """Take a task's latest claim, which was given up, out of its history."""
    state = fold.state
    if (claim := state.claims[claim_id]) and claim.status == ClaimStatus.ACTIVE:
        claim_holds.end(state, claim, fold.lookahead.ending(claim_id) or ClaimStatus.STALE, "")
    claim = state.claims[claim_id]
    task = state.tasks[claim.task_id] if claim else None
    assert claim and task
    state.claims.put(claim._replace(generation=0, previous_id=""))
    state.tasks.put(task._replace(claim_id=claim.previous_id))
    rests_on = (outcome_of(claim.id), creation_of(successor.target_id))
    fold.set_claim_aside(claim, Cause(Reason.GAVE_WAY, (successor_name,), blockers=(successor.id,), rests_on=rests_on))


def _claim_set_aside(fold: Fold, event: Event, cause: Cause) -> list[Event]:
    """Keep a record of a claim that does not count, so that it and the work under it can be explained."""
    try:
        claim = _as_written(event, 0, "")
    except Malformed:
        return []
    if claim.id and not fold.state.claims[claim.id]:
        verdicts = fold.lookahead.verdicts.get(claim.id, [])
        winner = cause.winner or next(iter(verdicts), "")
        status = ClaimStatus.SUPERSEDED
        if cause.reason is Reason.GAVE_WAY and not winner:
            status = fold.lookahead.ending(claim.id) or ClaimStatus.STALE
        fold.state.claims.put(claim._replace(status=status, superseded_by=winner, has_verdict=winner in verdicts))
    return []


def _without_context(payload: Payload) -> Payload:
    return {key: value for key, value in payload.items() if key != "attestation_context"}


def standing(fold: Fold, event: Event) -> Claim:
    """Return the claim that an event names, if that claim counts."""
    claim = fold.state.claims[claim_named(event)]
    if claim is None:
        raise Unmet(Reason.NO_CLAIM, claim_named(event))
    if not claim.generation:
        superseded = claim.status == ClaimStatus.SUPERSEDED
        raise Unmet(Reason.CLAIM_SUPERSEDED if superseded else Reason.CLAIM_GIVEN_UP, claim.id)
    return claim


def active(fold: Fold, event: Event, kind: SetAsideKind = SetAsideKind.LOST) -> Claim:
    claim = standing(fold, event)
    if claim.status != ClaimStatus.ACTIVE:
        raise Unmet(Reason.CLAIM_ENDED, claim.id, kind=kind, blockers=[claim.ended_by])
    return claim


def claim_ended(fold: Fold, event: Event) -> None:
    claim = standing(fold, event)
    task = fold.state.tasks[claim.task_id]
    # A second ending is harmless, except that anvil would free a task which someone else holds by now.
    active(fold, event, SetAsideKind.LOST if task and task.status in HELD else SetAsideKind.REDUNDANT)
    check_undelivered(fold, claim, event)
    claim_holds.end(fold.state, claim, ENDINGS[fold.lookahead.roles[event.action]], event.id)


def check_undelivered(fold: Fold, claim: Claim, ending: Event) -> None:
    """Refuse to end a claim under which work is still to be submitted.

    Delivered work beats giving up, whichever sorts first.
    """
    if submissions := fold.delivers(claim, ending):
        raise Unmet(Reason.WORK_DELIVERED, claim.id, blockers=[submission.id for submission in submissions])


def claim_renewed(fold: Fold, event: Event) -> None:
    claim = active(fold, event, SetAsideKind.REDUNDANT)
    attestation = loose(event.payload, "attestation_digest")
    if attestation and attestation != claim.attestation:
        raise Unmet(Reason.NO_PROGRESS)
    lease = text(event.payload, "lease_expires_at")
    fold.state.claims.put(claim._replace(lease_expires_at=lease, attestation="" if attestation else claim.attestation))


def progress_attested(fold: Fold, event: Event) -> None:
    claim = active(fold, event)
    if loose(event.payload, "task_id") not in ("", claim.task_id):
        raise Unmet(Reason.CLAIM_ON_OTHER_TASK, claim.id, claim.task_id)
    prd, revision = fold.state.prds[loose(event.payload, "prd_id")], number(event.payload, "prd_revision")
    if prd and prd.revision != revision:
        raise Unmet(Reason.PRD_AT_OTHER_REVISION, revision, prd.id, prd.revision)
    if claim.attestation:
        raise Unmet(Reason.PROGRESS_UNUSED, claim.id)
    fold.state.claims.put(claim._replace(attestation=text(event.payload, "semantic_digest")))


ACTIONS = (
    Action(
        "claim.created",
        claim_created,
        Schema(
            required={
                "id": Field.NAME,
                "task_id": Field.NAME,
                "claimed_by": Field.NAME,
                "lease_expires_at": Field.TIME,
            },
            optional={"expected_files": Field.NAMES},
        ),
        permit=permissions.to_claim,
        touches=naming("id", "task_id", lists=("expected_files",)),
        creates=Creates("C", "id"),
        role=Role.CLAIMS,
        restate=_without_context,
        when_set_aside=_claim_set_aside,
    ),
    Action(
        "claim.renewed",
        claim_renewed,
        Schema(
            required={"claim_id": Field.NAME, "lease_expires_at": Field.TIME, "last_heartbeat_at": Field.TIME},
            optional={"renewed_by": Field.NAME},
        ),
        permit=permissions.to_renew,
        beside_anvil=BesideAnvil.COMMAND,
        touches=naming("claim_id"),
        role=Role.RENEWS,
    ),
    Action(
        "claim.released",
        claim_ended,
        Schema(
            required={"claim_id": Field.NAME, "released_by": Field.NAME},
            optional={"release_reason": Field.TEXT, "force": Field.FLAG},
        ),
        permit=permissions.to_release,
        beside_anvil=BesideAnvil.COMMAND,
        touches=naming("claim_id"),
        role=Role.RELEASES,
    ),
    Action(
        "claim.stale",
        claim_ended,
        Schema(
            required={"claim_id": Field.NAME, "detected_at": Field.TIME, "reason": Field.TEXT},
            optional={"task_id": Field.NAME, "expired_at": Field.TIME},
        ),
        permit=permissions.to_expire,
        beside_anvil=BesideAnvil.COMMAND,
        touches=naming("claim_id", "task_id"),
        role=Role.EXPIRES,
    ),
    Action(
        "progress.attested", progress_attested, permit=permissions.to_work_under, touches=naming("claim_id", "task_id")
    ),
)
