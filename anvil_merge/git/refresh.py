"""What the hooks do after git has changed a log."""

import os
from enum import Enum, auto
from typing import NamedTuple

from anvil_merge.git.repo import Repo
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import logfile, projection, told
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection


class Outcome(Enum):
    IN_ORDER = auto()
    UNSETTLED = auto()  # a merge that no driver saw left something open, and this is no moment to change the log
    RECONCILED = auto()


class Refreshed(NamedTuple):
    outcome: Outcome
    conflicts: list[Conflict]  # those that were open, or else those that this worktree has lost and not heard of


def refresh(repo: Repo, folder: Folder, hook: str) -> Refreshed:
    """Update the projection, and reconcile if this is a moment to. Raise Busy rather than wait for anyone."""
    with logfile.locked(folder, wait=0):
        pass  # `anvil claim` holds this lock while it runs a checkout, and must not be kept waiting
    # After `checkout -f` the next git command expects a clean tree, so pending events are not put back then.
    put_back = hook != "post-checkout"
    still_open = projection.read(folder, _open_conflicts, wait=0, put_back=put_back)
    if still_open is None:
        return Refreshed(Outcome.IN_ORDER, news(folder))
    if _is_under_autostash(repo):  # git is about to merge the stashed log in, and the driver settles it then
        return Refreshed(Outcome.IN_ORDER, news(folder))
    in_mid_operation = _in_mid_operation(repo, hook)
    if hook == "post-checkout" and in_mid_operation:  # a rebase's first step; its last one reports
        return Refreshed(Outcome.IN_ORDER, [])
    if hook == "post-checkout" or in_mid_operation or not repo.ask("symbolic-ref", "--quiet", "HEAD"):
        told.note(folder, still_open)
        return Refreshed(Outcome.UNSETTLED, still_open)
    from anvil_merge.storage import settle  # only a merge that no driver saw needs it

    conflicts = settle.settle(folder, wait=0).conflicts
    told.note(folder, conflicts)
    return Refreshed(Outcome.RECONCILED, conflicts + news(folder))


def news(folder: Folder) -> list[Conflict]:
    return projection.read(folder, lambda view: view.news(folder), wait=0, put_back=False)


def _open_conflicts(view: Projection) -> list[Conflict] | None:
    """Return None if `reconcile` would change nothing. It may have work with no conflict, such as a duplicate line."""
    return None if view.is_settled() else [found for found in view.conflicts() if not found["settled"]]


def _is_under_autostash(repo: Repo) -> bool:
    signs = ["rebase-merge/autostash", "rebase-apply/autostash"]
    return bool(repo.commit("MERGE_AUTOSTASH")) or any(os.path.exists(repo.git_path(sign)) for sign in signs)


def _in_mid_operation(repo: Repo, hook: str) -> bool:
    """A changed log would block the next step of a rebase or a bisection."""
    signs = ["BISECT_LOG"]
    if hook != "post-rewrite":  # that one runs as a rebase's last step, before its folder goes
        signs += ["rebase-merge", "rebase-apply"]
    return any(os.path.exists(repo.git_path(sign)) for sign in signs)
