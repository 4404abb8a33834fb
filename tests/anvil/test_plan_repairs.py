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


def test_in_a_tracked_log_a_plan_is_not_committed_without_what_it_took(ann):
    ben = ann.clone("ben")
    ann.edit_prd(r"\Z", task_text("T003", "Sort the report")), ann.replan()
    ben.edit_prd("## Tasks", "### F004: Mail\n\nA part.\n\n**Requirements:** R001\n\n## Tasks")
    ben.edit_prd(r"\Z", task_text("T006", "Mail the report", "F004")), ben.replan()
    ann.commit(), ben.commit()
    ann("git pull -q --no-commit ../ben main; git checkout HEAD .anvil/prd.md && git commit -qm merge")
    ann.anvil("deps --add 'T005->T001' --add 'T006->T002'")
    before = tasks_of(ann)
    for _ in range(2):
        ann.anvil("plan --no-llm")
        assert "T006" not in ann.statuses
        assert "anvil-merge reconcile" in ann("git commit -am plan", code=1).stderr
        assert "T006 (Mail the report) is back" in ann("anvil-merge reconcile && git commit -am plan").output
        assert tasks_of(ann) == before and ann.statuses["T006"] == "ready"
    ann("anvil-merge verify --strict")


def test_a_merge_of_a_tracked_log_puts_back_an_edit_that_the_other_branch_planned_over(ann):
    ben = ann.clone("ben")
    ann.anvil("deps --add 'T005->T001'"), ann.commit()
    ben.anvil("plan --no-llm"), ben.commit()
    assert "T005 still depends on T001" in ben("git pull").stderr
    assert tasks_of(ben)["T005"][2] == ("T001",)
