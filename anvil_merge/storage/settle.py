"""Reconciling a project's working log."""

from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import archives, logfile
from anvil_merge.storage.layout import Folder


class Settled(NamedTuple):
    changed: bool
    conflicts: list[Conflict]  # those that were not settled before


def settle(folder: Folder, dry_run: bool = False, wait: float = system.LOCK_WAIT_SECONDS) -> Settled:
    with logfile.locked(folder, wait) as live:
        data = live.read()
        log = Log.load(data, shown(folder.log))
        if log.local:
            return Settled(False, [])
        result = reconcile(log.lines, archives.reader(folder), sides_of_union_merges(log.written))
        text = join(result.lines)
        if text != data and not dry_run:
            live.replace(text)
    return Settled(text != data, result.conflicts())
