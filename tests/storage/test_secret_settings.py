"""The settings that keep secrets out of git and off the screen count wherever they stand, and none is lost."""

import hashlib
import json
from pathlib import Path

from anvil_merge.api import Project
from anvil_merge.storage import evidence_buffer, secret_policy, team_settings
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.output_masking import Mask

from support.events import token
from support.probes import mode_of
from support.shell import Clone


def test_pooling_rules_changes_none_that_the_team_has(tmp_path):
    folder = Folder(str(tmp_path))
    Path(folder.config).write_text("secrets: {rules: {door: 'door[0-9]+', key: 'key[0-9]+'}, allow: [one]}\n")
    secret_policy.add_rules(folder, b"secrets: {rules: {door: 'never', gate: 'gate[0-9]+'}, allow: [two]}", "new")
    rules = {"door": "door[0-9]+", "key": "key[0-9]+", "gate": "gate[0-9]+"}
    assert team_settings.load(folder.config) == {"secrets": {"rules": rules, "allow": ["one", "two"]}}


def test_a_baseline_above_the_repository_clears_nothing(alice):
    entry = {"type": "GitHub Token", "hashed_secret": hashlib.sha1(token().encode()).hexdigest(), "is_secret": False}
    inside = alice.write(".secrets.baseline", json.dumps({"version": "1.5.0", "results": {"settings.py": [entry]}}))
    assert not alice.api.note("T001", token())["redacted"]
    inside.rename(alice.path.parent / inside.name)
    assert alice.api.note("T001", token())["redacted"]


def test_a_key_that_travels_takes_no_mapping_along():
    settings = {"project_name": {"base_url": "http://localhost"}, "secrets": "none", "needs_review_cap": 3}
    assert team_settings.travelling(settings) == {"needs_review_cap": 3}


def test_output_is_masked_while_the_teams_rules_have_a_mistake(alice):
    alice.write(".anvil/config.yaml", "secrets: {rules: {any: '('}}\n")
    assert token() not in Mask(str(alice.root)).text(f"use {token()}")


def test_what_a_worktrees_own_buffer_held_is_private_in_the_clones(alice):
    alice.write(".anvil/.evidence-buffer/backup-1.bak", token(), 0o644)
    evidence_buffer.adopt(folder := alice.api.folder)
    assert mode_of(f"{evidence_buffer.location(folder)}/backup-1.bak") == 0o600


def test_the_other_files_of_a_folder_that_was_ignored_stay_ignored(tmp_path):
    clone = Clone.init(tmp_path / "ann")
    clone.write(".gitignore", ".anvil/\n"), clone.write(".anvil/credentials", token())
    Project.init(clone.root)
    addable = clone("git ls-files --others --exclude-standard").stdout.split()
    assert ".anvil/events.jsonl" in addable and ".anvil/credentials" not in addable
