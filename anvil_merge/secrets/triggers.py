"""Finding the triggers of all rules in one pass, with Aho-Corasick.

Importing every rule would add a fifth to the time of a commit hook, and most commits trigger none. So the list of
triggers is kept in the user's cache. If that is stale, damaged or unwritable, the list is built afresh.
"""

import marshal
import os
from binascii import crc32
from contextlib import suppress
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from anvil_merge import system

Address = tuple[int, int]  # the number of a module in the catalogue, and of a rule in that module
# The rules that have the same triggers, by those triggers and by whether they are formats, which have an exact case.
Groups = dict[tuple[bool, tuple[str, ...]], list[Address]]

_WORTH_A_DFA = 200_000  # bytes; a DFA searches twice as fast, but takes a millisecond to build


class Triggers:
    """The triggers of either the vendors' formats or the other rules."""

    def __init__(self, groups: Groups, of_formats: bool) -> None:
        chosen = [(literals, rules) for (is_format, literals), rules in groups.items() if is_format == of_formats]
        self._rules = [rules for literals, rules in chosen for _ in literals]
        self._literals = [literal.encode() for literals, _ in chosen for literal in literals]
        self._automaton = BytesAhoCorasick(self._literals, implementation=Implementation.NoncontiguousNFA)
        self._searched = 0

    def places(self, text: bytes) -> dict[Address, list[int]]:
        """Return where the triggers start, for each rule that has one in the text."""
        if self._searched < _WORTH_A_DFA:
            self._searched += len(text)
            if self._searched >= _WORTH_A_DFA:
                self._automaton = BytesAhoCorasick(self._literals, implementation=Implementation.DFA)
        places: dict[Address, list[int]] = {}
        for literal, start, _ in self._automaton.find_matches_as_indexes(text, overlapping=True):
            rules = self._rules[literal]
            if rules[0] in places:
                places[rules[0]].append(start)
            else:
                shared = [start]
                places.update(dict.fromkeys(rules, shared))
        return places


@cache
def of_formats() -> Triggers:
    return Triggers(_groups(), of_formats=True)


@cache
def of_contexts() -> Triggers:
    return Triggers(_groups(), of_formats=False)


def appear_in(text: str) -> bool:
    """Tell whether a text has a word that makes a context or a name worth a closer look."""
    return bool(of_contexts().places(text.encode("ascii", "replace").lower()))


@cache
def _groups() -> Groups:
    return load()


def load() -> Groups:
    try:
        key = _key()
    except OSError:  # sources that cannot be read, as in a zip, cannot vouch for a cache
        return build()
    path = os.path.join(cache_directory(), f"triggers-{key:08x}")
    with suppress(OSError):
        data = system.contents(path)
        if data[:8] == b"%08x" % crc32(data[8:], key):
            groups: Groups = marshal.loads(data[8:])
            return groups
    groups = build()
    if os.path.isabs(path):  # with no home, "~" would become a folder in the user's project
        body = marshal.dumps(groups)
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            system.replace(path, b"%08x" % crc32(body, key), body, durable=False)
    return groups


def build() -> Groups:
    from anvil_merge.secrets.rules import catalogue

    groups: Groups = {}
    for module in range(len(catalogue.MODULES)):
        for number, rule in enumerate(catalogue.rules_of(module)):
            groups.setdefault((rule.is_format, tuple(rule.triggers)), []).append((module, number))
    return groups


def cache_directory() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "anvil-merge")


def _key() -> int:
    """Return a checksum of all the source that the triggers come from."""
    here = os.path.dirname(__file__)
    rules = [f"rules/{name}" for name in sorted(os.listdir(f"{here}/rules")) if name.endswith(".py")]
    key = marshal.version
    for name in ("triggers.py", "name_roles.py", "spans.py", *rules):
        with open(f"{here}/{name}", "rb", buffering=0) as file:
            key = crc32(file.read(), key)
    return key
