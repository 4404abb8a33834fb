"""Looking at a command from the inside: what it holds at each step, and what it does if a step fails."""

import errno
import fcntl
import os
from contextlib import contextmanager

import pytest

from anvil_merge import system
from anvil_merge.errors import Refusal


class Killed(BaseException):
    """The process ends here. No handler for an error runs."""


def disk_full():
    return OSError(errno.ENOSPC, "No space left on device")


def refusal(attempt, *arguments, **options):
    with pytest.raises(Refusal) as refused:
        attempt(*arguments, **options)
    return refused.value


@contextmanager
def before(owner, name, look):
    """Call `look` before each call of a function, with its arguments. Yield the list of its answers.

    The block must call the function.
    """
    real, answers, calls = getattr(owner, name), [], []

    def watched(*arguments, **options):
        calls.append(name)
        answers.append(look(*arguments))
        return real(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, watched)
        yield answers
    assert calls, f"{name} was not called"


def once_before(owner, name, interruption):
    """Let something happen just before the first call of a function."""
    waiting = [interruption]
    return before(owner, name, lambda *_: waiting and waiting.pop()())


def failing(owner, name, error=None, when=lambda *_: True):
    """Make a function raise an error, by default that of a full disk."""

    def fail(*arguments):
        if when(*arguments):
            raise error or disk_full()

    return before(owner, name, fail)


@contextmanager
def killed_before(owner, name, when=lambda *_: True):
    with failing(owner, name, Killed(), when), pytest.raises(Killed):
        yield


@contextmanager
def holding(path):
    """Hold a lock as another process would. Raise BlockingIOError if it is taken."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def is_locked(path):
    try:
        with holding(path):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


def locks_held(folder):
    """Name those of a project's locks that another process could not take just now."""
    places = {"sync": folder.sync_lock, "root": folder.root, "log": folder.log, "projection": folder.path}
    places |= {"aliases": folder.data, "clone": folder.worktree.common_dir}
    return {name for name, path in places.items() if is_locked(path)}


def locks_at(folder, owner, name):
    """Yield a list of the locks that are held at each call of a function."""
    return before(owner, name, lambda *_: locks_held(folder))


@contextmanager
def never_waiting():
    """Fail if the block is ready to wait for a lock that is taken."""

    def check(_, path, wait):
        assert wait <= 0 or not is_locked(path), f"it would wait {wait} seconds for {path}"

    with before(system, "lock", check):
        yield


@contextmanager
def flushes():
    """Yield a function that tells whether a file, as it is now, would outlast a power cut."""
    sizes, names = set(), set()

    def note_file(file):
        file.flush()
        found = os.fstat(file.fileno())
        sizes.add((found.st_ino, found.st_size))

    def note_folder(path):
        names.update((entry.path, entry.inode()) for entry in os.scandir(path))

    def is_durable(path, renamed=False):
        found = os.stat(path)
        is_named = (os.path.realpath(path), found.st_ino) in names
        return (found.st_ino, found.st_size) in sizes and (is_named or not renamed)

    flush, flush_folder = system.flush, system.flush_folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(system, "flush", lambda file: (note_file(file), flush(file)))
        patch.setattr(system, "flush_folder", lambda path: (note_folder(path), flush_folder(path)))
        yield is_durable


def mode_of(path):
    return os.stat(path).st_mode & 0o777
