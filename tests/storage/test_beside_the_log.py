"""What is kept beside a log, from the projection to the evidence, stays true as the log and git change under it."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from anvil_merge.anvil.replayable_lines import carrier_for
from anvil_merge.api import Project
from anvil_merge.errors import Busy, Code
from anvil_merge.log.lines import join
from anvil_merge.storage import (
    aliases,
    evidence_buffer,
    projection,
    projection_blocks,
    projection_builder,
    reconcile_log,
    removed_worktrees,
    store_lookup,
    unmigrated_log,
)
from anvil_merge.storage.elsewhere import line_cache, merged_view
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.logfile import LogFile
from anvil_merge.storage.pending_lookup import GitLookup

from support.events import Branch
from support.probes import before, failing, killed_before, locks_at, mode_of, once_before, refusal
from support.shell import Clone


@pytest.fixture
def store(alice):
    return alice.api.store


def settled(clone):
    """Read until the projection trusts the files' stamps, as it does not in the clock tick of a write."""
    store, deadline = clone.api.store, time.monotonic() + 60
    while not store.query(lambda view: view.meta["stamp"] and view.meta["inputs_stamp"]):
        assert time.monotonic() < deadline
        time.sleep(0.002)


def run_in_projection(store, *statements):
    with closing(sqlite3.connect(projection.databases(store.folder)[0])) as db, db:
        for statement in statements:
            db.execute(statement)


# The projection


def test_a_projection_of_another_release_is_not_believed(alice, store):
    settled(alice)
    run_in_projection(store, "UPDATE tasks SET title = 'old'", "UPDATE meta SET value = 'old' WHERE key = 'version'")
    assert alice.titles == ["one", "three", "two"]


def test_the_projection_follows_the_id_mapping_and_the_aliases(alice, store):
    settled(alice)
    one, two = (alice.api.show(name)["id"] for name in ("T001", "T002"))
    Path(store.folder.id_mapping).write_text(json.dumps({"OLD": one}))
    assert alice.api.show("OLD")["id"] == one
    settled(alice)
    Path(aliases.path(store.folder)).write_text(f"T001 {two}\nT002 {one}\n")
    assert alice.api.show("T001")["id"] == two


def test_a_write_that_only_the_journal_has_is_seen_by_every_reader(alice, store):
    alice.write(".git/MERGE_HEAD", alice.head)
    log, stamp = alice.log.read_bytes(), store.stamp()
    settled(alice)
    alice.api.add_task("four")
    assert "four" in alice.titles and store.stamp() != stamp and alice.log.read_bytes() == log


def test_a_read_leaves_a_database_of_anvils_alone(alice):
    path = alice.log.with_name("state.db")
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE execution_bundles (id)")
    anvils = path.read_bytes()
    assert len(alice.titles) == 3
    projection.remove(alice.api.folder)
    assert path.read_bytes() == anvils


def test_a_projection_is_ignored_by_git_where_no_rule_covers_it(alice):
    alice("git rm -q .anvil/.gitignore && rm -f .git/info/exclude .anvil/state.db"), alice.commit()
    assert len(alice.titles) == 3 and alice.is_clean


def test_a_snapshot_is_not_replayed_without_all_that_it_covers(alice):
    early = Branch.after(alice.log.read_bytes()).task("T-early")
    alice.add("four"), alice.api.compact()
    alice.append(join([early]))
    assert "T-early" in alice.titles
    settled(alice)
    for path in alice.api.folder.archives():
        Path(path).unlink()
    assert "no archive" in str(refusal(alice.api.status))


# A tracked log


def test_a_write_waits_in_the_journal_while_a_hook_runner_is_at_work(alice, monkeypatch):
    log = alice.log.read_bytes()
    monkeypatch.setenv("PRE_COMMIT", "1")
    alice.api.add_task("four")
    assert alice.log.read_bytes() == log and "four" in alice.titles


def test_an_event_is_not_restored_into_a_merge_that_began_meanwhile(alice):
    log = alice.log.read_bytes()
    alice.api.add_task("four"), alice.log.write_bytes(log)
    with once_before(LogFile, "read", lambda: alice.write(".git/MERGE_HEAD", alice.head)):
        assert "four" in alice.titles
    assert alice.log.read_bytes() == log


def test_a_new_project_backs_up_what_was_pending_in_the_old_one(alice, store):
    alice.api.add_task("four")
    pending = store.journal.read()
    store.create()
    [backup] = evidence_buffer.paths(store.folder, "backup-")
    assert Path(backup).read_bytes() == pending and store.read().data == b""


def test_a_pending_event_is_not_put_into_a_log_from_before_the_migration(alice, tmp_path):
    alice.api.add_task("four")
    (tmp_path / "old").mkdir()
    old = Path(Project.init(tmp_path / "old", local=True).folder.log).read_bytes()
    store = alice.api.store
    alice.log.write_bytes(old), store.refresh()
    assert store.read().data == alice.log.read_bytes() == old and store.journal.size()


def test_a_dry_run_settles_nothing(alice, store):
    task = alice.api.show("T001")["id"]
    base = Branch.after(alice.log.read_bytes())
    alice.append(join([base.fork(name).claim(f"C-{name}", task) for name in ("ann", "ben")]))
    log = alice.log.read_bytes()
    assert reconcile_log.settle(store, dry_run=True).conflicts and alice.log.read_bytes() == log
    assert reconcile_log.settle(store).changed and alice.log.read_bytes() != log


def test_the_link_that_guards_a_local_log_follows_a_rewrite_and_outlasts_git(tmp_path):
    clone = Clone.init(tmp_path / "old")
    store = Project.init(clone.root, local=True).store
    unmigrated_log.protect(store.folder)
    with store.locked() as file:
        file.replace(first := file.read() + b"\n")
    clone.log.unlink(), clone.log.write_bytes(Branch.with_tasks().data)
    unmigrated_log.release(store.folder), unmigrated_log.forget(store.folder, store.folder.log)
    assert Path(unmigrated_log.survivor(store.folder)).read_bytes() == first
    clone.log.unlink(), clone.log.write_bytes(first + b"\n")
    unmigrated_log.protect(store.folder)
    assert [Path(path).read_bytes() for path in evidence_buffer.paths(store.folder, "backup-")] == [first]


def test_a_project_above_the_repository_is_not_this_ones(alice):
    inner = Clone.init(alice.path / "vendor")
    assert store_lookup.find(str(inner.root)) is None


# The rest of the clone


@pytest.fixture
def job(alice):
    alice("git worktree add -q ../job")
    return Clone(alice.path.parent / "job")


def test_the_clones_cache_is_private_and_is_used_under_the_clones_lock(alice, store, job):
    job.api.add_task("four")
    with locks_at(store.folder, line_cache.Cache, "keep") as held, merged_view.look(store) as found:
        assert len(found.lines) == 1
    assert all("clone" in locks for locks in held) and mode_of(line_cache.location(store.folder)) == 0o700


def test_a_clone_that_is_busy_is_not_taken_for_one_with_no_claims(store, job):
    with failing(line_cache.Cache, "read", Busy("taken")):
        assert refusal(merged_view.look(store).__enter__).code == Code.BUSY


def test_a_claim_that_waits_in_another_worktrees_journal_is_seen_at_once(alice, job):
    alice.api.next()
    (alice.path / ".git/worktrees/job/MERGE_HEAD").write_text(alice.head)
    job.api.claim("T001")
    assert refusal(alice.api.claim, "T001").code == Code.TAKEN


# Evidence


def test_output_is_private_ignored_and_found_only_while_it_is_unchanged(alice, store):
    with evidence_buffer.keeping_output(store.folder, b"1 passed") as sha256:
        copies = [Path(evidence_buffer.locate_output(store.folder, sha256)[0])]
    copies.append(alice.log.parent / evidence_buffer.output_path(sha256))
    assert [mode_of(path) for path in copies] == [0o600] * 2 and (copies[1].parent / ".gitignore").read_text() == "*\n"
    with pytest.raises(KeyError), evidence_buffer.keeping_output(store.folder, b"1 passed"):
        raise KeyError  # the refusal of a later write must not take the earlier one's evidence
    assert all(path.exists() for path in copies)
    for path in copies:
        path.write_text("1 failed")
    assert evidence_buffer.locate_output(store.folder, sha256) is None


# Aliases


def test_an_alias_is_not_glued_to_a_line_that_was_cut_short_or_taken_from_a_task(alice, store):
    alice.append(join([Branch.after(alice.log.read_bytes()).task("T004")]))
    path = Path(aliases.path(store.folder))
    path.write_bytes(path.read_bytes().rstrip())
    alice.api.rebuild()
    added = aliases.assign(store.folder, ["T-abcdef"], taken=["T004"])
    assert added["T-abcdef"] == "T005" and path.read_text().splitlines()[-1] == "T005 T-abcdef"


# What is in the way of a claim elsewhere


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (lambda api: api.delete_task("T001"), "was deleted in"),
        (lambda api: api.close_task("T001", "no"), "is closed in"),
    ],
    ids=["deleted", "closed"],
)
def test_a_task_that_was_ended_in_another_worktree_is_not_claimed(alice, job, end, said):
    end(job.api)
    assert said in str(refusal(alice.api.claim, "T001"))


def test_what_anvil_and_we_keep_beside_the_log_is_ignored(alice):
    own = ["state.db-wal", "merge.db", ".evidence-buffer/x", ".local/x", "events.jsonl.new.tmp"]
    for name in [*own, "audit.jsonl", "packets/x", "proofs/x", "events.jsonl.bak", "x.orig", "scan.db", "tmp/x"]:
        alice.write(f".anvil/{name}", "")
    assert alice.is_clean


# Worktrees that are gone


def test_the_writes_of_a_removed_worktree_are_kept_until_a_commit_holds_them(alice, store, job):
    job.api.add_task("four")
    log, line = alice.log.read_bytes(), job.log.read_bytes().splitlines(keepends=True)[-1]
    alice("git worktree remove --force ../job")
    with killed_before(Journal, "rewrite"):
        removed_worktrees.stranded(store)
    alice.append(line)  # as from a patch, which a reset then takes away
    assert not removed_worktrees.stranded(store)
    alice.log.write_bytes(log)
    assert [join(left.events) for left in removed_worktrees.stranded(store)] == [line]


def test_a_new_worktree_of_the_same_name_has_a_journal_of_its_own(alice, store, job):
    job.api.add_task("four")
    alice("git worktree remove --force ../job && git worktree add -q ../job")
    job.api.store.make_journal()
    assert not job.api.store.journal.events() and len(removed_worktrees.stranded(store)) == 1


# Where git has the pending events


def test_a_pending_event_is_restored_although_the_log_has_a_later_one(alice):
    alice.api.add_task("four"), alice.api.add_task("five")
    *committed, _, last = alice.log.read_bytes().splitlines(keepends=True)
    alice.log.write_bytes(b"".join([*committed, last]))
    assert "four" in alice.titles and b'"four"' in alice.log.read_bytes()


def lookup(store):
    return GitLookup(store.folder, store.worktree, store.database)


def test_a_log_that_was_stashed_as_an_untracked_file_is_found(alice, store):
    alice.api.add_task("four")
    alice("git rm -q --cached .anvil/events.jsonl && git commit -qm untrack --no-verify && git stash -qu")
    assert lookup(store).not_stashed(events := store.journal.events()) == [] != events


def test_only_lines_that_follow_the_staged_log_are_taken_for_appended(alice, store):
    staged, line = alice.log.read_bytes(), join([Branch.after(alice.log.read_bytes()).note()])
    for log, appended in ((staged + line, line), (line + staged, b"")):
        alice.log.write_bytes(log)
        assert lookup(store).unstaged_lines(str(alice.log)) == appended


def test_a_rebase_stands_in_only_for_the_events_of_its_own_commits(alice, store):
    onto, start = alice.head, alice.add("four").head
    assert [event.payload["title"] for event in lookup(store).being_rebased(start, onto)] == ["four"]


def test_a_log_that_is_a_link_is_not_one_that_git_carries(alice, tmp_path):
    alice.log.symlink_to(alice.log.rename(tmp_path / "elsewhere.jsonl"))
    assert alice.api.store.journal is None


# A projection that takes events back


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 1)


def test_more_events_can_leave_the_log_than_the_projection_can_take_back(alice, short_blocks, monkeypatch):
    monkeypatch.setattr(projection_builder, "UNDO_DEPTH", 1)
    alice.api.rebuild()
    alice.log.write_bytes(b"".join(alice.log.read_bytes().splitlines(keepends=True)[:2]))
    assert alice.titles == ["one"]


def test_a_projection_notices_that_an_event_has_gone_into_a_carrier(alice, store, short_blocks):
    log, event = alice.log.read_bytes(), Branch.after(alice.log.read_bytes()).note()
    alice.append(join([event])), alice.api.rebuild()
    alice.log.write_bytes(log + join([carrier := carrier_for(event)]))
    assert store.query(lambda view: view.value("SELECT carrier_id FROM events WHERE id = ?", event.id)) == carrier.id


def test_a_new_projection_does_not_meet_the_journal_of_the_old_one(alice):
    journal = alice.write(".anvil/state.db-journal", "")
    with before(os, "replace", lambda _, target: target.endswith("state.db") and journal.exists()) as met:
        alice.api.rebuild()
    assert not any(met)
