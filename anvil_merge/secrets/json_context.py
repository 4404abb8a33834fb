"""What the JSON around a string says about it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from anvil_merge.secrets import name_roles, triggers
from anvil_merge.secrets.encodings import from_base64

_HEADERS = ("authorization", "cookie")
_VALUE_KEYS = frozenset({"value", "Value", "default", "ParameterValue", "stringValue"})
_NAME_KEYS = ("name", "Name", "key", "Key", "ParameterKey")
_OUTPUT_KEYS = frozenset(
    {"output", "output_excerpt", "output_base64", "stdout", "stdout_excerpt", "stderr", "stderr_excerpt"}
)
_COMMAND_KEYS = ("commands_run", "commands", "command", "cmd", "command_base64")
_ARGUMENTS_BEFORE = 12

# The keys whose place depends on the members beside them.
DEPENDENT_KEYS = _VALUE_KEYS | _OUTPUT_KEYS


class Surroundings(NamedTuple):
    """What the keys and members around a string say about it."""

    name: str = ""  # the telling name that the string is stored under
    lead: str = ""  # the text that would stand before it in a terminal
    is_base64: bool = False


NOWHERE = Surroundings()


@lru_cache(maxsize=4096)
def of_key(key: str) -> Surroundings:
    lower = key.lower()
    name = key if _is_telling(key) else ""
    place = Surroundings(name, f"{key[-40:]}: " if lower.endswith(_HEADERS) else "", lower.endswith("_base64"))
    return NOWHERE if place == NOWHERE else place


def of_member(members: Mapping[str, object], key: str, outer: Surroundings) -> Surroundings:
    """Read an output after its command, and `{"name": "DB_PASSWORD", "value": x}` as an assignment."""
    if key in _OUTPUT_KEYS:
        lead = _lead(_commands(members))
        return of_key(key)._replace(lead=lead) if lead else of_key(key)
    if key not in _VALUE_KEYS:
        return of_key(key)
    for name_key in _NAME_KEYS:
        name = members.get(name_key)
        if isinstance(name, str):
            return of_key(name)
    return outer  # as in `{"password": {"value": x}}`


def _is_telling(key: str) -> bool:
    return triggers.appear_in(key) and name_roles.role(key) is not None


def _lead(commands: list[str]) -> str:
    if not triggers.appear_in("\n".join(commands)):
        return ""
    from anvil_merge.secrets.rules import command_output

    return command_output.lead_for(commands)


def _commands(members: Mapping[str, object]) -> list[str]:
    commands = []
    for key in _COMMAND_KEYS:
        member = members.get(key)
        if isinstance(member, str):
            commands.append((from_base64(member) or "") if of_key(key).is_base64 else member)
        elif isinstance(member, list):
            words = [item for item in member if isinstance(item, str)]
            commands += [" ".join(words)] if key in ("command", "cmd") else words
    return commands


def of_item(items: Sequence[object], index: int, outer: Surroundings) -> Surroundings:
    """Read a list as a command line, as a name and its value, or else as several values of its own key."""
    item = items[index]
    previous = items[index - 1] if index else None
    if not isinstance(item, str) or not isinstance(previous, str):
        return outer
    if item.startswith("-") or previous.startswith("-"):
        before = [items[0], *items[max(1, index - _ARGUMENTS_BEFORE) : index]]
        lead = "".join(f"{word[-60:]} " for word in before if isinstance(word, str))
        is_flag = previous.startswith("--") and not item.startswith("-") and _is_word(previous[2:])
        return Surroundings(of_key(previous).name if is_flag and " " in item else outer.name, lead, outer.is_base64)
    if len(items) == 2 and _is_word(previous):
        name, header, _ = of_key(previous)
        if header or (name and not previous.islower()) or (name and not item.replace("_", "").isalpha()):
            return Surroundings(name, header, outer.is_base64)
    return outer


def _is_word(text: str) -> bool:
    return len(text) < 64 and text.replace("-", "_").isidentifier()
