"""Keeping secrets out of what the program prints, whoever wrote it: git, an event, or the user's own argument.

The rules are slow to load, and most output is words, ids and times. So they are loaded only for a text that has
something else, or in a project that has rules of its own.
"""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.log.paths import FOLDER
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_config_paths import rule_files

if TYPE_CHECKING:
    from anvil_merge.secrets.policy import Policy

_DIGITS, _HEX_LETTERS = b"0123456789", b"abcdef"
_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
# With this table each character stands for its class: a digit, a small letter or a capital.
_CLASSES = bytes.maketrans(_DIGITS + _LETTERS + _LETTERS.upper(), b"0" * 10 + b"a" * 26 + b"A" * 26)
_ALIKE = bytes.maketrans(_DIGITS + _LETTERS + _LETTERS.upper(), b"0" * 62)
# Once hexadecimal letters are left out, no word, id, alias or time of ours has these. Nearly every secret has one.
_MIXED = (b"a0", b"0a", b"aA", b"AA0", b"0AA")
_SIGNS = (b"=", b"://", b"$ ")
_APART = bytes.maketrans(b'",', b"  ")
_SHORTEST = 8
_LONG = (b"0" * 17, b"-0000-0000-0000-")
_LABELLED = rb"""pass(?:w|ph)[a-z]* ?(?:["':\\]|is )| -[ap] ?[a-z'"]"""  # after which even plain words can be a secret
_SECTION = rb"""secrets["']?\s*:|\0"""  # or UTF-16
_FEW = 8
_WHOLE_BYTES = 1 << 14  # a longer object is judged a member at a time
_TELLING_KEYS = frozenset(("action", "payload_json", "output"))  # but not an event, or an output beside its command


class Mask:
    """Redacts text by the rules of the project at a path."""

    def __init__(self, start: str) -> None:
        self._folder: Folder | None = None
        self._policy: Policy | None = None
        self._has_own_rules = False
        with suppress(OSError):  # the folder may be gone
            self._folder = Folder.find(start) or Folder(os.path.join(start, FOLDER))
            self._has_own_rules = any(re.search(_SECTION, system.contents(path)) for path in rule_files(self._folder))

    def text(self, text: str) -> str:
        return str(self._redacted(text)) if self._may_hold_secret(text.encode(errors="replace")) else text

    def rows(self, rows: list[list[str]]) -> list[list[str]]:
        """Redact the cells of a table, each on its own."""
        if not self._may_hold_secret("\t".join(map("\t".join, rows)).encode(errors="replace")):
            return rows
        if len(rows) > _FEW:
            return [row for part in _parts(rows) for row in self.rows(part)]
        return [list(map(self.text, row)) for row in rows]

    def value(self, value: Any) -> Any:
        """Redact a JSON value, in which a key may give its member away."""
        import orjson

        if isinstance(value, list) and len(value) > _FEW**2 and isinstance(value[0], dict):
            return [item for part in _parts(value) for item in self.value(part)]
        try:
            spelt = orjson.dumps(value)
        except orjson.JSONEncodeError:  # integers past 64 bits, and lone surrogates
            return self._redacted(value)
        if len(spelt) > _WHOLE_BYTES and isinstance(value, dict) and _TELLING_KEYS.isdisjoint(value):
            return {key: self.value(item) for key, item in value.items()}
        if not self._may_hold_secret(spelt):
            return value
        is_listing = isinstance(value, list) and isinstance(next(iter(value), None), dict)
        return list(map(self.value, value)) if is_listing else self._redacted(value)

    def _may_hold_secret(self, plain: bytes) -> bool:
        if self._has_own_rules or any(sign in plain for sign in _SIGNS):
            return True
        if _is_unusual(plain):  # look again without the short words, as OAuth2 and k8s are no secrets
            words = {word for word in set(plain.translate(_APART).split()) if len(word) >= _SHORTEST}
            if _is_unusual(b" ".join(words)):
                return True
        lower = plain.lower()
        return (b"pass" in lower or b" -" in lower) and re.search(_LABELLED, lower) is not None

    def _redacted(self, value: Any) -> Any:
        from anvil_merge.secrets.policy import BUILT_IN
        from anvil_merge.storage.secret_policy import policy_of

        with suppress(Refusal, OSError):  # this text may be the very message about a mistake in the team's rules
            if self._policy is None:
                self._policy = BUILT_IN
                self._policy = policy_of(self._folder) if self._folder else BUILT_IN
            return self._policy.masked(value)
        return BUILT_IN.masked(value)


def _parts(items: list[Any]) -> list[list[Any]]:
    """Cut a long list into a few parts, most of which will pass the cheap test."""
    size = len(items) // _FEW + 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _is_unusual(text: bytes) -> bool:
    classes, alike = text.translate(_CLASSES, _HEX_LETTERS), text.translate(_ALIKE)
    return any(sign in classes for sign in _MIXED) or any(sign in alike for sign in _LONG)
