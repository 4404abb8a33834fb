"""Joining the team's shared state: finding it on a remote, and making this clone's log from it.

A clone is shared from the moment that its shared folder holds a log. So all else is prepared first.
"""

import itertools
import math
import os
import shutil
from datetime import UTC, datetime

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_scripts, installer
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.merge import shared_prefix
from anvil_merge.storage import clock_skew, purge_record, state_branch, store_lookup, unjoined_clone
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.home_route import Remotes
from anvil_merge.storage.layout import MARKER, Folder
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, CONFIG, ID_MAPPING, THIS_CLONE, Version, place
from anvil_merge.storage.store import LogStore
from anvil_merge.sync import incoming_events, local_catch_up, retired_log, settings_merge
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.pacing import PATIENCE_SECONDS
from anvil_merge.sync.remote import NoRoute, Remote, Unreachable
from anvil_merge.sync.renamed_folder import follow_renamed_folder
from anvil_merge.sync.tracked_peer import TrackedPeer
from anvil_merge.sync.workspace import anvil_config

FACTS_OF_SHARING = (
    *(Fact.REMOTE, Fact.HOME, Fact.PUBLISHED, Fact.IN_COMMON, Fact.LAST_SYNC, Fact.FETCHED),
    *(Fact.IMPORTED, Fact.ID_MAP, Fact.REFUSED_PUSH, Fact.RESTORING, Fact.OLD_HOME, Fact.PAUSED_FOR_MOVE),
)
_TIMEOUT_ON_INSTALL_SECONDS = 10.0


def refuse_if_marked(project: Folder) -> None:
    """Refuse to start again from a frozen log, when no remote has the state that went on from it."""
    if os.path.exists(marker := project.file(MARKER)):
        raise Refusal(
            f"{shown(marker)} says that the state is shared, but no remote of this clone has it. Add the one that does "
            "with `git remote add home URL`. If its branch was deleted, have a teammate run "
            "`anvil-merge sync --republish`. If the team has stopped sharing, delete that file.",
            Code.NOT_JOINED,
        )


def merged_with_published(ours: Log, theirs: Log, commit: str, name: str) -> Log:
    if not theirs.data:
        return ours
    merged = incoming_events.merge_whole(ours, theirs, commit, name)
    return merged.applied_to(ours)


def prepare_clone(branch: BranchPeer, version: Version, opening: Log | None) -> None:
    """Do all that a shared clone needs but make its log: settings, what is published, and the hooks.

    `opening` is the start of that log, or None for a project of our own that has yet to be started.
    """
    store, project = branch.store, branch.store.folder.dot_anvil
    shutil.rmtree(store.folder.path, ignore_errors=True)  # what a start that was killed left
    system.make_folder(store.folder.path)
    seeds = [CONFIG] if opening is None else seeds_for(opening)
    settings_merge.apply(store.folder, settings_merge.of_folder(project, seeds))
    if CONFIG not in seeds and os.path.isfile(project.config):
        anvil_config.offer(Workspace(project.path), store.folder)
    settings_merge.take_in(store, version, Version())
    purge_record.keep(store, version)
    with store.database.transaction():
        store.database.forget(Fact.LEFT, *FACTS_OF_SHARING)
        store.database.set(Fact.PUBLISHED, version._asdict())
        if (named := homes.named_by(store.repo, version.commit)) and named.moves < branch.remote.home.moves:
            store.database.set(Fact.RESTORING, True)  # a copy, which may be behind, is to become the state
    branch.remote.remember_in(store.database)
    branch.learn_project(version.commit)
    if CONFIG not in seeds:
        system.make_folder(store.folder.file(hook_scripts.BESIDE_ANVIL))
    if store.repo.is_partial:
        system.make_folder(store.folder.file(hook_scripts.IN_PARTIAL_CLONE))
    installer.install(store.repo)


def seeds_for(log: Log) -> list[str]:
    """Name the files that travel whole. anvil's config also holds one machine's paths and accounts."""
    return [name for name in (CONFIG, ID_MAPPING) if name != CONFIG or (log.data and not log.is_anvils)]


def join(start: str, attended: bool = False) -> SharedStore:
    """Return the shared store for a path. A clone that has none fetches the branch, joins it and installs."""
    if isinstance(found := store_lookup.find(start), SharedStore):
        return found
    repo = Repo.require(start)
    if found and (renamed := follow_renamed_folder(SharedStore(found.folder, repo.worktree))):
        return renamed
    if joined_already := store_lookup.shared_in_clone(start):
        return joined_already
    remotes = Remotes(repo)
    if not (state := find_state(remotes, attended)):
        for folder in () if _has_left(repo) else Folder.candidates(start):
            refuse_if_marked(folder)
        where = place(remotes.names[0] if remotes.names else THIS_CLONE)
        raise Refusal(f"there is no {where}. Run `anvil-merge share` to start sharing this project.")
    if _has_left(repo):
        raise Refusal(f"this clone left {BRANCH} with `share --off`. Run `anvil-merge share` to join it again.")
    return copy_published(store_for(repo, state[1]), *state, start)


def join_if_shared(repo: Repo, start: str) -> SharedStore | None:
    """Join the team's state if a remote has any. With no remote in reach, join what git has already fetched."""
    if _has_left(repo):
        return None
    if store_lookup.shared_in_clone(repo.top):
        store = join(start)
    else:
        remotes = Remotes(repo)
        try:
            state = find_state(remotes, timeout=_TIMEOUT_ON_INSTALL_SECONDS) if remotes.names else None
        except NoRoute:
            raise
        except Unreachable:
            state = _fetched_state(remotes)
        if not state:
            return None
        store = copy_published(store_for(repo, state[1]), *state, start)
    exchange_within_clone(store)
    return store


def ask_before_claim(store: LogStore, may_join: bool) -> SharedStore | None:
    """Ask the remotes for the state, and join it if there is any. Refuse if it is not known that there is none."""
    repo = Repo.require(store.folder.root)
    if _has_left(repo) or store_lookup.shared_in_clone(repo.top):  # then what is shared is another project
        return None
    remotes = Remotes(repo)
    try:
        state = find_state(remotes, timeout=_TIMEOUT_ON_INSTALL_SECONDS)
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
    shared = copy_published(store_for(repo, state[1]), *state, store.folder.root)
    exchange_within_clone(shared)
    return shared


def _has_left(repo: Repo) -> bool:
    return any(store.has_left for store in store_lookup.shared_stores(repo.top))


def find_state(remotes: Remotes, attended: bool = False, timeout: float = math.inf) -> tuple[Remote, str] | None:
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


def copy_published(store: SharedStore, remote: Remote, tip: str, start: str) -> SharedStore:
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
                system.replace(draft, merged_with_published(Log(), Log(system.contents(draft)), tip, BRANCH).data)
            prepare_clone(branch, version, Log.opening_of(draft))
            store.repo.run("update-ref", state_branch.OUR_REF, tip)
            os.replace(draft, store.folder.log)
        finally:
            system.remove(draft)
        store.refresh()
    clock_skew.observe(store, read(system.last_line(store.folder.log)).events, datetime.now(UTC))
    retired_log.give_way(store, start)
    return store


def store_for(repo: Repo, tip: str) -> SharedStore:
    """Return the store for the folder that the branch names, or for the one that has its project's log now."""
    path = homes.read(repo, tip).path
    folder = Folder(os.path.join(repo.worktree.top, path, FOLDER))
    if folder.worktree != repo.worktree or folder.prefix != path:  # a link or a submodule leads out of this clone
        raise state_branch.BadBranch(tip, f"gives the project the path {path!r}")
    if not os.path.exists(folder.log):
        tracked = installer.projects(repo, "--cached")
        folder = next((other for other in tracked if unjoined_clone.holds_project_of(repo, tip, other)), folder)
    return SharedStore(folder, repo.worktree)


def exchange_within_clone(store: SharedStore) -> None:
    TrackedPeer(store).pull()
    if anvil := local_catch_up.workspace_peer(store):
        anvil.push()
