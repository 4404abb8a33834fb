"""What the hooks do after git has changed a log."""

from enum import Enum, auto
from typing import NamedTuple

from anvil_merge.git import in_progress
from anvil_merge.git.repo import Repo
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore


class LogCondition(Enum):
    IN_ORDER = auto()
    UNSETTLED = auto()  # a merge that no driver saw left something open, and this is no moment to change the log
    RECONCILED = auto()
    REPAIR_DUE = auto()  # a plan of anvil's took something away. Putting it back here would leave the tree changed.


class Refreshed(NamedTuple):
    outcome: LogCondition
    conflicts: list[Conflict]  # those that were open, or else those that this worktree has lost and not heard of


def refresh(store: TrackedStore, hook: str) -> Refreshed:
    """Update the projection, and reconcile if this is a moment to. Raise Busy rather than wait for anyone."""
    with store.locked(wait=0):
        pass  # `anvil claim` holds this lock while it runs a checkout, and must not be kept waiting
    # After `checkout -f` the next git command expects a clean tree, so pending events are not put back then.
    still_open = store.query(_open_conflicts, wait=0, refresh=hook != "post-checkout")
    if still_open is None or in_progress.has_autostash(
        store.worktree
    ):  # the driver settles a stashed log as it comes back
        is_due = hook != "post-checkout" and store.query(_is_repair_due, wait=0, refresh=False)
        return Refreshed(LogCondition.REPAIR_DUE if is_due else LogCondition.IN_ORDER, news(store))
    # A changed log would block the next step. post-rewrite runs as a rebase's last one, before its folder goes.
    is_rebasing = hook != "post-rewrite" and in_progress.is_rebasing(store.worktree)
    in_mid_operation = is_rebasing or in_progress.is_bisecting(store.worktree)
    if hook == "post-checkout" and in_mid_operation:  # a rebase's first step; its last one reports
        return Refreshed(LogCondition.IN_ORDER, [])
    if hook == "post-checkout" or in_mid_operation or not Repo(store.worktree.top).ask("symbolic-ref", "-q", "HEAD"):
        store.reporter.mark_shown(still_open)
        return Refreshed(LogCondition.UNSETTLED, still_open)
    from anvil_merge.storage import reconcile_log  # only a merge that no driver saw needs it

    return Refreshed(LogCondition.RECONCILED, reconcile_log.settle(store, wait=0).conflicts + news(store))


def news(store: LogStore) -> list[Conflict]:
    return store.query(store.new_losses, wait=0, refresh=False)


def _open_conflicts(view: Projection) -> list[Conflict] | None:
    """Return None if the log is settled. `reconcile` may have work with no conflict, such as a duplicate line."""
    return None if view.is_settled() else [found for found in view.conflicts() if not found["settled"]]


def _is_repair_due(view: Projection) -> bool:
    if not view.state.dialect.uses_carriers:
        return False
    from anvil_merge.storage import anvil_plan_repairs

    return bool(anvil_plan_repairs.due(view))
