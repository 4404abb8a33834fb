"""Keeping an untracked log safe from the pull that brings in a tracked one.

git overwrites an ignored file without a word. It does so by unlinking, while writers append in place, so a hard link
keeps every event up to that moment.
"""

import os

from anvil_merge.store import config
from anvil_merge.store.layout import Folder


def _link(folder: Folder) -> str:
    return folder.file(".local", "unmigrated.jsonl")


def protect(folder: Folder) -> None:
    if config.is_local(folder) and not os.path.exists(_link(folder)):
        folder.private(".local")
        os.link(folder.log, _link(folder))


def release(folder: Folder) -> None:
    """Drop the link, unless it is all that is left of a log."""
    if os.path.exists(_link(folder)) and os.path.samefile(_link(folder), folder.log):
        os.unlink(_link(folder))
        if os.listdir(folder.file(".local")) == [".gitignore"]:
            os.unlink(folder.file(".local", ".gitignore"))
            os.rmdir(folder.file(".local"))


def forget(folder: Folder, path: str) -> None:
    """Drop the link once the log at this path has been brought in."""
    if os.path.exists(_link(folder)) and os.path.samefile(_link(folder), path):
        os.unlink(_link(folder))


def survivor(folder: Folder) -> str:
    """Return the path of a local-mode log that git has replaced, or ""."""
    return _link(folder) if os.path.exists(_link(folder)) and not config.is_local(folder) else ""
