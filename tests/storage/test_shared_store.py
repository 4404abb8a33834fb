"""The shared store keeps its journal, its log and its record of what is published in step, wherever it is stopped."""

import os
from datetime import timedelta
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.errors import Busy, ReadOnly
from anvil_merge.log.lines import join
from anvil_merge.storage import claim_pause, clock_skew, evidence_buffer, purge_record, state_branch
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.logfile import LogFile
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

from support.events import Branch, ids_in
from support.probes import before, failing, flushes, holding, killed_before, locks_at, locks_held, refusal


@pytest.fixture
def bob(team):
    return team.bob


def unpublished(machine):
    return [event.id for event in machine.store.unpublished()]


def test_a_write_is_on_the_disk_in_the_journal_before_the_log_has_it(bob):
    journal = bob.store.journal
    with flushes() as is_durable:
        with before(LogFile, "append", lambda *_: is_durable(journal.path) and journal.read()) as first:
            note = bob.note("kept")["event_id"]
        assert ids_in(first[0]) == {note} and is_durable(bob.folder.log)


def test_a_write_that_fails_leaves_the_earlier_ones_in_the_journal(bob):
    note = bob.note("kept")["event_id"]
    with failing(LogFile, "append"), pytest.raises(OSError):
        bob.note("no room")
    assert unpublished(bob) == [note]


def test_a_write_stands_if_the_database_has_no_room(bob):
    log = Path(bob.folder.log)
    with failing(CloneDatabase, "set", when=lambda *_: b"kept" in log.read_bytes()):
        note = bob.note("kept")["event_id"]
    assert unpublished(bob) == [note]


@pytest.mark.parametrize(
    "use",
    [
        lambda store, _: store.refresh(),
        lambda store, event: store.append([event]),
        lambda store, _: store.replace(log := store.read(), log.data),
    ],
    ids=["refresh", "append", "replace"],
)
def test_each_use_of_a_log_that_was_cut_back_restores_what_it_lost(bob, use):
    old, store = bob.live, bob.store
    note = bob.note("kept")["event_id"]
    Path(store.folder.log).write_bytes(old)
    with store.locked():
        use(store, Branch.after(old).note())
    assert note in unpublished(bob)
    assert bob.live.count(note.encode()) == 1 and ids_in(bob.live) > ids_in(old)


def test_an_event_that_another_program_added_is_unpublished_and_journalled(bob):
    store, event = bob.store, Branch.after(bob.live).note()
    with open(store.folder.log, "ab") as file:
        file.write(join([event]))
    assert store.unpublished() == [event] and not store.has_published([event])
    store.refresh()
    assert store.journal.events() == [event]


def test_only_events_that_are_all_on_the_branch_pass_for_published(bob):
    bob.note("unpublished")
    store, unknown = bob.store, Branch.after(bob.live).note()
    *published, own = store.read().events
    assert store.has_published(published) and store.recorded().events == published
    assert not store.has_published([published[0], own]) and not store.has_published([published[0], unknown])


def test_a_rewrite_of_the_log_rewrites_the_journal(bob):
    store, event = bob.store, Branch.after(bob.live).note()
    with store.locked():
        store.replace(old := store.load_file(), old.data + join([event]))
    assert store.journal.events() == [event]


@pytest.mark.parametrize("step", [(LogFile, "append"), (Journal, "rewrite")], ids=["the log", "the journal"])
def test_after_a_kill_no_published_event_passes_for_unpublished(team, step):
    hub, alice, bob = team
    alice.api.claim("T001"), bob.api.status()
    with killed_before(*step):
        bob.sync()
    assert bob.store.head == hub.tip and unpublished(bob) == []
    assert bob.sync()["sent"] == 0 and bob.live == hub.log


def test_a_kill_after_a_push_leaves_nothing_unpublished(team):
    hub, _, bob = team
    bob.note("sent")
    with killed_before(Journal, "rewrite", when=lambda _, events: not events):
        bob.sync()
    assert bob.store.head == hub.tip and unpublished(bob) == []


def test_no_reader_sees_the_end_of_the_log_half_rewritten(team):
    _, alice, bob = team
    alice.note("earlier"), alice.sync(), bob.note("later")
    with locks_at(bob.folder, LogFile, "replace_end") as writing:
        bob.sync()
    with locks_at(bob.folder, LogStore, "read") as reading:
        bob.store.read()
    assert writing[0] >= {"sync", "log", "projection"} and reading == [{"projection"}]


def test_one_sync_runs_at_a_time_and_keeps_no_writer_out(bob):
    with bob.store.syncing(wait=0):
        assert locks_held(bob.folder) == {"sync"}
        with pytest.raises(Busy), bob.store.syncing(wait=0):
            pass


def test_a_sync_stands_if_packing_fails(bob):
    with failing(SharedStore, "_pack_now_and_then"), bob.store.syncing(wait=0):
        assert "sync" in locks_held(bob.folder)


def test_a_refresh_does_not_wait_for_a_writer(bob):
    store = bob.store
    os.utime(store.folder.log)
    with holding(store.folder.log), before(system, "lock", lambda _, __, wait: wait) as waits:
        store.refresh()
    assert max(waits) <= 0


def test_a_log_that_may_not_be_written_is_refused_before_any_change(bob, monkeypatch):
    store = bob.store
    monkeypatch.setattr(system, "is_writable", lambda _: False)
    for lock in (store.locked, store.syncing):
        assert isinstance(refusal(lock(0).__enter__), ReadOnly)


def test_dropped_events_are_backed_up_and_none_is_forgotten(bob):
    store, (first, second) = bob.store, Branch.with_tasks("T1").events
    store.note_dropped(1, [first], b"one log"), store.note_dropped(1, [second], b"another")
    assert bob.store.dropped == {first.id, second.id}
    kept = {Path(path).read_bytes() for path in evidence_buffer.paths(store.folder, "backup-")}
    assert kept == {b"one log", b"another"}


def test_facts_that_belong_together_change_together(bob):
    store = bob.store
    known = store.published
    with failing(CloneDatabase, "forget"), pytest.raises(OSError):
        store.set_published(known._replace(commit="0" * len(known.commit)))
    assert store.published == known


def test_a_damaged_database_is_started_again_and_a_newer_one_is_left_alone(bob):
    note, path = bob.note("kept")["event_id"], Path(bob.store.database.path)
    bob.store.database.run("PRAGMA user_version = 99")
    newer = path.read_bytes()
    assert "Upgrade" in str(refusal(CloneDatabase(bob.folder).get, Fact.HOME)) and path.read_bytes() == newer
    path.write_bytes(b"damaged" * 999)
    assert bob.sync()["sent"] == 1 and note in ids_in(bob.live) and path.stat().st_mode & 0o077 == 0


def test_a_fact_that_is_forgotten_leaves_the_file(bob):
    database = bob.store.database
    database.set(Fact.PURGING, [["regretted " * 2000], []])
    database.forget(Fact.PURGING)
    assert b"regretted" not in Path(database.path).read_bytes()


def test_a_restoration_that_was_cut_short_still_pauses_claims_after_a_second_one(bob):
    database = bob.store.database
    for may_be_behind in (True, False):
        with claim_pause.restoring(database, may_be_behind):
            assert claim_pause.is_on(database)


def test_a_clock_is_not_confirmed_by_its_own_events(bob):
    bob.note("own")
    store, foreign = bob.store, Branch.with_tasks().add("progress.noted", device={"id": "D-0123456789ab", "label": ""})
    own = store.read().events[-1]
    store.database.forget(Fact.CLOCK_LEAD)
    assert clock_skew.observe(store, [foreign, own], own.instant) > timedelta(days=1)


def test_a_branch_that_lacks_the_later_of_two_purges_is_from_before_it(team):
    hub, _, bob = team
    hub.edit({"purges": (first := b"2027-01-01T00:00:00Z purge 00\n")}), bob("git fetch -q")
    store = bob.store
    Path(store.folder.file("purges")).write_bytes(first + b"2027-01-02T00:00:00Z purge 11\n")
    assert purge_record.is_undone(store, state_branch.read_version(store.repo, hub.tip))
