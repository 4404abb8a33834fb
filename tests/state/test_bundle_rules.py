"""Each precondition and effect of a bundle's events. The differential test shows that anvil agrees."""

from datetime import timedelta

import pytest

from support.events import Branch, state_of, why_not

BOTH = ("T1", "T2")


def create(branch, bundle="B1", tasks=BOTH):
    return branch.add("bundle.created", bundle, id=bundle, task_ids=list(tasks))


def act(branch, verb, bundle="B1", **payload):
    return branch.add(f"bundle.{verb}", bundle, bundle_id=bundle, **payload)


def later(branch, minutes):
    return (branch.now + timedelta(minutes=minutes)).isoformat()


def claim(branch, name="BC", files=(), minutes=600):
    members = [{"id": f"{name}-{task}", "task_id": task} for task in BOTH]
    held = {"claimed_by": branch.actor, "lease_expires_at": later(branch, minutes), "expected_files": list(files)}
    return act(branch, "claimed", id=name, member_claims=members, **held)


def move(branch, before, after, bundle="B1", **payload):
    return act(branch, "status_changed", bundle, **{"from": before, "to": after}, **payload)


def stamped_earlier(branch):
    branch.now -= timedelta(hours=1)
    return branch


def statuses(*branches):
    state = state_of(*branches)
    return state.bundles["B1"].status, *(state.tasks[task].status for task in BOTH)


@pytest.fixture
def tasks():
    return Branch.with_tasks("T1", "T2", "T3")


@pytest.fixture
def planned(tasks):
    create(tasks)
    return tasks


@pytest.fixture
def active(planned):
    claim(planned)
    assert statuses(planned) == ("active", "claimed", "claimed")
    return planned


def test_an_id_names_one_bundle_and_a_task_is_in_one_open_bundle(planned):
    assert why_not(create(planned, "B1", ["T3"]), planned) == "id_taken"
    assert why_not(create(planned, "B2", ["T3", "T2"]), planned) == "in_bundle"
    assert why_not(planned.claim("A", "T1"), planned) == "in_bundle"
    assert why_not(planned.add("task.deleted", "T1", task_id="T1"), planned) == "deletion_of_bundled"
    assert not why_not(planned.claim("B", "T3"), planned)


@pytest.mark.parametrize(("released", "why"), [(False, "claimed"), (True, "")])
def test_a_claim_keeps_its_task_out_of_a_bundle_unless_it_is_given_up(tasks, released, why):
    ann, ben = tasks.fork("ann"), tasks.fork("ben", 5)
    taken = ann.claim("A")
    if released:
        ann.release("A")
    assert why_not(create(ben), ann, ben) == why
    assert why_not(taken, ann, ben) == ("gave_way" if released else "")
    assert state_of(ann, ben).tasks["T1"].status == ("ready" if released else "claimed")


@pytest.mark.parametrize("verb", ["review_recorded", "agent_observed", "checkpoint_recorded"])
def test_an_event_counts_only_for_the_bundle_that_its_writer_saw(tasks, verb):
    ann, ben = tasks.fork("ann"), tasks.fork("ben", 5)
    first, second = create(ann), create(ben)
    assert why_not(act(ann, verb, creation_event_id=first.id), ann, ben) == ""
    assert why_not(act(ben, verb, creation_event_id=second.id), ann, ben) == "no_bundle"
    assert why_not(act(ann, verb, "B9"), ann, ben) == "no_bundle"


def test_a_change_may_not_be_stamped_before_the_last(planned):
    act(planned, "checkpoint_recorded")
    ben = planned.fork("ben", -90)
    assert why_not(act(ben, "checkpoint_recorded"), ben) == "bundle_changed"


def test_only_a_planned_bundle_can_be_claimed(active):
    assert why_not(claim(active, "second"), active) == "status"
    act(active, "claim_released", bundle_claim_id="BC")
    assert why_not(claim(active, "third"), active) == "status"


def test_a_claim_loses_to_the_edit_that_changed_a_members_files(planned):
    edit = planned.add("task.edited", "T1", task_id="T1", likely_files=["a.py"])
    stale = claim(planned)
    aside = state_of(planned).set_aside[stale.id]
    assert (aside.code, aside.blockers) == ("bundle_files_changed", (edit.id,))
    assert why_not(claim(planned, "again", ["a.py"]), planned) == ""


def test_each_member_must_be_ready(planned):
    planned.add("task.status_changed", "T2", task_id="T2", from_status="ready", to_status="blocked")
    assert why_not(claim(planned), planned) == "status"
    assert statuses(planned) == ("planned", "ready", "blocked")


def test_a_dependency_outside_the_bundle_must_be_done(planned):
    edit = planned.add("task.edited", "T1", task_id="T1", dependencies=["T3"])
    early = claim(planned)
    aside = state_of(planned).set_aside[early.id]
    assert (aside.code, aside.blockers) == ("dependency_open", (edit.id,))
    planned.claim("A", "T3"), planned.submit("A", "T3"), planned.review("A", task="T3")
    assert why_not(claim(planned, "again"), planned) == ""


def test_a_members_files_must_be_free(planned):
    planned.add("task.edited", "T1", task_id="T1", likely_files=["a.py"])
    planned.claim("A", "T3", expected_files=["a.py"])
    assert why_not(claim(planned, files=["a.py"]), planned) == "held"


def test_whoever_voided_a_members_acceptance_may_not_claim_the_bundle(tasks):
    tasks.claim("A"), tasks.submit("A")
    voiding = {"decision": "rejected", "invalidation": {"accepted_event_id": tasks.review("A").id}}
    tasks.add("task.applied", "T1", task_id="T1", reviewer="ann", **voiding)
    tasks.add("task.status_changed", "T1", task_id="T1", from_status="drafted", to_status="ready")
    create(tasks)
    ann, ben = tasks.fork("ann"), tasks.fork("ben")
    assert (why_not(claim(ann), ann), why_not(claim(ben), ben)) == ("barred", "")


def test_a_renewal_extends_the_members_that_are_still_held(active):
    active.submit("BC-T1")
    until = later(active, 9000)
    act(active, "claim_renewed", bundle_claim_id="BC", lease_expires_at=until)
    claims = state_of(active).claims
    assert [claims[f"BC-{task}"].lease_expires_at == until for task in BOTH] == [False, True]


@pytest.mark.parametrize(
    ("verb", "kind"), [("claim_renewed", "redundant"), ("claim_released", "lost"), ("claim_stale", "lost")]
)
def test_an_event_that_is_stamped_before_a_renewal_is_set_aside(active, verb, kind):
    lease = {"bundle_claim_id": "BC", "lease_expires_at": active.now.isoformat()}
    act(active, "claim_renewed", **lease)
    late = act(stamped_earlier(active), verb, **lease)
    aside = state_of(active).set_aside[late.id]
    assert (aside.code, aside.kind) == ("bundle_renewed", kind)


@pytest.mark.parametrize(("verb", "ending"), [("claim_released", "released"), ("claim_stale", "stale")])
def test_the_end_of_a_claim_frees_the_members_and_calls_for_a_replan(planned, verb, ending):
    claim(planned, minutes=1)
    assert why_not(act(planned, verb, bundle_claim_id="other"), planned) == "bundle_claim_ended"
    act(planned, verb, bundle_claim_id="BC")
    assert statuses(planned) == ("replan_required", "ready", "ready")
    assert {claim.status for claim in state_of(planned).claims.all()} == {ending}
    assert why_not(create(planned, "B2"), planned) == ""


def test_a_lease_that_runs_cannot_go_stale(active):
    assert why_not(act(active, "claim_stale", bundle_claim_id="BC"), active) == "bundle_renewed"


def test_delivered_work_beats_the_release_of_its_bundle(active):
    ann, ben = active.fork("ann"), active.fork("ben", 5)
    ben.submit("BC-T1")
    assert why_not(act(ann, "claim_released", bundle_claim_id="BC"), ann, ben) == "work_delivered"


@pytest.mark.parametrize(("after", "kind"), [("active", "redundant"), ("completed", "lost")])
def test_a_move_needs_the_status_that_it_saw(active, after, kind):
    stale = move(active, "planned", after, bundle_claim_id="BC")
    aside = state_of(active).set_aside[stale.id]
    assert (aside.code, aside.kind) == ("status", kind)


def test_only_the_holder_moves_a_bundle_and_only_once_all_is_submitted(active):
    def implement(**payload):
        moved = act(active, "status_changed", from_status="active", to_status="implemented_unreviewed", **payload)
        return why_not(moved, active)

    active.submit("BC-T1")
    assert (implement(), implement(bundle_claim_id="BC")) == ("bundle_held", "bundle_unfinished")
    active.submit("BC-T2", "T2")
    assert implement(bundle_claim_id="BC") == ""
    assert statuses(active) == ("implemented_unreviewed", "needs_review", "needs_review")


@pytest.mark.parametrize(("after", "why"), [("active", "bundle_claim_ended"), ("replan_required", "")])
def test_work_on_a_bundle_needs_a_claim(planned, after, why):
    assert why_not(move(planned, "planned", after), planned) == why


@pytest.mark.parametrize(("release", "status"), [(True, "ready"), (False, "claimed")])
def test_a_move_may_release_the_claim(active, release, status):
    move(active, "active", "replan_required", bundle_claim_id="BC", release_claim=release)
    assert statuses(active) == ("replan_required", status, status)


@pytest.mark.parametrize(("members", "second"), [(["T1", "T2"], "ready"), (["T1", "T3"], "needs_review")])
def test_a_replacement_takes_up_the_submitted_work_of_its_own_members(active, members, second):
    active.submit("BC-T1"), active.submit("BC-T2", "T2")
    move(active, "active", "replan_required", bundle_claim_id="BC")
    create(active, "B2", members)
    act(active, "superseded", replacement_bundle_id="B2")
    assert statuses(active) == ("superseded", "ready", second)


def test_a_replacement_needs_both_bundles_open(planned):
    def replace(old, new):
        return why_not(act(planned, "superseded", old, replacement_bundle_id=new), planned)

    assert replace("B1", "B2") == "bundle_closed"
    create(planned, "B2", ["T3"])
    assert [replace("B1", "B2"), replace("B1", "B2"), replace("B2", "B1")] == ["", "bundle_closed", "bundle_closed"]
    assert why_not(planned.claim("A"), planned) == ""
