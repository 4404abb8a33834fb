"""Dropping pending events on purpose, which `git checkout -- .anvil` cannot, and recovering a removed worktree's."""

from anvil_merge.errors import Refusal
from anvil_merge.log import carriers
from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.results import Discarded, DiscardedEvent
from anvil_merge.state import snapshots
from anvil_merge.state.fields import loose
from anvil_merge.storage import archives, evidence_buffer
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore


def discard(store: LogStore, first: str | None = None, dry_run: bool = False) -> Discarded:
    """Drop the worktree's pending events, or the one with the id `first` and all after it, which may rest on it."""
    if isinstance(store, SharedStore):
        raise Refusal("shared state has no pending events, as git never replaces its log. Write one that undoes it.")
    with store.locked():
        doomed = _chosen(store.pending() if isinstance(store, TrackedStore) else [], first)
        backup = _drop(store, doomed, dry_run) if doomed and isinstance(store, TrackedStore) else ""
    return Discarded(discarded=as_rows(doomed), backup=backup)


def as_rows(events: list[Event]) -> list[DiscardedEvent]:
    return [
        DiscardedEvent(id=e.id, timestamp=e.timestamp, actor=e.actor, action=e.action, target_id=e.target_id)
        for e in events
    ]


def _drop(store: TrackedStore, doomed: list[Event], dry_run: bool) -> str:
    """Take events out of the log and the journal. Return the path of a backup, which is a log of just those."""
    folder, log = store.folder, store.load_file()
    if not snapshots.covered(snapshots.find(log.lines)).isdisjoint(event.id for event in doomed):
        raise Refusal(
            "these events are in a compaction that is not committed. "
            f"Undo that first, with `git checkout HEAD -- {shown(folder.path)}`."
        )
    if dry_run:
        return ""
    backup = evidence_buffer.keep(folder, join(doomed), "discarded-{}.jsonl")
    kept = _without(store.recorded(), log.lines, doomed)
    if len(kept) < len(log.lines):
        store.back_up()
        store.replace(log, join(reconcile(kept, archives.reader(folder)).lines))
    store.journal.forget(doomed)
    return backup


def _chosen(events: list[Event], first: str | None) -> list[Event]:
    if first is None:
        return events
    for position, event in enumerate(events):
        if event.id == first:
            return events[position:]
    raise Refusal(f"{first} is not a pending event here. `anvil-merge discard --dry-run` lists those that are.")


def _without(committed: Log, lines: list[Event], doomed: list[Event]) -> list[Event]:
    """Leave out some events, their carriers, and the uncommitted verdicts and other lines that derive from them."""
    gone = {event.id for event in doomed}
    claims = {event.target_id for event in doomed if event.action == "claim.created"}
    kept = []
    for line in lines:
        event = carriers.unwrapped(line)
        derived = event.actor == SYSTEM_ACTOR and not committed.accounts_for(line)
        if derived and (event.parent in gone or loose(event.payload, "superseded_by") in claims):
            gone.add(event.id)
        if event.id not in gone:
            kept.append(line)
    return kept
