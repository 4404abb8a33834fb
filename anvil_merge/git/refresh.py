"""What the hooks do after git has changed a log."""

import os
from typing import NamedTuple

from anvil_merge.git.repo import Repo
from anvil_merge.state.conflicts import Conflict
from anvil_merge.store import config, logfile, projection, settle, unmigrated
from anvil_merge.store.layout import Folder
from anvil_merge.store.projection import Projection


class Refreshed(NamedTuple):
    reconciled: bool = False
    unsettled: bool = False
    conflicts: list[Conflict] = []  # noqa: RUF012
    survivor: str = ""


def refresh(repo: Repo, folder: Folder, hook: str) -> Refreshed:
    """Update the projection, and reconcile if this is a moment to. Raise Busy rather than wait for anyone."""
    if config.is_local(folder):
        return Refreshed()
    with logfile.locked(folder, wait=0):
        pass  # `anvil claim` holds this lock while it runs a checkout, and must not be kept waiting
    # After `checkout -f` the next git command expects a clean tree, so pending events are not put back then.
    result = projection.read(folder, _unsettled, wait=0, put_back=hook != "post-checkout")
    result = result._replace(survivor=unmigrated.survivor(folder))
    if not result.unsettled or hook == "post-checkout":
        return Refreshed() if result.unsettled and _in_mid_operation(repo, hook) else result
    if _in_mid_operation(repo, hook) or not repo.ask("symbolic-ref", "--quiet", "HEAD"):
        return result
    conflicts = settle.settle(folder, wait=0).conflicts
    projection.read(folder, _unsettled, wait=0)
    return result._replace(reconciled=True, unsettled=False, conflicts=conflicts)


def _unsettled(view: Projection) -> Refreshed:
    if view.is_settled():
        return Refreshed()
    return Refreshed(unsettled=True, conflicts=[found for found in view.conflicts() if not found["settled"]])


def _in_mid_operation(repo: Repo, hook: str) -> bool:
    """A changed log would block a rebase's next step, or the stash that git is about to apply again."""
    signs = ["BISECT_LOG", "rebase-merge/autostash", "rebase-apply/autostash"]
    if hook != "post-rewrite":  # that one runs as a rebase's last step, before its folder goes
        signs += ["rebase-merge", "rebase-apply"]
    return bool(repo.commit("MERGE_AUTOSTASH")) or any(os.path.exists(repo.git_path(sign)) for sign in signs)
