"""A rule: where to look, what to match, how to vet a match, and samples that prove it.

Samples are templates, so that no secret-shaped text is stored. `<a20>` stands for 20 random characters of alphabet `a`,
and a leak has its secret between « and ». docs/reference/secret-rules.md lists the alphabets.
One test runs every sample.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

NEARBY = 10_000

Matches = Iterator[re.Match[str]]
# The start and end of each secret, and the kind to report if the rule has none of its own.
Found = Iterator[tuple[int, int, str]]
Check = Callable[[Matches], Found]


class Scope(Enum):
    """Where a pattern is tried, once a trigger is found. Trying it everywhere would be ten times slower."""

    TRIGGER = auto()  # a match starts with the trigger
    LINE_START = auto()  # a match starts where the trigger's line does, and may go on to later lines
    LINE = auto()  # a match lies within the trigger's line
    NEARBY = auto()  # a match lies within so many characters of the trigger


class Rule(NamedTuple):
    kind: str  # what a finding is called, or "" if the check says so
    triggers: Sequence[str]  # literals, one of which comes with every match
    pattern: str
    check: Check
    leaks: Sequence[str]
    lookalikes: Sequence[str]
    scope: Scope = Scope.LINE
    is_format: bool = False  # A vendor's format has its exact case. Other rules ignore case, with triggers in lower.

    def compile(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII if self.is_format else re.ASCII | re.IGNORECASE)


def where(test: Callable[[str], bool]) -> Check:
    """Make a check of a test on the group `secret`."""

    def check(matches: Matches) -> Found:
        return ((*match.span("secret"), "") for match in matches if test(match["secret"]))

    return check
