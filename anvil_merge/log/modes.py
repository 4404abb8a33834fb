"""Local mode, in which ids are sequence numbers and the order is the file's."""

from anvil_merge.log.event import Event
from anvil_merge.log.ids import is_sequence_id


def is_local(events: list[Event]) -> bool:
    """A log is in local mode if all its ids are sequence numbers. File order is then the order."""
    return bool(events) and all(is_sequence_id(event.id) for event in events)


def in_file_order(events: list[Event], after: Event | None = None) -> list[Event]:
    """Give local-mode events the clock and parents that their order implies. Their lines do not change."""
    chained = []
    for event in events:
        after = event._replace(lamport=after.lamport + 1 if after else 1, parent=after.id if after else None)
        chained.append(after)
    return chained


def unmigrated(events: list[Event]) -> list[Event]:
    return [event for event in events if not event.lamport and is_sequence_id(event.id)]
