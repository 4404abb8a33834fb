"""`anvil plan` takes away neither an `anvil deps` edit nor a task that it never knew."""

import pytest

from support import bridged
from support.anvil import Anvil, anvil_state, our_state, task_text
from support.events import state_of


@pytest.fixture
def ann(tmp_path):
    return Anvil.create(tmp_path / "ann")


def tasks_of(clone):
    state = anvil_state(clone.log.read_bytes())
    assert state == our_state(state_of(clone.log.read_bytes()))
    return state["tasks"]


def needs(laptop, task="T005"):
    return laptop.state["tasks"][task][2]


def test_a_dependency_edit_outlasts_plans_until_the_prd_adopts_it(tmp_path):
    _, ann, ben = bridged.fresh_pair(tmp_path)
    ann.anvil("deps --add 'T005->T001'")
    ann.anvil("plan --no-llm")
    assert needs(ann) == ()
    assert "T005 still depends on T001" in str(ann.sync()["notices"])
    bridged.sync_all(ben, ann)
    assert needs(ann) == needs(ben) == ("T001",)

    line = "**Dependencies:** T001\n"
    for old, new, expected in (("(?=..Likely files:.. src/config)", line, ("T001",)), (line.replace("*", "."), "", ())):
        ben.edit_prd(old, new)
        ben.replan()
        assert not ben.sync()["notices"] and needs(ben) == expected


def test_an_edit_outlasts_another_machines_plan_unless_it_is_taken_back(tmp_path):
    _, ann, ben = bridged.fresh_pair(tmp_path)
    ann.anvil("deps --add 'T005->T001' --add 'T005->T002'")
    ann.anvil("deps --remove 'T005->T002'")
    ben.edit(), ben.edit(), ben.anvil("plan --no-llm")  # so that the plan sorts last
    bridged.sync_all(ann, ben)
    assert needs(ann) == needs(ben) == ("T001",)


def test_a_repair_gives_way_to_an_edit_that_it_did_not_see(tmp_path):
    _, ann, ben = bridged.fresh_pair(tmp_path)
    ann.anvil("deps --add 'T005->T001'")
    ann.sync(), ben.sync()
    ben.anvil("deps --remove 'T005->T001'"), ben.sync()
    ann.edit(), ann.edit(), ann.anvil("plan --no-llm")  # so that the plan sorts last
    bridged.sync_all(ann, ben)
    assert needs(ann) == needs(ben) == ()

    ben.edit_prd("(?=..Likely files:.. src/config)", "**Dependencies:** T001\n")
    ben.replan(), ben.sync()
    assert needs(ben) == ("T001",)


def add_t006_in_a_plan_that_loses(ann):
    ben = ann.clone("ben")
    ann.edit_prd(r"\Z", task_text("T003", "Sort the report")), ann.replan()
    ben.edit_prd("## Tasks", "### F004: Mail\n\nA part.\n\n**Requirements:** R001\n\n## Tasks")
    ben.edit_prd(r"\Z", task_text("T006", "Mail the report", "F004")), ben.replan()
    ann.commit(), ben.commit()
    ann("git pull -q --no-commit ../ben main; git checkout HEAD .anvil/prd.md && git commit -qm merge")


def test_in_a_tracked_log_a_plan_is_not_committed_without_what_it_took(ann):
    add_t006_in_a_plan_that_loses(ann)
    ann.anvil("deps --add 'T005->T001' --add 'T006->T002'")
    before = tasks_of(ann)
    for _ in range(2):
        ann.anvil("plan --no-llm")
        assert "T006" not in ann.statuses
        assert "anvil-merge reconcile" in ann("git commit -am plan", code=1).stderr
        assert "T006 (Mail the report) is back" in ann("anvil-merge reconcile && git commit -am plan").output
        assert tasks_of(ann) == before and ann.statuses["T006"] == "ready"
    ann("anvil-merge verify --strict")


def test_what_a_plan_before_the_latest_took_stays_away(ann):
    add_t006_in_a_plan_that_loses(ann)
    ann.anvil("deps --add 'T005->T001'")
    ann.anvil("plan --no-llm"), ann.anvil("plan --no-llm")
    ann("anvil-merge reconcile")
    tasks = tasks_of(ann)
    assert (tasks["T005"][2], "T006" in tasks) == ((), False)


def test_a_merge_only_says_that_a_repair_is_due_and_every_clone_writes_the_same_one(ann):
    ben = ann.clone("ben")
    ann.anvil("deps --add 'T005->T001'"), ann.commit()
    ben.anvil("plan --no-llm"), ben.commit()
    for clone, source in ((ben, "../ann"), (ann, "../ben")):  # a merge, and then a fast-forward
        assert "anvil-merge reconcile" in clone(f"git pull {source} main").stderr
        assert clone.is_clean
        assert "T005 still depends on T001" in clone(f"ANVIL_ACTOR={clone.name} anvil-merge reconcile").output
    assert ann.log.read_bytes() == ben.log.read_bytes()
    assert tasks_of(ben)["T005"][2] == ("T001",)
