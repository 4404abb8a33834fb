"""What a clone remembers about the state branch, in small files beside the shared log.

Every read of shared state opens them, so this module starts no process and imports little.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from anvil_merge import system
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH
from anvil_merge.sync.segments import Segment

THIS_CLONE = "."  # git's name for the repository itself, which stands in for a remote where there is none
LEFT = "left-shared-state"  # this file keeps `install` from joining again after `share --off`


class Version(NamedTuple):
    """One commit of the branch. `Version()` is a branch that does not exist."""

    commit: str = ""
    segments: tuple[Segment, ...] = ()
    other_files: Mapping[str, str] = {}  # the blob of each, by name


class Ledger(NamedTuple):
    """Where the state is published, and what was there when this clone last looked. It changes under the log's lock."""

    remote: str = ""
    published: Version = Version()

    @property
    def tip(self) -> str:
        return self.published.commit


class Memo(NamedTuple):
    """Answers that would cost a git process or a pass over the log. Losing one only means working it out again."""

    synced_at: str = ""
    counted: str = ""  # the tip and the log's stamp, when `unpublished` was counted
    unpublished: int = 0
    refs: str = ""  # the stamp of git's ref files, when `fetched` was looked up
    fetched: str = ""  # the commit that the user's own fetch last brought
    workspace: str = ""  # the stamp of anvil's own log, when it was last taken in
    tracked: Mapping[str, str] = {}  # the stamp and the digest of each tracked log that was taken in, by path


def load(folder: Folder) -> Ledger:
    """A clone with no readable ledger knows of nothing published, and its next sync finds out."""
    with suppress(ValueError, KeyError, TypeError):
        stored = json.loads(system.contents(folder.file("ledger.json")))
        segments = tuple(Segment(*segment) for segment in stored["segments"])
        return Ledger(stored["remote"], Version(stored["commit"], segments, stored["other_files"]))
    return Ledger()


def save(folder: Folder, ledger: Ledger) -> None:
    stored = {"remote": ledger.remote, **ledger.published._asdict()}
    system.replace(folder.file("ledger.json"), json.dumps(stored).encode())


def memo(folder: Folder) -> Memo:
    with suppress(ValueError, TypeError):
        return Memo(**json.loads(system.contents(folder.file("memo.json"))))
    return Memo()


def remember(folder: Folder, **changes: Any) -> None:
    changed = memo(folder)._replace(**changes)
    system.replace(folder.file("memo.json"), json.dumps(changed._asdict()).encode(), durable=False)


def count(folder: Folder, tip: str, log_stamp: str, unpublished: int) -> None:
    remember(folder, counted=f"{tip} {log_stamp}", unpublished=unpublished)


def counted(folder: Folder) -> int | None:
    """Return the number of unpublished events, if neither the log nor the tip has changed since they were counted."""
    known = memo(folder)
    return known.unpublished if known.counted == f"{load(folder).tip} {stamp(folder.log)}" else None


def has_left(folder: Folder) -> bool:
    return os.path.exists(os.path.join(folder.data, LEFT)) and not os.path.exists(folder.as_shared().log)


def stamp(path: str) -> str:
    """Stamp a log. Its writers append or rename, so a change shows in its size or inode even within one clock tick."""
    return system.stamp([path])


def tracking_ref(remote: str) -> str:
    """Name the ref that the user's own `git fetch` moves. With no remote, other clones push to the branch itself."""
    return f"refs/heads/{BRANCH}" if remote == THIS_CLONE else f"refs/remotes/{remote}/{BRANCH}"


def place(remote: str) -> str:
    """Name the branch as messages do."""
    return BRANCH if remote == THIS_CLONE else f"{BRANCH} on {remote}"
