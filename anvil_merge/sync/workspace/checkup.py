"""What `doctor` says beside anvil."""

import os
from collections.abc import Iterator

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.storage.layout import Folder
from anvil_merge.sync.workspace.exchange import is_anvils

_NAME = "anvil's workspace"
_TRACKED_LOG_LIMITS = (
    "anvil works worse with a tracked log: every worktree is offered the same task, `claim --worktree` strands its "
    "claim, a second claim can fail, and its edit hook breaks the log. `anvil-merge share` ends all that."
)


def checks(start: str, has_left: bool) -> Iterator[tuple[str, str, str]]:
    """Yield the check's name, its fault or "", and the command that cures it. A project without anvil has none.

    A clone that `has_left` shared state meant its workspace not to travel.
    """
    folder, workspace, named = Folder.find(start), workspaces.find(start), workspaces.named_root()
    if named and not os.path.isdir(named):
        yield _NAME, f"ANVIL_ROOT names {named}, which is not a folder", "unset ANVIL_ROOT"
    elif folder is None and workspace.exists and not has_left:
        yield _NAME, f"anvil keeps this project in {workspace.path}, which does not travel", "anvil-merge share"
    elif folder and folder.shared and is_anvils(folder):
        if workspaces.points_at_tracked_log(start):
            yield _NAME, "anvil is still pointed at the tracked log", "unset ANVIL_STATE_LAYOUT ANVIL_ROOT"
        else:
            yield _NAME, "" if workspace.exists else f"{workspace.path} has not been made", "anvil-merge sync"


def remarks(start: str) -> list[str]:
    """Return what is worth knowing, and is no fault."""
    folder = Folder.find(start)
    return [_TRACKED_LOG_LIMITS] if folder and not folder.shared and is_anvils(folder) else []
