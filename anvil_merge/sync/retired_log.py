"""What becomes of the log in a worktree once its project is shared.

A tracked one is frozen, with a marker beside it. An untracked one goes to a backup, as `git add -A` would publish it.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.git.repo import Repo
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.secrets import log_purge
from anvil_merge.storage import evidence_buffer, projection, purge_record, store_lookup
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import THIS_CLONE
from anvil_merge.storage.tracked_store import TrackedStore

_MARKER_TEXT = b"""\
This project's state has moved out of this folder, and events.jsonl here is no longer kept up.
Run `anvil-merge install` to join it.
"""


def is_blank(log: Log) -> bool:
    """Tell whether a log holds only what `init` wrote."""
    return log.data.count(b"\n") == 1 and bool(log.project_id)


def retire(store: SharedStore) -> None:
    """Mark this worktree's log if it is tracked, and move away every untracked one whose events are all shared."""
    if lacks_marker(store):
        marker = store.folder.dot_anvil.file(MARKER)
        system.replace(marker, _MARKER_TEXT)
        command = shlex.join(["git", "add", "-f", shown(marker)])
        store.reporter.say(f"run `{command}` and commit it, so that no clone claims from the old log.")
    move_untracked_away(store)


def move_untracked_away(store: SharedStore) -> None:
    for folder in untracked(store):
        _move_away(store, folder)


def lacks_marker(store: SharedStore) -> bool:
    """Tell whether other clones get a frozen log from this worktree's commit, and no marker with it."""
    project = store.folder.dot_anvil
    is_tracked = store.remote != THIS_CLONE and os.path.exists(project.log) and _is_committed(project, project.log)
    return is_tracked and not _is_committed(project, project.file(MARKER))


def give_way(store: SharedStore, start: str) -> None:
    """Move away the empty project that a mistaken `init` made at or above a path."""
    for folder in {folder.path: folder for folder in [*Folder.candidates(start), store.folder.dot_anvil]}.values():
        if is_blank(Log.opening_of(folder.log)) and not _is_committed(folder, folder.log):
            _move_away(store, folder)


def thaw(store: SharedStore) -> None:
    """Take the marker away, unless the team has it too."""
    project = store.folder.dot_anvil
    if not _is_committed(project, project.file(MARKER)):
        system.remove(project.file(MARKER))


def untracked(store: SharedStore) -> Iterator[Folder]:
    """Yield each worktree's `.anvil` whose log git would take and has not, unless anvil is pointed at it."""
    for folder in map(store.folder.in_worktree, store.worktree.all()):
        is_loose = os.path.exists(folder.log) and isinstance(store_lookup.in_worktree(folder), TrackedStore)
        if is_loose and not _is_committed(folder, folder.log) and not workspaces.points_at_tracked_log(folder.root):
            yield folder


def _is_committed(folder: Folder, path: str) -> bool:
    repo = Repo(folder.worktree.top, inherit=False) if folder.worktree else None
    return bool(repo and repo.ask("rev-parse", "--quiet", "--verify", f"HEAD:{repo.relative(path)}"))


def _move_away(store: SharedStore, folder: Folder) -> None:
    tracked = store_lookup.in_worktree(folder)
    with tracked.locked():
        log, shared = tracked.read(), store.read()
        if purge_record.followed(store):
            log = log_purge.in_present_form(log, shared, policy_of(store.folder))
        if not is_blank(log) and not all(map(shared.accounts_for, log.events)):
            return
        paths = [*folder.logs(), *filter(os.path.exists, (folder.config, folder.id_mapping, folder.allowed))]
        backups = [evidence_buffer.back_up(store.folder, system.contents(path)) for path in paths]
        Repo(folder.root, inherit=False).attempt("update-index", "--force-remove", "--", *map(os.path.realpath, paths))
        if tracked.journal:
            system.remove(tracked.journal.path)
        for path in paths:
            os.unlink(path)
        projection.remove(folder)
    if set(rest := os.listdir(folder.path)) <= {".gitattributes", ".gitignore"} and not any(
        _is_committed(folder, folder.file(name)) for name in rest
    ):
        for name in rest:
            os.unlink(folder.file(name))
        with suppress(OSError):
            os.rmdir(folder.path)
    store.reporter.say(
        f"{shown(folder.log)} was never committed, and is not used now. It is kept as {shown(backups[0])}."
    )
