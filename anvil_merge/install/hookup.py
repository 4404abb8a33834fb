"""Getting git to run our hooks as well as everyone else's.

A git that has hooks in its config gets ours there, and no hook file is touched. An older git needs files: our call
goes in the clone's own hooks folder, or in a forwarding folder where git looks elsewhere. Once a clone has those files
it keeps them, as the older git may come back.
"""

import os
import shutil

from anvil_merge.git.repo import Repo
from anvil_merge.install import config_hooks, forwarding, hook_files, scripts

_USES_FILES = "in-files"


def uses_files(repo: Repo) -> bool:
    marked = os.path.exists(scripts.home(repo, _USES_FILES))
    return marked or forwarding.is_attached(repo) or hook_files.are_attached(repo)


def attach(repo: Repo, files_too: bool = False) -> None:
    """Put the hooks in place. Nothing that is right already is written."""
    scripts.copy(repo)
    if config_hooks.are_supported(repo):
        config_hooks.attach(repo)
        if not files_too and not uses_files(repo):
            return
    scripts.write(scripts.home(repo, _USES_FILES), b"")
    if forwarding.attach(repo):
        hook_files.detach(repo)
    else:
        hook_files.attach(repo)


def detach(repo: Repo) -> None:
    stood_in_for_lfs = uses_files(repo) and os.path.isdir(os.path.join(repo.common_dir, "lfs"))
    config_hooks.detach(repo)
    forwarding.detach(repo)
    hook_files.detach(repo)
    if stood_in_for_lfs and not os.path.lexists(repo.git_path("hooks/pre-push")):
        repo.ask("lfs", "update")  # or the next push would leave its objects behind
    shutil.rmtree(scripts.home(repo), ignore_errors=True)
