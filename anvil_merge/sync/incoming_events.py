"""Merging events into the shared log. A published claim beats an unpublished one, and no event is removed."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.log import carriers
from anvil_merge.log.event import OVERRULING, SYSTEM_ACTOR, VERDICT, Event, bulk, parse
from anvil_merge.log.lines import common_size, in_clock_order, join, read
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import shown
from anvil_merge.merge.driver import merge_end, merge_logs
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.merge.shared_prefix import Prefix
from anvil_merge.state import prd_facts
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.fold import Context
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import resume
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import purge_record
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BadBranch, Revision
from anvil_merge.sync.peer import Pulled

VERDICTS = (VERDICT, OVERRULING)  # the parent of each is the event that lost


class MergedEnd(NamedTuple):
    """The merged log is the first `keep` bytes of ours, and then `end`."""

    keep: int
    end: bytes
    conflicts: Sequence[Conflict] = ()

    def applied_to(self, ours: Log) -> Log:
        """Return the whole merged log."""
        return Log(ours.data[: self.keep] + self.end)


def take_in(store: SharedStore, revision: Revision) -> Pulled:
    """Merge a commit of the branch into the live log. The caller holds the log's lock."""
    ours, theirs = Log(store.file.read(revision.start)), Log(revision.end)
    same = common_size(ours.data, theirs.data, len(ours.data))
    merged, seen = None, system.RACY
    if ours.data == theirs.data:
        merged = MergedEnd(store.file.size, b"")
    elif revision.start + same and not _has_verdict_on_published(ours, theirs):
        with closing(store.view(refresh=False)) as view:
            merged, seen = _merge_ends(store, view, revision.start + same, theirs.data[same:]), view.log_stamp
    if merged is None:
        whole = Log(store.file.read())
        published = Log(whole.data[: revision.start] + revision.end)
        merged = merge_whole(whole, published, revision.version.commit, shown(store.folder.log))
    store.take_in(revision, merged.keep, merged.end, seen)
    return Pulled(theirs.events_not_in(ours), merged.conflicts)


def _merge_ends(store: SharedStore, view: Projection, size: int, their_end: bytes) -> MergedEnd | None:
    """Merge what follows the bytes that both logs open with. Return None if that takes the whole logs."""
    ours = system.mapped(store.folder.log)
    ids = {name for line in read(their_end).events for name in (line.id, carriers.real_id(line))}
    ids -= {name for line in read(ours[size:]).events for name in (line.id, carriers.real_id(line))}
    if not (last := read(system.last_line(store.folder.log, size)).events):
        return None
    outcome = merge_end(ours, their_end, Prefix(size, {name.encode() for name in view.known_events(ids)}, last[0]))
    return MergedEnd(outcome.shared, outcome.rest, outcome.conflicts) if outcome else None


def merge_whole(ours: Log, theirs: Log, commit: str, name: str) -> MergedEnd:
    """Merge a log, which messages call `name`, with the one that is published in a commit."""
    outcome = merge_logs(b"", ours.data, theirs.data, published=True)
    if outcome.damage:
        Log.load(ours.data, name)  # which refuses, if the fault is on our side
        raise BadBranch(commit, f"holds a line that {outcome.damage.reason}")
    if _has_verdict_on_published(ours, theirs):
        merged = Log.load(ours.data[: outcome.shared] + outcome.rest, name)
        unpublished = {event.id for event in merged.events_not_in(theirs)}
        sides = dict.fromkeys(unpublished, 0) | {event.id: 1 for event in theirs.events_not_in(ours)}
        return _reconciled(merged.lines, {event.id for event in merged.events} - unpublished, sides)
    return MergedEnd(outcome.shared, outcome.rest, outcome.conflicts if ours.data and theirs.data else [])


def _has_verdict_on_published(ours: Log, theirs: Log) -> bool:
    unpublished = {event.id: event for event in ours.events_not_in(theirs)}
    return any(event.action in VERDICTS and event.parent not in unpublished for event in unpublished.values())


def _reconciled(lines: list[Event], published_ids: set[str], sides: dict[str, int]) -> MergedEnd:
    """Reconcile some lines, without any unpublished verdict against a published event.

    A merge of two branches can rule against a claim that was confirmed meanwhile. If accepted work or a person's choice
    calls for such a verdict, reconciling writes it again.
    """
    void = {
        event.id
        for event in map(carriers.unwrapped, lines)
        if event.action in VERDICTS and event.id not in published_ids and event.parent in published_ids
    }
    result = reconcile(without(lines, void), no_archives, Context(sides), published_ids)
    return MergedEnd(0, join(result.lines), result.conflicts())


def absorb(store: SharedStore, events: list[Event]) -> Pulled:
    """Add events that were written outside the shared log. Those that it holds already are skipped."""
    if not events:
        return Pulled()
    with store.locked(), bulk():
        store.in_common()
        events, unseen = in_clock_order(events), _unseen_by(events, store)
        if not unseen and (seen := _can_follow(store, events)) is not None:
            store.append(events, seen)
            return Pulled(events)
        old = store.load_file()
        old_ids = {event.id for event in old.events}
        if purge_record.followed(store):  # a tracked log still has the old forms of its events
            from anvil_merge.secrets.log_purge import in_present_form

            events = in_present_form(Log(join(events)), old, policy_of(store.folder)).lines
        if not (new := without(events, old_ids)):
            return Pulled()
        lines = Log.load(join([*old.lines, *new]), shown(store.folder.log)).lines
        sides = dict.fromkeys(unseen, 0) | {line.id: 1 for line in new}
        merged = _reconciled(lines, old_ids - {event.id for event in store.unpublished()}, sides)
        store.replace(old, merged.end)
        return Pulled(new, merged.conflicts)


def _unseen_by(events: list[Event], store: SharedStore) -> set[str]:
    """Return the ids in the log that the writer of some events had not seen: all after the last that they build on.

    In anvil's logs a PRD event names an older PRD event as its parent, which says nothing about that.
    """
    log = system.mapped(store.folder.log)
    parents = {event.parent for event in events if event.parent and event.action not in prd_facts.KINDS}
    places = (log.rfind(f'"id":"{parent}"'.encode()) for parent in parents - {event.id for event in events})
    if (latest := max(places, default=-1)) < 0:
        return set()
    return {line.id for line in read(log[log.find(b"\n", latest) + 1 :]).events}


def _can_follow(store: SharedStore, events: list[Event]) -> str | None:
    """Return the log's stamp if events can follow it and set nothing aside, which saves a replay."""
    last = system.last_line(store.folder.log)
    if not last.endswith(b"\n") or any(event.actor == SYSTEM_ACTOR for event in events):
        return None
    with suppress(NeedsHistory), closing(store.view(refresh=False)) as view:
        added = Log.following(parse(last.strip()), join(events))
        if added and len(added.lines) == len(events) and not view.known_events(event.id for event in events):
            resume(view.state, events)
            if all(table is not view.state.set_aside for table, _, _ in view.state.journal):
                return view.log_stamp
    return None
