"""Hooks in git's config, which git has from 2.54. They run beside any hook file, and no hook manager undoes them."""

import os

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


def attach(repo: Repo) -> None:
    present, wanted = _ours(repo), hook_scripts.wanted(repo)
    for event in hook_scripts.HOOKS:
        if event not in wanted:
            if f"hook.{name_of(event)}.command" in present:
                repo.run("config", "--local", "--remove-section", f"hook.{name_of(event)}")
            continue
        command = f'anvil_hook={hook_scripts.locate(event)}; [ ! -f "$anvil_hook" ] || /bin/sh "$anvil_hook"'
        if event == hook_scripts.ON_FETCH:
            command = f'[ "$1" = committed ] || exit 0; {command}'
        for key, value in {"command": command, "event": event}.items():  # an event without a command is fatal
            if present.get(name := f"hook.{name_of(event)}.{key}") != value:
                repo.run("config", "--local", "--replace-all", name, value)
    hook_scripts.write(hook_scripts.home(repo, _MARK), b"")


def detach(repo: Repo) -> None:
    for section in {key.rpartition(".")[0] for key in _ours(repo)}:
        repo.run("config", "--local", "--remove-section", section)


def _ours(repo: Repo) -> dict[str, str]:
    entries = repo.ask("config", "--local", "-z", "--get-regexp", rf"^hook\.{_PREFIX}").split("\0")[:-1]
    return {key: value for key, _, value in (entry.partition("\n") for entry in entries)}
