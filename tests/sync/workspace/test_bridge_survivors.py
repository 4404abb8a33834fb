"""A task whose revision of the PRD was set aside stays until someone deletes it on purpose."""

import re
from pathlib import Path

import pytest

from anvil_merge.storage.clone_database import Fact

from support.anvil import PRD, task_text
from support.bridged import fresh_pair, sync_all


def rival_revisions(tmp_path, bens_id="T006"):
    """ann's revision counts. ben's task comes with a feature and a requirement of its own."""
    _, ann, ben = fresh_pair(tmp_path)
    ann.edit_prd(r"\Z", task_text("T003", "Sort the report") + "## Risks\n\n- None.\n")
    ann.replan()
    ben.edit_prd("Check links.\n", "Check links.\n- R003: Send mail.\n")
    ben.edit_prd("## Tasks", "### F004: Mail\n\nA part.\n\n**Requirements:** R003\n\n## Tasks")
    ben.edit_prd(r"\Z", task_text(bens_id, "Mail the report", "F004"))
    ben.replan()
    return ann, ben


def warning(laptop):
    return "".join(notice for notice in laptop.sync()["notices"] if "not in the PRD" in notice)


def obey(laptop, notice):
    move, *steps, _ = re.search("run `(.*)`", notice)[1].split(" && ")
    laptop(move)
    for step in steps:
        laptop.anvil(step.removeprefix("anvil "))


def test_each_sync_warns_until_its_commands_are_run(tmp_path):
    ann, ben = rival_revisions(tmp_path)
    counting = ann.prd.read_text()
    ann.sync()
    for laptop in (ben, ann, ann):
        assert "T006 (Mail the report) is not in the PRD yet" in warning(laptop)
        assert laptop.prd.read_text() == counting
    ben.edit_prd("Report them", "Report them all")
    assert "mv " not in warning(ben) and "your edited" in warning(ben)
    ben.prd.write_text(counting)

    obey(ann, warning(ann))
    sync_all(ann, ben)
    assert ann.sync()["notices"] == ben.sync()["notices"] == [] and not Path(f"{ben.prd}.merged").exists()
    assert "- R003: Send mail." in ben.prd.read_text() and "- It works." in ben.prd.read_text().partition("T006")[2]
    ben.plan()
    assert ben.statuses["T003"] == ben.statuses["T006"] == "ready"
    ben.claim("T006")


def test_a_task_that_was_kept_under_a_new_id_comes_in_under_it(tmp_path):
    ann, ben = rival_revisions(tmp_path, "T003")
    sync_all(ann, ben)
    with ben.project() as project:
        (plan,) = [one for one in project.conflicts() if one["action"] == "planning.batch_applied"]
        project.keep(plan["event_id"])
    (new_id,) = [name for name, (title, *_) in ben.state["tasks"].items() if title == "Mail the report"]
    obey(ben, warning(ben))
    assert f"### {new_id}: Mail the report" in ben.prd.read_text()
    assert not warning(ben) and {"T003", new_id} <= ben.statuses.keys()


@pytest.mark.parametrize("id_map_is_lost", [False, True])
def test_a_plan_that_never_knew_the_task_does_not_delete_it(tmp_path, id_map_is_lost):
    ann, ben = rival_revisions(tmp_path)
    sync_all(ann, ben)
    before = ann.statuses
    ann.edit_prd("## Risks", task_text("T007", "Index the report") + "## Risks")
    ann.replan()
    assert "T006" not in ann.statuses
    assert "T006 (Mail the report) stays" in ann("anvil-merge status").stderr
    if id_map_is_lost:
        with ann.project() as project:
            project.store.database.forget(Fact.ID_MAP)
    sync_all(ann, ben)
    assert ann.statuses == ben.statuses == before | {"T007": "ready"}
    assert ann.live.count(b'"planning.batch_applied","target') == ann.log.read_bytes().count(b"planning.batch_applied")
    assert "written anew" not in str(ann.sync()["notices"]) and warning(ann)
    ann.doctor()
    ben.claim("T006")


def test_a_plan_deletes_the_task_once_the_prd_has_had_it(tmp_path):
    ann, ben = rival_revisions(tmp_path)
    sync_all(ann, ben)
    without = ann.prd.read_text()
    obey(ann, warning(ann))
    ann.prd.write_text(without)
    ann.replan()
    sync_all(ann, ben)
    assert "T006" not in ann.statuses | ben.statuses


def test_a_task_of_a_second_prd_comes_in_there(tmp_path):
    def revise(laptop, text):
        (laptop.workspace / "prds").mkdir(exist_ok=True)
        (laptop.workspace / "prds/next.md").write_text(text)
        for command in ("prd parse", "prd review", "prd review --approve", "plan --no-llm"):
            laptop.anvil(f"{command} --prd next")

    _, ann, ben = fresh_pair(tmp_path)
    revise(ann, PRD)
    sync_all(ann, ben)
    revise(ann, PRD + task_text("T003", "Sort the report"))
    revise(ben, PRD + task_text("T006", "Mail the report"))
    ann.sync()
    obey(ben, warning(ben))
    assert not warning(ben) and {"next:T003", "next:T006"} <= ben.statuses.keys()
