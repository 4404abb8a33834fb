"""Proof, without a replay, that two branches did not touch each other's work.

Each action declares what it touches. Any doubt answers "no", which costs a replay and nothing else.
"""

from collections.abc import Iterable, Iterator

from anvil_merge.log import carriers
from anvil_merge.log.event import SNAPSHOT, SYSTEM_ACTOR, Event
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.shared_prefix import Buffer
from anvil_merge.merge.three_way import Merged
from anvil_merge.state.actions import ACTIONS, EFFECTIVE, ROLES
from anvil_merge.state.claim_lookahead import ENDINGS, Role
from anvil_merge.state.fields import loose, names, tasks_defined
from anvil_merge.state.reasons import Malformed
from anvil_merge.state.statuses import HELD


def independent(ours: list[Event], theirs: list[Event], grouped: Iterable[Event]) -> bool:
    """Tell whether no event of one side can affect one of the other.

    `grouped` yields the shared events that may put a task in a conflict group.
    """
    ours, theirs = ([event for event in side if event.action in EFFECTIVE] for side in (ours, theirs))
    if any(event.actor == SYSTEM_ACTOR for event in ours + theirs):  # an earlier merge's work, which may not hold now
        return False
    mine, yours = touched_by(ours), touched_by(theirs)
    if mine is None or yours is None or not mine.isdisjoint(yours):
        return False
    if _frees_unnamed_task(ours, theirs) or _frees_unnamed_task(theirs, ours):
        return False
    if not all(map(_may_take_a_group, (ours, theirs))):
        return True
    try:
        for event in grouped:
            if event.action == SNAPSHOT:
                return False
            for task in tasks_defined(event):
                for footprint in (mine, yours):
                    if loose(task, "id") in footprint:
                        footprint.update(names(task, "conflict_groups"))
    except Malformed:
        return False
    return mine.isdisjoint(yours)


def grouping_events(ours: Buffer, merged: Merged) -> Iterator[Event]:
    """Yield the events that may put a task in a conflict group."""
    needles = [b"_groups", b"\\u005", b"\\u006", b"\\u007"]  # JSON may spell any letter of a key as an escape
    effective = (line for line in merged.lines if line.action in EFFECTIVE)
    yield from (carriers.unwrapped(line) for line in effective)
    found = shared_prefix.lines_with(ours, merged.shared, EFFECTIVE, needles, but_not=[b'_groups":[]'])
    yield from (carriers.unwrapped(line) for _, line in found)


def touched_by(events: Iterable[Event]) -> set[str] | None:
    """Return the tasks, claims, files and groups that some effective events name, or None if they may reach further."""
    found: set[str] = set()
    try:
        for event in events:
            action = ACTIONS.get(event.action)
            touched = action.touches(event) if action else None
            if touched is None:
                return None
            found.update(touched)
    except Malformed:
        return None
    return found - {""}


def _may_take_a_group(side: list[Event]) -> bool:
    """Tell whether a side may take a conflict group.

    A claim takes its task's groups. So may a renewal, a late submission, or a definition that names a group.
    """
    roles = (Role.CLAIMS, Role.SUBMITS, Role.RENEWS)
    return any(ROLES.get(event.action) in roles or event.payload.get("conflict_groups") for event in side)


def _frees_unnamed_task(one: list[Event], other: list[Event]) -> bool:
    """Tell whether one side's release may bear on the other side's tasks.

    A release names only its claim, so it may be about any task that the other side moves while claimed.
    """
    return any(ROLES.get(event.action) in ENDINGS for event in one) and any(
        value in HELD for event in other if event.action == "task.status_changed" for value in event.payload.values()
    )
