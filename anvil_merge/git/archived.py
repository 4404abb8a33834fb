"""Finding archived events for the driver, which git hands only the live log.

An event's id is its hash, so any archive that holds it will do, and the result does not depend on which.
"""

import os
from collections.abc import Iterator

from anvil_merge import system
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.log.event import Event
from anvil_merge.log.lines import read
from anvil_merge.log.paths import ARCHIVE_PREFIX
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.storage.layout import Folder


def events(folder: Folder, wanted: set[str]) -> list[Event]:
    """Look in the worktree's archives, and then in every version that git has, newest first."""
    found: dict[str, Event] = {}
    for text in _archives(folder):
        for event in read(text).events:
            if event.id in wanted:
                found.setdefault(event.id, event)
        if len(found) == len(wanted):
            return list(found.values())
    raise NeedsHistory


def _archives(folder: Folder) -> Iterator[bytes]:
    if os.path.isdir(folder.path):
        yield from map(system.contents, folder.archives())
    repo = Repo(".")  # git runs a driver at the top of the worktree
    being_merged = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    fetched = system.contents(repo.git_path("FETCH_HEAD")).decode(errors="replace").splitlines()
    tips = "".join(f"{tip}\n" for tip in [*being_merged, *(line.split()[0] for line in fetched if line.strip())])
    pattern = f":(top,glob)**/.anvil/{ARCHIVE_PREFIX}*.jsonl"
    commits = ("--all", "--reflog", "--ignore-missing", "--stdin", "--full-history")
    changes = ("-m", "--root", "--raw", "--no-abbrev", "--no-renames", "--diff-filter=AM", "--no-show-signature")
    listed = repo.run(
        "log", "--format=", *commits, *changes, "--", pattern, stdin=tips.encode(), check=False, env=OFFLINE
    )
    blobs = dict.fromkeys(line.split()[3].decode() for line in listed.splitlines() if line.startswith(b":"))
    yield from filter(None, map(repo.blob, blobs))
