"""Who holds a task in the published log, which `sync TASK` asks."""

import shlex
from datetime import datetime

from anvil_merge.errors import Unknown
from anvil_merge.log.actors import Actor, Names
from anvil_merge.results import Holder, Holding
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage.projection import Projection


def holding(view: Projection, name: str, me: Actor, now: datetime, unpublished: set[str]) -> Holding:
    """Say who holds a task, just after a sync. `unpublished` has the ids of the events that are."""
    task = view.state.tasks[view.resolve(name)]
    if task is None:
        raise Unknown(name, "task")
    alias, claim = view.alias(task.id), view.state.claims[task.claim_id]
    if claim is None or claim.status != ClaimStatus.ACTIVE:
        message = f"{alias} is {task.status}, and nobody holds it."
        return Holding(task_id=task.id, alias=alias, held=False, holder=None, message=message)
    mine = _is_held_by(me, claim, view)
    message = f"{alias} is held by {Names([me, claim.holder]).of(claim.holder)} until {claim.lease_expires_at}."
    if claim.has_expired(now):
        mine, message = False, f"{claim.claimed_by}'s lease of {alias} ended at {claim.lease_expires_at}."
    elif claim.event_id in unpublished:  # it was made during the sync
        mine, message = False, f"{claim.claimed_by}'s claim on {alias} is not published yet. Sync again."
    holder = Holder(
        claim_id=claim.id, claimed_by=claim.claimed_by, device=claim.device, device_label=claim.device_label
    )
    return Holding(task_id=task.id, alias=alias, held=mine, holder=holder, message=message)


def still_held(view: Projection, name: str, me: Actor, now: datetime, unpublished: set[str]) -> list[str]:
    """After a sync that failed, say that the asker's claim stands. An agent would else take it for lost, and leave."""
    task = view.state.tasks[view.resolve(name)]
    claim = view.state.claims[task.claim_id] if task else None
    if not claim or claim.status != ClaimStatus.ACTIVE or not _is_held_by(me, claim, view) or claim.has_expired(now):
        return []
    alias = view.alias(claim.task_id)
    if claim.event_id in unpublished:
        standing = "unconfirmed: another machine may be first, and else the next sync or push publishes the claim"
    else:
        standing = "as of the last sync"
    retry = shlex.join(["anvil-merge", "sync", alias, "--actor", claim.claimed_by])
    release = shlex.join(["anvil-merge", "release", alias, "--actor", claim.claimed_by])
    return [f"You still hold {alias}, {standing}.", f"Try again with `{retry}`, or give it up with `{release}`."]


def _is_held_by(me: Actor, claim: Claim, view: Projection) -> bool:
    """Tell whether a claim is the asker's. Beside anvil, which alone is told names, the device decides."""
    return claim.device == me.device if view.state.dialect.anvil and claim.device else claim.holder.same_as(me)
