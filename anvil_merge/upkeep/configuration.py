"""`config`: reading and changing a setting in whichever file holds it.

That is `.anvil/config.yaml` for a tracked log, and the shared folder's in shared state. Beside anvil, a setting that
does not travel is in its workspace's.
"""

from contextlib import suppress
from functools import reduce
from typing import Any

import yaml

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Code, Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.git import target
from anvil_merge.git.repo import Repo
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import store_lookup, team_settings
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import CONFIG
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.team_settings import OURS, TRAVELLING, travelling
from anvil_merge.sync import settings_merge as shared_settings
from anvil_merge.sync.loop import try_sync
from anvil_merge.sync.workspace import anvil_config

_KINDS = {bool: "true or false", int: "a whole number", dict: "a mapping", list: "a list"}


class Configuration:
    def __init__(self, start: str, attended: bool = False) -> None:
        self._workspace, self._attended = workspaces.find(start), attended
        self._store: LogStore | None = None
        if store_lookup.find(start) or not self._workspace.exists:
            self._store = store_lookup.open_store(start)
        if isinstance(self._store, SharedStore) and system.is_writable(self._store.folder.log):
            with self._store.locked():
                shared_settings.catch_up(self._store)
        self._is_anvils = not self._store or Log.opening_of(self._store.folder.log).is_anvils

    def file(self, key: str | None = None) -> str:
        """Return the file that holds a setting, or with no key the team's."""
        stays_here = (
            isinstance(self._store, SharedStore) and self._is_anvils and key and _path(key)[0] not in TRAVELLING
        )
        return self._store.folder.config if self._store and not stays_here else self._workspace.config

    def get(self, key: str | None = None) -> Any:
        """Return a setting, such as `secrets.rules.acme`, or with no key all of the team's."""
        value: Any = team_settings.load(self.file(key))
        for name in _path(key) if key is not None else ():
            if not isinstance(value, dict) or (value := value.get(name)) is None:
                raise Refusal(f"{key} is not set in {shown(self.file(key))}.", Code.UNKNOWN)
        return value

    def set(self, key: str, text: str) -> list[str]:
        """Give a setting a value, which is read as YAML unless the setting is text. Return the notices."""
        names, path = _path(key), self.file(key)
        if names[0] in ("events_storage", "events"):
            raise Refusal("the storage mode follows the log. `anvil-merge migrate --git-events` changes it.")
        if names[0] not in OURS and not self._is_anvils:
            raise Refusal(f"there is no setting {key}. There are: {', '.join(OURS)}.", Code.UNKNOWN)
        old = system.contents(path)
        settings = team_settings.parse(old, shown(path))
        holder = reduce(_mapping_in, names[:-1], settings)
        holder[names[-1]] = _value(names, text)
        return self.replace(path, old, team_settings.rewritten(old, settings))

    def replace(self, path: str, old: bytes, new: bytes) -> list[str]:
        """Check the new text of one of the files, and write it. In shared state, publish it. Return the notices."""
        store, name = self._store, shown(path)
        settings = team_settings.checked(new, name)
        self._check_target(settings.get("target_branch"), old)
        if not isinstance(store, SharedStore) or path != store.folder.config:
            system.replace(path, new)
            return []
        PublishGate(store.folder).check(Log(), Log(), {CONFIG: new})
        with store.locked():
            if (current := system.contents(path)) != old:  # a sync brought a teammate's change meanwhile
                changed = team_settings.with_changes(*(team_settings.parse(text, name) for text in (current, old, new)))
                new = team_settings.rewritten(new, settings := changed)
            anvil_config.follow(self._workspace, team_settings.load(path), settings)
            system.replace(path, new)
        if kept := settings.keys() - travelling(settings).keys() - {"events_storage"}:
            store.reporter.say(f"these do not travel, and stay in this clone: {', '.join(sorted(map(str, kept)))}.")
        try_sync(store, "the change counts here, and goes out with the next sync", self._attended)
        return store.reporter.take()

    def _check_target(self, branch: object, old: bytes) -> None:
        """Refuse a change to a target that this clone lacks, as no work could be seen to land there."""
        if not (branch and self._store and (worktree := self._store.folder.worktree)):
            return
        with suppress(Refusal):  # the old text may be what is being repaired
            if team_settings.parse(old, CONFIG).get("target_branch") == branch:
                return
        if not target.is_known(Repo(worktree.top), str(branch)):
            raise Refusal(
                f"target_branch cannot be {branch}: this clone has no such branch, of its own or of a remote. "
                "Check the name, which has no remote in front. Or create and push the branch, or fetch it, first."
            )


def _path(key: str) -> list[str]:
    """Split a key. A rule's name, which is the third part, may have dots of its own."""
    if not all(names := key.split(".", 2)):
        raise Refusal(f"{key!r} is not the name of a setting. One looks like secrets.rules.acme-key.")
    return names


def _mapping_in(settings: team_settings.Settings, name: str) -> team_settings.Settings:
    if not isinstance(inner := settings.get(name) or {}, dict):
        raise Refusal(f"{name} holds one value, and no settings of its own.")
    settings[name] = inner
    return inner


def _value(names: list[str], text: str) -> Any:
    kind = TRAVELLING.get(names[0], object)
    if len(names) > 1 and kind not in (dict, object):
        raise Refusal(f"{names[0]} holds one value, and no settings of its own.")
    if kind is str or (kind is dict and len(names) == 3):
        return text
    try:
        value = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise Refusal(f"the value for {'.'.join(names)} is not valid YAML. Put text in quotes.") from None
    if len(names) == 1 and not isinstance(value, kind):
        raise Refusal(f"{names[0]} must be {_KINDS.get(kind, 'a number')}.")  # type: ignore[arg-type]
    return value
