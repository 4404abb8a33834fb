"""Each call that differs between platforms: locking, replacing, flushing and stamping files, and handling processes.

A port to another platform starts here.
"""

import errno
import fcntl
import mmap
import os
import signal
import stat
import sys
import time
from _thread import _count as other_threads
from _thread import get_ident
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from anvil_merge.errors import Busy, NoLocks

LOCK_WAIT_SECONDS = 60.0
PRIVATE = 0o600
RACY = ""  # the stamp that vouches for nothing

_LONGEST_TICK_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.05


# Reading


def contents(path: str) -> bytes:
    """Read a file. A missing one is empty."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def read_range(path: str, start: int, size: int = -1) -> bytes:
    """Read part of a file. A negative `start` counts from its end, and a missing file is empty."""
    try:
        with open(path, "rb") as file:
            file.seek(start if start >= 0 else max(os.fstat(file.fileno()).st_size + start, 0))
            return file.read(size)
    except FileNotFoundError:
        return b""


def mapped(path: str) -> bytes | mmap.mmap:
    """Map a file into memory. Nobody may shorten it meanwhile, as reading would then kill this process."""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if os.fstat(file.fileno()).st_size else file.read()


def last_line(path: str, stop: int | None = None) -> bytes:
    """Return a file's last line that is not blank, and all that follows it. The file is taken to end at `stop`."""
    size, stop = 1 << 12, size_of(path) if stop is None else stop
    while True:
        end = read_range(path, max(stop - size, 0), min(size, stop))
        start = end.rfind(b"\n", 0, len(end.rstrip())) + 1
        if start or size >= stop:
            return end[start:]
        size *= 16


def size_of(path: str) -> int:
    """Return a file's size, or 0 if it cannot be reached."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def is_writable(path: str) -> bool:
    """Tell whether a file can be changed or, if there is none, made."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.access(path, os.R_OK | os.W_OK)


def is_at(file: BinaryIO, path: str) -> bool:
    """Tell whether an open file is still the one at a path."""
    return os.path.exists(path) and os.path.samestat(os.fstat(file.fileno()), os.stat(path))


# Writing


def make_folder(path: str, mode: int = 0o777) -> str:
    """Make a folder and its parents, unless they exist. Return its path."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(os.path.abspath(path)))
        with suppress(FileExistsError):
            os.mkdir(path, mode)
            _inherit_access(path)
    return path


def make_file(path: str, mode: int = 0o666) -> str:
    """Make an empty file, unless it exists. Return its path."""
    if not os.path.exists(path):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, mode))
        _inherit_access(path)
    return path


def open_to_group(folder: str, access: int) -> None:
    """Give the group some permissions on a folder, and on all that is made in it from now on."""
    os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | access | stat.S_ISGID)


def _inherit_access(path: str) -> None:
    """Give a new file or folder the access that a shared parent folder gives its group.

    Under `core.sharedRepository` git marks its folders with the setgid bit, and lets the group use all in them.
    """
    parent = os.stat(os.path.dirname(os.path.abspath(path))).st_mode
    if parent & stat.S_ISGID:
        found = os.stat(path).st_mode
        access = stat.S_IRWXG if found & stat.S_IXUSR else stat.S_IRGRP | stat.S_IWGRP
        with suppress(PermissionError):  # another user made it at the same moment
            os.chmod(path, stat.S_IMODE(found) | parent & access)


def replace(path: str, *parts: bytes | memoryview, durable: bool = True, mode: int | None = None) -> None:
    """Give a file new contents by rename. It keeps its mode unless another is given."""
    with replacing(path, durable, mode) as file:
        file.writelines(parts)


@contextmanager
def replacing(path: str, durable: bool = True, mode: int | None = None) -> Iterator[BinaryIO]:
    """Yield a new file that takes a path's place if the block ends well."""
    path = os.path.realpath(path)
    temporary = f"{path}.{os.getpid()}-{get_ident()}.tmp"
    is_new = not os.path.exists(path)
    if mode is None and not is_new:
        mode = os.stat(path).st_mode
    try:
        with open(temporary, "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            if is_new:
                _inherit_access(temporary)
            yield file
            if durable:
                flush(file)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if durable:
        flush_folder(os.path.dirname(path))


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


def append(file: BinaryIO, data: bytes) -> None:
    """Append to a file and flush it to disk. If the disk fills, take back the part that was written."""
    size = os.fstat(file.fileno()).st_size
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        flush(file)
    except OSError:
        file.truncate(size)
        raise


def remove(path: str) -> None:
    """Delete a file, if it exists."""
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)


def hard_link(target: str, path: str) -> None:
    """Give a file a second name. Raise FileExistsError if that name is taken."""
    os.link(target, path)


def symbolic_link(target: str, path: str) -> None:
    os.symlink(target, path)


def flush(file: BinaryIO) -> None:
    """Put a file's data on the disk."""
    file.flush()
    _flush(file.fileno())


def flush_folder(path: str) -> None:
    """Put a rename within a folder on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _flush(descriptor)
    finally:
        os.close(descriptor)


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        with suppress(OSError):  # which network mounts raise
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


# Locking. The kernel frees a lock when its holder is killed.


@contextmanager
def locked(path: str, wait: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Lock a file or folder that exists. Raise Busy after so many seconds."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        lock(descriptor, path, wait)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def open_locked(path: str, wait: float = LOCK_WAIT_SECONDS) -> Iterator[BinaryIO]:
    """Open a file that exists for reading and appending, under the lock that anvil takes on its log."""
    deadline = time.monotonic() + wait
    while True:
        with open(os.open(path, os.O_RDWR | os.O_APPEND), "r+b", buffering=0) as file:
            lock(file.fileno(), path, deadline - time.monotonic())
            if is_at(file, path):  # git or a rewrite may have replaced the file while we waited
                yield file
                return


def lock(descriptor: int, path: str, wait: float) -> None:
    """Lock an open file until it is closed. Raise Busy after so many seconds."""
    start = time.monotonic()
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if (waited := time.monotonic() - start) >= wait:
                raise Busy(f"another process holds the lock on {path}. Try again when it ends.") from None
            time.sleep(min(0.005 + waited / 20, _LONGEST_POLL_SECONDS))
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS, errno.EBADF):
                raise NoLocks(path) from None
            raise


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


# Stamping. A stamp tells that a file is unchanged without reading it, by the test that git trusts. A file system's
# clock moves in ticks, so a file that changed in the current tick can change again and keep its stamp. git calls
# such a stamp racy.


def stamp(sources: Iterable[str | int], before: int | None = None) -> str:
    """Describe some files, given as paths or descriptors. With `before`, return RACY unless all are older than that."""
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


def file_clock(folder: str) -> int:
    """Read the clock of a folder's file system, which on a network is not ours. Return 0 if it is read-only."""
    try:
        os.utime(folder)
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0


def stamp_after_writing(file: BinaryIO, folder: str) -> str:
    """Stamp a file that we have just written, once the tick of that write has passed. The caller holds its lock."""
    written, deadline = stamp([file.fileno()]), time.monotonic() + _LONGEST_TICK_SECONDS
    while (now := stamp([file.fileno()], before=file_clock(folder))) == RACY and time.monotonic() < deadline:
        time.sleep(0.0005)
    return written if now == written else RACY


# Processes


def fork() -> int | None:
    """Fork, and return the child's id, or 0 in the child. Return None where a fork is not safe or fails.

    Another thread may hold a lock that the child would wait for, and macOS's libraries do not survive a fork.
    """
    if sys.platform != "linux" or other_threads():
        return None
    try:
        return os.fork()
    except OSError:
        return None


def stop_session(process_id: int) -> None:
    """Stop a process that leads a session, with all that it started. SIGTERM lets git remove its lock files."""
    with suppress(ProcessLookupError):
        os.killpg(process_id, signal.SIGTERM)


def is_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)  # signal 0 only asks
    except (OSError, OverflowError):
        return False
    return True


def command_lines_of_ancestors() -> Iterator[list[str]]:
    """Yield the command line of this process's parent, then of its parent, and so on, as far as they can be read."""
    describe = _process_from_proc if os.path.exists("/proc/self/cmdline") else _process_from_ps
    process_id = os.getppid()
    with suppress(OSError, ValueError, IndexError):
        while process_id:
            process_id, words = describe(process_id)
            yield words


def _process_from_proc(process_id: int) -> tuple[int, list[str]]:
    parent = contents(f"/proc/{process_id}/stat").rpartition(b")")[2].split()[1]
    return int(parent), os.fsdecode(contents(f"/proc/{process_id}/cmdline")).split("\0")


def _process_from_ps(process_id: int) -> tuple[int, list[str]]:
    """Ask `ps`, as macOS has no /proc. It does not show where an argument with a space in it ends."""
    import subprocess  # the driver starts no process, and does not pay for this

    command = ["ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(process_id)]
    parent, *words = os.fsdecode(subprocess.run(command, capture_output=True, env={"PATH": os.defpath}).stdout).split()
    return int(parent), words
