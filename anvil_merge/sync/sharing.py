"""Starting shared state, joining it, and leaving it.

A clone is shared from the moment that its shared folder holds a log. So each function checks and prepares all that it
can first, and makes or removes that log last, in one step.
"""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.git.repo import Repo
from anvil_merge.install import installer, scripts
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join as joined
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import ignores, state_branch, stores
from anvil_merge.storage.database import Fact
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, CONFIG, SEEDS, THIS_CLONE, Version, place, tracking_ref
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.sync import auto_import, merging, settings
from anvil_merge.sync.branch_peer import BranchPeer, check_same_project
from anvil_merge.sync.loop import PATIENCE_SECONDS, Sync
from anvil_merge.sync.remote import Remote, Unreachable, default_remote
from anvil_merge.sync.tracked_peer import TrackedPeer, with_archives
from anvil_merge.sync.workspace import anvil_config

_FACTS_OF_SHARING = (Fact.PUBLISHED, Fact.IN_COMMON, Fact.LAST_SYNC, Fact.FETCHED, Fact.IMPORTED, Fact.ID_MAP)


def share(start: str, remote_name: str | None = None, attended: bool = False) -> Sync:
    """Share the project at a path, install, and publish. One that is shared already can move to another remote."""
    repo = Repo.require(start)
    if remote_name is not None and remote_name not in repo.ask("remote").splitlines():
        raise Refusal(f"there is no remote {remote_name!r}. `git remote -v` lists them.")
    store = SharedStore(Folder.find(start) or Folder(os.path.join(repo.top, FOLDER)), repo.worktree)
    gate = PublishGate(store.folder.dot_anvil)
    with store.syncing(PATIENCE_SECONDS):
        if not store.exists:
            _create(BranchPeer(store, Remote(repo, remote_name or default_remote(repo), attended)), gate)
        else:
            if remote_name or store.remote == THIS_CLONE:
                _move(store, Remote(repo, remote_name or default_remote(repo)))
            installer.install(repo)
    sync = Sync(store, attended)
    sync.branch.gate.cleared = gate.cleared
    sync.run()
    if workspaces.points_at_tracked_log(store.folder.root):
        store.reporter.say("unset ANVIL_STATE_LAYOUT and ANVIL_ROOT, so that anvil works from its own workspace.")
    return sync


def _create(branch: BranchPeer, gate: PublishGate) -> None:
    store, project = branch.store, branch.store.folder.dot_anvil
    ours, tip = _starting_log(stores.in_worktree(project)), ""
    with suppress(Unreachable):  # the sync that follows says so, and the state goes out later
        tip = branch.remote.fetch()
    if not ours.data and not tip and not workspaces.find(project.root).exists:
        raise Refusal(f"there is no project in {shown(project.root)} to share. Run `anvil-merge init` to start one.")
    version = branch.read_version(tip, Version())
    with bulk():
        theirs = Log(b"".join(branch.checked_segments(version, Version())))
        check_same_project(ours, theirs, BRANCH)
        log = _merged(ours, theirs, tip, shown(project.log))
        seeds = [name for name in _seeds_for(log) if name not in version.other_files]
        gate.check(log, theirs, settings.of_folder(project, seeds))
    _prepare(branch, version, log)
    store.create(log.data)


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


def _merged(ours: Log, theirs: Log, commit: str, name: str) -> Log:
    if not theirs.data:
        return ours
    merged = merging.merge_whole(ours, theirs, commit, name)
    return Log(ours.data[: merged.keep] + merged.end)


def _prepare(branch: BranchPeer, version: Version, opening: Log) -> None:
    """Do all that a shared clone needs but make its log: settings, what is published, and the hooks."""
    store, project = branch.store, branch.store.folder.dot_anvil
    shutil.rmtree(store.folder.path, ignore_errors=True)  # what a start that was killed left
    system.make_folder(store.folder.path)
    seeds = _seeds_for(opening)
    settings.apply(store.folder, settings.of_folder(project, seeds))
    if CONFIG not in seeds and os.path.isfile(project.config):
        anvil_config.offer(Workspace(project.path), store.folder)
    settings.apply(store.folder, settings.incoming(store, version, Version()))
    with store.database.transaction():
        store.database.forget(Fact.LEFT, *_FACTS_OF_SHARING)
        store.database.set(Fact.REMOTE, branch.remote.name)
        store.database.set(Fact.PUBLISHED, version._asdict())
    if CONFIG not in seeds:
        system.make_folder(store.folder.file(scripts.BESIDE_ANVIL))
    if store.repo.is_partial:
        system.make_folder(store.folder.file(scripts.IN_PARTIAL_CLONE))
    installer.install(store.repo)


def _seeds_for(log: Log) -> list[str]:
    """Name the files that travel whole. anvil's config also holds one machine's paths and accounts."""
    return [name for name in SEEDS if name != CONFIG or (log.data and not log.is_anvils)]


def _move(store: SharedStore, remote: Remote) -> None:
    if (old_name := store.remote) == remote.name:
        return
    auto_import.catch_up(store)
    BranchPeer(store, remote).forget()
    store.database.set(Fact.REMOTE, remote.name)
    if old_name == THIS_CLONE:  # this branch would fall behind, and `git push --all` would then fail
        store.repo.run("update-ref", "-d", tracking_ref(THIS_CLONE))


def join(start: str, attended: bool = False) -> SharedStore:
    """Return the shared store for a path. A clone that has none fetches the branch, joins it and installs."""
    if isinstance(found := stores.find(start), SharedStore):
        return found
    repo = Repo.require(start)
    remote = Remote(repo, default_remote(repo), attended)
    if not (tip := remote.fetch()):
        raise Refusal(f"there is no {place(remote.name)}. Run `anvil-merge share` to start sharing this project.")
    store = SharedStore(found.folder, repo.worktree) if found else _store_named_by(repo, tip)
    if store.has_left:
        raise Refusal(f"this clone left {BRANCH} with `share --off`. Run `anvil-merge share` to join it again.")
    _join(BranchPeer(store, remote), tip)
    return store


def join_if_fetched(repo: Repo) -> SharedStore | None:
    """Join the branch if git has already fetched it, and return the shared store."""
    if not repo.ask("for-each-ref", tracking_ref("**")):
        return None
    remote = Remote(repo, default_remote(repo))
    if not (tip := repo.commit(tracking_ref(remote.name))):
        return None
    remote.fetch_files(tip)
    store = _store_named_by(repo, tip)
    if store.has_left:
        return None
    _join(BranchPeer(store, remote), tip)
    _exchange_within_clone(store)
    return store


def _join(branch: BranchPeer, tip: str) -> None:
    """Copy the published log, a segment at a time, so that a long one needs little memory."""
    store = branch.store
    with store.syncing(PATIENCE_SECONDS), bulk():
        if store.exists:
            return
        version = branch.read_version(tip, Version())
        draft = os.path.join(store.folder.make_data(), "joining.tmp")
        try:
            with system.replacing(draft) as file:
                file.writelines(branch.checked_segments(version, Version()))
            check_same_project(Log.opening_of(store.folder.dot_anvil.log), Log.opening_of(draft), BRANCH)
            if (
                shared_prefix.check(system.mapped(draft), version.size).size != version.size
            ):  # someone edited the branch
                system.replace(draft, _merged(Log(), Log(system.contents(draft)), tip, BRANCH).data)
            _prepare(branch, version, Log.opening_of(draft))
            store.repo.run("update-ref", state_branch.OUR_REF, tip)
            os.replace(draft, store.folder.log)
        finally:
            system.remove(draft)
        store.refresh()


def _store_named_by(repo: Repo, tip: str) -> SharedStore:
    path = state_branch.project_path(repo, state_branch.read_version(repo, tip))
    folder = Folder(os.path.join(repo.worktree.top, path, FOLDER))
    if folder.worktree != repo.worktree or folder.prefix != path:  # a link or a submodule leads out of this clone
        raise state_branch.BadBranch(tip, f"gives the project the path {path!r}")
    return SharedStore(folder, repo.worktree)


def _exchange_within_clone(store: SharedStore) -> None:
    TrackedPeer(store).pull()
    if anvil := auto_import.workspace_peer(store):
        anvil.push()


class Left(NamedTuple):
    log: str  # the log that the clone goes on with
    backup: str  # a copy of the shared log


def leave(store: LogStore) -> Left:
    """Stop using the shared log. The branch stays."""
    if not isinstance(store, SharedStore):
        raise Refusal(f"this project is not shared. Its log is {shown(store.folder.log)}.")
    _exchange_within_clone(store)
    with store.syncing(PATIENCE_SECONDS), store.locked(), bulk():
        store.in_common()
        backup = store.back_up()
        # anvil would refuse the devices in the shared lines. Its workspace has the events that count, and those that
        # were set aside stay in the backup.
        successor = workspaces.find(store.folder.root).log if store.is_anvils else _write_back(store)
        store.database.set(Fact.LEFT, True)
        os.unlink(store.folder.log)
        store.database.forget(Fact.REMOTE, *_FACTS_OF_SHARING)
        shutil.rmtree(store.folder.path, ignore_errors=True)
    installer.restore_if_installed(store.repo)  # the hook that took in fetches goes
    return Left(successor, backup)


def _write_back(store: SharedStore) -> str:
    """Write the shared log into this worktree's `.anvil`, and return that log's path."""
    shared, project = store.load_file(), store.folder.dot_anvil
    tracked = stores.in_worktree(project)
    system.make_folder(project.path)
    settings.apply(project, settings.of_folder(store.folder))
    if not tracked.exists:
        ignores.write(project, Repo.find(project.root))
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
