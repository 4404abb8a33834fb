"""Reconciling a live log: writing the verdicts and carriers that a merge without the driver left out."""

from contextlib import closing, suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.reconcile import UNKNOWN_SIDES, reconcile, reconcile_after, sides_of_union_merges
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.storage import anvil_plan_repairs, archives, projection_builder
from anvil_merge.storage.projection import Projection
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
        is_repaired = log.is_anvils and (
            bool(store.query(anvil_plan_repairs.due)) if dry_run else anvil_plan_repairs.write(store)
        )
    return Settled(text != log.data or is_repaired, conflicts)


def settle_after_write(store: LogStore) -> None:
    """Do as `settle` does. If the projection has followed the last write, fold only the end of the log."""
    with store.locked(), bulk():
        if view := store.view_if_current():
            with suppress(NeedsHistory):
                return _settle_end(store, view)
        settle(store)


def _settle_end(store: LogStore, view: Projection) -> None:
    with closing(view):
        data = store.file.read()
        if view.state.dialect.uses_carriers or not shared_prefix.check(data, len(data)).size:
            raise NeedsHistory
        for _, state, events in projection_builder.rewound(view.db, view.meta):
            with suppress(NeedsHistory):
                if data.endswith(old_end := join(events)):
                    result = reconcile_after(state, events, UNKNOWN_SIDES)
                    new_end, conflicts = join(result.lines), result.conflicts()
                    break
        else:
            raise NeedsHistory
    if new_end != old_end:
        store.replace(Log(data), data.removesuffix(old_end) + new_end)
    store.reporter.mark_shown(conflicts)
