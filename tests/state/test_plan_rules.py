"""anvil's planning batches: when one counts, and what is left of one that does not."""

import pytest

from anvil_merge.log.event import is_derived
from anvil_merge.log.lines import read

from support.events import Branch, state_of, why_not
from support.shortcuts import merged


def step(action, target, **payload):
    return {"action": action, "target_kind": action.partition(".")[0], "target_id": target, "payload_json": payload}


def define(task, title, **fields):
    return step("task.created", task, **{"id": task, "title": title, "feature_id": "F1"} | fields)


def move(task, before, after):
    return step("task.status_changed", task, task_id=task, **{"from": before, "to": after})


def add(task, title, **fields):
    return [define(task, title, **fields), move(task, "proposed", "drafted"), move(task, "drafted", "ready")]


def plan(branch, *steps, revision=1, source="one"):
    expected = {"expected_prd_revision": revision, "expected_prd_source_sha256": source}
    return branch.add("planning.batch_applied", operations=list(steps), **expected)


def revision_of(source):
    return {"revision": 2, "expected_status": "draft", "title": "first", "source_sha256": source}


def replan(branch, *steps):
    """Revise the PRD and plan again, as `anvil prd parse` and `anvil plan` do."""
    branch.add("prd.revised", **revision_of(branch.actor))
    return plan(branch, define("T1", "old"), *steps, revision=2, source=branch.actor)


def replan_at_once(branch, *steps):
    return plan(branch, step("prd.revised", "p", **revision_of(branch.actor)), define("T1", "old"), *steps)


def finish(branch, task):
    name = branch.actor
    return branch.claim(name, task), branch.submit(name, task), branch.review(name, task=task)


def tasks(*logs):
    return {task.id: (task.title, task.status) for task in state_of(*logs).tasks.all() if task.id != "T1"}


@pytest.fixture
def base():
    branch = Branch.of_anvil()
    branch.add("prd.parsed", title="first", expected_absent=True, source_sha256="one")
    plan(branch, *add("T1", "old"))
    assert state_of(branch).tasks["T1"].status == "ready"
    return branch


@pytest.fixture
def sides(base):
    """ann's events sort first."""
    return base.fork("ann"), base.fork("ben", 5)


@pytest.fixture(params=[replan, replan_at_once])
def replanning(request):
    return request.param


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (move("T1", "drafted", "ready"), None),
        (move("T1", "drafted", "blocked"), "lost"),
        (step("task.scored", "T1"), "invalid"),
    ],
    ids=["already so", "not as it saw", "malformed"],
)
def test_a_plan_applies_whole_or_not_at_all(base, last, kind):
    batch = plan(base, define("T1", "new"), last)
    state = state_of(base)
    assert (getattr(state.set_aside[batch.id], "kind", None), state.tasks["T1"].title) == (
        kind,
        "old" if kind else "new",
    )


@pytest.mark.parametrize("expected", [{"revision": 2}, {"source": "other"}])
def test_a_plan_needs_the_prd_that_it_was_made_for(base, expected):
    assert why_not(plan(base, define("T1", "new"), **expected), base) == "content_set_aside"


def test_a_plan_for_the_old_prd_counts_only_if_the_revision_saw_it(base, sides):
    ann, ben = sides
    seen = plan(ann, define("T1", "ann's"))
    unseen = plan(ben, define("T1", "ben's"))
    ann.add("prd.revised", **revision_of("two"))
    log = merged(base, ann, ben)
    assert (why_not(seen, log), why_not(unseen, log), state_of(log).tasks["T1"].title) == ("", "prd_revised", "ann's")


def test_a_plan_that_loses_keeps_its_new_tasks_with_their_feature_and_their_work(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "ann's"))
    features = [step("feature.created", name, id=name, title="ben's") for name in ("F1", "F2", "F3")]
    lost = replanning(
        ben, *features, *add("T3", "ben's", feature_id="F2"), *add("T4", "more", dependencies=["T1", "T3"])
    )
    finish(ben, "T3")
    log = merged(base, ann, ben)
    state = state_of(log)
    assert state.set_aside[lost.id].is_conflict and state.prds["default"].source_sha256 == "ann"
    assert tasks(log) == {"T2": ("ann's", "ready"), "T3": ("ben's", "done"), "T4": ("more", "ready")}
    assert {feature.id: feature.title for feature in state.features.all()} == {"F1": "", "F2": "ben's"}
    assert state.tasks["T4"].dependencies == ("T1", "T3") and not state.unsettled.all()


def test_a_plan_that_loses_does_not_bring_back_a_task_that_it_only_listed(base, sides):
    ann, ben = sides
    ann.add("prd.revised", **revision_of("ann"))
    plan(ann, step("task.deleted", "T1", task_id="T1"), revision=2, source="ann")
    replan(ben, *add("T2", "ben's"))
    assert [task.id for task in state_of(merged(base, ann, ben)).tasks.all()] == ["T2"]


def test_two_plans_that_add_the_same_task_add_it_once(base, sides, replanning):
    for side in sides:
        replanning(side, *add("T2", "same"))
    finish(sides[1], "T2")
    log = merged(base, *sides)
    assert tasks(log) == {"T2": ("same", "done")} and not state_of(log).id_collisions.all()


@pytest.mark.parametrize("delay", [0, 3], ids=["in step", "the winner plans late"])
def test_of_two_tasks_with_one_id_the_losers_is_set_aside_with_its_claim(base, sides, delay):
    ann, ben = sides
    ann.add("prd.revised", **revision_of("ann"))
    for _ in range(delay):
        ann.note()
    plan(ann, *add("T2", "ann's"), revision=2, source="ann")
    replan(ben, *add("T2", "ben's"), *add("T3", "next", dependencies=["T1", "T2"]))
    taken = ben.claim("B", "T2")
    log = merged(base, ann, ben)
    assert tasks(log) == {"T2": ("ann's", "ready"), "T3": ("next", "ready")}
    assert why_not(taken, log) == "other_task" and state_of(log).tasks["T3"].dependencies == ("T1",)


def test_of_two_tasks_with_one_id_the_finished_one_keeps_it(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "ann's")), replanning(ben, *add("T2", "ben's"))
    finish(ben, "T2")
    assert tasks(merged(base, ann, ben)) == {"T2": ("ben's", "done")}


def test_two_finished_tasks_with_one_id_both_stay_done(base, sides, replanning):
    for side in sides:
        replanning(side, *add("T2", side.actor))
        finish(side, "T2")
    found = tasks(merged(base, *sides))
    assert sorted(found.values()) == [("ann", "done"), ("ben", "done")] and found["T2"][0] == "ann"


def test_a_task_that_is_kept_comes_back_with_its_claim_and_its_dependents(base, sides):
    ann, ben = sides
    replan(ann, *add("T2", "ann's"))
    lost = replan(ben, *add("T2", "ben's"), *add("T3", "part", parent_task_id="T2", dependencies=["T2"]))
    ben.claim("B", "T2")
    both = Branch.after(merged(base, ann, ben))
    both.add("choice.made", lost.id, event_id=lost.id, task_id="T9", old_task_id="T2", new_task_id="T9")
    assert tasks(both) == {"T2": ("ann's", "ready"), "T9": ("ben's", "claimed"), "T3": ("part", "ready")}
    part = state_of(both).tasks["T3"]
    assert (part.parent_id, part.dependencies) == ("T9", ("T9",))


def test_work_after_a_prd_event_that_hangs_under_the_losers_revision_means_the_losers_task(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "ann's"))
    replanning(ben, *add("T2", "ben's"))
    ben.add("prd.reviewed", parent=ben.events[len(base.events)], expected_revision=2)
    assert why_not(ben.claim("B", "T2"), merged(base, ann, ben)) == "other_task"


def test_two_plans_for_one_prd_that_add_one_id_do_not_share_the_task(base, sides):
    ann, ben = sides
    plan(ann, *add("T2", "ann's"))
    lost = plan(ben, *add("T2", "ben's"), *add("T3", "free"))
    log = merged(base, ann, ben)
    assert why_not(lost, log) == "id_taken"
    assert tasks(log) == {"T2": ("ann's", "ready"), "T3": ("free", "ready")}


def test_a_revision_inside_a_plan_needs_the_status_that_it_saw(base):
    stale = plan(base, step("prd.revised", "p", **revision_of("two") | {"expected_status": "approved"}))
    assert why_not(stale, base) == "prd_unexpected" and state_of(base).prds["default"].revision == 1


def test_a_finished_task_keeps_its_id_by_letting_its_revision_win(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "ann's")), replanning(ben, *add("T2", "ben's"))
    finish(ben, "T2")
    assert state_of(merged(base, ann, ben)).prds["default"].source_sha256 == "ben"


def test_a_finished_task_keeps_its_id_although_other_finished_work_needs_the_other_revision(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "idle"), *add("T3", "ann's")), replanning(ben, *add("T2", "ben's"), *add("T3", "idle"))
    finish(ann, "T3"), finish(ben, "T2")
    assert tasks(merged(base, ann, ben)) == {"T2": ("ben's", "done"), "T3": ("ann's", "done")}


def test_work_after_the_merge_means_the_task_that_has_the_id(base, sides, replanning):
    ann, ben = sides
    replanning(ann, *add("T2", "ann's")), replanning(ben, *add("T2", "ben's"))
    ben.note(), ben.note()
    both = Branch.after(merged(base, ann, ben))
    both.add("prd.reviewed", parent=ann.events[len(base.events)], expected_revision=2)
    both.claim("C", "T2")
    assert tasks(both) == {"T2": ("ann's", "claimed")}


def test_a_losing_plan_leaves_lines_from_which_anvil_gets_its_new_tasks(base, sides):
    ann, ben = sides
    replan(ann)
    lost = replan(ben, *add("T2", "ben's"))
    log = read(merged(base, ann, ben)).events
    derived = [(line.action, line.target_id) for line in log if line.parent == lost.id and is_derived(line)]
    assert derived == [("task.created", "T2"), *[("task.status_changed", "T2")] * 2]


def test_a_revision_inside_a_plan_that_fails_does_not_beat_another(base, sides):
    ann, ben = sides
    replan_at_once(ann, move("T1", "drafted", "blocked"))
    replan_at_once(ben)
    assert state_of(merged(base, ann, ben)).prds["default"].source_sha256 == "ben"


def test_of_two_revisions_inside_plans_the_later_loses_to_the_earlier(base, sides):
    first, second = map(replan_at_once, sides)
    aside = state_of(merged(base, *sides)).set_aside[second.id]
    assert (aside.code, aside.blockers) == ("prd_revised", (first.id,))
