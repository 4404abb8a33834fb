"""What the JSON around a string says about it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# The telling name that a string is stored under, the text that precedes it, and whether it is base64.
Place = tuple[str, str, bool]

# One of these is in every name that `names.role` accepts.
KEYWORDS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "bearer", "psk", "pepper", "salt", "_pat")

_HEADERS = ("authorization", "cookie")
_VALUE_KEYS = frozenset({"value", "Value", "default", "ParameterValue", "stringValue"})
_NAME_KEYS = ("name", "Name", "key", "Key", "ParameterKey")
_ARGUMENTS_BEFORE = 12
_places: dict[str, Place] = {}


def of_key(key: str) -> Place:
    place = _places.get(key)
    if place is None:
        lower = key.lower()
        name = key if any(map(lower.__contains__, KEYWORDS)) and _is_telling(key) else ""
        place = name, f"{key[-40:]}: " if lower.endswith(_HEADERS) else "", lower.endswith("_base64")
        if len(key) < 64 and len(_places) < 4096:
            _places[key] = place
    return place


def of_member(members: Mapping[str, object], key: str, outer: Place) -> Place:
    """Read `{"name": "DB_PASSWORD", "value": x}` and `{"password": {"value": x}}` as assignments too."""
    if key not in _VALUE_KEYS:
        return _places.get(key) or of_key(key)
    for name_key in _NAME_KEYS:
        name = members.get(name_key)
        if isinstance(name, str):
            return of_key(name)
    return outer


def of_item(items: Sequence[object], index: int, outer: Place) -> Place:
    """Read a list as a command line, as a name and its value, or else as several values of its own key."""
    item = items[index]
    previous = items[index - 1] if index else None
    if not isinstance(item, str) or not isinstance(previous, str):
        return outer
    if item.startswith("-") or previous.startswith("-"):
        before = [items[0], *items[max(1, index - _ARGUMENTS_BEFORE) : index]]
        lead = "".join(f"{word[-60:]} " for word in before if isinstance(word, str))
        is_flag = previous.startswith("--") and not item.startswith("-") and _is_word(previous[2:])
        return of_key(previous)[0] if is_flag and " " in item else outer[0], lead, outer[2]
    if len(items) == 2 and _is_word(previous):
        name, header, _ = of_key(previous)
        if header or (name and not previous.islower()) or (name and not item.replace("_", "").isalpha()):
            return name, header, outer[2]
    return outer


def _is_word(text: str) -> bool:
    return len(text) < 64 and text.replace("-", "_").isidentifier()


def _is_telling(key: str) -> bool:
    from anvil_merge.secrets.rules.names import role

    return bool(role(key))
