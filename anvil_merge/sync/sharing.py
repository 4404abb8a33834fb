"""Starting shared state, joining it, and leaving it.

A clone is shared from the moment that its shared folder holds a log. So each function checks and prepares all that it
can first, and makes or removes that log last, in one step.
"""

import itertools
import math
import os
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Code, Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_scripts, installer
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join as joined
from anvil_merge.log.lines import read
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.secrets import history_rewrite
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import clock_lead, gitignore, purge_record, state_branch, stores, unjoined_clone
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.database import Fact
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.project_home import Home, Remotes
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, CONFIG, ID_MAPPING, PURGES, THIS_CLONE, Version, place
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.sync import auto_import, merging, moving_home, retired_log, settings_merge
from anvil_merge.sync.branch_peer import BranchPeer, check_same_project
from anvil_merge.sync.loop import PATIENCE_SECONDS, Sync
from anvil_merge.sync.remote import NoRoute, Rejected, Remote, Unreachable
from anvil_merge.sync.tracked_peer import TrackedPeer, with_archives
from anvil_merge.sync.workspace import anvil_config, ownership

_FACTS_OF_SHARING = (
    *(Fact.REMOTE, Fact.HOME, Fact.PUBLISHED, Fact.IN_COMMON, Fact.LAST_SYNC, Fact.FETCHED),
    *(Fact.IMPORTED, Fact.ID_MAP, Fact.REFUSED_PUSH, Fact.RESTORING),
)
_TIMEOUT_ON_INSTALL_SECONDS = 10.0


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
    store = _follow_renamed_folder(store) or _declare_renamed_folder(repo, start) or store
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
    ours, tip = _starting_log(stores.in_worktree(project)), ""
    remote = Remote(remotes, remotes.named(name or remotes.default(), Home()), attended)
    try:
        if state := _state_on(remote) if name else _find_state(remotes, attended):
            remote, tip = state
        elif not name and not store.has_left:
            _refuse_if_marked(project)
    except NoRoute:
        raise
    except Unreachable:  # the sync that follows says so, and the state goes out later
        if not ours.data and not workspace.exists:  # the team may have a project
            raise
    if tip and not workspace.exists and (not ours.data or retired_log.is_blank(ours)):
        named = _store_for(store.repo, tip)
        return _join(store if named.folder.path == store.folder.path else named, remote, tip, project.root)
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
        if PURGES in version.other_files:
            ours = history_rewrite.in_present_form(ours, theirs, policy_of(project))
        log = _merged(ours, theirs, tip, shown(project.log))
        seeds = [name for name in _seeds_for(log) if name not in version.other_files]
        gate.check(log, theirs, settings_merge.of_folder(project, seeds))
    _prepare(branch, version, log if log.data or workspace.exists else None)
    store.create(log.data)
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


def _refuse_if_marked(project: Folder) -> None:
    """Refuse to start again from a frozen log, when no remote has the state that went on from it."""
    if os.path.exists(marker := project.file(MARKER)):
        raise Refusal(
            f"{shown(marker)} says that the state is shared, but no remote of this clone has it. Add the one that does "
            "with `git remote add home URL`. If the team has stopped sharing, delete that file.",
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
    store.database.forget(*_FACTS_OF_SHARING)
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


def _merged(ours: Log, theirs: Log, commit: str, name: str) -> Log:
    if not theirs.data:
        return ours
    merged = merging.merge_whole(ours, theirs, commit, name)
    return merged.applied_to(ours)


def _prepare(branch: BranchPeer, version: Version, opening: Log | None) -> None:
    """Do all that a shared clone needs but make its log: settings, what is published, and the hooks.

    `opening` is the start of that log, or None for a project of our own that has yet to be started.
    """
    store, project = branch.store, branch.store.folder.dot_anvil
    shutil.rmtree(store.folder.path, ignore_errors=True)  # what a start that was killed left
    system.make_folder(store.folder.path)
    seeds = [CONFIG] if opening is None else _seeds_for(opening)
    settings_merge.apply(store.folder, settings_merge.of_folder(project, seeds))
    if CONFIG not in seeds and os.path.isfile(project.config):
        anvil_config.offer(Workspace(project.path), store.folder)
    settings_merge.take_in(store, version, Version())
    purge_record.keep(store, version)
    with store.database.transaction():
        store.database.forget(Fact.LEFT, *_FACTS_OF_SHARING)
        store.database.set(Fact.PUBLISHED, version._asdict())
    branch.remote.remember_in(store.database)
    branch.learn_project(version.commit)
    if CONFIG not in seeds:
        system.make_folder(store.folder.file(hook_scripts.BESIDE_ANVIL))
    if store.repo.is_partial:
        system.make_folder(store.folder.file(hook_scripts.IN_PARTIAL_CLONE))
    installer.install(store.repo)


def _seeds_for(log: Log) -> list[str]:
    """Name the files that travel whole. anvil's config also holds one machine's paths and accounts."""
    return [name for name in (CONFIG, ID_MAPPING) if name != CONFIG or (log.data and not log.is_anvils)]


def accept(sync: Sync) -> None:
    """Take the branch as it is, before a sync is run."""
    sync.pull_from_this_clone()
    with sync.store.syncing(PATIENCE_SECONDS):
        pulled = sync.branch.accept()
    sync.received += len(pulled.events)
    sync.conflicts += pulled.conflicts


def join(start: str, attended: bool = False) -> SharedStore:
    """Return the shared store for a path. A clone that has none fetches the branch, joins it and installs."""
    if isinstance(found := stores.find(start), SharedStore):
        return found
    repo = Repo.require(start)
    if found and (renamed := _follow_renamed_folder(SharedStore(found.folder, repo.worktree))):
        return renamed
    if joined_already := stores.shared_in_clone(start):
        return joined_already
    remotes = Remotes(repo)
    if not (state := _find_state(remotes, attended)):
        for folder in () if _has_left(repo) else Folder.candidates(start):
            _refuse_if_marked(folder)
        where = place(remotes.names[0] if remotes.names else THIS_CLONE)
        raise Refusal(f"there is no {where}. Run `anvil-merge share` to start sharing this project.")
    if _has_left(repo):
        raise Refusal(f"this clone left {BRANCH} with `share --off`. Run `anvil-merge share` to join it again.")
    return _join(_store_for(repo, state[1]), *state, start)


def join_if_shared(repo: Repo, start: str) -> SharedStore | None:
    """Join the team's state if a remote has any. With no remote in reach, join what git has already fetched."""
    if _has_left(repo):
        return None
    if stores.shared_in_clone(repo.top):
        store = join(start)
    else:
        remotes = Remotes(repo)
        try:
            state = _find_state(remotes, timeout=_TIMEOUT_ON_INSTALL_SECONDS) if remotes.names else None
        except NoRoute:
            raise
        except Unreachable:
            state = _fetched_state(remotes)
        if not state:
            return None
        store = _join(_store_for(repo, state[1]), *state, start)
    _exchange_within_clone(store)
    return store


def ask_before_claim(store: LogStore, may_join: bool) -> SharedStore | None:
    """Ask the remotes for the state, and join it if there is any. Refuse if it is not known that there is none."""
    repo = Repo.require(store.folder.root)
    if _has_left(repo) or stores.shared_in_clone(repo.top):  # then what is shared is another project
        return None
    remotes = Remotes(repo)
    try:
        state = _find_state(remotes, timeout=_TIMEOUT_ON_INSTALL_SECONDS)
    except NoRoute:
        raise
    except Unreachable as silence:
        unjoined_clone.refuse_claim(store)
        raise Unreachable(
            "nothing was claimed. This clone fetches only some branches, so it must ask whether the team claims in "
            f"shared state, but {str(silence).rstrip('.')}. Try again later, or use --offline.",
            silence.is_final,
        ) from None
    if not state:
        unjoined_clone.note_unshared(store)
        return None
    if not may_join:
        raise Refusal(unjoined_clone.HOW_TO_JOIN, Code.NOT_JOINED)
    shared = _join(_store_for(repo, state[1]), *state, store.folder.root)
    _exchange_within_clone(shared)
    return shared


def _has_left(repo: Repo) -> bool:
    return any(store.has_left for store in stores.shared_stores(repo.top))


def _find_state(remotes: Remotes, attended: bool = False, timeout: float = math.inf) -> tuple[Remote, str] | None:
    """Ask each remote for the state, and return its home and its tip. Refuse if the likeliest one is silent."""
    problem = None
    seen = homes.named_by(remotes.repo, state_branch.OUR_REF)  # by a clone whose data was deleted
    for name in sorted(remotes.names, key=lambda name: not seen or name != remotes.to(seen).name) or [THIS_CLONE]:
        if name not in (THIS_CLONE, *remotes.names[:1]) and not seen and _has_other_code(remotes.repo, name):
            continue
        remote = Remote(remotes, remotes.named(name, Home()), attended)
        remote.timeout = min(remote.timeout, timeout)
        try:
            if tip := remote.fetch():
                return remote, tip
        except NoRoute:
            raise
        except Unreachable as silence:
            problem = problem or (silence if name == remotes.names[0] or remote.name != name else None)
    if problem:
        raise problem
    return None


def _has_other_code(repo: Repo, name: str) -> bool:
    """Tell whether a remote is another project's, as for a subtree: none of its branches has a history with ours."""
    listing = repo.ask("for-each-ref", "--format=%(objectname) %(refname)", f"refs/remotes/{name}/").splitlines()
    tips = [tip for tip, ref in map(str.split, listing) if BRANCH not in ref and not ref.endswith("/HEAD")]
    return bool(tips) and not repo.ask("merge-base", "HEAD", *tips)


def _fetched_state(remotes: Remotes) -> tuple[Remote, str] | None:
    """Return the home and the tip of the state as the user's own fetch left it."""
    repo = remotes.repo
    for name, hidden in itertools.product(remotes.names, (True, False)):
        if named := homes.named_by(repo, repo.commit(state_branch.tracking_ref(name, hidden))):
            home = named._replace(is_signpost=False)
            remote = Remote(remotes, remotes.to(home, name) if home.repository else remotes.named(name, home))
            if not remote.route.url:
                raise NoRoute(home)
            tip = repo.commit(remote.route.tracking_ref)
            if remote.is_fetched_by_user and (there := homes.named_by(repo, tip)) and not there.is_signpost:
                return remote, tip
    return None


def _join(store: SharedStore, remote: Remote, tip: str, start: str) -> SharedStore:
    """Copy the published log, a segment at a time, so that a long one needs little memory."""
    branch = BranchPeer(store, remote)
    with store.syncing(PATIENCE_SECONDS), bulk():
        if store.exists:
            return store
        version = branch.read_version(tip, Version())
        draft = os.path.join(store.folder.make_data(), "joining.tmp")
        try:
            with system.replacing(draft) as file:
                file.writelines(branch.checked_segments(version, Version()))
            if not retired_log.is_blank(ours := Log.opening_of(store.folder.dot_anvil.log)):
                branch.check_project(ours, Log.opening_of(draft))
            if shared_prefix.check(system.mapped(draft), version.size).size != version.size:  # it was edited by hand
                system.replace(draft, _merged(Log(), Log(system.contents(draft)), tip, BRANCH).data)
            _prepare(branch, version, Log.opening_of(draft))
            store.repo.run("update-ref", state_branch.OUR_REF, tip)
            os.replace(draft, store.folder.log)
        finally:
            system.remove(draft)
        store.refresh()
    clock_lead.observe(store, read(system.last_line(store.folder.log)).events, datetime.now(UTC))
    retired_log.give_way(store, start)
    return store


def _store_for(repo: Repo, tip: str) -> SharedStore:
    """Return the store for the folder that the branch names, or for the one that has its project's log now."""
    path = homes.read(repo, tip).path
    folder = Folder(os.path.join(repo.worktree.top, path, FOLDER))
    if folder.worktree != repo.worktree or folder.prefix != path:  # a link or a submodule leads out of this clone
        raise state_branch.BadBranch(tip, f"gives the project the path {path!r}")
    if not os.path.exists(folder.log):
        tracked = installer.projects(repo, "--cached")
        folder = next((other for other in tracked if unjoined_clone.holds_project_of(repo, tip, other)), folder)
    return SharedStore(folder, repo.worktree)


def _follow_renamed_folder(store: SharedStore) -> SharedStore | None:
    """Give a store the clone's shared log, if its tracked log shows that the project's folder was renamed."""
    old, project = stores.shared_in_clone(store.repo.top), store.folder.dot_anvil
    if store.exists or not old or os.path.exists(old.folder.dot_anvil.log):
        return None
    if not unjoined_clone.is_same_project(Log.opening_of(old.folder.log), project):
        return None
    TrackedStore(project, store.worktree).refresh()  # so that the file has what is pending in the data that goes
    return _move_data(old, store)


def _declare_renamed_folder(repo: Repo, start: str) -> SharedStore | None:
    """Take the subfolder that `share` is run in for the shared project's, if that has no log and its own is gone."""
    old, folder = stores.shared_in_clone(repo.top), Folder(os.path.join(start, FOLDER))
    if not old or os.path.isdir(old.folder.root) or Folder.find(start) or not folder.prefix:
        return None
    return _move_data(old, SharedStore(folder, repo.worktree))


def _move_data(old: SharedStore, new: SharedStore) -> SharedStore:
    with old.syncing(PATIENCE_SECONDS), old.locked():
        if os.path.isdir(new.folder.data):
            os.rename(new.folder.data, os.path.join(old.folder.data, f"replaced-{os.urandom(4).hex()}"))
        os.rename(old.folder.data, new.folder.data)
    return SharedStore(new.folder, new.worktree)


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
        _remove(store)
    retired_log.thaw(store)
    installer.restore_if_installed(store.repo)  # the hook that took in fetches goes
    return Left(successor, backup)


def _write_back(store: SharedStore) -> str:
    """Write the shared log into this worktree's `.anvil`, and return that log's path."""
    shared, project = store.load_file(), store.folder.dot_anvil
    tracked = stores.in_worktree(project)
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
