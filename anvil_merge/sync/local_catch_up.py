"""Keeping up between syncs: every command takes in what the user's own fetch brought, and what anvil wrote.

There is nearly always nothing to do. So a few file stamps decide, and only then are the peers imported.
"""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Busy, Refusal
from anvil_merge.storage import home_route
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import MissingFile, tracking_ref
from anvil_merge.sync.peer import Peer

_ANVIL_WAIT_SECONDS = 2.0  # for a running anvil command to end. The next sync brings what is then left out.


def catch_up(store: SharedStore, may_fetch: bool = False) -> None:
    """Take in what `git fetch` or `git pull` brought, and what anvil wrote. A failure becomes a notice.

    In a partial clone the user's fetch leaves out the files. Only `may_fetch` lets this use the network for them.
    """
    if not system.is_writable(store.folder.log):
        return
    store.refresh()
    with store.reporter.reporting_errors():
        _from_anvil(store)
    with store.reporter.reporting_errors(), suppress(Busy):  # a sync is under way, which fetches for itself
        _from_fetched_branch(store, may_fetch)


def pass_on(store: SharedStore) -> None:
    """Give anvil's workspace what was just written to the shared log. A failure becomes a notice."""
    if anvil := workspace_peer(store, _ANVIL_WAIT_SECONDS):
        with store.reporter.reporting_errors():
            anvil.push()


def workspace_peer(store: SharedStore, wait: float = system.LOCK_WAIT_SECONDS) -> Peer | None:
    """Return anvil's workspace as a peer, if anvil drives this project. It need not exist yet."""
    workspace = workspaces.find(store.folder.root)
    if not (store.is_anvils if system.size_of(store.folder.log) else workspace.exists):
        return None
    from anvil_merge.sync.workspace.peer import WorkspaceSync

    return WorkspaceSync(store, workspace, wait)


def _from_anvil(store: SharedStore) -> None:
    workspace = workspaces.find(store.folder.root)
    seen = [system.stamp([workspace.log]), ""]
    if workspace.exists and seen != store.database.get(Fact.IMPORTED, workspace.path):
        if anvil := workspace_peer(store):
            anvil.pull()
        store.database.set(Fact.IMPORTED, seen, workspace.path)


def _from_fetched_branch(store: SharedStore, may_fetch: bool) -> None:
    if not (remote_name := store.remote):
        return
    home = homes.remembered(store.database)
    ref = tracking_ref(remote_name, bool(home and home.hidden))
    # A ref is in a file of its own, in packed-refs, or in a reftable. The config changes if the remote is renamed.
    places = (ref, "packed-refs", "reftable/tables.list", "config")
    ref_files = [os.path.join(store.worktree.common_dir, place) for place in places]
    old_stamp, old_commit = store.database.get(Fact.FETCHED) or (system.RACY, "")
    if system.stamp(ref_files) == old_stamp:
        return
    stamp = system.stamp(ref_files, before=system.file_clock(store.folder.path))
    if (route := home_route.route_of(store.database, home_route.Remotes(store.repo))).url:
        home_route.remember(store.database, route)
    commit = store.repo.commit(route.tracking_ref) if route.url else ""
    if commit not in ("", old_commit, store.head):
        _take_in(store, commit, may_fetch)
        pass_on(store)
    store.database.set(Fact.FETCHED, [stamp, commit])


def _take_in(store: SharedStore, commit: str, may_fetch: bool) -> None:
    """Merge a fetched commit. A fault in it is reported once, as trying again at every read would slow them all.

    A purge is reported at every read, as the clone is out of date until it syncs.
    """
    from anvil_merge.sync.branch_peer import BranchPeer, PurgeAhead, PurgeUndone, Rewound
    from anvil_merge.sync.remote import Remote

    branch = BranchPeer(store, Remote.of(store))
    if not branch.remote.is_fetched_by_user:  # the commit came from a fork or a mirror
        return
    if store.head and store.repo.is_ancestor(commit, store.head):
        return
    with store.syncing(wait=0):
        if may_fetch:
            branch.remote.fetch_files(commit)
        try:
            branch.take_in(commit, follows_purges=False)
        except (
            Rewound,
            PurgeUndone,
        ):  # it may be just older than the last sync, and if it is a rewind the next sync says so
            return
        except (MissingFile, Busy, PurgeAhead):
            raise
        except Refusal as problem:
            store.reporter.say(str(problem))
