"""The branch's files besides the log and state.json. The team's settings are merged, and false alarms are pooled.

The shared folder's config.yaml is to the branch's as a working file is to a commit: what differs was changed here.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import blob_id
from anvil_merge.log.lines import text_of
from anvil_merge.log.paths import shown
from anvil_merge.storage import purge_record, secret_policy, state_branch, team_settings
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import ALLOWED, CONFIG, ID_MAPPING, README, BadBranch, MissingFile, Version
from anvil_merge.storage.team_settings import Settings, travelling, with_changes
from anvil_merge.sync.workspace import anvil_config

_MODE = {"events_storage": "git"}


def catch_up(store: SharedStore) -> None:
    """Take in the published settings once. 0.2.0 left a clone's config behind, which must not pass for a change."""
    if not store.database.get(Fact.SETTINGS):
        with suppress(BadBranch, MissingFile):
            if CONFIG in (published := store.published).other_files:
                _merge_config(store, published, Version())
        store.database.set(Fact.SETTINGS, True)


def take_in(store: SharedStore, version: Version, known: Version) -> None:
    """Take in the files of a version that differ from those of a known one."""
    catch_up(store)
    for name in (CONFIG, ID_MAPPING, ALLOWED):
        if version.other_files.get(name) not in (None, known.other_files.get(name)):
            if name == CONFIG:
                _merge_config(store, version, known)
            else:
                apply(store.folder, {name: state_branch.read_file(store.repo, version, name)})


def _merge_config(store: SharedStore, version: Version, known: Version) -> None:
    """Add this clone's unpublished changes to the team's settings. With no known version, the team's win."""
    text, theirs = _config_in(store, version)
    own = team_settings.load(store.folder.config)
    merged = travelling(own) | travelling(theirs)
    with suppress(BadBranch, MissingFile):
        if CONFIG in known.other_files:
            merged = with_changes(travelling(theirs), travelling(_config_in(store, known)[1]), travelling(own))
    new = with_changes(own or _MODE, travelling(own), merged)
    anvil_config.follow(workspaces.find(store.folder.root), own or new, new)
    if new == theirs:
        system.replace(store.folder.config, text)
    else:
        team_settings.save(store.folder.config, new)


def _config_in(store: SharedStore, version: Version) -> tuple[bytes, Settings]:
    text = state_branch.read_file(store.repo, version, CONFIG)
    try:
        return text, team_settings.checked(text, CONFIG)
    except Refusal:
        raise BadBranch(version.commit, f"has a {CONFIG} that cannot be read") from None


def of_folder(folder: Folder, seeds: Iterable[str] = (CONFIG, ID_MAPPING)) -> dict[str, bytes]:
    """Read a folder's own files, by name."""
    return {name: text for name in (*seeds, ALLOWED) if (text := system.contents(folder.file(name)))}


def apply(folder: Folder, texts: Mapping[str, bytes]) -> None:
    """Give a folder some files. False alarms are added to its own, and no other file that it has is replaced."""
    for name, text in texts.items():
        if name == ALLOWED:
            _pool(folder, text)
        elif not os.path.exists(folder.file(name)):
            system.replace(folder.file(name), text)


def outgoing(store: SharedStore, version: Version) -> dict[str, bytes]:
    """Return the files that the next commit adds or changes, by name."""
    catch_up(store)
    secret_policy.pool_rules(store.folder)
    texts = {README: state_branch.README_TEXT, **of_folder(store.folder), **purge_record.outgoing(store, version)}
    changed = {
        name: text
        for name, text in texts.items()
        if name not in version.other_files
        or (name in (CONFIG, ALLOWED) and blob_id(text, like=version.commit) != version.other_files[name])
    }
    if own_text := changed.pop(CONFIG, b""):
        own = team_settings.checked(own_text, shown(store.folder.config))
        text, theirs = _config_in(store, version) if CONFIG in version.other_files else (b"", {})
        new = with_changes(theirs or _MODE, travelling(theirs), travelling(own))  # keys that we do not know stay
        if new != theirs:
            changed[CONFIG] = own_text if own == new else team_settings.rewritten(text, new)
    return changed


def _pool(folder: Folder, allowed: bytes) -> None:
    """Add another list of false alarms to a folder's. Its lines go first, so that all clones settle on one text."""
    own = system.contents(folder.allowed)
    lines = dict.fromkeys(line.strip() for line in f"{text_of(allowed)}\n{text_of(own)}".encode().splitlines())
    pooled = b"".join(line + b"\n" for line in lines if line)
    if pooled != own:
        system.replace(folder.allowed, pooled)
