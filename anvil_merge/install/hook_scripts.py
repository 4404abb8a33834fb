"""A clone's own copy of the scripts in hooks/, and the list of interpreters that they may run."""

import glob
import os
import sys
from collections.abc import Mapping

from anvil_merge import system
from anvil_merge.git import config
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import INSTALLATION

GATES = ("pre-commit", "pre-push")
ON_FETCH = "reference-transaction"
HOOKS = (*GATES, "post-merge", "post-checkout", "post-rewrite", ON_FETCH)
NAMES = (*HOOKS, "driver", "clean", "smudge", "common.sh")
SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "hooks")

BESIDE_ANVIL, IN_PARTIAL_CLONE = "bridge", "partial"  # empty folders in the shared one, which the hooks look for

# Shell text that sets $anvil_git to the folder that the clone's worktrees share. In a plain clone it starts no git.
FIND_COMMON_DIR = (
    'anvil_git=${GIT_DIR:-.git}; [ -d "$anvil_git/objects" ] && [ ! -f "$anvil_git/commondir" ] || '
    "anvil_git=$(git rev-parse --git-common-dir)"
)

_MOST_INTERPRETERS = 8


def home(repo: Repo, *names: str) -> str:
    """Return a path in the folder that `install` makes and `uninstall` deletes."""
    return os.path.join(repo.common_dir, INSTALLATION, *names)


def fetch_hook_marks(repo: Repo) -> list[str]:
    """Return the folders whose presence means that shared state must be taken in as soon as it is fetched."""
    data = os.path.join(repo.common_dir, "anvil")
    projects = sorted({"project", *glob.glob("project*", root_dir=data)})
    return [os.path.join(data, name, "shared", mark) for name in projects for mark in (BESIDE_ANVIL, IN_PARTIAL_CLONE)]


def wanted(repo: Repo) -> tuple[str, ...]:
    """Return the hooks that a clone needs. git runs ON_FETCH for every change of a ref, so few get it."""
    is_marked = any(map(os.path.isdir, fetch_hook_marks(repo)))
    return tuple(name for name in HOOKS if is_marked or name != ON_FETCH)


def locate(name: str) -> str:
    """Return shell text that sets $anvil_hook to a script's path. That holds in every worktree, and after a move."""
    return f'{FIND_COMMON_DIR}; anvil_hook="$anvil_git/{INSTALLATION}/hooks/{name}"'


def shipped(name: str) -> bytes:
    return system.contents(os.path.join(SHIPPED, name))


def are_current(repo: Repo) -> bool:
    return all(system.contents(home(repo, "hooks", name)) == shipped(name) for name in NAMES)


def copy(repo: Repo) -> None:
    for name in NAMES:
        write(home(repo, "hooks", name), shipped(name))


def record_interpreter(repo: Repo, first: bool) -> None:
    """List this interpreter, before the others or after them. One that is absent here may be a container's."""
    path, this = home(repo, "hooks", "python"), os.fsencode(sys.executable)
    listed = system.contents(path).splitlines()
    if first or this not in listed:
        others = [python for python in listed if python != this][: _MOST_INTERPRETERS - 1]
        listed = [this, *others] if first else [*others, this]
        write(path, b"".join(python + b"\n" for python in listed))


def write_config(repo: Repo, name: str, settings: Mapping[str, str]) -> str:
    """Write a config file of ours for git to include, and return its path."""
    write(path := home(repo, name), config.file_text(settings))
    return path


def write(path: str, text: bytes, executable: bool = False) -> None:
    """Write a file only if it is not right already, so that a change of its times always means a repair."""
    if os.path.exists(path) and system.contents(path) == text and (not executable or os.access(path, os.X_OK)):
        return
    system.make_folder(os.path.dirname(path))
    system.replace(path, text, durable=False, mode=0o755 if executable else None)
