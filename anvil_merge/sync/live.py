"""Bringing events into the clone's live log: from the branch, and from logs that git or anvil keeps.

No function here uses the network, as each holds the log's lock.
"""

from contextlib import closing, suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import OVERRULING, SYSTEM_ACTOR, VERDICT, Event, bulk
from anvil_merge.log.lines import in_clock_order, join, read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge import prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state import prd_facts
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.fold import Context
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import resume
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import logfile, prd_headings, projection
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.logfile import LockedLog
from anvil_merge.sync import ledger, mark, published, settings
from anvil_merge.sync.branch import BadBranch
from anvil_merge.sync.difference import Difference, unwrapped, without
from anvil_merge.sync.ledger import Ledger, Version
from anvil_merge.sync.published import Published

_VERDICTS = (VERDICT, OVERRULING)  # the parent of each is the event that lost


class Merged(NamedTuple):
    log: bytes
    conflicts: list[Conflict]


class TakenIn(NamedTuple):
    published: Published
    log: bytes  # the live log afterwards
    stamp: str  # of the live log afterwards
    received: list[Event]
    unpublished: list[Event]
    conflicts: list[Conflict]


def merge(ours: bytes, theirs: Published, name: str) -> Merged:
    """Merge a log with the published one. There is no base, so neither side can remove an event from the other."""
    if ours == theirs.log or _extends(ours, theirs.log):
        return Merged(ours, [])
    if _extends(theirs.log, ours):
        return Merged(theirs.log, [])
    outcome = merge_logs(b"", ours, theirs.log, published=True)
    if outcome.damage:
        Log.load(ours, name)  # which refuses, if the fault is on our side
        raise BadBranch(theirs.version.commit, f"holds a line that {outcome.damage.reason}")
    merged = b"".join([memoryview(ours)[: outcome.shared], outcome.rest])
    if _has_verdict_on_published(ours, theirs.log):
        log = Log.load(merged, name)
        unpublished = Difference.between(merged, theirs.log).events
        return _settle(log.lines, {event.id for event in log.events} - {event.id for event in unpublished}, {})
    return Merged(merged, outcome.conflicts if ours and theirs.log else [])  # old conflicts are no news


def _has_verdict_on_published(ours: bytes, theirs: bytes) -> bool:
    losers = (event.parent for event in Difference.between(ours, theirs).events if event.action in _VERDICTS)
    return any(theirs.rfind(f'"id":"{loser}"'.encode()) >= 0 for loser in losers)


def _settle(lines: list[Event], published_ids: set[str], sides: dict[str, int]) -> Merged:
    """Reconcile, without any unpublished verdict against a published event.

    A merge of two branches can rule against a claim that was confirmed meanwhile. If accepted work or a person's choice
    calls for such a verdict, reconciling writes it again.
    """
    void = {
        event.id
        for event in unwrapped(lines)
        if event.action in _VERDICTS and event.id not in published_ids and event.parent in published_ids
    }
    result = reconcile(without(lines, void), no_archives, Context(sides), published_ids)
    return Merged(join(result.lines), result.conflicts())


def _extends(longer: bytes, shorter: bytes) -> bool:
    """Tell whether one log is another with clean lines added, none of which settles a conflict. That needs no fold."""
    if not shorter.endswith(b"\n") or not longer.startswith(shorter):
        return False
    start, rest = prefix.check(shorter, len(shorter)), longer[len(shorter) :]
    added = Log.following(start.last, rest) if start.last else None
    if added is None or join(added.lines) != rest or not start.precedes(added.lines):
        return False
    return all(line.actor != SYSTEM_ACTOR for line in added.lines)


def take_in(repo: Repo, folder: Folder, log: LockedLog, commit: str, known: Version) -> TakenIn:
    """Merge a commit of the branch into the live log. Nothing changes unless the commit passes every check."""
    before = log.read()
    with bulk():
        theirs = published.load(repo, folder, commit, known, before)
        merged = merge(before, theirs, shown(folder.log))
    settings.take_in(repo, folder, theirs.version, known)
    # The ledger goes first. After a kill between the two, no published claim can pass for an unpublished one.
    record(folder, theirs.version)
    log.update(before, merged.log)
    received = Difference.between(theirs.log, before).events
    prd_headings.learn(folder.worktree, received)
    unpublished, stamp = Difference.between(merged.log, theirs.log).events, ledger.stamp(folder.log)
    ledger.count(folder, commit, stamp, len(unpublished))
    return TakenIn(theirs, merged.log, stamp, received, unpublished, merged.conflicts)


def record(folder: Folder, version: Version) -> None:
    """Note what is published. The caller holds the log's lock."""
    if (old := ledger.load(folder)).published != version:
        ledger.save(folder, old._replace(published=version))


def forget(repo: Repo, folder: Folder, remote: str) -> None:
    """Take nothing on a remote for published any more, not even what git last fetched from it."""
    with logfile.locked(folder):
        ledger.remember(folder, fetched=repo.commit(ledger.tracking_ref(remote)))
        mark.remove(folder)
        ledger.save(folder, Ledger(remote))


def absorb(folder: Folder, events: list[Event], wait: float = system.LOCK_WAIT_SECONDS) -> Merged:
    """Add events that were written elsewhere in this clone. Those that the log already holds are skipped."""
    with logfile.locked(folder, wait) as log, bulk():
        before = log.read()
        appended, unseen = before + join(in_clock_order(events)), _unseen_by(events, before)
        if not unseen and _extends(appended, before) and _all_count(folder, events):
            merged = Merged(appended, [])
        else:
            merged = _settled(folder, before, events, unseen)
        log.update(before, merged.log)
        return merged


def _unseen_by(events: list[Event], log: bytes) -> set[str]:
    """Return the ids in a log that the writer of some events had not seen: all after the last that they build on.

    In anvil's logs a PRD event names an older PRD event as its parent, which says nothing about that.
    """
    parents = {event.parent for event in events if event.parent and event.action not in prd_facts.KINDS}
    places = (log.rfind(f'"id":"{parent}"'.encode()) for parent in parents - {event.id for event in events})
    if (latest := max(places, default=-1)) < 0:
        return set()
    return {line.id for line in read(log[log.find(b"\n", latest) + 1 :]).events}


def _all_count(folder: Folder, events: list[Event]) -> bool:
    """Tell from the projection whether events can follow the log and set nothing aside, which saves a replay."""
    with suppress(NeedsHistory), closing(projection.current(folder)) as view:
        state = view.state
        resume(state, in_clock_order(unwrapped(events)))
        return all(table is not state.set_aside for table, _, _ in state.journal)
    return False


def _settled(folder: Folder, before: bytes, events: list[Event], unseen: set[str]) -> Merged:
    old = Log.load(before, shown(folder.log))
    new = without(events, {event.id for event in old.events})
    if not new:
        return Merged(before, [])
    sides = dict.fromkeys(unseen, 0) | {line.id: 1 for line in new}
    lines = Log.load(join([*old.lines, *new]), shown(folder.log)).lines
    unpublished = {event.id for event in published.unpublished(folder, before)}
    return _settle(lines, {event.id for event in old.events} - unpublished, sides)
