"""Beside anvil: whose claim `sync TASK` confirms, what a lost claim leaves behind, and which task `next` offers."""

import json
import re

import pytest

from anvil_merge.api import Project
from anvil_merge.storage.clone_database import Fact

from support.anvil import PRD, task_text
from support.bridged import fresh_pair, pair


@pytest.mark.parametrize("database_is_lost", [False, True])
def test_of_two_clones_on_one_device_only_the_winner_is_confirmed(tmp_path, monkeypatch, database_is_lost):
    _, ann, ben = fresh_pair(tmp_path)
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", "one for both")
    for laptop in (ann, ben):
        laptop.claim(actor="agent")
        laptop.sync()
        if database_is_lost:
            with laptop.project() as project:
                project.store.database.forget(Fact.MADE_IN)
    assert "made in another clone" in ben("anvil-merge sync T001 --actor agent", 1).stderr
    assert not ben.sync("T001")["task"]["held"]
    ann("anvil-merge sync T001 --actor agent")


def test_the_path_of_the_clone_does_not_confirm_a_claim(tmp_path, monkeypatch):
    """Containers from one image have one device and one path."""
    _, ann, ben = fresh_pair(tmp_path)
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", "one for both")
    ann.claim(actor="agent")
    ann.log.write_text(ann.log.read_text().replace(str(ann.root), str(ben.root)))
    ann("anvil-merge sync T001")
    ben("anvil-merge sync T001", 1)


def test_a_named_actor_must_be_the_holder(tmp_path):
    _, ann, _ = fresh_pair(tmp_path)
    ann.claim(actor="agent-1")
    ann("anvil-merge sync T001 && anvil-merge sync T001 --actor agent-1")
    ann("anvil-merge sync T001 --actor agent-2", 1)
    ann("anvil-merge sync T001", 1, ANVIL_ACTOR="agent-2")


def test_a_lost_root_set_claim_can_be_let_go(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)

    def claim_roots(task, code=0):
        root = {"root_id": "app", "repository_id": "app", "path": str(ann.root), "expected_files": ["x.py"]}
        root["verification_commands"] = ["pytest"]
        request = {"schema": "anvil.root-set-request/v1", "request_id": f"for-{task}", "primary_root_id": "app"}
        (path := tmp_path / "request.json").write_text(json.dumps(request | {"roots": [root]}))
        ann.anvil(f"roots claim {task} --request-file {path} --actor ann", code)

    ann("git remote rename origin hub && anvil-merge share --remote hub")  # anvil takes no file: URL for an origin
    ann.anvil(f"roots enroll --repository-id app --path {ann.root} --origin local:app --verification-command pytest")
    ben.claim()
    ben.sync()
    claim_roots("T001")
    said = ann("anvil-merge sync T001", 1).stderr
    claim_roots("T005", 1)
    ann.anvil(re.search("`anvil (roots reconcile .*)`", said)[1])
    claim_roots("T005")
    assert ann("anvil-merge sync T005").stderr == ""


def test_next_spreads_agents_over_tasks_of_equal_priority(hub):
    urgent = task_text("T099", "Urgent").replace("**Feature", "**Priority:** critical\n**Feature")
    ann, _ = pair(hub, PRD + urgent + "".join(task_text(f"T0{n}", f"{n} more") for n in range(10, 30)))

    def offered(actor):
        with ann.at_home():
            return [task["id"] for task in Project(ann.root, actor).next()["tasks"]]

    orders = [offered(f"agent-{number}") for number in range(12)]
    assert offered("agent-0") == orders[0]
    assert {order[0] for order in orders} == {"T099"} and len({frozenset(order) for order in orders}) == 1
    assert len({order[1] for order in orders}) >= 4
