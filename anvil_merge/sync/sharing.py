"""`share` and `share --off`: starting shared state in a clone, and leaving it.

A clone is shared from the moment that its shared folder holds a log. So each function checks and prepares all that it
can first, and makes or removes that log last, in one step.
"""

import os
import shutil
from collections.abc import Callable, Collection
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Code, Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_scripts, installer
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join as joined
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.secrets import log_purge
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import gitignore, store_lookup
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.home_route import Remotes
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import PURGES, Version
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.sync import moving_home, retired_log, settings_merge
from anvil_merge.sync.branch_peer import BranchPeer, check_same_project
from anvil_merge.sync.joining import (
    FACTS_OF_SHARING,
    copy_published,
    exchange_within_clone,
    find_state,
    merged_with_published,
    prepare_clone,
    refuse_if_marked,
    seeds_for,
    store_for,
)
from anvil_merge.sync.loop import Sync
from anvil_merge.sync.pacing import PATIENCE_SECONDS
from anvil_merge.sync.purge import local_cleanup
from anvil_merge.sync.remote import NoRoute, Rejected, Remote, Unreachable
from anvil_merge.sync.renamed_folder import declare_renamed_folder, follow_renamed_folder
from anvil_merge.sync.tracked_peer import with_archives
from anvil_merge.sync.workspace import ownership


def share(
    start: str, remote_name: str | None, hidden: bool | None, attended: bool, start_project: Callable[[LogStore], None]
) -> Sync:
    """Share the project at a path, install, and publish. One that is shared already can move to another home.

    If neither this clone nor the remote has a project, `start_project` writes its first event.
    """
    repo = Repo.require(start)
    remotes = Remotes(repo)
    if remote_name is not None and remote_name not in remotes.names:
        raise Refusal(f"there is no remote {remote_name!r}. `git remote -v` lists them.")
    store = SharedStore(Folder.find(start) or Folder(os.path.join(repo.top, FOLDER)), repo.worktree)
    store = follow_renamed_folder(store) or declare_renamed_folder(repo, start) or store
    gate, was_installed = PublishGate(store.folder.dot_anvil), os.path.isdir(hook_scripts.home(repo))
    with store.syncing(PATIENCE_SECONDS):
        if is_new := not store.exists:
            store = _create(store, remotes, remote_name, hidden, attended, gate)
        else:
            installer.install(repo)
    if not system.size_of(store.folder.log) and not workspaces.find(store.folder.root).exists:
        start_project(store)
    sync = Sync(store, attended)
    sync.branch.gate.cleared, sync.branch.declares_path = gate.cleared, True
    sync.pull_from_this_clone()
    as_created = store.stamp()
    try:
        with store.syncing(PATIENCE_SECONDS):
            sync.sent += moving_home.move(sync.branch, remote_name, hidden)
        sync.run()
        if isinstance(sync.problem, Rejected) and is_new and not store.head and store.stamp() == as_created:
            _undo(store, was_installed)
            raise sync.problem
    except Rejected as refusal:
        raise Rejected(f"{str(refusal).rstrip('.')}. Nothing was changed.") from None
    retired_log.retire(store)
    if workspaces.points_at_tracked_log(store.folder.root):
        store.reporter.say("unset ANVIL_STATE_LAYOUT and ANVIL_ROOT, so that anvil works from its own workspace.")
    return sync


def _create(
    store: SharedStore, remotes: Remotes, name: str | None, hidden: bool | None, attended: bool, gate: PublishGate
) -> SharedStore:
    """Make the shared log from this clone's project and from the team's, where there is either."""
    project, workspace = store.folder.dot_anvil, workspaces.find(store.folder.root)
    ours, tip = _starting_log(store_lookup.in_worktree(project)), ""
    remote = Remote(remotes, remotes.named(name or remotes.default(), Home()), attended)
    is_marked = os.path.exists(project.file(MARKER)) and not store.has_left
    try:
        if state := _state_on(remote) if name else find_state(remotes, attended):
            remote, tip = state
        elif name and not store.has_left:
            _refuse_second_home(remotes, attended)
    except NoRoute:
        raise
    except Unreachable:  # the sync that follows says so, and the state goes out later
        if is_marked or (not ours.data and not workspace.exists):  # the team has a project, or may have one
            raise
    if is_marked and not tip:
        refuse_if_marked(project)
    if tip and not workspace.exists and (not ours.data or retired_log.is_blank(ours)):
        named = store_for(store.repo, tip)
        return copy_published(store if named.folder.path == store.folder.path else named, remote, tip, project.root)
    if not tip:
        remote.redirect(remote.route._replace(home=remote.home._replace(hidden=bool(hidden))))
    if not tip and not ours.data and not store.has_left:
        ownership.check(workspace, remotes)
    branch = BranchPeer(store, remote)
    version = branch.read_version(tip, Version())
    with bulk():
        theirs = branch.read_log(version, Version())
        ours = Log() if tip and retired_log.is_blank(ours) else ours
        branch.check_project(ours, theirs)
        purged: Collection[str] = ()
        if PURGES in version.other_files:  # which this clone may have missed, as after `share --off`
            compared = log_purge.compare(ours, theirs, policy_of(project))
            ours, purged = compared.rewritten(), compared.secrets
        log = merged_with_published(ours, theirs, tip, shown(project.log))
        seeds = [name for name in seeds_for(log) if name not in version.other_files]
        gate.check(log, theirs, settings_merge.of_folder(project, seeds))
    prepare_clone(branch, version, log if log.data or workspace.exists else None)
    if purged:
        local_cleanup.schedule(store, purged)
    store.create(log.data)
    if purged:  # before the next pull, which then cleans the backups too
        retired_log.move_untracked_away(store)
    return store


def _state_on(remote: Remote) -> tuple[Remote, str] | None:
    """Fetch from a remote that a person has named. A copy there, whose home is out of reach, becomes the state."""
    route = remote.route
    try:
        return (remote, tip) if (tip := remote.fetch()) else None
    except NoRoute:
        remote.redirect(route)
        tip, named = remote.look()
        if not tip or not named or named.is_signpost:
            raise
        remote.redirect(route._replace(home=route.home._replace(moves=named.moves + 1)))
        return remote, tip


def _refuse_second_home(remotes: Remotes, attended: bool) -> None:
    """Refuse if one of the remotes that answer has the team's state."""
    try:
        state = find_state(remotes, attended)
    except NoRoute:
        raise
    except Unreachable:
        return
    if state:
        raise Refusal(
            f"the team's state is on {state[0].name}. Run `anvil-merge sync` to join it. This command then moves it.",
            Code.NOT_JOINED,
        )


def _undo(store: SharedStore, was_installed: bool) -> None:
    """Take back a start that the host refused."""
    with store.syncing(PATIENCE_SECONDS), store.locked():
        store.back_up()
        _remove(store)
    (installer.restore_if_installed if was_installed else installer.uninstall)(store.repo)


def _remove(store: SharedStore) -> None:
    os.unlink(store.folder.log)
    store.database.forget(*FACTS_OF_SHARING)
    shutil.rmtree(store.folder.path, ignore_errors=True)


def _starting_log(tracked: LogStore) -> Log:
    """Return a project's whole history, settled. anvil's own local-mode log comes through the bridge instead."""
    if not tracked.exists:
        return Log()
    with bulk():
        log = with_archives(tracked, tracked.read())
        if log.local and log.is_anvils and workspaces.find(tracked.folder.root).exists:
            return Log()
        if log.local:
            raise Refusal("a local-mode log cannot be shared. Run `anvil-merge migrate --git-events` first.")
        return Log(joined(reconcile(log.lines, no_archives, sides_of_union_merges(log.written)).lines))


class Left(NamedTuple):
    log: str  # the log that the clone goes on with
    backup: str  # a copy of the shared log


def leave(store: LogStore) -> Left:
    """Stop using the shared log. The branch stays."""
    if not isinstance(store, SharedStore):
        raise Refusal(f"this project is not shared. Its log is {shown(store.folder.log)}.")
    exchange_within_clone(store)
    with store.syncing(PATIENCE_SECONDS), store.locked(), bulk():
        store.in_common()
        backup = store.back_up()
        # anvil would refuse the devices in the shared lines. Its workspace has the events that count, and those that
        # were set aside stay in the backup.
        successor = workspaces.find(store.folder.root).log if store.is_anvils else _write_back(store)
        store.database.set(Fact.LEFT, True)
        _remove(store)
    retired_log.thaw(store)
    installer.restore_if_installed(store.repo)  # the hook that took in fetches goes
    return Left(successor, backup)


def _write_back(store: SharedStore) -> str:
    """Write the shared log into this worktree's `.anvil`, and return that log's path."""
    shared, project = store.load_file(), store.folder.dot_anvil
    tracked = store_lookup.in_worktree(project)
    system.make_folder(project.path)
    settings_merge.apply(project, settings_merge.of_folder(store.folder))
    if not tracked.exists:
        gitignore.write(project, Repo.find(project.root))
        tracked.create()
    archived = {event.id for path in project.archives() for event in Log.load_file(path).events}
    lines = without(shared.lines, archived)
    with tracked.locked():
        old = Log.load(tracked.read().data, shown(project.log))
        if old.local:
            raise Refusal(f"{shown(project.log)} is a local-mode log, and would be overwritten. Move it away first.")
        check_same_project(shared, old, shown(project.log))
        tracked.back_up()
        tracked.replace(old, joined(lines))
        new = without(lines, {event.id for event in old.events})
        if new and isinstance(tracked, TrackedStore) and tracked.make_journal():
            tracked.journal.add(new)  # they are pending until a commit holds them, so no reset loses them
    return project.log
