"""The pending writes of worktrees that are gone. `git worktree remove` deletes a link to the journal, and no more."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log.event import Event
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.pending_lookup import GitLookup
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore

_CHECKED = "stranded.jsonl"  # what is left of the journal once git has been asked which events a commit holds


class Stranded(NamedTuple):
    worktree: str  # its name
    events: list[Event]  # that neither a commit nor the live log holds
    journal: Journal

    def __str__(self) -> str:
        first, more = self.events[0], len(self.events) - 1
        what = f"{first.actor}'s {first.action} {first.target_id}{f' and {more:,} more' * bool(more)}"
        return f"the worktree {self.worktree} was removed with writes that no commit holds: {what}"


def stranded(store: LogStore) -> list[Stranded]:
    """List the writes that removed worktrees left behind."""
    if not isinstance(store, TrackedStore | SharedStore):
        return []
    found = []
    for home in _unlinked_homes(store):
        journal, checked = (Journal(os.path.join(home, name)) for name in ("journal.jsonl", _CHECKED))
        if events := journal.events():
            events = GitLookup(store.folder, store.worktree, store.database).on_no_branch(events)
            with suppress(OSError):  # a reader who may not write asks git every time
                checked.rewrite(events)
                system.remove(journal.path)
        if events := events or checked.events():
            events = store.read().missing(events)
        if events:
            found.append(Stranded(os.path.basename(home).rpartition("-")[0], events, checked))
        elif not checked.size():
            with suppress(OSError):
                for path in (journal.path, checked.path):
                    system.remove(path)
                os.rmdir(home)
    return found


def warn(store: LogStore) -> None:
    advice = "`anvil-merge recover` brings them into this worktree, and `anvil-merge recover --discard` drops them"
    store.reporter.say(*(f"{left}. {advice}." for left in stranded(store)))


def _unlinked_homes(store: TrackedStore | SharedStore) -> Iterator[str]:
    """Yield each journal's folder that no worktree links to. A link is made before its folder, so list links last."""
    parent = os.path.realpath(os.path.join(store.folder.data, "pending", "worktrees"))
    if os.access(parent, os.R_OK) and (names := sorted(os.listdir(parent))):
        links = (os.path.join(store.folder.data_in(git_dir), "pending") for git_dir in store.worktree.git_dirs())
        in_use = set(map(os.path.realpath, links))
        yield from (home for name in names if (home := os.path.join(parent, name)) not in in_use)
