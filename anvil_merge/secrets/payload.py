"""Find and redact the secrets in a decoded JSON value."""

from __future__ import annotations

import re

from anvil_merge.secrets.detect import Span, marker, outermost, scan
from anvil_merge.secrets.rules.encodings import from_base64, to_base64
from anvil_merge.secrets.rules.structure import Place, of_item, of_key, of_member

TYPE_CHECKING = False  # Importing typing would cost a commit more than its scan does.
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, NamedTuple

    from anvil_merge.secrets.rules.occurrences import Occurrences

    class Hit(NamedTuple):
        field: str
        kind: str
        secret: str

    _Path = tuple[str | int, ...]
else:
    from collections import namedtuple

    Hit = namedtuple("Hit", ["field", "kind", "secret"])

# Short words, digests and timestamps: most strings of an event, and secret only under a telling name.
_inert = re.compile(r"[\w.-]{0,15}|[0-9a-f]+|[0-9:.TZ+-]+", re.ASCII).fullmatch
_NOWHERE: Place = ("", "", False)
_REDACTION_ROUNDS = 8


def find(value: object, field: str = "") -> list[Hit]:
    """Return each secret in `value` once per field. `field` is the path of `value` itself."""
    found: list[tuple[_Path, Span]] = []
    _collect(value, (), of_key(field.rpartition(".")[2]), found)
    if not found:
        return []
    from anvil_merge.secrets.rules.occurrences import Occurrences

    secrets = Occurrences({secret: kind for _, (_, _, kind, secret) in found})
    labels = {step: _label(step, secrets) for step in {step for path, _ in found for step in path}}
    hits = []
    for path, (_, _, kind, secret) in found:
        steps = "".join([labels[step] for step in path])
        hits.append(Hit(field + steps if field else steps.removeprefix("."), kind, secret))
    return list(dict.fromkeys(hits))


def redact(value: Any, secrets: Mapping[str, str]) -> Any:
    """Return a copy of `value` with each of `secrets` (text to kind) replaced by a marker.

    A secret that could be an ordinary word, name or id is replaced only where it is detected.
    """
    from anvil_merge.secrets.rules.occurrences import Occurrences, is_distinctive

    anywhere = Occurrences({secret: kind for secret, kind in secrets.items() if is_distinctive(secret)})
    return _Redactor(secrets, anywhere).copy(value, _NOWHERE)


def _collect(value: object, path: _Path, place: Place, found: list[tuple[_Path, Span]]) -> None:
    if isinstance(value, dict):
        for key, member in value.items():
            if len(key) > 7 and not _clean_key(key):
                found += [((*path, key), span) for span in scan(key)]
            if isinstance(member, str):
                inner = of_member(value, key, place)
                if inner != _NOWHERE or not _inert(member):
                    _collect(member, (*path, key), inner, found)
            elif member and isinstance(member, (dict, list, tuple)):
                _collect(member, (*path, key), of_member(value, key, place), found)
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            _collect(item, (*path, index), of_item(value, index, place), found)
    elif isinstance(value, str) and (place != _NOWHERE or not _inert(value)):
        name, lead, encoded = place
        decoded = from_base64(value) if encoded else None
        spans = [] if decoded is None else scan(decoded, name)
        if not spans and (decoded is None or _is_binary(decoded)):
            spans = scan(value, name, lead)
        found += [(path, span) for span in spans]


_clean_keys: set[str] = set()


def _clean_key(key: str) -> bool:
    if key in _clean_keys:
        return True
    if not _inert(key) and scan(key):
        return False
    if len(key) < 64 and len(_clean_keys) < 4096:
        _clean_keys.add(key)
    return True


def _is_binary(decoded: str) -> bool:
    """Tell whether a field that decodes as base64 may never have been encoded, like a token pasted into it."""
    return not decoded.isascii() and b"?" in decoded.replace("?", "").encode("utf-8", "replace")


def _label(step: str | int, secrets: Occurrences) -> str:
    """Return one step of a path, safe to print."""
    if isinstance(step, int):
        return f"[{step}]"
    step = _replace(step, secrets.find(step))
    step = step if len(step) <= 120 else step[:120] + "..."
    return "." + (step if step.isprintable() else ascii(step)[1:-1])


class _Redactor:
    def __init__(self, secrets: Mapping[str, str], anywhere: Occurrences) -> None:
        self._secrets = secrets
        self._anywhere = anywhere

    def copy(self, value: object, place: Place) -> object:
        # Loops rather than comprehensions, which would take a second stack frame for each level of nesting.
        if isinstance(value, dict):
            members: dict[str, object] = {}
            repeats: dict[str, int] = {}
            for key, member in value.items():
                label = redacted = self._text(key)
                while label != key and (label in members or label in value):
                    repeats[redacted] = repeats.get(redacted, 1) + 1
                    label = f"{redacted}#{repeats[redacted]}"
                members[label] = self.copy(member, of_member(value, key, place))
            return members
        if isinstance(value, (list, tuple)):
            items = []
            for index, item in enumerate(value):
                items.append(self.copy(item, of_item(value, index, place)))
            return items
        return self._string(value, place) if isinstance(value, str) else value

    def _string(self, value: str, place: Place) -> str:
        name, lead, encoded = place
        decoded = from_base64(value) if encoded else None
        if decoded is not None:
            redacted = self._text(decoded, name)
            if redacted != decoded:
                return to_base64(redacted)
            if not _is_binary(decoded):
                return value
        return self._text(value, name, lead)

    def _text(self, text: str, name: str = "", lead: str = "") -> str:
        detected = scan(text, name, lead)
        spans = [(start, end, self._secrets[s], s) for start, end, _, s in detected if s in self._secrets]
        spans += self._anywhere.find(text)
        kept = {secret for _, _, _, secret in detected if secret not in self._secrets}
        for _ in range(_REDACTION_ROUNDS):
            if not spans:
                break
            text = _replace(text, spans)
            # A marker can lay bare a secret that was glued to the one it replaced.
            spans = [span for span in scan(text, name, lead) if span[3] not in kept]
        return text


def _replace(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end, kind, _ in outermost(spans):
        if start >= done:
            pieces += [text[done:start], marker(kind)]
        done = end
    return "".join(pieces) + text[done:]
