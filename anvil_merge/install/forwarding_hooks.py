"""A hooks folder that runs ours and then theirs, for hooks that are not ours to edit.

husky, for one, points `core.hooksPath` at a folder of its own. Ours is set after theirs, through `include.path`, so
their setting stays as it is and the script hooks/forward can read it.
"""

import os
import shutil
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git import marked_block
from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_files, hook_scripts

# Forwarded even while absent, so that one added later runs.
_EVERYDAY = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-merge-commit", "prepare-commit-msg"),
    *("commit-msg", "post-commit", "pre-rebase", "pre-auto-gc", "sendemail-validate"),
)
# Forwarded only if present, as they slow git down or change it merely by existing.
_ON_RECEIVING = {"pre-receive", "update", "proc-receive", "post-receive", "post-update", "push-to-checkout"}
_RARE = {
    *_ON_RECEIVING,
    *("reference-transaction", "post-index-change"),
    *("p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit"),
}
_INCLUDES = r"anvil-merge/(absolute|relative)\.config$"


class HooksPath(NamedTuple):
    """One value of core.hooksPath."""

    scope: str  # system, global, local or worktree
    folder: str

    @property
    def is_ours(self) -> bool:
        return self.folder.endswith("/anvil-merge/forward")


def hooks_paths(config: Config) -> list[HooksPath]:
    """Return the values in git's order, so the last one holds. One given with `git -c` says nothing of the clone."""
    return [HooksPath(found.scope, found.value) for found in config.paths("core.hookspath") if found.scope != "command"]


def is_attached(repo: Repo) -> bool:
    return os.path.isdir(hook_scripts.home(repo, "forward"))


def attach(config: Config) -> bool:
    """Forward wherever git does not use the clone's own hooks folder. Return whether that is so for the whole clone."""
    repo, *others = config.repo.worktrees()
    own = hook_files.own_folder(repo)
    settings = {repo: hooks_paths(config)} | {worktree: hooks_paths(Config(worktree)) for worktree in others}
    of_clone: list[str] = []
    of_worktree: dict[Repo, str] = {}
    for worktree, paths in settings.items():
        theirs = [path for path in paths if not path.is_ours]
        if theirs and theirs[-1].scope == "worktree":
            of_worktree[worktree] = theirs[-1].folder
        else:
            of_clone.append(theirs[-1].folder if theirs else own)

    def is_own(folder: str) -> bool:
        return not os.path.islink(own) and os.path.realpath(folder) == os.path.realpath(own)

    whole_clone = os.path.islink(own) or not all(map(is_own, of_clone))
    of_worktree = {worktree: folder for worktree, folder in of_worktree.items() if whole_clone or not is_own(folder)}
    if not whole_clone and not of_worktree:
        detach(repo)
        return False
    folders = [*(of_clone if whole_clone else []), *of_worktree.values()]
    present = {name for folder in folders if os.path.isdir(folder) for name in os.listdir(folder)}
    _write_folder(
        repo, {*hook_scripts.wanted(repo), *_EVERYDAY, *_RARE.intersection(present)}, folders[0] if folders else own
    )
    forward = hook_scripts.home(repo, "forward")
    absolute = hook_scripts.write_config(repo, "absolute.config", {"core.hooksPath": forward})
    if whole_clone:
        last = [[path for path in paths if path.scope != "worktree"][-1:] for paths in settings.values()]
        in_force = all(paths and paths[0].is_ours for paths in last)
        _include(repo, _config_of_clone(repo), _clone_include(repo, absolute, present), in_force)
    else:
        _exclude(repo, _config_of_clone(repo))
    for worktree, paths in settings.items():
        if worktree in of_worktree:
            _include(repo, worktree.git_path("config.worktree"), absolute, paths[-1].is_ours)
        elif any(path.is_ours and path.scope == "worktree" for path in paths):
            _exclude(repo, worktree.git_path("config.worktree"))
    return whole_clone


def detach(repo: Repo) -> None:
    _exclude(repo, _config_of_clone(repo))
    for git_dir in repo.worktree.git_dirs():
        _exclude(repo, os.path.join(git_dir, "config.worktree"))
    shutil.rmtree(hook_scripts.home(repo, "forward"), ignore_errors=True)


def _write_folder(repo: Repo, names: set[str], theirs: str) -> None:
    folder = hook_scripts.home(repo, "forward")
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        path, rightful = os.path.join(folder, name), os.path.join(theirs, name)
        if not os.path.isfile(path):
            continue
        if b"anvil-merge" in system.contents(path):
            if name not in names:
                os.unlink(path)
        elif name in names and system.contents(path).startswith(b"#!"):
            # A hook manager took this for the clone's hooks folder. Its hook goes where it would have gone.
            os.makedirs(theirs, exist_ok=True)
            shutil.move(path, f"{rightful}.new" if os.path.lexists(rightful) else rightful)
    shebang, rest = hook_scripts.shipped("forward").split(b"\n", 1)
    for name in names:
        ours = marked_block.block(hook_files.call(name)) if name in hook_scripts.HOOKS else b""
        text = shebang + b"\n" + ours + rest + hook_files.lfs_call(name).encode()
        hook_scripts.write(os.path.join(folder, name), text, executable=True)


def _clone_include(repo: Repo, absolute: str, present: set[str]) -> str:
    """Choose the file to include, in such a way that moving the clone never leaves it without hooks."""
    if os.path.basename(repo.common_dir) != ".git" or not _ON_RECEIVING.isdisjoint(present):
        return absolute  # in a clone that has moved this lapses, and their hooks run alone until ours are mended
    settings = {
        "core.hooksPath": ".git/anvil-merge/forward",  # most hooks run at the top of the worktree, where this holds
        "includeIf.gitdir:**/.git/worktrees/**.path": "absolute.config",
    }
    return os.path.relpath(hook_scripts.write_config(repo, "relative.config", settings), repo.common_dir)


def _config_of_clone(repo: Repo) -> str:
    return os.path.join(repo.common_dir, "config")


def _include(repo: Repo, config: str, included: str, in_force: bool) -> None:
    if in_force and repo.ask("config", "--file", config, "--get-all", "include.path", _INCLUDES) == included:
        return
    _exclude(repo, config)
    repo.run("config", "--file", config, "--add", "include.path", included)


def _exclude(repo: Repo, config: str) -> None:
    if b"anvil-merge/absolute.config" in (text := system.contents(config)) or b"anvil-merge/relative.config" in text:
        repo.run("config", "--file", config, "--unset-all", "include.path", _INCLUDES)
