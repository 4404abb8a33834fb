"""The storage mode: git, with hash ids, or local, with sequence numbers."""

import re
from typing import Any, BinaryIO

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import in_progress
from anvil_merge.log.lines import read
from anvil_merge.log.local_mode import STRAY_ACTION
from anvil_merge.log.local_mode import is_local as has_sequence_ids
from anvil_merge.log.paths import shown
from anvil_merge.storage.layout import Folder


def is_local(folder: Folder) -> bool:
    """Tell whether a project is in local mode.

    The log's first event tells the mode. The config speaks only for a log that has none.
    """
    with in_progress.open_when_written(folder.worktree, folder.log) as file:
        local = has_local_ids(file)
    return storage(folder) == "local" if local is None else local


def has_local_ids(file: BinaryIO) -> bool | None:
    """Return None for a log that has no event to tell by."""
    events = (event for line in file for event in read(line).events if event.action != STRAY_ACTION)
    first = next(events, None)
    return has_sequence_ids([first]) if first else None


def storage(folder: Folder) -> str | None:
    """Read `events_storage`, as anvil writes it, or the nested `events: storage:`."""
    settings = _settings(system.contents(folder.config))
    if settings is None or not isinstance(nested := settings.get("events") or {}, dict):
        raise Refusal(f"{shown(folder.config)} is not a YAML mapping. Correct it and try again.")
    value = settings.get("events_storage") or nested.get("storage")
    if value not in ("git", "local", None):
        raise Refusal(f"{shown(folder.config)}: the storage mode must be git or local. Correct it and try again.")
    return str(value) if value else None


def set_storage(folder: Folder, mode: str) -> None:
    """Set the mode, and keep every other byte. A config that one more line would break, as JSON, is written anew."""
    import yaml

    old = system.contents(folder.config)
    new, settings = _with_mode(old, mode), _settings(old)
    if settings is not None and (_settings(new) or {}).get("events_storage") != mode:
        new = yaml.safe_dump(settings | {"events_storage": mode}, sort_keys=False, allow_unicode=True).encode()
    system.replace(folder.config, new)


def _settings(text: bytes) -> dict[str, Any] | None:
    import yaml

    try:
        settings = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError):  # the second is for a date such as 2027-13-01
        return None
    return settings if isinstance(settings, dict) else None


def _with_mode(text: bytes, mode: str) -> bytes:
    value = rb"\g<1> " + mode.encode()
    old_value = rb"""(?:[ \t]+["']?(?:git|local)["']?)?"""
    text = re.sub(rb"(?m)(^events:[^\n]*\n(?:[ \t#][^\n]*\n|\r?\n)*?[ \t]+storage:)" + old_value, value, text)
    text, count = re.subn(rb"(?m)(^(?:\xef\xbb\xbf)?events_storage[ \t]*:)" + old_value, value, text)
    if not count:
        newline = b"\r\n" if b"\r\n" in text else b"\n"
        if text and not text.endswith(b"\n"):
            text += newline
        text += b"events_storage: " + mode.encode() + newline
    return text
