"""A sync costs what is new: it leaves the rest of the log alone, and does not litter git's folder."""

import os
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.storage import shared_store
from anvil_merge.storage.logfile import LogFile

from support.events import ids_in


@pytest.fixture
def crossing(hub):
    """Return a clone with an unpublished note that sorts after one that another has published."""
    alice = hub.founder(tasks=[f"task {number}" for number in range(9)])
    alice.share()
    bob = hub.member("bob")
    bob.note("earlier")
    bob.sync()
    return alice, alice.note("later")["event_id"]


def test_news_that_sorts_before_our_own_rewrites_only_the_end(hub, crossing):
    alice, _ = crossing
    before = os.stat(alice.folder.log).st_ino
    alice.sync()
    assert os.stat(alice.folder.log).st_ino == before and alice.live == hub.log
    assert alice.live.index(b"earlier") < alice.live.index(b"later")


def test_a_kill_while_the_end_is_rewritten_loses_nothing(hub, crossing, monkeypatch):
    def killed(log, end, keep):
        log.file.truncate(keep)
        system.append(log.file, end[:50])
        raise KeyboardInterrupt

    alice, note = crossing
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LogFile, "replace_end", killed)
        alice.sync()
    assert note not in ids_in(Path(alice.folder.log).read_bytes().rpartition(b"\n")[0])
    alice.api.claim("T001")
    assert alice.live == hub.log and note in ids_in(hub.log) and b"earlier" in hub.log


@pytest.mark.parametrize("options", ["", "--filter=blob:none"])
def test_the_branch_is_packed_now_and_then_and_nothing_else_is(hub, monkeypatch, options):
    monkeypatch.setattr(shared_store, "COMMITS_IN_A_PACK", 4)
    hub.git("config", "uploadpack.allowFilter", "true")
    hub.founder().share()
    bob = hub.clone("bob", options)
    bob.sync()
    own = bob("echo draft | git hash-object -w --stdin").stdout.strip()
    loose = []
    for number in range(5):
        bob.note(f"note {number}")
        bob.sync()
        loose.append({path.parent.name + path.name for path in bob.path.glob(".git/objects/??/*")})
    assert {own} in loose and max(map(len, loose)) > 6
    bob("git fsck --connectivity-only")


def test_a_new_task_meets_a_claim_without_a_search_of_the_history(hub, crossing, monkeypatch):
    alice, _ = crossing
    alice.api.add_task("new")
    hub.member("cat").api.claim("T001")
    monkeypatch.delattr("anvil_merge.merge.shared_prefix.lines_with")
    assert alice.sync()["conflicts"] == [] and alice.live == hub.log
