"""Closing a task without a review, and opening it again.

Neither can undo accepted work that its writer had not seen. A closing needs a task that nobody is at work on, and a
reopening names the acceptance that it undoes. If either sorts before such work, the work is restated over it.
A reopening also lists the reviews that its writer saw, so that rival work which was accepted unseen outranks them.
"""

from anvil_merge.log.event import Event
from anvil_merge.state import id_collisions
from anvil_merge.state.action import Action, BesideAnvil, Field, Schema, WrittenBy, as_it_is, naming
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import loose, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import State, Task
from anvil_merge.state.reasons import Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import ENDED, ClaimStatus, Decision, TaskStatus


def task_closed(fold: Fold, event: Event) -> None:
    """Make a task closed or done. Of two closings that disagree, the one that says done stands, in either order."""
    task = id_collisions.task(fold, event, text(event.payload, "task_id"))
    outcome = TaskStatus.DONE if event.payload.get("done") is True else TaskStatus.CLOSED
    if task.status in (outcome, TaskStatus.DONE):
        kind = SetAsideKind.REDUNDANT if task.status == outcome else SetAsideKind.LOST
        raise Unmet(Reason.ALREADY, task.id, task.status, kind=kind)
    claim = fold.state.claims[task.claim_id]
    if claim and (claim.status == ClaimStatus.ACTIVE or task.status == TaskStatus.NEEDS_REVIEW):
        raise Unmet(Reason.CLOSING_OF_STARTED, task.id, task.status, blockers=[claim.event_id])
    fold.state.tasks.put(task._replace(status=outcome, moved_by=event.id))


def task_reopened(fold: Fold, event: Event) -> None:
    """Make a closed or done task ready, if it is still as its writer found it."""
    task = id_collisions.task(fold, event, text(event.payload, "task_id"))
    found_as = text(event.payload, "from")
    if task.status not in ENDED:
        raise Unmet(Reason.ALREADY, task.id, "open", kind=SetAsideKind.REDUNDANT)
    if (accepted := accepted_submission(fold.state, task)) not in ("", loose(event.payload, "accepted")):
        raise Unmet(Reason.UNSEEN_ACCEPTANCE, accepted)
    if task.status != found_as:
        raise Unmet(Reason.STATUS, task.id, task.status, found_as)
    fold.state.tasks.put(task._replace(status=TaskStatus.READY, moved_by=event.id))


def accepted_submission(state: State, task: Task) -> str:
    """Return the id of a task's latest submission if that was accepted, or else ""."""
    evidence = state.evidence[task.evidence_id]
    return evidence.id if evidence and evidence.decision == Decision.ACCEPTED else ""


ACTIONS = (
    Action(
        "task.closed",
        task_closed,
        Schema(required={"task_id": Field.NAME, "reason": Field.TEXT, "done": Field.FLAG}),
        writer=WrittenBy.OWN_COMMAND,
        beside_anvil=BesideAnvil.UNKNOWN,
        touches=naming("task_id"),
        restate=as_it_is,
    ),
    Action(
        "task.reopened",
        task_reopened,
        Schema(
            required={"task_id": Field.NAME, "from": Field.NAME},
            optional={"accepted": Field.NAME, "reviews": Field.TEXT, "reason": Field.TEXT},
        ),
        writer=WrittenBy.OWN_COMMAND,
        beside_anvil=BesideAnvil.UNKNOWN,
        touches=naming("task_id"),
        role=Role.REOPENS,
        restate=as_it_is,
    ),
)
