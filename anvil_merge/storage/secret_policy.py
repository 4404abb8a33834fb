"""A project's settings for the secret gate, as its files hold them."""

import os
from collections.abc import Iterable

from anvil_merge import system
from anvil_merge.log.lines import text_of
from anvil_merge.log.paths import shown
from anvil_merge.secrets.policy import Policy, may_have_section, text_digest
from anvil_merge.storage import team_settings
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_config_paths import rule_files

BASELINE = ".secrets.baseline"
_HEADING = b"# Findings of the secret gate that are false alarms."


def policy_of(folder: Folder) -> Policy:
    """Read a project's policy. The worktree's `.anvil`, the shared folder and anvil's workspace count together."""
    policy = Policy().including(baseline=_baseline(folder.root))
    for path in rule_files(folder):
        policy = policy.including(system.contents(path), config_name=shown(path))
    for source in folder.settings_folders():
        policy = policy.including(allowed=system.contents(source.allowed))
    return policy


def pool_rules(folder: Folder) -> None:
    """Add the rules of this clone's other config files to the shared one, from where they travel with the branch."""
    for path in rule_files(folder):
        if path != folder.config:
            add_rules(folder, system.contents(path), shown(path))


def add_rules(folder: Folder, config: bytes, name: str) -> None:
    """Add the `secrets` section of a config, which errors call `name`, to a folder's own."""
    if not may_have_section(config):
        return
    settings = team_settings.load(folder.config)
    new, old = team_settings.checked(config, name).get("secrets") or {}, settings.get("secrets") or {}
    rules = (new.get("rules") or {}) | (old.get("rules") or {})  # a name that it has keeps its pattern
    patterns = list(dict.fromkeys([*(old.get("allow") or []), *(new.get("allow") or [])]))
    if section := {key: value for key, value in (("rules", rules), ("allow", patterns)) if value}:
        team_settings.save(folder.config, settings | {"secrets": section})


def _baseline(path: str) -> bytes:
    """Read the nearest baseline, looking no higher than the repository."""
    while not os.path.isfile(os.path.join(path, BASELINE)):
        if os.path.exists(os.path.join(path, ".git")) or path == os.path.dirname(path):
            return b""
        path = os.path.dirname(path)
    return system.contents(os.path.join(path, BASELINE))


def allow(folder: Folder, findings: Iterable[tuple[str, str]]) -> None:
    """Record false alarms, each as its fingerprint and its text. With "" for the text, only that place passes."""
    lines = text_of(system.contents(folder.allowed)).encode().splitlines() or [_HEADING]
    for fingerprint, text in findings:
        line = f"{fingerprint} {text_digest(text)}" if text else fingerprint
        if line.encode() not in lines:
            lines.append(line.encode())
    system.replace(folder.allowed, b"\n".join(lines), b"\n")
