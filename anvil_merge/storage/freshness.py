"""Telling from the stamps of its files alone that a projection is current."""

import os
from collections.abc import Callable
from typing import Any

from anvil_merge import system
from anvil_merge.log.paths import FOLDER
from anvil_merge.storage import aliases, projection_schema
from anvil_merge.storage.layout import JOURNAL, Folder

Progress = Callable[[str, float], None]  # what is under way, and the part of the work that is done


def with_journal(folder: Folder, log_stamp: str) -> str:
    """Add the journal's stamp to the log's. It cannot be racy, as every write changes its size or its inode."""
    if log_stamp == system.RACY or not folder.worktree or folder.path != os.path.join(folder.root, FOLDER):
        return log_stamp
    return f"{log_stamp}, {system.stamp([os.path.join(folder.pending_in(folder.worktree), JOURNAL)])}"


def is_stamped(folder: Folder, meta: dict[str, Any], stamp: str) -> bool:
    return (
        meta.get("version") == projection_schema.VERSION
        and meta["stamp"] == stamp
        and meta["inputs_stamp"] == system.stamp(other_inputs(folder, meta["archived"]))
        and aliases.still_hold(folder, meta["aliases"])
    )


def other_inputs(folder: Folder, archived: bool) -> list[str]:
    """List the files that a projection is built from, besides the log and the aliases."""
    return [folder.id_mapping, *folder.archives()] if archived else [folder.id_mapping]
