"""Who wins when branches compete."""

import pytest

from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state.actions import EFFECTS
from anvil_merge.state.conflicts import explain
from anvil_merge.state.snapshots import no_archives

from support.events import Branch, state_of


@pytest.fixture
def base():
    return Branch.with_tasks("T1", "T2")


@pytest.fixture
def ann(base):
    return base.fork("ann")


@pytest.fixture
def ben(base):
    return base.fork("ben", lag=10)


def outcome(*logs):
    state = state_of(*logs)
    return state.tasks["T1"].status, {claim.id: claim.status for claim in state.claims.all()}


def settled(*logs):
    data = b"".join(getattr(log, "data", log) for log in logs)
    return join(reconcile(Log.load(data, "log").lines, no_archives).lines)


def test_the_earliest_claim_wins_and_the_losers_work_is_suppressed(ann, ben):
    ann.claim("A")
    lost = [ben.claim("B"), ben.submit("B"), ben.review("B", "rejected")]
    assert outcome(ann, ben) == ("claimed", {"A": "active", "B": "superseded"})
    assert {aside.id for aside in state_of(ann, ben).set_aside.all()} == {event.id for event in lost}


def test_the_lamport_counts_before_the_wall_clock(ann, ben):
    ann.note()
    ann.now -= 3 * (ann.now - ann.events[0].instant)
    ann.claim("A")
    ben.claim("B")
    assert outcome(ann, ben)[1] == {"A": "superseded", "B": "active"}


@pytest.mark.parametrize("notes", [0, 3], ids=["released after the other claim", "released before it"])
def test_a_released_claim_beats_nobody(ann, ben, notes):
    ann.claim("A")
    ann.release("A")
    for _ in range(notes):
        ben.note()
    ben.claim("B")
    assert outcome(ann, ben) == ("claimed", {"A": "released", "B": "active"})


@pytest.mark.parametrize(("renewed", "statuses"), [(False, ["stale", "active"]), (True, ["active", "superseded"])])
def test_a_claim_whose_lease_had_ended_beats_nobody(ann, ben, renewed, statuses):
    ann.claim("A", minutes=0.1)
    if renewed:
        ann.add("claim.renewed", "A", claim_id="A", lease_expires_at="2030-01-01T00:00:00Z")
    ben.claim("B")
    assert list(outcome(ann, ben)[1].values()) == statuses


def test_a_claim_that_delivered_wins_even_after_its_lease(ann, ben):
    ann.claim("A", minutes=0.1)
    ann.submit("A")
    ben.claim("B")
    assert outcome(ann, ben) == ("needs_review", {"A": "released", "B": "superseded"})


def test_a_claim_made_without_knowing_of_a_rejected_one_loses(ann, ben):
    ann.claim("A"), ann.submit("A"), ann.review("A", "rejected")
    ann.add("task.status_changed", "T1", task_id="T1", **{"from": "drafted", "to": "ready"})
    for _ in range(5):
        ben.note()
    ben.claim("B")
    assert outcome(ann, ben) == ("ready", {"A": "released", "B": "superseded"})


@pytest.mark.parametrize("lag", [-10, 10])
def test_delivered_work_beats_giving_up(base, lag):
    base.claim("A")
    worker, impatient = base.fork("root", lag), base.fork("ben")
    worker.submit("A"), worker.review("A")
    impatient.release("A"), impatient.claim("B", generation=2)
    assert outcome(worker, impatient) == ("done", {"A": "released", "B": "superseded"})


def test_a_verdict_is_final(ann, ben):
    ann.claim("A"), ben.claim("B")
    merged = settled(ann, ben)
    ann.release("A")
    assert outcome(merged, ann) == ("ready", {"A": "released", "B": "superseded"})


def test_work_after_a_merge_counts_although_its_parent_lost(ann, ben):
    ann.claim("A"), ben.claim("B"), ben.note(), ben.submit("B")
    after = Branch.after(settled(ann, ben), "ann")
    assert after.submit("A").parent == ben.events[-1].id
    assert outcome(after)[0] == "needs_review"


def test_three_claims_get_one_verdict_each(base, ann, ben):
    cat = base.fork("cat", lag=20)
    ann.claim("A"), ben.claim("B"), cat.claim("C")
    assert settled(ann, ben, cat).count(b"claim.superseded") == 2
    assert settled(settled(ann, ben), cat) == settled(settled(ann, cat), ben)


@pytest.mark.parametrize(("force", "status"), [(False, "superseded"), (True, "active")])
def test_claims_that_share_a_file_compete(ann, ben, force, status):
    ann.claim("A", expected_files=["x.py"])
    ben.claim("B", "T2", expected_files=["x.py"], force=force)
    assert outcome(ann, ben)[1] == {"A": "active", "B": status}


def test_the_first_review_stands(base):
    base.claim("A"), base.submit("A")
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    ann.review("A", "rejected")
    late = ben.review("A")
    assert outcome(ann, ben)[0] == "drafted"
    assert "had already rejected" in state_of(ann, ben).set_aside[late.id].reason


@pytest.mark.parametrize(("decision", "status"), [("rejected", "superseded"), ("accepted", "active")])
def test_whoever_voided_an_acceptance_may_not_claim_the_task_until_other_work_is_accepted(ann, decision, status):
    ann.claim("A"), ann.submit("A")
    invalidation = {"accepted_event_id": ann.review("A").id}
    ann.add("task.applied", "T1", decision="rejected", reviewer="ben", invalidation=invalidation)
    ann.add("task.status_changed", "T1", from_status="drafted", to_status="ready")
    ann.claim("A2", generation=2), ann.submit("A2"), ann.review("A2", decision)
    ann.add("task.status_changed", "T1", from_status=outcome(ann)[0], to_status="ready")
    ben = ann.fork("ben")
    ben.claim("B", generation=3)
    assert outcome(ben)[1]["B"] == status


@pytest.mark.parametrize(("members", "status"), [(["T1", "T3"], "claimed"), (["T2", "T3"], "ready")])
def test_a_bundle_waits_only_for_dependencies_outside_it(ann, members, status):
    ann.task("T3", dependencies=["T1"])
    ann.add("bundle.created", "B", id="B", task_ids=members)
    claims = [{"id": f"C{task}", "task_id": task} for task in members]
    lease = "2030-01-01T00:00:00Z"
    ann.add(
        "bundle.claimed", "B", id="C", bundle_id="B", claimed_by="ann", lease_expires_at=lease, member_claims=claims
    )
    assert state_of(ann).tasks["T3"].status == status


def test_two_creations_with_one_hash_id_stay_apart(ann, ben):
    ann.task("T-4f2a9c", title="ann's")
    second, claim = ben.task("T-4f2a9c", title="ben's"), ben.claim("B", "T-4f2a9c")
    state = state_of(ann, ben)
    assert (state.tasks["T-4f2a9c"].title, state.tasks["T-4f2a9c"].status) == ("ann's", "ready")
    assert "ben's" in explain(state, [state.set_aside[second.id]])[0]["reason"] and state.set_aside[claim.id]


def test_work_on_a_third_task_with_one_id_is_not_credited_to_the_first(base, ann, ben):
    cat = base.fork("cat", lag=20)
    ann.task("T7", title="ann's")
    ben.task("T7", title="ben's"), ben.claim("B", "T7")
    cat.note(), cat.note(), cat.task("T7", title="cat's"), cat.claim("C", "T7")
    task = state_of(ann, ben, cat).tasks["T7"]
    assert (task.title, task.status) == ("ann's", "ready")


def test_dependency_edits_that_make_a_cycle(ann, ben):
    for branch, task, needs in ((ann, "T1", "T2"), (ben, "T2", "T1")):
        edits = [{"task_id": task, "expected_dependencies": [], "dependencies": [needs]}]
        branch.add("task.dependencies_batch_edited", edits=edits)
    assert [task.dependencies for task in state_of(ann, ben).tasks.all()] == [("T2",), ()]


@pytest.mark.parametrize("value", [None, 7, [], {"a": 1}, [{"a": [1]}], "", True, 2**70, 1.5])
def test_any_value_in_any_field_is_survived(base, value):
    fields = {"id": "N", "task_id": "T1", "claim_id": "A", "parent_task_id": "T1", "bundle_id": "B", "title": "t"}
    odd = (
        "dependencies expected_files operations edits subtasks proofs rejection member_claims lease_expires_at revision"
    )
    base.claim("A"), base.add("bundle.created", id="B", task_ids=["T2"])
    for action in EFFECTS:
        for field in [*fields, *odd.split(), "decision", "generation", "requirements", "invalidation", "prd_id"]:
            base.add(action, **fields | {field: value})
    state = state_of(base)
    assert all(isinstance(text, str) for task in state.tasks.all() for text in task[:6])
    assert {aside.kind for aside in state.set_aside.all()} >= {"lost", "invalid"}


def test_an_empty_id_is_no_claim(ann):
    ann.claim(""), ann.claim("A", generation=1)
    assert outcome(ann) == ("claimed", {"A": "active"})
