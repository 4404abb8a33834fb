"""The `git push` that runs our hook. git tells a hook none of its options, so they are read from its process."""

import os
from typing import NamedTuple

from anvil_merge import system

_TAKE_A_VALUE = ("--push-option", "--repo", "--receive-pack", "--exec", "--recurse-submodules")


class Options(NamedTuple):
    dry_run: bool = False
    mirror: bool = False


def options() -> Options | None:
    """Read those of the nearest push among this process's ancestors, or return None if none can be seen.

    Shells and hook managers stand between git and us. git runs an alias as a new process, spelt out.
    """
    for words in system.command_lines_of_ancestors():
        if "push" in words and "git" in map(os.path.basename, words[: words.index("push")]):
            return parse(words[words.index("push") + 1 :])
    return None


def parse(arguments: list[str]) -> Options:
    """Read the options of `git push`.

    git takes `--dry` for `--dry-run`, and `-fn` for `-f -n`. In `-on` and `-o -n` the rest is a value.
    """
    dry_run, mirror, words = False, False, iter(arguments)
    for word in words:
        if word in _TAKE_A_VALUE:
            next(words, None)
        elif word.startswith(("--dr", "--no-dr")):
            dry_run = word.startswith("--dr")
        elif word.startswith(("--m", "--no-m")):
            mirror = word.startswith("--m")
        elif word.startswith("-") and not word.startswith("--"):
            letters, takes_value, value = word.partition("o")
            dry_run = dry_run or "n" in letters
            if takes_value and not value:
                next(words, None)
    return Options(dry_run, mirror)
