"""What no writer may do, through any interface."""

from datetime import UTC, datetime, timedelta

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.state.action import Field
from anvil_merge.state.actions import ACTIONS
from anvil_merge.state.payload_validation import _CHECKS
from anvil_merge.state.write_checks import admit

from support.events import Branch, merged, state_of


def at(clone, actor, minutes=0):
    return Project(clone.root, actor, clock=lambda: datetime.now(UTC) + timedelta(minutes=minutes))


def refused(clone, words, write, *arguments):
    before = clone.log.read_bytes()
    with pytest.raises(Refusal, match=words):
        write(*arguments)
    assert clone.log.read_bytes() == before


def test_append_cannot_act_under_anothers_claim(alice):
    claim, task = alice.api.claim("T001")["id"], alice.api.show("T001")["id"]
    now, append = datetime.now(UTC).isoformat(), at(alice, "bob").append
    attempts = {
        "claim.released": {"claim_id": claim, "released_by": "bob"},
        "claim.renewed": {"claim_id": claim, "lease_expires_at": now, "last_heartbeat_at": now},
        "evidence.submitted": {"claim_id": claim, "task_id": task, "submitted_by": "bob", "evidence_id": "V1"},
        "task.status_changed": {"task_id": task, "from": "claimed", "to": "ready"},
    }
    for action, payload in attempts.items():
        refused(alice, "claimed by alice, not by bob", append, action, None, payload)
    refused(alice, "has not ended", append, "claim.stale", None, {"claim_id": claim, "detected_at": now, "reason": ""})
    for_alice = {"id": "C1", "task_id": "T002", "claimed_by": "alice", "lease_expires_at": now}
    refused(alice, "for someone else", append, "claim.created", None, for_alice)
    for action in ("claim.superseded", "event.superseded", "snapshot", "state.initialized", "choice.made"):
        refused(alice, "cannot be appended", append, action)


def test_append_cannot_submit_under_an_old_claim(alice):
    old = alice.api.claim("T001")["id"]
    alice.api.release("T001")
    bob = at(alice, "bob")
    bob.claim("T001"), bob.submit("T001"), bob.review("T001", True)
    payload = {"claim_id": old, "task_id": "T001", "submitted_by": "alice", "evidence_id": "V1"}
    refused(alice, "is released", alice.api.append, "evidence.submitted", None, payload)


@pytest.mark.parametrize("approved", [False, True])
def test_a_late_submission_may_not_push_out_work_on_its_file(alice, approved):
    one, two = (alice.api.add_task(title, files=["x.py"])["id"] for title in "ab")
    alice.commit()
    bob = alice.clone("bob")
    alice.api.claim(one, lease_minutes=1)
    later = at(bob, "bob", minutes=5)
    later.claim(two), later.submit(two)
    if approved:
        later.review(two, True)
    alice.commit(), bob.commit()
    alice("git pull bob main")
    if approved:
        at(alice, "alice", 10).submit(one)
    else:
        refused(alice, "bob's claim.created .* would stop counting", at(alice, "alice", 10).submit, one)
    assert alice.api.show(two)["status"] == ("done" if approved else "needs_review")
    alice("anvil-merge verify --strict")


def test_a_lease_that_has_ended_cannot_be_renewed(alice):
    alice.api.claim("T001", lease_minutes=1)
    refused(alice, "ended at .* Claim the task again", at(alice, "alice", minutes=5).renew, "T001")


def test_a_refused_event_leaves_the_state_as_it_was():
    ann = Branch.with_tasks("T1")
    ann.claim("A")
    state, ben = state_of(ann), ann.fork("ben")
    with pytest.raises(Refusal, match="was not written"):
        admit(state, ben.claim("B", generation=2), lambda: state_of(ben))
    assert state.contents() == state_of(ann).contents()


def test_a_claim_that_spans_repositories_is_left_to_anvil(alice):
    branch = Branch.after(alice.log.read_bytes(), "alice")
    branch.claim("C1", alice.api.show("T001")["id"], root_set={"roots": ["a", "b"]})
    alice.log.write_bytes(branch.data)
    refused(alice, "`anvil submit", alice.api.submit, "T001")
    refused(alice, "`anvil renew C1`", alice.api.renew, "T001")


def test_every_declared_field_has_a_type():
    assert set(_CHECKS) == set(Field)
    assert all(action.effect for action in ACTIONS.values() if action.restate or action.when_set_aside)


def test_a_write_that_needs_a_replay_answers_only_for_what_it_newly_sets_aside():
    base = Branch.with_tasks("T1", "T2")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A"), ben.claim("B")
    log = Branch.after(merged(base, ann, ben), "ann")
    before, release = state_of(log), log.release("A")
    assert admit(before, release, lambda: state_of(log)).tasks["T1"].status == "ready"
