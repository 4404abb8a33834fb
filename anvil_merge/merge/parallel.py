"""Using a second core for work that holds the interpreter's lock."""

import marshal
import os
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=tuple[Any, ...])


def both(here: Callable[[], T], there: Callable[[], T]) -> tuple[T, T]:
    """Run two functions at once, the second in a forked child. Its result must be plain data.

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
                pipe.write(marshal.dumps(there()))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as answer:
        first, data = here(), answer.read()
    if child:
        os.waitpid(child, 0)
    try:
        return first, marshal.loads(data)
    except (EOFError, ValueError):
        return first, there()
