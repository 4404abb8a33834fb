"""Our two git filters, which change no byte. git runs them when no hook does: see hooks/clean and hooks/smudge."""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.git.worktree_folders import INSTALLATION
from anvil_merge.install import hook_scripts
from anvil_merge.log.paths import FOLDER, LOG

GATE, KEEP = "anvil-gate", "anvil-keep"

_CONFIG = "attributes.config"
# The condition is always true. It keeps this apart from [include], in which the order of the hooks' files matters.
INCLUDE = ("includeif.gitdir:/**.path", f"{INSTALLATION}/{_CONFIG}")

_COPY = "PATH=$PATH:/usr/bin:/bin exec cat"  # a GUI client may give git no PATH


def _command(script: str) -> str:
    """Return the command that runs a script and then copies. A script that is damaged or gone cannot touch the data."""
    run = '[ ! -f "$anvil_hook" ] || /bin/sh "$anvil_hook" %f </dev/null >&2'
    return f"{hook_scripts.locate(script)}; {run}; [ $? != 1 ] || exit 1; {_COPY}"


_FILTERS = {
    f"filter.{GATE}.clean": _command("clean"),
    f"filter.{GATE}.smudge": _COPY,
    f"filter.{GATE}.required": "true",  # so that it can refuse. It is fatal without the two above.
    f"filter.{KEEP}.smudge": _command("smudge"),
}


def attach(config: Config) -> None:
    """Name the filters in core.attributesFile, which every .gitattributes overrides.

    A file has one filter, so ours must give way to another, such as git-crypt's, whenever that is added. There is also
    only one core.attributesFile, so a user who has their own goes without our filters.
    """
    repo, named = config.repo, config.values("core.attributesfile")
    config.add(*INCLUDE)
    ours = hook_scripts.home(repo, "attributes")
    lines = f"**/{FOLDER}/{LOG} filter={GATE}\n**/{FOLDER}/.gitattributes filter={KEEP}\n"
    names_their_own = any(not name.endswith(f"/{INSTALLATION}/attributes") for name in named)
    with suppress(OSError):  # a reader who sees the clone under another path may have no right to write here
        if names_their_own or system.size_of(users_attributes()):
            hook_scripts.write_config(repo, _CONFIG, {})
        else:
            hook_scripts.write(ours, lines.encode())
            hook_scripts.write_config(repo, _CONFIG, {**_FILTERS, "core.attributesFile": ours})


def users_attributes() -> str:
    """Return the file that git reads when core.attributesFile is not set."""
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "attributes")


def own_paths(repo: Repo) -> list[str]:
    """Return the files that `attach` writes. They change when the clone moves, which is no repair to tell of."""
    return [hook_scripts.home(repo, name) for name in ("attributes", _CONFIG)]
