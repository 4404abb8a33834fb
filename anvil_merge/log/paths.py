"""The names of a project's log files, and how messages show a path."""

import os

FOLDER = ".anvil"
LOG = "events.jsonl"
ARCHIVE_PREFIX = "events-archive-"
LOGS = (LOG, f"{ARCHIVE_PREFIX}*.jsonl")


def is_archive(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith(ARCHIVE_PREFIX) and name.endswith(".jsonl")


def is_log(path: str) -> bool:
    """Tell whether a path names a live log or an archive."""
    return os.path.basename(path) == LOG or is_archive(path)


def shown(path: str) -> str:
    """Return a path as messages give it."""
    relative = os.path.relpath(path, os.environ.get("GIT_PREFIX") or ".")  # in a hook, from where the user ran git
    return relative if len(relative) < len(path) else path
