"""Hooks in git's config, which git has from 2.54. They run beside any hook file, and no hook manager undoes them."""

import os

from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.install import hook_scripts

_PREFIX = "anvil-merge-"
_MARK = "in-config"  # tells a hook file that it may be the second to run


def are_supported(repo: Repo) -> bool:
    """Tell by trying, as distributions change what a version can do."""
    trial = ["-c", "hook.anvil-merge-trial.event=pre-commit", "-c", "hook.anvil-merge-trial.command=true"]
    return b"anvil-merge-trial" in repo.run(*trial, "hook", "list", "pre-commit", check=False)


def are_in_use(repo: Repo) -> bool:
    """Tell whether this git runs hooks that `attach` has put in the config."""
    return os.path.exists(hook_scripts.home(repo, _MARK)) and are_supported(repo)


def listed(repo: Repo, event: str) -> list[str]:
    """Return the names of the hooks that git would run. One that is switched off has "disabled" before its name."""
    return repo.ask("hook", "list", "-z", event).split("\0")[:-1]


def name_of(event: str) -> str:
    return _PREFIX + event


def attach(config: Config) -> None:
    wanted = hook_scripts.wanted(config.repo)
    for event in hook_scripts.HOOKS:
        section = f"hook.{name_of(event)}"
        if event not in wanted:
            config.remove_section(section)
            continue
        command = f'{hook_scripts.locate(event)}; [ ! -f "$anvil_hook" ] || /bin/sh "$anvil_hook"'
        if event == hook_scripts.ON_FETCH:
            command = f'[ "$1" = committed ] || exit 0; {command}'
        config.set(f"{section}.command", command)  # first: an event without it is fatal
        config.set(f"{section}.event", event)
    hook_scripts.write(hook_scripts.home(config.repo, _MARK), b"")


def detach(config: Config) -> None:
    for section in {key.rpartition(".")[0] for key in config.local if key.startswith(f"hook.{_PREFIX}")}:
        config.remove_section(section)
