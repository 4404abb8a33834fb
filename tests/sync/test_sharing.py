"""Starting, joining, moving and leaving shared state: each refuses before it changes anything, and loses no event."""

import json
import os
import shutil
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.errors import Code
from anvil_merge.git.repo import Repo
from anvil_merge.install import installer
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.storage import evidence_buffer, projection, store_lookup
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BadBranch
from anvil_merge.sync import incoming_events, joining, pacing, retired_log, settings_merge, sharing
from anvil_merge.sync.remote import NoRoute, Remote, Unreachable
from anvil_merge.sync.tracked_peer import TrackedPeer

from support.events import Branch, ids_in, token
from support.hub import BRANCH, MARKER, Hub, Machine
from support.probes import before, failing, is_locked, killed_before, locks_at, once_before, refusal

SEGMENT = "events-000001.jsonl"
LOCAL_MODE = (
    b'{"timestamp":"2026-06-10T09:00:00Z","actor":"ann","action":"project.created","target_kind":"project",'
    b'"target_id":"demo","payload_json":{"id":"demo"},"id":"E000001"}\n'
)


@pytest.fixture
def hub(team):
    return team.hub


@pytest.fixture
def bob(team):
    return team.bob


@pytest.fixture
def unjoined(bob):
    """Bob as he was before he joined."""
    shutil.rmtree(bob.path / ".git/anvil")
    bob("git update-ref -d refs/anvil/state")
    return bob


@pytest.fixture
def founder(hub, unjoined):
    """Bob as he would be if nobody had shared."""
    hub.git("branch", "-D", BRANCH)
    unjoined("git fetch -q --prune")
    return unjoined


def is_shared(machine):
    return Project(machine.root, must_exist=False).is_shared


def backups(machine):
    folder = Folder(str(machine.log.parent))
    return [Path(path).read_bytes() for path in evidence_buffer.paths(folder, "backup-")]


def note_after(log, text):
    return Branch.after(log).note(text).line + b"\n"


# Starting


@pytest.mark.parametrize("name", ["config.yaml", "id_mapping.json", "allowed-findings"])
def test_a_secret_in_a_file_stops_a_start_before_anything_changes(hub, founder, name):
    founder.write(f".anvil/{name}", f'{{"key": "{token()}"}}\n')
    assert refusal(founder.share).code == Code.SECRET and not is_shared(founder) and not hub.tip


def test_a_start_takes_along_a_pending_event_that_git_removed(hub, founder):
    log = founder.log.read_bytes()
    founder.note("pending")
    founder.log.write_bytes(log)
    founder.share()
    assert b"pending" in hub.log and founder.log.read_bytes() == log


def test_a_start_makes_its_log_last_and_under_the_sync_lock(founder):
    folder = founder.folder
    with killed_before(installer, "install"):
        founder.share()
    assert not is_shared(founder)
    with locks_at(folder, SharedStore, "create") as held, killed_before(Remote, "push"):
        founder.share()
    assert "sync" in held[0]


def test_a_refused_start_is_not_taken_back_over_a_write_that_came_meanwhile(hub, founder):
    hub.hook("pre-receive", "exit 1")
    with once_before(Remote, "push", lambda: founder.note("meanwhile")):
        refusal(founder.share)
    assert is_shared(founder) and b"meanwhile" in founder.live


def test_a_refused_start_leaves_a_backup_and_the_hooks_that_were_there(hub, founder):
    hub.hook("pre-receive", "exit 1")
    refusal(founder.share)
    assert not is_shared(founder) and backups(founder) == [founder.log.read_bytes()]
    assert (founder.path / ".git/hooks/pre-commit").exists()


def test_a_refused_push_does_not_end_the_sharing_of_a_clone_that_had_started(hub, founder):
    with failing(Remote, "look", Unreachable("away", is_final=True)):
        refusal(founder.share)
    founder.note("only in the shared log"), hub.hook("pre-receive", "exit 1")
    refusal(founder.share)
    assert b"only in the shared log" in founder.live


def test_no_project_is_started_while_the_remote_cannot_say_whether_it_has_one(unjoined):
    shutil.rmtree(unjoined.log.parent)
    unjoined.go_offline()
    assert refusal(unjoined.share).code == Code.UNREACHABLE and not is_shared(unjoined)


def test_a_remote_that_does_not_exist_is_refused(founder):
    assert "no remote 'typo'" in str(refusal(founder.share, remote="typo")) and not is_shared(founder)


# Joining


def test_a_join_makes_its_log_under_the_sync_lock_and_never_over_one_that_is_there(unjoined):
    folder = unjoined.folder

    def another_joins():
        joining.join(str(unjoined.root))
        unjoined.note("kept")

    with once_before(SharedStore, "syncing", another_joins), locks_at(folder, installer, "install") as held:
        joining.join(str(unjoined.root))
    assert b"kept" in unjoined.live and held == [{"sync"}]


@pytest.mark.parametrize("end", [b"oops\n", b'{"timestamp":"2027'], ids=["broken", "cut short"])
def test_a_damaged_branch_is_not_joined(hub, unjoined, end):
    hub.edit({SEGMENT: hub.log + end})
    assert isinstance(refusal(joining.join, str(unjoined.root)), BadBranch) and not is_shared(unjoined)


def test_a_link_in_the_worktree_does_not_lead_a_join_out_of_the_clone(hub, unjoined, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (unjoined.path / "link").symlink_to(outside)
    hub.edit({"state.json": json.dumps(json.loads(hub.file("state.json")) | {"path": "link"}).encode()})
    assert isinstance(refusal(joining.join, str(unjoined.root)), BadBranch) and not os.listdir(outside)


@pytest.mark.parametrize("own", ["another project", "the same, beside its original"])
def test_only_a_renamed_folder_is_given_the_clones_shared_log(bob, own):
    other, shared = Machine(bob.path, "other"), bob.folder.log
    other.write(".anvil/events.jsonl", bob.log.read_text())
    if own == "another project":
        other.log.write_bytes(Branch.with_tasks("T1").data), bob.log.unlink()
    joining.join(str(other.root))
    assert os.path.exists(shared)
    assert not isinstance(store_lookup.find(str(other.root)), SharedStore)


# The logs of the worktrees


@pytest.mark.parametrize(
    ("log", "notice"),
    [(Branch.with_tasks("T1").data, "were not merged"), (LOCAL_MODE * 2, "local mode")],
    ids=["another project", "local mode"],
)
def test_a_tracked_log_that_does_not_belong_is_left_out(bob, log, notice):
    shared, store = bob.live, bob.store
    bob.log.write_bytes(log)
    assert not TrackedPeer(store).pull().events and bob.live == shared and notice in store.reporter.take()[0]


def test_a_tracked_log_that_could_not_be_taken_in_is_tried_again(bob):
    bob.append(note_after(bob.log.read_bytes(), "late"))
    with failing(incoming_events, "absorb", Unreachable("not now")):
        TrackedPeer(bob.store).pull()
    assert len(TrackedPeer(bob.store).pull().events) == 1


def test_a_write_that_only_a_worktrees_journal_has_is_taken_in(bob):
    tracked, event = store_lookup.in_worktree(Folder(str(bob.log.parent))), Branch.after(bob.live).note()
    TrackedPeer(bob.store).pull()
    tracked.make_journal(), tracked.journal.add([event])
    assert TrackedPeer(bob.store).pull().events == [event]


def test_the_archives_and_false_alarms_of_any_worktree_are_taken_in(bob):
    bob("git worktree add -q ../job")
    job, log = Machine(bob.path.parent / "job"), bob.log.read_bytes()
    job.write(".anvil/events-archive-1.jsonl", (log + note_after(log, "archived")).decode())
    job.write(".anvil/allowed-findings", "0123456789ab\n")
    job.log.write_bytes(log[: log.index(b"\n") + 1])
    TrackedPeer(bob.store).pull()
    assert b"archived" in bob.live and "0123456789ab" in Path(bob.folder.allowed).read_text()


@pytest.mark.parametrize("more", [b"", b"unshared"])
def test_an_uncommitted_log_is_moved_away_only_if_all_of_it_is_shared(bob, more):
    bob("git checkout -q --orphan fresh")
    bob.append(more and note_after(bob.live, "unshared"))
    log, config = bob.log.read_bytes(), (bob.log.parent / "config.yaml").read_bytes()
    tracked = store_lookup.in_worktree(Folder(str(bob.log.parent)))
    tracked.view().close(), tracked.make_journal(), tracked.journal.add(Log(log).events)
    with locks_at(tracked.folder, SharedStore, "read") as held:
        retired_log.retire(bob.store)
    assert "log" in held[0] and os.path.exists(tracked.journal.path) == bool(more)
    assert bob.log.exists() == bool(more) == bool(projection.databases(tracked.folder))
    assert set(backups(bob)) == (set() if more else {log, config})
    assert (".anvil/events.jsonl" in bob("git ls-files").stdout) == bool(more)  # it was staged


def test_a_project_with_one_task_is_not_taken_for_a_mistaken_start():
    assert retired_log.is_blank(Log(Branch.with_tasks().data))
    assert not retired_log.is_blank(Log(Branch.with_tasks("T1").data))


def test_a_committed_log_is_never_moved_away(bob):
    bob.log.write_bytes(bob.live[: bob.live.index(b"\n") + 1]), bob.commit()
    retired_log.give_way(bob.store, str(bob.root)), retired_log.retire(bob.store)
    assert bob.changes == {MARKER}


def test_a_folder_keeps_its_own_files_and_false_alarms(bob):
    folder = Folder(str(bob.log.parent))
    config = Path(folder.config).read_bytes()
    Path(folder.allowed).write_text("own\nboth\n")
    settings_merge.apply(folder, {"config.yaml": b"other: 1\n", "allowed-findings": b"theirs\r\nboth"})
    assert Path(folder.config).read_bytes() == config and Path(folder.allowed).read_text() == "theirs\nboth\nown\n"


# Leaving


@pytest.mark.parametrize("only_in", ["the tracked log", "the journal"])
def test_leaving_keeps_every_event_in_the_log_and_in_a_backup(bob, only_in):
    published = bob.live
    bob.note("kept") if only_in == "the journal" else bob.append(note_after(published, "kept"))
    Path(bob.folder.log).write_bytes(published)
    tracked, store = bob.log.read_bytes(), bob.store
    with locks_at(store.folder, SharedStore, "back_up") as held:
        left = sharing.leave(store)
    log = bob.log.read_bytes()
    assert b"kept" in log and held[0] >= {"sync", "log"}
    assert Path(left.backup).read_bytes() == log and tracked in backups(bob)


@pytest.mark.parametrize("log", [Branch.with_tasks("T1").data, LOCAL_MODE], ids=["another project", "local mode"])
def test_leaving_overwrites_no_other_log(bob, log):
    bob.note("unpublished"), bob.log.write_bytes(log)
    refusal(bob.api.leave)
    assert bob.log.read_bytes() == log and b"unpublished" in bob.live


def test_a_clone_that_left_keeps_the_teams_rules_and_marker_and_does_not_join_again(bob):
    bob.write(MARKER, "moved\n"), bob("git rm -q .anvil/config.yaml"), bob.commit()
    Path(bob.folder.config).write_text("secrets: {rules: {door: 'door[0-9]+'}}\n")
    bob.api.leave()
    assert bob.changes == {".anvil/config.yaml"} and bob.note("door" + "48151623")["redacted"]
    bob.api.install()
    assert "left" in str(refusal(bob.sync)) and not is_shared(bob)


# Moving


@pytest.fixture
def new(hub, bob):
    home = Hub(hub.path.with_name("new.git"))
    bob(f"git remote add new {home.url}")
    return home


def test_the_state_does_not_move_onto_another_projects(hub, bob, new):
    other = Branch.with_tasks("T1")
    name = f"{new.path.parent.name}/new"
    new.edit({"state.json": json.dumps({"format": 1, "path": "", "id": other.events[0].id, "home": name}).encode()})
    tips = hub.tip, new.tip
    assert "another project" in str(refusal(bob.share, remote="new")) and (hub.tip, new.tip) == tips


def test_a_move_that_is_refused_leaves_the_clone_at_the_old_home(hub, bob, new):
    new.hook("pre-receive", "exit 1")
    tip = hub.tip
    with locks_at(bob.folder, Remote, "push") as held:
        refusal(bob.share, remote="new")
    assert held == [{"sync"}]
    assert bob.store.head == hub.tip == tip == bob("git rev-parse refs/anvil/state").stdout.strip()
    assert bob.store.remote == "origin" and not bob.store.unpublished()


def test_a_move_brings_no_dropped_event_back_and_keeps_the_old_homes_other_files(hub, bob, new):
    log, late = hub.log, Branch.after(hub.log).note("given up")
    bob.store.note_dropped(1, [late], b"")
    with once_before(Remote, "push", lambda: hub.edit({SEGMENT: log + join([late]), "vercel.json": b"{}"})):
        bob.share(remote="new")
    assert new.log == bob.live == log and set(hub.entries) == {"state.json", "vercel.json"}


def test_a_move_takes_nothing_from_an_old_home_that_has_not_followed_a_purge(hub, bob, new):
    log = hub.log
    hub.edit({"purges": b"2027-01-01T00:00:00Z purge 00\n"})
    undo = {SEGMENT: log + note_after(log, "from before the purge"), "purges": None}
    with once_before(Remote, "push", lambda: hub.edit(undo)):
        bob.share(remote="new")
    assert ids_in(new.log) == ids_in(bob.live) == ids_in(log)


def test_a_move_fails_while_the_old_home_may_still_confirm_claims(hub, bob, new):
    with failing(Remote, "push", Unreachable("reset"), when=lambda remote, *_: remote.name == "origin"):
        assert "may still confirm claims" in str(refusal(bob.share, remote="new"))
    assert SEGMENT in hub.entries and bob.store.head == new.tip


def test_the_old_home_stays_open_until_its_last_event_is_at_the_new_one(hub, bob, new):
    def late_event_and_a_closed_door(*_):
        if new.tip and b"late" not in hub.log:
            hub.edit({SEGMENT: hub.log + note_after(hub.log, "late")}), new.hook("pre-receive", "exit 1")

    with before(Remote, "look", late_event_and_a_closed_door):
        assert "may still confirm claims" in str(refusal(bob.share, remote="new"))
    assert b"late" in hub.log and b"late" in bob.live


def test_a_busy_old_home_is_closed_however_many_races_that_takes(hub, bob, new, monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_loss", lambda *_: 0)
    with rivals_first_at(hub, times=6):
        bob.share(remote="new")
    assert json.loads(hub.file("state.json"))["signpost"] and new.log.count(b"a rival's") == 6


def test_a_move_that_never_gets_its_turn_at_the_old_home_fails(hub, bob, new, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE_SECONDS", 0)
    with rivals_first_at(hub, times=99):
        problem = refusal(bob.share, remote="new")
    assert problem.code == Code.CROWDED and "may still confirm claims" in str(problem)


def rivals_first_at(hub, times):
    """Have another machine publish a note just before each of the next pushes to a hub."""

    def publish(remote, *_):
        if remote.route.url == hub.url and (count := hub.log.count(b"a rival's")) < times:
            hub.edit({SEGMENT: hub.log + note_after(hub.log, f"a rival's {count}")})

    return before(Remote, "push", publish)


def test_a_repository_that_was_renamed_gets_no_signpost_over_its_own_state(hub, bob):
    (renamed := hub.path.with_name("renamed.git")).symlink_to(hub.path)
    bob(f"git remote add renamed {renamed.as_uri()}")
    bob.share(remote="renamed")
    assert hub.log == bob.live and json.loads(hub.file("state.json"))["home"].endswith("/renamed")


def test_another_projects_state_is_not_closed_as_an_earlier_home(hub, bob, new):
    bob.share(remote="new")
    hub.edit({"state.json": Home("", "E-other", f"{hub.path.parent.name}/hub").text})
    tip = hub.tip
    bob.share(remote="new")
    assert hub.tip == tip


def test_a_sync_that_waited_during_a_move_goes_to_the_new_home(hub, bob, new):
    waited = Remote.of(bob.store)
    hub.hook("pre-receive", "exit 1")  # so that no signpost leads there
    bob.share(remote="new")
    assert waited.fetch() == new.tip and waited.name == "new"


def test_an_old_commit_does_not_send_a_clone_back_to_the_old_home(hub, bob, new):
    old = hub.file("state.json")
    bob.share(remote="new")
    new.edit({"state.json": old})
    remote = Remote.of(bob.store)
    assert remote.fetch() == new.tip and remote.name == "new"


# Which remote


def test_the_state_is_not_started_on_a_remote_that_was_guessed(hub, founder, new):
    founder("git remote rename origin team")
    assert "--remote NAME" in str(refusal(founder.share)) and not hub.tip and not new.tip


@pytest.fixture
def fork(hub):
    """A copy of the hub with its state, which still names the hub as its home."""
    copy = Hub(hub.path.with_name("fork.git"))
    hub.git("push", "-q", copy.url, "refs/heads/*:refs/heads/*")
    return copy


@pytest.mark.parametrize("is_away", [False, True])
def test_a_copy_on_a_fork_is_not_joined(unjoined, fork, is_away):
    unjoined(f"git remote set-url origin {fork.url} && git fetch -q")
    if is_away:
        shutil.rmtree(fork.path)
    assert isinstance(refusal(joining.join_if_shared, Repo(str(unjoined.root)), str(unjoined.root)), NoRoute)
    assert not is_shared(unjoined)


def test_a_copy_becomes_the_state_only_when_a_person_names_it(hub, unjoined, fork):
    unjoined(f"git remote set-url origin {fork.url}")
    tips = hub.tip, fork.tip
    assert isinstance(refusal(unjoined.share), NoRoute) and (hub.tip, fork.tip) == tips
    unjoined.share(remote="origin")
    header = json.loads(fork.file("state.json"))
    assert header["home"].endswith("/fork") and header["moves"] == 1 and hub.tip == tips[0]


def test_the_state_of_a_remote_with_other_code_is_not_joined(hub, unjoined, new):
    unjoined("git remote rename origin library && git remote rename new origin && git checkout -q --orphan own")
    unjoined("git rm -rqf .anvil && git commit -q --no-verify --allow-empty -m own")
    assert "there is no" in str(refusal(joining.join, str(unjoined.root))) and not is_shared(unjoined)


@pytest.mark.parametrize("ref", [f"refs/remotes/origin/{BRANCH}", "refs/anvil/state"])
def test_a_clone_whose_refs_are_packed_still_knows_that_it_must_join(hub, unjoined, ref):
    unjoined(f"git update-ref -d refs/remotes/origin/{BRANCH} && git update-ref {ref} {hub.tip} && git pack-refs --all")
    assert refusal(unjoined.api.claim, "T001").code == Code.NOT_JOINED


# Other folders


def test_an_untracked_log_in_local_mode_is_not_moved_away(bob):
    bob("git checkout -q --orphan fresh")
    bob.log.write_bytes(LOCAL_MODE)
    retired_log.retire(bob.store)
    assert bob.log.read_bytes() == LOCAL_MODE


def test_a_renamed_folder_keeps_what_was_written_before_and_after_the_rename(bob):
    bob.note("before"), bob("mkdir api && git mv .anvil api/ && git commit -qm rename --no-verify")
    moved = Machine(bob.path, "api")
    log = moved.log.read_bytes()
    moved.note("after"), moved.log.write_bytes(log)
    with before(os, "rename", lambda *_: is_locked(bob.path / ".git/anvil/project/syncing")) as locked:
        TrackedPeer(joining.join(str(moved.root))).pull()
    assert b"before" in moved.live and b"after" in moved.live and all(locked)


def test_a_clone_that_shares_later_does_not_overrule_the_teams_settings(hub, unjoined):
    hub.edit({"config.yaml": b"share_output: false\n"})
    unjoined.write(".anvil/config.yaml", "share_output: true\n")
    unjoined.share()
    assert b"share_output: false" in hub.file("config.yaml")
