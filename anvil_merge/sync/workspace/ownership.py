"""Whose a workspace is. anvil finds one by the clone's path, but a clone can move, and another can take its path."""

import os

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.home_route import Remotes
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.shared_store import SharedStore


def mark(store: SharedStore, workspace: Workspace) -> None:
    """Note in a workspace which repository it is shared through. The note outlasts the clone."""
    home = homes.remembered(store.database)
    is_in_clone = workspace.path == store.folder.dot_anvil.path
    if home and home.project and workspace.exists and not is_in_clone and workspace.owner != home.repository:
        system.replace(workspace.owner_file, f"{home.repository}\n".encode(), durable=False)


def check(workspace: Workspace, remotes: Remotes) -> None:
    """Refuse to start sharing a workspace that belongs to a repository of which this is no clone."""
    if workspace.exists and workspace.owner and not remotes.to(Home(repository=workspace.owner)).url:
        raise Refusal(
            f"anvil's workspace for this path holds the project of another repository, {workspace.owner}, so nothing "
            f"was shared. Move {os.path.dirname(workspace.path)} away. To share that very project here, delete "
            f"{workspace.owner_file}."
        )


def left_behind(store: SharedStore, workspace: Workspace) -> Workspace | None:
    """Return the workspace that the clone had before this one, as before it was moved."""
    former, _ = store.database.get(Fact.WORKSPACE) or (workspace.path, "")
    return Workspace(former) if former != workspace.path and Workspace(former).exists else None


def settle_in(store: SharedStore, workspace: Workspace) -> None:
    """Record the clone's workspace. If the clone was moved, and not copied, its claims are now this workspace's."""
    database, here = store.database, [workspace.path, store.worktree.common_dir]
    if (recorded := database.get(Fact.WORKSPACE)) == here:
        return
    with database.transaction():
        if recorded and left_behind(store, workspace) and not os.path.exists(recorded[1]):
            for claim_id, made_in in database.all(Fact.MADE_IN).items():
                if made_in == recorded[0]:
                    database.set(Fact.MADE_IN, workspace.path, claim_id)
        database.set(Fact.WORKSPACE, here)
