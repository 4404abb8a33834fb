"""A live log and its archives merge to one decision, whichever side compacted, and on whichever day."""

import itertools

import pytest

from anvil_merge.upkeep import compact

from support.events import ids_in


@pytest.fixture(params=["one day", "different days"])
def archive(request, monkeypatch):
    """Return a function that compacts a clone's log and commits that."""
    days = itertools.count(10) if request.param == "different days" else itertools.repeat(10)
    monkeypatch.setattr(compact, "todays_archive", lambda at: at.file(f"events-archive-2026-06-{next(days)}.jsonl"))

    def run(clone):
        assert compact.compact(clone.api.store).archived
        return clone.commit("compact")

    return run


def work_in(clone):
    lines = b"".join(path.read_bytes() for path in clone.log.parent.glob("events*.jsonl")).splitlines(keepends=True)
    return ids_in(b"".join(line for line in lines if b'"action":"snapshot"' not in line))


def assert_sound(clone):
    assert clone.is_clean
    clone("anvil-merge verify --strict")


@pytest.mark.parametrize("who", ["merges the revert", "reverted"])
def test_one_side_reverts_a_compaction_and_the_other_compacts_again(alice, archive, who):
    archive(alice)
    alice.add("archived twice")
    archive(alice)
    alice("git checkout -qb undo && git revert --no-edit HEAD && git checkout -q main")
    alice.add("later")
    archive(alice)
    written = work_in(alice)
    alice("git merge --no-edit undo" if who == "merges the revert" else "git checkout undo && git merge --no-edit main")
    assert written <= work_in(alice)
    assert alice.titles == ["archived twice", "later", "one", "three", "two"]
    assert_sound(alice)


@pytest.mark.parametrize("command", ["merge --no-edit", "rebase", "cherry-pick"])
@pytest.mark.parametrize("compacted", [["alice"], ["bob"], ["alice", "bob"]], ids="+".join)
def test_the_merge_itself_settles_claims_that_are_archived(alice, bob, archive, command, compacted):
    for clone in (alice, bob):
        clone.api.claim("T001")
        clone.commit()
        if clone.name in compacted:
            archive(clone)
    picked = "main..FETCH_HEAD" if command == "cherry-pick" else "FETCH_HEAD"
    said = alice(f"git fetch -q ../bob main && git {command} {picked}").output
    assert "alice's claim" in said
    assert alice.claims == [("alice", "active"), ("bob", "superseded")]
    assert_sound(alice)


def test_a_stashed_claim_meets_an_archived_one(alice, bob, archive):
    alice.api.claim("T001")
    alice.commit()
    archive(alice)
    bob.api.claim("T001")
    assert "alice's claim" in bob("git stash && git pull && git stash pop").output
    assert bob.claims == [("alice", "active"), ("bob", "superseded")]
    bob.commit(verify=True)
    assert_sound(bob)


def test_accepted_work_beats_an_earlier_claim_that_is_archived(alice, bob, archive):
    alice.api.claim("T001")
    alice.commit()
    archive(alice)
    bob.api.claim("T001"), bob.api.submit("T001"), bob.api.review("T001", approve=True)
    bob.commit()
    archive(bob)
    bob("git pull")
    assert bob.claims == [("alice", "superseded"), ("bob", "released")]
    assert [task["alias"] for task in bob.api.status()["tasks"] if task["status"] == "done"] == ["T001"]
    assert_sound(bob)
