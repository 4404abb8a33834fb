"""Bundles: sets of tasks that one coordinator claims together."""

from anvil_merge.log.event import Event, instant_of
from anvil_merge.state.context import Fold, Suppressed
from anvil_merge.state.fields import instant, loose, names, objects, text
from anvil_merge.state.model import LOST, REDUNDANT, Bundle, Claim, State, Task
from anvil_merge.state.rules import claims, holds


def bundle_created(fold: Fold, event: Event) -> None:
    state = fold.state
    bundle = Bundle(text(event.payload, "id"), "planned", names(event.payload, "task_ids"), event.id, event.timestamp)
    if taken := state.bundles[bundle.id]:
        raise Suppressed(f"the id {bundle.id} already names the bundle that {taken.event_id} made")
    for task_id in bundle.task_ids:
        task = fold.task(event, task_id)
        if other := claims.open_bundle(state, task, "replan_required"):
            raise Suppressed(f"{task_id} is in bundle {other}")
        if (claim := state.claims[task.claim_id]) and claim.status == "active":
            if not fold.fates.gave_up(claim, event):
                raise Suppressed(f"{task_id} is claimed by {claim.id}", rests_on=claim.id)
            claims.give_way(fold, claim.id, f"bundle {bundle.id}")
            task = fold.task(event, task_id)
        state.tasks.put(task._replace(bundles=(*task.bundles, bundle.id)))
    state.bundles.put(bundle)


def named(fold: Fold, event: Event) -> Bundle:
    """Return the bundle that an event names, if it is the one that the event's writer meant."""
    bundle_id = text(event.payload, "bundle_id")
    bundle = fold.state.bundles[bundle_id]
    if bundle is None or bundle.event_id != text(event.payload, "creation_event_id", bundle.event_id):
        raise Suppressed(f"the bundle {bundle_id} that it means does not exist")
    return bundle


def bundle_noted(fold: Fold, event: Event) -> None:
    named(fold, event)


def _for_update(fold: Fold, event: Event) -> Bundle:
    bundle = named(fold, event)
    if instant_of(bundle.updated_at) > event.instant:
        raise Suppressed(f"bundle {bundle.id} changed later than this")
    return bundle._replace(updated_at=event.timestamp)


def checkpoint_recorded(fold: Fold, event: Event) -> None:
    fold.state.bundles.put(_for_update(fold, event))


def bundle_claimed(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    bundle = _for_update(fold, event)
    if bundle.status != "planned" or bundle.claim_id:
        raise Suppressed(f"bundle {bundle.id} is {bundle.status}, not planned")
    members = {text(m, "id"): fold.task(event, text(m, "task_id")) for m in objects(payload, "member_claims")}
    if tuple(dict.fromkeys(path for task in members.values() for path in task.files)) != names(
        payload, "expected_files"
    ):
        raise Suppressed(f"the files of bundle {bundle.id} changed meanwhile")
    actor, lease = text(payload, "claimed_by"), text(payload, "lease_expires_at")
    for task in members.values():
        _check_claimable(state, task, bundle, actor)
    for claim_id, task in members.items():
        generation = claims.next_generation(state.claims[task.claim_id])
        claim = Claim(claim_id, task.id, actor, "active", event.timestamp, lease, task.files, event.id, generation)
        holds.start(state, claim._replace(previous_id=task.claim_id, bundle_claim_id=text(payload, "id")), task)
    state.bundles.put(bundle._replace(status="active", claim_id=text(payload, "id"), member_claims=tuple(members)))


def _check_claimable(state: State, task: Task, bundle: Bundle, actor: str) -> None:
    if task.status != "ready" or task.barred == actor:
        raise Suppressed(f"{task.id} is {task.status}, and {actor} cannot claim it")
    for name in task.dependencies:
        if name not in bundle.task_ids and not ((needed := state.tasks[name]) and needed.status == "done"):
            raise Suppressed(f"{task.id} depends on {name}, which is not done")
    for key, other in holds.overlaps(state, task.files, task):
        raise Suppressed(f"claim {other.id} holds {key}")


def _members(state: State, bundle: Bundle) -> list[Claim]:
    return [claim for claim_id in bundle.member_claims if (claim := state.claims[claim_id])]


def _active_members(state: State, bundle: Bundle) -> list[Claim]:
    return [claim for claim in _members(state, bundle) if claim.status == "active"]


def _claimed(fold: Fold, event: Event) -> Bundle:
    bundle = named(fold, event)
    if bundle.claim_id != text(event.payload, "bundle_claim_id"):
        raise Suppressed(f"that claim on bundle {bundle.id} is not active")
    return bundle


def _end_claim(state: State, bundle: Bundle, status: str) -> Bundle:
    for claim in _active_members(state, bundle):
        holds.end(state, claim, status)
    return bundle._replace(claim_id="", status="replan_required" if bundle.status == "active" else bundle.status)


def _check_not_renewed_since(bundle: Bundle, event: Event, kind: str) -> None:
    if bundle.renewed_at and instant_of(bundle.renewed_at) > event.instant:
        raise Suppressed(f"the claim on bundle {bundle.id} was renewed later than this", kind)


def claim_renewed(fold: Fold, event: Event) -> None:
    bundle = _claimed(fold, event)
    _check_not_renewed_since(bundle, event, REDUNDANT)
    fold.state.bundles.put(bundle._replace(renewed_at=event.timestamp))
    for claim in _active_members(fold.state, bundle):
        fold.state.claims.put(claim._replace(lease_expires_at=text(event.payload, "lease_expires_at")))


def claim_ended(fold: Fold, event: Event) -> None:
    bundle, state = _claimed(fold, event), fold.state
    stale = event.action == "bundle.claim_stale"
    _check_not_renewed_since(bundle, event, LOST)
    for claim in _active_members(state, bundle):
        claims.check_undelivered(fold, claim, event)
        if stale and (instant(claim.lease_expires_at) or event.instant) > event.instant:
            raise Suppressed(f"the claim on bundle {bundle.id} was renewed meanwhile")
    state.bundles.put(
        _end_claim(state, bundle if stale else _for_update(fold, event), "stale" if stale else "released")
    )


def status_changed(fold: Fold, event: Event) -> None:
    payload, state = event.payload, fold.state
    before = loose(payload, "from_status") or text(payload, "from")
    after = loose(payload, "to_status") or text(payload, "to")
    if (status := named(fold, event).status) != before:
        raise Suppressed(f"bundle {event.target_id} is {status}, not {before}", REDUNDANT if status == after else LOST)
    bundle = _for_update(fold, event)
    if bundle.claim_id and bundle.claim_id != payload.get("bundle_claim_id"):
        raise Suppressed(f"bundle {bundle.id} is held by claim {bundle.claim_id}")
    if after in ("active", "implemented_unreviewed", "reviewed_unintegrated") and not bundle.claim_id:
        raise Suppressed(f"bundle {bundle.id} has no active claim")
    if after == "implemented_unreviewed" and not all(claim.evidence_id for claim in _members(state, bundle)):
        raise Suppressed(f"not every task of bundle {bundle.id} has a submission that counts")
    if payload.get("release_claim"):
        bundle = _end_claim(state, bundle, "released")
    state.bundles.put(bundle._replace(status=after))


def bundle_superseded(fold: Fold, event: Event) -> None:
    state = fold.state
    bundle = _for_update(fold, event)
    successor = state.bundles[text(event.payload, "replacement_bundle_id")]
    if not successor or bundle.status in claims.CLOSED_BUNDLE or successor.status in claims.CLOSED_BUNDLE:
        raise Suppressed(f"bundle {bundle.id} or its replacement is not open")
    state.bundles.put(_end_claim(state, bundle, "released")._replace(status="superseded"))
    for claim in _members(state, bundle):
        task = state.tasks[claim.task_id]
        if task and task.id in successor.task_ids and (task.status, task.claim_id) == ("needs_review", claim.id):
            state.tasks.put(task._replace(status="ready"))
