"""Using a second core for work that holds the interpreter's lock."""

import marshal
import os
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=tuple[Any, ...])


def start(work: Callable[[], T]) -> Callable[[], T]:
    """Start a function in a forked child, and return one that waits for its result, which must be plain data.

    `multiprocessing` would take as long to import as this saves. If the child fails in any way, its work is done here.
    """
    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = None
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as pipe:
                pipe.write(marshal.dumps(work()))
        finally:
            os._exit(0)
    os.close(writer)

    def result() -> T:
        with open(reader, "rb") as answer:
            data = answer.read()
        if child:
            os.waitpid(child, 0)
        try:
            found: T = marshal.loads(data)
        except (EOFError, ValueError):
            return work()
        return found

    return result


def both(here: Callable[[], T], there: Callable[[], T]) -> tuple[T, T]:
    """Run two functions at once, the second in a child."""
    theirs = start(there)
    try:
        ours = here()
    finally:
        second = theirs()
    return ours, second
