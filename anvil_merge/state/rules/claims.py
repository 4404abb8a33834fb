"""Claims: the earliest wins, unless it was given up."""

from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event
from anvil_merge.state.context import Fold, Suppressed
from anvil_merge.state.fates import ENDINGS
from anvil_merge.state.fields import claim_named, loose, names, number, recorded_reason, text
from anvil_merge.state.model import HELD, LOST, REDUNDANT, Claim, SetAside, State, Task
from anvil_merge.state.rules import holds

CLOSED_BUNDLE = ("merged", "completed", "superseded")
_GIVEN_UP = "it was given up with nothing submitted"  # carriers store this, so it is part of the format


def claim_created(fold: Fold, event: Event) -> None:
    state = fold.state
    task = fold.task(event, text(event.payload, "task_id"))
    latest = state.claims[task.claim_id]
    claim = _as_written(event, number(event.payload, "generation") or next_generation(latest), task.claim_id)
    if taken := state.claims[claim.id]:
        raise Suppressed(f"the id {claim.id} already names the claim that {taken.event_id} made")
    if claim.id in fold.fates.verdicts:
        raise Suppressed(f"superseded by {fold.fates.verdicts[claim.id]}")
    if bundle_id := open_bundle(state, task):
        raise Suppressed(f"{task.id} is in bundle {bundle_id}")
    if task.barred and task.barred == claim.claimed_by:
        raise Suppressed(f"{task.barred} voided the last acceptance of {task.id}")

    # A claim that is still active, or has this generation or a later one, was made without knowing of this one.
    rivals = []
    while latest and (latest.status == "active" or latest.generation >= claim.generation):
        rivals.append(latest)
        latest = state.claims[latest.previous_id]
    winner = next((rival for rival in reversed(rivals) if not _gave_up(fold, rival, event)), None)
    if not winner and task.status not in ("ready", "claimed") and not (rivals and task.status in HELD):
        if not (latest and latest.evidence_id):
            raise Suppressed(f"{task.id} is {task.status}, not ready")
        winner = latest
    if winner := winner or _holder_of_shared_work(fold, event, claim, task):
        state.claims.put(claim._replace(status="superseded", generation=0, previous_id="", superseded_by=winner.id))
        fold.suppress(event, f"superseded by {winner.id}")
        return
    for rival in rivals:
        give_way(fold, rival.id, claim.id)
    holds.start(state, claim._replace(previous_id=latest.id if latest else "") if rivals else claim, task)


def next_generation(latest: Claim | None) -> int:
    return latest.generation + 1 if latest else 1


def open_bundle(state: State, task: Task, *also_closed: str) -> str:
    for bundle_id in task.bundles:
        if (bundle := state.bundles[bundle_id]) and bundle.status not in (*CLOSED_BUNDLE, *also_closed):
            return bundle_id
    return ""


def _as_written(event: Event, generation: int, previous_id: str) -> Claim:
    payload = event.payload
    device = device_of(payload)
    return Claim(
        text(payload, "id", event.target_id),
        text(payload, "task_id"),
        text(payload, "claimed_by", event.actor),
        "active",
        event.timestamp,
        text(payload, "lease_expires_at", ""),
        names(payload, "expected_files"),
        event.id,
        generation,
        previous_id,
        device=device.id,
        device_label=device.label,
    )


def _gave_up(fold: Fold, claim: Claim, event: Event) -> bool:
    """Look ahead to a claim's fate, and note that an outcome now rests on it."""
    fold.state.claims.put(claim._replace(contested=True))
    return fold.fates.gave_up(claim, event)


def _holder_of_shared_work(fold: Fold, event: Event, claim: Claim, task: Task) -> Claim | None:
    for key, other in holds.overlaps(fold.state, claim.files, task):
        forced = bool(event.payload.get("force"))
        if holds.clashes(key, other, claim.claimed_by, forced) and not _gave_up(fold, other, event):
            return other
    return None


def give_way(fold: Fold, claim_id: str, successor: str) -> None:
    """Take a task's latest claim, which was given up, out of its history."""
    state = fold.state
    if (claim := state.claims[claim_id]) and claim.status == "active":
        holds.end(state, claim, fold.fates.ending(claim_id))
    claim = state.claims[claim_id]
    task = state.tasks[claim.task_id] if claim else None
    assert claim and task
    state.claims.put(claim._replace(generation=0, previous_id="", contested=True))
    state.tasks.put(task._replace(claim_id=claim.previous_id))
    reason = f"{_GIVEN_UP}, so {successor} stands"
    state.set_aside.put(
        SetAside(claim.event_id, LOST, "claim.created", claim.claimed_by, claim.created_at, task.id, claim.id, reason)
    )


def claim_lost(fold: Fold, event: Event) -> None:
    """Keep a record of a claim that has no effect, so that it and the work under it can be explained."""
    claim = _as_written(event, 0, "")
    if not fold.state.claims[claim.id]:
        winner = fold.fates.verdicts.get(claim.id)
        gave_up = winner is None and event.carrier and recorded_reason(event.carrier).startswith(_GIVEN_UP)
        status = fold.fates.ending(claim.id) if gave_up else "superseded"
        claim = claim._replace(status=status, contested=bool(gave_up))
        fold.state.claims.put(claim._replace(superseded_by=winner, has_verdict=True) if winner else claim)


def standing(fold: Fold, event: Event) -> Claim:
    """Return the claim that an event names, if that claim counts."""
    claim = fold.state.claims[claim_named(event)]
    if claim is None:
        raise Suppressed(f"claim {claim_named(event)} does not exist")
    if not claim.generation:
        raise Suppressed(f"claim {claim.id} was {'superseded' if claim.status == 'superseded' else 'given up'}")
    return claim


def active(fold: Fold, event: Event, kind: str = LOST) -> Claim:
    claim = standing(fold, event)
    if claim.status != "active":
        raise Suppressed(f"claim {claim.id} had already ended", kind)
    return claim


def claim_ended(fold: Fold, event: Event) -> None:
    claim = standing(fold, event)
    task = fold.state.tasks[claim.task_id]
    # A second ending is harmless, except that anvil would free a task which someone else holds by now.
    active(fold, event, LOST if task and task.status in HELD else REDUNDANT)
    check_undelivered(fold, claim, event)
    holds.end(fold.state, claim, ENDINGS[event.action])


def check_undelivered(fold: Fold, claim: Claim, ending: Event) -> None:
    """Delivered work beats giving up, whichever sorts first."""
    if fold.fates.delivers(claim.id, ending):
        raise Suppressed(f"work was submitted under claim {claim.id}", rests_on=claim.id)


def claim_renewed(fold: Fold, event: Event) -> None:
    claim = active(fold, event, REDUNDANT)
    attestation = loose(event.payload, "attestation_digest")
    if attestation and attestation != claim.attestation:
        raise Suppressed("the progress that it cites does not count")
    lease = text(event.payload, "lease_expires_at")
    fold.state.claims.put(claim._replace(lease_expires_at=lease, attestation="" if attestation else claim.attestation))


def progress_attested(fold: Fold, event: Event) -> None:
    claim = active(fold, event)
    prd = fold.state.prds[loose(event.payload, "prd_id")]
    if prd and prd.revision != number(event.payload, "prd_revision"):
        raise Suppressed(f"PRD {prd.id} moved on to revision {prd.revision}")
    if claim.attestation:
        raise Suppressed(f"claim {claim.id} already has progress that no renewal has used")
    fold.state.claims.put(claim._replace(attestation=text(event.payload, "semantic_digest")))
