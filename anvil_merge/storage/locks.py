"""A project's locks, and the order in which they are taken."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import IntEnum

from anvil_merge import system


class Lock(IntEnum):
    """Whoever holds one of these takes only later ones, so no two processes can wait for each other."""

    SYNC = 1  # what is published, and the network. A read never waits for it.
    LOG = 2  # one live log, its journal, and anvil's workspace. Take it with `LogStore.locked`.
    CLONE = 3  # what all worktrees share: who may claim, the cache of other branches, and the hooks
    PROJECTION = 4
    ALIASES = 5


class Locks:
    """The locks that one owner holds. Taking one that it holds already does nothing."""

    def __init__(self, folders: Mapping[Lock, str]) -> None:
        self._folders = folders  # a lock with no folder has nobody to keep out
        self._held: set[Lock] = set()

    @contextmanager
    def hold(self, lock: Lock, wait: float = system.LOCK_WAIT_SECONDS) -> Iterator[None]:
        """Take a lock, or raise Busy after so many seconds."""
        if lock in self._held:
            yield
            return
        assert not wait or all(held < lock for held in self._held), f"{lock.name} is taken out of order"
        with ExitStack() as taken:
            if lock in self._folders:
                taken.enter_context(system.locked(self._folders[lock], wait))
            self._held.add(lock)
            taken.callback(self._held.remove, lock)
            yield
