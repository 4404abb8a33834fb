"""The shorthands in which vendors' token formats are written.

Lengths are lower bounds, since vendors lengthen tokens and logs truncate them. A body whose class includes its own
prefix must be either the end of the pattern or bounded, or else repeating the prefix takes quadratic time.
"""

from collections.abc import Sequence

from anvil_merge.secrets.rules.match_checks import tokens
from anvil_merge.secrets.rules.rule import Check, Rule, Scope

ALNUM = "[A-Za-z0-9]"
HEX = "[0-9a-f]"
URLSAFE = r"[\w-]"
UUID = f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"


def alnum(least: int) -> str:
    return f"{ALNUM}{{{least},}}+"


def hexits(least: int) -> str:
    return f"{HEX}{{{least},}}+"


def urlsafe(least: int) -> str:
    return f"{URLSAFE}{{{least},}}+"


def base64(least: int) -> str:
    return rf"[\w+/-]{{{least},}}+={{0,2}}"


def dotted(least: int) -> str:
    return urlsafe(least) + rf"(?:\.{URLSAFE}{{2,}}+)*"


def shaped(
    kind: str,
    triggers: str,
    pattern: str,
    *,
    leaks: Sequence[str],
    lookalikes: Sequence[str] = (),
    check: Check = tokens,
    scope: Scope = Scope.LINE,
) -> Rule:
    """Define a format by a pattern with a group `secret`. `|` separates the triggers, and each leak is a bare token.

    Every format has one lookalike without being told: its first trigger as a manual shows it, followed by xxxx.
    """
    literals = triggers.split("|")
    samples = [f"got «{leak}» back" for leak in leaks]
    return Rule(kind, literals, pattern, check, samples, [literals[0] + "x" * 64, *lookalikes], scope, is_format=True)


def prefixed(
    kind: str, prefixes: str, body: str, *, leaks: Sequence[str], lookalikes: Sequence[str] = (), check: Check = tokens
) -> Rule:
    """Define a format by its literal prefixes, separated by `|`, and a pattern for the rest.

    The match runs on to the end of the word, so a token that is longer than documented is still removed whole.
    """
    starts = prefixes.replace(".", r"\.").replace("$", r"\$")
    pattern = rf"(?<!{ALNUM})(?P<secret>(?:{starts})(?:{body})\w*+)"
    return shaped(kind, prefixes, pattern, leaks=leaks, lookalikes=lookalikes, check=check, scope=Scope.TRIGGER)
