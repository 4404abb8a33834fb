"""The record of purges: a line for each time that the published history was rewritten.

The branch has it, and each clone keeps a copy of the lines that it has followed. A line is a time, a kind and a random
number. It holds nothing of the events or commits that it replaced, as their ids could confirm a guess at the secret.
"""

import os
from datetime import UTC, datetime
from enum import StrEnum

from anvil_merge import system
from anvil_merge.git.repo import blob_id
from anvil_merge.log.event import timestamp_of
from anvil_merge.log.lines import text_of
from anvil_merge.storage import state_branch
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import PURGES, BadBranch, Version


class Kind(StrEnum):
    PURGE = "purge"  # secrets were taken out, and the branch was replaced
    RESTORE = "restore"  # the text of a false alarm was put back


class NotAPurge(BadBranch):
    """A history that records a purge differs from the old one by more than redaction."""


def followed(store: SharedStore) -> list[str]:
    return _lines(system.contents(store.folder.file(PURGES)))


def on_branch(store: SharedStore, version: Version) -> list[str]:
    own = followed(store)
    if PURGES not in version.other_files:
        return []
    if blob_id(text(own), like=version.commit) == version.other_files[PURGES]:
        return own
    return _lines(state_branch.read_file(store.repo, version, PURGES))


def ahead(store: SharedStore, version: Version) -> list[str]:
    """Return the lines of the rewrites that this clone has yet to follow."""
    own = followed(store)
    return [line for line in on_branch(store, version) if line not in own]


def is_ahead_in(store: SharedStore, commit: str) -> bool:
    """Tell whether a commit, however damaged, records a rewrite that this clone has yet to follow."""
    return not set(_lines(store.repo.blob(f"{commit}:{PURGES}") or b"")) <= set(followed(store))


def is_undone(store: SharedStore, version: Version) -> bool:
    """Tell whether a version is from before a rewrite that this clone has followed."""
    return not set(followed(store)) <= set(on_branch(store, version))


def keep(store: SharedStore, version: Version) -> None:
    """Record that this clone has followed every rewrite that a version records."""
    if lines := on_branch(store, version):
        system.replace(store.folder.file(PURGES), text(lines))


def outgoing(store: SharedStore, parent: Version) -> dict[str, bytes]:
    """Return the record for a branch that starts again, so that clones which are still offline follow it too."""
    own = [] if PURGES in parent.other_files else followed(store)
    return {PURGES: text(own)} if own else {}


def new_line(kind: Kind) -> str:
    return f"{timestamp_of(datetime.now(UTC).replace(microsecond=0))} {kind} {os.urandom(8).hex()}"


def has(lines: list[str], kind: Kind) -> bool:
    return any(line.split()[1:2] == [kind] for line in lines)


def text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _lines(data: bytes) -> list[str]:
    return [line.strip() for line in text_of(data).splitlines() if line.strip()]
