"""Following a history that a purge has rewritten. Use this under the sync lock.

Each step can be repeated, and the record is written last. So the next sync finishes the work of one that was killed.
"""

import json

from anvil_merge import system
from anvil_merge.log import carriers
from anvil_merge.log.event import SYSTEM_ACTOR, Event, parse
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import shown
from anvil_merge.secrets import log_purge
from anvil_merge.secrets.log_purge import Comparison, Rewrite
from anvil_merge.storage import aliases, evidence_buffer, projection, purge_record
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.purge_record import Kind, NotAPurge
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, MissingFile, Version
from anvil_merge.sync import incoming_events, settings_merge
from anvil_merge.sync.peer import Pulled
from anvil_merge.sync.purge import local_cleanup
from anvil_merge.sync.workspace import withheld_events


def follow(store: SharedStore, version: Version, theirs: Log, accept: bool = False) -> Pulled:
    """Check a rewritten history, and put this clone's own work on top of it. The caller holds the log's lock.

    With `accept`, nothing is checked, and the events that the history has lost go to a backup.
    """
    new_lines = purge_record.ahead(store, version)
    store.in_common()
    withheld = withheld_events.events(store)
    ours, is_purge = Log(join([*store.load_file().lines, *withheld])), purge_record.has(new_lines, Kind.PURGE)
    may_restore = purge_record.has(new_lines, Kind.RESTORE)
    compared = log_purge.compare(
        ours, theirs, policy_of(store.folder), may_restore, local_cleanup.pending(store).secrets
    )
    rewrite, lost = compared.rewrite, _lost(store, compared)
    if not accept:
        _check(version, compared, lost)
    if is_purge:
        local_cleanup.schedule(store, compared.secrets)
    if lost:
        store.note_dropped(len(lost), [*lost, *map(rewrite.new_form, lost)], join(rewrite.lines))
    if rewrite.bound:
        backup = evidence_buffer.back_up(store.folder, join(ours.by_id[name] for name in rewrite.bound))
        store.reporter.say(
            f"{len(rewrite.bound):,} unpublished events held a purged secret that a digest binds, and were moved to "
            f"{shown(backup)}. Repeat those steps without it."
        )
    mine = Log(join(without(rewrite.lines, {rewrite.new_form(event).id for event in [*withheld, *lost]})))
    merged = incoming_events.merge_whole(mine, theirs, version.commit, shown(store.folder.log))
    new = merged.applied_to(mine)
    settings_merge.take_in(store, version, store.published)
    _rename_in_clone(store, rewrite)
    with store.folder.locks.hold(Lock.PROJECTION):
        store.journal.rewrite(new.events_not_in(theirs))  # first, or the old forms would come back from it
        projection.remove(store.folder)
        store.file.replace(new.data)
    store.set_published(version)
    store.in_common()
    purge_record.keep(store, version)
    if rewrite.edited and new_lines:
        did = "took a secret out of" if is_purge else "put allowed text back into"
        store.reporter.say(f"a rewrite of {BRANCH} {did} {len(rewrite.edited):,} of this clone's events.")
    return Pulled(theirs.events_not_in(mine), merged.conflicts)


def _lost(store: SharedStore, compared: Comparison) -> list[Event]:
    """Return the events that were published, and that the new history has in no form."""
    unmatched = [event for event in map(carriers.unwrapped, compared.unmatched) if event.actor != SYSTEM_ACTOR]
    try:
        published = store.recorded().by_id
    except MissingFile:  # git has already dropped the old commit
        return Log(join(store.unpublished())).missing(unmatched)
    return [event for event in unmatched if event.id in published]


def _check(version: Version, compared: Comparison, lost: list[Event]) -> None:
    if lost:
        raise NotAPurge(version.commit, f"records a purge, but drops or alters the {lost[0].action} {lost[0].id}")
    if compared.rewrite.edited and (name := compared.rewrite.changed_outcome(compared.matched)):
        raise NotAPurge(version.commit, f"records a purge, but changes where {name} stands")


def _rename_in_clone(store: SharedStore, rewrite: Rewrite) -> None:
    """Give the new ids to what the clone remembers by id."""
    database, renames = store.database, rewrite.renames
    with database.transaction():
        for key, stored in database.all(Fact.ID_MAP).items():
            events: list[Event] = [parse(line.encode()) for line in stored.get("withheld", ())]
            withheld = [rewrite.new_form(event).line.decode() for event in events if event.id not in rewrite.bound]
            tip = stored.get("tip")
            database.set(Fact.ID_MAP, stored | {"withheld": withheld, "tip": renames.get(tip, tip)}, key)
        statement = (
            "INSERT OR IGNORE INTO reported SELECT audience, value FROM json_each(?) JOIN reported ON subject = key"
        )
        database.run(statement, json.dumps(renames))
    with store.folder.locks.hold(Lock.ALIASES):
        pairs = [line.split() for line in system.contents(aliases.path(store.folder)).decode().splitlines()]
        if any(word in renames for pair in pairs for word in pair):
            lines = (" ".join(renames.get(word, word) for word in pair) + "\n" for pair in pairs)
            system.replace(aliases.path(store.folder), "".join(lines).encode())
