"""Trying rules at the places where their triggers stand."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from anvil_merge.secrets.rules.catalogue import rules_of
from anvil_merge.secrets.rules.rule import NEARBY, Rule, Scope
from anvil_merge.secrets.spans import Span

_Stretch = tuple[int, int]
_CONTINUED = ("\\\n", "\\\r\n")


@cache
def _compiled(module: int, number: int) -> tuple[Rule, re.Pattern[str]]:
    rule = rules_of(module)[number]
    return rule, rule.compile()


def spans_at(text: str, places: Mapping[tuple[int, int], list[int]]) -> list[Span]:
    """Return what rules find, given the offsets of each rule's triggers."""
    spans = []
    lines: dict[int, list[_Stretch]] = {}  # rules with the same triggers share one list of offsets
    for address in sorted(places):
        (rule, regex), starts = _compiled(*address), places[address]
        if rule.scope is Scope.TRIGGER:
            matches = _matches_at(regex, text, sorted(starts))
        elif rule.scope is Scope.NEARBY:
            matches = [match for start, end in _nearby(starts) for match in regex.finditer(text, start, end)]
        else:
            if id(starts) not in lines:
                lines[id(starts)] = _lines_around(text, starts)
            if rule.scope is Scope.LINE_START:
                matches = [match for start, _ in lines[id(starts)] if (match := regex.match(text, start))]
            else:
                matches = [match for start, end in lines[id(starts)] for match in regex.finditer(text, start, end)]
        if matches:
            spans += [
                Span(start, end, rule.kind or kind, text[start:end]) for start, end, kind in rule.check(iter(matches))
            ]
    return spans


def _matches_at(regex: re.Pattern[str], text: str, starts: Iterable[int]) -> list[re.Match[str]]:
    matches, done = [], 0
    for start in starts:
        if start >= done and (match := regex.match(text, start)):
            done = match.end()
            matches.append(match)
    return matches


def _nearby(places: Iterable[int]) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for place in places:
        start = max(0, place - NEARBY)
        if stretches and start <= stretches[-1][1]:
            start = stretches.pop()[0]
        stretches.append((start, place + NEARBY))
    return stretches


def _lines_around(text: str, places: Iterable[int]) -> list[_Stretch]:
    """Return each line that holds one of the places. A backslash continues a line."""
    lines, end = [], 0
    for place in places:
        if place < end:
            continue
        start = text.rfind("\n", 0, place) + 1
        while text.endswith(_CONTINUED, end, start):
            start = text.rfind("\n", 0, start - 1) + 1
        end = text.find("\n", place) + 1 or len(text)
        while end < len(text) and text.endswith(_CONTINUED, 0, end):
            end = text.find("\n", end) + 1 or len(text)
        lines.append((start, end))
    return lines
