"""What the driver may leave unread, and each doubt that makes it read on."""

import pytest

from anvil_merge.merge import independence, relevant_history

from support.events import Branch, edited, why_not
from support.shortcuts import merged


@pytest.fixture
def base():
    return Branch.with_tasks("task-1", "task-2")


def reached(base, *disputed):
    return [event.id for event in relevant_history.events_for(base.data, len(base.data), list(disputed))]


def plan(branch, action, task):
    step = {"action": action, "target_id": task, "payload_json": {"id": task, "task_id": task}}
    return branch.add("planning.batch_applied", operations=[step])


def test_a_dispute_reaches_what_it_names_and_the_setting_and_no_more(base):
    _, first, _ = base.events
    prd = base.add("prd.parsed", title="first")
    base.note("about task-1", "task-1")
    base.task("task-3", description="like task-1")
    base.add("task.deleted", "task-2", task_id="task-2")
    assert reached(base, base.fork("ann").claim("claim-a", "task-1")) == [first.id, prd.id]


def test_it_reaches_on_through_a_shared_file(base):
    holder = base.claim("claim-a", "task-2", expected_files=["a.py"])
    base.task("task-3")
    found = reached(base, base.fork("ann").claim("claim-b", "task-1", expected_files=["a.py"]))
    assert found == [base.events[1].id, base.events[2].id, holder.id]


@pytest.mark.parametrize(
    "spread",
    [
        lambda base: base.add("task.deleted", "task-1", task_id="task-1"),
        lambda base: base.add("feature.deleted", "F1", feature_id="F1"),
        lambda base: plan(base, "task.deleted", "task-9"),
        lambda base: plan(base, "feature.deleted", "F1"),
        lambda base: base.task("task-1", conflict_groups=7),
    ],
    ids=["no footprint", "reaches all", "in a plan", "all, in a plan", "malformed"],
)
def test_an_event_that_may_reach_further_calls_for_all_of_history(base, spread):
    spread(base)
    assert reached(base, base.fork("ann").claim("claim-a", "task-1")) == [event.id for event in base.events]


@pytest.mark.parametrize("path", ['a"b', "a\\b", "a\nb", "a"])
def test_a_name_that_json_escapes_or_that_is_short_is_found(base, path):
    base.claim("claim-a", "task-2", expected_files=[path])
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.add("task.scored", "task-1", task_id="task-1")
    later = ben.claim("claim-b", "task-1", expected_files=[path])
    assert why_not(later, merged(base, ann, ben)) == "beaten_by_earlier_claim"


def test_a_plan_calls_for_each_other_creation_as_its_task_may_not_be_new(base):
    planned = plan(base, "task.created", "task-3")
    assert reached(base, base.fork("ann").claim("claim-a", "task-3")) == [*(e.id for e in base.events[1:3]), planned.id]


def never_read():
    raise AssertionError("the shared history was read")
    yield


def test_sides_that_name_nothing_in_common_are_independent(base):
    claim, score = (
        base.fork("ann").claim("A", "task-1"),
        base.fork("ben").add("task.scored", "task-2", task_id="task-2"),
    )
    release = base.fork("cat").release("Z")
    assert independence.independent([claim], [score], never_read())
    assert independence.independent([release], [score], never_read())


def test_an_earlier_merges_line_or_an_unreadable_one_is_a_doubt(base):
    one, other = base.fork("ann").claim("A", "task-1"), base.fork("ben").claim("B", "task-2")
    assert independence.independent([one], [other], base.events)
    assert not independence.independent([edited(one, actor="anvil-merge")], [other], base.events)
    assert not independence.independent([base.fork("cat").claim("C", "task-1", expected_files=7)], [other], [])
    assert not independence.independent([one], [other], [base.task("task-1", conflict_groups=7)])


def test_a_conflict_group_is_found_in_a_subtask(base):
    subtasks = [{"id": name, "status": "ready", "conflict_groups": ["db"]} for name in ("part-1", "part-2")]
    base.add("task.expanded", "task-1", parent_task_id="task-1", subtasks=subtasks)
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A", "part-1")
    later = ben.claim("B", "part-2")
    assert why_not(later, merged(base, ann, ben)) == "beaten_by_earlier_claim"
