"""What `doctor` checks of shared state and of anvil's workspace. It fetches the state, and takes nothing in."""

import os
from collections.abc import Iterator

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Busy, ReadOnly, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install.doctor import check
from anvil_merge.log.event import SYSTEM_ACTOR
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Check
from anvil_merge.storage import claim_pause, store_lookup, unjoined_clone
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, THIS_CLONE, BadBranch
from anvil_merge.sync import retired_log
from anvil_merge.sync.branch_peer import BranchPeer, OtherProject, Rewound
from anvil_merge.sync.remote import NoRoute, Remote, Unreachable

_TIMEOUT_SECONDS = 10.0
_WORKSPACE = "anvil's workspace"
_TRACKED_LOG_LIMITS = (
    "anvil works worse with a tracked log: every worktree is offered the same task, `claim --worktree` strands its "
    "claim, a second claim can fail, and its edit hook breaks the log. `anvil-merge share` ends all that."
)


def examine(repo: Repo, start: str, notes: list[str]) -> Iterator[Check]:
    """Yield each check, and add to `notes` what could not be checked."""
    has_left = any(store.has_left for store in store_lookup.shared_stores(repo.top))  # and so meant nothing to travel
    if shared := store_lookup.shared_in_clone(repo.top):
        yield from _shared_state(shared, notes)
    if not has_left and any(map(unjoined_clone.awaits_joining, Folder.candidates(start))):
        fault = f"the team shares its state on {BRANCH}, and this clone does not"
        yield check("shared state", False, fault, "anvil-merge sync")
    yield from _workspace(start, has_left)


def advice(start: str) -> list[str]:
    """Return what is worth knowing, and is no fault."""
    store = store_lookup.find(start)
    is_tracked_by_anvil = store and not isinstance(store, SharedStore) and Log.opening_of(store.folder.log).is_anvils
    if isinstance(store, SharedStore) and retired_log.lacks_marker(store):
        return [f"a shallow clone can still claim from the old log. Run `anvil-merge share`, and commit {MARKER}."]
    return [_TRACKED_LOG_LIMITS] if is_tracked_by_anvil else []


def _shared_state(store: SharedStore, notes: list[str]) -> Iterator[Check]:
    remote = Remote.of(store)
    remote.timeout = min(remote.timeout, _TIMEOUT_SECONDS)
    fault, fix = _fault_of_branch(BranchPeer(store, remote), notes)
    if remote.name == THIS_CLONE and remote.remotes.names:
        fault, fix = "the state is shared by this clone alone, which has a remote", "anvil-merge share"
    yield check("shared state", not fault, fault, fix)
    if claim_pause.is_on(store.database):
        fault = f"{claim_pause.WHY}. First have every other clone run `anvil-merge sync --republish`"
        yield check("claims", False, fault, "anvil-merge sync --resume")
    for folder in retired_log.untracked(store):
        yield check("old log", False, f"`git add -A` would commit {shown(folder.log)}", "anvil-merge share")
    refused = store.database.get(Fact.REFUSED_PUSH)
    yield check("last push", not refused, refused or "", "get the host to allow this push, then: anvil-merge sync")
    missing = [event for event in store.missing_published() if event.actor != SYSTEM_ACTOR]
    yield check("shared log", not missing, f"it lacks {len(missing):,} of the published events", "anvil-merge sync")


def _fault_of_branch(branch: BranchPeer, notes: list[str]) -> tuple[str, str]:
    """Return what would stop a sync, and the command for it. A remote that is silent just now is no fault."""
    try:
        with branch.store.syncing(wait=0):
            branch.examine(branch.remote.fetch())
    except NoRoute:
        if home := branch.remote.home.repository:
            return f"its home is {home}, and no remote of this clone leads there", "git remote add home URL"
        return "this clone has lost track of its home", "anvil-merge share --remote NAME"
    except Unreachable as silence:
        notes.append(f"could not reach the remote, so {BRANCH} was not checked: {silence}")
    except (Busy, ReadOnly):
        pass
    except OtherProject as problem:
        return problem.choice, problem.fix
    except Refusal as problem:
        fix = "anvil-merge sync --republish" if isinstance(problem, Rewound | BadBranch) else "anvil-merge sync"
        return str(problem).partition(". ")[0], fix
    return "", ""


def _workspace(start: str, has_left: bool) -> Iterator[Check]:
    store, workspace, named = store_lookup.find(start), workspaces.find(start), workspaces.named_root()
    if named and not os.path.isdir(named):
        yield check(_WORKSPACE, False, f"ANVIL_ROOT names {named}, which is not a folder", "unset ANVIL_ROOT")
    elif store is None and workspace.exists and not has_left:
        fault = f"anvil keeps this project in {workspace.path}, which does not travel"
        if workspace.owner:
            fault = f"{workspace.path} holds the project of {workspace.owner}, which this clone has not joined"
        yield check(_WORKSPACE, False, fault, "anvil-merge share")
    elif isinstance(store, SharedStore) and store.is_anvils:
        if workspaces.points_at_tracked_log(start):
            fault = "anvil is still pointed at the tracked log"
            yield check(_WORKSPACE, False, fault, "unset ANVIL_STATE_LAYOUT ANVIL_ROOT")
        else:
            yield check(_WORKSPACE, workspace.exists, f"{workspace.path} has not been made", "anvil-merge sync")
