"""Locking and replacing files, so that a crash or a full disk loses nothing."""

import fcntl
import mmap
import os
import time
from _thread import get_ident
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from anvil_merge.errors import Busy

LOCK_WAIT_SECONDS = 60.0


def contents(path: str) -> bytes:
    """Read a file. A missing one is empty."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def mapped(path: str) -> bytes | mmap.mmap:
    """Map a file that nobody else will shorten."""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if os.fstat(file.fileno()).st_size else file.read()


def replace_end(path: str, keep: int, end: bytes) -> None:
    """Give a file of lines a new end without writing the rest again.

    The old end is first copied to beyond the new one. So if the process is killed, every old line is still there.
    """
    with open(path, "r+b") as file:
        file.seek(keep)
        old = file.read()
        try:
            with open(path, "ab") as appending:
                appending.write(b"\n" * (1 + max(len(end) - len(old), 0)) + old)
        except OSError:  # a full disk
            os.truncate(path, keep + len(old))
            raise
        file.seek(keep)
        file.write(end)
        file.truncate()


def replace(path: str, *parts: bytes | memoryview, durable: bool = True, mode: int | None = None) -> None:
    """Give a file new contents by rename, keeping its mode unless another is given."""
    path = os.path.realpath(path)
    temporary = f"{path}.{os.getpid()}-{get_ident()}.tmp"
    if mode is None and os.path.exists(path):
        mode = os.stat(path).st_mode
    try:
        with open(temporary, "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.writelines(parts)
            if durable:
                flush(file)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if durable:
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def locked(path: str, wait: float = LOCK_WAIT_SECONDS) -> Iterator[BinaryIO]:
    """Open the log for appending, under the lock that anvil takes too."""
    deadline = time.monotonic() + wait
    while True:
        with open(path, "ab", buffering=0) as file:
            _acquire(file.fileno(), path, deadline)
            if is_at(file, path):  # git or a rewrite may have replaced the file while we waited
                yield file
                return


@contextmanager
def folder_locked(path: str, wait: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Lock a file or folder of our own. That is not anvil's lock, so it never delays anvil."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _acquire(descriptor, path, time.monotonic() + wait)
        yield
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, path: str, deadline: float) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise Busy(f"another process holds the lock on {path}. Try again when it ends.") from None
            time.sleep(0.005)


def is_at(file: BinaryIO, path: str) -> bool:
    return os.path.exists(path) and os.path.samestat(os.fstat(file.fileno()), os.stat(path))


def append(file: BinaryIO, data: bytes) -> None:
    """Append and flush to disk. If the disk fills, take back the part that was written."""
    size = os.fstat(file.fileno()).st_size
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        flush(file)
    except OSError:
        file.truncate(size)
        raise


def last_line(path: str) -> bytes:
    """Return the last line that is not blank, and all that follows it."""
    data = mapped(path)
    end = len(data)
    while end and data[end - 1 : end].isspace():
        end -= 1
    return data[data.rfind(b"\n", 0, end) + 1 :]
