"""Taking a task, keeping it, and giving it up."""

from datetime import timedelta
from typing import TYPE_CHECKING

from anvil_merge.api import lookup
from anvil_merge.api.results import Receipt
from anvil_merge.api.writer import Writer, again_after_rebuild
from anvil_merge.errors import Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.state.fields import instant
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.rules import holds
from anvil_merge.state.rules.claims import next_generation

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction

LEASE_MINUTES = 240.0
_MAX_LEASE_MINUTES = 366 * 24 * 60


class Claiming(Writer):
    @again_after_rebuild
    def claim(self, task: str, lease_minutes: float = LEASE_MINUTES, force: bool = False) -> Receipt:
        """Claim a task. `force` overrides unfinished dependencies and files shared with another claim."""
        with self._writing() as work:
            work.state.dialect.check_writable("claim.created")
            lease = _lease_end(work, lease_minutes)
            wanted = make_claimable(work, self.actor, task, force)
            claim_id, now = work.new_id("C", self.actor), timestamp_of(work.clock())
            payload = {
                "id": claim_id,
                "task_id": wanted.id,
                "claimed_by": self.actor,
                "claim_type": "task",
                "status": "active",
                "created_at": now,
                "lease_expires_at": lease,
                "last_heartbeat_at": now,
                "expected_files": list(wanted.files),
                "generation": next_generation(work.state.claims[wanted.claim_id]),
                "force": force,
            }
            return work.add(self.actor, "claim.created", "claim", claim_id, payload)

    @again_after_rebuild
    def renew(self, id: str | None = None, lease_minutes: float = LEASE_MINUTES) -> Receipt:
        """Extend your lease, given the claim or its task. With neither, your only active claim is meant."""
        with self._writing() as work:
            claim = lookup.own_claim(work, self.actor, id)
            if has_expired(work, claim):
                raise Refusal(f"the lease of {claim.id} ended at {claim.lease_expires_at}. Claim the task again.")
            payload = {
                "claim_id": claim.id,
                "lease_expires_at": _lease_end(work, lease_minutes),
                "last_heartbeat_at": timestamp_of(work.clock()),
                "renewed_by": self.actor,
            }
            return work.add(self.actor, "claim.renewed", "claim", claim.id, payload)

    @again_after_rebuild
    def release(self, id: str | None = None, reason: str | None = None, force: bool = False) -> Receipt:
        """Give up a claim, given the claim or its task. `force` releases someone else's."""
        with self._writing() as work:
            claim = lookup.own_claim(work, self.actor, id, anyones=force)
            payload = {"claim_id": claim.id, "released_by": self.actor, "release_reason": reason, "force": force}
            return work.add(self.actor, "claim.released", "claim", claim.id, payload)


def _lease_end(work: "Transaction", minutes: float) -> str:
    if not 0 < minutes <= _MAX_LEASE_MINUTES:
        raise Refusal(f"a lease must be above 0 and at most {_MAX_LEASE_MINUTES} minutes.")
    return timestamp_of(work.clock() + timedelta(minutes=minutes))


def has_expired(work: "Transaction", claim: Claim) -> bool:
    end = instant(claim.lease_expires_at)
    return end is not None and end <= work.clock()


def make_claimable(work: "Transaction", actor: str, name: str, force: bool) -> Task:
    """Record the ended leases in a claim's way, and reopen a rejected task. Refuse if something else is in the way."""
    wanted = lookup.task(work, name)
    waiting = [key for key in wanted.dependencies if (needed := work.state.tasks[key]) and needed.status != "done"]
    if waiting and not force:
        raise Refusal(f"{name} depends on {work.view.alias(waiting[0])}, which is not done. Finish it, or use --force.")
    in_the_way = {other.id: (key, other) for key, other in holds.overlaps(work.state, wanted.files, wanted)}
    if (holder := work.state.claims[wanted.claim_id]) and holder.status == "active":
        in_the_way[holder.id] = ("", holder)
    for key, other in in_the_way.values():
        held = f"{other.claimed_by} until {other.lease_expires_at}"
        if has_expired(work, other):
            payload = {"claim_id": other.id, "task_id": other.task_id, "expired_at": other.lease_expires_at}
            payload |= {"detected_at": timestamp_of(work.clock()), "reason": "lease_expired"}
            work.add(actor, "claim.stale", "claim", other.id, payload)
        elif not key:
            raise Refusal(
                f"{name} is claimed by {held}. Pick another task, or run `anvil-merge release {name} --force`."
            )
        elif holds.clashes(key, other, actor, force):
            raise Refusal(
                f"{name} shares {key} with {work.view.alias(other.task_id)}, held by {held}. Wait, or use --force."
            )
    wanted = lookup.task(work, name)
    if wanted.status == "drafted" and wanted.evidence_id:
        change = {"task_id": wanted.id, "from": "drafted", "to": "ready", "reason": "claimed again after a rejection"}
        work.add(actor, "task.status_changed", "task", wanted.id, change)
    elif wanted.status != "ready":
        raise Refusal(f"{name} is {wanted.status}. Only a ready or rejected task can be claimed.")
    return wanted
