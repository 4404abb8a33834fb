"""Using a second core for work that holds the interpreter's lock.

`multiprocessing` would take as long to import as this saves.
"""

import marshal
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from anvil_merge import system

T = TypeVar("T")
_MOST_JOBS = 256  # a job's number is one byte

_allowed = False


def allow() -> None:
    """Let this process fork. Only our own command line calls this: a library user's process is not ours to copy."""
    global _allowed
    _allowed = True


def start(jobs: Sequence[Callable[[], T]]) -> Callable[[], list[T]]:
    """Start on some jobs in a forked child. Their results must be plain data.

    The function that this returns takes on the jobs that are left, and gives all the results in order. Call it once.
    If the child fails in any way, its jobs are done again here, so their errors are raised here.
    """
    queue, filling = os.pipe()
    os.write(filling, bytes(range(len(jobs))))
    os.close(filling)

    def work() -> dict[int, T]:
        done = {}
        while taken := os.read(queue, 1):
            done[taken[0]] = jobs[taken[0]]()
        return done

    from_child = _in_a_child(work)

    def results() -> list[T]:
        try:
            done = work()
        finally:
            os.read(queue, _MOST_JOBS)  # after an error, the child need not go on
            os.close(queue)
            answer = from_child()
        with suppress(EOFError, ValueError):
            done |= marshal.loads(answer)
        return [done[number] if number in done else job() for number, job in enumerate(jobs)]

    return results


def _in_a_child(work: Callable[[], Any]) -> Callable[[], bytes]:
    """Return a function that waits for the child, and gives its result as marshal wrote it, or less if it failed."""
    reader, writer = os.pipe()
    child = system.fork() if _allowed else None
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as pipe:
                pipe.write(marshal.dumps(work()))
        finally:
            os._exit(0)
    os.close(writer)

    def answer() -> bytes:
        with open(reader, "rb") as pipe:
            data = pipe.read()
        if child:
            os.waitpid(child, 0)
        return data

    return answer
