"""Noticing a clone that still writes to a tracked log, though the team has moved to shared state."""

import os
import time

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import project_home as homes
from anvil_merge.storage import state_branch
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.state_branch import BRANCH, OUR_REF, THIS_CLONE
from anvil_merge.storage.store import LogStore

HOW_TO_JOIN = f"the team shares this project's state on {BRANCH}. Run `anvil-merge install` to join."

_SECONDS_BETWEEN_ASKS = 3600
_OPENING_BYTES = 1 << 16
_STATE_REFS = (
    OUR_REF,
    *(state_branch.tracking_ref(name, hidden) for name in ("**", THIS_CLONE) for hidden in (False, True)),
)


def awaits_joining(folder: Folder) -> bool:
    """Tell whether a project is known to be shared, in a clone that has neither joined it nor left."""
    is_marked = os.path.exists(folder.file(MARKER))
    if folder.is_frozen or not (is_marked or (folder.worktree and _may_have_fetched(folder.worktree))):
        return False
    if not folder.worktree:
        return True
    if os.path.exists(folder.data) and CloneDatabase(folder).get(Fact.LEFT):
        return False
    repo = Repo(folder.worktree.top)
    for commit in () if is_marked else repo.ask("for-each-ref", "--format=%(objectname)", *_STATE_REFS).split():
        named = homes.named_by(repo, commit)  # a branch that cannot be joined must not stop the work
        if named and (named.path == folder.prefix or holds_project_of(repo, commit, folder)):
            return True
    return is_marked


def holds_project_of(repo: Repo, commit: str, folder: Folder) -> bool:
    """Tell whether a commit of the state holds a folder's project, wherever that folder now is."""
    return is_same_project(Log(repo.blob(f"{commit}:{state_branch.segment_name(0)}", _OPENING_BYTES) or b""), folder)


def is_same_project(shared: Log, folder: Folder) -> bool:
    """Tell whether a folder's log, or an archive of it, started with the event that a shared log starts with."""
    first = next(shared.lines_with(b"project.created"), None)
    return bool(first) and any(not Log.opening_of(path).missing([first]) for path in folder.logs() if first)


def should_ask_remote(store: LogStore) -> bool:
    """Tell whether a clone's own fetches would never bring the state, and no remote has answered it for an hour.

    That is so in a shallow, single-branch or bare clone.
    """
    if not (worktree := store.folder.worktree):
        return False
    settings = system.contents(os.path.join(worktree.common_dir, "config"))
    if b"[remote " not in settings or b"refs/heads/*" in settings:
        return False
    return bool(time.time() - (store.database.get(Fact.ASKED_REMOTE) or 0) >= _SECONDS_BETWEEN_ASKS)


def note_unshared(store: LogStore) -> None:
    store.database.set(Fact.ASKED_REMOTE, time.time())


def warn(store: LogStore) -> None:
    """Tell a reader in such a clone that what they see may be old."""
    if awaits_joining(store.folder):
        store.reporter.say(
            f"this may be out of date, as the team's state is on the branch {BRANCH}. Run `anvil-merge sync` to join."
        )


def refuse_claim(store: LogStore) -> None:
    folder = store.folder
    if not folder.worktree and (link := _link_to_missing_git_folder(folder)):
        raise Refusal(
            f"{shown(link)} names a git folder that is out of reach, and with it the claims of the clone and the team. "
            "Mount that folder, or run `git worktree repair` in the main clone if that was moved, or use --here.",
            Code.NOT_JOINED,
        )
    if awaits_joining(folder):
        raise Refusal(
            f"the team claims in shared state, on the branch {BRANCH}, and would not see this claim. "
            "Run `anvil-merge sync` to join, or use --here.",
            Code.NOT_JOINED,
        )


def _link_to_missing_git_folder(folder: Folder) -> str:
    """Return the `.git` file at or above a folder that is in no worktree, or ""."""
    *_, top = Folder.candidates(folder.root)
    return link if os.path.isfile(link := os.path.join(top.root, ".git")) else ""


def _may_have_fetched(worktree: Worktree) -> bool:
    """Look for the branch's name among git's files, as every `status` asks and should start no process."""
    common = worktree.common_dir
    if os.path.isdir(os.path.join(common, "reftable")):
        return True
    if any(os.path.exists(os.path.join(common, ref)) for ref in _STATE_REFS):
        return True
    if any(BRANCH in name for _, _, names in os.walk(os.path.join(common, "refs", "remotes")) for name in names):
        return True
    packed = system.contents(os.path.join(common, "packed-refs"))
    return f"/{BRANCH}".encode() in packed or b" refs/anvil/" in packed
