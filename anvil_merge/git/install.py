"""Registering the driver and hooks in one clone. No tracked file and no global setting changes."""

import os
import shlex
import sys

from anvil_merge.git import hookup, marked
from anvil_merge.git.repo import Repo
from anvil_merge.store import layout, projection, unmigrated
from anvil_merge.store.layout import Folder

NAME = "anvil-events"


def _us() -> str:
    """GUI clients have no PATH, and without -P a json.py in the worktree would be imported."""
    return f"{shlex.quote(sys.executable)} -P -m anvil_merge"


def driver_command() -> str:
    """If the driver fails to run, git would leave our side alone and `git add` would lose theirs. So keep both."""
    return (
        f"{_us().replace('%', '%%')} driver -- %O %A %B %P; "
        "case $? in 0) exit 0;; 3) exit 1;; esac; "
        "git merge-file --union %A %O %B || { echo; git stripspace <%B; } >>%A; "
        "echo 'anvil-merge: the merge driver did not finish, so the log holds both sides unsorted. "
        "Run install.sh or `anvil-merge install` again, then `anvil-merge repair`.' >&2; exit 1"
    )


def install(repo: Repo, diff: bool | None = None) -> None:
    """`diff` turns readable diffs on or off. None leaves them as they are."""
    if diff is None:
        diff = bool(repo.ask("config", "--local", f"diff.{NAME}.textconv"))
    repo.run("config", "--local", f"merge.{NAME}.driver", driver_command())  # first: a name without it is fatal
    repo.run("config", "--local", f"merge.{NAME}.name", "anvil event log merge")
    if diff:
        show = f'show() {{ {_us()} textconv -- "$1" 2>/dev/null || cat "$1"; }}; show'
        repo.run("config", "--local", f"diff.{NAME}.textconv", show)
    else:
        repo.ask("config", "--local", "--remove-section", f"diff.{NAME}")
    hookup.attach(repo)
    exclude(repo)
    for folder in projects(repo, "--others"):
        unmigrated.protect(folder)
    attributes = f"merge={NAME}" + f" diff={NAME}" * diff
    marked.put(_info(repo, "attributes"), "".join(f"**/{layout.FOLDER}/{name} {attributes}\n" for name in layout.LOGS))


def uninstall(repo: Repo) -> None:
    marked.remove(_info(repo, "attributes"))
    hookup.detach(repo)
    for folder in projects(repo, "--cached", "--others"):
        unmigrated.release(folder)
    marked.remove(_info(repo, "exclude"))
    for folder in projects(repo, "--cached"):
        for path in projection.existing(folder):
            if not repo.ignoring(repo.relative(path)):
                os.unlink(path)
    for section in ("diff", "merge"):
        repo.ask("config", "--local", "--remove-section", f"{section}.{NAME}")


def exclude(repo: Repo) -> None:
    """Keep local files out of git on every branch, also where no .gitignore does."""
    marked.put(_info(repo, "exclude"), "".join(f"**/{layout.FOLDER}/{name}\n" for name in layout.IGNORED))


def projects(repo: Repo, *which: str) -> list[Folder]:
    return [Folder(os.path.dirname(log)) for log in repo.logs(*which)]


def _info(repo: Repo, name: str) -> str:
    return os.path.join(repo.common_dir, "info", name)
