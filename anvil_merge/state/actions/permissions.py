"""Who may act on a claim. These are checks on writers. The fold takes what a log holds, whoever wrote it."""

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.actors import Names
from anvil_merge.state import claim_holds
from anvil_merge.state.action import Write
from anvil_merge.state.fields import claim_named, loose, names, task_named
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ClaimStatus, TaskStatus


def to_claim(write: Write) -> None:
    state, payload = write.state, write.event.payload
    task = state.tasks[task_named(write.event)]
    if loose(payload, "claimed_by") != write.actor.name:
        raise Refusal(f"{write.actor.name} cannot claim a task for someone else. Give --actor.")
    if task is None:
        return
    force = bool(payload.get("force"))
    for key, other in claim_holds.clashing(state, names(payload, "expected_files"), task, write.actor, force):
        if other.has_expired(write.event.instant):
            raise Refusal(f"claim {other.id} on {key} has lapsed. Use `anvil-merge claim`, which records that first.")
    for name in () if force else task.dependencies:
        if (needed := state.tasks[name]) and needed.status != TaskStatus.DONE:
            waiting = f"{write.alias(task_named(write.event))} depends on {write.alias(name)}, which is not done"
            raise Refusal(f"{waiting}. Finish it, or use --force.")


def to_renew(write: Write) -> None:
    if claim := _active_claim(write):
        require_holder(write, claim)
        _leave_to_anvil(write, claim, f"anvil renew {claim.id}")
        if claim.has_expired(write.event.instant):
            raise Refusal(f"the lease of {claim.id} ended at {claim.lease_expires_at}. Claim the task again.")


def to_release(write: Write) -> None:
    if claim := _active_claim(write):
        if write.event.payload.get("force") is not True:
            require_holder(write, claim)
        _refuse_bundle_member(write, claim)


def to_expire(write: Write) -> None:
    if claim := _active_claim(write):
        if not claim.has_expired(write.event.instant):
            task = write.alias(claim.task_id)
            raise Refusal(f"the lease on {task} has not ended. To end it, run `anvil-merge release {task} --force`.")
        _refuse_bundle_member(write, claim)


def to_work_under(write: Write) -> None:
    claim = write.state.claims[claim_named(write.event)]
    if claim and claim.status != ClaimStatus.ACTIVE:
        task = write.alias(claim.task_id)
        advice = f"Stop work on it. `anvil-merge show {task}` gives the task's history."
        raise Refusal(f"claim {claim.id} is {claim.status}. {advice}", Code.NOT_HOLDER)
    if claim:
        require_holder(write, claim)
        _leave_to_anvil(write, claim, f"anvil submit {claim.task_id}")


def require_holder(write: Write, claim: Claim) -> None:
    if claim.holder.same_as(write.actor):
        return
    task, holder = write.alias(claim.task_id), Names([claim.holder, write.actor]).of(claim.holder)
    if claim.claimed_by == write.actor.name:
        remedy = f"If that is you, take it over with `anvil-merge claim {task} --force`."
        raise Refusal(f"{task} is claimed by {holder}, on another device. {remedy}", Code.NOT_HOLDER)
    raise Refusal(
        f"{task} is claimed by {holder}, not by {write.actor.name}. "
        "If that is you, give --actor. If not, stop work on it, and take another task.",
        Code.NOT_HOLDER,
    )


def _active_claim(write: Write) -> Claim | None:
    """Return the claim that a write names, if it is active. The fold refuses a write about any other, and says why."""
    claim = write.state.claims[claim_named(write.event)]
    return claim if claim and claim.status == ClaimStatus.ACTIVE else None


def _refuse_bundle_member(write: Write, claim: Claim) -> None:
    if claim.bundle_claim_id:
        raise Refusal(f"{write.alias(claim.task_id)} is claimed as part of a bundle. Use `anvil bundle`.")


def _leave_to_anvil(write: Write, claim: Claim, command: str) -> None:
    _refuse_bundle_member(write, claim)
    if claim.spans_repositories:
        raise Refusal(f"claim {claim.id} spans repositories, which only anvil can check. Use `{command}`.")
