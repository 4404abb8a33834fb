"""A claim that succeeds is published, one that fails leaves no holder in the dark, and waiting writes share a push."""

import json
import os
import subprocess
import threading
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from anvil_merge import system
from anvil_merge.api import Project, Refusal
from anvil_merge.mcp.server import Calls
from anvil_merge.state.fields import instant
from anvil_merge.storage.logfile import LogFile
from anvil_merge.sync import claim_wait, pacing
from anvil_merge.sync.time_limit import TimeLimit

from support.faults import Command, Line, damaged
from support.hub import BRANCH, Hub
from support.probes import before, failing


@pytest.fixture(autouse=True)
def no_pause_after_failures(monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_failure", lambda failures: 0)


@pytest.fixture
def line(hub, bob):
    return Line(hub, bob)


def refusal(write, *arguments, **options):
    with pytest.raises(Refusal) as refused:
        write(*arguments, **options)
    return refused.value


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def queued(machine):
    folder = machine.folder.file("requests")
    return sum(name.endswith(".jsonl") for name in os.listdir(folder)) if os.path.isdir(folder) else 0


def claimer(machine, name):
    return Command(Project(machine.root, name).claim_next)


# Failing closed


@pytest.mark.parametrize("faults", [{"fetch1": "drop", "fetch2": "drop"}, {"push1": "drop"}, {"push1": "lose"}])
def test_a_passing_failure_is_retried(hub, alice, bob, line, faults):
    alice.api.claim("T001")
    line.fail(**faults)
    assert bob.api.claim_next()["task"]["alias"] == "T002"
    assert bob.claims == [("alice", "active"), ("bob", "active")] and bob.live == hub.log and not queued(bob)


@pytest.mark.parametrize(
    ("faults", "code", "trips"),
    [({"fetch": "drop"}, "unreachable", 5), ({"push": "drop"}, "unreachable", 11), ({"push": "refuse"}, "rejected", 2)],
)
def test_a_claim_that_is_not_published_writes_nothing(hub, bob, line, faults, code, trips):
    line.fail(**faults)
    assert refusal(bob.api.claim, "T001").code == code
    assert len(line.trips) == trips
    line.mend()
    assert bob.sync()["sent"] == 0 and bob.claims == []


def test_nothing_is_claimed_or_submitted_on_a_damaged_branch(hub, alice, bob):
    alice.api.claim("T001")
    with damaged(hub):
        assert refusal(bob.api.claim, "T002").code == refusal(alice.api.submit, "T001").code == "bad_branch"
    assert alice.sync()["sent"] == bob.sync()["sent"] == 0


def test_status_and_doctor_give_the_last_refusal_until_a_push_is_accepted(bob, line):
    line.fail(push="refuse")
    assert "not on a Sunday" in str(refusal(bob.api.claim, "T001"))
    assert "not on a Sunday" in bob("anvil-merge status").stderr
    assert "not on a Sunday" in bob("anvil-merge doctor", code=1).stdout
    line.mend()
    bob.api.claim("T001")
    assert bob.api.status()["shared"]["refused"] is None


def test_a_clone_with_no_remote_confirms_its_own_claims(hub):
    alone = hub.founder()
    alone("git remote remove origin")
    alone.share()
    assert alone.api.claim("T001")["confirmed"]


def test_an_offline_claim_uses_no_connection(bob, line):
    assert "unconfirmed" in bob("anvil-merge claim --next --offline").stdout
    assert line.trips == []


def test_a_batch_with_a_claim_is_published_whole_or_refused_whole(hub, alice, bob):
    project = bob.api
    alice.api.claim("T001")
    with pytest.raises(Refusal, match="claim"), project.batch():
        project.add_task("lost with the batch")
        project.claim("T001")
    assert bob.live == hub.log and len(bob.titles) == 3
    with project.batch():
        added = project.add_task("four")
        claim = project.claim(added["id"])
    assert claim["confirmed"] and added["alias"] == "T004" and claim["event_id"].encode() in hub.log
    bob.go_offline()
    with pytest.raises(Refusal, match="nothing was claimed"), project.batch():
        project.claim("T002")
    assert bob.live == hub.log


# A claim that got no answer


@pytest.mark.parametrize("retry", [lambda api: api.claim_next(), lambda api: api.claim("T001")], ids=["next", "named"])
def test_a_retry_gets_back_a_claim_whose_answer_was_lost(bob, line, retry):
    line.fail(push1="lose", **{f"fetch{number}": "drop" for number in range(2, 7)})
    assert "your next `claim` gives you that task" in str(refusal(bob.api.claim_next))
    line.mend()
    assert Project(bob.root, "other").claim_next()["task"]["alias"] == "T002"
    again = retry(bob.api)
    assert (again["task"]["alias"], again["action"], again["confirmed"]) == ("T001", "claim.created", True)
    assert bob.api.claim_next()["task"]["alias"] == "T003"  # and only once
    assert not queued(bob)


@pytest.fixture
def unheard(bob):
    """Make a claim on T001 whose receipt never arrives."""

    def claim(**options):
        project = bob.api
        with project.answering() as never_arrived:
            project.claim("T001", **options)
        never_arrived()

    return claim


def test_an_unheard_claim_whose_lease_has_ended_is_made_anew(bob, unheard):
    unheard(lease_minutes=0.0001)
    assert bob.api.claim_next()["task"]["alias"] == "T001"
    assert bob.claims == [("bob", "active"), ("bob", "stale")]


@pytest.mark.parametrize("hear", [lambda api: api.renew("T001"), lambda api: api.sync("T001")], ids=["renew", "sync"])
def test_a_claim_that_its_holder_has_heard_of_is_not_given_to_a_namesake(bob, unheard, hear):
    unheard()
    hear(bob.api)
    assert bob.api.claim_next()["task"]["alias"] == "T002"


def test_whatever_does_not_give_an_unheard_claim_back_names_it(bob, unheard):
    unheard()
    assert "You hold T001" in str(refusal(bob.api.claim_next, labels=["docs"]))
    assert "You hold T001" in str(refusal(bob.api.submit, "T003", next=True))
    project = bob.api
    with pytest.raises(Refusal, match="You hold T001"), project.batch():
        project.claim("T002")


def test_a_purge_during_a_lost_answer_does_not_make_a_second_claim(alice, bob, line):
    secret = "".join(["hunter", "2hunter2xyz"])
    alice.api.edit_task("T001", title=f"use {secret}"), alice.sync(), bob.sync()
    line.fail(push1="lose", fetch2="hold")
    command = claimer(bob, "bob")
    until(lambda: line.is_held)
    alice.api.purge([secret]), line.let_go()
    assert command.result()["task"]["alias"] == "T001" and bob.claims == [("bob", "active")]


def test_a_batch_does_not_close_a_task_whose_lease_was_renewed_meanwhile(alice, bob):
    alice.api.claim("T001", lease_minutes=5), bob.sync(), alice.api.renew("T001", 60)
    later = Project(bob.root, "bob", clock=lambda: datetime.now(UTC) + timedelta(minutes=10))
    with pytest.raises(Refusal, match="has not ended"), later.batch():
        later.close_task("T001", "stale")
    assert alice.sync("T001")["task"]["held"]


@pytest.mark.parametrize("accident", ["a full disk", "the log loses its end"])
def test_a_confirmed_claim_that_the_log_lacks_is_not_taken_off_the_branch(hub, alice, accident):
    old = alice.live
    with failing(LogFile, "append") if accident == "a full disk" else nullcontext():
        first = alice.api.claim("T001")
    Path(alice.folder.log).write_bytes(old)
    with pytest.raises(Refusal, match="alice"):
        Project(alice.root, "carol").claim("T001")
    assert first["id"].encode() in hub.log and hub.log == alice.live


def test_a_claim_that_is_confirmed_during_a_move_reaches_the_new_home_before_anybody(hub, alice, bob):
    new = Hub(hub.path.parent / "new.git")
    alice(f"git remote add new {new.url}")
    (line := Line(hub, alice)).fail(push1="hold")
    move = Command(lambda: alice.share(remote="new"))
    until(lambda: line.is_held)
    claim = bob.api.claim("T001")
    is_there = f"env -u GIT_OBJECT_DIRECTORY git --git-dir={new.path} grep -q {claim['id']} {BRANCH}"
    hub.hook("pre-receive", f"cat >/dev/null; {is_there} || touch early")
    line.let_go()
    assert "error" not in move.result() and b"signpost" in hub.file("state.json")
    assert not (hub.path / "early").exists()


def test_a_single_branch_clone_that_never_ran_install_joins_before_it_claims(hub, alice):
    alice.api.claim("T001")
    assert hub.clone("sandbox", "--depth 1").json("claim T001", code=1)["error"]["code"] == "taken"


def test_a_claim_whose_receipt_was_not_passed_on_comes_back(bob):
    project = bob.api
    with pytest.raises(BrokenPipeError), project.answering():
        first = project.claim_next()
        raise BrokenPipeError
    assert "You hold T001" in project.claim("T002")["notices"][0]
    assert project.claim_next()["id"] == first["id"]


def test_a_call_that_is_cancelled_during_its_push_leaves_its_claim_to_the_retry(bob, line):
    calls, limit = Calls(str(bob.root), "agent"), TimeLimit()
    line.fail(push1="hold")
    call = threading.Thread(target=calls.answer, args=("claim_next", {}, limit))
    call.start()
    until(lambda: line.is_held)
    limit.cancel(), line.let_go(), call.join()
    assert calls.answer("claim_next", {}).structuredContent["task"]["alias"] == "T001"
    assert bob.claims == [("agent", "active")]


def test_a_cancellation_that_crosses_the_answer_leaves_the_claim_to_the_retry(bob):
    with subprocess.Popen(["anvil-merge", "mcp"], cwd=bob.root, stdin=-1, stdout=-1, text=True) as server:

        def send(method, params, **call):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **call}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if call else None

        def claim(number):
            return send("tools/call", {"name": "claim_next"}, id=number)["structuredContent"]["task"]["alias"]

        client = {"name": "test", "version": "1"}
        send("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}, id=1)
        send("notifications/initialized", {})
        assert claim(2) == "T001"
        send("notifications/cancelled", {"requestId": 2})
        assert [claim(3), claim(4)] == ["T001", "T002"]


def test_a_time_limit_ends_a_connection_that_hangs(bob, line):
    line.fail(fetch1="hold")
    refused = refusal(Project(bob.root, "bob", limit=TimeLimit(0.5)).claim_next)
    line.let_go()
    assert refused.code == "unreachable" and bob.claims == []


# Clocks


def test_a_slow_clock_is_named_and_its_lease_lasts_for_the_others(alice, bob):
    alice.note("just now"), alice.sync()  # the fixture's own events may be minutes old
    slow = Project(bob.root, "bob", clock=lambda: datetime.now(UTC) - timedelta(hours=5))
    receipt = slow.claim("T001", lease_minutes=60)
    assert "clock is 299 minutes behind an event of alice" in receipt["notices"][0]
    assert refusal(alice.api.claim, "T001").code == "taken"
    assert instant(alice.api.show(receipt["id"])["lease_expires_at"]) < datetime.now(UTC) + timedelta(minutes=60)


def test_a_fast_clock_takes_over_no_live_lease(hub, monkeypatch):
    def in_hours(machine, hours):
        return Project(machine.root, machine.name, clock=lambda: datetime.now(UTC) + timedelta(hours=hours))

    ann = hub.clone("ann")
    ann("git commit -q --allow-empty -m code && git push -q origin HEAD")
    team = Project(ann.root, "ann", clock=lambda: datetime.now(UTC) - timedelta(hours=5), must_exist=False)
    team.share()
    for title in ("one", "two", "three"):
        team.add_task(title, files=["a.py"] if title != "three" else [])
    team.claim("T001", 60), team.claim("T003", 60)
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", "ben")
    ben = hub.member("ben")  # whose clock is five hours ahead of the team's

    for task in ("T001", "T002"):
        assert "No other confirms" in str(refusal(ben.api.claim, task))
    assert refusal(lambda: ben.api.close_task("T001", "stale")).code == "taken"
    assert refusal(in_hours(ben, 0.9).claim_next).code == "nothing_free"
    assert ben.api.claim("T003", force=True)["confirmed"]
    assert in_hours(ben, 1.1).claim_next()["task"]["alias"] == "T001"


# Sharing a push


def test_waiting_commands_share_a_push_and_each_gets_its_own_answer(hub, bob, line, monkeypatch):
    line.fail(fetch1="hold")
    commands = [claimer(bob, "first")]
    until(lambda: line.is_held)
    for number, name in enumerate(["second", "third", "fourth"], 2):
        monkeypatch.setenv("ANVIL_MERGE_DEVICE", name)
        commands.append(claimer(bob, name))
        until(lambda: queued(bob) == number)  # noqa: B023
    line.let_go()
    *won, none = [command.result() for command in commands]
    assert [(claim["task"]["alias"], claim["task"]["holder"]) for claim in won] == [
        ("T001", "first"),
        ("T002", "second"),
        ("T003", "third"),
    ]
    assert none["error"]["code"] == "nothing_free"
    assert line.trips == ["fetch", "push"] and not queued(bob)
    assert len({claim["device"] for claim in bob.api.status()["claims"]}) == 3


@pytest.mark.parametrize("arrives", [True, False])
def test_another_command_takes_over_from_a_killed_publisher(hub, bob, line, arrives):
    line.fail(fetch1="hold")
    publisher = claimer(bob, "publisher")
    until(lambda: line.is_held)
    waiter = claimer(bob, "waiter")
    until(lambda: queued(bob) == 2)
    before, gate = hub.tip, hub.path / "gate"
    wait = f"[ -e {gate} ] || {{ touch {gate}; while [ ! -s {gate} ]; do sleep 0.01; done; exit {int(not arrives)}; }}"
    hub.hook("post-receive" if arrives else "pre-receive", f"cat >/dev/null; {wait}")
    line.let_go()
    until(gate.exists)
    assert (hub.tip != before) is arrives
    publisher.kill()
    claim = waiter.result()
    gate.write_text("open")
    again = Project(bob.root, "publisher").claim_next()
    assert {claim["task"]["alias"], again["task"]["alias"]} == {"T001", "T002"}
    assert sorted(bob.claims) == [("publisher", "active"), ("waiter", "active")] and bob.live == hub.log


def test_a_lone_agent_needs_one_connection_and_a_stale_one_is_not_refused(alice, bob, line):
    bob.api.claim("T001"), line.mend()
    bob.api.submit("T001")
    assert line.trips == ["push"]
    alice.api.add_task("four"), alice.sync(), line.mend()
    assert bob.api.claim("T004")["confirmed"]
    assert line.trips == ["fetch", "push"]


def test_submit_next_is_one_push_and_the_submission_stands_alone(hub, alice, bob, line):
    alice.api.claim("T003"), bob.api.claim("T001"), line.mend()
    assert bob.json("submit T001 --next")["next"]["task"]["alias"] == "T002"
    assert line.trips.count("push") == 1
    last = bob.json("submit T002 --next")
    assert last["next"] is None and any("no task is free" in notice for notice in last["notices"])
    line.mend()
    assert [one["confirmed"] for one in bob.json("review T001 T002 --reject")] == [True, True]
    assert line.trips.count("push") == 1


@pytest.mark.parametrize("faults", [{"fetch": "drop", "push": "drop"}, {"fetch": "drop", "push": "lose"}])
def test_submit_next_out_of_reach_submits_once_and_claims_nothing_unknown(hub, bob, line, faults):
    bob.api.claim("T001")
    line.fail(**faults)
    receipt = bob.api.submit("T001", next=True)
    assert (receipt["confirmed"], receipt["next"]) == (False, None)
    line.mend()
    assert bob.api.claim_next()["task"]["alias"] == "T002"
    assert hub.log.count(b'"evidence.submitted"') == 1 and bob.claims == [("bob", "active"), ("bob", "released")]


def test_several_reviews_stand_or_fall_together(alice):
    alice.api.claim("T001"), alice.api.submit("T001")
    alice("anvil-merge review T001 T002 --approve", code=1)
    assert alice.api.show("T001")["status"] == "needs_review"


def test_a_loser_pauses_longer_in_a_crowd_and_then_hurries(alice, monkeypatch):
    monkeypatch.setattr(pacing.random, "uniform", max)
    alice.note("just now")  # the fixture's own events may be minutes old
    alone = [pacing.pause_after_loss(alice.store, losses, 1) for losses in (1, 2, 5, 10)]
    assert alone[0] < alone[1] < alone[2] > alone[3]
    assert pacing.pause_after_loss(alice.store, 1, 3) == pytest.approx(3 * alone[0])
    for number in range(7):
        monkeypatch.setenv("ANVIL_MERGE_DEVICE", str(number))
        alice.note("here")
    assert pacing.pause_after_loss(alice.store, 1, 1) == pytest.approx(4 * alone[0])


# Waiting for a task


@pytest.fixture
def all_taken(alice):
    for _ in range(3):
        alice.api.claim_next()


def test_a_wait_sees_a_local_write_without_polling_and_pushes_only_its_claim(all_taken, bob, line, monkeypatch):
    monkeypatch.setattr("anvil_merge.sync.claim_wait._FIRST_PAUSE_SECONDS", 600)
    waiter = Command(lambda: bob.api.claim_next(wait=600))
    until(lambda: line.trips and not queued(bob))
    bob.api.add_task("four")
    assert waiter.result()["task"]["title"] == "four"
    assert line.trips == ["fetch", "fetch", "push"]


def test_a_wait_in_a_clone_that_has_yet_to_join_watches_the_shared_log(hub, all_taken, monkeypatch):
    sandbox = hub.clone("sandbox", "--depth 1")
    monkeypatch.setattr(claim_wait, "for_task", lambda claim, worth, log, seconds, limit, polls: (log, polls))
    assert sandbox.api.claim_next(wait=1) == (sandbox.api.folder.log, True) and sandbox.api.is_shared


def test_a_wait_ends_at_once_on_a_failure_that_will_not_pass(bob):
    bob.go_offline()
    assert refusal(bob.api.claim_next, wait=600).code == "unreachable"


def test_submit_next_fetches_before_it_says_that_nothing_is_free(bob, line):
    bob.api.claim_next(), bob.api.claim_next(), bob.api.claim_next(), line.mend()
    assert bob.api.submit("T001", next=True)["next"] is None
    assert line.trips == ["fetch", "push"]


def test_a_wait_polls_the_remote_and_ends_when_all_is_done(all_taken, alice, bob, line, monkeypatch):
    monkeypatch.setattr("anvil_merge.sync.claim_wait._FIRST_PAUSE_SECONDS", 0.1)
    assert bob.json("claim --next --wait 0.1", code=1)["error"]["code"] == "nothing_free"
    waiter = Command(lambda: bob.api.claim_next(wait=600))
    for task in ("T001", "T002", "T003"):
        alice.api.submit(task), alice.api.review(task, approve=True)
    assert waiter.result()["error"]["code"] == "all_done"
    assert set(line.trips) == {"fetch"}


def test_forgetting_its_request_is_the_last_thing_that_a_claim_does(alice):
    """A kill at any later step would leave its author with a task that nobody tells them of."""
    with before(system, "remove", lambda path: (path, os.path.exists(path))) as removals:
        alice.api.claim("T001")
    path, existed = removals[-1]
    assert existed and Path(path).parent.name == "requests"
