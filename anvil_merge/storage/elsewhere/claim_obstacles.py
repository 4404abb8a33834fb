"""Why a claim made here would lose, or would waste work, once the rest of the clone is merged."""

from datetime import datetime

from anvil_merge.log.actors import Actor
from anvil_merge.state import claim_holds
from anvil_merge.state.model import Claim, State, Task
from anvil_merge.state.statuses import HELD, ClaimStatus, TaskStatus
from anvil_merge.storage.elsewhere.merged_view import Elsewhere


def taken(elsewhere: Elsewhere, task: Task, now: datetime, force: bool = False, but_for: str = "") -> str:
    """Complete the sentence "T001 ...", or return "" if the task is free. `but_for` is a claim to leave out.

    A file that is held elsewhere is in the way even under the claimant's own name. Agents that were given no name
    all have git's user.name, and another worktree is another agent.
    """
    if elsewhere.view is None:
        return ""
    state = elsewhere.view.state
    merged = state.tasks[task.id]
    if merged is None:
        place = elsewhere.place_of(task.id)
        return f"was deleted in {place}" if place else ""
    if (holder := state.claims[merged.claim_id]) and (held := _held(elsewhere, holder, now, but_for)):
        return f"is claimed by {held}"
    if moved_on := _moved_on(elsewhere, state, task, merged):
        return moved_on
    for key, other in claim_holds.overlaps(state, task.files, merged):
        if (other.bundle_claim_id or not force) and (held := _held(elsewhere, other, now, but_for)):
            return f"shares {key} with {elsewhere.view.alias(other.task_id)}, held by {held}"
    return ""


def claimed_elsewhere(elsewhere: Elsewhere, name: str | None, me: Actor) -> str:
    """Say who has an active claim that is not here, and where, given the claim, its task, or None for one's own."""
    if (view := elsewhere.view) is None:
        return ""
    key = view.resolve(name) if name else ""
    for claim in view.select(view.state.claims, "status = 'active'"):
        is_meant = claim.holder.same_as(me) if name is None else key in (claim.id, claim.task_id)
        if is_meant and (place := elsewhere.place_of(claim.event_id)):
            return f"{view.alias(claim.task_id)} is claimed by {claim.claimed_by} in {place}"
    return ""


def _held(elsewhere: Elsewhere, claim: Claim, now: datetime, but_for: str) -> str:
    if claim.status != ClaimStatus.ACTIVE or claim.id == but_for or claim.has_expired(now):
        return ""
    place = elsewhere.place_of(claim.id)
    return f"{claim.claimed_by} in {place} until {claim.lease_expires_at}" if place else ""


def _moved_on(elsewhere: Elsewhere, state: State, task: Task, merged: Task) -> str:
    evidence = state.evidence[merged.evidence_id]
    if evidence and evidence.id != task.evidence_id and (place := elsewhere.place_of(evidence.event_id)):
        if merged.status == TaskStatus.DONE:
            return f"was done by {evidence.submitted_by} in {elsewhere.place_of(evidence.review_event_id) or place}"
        if evidence.decision:  # a claim that has not seen the rejection would lose to the rejected work
            place = elsewhere.place_of(evidence.review_event_id) or place
            return f"was submitted by {evidence.submitted_by} and rejected in {place}, which is not merged here"
        return f"was submitted by {evidence.submitted_by} in {place}"
    if merged.status not in (task.status, TaskStatus.READY, *HELD) and (place := elsewhere.place_of(task.id)):
        return f"is {merged.status} in {place}"
    return ""
