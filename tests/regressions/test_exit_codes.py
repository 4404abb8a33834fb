"""Failures that are rare, and after which an exit code must still be the truth."""

import errno

import pytest

from anvil_merge.api import Refusal
from anvil_merge.log.log import Log
from anvil_merge.storage.logfile import LogFile
from anvil_merge.sync import incoming_events, pacing, push_and_fetch_hooks
from anvil_merge.sync.remote import Remote

from support.faults import Line


@pytest.fixture
def alice(sharer):
    return sharer


@pytest.fixture
def bob(hub, alice, shared_template):
    return shared_template.bob(hub)


def test_a_claim_that_loses_every_race_is_refused(alice, bob, monkeypatch):
    push = Remote.push

    def push_after_alice(remote, *arguments):
        alice("anvil-merge note T003 again && anvil-merge sync")
        return push(remote, *arguments)

    monkeypatch.setattr(Remote, "push", push_after_alice)
    monkeypatch.setattr(pacing, "PATIENCE_SECONDS", 0)
    with pytest.raises(Refusal, match="kept pushing") as refused:
        bob.api.claim("T001")
    assert refused.value.code == "crowded" and bob.claims == []


def test_a_refused_job_leaves_nothing_in_its_batch(hub, alice):
    project = alice.api
    project.claim("T001"), project.submit("T001")
    alice("anvil-merge share --off")
    project = alice.api
    with project.batch():
        with pytest.raises(Refusal, match="T002 is ready"):
            project.review_all(["T001", "T002"], approve=True)
        project.add_task("four")
    assert project.show("T001")["status"] == "needs_review"


def test_a_write_that_the_log_had_no_room_for_does_not_return_from_the_journal(alice, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(LogFile, "append", no_room)
        alice.api.add_task("four")
    assert alice.store.unpublished() == []


def test_a_published_claim_wins_a_merge_of_whole_logs_too(hub, alice, bob):
    bob.api.claim("T001", offline=True), alice.note("later"), alice.api.claim("T001")
    merged = incoming_events.merge_whole(Log(bob.live), Log(hub.log), hub.tip, "the log")
    assert [conflict["actor"] for conflict in merged.conflicts] == ["bob"]


def test_a_claim_that_comes_late_from_the_tracked_log_gets_its_verdict(hub, alice):
    unshared = hub.clone("old", "--single-branch")
    alice.api.claim("T001")
    unshared.log.write_bytes(alice.live)
    unshared("anvil-merge release T001 --force && anvil-merge claim T001 --here")
    *_, claim = Log(unshared.log.read_bytes()).events
    rival = claim._replace(parent=alice.store.read().events[-1].id)
    assert [conflict["actor"] for conflict in incoming_events.absorb(alice.store, [rival]).conflicts] == ["old"]


def test_a_push_of_code_does_not_wait_long_for_the_state(hub, bob, monkeypatch):
    bob.note("unpublished")
    (line := Line(hub, bob)).fail(fetch1="hold")
    monkeypatch.setattr(push_and_fetch_hooks, "_SECONDS_ON_PUSH", 0.3)
    monkeypatch.setattr(
        push_and_fetch_hooks.push_command, "options", lambda: push_and_fetch_hooks.push_command.parse([])
    )
    *_, said = push_and_fetch_hooks.on_push(str(bob.root))
    line.let_go()
    assert "did not answer in 0." in said


@pytest.mark.parametrize("purges", [None, b"2027-01-02T08:00:00Z purge 0011223344556677\n"], ids=["revert", "purge"])
def test_an_event_that_was_given_up_does_not_return_from_the_tracked_log(hub, alice, purges):
    kept = b"".join(line for line in hub.log.splitlines(keepends=True) if b'"three"' not in line)
    hub.edit({"events-000001.jsonl": kept} | ({"purges": purges} if purges else {}))
    alice.sync(accept=True)
    alice.append(b"\n")
    alice.sync()
    assert b'"three"' not in hub.log
