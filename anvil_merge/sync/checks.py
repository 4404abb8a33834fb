"""What `doctor` checks of shared state and of anvil's workspace. The network is not used."""

import os
from collections.abc import Iterator

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.git.repo import Repo
from anvil_merge.install.doctor import check
from anvil_merge.log.event import SYSTEM_ACTOR
from anvil_merge.log.log import Log
from anvil_merge.results import Check
from anvil_merge.storage import stores, unjoined_clone
from anvil_merge.storage.database import Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, THIS_CLONE, tracking_ref

_WORKSPACE = "anvil's workspace"
_TRACKED_LOG_LIMITS = (
    "anvil works worse with a tracked log: every worktree is offered the same task, `claim --worktree` strands its "
    "claim, a second claim can fail, and its edit hook breaks the log. `anvil-merge share` ends all that."
)


def examine(repo: Repo, start: str) -> Iterator[Check]:
    has_left = any(store.has_left for store in stores.shared_stores(repo.top))  # and so meant nothing to travel
    if shared := stores.shared_in_clone(repo.top):
        yield from _shared_state(shared)
    elif not has_left and _awaits_joining(repo):
        fault = f"the team shares its state on {BRANCH}, and this clone does not"
        yield check("shared state", False, fault, "anvil-merge sync")
    yield from _workspace(start, has_left)


def advice(start: str) -> list[str]:
    """Return what is worth knowing, and is no fault."""
    store = stores.find(start)
    is_tracked_by_anvil = store and not isinstance(store, SharedStore) and Log.opening_of(store.folder.log).is_anvils
    return [_TRACKED_LOG_LIMITS] if is_tracked_by_anvil else []


def _awaits_joining(repo: Repo) -> bool:
    store = stores.find(repo.top)
    return unjoined_clone.awaits_joining(store) if store else bool(repo.ask("for-each-ref", tracking_ref("**")))


def _shared_state(store: SharedStore) -> Iterator[Check]:
    remote, remotes = store.remote, store.repo.ask("remote").splitlines()
    fault = ""
    if remote == THIS_CLONE and remotes:
        fault = "the state is shared by this clone alone, which has a remote"
    elif remote != THIS_CLONE and remote not in remotes:
        fault = f"the state is published on the remote {remote!r}, which this clone does not have"
    yield check("shared state", not fault, fault, "anvil-merge share --remote NAME")
    refused = store.database.get(Fact.REFUSED_PUSH)
    yield check("last push", not refused, refused or "", "get the host to allow this push, then: anvil-merge sync")
    missing = [event for event in store.missing_published() if event.actor != SYSTEM_ACTOR]
    yield check("shared log", not missing, f"it lacks {len(missing):,} of the published events", "anvil-merge sync")


def _workspace(start: str, has_left: bool) -> Iterator[Check]:
    store, workspace, named = stores.find(start), workspaces.find(start), workspaces.named_root()
    if named and not os.path.isdir(named):
        yield check(_WORKSPACE, False, f"ANVIL_ROOT names {named}, which is not a folder", "unset ANVIL_ROOT")
    elif store is None and workspace.exists and not has_left:
        fault = f"anvil keeps this project in {workspace.path}, which does not travel"
        yield check(_WORKSPACE, False, fault, "anvil-merge share")
    elif isinstance(store, SharedStore) and store.is_anvils:
        if workspaces.points_at_tracked_log(start):
            fault = "anvil is still pointed at the tracked log"
            yield check(_WORKSPACE, False, fault, "unset ANVIL_STATE_LAYOUT ANVIL_ROOT")
        else:
            yield check(_WORKSPACE, workspace.exists, f"{workspace.path} has not been made", "anvil-merge sync")
