"""Telling the loser, once. Each worktree keeps the ids of the events whose conflicts it has been told of.

The driver tells what a merge sets aside. But git hides its output under `pull --autostash`, and a fast-forward can
bring a merge that was made elsewhere. So each hook and command also asks here for what is still untold.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from anvil_merge import system
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.layout import Folder


def news(folder: Folder, set_aside: set[str], explain: Callable[[set[str]], list[Conflict]]) -> list[Conflict]:
    """Return the conflicts that this machine's work has lost and this worktree has not been told of.

    A worktree that is asked for the first time has lost nothing yet, so all that it finds is history.
    """
    path = _path(folder)
    if not os.path.exists(path):
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _append(path, set_aside)
        return []
    try:
        told = set(system.contents(path).decode(errors="replace").split("\n"))
        if not (untold := set_aside - told):
            return []
        _append(path, untold)
    except OSError:  # a reader who may not write would be told every time
        return []
    from anvil_merge.storage import device  # it starts git, and most reads never get here

    mine = ("", device.current(folder.root).id)
    return [conflict for conflict in explain(untold) if conflict["device"] in mine]


def note(folder: Folder, conflicts: Iterable[Conflict]) -> None:
    """Record conflicts that the user has just been shown."""
    with suppress(OSError):
        if os.path.exists(path := _path(folder)):
            _append(path, {conflict["event_id"] for conflict in conflicts})


def _path(folder: Folder) -> str:
    return os.path.join(folder.data_in(folder.worktree.git_dir) if folder.worktree else folder.data, "told")


def _append(path: str, event_ids: set[str]) -> None:
    with open(path, "ab") as file:
        file.write("".join(f"{event_id}\n" for event_id in sorted(event_ids)).encode(errors="replace"))
