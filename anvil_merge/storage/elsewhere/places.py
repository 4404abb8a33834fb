"""The places where a clone can hold another version of the log."""

import os
from enum import IntEnum
from typing import NamedTuple

from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.log.paths import shown

_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"


class Kind(IntEnum):
    """An event is usually in several places. It is said to be in the first kind that has it."""

    WORKTREE = 1
    BRANCH = 2
    REMOTE_BRANCH = 3


class Place(NamedTuple):
    kind: Kind
    branch: str  # empty for a worktree with a detached HEAD
    commit: str  # empty for a worktree whose branch has no commit yet
    top: str = ""  # a worktree's folder

    def __str__(self) -> str:
        if self.kind is Kind.BRANCH:
            return f"branch {self.branch}"
        if self.kind is Kind.REMOTE_BRANCH:
            return f"remote branch {self.branch}"
        if self.branch:
            return f"worktree {shown(self.top)} (branch {self.branch})"
        return f"worktree {shown(self.top)}"


def worktrees(repo: Repo) -> list[Place]:
    """List the worktrees that git knows of. Some may no longer be on disk."""
    found = []
    for entry in os.fsdecode(repo.run("worktree", "list", "--porcelain", env=OFFLINE)).split("\n\n"):
        fields = {name: value for name, _, value in (line.partition(" ") for line in entry.split("\n"))}
        if "worktree" in fields and "bare" not in fields:
            commit = fields.get("HEAD", "")
            branch = fields.get("branch", "").removeprefix(_LOCAL)
            top = os.path.realpath(fields["worktree"])
            found.append(Place(Kind.WORKTREE, branch, commit if commit.strip("0") else "", top))
    return found


def branches(repo: Repo) -> list[Place]:
    # A format with no more than this is answered from the refs alone, with no object read.
    listing = repo.run("for-each-ref", "--format=%(objectname) %(refname)", _LOCAL, _REMOTE, env=OFFLINE)
    found = []
    for line in listing.splitlines():
        commit, _, ref = os.fsdecode(line).partition(" ")
        if ref.startswith(_LOCAL):
            found.append(Place(Kind.BRANCH, ref.removeprefix(_LOCAL), commit))
        elif not ref.endswith("/HEAD"):
            found.append(Place(Kind.REMOTE_BRANCH, ref.removeprefix(_REMOTE), commit))
    return found
