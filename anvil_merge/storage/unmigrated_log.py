"""Keeping an untracked local-mode log, and the files beside it, safe from the pull that brings in tracked ones.

git overwrites an ignored file without a word. It does so by unlinking, while writers append in place, so a hard link
keeps every event up to that moment. Any command of ours makes the links, and so does hooks/smudge just before the pull
needs them, as an editor may have saved a new file since.
"""

import os
import shlex
from contextlib import suppress

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.log.paths import shown
from anvil_merge.storage import evidence_buffer, log_mode
from anvil_merge.storage.layout import LOCAL, Folder


def _link(folder: Folder) -> str:
    return folder.file(LOCAL, "unmigrated.jsonl")


def _others(folder: Folder) -> Folder:
    """Return the folder that has the links to the other files, under their own names."""
    return Folder(folder.file(LOCAL, "unmigrated"))


def _documents(folder: Folder) -> list[str]:
    """Name the files beside the log that a migration commits."""
    paths = filter(os.path.isfile, [folder.config, folder.allowed, *folder.prds()])
    return [os.path.relpath(path, folder.path) for path in paths]


def _is_same(link: str, path: str) -> bool:
    return os.path.exists(link) and os.path.exists(path) and os.path.samefile(link, path)


def protect(folder: Folder) -> None:
    """Link those of a local-mode project's files that git does not track. Where they cannot be linked, do nothing."""
    links = {folder.log: _link(folder)} | {folder.file(name): _others(folder).file(name) for name in _documents(folder)}
    unlinked = {path: link for path, link in links.items() if not _is_same(link, path)}
    with suppress(Refusal, OSError):
        if not (unlinked and folder.worktree and log_mode.is_local(folder)):
            return
        tracked = set(map(folder.file, Repo(folder.path, inherit=False).names("ls-files", "-z")))
        for path in unlinked.keys() - tracked:
            folder.private(LOCAL)
            system.make_folder(os.path.dirname(link := unlinked[path]))
            if path == folder.log and os.path.exists(link):
                evidence_buffer.back_up(folder, system.contents(link))
            system.remove(link)
            system.hard_link(path, link)


def link_again(folder: Folder) -> None:
    """Move the link on to the new file, after one of our own commands has rewritten the log."""
    os.unlink(_link(folder))
    protect(folder)


def is_linked(folder: Folder) -> bool:
    return _is_same(_link(folder), folder.log)


def release(folder: Folder) -> None:
    """Drop the links, unless they are all that is left of a log and its files."""
    if is_linked(folder):
        os.unlink(_link(folder))
        _drop_copies(folder)
        if os.listdir(folder.file(LOCAL)) == [".gitignore"]:
            os.unlink(folder.file(LOCAL, ".gitignore"))
            os.rmdir(folder.file(LOCAL))


def forget(folder: Folder, path: str) -> None:
    """Drop the link once the log at this path has been brought in. Files that differ from the team's stay."""
    if _is_same(_link(folder), path):
        os.unlink(_link(folder))
        _drop_copies(folder)


def _drop_copies(folder: Folder) -> None:
    others = _others(folder)
    for name in set(_documents(others)) - set(_replaced(folder)):
        os.unlink(others.file(name))
    for path in (others.file("prds"), others.path):
        with suppress(OSError):
            os.rmdir(path)  # which succeeds only if it is empty


def _replaced(folder: Folder) -> list[str]:
    others = _others(folder)
    return [
        name for name in _documents(others) if system.contents(others.file(name)) != system.contents(folder.file(name))
    ]


def survivor(folder: Folder) -> str:
    """Return the path of a local-mode log that git has replaced, or ""."""
    return _link(folder) if os.path.exists(_link(folder)) and not log_mode.is_local(folder) else ""


def notices(folder: Folder) -> list[str]:
    """Say what git has replaced, until the log is brought in."""
    if not (log := survivor(folder)):
        return []
    return [
        f"git replaced this clone's own {shown(folder.log)} with the tracked one. Yours is kept. "
        f"Run `anvil-merge migrate --git-events --from {shlex.quote(shown(log))}` to merge it.",
        *(f"your own {name} is kept too, as {shown(_others(folder).file(name))}." for name in _replaced(folder)),
    ]
