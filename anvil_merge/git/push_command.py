"""The `git push` that runs our hook. git tells a hook none of its options, so they are read from its process."""

import os
import subprocess
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system

_TAKE_A_VALUE = ("--push-option", "--repo", "--receive-pack", "--exec", "--recurse-submodules")
_MOST_ANCESTORS = 16  # shells and hook managers stand between git and us


class Process(NamedTuple):
    parent: int
    words: list[str]


class Options(NamedTuple):
    dry_run: bool = False
    mirror: bool = False


def options() -> Options:
    """Read those of the nearest push among this process's ancestors. git runs an alias as a new process, spelt out."""
    describe = from_proc if os.path.exists("/proc/self/cmdline") else from_ps
    pid = os.getppid()
    with suppress(OSError, ValueError, IndexError):
        for _ in range(_MOST_ANCESTORS):
            pid, words = describe(pid)
            if "push" in words and "git" in map(os.path.basename, words[: words.index("push")]):
                return parse(words[words.index("push") + 1 :])
    return Options()


def parse(arguments: list[str]) -> Options:
    """git takes `--dry` for `--dry-run`, and `-fn` for `-f -n`. In `-on` and `-o -n` the rest is a value."""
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


def from_proc(pid: int) -> Process:
    parent = system.contents(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1]
    return Process(int(parent), os.fsdecode(system.contents(f"/proc/{pid}/cmdline")).split("\0"))


def from_ps(pid: int) -> Process:
    """macOS has no /proc. `ps` does not show where an argument with a space in it ends."""
    command = ["ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
    parent, *words = os.fsdecode(subprocess.run(command, capture_output=True, env={"PATH": os.defpath}).stdout).split()
    return Process(int(parent), words)
