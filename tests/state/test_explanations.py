"""What a report says of each kind of conflict, and what it offers."""

import pytest

from anvil_merge.merge.driver import merge_logs
from anvil_merge.state import conflict_text, conflicts

from support.events import Branch, merged, state_of


@pytest.fixture
def base():
    return Branch.with_tasks("T1", "T2")


@pytest.fixture
def sides(base):
    return base.fork("ann"), base.fork("ben", 5)


def report(base, ann, ben):
    return merge_logs(base.data, ann.data, ben.data).conflicts


def test_a_report_names_the_winner_both_times_and_the_way_back(base, sides):
    ann, ben = sides
    ann.claim("A"), ben.claim("B")
    submission = ben.submit("B")
    assert conflict_text.brief(report(base, ann, ben)) == [
        'T1 "T1"',
        "  ben's claim B (2026-06-10 09:04:05 UTC) is superseded: "
        "ann's claim A (2026-06-10 09:04:00 UTC) is earlier by the log's clock, and wins.",
        "    ben should stop work on it, and take another task.",
        "    A lead may overrule this with `anvil-merge keep B`, which would set aside ann's claim and any work "
        "submitted under it.",
        f"  ben's evidence.submitted {submission.id} (2026-06-10 09:05:05 UTC) is set aside: claim B was superseded.",
    ]


def test_a_winner_on_another_task_is_said_to_share_something(base, sides):
    ann, ben = sides
    ann.claim("A", "T2", expected_files=["a.py"]), ben.claim("B", expected_files=["a.py"])
    [conflict] = report(base, ann, ben)
    assert "on T2, which shares a file or conflict group, is earlier" in conflict["reason"]


def test_a_claim_that_was_given_up_is_not_offered_back(base, sides):
    ann, ben = sides
    ann.claim("A"), ann.release("A"), ben.claim("B")
    assert {(found["code"], found["keep"]) for found in report(base, ann, ben)} == {
        ("gave_way", ""),
        ("claim_given_up", ""),
    }


def test_an_event_that_another_blocks_names_it_and_can_be_kept(base, sides):
    ann, ben = sides
    claim, deletion = ann.claim("A"), ben.add("task.deleted", "T1", task_id="T1")
    [conflict] = report(base, ann, ben)
    assert conflict["reason"].endswith(f"; ann's claim.created {claim.id} (2026-06-10 09:04:00 UTC) wins")
    assert (conflict["keep"], conflict["remedy"]) == (f"anvil-merge keep {deletion.id}", "")


def test_work_on_a_namesake_is_shown_under_its_own_title(base, sides):
    ann, ben = sides
    ann.task("T3", title="ann's")
    creation = ben.task("T3", title="ben's")
    ben.claim("B", "T3")
    first, second = report(base, ann, ben)
    assert first["reason"].endswith('; T3 "ben\'s" is set aside with it')
    assert second["task_title"] == "ben's" and first["keep"] == second["keep"] == f"anvil-merge keep {creation.id}"
    assert sum("keep" in line for line in conflict_text.brief([first, second])) == 1


def test_a_lost_revision_says_how_to_have_both(base):
    base.add("prd.parsed", title="first", expected_absent=True)
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    _, lost = (one.add("prd.revised", revision=2, expected_status="draft", summary=one.actor) for one in (ann, ben))
    found = report(base, ann, ben)
    assert found[0]["remedy"].startswith(f"`anvil-merge show {lost.id}` prints its text.")
    assert conflict_text.brief(found)[0] == "The plan" and found[0]["remedy"] in conflict_text.notices(found)[0]


@pytest.mark.parametrize(("name", "advised"), [("ann", True), ("ben", False)])
def test_one_name_on_two_machines_gets_advice_in_anvils_log(name, advised):
    base = Branch.of_anvil()
    base.task("T1", feature_id="F1")
    one, other = base.fork("ann"), base.fork(name, 5)
    one.claim("A"), other.claim("B")
    assert ("ANVIL_ACTOR" in report(base, one, other)[0]["remedy"]) == advised


@pytest.mark.parametrize("shorten", [conflict_text.brief, conflict_text.notices])
def test_a_long_report_says_how_many_it_leaves_out(base, sides, shorten):
    ann, ben = sides
    ann.claim("A"), ben.claim("B")
    [conflict] = report(base, ann, ben)
    assert "more" not in shorten([conflict] * conflict_text.MOST)[-1]
    assert shorten([conflict] * (conflict_text.MOST + 3))[-1].removeprefix("and ").startswith("3 more")


@pytest.mark.parametrize("start", [Branch.with_tasks, Branch.of_anvil])
def test_a_union_is_not_settled_and_a_merge_is(start):
    base = start()
    base.task("T1", feature_id="F1")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    states = state_of(ann, ben), state_of(merged(base, ann, ben))
    assert [conflicts.all_settled(state, state.set_aside.all()) for state in states] == [False, True]
