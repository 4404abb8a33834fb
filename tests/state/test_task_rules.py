"""Each precondition and effect of the events on features, tasks and their links."""

import pytest

from support.events import Branch, state_of, why_not
from support.shortcuts import merged


@pytest.fixture
def log():
    return Branch.with_tasks("T1", "T2")


@pytest.fixture
def anvils():
    branch = Branch.of_anvil()
    branch.task("T1", feature_id="F1")
    return branch


@pytest.mark.parametrize(("feature", "why", "title"), [("F001", "", "new"), ("F-4f2a9c", "id_taken", "old")])
def test_a_numbered_feature_can_be_defined_again(log, feature, why, title):
    first, second = (log.add("feature.created", feature, id=feature, title=name) for name in ("old", "new"))
    found = state_of(log).features[feature]
    assert (why_not(second, log), found.title, found.event_id) == (why, title, first.id)


def test_a_feature_is_deleted_only_when_empty_and_then_takes_no_task(anvils):
    def delete():
        return anvils.add("feature.deleted", "F1", feature_id="F1")

    anvils.add("feature.created", "F2", id="F2"), anvils.task("T2", feature_id="F2")
    assert why_not(delete(), anvils) == "feature_in_use"
    anvils.add("task.deleted", "T1", task_id="T1")
    deletion, again, orphan = delete(), delete(), anvils.task("T3", feature_id="F1")
    asides = state_of(anvils).set_aside
    assert not asides[deletion.id] and asides[again.id].code == "no_feature"
    assert (asides[orphan.id].code, asides[orphan.id].blockers) == ("no_feature", (deletion.id,))


def test_in_anvils_log_a_task_belongs_to_the_prd_of_its_feature(anvils):
    assert why_not(anvils.task("T2", feature_id="F1", prd_id="other"), anvils) == "no_feature"


def test_a_subtask_needs_its_parent_and_an_id_of_its_own(log):
    def expand(parent, subtask):
        return log.add("task.expanded", parent, parent_task_id=parent, subtasks=[{"id": subtask, "title": "part"}])

    assert why_not(log.task("T3", parent_task_id="T9"), log) == "no_task"
    outcomes = [why_not(expand(*ids), log) for ids in (("T9", "T9.1"), ("T1", "T2"), ("T1", "T1.1"))]
    assert outcomes == ["no_task", "id_taken", ""]
    assert state_of(log).tasks["T1.1"].parent_id == "T1"


def test_a_new_definition_moves_a_held_task_to_its_new_conflict_group(anvils):
    for task, group in (("T1", "old"), ("T2", "old"), ("T3", "new")):
        anvils.task(task, feature_id="F1", conflict_groups=[group])
    anvils.claim("A")
    anvils.task("T1", feature_id="F1", conflict_groups=["new"])
    assert state_of(anvils).tasks["T1"].status == "claimed"
    anvils.actor = "ben"
    assert [why_not(anvils.claim(f"on {task}", task), anvils) for task in ("T2", "T3")] == [
        "",
        "beaten_by_earlier_claim",
    ]


@pytest.mark.parametrize(
    ("status", "force", "why"), [("ready", False, ""), ("blocked", False, "deletion_of_started"), ("blocked", True, "")]
)
def test_a_task_that_has_moved_on_is_deleted_only_by_force(log, status, force, why):
    log.task("T3", status=status)
    assert why_not(log.add("task.deleted", "T3", task_id="T3", force=force), log) == why
    assert bool(state_of(log).tasks["T3"]) == bool(why)


@pytest.mark.parametrize(("after", "kind"), [("ready", "redundant"), ("reviewed", "lost")])
def test_a_move_needs_the_status_that_it_saw(log, after, kind):
    stale = log.add("task.status_changed", "T1", task_id="T1", from_status="drafted", to_status=after)
    assert state_of(log).set_aside[stale.id].kind == kind


@pytest.mark.parametrize(
    ("saw", "why"),
    [({}, ""), ({"expected_dependencies": ["T2"]}, "dependencies_changed"), ({"feature_id": "F9"}, "feature_changed")],
)
def test_an_edit_of_dependencies_needs_the_task_as_it_saw_it(log, saw, why):
    edit = log.add("task.dependencies_batch_edited", edits=[{"task_id": "T1", "dependencies": ["T2"]} | saw])
    assert why_not(edit, log) == why
    assert state_of(log).tasks["T1"].dependencies == (() if why else ("T2",))


def test_a_cycle_is_found_through_other_tasks(log):
    log.task("T3", dependencies=["T2"])
    log.add("task.edited", "T2", task_id="T2", dependencies=["T1"])
    assert why_not(log.add("task.edited", "T1", task_id="T1", dependencies=["T3"]), log) == "cycle"


def test_a_trackers_status_counts_unless_it_missed_a_claim(anvils):
    def sync(branch, status):
        return branch.add("task.synced_from_remote", "T1", task_id="T1", status=status, title="theirs")

    ann, ben, cat = anvils.fork("ann"), anvils.fork("ben", 5), anvils.fork("cat", 5)
    ann.claim("A")
    moving, retitling = sync(ben, "blocked"), sync(cat, "claimed")
    assert why_not(moving, merged(anvils, ann, ben)) == "claimed"
    assert why_not(retitling, merged(anvils, ann, cat)) == ""
    seen = sync(ann, "blocked")
    task = state_of(ann).tasks["T1"]
    assert (task.status, task.title, task.moved_by, task.edited_by) == ("blocked", "theirs", seen.id, seen.id)


def link(branch, task, system, number):
    return branch.add("sync_mapping.upserted", task_id=task, external_system=system, external_id=number)


def test_a_task_has_one_link_to_each_tracker_and_an_item_there_has_one_task(log):
    link(log, "T1", "github", "1"), link(log, "T1", "jira", "1")
    assert [why_not(link(log, task, "github", "1"), log) for task in ("T1", "T2", None)] == ["", "linked", ""]
    link(log, "T1", "github", "2")
    assert why_not(link(log, "T2", "github", "1"), log) == ""
    assert state_of(log).tasks["T1"].links == ("jira 1", "github 2")


@pytest.mark.parametrize(("system", "left"), [("github", ("jira 1",)), (None, ())])
def test_links_are_deleted_for_one_tracker_or_for_all(log, system, left):
    link(log, "T1", "github", "1"), link(log, "T1", "jira", "1")
    log.add("sync_mapping.deleted", task_id="T1", external_system=system)
    assert state_of(log).tasks["T1"].links == left


def test_in_anvils_log_only_a_writer_who_missed_a_deletion_means_the_deleted_task(anvils):
    ann, ben = anvils.fork("ann"), anvils.fork("ben", 5)
    ann.add("task.deleted", "T1", task_id="T1"), ann.task("T1", title="another", feature_id="F1")
    ben.note(), ben.note()
    unaware = ben.claim("B")
    both = Branch.after(merged(anvils, ann, ben))
    aware = both.claim("C")
    assert (why_not(unaware, both), why_not(aware, both)) == ("deleted_task", "")


def test_work_under_a_claim_that_lost_says_so(log):
    ann, ben = log.fork("ann"), log.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    assert why_not(ben.release("B"), merged(log, ann, ben)) == "claim_superseded"
    assert why_not(ann.release("Z"), ann) == "no_claim"
