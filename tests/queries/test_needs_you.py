"""What `status` says waits for a person. Each command that it offers is run."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from anvil_merge.api import Project

from support.hub import Hub


def at(clone, minutes_ago, actor="agent-1"):
    return Project(clone.root, actor, clock=lambda: datetime.now(UTC) - timedelta(minutes=minutes_ago))


def needs(clone, **options):
    return clone.api.status(**options)["needs_you"]


def kinds(clone, **options):
    return [(need["kind"], need["alias"]) for need in needs(clone, **options)]


def test_work_that_goes_well_needs_nobody(alice):
    at(alice, 59).claim("T001")
    assert needs(alice) == [] and "needs you" not in alice("anvil-merge status").stdout


def test_submissions_come_oldest_first_and_status_opens_with_them(alice):
    alice("git checkout -qb work && echo 1 > one.py && git add one.py && git commit -qm one")
    for task, age in (("T003", 130), ("T001", 5)):
        at(alice, age).claim(task)
        at(alice, age).submit(task)
    first, _ = alice.json("status")["needs_you"]
    assert kinds(alice) == [("review", "T003"), ("review", "T001")]
    assert kinds(alice, search="three") == [("review", "T003")]
    assert first["message"] == "agent-1 on test submitted it 2h 10m ago"
    opening = alice("anvil-merge status").stdout.splitlines()[0]
    assert opening.split("\t") == ["needs you", "review", "T003", first["message"], first["command"]]
    alice(first["command"])
    assert kinds(alice) == [("review", "T001"), ("not merged", "T003")]


@pytest.mark.parametrize(
    ("kind", "age", "lease"), [("lease ended", 90, 30), ("lease ending", 20, 30), ("silent", 61, 240)]
)
def test_a_claim_in_trouble_is_listed_once_and_its_command_deals_with_it(alice, kind, age, lease):
    at(alice, age, "agent's $name").claim("T001", lease)
    assert kinds(alice) == [(kind, "T001")]
    alice(needs(alice)[0]["command"])
    assert needs(alice) == []


def test_any_write_of_the_holder_on_its_own_machine_breaks_the_silence(alice, monkeypatch):
    for number in (1, 2, 3):
        at(alice, 100, f"agent-{number}").claim(f"T00{number}")
    at(alice, 10, "agent-1").add_task("found on the way")
    at(alice, 10, "agent-2").renew()
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", "another machine")
    at(alice, 5, "agent-3").add_task("by a namesake")
    assert kinds(alice) == [("silent", "T003")]


def test_compaction_makes_nobody_silent_and_hides_no_submission(alice):
    at(alice, 100).claim("T001")
    at(alice, 1).renew()
    alice.api.claim("T002")
    alice.api.submit("T002")
    alice.commit()
    alice.api.compact()
    assert kinds(alice) == [("review", "T002")]


def test_a_task_is_listed_from_its_third_attempt_until_it_is_done(alice):
    api = alice.api
    api.claim("T001"), api.release("T001"), api.claim("T001")
    assert needs(alice) == []
    api.submit("T001"), api.review("T001", approve=False)
    assert kinds(alice) == [("many attempts", "T001")]
    api.claim("T001")
    assert needs(alice)[0]["message"].startswith("2 attempts did not finish it; alice")
    api.submit("T001"), api.review("T001", approve=True)
    assert needs(alice) == []


def test_work_that_a_merge_set_aside(alice, bob):
    for clone in (alice, bob):
        clone.api.claim("T001")
        clone.commit()
    bob("git pull -q --no-edit")
    [need] = needs(bob)
    assert (need["kind"], need["message"]) == ("set aside", "a claim of bob does not count, as the claim of alice won")
    assert "superseded" in bob(need["command"]).stdout


def test_work_that_is_approved_on_another_branch(alice):
    alice("git checkout -qb 'agent;1'")
    alice.api.claim("T001"), alice.api.submit("T001"), alice.api.review("T001", approve=True)
    alice.commit()
    alice("git checkout -q main")
    assert kinds(alice, everywhere=True) == [("not merged", "T001")]
    alice(needs(alice, everywhere=True)[0]["command"])
    assert needs(alice, everywhere=True) == []


def test_unpublished_writes_and_the_machine_of_each_holder(tmp_path, monkeypatch):
    ann = Hub(tmp_path / "hub.git").founder()
    ann.share()
    for device, task in (("D-00000000000a", "T001"), ("D-00000000000b", "T002")):
        monkeypatch.setenv("ANVIL_MERGE_DEVICE", device)
        at(ann, 0, f"agent-{task}").claim(task)
    assert [task["machine"] for task in ann.api.status()["tasks"]] == [
        "test (D-00000000000a)",
        "test (D-00000000000b)",
        "",
    ]
    assert "\tagent-T001\ttest (D-00000000000a)\n" in ann("anvil-merge status").stdout
    ann.note("not sent yet")
    assert kinds(ann) == [("unpublished", "")]
    ann(needs(ann)[0]["command"])
    assert needs(ann) == []


@pytest.mark.parametrize("key", ["x; touch owned", "--reject"])
def test_a_hostile_id_stays_one_argument(alice, key):
    alice.api.append("task.created", key, {"id": key, "title": "odd", "status": "ready"}, "task")
    alice.api.claim(key), alice.api.submit(key)
    [need] = needs(alice)
    assert key in shlex.split(need["command"])
    alice(need["command"])
    assert alice.api.show(key)["status"] == "done" and not (alice.root / "owned").exists()
