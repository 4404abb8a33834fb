"""Removing a clone's own copies of the secrets that were purged, and naming those that are not ours to remove.

Once the log is rewritten, nothing else says what the secrets were. So they wait in the clone's database until all is
clean, and a sync that finds them there finishes the work.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import INSTALLATION
from anvil_merge.log.paths import shown
from anvil_merge.storage import evidence_buffer, known_prds, projection, scrub_originals, state_branch
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.elsewhere import line_cache
from anvil_merge.storage.layout import BOARD
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.sync import request_queue
from anvil_merge.sync.purge import copies
from anvil_merge.sync.purge.copies import Spellings
from anvil_merge.sync.workspace.peer import WorkspaceSync


class Pending(NamedTuple):
    secrets: list[str]
    old_commits: list[str]  # of the history that was replaced


def pending(store: SharedStore) -> Pending:
    return Pending(*store.database.get(Fact.PURGING) or ([], []))


def schedule(store: SharedStore, secrets: Iterable[str], replaced: str = "") -> None:
    """Note what to clean: some secrets, and the history of what this clone last took in and of a `replaced` commit."""
    earlier = pending(store)
    commits = filter(None, {*earlier.old_commits, store.head, replaced})
    store.database.set(Fact.PURGING, Pending(sorted({*earlier.secrets, *secrets}), sorted(commits)))


def finish(store: SharedStore, tracking_ref: str) -> list[str]:
    """Clean the clone, and name each copy that is left. `tracking_ref` is git's own ref for the branch."""
    secrets, old_commits = pending(store)
    spellings, left = Spellings(secrets), []
    if spellings:
        with store.locked():
            left += _clean_files(store, spellings)
        left += copies.in_worktrees(store.repo, spellings)
    left += _clean_git(store, spellings, tracking_ref, old_commits)
    store.database.forget(Fact.PURGING)
    if spellings:  # whatever a later release or another program keeps here
        left += map(shown, copies.files_under(store.folder.data, spellings))
    return list(dict.fromkeys(left))


def _clean_files(store: SharedStore, spellings: Spellings) -> list[str]:
    folder, workspace = store.folder, workspaces.find(store.folder.root)
    line_cache.forget(folder)
    system.remove(os.path.join(folder.data, BOARD))  # unsearched, as a page escapes and shortens its text
    for worktree in store.worktree.all():
        projection.remove(folder.in_worktree(worktree))  # that of a tracked log which `share` froze
    with folder.locks.hold(Lock.PROJECTION):
        if any(map(spellings.are_in_file, projection.databases(folder))):
            projection.remove(folder)
    scrub_originals.forget_originals(folder, spellings.are_in)  # first, or the workspace would get them back
    ours = [os.path.join(store.worktree.common_dir, INSTALLATION, known_prds.NAME)]
    if store.is_anvils and workspace.exists:
        WorkspaceSync(store, workspace).push(anew=any(map(spellings.are_in_file, (workspace.log, workspace.database))))
        scrub_originals.forget_originals(folder, spellings.are_in)
        ours += [path for path in copies.files_under(workspace.path, spellings) if path != workspace.log]
    ours += evidence_buffer.paths(folder, "", ".bak")
    ours += [path for path in copies.files_under(folder.data, spellings) if path.endswith(".tmp")]
    for path in filter(spellings.are_in_file, ours):
        if b"\0" not in (text := system.contents(path)):
            system.replace(path, spellings.taken_out_of(text))
    for path in copies.files_under(folder.file(request_queue.FOLDER), spellings):
        with open(path, "r+b") as file:  # a command that waits keeps its file locked, and reads on from an offset
            text = spellings.blanked_in(file.read())
            file.seek(0)
            file.write(text)
    return copies.files_under(workspace.path, spellings)


def _clean_git(store: SharedStore, spellings: Spellings, tracking_ref: str, old_commits: list[str]) -> list[str]:
    """Delete the blobs of the old history. `git gc --prune=now` would take the user's unreachable commits too."""
    repo, refs = store.repo, [ref for ref in (state_branch.OUR_REF, tracking_ref) if store.repo.commit(ref)]
    old_commits = [*old_commits, *map(repo.commit, refs)]
    for ref in refs if store.head else ():
        old_commits += repo.ask("rev-list", "--walk-reflogs", ref).split()
        if not repo.is_ancestor(store.head, ref):
            repo.run("update-ref", ref, store.head)
        repo.attempt("reflog", "expire", "--expire=all", ref)
    holders, reachable = copies.blobs_with(repo, spellings), copies.reachable(repo)
    old = copies.objects_of(repo, *old_commits) if old_commits else {}
    doomed = {blob for blob, path in old.items() if path} | {blob for blob in holders if _is_log(repo, blob)}
    doomed -= reachable.keys()
    if _delete_loose(repo, doomed):
        repo.run("repack", "-A", "-d", "-l", "-q")  # which turns the unreachable objects of every pack into files
        _delete_loose(repo, doomed)
    stray = sorted(_present(repo, holders - reachable.keys()))
    left = copies.in_commits(repo, holders & reachable.keys(), reachable, spellings)
    return left + [f"the unreachable git object {blob}" for blob in stray]


def _is_log(repo: Repo, blob: str) -> bool:
    return re.match(rb'\{.*"action"', repo.blob(blob, 1 << 16) or b"") is not None


def _delete_loose(repo: Repo, blobs: set[str]) -> set[str]:
    """Delete the objects that are files of their own, and return those that git still has."""
    objects = repo.git_path("objects")
    for blob in blobs:
        system.remove(os.path.join(objects, blob[:2], blob[2:]))
    return _present(repo, blobs)


def _present(repo: Repo, blobs: set[str]) -> set[str]:
    listing = repo.run("cat-file", "--batch-all-objects", "--batch-check=%(objectname)") if blobs else b""
    return blobs & set(listing.decode().split())
