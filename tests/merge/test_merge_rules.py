"""The corners of the driver that random work seldom reaches: snapshots, reverts, and what a shortcut must not skip."""

import pytest

from anvil_merge.anvil.replayable_lines import carrier_for
from anvil_merge.log.lines import in_clock_order, join
from anvil_merge.log.log import Log
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state import snapshot_replay, snapshots
from anvil_merge.state.dialect import Dialect

from support.events import Branch, edited, ids_in, state_of
from support.rivals import merged


@pytest.fixture
def base():
    return Branch.with_tasks("T1", "T2")


def snapshot_of(branch):
    return snapshots.take(state_of(branch), ids_in(branch.data), branch.events[-1])


def archive_of(branch):
    return lambda wanted: [event for event in branch.events if event.id in wanted]


def reported(base, ours, theirs):
    return [conflict["event_id"] for conflict in merge_logs(base, ours, theirs).conflicts]


def test_an_archive_keeps_what_one_side_took_out(base):
    assert merged(base.data, join(base.events[:1]), base.data, archive=True) == base.data


def test_events_that_a_revert_took_out_of_the_archive_stay_live(base):
    later = base.fork("ben")
    later.note()
    again = join(snapshot_of(later))
    assert merged(join(snapshot_of(base)), base.data, again) == base.data + again


def test_an_event_that_left_the_archive_and_was_reverted_comes_back_for_a_snapshot_that_covers_it(base):
    later = base.fork("ben")
    later.note()
    logs = join(snapshot_of(base)), join(base.events[:-1]), join(snapshot_of(later))
    assert merged(*logs, archives=archive_of(later)) == base.data + logs[2]
    assert merge_logs(*logs, archives=archive_of(later)).revived == 1


def test_a_snapshot_that_lacks_a_part_is_not_believed(base):
    fold = snapshot_replay.evaluate(snapshot_of(base)[:-1], Dialect(), archive_of(base))
    assert fold.state.contents() == state_of(base).contents()


def test_a_clash_is_found_in_a_conflict_group_that_only_a_snapshot_knows():
    base = Branch.after(join(snapshot_of(Branch.with_tasks("T1", "T2", conflict_groups=["db"]))))
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A", "T1")
    later = ben.claim("B", "T2")
    assert reported(base.data, ann.data, ben.data) == [later.id]


def test_one_actor_may_not_hold_a_conflict_group_twice():
    base = Branch.with_tasks("T1", "T2", conflict_groups=["db"])
    one, other = base.fork("ann"), base.fork("ann", 5)
    one.claim("A", "T1")
    later = other.claim("B", "T2")
    assert reported(base.data, one.data, other.data) == [later.id]


def test_a_release_meets_a_move_of_its_task_although_they_name_nothing_in_common(base):
    base.claim("A")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.release("A")
    move = ben.add("task.status_changed", "T1", task_id="T1", from_status="claimed", to_status="in_progress")
    assert reported(base.data, ann.data, ben.data) == [move.id]
    assert reported(base.data, ben.data, ann.data) == [move.id]


def test_work_under_a_claim_that_the_other_side_reverted_is_reported(base):
    reverted = base.data
    base.claim("A")
    ben = base.fork("ben")
    submission = ben.submit("A")
    assert reported(base.data, reverted, ben.data) == [submission.id]


def test_a_release_of_a_claim_that_the_other_side_reverted_is_reported_although_it_names_no_task(base):
    reverted = base.data
    base.claim("A")
    ben = base.fork("ben")
    release = ben.release("A")
    assert reported(base.data, reverted, ben.data) == [release.id]


@pytest.mark.parametrize("naming", [lambda task: {"id": task}, lambda _: {"id": None}, lambda _: {}])
def test_a_dispute_reaches_the_other_tasks_that_its_tasks_plan_depends_on(base, naming):
    def plan(action, payloads):
        steps = [{"action": action, "target_id": task, "payload_json": one} for task, one in payloads.items()]
        base.add("planning.batch_applied", operations=steps, expected_prd_revision=1)

    base.add("prd.parsed", title="first", expected_absent=True)
    plan("task.created", {"T3": naming("T3") | {"status": "reviewed"}, "T4": naming("T4") | {"status": "drafted"}})
    base.add("task.status_changed", "T4", task_id="T4", from_status="drafted", to_status="reviewed")
    plan("task.status_changed", {task: {"task_id": task, "from": "reviewed", "to": "ready"} for task in ("T3", "T4")})
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A", "T3")
    later = ben.claim("B", "T3")
    assert reported(base.data, ann.data, ben.data) == [later.id]


def test_a_merge_writes_the_verdict_that_the_shared_history_lacks_on_a_disputed_task(base):
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    unsettled = Branch.after(ann.data + ben.data)
    one, other = unsettled.fork("ann"), unsettled.fork("ben", 5)
    one.add("task.edited", "T1", task_id="T1", title="new"), other.add("task.scored", "T1", task_id="T1")
    assert state_of(merged(unsettled.data, one.data, other.data)).claims["B"].has_verdict


def test_an_edit_in_one_union_merge_does_not_compete_with_a_creation_in_an_earlier_one():
    written = Branch.of_anvil().events
    for title in ("first", "second"):
        trunk = Branch.after(join(written))
        ann, ben = trunk.fork("ann"), trunk.fork("ben", 5)
        written += [ann.task("T7", title=title, feature_id="F1"), ann.note(), ben.note()]
    state = reconcile(in_clock_order(written), snapshots.no_archives, sides_of_union_merges(written)).state
    assert state.tasks["T7"].title == "second" and not state.set_aside.all()


def test_a_verdict_that_one_side_never_had_is_not_taken_for_reverted(base):
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    virtual = merged(base.data, ann.data, ben.data)
    ann.release("A")
    result = merged(virtual, virtual, ann.data + join(ben.events[-1:]))
    assert state_of(result).claims["B"].status == "superseded"


def test_a_verdict_directly_follows_the_claim_that_lost(base):
    """Its lamport is not under its hash, so a release that chose another would give one id two contents."""
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A")
    loser = ben.claim("B")
    verdict = Log.load(merged(base.data, ann.data, ben.data), "log").lines[-1]
    assert (verdict.parent, verdict.lamport, verdict.instant) == (loser.id, loser.lamport + 1, loser.instant)


def test_of_two_published_claims_the_earlier_wins(base):
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    lines = ann.events + ben.events[-1:]
    state = reconcile(lines, archive_of(base), published=ids_in(join(lines))).state
    assert (state.claims["A"].status, state.claims["B"].status) == ("active", "superseded")


def test_a_review_is_never_applied_to_another_submission(base):
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ann.submit("A")
    ben.claim("B"), ben.submit("B"), ben.review("B", "rejected")
    assert state_of(merged(base.data, ann.data, ben.data)).tasks["T1"].status == "needs_review"


def test_a_history_with_an_event_beside_its_carrier_is_no_prefix(base):
    tidy = join([*base.events[:-1], carrier_for(base.events[-1])])
    doubled = join(in_clock_order([*base.events, carrier_for(base.events[-1])]))
    assert [shared_prefix.check(data, len(data)).size for data in (tidy, doubled)] == [len(tidy), 0]


def test_a_carrier_with_a_later_lamport_replaces_its_event_in_the_shared_history(base):
    carrier = carrier_for(edited(base.events[1], lamport=9))
    assert merged(base.data, base.data + join([carrier]), base.data) == join([base.events[0], base.events[2], carrier])


def test_an_event_beside_its_carrier_does_not_continue_a_known_event(base):
    _, second, third = base.events
    assert Log.following(second, join([carrier_for(third)]), local=False).lines == [carrier_for(third)]
    assert Log.following(second, join([third, carrier_for(third)]), local=False) is None


def test_lines_that_sort_before_a_known_event_do_not_continue_it(base):
    first, second, third = base.events
    assert Log.following(second, join([third]), local=False).lines == [third]
    assert Log.following(second, join([third, first]), local=False) is None


def test_an_appended_line_that_sorts_inside_the_shared_history_takes_its_place_there(base):
    early = base.fork("ann").note()
    base.note("one"), base.note("two")
    assert merged(base.data, base.data + join([early]), base.data) == join(in_clock_order([*base.events, early]))


@pytest.mark.parametrize("before", [b" ", b"\xef\xbb\xbf"], ids=["a space", "a BOM"])
def test_a_line_that_only_ends_as_ours_do_is_no_part_of_a_prefix(base, before):
    odd = [base.note() for _ in range(95)][80]
    data = base.data.replace(odd.line, before + odd.line)
    assert [shared_prefix.check(text, len(text)).size for text in (base.data, data)] == [len(base.data), 0]


def test_one_early_line_among_later_ones_takes_its_place_in_the_shared_history(base):
    early = base.fork("cat", -30).note()
    base.note(), base.note()
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.events.append(early), ben.note()
    ann.events.append(base.fork("ann").note())
    assert merged(base.data, ann.data, ben.data) == join(in_clock_order([*ann.events, ben.events[-1]]))


def test_settling_reports_the_new_loser_and_its_work_and_no_old_conflict(base):
    def collide(trunk, task):
        ann, ben = trunk.fork("ann"), trunk.fork("ben", 5)
        ann.claim(f"A{task}", task)
        lost = [ben.claim(f"B{task}", task).id, ben.submit(f"B{task}", task).id]
        return reconcile(Log.load(ann.data + ben.data, "log").lines, snapshots.no_archives), lost

    first, _ = collide(base, "T1")
    second, lost = collide(Branch.after(join(first.lines)), "T2")
    assert [conflict["event_id"] for conflict in second.conflicts()] == lost
