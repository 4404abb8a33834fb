"""The parent that a workspace's line gets in the shared log.

A local-mode line has no parent. It gets the one that anvil would have given it in git mode: the last line that its
writer saw. A PRD event is the exception. That line may be another machine's, whose chain lacks our PRD revision, and
the PRD policy reads from the chain which text an event revises, plans or judges.
"""

from typing import NamedTuple

from anvil_merge.anvil.translation import content_in
from anvil_merge.log.event import Event
from anvil_merge.log.ids import operation_id
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, loose, objects
from anvil_merge.state.prd_facts import KINDS


class _Step(NamedTuple):
    """A PRD event that the workspace has applied."""

    id: str
    content_id: str  # the parse or revision that it rests on, which may be itself
    chain: frozenset[str]  # its own ids, and those of the PRD events above it
    plans: int  # how many of those are planning batches


class Lineage:
    """Follows the events that a workspace has applied, to give its next line a parent."""

    def __init__(self, tip: str | None) -> None:
        self.tip = tip  # the parent of the next event that is not about a PRD
        self._steps: dict[str, dict[str, _Step]] = {}  # by PRD, then by event, in the workspace's order
        self._content_ids: dict[str, str] = {}  # by PRD

    def parent_of(self, line: Event, review_id: str) -> str | None:
        """Return the parent that a workspace's line gets in the shared log.

        `review_id` is the shared id of the review that the line cites, if it is an approval.
        """
        prd_id = _prd_of(line)
        if line.action not in KINDS or prd_id not in self._steps:
            return self.tip
        steps = [step for step in self._steps[prd_id].values() if step.content_id == self._content_ids.get(prd_id, "")]
        steps = [step for step in steps if review_id in step.chain] or steps
        # A plan that the next revision does not descend from is set aside, so take the chain with the most of them.
        return max(reversed(steps), key=lambda step: step.plans).id

    def follow(self, event: Event) -> None:
        """Note that the workspace has applied a shared event."""
        self.tip = event.id
        self.recall(event)

    def recall(self, event: Event) -> None:
        """Note an event that was applied before the tip."""
        if event.action not in KINDS:
            return
        prd_id = _prd_of(event)
        steps = self._steps.setdefault(prd_id, {})
        above = steps.get(event.parent or "", _Step("", self._content_ids.get(prd_id, ""), frozenset(), 0))
        content_id = above.content_id
        if content_in(event):
            content_id = self._content_ids[prd_id] = event.id
        operations = enumerate(objects(event.payload, "operations"))
        own_ids = {event.id, *(operation_id(at, op) for at, op in operations if op.get("action") == "prd.reviewed")}
        plans = above.plans + 1 if event.action == BATCH else above.plans
        steps[event.id] = _Step(event.id, content_id, above.chain | own_ids, plans)


def _prd_of(event: Event) -> str:
    return loose(event.payload, "prd_id") or DEFAULT_PRD
