"""Where anvil keeps a project's state, and whom it takes the user for.

As installed, anvil keeps one workspace for each clone, such as `~/.anvil/workspaces/shop-1f3a9c07/.anvil`. Every
command looks for it, so this module starts no process and imports little.
"""

import hashlib
import os
import re
from typing import NamedTuple

from anvil_merge import system

_ACTOR_VARIABLES = ("ANVIL_ACTOR", "ANVIL_GATE_ACTOR")
_SESSION_VARIABLES = ("ANVIL_SESSION_ID", "CLAUDE_CODE_SESSION_ID")


class Workspace(NamedTuple):
    """An `.anvil` folder of anvil's own. It may not have been made yet."""

    path: str

    @property
    def log(self) -> str:
        return os.path.join(self.path, "events.jsonl")

    @property
    def database(self) -> str:
        return os.path.join(self.path, "state.db")

    @property
    def config(self) -> str:
        return os.path.join(self.path, "config.yaml")

    @property
    def owner_file(self) -> str:
        return os.path.join(self.path, "anvil-merge-home")

    @property
    def owner(self) -> str:
        """The repository through which it has been shared, such as `acme/app`, or ""."""
        return _text(self.owner_file)

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.log) and os.path.getsize(self.log) > 0

    @property
    def in_git_mode(self) -> bool:
        if not self.exists:
            return False
        with open(self.log, "rb") as file:
            return re.search(rb'"lamport": ?\d', file.readline()) is not None


def find(start: str) -> Workspace:
    """Return the workspace that anvil uses when it is run at a path.

    `ANVIL_ROOT` or `ANVIL_STATE_LAYOUT=local` can point anvil at a log that git tracks. That log travels by itself,
    and the answer is then the workspace that anvil uses once the variable is unset.
    """
    root = _main_worktree(start)
    chosen = _chosen(root)
    return chosen if chosen and not chosen.in_git_mode else _under_home(root)


def points_at_tracked_log(start: str) -> bool:
    chosen = _chosen(_main_worktree(start))
    return chosen is not None and chosen.in_git_mode


def named_root() -> str:
    """Return the project folder that `ANVIL_ROOT` names, or "" if it is not set."""
    named = os.environ.get("ANVIL_ROOT", "").strip()
    return os.path.realpath(os.path.expanduser(named)) if named else ""


def named_actor() -> str:
    """Return the actor that a variable names, or ""."""
    return next(filter(None, map(os.environ.get, _ACTOR_VARIABLES)), "")


def default_actor() -> str:
    """Return the name under which anvil acts when it is given none, such as `lena` or `lena-4f2a9c1e07bd`."""
    if named := named_actor():
        return named
    user = os.environ.get("USER", "").strip() or "agent"
    for variable in _SESSION_VARIABLES:
        if session := os.environ.get(variable, "").strip():
            return f"{user}-{session[:12]}"
    return user


def _chosen(root: str) -> Workspace | None:
    """Return the workspace that a variable chooses, if one does."""
    if named := named_root():
        return Workspace(os.path.join(named, ".anvil"))
    if os.environ.get("ANVIL_STATE_LAYOUT", "").strip().lower() == "local":
        return Workspace(os.path.join(root, ".anvil"))
    return None


def _under_home(root: str) -> Workspace:
    workspaces = os.path.join(os.path.realpath(os.path.expanduser("~")), ".anvil", "workspaces")
    name = os.path.basename(root) or "project"
    older = Workspace(os.path.join(workspaces, name, ".anvil"))
    if os.path.exists(older.database):
        return older
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:8]
    return Workspace(os.path.join(workspaces, f"{re.sub('[^A-Za-z0-9_-]', '-', name)}-{digest}", ".anvil"))


def _main_worktree(start: str) -> str:
    """Return the path by which anvil knows a clone, from any of its worktrees."""
    start = top = os.path.realpath(start)
    while not os.path.exists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return start
        top = os.path.dirname(top)
    link = os.path.join(top, ".git")
    if os.path.isdir(link):
        return top
    git_dir = os.path.join(top, _text(link).removeprefix("gitdir: "))
    common = os.path.realpath(os.path.join(git_dir, _text(os.path.join(git_dir, "commondir"))))
    if os.path.basename(common) == ".git":
        return os.path.dirname(common)
    config = _text(os.path.join(common, "config"))
    if re.search(r"(?m)^\s*bare\s*=\s*true", config):  # anvil does not join the worktrees of a bare clone
        return start
    # A submodule's config names its checkout. A clone with a separate git folder goes by that folder.
    checkout = re.search(r"(?m)^\s*worktree\s*=\s*(.+?)\s*$", config)
    return os.path.realpath(os.path.join(common, checkout[1].strip('"'))) if checkout else common


def _text(path: str) -> str:
    return os.fsdecode(system.contents(path)).strip()


def advice_if_unshared(start: str) -> str:
    """Say what to run if anvil keeps this project in a workspace of its own. Return "" if it does not."""
    workspace = find(start)
    if not workspace.exists:
        return ""
    if workspace.owner:
        return (
            f"anvil's workspace for this path holds the project of {workspace.owner}. In a clone of that, run "
            f"`anvil-merge share` to join. In another repository, move {os.path.dirname(workspace.path)} away."
        )
    return (
        f"anvil keeps this project in its own workspace, {workspace.path}. "
        "Run `anvil-merge share`: anvil stays as it is, and its state travels through git."
    )
