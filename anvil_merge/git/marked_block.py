"""Our marked block in someone else's file. Its first line records enough to restore every byte."""

import os
import re

from anvil_merge import system

_BEGIN, _END = b"# >>> anvil-merge >>>", b"# <<< anvil-merge <<<\n"
_CREATED, _NEWLINE = b" (made this file)", b" (ended the line above)"
_BLOCK = re.compile(rb"(?s)" + _BEGIN + rb"([^\n]*)\n(.*?)" + _END)
SHEBANG = b"#!/bin/sh\n"


def body(path: str) -> str | None:
    found = _BLOCK.search(system.contents(path)) if os.path.isfile(path) else None
    return os.fsdecode(found[2]) if found else None


def block(text: str, note: bytes = b"") -> bytes:
    return _BEGIN + note + b"\n" + os.fsencode(text) + _END


def is_alone(path: str) -> bool:
    """Tell whether we made a script, and it holds nothing but our block."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    text = system.contents(path)
    return _CREATED in text and _BLOCK.sub(b"", text) == SHEBANG


def put(path: str, text: str, script: bool = False) -> None:
    """Add or renew the block: in a script after the shebang, so that it precedes any `exec`; otherwise at the end."""
    old = system.contents(path)
    if found := _BLOCK.search(old):
        if found[2] != os.fsencode(text):
            system.replace(path, old[: found.start(2)], os.fsencode(text), old[found.end(2) :])
        return
    made = not os.path.exists(path)
    old = SHEBANG if made and script else old
    at = (old.find(b"\n") + 1 or len(old)) if script else len(old)
    newline = b"\n" if old[:at] and not old[:at].endswith(b"\n") else b""
    note = _CREATED if made else _NEWLINE if newline else b""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    system.replace(path, old[:at], newline, block(text, note), old[at:], mode=0o755 if made and script else None)


def remove(path: str) -> None:
    old = system.contents(path) if os.path.isfile(path) else b""
    if found := _BLOCK.search(old):
        before, after = old[: found.start()], old[found.end() :]
        rest = before[:-1] if found[1] == _NEWLINE and not after else before + after
        if found[1] == _CREATED and rest in (b"", SHEBANG):
            os.unlink(path)
        else:
            system.replace(path, rest)
