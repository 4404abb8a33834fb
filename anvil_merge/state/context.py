"""What a rule sees while the fold runs, and how it turns an event down."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from anvil_merge.log.event import Event
from anvil_merge.state.fates import Fates
from anvil_merge.state.fields import claim_named, task_named
from anvil_merge.state.model import LOST, Rivals, SetAside, State, Task, is_hash_suffixed
from anvil_merge.state.prd_policy import Policy


class Suppressed(Exception):
    """A precondition fails. The fold undoes what the rule did, and records the reason."""

    def __init__(self, reason: str, kind: str = LOST, rests_on: str = "") -> None:
        super().__init__(reason)
        self.kind = kind
        self.rests_on = rests_on  # a claim whose fate decided this


class NeedsHistory(Exception):
    """A resumed fold cannot be sure of its result without the events before it."""


class Context(NamedTuple):
    """What a merge knows besides the events that it folds."""

    # For each line that only one side held, which side: 0 and 1, or 2 and 3 for a second merge. None outside a merge.
    sides: Mapping[str, int] | None = None
    other_parents: Callable[[], Mapping[str, str | None]] = dict  # of events that were left out as having no effect


ALONE = Context()


class Fold:
    def __init__(
        self,
        state: State,
        events: list[Event],
        resumed: bool,
        context: Context,
        failed_batches: Mapping[str, str],
    ) -> None:
        self.state = state
        self.events = events
        self.resumed = resumed
        self.context = context
        self.fates = Fates(events)
        self.failed_batches = failed_batches
        self.prd_policy = Policy({})
        self.marks: list[int] = []  # the length of the journal before each event, and after the last
        self._descent: dict[str, dict[str | None, bool]] = {}

    @cached_property
    def by_id(self) -> dict[str, Event]:
        return {event.id: event for event in self.events}

    @cached_property
    def _other_parents(self) -> Mapping[str, str | None]:
        return self.context.other_parents()

    def parent_of(self, event_id: str) -> str | None:
        """Return an event's parent, or None where the chain has a gap."""
        if event := self.by_id.get(event_id):
            return event.parent
        if self.resumed:
            raise NeedsHistory
        return self._other_parents.get(event_id)

    def suppress(self, event: Event, reason: str, kind: str = LOST) -> None:
        claim_id = claim_named(event)
        claim = self.state.claims[claim_id]
        task_id = task_named(event) or (claim.task_id if claim else "")
        about = event.action, event.actor, event.timestamp, task_id, claim_id
        self.state.set_aside.put(SetAside(event.id, kind, *about, reason, event.carrier is not None))

    def task(self, event: Event, task_id: str) -> Task:
        """Return the task that an event names, if it is the one that the event's writer meant."""
        task = self.state.tasks[task_id]
        if task is None:
            raise Suppressed(f"task {task_id} does not exist")
        if (rivals := self.state.rivals[task_id]) and event.parent != task.event_id:
            for loser, carrier, title in zip(rivals.event_ids, rivals.carrier_ids, rivals.titles, strict=True):
                unaware = not carrier or self.concurrent(event, carrier)
                another_task = title != task.title or is_hash_suffixed(task_id)
                if unaware and another_task and self.descends(event, loser):
                    raise Suppressed(f"it means the {task_id} that {loser} added, which was set aside")
        return task

    def add_rival(self, loser: Event, task_id: str, title: str) -> None:
        """Remember that a losing event, and the work built on it, meant another task by this id."""
        carrier = loser.carrier.id if loser.carrier else ""
        if carrier and carrier not in (self.context.sides or ()):
            return  # everyone who wrote since has seen it lose
        _, event_ids, carrier_ids, titles = self.state.rivals[task_id] or Rivals(task_id)
        self.state.rivals.put(Rivals(task_id, (*event_ids, loser.id), (*carrier_ids, carrier), (*titles, title)))

    def concurrent(self, event: Event, other_id: str) -> bool:
        """Tell whether a merge is bringing two events together, neither of whose writers saw the other.

        The events alone cannot always show that. So it decides things only in anvil's logs, where carriers record them.
        """
        sides = self.context.sides
        if sides is None or not self.state.dialect.uses_carriers or event.id == other_id:
            return False
        if event.id in sides and other_id in sides:
            return sides[event.id] ^ sides[other_id] == 1
        return other_id in self.by_id and self.by_id[other_id].lamport == event.lamport

    def descends(self, event: Event, ancestor_id: str) -> bool:
        """Tell whether an event's parent chain reaches another event."""
        known = self._descent.setdefault(ancestor_id, {ancestor_id: True, None: False})
        path: dict[str | None, None] = {}
        step = event.parent
        while step is not None and step not in known and step not in path:
            path[step] = None
            step = self.parent_of(step)
        found = known.get(step, False)
        known.update(dict.fromkeys(path, found))
        return found
