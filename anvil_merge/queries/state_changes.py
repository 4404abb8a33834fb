"""How one state differs from another, in the words that a team would use."""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from anvil_merge.results import Change
from anvil_merge.state.model import Feature, Prd, State, Task
from anvil_merge.state.statuses import ENDED, HELD, TaskStatus

_EDITABLE = ("title", "priority", "files", "dependencies", "feature_id", "labels")


class What(StrEnum):
    """In the order in which a summary gives them."""

    FINISHED = "finished"
    SUBMITTED = "submitted"
    REJECTED = "rejected"
    CLAIMED = "claimed"
    RELEASED = "released"
    CLOSED = "closed"
    REOPENED = "reopened"
    MOVED = "moved"  # any other change of status
    ADDED = "added"
    EDITED = "edited"
    REMOVED = "removed"


def between(before: State, after: State, aliases: Mapping[str, str]) -> list[Change]:
    """List what differs between two states. A task that was added and then finished is listed under both."""
    found = []
    for kind in ("task", "feature", "prd"):
        olds, news = before.tables[f"{kind}s"], after.tables[f"{kind}s"]
        for key in {record.id for record in (*olds.all(), *news.all())}:
            old, new = olds[key], news[key]
            latest = new or old
            if old == new or latest is None:
                continue
            for what, fields in _changes(old, new):
                change = Change(
                    kind=kind,
                    id=key,
                    alias=aliases.get(key, key),
                    title=latest.title,
                    change=what.value,
                    before=getattr(old, "status", ""),
                    after=getattr(new, "status", ""),
                    actor=_actor(what, before, after, key) if kind == "task" else "",
                    fields=fields,
                )
                found.append(change)
    order = list(What)
    return sorted(found, key=lambda one: (order.index(What(one["change"])), len(one["alias"]), one["alias"]))


def _changes(old: Task | Feature | Prd | None, new: Task | Feature | Prd | None) -> Iterator[tuple[What, list[str]]]:
    if new is None:
        yield What.REMOVED, []
        return
    if old is None:
        yield What.ADDED, []
    elif fields := _edited(old, new):
        yield What.EDITED, fields
    if isinstance(new, Task) and (what := _progress(old if isinstance(old, Task) else None, new)):
        yield what, []
    if isinstance(old, Prd) and isinstance(new, Prd) and old.status != new.status:
        yield What.MOVED, []


def _edited(old: Task | Feature | Prd, new: Task | Feature | Prd) -> list[str]:
    fields = [field for field in _EDITABLE if getattr(old, field, None) != getattr(new, field, None)]
    if isinstance(old, Prd) and isinstance(new, Prd) and old.material_sha256 != new.material_sha256:
        fields.append("text")
    if isinstance(old, Task) and isinstance(new, Task) and old.edited_by != new.edited_by and not fields:
        fields.append("details")  # its description or scores, which the state does not hold
    return fields


def _progress(old: Task | None, new: Task) -> What | None:
    status, claim_id, evidence_id = (old.status, old.claim_id, old.evidence_id) if old else ("", "", "")
    if (status, claim_id, evidence_id) == (new.status, new.claim_id, new.evidence_id):
        return None
    if new.status == TaskStatus.DONE:
        return What.FINISHED
    if new.status == TaskStatus.CLOSED:
        return What.CLOSED
    if status in ENDED:
        return What.REOPENED
    if new.status == TaskStatus.NEEDS_REVIEW:
        return What.SUBMITTED
    if new.status in HELD and new.claim_id != claim_id:
        return What.CLAIMED
    if (
        new.status == TaskStatus.DRAFTED
        and new.evidence_id
        and (status == TaskStatus.NEEDS_REVIEW or new.evidence_id != evidence_id)
    ):
        return What.REJECTED
    if new.status == TaskStatus.READY and status in HELD:
        return What.RELEASED
    return What.MOVED if old and status != new.status else None


def _actor(what: What, before: State, after: State, task_id: str) -> str:
    """Return whose claim a change of status is about."""
    if what not in (What.FINISHED, What.SUBMITTED, What.REJECTED, What.CLAIMED, What.RELEASED):
        return ""
    state = before if what is What.RELEASED else after
    task = state.tasks[task_id]
    claim = state.claims[task.claim_id] if task else None
    return claim.claimed_by if claim else ""
