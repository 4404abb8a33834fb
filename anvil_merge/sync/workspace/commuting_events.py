"""Which events anvil may apply in either order.

A workspace has applied its own claim on T002 when an earlier claim on T001 arrives. Appending that one gives the same
state as the shared order does. An earlier PRD revision would not, and then the workspace is rewritten.
"""

from anvil_merge.log.event import Event
from anvil_merge.merge.independence import touched_by
from anvil_merge.state.actions import ACTIONS
from anvil_merge.state.fields import claim_named, loose, task_named
from anvil_merge.state.model import State

_WITHIN_A_BUNDLE = {
    *("bundle.claim_renewed", "bundle.agent_observed", "bundle.review_recorded", "bundle.checkpoint_recorded"),
}


class AffectedTasks:
    """The tasks and claims that some events can change or depend on."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._tasks: set[str] = set()
        self._everything = False

    def add(self, event: Event) -> None:
        tasks = self._of(event)
        if tasks is None:
            self._everything = True
        else:
            self._tasks |= tasks

    def meets(self, event: Event) -> bool:
        tasks = self._of(event)
        if tasks is None:
            return self._everything or bool(self._tasks)
        return bool(tasks) and (self._everything or not tasks.isdisjoint(self._tasks))

    def supports(self, event: Event) -> bool:
        """Tell whether a later event may rest on these. A replan meets a submission, but does not rest on it."""
        if self._of(event) is not None or self._everything:
            return self.meets(event)
        return not self._tasks.isdisjoint(self._members(event))

    def _members(self, event: Event) -> set[str]:
        bundle = self._state.bundles[loose(event.payload, "bundle_id")]
        return set(bundle.task_ids) if bundle else set()

    def _of(self, event: Event) -> set[str] | None:
        """Return None for an event that may reach any task, as one that we do not know may."""
        action = ACTIONS.get(event.action)
        if (action and not action.effect) or event.action.startswith("sync."):
            return set()
        if touched_by([event]) is not None and event.action not in ("task.created", "feature.created"):
            claim = self._state.claims[claim_named(event)]
            return {task_named(event), claim_named(event), claim.task_id if claim else ""} - {""} or None
        if event.action in _WITHIN_A_BUNDLE:
            return self._members(event) or None
        return None
