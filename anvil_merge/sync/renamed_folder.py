"""Moving a clone's shared log after the project's folder was renamed."""

import os

from anvil_merge.git.repo import Repo
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER
from anvil_merge.storage import store_lookup, unjoined_clone
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.sync.pacing import PATIENCE_SECONDS


def follow_renamed_folder(store: SharedStore) -> SharedStore | None:
    """Give a store the clone's shared log, if its tracked log shows that the project's folder was renamed."""
    old, project = store_lookup.shared_in_clone(store.repo.top), store.folder.dot_anvil
    if store.exists or not old or os.path.exists(old.folder.dot_anvil.log):
        return None
    if not unjoined_clone.is_same_project(Log.opening_of(old.folder.log), project):
        return None
    TrackedStore(project, store.worktree).refresh()  # so that the file has what is pending in the data that goes
    return _move_data(old, store)


def declare_renamed_folder(repo: Repo, start: str) -> SharedStore | None:
    """Take the subfolder that `share` is run in for the shared project's, if that has no log and its own is gone."""
    old, folder = store_lookup.shared_in_clone(repo.top), Folder(os.path.join(start, FOLDER))
    if not old or os.path.isdir(old.folder.root) or Folder.find(start) or not folder.prefix:
        return None
    return _move_data(old, SharedStore(folder, repo.worktree))


def _move_data(old: SharedStore, new: SharedStore) -> SharedStore:
    with old.syncing(PATIENCE_SECONDS), old.locked():
        if os.path.isdir(new.folder.data):
            os.rename(new.folder.data, os.path.join(old.folder.data, f"replaced-{os.urandom(4).hex()}"))
        os.rename(old.folder.data, new.folder.data)
    return SharedStore(new.folder, new.worktree)
