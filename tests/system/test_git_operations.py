"""Every git operation that reaches the driver or a hook."""

import fcntl
import sqlite3
import sys
from contextlib import closing

import pygit2
import pytest

from anvil_merge.log.lines import join
from anvil_merge.log.log import Log

from support.shell import LOG, REPOSITORY_FORMATS, Clone, path_of_git_alone, run

START = ["one", "three", "two"]


def projected_events(clone):
    with closing(sqlite3.connect(clone.root / ".anvil/state.db")) as db:
        return [row[0] for row in db.execute("SELECT id FROM events ORDER BY seq")]


def assert_whole(clone, *titles):
    assert clone.titles == sorted([*START, *titles])
    assert clone.log.read_bytes() == join(Log.load(clone.log.read_bytes(), "log").lines)


def compete(alice, bob):
    for clone in (alice, bob):
        clone.api.claim("T001")
        clone.commit()


@pytest.mark.parametrize(
    "pull",
    ["git pull", "git pull --rebase", "git fetch && git rebase origin/main", "git pull --squash && git commit -m s"],
)
def test_unrelated_work_merges_in_silence(alice, bob, pull):
    for clone, title in ((alice, "a1"), (bob, "b1"), (alice, "a2"), (bob, "b2")):
        clone.add(title)
    assert "anvil-merge" not in bob(pull).output
    assert projected_events(bob) == [event["id"] for event in bob.events]
    assert_whole(bob, "a1", "a2", "b1", "b2")
    assert bob.is_clean


@pytest.mark.parametrize(
    "replay", ["git rebase bob/main", "git checkout -q -b picked bob/main && git cherry-pick ..main"]
)
@pytest.mark.parametrize("ending", ["release", "submit"])
def test_a_claim_that_a_later_commit_releases_beats_nobody(alice, bob, replay, ending):
    compete(alice, bob)
    alice.add("between")
    getattr(alice.api, ending)("T001"), alice.commit()
    told = alice(f"git fetch -q bob && {replay}").stderr
    assert alice.claims == [("alice", "released"), ("bob", "active" if ending == "release" else "superseded")]
    assert ("is superseded" in told) == (ending == "submit")
    assert alice.is_clean and not alice.json("reconcile")["changed"]


@pytest.mark.parametrize("is_last", [True, False])
def test_a_claim_whose_release_a_rebase_drops_wins(alice, bob, is_last):
    compete(alice, bob)
    alice.api.release("T001"), alice.commit("released")
    if not is_last:
        alice.add("afterwards")
    told = alice("git fetch -q bob && git rebase -i bob/main", GIT_SEQUENCE_EDITOR="sed -i /released/d").stderr
    assert alice.claims == [("alice", "active"), ("bob", "superseded")] and "bob's claim" in told
    assert alice.is_clean and not alice.json("reconcile")["changed"]


@pytest.mark.parametrize("option", ["--no-rebase", "--rebase"])
def test_the_earlier_claim_wins_in_either_direction(alice, bob, option):
    compete(alice, bob)
    bob.api.submit("T001")
    bob.commit()
    alice("git fetch -q bob")
    told = bob(f"git pull {option}").stderr + alice(f"git pull {option} . bob/main").stderr
    assert told.count("alice's claim") >= 2 and "evidence.submitted" in told
    assert alice.log.read_bytes() == bob.log.read_bytes()
    assert alice.is_clean and bob.is_clean
    assert bob.claims == [("alice", "active"), ("bob", "superseded")]
    [verdict] = [event for event in bob.events if event["action"] == "claim.superseded"]
    assert verdict["actor"] == "anvil-merge" and list(verdict["payload_json"]) == [
        "claim_id",
        "task_id",
        "superseded_by",
    ]
    assert "bob's claim" in bob("anvil-merge conflicts").stdout
    bob("anvil-merge verify --strict")


def test_a_cherry_pick_brings_only_its_own_events_and_a_later_merge_no_duplicates(alice, bob):
    alice.add("unpicked")
    picked = alice.add("picked").head
    bob.add("mine")
    bob(f"git fetch -q && git cherry-pick {picked}")
    assert_whole(bob, "mine", "picked")
    bob("git merge origin/main")
    assert_whole(bob, "mine", "picked", "unpicked")


def test_a_merge_after_a_squash_holds_each_id_once(alice, bob):
    alice.add("a1")
    bob.add("b1")
    bob("git pull --squash && git commit -m squashed")
    alice.add("a2")
    bob("git pull")
    assert_whole(bob, "a1", "a2", "b1")


def test_a_revert_removes_its_events_and_says_how_many(alice):
    wrong = alice.add("wrong").head
    alice.add("right")
    assert "left out 1 event" in alice(f"git revert --no-edit {wrong}").stderr
    assert_whole(alice, "right")


@pytest.mark.parametrize("command", ["git stash && git pull && git stash pop", "git pull --rebase --autostash"])
def test_stashed_events_come_back(alice, bob, command):
    alice.add("theirs")
    bob.api.add_task("stashed")
    bob(command)
    assert_whole(bob, "stashed", "theirs")


def test_two_branches_add_the_log(tmp_path):
    clone = Clone.init(tmp_path / "repo").install()
    clone("git commit -q --allow-empty -m root && git branch other")
    clone("anvil-merge init && anvil-merge task add first")
    clone.commit()
    clone("git checkout -q other && anvil-merge init && anvil-merge task add second")
    clone.commit()
    clone("git merge main")
    assert clone.titles == ["first", "second"]


def test_reverting_a_merge_takes_back_its_verdict(alice, bob):
    compete(alice, bob)
    bob("git pull")
    bob.add("later")
    bob("git revert --no-edit -m 1 HEAD~")
    assert bob.claims == [("bob", "active")]


def test_criss_cross(alice, bob):
    compete(alice, bob)
    alice("git fetch -q bob")
    bob("git pull")
    alice("git merge bob/main")
    alice.add("a")
    bob.add("b")
    bob("git fetch -q")
    assert len(bob("git merge-base --all HEAD origin/main").stdout.split()) == 2
    bob("git merge origin/main")
    assert_whole(bob, "a", "b")
    assert [event["action"] for event in bob.events].count("claim.superseded") == 1


@pytest.mark.parametrize("failure", ["exit 1", "kill -9 $$", None], ids=["crashed", "killed", "deleted"])
@pytest.mark.parametrize("binary", [False, True])
def test_a_driver_that_fails_stops_git_and_keeps_both_sides(alice, bob, failure, binary):
    python = bob.path.parent / "python"
    if failure:
        python.write_text(f"#!/bin/sh\n{failure}\n")
        python.chmod(0o755)
    alice.add("theirs")
    bob.api.add_task("ours")
    bob.append(b"\0\0\0" * binary)
    bob.commit()
    for record in (bob.path / ".git/config", bob.path / ".git/anvil-merge/hooks/python"):
        record.write_text(record.read_text().replace(sys.executable, str(python)))
    assert "did not finish" in bob("git pull", code="fail", PATH=path_of_git_alone(bob.path.parent)).stderr
    assert b'"theirs"' in bob.log.read_bytes() and b'"ours"' in bob.log.read_bytes()
    bob("anvil-merge repair && git commit -qam merged")
    assert_whole(bob, "ours", "theirs")


def test_a_json_py_in_the_worktree_is_not_imported(alice, bob):
    alice.write("json.py", "raise SystemExit('shadowed')")
    alice.add("a")
    bob.write("orjson.py", "raise SystemExit('shadowed')")
    bob.add("b")
    bob("git pull")
    assert_whole(bob, "a", "b")


def test_a_path_with_nothing_but_git(alice, bob, tmp_path):
    compete(alice, bob)
    output = bob("git pull && git push origin HEAD:other", PATH=path_of_git_alone(tmp_path)).output
    assert "not found" not in output
    assert projected_events(bob) == [event["id"] for event in bob.events]


@pytest.fixture
def hosted(alice, bob):
    """A clone without the driver has merged two competing claims by union."""
    compete(alice, bob)
    host = alice.clone("host", installed=False)
    host("git pull ../bob main")
    bob("git remote add host ../host && git fetch -q host")
    return host


def test_a_fast_forward_to_a_union_merge_is_reconciled_but_not_staged(bob, hosted):
    assert "alice's claim" in bob("git merge host/main").stderr
    assert bob("git status --porcelain").stdout == f" M {LOG}\n"
    before = hosted.log.read_bytes()
    assert hosted.json("reconcile --dry-run")["changed"] and hosted.log.read_bytes() == before
    hosted("anvil-merge reconcile")
    assert hosted.log.read_bytes() == bob.log.read_bytes()
    assert not hosted.json("reconcile")["changed"]


@pytest.mark.skipif(bool(REPOSITORY_FORMATS), reason="libgit2 opens only SHA-1 repositories with refs in files")
def test_a_merge_by_libgit2_is_healed_by_the_next_installed_clone(alice, bob):
    """Editors and hosts that are built on libgit2 run no driver and no hooks, even in an installed clone."""
    compete(alice, bob)
    client = alice.clone("client", installed=False)
    client("git fetch -q ../bob main:theirs")
    repo = pygit2.Repository(client.path)
    theirs = repo.branches["theirs"].target
    repo.merge(theirs)
    author = pygit2.Signature("client", "client@example.com")
    repo.create_commit("HEAD", author, author, "merge", repo.index.write_tree(), [repo.head.target, theirs])
    assert "claim.superseded" not in client.log.read_text()
    assert "Commit the log" in bob("git pull ../client main").stderr
    bob("git commit -am healed && anvil-merge verify --strict")
    assert bob.claims == [("alice", "active"), ("bob", "superseded")]


def test_duplicates_from_a_clone_that_never_installed_are_taken_out(alice, plain):
    plain.add("twice")
    plain.append(plain.log.read_bytes().splitlines(keepends=True)[-1])
    plain.commit()
    assert "Commit the log" in alice("git pull plain main").stderr
    assert_whole(alice, "twice")


def test_a_fast_forward_tells_the_loser_once(alice, bob):
    alice.api.claim("T001")
    bob.api.claim("T001")
    for clone in (alice, bob):
        clone.commit(verify=True)
    alice("git pull bob main")
    assert "work of yours was set aside" in bob("git pull --ff-only").stderr
    alice.add("more")
    assert "set aside" not in bob("git pull --ff-only").stderr


def test_a_checkout_reports_conflicts_and_changes_nothing(bob, hosted):
    assert "anvil-merge reconcile" in bob("git checkout -b look host/main").stderr
    assert bob.is_clean


def test_nothing_is_written_on_a_detached_head(bob, hosted):
    bob("git checkout -q --detach && git merge host/main")
    assert bob.is_clean


def test_nothing_is_written_until_a_rebase_ends(bob, hosted):
    for name in ("x", "y"):
        bob.write(name, name)
        bob.commit()
    bob("git rebase host/main --exec 'git diff --quiet'")
    assert bob.events[-1]["action"] == "claim.superseded"


def test_nothing_is_written_under_an_autostash(bob, hosted):
    bob.api.add_task("stashed")
    bob("git merge --autostash host/main")
    assert "stashed" in bob.titles and bob("git stash list").stdout == ""


def test_no_hook_waits_for_the_lock(alice):
    alice("git branch old")
    alice.add("new")
    with alice.log.open("ab") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        assert run("timeout 20 anvil-merge hook post-merge 0", alice.path).output == ""


def test_a_broken_log_does_not_fail_a_checkout(alice):
    alice.log.write_bytes(b"junk\n" + alice.log.read_bytes())
    alice.commit()
    assert "line 1" in alice("git checkout -q HEAD~ && git checkout -q main").stderr


def test_a_branch_with_no_project_gets_no_files(alice):
    alice("git checkout -q --orphan bare && git rm -rqf . && rm -rf .anvil")
    alice.write("x", "x")
    assert alice("git add x && git commit -qm x").output == ""
    assert not (alice.path / ".anvil").exists()


def test_what_does_not_touch_a_log_starts_no_python(alice, bob, tmp_path):
    spy = bob.write("../spy", f'#!/bin/sh\necho "$*" >>{tmp_path}/started\n', 0o755)
    (bob.path / ".git/anvil-merge/hooks/python").write_text(f"{spy}\n")
    alice("git branch x")
    alice.write("a", "a")
    alice.commit()
    bob.write("b", "b")
    bob("git add b && git commit -m b && git pull --rebase && git checkout -b side HEAD~ && git merge main")
    bob("git push origin side:x && git commit --amend -m c && git push --force origin side:x")
    assert not (tmp_path / "started").exists()
    bob.api.add_task("x")
    bob("git commit -am x")
    assert "hook pre-commit" in (tmp_path / "started").read_text()


def test_the_next_read_is_right_where_no_hook_ran(alice, bob):
    bob.add("gone")
    bob("git reset -q --hard HEAD~")
    assert_whole(bob)
    bob.api.add_task("stashed")
    bob("git stash")
    assert_whole(bob, "stashed")  # a write counts until it is committed or discarded
    assert "stashed" not in bob.log.read_text()
    bob("git stash pop")
    for clone in (alice, bob):
        clone.write("file", clone.name)
        clone.add(clone.name)
    bob("git pull", code="fail")
    bob("git commit -qam 'finished by hand'")
    assert_whole(bob, "alice", "bob", "stashed")
