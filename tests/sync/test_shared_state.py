"""Shared state as a team uses it."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pygit2
import pytest

from anvil_merge import system
from anvil_merge.api import Project, SyncFailed
from anvil_merge.errors import Refusal
from anvil_merge.git import push_command
from benchmarks.logs import Author

from support import shell
from support.events import Branch, ids_in, token
from support.hub import BRANCH, Machine


def test_a_team_shares_claims_and_no_tree_is_touched(hub):
    alice = hub.founder()
    tracked = alice.log.read_bytes()
    assert "sent 4" in alice("anvil-merge share").stdout
    assert alice("git status --porcelain").stdout == "?? .anvil/state-moved\n"
    alice.commit()
    bob = hub.clone("bob")
    assert "shared state" in bob("anvil-merge install").stdout
    assert bob.json("claim T001")["confirmed"] is True
    assert "claimed by bob" in alice("anvil-merge claim T001", code=1).stderr
    assert "T001 is held by bob" in alice("anvil-merge sync T001", code=1).stderr
    assert bob.json("sync T001")["task"]["held"] is True
    assert alice.json("claim --next")["confirmed"] is True
    assert alice.claims == [("alice", "active"), ("bob", "active")]
    assert alice.api.conflicts() == []
    assert alice.is_clean and bob.is_clean and alice.log.read_bytes() == tracked
    assert alice.live == hub.log


def test_sync_says_what_came_what_went_and_who_lost(hub, alice, bob):
    bob.go_offline()
    offline = bob("anvil-merge claim T001 --offline --json")
    assert json.loads(offline.stdout)["confirmed"] is False
    assert "unconfirmed" in offline.output
    assert "could not fetch" in bob("anvil-merge sync T001", code=1).stderr
    assert alice.api.claim("T001")["confirmed"]  # later by the clock, but published first
    bob.go_online(hub)
    done = bob("anvil-merge sync T001", code=1)
    assert "Received 1 event and sent 2" in done.stdout
    assert "bob's claim" in done.stderr and "T001 is held by alice" in done.stderr
    assert alice.sync("T001")["task"]["held"]
    assert alice.live == bob.live == hub.log


def test_an_offline_claim_that_nobody_contests_is_confirmed_by_a_sync(hub, bob):
    bob.go_offline()
    assert bob.api.claim("T002", offline=True)["confirmed"] is False
    bob.go_online(hub)
    assert bob.sync("T002")["task"]["held"]
    assert bob.sync("T003")["task"]["holder"] is None
    assert not hours_later(bob, 24).sync("T002")["task"]["held"]
    with pytest.raises(Refusal, match="T999"):
        bob.sync("T999")


def test_a_confirmed_claim_that_was_given_up_leaves_the_task_to_an_offline_one(hub, alice, bob):
    bob.go_offline()
    bob.api.claim("T001", offline=True)
    assert alice.api.claim("T001")["confirmed"]
    alice.api.release("T001")
    alice.sync()
    bob.go_online(hub)
    assert bob.sync("T001")["task"]["held"]


def hours_later(machine, hours):
    return Project(machine.root, machine.name, clock=lambda: datetime.now(UTC) + timedelta(hours=hours))


@pytest.mark.parametrize("write", ["renew", "submit"])
def test_a_renewal_or_a_submission_keeps_other_machines_off_with_no_sync(alice, bob, write):
    alice.api.claim("T001", lease_minutes=30)
    assert not getattr(alice.api, write)("T001")["notices"]
    with pytest.raises(Refusal, match=r"claimed by alice|needs_review"):
        hours_later(bob, 1).claim("T001")


def test_a_submission_that_comes_too_late_says_so_at_once(alice, bob):
    alice.api.claim("T001", lease_minutes=30)
    hours_later(bob, 1).claim("T001")
    assert "claimed by bob" in alice("anvil-merge submit T001", code=1).stderr
    assert b"evidence.submitted" not in alice.live


def test_a_late_submission_does_not_undo_the_claim_that_followed_its_lease(hub, alice, bob):
    alice.api.claim("T001", lease_minutes=30)
    alice.go_offline()
    assert "not published" in alice("anvil-merge submit T001").stderr
    alice.go_online(hub)
    assert hours_later(bob, 1).claim("T001")["confirmed"]
    assert "alice" in {lost["actor"] for lost in alice.sync()["conflicts"]}
    assert bob.sync("T001")["task"]["held"]


def test_a_published_renewal_beats_an_offline_end_of_the_lease(hub, alice, bob):
    alice.api.claim("T001", lease_minutes=30)
    bob.sync()
    bob.go_offline()
    alice.api.renew("T001", lease_minutes=600)
    alice.sync()
    assert hours_later(bob, 1).claim("T001", offline=True)["confirmed"] is False
    bob.go_online(hub)
    assert not bob.sync("T001")["task"]["held"]
    assert alice.sync("T001")["task"]["held"]


def test_keep_travels_and_its_loser_is_told(hub, alice, bob):
    bob.go_offline()
    offline = bob.api.claim("T001", offline=True)
    alice.api.claim("T001")
    bob.go_online(hub)
    bob.sync()
    bob(f"anvil-merge keep {offline['id']}")
    assert bob.sync("T001")["task"]["held"]
    done = alice("anvil-merge sync T001", code=1)
    assert "alice's claim" in done.stderr and "held by bob" in done.stderr


def test_a_sync_inside_a_batch_is_refused(alice):
    project = alice.api
    with project.batch():
        project.add_task("more")
        with pytest.raises(Refusal, match="inside a batch"):
            project.sync()


def test_worktrees_share_one_log_with_no_remote(tmp_path):
    main = Machine.init(tmp_path / "solo")
    main.start_project()
    main("git worktree add -q ../side")
    side = Machine(tmp_path / "side")
    side.api.add_task("made before sharing")
    assert main.share()["remote"] is None
    assert "made before sharing" in main.titles
    (side.root / "src").mkdir()
    assert Project(side.root / "src", "side").claim("T001")["confirmed"]
    with pytest.raises(Refusal, match="claimed by side"):
        main.api.claim("T001")

    main("git init -q --bare ../late.git && git remote add origin ../late.git && git push -q origin main")
    assert main.share()["sent"] == len(ids_in(main.live))
    assert BRANCH in main("git push -q --all && git ls-remote origin").stdout


def test_push_publishes_and_a_read_has_what_a_fetch_brought(hub, alice, bob):
    alice.api.add_task("four")
    assert alice.api.status()["shared"]["unpublished"] == 1
    alice("git commit -q --allow-empty -m code && git push -q")
    assert alice.api.status()["shared"]["unpublished"] == 0
    assert "four" not in bob.titles
    bob("git fetch -q")
    assert "four" in bob.titles
    assert bob.api.status()["shared"]["synced_at"]


def test_a_prd_that_came_by_a_sync_is_gated_under_any_name(alice, bob):
    bob.install()
    alice.api.parse_prd("# Billing\n")
    alice.sync()
    bob("anvil-merge sync")
    bob.write("SPEC", f"# Billing\nUse {token()}.\n")
    assert "SPEC" in bob("git add SPEC && git commit -m x", code="fail").stderr


def test_a_dry_run_of_a_push_publishes_nothing(hub, alice):
    alice.note("news")
    alice("git commit -q --allow-empty -m code && git config alias.try 'push -qn'")
    before = hub.tip
    assert "published" not in alice("git push origin --dry-run && git try").stderr and hub.tip == before
    assert "published 1 event" in alice("git push --no-verify -n && git push --dry-run --no-dry-run").stderr


@pytest.mark.parametrize(
    ("arguments", "is_dry"), [("--dry", True), ("-fn", True), ("-no x", True), ("-on", False), ("-o -n", False)]
)
def test_a_dry_run_is_known_as_git_knows_it(hub, alice, arguments, is_dry):
    hub.git("config", "receive.advertisePushOptions", "true")
    # In a dry run, receive-pack ends without reading the push options, and writing them may kill git with SIGPIPE.
    alice("""git config remote.origin.receivepack 'serve() { git receive-pack "$1" && cat >/dev/null; }; serve'""")
    alice(f"git push --no-verify {arguments} origin HEAD:refs/heads/x")
    assert push_command.parse(arguments.split()).dry_run == is_dry == (not hub.git("branch", "--list", "x"))


def test_a_process_can_be_read_without_proc():
    shell.require("ps")
    with subprocess.Popen(["git", "hash-object", "--stdin"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
        assert system._process_from_ps(git.pid) == (os.getpid(), ["git", "hash-object", "--stdin"])


def test_a_push_goes_on_when_the_state_is_refused(hub, alice):
    hub.hook("update", f'[ "$1" != refs/heads/{BRANCH} ]')
    alice.note("kept")
    assert "your push goes on" in alice("git commit -q --allow-empty -m code && git push").stderr
    assert hub.git("rev-parse", "main").decode().strip() == alice.head


def test_a_push_with_no_state_to_send_starts_no_python(alice, bob):
    bob.api.claim("T001")
    alice("git fetch -q")
    assert alice.claims == [("bob", "active")]
    code, calls = "git commit -q --allow-empty -m code && git push -q", alice.path / ".git/calls"
    spy = alice.write(".git/python", f'#!/bin/sh\necho >>{calls}\nexec {sys.executable} "$@"\n', 0o755)
    alice.write(".git/anvil-merge/hooks/python", f"{spy}\n")
    alice(code)
    assert not calls.exists()
    alice.note("news")
    assert "published 1 event" in alice(code).stderr and calls.exists()


def test_reads_start_no_process_and_an_idle_sync_only_fetches(alice, monkeypatch):
    alice.note("unpublished")
    alice.api.status()
    started, popen = [], subprocess.Popen

    def watched(command, **options):
        started.append(command[1])
        return popen(command, **options)

    monkeypatch.setattr(subprocess, "Popen", watched)
    assert alice.api.status()["shared"]["unpublished"] == 1
    assert started == []
    alice.sync()
    started.clear()
    alice.sync()
    assert started == ["config", "for-each-ref", "fetch", "for-each-ref", "cat-file"]


def test_a_sync_leaves_the_refs_of_the_users_own_fetch_alone(alice, bob):
    refs = "git for-each-ref refs/remotes refs/heads; cat .git/FETCH_HEAD"
    before = bob(f"git fetch -q; {refs}").stdout
    alice.api.claim("T001")
    bob.api.claim("T002")
    assert bob(refs).stdout == before


def test_events_that_reach_the_tracked_log_later_are_taken_in(hub, alice, bob):
    alice.api.claim("T001")
    carol = hub.clone("carol")  # who has not joined, and whose clock is behind
    early = hours_later(carol, -1)
    early.claim("T001", here=True)
    early.add_task("from a branch")
    carol.commit()
    carol("git push -q")
    bob.sync()
    bob("git pull -q")
    assert [lost["actor"] for lost in bob.sync()["conflicts"]] == ["carol"]
    alice.sync()
    assert "from a branch" in alice.titles
    assert alice.claims == [("alice", "active"), ("carol", "superseded")]


def test_a_clone_that_has_fetched_the_branch_must_join_before_it_claims(hub):
    alice = hub.founder()
    bob = hub.clone("bob")
    alice.share()
    bob("git fetch -q")
    for machine in (bob, hub.clone("carol")):  # a loose ref, and a packed one
        with pytest.raises(Refusal, match="`anvil-merge sync` to join"):
            machine.api.claim_next()
    for command in ("status", "next"):
        assert "`anvil-merge sync` to join" in bob(f"anvil-merge {command}").stderr
    Project.init(bob.root / "docs", "another project").add_task("write")
    assert "confirmed" not in Project(bob.root / "docs").claim_next()
    assert "shared state of anvil-state on origin," in bob("anvil-merge sync").stdout
    assert bob.api.claim_next()["confirmed"]
    bob.api.unshare()
    assert "confirmed" not in bob.api.claim_next() and bob.api.status()["notices"] == []


def test_archives_are_shared_and_off_writes_everything_back(hub):
    alice = hub.founder()
    history = ids_in(alice.log.read_bytes())
    for _ in range(2):  # the second leaves a stub of the first snapshot in an archive
        alice.note("between snapshots")
        alice.commit()
        alice("anvil-merge compact")
        alice.commit("compact")
    alice.share()
    assert history < ids_in(hub.log)
    alice.api.add_task("four")
    for command in ("verify", "doctor", "scan", "conflicts", "diff", "compact"):
        alice(f"anvil-merge {command}")
    alice("anvil-merge share --off && anvil-merge install")
    assert not alice.api.is_shared
    assert alice.titles == ["four", "one", "three", "two"]
    assert not history & ids_in(alice.log.read_bytes())
    alice("anvil-merge verify")
    assert "share --off" in alice("anvil-merge sync", code=1).stderr
    assert alice.share()["sent"] == 1


def test_a_clone_with_no_tracked_log_joins_and_leaves(hub, alice):
    alice("git rm -qr .anvil && git commit -q --no-verify -m untrack && git push -q --no-verify")
    bob = hub.member("bob")
    assert bob.titles == ["one", "three", "two"]
    bob.api.unshare()
    assert bob.log.read_bytes() == hub.log


def test_events_that_off_writes_back_outlast_a_reset(alice):
    alice.api.add_task("four")
    alice.api.unshare()
    alice("git reset -q --hard")
    assert "four" in alice.titles


@pytest.mark.parametrize("joins_after_the_merge", [False, True])
def test_a_verdict_from_a_merge_of_branches_does_not_beat_a_confirmed_claim(hub, joins_after_the_merge):
    alice = hub.founder()
    carol = hub.clone("carol")
    carol.api.claim("T001")
    carol.commit()
    alice.api.claim("T001")
    alice.commit()
    alice.share()
    assert alice.sync("T001")["task"]["held"]
    alice("git push -q")
    if not joins_after_the_merge:
        carol.sync()
    carol.install()("git pull -q --no-edit")
    assert b"claim.superseded" in carol.log.read_bytes()
    carol.share()
    assert alice.sync("T001")["task"]["held"]
    assert alice.claims == [("alice", "active"), ("carol", "superseded")]


@pytest.mark.parametrize("name", ["allowed-findings", "config.yaml"])
def test_every_file_that_goes_out_is_scanned(hub, name):
    alice = hub.founder()
    alice.write(f".anvil/{name}", f"# was {token()}\n")
    with pytest.raises(Refusal, match=f"secret in git.*{name}"):
        alice.share()
    assert not alice.api.is_shared and not hub.tip


def test_a_secret_added_to_the_shared_false_alarms_stays_here(hub, alice):
    with open(alice.folder.allowed, "w") as file:
        file.write(f"# was {token()}\n")
    with pytest.raises(SyncFailed, match="secret in git"):
        alice.sync()
    assert not holds_secret(hub)


def test_only_the_teams_keys_of_anvils_config_travel(hub):
    alice = hub.founder()
    alice.log.write_bytes(Author(anvil=True).take())
    alice.write(".anvil/config.yaml", "events_storage: git\nbranch_prefix: team\nlocal_path: /home/alice\n")
    alice.commit()
    alice.share()
    assert b"branch_prefix: team" in hub.file("config.yaml") and b"/home" not in hub.file("config.yaml")


def test_a_project_in_a_subfolder(hub):
    hub.founder(project="services/api").share()
    bob = hub.clone("bob", project="services/api")
    shell.run("anvil-merge install", bob.path)
    bob.note("from below")
    shell.run("git push -q", bob.path)
    assert b"from below" in hub.log


def test_two_clones_that_share_separately_merge(hub):
    alice = hub.founder()
    bob = hub.clone("bob")
    bob.api.add_task("bob's")
    bob.go_offline()
    with pytest.raises(SyncFailed):
        bob.share()
    alice.api.add_task("alice's")
    alice.share()
    bob.go_online(hub)
    assert (bob.sync()["sent"], alice.sync()["received"]) == (1, 1)
    assert alice.live == bob.live == hub.log


def test_share_refuses_what_it_cannot_share(hub):
    alice = hub.founder()
    with pytest.raises(Refusal, match="no remote 'fork'"):
        alice.share(remote="fork")
    with pytest.raises(Refusal, match="anvil-merge share"):
        alice.sync()
    empty = Machine.init(hub.path.parent / "empty")
    Project.init(empty.root, local=True)
    with pytest.raises(Refusal, match="migrate"):
        empty.share()


def leak(machine):
    """Append a secret as a program that does not redact would."""
    line = Branch.after(machine.live).note(f"export GITHUB_TOKEN={token()}").line
    with open(machine.folder.log, "ab") as log:
        log.write(line + b"\n")


def holds_secret(machine_or_hub):
    objects = shell.run("git cat-file --batch-all-objects --batch | grep -ac ghp_", machine_or_hub.path, code=None)
    return objects.stdout.strip() != "0"


def test_share_scans_first(hub):
    alice = hub.founder()
    leak(alice)
    with pytest.raises(Refusal, match="would put a secret in git") as refusal:
        alice.share()
    assert token() not in str(refusal.value)
    assert not alice.api.is_shared and not hub.tip and not holds_secret(alice)


def test_no_way_to_publish_skips_the_gate(hub, alice):
    leak(alice)
    assert "secret" in alice("anvil-merge sync", code=1).stderr
    assert alice.json("claim T001", code=1)["error"]["code"] == "secret"
    assert alice.api.claim("T001", offline=True)["confirmed"] is False
    alice("git push -q --no-verify --all && git push -q")
    assert not holds_secret(hub) and not holds_secret(alice)
    alice("anvil-merge scrub")
    assert alice.sync("T001")["task"]["held"]
    assert not holds_secret(hub)


def test_a_secret_does_not_return_to_a_branch_that_was_deleted_and_scrubbed_by_hand(hub, alice, bob):
    leak(alice)
    alice.note("after the leak")
    hub.edit({"events-000001.jsonl": alice.live})
    alice.sync()
    bob.sync()
    bob.note("bob's own")
    bob("git fetch -q")
    alice(f"git push -q origin --delete {BRANCH}", ANVIL_MERGE_ALLOW_STATE_PUSH="1")
    with pytest.raises(SyncFailed, match="republish"):
        alice.sync()
    with pytest.raises(SyncFailed, match="secret"):
        alice.sync(republish=True)
    alice("anvil-merge status && anvil-merge scrub")
    alice.sync()
    with pytest.raises(SyncFailed, match="republish"):
        bob.sync()
    bob.sync(republish=True)  # which takes the scrubbed event in place of his own
    assert token().encode() not in hub.git("log", "-p", BRANCH)
    assert (hub.log.count(b"after the leak"), hub.log.count(b"bob's own")) == (1, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_false_alarms_are_pooled_and_an_unknown_setting_stays_on_the_branch(hub, alice, bob, encoding):
    hub.edit({"config.yaml": b"from: the branch\n", "allowed-findings": b"aaaa\n"})
    with open(bob.folder.allowed, "wb") as file:
        file.write("bbbb\r\n".encode(encoding))
    bob.sync()
    alice.sync()
    assert hub.file("allowed-findings") == b"aaaa\nbbbb\n"
    assert hub.git("rev-list", "--count", BRANCH) == b"3\n"
    with open(alice.folder.config, "rb") as config, open(alice.folder.allowed, "rb") as allowed:
        assert (config.read(), allowed.read()) == (b"events_storage: git\n", b"aaaa\nbbbb\n")


def test_commits_are_the_users_own_signed_and_skip_ci(hub, alice, bob, tmp_path):
    shell.require("ssh-keygen")
    bob(f"ssh-keygen -q -t ed25519 -N '' -f {tmp_path}/key")
    for setting in ("user.name Bob", "gpg.format ssh", f"user.signingKey {tmp_path}/key", "commit.gpgSign yes"):
        bob(f"git config {setting}")
    bob.note("signed")
    bob.sync()
    commit = pygit2.Repository(str(hub.path)).branches[BRANCH].peel()
    assert (commit.author.name, commit.message) == ("Bob", "[skip ci] Publish 1 event\n")
    assert b"SSH SIGNATURE" in commit.gpg_signature[0]
    assert commit.tree["events-000001.jsonl"].data == bob.live
