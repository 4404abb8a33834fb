"""What git's hooks, `install` and `doctor` ask of shared state. Each returns words for the user, and prints nothing."""

import os
from collections.abc import Iterator
from urllib.parse import unquote

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree import Worktree
from anvil_merge.log.paths import FOLDER
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH, joining, ledger, watch
from anvil_merge.sync.ledger import THIS_CLONE, place, tracking_ref

_PATIENCE_ON_PUSH_SECONDS = 5.0  # the user is waiting for their own push
_TIMEOUT_ON_PUSH_SECONDS = 10.0


def shared_folder(start: str) -> Folder | None:
    """Find the clone's shared project, which may lie below the top where a hook runs."""
    return next((folder.as_shared() for folder in _projects(start) if os.path.exists(folder.as_shared().log)), None)


def has_left(start: str) -> bool:
    """Tell whether this clone chose, with `share --off`, not to share."""
    return any(map(ledger.has_left, _projects(start)))


def _projects(start: str) -> Iterator[Folder]:
    worktree = Worktree.holding(start)
    if not worktree or not os.path.isdir(data := os.path.join(worktree.common_dir, "anvil")):
        return
    for name in sorted(os.listdir(data)):
        prefix = unquote(name.removeprefix("project").removeprefix("-"))
        folder = Folder(os.path.join(worktree.top, prefix, FOLDER))
        if folder.worktree:
            yield folder


def on_push(start: str, destination: str = "", deleting: str = "") -> list[str]:
    """Publish the state along with the user's push. Whatever goes wrong here, that push goes on.

    `destination` is a remote's name or URL. `deleting` is not empty if git has listed the branch as one to delete.
    """
    from anvil_merge.git import push_command
    from anvil_merge.sync.loop import Sync

    if not (folder := shared_folder(start)):
        return []
    try:
        sync = Sync(folder, patience=_PATIENCE_ON_PUSH_SECONDS)
        options = push_command.options()
        is_mirror = options.mirror or sync.repo.ask("config", "--type=bool", f"remote.{destination}.mirror") == "true"
        if (deleting or is_mirror) and _is_remote(sync.repo, destination, sync.remote.name):
            verb = "would delete" if options.dry_run else "deletes"
            return [f"this push {verb} {place(sync.remote.name)}. To put it back, run `anvil-merge sync --republish`."]
        if options.dry_run:
            return []
        sync.remote.timeout = min(sync.remote.timeout, _TIMEOUT_ON_PUSH_SECONDS)
        report = sync.run_if_ahead()
    except (Refusal, OSError) as problem:
        return [f"the shared state was not published: {problem}"]
    lines = list(report.notices)
    if report.sent:
        lines.append(f"published {report.sent:,} event{'' if report.sent == 1 else 's'} to {place(report.remote)}.")
    if report.conflicts:
        lines.append("competing work was settled. `anvil-merge conflicts` says who lost.")
    if report.problem:
        lines.append(f"the shared state is kept for `anvil-merge sync`, and your push goes on: {report.problem}")
    return lines


def _is_remote(repo: Repo, destination: str, name: str) -> bool:
    return destination in (name, repo.ask("remote", "get-url", "--push", name))


def on_fetch(start: str) -> list[str]:
    """Take in what a fetch brought at once. Only anvil needs this, as our own commands do it when they start."""
    folder = shared_folder(start)
    return watch.catch_up(folder) if folder else []


def on_install(start: str) -> list[str]:
    """Join shared state, if this clone has fetched the branch. Raise Refusal if it cannot be joined."""
    from anvil_merge.sync import start as starting

    joined = starting.join_if_fetched(start)
    if not joined:
        return []
    folder, notices = joined
    return [f"This clone uses the shared state of {place(ledger.load(folder).remote)}.", *notices]


def checks(start: str) -> Iterator[tuple[str, str, str]]:
    """Yield doctor's checks: a name, the fault or "", and the command that mends it. The network is not used."""
    repo, folder = Repo(start), shared_folder(start)
    if not folder:
        if has_left(start):
            return
        found = Folder.find(start)
        if joining.awaits_joining(found) if found else repo.ask("for-each-ref", tracking_ref("**")):
            yield "shared state", f"the team shares its state on {BRANCH}, and this clone does not", "anvil-merge sync"
        return
    remote, remotes = ledger.load(folder).remote, repo.ask("remote").splitlines()
    fault = ""
    if remote == THIS_CLONE and remotes:
        fault = "the state is shared by this clone alone, which has a remote"
    elif remote != THIS_CLONE and remote not in remotes:
        fault = f"the state is published on the remote {remote!r}, which this clone does not have"
    yield "shared state", fault, "anvil-merge share --remote NAME"
    missing = lost_events(folder)
    yield "shared log", f"it lacks {len(missing):,} of the published events" if missing else "", "anvil-merge sync"


def lost_events(folder: Folder) -> list[str]:
    """Return the ids of published events that the live log lacks, as after an edit by hand. A sync brings them back."""
    from anvil_merge import system
    from anvil_merge.log.event import SYSTEM_ACTOR
    from anvil_merge.sync import published
    from anvil_merge.sync.difference import Difference

    live = system.contents(folder.log)
    missing = Difference.between(published.as_recorded(folder, live), live).events
    return [event.id for event in missing if event.actor != SYSTEM_ACTOR]
