"""Closing, reopening, deleting, editing and importing tasks at random, on branches that also do the work."""

import pytest

from anvil_merge.merge import independence, shared_prefix
from anvil_merge.state.actions.closing import accepted_submission

from support.events import ids_in, state_of
from support.rivals import Rivals, merged
from support.sizes import seeds

NEW_ACTIONS = ("task.closed", "task.reopened", "task.deleted", "task.edited", "task.created", "feature.created")


class Planners(Rivals):
    """Rivals who also change the plan. None rejects work, so that only a reopening can undo an acceptance."""

    def _propose(self, branch, state, task):
        rng, step = self.rng, self.rng.choice(["close", "close", "delete", "edit", "import"])
        if task.status in ("done", "closed") and rng.random() < 0.8:
            seen = [event for event in branch.events if event.action == "task.applied" and event.target_id == task.id]
            saw = {"from": str(task.status), "accepted": accepted_submission(state, task) or None}
            branch.add("task.reopened", task.id, task_id=task.id, reviews=" ".join(one.id for one in seen), **saw)
        elif task.status == "needs_review":
            branch.review(task.claim_id, "accepted", task.id)
        elif rng.random() < 0.7:
            super()._propose(branch, state, task)
        elif step == "close":
            branch.add("task.closed", task.id, task_id=task.id, reason="why", done=rng.random() < 0.5)
        elif step == "delete" and task.id != "T1":
            branch.add("task.deleted", task.id, task_id=task.id)
        elif step == "edit":
            feature = rng.choice(["", "F-000000000001"])
            branch.add("task.edited", task.id, task_id=task.id, labels=[rng.choice("ab")], feature_id=feature)
        elif rng.random() < 0.3:
            branch.add("feature.created", "F-000000000001", id="F-000000000001", imported_from="beads")
        else:
            branch.task(f"T-00000000000{rng.choice('12')}", imported_from="beads")


def accepted_and_done(state):
    """Return the submission by which each task is done, unless that was reopened and the task then closed."""
    done = (task for task in state.tasks.all() if task.status == "done")
    return {task.id: submission for task in done if (submission := accepted_submission(state, task))}


def has_seen_accepted(sides, reopening, submission):
    reviews = [one for side in sides for one in side.events if one.payload.get("review_attempt_id") == submission]
    return any(review.id in reopening.payload["reviews"] for review in reviews)


@pytest.mark.parametrize("seed", seeds(20, by_default=2))
def test_merges_agree_and_undo_no_accepted_work_that_was_not_seen(seed, monkeypatch):
    written, competed = set(), set()
    for round_ in range(40):
        rivals = Planners(f"{seed} {round_}", tasks=2, choices=False)
        rivals.grow(round_ % 3)
        base, sides = rivals.trunk.data, [rivals.fork(name, rivals.rng.randint(2, 9)) for name in ("ann", "ben")]
        result = merged(base, sides[0].data, sides[1].data)
        assert merged(base, sides[1].data, sides[0].data) == result
        with monkeypatch.context() as the_long_way:
            the_long_way.setattr(independence, "independent", lambda *_: False)
            the_long_way.setattr(shared_prefix, "start_checking", lambda *_: shared_prefix.Prefix)
            assert merged(base, sides[0].data, sides[1].data) == result
        assert ids_in(result) >= ids_in(sides[0].data) | ids_in(sides[1].data)

        state = state_of(result)
        reopenings = [event for side in sides for event in side.events if event.action == "task.reopened"]
        for side in sides:
            for task_id, submission in accepted_and_done(state_of(side)).items():
                knowingly = any(has_seen_accepted(sides, reopening, submission) for reopening in reopenings)
                assert state.tasks[task_id].status == "done" or knowingly, (round_, task_id)
        ended = {task.id for task in state.tasks.all() if task.status in ("done", "closed")}
        assert not [claim for claim in state.claims.all() if claim.status == "active" and claim.task_id in ended]
        assert not [one for one in state.set_aside.all() if one.action.endswith("e.created") and one.is_conflict]
        assert not state.id_collisions.all()
        competed.update(aside.action for aside in state.set_aside.all())
        written.update(event.action for side in sides for event in side.events)
    assert written >= set(NEW_ACTIONS) and competed >= {"task.closed", "task.reopened"}
