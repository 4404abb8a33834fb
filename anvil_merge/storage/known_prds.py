"""This clone's list of the headings of its PRDs, by which the hooks know a PRD's file under any name.

hooks/common.sh hands the list to `git grep`, so it is one heading a line. It only decides which files are worth a
closer look: the log says what a PRD is. `install` starts it, and a clone that has not installed has none.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from anvil_merge import system
from anvil_merge.git.worktree_folders import INSTALLATION, Worktree
from anvil_merge.log.event import Event
from anvil_merge.state.fields import BATCH

NAME = "prd-headings"
SOURCE = "source_text"
REDACTED = "[REDACTED"

_WITH_SOURCE = frozenset(("prd.parsed", "prd.revised", BATCH))


def heading(text: str) -> str:
    """Return the first Markdown heading, or else the first line that is not blank."""
    lines = [line for line in map(str.strip, text.removeprefix("\ufeff")[:10_000].splitlines()) if line]
    return next((line for line in lines if line.startswith("#")), lines[0] if lines else "")


def within(value: Any) -> Iterator[str]:
    """Yield the heading of each PRD in a payload. anvil's planning batches nest a PRD event's payload in their own."""
    if isinstance(value, dict):
        if isinstance(value.get(SOURCE), str):
            yield heading(value[SOURCE])
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from within(item)


def start(worktree: Worktree) -> None:
    """Give the clone an empty list, unless it has one."""
    system.make_file(_path(worktree))


def listed(worktree: Worktree | None) -> tuple[str, ...] | None:
    """Return how each heading starts, or None if the clone has no list."""
    if worktree is None or not os.path.exists(path := _path(worktree)):
        return None
    return tuple(system.contents(path).decode(errors="replace").splitlines())


def add(worktree: Worktree | None, headings: Iterable[str]) -> None:
    """Record the headings of some PRDs.

    A file still has the secret that an event's heading has lost, so only what comes before that is listed.
    """
    starts = {one.partition(REDACTED)[0] for one in headings} - {""}
    with suppress(OSError):  # a reader may have no right to write here
        if worktree and starts and (known := listed(worktree)) is not None and (new := starts.difference(known)):
            with open(_path(worktree), "ab") as file:
                file.write("".join(f"{one}\n" for one in sorted(new)).encode(errors="replace"))


def learn(worktree: Worktree | None, events: Iterable[Event]) -> None:
    add(worktree, (one for event in events if event.action in _WITH_SOURCE for one in within(event.payload)))


def _path(worktree: Worktree) -> str:
    return os.path.join(worktree.common_dir, INSTALLATION, NAME)
