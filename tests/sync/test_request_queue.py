"""Whoever publishes for the commands that wait gives each a true answer, and does nothing twice."""

import os
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.errors import Code, Refusal
from anvil_merge.log.actors import Device
from anvil_merge.storage import scrub_records, transaction
from anvil_merge.storage.database import CloneDatabase, Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Author
from anvil_merge.sync import pacing, publishing
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.peer import Pushed, PushOutcome
from anvil_merge.sync.remote import Remote, Unreachable
from anvil_merge.sync.request_queue import OwnRequest, Queue, Request
from anvil_merge.sync.time_limit import TimeLimit
from anvil_merge.writes import claims, tasks
from anvil_merge.writes.command_writes import Job

from support.events import Branch, token
from support.probes import before, failing, flushes, holding, killed_before, locks_at, mode_of, once_before, refusal
from support.team import fresh_team


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_failure", lambda failures: 0)
    monkeypatch.setattr(pacing, "pause_after_loss", lambda *_: 0)
    return fresh_team(tmp_path)


@pytest.fixture
def bob(team):
    return team.bob


@pytest.fixture
def waiting(bob):
    """Put a job in Bob's queue, as a command does that waits in another process."""

    def join_queue(name, *writes):
        author = Author(name, Device("D-0123456789ab", "test"), lambda: datetime.now(UTC))
        request = OwnRequest(bob.store, author, Job(list(writes), is_claim=writes[0].func is claims.claim))
        ending.callback(request.withdraw)
        return request

    with ExitStack() as ending:
        yield join_queue


def claim(task):
    return partial(claims.claim, task=task, lease_minutes=60, force=False, here=False)


def note(text):
    return partial(tasks.note, task="T001", text=text)


def answer(request):
    """Return the answer in a request's file: None, a refusal's code, or the actions that were written."""
    given = Request(request.path).read().answer
    return given.code if isinstance(given, Refusal) else given and [receipt["action"] for receipt in given]


# Drafting


def test_a_request_is_private_and_its_attempt_is_on_the_disk_before_the_push(bob, waiting):
    request = waiting("ann", claim("T001"))

    def is_on_record(*_):
        return is_durable(request.path) and len(Request(request.path).read().drafts) == 1 and not answer(request)

    with flushes() as is_durable, before(Remote, "push", is_on_record) as noted:
        bob.sync()
    assert noted == [True] and answer(request) == ["claim.created"] and mode_of(request.path) == 0o600


def test_a_draft_is_staged_under_the_logs_lock_and_no_lock_but_the_syncs_crosses_the_network(bob):
    with (
        locks_at(bob.folder, Queue, "draft") as drafting,
        locks_at(bob.folder, BranchPeer, "stage") as staging,
        locks_at(bob.folder, SharedStore, "take_in") as recording,
        locks_at(bob.folder, Remote, "fetch") as fetching,
        locks_at(bob.folder, Remote, "push") as pushing,
    ):
        bob.api.claim("T001")
    assert all(held >= {"sync", "log"} for held in drafting + staging + recording)
    assert fetching == pushing == [{"sync"}]


def test_half_of_a_refused_job_is_not_published_with_the_others(team, waiting):
    refused, other = waiting("ann", note("half"), claim("T009")), waiting("ben", claim("T001"))
    team.bob.sync()
    assert (answer(refused), answer(other)) == (Code.UNKNOWN, ["claim.created"]) and b"half" not in team.hub.log


def test_only_a_request_that_still_waits_and_is_of_this_release_is_drafted(team, waiting):
    waiting("gone", claim("T001")).withdraw()
    waiting("answered", claim("T002")).reply(Unreachable("no way"))
    older = Path(waiting("older", claim("T003")).path)
    older.write_text(older.read_text().replace('"version": "', '"version": "0.0.1-'))
    team.bob.sync()
    assert team.bob.claims == [] and older.exists()


def test_a_crash_in_the_job_of_another_command_does_not_stop_this_one(bob, waiting):
    broken = waiting("ann", partial(tasks.note, task="T001", text=None))
    assert bob.api.claim("T001")["confirmed"] and answer(broken) is None


def test_a_request_is_read_in_whole_lines_and_its_first_answer_stands(bob, waiting):
    path = Path(waiting("ann", claim("T001")).path)
    reader = Request(str(path))
    with path.open("a") as file:
        print('{"refusal": ["taken", ', end="", file=file, flush=True)
        assert reader.read().answer is None
        print('"taken"]}\n{"attempt": ["killed in the mid', end="", file=file)
    Request(str(path)).reply([{"action": "claim.created"}])
    assert reader.read().answer.code == Code.TAKEN and not reader.drafts


def test_an_answer_reaches_a_request_whose_last_writer_was_killed(waiting):
    request = waiting("ann", claim("T001"))
    with open(request.path, "a") as file:
        file.write('{"attempt": ["killed in the mid')
    Request(request.path).reply([{"action": "claim.created"}])
    assert answer(request) == ["claim.created"]


# When a refusal is sure


def test_a_refusal_that_rests_on_an_unpublished_draft_waits_for_its_push(team, waiting):
    _, alice, bob = team
    first, second = waiting("ann", claim("T001"), claim("T002")), waiting("ben", claim("T001"))
    with once_before(Remote, "push", lambda: alice.api.claim("T002")):
        bob.sync()
    assert (answer(first), answer(second)) == (Code.TAKEN, ["claim.created"])
    assert bob.claims == [("alice", "active"), ("ben", "active")]


def test_a_job_that_came_after_the_fetch_is_not_refused_on_what_that_brought(team, waiting):
    _, alice, bob = team
    late = []

    def comes_late():
        alice.api.add_task("four"), alice.sync()
        late.append(waiting("ann", claim("T004")))

    with once_before(BranchPeer, "take_in", comes_late):
        bob.sync()
    assert answer(late[0]) is None
    bob.sync()
    assert answer(late[0]) == ["claim.created"]


def test_nobody_is_told_of_a_claim_whose_push_was_refused(team, waiting):
    request = waiting("ann", claim("T001"))
    team.hub.hook("pre-receive", "exit 1")
    refusal(team.bob.sync)
    assert answer(request) is None and not Request(request.path).read().unanswered and team.bob.claims == []


def test_a_draft_that_the_gate_stops_is_not_taken_for_one_that_may_arrive(team):
    hub, _, bob = team
    bob.api.claim("T001")
    with open(bob.folder.log, "ab") as file:
        file.write(Branch.after(bob.live).note(token()).line + b"\n")
    assert refusal(bob.api.release, "T001").code == Code.SECRET
    assert bob.claims == [("bob", "active")] and token().encode() not in hub.log


@pytest.mark.parametrize("is_final", [False, True])
def test_the_others_are_told_of_a_silent_remote_but_not_of_a_key_that_it_turned_away(bob, waiting, is_final):
    request = waiting("ann", claim("T001"))
    with failing(Remote, "fetch", Unreachable("no", is_final)):
        refusal(bob.sync)
    assert answer(request) == (None if is_final else Code.UNREACHABLE)


# Nothing twice


def test_a_push_whose_publisher_was_killed_is_answered_and_not_repeated(team, waiting):
    hub, _, bob = team
    request = waiting("ann", note("once"))
    with killed_before(SharedStore, "take_in"):
        bob.sync()
    assert answer(request) is None
    bob.sync()
    assert answer(request) == ["progress.noted"] and hub.log.count(b'"once"') == 1


def test_an_attempt_whose_claim_is_only_in_this_clone_has_not_arrived(bob, waiting):
    request = waiting("ann", claim("T001"))
    with killed_before(Remote, "push"):
        bob.sync()
    store = bob.store
    with store.locked():
        store.append(request.read().drafts[0].events)
    assert request.arrived(store) is None


def test_a_claim_that_may_yet_arrive_stays_on_record_until_the_branch_moves(team, waiting):
    _, alice, bob = team
    request = waiting("ann", claim("T001"))
    with killed_before(Remote, "push"):
        bob.sync()
    request.withdraw()
    refusal(bob.api.claim, "T009")
    assert Path(request.path).exists()
    alice.api.claim("T002"), refusal(bob.api.claim, "T009")
    assert not Path(request.path).exists()


def test_a_sync_with_nobody_waiting_keeps_the_record_of_an_unheard_claim(bob, waiting):
    request = waiting("ann", claim("T001"))
    bob.sync(), request.withdraw(), bob.note("moves the branch"), bob.sync(), bob.sync()
    assert Project(bob.root, "ann").claim_next()["task"]["alias"] == "T002"  # from another device
    assert Path(request.path).exists()


def test_the_original_of_a_redacted_job_is_kept(team):
    assert team.bob.api.close_task("T001", f"leaked {token()}")["redacted"]
    [(original, redacted)] = scrub_records.originals(team.bob.folder)
    assert token().encode() in original.line and redacted.line in team.hub.log


# The command's own end


@pytest.mark.parametrize(
    "step", [(SharedStore, "take_in"), (pacing, "note_push"), (Queue, "keep_originals")], ids=lambda step: step[1]
)
def test_a_claim_that_is_published_succeeds_whatever_fails_afterwards(team, step):
    with failing(*step):
        assert team.bob.api.claim("T001")["confirmed"]
    assert team.hub.log.count(b"claim.created") == 1


def test_a_sync_that_is_done_succeeds_if_its_time_cannot_be_noted(bob):
    bob.note("sent")
    with failing(CloneDatabase, "set", when=lambda _, fact, *__: fact == Fact.LAST_SYNC):
        assert bob.sync()["sent"] == 1


def test_a_sync_that_meets_a_full_disk_fails(team):
    team.alice.api.claim("T001")
    with failing(SharedStore, "take_in"):
        assert refusal(team.bob.sync).code == Code.IO


def test_a_command_that_gives_up_looks_once_more_and_withdraws_under_the_logs_lock(bob, waiting):
    request, store = waiting("ann", claim("T001")), bob.store
    with holding(store.folder.sync_lock), locks_at(store.folder, OwnRequest, "withdraw") as held:
        assert refusal(publishing.publish, store, request, Job([], is_claim=True), TimeLimit(0)).code == Code.BUSY
    assert "log" in held[0] and bob.claims == []


def test_a_command_whose_publisher_left_no_answer_finds_its_claim_itself(bob, waiting):
    request, store = waiting("ann", claim("T001")), bob.store
    with killed_before(Queue, "accepted"):
        bob.sync()
    with holding(store.folder.sync_lock):
        [receipt] = publishing.publish(store, request, Job([], is_claim=True), TimeLimit(0))
    assert receipt["confirmed"] and bob.claims == [("ann", "active")]


def test_a_write_that_the_host_refuses_leaves_nothing(team):
    hub, _, bob = team
    hub.hook("pre-receive", "exit 1")
    assert "nothing was written" in str(refusal(bob.api.close_task, "T001", "no"))
    assert bob.live == hub.log and not list(Path(bob.folder.file("requests")).iterdir())


def test_a_job_that_the_latest_state_refuses_is_not_written_here_instead(team):
    hub, alice, bob = team
    alice.api.claim("T001")
    with before(transaction.Transaction, "commit", lambda *_: None) as commits:
        assert "nothing was written" not in str(refusal(bob.api.close_task, "T001", "no"))
        bob.note("so that one is made")
    assert len(commits) == 1 and b"task.closed" not in bob.live + hub.log


@pytest.mark.parametrize(("code", "stands"), [(Code.UNREACHABLE, True), (Code.TAKEN, False)])
def test_a_write_stands_here_only_if_the_publishers_answer_is_about_the_remote(bob, waiting, code, stands):
    request = waiting("ann", note("mine"))
    Request(request.path).reply(Refusal("no", code))
    with nullcontext() if stands else pytest.raises(Refusal):
        assert publishing.publish(bob.store, request, Job([note("mine")]), TimeLimit())[0]["confirmed"] is False
    assert (b"mine" in bob.live) is stands


def test_a_claim_that_has_ended_is_not_given_back_to_its_holder(team):
    _, alice, bob = team
    project = bob.api
    with project.answering() as never_arrived:
        project.claim("T002")
    never_arrived()
    assert [mode_of(path) for path in Path(bob.folder.file("requests")).iterdir()] == [0o600]
    alice.api.release("T002", force=True)
    assert bob.api.claim_next()["task"]["alias"] == "T001" and not os.listdir(bob.folder.file("requests"))


def test_a_command_whose_time_has_run_out_makes_no_connection(bob):
    bob.go_offline()
    assert "ran out" in str(refusal(Project(bob.root, "bob", limit=TimeLimit(0)).claim, "T001"))


def test_a_submission_that_may_have_arrived_stands_without_its_next_claim(bob):
    bob.api.claim("T001")
    with failing(Remote, "fetch", Unreachable("silent")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(pacing, "may_skip_fetch", lambda _: True)
        patch.setattr(Remote, "push", lambda *_: Pushed(PushOutcome.INTERRUPTED, problem=Unreachable("reset")))
        receipt = bob.api.submit("T001", next=True)
    assert receipt["next"] is None and receipt["event_id"].encode() in bob.live and bob.claims == [("bob", "released")]
