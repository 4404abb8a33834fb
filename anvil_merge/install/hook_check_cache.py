"""Telling, by a few `stat` calls, that nothing has touched a clone's hooks since they were last checked.

Every command and every run of the driver asks, so this module starts no process and imports almost nothing.
"""

import os
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress

from anvil_merge import system
from anvil_merge.git.worktree_folders import INSTALLATION, Worktree

PROBE = "ANVIL_MERGE_PROBE"  # set while `install` or `doctor` tries a hook or the driver

Signatures = dict[str, str]  # by path

_MOST_STAMPS = 500


def is_installed(worktree: Worktree) -> bool:
    return os.path.isdir(os.path.join(worktree.common_dir, INSTALLATION))


def uninstalled_mark(worktree: Worktree) -> str:
    return os.path.join(worktree.common_dir, "anvil", "uninstalled")


def git_program() -> str:
    candidates = (os.path.join(folder, "git") for folder in os.environ.get("PATH", "").split(os.pathsep))
    return next((path for path in candidates if os.access(path, os.X_OK)), "git")


def sign(paths: Iterable[str]) -> Signatures:
    return {path: _signature(path) for path in paths}


def holds(worktree: Worktree) -> bool:
    """Tell whether each file that mattered at the last check is as it was then."""
    try:
        fields = os.fsdecode(system.contents(_path(worktree))).split("\0")
    except OSError:
        return False
    recorded = dict(zip(fields[::2], fields[1::2], strict=False))
    return bool(recorded) and recorded == sign(recorded)


def save(worktree: Worktree, signatures: Signatures) -> None:
    """Record the files as they are now. That only saves time, so a clone in which it cannot be written goes without."""
    path = _path(worktree)
    with suppress(OSError):
        folder = system.make_folder(os.path.dirname(path))
        if len(names := os.listdir(folder)) > _MOST_STAMPS:  # most are then of worktrees that have gone
            for name in names:
                os.unlink(os.path.join(folder, name))
        text = "\0".join(f"{name}\0{signature}" for name, signature in signatures.items())
        system.replace(path, os.fsencode(text), durable=False)


def _path(worktree: Worktree) -> str:
    """Return this stamp's file. Another worktree, git, installation or user may see other hooks, and has its own."""
    settings = (os.environ.get(name, "") for name in ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"))
    key = zlib.crc32(os.fsencode("\0".join([worktree.git_dir, git_program(), sys.executable, *settings])))
    return os.path.join(worktree.common_dir, INSTALLATION, "checked", f"{key:08x}")


def _signature(path: str) -> str:
    if path.endswith(os.sep):  # a folder of which only the presence matters
        return "present" if os.path.exists(path) else "absent"
    return system.stamp([path])
