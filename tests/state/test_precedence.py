"""Who wins: a choice, then accepted work, then a verdict, then the earliest claim."""

from datetime import timedelta
from itertools import permutations

import pytest

from anvil_merge.api import Project
from anvil_merge.merge.driver import merge_logs
from anvil_merge.state import reasons, snapshots
from anvil_merge.state.conflicts import explain

from support.events import Branch, merged, state_of
from support.shell import Clone


@pytest.fixture
def base():
    branch = Branch.with_tasks("T1", "T2", conflict_groups=[])
    branch.task("G1", conflict_groups=["db"]), branch.task("G2", conflict_groups=["db"])
    return branch


@pytest.fixture(params=[-10, 10], ids=["the worker is first", "the other is first"])
def forks(base, request):
    return base.fork("worker", request.param), base.fork("other")


def finish(branch, claim="W", task="T1", **fields):
    return [branch.claim(claim, task, **fields), branch.submit(claim, task), branch.review(claim, task=task)]


def choose(branch, event):
    return branch.add("choice.made", event.id, event_id=event.id)


def statuses(log):
    return {claim.id: claim.status for claim in state_of(log).claims.all()}


def conflicts(log):
    state = state_of(log)
    return explain(state, state.set_aside.all())


def status_change(branch, before, after):
    return branch.add("task.status_changed", "T1", task_id="T1", **{"from": before, "to": after})


RIVALS = {
    "an idle claim": lambda b: b.claim("X"),
    "a claim that is released": lambda b: (b.claim("X"), b.release("X")),
    "a submission": lambda b: (b.claim("X"), b.submit("X")),
    "a rejected submission": lambda b: (b.claim("X"), b.submit("X"), b.review("X", "rejected")),
    "two claims in turn": lambda b: (b.claim("X"), b.release("X"), b.claim("Y", generation=2)),
    "a deletion": lambda b: b.add("task.deleted", "T1", task_id="T1"),
    "a change of status": lambda b: status_change(b, "ready", "drafted"),
    "a bundle": lambda b: b.add("bundle.created", "B", id="B", task_ids=["T1"]),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_accepted_work_stays_accepted(base, forks, rival):
    worker, other = forks
    work = finish(worker)
    RIVALS[rival](other)
    log = merged(base, worker, other)
    state = state_of(log)
    assert (state.tasks["T1"].status, state.tasks["T1"].claim_id) == ("done", "W")
    assert not {found["event_id"] for found in conflicts(log)} & {event.id for event in work}
    assert all(found["settled"] for found in conflicts(log)) and "active" not in statuses(log).values()


@pytest.mark.parametrize("rival", RIVALS)
def test_it_does_so_if_the_acceptance_arrives_after_a_verdict(base, forks, rival):
    worker, other = forks
    worker.claim("W")
    early = worker.data
    RIVALS[rival](other)
    first = merged(base, early, other)
    worker.submit("W"), worker.review("W")
    assert state_of(merged(early, first, worker)).tasks["T1"].status == "done"


@pytest.mark.parametrize(
    ("task", "others", "fields"),
    [("T1", "T2", {"expected_files": ["x.py"]}), ("G1", "G2", {})],
    ids=["a file", "a conflict group"],
)
def test_accepted_work_needs_nothing_that_an_earlier_claim_holds(base, task, others, fields):
    worker, other = base.fork("worker", 10), base.fork("other")
    other.claim("X", others, **fields), worker.claim("W", task, **fields)
    assert statuses(merged(base, worker, other)) == {"X": "active", "W": "superseded"}
    worker.submit("W", task), worker.review("W", task=task)
    log = merged(base, worker, other)
    assert state_of(log).tasks[task].status == "done" and statuses(log)["X"] == "active"


@pytest.mark.parametrize("ending", ["claim.released", "claim.stale"])
@pytest.mark.parametrize("lag", [-10, 10])
def test_work_under_a_new_claim_beats_a_submission_under_the_one_that_it_ended(base, ending, lag):
    base.claim("X")
    holder, worker = base.fork("root"), base.fork("worker", lag)
    holder.submit("X")
    worker.add(ending, "X", claim_id="X"), finish(worker, generation=2)
    state = state_of(merged(base, holder, worker))
    assert (state.tasks["T1"].status, state.claims["X"].superseded_by) == ("done", "W")


def test_of_two_submissions_under_one_claim_the_accepted_one_counts(base):
    base.claim("W")
    first, second = base.fork("root"), base.fork("root", 10)
    first.add("evidence.submitted", "T1", task_id="T1", claim_id="W", evidence_id="other")
    second.submit("W"), second.review("W")
    task = state_of(merged(base, first, second)).tasks["T1"]
    assert (task.status, task.evidence_id) == ("done", "VW")


def test_in_anvils_log_the_accepted_submission_counts_although_a_release_and_another_submission_came_first():
    base = Branch.of_anvil()
    base.task("T1", feature_id="F1"), base.claim("W")
    impatient, first, second = (base.fork("root", lag) for lag in (0, 10, 20))
    impatient.release("W")
    first.add("evidence.submitted", "T1", task_id="T1", claim_id="W", evidence_id="other")
    second.submit("W"), second.review("W")
    task = state_of(impatient, first, second).tasks["T1"]
    assert (task.status, task.evidence_id) == ("done", "VW")


def test_of_two_acceptances_the_earlier_claims_counts(base):
    ann, ben, idle = base.fork("ann", 5), base.fork("ben", 10), base.fork("idle")
    ann.claim("A"), ann.note(), ann.note(), ann.submit("A"), ann.review("A")
    finish(ben, "B"), idle.claim("X")
    for one, two, three in permutations([ann, ben, idle]):
        log = merged(base, merged(base, one, two), three)
        assert statuses(log) == {"A": "released", "B": "superseded", "X": "superseded"}
        assert {found["winner"]["claim_id"] for found in conflicts(log) if found["winner"]} == {"A"}


def test_a_voided_acceptance_gives_way_to_one_that_stands(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    acceptance = finish(ann, "A")[-1]
    ann.add("task.applied", "T1", decision="rejected", invalidation={"accepted_event_id": acceptance.id})
    finish(ben, "B")
    task = state_of(merged(base, ann, ben)).tasks["T1"]
    assert (task.status, task.claim_id) == ("done", "B")


def test_a_rejection_that_came_first_leaves_the_work_unprotected(base):
    idle, worker = base.fork("idle"), base.fork("worker", 10)
    idle.claim("X"), worker.claim("W"), worker.submit("W")
    lenient = worker.fork("lenient", 10)
    worker.review("W", "rejected"), lenient.review("W")
    assert statuses(idle.data + worker.data + lenient.data) == {"X": "active", "W": "superseded"}


def test_an_acceptance_that_names_no_submission_protects_the_latest(base):
    idle, worker = base.fork("idle"), base.fork("worker", 10)
    idle.claim("X"), worker.claim("W"), worker.submit("W"), worker.add("task.applied", "T1", decision="accepted")
    assert state_of(merged(base, idle, worker)).tasks["T1"].status == "done"


def test_an_acceptance_counts_although_the_other_side_moved_the_task(base):
    base.claim("W"), base.submit("W")
    mover, reviewer = base.fork("mover"), base.fork("reviewer", 10)
    status_change(mover, "needs_review", "ready"), reviewer.review("W")
    assert state_of(merged(base, mover, reviewer)).tasks["T1"].status == "done"


def test_the_winner_that_conflicts_names_is_the_one_that_counts(base):
    branches = [base.fork(name, lag) for lag, name in enumerate("ABC")]
    for branch in branches:
        branch.claim(branch.actor)
    for one, two, three in permutations(branches):
        found = conflicts(merged(base, merged(base, one, two), three))
        assert sorted((one["claim_id"], one["winner"]["claim_id"]) for one in found) == [("B", "A"), ("C", "A")]


def test_a_verdict_stands_only_while_its_winner_is_in_the_log(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    winner, _ = ann.claim("A"), ben.claim("B")
    log = merged(base, ann, ben)
    assert statuses(log.replace(winner.line + b"\n", b"")) == {"B": "active"}


def test_a_verdict_on_a_deletion_stands_only_while_its_winner_is_in_the_log(base):
    offline, online = base.fork("offline"), base.fork("online", 10)
    _, winner = RIVALS["a deletion"](offline), online.claim("P")
    log = merged(b"", offline, online, published=True)
    assert state_of(log).tasks["T1"] and not state_of(log.replace(winner.line + b"\n", b"")).tasks["T1"]


def test_when_the_acceptance_that_reversed_a_verdict_is_reverted_the_earliest_claim_wins(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    ann.claim("A"), ben.claim("B")
    early, first = ben.data, merged(base, ann, ben)
    ben.submit("B")
    acceptance = ben.review("B")
    log = merged(early, first, ben)
    assert log.count(b"claim.superseded") == 2 and statuses(log)["A"] == "superseded"
    assert statuses(log.replace(acceptance.line + b"\n", b"")) == {"A": "active", "B": "superseded"}


def test_a_choice_beats_accepted_work_and_the_later_choice_stands(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    accepted, idle = finish(ann, "A")[0], ben.claim("B")
    log = merged(base, ann, ben)
    first, second = Branch.after(log, "lead"), Branch.after(log, "deputy").fork("deputy", 10)
    choose(first, idle), choose(second, accepted)
    assert statuses(first) == {"A": "superseded", "B": "active"}
    assert "lead chose to keep it" in conflicts(first)[0]["reason"]
    assert state_of(merged(log, first, second)).tasks["T1"].status == "done"


def test_a_claim_that_is_kept_sets_aside_one_on_its_file_but_not_accepted_work(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    ann.claim("A", expected_files=["x.py"])
    kept = ben.claim("B", "T2", expected_files=["x.py"])
    choose(ben, kept)
    assert statuses(ann.data + ben.data) == {"A": "superseded", "B": "active"}
    ann.submit("A"), ann.review("A")
    assert statuses(ann.data + ben.data) == {"A": "released", "B": "active"}


@pytest.mark.parametrize("finished", [["ann"], ["ben"], ["ann", "ben"]])
def test_of_two_tasks_with_one_id_a_finished_one_keeps_it_and_both_can_be_done(base, finished):
    branches = [base.fork("ann"), base.fork("ben", 10)]
    for branch in branches:
        branch.task("T-4f2a9c", title=branch.actor)
        if branch.actor in finished:
            finish(branch, branch.actor, "T-4f2a9c")
    state = state_of(merged(base, *branches))
    assert state.tasks["T-4f2a9c"].title == finished[0]
    assert sorted(task.title for task in state.tasks.all() if task.status == "done") == finished


def test_accepted_work_under_a_second_claim_beats_a_rejection_of_anothers(base):
    worker, other = base.fork("worker", 10), base.fork("other")
    worker.claim("first"), worker.release("first"), worker.note(), finish(worker, generation=2)
    RIVALS["a rejected submission"](other)
    assert state_of(merged(base, worker, other)).tasks["T1"].status == "done"


@pytest.mark.parametrize("second_id", ["T8", "T9"])
def test_two_people_keep_one_task_and_its_work_follows_it(base, second_id):
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.task("T7", title="ann's")
    creation, log = ben.task("T7", title="ben's"), merged(base, ann, ben)
    first, second = Branch.after(log, "first"), Branch.after(log, "second").fork("second", 5)
    if second_id == "T9":
        second.task("T8", title="unrelated")
    for branch, new_id in ((first, "T8"), (second, second_id)):
        branch.add("choice.made", creation.id, event_id=creation.id, old_task_id="T7", new_task_id=new_id)
    finish(second, task=second_id)
    state = state_of(merged(log, first, second))
    assert [(task.id, task.title) for task in state.tasks.all() if task.status == "done"] == [("T8", "ben's")]


@pytest.mark.parametrize("notes", [0, 4], ids=["claimed before the deletion", "claimed after it"])
@pytest.mark.parametrize("finished", [[], ["T1"], ["T1", "new"]])
def test_work_on_a_deleted_task_is_not_credited_to_one_that_reuses_its_id(base, notes, finished):
    planner, worker = base.fork("planner", 5), base.fork("worker")
    planner.add("task.deleted", "T1", task_id="T1"), planner.task("T1", title="new")
    for _ in range(notes):
        worker.note()
    finish(worker) if "T1" in finished else worker.claim("W")
    if "new" in finished:
        finish(planner, "P")
    tasks = state_of(merged(base, planner, worker)).tasks.all()
    assert sorted(task.title for task in tasks if task.status == "done") == finished
    assert all(task.claim_id != "W" for task in tasks if task.title == "new")


def test_an_unpublished_task_gives_its_id_to_one_with_a_published_claim(base):
    offline, online = base.fork("offline"), base.fork("online", 10)
    offline.task("T7", title="offline"), online.task("T7", title="online"), online.claim("P", "T7")
    task = state_of(merged(b"", offline, online, published=True)).tasks["T7"]
    assert (task.title, task.status) == ("online", "claimed")


def test_an_unpublished_claim_or_deletion_gives_way_to_a_published_claim(base):
    for rival in ("an idle claim", "a submission", "a deletion", "a change of status", "a bundle"):
        offline, online = base.fork("offline"), base.fork("online", 10)
        RIVALS[rival](offline), online.claim("P")
        assert statuses(merged(b"", offline, online, published=True))["P"] == "active"
        assert statuses(merged(b"", offline, online))["P"] == "superseded"
    offline = base.fork("offline")
    finish(offline)
    assert statuses(merged(b"", offline, online, published=True))["P"] == "superseded"


def test_a_published_claim_that_delivered_beats_an_unpublished_one_although_it_went_stale(base):
    offline, online = base.fork("offline"), base.fork("online", 10)
    offline.claim("X")
    online.claim("P"), online.add("claim.stale", "P", claim_id="P"), online.submit("P")
    assert statuses(merged(b"", offline, online, published=True)) == {"X": "superseded", "P": "released"}


@pytest.mark.parametrize(("minutes", "status"), [(30, "stale"), (90, "active")])
def test_a_published_renewal_beats_an_unpublished_expiry_only_if_it_lasts_beyond_it(base, minutes, status):
    base.claim("P", minutes=5)
    offline, online = base.fork("offline", 3600), base.fork("root")
    online.add("claim.renewed", "P", claim_id="P", lease_expires_at=(base.now + timedelta(minutes=minutes)).isoformat())
    offline.add("claim.stale", "P", claim_id="P")
    assert statuses(merged(b"", offline, online, published=True)) == {"P": status}


@pytest.mark.parametrize(("task", "undoes"), [("T1", True), ("T2", False)])
def test_keeping_a_claim_is_said_to_undo_accepted_work_only_on_its_own_task(base, task, undoes):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    finish(ann, "A", expected_files=["x.py"]), ben.claim("B", task, expected_files=["x.py"])
    [found] = conflicts(merged(base, ann, ben))
    assert (found["winner"]["claim_id"], found["undoes_accepted_work"]) == ("A", undoes)


def test_a_merge_reports_only_what_it_newly_sets_aside(base):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    ann.claim("A"), ann.claim("A2", "G1"), ben.claim("B"), ben.add("task.deleted", "G1", task_id="G1")
    assert len(merge_logs(base.data, ann.data, ben.data).conflicts) == 2
    early, log = ben.data, merged(base, ann, ben)
    later = base.fork("later", 20)
    later.add("task.deleted", "T2", task_id="T2")
    assert merge_logs(base.data, log, later.data).conflicts == []
    submission = ben.submit("B")
    assert [found["event_id"] for found in merge_logs(early, log, ben.data).conflicts] == [submission.id]


def test_rewording_a_reason_changes_no_id_and_no_stored_state(base, monkeypatch):
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    for branch in (ann, ben):
        branch.add("state.initialized", "p"), branch.claim(branch.actor), branch.submit(branch.actor)

    def stored():
        log = merged(base, ann, ben)
        return log, [part.line for part in snapshots.take(state_of(log), {"E-1"}, ann.events[-1])]

    before, words = stored(), conflicts(merged(base, ann, ben))[-1]["reason"]
    for reason in reasons.Reason:
        monkeypatch.setattr(reason, "_value_", "in other words")
    assert conflicts(merged(base, ann, ben))[-1]["reason"] != words and stored() == before


def test_the_claim_that_was_made_first_wins_however_far_ahead_its_branch_is(alice, bob):
    for number in range(5):
        alice.api.add_task(str(number))
    alice.api.claim("T001"), bob.api.claim("T001")
    alice.commit(), bob.commit()
    bob("git pull")
    assert bob.claims == [("alice", "active"), ("bob", "superseded")]


@pytest.mark.parametrize("years", [-5, 5])
def test_a_clock_that_is_wrong_by_years_reorders_nothing_that_was_seen_and_undoes_nothing(tmp_path, years):
    origin = Clone.init(tmp_path / "origin").start_project()
    now = origin.api._caller.clock()
    wrong, right = origin.clone("wrong"), origin.clone("right")
    skewed = Project(wrong.root, "wrong", clock=lambda: now + timedelta(days=365 * years))
    skewed.claim("T001"), skewed.claim("T002"), skewed.submit("T002"), skewed.review("T002", True)
    right.api.claim("T002"), right.api.claim("T001"), right.api.submit("T001"), right.api.review("T001", True)
    wrong.commit(), right.commit()
    right("git pull ../wrong main")
    right.api.claim("T003"), right.api.submit("T003"), right.api.review("T003", True)
    lamports = [event["lamport"] for event in right.events]
    assert lamports == sorted(lamports) and [task["status"] for task in right.api.status()["tasks"]] == ["done"] * 3
    right("anvil-merge verify --strict")


def test_one_actor_can_stack_claims_on_a_file_and_end_them_in_any_order():
    for order in permutations(range(3)):
        branch = Branch.with_tasks("T0", "T1", "T2", "T9")
        for number in range(3):
            branch.claim(f"C{number}", f"T{number}", expected_files=["x.py"])
        for ended, number in enumerate(order, 1):
            branch.release(f"C{number}")
            other = branch.fork("other")
            other.claim("X", "T9", expected_files=["x.py"])
            assert (statuses(other)["X"] == "active") == (ended == 3)
        assert state_of(branch).holds.all() == []
