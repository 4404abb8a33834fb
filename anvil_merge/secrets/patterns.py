"""The rules as plain data, cached on disk because importing detect-secrets takes far longer than a usual scan."""

from __future__ import annotations

import marshal
import os
import sys
from binascii import crc32

# Kind, pattern, flags, triggers, name of the check, and mode.
Rule = tuple[str, str, int, tuple[str, ...], str, str]

# Modes. A token format has triggers in exact case. The others ignore case, and an anchored rule starts at its trigger.
TOKEN, CONTEXT, ANCHORED = "token", "context", "anchored"


def load() -> list[Rule]:
    """Return every rule, from the cache if it is intact and current."""
    try:
        key = _key()
    except OSError:  # Sources that cannot be read, as in a zip, cannot vouch for a cache.
        return build()
    path = os.path.join(cache_directory(), f"rules-{crc32(key):08x}")
    rules = _read(path, key)
    if rules is None:
        rules = build()
        _write(path, key, rules)
    return rules


def build() -> list[Rule]:
    """Return every rule, from the detectors. Where two find the same text, the earlier one names it."""
    from anvil_merge.secrets.rules import commands, contexts, stock, vendors

    return [
        (detector.secret_type, regex.pattern, regex.flags, detector.triggers, detector.check, detector.mode)
        for module in (stock, vendors, commands, contexts)
        for detector in module.DETECTORS
        for regex in detector.denylist
    ]


def cache_directory() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "anvil-merge")


def _key() -> bytes:
    """Identify everything that the rules are built from."""
    ours, theirs = os.path.dirname(__file__), _locate("detect_secrets")
    paths = [__file__, os.path.join(theirs, "__version__.py")]
    for directory in (os.path.join(ours, "rules"), os.path.join(theirs, "plugins")):
        paths += [f"{directory}/{name}" for name in sorted(os.listdir(directory)) if name.endswith(".py")]
    parts = [sys.version]
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            parts.append(f"{crc32(file.read()):08x}")
    return " ".join(parts).encode()


def _locate(package: str) -> str:
    """Return a package's directory without importing it, or importlib.util, which is slow too."""
    for finder in sys.meta_path:
        spec = finder.find_spec(package, None) if hasattr(finder, "find_spec") else None
        if spec and spec.origin:
            return os.path.dirname(spec.origin)
    raise FileNotFoundError(package)


def _seal(key: bytes, body: bytes) -> bytes:
    return b"%s %08x\n" % (key, crc32(body))


def _read(path: str, key: bytes) -> list[Rule] | None:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        size = len(_seal(key, b""))
        if data[:size] != _seal(key, data[size:]):
            return None
        rules: list[Rule] = marshal.loads(data[size:])
    except (OSError, EOFError, ValueError, TypeError):
        return None
    return rules


def _write(path: str, key: bytes, rules: list[Rule]) -> None:
    import contextlib
    import tempfile

    if not os.path.isabs(path):  # With no home directory, "~" would become a directory in the user's project.
        return
    body = marshal.dumps(rules)
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(path))
        try:
            with open(descriptor, "wb") as file:
                file.write(_seal(key, body) + body)
            os.replace(temporary, path)
        except OSError:
            os.unlink(temporary)
