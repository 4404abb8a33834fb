"""Local mode, in which ids are sequence numbers and the order is the file's."""

from anvil_merge.log.event import ANVIL_MARK, Event, clock
from anvil_merge.log.ids import is_sequence_id, reissue

STRAY_ACTION = "file_changed"  # anvil's edit hook writes it in local mode, even into a git-mode log


def is_local(events: list[Event]) -> bool:
    """Tell whether a log is in local mode: all its ids are sequence numbers."""
    return bool(events) and all(is_sequence_id(event.id) for event in events)


def in_file_order(events: list[Event], after: Event | None = None) -> list[Event]:
    """Give local-mode events the clock and parents that their order implies. Their lines do not change."""
    chained = []
    for event in events:
        after = event._replace(lamport=after.lamport + 1 if after else 1, parent=after.id if after else None)
        chained.append(after)
    return chained


def unmigrated(events: list[Event]) -> list[Event]:
    """Return the events that have a sequence id and no lamport."""
    return [event for event in events if not event.lamport and is_sequence_id(event.id)]


def adopt_strays(events: list[Event]) -> list[Event]:
    """Re-issue each stray line of a git-mode log with a hash id.

    Its parent is the event that opened the project, and not its neighbour in the file: merges give clones different
    neighbours, and every clone must write the same line.
    """
    strays = {event.line for event in unmigrated(events) if event.action == STRAY_ACTION}
    chained = [event for event in events if event.lamport] if strays else []
    if not chained:
        return events
    root = min(chained, key=lambda event: (event.action != ANVIL_MARK, clock(event)))
    return [reissue(event, root.id, root.lamport + 1) if event.line in strays else event for event in events]
