"""Actions about the log itself. The fold reads verdicts and choices before it starts, as they decide earlier events."""

from anvil_merge.log.event import ANVIL_MARK, OVERRULING, SNAPSHOT, VERDICT, Event
from anvil_merge.state import id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Field, Reach, Schema, WrittenBy, naming
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import CHOICE, loose, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import IdCollision, Index, key_of


def choice_made(fold: Fold, event: Event) -> None:
    fold.state.choices.put(Index(text(event.payload, "event_id"), (event.actor,)))
    if chosen_id := loose(event.payload, "new_task_id"):
        _follow_the_task(fold, event, chosen_id)


def _follow_the_task(fold: Fold, choice: Event, chosen_id: str) -> None:
    """Send the work under a second choice's id to the id that the task already has.

    Two people keep one task, as T011 and as T012. The first id stands, and the work on T012 moves to it.
    """
    creation_id, old_id = text(choice.payload, "event_id"), text(choice.payload, "old_task_id")
    collision = fold.state.id_collisions[key_of(creation_id, old_id)]
    task = fold.state.tasks[collision.new_id if collision else old_id]
    if task and task.event_id == creation_id and task.id != chosen_id:
        id_collisions.add(
            fold, IdCollision(key_of(choice.id, chosen_id), chosen_id, choice.id, task.title, new_id=task.id)
        )


ACTIONS = (
    Action(
        VERDICT,
        writer=WrittenBy.NOBODY,
        beside_anvil=BesideAnvil.CARRIED,
        touches=naming("claim_id", "task_id", "superseded_by"),
        role=Role.VERDICT,
    ),
    Action(
        OVERRULING,
        writer=WrittenBy.NOBODY,
        beside_anvil=BesideAnvil.CARRIED,
        reach=Reach.EVERYTHING,
        role=Role.OVERRULES,
    ),
    Action(
        CHOICE,
        choice_made,
        payload=Schema(
            required={"event_id": Field.NAME},
            optional={"task_id": Field.NAME, "old_task_id": Field.NAME, "new_task_id": Field.NAME},
        ),
        writer=WrittenBy.OWN_COMMAND,
        beside_anvil=BesideAnvil.CARRIED,
        reach=Reach.EVERYTHING,
        role=Role.CHOOSES,
    ),
    Action(SNAPSHOT, writer=WrittenBy.NOBODY, beside_anvil=BesideAnvil.UNKNOWN, reach=Reach.EVERYTHING),
    Action(ANVIL_MARK, writer=WrittenBy.NOBODY, reach=Reach.SETTING),
)
