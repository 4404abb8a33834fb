"""Bundles: sets of tasks that one coordinator claims together."""

from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event, instant_of
from anvil_merge.state import claim_holds, id_collisions
from anvil_merge.state.action import Action
from anvil_merge.state.actions import claims
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import instant, loose, names, objects, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Bundle, Claim, State, Task
from anvil_merge.state.reasons import Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import CLOSED_BUNDLE, BundleStatus, ClaimStatus, TaskStatus


def bundle_created(fold: Fold, event: Event) -> None:
    state = fold.state
    members = names(event.payload, "task_ids")
    bundle = Bundle(text(event.payload, "id"), BundleStatus.PLANNED, members, event.id, event.timestamp)
    if taken := state.bundles[bundle.id]:
        raise Unmet(Reason.ID_TAKEN, bundle.id, "bundle", taken.event_id, blockers=[taken.event_id])
    for task_id in bundle.task_ids:
        task = id_collisions.task(fold, event, task_id)
        if other := claim_holds.open_bundle(state, task, BundleStatus.REPLAN_REQUIRED):
            raise Unmet(Reason.IN_BUNDLE, task_id, other.id, blockers=[other.event_id])
        if (claim := state.claims[task.claim_id]) and claim.status == ClaimStatus.ACTIVE:
            if not fold.is_given_up(claim, event):
                raise Unmet(Reason.CLAIMED, task_id, claim.id, blockers=[claim.event_id])
            claims.give_way(fold, claim.id, event, f"bundle {bundle.id}")
            task = id_collisions.task(fold, event, task_id)
        state.tasks.put(task._replace(bundles=(*task.bundles, bundle.id)))
    state.bundles.put(bundle)


def named(fold: Fold, event: Event) -> Bundle:
    """Return the bundle that an event names, if it is the one that the event's writer meant."""
    bundle_id = text(event.payload, "bundle_id")
    bundle = fold.state.bundles[bundle_id]
    if bundle is None or bundle.event_id != text(event.payload, "creation_event_id", bundle.event_id):
        creation = fold.state.set_aside[loose(event.payload, "creation_event_id")]
        raise Unmet(Reason.NO_BUNDLE, bundle_id, blockers=creation.blockers if creation else ())
    return bundle


def bundle_noted(fold: Fold, event: Event) -> None:
    named(fold, event)


def _for_update(fold: Fold, event: Event) -> Bundle:
    bundle = named(fold, event)
    if instant_of(bundle.updated_at) > event.instant:
        raise Unmet(Reason.BUNDLE_CHANGED, bundle.id, blockers=[bundle.changed_by])
    return bundle._replace(updated_at=event.timestamp, changed_by=event.id)


def checkpoint_recorded(fold: Fold, event: Event) -> None:
    fold.state.bundles.put(_for_update(fold, event))


def bundle_claimed(fold: Fold, event: Event) -> None:
    state, payload = fold.state, event.payload
    last_change, bundle = named(fold, event).changed_by, _for_update(fold, event)
    if bundle.status != BundleStatus.PLANNED or bundle.claim_id:
        raise Unmet(Reason.STATUS, bundle.id, bundle.status, BundleStatus.PLANNED, blockers=[last_change])
    members = {
        text(m, "id"): id_collisions.task(fold, event, text(m, "task_id")) for m in objects(payload, "member_claims")
    }
    files = tuple(dict.fromkeys(path for task in members.values() for path in task.files))
    if files != names(payload, "expected_files"):
        edits = [task.edited_by for task in members.values() if task.edited_by != task.event_id]
        raise Unmet(Reason.BUNDLE_FILES_CHANGED, bundle.id, blockers=edits)
    actor, lease = text(payload, "claimed_by"), text(payload, "lease_expires_at")
    for task in members.values():
        _check_claimable(state, task, bundle, actor)
    for claim_id, task in members.items():
        claim = Claim(
            id=claim_id,
            task_id=task.id,
            claimed_by=actor,
            status=ClaimStatus.ACTIVE,
            created_at=event.timestamp,
            lease_expires_at=lease,
            files=task.files,
            event_id=event.id,
            generation=claims.next_generation(state.claims[task.claim_id]),
            previous_id=task.claim_id,
            bundle_claim_id=text(payload, "id"),
            device=device_of(payload).id,
            device_label=device_of(payload).label,
        )
        claim_holds.start(state, claim, task)
    state.bundles.put(
        bundle._replace(status=BundleStatus.ACTIVE, claim_id=text(payload, "id"), member_claims=tuple(members))
    )


def _check_claimable(state: State, task: Task, bundle: Bundle, actor: str) -> None:
    if task.barred == actor:
        raise Unmet(Reason.BARRED, actor, task.id)
    if task.status != TaskStatus.READY:
        claim = state.claims[task.claim_id]
        raise Unmet(Reason.STATUS, task.id, task.status, TaskStatus.READY, blockers=[claim.event_id if claim else ""])
    for name in task.dependencies:
        if name not in bundle.task_ids and not ((needed := state.tasks[name]) and needed.status == TaskStatus.DONE):
            raise Unmet(
                Reason.DEPENDENCY_OPEN,
                task.id,
                name,
                blockers=[task.edited_by] if task.edited_by != task.event_id else [],
            )
    for key, other in claim_holds.overlaps(state, task.files, task):
        raise Unmet(Reason.HELD, other.id, key, blockers=[other.event_id])


def _members(state: State, bundle: Bundle) -> list[Claim]:
    return [claim for claim_id in bundle.member_claims if (claim := state.claims[claim_id])]


def _active_members(state: State, bundle: Bundle) -> list[Claim]:
    return [claim for claim in _members(state, bundle) if claim.status == ClaimStatus.ACTIVE]


def _claimed(fold: Fold, event: Event) -> Bundle:
    bundle = named(fold, event)
    if bundle.claim_id != text(event.payload, "bundle_claim_id"):
        raise Unmet(Reason.BUNDLE_CLAIM_ENDED, bundle.id)
    return bundle


def _end_claim(state: State, bundle: Bundle, status: ClaimStatus, event: Event) -> Bundle:
    for claim in _active_members(state, bundle):
        claim_holds.end(state, claim, status, event.id)
    if bundle.status == BundleStatus.ACTIVE:
        bundle = bundle._replace(status=BundleStatus.REPLAN_REQUIRED)
    return bundle._replace(claim_id="")


def _check_not_renewed_since(bundle: Bundle, event: Event, kind: SetAsideKind) -> None:
    if bundle.renewed_at and instant_of(bundle.renewed_at) > event.instant:
        raise Unmet(Reason.BUNDLE_RENEWED, bundle.id, kind=kind)


def claim_renewed(fold: Fold, event: Event) -> None:
    bundle = _claimed(fold, event)
    _check_not_renewed_since(bundle, event, SetAsideKind.REDUNDANT)
    fold.state.bundles.put(bundle._replace(renewed_at=event.timestamp))
    for claim in _active_members(fold.state, bundle):
        fold.state.claims.put(claim._replace(lease_expires_at=text(event.payload, "lease_expires_at")))


def claim_ended(fold: Fold, event: Event) -> None:
    bundle, state = _claimed(fold, event), fold.state
    stale = event.action == "bundle.claim_stale"
    _check_not_renewed_since(bundle, event, SetAsideKind.LOST)
    for claim in _active_members(state, bundle):
        claims.check_undelivered(fold, claim, event)
        if stale and (instant(claim.lease_expires_at) or event.instant) > event.instant:
            raise Unmet(Reason.BUNDLE_RENEWED, bundle.id)
    if stale:
        state.bundles.put(_end_claim(state, bundle, ClaimStatus.STALE, event))
    else:
        state.bundles.put(_end_claim(state, _for_update(fold, event), ClaimStatus.RELEASED, event))


def status_changed(fold: Fold, event: Event) -> None:
    payload, state = event.payload, fold.state
    before = loose(payload, "from_status") or text(payload, "from")
    after = loose(payload, "to_status") or text(payload, "to")
    if (status := named(fold, event).status) != before:
        raise Unmet(
            Reason.STATUS,
            event.target_id,
            status,
            before,
            kind=SetAsideKind.REDUNDANT if status == after else SetAsideKind.LOST,
        )
    bundle = _for_update(fold, event)
    if bundle.claim_id and bundle.claim_id != payload.get("bundle_claim_id"):
        raise Unmet(Reason.BUNDLE_HELD, bundle.id, bundle.claim_id)
    if after in (BundleStatus.ACTIVE, BundleStatus.IMPLEMENTED, BundleStatus.REVIEWED) and not bundle.claim_id:
        raise Unmet(Reason.BUNDLE_CLAIM_ENDED, bundle.id)
    if after == BundleStatus.IMPLEMENTED and not all(claim.evidence_id for claim in _members(state, bundle)):
        raise Unmet(Reason.BUNDLE_UNFINISHED, bundle.id)
    if payload.get("release_claim"):
        bundle = _end_claim(state, bundle, ClaimStatus.RELEASED, event)
    state.bundles.put(bundle._replace(status=after))


def bundle_superseded(fold: Fold, event: Event) -> None:
    state = fold.state
    bundle = _for_update(fold, event)
    successor = state.bundles[text(event.payload, "replacement_bundle_id")]
    if not successor or bundle.status in CLOSED_BUNDLE or successor.status in CLOSED_BUNDLE:
        raise Unmet(Reason.BUNDLE_CLOSED, bundle.id)
    state.bundles.put(_end_claim(state, bundle, ClaimStatus.RELEASED, event)._replace(status=BundleStatus.SUPERSEDED))
    for claim in _members(state, bundle):
        task = state.tasks[claim.task_id]
        if (
            task
            and task.id in successor.task_ids
            and (task.status, task.claim_id) == (TaskStatus.NEEDS_REVIEW, claim.id)
        ):
            state.tasks.put(task._replace(status=TaskStatus.READY))


ACTIONS = (
    Action("bundle.created", bundle_created),
    Action("bundle.claimed", bundle_claimed, role=Role.CLAIMS),
    Action("bundle.claim_renewed", claim_renewed),
    Action("bundle.claim_released", claim_ended),
    Action("bundle.claim_stale", claim_ended),
    Action("bundle.status_changed", status_changed),
    Action("bundle.superseded", bundle_superseded),
    Action("bundle.checkpoint_recorded", checkpoint_recorded),
    Action("bundle.review_recorded", bundle_noted),
    Action("bundle.agent_observed", bundle_noted),
)
