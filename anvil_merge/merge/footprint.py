"""Proof, without a replay, that two branches did not touch each other's work.

Any doubt answers "no", which costs a replay and nothing else.
"""

from collections.abc import Iterable

from anvil_merge.anvil import carriers
from anvil_merge.log.event import Event
from anvil_merge.state import snapshots
from anvil_merge.state.fates import ENDINGS
from anvil_merge.state.fields import ANVIL_MARK, VERDICT, Malformed, loose, names, tasks_defined
from anvil_merge.state.fold import RULES
from anvil_merge.state.model import HELD

# The actions that reach no further than the tasks, claims, files and conflict groups that they name.
_CONFINED = {
    *ENDINGS,
    *("claim.created", "claim.renewed", "evidence.submitted", "task.applied"),
    *("feature.created", "task.created", "task.scored", "task.status_changed"),
}
EFFECTIVE = {*RULES, ANVIL_MARK, VERDICT, carriers.ACTION, snapshots.ACTION}
_NAMING_FIELDS = ("id", "task_id", "claim_id", "parent_task_id", "evidence_id")


def independent(ours: list[Event], theirs: list[Event], grouped: Iterable[Event]) -> bool:
    """`grouped` yields the shared events that may put a task in a conflict group."""
    ours, theirs = ([event for event in side if event.action in EFFECTIVE] for side in (ours, theirs))
    if any(event.action not in _CONFINED or event.payload.get("invalidation") for event in ours + theirs):
        return False
    if _frees_unnamed_task(ours, theirs) or _frees_unnamed_task(theirs, ours):
        return False
    try:
        mine, yours = _footprint(ours), _footprint(theirs)
        if all(any(event.action in ("claim.created", "task.created") for event in side) for side in (ours, theirs)):
            for event in grouped:
                if event.action == snapshots.ACTION:
                    return False
                for task in tasks_defined(event):
                    for footprint in (mine, yours):
                        if loose(task, "id") in footprint:
                            footprint.update(names(task, "conflict_groups"))
    except Malformed:
        return False
    return mine.isdisjoint(yours)


def _footprint(events: list[Event]) -> set[str]:
    found: set[str] = set()
    for event in events:
        payload = event.payload
        found.update(names(payload, "expected_files"), names(payload, "conflict_groups"))
        found.update([event.target_id], (loose(payload, field) for field in _NAMING_FIELDS))
    return found - {""}


def _frees_unnamed_task(one: list[Event], other: list[Event]) -> bool:
    """A release names only its claim, so it may be about any task that the other side moves while claimed."""
    return any(event.action in ENDINGS for event in one) and any(
        value in HELD for event in other if event.action == "task.status_changed" for value in event.payload.values()
    )
