"""What every write must pass, whether it comes from a command, the API, MCP or `append`."""

from collections.abc import Callable

from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Actor, device_of
from anvil_merge.log.event import Event
from anvil_merge.state.action import Write, WrittenBy
from anvil_merge.state.actions import ACTIONS, ROLES
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.model import SetAside, State
from anvil_merge.state.reasons import NeedsHistory, Unmet
from anvil_merge.state.replay import resume


def check_appendable(action: str, target_kind: str | None) -> None:
    declared = ACTIONS.get(action)
    if target_kind == "event" or (declared and declared.writer is WrittenBy.NOBODY):
        raise Refusal(f"{action} events of that kind derive from the log, and cannot be appended.")
    if declared and declared.writer is WrittenBy.OWN_COMMAND:
        raise Refusal(f"{action} events cannot be appended. `anvil-merge --help` lists the command that writes them.")


def admit(state: State, event: Event, replay_all: Callable[[], State], alias: Callable[[str], str] = str) -> State:
    """Return the state with a new event folded in, or refuse the event and leave the state as it was.

    The event must count, and so must every event that counted before, unless it is a choice. `replay_all` gives the
    state of the whole log with the event, for when the stored state is not enough.
    """
    _check_permit(Write(state, event, Actor(event.actor, *device_of(event.payload)), alias))
    mark = len(state.journal)
    try:
        after, set_aside = _folded(state, event, replay_all)
        if own := after.set_aside[event.id]:
            raise Refusal(f"{event.action} was not written: {own.reason}.")
        if set_aside and ROLES.get(event.action) is not Role.CHOOSES:
            other = set_aside[0]
            raise Refusal(
                f"{event.action} was not written, as {other.actor}'s {other.action} ({other.id}) would stop counting. "
                f"`anvil-merge log {alias(other.task_id) or other.id}` shows what happened meanwhile."
            )
    except Refusal:
        state.undo(mark)
        raise
    return after


def _check_permit(write: Write) -> None:
    declared = ACTIONS.get(write.event.action)
    try:
        if declared and declared.permit:
            declared.permit(write)
    except Unmet:  # a payload that cannot be read is refused by the fold, with the field's name
        return


def _folded(state: State, event: Event, replay_all: Callable[[], State]) -> tuple[State, list[SetAside]]:
    """Return the new state, and the other events that it newly sets aside."""
    mark = len(state.journal)
    try:
        changed = resume(state, [event]).causes
        return state, [aside for key in changed if key != event.id and (aside := state.set_aside[key])]
    except NeedsHistory:
        state.undo(mark)
    after = replay_all()
    lost = (aside for aside in after.set_aside.all() if aside.is_conflict)
    return after, [aside for aside in lost if aside.id != event.id and not state.set_aside[aside.id]]
