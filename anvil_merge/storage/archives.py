"""Reading the events that snapshots cover."""

import os
from collections.abc import Iterable, Set
from functools import partial
from itertools import chain

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event
from anvil_merge.log.lines import read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import ARCHIVE_PREFIX, FOLDER, shown
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.snapshots import Archives
from anvil_merge.storage.layout import Folder


def reader(folder: Folder) -> Archives:
    return partial(_read, folder)


def events(folder: Folder) -> dict[str, Event]:
    logs = (Log.load_file(path) for path in folder.archives())
    return {event.id: event for log in logs for event in log.lines}


def _read(folder: Folder, wanted: set[str]) -> list[Event]:
    return pick(folder, events(folder), wanted)


def complaint(folder: Folder, missing: set[str]) -> str:
    return (
        f"a snapshot covers {len(missing)} events, such as {min(missing)}, that no archive in {shown(folder.path)} "
        "holds. Restore the events-archive files from git, as `anvil-merge repair` does."
    )


def pick(folder: Folder, archived: dict[str, Event], wanted: set[str]) -> list[Event]:
    if missing := wanted - archived.keys():
        raise Refusal(complaint(folder, missing))
    return [event for event in archived.values() if event.id in wanted]


def find(texts: Iterable[bytes], wanted: Set[str]) -> list[Event]:
    """Look for events in some versions of a log, until all are found. An id is a hash, so any version will do."""
    found: dict[str, Event] = {}
    for text in texts if wanted else []:
        found = {event.id: event for event in read(text).events if event.id in wanted} | found
        if len(found) == len(wanted):
            break
    return list(found.values())


def in_any_commit(folder: Folder, wanted: set[str]) -> list[Event]:
    """Find archived events for the driver, which git hands only the live log. Raise NeedsHistory if any is lacking."""
    repo = Repo(".")  # git runs a driver at the top of the worktree
    being_merged = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    fetched = system.contents(repo.git_path("FETCH_HEAD")).decode(errors="replace").splitlines()
    tips = [*being_merged, *(line.split()[0] for line in fetched if line.strip())]
    working = map(system.contents, folder.archives() if os.path.isdir(folder.path) else [])
    found = find(
        chain(working, history.every_version(repo, f":(top,glob)**/{FOLDER}/{ARCHIVE_PREFIX}*.jsonl", tips)), wanted
    )
    if len(found) < len(wanted):
        raise NeedsHistory
    return found
