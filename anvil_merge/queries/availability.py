"""Which tasks can be started now, and what is in the way of the others. `next` and `claim` both ask here."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from anvil_merge.errors import Code
from anvil_merge.log.actors import Actor, Names
from anvil_merge.queries import task_rows
from anvil_merge.queries.landing import Landing
from anvil_merge.queries.task_filters import EVERY_TASK, Selection
from anvil_merge.results import Next, Waiting
from anvil_merge.state import claim_holds
from anvil_merge.state.claim_holds import open_bundle
from anvil_merge.state.fields import instant
from anvil_merge.state.model import Claim, State, Task
from anvil_merge.state.statuses import ENDED, OPEN_IN_SQL, ClaimStatus, Decision, TaskStatus, rank_of
from anvil_merge.storage import clock_skew
from anvil_merge.storage.elsewhere import claim_obstacles, merged_view
from anvil_merge.storage.elsewhere.merged_view import Elsewhere
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.wording import span

NOBODY = Actor("")  # for whom every held file is in the way
_MOST_EXPLAINED = 3


class Hindrance(StrEnum):
    """Each value follows a count: "3 taken elsewhere"."""

    CLAIMED = "claimed"
    ELSEWHERE = "taken elsewhere"
    DEPENDENCY = "waiting for another task"
    CLOSED_DEPENDENCY = "waiting for a closed task"
    UNMERGED_CODE = "waiting for a merge"
    SHARED_WORK = "sharing a file or group with a claim"
    REVIEW = "awaiting review"
    NOT_READY = "not ready"
    NOT_HERE = "not merged here"


class Obstacle(NamedTuple):
    cause: Hindrance
    reason: str  # completes the sentence "T001 ..."
    advice: str = ""

    @property
    def code(self) -> Code:
        """The code of a claim's refusal: someone has the task or its files, or it is too early or too late."""
        taken = self.cause in (Hindrance.CLAIMED, Hindrance.ELSEWHERE, Hindrance.SHARED_WORK, Hindrance.REVIEW)
        return Code.TAKEN if taken else Code.NOT_READY


class Availability:
    """One moment's view of this worktree and of the rest of the clone."""

    def __init__(self, store: LogStore, view: Projection, state: State, elsewhere: Elsewhere, now: datetime) -> None:
        self.view, self.state, self.elsewhere, self.now = view, state, elsewhere, now
        self._store = store
        self.wanted = EVERY_TASK  # the tasks to offer
        # A tracked log travels with the code, so there a task that is done here has its code here.
        self.landing = Landing(store, view) if isinstance(store, SharedStore) else None

    def obstacle(self, task: Task, claimant: Actor = NOBODY, force: bool = False) -> Obstacle | None:
        """Return the first thing in the way of a claim. A claim whose lease has ended is in nobody's way."""
        holder = self.state.claims[task.claim_id]
        if holder and holder.status == ClaimStatus.ACTIVE:
            if not holder.has_expired(self.now):
                return self._claimed(task, holder, claimant)
            if not force and (doubt := self.doubtful_end(holder)):
                return Obstacle(Hindrance.CLAIMED, f"is claimed by {doubt}", "If this clock is right, use --force.")
        elif not self._is_ready(task):
            if verdict := self._reviewed_elsewhere(task):
                return verdict
            if task.status == TaskStatus.DRAFTED and task.evidence_id:
                return Obstacle(
                    Hindrance.NOT_READY, "was rejected, and is drafted until someone runs `anvil review tasks`"
                )
            cause = Hindrance.REVIEW if task.status == TaskStatus.NEEDS_REVIEW else Hindrance.NOT_READY
            return Obstacle(cause, f"is {task.status}", "Only a ready or rejected task can be claimed.")
        if bundle := open_bundle(self.state, task):
            return Obstacle(Hindrance.NOT_READY, f"is in bundle {bundle}", "Use `anvil bundle`.")
        if reason := claim_obstacles.taken(self.elsewhere, task, self.now, force):
            advice = "`anvil-merge claim --next` takes a free task. If that work is abandoned, use --here."
            return Obstacle(Hindrance.ELSEWHERE, reason, advice)
        if not force and (waiting := task_rows.unfinished_dependencies(self.state, task)):
            return self._after_closed(task, waiting) or self._waiting_for(waiting[0])
        if not force and (unmerged := self._unmerged_dependency(task)):
            return unmerged
        for key, other in self.clashing(task, claimant, force):
            if holding := self.doubtful_end(other) if other.has_expired(self.now) else _holding(other, claimant):
                reason = f"shares {key} with {self.view.alias(other.task_id)}, held by {holding}"
                return Obstacle(Hindrance.SHARED_WORK, reason, "Wait, or use --force.")
        return None

    def doubtful_end(self, claim: Claim) -> str:
        """Name the holder of a lease that has ended only by our own clock, and say so. Return "" for any other."""
        if not (wait := clock_skew.doubt(self._store, self.view, claim, self.now)):
            return ""
        return (
            f"{claim.holder.with_label()}, whose lease ended at {claim.lease_expires_at} by this machine's clock. "
            f"No other confirms that yet, so it holds for up to {span(wait.total_seconds())} more"
        )

    def clashing(self, task: Task, claimant: Actor, force: bool) -> Iterator[tuple[str, Claim]]:
        """Yield the active claims here on other tasks that cannot stand beside a claim on this one."""
        return claim_holds.clashing(self.state, task.files, task, claimant, force)

    def open_tasks(self) -> list[Task]:
        """List the tasks that are open and wanted, by priority and then age."""
        tasks = sorted(filter(self.is_wanted, self.view.load(self.state.tasks, OPEN_IN_SQL)), key=_urgency)
        if self.landing:  # one search of git's history serves them all
            self.landing.dependencies(tasks)
        return tasks

    def survey(self, limit: int | None = None, agent: str = "") -> Next:
        """Sort the open tasks into those that are free and those that are not.

        Given a text that identifies an agent, free tasks of equal priority come in an order that is that agent's own.
        Agents who cannot see each other's claims then seldom start on the same one.
        """
        free, waiting = [], []
        for task in self.open_tasks():
            if obstacle := self.obstacle(task):
                waiting.append(_waiting(self.view, task, obstacle))
            else:
                free.append(task)
        if agent:
            free.sort(key=lambda task: (_urgency(task)[0], hashlib.sha256(os.fsencode(f"{agent} {task.id}")).digest()))
        if merged := self.elsewhere.view:
            for task in merged.select(merged.state.tasks, OPEN_IN_SQL):
                if self.is_wanted(task) and (place := self.only_elsewhere(task.id)):
                    waiting.append(_waiting(merged, task, Obstacle(Hindrance.NOT_HERE, f"is only in {place}")))
        return Next(
            tasks=[task_rows.row(self.state, task, self.view.alias(task.id), self.now) for task in free[:limit]],
            waiting=waiting[:limit],
            why_none="" if free else _why_none(waiting, self.wanted),
            notices=self.elsewhere.notices(),
        )

    def only_elsewhere(self, name: str) -> str:
        """Name the place of a task that this worktree does not have, or return ""."""
        merged = self.elsewhere.view
        task = merged.state.tasks[merged.resolve(name)] if merged else None
        return self.elsewhere.place_of(task.event_id) if task and not self.state.tasks[task.id] else ""

    def is_wanted(self, task: Task) -> bool:
        return task.status not in ENDED and self.wanted.fits(task.labels, task.feature_id)

    def _is_ready(self, task: Task) -> bool:
        """Tell whether a task's status lets it be claimed.

        A rejected task is `drafted`. Our own `claim` reopens it, but anvil's does not.
        """
        rejected = task.status == TaskStatus.DRAFTED and bool(task.evidence_id)
        return task.status == TaskStatus.READY or (rejected and not self.state.dialect.anvil)

    def _claimed(self, task: Task, holder: Claim, claimant: Actor) -> Obstacle:
        name = self.view.alias(task.id)
        advice = f"Take another with `claim --next`. A lead may end that claim: `anvil-merge release {name} --force`."
        if is_on_another_device(holder, claimant):
            advice = f"If that is you on another device, take it over with `anvil-merge claim {name} --force`."
        return Obstacle(Hindrance.CLAIMED, f"is claimed by {_holding(holder, claimant)}", advice)

    def _reviewed_elsewhere(self, task: Task) -> Obstacle | None:
        """Return the obstacle that a review on another branch makes.

        An agent's worktree shows its task as awaiting review until the agent merges the lead's verdict.
        """
        if task.status != TaskStatus.NEEDS_REVIEW or not (merged := self.elsewhere.view):
            return None
        evidence = merged.state.evidence[task.evidence_id]
        if not evidence or not (place := self.elsewhere.place_of(evidence.review_event_id)):
            return None
        reason = f"was {evidence.decision} by {evidence.reviewer} in {place}, which is not merged here"
        if evidence.decision == Decision.ACCEPTED:
            return Obstacle(Hindrance.ELSEWHERE, reason, "`anvil-merge claim --next` takes a free task.")
        show = f"anvil-merge show {self.view.alias(task.id)} --all"
        return Obstacle(
            Hindrance.NOT_HERE, reason, f"Merge that branch, then claim it again. `{show}` gives the reason."
        )

    def _after_closed(self, task: Task, unfinished: list[str]) -> Obstacle | None:
        """Name a dependency that is closed. It comes before the others, as no waiting will end it."""
        for key in unfinished:
            if (needed := self.state.tasks[key]) and needed.status == TaskStatus.CLOSED:
                name = self.view.alias(key)
                edit = f"`anvil-merge task edit {self.view.alias(task.id)}`"
                advice = f"Run `anvil-merge task reopen {name}`, or drop the dependency with {edit}."
                return Obstacle(Hindrance.CLOSED_DEPENDENCY, f"depends on {name}, which was closed undone", advice)
        return None

    def _unmerged_dependency(self, task: Task) -> Obstacle | None:
        if not (self.landing and task.dependencies):
            return None
        for key, found in self.landing.dependencies([task]).items():
            if found.landed is False:
                name = self.view.alias(key)
                by_hand = f"If it is merged, run `anvil-merge task landed {name}`"
                reason = f"depends on {name}, which is done, but {self.landing.why_not(found)}. {by_hand}"
                return Obstacle(Hindrance.UNMERGED_CODE, reason, "Otherwise merge it, or use --force.")
        return None

    def _waiting_for(self, needed_id: str) -> Obstacle:
        """Work that is done on an unmerged branch is not there to build on."""
        name = self.view.alias(needed_id)
        if merged := self.elsewhere.view:
            needed = merged.state.tasks[needed_id]
            if needed and needed.status == TaskStatus.DONE and (place := self.elsewhere.place_of(needed_id)):
                reason = f"depends on {name}, which is done in {place} but not merged here"
                return Obstacle(Hindrance.DEPENDENCY, reason, "Merge it, or use --force.")
        return Obstacle(Hindrance.DEPENDENCY, f"depends on {name}, which is not done", "Finish it, or use --force.")


def survey(
    store: LogStore, view: Projection, now: datetime, limit: int | None, here: bool, agent: str, wanted: Selection
) -> Next:
    """Answer `next`."""
    with merged_view.look(store, here or merged_view.turned_off()) as elsewhere:
        available = Availability(store, view, view.state, elsewhere, now)
        available.wanted = wanted
        return available.survey(limit, agent)


def is_on_another_device(claim: Claim, actor: Actor) -> bool:
    return claim.claimed_by == actor.name and not claim.holder.same_as(actor)


def _holding(claim: Claim, claimant: Actor) -> str:
    return f"{Names([claim.holder, claimant]).of(claim.holder)} until {claim.lease_expires_at}"


def _urgency(task: Task) -> tuple[int, float, int, str]:
    """Return the key that sorts tasks by priority, then age.

    anvil makes a plan's tasks at one instant, and numbers them in the order of the plan.
    """
    rank = rank_of(task.priority)
    created = instant(task.created_at)
    return rank, created.timestamp() if created else 0.0, len(task.id), task.id


def _waiting(view: Projection, task: Task, obstacle: Obstacle) -> Waiting:
    alias = view.alias(task.id)
    return Waiting(id=task.id, alias=alias, title=task.title, cause=obstacle.cause.value, reason=obstacle.reason)


def _why_none(waiting: list[Waiting], wanted: Selection) -> str:
    if not waiting and wanted != EVERY_TASK:
        return "no task that fits the filter is open."
    if not waiting:
        return "no task is free, as there is no open task."
    counts = ", ".join(f"{number} {cause}" for cause, number in Counter(row["cause"] for row in waiting).items())
    first = " ".join(f"{row['alias']} {row['reason']}." for row in waiting[:_MOST_EXPLAINED])
    return f"no task is free ({counts}). {first}"
