"""The part of anvil's `config.yaml` that a team shares: the project's name and its working rules."""

import os

from anvil_merge.anvil.workspace import Workspace
from anvil_merge.state.model import ProjectRecord
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.team_settings import ANVILS, Settings, load, save, travelling, with_changes


def offer(workspace: Workspace, folder: Folder) -> None:
    """Put the workspace's rules in the shared config, under any that it has."""
    save(folder.config, travelling(load(workspace.config)) | load(folder.config) | {"events_storage": "git"})


def seed(workspace: Workspace, folder: Folder, project: ProjectRecord) -> None:
    """Give a new workspace its config."""
    if not os.path.exists(workspace.config):
        settings = {"project_name": project.name, "project_id": project.id} | travelling(load(folder.config), ANVILS)
        save(workspace.config, settings | {"events_storage": "local"})


def follow(workspace: Workspace, old: Settings, new: Settings) -> None:
    """Make a change of the team's rules in the workspace's config too."""
    old, new = travelling(old, ANVILS), travelling(new, ANVILS)
    if old != new and os.path.exists(workspace.config):
        save(workspace.config, with_changes(load(workspace.config), old, new))
