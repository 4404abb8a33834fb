"""Asking whether some logs hold an event, in whatever form."""

from collections.abc import Iterable
from functools import cached_property

from anvil_merge.anvil import carriers
from anvil_merge.log.event import Event, same_content
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import read, salvage
from anvil_merge.state.fields import is_derived


class Inventory:
    """The events in some versions of a project's live log and archives, plain or carried."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        readings = [read(text) for text in texts]
        self.damaged = {damage.line for reading in readings for damage in reading.damage}
        self.damaged.update(reading.torn for reading in readings)
        self.lines = [event for reading in readings for event in reading.events]
        self.lines += [event for line in self.damaged for event in salvage(line)]
        held = [carriers.cargo(line) for line in self.lines if line.action == carriers.ACTION]
        self.events = [*self.lines, *filter(None, held)]
        self.by_id = {event.id: event for event in self.events}

    @cached_property
    def _identities(self) -> set[tuple[object, ...]]:
        return set(map(_identity, self.events))

    @cached_property
    def _spellings(self) -> set[bytes]:
        return {event.line for event in self.events}

    def has_text_of(self, line: Event) -> bool:
        """Tell whether a line, or the one that it carries, is here with the same content."""
        event = carriers.cargo(line) or line
        known = self.by_id.get(event.id)
        return event.line in self._spellings or (known is not None and same_content(known, event))

    def accounts_for(self, line: Event) -> bool:
        """Tell whether an event is here in any form. One with a sequence id may have been given another id."""
        event = carriers.cargo(line) or line
        if is_derived(event):  # the fold adds and removes those
            return True
        return _identity(event) in self._identities if is_sequence_id(event.id) else event.id in self.by_id


def _identity(event: Event) -> tuple[object, ...]:
    """Return what stays the same when an event is given another id."""
    return event.instant, event.actor, event.action
