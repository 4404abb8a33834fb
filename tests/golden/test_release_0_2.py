"""Machines that release 0.2 stored open whole. `record_machines.py` tells the story of each."""

import base64
import itertools
import json
import re
import shutil
import zlib
from pathlib import Path

import pytest
from golden.machines import DEVICE, LAPTOP, MADE_UP_SECRET, observe_with_evidence, status_at_recording_time, unpack

from anvil_merge.api import Project, SyncFailed

from support.bridged import Laptop
from support.hub import Hub, Machine, killed_at

RELEASE = Path(__file__).parent / "release-0.2"
SCENES = ("shared", "bridged", "pending", "left", "compacted", "chosen")
PENDING = {"ben": "pending in the main worktree", "linked": "pending in the linked worktree"}


class Golden:
    """An unpacked machine, and what the release said of each of its worktrees."""

    def __init__(self, scene, root, patch):
        self.root = root.resolve()
        unpack(RELEASE / f"{scene}.json", self.root)
        self.expected = json.loads((RELEASE / f"{scene}.expected.json").read_text())
        patch.setenv("HOME", str(self.root / "ann-home" if scene == "bridged" else self.root))
        patch.setenv("ANVIL_MERGE_DEVICE", DEVICE)
        for name in ("ANVIL_STATE_LAYOUT", "ANVIL_MERGE_HERE", "GIT_DEFAULT_HASH", "GIT_DEFAULT_REF_FORMAT"):
            patch.delenv(name, raising=False)

    def clone(self, name):
        return Machine(self.root / name)

    def hub(self, name="hub.git"):
        return Hub(self.root / name)

    def assert_opens_whole(self):
        for name, expected in self.expected.items():
            found = observe_with_evidence(self.root / name)
            for part in expected:
                assert lasting(found[part], expected[part]) == lasting(expected[part], expected[part]), (name, part)


def lasting(found, expected):
    """Leave out the keys that are new since the release, and the words for people."""
    if isinstance(found, dict) and isinstance(expected, dict):
        keys = (found.keys() & expected.keys()) - {"notices", "reason", "remedy"}
        return {key: lasting(found[key], expected[key]) for key in keys} | dict.fromkeys(
            expected.keys() - found.keys(), "is gone"
        )
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(lasting, found, expected))
    return found


@pytest.fixture
def golden(tmp_path, monkeypatch):
    return lambda scene: Golden(scene, tmp_path / scene, monkeypatch)


@pytest.fixture
def after_each_kill(tmp_path, monkeypatch, request):
    """Yield a new copy of a machine for each step at which its first command is killed. Later steps are sampled."""

    def machines(scene, command):
        sample = itertools.accumulate(itertools.count(1), initial=1)  # 1, 2, 4, 7, 11, ...
        for step in itertools.count(1) if request.config.getoption("--full") else sample:
            machine = Golden(scene, tmp_path / f"killed-at-{step}", monkeypatch)
            was_killed = killed_at(step, lambda machine=machine: command(machine))
            yield machine
            shutil.rmtree(machine.root)
            if not was_killed:
                return

    return machines


def aliases(status):
    return {row["id"]: row["alias"] for kind in ("tasks", "claims", "features") for row in status[kind]}


def lost_claims(machine, name):
    """Return the ids of the claims that are set aside, by the alias of their task."""
    expected = machine.expected[name]
    names = aliases(expected["status"])
    return {names[lost["task_id"]]: lost["claim_id"] for lost in expected["conflicts"] if lost["claim_id"]}


def assert_is_withheld(machine):
    ann = Laptop(machine.root / LAPTOP)
    assert ann.statuses == {"T001": "needs_review", "T002": "ready", "T004": "ready", "T005": "claimed"}
    published = [json.loads(line)["action"] for line in machine.hub().log.splitlines()]
    assert (published.count("claim.created"), published.count("evidence.submitted")) == (2, 0)
    assert len(published) == len(machine.expected[LAPTOP]["events"]), "nothing is sent twice"
    for git_dir in (machine.root / "hub.git", ann.path / ".git"):
        everything = machine.hub().git(f"--git-dir={git_dir}", "cat-file", "--batch-all-objects", "--batch")
        assert b"claim_command" not in everything
        assert base64.b64encode(f"using {MADE_UP_SECRET}\n".encode()) not in everything


@pytest.mark.parametrize("scene", SCENES)
def test_a_machine_opens_with_the_same_state_aliases_and_evidence(scene, golden):
    machine = golden(scene)
    machine.assert_opens_whole()
    for name in machine.expected:
        machine.clone(name)("anvil-merge verify --strict && anvil-merge rebuild")
    machine.assert_opens_whole()


@pytest.mark.parametrize("scene", ["shared", "bridged", "pending", "left"])
def test_it_opens_whole_after_its_first_read_is_killed(scene, after_each_kill):
    def read(machine):
        for name in machine.expected:
            Project(machine.root / name, "reader").status()

    for machine in after_each_kill(scene, read):
        if scene == "left":
            machine.clone("ann")("anvil-merge install")
        machine.assert_opens_whole()


@pytest.mark.parametrize("command", ["anvil-merge sync", "git push -q team HEAD"])
def test_unpublished_events_go_to_the_remote_that_was_chosen(command, golden):
    machine = golden("shared")
    ann, team = machine.clone("ann"), machine.hub("team.git")
    before = team.log
    ann(command)
    assert team.log.startswith(before) and team.log.count(b"\n") == before.count(b"\n") + 2
    assert ann.json("status")["shared"]["unpublished"] == 0
    assert not machine.hub().tip


def test_a_clone_that_had_published_everything_publishes_its_next_write(golden):
    machine = golden("shared")
    machine.clone("ben")("anvil-merge task add 'after the upgrade' && git push -q team HEAD")
    assert b"after the upgrade" in machine.hub("team.git").log


def test_a_first_sync_that_is_killed_loses_and_doubles_nothing(after_each_kill):
    for machine in after_each_kill("shared", lambda machine: machine.clone("ann").api.sync()):
        ann, expected = machine.clone("ann"), machine.expected["ann"]
        said = ann("anvil-merge sync").output
        assert lost_claims(machine, "ann")["T001"] not in said, "she was told before"
        published = [json.loads(line)["id"] for line in machine.hub("team.git").log.splitlines()]
        assert published == [event["id"] for event in expected["events"]]
        assert aliases(ann.api.status()) == aliases(expected["status"])
        assert not machine.hub().tip


@pytest.mark.parametrize("damage", ["update-ref -d refs/heads/anvil-state", "branch -f anvil-state anvil-state~2"])
def test_a_branch_that_was_deleted_or_rewound_is_noticed(damage, after_each_kill):
    for machine in after_each_kill("shared", lambda machine: machine.clone("ann").api.status()):
        ann, team = machine.clone("ann"), machine.hub("team.git")
        team.git(*damage.split())
        tip = team.tip
        with pytest.raises(SyncFailed, match="--republish"):
            ann.api.sync()
        assert team.tip == tip
        ann.api.sync(republish=True)
        assert team.log.count(b"\n") == len(machine.expected["ann"]["events"])


def test_a_withheld_event_stays_withheld_until_it_is_allowed(golden):
    machine = golden("bridged")
    ann = machine.clone(LAPTOP)
    said = ann("anvil-merge sync").output
    assert MADE_UP_SECRET not in said
    assert_is_withheld(machine)
    ann(re.search(r"`(anvil-merge allow \w+)`", said)[1] + " && anvil-merge sync")
    assert machine.hub().log.count(b'"evidence.submitted"') == 1


def test_a_withheld_event_can_be_dropped_by_the_first_command(golden):
    ann = Laptop(golden("bridged").root / LAPTOP)
    ann("anvil-merge scrub --drop && anvil-merge sync")
    assert (ann.statuses["T001"], ann.statuses["T005"]) == ("claimed", "claimed")


def test_it_stays_withheld_after_the_first_sync_is_killed(after_each_kill):
    for machine in after_each_kill("bridged", lambda machine: Project(machine.root / LAPTOP).sync()):
        Project(machine.root / LAPTOP).sync()
        assert_is_withheld(machine)


@pytest.mark.parametrize("name", PENDING)
def test_a_pending_event_outlives_a_reset_until_it_is_committed(name, golden):
    clone = golden("pending").clone(name)
    clone("git reset -q --hard && anvil-merge status")
    assert clone.log.read_text().count(PENDING[name]) == 1
    clone.commit(verify=True)
    clone("git reset -q --hard HEAD~")
    assert PENDING[name] not in clone.titles


def test_pending_events_outlive_a_first_write_that_is_killed(after_each_kill):
    def write(machine):
        for name in PENDING:
            machine.clone(name).note("after the upgrade")

    for machine in after_each_kill("pending", write):
        for name, expected in machine.expected.items():
            clone = machine.clone(name)
            clone("git reset -q --hard")
            assert aliases(clone.api.status()) == aliases(expected["status"])


def test_only_the_conflict_that_was_not_yet_reported_is_reported(golden):
    machine = golden("pending")
    ben, lost = machine.clone("ben"), lost_claims(machine, "ben")
    said = ben("anvil-merge task add first").output
    assert lost["T003"] in said and lost["T001"] not in said
    assert lost["T003"] not in ben("anvil-merge task add second").output


def test_a_clone_that_left_joins_again_only_by_share(golden):
    machine = golden("left")
    ann = machine.clone("ann")
    ann("anvil-merge install && anvil-merge claim T002 && git push -q origin HEAD")
    assert [event["action"] for event in ann.events].count("claim.created") == 2
    assert machine.hub().log.count(b'"claim.created"') == 1
    ann("anvil-merge share")
    assert machine.hub().log.count(b'"claim.created"') == 2


def test_a_snapshot_is_read_without_its_archive(golden):
    machine = golden("compacted")
    ben, expected = machine.clone("ben"), machine.expected["ben"]["status"]
    assert {event["payload_json"].get("format") for event in ben.events} == {2, None}
    [archive] = ben.root.glob(".anvil/events-archive-*")
    archive.unlink()
    ben("git clean -qfx .anvil")  # the projection
    assert lasting(status_at_recording_time(ben.root), expected) == lasting(expected, expected)


def test_choices_and_derived_events_stand_and_anvil_agrees(golden):
    machine = golden("chosen")
    ben = machine.clone("ben")
    before = ben.log.read_bytes()
    assert before.count(b"choice.made") == 2
    assert not ben.json("reconcile")["changed"] and ben.log.read_bytes() == before
    in_anvil = json.loads(ben("anvil list --json", ANVIL_STATE_LAYOUT="local").stdout)["data"]["tasks"]
    ours = {task["id"]: (task["title"], task["status"]) for task in ben.api.status()["tasks"]}
    assert {task["id"]: (task["title"], task["status"]) for task in in_anvil} == ours
    assert (ours["T001"][1], ours["T003"][0], ours["T006"][0]) == ("needs_review", "ann task", "ben task")


@pytest.mark.parametrize("scene", SCENES)
def test_the_golden_files_name_no_path_but_the_one_that_anvil_put_in_its_claims(scene):
    for name, entry in json.loads((RELEASE / f"{scene}.json").read_text()).items():
        data = base64.b64decode(entry["base64"]) if "base64" in entry else json.dumps(entry).encode()
        if re.search(r"/objects/\w\w/", name):
            data = zlib.decompress(data)
        assert not re.search(rb"(?<![\w.@])/(tmp(?!/golden/)|home|root|Users|opt)\b", data), name
