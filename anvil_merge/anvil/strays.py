"""Stray lines: the local-mode lines that anvil's edit hook writes into a git-mode log."""

from anvil_merge.log.event import Event, clock
from anvil_merge.log.ids import reissue
from anvil_merge.log.modes import unmigrated
from anvil_merge.state.fields import ANVIL_MARK

STRAY_ACTION = "file_changed"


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
