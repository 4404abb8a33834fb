"""`keep`, and telling the loser once, through real git."""

import errno
import re

import pytest

from anvil_merge.api import Refusal
from anvil_merge.storage import reconcile_log

from support.events import Branch


@pytest.fixture
def lost(alice, bob):
    """alice was first, and bob has submitted too. He has not pulled yet."""
    alice.api.claim("T001"), bob.api.claim("T001"), bob.api.submit("T001")
    alice.commit(), bob.commit()
    return bob


def test_the_report_gives_a_command_that_works_and_the_choice_travels(alice, lost):
    report = lost("git pull").stderr
    assert len(re.findall(r"\d\d:\d\d:\d\d UTC", re.search(".*is superseded.*", report)[0])) == 2
    for name in set(re.findall(r"\b[A-Z]-[0-9a-f]{6,}\b", report)):
        lost.api.show(name)
    [command] = re.findall("`(anvil-merge keep .*?)`", report)
    said = lost(command).stdout
    assert "alice's claim" in said and "bob chose to keep it" in said
    lost.commit(verify=True)
    alice.add("meanwhile")
    assert "alice's claim" in alice("git pull bob main").stderr
    lost("git pull")
    for clone in (alice, lost):
        assert clone.api.show("T001")["status"] == "needs_review" and clone.is_clean
        assert clone.claims == [("alice", "superseded"), ("bob", "released")]
    assert alice.log.read_bytes() == lost.log.read_bytes()
    assert "choice.made" in alice("anvil-merge log T001 && anvil-merge verify --strict").stdout


def test_a_submission_or_its_task_can_be_named(lost):
    submission = lost.events[-1]["payload_json"]["evidence_id"]
    lost("git pull")
    assert len(lost.api.keep(submission)["counts_again"]) == 2
    assert lost.api.keep("T001")["set_aside"][0]["actor"] == "bob"
    assert lost.claims == [("alice", "active"), ("bob", "superseded")]


def test_keeping_a_claim_over_accepted_work_says_what_that_costs(alice, lost):
    alice.api.submit("T001"), alice.api.review("T001", True), alice.commit()
    assert "which would undo that accepted work" in lost("git pull").stderr
    assert lost.api.keep("T001")["to_redo"] == [
        "Get T001 reviewed again: its review is set aside, and it is needs_review."
    ]


def test_what_cannot_be_kept_is_refused_and_nothing_is_written(lost):
    lost("git pull")
    before, winner = lost.log.read_bytes(), lost.api.show("T001")["claim_id"]
    for name in (winner, "T002", "nothing"):
        with pytest.raises(Refusal, match="is set aside"):
            lost.api.keep(name)
    assert lost.log.read_bytes() == before


def test_a_task_whose_id_is_taken_comes_back_with_its_work(alice):
    base = Branch.after(alice.log.read_bytes())
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.task("T-4f2a9c", title="ann's"), ben.task("T-4f2a9c", title="ben's")
    ben.claim("B", "T-4f2a9c"), ben.submit("B", "T-4f2a9c")
    alice.log.write_bytes(ann.data + ben.data)
    kept = alice.api.keep("T-4f2a9c")
    assert [alice.api.show(kept["alias"])[key] for key in ("title", "status")] == ["ben's", "needs_review"]
    assert alice.api.show("T-4f2a9c")["status"] == "ready" and kept["to_redo"] == []
    alice.api.review(kept["id"], True)
    alice("anvil-merge verify --strict")


def test_a_choice_that_is_written_does_not_fail(alice, bob, monkeypatch):
    def disk_is_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    alice.api.claim("T001"), alice.commit()
    lost, _ = bob.api.claim("T001"), bob.commit()
    bob("git pull")
    monkeypatch.setattr(reconcile_log, "settle_after_write", disk_is_full)
    assert "No space left" in bob.api.keep(lost["id"])["notices"][-1]
    assert bob.claims == [("alice", "superseded"), ("bob", "active")]


@pytest.mark.parametrize("pull", ["git pull", "git pull --rebase"])
def test_the_loser_is_told_once(alice, lost, pull):
    lost.add("more"), lost.add("and more")
    said = lost(pull).output
    alice.api.claim("T002"), alice.commit()
    said += lost(f"{pull} && anvil-merge status --json >/dev/null && anvil-merge claim T003").output
    assert said.count("is superseded") == said.count("evidence.submitted E-") == 1


def test_he_is_told_when_git_hides_the_drivers_output(alice, bob):
    alice.api.claim("T001"), bob.api.claim("T001")
    alice.commit()
    said = bob("git pull --rebase --autostash && anvil-merge next && anvil-merge next").output
    assert said.count("is superseded") == 1, said


def test_he_is_told_when_someone_else_made_the_merge(alice, lost):
    alice("git pull bob main")
    assert lost("git pull --ff-only").stderr.count("is superseded") == 1
    assert "superseded" not in alice.clone("fresh")("anvil-merge next").output
