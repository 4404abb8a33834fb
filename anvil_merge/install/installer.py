"""Registering the driver and hooks in one clone. No tracked file and no global setting changes."""

import os
import re
import shlex
import shutil
import sys
from contextlib import AbstractContextManager

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.gates import document_secrets
from anvil_merge.git import marked_block
from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.install import config_hooks, forwarding_hooks, git_filters, hook_check_cache, hook_files, hook_scripts
from anvil_merge.log import paths
from anvil_merge.storage import gitignore, known_prds, projection, unmigrated_log
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock, Locks

NAME = "anvil-events"
OLDEST_GIT = (2, 30)

_USES_FILES = "in-files"
_TEXTCONV = f"diff.{NAME}.textconv"


def _us() -> str:
    """Return the command that runs us with no PATH. -E keeps out another Python's variables, and -P a local json.py."""
    return f"{shlex.quote(sys.executable)} -E -P -m anvil_merge"


def driver_command() -> str:
    """Return the driver's command line. It tries this interpreter, and then any other that works.

    If no driver finishes, git would leave our side alone and `git add` would lose theirs. So keep both.
    """
    outcome = "case $? in 0) exit 0;; 3) exit 1;; esac"
    direct = f"[ -x {shlex.quote(sys.executable)} ] && {_us()}".replace("%", "%%")
    return (
        f"{direct} driver -- %O %A %B %P; {outcome}; "
        f'{hook_scripts.locate("driver")}; /bin/sh "$anvil_hook" %O %A %B %P; {outcome}; '
        "git merge-file --union %A %O %B || { echo; git stripspace <%B; } >>%A; "
        "echo 'anvil-merge: the merge driver did not finish, so the log holds both sides unsorted. "
        "Run install.sh or `anvil-merge install` again, then `anvil-merge repair`.' >&2; exit 1"
    )


def install(repo: Repo, diff: bool | None = None, files_too: bool = False) -> None:
    """Register all. `diff` turns readable diffs on or off, and None leaves them. `files_too` serves an older git."""
    _require_recent_git(repo)
    with locked(repo):
        config = Config(repo)
        if diff is None:
            diff = _TEXTCONV in config.local
        repo.worktree.make_folder(hook_scripts.home(repo))
        hook_scripts.record_interpreter(repo, first=True)
        _register_driver(config)
        if diff:
            show = f'show() {{ {_us()} textconv -- "$1" 2>/dev/null || cat "$1"; }}; show'
            config.set(_TEXTCONV, show)
        else:
            config.remove_section(f"diff.{NAME}")
        _attach_hooks(config, files_too)
        document_secrets.start_list(repo)
        gitignore.exclude(repo)
        for folder in projects(repo, "--others"):
            unmigrated_log.protect(folder)
        _put_attributes(config, diff)


def restore(repo: Repo) -> None:
    """Put back what has been undone, or what an upgrade has outdated. A driver that another machine set stays."""
    config = Config(repo)
    if not hook_scripts.are_current(repo) or not config.local.get(f"merge.{NAME}.driver"):
        _register_driver(config)
    _attach_hooks(config)
    if not os.path.exists(hook_scripts.home(repo, known_prds.NAME)):
        document_secrets.start_list(repo)
    gitignore.exclude(repo)
    _put_attributes(config, _TEXTCONV in config.local)


def restore_if_installed(repo: Repo) -> None:
    if os.path.isdir(hook_scripts.home(repo)):
        with locked(repo):
            restore(repo)


def locked(repo: Repo, wait: float = system.LOCK_WAIT_SECONDS) -> AbstractContextManager[None]:
    """Take the lock under which the hooks change."""
    return Locks({Lock.CLONE: repo.common_dir}).hold(Lock.CLONE, wait)


def uninstall(repo: Repo) -> None:
    """Undo `install`. Note that among the clone's data, so that no write installs again."""
    mark = hook_check_cache.uninstalled_mark(repo.worktree)
    repo.worktree.make_folder(os.path.dirname(mark))
    system.make_file(mark)
    marked_block.remove(_info(repo, "attributes"))
    _detach_hooks(config := Config(repo))
    for folder in projects(repo, "--cached", "--others"):
        unmigrated_log.release(folder)
    marked_block.remove(_info(repo, "exclude"))
    for folder in projects(repo, "--cached"):
        for path in projection.databases(folder):
            if not repo.ignoring(repo.relative(path)):
                os.unlink(path)
    config.remove(*git_filters.INCLUDE)
    for section in (f"diff.{NAME}", f"merge.{NAME}"):
        config.remove_section(section)


def projects(repo: Repo, *which: str) -> list[Folder]:
    return [Folder(os.path.dirname(log)) for log in repo.logs(*which)]


def written_paths(repo: Repo) -> list[str]:
    """Return the files that `restore` may write."""
    own = hook_files.own_folder(repo)
    return [
        os.path.join(repo.common_dir, "config"),
        os.path.join(repo.worktree.git_dir, "config.worktree"),
        _info(repo, "attributes"),
        *(hook_scripts.home(repo, name) for name in ("absolute.config", "relative.config")),
        *(hook_scripts.home(repo, "hooks", name) for name in hook_scripts.NAMES),
        *(hook_scripts.home(repo, "forward", name) for name in hook_scripts.HOOKS),
        *(os.path.join(own, name + suffix) for name in hook_scripts.HOOKS for suffix in ("", ".legacy")),
    ]


def read_paths(config: Config) -> list[str]:
    """Return the other files and folders that decide whether git runs our hooks."""
    repo = config.repo
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = [
        *config.files.values(),
        os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig"),
        os.path.join(user, "git", "config"),
        *(path.folder for path in forwarding_hooks.hooks_paths(config)),
        git_filters.users_attributes(),
        hook_files.own_folder(repo),
        hook_scripts.home(repo, "hooks", "python"),
        *(os.path.join(hook_scripts.SHIPPED, name) for name in hook_scripts.NAMES),
        hook_check_cache.git_program(),
        *(folder + os.sep for folder in hook_scripts.fetch_hook_marks(repo)),
    ]
    return list(dict.fromkeys(paths))


def uses_hook_files(repo: Repo) -> bool:
    marked = os.path.exists(hook_scripts.home(repo, _USES_FILES))
    return marked or forwarding_hooks.is_attached(repo) or hook_files.are_attached(repo)


def _attach_hooks(config: Config, files_too: bool = False) -> None:
    """Put the hooks in place. Nothing that is right already is written.

    A git that has hooks in its config gets ours there, and no hook file is touched. An older git needs files: our call
    goes in the clone's own hooks folder, or in a forwarding folder where git looks elsewhere. Once a clone has those
    files it keeps them, as the older git may come back.
    """
    repo = config.repo
    hook_scripts.copy(repo)
    if config_hooks.are_supported(repo):
        config_hooks.attach(config)
        if not files_too and not uses_hook_files(repo):
            return
    hook_scripts.write(hook_scripts.home(repo, _USES_FILES), b"")
    if forwarding_hooks.attach(config):
        hook_files.detach(repo)
    else:
        hook_files.attach(repo)


def _detach_hooks(config: Config) -> None:
    repo = config.repo
    stood_in_for_lfs = uses_hook_files(repo) and os.path.isdir(os.path.join(repo.common_dir, "lfs"))
    config_hooks.detach(config)
    forwarding_hooks.detach(repo)
    hook_files.detach(repo)
    if stood_in_for_lfs and not os.path.lexists(repo.git_path("hooks/pre-push")):
        repo.ask("lfs", "update")  # or the next push would leave its objects behind
    shutil.rmtree(hook_scripts.home(repo), ignore_errors=True)


def _require_recent_git(repo: Repo) -> None:
    version = repo.ask("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise Refusal(f"the hooks need git {oldest} or later, and this is {version}. Upgrade git, and install again.")


def _register_driver(config: Config) -> None:
    config.set(f"merge.{NAME}.driver", driver_command())  # first: a name without it is fatal
    config.set(f"merge.{NAME}.name", "anvil event log merge")


def _put_attributes(config: Config, diff: bool) -> None:
    """Name the driver and the filters for our files. This comes last, as git may use them from then on."""
    attributes = f"merge={NAME} diff={NAME}" if diff else f"merge={NAME}"
    lines = "".join(f"**/{paths.FOLDER}/{name} {attributes}\n" for name in paths.LOGS)
    marked_block.put(_info(config.repo, "attributes"), lines)
    git_filters.attach(config)


def _info(repo: Repo, name: str) -> str:
    return os.path.join(repo.common_dir, "info", name)
