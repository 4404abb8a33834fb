"""Faults in storage and sync that release 0.2 had, seen as a user sees them."""

import itertools
import os
import re
import shutil
import stat
import time

import pytest

from anvil_merge.api import Project

from support.bridged import Laptop
from support.hub import killed_at
from support.shell import CHECKOUT, require, run

PUSH = "git commit -q --allow-empty -m work && git push -q origin HEAD"
READS = ("status", "next", "log", "show T003")  # each of which names the task "three"
NO_LOCKS = """
import errno, fcntl, os

def refuse(*_):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

fcntl.flock = fcntl.lockf = refuse
"""


def status_of(clone, alias):
    return clone.api.show(alias)["status"]


def live_log(clone):
    [path] = clone.path.glob(".git/anvil/**/events.jsonl")
    return path


def test_the_api_shares_a_project_that_only_anvil_has(hub):
    ann = Laptop.found(hub)
    ann("""python -c 'from anvil_merge.api import Project; Project(".").share()'""")
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    assert ben.statuses == ann.statuses != {}


@pytest.mark.parametrize("main_keeps_its_log", [True, False])
@pytest.mark.parametrize(
    "going_back",
    ["git checkout -q --detach stale", "git checkout -q stale", "git worktree add -q --detach ../old stale"],
)
def test_an_old_commit_does_not_bring_reverted_events_back(going_back, main_keeps_its_log, hub):
    alice = hub.founder()
    alice.add("reverted")
    alice("git branch stale && git revert --no-edit HEAD && anvil-merge share")
    if not main_keeps_its_log:
        alice("git rm -qr .anvil && git commit -qm shared && anvil-merge sync", ANVIL_MERGE_ALLOW_DROP="1")
    alice(f"{going_back} && anvil-merge sync")
    assert b"reverted" not in hub.log
    assert alice.titles == ["one", "three", "two"]


def test_a_stale_branch_brings_its_own_events_and_no_reverted_ones(hub):
    alice = hub.founder()
    alice.add("reverted")
    alice("git checkout -qb stale")
    alice.add("not merged yet")
    alice("git checkout -q main && git revert --no-edit HEAD && anvil-merge share")
    alice("git checkout -q stale && anvil-merge sync")
    assert b"not merged yet" in hub.log and b"reverted" not in hub.log


def test_the_source_has_no_symbolic_link():
    """Under `core.symlinks=false` git would check one out as a text file."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    entries = run("git -c safe.directory='*' ls-files --stage", CHECKOUT).stdout.splitlines()
    assert entries and not [entry for entry in entries if entry.startswith("120000")]


def test_a_clone_that_joined_by_install_knows_what_is_published(hub, sharer):
    sharer("anvil-merge claim T001 && git fetch -q")
    bob = hub.clone("bob")
    bob("anvil-merge install")
    assert bob.json("conflicts origin/anvil-state") == sharer.json("conflicts origin/anvil-state")
    bob.api.add_task("only here")
    difference = bob("anvil-merge diff").stdout
    assert "only here" in difference and "claim" not in difference


def test_a_push_publishes_anvils_events_in_a_clone_that_joined_by_sync(hub):
    Laptop.found(hub)("anvil-merge share")
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    claim = ben.claim()
    ben(PUSH)
    assert claim.encode() in hub.log


def test_a_push_publishes_a_write_whatever_the_time_of_the_log(hub, sharer):
    """A write can fall in the same clock tick as the sync before it, and a clock can be set back."""
    sharer.api.sync()
    sharer.note("just after a sync")
    earlier = time.time() - 60
    os.utime(live_log(sharer), (earlier, earlier))
    sharer(PUSH)
    assert b"just after a sync" in hub.log


def test_a_dry_run_that_cannot_be_recognised_publishes_nothing(hub, sharer, tmp_path):
    """Under another name, git is not found among the hook's ancestors."""
    (tmp_path / "vcs").symlink_to(shutil.which("git"))
    sharer.note("not yet")
    sharer("git commit -q --allow-empty -m work && ../vcs push --dry-run origin HEAD")
    assert b"not yet" not in hub.log
    sharer("git push -q origin HEAD")
    assert b"not yet" in hub.log


def test_the_next_sync_completes_a_join_that_was_killed(hub, request):
    alice = hub.clone("alice")
    alice("git commit -q --allow-empty -m start && git push -q origin HEAD")
    alice("anvil-merge init && anvil-merge share")
    for step in itertools.count(1, 1 if request.config.getoption("--full") else 7):
        clone = hub.clone(f"joiner-{step}")
        was_killed = killed_at(step, lambda clone=clone: Project.join(clone.root).sync())
        Project.join(clone.root).sync()
        clone.api.add_task(f"after step {step}.")
        clone(PUSH)
        assert f"after step {step}.".encode() in hub.log
        if not was_killed:
            break


@pytest.mark.parametrize("damage", [b"", b"\0garbage"])
def test_a_sync_restores_what_the_clone_remembered_of_its_remote(damage, hub, sharer):
    bob = hub.clone("bob")
    bob("anvil-merge sync")
    for path in bob.path.glob(".git/anvil/**/*"):
        if path.is_file() and path.suffix not in ("", ".jsonl", ".yaml"):  # all bookkeeping, in JSON or in SQLite
            path.write_bytes(damage)
    bob("anvil-merge sync")
    sharer("anvil-merge claim T001")
    bob("git pull -q")
    assert status_of(bob, "T001") == "claimed"
    assert bob.json("status")["shared"]["remote"] == "origin"


@pytest.mark.parametrize("start", ["install", "share"])
def test_without_locks_reads_work_and_a_write_names_the_file_system(start, hub, tmp_path):
    alice = hub.founder()
    alice(f"anvil-merge {start}")
    (site := tmp_path / "no-locks").mkdir()
    (site / "sitecustomize.py").write_text(NO_LOCKS)
    for read in READS:
        done = alice(f"anvil-merge {read}", PYTHONPATH=str(site))
        assert "three" in done.stdout and "gate" not in done.stderr
    said = alice("anvil-merge task add four", code=1, PYTHONPATH=str(site)).stderr
    assert re.search("file ?system", said) and "lock" in said
    assert "four" not in alice.titles


@pytest.mark.real_start
def test_with_a_read_only_git_folder_reads_work_and_a_write_names_it(sharer):
    as_user = ""
    if os.geteuid() == 0:  # who may write anywhere, until that right is given up
        require("setpriv")
        as_user = "setpriv --bounding-set=-dac_override "
    sharer("chmod -R a-w .git")
    try:
        sharer(f"{as_user}touch .git/probe", code="fail")
        for read in READS:
            assert "three" in sharer(f"{as_user}anvil-merge {read}").stdout
        for write in ("claim T001", "task add four"):
            said = sharer(f"{as_user}anvil-merge {write}", code=1).stderr
            assert "read-only" in said and "git" in said and "sandbox" in said
    finally:
        sharer("chmod -R u+w .git")
    assert (sharer.claims, len(sharer.titles)) == ([], 3)


def test_our_files_in_a_groups_repository_are_open_to_the_group(hub):
    alice = hub.clone("alice", "--config core.sharedRepository=group")
    steps = ("init", "install", "task add one", "share --remote origin", "task add two", "claim T001", "sync", "status")
    alice(" && ".join(["umask 022", *(f"anvil-merge {step}" for step in steps)]))
    ours = [*alice.path.glob(".git/anvil*"), *alice.path.glob(".git/anvil*/**/*")]
    wanted = stat.S_IRGRP | stat.S_IWGRP
    assert ours and not [path for path in ours if path.stat().st_mode & wanted != wanted]


def test_a_read_in_a_partial_clone_neither_fetches_nor_goes_silently_stale(hub, sharer, tmp_path):
    hub.git("config", "uploadpack.allowFilter", "true")
    bob = hub.clone("bob", "--filter=blob:none")
    bob("anvil-merge sync")
    sharer("anvil-merge claim T001")
    bob("git pull -q")
    bob(f"git config remote.origin.uploadPack 'touch {tmp_path}/contacted; false'")
    bob("anvil-merge status")
    assert not (tmp_path / "contacted").exists()
    bob("git config --unset remote.origin.uploadPack")
    said = bob("anvil-merge status").output
    assert status_of(bob, "T001") == "claimed" or "anvil-merge sync" in said
    bob("anvil-merge sync")
    assert status_of(bob, "T001") == "claimed"


def test_with_a_mistyped_timeout_the_exit_code_says_whether_a_write_stands(sharer):
    sharer("anvil-merge claim T001")
    for write in ("claim T002", "renew T001", "submit T001 --command true"):
        before = len(sharer.api.log())
        done = sharer(f"anvil-merge {write}", code=None, ANVIL_MERGE_TIMEOUT="30s")
        assert "ANVIL_MERGE_TIMEOUT" in done.stderr
        assert (done.returncode == 0) == (len(sharer.api.log()) > before), write


def test_an_unpublished_write_does_not_vanish_silently_when_an_older_log_is_put_back(sharer):
    """A file sync service does this, and keeps the newer file under another name."""
    log = live_log(sharer)
    older = log.read_bytes()
    sharer("anvil-merge task add quince")
    log.rename(log.with_name("events (conflicted copy).jsonl"))
    log.write_bytes(older)
    runs = [sharer(f"anvil-merge {command}", code=None) for command in ("status", "sync", "verify", "doctor")]
    said = "".join(done.output for done in runs)
    assert "quince" in sharer.titles or re.search("quince|conflicted|missing|lacks|gone|(?<!Nothing was )lost", said)
