"""The journal: a copy of the pending events, which are acknowledged and not yet committed or published.

It is an ordinary log in git's own folder, which no git command touches. It changes only under the log's lock.
"""

import os
from collections.abc import Iterable

from anvil_merge import system
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join, read


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path

    def read(self) -> bytes:
        """Return the whole lines. To a user who may not read the journal, it is empty."""
        try:
            data = system.contents(self.path)
        except PermissionError:
            return b""
        return data[: data.rfind(b"\n") + 1]

    def events(self) -> list[Event]:
        return read(self.read()).events

    def size(self) -> int:
        return system.size_of(self.path)

    def add(self, events: Iterable[Event]) -> int:
        """Append events and flush them to disk. Return the size from before, for `take_back`."""
        with open(system.make_file(self.path), "ab", buffering=0) as file:
            size = self.size()
            if size and system.read_range(self.path, -1) != b"\n":  # a write that was never acknowledged
                size = file.truncate(len(self.read()))
            system.append(file, join(events))
        return size

    def take_back(self, size: int) -> None:
        os.truncate(self.path, size)

    def rewrite(self, events: Iterable[Event]) -> None:
        if (text := join(events)) != self.read() or not os.path.exists(self.path):
            system.replace(self.path, text)

    def forget(self, events: Iterable[Event]) -> None:
        if gone := {event.id for event in events}:
            self.rewrite([event for event in self.events() if event.id not in gone])
