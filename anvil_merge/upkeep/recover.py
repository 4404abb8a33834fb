"""`recover`: bringing the pending events of removed worktrees into this one."""

from anvil_merge.log.lines import join
from anvil_merge.results import Recovered
from anvil_merge.storage import evidence_buffer, removed_worktrees
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.sync import incoming_events
from anvil_merge.upkeep.discard import as_rows


def recover(store: LogStore, drop: bool) -> Recovered:
    """Bring in the writes that removed worktrees left pending, or else drop them. They get a backup."""
    with store.locked():
        left = removed_worktrees.stranded(store)
        if not (events := [event for one in left for event in one.events]):
            return Recovered(events=[], backup="")
        backup = evidence_buffer.keep(store.folder, join(events), "stranded-{}.jsonl")
        if not drop and isinstance(store, TrackedStore):
            store.adopt(events)
        elif not drop and isinstance(store, SharedStore):
            incoming_events.absorb(store, events)
        for one in left:
            one.journal.rewrite([])
    return Recovered(events=as_rows(events), backup=backup)
