"""A team's own rules, from the `secrets` section of config.yaml.

    secrets:
      rules:
        acme-key: 'acme_live_[0-9a-f]{24}'
      allow:
        - 'trial-test-[0-9]+'

Whoever can push can change these patterns, so they run on RE2, which never backtracks.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import re2
import yaml

from anvil_merge.errors import Refusal
from anvil_merge.secrets.spans import Span

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}"
# A search takes time in proportion to the text and to the compiled pattern, so the pattern's size is limited.
_MAX_INSTRUCTIONS = 10_000
# One search is linear, but `a.*z|a` reads to the end of the text for each `a` that it finds.
_MAX_CPU_SECONDS = 2.0


class Pattern(NamedTuple):
    name: str  # the kind that a finding reports, or "" under `allow`
    regex: Any
    where: str

    def spans(self, text: str) -> Iterator[Span]:
        """Yield each match, or its group `secret` if the pattern has one."""
        group = self.regex.groupindex.get("secret", 0)
        deadline = time.thread_time() + _MAX_CPU_SECONDS + len(text) / 10e6
        for match in self.regex.finditer(_encodable(text)):
            start, end = match.span(group)
            if start < end:
                yield Span(start, end, self.name, text[start:end])
            if time.thread_time() > deadline:
                raise Refusal(f"{self.where}: the rule {self.name} takes too long. Give its repeats an upper bound.")

    def matches_all_of(self, text: str) -> bool:
        return self.regex.fullmatch(_encodable(text)) is not None


class Section(NamedTuple):
    rules: list[Pattern]
    allow: list[Pattern]


def read(config: bytes, name: str) -> Section:
    """Read the section from a config file, which errors call `name`."""
    try:
        # Nodes know their line, and composing them builds no object that a tag asks for.
        document = yaml.compose(config, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}:{mark.line + 1}" if mark else name
        raise Refusal(f"{where} is not valid YAML, so its secret rules cannot be read. Correct it.") from None
    section = Section([], [])
    for key, settings in _members(document, name, "the file"):
        if key.value == "secrets":
            _read_settings(settings, name, section)
        elif isinstance(settings, yaml.CollectionNode) and _is_near_miss(str(key.value)):
            raise _mistake(name, key, "the section for secret rules is named `secrets`, so this one would be ignored")
    return section


def _is_near_miss(key: str) -> bool:
    return key.lower().startswith("secret") or SequenceMatcher(a=key.lower(), b="secrets").ratio() >= 0.75


def _read_settings(settings: yaml.Node, name: str, section: Section) -> None:
    for key, value in _members(settings, name, "`secrets`"):
        if key.value == "rules":
            for rule, pattern in _members(value, name, "`secrets.rules`"):
                if not isinstance(rule.value, str) or not re.fullmatch(_NAME, rule.value):
                    raise _mistake(name, rule, "a rule's name is up to 40 letters, digits, `.`, `-` or `_`")
                section.rules.append(_compile(rule.value, pattern, name))
        elif key.value != "allow":
            raise _mistake(name, key, "`secrets` takes only `rules` and `allow`")
        elif isinstance(value, yaml.SequenceNode):
            section.allow.extend(_compile("", pattern, name) for pattern in value.value)
        elif not _is_null(value):
            raise _mistake(name, value, "`secrets.allow` must be a list of patterns")


def _members(node: yaml.Node | None, name: str, what: str) -> list[tuple[yaml.Node, yaml.Node]]:
    """Return a mapping's pairs. A key that a merge left there twice counts twice, so that no rule is lost."""
    if node is None or _is_null(node):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _mistake(name, node, f"{what} must be a mapping of names to values")
    return list(node.value)


def _compile(rule: str, node: yaml.Node, name: str) -> Pattern:
    what = f"the pattern of {rule}" if rule else "a pattern under `secrets.allow`"
    if not isinstance(node, yaml.ScalarNode) or _is_null(node):
        raise _mistake(name, node, f"{what} must be text in single quotes")
    options = re2.Options()
    options.log_errors = False
    source = node.value.rstrip("\n") if node.style in ("|", ">") else node.value  # a block ends with a line break
    try:
        regex = re2.compile(_encodable(source), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise _mistake(name, node, f"{what} is not valid in RE2 syntax ({cause})") from None
    if regex.programsize > _MAX_INSTRUCTIONS:
        raise _mistake(name, node, f"{what} is too large")
    if regex.fullmatch(""):
        raise _mistake(name, node, f"{what} matches empty text, so it says nothing about a secret")
    return Pattern(rule, regex, _where(name, node))


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _where(name: str, node: yaml.Node) -> str:
    return f"{name}:{node.start_mark.line + 1}"


def _mistake(name: str, node: yaml.Node, problem: str) -> Refusal:
    return Refusal(f"{_where(name, node)}: {problem}. Correct it and try again.")


def _encodable(text: str) -> str:
    """Replace each lone surrogate with one "?", which keeps every offset. RE2 reads only UTF-8."""
    return text.encode(errors="replace").decode()
