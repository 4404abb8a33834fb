"""Each precondition and effect of progress, submissions and reviews, with the proofs that anvil binds to them."""

import json

import pytest

from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.log.lines import read
from anvil_merge.log.log import Log
from anvil_merge.state.fold import Context
from anvil_merge.state.replay import replay

from support.events import Branch, state_of, why_not
from support.shortcuts import merged


@pytest.fixture
def held():
    """An anvil log in which T1 is claimed as A, and its PRD is at revision 1."""
    branch = Branch.of_anvil()
    branch.add("prd.parsed", title="first", expected_absent=True)
    branch.task("T1", feature_id="F1"), branch.task("T2", feature_id="F1")
    branch.claim("A", minutes=10)
    return branch


def prove(branch, key="attribution", **binding):
    proof = {key: {"prd_revision": 1, "generation": 1} | binding}
    return branch.add("evidence.submitted", "T1", task_id="T1", claim_id="A", evidence_id="VA", proofs=[proof])


def score(branch):
    return branch.add("task.scored", "T1", task_id="T1")


def reject(branch, code):
    rejection = {"reason_code": code, "review_attempt_id": "VA"}
    return branch.add("task.applied", "T1", task_id="T1", decision="rejected", rejection=rejection, notes="no")


def void(branch, acceptance_id):
    invalidation = {"accepted_event_id": acceptance_id}
    return branch.add("task.applied", "T1", task_id="T1", decision="rejected", invalidation=invalidation)


def derived_from(event, log):
    return [line for line in read(log).events if line.parent == event.id and line.action == event.action]


def test_progress_is_for_the_claims_task_and_the_current_prd_and_earns_one_renewal(held):
    def attest(**fields):
        payload = {"claim_id": "A", "task_id": "T1", "prd_id": "default", "prd_revision": 1, "semantic_digest": "d"}
        return why_not(held.add("progress.attested", "T1", **payload | fields), held)

    def renew(digest=None):
        lease = "2030-01-01T00:00:00Z"
        return why_not(held.add("claim.renewed", claim_id="A", lease_expires_at=lease, attestation_digest=digest), held)

    assert [attest(task_id="T2"), attest(prd_revision=2)] == ["claim_on_other_task", "prd_at_other_revision"]
    assert [attest(), renew(), attest()] == ["", "", "progress_unused"]
    assert [renew("other"), renew("d"), renew("d"), attest()] == ["no_progress", "", "no_progress", ""]


def test_a_submission_is_for_its_claims_task_and_has_an_id_of_its_own(held):
    assert why_not(held.submit("A", "T2"), held) == "claim_on_other_task"
    held.submit("A"), held.claim("B", "T2")
    again = held.add("evidence.submitted", "T2", task_id="T2", claim_id="B", evidence_id="VA")
    assert why_not(again, held) == "id_taken"


@pytest.mark.parametrize("key", ["attribution", "evidence_core"])
@pytest.mark.parametrize(
    ("binding", "seconds", "why"),
    [
        ({}, 0, ""),
        ({"generation": None}, 0, ""),
        ({"prd_revision": 2}, 0, "proof_for_old_revision"),
        ({"generation": 2}, 0, "proof_for_other_generation"),
        ({}, 3600, "proof_after_lease"),
    ],
)
def test_a_proof_binds_the_prd_the_generation_and_the_lease(held, key, binding, seconds, why):
    ann = held.fork("ann", seconds)
    assert why_not(prove(ann, key, **binding), ann) == why
    assert state_of(ann).tasks["T1"].status == ("claimed" if why else "needs_review")


@pytest.mark.parametrize(("repository", "why"), [(None, "changed_meanwhile"), ("R", "")])
def test_a_proof_with_no_repository_binds_the_task_as_it_was(held, repository, why):
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    score(ann)
    assert why_not(prove(ben, repository_id=repository), merged(held, ann, ben)) == why


def test_accepted_work_counts_without_a_proof_that_no_longer_holds(held):
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    score(ann)
    submission = prove(ben)
    ben.review("A")
    log = merged(held, ann, ben)
    state, [stand_in] = state_of(log), derived_from(submission, log)
    assert (state.tasks["T1"].status, state.set_aside[submission.id].kind) == ("done", "restated")
    assert stand_in.payload == submission.payload | {"proofs": []}
    assert state.derived[submission.id].members == (stand_in.id,) and not state.unsettled.all()
    assert [entry.id for entry in state_of(log.replace(stand_in.line + b"\n", b"")).unsettled.all()] == [stand_in.id]


def test_a_derived_line_that_nothing_calls_for_has_no_effect_and_is_left_over(held):
    stray = held.fork("anvil-merge")
    line = stray.submit("A")
    state = state_of(stray)
    assert state.tasks["T1"].status == "claimed" and state.unsettled[line.id]


@pytest.mark.parametrize(("decision", "kind"), [("accepted", "redundant"), ("rejected", "lost")])
def test_a_second_review_is_a_conflict_only_if_it_disagrees(held, decision, kind):
    held.submit("A"), held.review("A")
    second = held.review("A", decision)
    aside = state_of(held).set_aside[second.id]
    assert (aside.code, aside.kind) == ("already_reviewed", kind)


def test_a_review_needs_a_submission(held):
    assert why_not(held.add("task.applied", "T1", task_id="T1", decision="accepted"), held) == "status"


@pytest.mark.parametrize(
    ("code", "scored", "why"),
    [("evidence_incomplete", True, "changed_meanwhile"), ("evidence_incomplete", False, ""), ("quality", True, "")],
)
def test_a_rejection_for_incomplete_evidence_binds_the_task_as_it_was(held, code, scored, why):
    held.submit("A")
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    score(ann) if scored else ann.note()
    assert why_not(reject(ben, code), merged(held, ann, ben)) == why


def test_a_rejection_of_a_submission_that_lost_its_proof_loses_its_provenance(held):
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    score(ann)
    submission = prove(ben)
    rejection = reject(ben, "quality")
    ben.add("choice.made", submission.id, event_id=submission.id, task_id="T1")
    log = merged(held, ann, ben)
    [stand_in] = derived_from(rejection, log)
    assert json.loads(stand_in.line)["payload_json"] == {"task_id": "T1", "decision": "rejected", "notes": "no"}
    assert state_of(log).tasks["T1"].status == "drafted"


def test_a_voiding_names_the_acceptance_that_counts(held):
    submission = held.submit("A")
    assert why_not(void(held, submission.id), held) == "other_acceptance"
    acceptance = held.review("A")
    outcomes = [why_not(void(held, event.id), held) for event in (submission, acceptance, acceptance)]
    assert outcomes == ["other_acceptance", "", "other_acceptance"]
    assert state_of(held).tasks["T1"].status == "drafted"


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (score, "changed_meanwhile"),
        (lambda branch: branch.add("prd.revised", title="second"), "changed_meanwhile"),
        (lambda branch: branch.claim("B", "T2"), ""),
    ],
    ids=["task", "PRD", "other task"],
)
def test_a_voiding_needs_the_task_and_its_prd_unchanged(held, meanwhile, why):
    held.submit("A")
    acceptance = held.review("A")
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    meanwhile(ann)
    assert why_not(void(ben, acceptance.id), merged(held, ann, ben)) == why


@pytest.mark.parametrize(("started", "why"), [("T3", "dependent_started"), ("T2", "")])
def test_a_voiding_needs_the_tasks_dependents_idle(held, started, why):
    held.submit("A")
    acceptance = held.review("A")
    held.task("T3", feature_id="F1", dependencies=["T1"])
    held.claim("B", started)
    assert why_not(void(held, acceptance.id), held) == why


@pytest.mark.parametrize(("notes", "why"), [(0, "changed_meanwhile"), (1, "")])
def test_in_shared_history_only_an_equal_lamport_shows_that_a_writer_missed_a_change(held, notes, why):
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    score(ann)
    for _ in range(notes):
        ben.note()
    proved = prove(ben)
    log = Log.load(ann.data + ben.data, "log")
    aside = replay(log.events, dialect_for(log), Context({})).state.set_aside[proved.id]
    assert (aside.code if aside else "") == why


def test_a_change_that_the_writers_own_side_made_is_no_surprise(held):
    ann, ben = held.fork("ann"), held.fork("ben", 5)
    ann.add("claim.renewed", claim_id="A", lease_expires_at="2030-01-01T00:00:00Z")
    score(ben)
    assert why_not(prove(ben), merged(held, ann, ben)) == ""
