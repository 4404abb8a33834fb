"""The storage mode: git, with hash ids, or local, with sequence numbers."""

import re
from typing import BinaryIO

from anvil_merge.anvil.strays import STRAY_ACTION
from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.log.lines import read
from anvil_merge.log.modes import is_local as has_sequence_ids
from anvil_merge.store.layout import Folder, shown


def is_local(folder: Folder) -> bool:
    """The log's first event tells the mode. The config speaks only for a log that has none."""
    with open(folder.log, "rb") as file:
        local = has_local_ids(file)
    return storage(folder) == "local" if local is None else local


def has_local_ids(file: BinaryIO) -> bool | None:
    """Return None for a log that has no event to tell by."""
    events = (event for line in file for event in read(line).events if event.action != STRAY_ACTION)
    first = next(events, None)
    return has_sequence_ids([first]) if first else None


def storage(folder: Folder) -> str | None:
    """Read `events_storage`, as anvil writes it, or the nested `events: storage:`."""
    import yaml

    try:
        config = yaml.safe_load(files.contents(folder.config)) or {}
        value = config.get("events_storage") or (config.get("events") or {}).get("storage")
    except (yaml.YAMLError, AttributeError):
        raise Refusal(f"{shown(folder.config)} is not a YAML mapping. Correct it and try again.") from None
    if value not in ("git", "local", None):
        raise Refusal(f"{shown(folder.config)}: the storage mode must be git or local. Correct it and try again.")
    return str(value) if value else None


def set_storage(folder: Folder, mode: str) -> None:
    """Set the mode, and keep every other byte of the config."""
    text, value = files.contents(folder.config), rb"\g<1> " + mode.encode()
    old_value = rb"""(?:[ \t]+["']?(?:git|local)["']?)?"""
    text = re.sub(rb"(?m)(^events:[^\n]*\n(?:[ \t#][^\n]*\n|\r?\n)*?[ \t]+storage:)" + old_value, value, text)
    text, count = re.subn(rb"(?m)(^(?:\xef\xbb\xbf)?events_storage[ \t]*:)" + old_value, value, text)
    if not count:
        newline = b"\r\n" if b"\r\n" in text else b"\n"
        if text and not text.endswith(b"\n"):
            text += newline
        text += b"events_storage: " + mode.encode() + newline
    files.replace(folder.config, text)
