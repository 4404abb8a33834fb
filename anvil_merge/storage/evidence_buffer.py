"""The evidence buffer: command output, backups and the originals of scrubbed events. They may hold secrets.

It belongs to the clone, so that `git worktree remove` and `git clean -x` take nothing. Only its owner can read it.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from anvil_merge import system
from anvil_merge.storage.layout import BUFFER, Folder

_OUTPUT = "output-{}.txt"
_DIGITS = 16


def location(folder: Folder) -> str:
    return os.path.join(folder.data, "evidence") if folder.worktree else folder.file(BUFFER)


def keep(folder: Folder, data: bytes, pattern: str) -> str:
    """Store bytes under a name in which {} stands for their digest. Return the path."""
    path = os.path.join(_make(folder), pattern.format(hashlib.sha256(data).hexdigest()[:_DIGITS]))
    system.replace(path, data, mode=system.PRIVATE)
    return path


def back_up(folder: Folder, data: bytes) -> str:
    return keep(folder, data, "backup-{}.bak")


def output_path(sha256: str) -> str:
    """Return the path to record for the output with this hash. It is valid from the folder of the log."""
    return os.path.join(BUFFER, _OUTPUT.format(sha256[:_DIGITS]))


@contextmanager
def keeping_output(folder: Folder, output: bytes) -> Iterator[str]:
    """Store a command's output in the clone and at its `output_path`, and yield its hash. A refusal takes it back."""
    sha256 = hashlib.sha256(output).hexdigest()
    is_new = locate_output(folder, sha256) is None
    kept = keep(folder, output, _OUTPUT)
    beside_log = os.path.join(folder.private(BUFFER), os.path.basename(kept))
    if beside_log != kept:
        system.replace(beside_log, output, durable=False, mode=system.PRIVATE)
    try:
        yield sha256
    except Exception:
        for path in (kept, beside_log) if is_new else ():
            system.remove(path)
        raise


def locate_output(folder: Folder, sha256: str) -> tuple[str, bytes] | None:
    """Return the path and bytes of the output with this hash, if any worktree wrote it and it is unchanged."""
    if not (sha256.isascii() and sha256.isalnum()):  # it comes from an event, and becomes part of a path
        return None
    for place in _places(folder):
        with suppress(OSError), open(os.path.join(place, _OUTPUT.format(sha256[:_DIGITS])), "rb") as file:
            if hashlib.sha256(output := file.read()).hexdigest() == sha256:
                return file.name, output
    return None


def paths(folder: Folder, prefix: str, suffix: str = "") -> list[str]:
    """List the kept files whose names start and end so, in order of name."""
    found = {name: os.path.join(place, name) for place in reversed(_places(folder)) for name in _names(place)}
    return [found[name] for name in sorted(found) if name.startswith(prefix) and name.endswith(suffix)]


def adopt(folder: Folder) -> None:
    """Copy to the clone what version 0.1 kept only in this worktree. anvil's own files there are left alone."""
    beside_log = folder.dot_anvil.file(BUFFER)
    for name in set(_names(beside_log)) - set(_names(location(folder))):
        if name.startswith(("output-", "backup-", "scrub-")) and not name.endswith(".tmp"):
            system.replace(
                os.path.join(_make(folder), name), system.contents(os.path.join(beside_log, name)), mode=system.PRIVATE
            )


def _make(folder: Folder) -> str:
    if not folder.worktree:
        return folder.private(BUFFER)
    with suppress(OSError):
        folder.make_data()
        system.make_folder(location(folder), 0o700)
    if os.access(location(folder), os.W_OK):
        return location(folder)
    return folder.private(BUFFER)  # some sandboxes make git's folder read-only


def _places(folder: Folder) -> list[str]:
    worktrees = folder.worktree.all() if folder.worktree else []
    return [location(folder), *(folder.in_worktree(worktree).file(BUFFER) for worktree in worktrees)]


def _names(place: str) -> list[str]:
    try:
        return os.listdir(place)
    except (FileNotFoundError, PermissionError):  # the second is another user's buffer
        return []
