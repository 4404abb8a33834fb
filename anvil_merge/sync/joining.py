"""Noticing a clone that has fetched the state branch but not joined. Every `status` asks, so this imports little."""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.worktree import Worktree
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH


def awaits_joining(folder: Folder) -> bool:
    """Tell whether git has fetched this project's state branch into a clone that still writes to a tracked log."""
    if folder.shared or not folder.worktree or not _may_have_fetched(folder.worktree):
        return False
    from anvil_merge.git.repo import Repo
    from anvil_merge.sync import branch, ledger

    if ledger.has_left(folder):
        return False
    repo = Repo(folder.worktree.top)
    for commit in repo.ask("for-each-ref", "--format=%(objectname)", ledger.tracking_ref("**")).split():
        with suppress(Refusal):  # a branch that cannot be joined must not stop the work
            if branch.project_path(repo, commit, branch.listing(repo, commit).other_files) == folder.prefix:
                return True
    return False


def join_hint(folder: Folder) -> list[str]:
    """Return the notice for a read in a clone that `awaits_joining`."""
    if not awaits_joining(folder):
        return []
    return [f"this may be out of date, as the team's state is on the branch {BRANCH}. Run `anvil-merge sync` to join."]


def _may_have_fetched(worktree: Worktree) -> bool:
    common = worktree.common_dir
    if os.path.isdir(os.path.join(common, "reftable")):
        return True
    if any(BRANCH in names for _, _, names in os.walk(os.path.join(common, "refs", "remotes"))):
        return True
    return f"/{BRANCH}\n".encode() in system.contents(os.path.join(common, "packed-refs"))
