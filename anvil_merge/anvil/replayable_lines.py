"""Writing the fold's outcome as lines that anvil can replay to the same state.

An event that is set aside goes into a carrier, and one that counts again comes out of it. Derived events become
lines. All of this follows from the fold, so every clone that holds the same events writes the same lines.
"""

from anvil_merge.anvil.dialect import ALWAYS_CARRIED
from anvil_merge.log import carriers
from anvil_merge.log.event import AUDIT_NOTE, SYSTEM_ACTOR, VERDICT, Event, is_derived
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import in_clock_order
from anvil_merge.state import id_collisions
from anvil_merge.state.fields import ID_NOTE_STRATEGY, IdNote, id_note, task_named
from anvil_merge.state.fold import Fold
from anvil_merge.state.reasons import CARRIED


def render(lines: list[Event], fold: Fold) -> list[Event]:
    """Return the lines that a fold calls for, given those that it has read."""
    state = fold.state
    wrong = {line.id for line in state.unsettled.all()}
    to_carry = {aside.id for aside in state.set_aside.all() if aside.kind in CARRIED}
    rendered = {line.id: line for line in fold.derived}
    for line in lines:
        if line.id in to_carry or line.action in ALWAYS_CARRIED:
            line = carrier_for(line)
        elif line.target_id in wrong and (cargo := carriers.cargo(line)):
            line = cargo._replace(carrier=None)
        elif line.id in wrong and is_derived(line):
            continue
        rendered[line.id] = line
    if rendered.keys() != {line.id for line in lines}:
        return in_clock_order(rendered.values())
    return [*lines, *_id_notes(fold, lines[-1])] if lines else lines


def carrier_for(event: Event) -> Event:
    return carriers.carry(event, task_named(event), "a verdict" if event.action == VERDICT else carriers.SET_ASIDE)


def _id_notes(fold: Fold, last: Event) -> list[Event]:
    """Return the notes to append, each of which says which task has an id that two used.

    anvil hangs its next event under the last line. From there, a shared id must mean the task that has it.
    """
    state = fold.state
    if not state.collisions_by_task.all():
        return []
    noted = {found.task_id for event in fold.events if (found := id_note(event))}
    noteworthy = (one for one in state.id_collisions.all() if not (one.old_carrier_id or one.deleted_by))
    lost_here = (one for one in noteworthy if one.event_id in fold.by_id)
    notes, start = [], last.id
    for task_id in sorted(noted | {collision.task_id for collision in lost_here}):
        seen = id_collisions.creation_seen(fold, start, task_id)
        if task_id not in noted or any(
            one.event_id == seen and not one.deleted_by for one in id_collisions.of(state, task_id)
        ):
            owner = state.tasks[task_id]
            prd = state.prds[owner.prd_id] if owner else None
            note = IdNote(task_id, owner.event_id if owner else "", prd.content_event_id if prd else "")
            last = _id_note_line(note, last)
            notes.append(last)
    return notes


def _id_note_line(note: IdNote, last: Event) -> Event:
    """Return a line to follow the last, so that the parent chain of all that anvil writes next leads to it."""
    payload = {
        "provider_id": SYSTEM_ACTOR,
        "task_id": note.task_id,
        "external_id": note.creation_id,
        "strategy": ID_NOTE_STRATEGY,
        "resolution": ID_NOTE_STRATEGY,
        "audit_note": note.content_id,
    }
    return issue(
        envelope(last.instant, SYSTEM_ACTOR, AUDIT_NOTE, "task", note.task_id, payload), last.id, last.lamport + 1
    )
