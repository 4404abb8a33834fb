"""Who holds a task in the published log, which `sync TASK` asks."""

import shlex
from datetime import datetime

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Unknown
from anvil_merge.log.actors import Actor, Names
from anvil_merge.results import Holder, Holding
from anvil_merge.state.fields import loose, nested
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore


def holding(view: Projection, store: SharedStore, name: str, me: Actor, now: datetime) -> Holding:
    """Say who holds a task, just after a sync. Beside anvil, an actor with no name is any in this workspace."""
    task = view.state.tasks[view.resolve(name)]
    if task is None:
        raise Unknown(name, "task")
    alias, claim = view.alias(task.id), view.state.claims[task.claim_id]
    if claim is None or claim.status != ClaimStatus.ACTIVE:
        message = f"{alias} is {task.status}, and nobody holds it."
        return Holding(task_id=task.id, alias=alias, held=False, holder=None, message=message)
    mine = _is_held_by(me, claim, view, store)
    message = f"{alias} is held by {Names([me, claim.holder]).of(claim.holder)} until {claim.lease_expires_at}."
    if claim.has_expired(now):
        mine, message = False, f"{claim.claimed_by}'s lease of {alias} ended at {claim.lease_expires_at}."
    elif _is_unpublished(claim, store):  # it was made during the sync
        mine, message = False, f"{claim.claimed_by}'s claim on {alias} is not published yet. Sync again."
    elif not mine:
        is_twin = claim.device == me.device and me.name in ("", claim.claimed_by)
        message += f"{' That claim was made in another clone.' * is_twin} Stop work on it, and take another task."
    holder = Holder(
        claim_id=claim.id, claimed_by=claim.claimed_by, device=claim.device, device_label=claim.device_label
    )
    return Holding(task_id=task.id, alias=alias, held=mine, holder=holder, message=message)


def still_held(view: Projection, store: SharedStore, name: str, me: Actor, now: datetime) -> list[str]:
    """After a sync that failed, say that the asker's claim stands. An agent would else take it for lost, and leave."""
    task = view.state.tasks[view.resolve(name)]
    claim = view.state.claims[task.claim_id] if task else None
    if not claim or claim.status != ClaimStatus.ACTIVE or claim.has_expired(now):
        return []
    if not _is_held_by(me, claim, view, store):
        return []
    alias = view.alias(claim.task_id)
    if _is_unpublished(claim, store):
        standing = "unconfirmed: another machine may be first, and else the next sync or push publishes the claim"
    else:
        standing = "as of the last sync"
    retry = shlex.join(["anvil-merge", "sync", alias, "--actor", claim.claimed_by])
    release = shlex.join(["anvil-merge", "release", alias, "--actor", claim.claimed_by])
    return [f"You still hold {alias}, {standing}.", f"Try again with `{retry}`, or give it up with `{release}`."]


def _is_unpublished(claim: Claim, store: SharedStore) -> bool:
    return any(event.id == claim.event_id for event in store.unpublished())


def _is_held_by(me: Actor, claim: Claim, view: Projection, store: SharedStore) -> bool:
    """Tell whether a claim is the asker's. Beside anvil, this workspace must have made it."""
    if not view.state.dialect.anvil:
        return claim.holder.same_as(me)
    made = view.event(claim.event_id)
    if not made or me.name not in ("", claim.claimed_by) or claim.device not in ("", me.device):
        return False
    workspace = workspaces.find(store.folder.root)
    if (made_in := store.database.get(Fact.MADE_IN, made.target_id)) is not None:
        return bool(made_in == workspace.path)
    # The database was lost, or is older than the claim. anvil records the clone, unless it made no branch.
    if clone := loose(nested(made.payload, "git_metadata"), "canonical_root"):
        return workspaces.find(clone) == workspace
    return bool(claim.device or me.name)
