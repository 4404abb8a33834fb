"""A clone's own copy of the scripts in hooks/, and the list of interpreters that they may run."""

import os
import sys

from anvil_merge import system
from anvil_merge.git.repo import Repo
from anvil_merge.install.stamp import HOME

GATES = ("pre-commit", "pre-push")
ON_FETCH = "reference-transaction"
HOOKS = (*GATES, "post-merge", "post-checkout", "post-rewrite", ON_FETCH)
NAMES = (*HOOKS, "driver", "common.sh")
SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "hooks")

_MOST_INTERPRETERS = 8


def home(repo: Repo, *names: str) -> str:
    """Return a path in the folder that `install` makes and `uninstall` deletes."""
    return os.path.join(repo.common_dir, HOME, *names)


def bridges(repo: Repo) -> list[str]:
    """Return the folders whose presence means that anvil works on this clone's shared state."""
    data = os.path.join(repo.common_dir, "anvil")
    projects = {"project", *(os.listdir(data) if os.path.isdir(data) else ())}
    return [os.path.join(data, name, "shared", "bridge") for name in sorted(projects) if name.startswith("project")]


def wanted(repo: Repo) -> tuple[str, ...]:
    """Return the hooks that a clone needs. git runs ON_FETCH for every change of a ref, so only anvil gets it."""
    bridged = any(map(os.path.isdir, bridges(repo)))
    return tuple(name for name in HOOKS if bridged or name != ON_FETCH)


def locate(name: str) -> str:
    """Return shell text for a script's path. It asks git, so that it holds in every worktree and after a move."""
    return f'"$(git rev-parse --git-common-dir)/{HOME}/hooks/{name}"'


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


def write(path: str, text: bytes, executable: bool = False) -> None:
    """Write a file only if it is not right already, so that a change of its times always means a repair."""
    if os.path.exists(path) and system.contents(path) == text and (not executable or os.access(path, os.X_OK)):
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    system.replace(path, text, durable=False, mode=0o755 if executable else None)
