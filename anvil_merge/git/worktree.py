"""Finding git's folders without starting git, as every command needs them and `status` must start quickly."""

import os
from typing import NamedTuple

from anvil_merge import system


class Worktree(NamedTuple):
    """One checkout of a clone. All three paths are absolute, with no symbolic link in them."""

    top: str
    git_dir: str  # its own HEAD and index are here
    common_dir: str  # the objects, refs and config of the whole clone are here

    @classmethod
    def holding(cls, path: str) -> "Worktree | None":
        """Return the worktree that a path is in, if there is one. The path need not exist."""
        top = os.path.realpath(path)
        while not os.path.exists(os.path.join(top, ".git")):
            if top == os.path.dirname(top):
                return cls._named_by_environment(path)
            top = os.path.dirname(top)
        git_dir = os.path.join(top, ".git")
        if os.path.isfile(git_dir):  # a linked worktree or a submodule
            git_dir = os.path.join(top, _first_line(git_dir).removeprefix("gitdir: "))
        return cls._at(top, git_dir)

    @classmethod
    def _named_by_environment(cls, path: str) -> "Worktree | None":
        """`git --git-dir=... --work-tree=...` needs no `.git`, and passes both folders on to its hooks."""
        if "GIT_DIR" not in os.environ:
            return None
        top = os.path.realpath(os.environ.get("GIT_WORK_TREE", "."))
        if os.path.commonpath([top, os.path.realpath(path)]) != top:
            return None
        return cls._at(top, os.environ["GIT_DIR"])

    @classmethod
    def _at(cls, top: str, git_dir: str) -> "Worktree | None":
        if not os.path.lexists(os.path.join(git_dir, "HEAD")):
            return None
        common_dir = os.path.join(git_dir, _first_line(os.path.join(git_dir, "commondir")))
        return cls(top, os.path.realpath(git_dir), os.path.realpath(common_dir))

    def all(self) -> "list[Worktree]":
        """List the clone's worktrees that are on disk, the main one first. This one is among them."""
        tops = [os.path.dirname(self.common_dir)]
        linked = os.path.join(self.common_dir, "worktrees")
        for name in sorted(os.listdir(linked)) if os.path.isdir(linked) else []:
            dot_git = _first_line(os.path.join(linked, name, "gitdir"))
            tops.append(os.path.dirname(os.path.join(linked, name, dot_git)))
        found = [Worktree.holding(top) for top in tops if os.path.exists(os.path.join(top, ".git"))]
        return list(dict.fromkeys(one for one in [*found, self] if one and one.common_dir == self.common_dir))


def _first_line(path: str) -> str:
    return os.fsdecode(system.contents(path)).partition("\n")[0].removesuffix("\r")
