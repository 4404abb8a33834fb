"""One pass of the fold: the state so far, and all else that an action's effect may ask."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event
from anvil_merge.state.claim_lookahead import Lookahead, outcome_of, reviews_of
from anvil_merge.state.fields import claim_named, task_named
from anvil_merge.state.model import Claim, Index, SetAside, State
from anvil_merge.state.prd_precedence import PrdPolicy
from anvil_merge.state.precedence import Precedence, Work
from anvil_merge.state.reasons import Cause, NeedsHistory, wording


class Context(NamedTuple):
    """What a merge knows besides the events that it folds."""

    # For each line that only one side had, which side: 0 and 1, or 2 and 3 for a second merge. None outside a merge.
    sides: Mapping[str, int] | None = None
    other_parents: Callable[[], Mapping[str, str | None]] = dict  # of events that were left out as having no effect


ALONE = Context()


class Rulings:
    """What earlier passes of the fold have decided. See `overruling.py`."""

    def __init__(self) -> None:
        self.overruled: dict[str, Cause] = {}  # events that give way to protected work
        self.failed: dict[str, Cause] = {}  # events that a pass looked ahead to, and that then did not count
        self.displaced: set[str] = set()  # creations of tasks that must leave their id to another, by collision id
        self.displaced_by_work: set[str] = set()  # those of them that leave it to protected work, and not to a plan
        self.new_ids: dict[str, str] = {}  # creations of tasks that count under this id, by collision id

    def gives(self, task_id: str) -> bool:
        """Tell whether a task that came back has this id. No other task may take it."""
        return task_id in self.new_ids.values()

    def __len__(self) -> int:
        return len(self.overruled) + len(self.displaced) + len(self.new_ids)


class Fold:
    """One pass over ordered events. Each action's effect gets it, and changes its `state`."""

    def __init__(
        self,
        state: State,
        events: list[Event],
        resumed: bool,
        context: Context,
        lookahead: Lookahead,
        precedence: Precedence,
        rulings: Rulings,
    ) -> None:
        self.state = state
        self.events = events
        self.resumed = resumed
        self.context = context
        self.lookahead = lookahead
        self.precedence = precedence
        self.rulings = rulings
        self.excluded: dict[str, Cause] = {}  # the events that are set aside before their preconditions are asked
        self.prd_policy = PrdPolicy({})
        self.marks: list[int] = []  # the length of the journal before each event, and after the last
        self.causes: dict[str, Cause] = {}  # of each event that this pass has set aside
        self.relied_on: set[str] = set()  # the events that an outcome assumed to count
        self.rests_on: list[str] = []  # the `contested` keys of the event that is being applied
        self.derived: list[Event] = []  # the lines that replace events which anvil cannot replay as written
        self.meanings: dict[str, dict[str, str]] = {}  # what `id_collisions.py` has worked out, by task id

    @cached_property
    def by_id(self) -> dict[str, Event]:
        """Return the events by id. A later event may name one by its carrier's id."""
        by_id = {event.carrier.id: event for event in self.events if event.carrier}
        by_id.update((event.id, event) for event in self.events)
        return by_id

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

    def chain(self, event_id: str | None) -> Iterator[str]:
        """Yield an event's id, then its parent's, and so on."""
        seen = set()
        while event_id is not None and event_id not in seen:
            seen.add(event_id)
            yield event_id
            event_id = self.parent_of(event_id)

    def descends(self, event: Event, ancestor_id: str) -> bool:
        return ancestor_id in self.chain(event.parent)

    def concurrent(self, event: Event, other_id: str) -> bool:
        """Tell whether an event's writer may not have seen another event. It matters only where anvil's digests bind.

        The log does not show that, but a merge knows its sides. The carrier that it puts on either event keeps the
        doubt alive.
        """
        sides = self.context.sides
        if not self.state.dialect.uses_carriers or event.id == other_id:
            return False
        other = self.by_id.get(other_id)
        if event.carrier or (other and other.carrier and other.id not in self.causes):
            return True
        if sides is None:
            return False
        if event.id in sides and other_id in sides:
            return sides[event.id] ^ sides[other_id] == 1
        return other is not None and other.lamport == event.lamport

    def protected(self, event_id: str) -> Work | None:
        """Return the chosen or accepted work that an event is part of."""
        work = None if self.state.dialect.local else self.precedence.work_of(event_id)
        if work:
            self.rests_on += [reviews_of(work.task_id), outcome_of(work.claim_id)]
        return work

    def is_given_up(self, claim: Claim, now: Event) -> bool:
        self.rests_on.append(outcome_of(claim.id))
        return self.lookahead.is_given_up(claim, now, self._ahead(claim, now))

    def delivers(self, claim: Claim, now: Event) -> list[Event]:
        """Return the submissions under a claim that are still to come."""
        submissions = self.lookahead.submissions(self._ahead(claim, now))
        if submissions:
            self.rests_on.append(outcome_of(claim.id))
        return submissions

    def _ahead(self, claim: Claim, now: Event) -> list[Event]:
        ahead = self.lookahead.ahead(claim.id, now, self.excluded)
        self.relied_on.update(event.id for event in self.lookahead.submissions(ahead))
        return ahead

    def set_aside(self, event: Event, cause: Cause) -> None:
        claim_id, device, code = claim_named(event), device_of(event.payload), cause.reason.code
        claim = self.state.claims[claim_id]
        record = SetAside(
            id=event.id,
            kind=cause.kind,
            action=event.action,
            actor=event.actor,
            timestamp=event.timestamp,
            task_id=task_named(event) or (claim.task_id if claim else ""),
            claim_id=claim_id,
            reason=wording(code, cause.details),
            carried=event.carrier is not None,
            code=code,
            details=cause.details,
            blockers=cause.blockers,
            device=device.id,
            device_label=device.label,
        )
        self.state.set_aside.put(record)
        self.causes[event.id] = cause

    def set_claim_aside(self, claim: Claim, cause: Cause) -> None:
        """Set aside a claim that has counted so far."""
        made = self.by_id.get(claim.event_id)
        if made is None:
            raise NeedsHistory
        self.relied_on.add(made.id)
        self.set_aside(made, cause)

    def note_contested(self) -> None:
        for key in self.rests_on:
            if not self.state.contested[key]:
                self.state.contested.put(Index(key))
        self.rests_on = []
