"""Telling whether git is in the middle of something that a change to the log would break."""

import os
import time

from anvil_merge import system
from anvil_merge.git.worktree import Worktree

# What git keeps in its folder while an operation is under way, or has stopped for the user.
_SIGNS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "MERGE_AUTOSTASH": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or revert",
    "BISECT_LOG": "a bisection",
    "index.lock": "a command",
}
_SIGNS_THAT_ARE_REFS = ("MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_BRIEF_SECONDS = 0.5  # an editor's `git status` holds index.lock for less than this
_WRITING_SECONDS = 2.0


def under_way(worktree: Worktree) -> str:
    """Name the operation that git has begun in a worktree and not ended, or return ""."""
    for sign, operation in _SIGNS.items():
        if os.path.exists(os.path.join(worktree.git_dir, sign)):
            return operation
    if os.path.isdir(os.path.join(worktree.common_dir, "reftable")):  # where refs are not files
        from anvil_merge.git.repo import Repo

        asked = "\n".join(_SIGNS_THAT_ARE_REFS).encode()
        answers = Repo(worktree.top).run("cat-file", "--batch-check", stdin=asked, check=False).splitlines()
        for sign, answer in zip(_SIGNS_THAT_ARE_REFS, answers, strict=False):
            if not answer.endswith(b" missing"):
                return _SIGNS[sign]
    return ""


def rebase(worktree: Worktree) -> tuple[str, str] | None:
    """Return the commit that a running rebase started from, with any autostash, and the one that it builds on."""
    for name in ("rebase-merge", "rebase-apply"):
        if os.path.isdir(home := os.path.join(worktree.git_dir, name)):
            autostash, head, onto = (
                system.contents(os.path.join(home, part)).strip().decode(errors="replace")
                for part in ("autostash", "orig-head", "onto")
            )
            if (autostash or head).isalnum() and onto.isalnum():
                return autostash or head, onto
    return None


def wait_for_brief_command(worktree: Worktree) -> None:
    """Let a git command that has only just taken index.lock finish."""
    deadline = time.monotonic() + _BRIEF_SECONDS
    while time.monotonic() < deadline and _age_of_index_lock(worktree) < _BRIEF_SECONDS:
        time.sleep(0.005)


def wait_until_written(worktree: Worktree, path: str) -> None:
    """git replaces a file by unlinking it, creating it and filling it. Let it finish with this one."""
    deadline = time.monotonic() + _WRITING_SECONDS
    while time.monotonic() < deadline and _age_of_index_lock(worktree) < _WRITING_SECONDS and not _is_whole(path):
        time.sleep(0.005)


def head_stamp(worktree: Worktree) -> str:
    """Return a text that changes with every commit, checkout and reset in a worktree."""
    names = ("HEAD", "logs/HEAD", "reftable/tables.list", "COMMIT_EDITMSG")
    return system.stamp(os.path.join(worktree.git_dir, name) for name in names)


def _age_of_index_lock(worktree: Worktree) -> float:
    try:
        return time.time() - os.path.getmtime(os.path.join(worktree.git_dir, "index.lock"))
    except OSError:
        return float("inf")


def _is_whole(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return os.pread(file.fileno(), 1, max(file.seek(0, os.SEEK_END) - 1, 0)) == b"\n"
    except FileNotFoundError:
        return False
