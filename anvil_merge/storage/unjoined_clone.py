"""Noticing a clone that has fetched the state branch, and still writes to a tracked log."""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree import Worktree
from anvil_merge.storage import state_branch
from anvil_merge.storage.database import Fact
from anvil_merge.storage.state_branch import BRANCH
from anvil_merge.storage.store import LogStore


def awaits_joining(store: LogStore) -> bool:
    """Tell whether git has fetched this project's state branch into a clone that has neither joined it nor left."""
    folder = store.folder
    if not folder.worktree or folder.is_frozen or not _may_have_fetched(folder.worktree):
        return False
    if store.database.get(Fact.LEFT):
        return False
    repo = Repo(folder.worktree.top)
    for commit in repo.ask("for-each-ref", "--format=%(objectname)", state_branch.tracking_ref("**")).split():
        with suppress(Refusal):  # a branch that cannot be joined must not stop the work
            if state_branch.project_path(repo, state_branch.read_version(repo, commit)) == folder.prefix:
                return True
    return False


def warn(store: LogStore) -> None:
    """Tell a reader in such a clone that what they see may be old."""
    if awaits_joining(store):
        store.reporter.say(
            f"this may be out of date, as the team's state is on the branch {BRANCH}. Run `anvil-merge sync` to join."
        )


def refuse_claim(store: LogStore) -> None:
    if awaits_joining(store):
        raise Refusal(
            f"the team claims in shared state, on the branch {BRANCH}, and would not see this claim. "
            "Run `anvil-merge sync` to join, or use --here.",
            Code.NOT_JOINED,
        )


def _may_have_fetched(worktree: Worktree) -> bool:
    """Look for the branch's name among git's files, as every `status` asks and should start no process."""
    common = worktree.common_dir
    if os.path.isdir(os.path.join(common, "reftable")):
        return True
    if any(BRANCH in names for _, _, names in os.walk(os.path.join(common, "refs", "remotes"))):
        return True
    return f"/{BRANCH}\n".encode() in system.contents(os.path.join(common, "packed-refs"))
