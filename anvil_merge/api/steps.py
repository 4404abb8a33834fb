"""The checks and preparations that the write methods of `Project` share."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from anvil_merge.anvil import prd_source
from anvil_merge.api.queries import Unknown
from anvil_merge.api.results import Receipt
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload, timestamp_of
from anvil_merge.state.fields import instant, loose
from anvil_merge.state.model import Claim, Prd, Task
from anvil_merge.state.rules import holds

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction

_MAX_LEASE_MINUTES = 366 * 24 * 60
_ID_FIELDS = (
    "task_id",
    "claim_id",
    "feature_id",
    "parent_task_id",
    "task_ids",
    "dependencies",
    "expected_dependencies",
)


def task(work: "Transaction", name: str) -> Task:
    if found := work.state.tasks[work.view.resolve(name)]:
        return found
    raise Unknown(name, "task")


def lease_end(work: "Transaction", minutes: float) -> str:
    if not 0 < minutes <= _MAX_LEASE_MINUTES:
        raise Refusal(f"a lease must be above 0 and at most {_MAX_LEASE_MINUTES} minutes.")
    return timestamp_of(work.clock() + timedelta(minutes=minutes))


def has_expired(work: "Transaction", claim: Claim) -> bool:
    end = instant(claim.lease_expires_at)
    return end is not None and end <= work.clock()


def make_claimable(work: "Transaction", actor: str, name: str, force: bool) -> Task:
    """Record the ended leases in a claim's way, and reopen a rejected task. Refuse if something else is in the way."""
    wanted = task(work, name)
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
    wanted = task(work, name)
    if wanted.status == "drafted" and wanted.evidence_id:
        change = {"task_id": wanted.id, "from": "drafted", "to": "ready", "reason": "claimed again after a rejection"}
        work.add(actor, "task.status_changed", "task", wanted.id, change)
    elif wanted.status != "ready":
        raise Refusal(f"{name} is {wanted.status}. Only a ready or rejected task can be claimed.")
    return wanted


def own_claim(work: "Transaction", actor: str, name: str | None, anyones: bool = False) -> Claim:
    """Return the active claim that a name means: the claim's own, its task's, or none for the actor's only one."""
    claims = work.state.claims
    if name is None:
        stored = work.view.select(claims, "status = 'active' AND claimed_by = ?", actor)
        current = (claims[key] for key in {*(claim.id for claim in stored), *claims})
        mine = [claim.id for claim in current if claim and (claim.status, claim.claimed_by) == ("active", actor)]
        if len(mine) != 1:
            raise Refusal(f"{actor} has {len(mine)} active claims. Name the task or claim that you mean.")
        name = mine[0]
    claim = claims[work.view.resolve(name)] or claims[task(work, name).claim_id]
    if not claim or claim.status != "active":
        raise Refusal(f"{name} has no active claim. `anvil-merge show {name}` gives its history.")
    if claim.claimed_by != actor and not anyones:
        raise Refusal(f"{name} is claimed by {claim.claimed_by}, not by {actor}. If that is you, give --actor.")
    if claim.bundle_claim_id:
        raise Refusal(f"{name} is claimed as part of a bundle. Use `anvil bundle`.")
    return claim


def _existing_prd(work: "Transaction", prd_id: str) -> Prd:
    if prd := work.state.prds[prd_id]:
        return prd
    raise Refusal(f"there is no PRD {prd_id}. Create it with `anvil-merge prd parse FILE`.")


def _project_id(work: "Transaction") -> str:
    return min((project.id for project in work.state.projects.all()), default="project")


def write_prd(work: "Transaction", actor: str, prd_id: str, source: str, revise: bool) -> Receipt:
    work.state.dialect.check_writable("prd.parsed")
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
    heading = re.search(r"(?m)^# +(?:Project: *)?(\S(?:.*\S)?)", source)
    if not heading:
        raise Refusal("the PRD has no title. Give it a line such as `# Link checker`.")
    payload: Payload = {"project_id": _project_id(work), "prd_id": prd_id, "title": heading[1], "source_text": source}
    payload |= prd_source.binding(source, heading[1], heading.start(1))
    if not revise:
        if work.state.prds[prd_id]:
            raise Refusal(f"PRD {prd_id} already exists. Change it with `anvil-merge prd revise FILE`.")
        return work.add(actor, "prd.parsed", "prd", prd_id, payload | {"status": "draft", "expected_absent": True})
    prd = _existing_prd(work, prd_id)
    if prd.source_sha256 == payload["source_sha256"]:
        raise Refusal(f"that text is already revision {prd.revision} of PRD {prd_id}.")
    payload |= {"revision": prd.revision + 1, "status": prd.status, "expected_status": prd.status}
    return work.add(actor, "prd.revised", "prd", prd_id, payload, parent=prd.content_event_id)


def promote_prd(work: "Transaction", actor: str, prd_id: str, approve: bool) -> Receipt:
    """The event's parent is the content or review that it judges, which is what binds it to that lineage."""
    work.state.dialect.check_writable("prd.reviewed")
    prd = _existing_prd(work, prd_id)
    action, role, needed = (
        ("prd.approved", "approver", "reviewed") if approve else ("prd.reviewed", "reviewer", "draft")
    )
    if prd.status != needed:
        raise Refusal(f"PRD {prd_id} is {prd.status}. Only a {needed} PRD can be {action[4:]}.")
    payload: Payload = {"project_id": _project_id(work), "prd_id": prd_id, role: actor}
    payload |= {"expected_revision": prd.revision, "expected_status": needed}
    review = work.state.prd_facts[prd.review_event_id]
    if approve and not (review and review.content_event_id == prd.content_event_id):  # retitled since its review
        return work.add(actor, action, "prd", prd_id, payload, parent=prd.content_event_id)
    payload |= {"binding_version": 1, "content_event_id": prd.content_event_id}
    payload |= {"source_sha256": prd.source_sha256, "material_sha256": prd.material_sha256}
    if approve:
        payload["review_event_id"] = prd.review_event_id
    return work.add(actor, action, "prd", prd_id, payload, parent=prd.review_event_id or prd.content_event_id)


def address(
    work: "Transaction", actor: str, action: str, kind: str | None, target: str | None, payload: Payload
) -> tuple[str, str, Payload]:
    """Work out the kind, target and payload of an appended event. No alias may reach the log."""

    def resolved(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: resolved(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [resolved(item, key) for item in value]
        return work.view.resolve(value) if isinstance(value, str) and key in _ID_FIELDS else value

    payload, state = resolved(payload, ""), work.state
    named = target or loose(payload, "id") or loose(payload, "task_id") or loose(payload, "claim_id")
    target = work.view.resolve(named) if named else _project_id(work)
    tables: dict[str, Any] = {
        "task": state.tasks,
        "claim": state.claims,
        "feature": state.features,
        "project": state.projects,
    }
    known = next((name for name, table in tables.items() if table[target]), "")
    if action == "progress.noted":
        noted = {
            "task_id": task(work, named or "(no target)").id,
            "actor": actor,
            "noted_at": timestamp_of(work.clock()),
        }
        payload = noted | payload
    return kind or known or re.split("[._]", action)[0], target, payload
