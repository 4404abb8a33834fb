"""`reconcile`: refilling the archives, and settling a merge that no driver saw."""

from typing import NamedTuple

from anvil_merge.log.lines import in_clock_order, join
from anvil_merge.log.log import Log
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import archives, reconcile_log
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep.lost_events import once_archived, todays_archive


class ReconcileReport(NamedTuple):
    changed: bool
    conflicts: list[Conflict]  # those that were not settled before
    restored: int  # how many archived events came back from git's history


def reconcile(store: LogStore, dry_run: bool = False) -> ReconcileReport:
    """Refill the archives, and settle the log."""
    restored = _refill_archives(store, dry_run)
    changed, conflicts = (True, []) if restored and dry_run else reconcile_log.settle(store, dry_run)
    return ReconcileReport(changed or restored > 0, conflicts, restored)


def _refill_archives(store: LogStore, dry_run: bool) -> int:
    """Put back in today's archive what a merge, or `git clean`, took from the archives. Return how many events."""
    folder = store.folder
    with store.locked():
        log = store.load_file()
        lines = log.lines
        covered = snapshots.covered(snapshots.find(lines)) - {line.id for line in lines}
        found = once_archived(store, covered - archives.events(folder).keys()) if covered else []
        if found and not dry_run:
            path = todays_archive(folder)
            held = Log.load_file(path).lines
            store.replace(log, log.data, {path: join(in_clock_order(held + found))})
    return len(found)
