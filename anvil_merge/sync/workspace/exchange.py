"""The two calls that a sync makes: `send` before it merges, and `receive` after.

Call them with no log locked. Only the write in `receive` takes anvil's lock, which anvil waits five seconds for.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.log.event import ANVIL_MARK, Event
from anvil_merge.log.lines import read
from anvil_merge.storage.layout import Folder

Absorb = Callable[[list[Event]], None]  # adds events to the shared log, durably, and settles it

_HEAD_BYTES = 1 << 16  # anvil's mark is the second line that it writes


class Report(NamedTuple):
    sent: int = 0
    received: int = 0
    rewritten: bool = False
    notes: tuple[str, ...] = ()


def send(folder: Folder, start: str, absorb: Absorb, wait: float = system.LOCK_WAIT_SECONDS) -> Report:
    """Add anvil's new lines to the shared log. `start` is any path in the clone."""
    return _exchange(folder, start, absorb, wait, both_ways=False)


def receive(folder: Folder, start: str, absorb: Absorb, wait: float = system.LOCK_WAIT_SECONDS) -> Report:
    """Send what anvil wrote meanwhile, then bring its workspace up to date. A missing workspace is made."""
    return _exchange(folder, start, absorb, wait, both_ways=True)


def is_anvils(folder: Folder) -> bool:
    with open(folder.log, "rb") as file:
        head = file.read(_HEAD_BYTES)
    suspects = [line for line in head.split(b"\n") if ANVIL_MARK.encode() in line]  # a title may have those words
    return any(event.action == ANVIL_MARK for event in read(b"\n".join(suspects)).events)


def _exchange(folder: Folder, start: str, absorb: Absorb, wait: float, both_ways: bool) -> Report:
    workspace = workspaces.find(start)
    if not (is_anvils(folder) if os.path.getsize(folder.log) else workspace.exists):
        return Report()
    from anvil_merge.sync.workspace.id_map import DIRECTORY
    from anvil_merge.sync.workspace.peer import Crossing  # a project without anvil does not pay for these imports

    with system.locked(folder.private(DIRECTORY), wait):
        crossing = Crossing(folder, workspace, start, absorb, wait)
        crossing.send()
        if both_ways:
            crossing.receive()
    return Report(crossing.sent, crossing.received, crossing.rewritten, tuple(dict.fromkeys(crossing.notes)))
