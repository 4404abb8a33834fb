"""Choosing a project's store. That is done once, when the project is opened."""

import os
from collections.abc import Iterator

from anvil_merge.anvil.workspace import advice_if_unshared, named_root
from anvil_merge.errors import Code, Refusal
from anvil_merge.git import in_progress
from anvil_merge.git.repo import Repo
from anvil_merge.log.paths import FOLDER, LOG
from anvil_merge.storage import log_mode, unjoined_clone
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore


class NoProject(Refusal):
    """A path is in no project. The message says why, and what to run."""

    code = Code.NO_PROJECT


def open_store(start: str) -> LogStore:
    """Return the store of the project that holds a path, or refuse with the reason why there is none."""
    store = find(start)
    if start == "." and not isinstance(store, SharedStore):
        store = _named_by_anvil_root() or store
    if store:
        return store
    if not shared_in_clone(start) and any(map(unjoined_clone.awaits_joining, Folder.candidates(start))):
        raise NoProject(unjoined_clone.HOW_TO_JOIN, Code.NOT_JOINED)
    raise NoProject(_why_there_is_none(start))


def find(start: str) -> LogStore | None:
    """Return the store of the nearest project at or above a path, if there is one."""
    for candidate in Folder.candidates(start):
        folder = candidate.live()
        if not folder and candidate.worktree and os.path.isdir(candidate.path):  # git may be replacing its log
            in_progress.wait_until_written(candidate.worktree, candidate.log)
            folder = candidate.live()
        if folder and folder.worktree and folder.path == candidate.shared_location:
            return SharedStore(folder, folder.worktree)
        if folder:
            return in_worktree(folder)
    return None


def in_worktree(folder: Folder, local: bool | None = None) -> LogStore:
    """Return the store of an `.anvil` folder, which need not exist, whether or not its project is shared.

    git carries neither a local-mode log, nor one outside a repository, nor one that is a link to another file.
    """
    worktree = folder.worktree
    if not worktree or os.path.realpath(folder.log) != os.path.join(worktree.top, folder.path_in_git, LOG):
        return LogStore(folder)
    if local is None:
        local = os.path.exists(folder.log) and log_mode.is_local(folder)
    return LogStore(folder) if local else TrackedStore(folder, worktree)


def shared_stores(start: str) -> Iterator[SharedStore]:
    """Yield a shared store, which need not exist, for each project that a clone has data of."""
    for project in Folder.with_data_in_clone(start):
        if project.worktree:
            yield SharedStore(project, project.worktree)


def shared_in_clone(start: str) -> SharedStore | None:
    """Return the clone's shared store. Its project may lie below the top, where a hook runs."""
    return next((store for store in shared_stores(start) if store.exists), None)


def _named_by_anvil_root() -> LogStore | None:
    if not (root := named_root()):
        return None
    if not os.path.isdir(root):
        raise Refusal(f"ANVIL_ROOT names {root}, which is not a folder. Correct it, or unset it.")
    store = find(root)
    return store if store and store.folder.root == root else None


def _why_there_is_none(start: str) -> str:
    if why := advice_if_unshared(start):
        return why
    if os.path.isdir(start) and (repo := Repo.find(start)) and (why := repo.why_absent(start)):
        return why
    absence = f"there is no {FOLDER}/{LOG} in {os.path.abspath(start)} or above it."
    if any(store.journal and store.journal.size() for store in map(in_worktree, Folder.candidates(start))):
        return f"{absence} If it was deleted before its first commit, `anvil-merge repair` brings it back."
    if shared := shared_in_clone(start):
        renamed = "" if os.path.isdir(shared.folder.root) else " If that was renamed, run `anvil-merge share` in it."
        return f"{absence} This clone's shared project is in {shared.folder.root}.{renamed}"
    if os.path.isdir(start) and (repo := Repo.find(start)) and repo.ask("remote"):
        return f"{absence} Run `anvil-merge install` to join the team's project, or `anvil-merge share` to start one."
    return f"{absence} Run `anvil-merge init` to start one."
