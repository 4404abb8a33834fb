"""Each step of the bridge on its own: what it holds, what it refuses, and what it writes first."""

import json
import os
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Code
from anvil_merge.storage import evidence_buffer, scrub_originals
from anvil_merge.storage.clone_database import Fact
from anvil_merge.sync import incoming_events, local_catch_up, sharing
from anvil_merge.sync.purge import local_cleanup
from anvil_merge.sync.workspace import id_map, ownership, prd_files, workspace_lock
from anvil_merge.sync.workspace.id_map import IdMap
from anvil_merge.sync.workspace.peer import WorkspaceSync

from support.bridged import fresh_pair
from support.events import Branch, token
from support.probes import (
    before,
    failing,
    flushes,
    is_locked,
    killed_before,
    locks_at,
    locks_held,
    mode_of,
    once_before,
    refusal,
)


@pytest.fixture
def ann(tmp_path):
    _, laptop, _ = fresh_pair(tmp_path)
    with laptop.at_home():
        yield laptop


def bridge(laptop):
    return WorkspaceSync(laptop.store, Workspace(str(laptop.workspace)))


def anvil_notes(laptop, text, **fields):
    """Append a line as anvil would."""
    line = json.loads(Branch.after(laptop.live).fork("ann", lag=1).note(text, "T001").line)
    del line["lamport"], line["parent_event_id"]
    laptop.append(json.dumps(line | {"id": f"E{len(laptop.events) + 1:06d}"} | fields).encode() + b"\n")


def team_notes(laptop, text):
    incoming_events.absorb(laptop.store, [Branch.after(laptop.live, "ben").note(text, "T001")])


def test_the_bridge_works_under_the_logs_lock_and_appends_durably_under_anvils(ann):
    anvil_notes(ann, "ours"), team_notes(ann, "theirs")
    folder = ann.folder
    with (
        flushes() as is_durable,
        locks_at(folder, id_map, "load") as loading,
        before(id_map, "save", lambda *_: (locks_held(folder), is_durable(ann.log))) as saving,
        before(prd_files, "follow", lambda *_: is_locked(ann.log)) as writing,
    ):
        bridge(ann).pull(), bridge(ann).push()
    assert all("log" in held for held in loading + [held for held, _ in saving]) and writing == [True] and saving[-1][1]


def test_what_anvil_writes_just_before_the_lock_is_taken_is_not_written_over(ann):
    with once_before(workspace_lock, "idle", lambda: anvil_notes(ann, "just in time")):
        bridge(ann).push(anew=True)
    assert b"just in time" in ann.live and b"just in time" in ann.log.read_bytes()


def test_a_line_counts_as_sent_only_once_the_shared_log_has_it_and_its_original_is_kept(ann):
    anvil_notes(ann, f"use {token()}")
    with killed_before(incoming_events, "absorb"):
        bridge(ann).pull()
    assert len(list(scrub_originals.originals(ann.folder))) == 1
    assert len(bridge(ann).pull().events) == 1 and token().encode() not in ann.live


def test_an_event_counts_as_received_only_once_anvils_log_has_it(ann):
    team_notes(ann, "theirs")
    with failing(system, "append"), pytest.raises(OSError):
        bridge(ann).push()
    assert not any("anew" in notice for notice in ann.sync()["notices"]) and ann.log.read_bytes().count(b"theirs") == 1


def test_a_line_that_anvil_is_still_writing_is_sent_once_it_is_whole(ann):
    anvil_notes(ann, "first"), anvil_notes(ann, "second")
    whole = ann.log.read_bytes()
    ann.log.write_bytes(whole[:-20])
    assert len(bridge(ann).pull().events) == 1
    ann.log.write_bytes(whole)
    assert len(bridge(ann).pull().events) == 1


def test_an_id_map_covers_only_the_very_bytes_that_it_saw():
    ids = IdMap(withheld=["kept"])
    ids.extend_over(b"one\n"), ids.extend_over(b"two\n")
    assert [ids.covers_start_of(log) for log in (b"one\ntwo\nmore\n", b"one\ntoo\n", b"one\n")] == [True, False, False]
    assert ids.emptied() == IdMap(withheld=["kept"])


def test_a_hash_id_in_a_local_mode_log_is_refused(ann):
    shared = ann.live
    anvil_notes(ann, "stray", id="E-0123456789ab", lamport=99, parent_event_id=None)
    assert "git-mode id" in str(refusal(bridge(ann).pull)) and ann.live == shared


def test_a_workspace_in_git_mode_is_redacted_and_must_hold_this_project(ann):
    shared = ann.live
    other = Branch.of_anvil()
    ann.log.write_bytes(other.data)
    assert "another project" in str(refusal(bridge(ann).pull)) and ann.live == shared
    ann.log.write_bytes(shared + Branch.after(shared).note(f"use {token()}", "T001").line + b"\n")
    assert len(bridge(ann).pull().events) == 1 and token().encode() not in ann.live


def test_a_workspace_is_left_alone_while_anvil_repairs_it(ann):
    team_notes(ann, "theirs")
    (ann.workspace / ".local-event-recovery.json").touch()
    log = ann.log.read_bytes()
    assert "repair" in str(refusal(bridge(ann).push)) and ann.log.read_bytes() == log


def test_a_rewrite_backs_up_the_log_and_empties_the_database_before_the_new_log_is_there(ann):
    log, database = ann.log.read_bytes(), ann.workspace / "state.db"
    ann.log.chmod(0o640)
    leftovers = [Path(f"{database}{suffix}") for suffix in ("-wal", "-shm")]

    def is_ready(source, target):
        backups = [Path(path).read_bytes() for path in evidence_buffer.paths(folder, "workspace-")]
        is_empty = database.read_bytes() == b"" and not any(path.exists() for path in leftovers)
        return target != str(ann.log) or (backups == [log] and is_empty and is_locked(source))

    def anvil_was_killed():
        for path in leftovers:
            path.touch()

    folder = ann.folder
    with once_before(workspace_lock, "replace", anvil_was_killed), before(os, "replace", is_ready) as renames:
        bridge(ann).push(anew=True)
    assert all(renames) and mode_of(ann.log) == 0o640


def test_a_write_passes_its_news_on_without_waiting_long_for_anvil_or_failing_with_it(ann):
    team_notes(ann, "theirs")
    store = ann.store
    with failing(workspace_lock, "idle"), before(workspace_lock, "idle", lambda _, wait: wait) as waits:
        local_catch_up.pass_on(store)
    assert waits[0] <= 2 and "No space" in store.reporter.take()[0]


def test_a_sync_fails_if_anvil_did_not_get_the_news(ann):
    team_notes(ann, "theirs")
    with failing(workspace_lock, "idle"):
        assert refusal(ann.sync).code == Code.IO


def test_what_could_not_be_taken_from_anvil_is_tried_again_by_the_next_read(ann):
    anvil_notes(ann, "ours")
    with failing(incoming_events, "absorb"):
        local_catch_up.catch_up(ann.store)
    local_catch_up.catch_up(ann.store)
    assert b'"ours"' in ann.live


def test_leaving_gives_anvil_what_it_lacks(ann):
    team_notes(ann, "theirs")
    sharing.leave(ann.store)
    assert b"theirs" in ann.log.read_bytes()


def test_a_copy_of_a_clone_does_not_take_over_the_originals_claims(ann, tmp_path):
    store, workspace = ann.store, Workspace(str(ann.workspace))
    store.database.set(Fact.MADE_IN, workspace.path, "C001")
    ownership.settle_in(store, workspace)
    ownership.settle_in(store, Workspace(str(tmp_path / "of the copy")))
    assert store.database.get(Fact.MADE_IN, "C001") == workspace.path


def test_anvils_config_keeps_what_is_this_machines(ann):
    config = ann.workspace / "config.yaml"
    config.write_text(own := "project_name: mine\nllm_provider: custom\nevents_storage: local\n")
    bridge(ann).push(anew=True)
    assert config.read_text() == own


def test_a_workspace_in_git_mode_with_a_secret_that_cannot_be_redacted_is_refused(ann):
    shared = ann.live
    ann.log.write_bytes(shared + Branch.after(shared).add("progress.attested", "C1", notes=token()).line + b"\n")
    assert "holds a secret" in str(refusal(bridge(ann).pull)) and ann.live == shared


def test_what_anvil_writes_during_a_purge_loses_the_purged_secret_too(ann):
    anvil_notes(ann, f"open {(secret := 'door' + '48151623')}")
    local_cleanup.schedule(ann.store, [secret])
    assert len(bridge(ann).pull().events) == 1 and secret.encode() not in ann.live


def test_of_two_equal_lines_only_one_is_taken_for_sent_after_a_crash(ann):
    anvil_notes(ann, "again")
    first = ann.events[-1]
    bridge(ann).pull(), ann.store.database.forget(Fact.ID_MAP)
    ann.append(json.dumps(first | {"id": f"E{len(ann.events) + 1:06d}"}).encode() + b"\n")
    assert len(bridge(ann).pull().events) == 1


def test_a_write_that_stands_without_the_remote_reaches_anvil(ann):
    ann.claim("T001"), ann.go_offline()
    assert ann.api.release("T001")["confirmed"] is False
    assert ann.events[-1]["action"] == "claim.released"
