"""Moving the live log to an archive, and leaving a snapshot in its place."""

from typing import NamedTuple

from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal
from anvil_merge.log.lines import dedupe, in_clock_order, join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state import snapshot_replay, snapshots
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import archives
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep import snapshot_stubs
from anvil_merge.upkeep.lost_events import todays_archive
from anvil_merge.upkeep.scrub import uncommitted_findings


class Compacted(NamedTuple):
    archived: int = 0
    archive: str = ""
    snapshot_lines: int = 0


def compact(store: LogStore) -> Compacted:
    """Compact a log. The archive is written first: a crash after that leaves events in both, which changes nothing."""
    if isinstance(store, SharedStore):  # a sync reads and writes only the segments that changed
        return Compacted()
    folder = store.folder
    store.refresh()
    with store.locked():
        log = store.load_file()
        dialect_for(log).check_compactable()
        earlier = snapshots.find(log.lines)
        if len(earlier) <= 1 and len(log.lines) == sum(len(snapshot.parts) for snapshot in earlier):
            return Compacted()
        if found := uncommitted_findings(store, log.lines):
            raise Refusal(f"{found[0].event_id} holds a secret ({found[0].kind}). Run `anvil-merge scrub` first.")
        lines, state, _ = reconcile(log.lines, archives.reader(folder))
        parts = snapshots.take(state, snapshots.covered(earlier) | {line.id for line in lines}, lines[-1])
        reread = Log.load(join(parts), "the new snapshot").lines
        if snapshot_replay.evaluate(reread, dialect_for(log), no_archives).state.contents() != state.contents():
            raise Refusal("the snapshot would not give the same state, so nothing was changed. Please report this.")
        path = todays_archive(folder)
        held = Log.load_file(path).lines
        old_parts = {line.id for line in held if line.action == snapshots.ACTION}
        by_id, clashes = dedupe(held + [snapshot_stubs.for_archive(line) for line in lines if line.id not in old_parts])
        if clashes:
            raise Refusal(f"{shown(path)} holds another event with the id {clashes[0].id}. Run `anvil-merge verify`.")
        store.replace(log, join(parts), {path: join(in_clock_order(by_id.values()))})
    return Compacted(len(lines), path, len(parts))
