"""The part of anvil's `config.yaml` that a team shares.

Only the project's name and working rules travel. The rest can name a server and the variable that holds its key,
so it neither leaves a machine nor is taken from a branch that anyone may have written.
"""

import os
from typing import Any

import yaml

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.state.model import ProjectRecord
from anvil_merge.storage.layout import Folder

_SHARED_KEYS = (
    *("project_name", "project_id", "branch_prefix", "git_ops_mode", "worktree_isolation", "merge_check"),
    *("default_lease_minutes", "default_heartbeat_minutes", "lease_warning_minutes", "max_claim_age_multiplier"),
    *("accept_rate_floor", "accept_rate_window_days", "needs_review_cap", "strict_evidence", "crossPrdGuard"),
    *("bundle_max_tasks", "bundle_max_serial_stages", "auto_expand", "auto_expand_threshold"),
    *("fast_lane_complexity_max", "fast_lane_blast_radius_max", "review_tier_max_min", "review_tier_light_risk_max"),
)


def offer(workspace: Workspace, folder: Folder) -> None:
    """Put the workspace's rules in the shared config, under any that it has."""
    settings = _shared_part(_read(workspace.config)) | _read(folder.config) | {"events_storage": "git"}
    system.replace(folder.config, _text(settings))


def seed(workspace: Workspace, folder: Folder, project: ProjectRecord) -> None:
    """Give a new workspace its config."""
    if not os.path.exists(workspace.config):
        settings = {"project_name": project.name, "project_id": project.id} | _shared_part(_read(folder.config))
        system.replace(workspace.config, _text(settings | {"events_storage": "local"}))


def _shared_part(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in _SHARED_KEYS if isinstance(settings.get(key), str | int | float)}


def _read(path: str) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(system.contents(path)) or {})
    except (yaml.YAMLError, TypeError, ValueError):
        raise Refusal(f"{path} is not a YAML mapping. Correct it and try again.") from None


def _text(settings: dict[str, Any]) -> bytes:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()
