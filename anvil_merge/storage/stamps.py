"""Telling that a file is unchanged without reading it, by the test that git trusts: inode, size, mtime and ctime.

A file system's clock moves in ticks. A file that changed in the current tick can change again and keep its stamp,
which git calls racy. So a stamp vouches for content only if the file was older than the moment of reading it.
"""

import os
from collections.abc import Iterable
from typing import BinaryIO

RACY = ""  # vouches for nothing


def of(sources: Iterable[str | int], before: int | None = None) -> str:
    """Stamp some files, given as paths or descriptors. With `before`, return RACY unless all are older than that."""
    stamps = []
    for source in sources:
        try:
            found = os.stat(source)
        except OSError:
            stamps.append("absent")
            continue
        if before is not None and max(found.st_mtime_ns, found.st_ctime_ns) >= before:
            return RACY
        stamps.append(f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
    return ", ".join(stamps)


def now(folder: str) -> int:
    """Read the clock of a folder's file system, which on a network is not ours. Return 0 if it is read-only."""
    try:
        os.utime(folder)
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0


def after_writing(file: BinaryIO) -> str:
    """Stamp a file that we have just written, which would be racy as it stands.

    Its mtime is moved a nanosecond back, into a tick that has passed. Any later write then gives it another.
    """
    written = os.fstat(file.fileno())
    try:
        os.utime(file.fileno(), ns=(written.st_atime_ns, written.st_mtime_ns - 1))
    except OSError:  # only its owner may
        return RACY
    if os.fstat(file.fileno()).st_size != written.st_size:
        return RACY
    return of([file.fileno()])
