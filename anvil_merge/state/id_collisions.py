"""Two tasks with one id.

Two branches each add a T003. One is the id's **owner**. The other is the **colliding task**: it is set aside with its
work, or counts under a new id. Work must never be credited to the wrong one, so each event that names T003 has a
meaning, which its parent chain gives. The chain leads to the creation that its writer saw, or to a note that a merge
left.
"""

from anvil_merge.log.event import Event
from anvil_merge.log.ids import digest
from anvil_merge.state.fields import BATCH, content_operation, id_note
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import IdCollision, Index, State, Task, is_hash_suffixed, key_of
from anvil_merge.state.reasons import Reason, Unmet

_CONTENT = ("prd.parsed", "prd.revised")


class MeansCollidingTask(Unmet):
    """An event means a colliding task, and not the one that has the id."""

    def __init__(self, state: State, collision: IdCollision) -> None:
        creation, owner = state.set_aside[collision.event_id], state.tasks[collision.task_id]
        blockers = (creation and creation.blockers) or [owner.event_id if owner else ""]
        super().__init__(Reason.OTHER_TASK, collision.task_id, collision.event_id, blockers=blockers)
        self.collision = collision


def of(state: State, task_id: str) -> list[IdCollision]:
    index = state.collisions_by_task[task_id]
    return [collision for key in (index.members if index else ()) if (collision := state.id_collisions[key])]


def add(fold: Fold, collision: IdCollision) -> None:
    state = fold.state
    others = state.collisions_by_task[collision.task_id] or Index(collision.task_id)
    state.id_collisions.put(collision)
    state.collisions_by_task.put(others._replace(members=(*others.members, collision.id)))
    fold.meanings.pop(collision.task_id, None)


def derived_id(collision: IdCollision) -> str:
    """Return an id that every clone works out alike, and that no plan will use: T003.48210937, which anvil takes."""
    hashed = digest("namesake", collision.id)
    if is_hash_suffixed(collision.task_id):
        return f"T-{hashed[:12]}"
    return f"{collision.task_id}.{10**7 + int(hashed, 16) % (9 * 10**7)}"


def task(fold: Fold, event: Event, task_id: str) -> Task:
    """Return the task that an event names, if it is the one that the event's writer meant."""
    state = fold.state
    if state.collisions_by_task[task_id] and (collision := _meant_by(fold, event, task_id)):
        if collision.deleted_by:
            raise Unmet(Reason.DELETED_TASK, task_id, collision.deleted_by, blockers=[collision.deleted_by])
        raise MeansCollidingTask(state, collision)
    if found := state.tasks[task_id]:
        return found
    removal = state.removed[key_of("task", task_id)]
    raise Unmet(Reason.NO_TASK, task_id, blockers=removal.members if removal else ())


def _meant_by(fold: Fold, event: Event, task_id: str) -> IdCollision | None:
    candidates = [collision for collision in of(fold.state, task_id) if _may_mean(fold, event, collision)]
    if not candidates:
        return None
    creation = creation_seen(fold, event.parent, task_id)
    return next((collision for collision in candidates if collision.event_id == creation), None)


def _may_mean(fold: Fold, event: Event, collision: IdCollision) -> bool:
    """Tell whether an event's writer could have meant a colliding task.

    No note follows a deletion or a merge of format 1. In anvil's logs, whoever saw one means the other task.
    """
    parting = collision.deleted_by or collision.old_carrier_id
    return not parting or not fold.state.dialect.uses_carriers or fold.concurrent(event, parting)


def creation_seen(fold: Fold, start: str | None, task_id: str) -> str:
    """Return the event that added the task which had this id for whoever wrote after `start`, or ""."""
    known = fold.meanings.get(task_id)
    if known is None:
        known = fold.meanings[task_id] = _landmarks(fold, task_id)
    owner = fold.state.tasks[task_id]
    path, found = [], ""
    for step in fold.chain(start):
        step = fold.by_id[step].id if step in fold.by_id else step  # a carrier stands for its event
        found = owner.event_id if owner and step == owner.event_id else known.get(step, "")
        if found or step in known:
            break
        path.append(step)
    known.update(dict.fromkeys(path, found))
    return found


def _landmarks(fold: Fold, task_id: str) -> dict[str, str]:
    """Return the events that show what an id means, each with the creation that it stands for.

    anvil hangs a PRD event under the PRD's content, so a chain through one skips all that came between. The revision
    that a colliding task's plan was made for therefore stands for that plan. And a PRD event that follows a note, and
    builds on the revision that counted then, stands for the note.
    """
    landmarks, owner = {}, fold.state.tasks[task_id]
    for collision in of(fold.state, task_id):
        landmarks[collision.event_id] = collision.event_id
        if collision.deleted_by:
            landmarks[collision.deleted_by] = collision.deleted_by
        revision = _revision_planned(fold, collision.event_id)
        if revision and not (owner and revision in fold.chain(owner.event_id)):
            landmarks.setdefault(revision, collision.event_id)
    noted, content_id = "", ""
    for event in fold.events:
        if (note := id_note(event)) and note.task_id == task_id:
            noted = landmarks[event.id] = note.creation_id or event.id
            content_id = note.content_id
        elif content_id and event.id in fold.prd_policy.facts and content_id in fold.chain(event.parent):
            landmarks.setdefault(event.id, noted)
    return landmarks


def _revision_planned(fold: Fold, creation_id: str) -> str:
    creation = fold.by_id.get(creation_id)
    if creation is None or creation.action != BATCH:
        return ""
    for step in fold.chain(creation_id):
        event = fold.by_id.get(step)
        if event and (event.action in _CONTENT or (event.action == BATCH and content_operation(event.payload))):
            return step
    return ""
