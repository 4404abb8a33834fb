"""Taking a task, keeping it, and giving it up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.queries import task_filters, task_rows
from anvil_merge.queries.availability import Availability, is_on_another_device
from anvil_merge.results import Receipt
from anvil_merge.state.actions.claims import next_generation
from anvil_merge.state.fields import instant
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import ClaimStatus, TaskStatus
from anvil_merge.storage import claim_pause, unjoined_clone
from anvil_merge.storage.elsewhere import merged_view
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import lookup

_MAX_LEASE_MINUTES = 366 * 24 * 60
_TASK_ID = re.compile(r"(?i)\bT-[0-9a-f]{6,}\b")
_RECENT_EVENTS = 20
_NOTABLE_CLOCK_GAP = timedelta(minutes=5)


def claim(work: Transaction, task: str, lease_minutes: float, force: bool, here: bool, branch: str = "") -> Receipt:
    """Claim a task, unless something is in its way. `branch` is the one that the caller works on."""
    with availability(work, here) as available:
        lease = _lease_end(work, lease_minutes)
        if place := available.only_elsewhere(task):
            raise Refusal(f"{task} is only in {place}. Merge that first.")
        wanted = lookup.task(work, task)
        held = work.state.claims[wanted.claim_id]
        if held and held in _unheard(work):
            return _give_back(work, held, lease_minutes)
        if force and held and held.status == ClaimStatus.ACTIVE and is_on_another_device(held, work.author.actor):
            _take_over(work, held)
            wanted, available.state = lookup.task(work, task), work.state
        if obstacle := available.obstacle(wanted, work.author.actor, force):
            raise Refusal(f"{task} {obstacle.reason}. {obstacle.advice}", obstacle.code)
        return _take(work, available, wanted, lease, force, branch)


def claim_next(
    work: Transaction,
    lease_minutes: float,
    here: bool,
    labels: Sequence[str] = (),
    feature: str | None = None,
    branch: str = "",
) -> Receipt:
    """Claim the first task that `next` lists, or say why none is free."""
    with availability(work, here) as available:
        lease = _lease_end(work, lease_minutes)
        available.wanted = task_filters.selected(work.view, labels, feature)
        for held in _unheard(work):
            if available.is_wanted(lookup.task(work, held.task_id)):
                return _give_back(work, held, lease_minutes)
        for task in available.open_tasks():
            if task.barred != work.actor and not available.obstacle(task):
                return _take(work, available, task, lease, force=False, branch=branch)
        found = available.survey()
        code = Code.NOTHING_FREE if found["tasks"] or found["waiting"] else Code.ALL_DONE
        raise Refusal(found["why_none"] or f"no task is free for {work.actor}.", code)


def renew(work: Transaction, name: str | None, lease_minutes: float, branch: str = "") -> Receipt:
    """Extend your lease, given the claim or its task. With neither, your only active claim is meant."""
    work.lock_clone()  # the lease may be about to end
    claim = lookup.active_claim(work, name)
    payload = {
        "claim_id": claim.id,
        "lease_expires_at": _lease_end(work, lease_minutes),
        "last_heartbeat_at": timestamp_of(work.clock()),
        "renewed_by": work.actor,
    }
    receipt = work.add("claim.renewed", "claim", claim.id, payload | _working_on(work, claim.task_id, branch))
    receipt["notices"].extend(_about_clocks(work))
    work.unheard_claims.discard(claim.id)
    return receipt


def release(work: Transaction, name: str | None, reason: str | None, force: bool) -> Receipt:
    """Give up a claim, given the claim or its task. `force` releases someone else's."""
    claim = lookup.active_claim(work, name)
    payload = {"claim_id": claim.id, "released_by": work.actor, "release_reason": reason, "force": force}
    return work.add("claim.released", "claim", claim.id, payload)


@contextmanager
def availability(work: Transaction, here: bool) -> Iterator[Availability]:
    """Yield what is free, and keep the clone's other worktrees from claiming until the transaction ends."""
    work.state.dialect.check_writable("claim.created")
    if isinstance(work.store, SharedStore) and claim_pause.is_on(work.store.database):
        raise claim_pause.ClaimsPaused
    if not (here := here or merged_view.turned_off()):
        unjoined_clone.refuse_claim(work.store)
    work.lock_clone()
    with merged_view.look(work.store, here) as elsewhere:
        yield Availability(work.store, work.view, work.state, elsewhere, work.clock())


def _take_over(work: Transaction, claim: Claim) -> None:
    reason = f"taken over from {claim.holder.with_label()}"
    payload = {"claim_id": claim.id, "released_by": work.actor, "release_reason": reason, "force": True}
    work.add("claim.released", "claim", claim.id, payload)


def _take(work: Transaction, available: Availability, task: Task, lease: str, force: bool, branch: str) -> Receipt:
    """Write the claim on a task that has nothing in its way."""
    _clear_the_way(work, available, task, force)
    # A claim that was given up elsewhere is counted too. This one then follows it in a merge, with no conflict.
    states = [work.state, available.elsewhere.view.state] if available.elsewhere.view else [work.state]
    known = [(state, state.tasks[task.id]) for state in states]
    generation = max(next_generation(state.claims[version.claim_id]) for state, version in known if version)
    claim_id, now = work.new_id("C"), timestamp_of(work.clock())
    payload = {
        "id": claim_id,
        "task_id": task.id,
        "claimed_by": work.actor,
        "claim_type": "task",
        "status": "active",
        "created_at": now,
        "lease_expires_at": lease,
        "last_heartbeat_at": now,
        "expected_files": list(task.files),
        "generation": generation,
        "force": force,
    }
    receipt = work.add("claim.created", "claim", claim_id, payload | _working_on(work, task.id, branch))
    receipt["notices"] += [*available.elsewhere.notices(), *_about_clocks(work)]
    receipt["notices"] += about_unheard(work)
    return _with_task(work, receipt, task)


def _working_on(work: Transaction, task_id: str, branch: str) -> dict[str, str]:
    """Return the fields that record an attempt's branch. An agent may still be on one named after its last task."""
    is_another_tasks = _TASK_ID.search(branch) and task_id.lower() not in branch.lower()
    return (
        {"task_id": task_id, "branch": branch} if branch and not (is_another_tasks or work.state.dialect.anvil) else {}
    )


def _unheard(work: Transaction) -> list[Claim]:
    """List the author's claims that were published although their commands failed."""
    claims = filter(None, (work.state.claims[claim_id] for claim_id in sorted(work.unheard_claims)))
    live = (claim for claim in claims if claim.status == ClaimStatus.ACTIVE and not claim.has_expired(work.clock()))
    return [claim for claim in live if claim.holder.same_as(work.author.actor)]


def about_unheard(work: Transaction) -> list[str]:
    """Tell the author of each task that they hold without knowing it."""
    names = [work.view.alias(held.task_id) for held in _unheard(work)]
    return [
        f"You hold {name}, by a claim that got no answer. `anvil-merge claim {name}` gives it back." for name in names
    ]


def _give_back(work: Transaction, claim: Claim, lease_minutes: float) -> Receipt:
    """Answer with an unheard claim. Publishing its renewal shows that it still stands."""
    receipt = renew(work, claim.id, lease_minutes)
    receipt["action"] = "claim.created"
    receipt["notices"].append("this is your earlier claim, which was published although its command gave no answer.")
    return _with_task(work, receipt, lookup.task(work, claim.task_id))


def _with_task(work: Transaction, receipt: Receipt, task: Task) -> Receipt:
    receipt["task"] = task_rows.row(work.state, lookup.task(work, task.id), work.view.alias(task.id), work.clock())
    return receipt


def _clear_the_way(work: Transaction, available: Availability, task: Task, force: bool) -> None:
    """Record the ended leases on the task and its files, and reopen it if it was rejected."""
    ended = {other.id: other for _, other in available.clashing(task, work.author.actor, force)}
    if (holder := work.state.claims[task.claim_id]) and holder.status == ClaimStatus.ACTIVE:
        ended[holder.id] = holder
    for claim in ended.values():
        record_expiry(work, claim)
    if task.status == TaskStatus.DRAFTED:
        change = {"task_id": task.id, "from": "drafted", "to": "ready", "reason": "claimed again after a rejection"}
        work.add("task.status_changed", "task", task.id, change)


def record_expiry(work: Transaction, claim: Claim) -> None:
    """End a claim whose lease is over. Unlike a forced release, this gives way if the lease was renewed meanwhile."""
    payload = {"claim_id": claim.id, "task_id": claim.task_id, "expired_at": claim.lease_expires_at}
    payload |= {"detected_at": timestamp_of(work.clock()), "reason": "lease_expired"}
    work.add("claim.stale", "claim", claim.id, payload)


def _lease_end(work: Transaction, minutes: float) -> str:
    if not 0 < minutes <= _MAX_LEASE_MINUTES:
        raise Refusal(f"a lease must be above 0 and at most {_MAX_LEASE_MINUTES} minutes.")
    gap = min(_clock_gap(work)[0], timedelta(minutes=_MAX_LEASE_MINUTES))
    return timestamp_of(work.clock() + gap + timedelta(minutes=minutes))


def _clock_gap(work: Transaction) -> tuple[timedelta, str]:
    """Return how far the team's latest events are ahead of our clock, and whose are furthest.

    A lease is made longer by that much, as their machines would otherwise take it for ended too soon.
    """
    query = "SELECT timestamp, actor FROM events ORDER BY seq DESC LIMIT ?"
    rows = work.view.db.execute(query, [_RECENT_EVENTS]) if work.is_publishing else ()
    now = work.clock()
    return max([(timedelta(0), ""), *(((instant(time) or now) - now, actor) for time, actor in rows)])


def _about_clocks(work: Transaction) -> list[str]:
    gap, actor = _clock_gap(work)
    if gap < _NOTABLE_CLOCK_GAP:
        return []
    return [
        f"this machine's clock is {gap // timedelta(minutes=1):,} minutes behind an event of {actor}, so the lease is "
        "longer by that much. Set whichever clock is wrong: leases are safe only while clocks agree."
    ]
