"""Derived events, which count in place of one that cannot count as it was written.

A plan loses, and the task that it added survives as a plain `task.created`. An accepted submission has a proof for an
older PRD revision, and counts without the proof. A task comes back under a new id, and its work follows it.

The fold works them out anew each time. anvil cannot, so in its logs each is also a line, with its source as parent.
"""

from collections.abc import Sequence
from datetime import timedelta

from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.log.ids import envelope, issue
from anvil_merge.state.actions import ACTIONS, EFFECTS
from anvil_merge.state.fold import Fold
from anvil_merge.state.id_collisions import MeansCollidingTask
from anvil_merge.state.model import IdCollision, Index
from anvil_merge.state.reasons import Cause, Reason, SetAsideKind, Unmet


def restate(fold: Fold, event: Event, unmet: Unmet) -> Cause:
    """Apply the derived events for an event that failed, all or none. Return why the event itself is set aside."""
    steps, cause = unmet.derived, unmet.cause
    if isinstance(unmet, MeansCollidingTask) and (moved := _moved(fold, event, unmet.collision)):
        steps, cause = [moved], Cause(Reason.MOVED, (unmet.collision.task_id, unmet.collision.new_id))
    if not steps:
        return cause
    mark = len(fold.state.journal)
    try:
        applied = [done for step in steps for done in _apply(fold, step)]
    except Unmet as failure:
        fold.state.undo(mark)
        return failure.cause
    _derive(fold, event, applied)
    return cause._replace(kind=SetAsideKind.RESTATED, blockers=())


def salvage(fold: Fold, event: Event, steps: Sequence[Event]) -> None:
    """Apply those parts of an event that is set aside which still apply."""
    applied = []
    for step in steps:
        mark = len(fold.state.journal)
        try:
            applied += _apply(fold, step)
        except Unmet:
            fold.state.undo(mark)
    _derive(fold, event, applied)


def note_line(fold: Fold, line: Event) -> None:
    """Check off a derived line that the fold called for, or else record it as left over. It has no effect itself."""
    if fold.state.unsettled[line.id]:
        fold.state.unsettled.remove(line.id)
    else:
        fold.state.unsettled.put(Index(line.id))


def _apply(fold: Fold, step: Event, may_restate: bool = True) -> list[Event]:
    """Apply one derived event, and return those that took effect.

    It may need derived events of its own, as when a claim follows its task to an id that is not ready.
    """
    mark = len(fold.state.journal)
    try:
        EFFECTS[step.action](fold, step)
    except Unmet as unmet:
        if not (unmet.derived and may_restate):
            raise
        fold.state.undo(mark)
        return [done for inner in unmet.derived for done in _apply(fold, inner, may_restate=False)]
    return [step]


def _moved(fold: Fold, event: Event, collision: IdCollision) -> Event | None:
    """Return the event with its task's new id, or None if it cannot follow the task.

    Its parent is the task's creation, so that it means that task even if the new id is shared too.
    """
    restated, task = ACTIONS[event.action].restate, fold.state.tasks[collision.new_id]
    if not task or not restated or event.payload.get("invalidation"):
        return None
    old, new = collision.task_id, collision.new_id
    payload = {key: new if (key, value) == ("task_id", old) else value for key, value in event.payload.items()}
    target = new if event.target_id == old else event.target_id
    return event._replace(parent=task.event_id, target_id=target, payload=restated(payload))


def _derive(fold: Fold, source: Event, steps: list[Event]) -> None:
    """Issue derived events as lines, in a log that anvil drives.

    The lines share their source's lamport, and follow it by microseconds, so they sort where it does.
    """
    if not steps or not fold.state.dialect.uses_carriers:
        return
    lines = []
    for number, step in enumerate(steps, 1):
        instant = source.instant + timedelta(microseconds=number)
        fields = envelope(instant, SYSTEM_ACTOR, step.action, step.target_kind, step.target_id, step.payload)
        lines.append(issue(fields, source.id, source.lamport))
        fold.state.unsettled.put(Index(lines[-1].id))
    fold.state.derived.put(Index(source.id, tuple(line.id for line in lines)))
    fold.derived += lines
