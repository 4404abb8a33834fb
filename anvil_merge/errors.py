"""The errors that users are meant to read, and the codes by which programs tell them apart."""

from enum import StrEnum


class Code(StrEnum):
    """Why a command did nothing. docs/reference/conventions.md says what a loop should do about each."""

    REFUSED = "refused"  # for any reason that has no code of its own
    UNKNOWN = "unknown"
    NO_PROJECT = "no_project"
    TAKEN = "taken"
    NOT_READY = "not_ready"
    NOTHING_FREE = "nothing_free"
    ALL_DONE = "all_done"
    NOT_HOLDER = "not_holder"
    UNREACHABLE = "unreachable"
    REJECTED = "rejected"
    CROWDED = "crowded"
    BUSY = "busy"
    NOT_JOINED = "not_joined"
    BAD_BRANCH = "bad_branch"
    REWOUND = "rewound"
    BROKEN_LOG = "broken_log"
    SECRET = "secret"
    READ_ONLY = "read_only"
    NO_LOCKS = "no_locks"
    IO = "io"


class Refusal(Exception):
    """Something that will not be done. The message says what, why and what to do next."""

    code = Code.REFUSED
    is_final = False  # it is known that trying again will not help, though its code says to

    def __init__(self, message: str, code: Code | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Unknown(Refusal):
    """A name stands for nothing in the project."""

    code = Code.UNKNOWN

    def __init__(self, name: str, what: str = "id") -> None:
        super().__init__(f"there is no {what} {echoed(name)}. `anvil-merge status` lists what there is.")


class Busy(Refusal):
    """Another process holds a lock."""

    code = Code.BUSY


class NoLocks(Refusal):
    """A file system cannot lock files, so two writers could overwrite each other."""

    code = Code.NO_LOCKS

    def __init__(self, path: str) -> None:
        super().__init__(
            f"the file system that holds {path} has no locks, as on some network mounts, so nothing was written. "
            "Turn locking on for that mount, or use a clone on a local disk."
        )


class ReadOnly(Refusal):
    """git's folder cannot be written."""

    code = Code.READ_ONLY

    def __init__(self, path: str) -> None:
        super().__init__(
            f"git's folder is read-only, as in some sandboxes, so nothing was written. Allow writes to {path}, "
            "or use the MCP server, which runs outside the sandbox."
        )


def echoed(name: str) -> str:
    """Return a name to repeat in a message. A long one is not cut short, as half a secret could not be redacted."""
    return name if len(name) <= 100 else "of that name"


def describe(problem: Refusal | OSError) -> str:
    """Return the message for an error that stopped a command."""
    if isinstance(problem, OSError):
        return f"{problem.filename or 'a write failed'}: {problem.strerror or problem}. Nothing was lost."
    return str(problem)


def as_json(problem: Refusal | OSError) -> dict[str, dict[str, str]]:
    """Return an error as `--json` and the MCP server give it."""
    code = problem.code if isinstance(problem, Refusal) else Code.IO
    return {"error": {"code": code.value, "message": describe(problem)}}
