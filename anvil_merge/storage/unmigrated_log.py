"""Keeping an untracked log safe from the pull that brings in a tracked one.

git overwrites an ignored file without a word. It does so by unlinking, while writers append in place, so a hard link
keeps every event up to that moment.
"""

import os

from anvil_merge import system
from anvil_merge.storage import config, evidence_buffer
from anvil_merge.storage.layout import LOCAL, Folder


def _link(folder: Folder) -> str:
    return folder.file(LOCAL, "unmigrated.jsonl")


def protect(folder: Folder) -> None:
    if config.is_local(folder) and not is_linked(folder):
        folder.private(LOCAL)
        if os.path.exists(_link(folder)):
            evidence_buffer.back_up(folder, system.contents(_link(folder)))
            os.unlink(_link(folder))
        system.hard_link(folder.log, _link(folder))


def link_again(folder: Folder) -> None:
    """Move the link on to the new file, after one of our own commands has rewritten the log."""
    os.unlink(_link(folder))
    protect(folder)


def is_linked(folder: Folder) -> bool:
    return os.path.exists(_link(folder)) and os.path.samefile(_link(folder), folder.log)


def release(folder: Folder) -> None:
    """Drop the link, unless it is all that is left of a log."""
    if is_linked(folder):
        os.unlink(_link(folder))
        if os.listdir(folder.file(LOCAL)) == [".gitignore"]:
            os.unlink(folder.file(LOCAL, ".gitignore"))
            os.rmdir(folder.file(LOCAL))


def forget(folder: Folder, path: str) -> None:
    """Drop the link once the log at this path has been brought in."""
    if os.path.exists(_link(folder)) and os.path.samefile(_link(folder), path):
        os.unlink(_link(folder))


def survivor(folder: Folder) -> str:
    """Return the path of a local-mode log that git has replaced, or ""."""
    return _link(folder) if os.path.exists(_link(folder)) and not config.is_local(folder) else ""
