"""The errors that users are meant to read."""


class Refusal(Exception):
    """Something that will not be done. The message says what, why and what to do next."""


class Busy(Refusal):
    """Another process holds a lock."""


class NoLocks(Refusal):
    """A file system cannot lock files, so two writers could overwrite each other."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"the file system that holds {path} has no locks, as on some network mounts, so nothing was written. "
            "Turn locking on for that mount, or use a clone on a local disk."
        )


class ReadOnly(Refusal):
    """git's folder cannot be written."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"git's folder is read-only, as in some sandboxes, so nothing was written. Allow writes to {path}, "
            "or use the MCP server, which runs outside the sandbox."
        )


def describe(problem: Refusal | OSError) -> str:
    """Return the message for an error that stopped a command."""
    if isinstance(problem, OSError):
        return f"{problem.filename or 'a write failed'}: {problem.strerror or problem}. Nothing was lost."
    return str(problem)


class Unknown(Refusal):
    """A name stands for nothing in the project."""

    def __init__(self, name: str, what: str = "id") -> None:
        super().__init__(f"there is no {what} {name[:100]}. `anvil-merge status` lists what there is.")
