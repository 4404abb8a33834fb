"""Finding git's folders without starting git, as every command needs them and `status` must start quickly."""

import os
import re
from typing import NamedTuple

from anvil_merge import system

INSTALLATION = "anvil-merge"  # the folder in git's own that `install` makes and `uninstall` deletes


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
                return cls.named_by_environment(path)
            top = os.path.dirname(top)
        git_dir = os.path.join(top, ".git")
        if os.path.isfile(git_dir):  # a linked worktree or a submodule
            git_dir = os.path.join(top, _first_line(git_dir).removeprefix("gitdir: "))
        return cls._at(top, git_dir)

    @classmethod
    def named_by_environment(cls, path: str) -> "Worktree | None":
        """Return the worktree that git's variables name.

        `git --git-dir=... --work-tree=...` needs no `.git`, and passes both folders on to its hooks.
        """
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
        if git_dir != os.path.join(top, ".git") or os.path.islink(git_dir):
            git_dir = os.path.realpath(git_dir)
        common_dir = _first_line(os.path.join(git_dir, "commondir"))
        return cls(top, git_dir, os.path.realpath(os.path.join(git_dir, common_dir)) if common_dir else git_dir)

    def git_dirs(self) -> list[str]:
        """List the git folder of each of the clone's worktrees, the main one first. Some may have no files left."""
        linked = os.path.join(self.common_dir, "worktrees")
        names = sorted(os.listdir(linked)) if os.path.isdir(linked) else []
        return [self.common_dir, *(os.path.join(linked, name) for name in names)]

    def all(self) -> "list[Worktree]":
        """List the clone's worktrees that are on disk, the main one first. This one is among them."""
        main, *linked = self.git_dirs()
        dot_gits = [main, *(os.path.join(git_dir, _first_line(os.path.join(git_dir, "gitdir"))) for git_dir in linked)]
        tops = [top for top in map(os.path.dirname, dot_gits) if os.path.exists(os.path.join(top, ".git"))]
        found = [*map(Worktree.holding, tops), self]
        return list(dict.fromkeys(one for one in found if one and one.common_dir == self.common_dir))

    @staticmethod
    def identity_of(git_dir: str) -> str:
        """Name a worktree by its git folder, so that a later one with the same name has another identity."""
        try:
            return f"{os.path.basename(git_dir)} {os.stat(os.path.join(git_dir, 'commondir')).st_mtime_ns}"
        except FileNotFoundError:
            return "main"

    def make_folder(self, path: str) -> str:
        """Make a folder of ours at the top of git's, open to the group if `core.sharedRepository` says so."""
        if not os.path.isdir(path):
            system.make_folder(path)
            config = system.contents(os.path.join(self.common_dir, "config"))
            values = re.findall(rb"(?im)^\s*sharedRepository\s*(?:=\s*\"?(\w*))?", config)
            if values and (access := _group_access(values[-1].decode().lower())):
                system.open_to_group(path, access)
        return path


def _first_line(path: str) -> str:
    return os.fsdecode(system.contents(path)).partition("\n")[0].removesuffix("\r")


def _group_access(setting: str) -> int:
    """Return the group's permissions on a folder under a value of `core.sharedRepository`."""
    if setting in ("", "group", "true", "yes", "on", "1", "all", "world", "everybody", "2"):
        return 0o070
    access = int(setting, 8) & 0o060 if re.fullmatch("[0-7]+", setting) else 0
    return access | 0o010 if access else 0
