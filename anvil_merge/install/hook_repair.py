"""Noticing that a hook manager has undone our hooks, and putting them back.

`npm install` runs husky, for example, which points git at another hooks folder. The next command of ours mends that,
and so does git, through hooks/clean, when it next reads a changed log. A clone's first write installs.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from anvil_merge import system
from anvil_merge.errors import Busy, NoLocks, Refusal
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.install import hook_check_cache

if TYPE_CHECKING:
    from anvil_merge.storage.layout import Folder


def mend(start: str = ".") -> str:
    """Return a line to tell the user, or "". When all is well this costs some `stat` calls and no process."""
    worktree = Worktree.holding(start)
    if worktree is None or not hook_check_cache.is_installed(worktree) or hook_check_cache.holds(worktree):
        return ""
    return _attempt(_check, worktree)


def install_after_write(folder: "Folder") -> str:
    """Install in a clone that has written a log for git to carry. Return a line to tell the user, or ""."""
    from anvil_merge.storage import log_mode

    if not folder.worktree or hook_check_cache.is_installed(folder.worktree) or log_mode.is_local(folder):
        return ""
    return _attempt(_install, folder.worktree)


def _attempt(step: Callable[[Worktree], str], worktree: Worktree) -> str:
    try:
        return "" if hook_check_cache.PROBE in os.environ else step(worktree)
    except (Busy, NoLocks):  # another process may be mending
        return ""
    except (Refusal, OSError) as problem:
        reason = str(problem).rstrip(".")
        return f"the secret gate is off, as the hooks could not be put in place: {reason}. Run `anvil-merge doctor`."


def _check(worktree: Worktree) -> str:
    from anvil_merge.git.config import Config
    from anvil_merge.git.repo import Repo
    from anvil_merge.install import config_hooks, git_filters, hook_scripts, installer

    repo = Repo(worktree.top, inherit=False)
    if not (config := Config(repo)).local:  # another user's clone, in which git commits nothing either
        return ""
    with installer.locked(repo, wait=0):
        with suppress(OSError):  # a reader may have no right to write here
            hook_scripts.record_interpreter(repo, first=False)
        written = installer.written_paths(repo)
        read, before = hook_check_cache.sign(installer.read_paths(config)), hook_check_cache.sign(written)
        was_in_config_alone = not installer.uses_hook_files(repo)
        installer.restore(repo)  # which reads the config again, so that no change can slip in before the signing
        mended = hook_check_cache.sign(written) != before
        for event in hook_scripts.GATES if config_hooks.are_in_use(repo) else ():
            if (name := config_hooks.name_of(event)) not in config_hooks.listed(repo, event):
                return f"the secret gate is off, as git's config disables {name}. Run `anvil-merge doctor`."
        if was_in_config_alone and installer.uses_hook_files(repo):
            return "this git is older than 2.54 and ignores the hooks in config, so they are now in hook files too."
        if mended:  # no stamp: the next command checks the repair, and sees whatever raced with it
            return "this clone's hooks or merge driver had been undone or were out of date. They are in place again."
        hook_check_cache.save(worktree, read | before | hook_check_cache.sign(git_filters.own_paths(repo)))
    return ""


def _install(worktree: Worktree) -> str:
    """Install, unless someone has chosen to do without."""
    from anvil_merge.git.repo import Repo
    from anvil_merge.install import installer

    if b"id: anvil-merge" in system.contents(os.path.join(worktree.top, ".pre-commit-config.yaml")):
        return "this clone has no merge driver. Run `anvil-merge install`."
    if os.path.exists(hook_check_cache.uninstalled_mark(worktree)):
        return "this clone has no merge driver, and its secret gate is off. Run `anvil-merge install`."
    installer.install(Repo(worktree.top, inherit=False))
    return (
        "this clone had no merge driver and no secret gate, so they are installed. `anvil-merge uninstall` undoes that."
    )
