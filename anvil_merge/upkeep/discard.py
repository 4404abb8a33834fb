"""Dropping pending events on purpose. `git checkout -- .anvil` cannot, as they would be put back."""

from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.log import carriers
from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state import snapshots
from anvil_merge.state.fields import loose
from anvil_merge.storage import archives, evidence_buffer, git_lookup, logfile, pending
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder


class Discarded(NamedTuple):
    events: list[Event]
    backup: str = ""  # a log of just those events


def discard(folder: Folder, first: str | None = None, dry_run: bool = False) -> Discarded:
    """Drop the worktree's pending events, or the one with the id `first` and all after it, which may rest on it."""
    if folder.shared:
        raise Refusal("shared state has no pending events, as git never replaces its log. Write one that undoes it.")
    with logfile.locked(folder) as live:
        doomed = _chosen(_pending(live.journal), first)
        if not doomed or not live.journal:
            return Discarded([])
        log = Log.load(live.read(), shown(folder.log))
        if not snapshots.covered(snapshots.find(log.lines)).isdisjoint(event.id for event in doomed):
            raise Refusal(
                "these events are in a compaction that is not committed. "
                f"Undo that first, with `git checkout HEAD -- {shown(folder.path)}`."
            )
        if dry_run:
            return Discarded(doomed)
        backup = evidence_buffer.keep(folder, join(doomed), "discarded-{}.jsonl")
        kept = _without(folder, log.lines, doomed)
        if len(kept) < len(log.lines):
            live.replace(join(reconcile(kept, archives.reader(folder)).lines), back_up=True)
        pending.forget(live.journal, doomed)
    return Discarded(doomed, backup)


def _pending(journal: Journal | None) -> list[Event]:
    if not journal or not (events := journal.events()):
        return []
    return git_lookup.not_committed_anywhere(journal, git_lookup.not_committed_here(journal, events)[0])


def _chosen(events: list[Event], first: str | None) -> list[Event]:
    if first is None:
        return events
    for position, event in enumerate(events):
        if event.id == first:
            return events[position:]
    raise Refusal(f"{first} is not a pending event here. `anvil-merge discard --dry-run` lists those that are.")


def _without(folder: Folder, lines: list[Event], doomed: list[Event]) -> list[Event]:
    """Leave out some events, their carriers, and the uncommitted verdicts and other lines that derive from them."""
    repo = Repo.require(folder.root)
    committed = history.committed(repo, repo.relative(folder.path))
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
