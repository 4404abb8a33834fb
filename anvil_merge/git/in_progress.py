"""Telling whether git is in the middle of something that a change to the log would break."""

import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from typing import BinaryIO

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.paths import shown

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
_REBASE_TO_DO = "rebase-merge/git-rebase-todo"
_BRIEF_SECONDS = 0.5  # an editor's `git status` holds index.lock for less than this
_WRITING_SECONDS = 2.0
_MOST_LOOKS = 3


class Gone(Refusal):
    """A file that was there a moment ago is missing."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{shown(path)} is gone, as while git replaces it. Nothing was written.")


def under_way(worktree: Worktree) -> str:
    """Name the operation that git has begun in a worktree and not ended, or return ""."""
    return next((_SIGNS[sign] for sign in _present(worktree, _SIGNS)), "")


def has_autostash(worktree: Worktree) -> bool:
    """Tell whether git has stashed the worktree's changes, and will apply them when its operation ends."""
    return bool(_present(worktree, ["MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"]))


def is_bisecting(worktree: Worktree) -> bool:
    return bool(_present(worktree, ["BISECT_LOG"]))


def is_rebasing(worktree: Worktree) -> bool:
    return bool(_present(worktree, ["rebase-merge", "rebase-apply"]))


def _present(worktree: Worktree, signs: Collection[str]) -> list[str]:
    found = [sign for sign in signs if os.path.exists(os.path.join(worktree.git_dir, sign))]
    refs = [sign for sign in signs if sign in _SIGNS_THAT_ARE_REFS]
    if found or not refs or not os.path.isdir(os.path.join(worktree.common_dir, "reftable")):  # where refs are no files
        return found
    answers = Repo(worktree.top).run("cat-file", "--batch-check", stdin="\n".join(refs).encode(), check=False)
    return [sign for sign, answer in zip(refs, answers.splitlines(), strict=False) if not answer.endswith(b" missing")]


def rebase(worktree: Worktree) -> tuple[str, str] | None:
    """Return the commit that a running rebase started from, with any autostash, and the one that it builds on."""
    for name in ("rebase-merge", "rebase-apply"):
        if os.path.isdir(home := os.path.join(worktree.git_dir, name)):
            if name == "rebase-merge" and _has_replayed_all(worktree):
                return None
            autostash, head, onto = (
                system.contents(os.path.join(home, part)).strip().decode(errors="replace")
                for part in ("autostash", "orig-head", "onto")
            )
            if (autostash or head).isalnum() and onto.isalnum():
                return autostash or head, onto
    return None


def last_to_replay(worktree: Worktree) -> str:
    """Return the last commit that a running rebase or series of cherry-picks has yet to apply, or ""."""
    rebasing = rebase(worktree)
    if rebasing and (has_autostash(worktree) or _present(worktree, ["rebase-apply"])):
        return rebasing[0]
    return "".join(_commits_to_do(worktree, _REBASE_TO_DO if rebasing else "sequencer/todo")[-1:])


def _commits_to_do(worktree: Worktree, name: str) -> list[str]:
    steps = system.contents(os.path.join(worktree.git_dir, name)).decode(errors="replace")
    return re.findall(r"(?m)^(?:[persf]|pick|edit|reword|squash|fixup)(?: -[cC])? +([0-9a-f]+)\b", steps)


def _has_replayed_all(worktree: Worktree) -> bool:
    """Tell whether a rebase is back on its branch, as it is when post-rewrite runs. What it dropped stays dropped."""
    is_on_branch = system.contents(os.path.join(worktree.git_dir, "HEAD")).startswith(b"ref:")
    return is_on_branch and not has_autostash(worktree) and not _commits_to_do(worktree, _REBASE_TO_DO)


def wait_for_brief_command(worktree: Worktree) -> None:
    """Let a git command that has only just taken index.lock finish."""
    deadline = time.monotonic() + _BRIEF_SECONDS
    while time.monotonic() < deadline and _age_of_index_lock(worktree) < _BRIEF_SECONDS:
        time.sleep(0.005)


def wait_until_written(worktree: Worktree, path: str) -> None:
    """Wait while git writes a file.

    git replaces a file by unlinking it, creating it and filling it. Let it finish with this one.
    """
    deadline = time.monotonic() + _WRITING_SECONDS
    while (
        time.monotonic() < deadline
        and _age_of_index_lock(worktree) < _WRITING_SECONDS
        and system.read_range(path, -1) != b"\n"
    ):
        time.sleep(0.005)


def open_when_written(worktree: Worktree | None, path: str) -> BinaryIO:
    """Open a file for reading, once git has written it. git may unlink it just after any look, so look again."""
    for _ in range(_MOST_LOOKS):
        if worktree:
            wait_until_written(worktree, path)
        with suppress(FileNotFoundError):
            return open(path, "rb")
    raise Gone(path)


def head_stamp(worktree: Worktree) -> str:
    """Return a text that changes with every commit, checkout and reset in a worktree."""
    names = ("HEAD", "logs/HEAD", "reftable/tables.list", "COMMIT_EDITMSG")
    return system.stamp(os.path.join(worktree.git_dir, name) for name in names)


def _age_of_index_lock(worktree: Worktree) -> float:
    try:
        return time.time() - os.path.getmtime(os.path.join(worktree.git_dir, "index.lock"))
    except OSError:
        return float("inf")
