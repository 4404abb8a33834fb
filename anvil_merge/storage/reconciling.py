"""Reconciling a live log: writing the verdicts and carriers that a merge without the driver left out."""

from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import archives
from anvil_merge.storage.store import LogStore


class Settled(NamedTuple):
    changed: bool
    conflicts: list[Conflict]  # those that were not settled before


def settle(store: LogStore, dry_run: bool = False, wait: float = system.LOCK_WAIT_SECONDS) -> Settled:
    """Put the log in canonical form, with every conflict settled. The caller shows those conflicts to the user."""
    with store.locked(wait), bulk():
        log = store.load_file()
        if log.local:
            return Settled(False, [])
        result = reconcile(log.lines, archives.reader(store.folder), sides_of_union_merges(log.written))
        text, conflicts = join(result.lines), result.conflicts()
        if not dry_run:
            if text != log.data:
                store.replace(log, text)
            store.reporter.mark_shown(conflicts)
    return Settled(text != log.data, conflicts)
