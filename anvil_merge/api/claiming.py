"""Taking a task, keeping it, and giving it up."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from anvil_merge.api import lookup, task_rows
from anvil_merge.api.availability import Availability, is_on_another_device
from anvil_merge.api.results import Receipt
from anvil_merge.api.sharing import published_at_once, published_first
from anvil_merge.api.writer import Writer, again_after_rebuild
from anvil_merge.errors import Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.state.actions.claims import next_generation
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import ClaimStatus, TaskStatus
from anvil_merge.storage.elsewhere.union import turned_off
from anvil_merge.sync import BRANCH, joining

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction

LEASE_MINUTES = 240.0
_MAX_LEASE_MINUTES = 366 * 24 * 60


class Claiming(Writer):
    @again_after_rebuild
    @published_first
    def claim(
        self, task: str, lease_minutes: float = LEASE_MINUTES, force: bool = False, here: bool = False
    ) -> Receipt:
        """Claim a task, unless it is taken in this or another worktree or branch of the clone.

        `force` overrides unfinished dependencies and files shared with another claim, and takes over your own claim
        from another device. `here` looks at this worktree alone.
        """
        with self._writing() as work, self._availability(work, here) as available:
            lease = _lease_end(work, lease_minutes)
            if place := available.only_elsewhere(task):
                raise Refusal(f"{task} is only in {place}. Merge that first.")
            wanted = lookup.task(work, task)
            held = work.state.claims[wanted.claim_id]
            if force and held and held.status == ClaimStatus.ACTIVE and is_on_another_device(held, self._me):
                self._take_over(work, held)
                wanted, available.state = lookup.task(work, task), work.state
            if obstacle := available.obstacle(wanted, self._me, force):
                raise Refusal(f"{task} {obstacle.reason}. {obstacle.advice}")
            return self._take(work, available, wanted, lease, force)

    @again_after_rebuild
    @published_first
    def claim_next(self, lease_minutes: float = LEASE_MINUTES, here: bool = False) -> Receipt:
        """Claim the first task that `next` lists. Agents that call this at once each get a different one.

        The receipt's `task` is the one taken. If none is free, the refusal says why.
        """
        with self._writing() as work, self._availability(work, here) as available:
            lease = _lease_end(work, lease_minutes)
            for task in available.open_tasks():
                if task.barred != self.actor and not available.obstacle(task):
                    return self._take(work, available, task, lease, force=False)
            raise Refusal(available.survey()["why_none"] or f"no task is free for {self.actor}.")

    @published_at_once
    @again_after_rebuild
    def renew(self, id: str | None = None, lease_minutes: float = LEASE_MINUTES) -> Receipt:
        """Extend your lease, given the claim or its task. With neither, your only active claim is meant."""
        with self._writing() as work:
            self._lock_clone()  # the lease may be about to end
            claim = self._active_claim(work, id)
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
            claim = self._active_claim(work, id)
            payload = {"claim_id": claim.id, "released_by": self.actor, "release_reason": reason, "force": force}
            return work.add(self.actor, "claim.released", "claim", claim.id, payload)

    @contextmanager
    def _availability(self, work: "Transaction", here: bool) -> Iterator[Availability]:
        work.state.dialect.check_writable("claim.created")
        if not (here or turned_off()) and joining.awaits_joining(self.folder):
            raise Refusal(
                f"the team claims in shared state, on the branch {BRANCH}, and would not see this claim. "
                "Run `anvil-merge sync` to join, or use --here."
            )
        self._lock_clone()
        with self._elsewhere(work.view, here or turned_off()) as elsewhere:
            yield Availability(work.view, work.state, elsewhere, work.clock())

    def _take_over(self, work: "Transaction", claim: Claim) -> None:
        reason = f"taken over from {claim.holder.with_label()}"
        payload = {"claim_id": claim.id, "released_by": self.actor, "release_reason": reason, "force": True}
        work.add(self.actor, "claim.released", "claim", claim.id, payload)

    def _take(self, work: "Transaction", available: Availability, task: Task, lease: str, force: bool) -> Receipt:
        """Write the claim on a task that has nothing in its way."""
        self._clear_the_way(work, available, task, force)
        # A claim that was given up elsewhere is counted too. This one then follows it in a merge, with no conflict.
        states = [work.state, available.elsewhere.view.state] if available.elsewhere.view else [work.state]
        known = [(state, state.tasks[task.id]) for state in states]
        generation = max(next_generation(state.claims[version.claim_id]) for state, version in known if version)
        claim_id, now = work.new_id("C", self.actor), timestamp_of(work.clock())
        payload = {
            "id": claim_id,
            "task_id": task.id,
            "claimed_by": self.actor,
            "claim_type": "task",
            "status": "active",
            "created_at": now,
            "lease_expires_at": lease,
            "last_heartbeat_at": now,
            "expected_files": list(task.files),
            "generation": generation,
            "force": force,
        }
        receipt = work.add(self.actor, "claim.created", "claim", claim_id, payload)
        receipt["task"] = task_rows.row(work.state, lookup.task(work, task.id), work.view.alias(task.id), work.clock())
        receipt.setdefault("notices", []).extend(available.elsewhere.notices())
        return receipt

    def _clear_the_way(self, work: "Transaction", available: Availability, task: Task, force: bool) -> None:
        """Record the ended leases on the task and its files, and reopen it if it was rejected."""
        ended = {other.id: other for _, other in available.clashing(task, self._me, force)}
        if (holder := work.state.claims[task.claim_id]) and holder.status == ClaimStatus.ACTIVE:
            ended[holder.id] = holder
        for claim in ended.values():
            payload = {"claim_id": claim.id, "task_id": claim.task_id, "expired_at": claim.lease_expires_at}
            payload |= {"detected_at": timestamp_of(work.clock()), "reason": "lease_expired"}
            work.add(self.actor, "claim.stale", "claim", claim.id, payload)
        if task.status == TaskStatus.DRAFTED:
            change = {"task_id": task.id, "from": "drafted", "to": "ready", "reason": "claimed again after a rejection"}
            work.add(self.actor, "task.status_changed", "task", task.id, change)


def _lease_end(work: "Transaction", minutes: float) -> str:
    if not 0 < minutes <= _MAX_LEASE_MINUTES:
        raise Refusal(f"a lease must be above 0 and at most {_MAX_LEASE_MINUTES} minutes.")
    return timestamp_of(work.clock() + timedelta(minutes=minutes))
