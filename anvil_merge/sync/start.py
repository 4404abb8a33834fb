"""Starting shared state, joining it, and leaving it.

A clone is shared from the moment that its shared folder holds a log. So each function checks all that it can first,
and makes or removes that log in one step.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace
from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal
from anvil_merge.gates import publish_gate
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree import Worktree
from anvil_merge.install import ignores, installer, scripts
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import chunks
from anvil_merge.log.lines import join as joined
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, shown
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import evidence_buffer, logfile
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH, branch, ledger, live, neighbours, published, settings, watch
from anvil_merge.sync.branch import ALLOWED, CONFIG, SEEDS
from anvil_merge.sync.difference import Difference, without
from anvil_merge.sync.ledger import THIS_CLONE, Ledger, Version, place, tracking_ref
from anvil_merge.sync.loop import PATIENCE_SECONDS, Report, Sync, turn
from anvil_merge.sync.neighbours import Neighbours
from anvil_merge.sync.remote import Remote, Unreachable, default_remote
from anvil_merge.sync.workspace import exchange


def share(start: str, remote_name: str | None = None, attended: bool = False) -> tuple[Folder, Report]:
    """Share the project at a path, install, and publish. One that is shared already can move to another remote."""
    worktree = _worktree(start)
    if remote_name is not None and remote_name not in Repo(worktree.top).ask("remote").splitlines():
        raise Refusal(f"there is no remote {remote_name!r}. `git remote -v` lists them.")
    found = Folder.find(start)
    folder = (found or Folder(os.path.join(worktree.top, FOLDER))).as_shared()
    cleared: set[bytes] = set()
    with turn(folder, PATIENCE_SECONDS):
        if not os.path.exists(folder.log):
            _create(folder, Remote(worktree, remote_name or default_remote(worktree), attended), cleared)
        elif remote_name or ledger.load(folder).remote == THIS_CLONE:
            _move(folder, remote_name or default_remote(worktree))
    installer.install(Repo(worktree.top))
    sync = Sync(folder, attended)
    sync.cleared = cleared
    report = sync.run()
    _install_for_anvil(folder)
    if workspace.points_at_tracked_log(folder.root):
        report.notices.append("unset ANVIL_STATE_LAYOUT and ANVIL_ROOT, so that anvil works from its own workspace.")
    return folder, report


def _create(folder: Folder, remote: Remote, cleared: set[bytes]) -> None:
    tracked = folder.as_tracked()
    ours = _starting_log(tracked)
    tip = ""
    with suppress(Unreachable):  # the sync that follows says so, and the state goes out later
        if tip := remote.fetch():
            remote.complete(tip)
    if not ours and not tip and not workspace.find(folder.root).exists:
        raise Refusal(f"there is no project in {shown(folder.root)} to share. Run `anvil-merge init` to start one.")
    with bulk():
        theirs = published.load(remote.repo, folder, tip, Version(), ours)
        merged = live.merge(ours, theirs, shown(tracked.log)).log
        names = [name for name in _copied_whole(merged) if name not in theirs.version.other_files]
        texts = {name: system.contents(tracked.file(name)) for name in [*names, ALLOWED]}
        publish_gate.check(tracked, Difference.between(merged, theirs.log), texts, merged, cleared)
    _begin(folder, remote, theirs.version, merged)


def _starting_log(tracked: Folder) -> bytes:
    """Return a project's whole history, settled. anvil's own local-mode log comes through the bridge instead."""
    if not os.path.exists(tracked.log):
        return b""
    with bulk():
        log = neighbours.whole_log(tracked, logfile.contents(tracked))
        if log.local and dialect_for(log).anvil and workspace.find(tracked.root).exists:
            return b""
        if log.local:
            raise Refusal("a local-mode log cannot be shared. Run `anvil-merge migrate --git-events` first.")
        return joined(reconcile(log.lines, no_archives, sides_of_union_merges(log.written)).lines)


def _begin(folder: Folder, remote: Remote, version: Version, log: bytes) -> None:
    shutil.rmtree(folder.path, ignore_errors=True)  # what a start that was killed left
    os.makedirs(folder.path)
    tracked, names = folder.as_tracked(), _copied_whole(log)
    _copy_settings(tracked, folder, names)
    if CONFIG not in names and os.path.isfile(tracked.config):
        from anvil_merge.sync.workspace.anvil_config import offer

        offer(workspace.Workspace(tracked.path), folder)
    settings.take_in(remote.repo, folder, version, Version())
    ledger.save(folder, Ledger(remote.name, version))
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder.data, ledger.LEFT))
    logfile.create(folder, log)


def _copied_whole(log: bytes) -> list[str]:
    """anvil's config also holds one machine's paths and accounts, so only the keys that the bridge picks travel."""
    opening = next(chunks(log, len(log), step=1 << 14), b"")
    is_anvils = not log or Log(opening).is_anvils
    return [name for name in SEEDS if not (is_anvils and name == CONFIG)]


def _move(folder: Folder, remote_name: str) -> None:
    if (old_name := ledger.load(folder).remote) == remote_name:
        return
    repo = published.repo_of(folder)
    watch.catch_up(folder)
    live.forget(repo, folder, remote_name)
    if old_name == THIS_CLONE:  # this branch would fall behind, and `git push --all` would then fail
        repo.run("update-ref", "-d", tracking_ref(THIS_CLONE))


def join(start: str, attended: bool = False) -> Folder:
    """Return the shared folder for a path. A clone that has none fetches the branch, joins it and installs."""
    found = Folder.find(start)
    if found and found.shared:
        return found
    worktree = _worktree(start)
    remote = Remote(worktree, default_remote(worktree), attended)
    if not (tip := remote.fetch()):
        raise Refusal(f"there is no {place(remote.name)}. Run `anvil-merge share` to start sharing this project.")
    remote.complete(tip)
    folder = found.as_shared() if found else _folder_named_by(worktree, remote.repo, tip)
    if ledger.has_left(folder):
        raise Refusal(f"this clone left {BRANCH} with `share --off`. Run `anvil-merge share` to join it again.")
    _join(folder, remote, tip)
    installer.install(remote.repo)
    _install_for_anvil(folder)
    return folder


def join_if_fetched(start: str) -> tuple[Folder, list[str]] | None:
    """Join the branch if git has already fetched it. Return the shared folder, and what the user should be told."""
    worktree = _worktree(start)
    if not Repo(worktree.top).ask("for-each-ref", tracking_ref("**")):
        return None
    remote = Remote(worktree, default_remote(worktree))
    if not (tip := remote.repo.commit(tracking_ref(remote.name))):
        return None
    remote.complete(tip)
    folder = _folder_named_by(worktree, remote.repo, tip)
    if ledger.has_left(folder):
        return None
    _join(folder, remote, tip)
    others = Neighbours(folder)
    others.take_from_worktrees()
    others.give_to_anvil()
    _install_for_anvil(folder)
    return folder, others.notices


def _join(folder: Folder, remote: Remote, tip: str) -> None:
    with turn(folder, PATIENCE_SECONDS), bulk():
        if os.path.exists(folder.log):
            return
        theirs = published.load(remote.repo, folder, tip, Version(), system.contents(folder.as_tracked().log))
        _begin(folder, remote, theirs.version, live.merge(b"", theirs, BRANCH).log)


def _install_for_anvil(folder: Folder) -> None:
    """The hook that passes a fetch on to anvil is installed only where the bridge has its folder."""
    if exchange.is_anvils(folder):
        from anvil_merge.sync.workspace.id_map import DIRECTORY

        folder.private(DIRECTORY)
        installer.install(published.repo_of(folder))


class Left(NamedTuple):
    log: str  # the log that the clone goes on with
    backup: str  # a copy of the shared log


def leave(folder: Folder) -> Left:
    """Stop using the shared log. The branch stays."""
    if not folder.shared:
        raise Refusal(f"this project is not shared. Its log is {shown(folder.log)}.")
    tracked, others = folder.as_tracked(), Neighbours(folder)
    others.take_from_worktrees()
    others.give_to_anvil()
    with turn(folder, PATIENCE_SECONDS), logfile.locked(folder) as log, bulk():
        backup = evidence_buffer.back_up(folder, text := log.read())
        if exchange.is_anvils(folder):
            # anvil would refuse the devices in the shared lines. Its workspace has the events that count, and those
            # that were set aside stay in the backup.
            successor = workspace.find(folder.root).log
        else:
            _write_back(folder, Log.load(text, shown(folder.log)))
            successor = tracked.log
        system.replace(os.path.join(folder.data, ledger.LEFT), b"")
        os.unlink(folder.log)
        shutil.rmtree(folder.path, ignore_errors=True)
    repo = published.repo_of(folder)
    if os.path.isdir(scripts.home(repo)):  # the hook that passed fetches on to anvil goes
        with system.locked(scripts.home(repo)):
            installer.restore(repo)
    return Left(successor, backup)


def _write_back(folder: Folder, shared: Log) -> None:
    tracked = folder.as_tracked()
    os.makedirs(tracked.path, exist_ok=True)
    _copy_settings(folder, tracked)
    if not os.path.exists(tracked.log):
        ignores.write(tracked, Repo.find(tracked.root))
        logfile.create(tracked)
    archives = (Log.load_file(path) for path in tracked.archives())
    archived = {event.id for archive in archives for event in archive.events}
    lines = without(shared.lines, archived)
    with logfile.locked(tracked) as log:
        old = Log.load(log.read(pending=True), shown(tracked.log))
        if old.local:
            raise Refusal(f"{shown(tracked.log)} is a local-mode log, and would be overwritten. Move it away first.")
        published.check_same_project(joined(shared.lines[:100]), joined(old.lines[:100]), shown(tracked.log))
        log.replace(joined(lines), back_up=True)
        new = without(lines, {event.id for event in old.events})
        if new and log.journal and log.journal.make():
            log.journal.add(joined(new))  # they are pending until a commit holds them, so no reset loses them


def _copy_settings(source: Folder, target: Folder, names: Iterable[str] = SEEDS) -> None:
    for name in names:
        if os.path.isfile(source.file(name)) and not os.path.exists(target.file(name)):
            system.replace(target.file(name), system.contents(source.file(name)))
    settings.pool(target, system.contents(source.file(ALLOWED)))


def _folder_named_by(worktree: Worktree, repo: Repo, tip: str) -> Folder:
    path = branch.project_path(repo, tip, branch.listing(repo, tip).other_files)
    folder = Folder(os.path.join(worktree.top, path, FOLDER))
    if folder.worktree != worktree or folder.prefix != path:  # a link or a submodule leads out of this clone
        raise branch.BadBranch(tip, f"gives the project the path {path!r}")
    return folder.as_shared()


def _worktree(start: str) -> Worktree:
    repo = Repo.require(start)
    worktree = Worktree.holding(repo.top)
    assert worktree, "git found this worktree"
    return worktree
