"""Actions about the log itself. The fold reads verdicts and choices before it starts, as they decide earlier events."""

from anvil_merge.log.event import Event
from anvil_merge.state.action import Action, BesideAnvil, Field, Reach, Schema, Writer, naming
from anvil_merge.state.context import Fold
from anvil_merge.state.fates import Role
from anvil_merge.state.fields import ANVIL_MARK, CHOICE, OVERRULING, SNAPSHOT, VERDICT, text
from anvil_merge.state.model import Index


def choice_made(fold: Fold, event: Event) -> None:
    fold.state.choices.put(Index(text(event.payload, "event_id"), (event.actor,)))


ACTIONS = (
    Action(
        VERDICT,
        writer=Writer.NOBODY,
        beside_anvil=BesideAnvil.CARRIED,
        touches=naming("claim_id", "task_id", "superseded_by"),
        role=Role.VERDICT,
    ),
    Action(
        OVERRULING, writer=Writer.NOBODY, beside_anvil=BesideAnvil.CARRIED, reach=Reach.EVERYTHING, role=Role.OVERRULES
    ),
    Action(
        CHOICE,
        choice_made,
        payload=Schema(
            required={"event_id": Field.NAME},
            optional={"task_id": Field.NAME, "old_task_id": Field.NAME, "new_task_id": Field.NAME},
        ),
        writer=Writer.OWN_COMMAND,
        beside_anvil=BesideAnvil.CARRIED,
        reach=Reach.EVERYTHING,
        role=Role.CHOOSES,
    ),
    Action(SNAPSHOT, writer=Writer.NOBODY, reach=Reach.EVERYTHING),
    Action(ANVIL_MARK, writer=Writer.NOBODY, reach=Reach.SETTING),
)
