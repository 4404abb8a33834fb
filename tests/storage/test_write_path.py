"""From a transaction to the disk: the locks that are held, the order of the writes, and what a failure leaves."""

import os
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.api import Project
from anvil_merge.errors import Busy
from anvil_merge.log.actors import Device
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.storage import aliases, evidence_buffer, projection, projection_builder, scrub_originals, transaction
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.logfile import LogFile, Replaced
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore, written_since
from anvil_merge.storage.transaction import Author
from anvil_merge.writes import keep, prds, task_closing, tasks

from support.events import Branch, ids_in, token, why_not
from support.probes import (
    before,
    failing,
    flushes,
    holding,
    is_locked,
    killed_before,
    locks_at,
    locks_held,
    mode_of,
    never_waiting,
    once_before,
    refusal,
)

AUTHOR = Author("alice", Device("D-0123456789ab", "test"), lambda: datetime.now(UTC))
TORN = b'{"timestamp":"2027-01-0'


@pytest.fixture
def store(alice):
    return alice.api.store


def note(work, text):
    return tasks.note(work, "T001", text)


def backups(store):
    return [Path(path).read_bytes() for path in evidence_buffer.paths(store.folder, "backup-")]


def next_line(clone, text="more"):
    return Branch.after(clone.log.read_bytes()).note(text).line + b"\n"


def replace_as_git_does(clone):
    text = clone.log.read_bytes()
    clone.log.unlink()
    clone.log.write_bytes(text)


# Locks


def test_a_write_is_checked_and_written_under_one_hold_of_the_locks(alice, store):
    with locks_at(store.folder, LogStore, "view") as checked, locks_at(store.folder, LogFile, "append") as written:
        alice.api.add_task("four")
    assert checked[0] >= {"root", "log"} and written[0] >= {"root", "log"} and not locks_held(store.folder)


def test_a_claim_keeps_other_worktrees_out_until_it_is_in_the_log(alice, store):
    with locks_at(store.folder, LogFile, "append") as held:
        alice.api.claim("T001")
    assert "clone" in held[0]


def test_the_projection_is_opened_and_changed_only_under_its_lock(alice, store):
    with (
        locks_at(store.folder, projection, "if_current") as opened,
        locks_at(store.folder, projection_builder, "caught_up") as continued,
        locks_at(store.folder, projection_builder, "rebuilt") as rebuilt,
    ):
        alice.api.rebuild(), alice.api.add_task("four")
    assert all("projection" in held for held in opened + continued + rebuilt)


def test_aliases_are_numbered_under_a_lock_and_reach_the_disk(alice, store):
    with flushes() as is_durable, locks_at(store.folder, aliases, "_save") as held:
        alice.api.add_task("four")
    assert "aliases" in held[0] and is_durable(aliases.path(store.folder))


def test_a_lock_that_was_released_is_really_taken_again(store):
    with store.locked():
        pass
    with holding(store.folder.log), pytest.raises(Busy), store.locked(wait=0):
        pass
    with holding(store.folder.path), pytest.raises(Busy), store.folder.locks.hold(Lock.PROJECTION, 0):
        pass
    with store.folder.locks.hold(Lock.PROJECTION):
        assert locks_held(store.folder) == {"projection"}


def test_nobody_waits_for_a_lock_out_of_order(store):
    with store.folder.locks.hold(Lock.ALIASES), pytest.raises(AssertionError, match="out of order"), store.locked():
        pass


def test_a_read_does_not_wait_for_a_writer_to_restore_an_event(alice, store):
    log = alice.log.read_bytes()
    alice.api.add_task("four")
    alice.log.write_bytes(log)
    with holding(store.folder.root), never_waiting():
        assert "four" in alice.titles
    assert alice.log.read_bytes() == log


# The log's file


def test_a_write_is_on_the_disk_in_the_journal_and_then_in_the_log(alice, store):
    with flushes() as is_durable:
        with before(LogFile, "append", lambda *_: is_durable(store.journal.path) and store.journal.read()) as first:
            receipt = alice.api.add_task("four")
        assert ids_in(first[0]) == {receipt["event_id"]} and is_durable(alice.log)


def test_a_replaced_log_is_on_the_disk_with_its_mode_and_is_never_unlocked(alice, store):
    old, line = alice.log.read_bytes(), next_line(alice)
    alice.log.chmod(0o640)
    with flushes() as is_durable, store.locked() as file:
        with before(os, "replace", lambda source, target: target != str(alice.log) or is_locked(source)) as renames:
            file.replace(line, keep=len(old))
        assert all(renames) and is_locked(alice.log) and is_durable(alice.log, renamed=True)
        assert file.read() == alice.log.read_bytes() == old + line
    assert mode_of(alice.log) == 0o640


@pytest.mark.parametrize("change", [LogFile.append, LogFile.replace])
def test_a_log_that_git_has_replaced_is_not_written_over(alice, store, change):
    old = alice.log.read_bytes()
    with store.locked() as file, pytest.raises(Replaced):
        replace_as_git_does(alice)
        change(file, next_line(alice))
    assert alice.log.read_bytes() == old


def test_a_log_that_git_replaces_during_a_rewrite_is_not_written_over(alice, store):
    old = alice.log.read_bytes()
    with store.locked() as file, once_before(system, "flush", lambda: replace_as_git_does(alice)):
        assert isinstance(refusal(file.replace, next_line(alice)), Replaced)
    assert alice.log.read_bytes() == old and not list(alice.log.parent.glob("*.tmp"))


@pytest.mark.parametrize("change", [lambda file, line, _: file.append(line), LogFile.replace, LogFile.replace_end])
def test_a_line_that_was_cut_short_goes_to_a_backup(alice, store, change):
    old, line = alice.log.read_bytes(), next_line(alice)
    alice.append(TORN)
    with store.locked() as file:
        change(file, line, len(old))
    assert alice.log.read_bytes() == old + line and backups(store) == [TORN]


def test_nothing_is_glued_to_a_last_line_that_has_no_newline(alice, store):
    old, line = alice.log.read_bytes(), next_line(alice)
    alice.log.write_bytes(old.rstrip())
    with store.locked() as file:
        file.append(line)
    assert alice.log.read_bytes() == old + line


def test_a_new_end_that_has_no_room_leaves_the_old_one(alice, store):
    old, line = alice.log.read_bytes(), next_line(alice)
    with store.locked() as file, failing(system, "append", when=lambda _, data: data == line), pytest.raises(OSError):
        file.replace_end(line, keep=old.index(b"\n") + 1)
    assert alice.log.read_bytes() == old


# The journal


def test_a_journal_drops_a_torn_end_and_takes_back_only_the_last_write(tmp_path):
    journal, (first, second, third) = Journal(str(tmp_path / "journal")), Branch.with_tasks("T1", "T2").events
    Path(journal.path).write_bytes(join([first]) + second.line)  # its writer died before the newline
    assert journal.events() == [first]
    size = journal.add([third])
    assert journal.read() == join([first, third])
    journal.take_back(size)
    assert Path(journal.path).read_bytes() == join([first])


def test_a_journal_forgets_only_what_it_is_told_to_and_in_one_step(tmp_path):
    journal, events = Journal(str(tmp_path / "journal")), Branch.with_tasks("T1", "T2").events
    journal.add(events)
    with killed_before(os, "replace"):
        journal.forget([events[1]])
    assert journal.events() == events
    with flushes() as is_durable:
        journal.forget([events[1]])
    assert journal.events() == [events[0], events[2]] and is_durable(journal.path, renamed=True)


# Replacing a store's log


def test_archives_are_written_before_the_log_and_removed_after_it(alice, store):
    new, gone = (alice.log.with_name(f"events-archive-{name}.jsonl") for name in ("new", "gone"))
    gone.write_bytes(old := alice.log.read_bytes())
    watching = before(LogFile, "replace", lambda *_: is_durable(new, renamed=True) and gone.exists())
    with flushes() as is_durable, store.locked(), watching as both_there:
        store.replace(Log(old), old, {str(gone): b"", str(new): old})
    assert both_there == [True] and not gone.exists()


def test_what_takes_the_place_of_a_pending_event_is_pending(alice, store):
    committed, line = alice.log.read_bytes(), next_line(alice)
    alice.api.add_task("four")
    with store.locked(), locks_at(store.folder, Journal, "forget") as held:
        store.replace(store.load_file(), committed + line)
    assert store.journal.read() == line and "projection" in held[0]


def test_a_pending_event_that_a_rewrite_never_read_stays_pending(alice, store):
    committed = alice.log.read_bytes()
    alice.api.add_task("four")
    alice.log.write_bytes(committed)
    with store.locked():
        store.replace(store.load_file(), committed + next_line(alice))
    assert "four" in alice.titles


def test_a_rewrite_that_fails_leaves_its_events_pending(alice, store):
    committed = alice.log.read_bytes()
    alice.api.add_task("four")
    with store.locked(), once_before(LogFile, "replace", lambda: replace_as_git_does(alice)):
        refusal(store.replace, store.load_file(), committed)
    alice.log.write_bytes(committed)
    assert "four" in alice.titles


def test_a_rewrite_that_purges_leaves_no_projection(alice, store):
    assert alice.titles and projection.databases(store.folder)
    draft = alice.write(".anvil/state.db.tmp", "of a rebuild that was killed")
    journal = alice.write(".anvil/state.db-journal", "")
    with store.locked():
        store.replace(log := store.load_file(), log.data, purge=True)
    assert not projection.databases(store.folder) and not draft.exists() and not journal.exists()


# Once it is written, it has succeeded


@pytest.mark.parametrize("error", [sqlite3.OperationalError("disk is full"), OSError("no room"), Busy("taken")])
def test_a_write_stands_if_the_projection_cannot_follow(alice, error):
    with failing(projection_builder, "caught_up", error, when=lambda *_: b'"four"' in alice.log.read_bytes()):
        receipt = alice.api.add_task("four")
    assert alice.api.show(receipt["id"])["title"] == "four" and len(alice.titles) == 4


def test_a_writer_does_not_vouch_for_a_log_that_changed_after_its_check(alice, store):
    project = alice.api
    with project.batch():
        for number in range(4):
            project.append("progress.noted", "T001", {"notes": f"step {number} " * 9000})
    with transaction.begin(store, AUTHOR) as work:
        note(work, "late")
        alice.log.write_bytes(alice.log.read_bytes().replace(b'"three"', b'"other"'))
        work.commit()
    assert alice.titles == ["one", "other", "two"]


# Transactions


def test_a_savepoint_takes_back_events_state_clock_and_originals(alice, store):
    with transaction.begin(store, AUTHOR) as work:
        first, task = note(work, "first"), work.view.resolve("T002")
        with pytest.raises(KeyError), work.savepoint():
            work.add("task.deleted", "task", task, {"task_id": task})
            note(work, token())
            raise KeyError
        assert work.state.tasks[task] and work.receipts == [first] and len(work.added) == 1
        note(work, "second")
        work.commit()
    assert [event["parent_event_id"] for event in alice.events[5:]] == [first["event_id"]]
    assert not scrub_originals.newest_first(store.folder)


def test_the_next_authors_events_do_not_rest_on_an_earlier_draft(alice, store):
    with transaction.begin(store, AUTHOR) as work:
        note(work, "first")
        work.continue_as(AUTHOR._replace(name="bob"))
        note(work, "second")
        first, second = work.draft().events
    assert first.parent == second.parent == alice.events[-1]["id"]
    assert (first.actor, second.actor) == ("alice", "bob") and first.lamport < second.lamport


def test_an_event_sorts_after_all_that_its_writer_saw_whatever_the_clock_says(alice):
    slow = Project(alice.root, "alice", clock=lambda: datetime.now(UTC) - timedelta(days=9))
    with slow.batch():
        written = [slow.add_task(title)["event_id"] for title in ("four", "five", "six")]
    assert [event.id for event in Log(alice.log.read_bytes()).events[-3:]] == written


def test_the_original_of_a_redacted_event_is_kept_privately_before_the_event_is_written(alice, store):
    with before(Journal, "add", lambda *_: evidence_buffer.paths(store.folder, "scrub-")) as kept:
        assert alice.api.note("T001", f"use {token()}")["redacted"]
    [[path]] = kept
    assert token() in Path(path).read_text() and token().encode() not in alice.log.read_bytes() + store.journal.read()
    assert (mode_of(path), mode_of(os.path.dirname(path)), mode_of(store.database.path)) == (0o600, 0o700, 0o600)


@pytest.mark.parametrize(
    ("action", "payload", "why"),
    [
        ("progress.noted", {"notes": "x", "more": "x " * (1 << 19)}, "over 1 MiB"),
        ("progress.noted", {"notes": "x", "more": object()}, "not plain JSON"),
        ("task.created", {"id": 7}, "task.created"),
    ],
    ids=["too long", "no JSON", "malformed"],
)
def test_an_event_that_others_could_not_read_is_refused(store, action, payload, why):
    with transaction.begin(store, AUTHOR) as work:
        task = work.view.resolve("T001")
        known = {"task_id": task, "actor": "alice", "noted_at": "2027-01-01T00:00:00Z"}
        assert why in str(refusal(work.add, action, "task", task, known | payload))
        assert not work.draft().events


def test_beside_anvil_a_choice_is_drafted_in_a_carrier_and_nothing_that_anvil_would_refuse(alice):
    base = Branch.of_anvil()
    base.task("T1", feature_id="F1")
    ann, ben = base.fork("ann"), base.fork("ben", lag=5)
    won, lost = ann.claim("C1", minutes=10**7), ben.claim("C2", minutes=10**7)
    alice.log.write_bytes(join([*base.events, won, lost]))
    project = alice.api
    project.reconcile()
    with before(LogFile, "append", lambda _, lines: lines) as appended:
        project.keep("C2")
    [line] = Log(appended[0]).lines
    assert line.action != Log(appended[0]).events[0].action and b'"device"' not in appended[0]
    assert why_not(won, alice.log.read_bytes()) and not why_not(lost, alice.log.read_bytes())
    with transaction.begin(project.store, AUTHOR) as work:
        assert "Use `anvil" in str(refusal(work.add, "task.closed", "task", "T1", {"task_id": "T1"}))
        note = {"task_id": "T1", "actor": "alice", "noted_at": "2027-01-01T00:00:00Z", "notes": "next"}
        assert "unknown_key" in str(refusal(work.add, "progress.noted", "task", "T1", note | {"unknown_key": 1}))
        work.add("progress.noted", "task", "T1", note)
        assert work.draft().events[0].parent == alice.events[-1]["id"]  # the carrier's, as anvil sees no other


# Rare turns


def test_a_query_that_meets_a_corrupt_projection_is_asked_again(store):
    with once_before(Projection, "conflicts", lambda: sqlite3.connect(store.folder.config).execute("VACUUM")):
        assert store.query(lambda view: view.conflicts()) == []


def test_work_on_a_task_whose_id_another_also_had_is_credited_to_the_one_that_counts(alice):
    base = Branch.after(alice.log.read_bytes())
    ann, ben = base.fork("ann"), base.fork("ben", lag=5)
    alice.append(join([ann.task("T9", title="ann's"), ben.task("T9", title="ben's")]))
    alice.api.claim("T9")
    assert alice.events[-1]["parent_event_id"] == ann.events[-1].id and alice.claims == [("alice", "active")]


def test_a_verdict_that_a_rewrite_adds_is_not_pending(alice, store):
    base, task = Branch.after(alice.log.read_bytes()), alice.api.show("T001")["id"]
    alice.append(join([base.fork("ann").claim("C-ann", task, minutes=10**7)]))
    old, new = Log(alice.log.read_bytes()), base.fork("ben", lag=5).claim("C-ben", task, minutes=10**7)
    alice.append(join([new])), alice.api.reconcile()
    assert written_since(old, Log(alice.log.read_bytes())) == [new] and len(alice.events) == 7


def test_a_database_that_has_no_room_fails_as_a_file_does(store):
    store.database.run("PRAGMA max_page_count = 1")
    with pytest.raises(OSError, match="full"):
        store.database.set(Fact.PURGING, "x" * 100_000)


def test_a_secret_that_cannot_be_redacted_is_not_written(store):
    with transaction.begin(store, AUTHOR) as work:
        prds.parse(work, "# Plan\n", "first")
        payload = work.added[0].payload | {"prd_id": "second", "source_text": f"# Plan\n\nUse {token()}.\n"}
        assert "digest binds" in str(refusal(work.add, "prd.parsed", "prd", "second", payload))
        assert len(work.draft().events) == 1


def test_a_view_holds_one_state_until_it_is_closed(store):
    assert store.query(lambda view: view.db.in_transaction)


def test_a_writer_lets_git_finish_the_log_before_it_takes_the_lock(alice, store):
    text, index_lock = alice.log.read_bytes(), alice.write(".git/index.lock", "")
    os.utime(index_lock, (time.time() + 600,) * 2)  # so that it is fresh, however slow this machine is
    alice.log.write_bytes(text[:100])
    with once_before(time, "sleep", lambda: alice.log.write_bytes(text)), store.locked() as file:
        assert file.read() == text


def test_a_write_that_takes_a_replay_keeps_the_drafts_before_it(alice, store):
    base, task = Branch.after(alice.log.read_bytes()), alice.api.show("T001")["id"]
    alice.append(
        join([base.fork(name, lag).claim(f"C-{name}", task, 10**7) for lag, name in enumerate(["ann", "ben"])])
    )
    alice.api.reconcile()
    with transaction.begin(store, AUTHOR) as work:
        deleted = task_closing.delete_task(work, "T002")["id"]
        keep.keep(work, "C-ben")
        assert work.state.tasks[task].claim_id == "C-ben" and not work.state.tasks[deleted]
