"""The settings in config.yaml that a team shares, and how to read and change them.

To make a setting travel, add its key and its type to `OURS`. `config set` then takes it, the state branch carries it
to every clone, and `get(folder, key)` reads it in every set-up. No other key leaves a machine or is taken from the
branch, which anyone may have written: it could name a server, and the variable that holds a key.
"""

import re
from collections.abc import Mapping
from types import UnionType
from typing import Any

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.log.lines import text_of
from anvil_merge.log.paths import shown
from anvil_merge.storage.layout import Folder

Settings = dict[str, Any]

OURS: dict[str, type | UnionType] = {
    "secrets": dict,
    "target_branch": str,
    "share_output": bool,
}
ANVILS: dict[str, type | UnionType] = {  # its working rules, which also go to its workspace
    **dict.fromkeys(("project_name", "project_id", "branch_prefix", "git_ops_mode", "worktree_isolation"), str),
    **dict.fromkeys(("merge_check", "crossPrdGuard"), str),
    **dict.fromkeys(("strict_evidence", "auto_expand"), bool),
    **dict.fromkeys(("default_lease_minutes", "default_heartbeat_minutes", "lease_warning_minutes"), int | float),
    **dict.fromkeys(("max_claim_age_multiplier", "accept_rate_floor", "accept_rate_window_days"), int | float),
    **dict.fromkeys(("needs_review_cap", "bundle_max_tasks", "bundle_max_serial_stages", "auto_expand_threshold"), int),
    **dict.fromkeys(("fast_lane_complexity_max", "fast_lane_blast_radius_max"), int),
    **dict.fromkeys(("review_tier_max_min", "review_tier_light_risk_max"), int),
}
TRAVELLING = OURS | ANVILS


def get(folder: Folder, key: str) -> Any:
    """Return one of the team's settings, or None if it is not set. `folder` is the store's."""
    text = system.contents(folder.config)
    return travelling(parse(text, shown(folder.config))).get(key) if key in text_of(text) else None


def parse(text: bytes, name: str) -> Settings:
    """Read a config file, which errors call `name`."""
    import yaml

    try:
        settings = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        raise Refusal(f"{name} is not a YAML mapping. Correct it and try again.")
    return settings


def load(path: str) -> Settings:
    return parse(system.contents(path), shown(path))


def checked(text: bytes, name: str) -> Settings:
    """Read a config file, and refuse if its secret rules would stop every write."""
    from anvil_merge.secrets.policy import Policy  # `status` reads settings, and does not pay for this

    settings = parse(text, name)
    Policy().including(text, config_name=name)
    return settings


def travelling(settings: Mapping[str, Any], kinds: Mapping[str, type | UnionType] = TRAVELLING) -> Settings:
    """Return the settings that travel. A value of another type than its key's stays behind, as `off` may be text."""
    scalar = str | int | float
    return {
        key: value
        for key, value in settings.items()
        if key in kinds and isinstance(value, kinds[key] if kinds[key] in (dict, list) else scalar)
    }


def with_changes(settings: Mapping[str, Any], old: Mapping[str, Any], new: Mapping[str, Any]) -> Settings:
    """Return some settings with each change from `old` to `new`. Two changes inside one mapping both count."""
    result = dict(settings)
    for key in [key for key in {**old, **new} if old.get(key) != new.get(key)]:
        inner = [part.get(key, {}) for part in (result, old, new)]
        value = with_changes(*inner) or None if all(isinstance(part, dict) for part in inner) else new.get(key)
        if value is None:
            result.pop(key, None)
        else:
            result[key] = value
    return result


def rewritten(text: bytes, settings: Settings) -> bytes:
    """Return a config file that holds some settings. Where it can, it keeps the comments and the lines that stay."""
    import yaml

    def dump(part: Settings) -> str:
        return yaml.safe_dump(part, sort_keys=False, allow_unicode=True) if part else ""

    old, source = parse(text, "config.yaml"), text_of(text)
    if old == settings:
        return text
    lines = [f"{line}\n" for line in source.splitlines()]
    document = yaml.compose(source, Loader=yaml.SafeLoader)
    for key, value in reversed(document.value if document and old else []):
        if old.get(key.value) != settings.get(key.value):
            end = value.end_mark.line + bool(value.end_mark.column)
            lines[key.start_mark.line : end] = [dump({key.value: settings[key.value]} if key.value in settings else {})]
    new = "".join(lines) + dump({key: value for key, value in settings.items() if key not in old})
    try:
        return new.encode() if (yaml.safe_load(new) or {}) == settings else dump(settings).encode()
    except yaml.YAMLError:  # as for a file in JSON
        return dump(settings).encode()


def save(path: str, settings: Settings) -> None:
    if (text := rewritten(old := system.contents(path), settings)) != old:
        system.replace(path, text)


def target_branch(folder: Folder) -> str:
    """Read `target_branch`, which work is merged into. "" stands for the remote's default branch."""
    value = get(folder, "target_branch") or ""
    if not isinstance(value, str) or not re.fullmatch(r"(\w[\w./+@-]*)?", value):
        raise Refusal("target_branch must be a branch's name. Run `anvil-merge config set target_branch NAME`.")
    return value


def shares_output(folder: Folder) -> bool:
    """Read `share_output`, which puts the end of each submission's output into the log."""
    return get(folder, "share_output") is True
