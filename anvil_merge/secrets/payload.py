"""Find and redact the secrets in a decoded JSON value."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from anvil_merge.secrets.detect import scan
from anvil_merge.secrets.encodings import from_base64, to_base64
from anvil_merge.secrets.json_context import DEPENDENT_KEYS, NOWHERE, Surroundings, of_item, of_key, of_member
from anvil_merge.secrets.known_secrets import Occurrences, is_distinctive
from anvil_merge.secrets.spans import Span, TeamRules, replaced

_Path = tuple[str | int, ...]

# Short words, digests and timestamps: most strings of an event, and secret only under a telling name.
_is_inert = re.compile(r"[\w.-]{0,15}|[0-9a-f]+|[0-9:.TZ+-]+", re.ASCII).fullmatch
# A team's rule such as `[0-9a-f]{12}` must not take out what holds the log together.
_STRUCTURAL = ("_id", "_ids", "_sha256", "_digest", "_sha", "_at", "_timestamp", "_revision", "_status")
_REDACTION_ROUNDS = 8


class Hit(NamedTuple):
    field: str
    kind: str
    secret: str


def find(value: object, field: str = "", team: TeamRules = ()) -> list[Hit]:
    """Return each secret in `value` once per field. `field` is the path of `value` itself."""
    finder = _Finder(team)
    finder.visit(value, (), of_key(field.rpartition(".")[2]))
    if not finder.found:
        return []
    found = finder.found + list(_other_halves(value, finder.found))
    secrets = Occurrences({span.secret: span.kind for _, span in found})
    labels = {step: _label(step, secrets) for step in {step for path, _ in found for step in path}}
    hits = []
    for path, span in found:
        steps = "".join([labels[step] for step in path])
        hits.append(Hit(field + steps if field else steps.removeprefix("."), span.kind, span.secret))
    return list(dict.fromkeys(hits))


def redact(value: Any, secrets: Mapping[str, str], team: TeamRules = ()) -> Any:
    """Return a copy of `value` with each of `secrets` (text to kind) replaced by a marker.

    A secret that could be an ordinary word, name or id is replaced only where it is detected.
    """
    return _Redactor(secrets, team).copy(value, NOWHERE, "")


def _team_rules_for(text: str, key: str, team: TeamRules) -> TeamRules:
    is_structural = key in ("action", "target_kind") or (f"_{key}".endswith(_STRUCTURAL) and _is_inert(text))
    return () if is_structural else team


class _Finder:
    def __init__(self, team: TeamRules) -> None:
        self._team = team
        self.found: list[tuple[_Path, Span]] = []

    def visit(self, value: object, path: _Path, place: Surroundings, key: str = "") -> None:
        if isinstance(value, dict):
            self._visit_members(value, path, place)
        elif isinstance(value, (list, tuple)):
            for index, item in enumerate(value):
                self.visit(item, (*path, index), of_item(value, index, place), key)
        elif isinstance(value, str):
            team = self._team and _team_rules_for(value, key, self._team)
            if place is not NOWHERE or team or not _is_plainly_clean(value):
                self.found += [(path, span) for span in _in_string(value, place, team)]

    def _visit_members(self, members: dict[str, object], path: _Path, outer: Surroundings) -> None:
        for key, member in members.items():
            place = _place_of_ordinary_key(key)
            if place is None or self._team:
                place = of_member(members, key, outer)
                if not _is_plainly_clean(key) or (self._team and not _is_field_name(key)):
                    self.found += [((*path, key), span) for span in scan(key, team=self._team)]
            elif place is NOWHERE and type(member) is str and _is_plainly_clean(member):
                continue  # Most members end here, and a large log has millions.
            if member and not isinstance(member, int):
                self.visit(member, (*path, key), place, key)


@lru_cache(maxsize=4096)
def _place_of_ordinary_key(key: str) -> Surroundings | None:
    """Return the place of a key that is no secret itself, and whose neighbours do not matter."""
    return of_key(key) if key not in DEPENDENT_KEYS and _is_plainly_clean(key) else None


def _is_field_name(key: str) -> bool:
    return re.fullmatch("[a-z_]+(?:256|64)?", key) is not None


def _is_plainly_clean(text: str) -> bool:
    """Tell cheaply that the built-in rules find nothing. Actions, commands and paths recur in event after event."""
    return _is_inert(text) is not None or (len(text) < 80 and _is_clean(text))


@lru_cache(maxsize=4096)
def _is_clean(text: str) -> bool:
    return not scan(text)


def _in_string(text: str, place: Surroundings, team: TeamRules) -> list[Span]:
    decoded = from_base64(text) if place.is_base64 else None
    spans = [] if decoded is None else scan(decoded, place.name, place.lead, team)
    if not spans and (decoded is None or _is_binary(decoded)):
        spans = scan(text, place.name, place.lead, team)
    return spans


def _other_halves(value: object, found: list[tuple[_Path, Span]]) -> Iterator[tuple[_Path, Span]]:
    """When one field holds the id of a credential, look for its secret in the other fields."""
    from anvil_merge.secrets.rules import key_pairs

    known = {span.secret for _, span in found}
    for pair in key_pairs.PAIRS:
        searched = {path for path, span in found if span.kind == pair.kind}
        if not searched:
            continue
        for path, text in _strings(value, ()):
            if path in searched or f"_{path[-1]}".endswith(_STRUCTURAL):
                continue
            for start, end in pair.seconds(text, 0, len(text)):
                if text[start:end] not in known:
                    yield path, Span(start, end, key_pairs.KIND, text[start:end])


def _strings(value: object, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            is_encoded = isinstance(member, str) and of_key(key).is_base64
            yield from _strings(from_base64(member) if is_encoded else member, (*path, key))
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from _strings(item, (*path, index))
    elif isinstance(value, str):
        yield path, value


def _is_binary(decoded: str) -> bool:
    """Tell whether a field that decodes as base64 may never have been encoded, like a token pasted into it."""
    return not decoded.isascii() and b"?" in decoded.replace("?", "").encode("utf-8", "replace")


def _label(step: str | int, secrets: Occurrences) -> str:
    """Return one step of a path, safe to print."""
    if isinstance(step, int):
        return f"[{step}]"
    step = replaced(step, secrets.find(step))
    step = step if len(step) <= 120 else step[:120] + "..."
    return "." + (step if step.isprintable() else ascii(step)[1:-1])


class _Redactor:
    def __init__(self, secrets: Mapping[str, str], team: TeamRules) -> None:
        self._secrets = secrets
        self._team = team
        self._anywhere = Occurrences({secret: kind for secret, kind in secrets.items() if is_distinctive(secret)})

    def copy(self, value: object, place: Surroundings, key: str) -> object:
        # Loops rather than comprehensions, which would take a second stack frame for each level of nesting.
        if isinstance(value, dict):
            members: dict[str, object] = {}
            repeats: dict[str, int] = {}
            for name, member in value.items():
                label = redacted = self._text(name, NOWHERE, () if _is_field_name(name) else self._team)
                while label != name and (label in members or label in value):
                    repeats[redacted] = repeats.get(redacted, 1) + 1
                    label = f"{redacted}#{repeats[redacted]}"
                members[label] = self.copy(member, of_member(value, name, place), name)
            return members
        if isinstance(value, (list, tuple)):
            items = []
            for index, item in enumerate(value):
                items.append(self.copy(item, of_item(value, index, place), key))
            return items
        if isinstance(value, str):
            return self._string(value, place, _team_rules_for(value, key, self._team))
        return value

    def _string(self, value: str, place: Surroundings, team: TeamRules) -> str:
        decoded = from_base64(value) if place.is_base64 else None
        if decoded is not None:
            redacted = self._text(decoded, place, team)
            if redacted != decoded:
                return to_base64(redacted)
            if not _is_binary(decoded):
                return value
        return self._text(value, place, team)

    def _text(self, text: str, place: Surroundings, team: TeamRules) -> str:
        detected = scan(text, place.name, place.lead, team)
        spans = [span._replace(kind=self._secrets[span.secret]) for span in detected if span.secret in self._secrets]
        spans += self._anywhere.find(text)
        kept = {span.secret for span in detected if span.secret not in self._secrets}
        for _ in range(_REDACTION_ROUNDS):
            if not spans:
                break
            text = replaced(text, spans)
            # A marker can lay bare a secret that was glued to the one it replaced.
            spans = [span for span in scan(text, place.name, place.lead, team) if span.secret not in kept]
        return text
