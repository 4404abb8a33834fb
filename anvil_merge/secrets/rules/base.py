"""The detector class, and the shorthands that the rule tables are written in."""

import re
from collections.abc import Generator

from detect_secrets.plugins.base import RegexBasedDetector

from anvil_merge.secrets.patterns import ANCHORED, CONTEXT, TOKEN
from anvil_merge.secrets.rules.checks import CHECKS


class Detector(RegexBasedDetector):
    """A detect-secrets plugin that also tells `detect` when it can be skipped and how to vet a match."""

    secret_type: str = ""
    denylist: tuple[re.Pattern[str], ...] = ()
    # Every match contains one of these: as written for a token format, in any case otherwise.
    triggers: tuple[str, ...] = ()
    check: str = "token"
    mode: str = CONTEXT

    def analyze_string(self, string: str) -> Generator[str, None, None]:
        """Yield whole, vetted secrets, where the base class yields each group of each match."""
        for regex in self.denylist:
            for start, end, _ in CHECKS[self.check](regex.finditer(string)):
                yield string[start:end]


def _detector(kind: str, triggers: str, check: str, patterns: tuple[str, ...], mode: str) -> type[Detector]:
    flags = re.ASCII if mode == TOKEN else re.ASCII | re.IGNORECASE
    members = {
        "secret_type": kind,
        "denylist": tuple(re.compile(pattern, flags) for pattern in patterns),
        "triggers": tuple(triggers.split("|")),
        "check": check,
        "mode": mode,
    }
    return type(kind.title().replace("-", "") + "Detector", (Detector,), members)


def context(kind: str, triggers: str, check: str, *patterns: str) -> type[Detector]:
    """Define a secret that is known by the text around it. Case is ignored, and `|` separates triggers."""
    return _detector(kind, triggers, check, patterns, CONTEXT)


def anchored(kind: str, triggers: str, check: str, *patterns: str) -> type[Detector]:
    """Define a context whose every match starts with a trigger, so that it is tried nowhere else."""
    return _detector(kind, triggers, check, patterns, ANCHORED)


def shaped(kind: str, triggers: str, *patterns: str, check: str = "token") -> type[Detector]:
    """Define a token format by patterns with a group `secret`."""
    return _detector(kind, triggers, check, patterns, TOKEN)


def prefixed(kind: str, prefixes: str, body: str, check: str = "token") -> type[Detector]:
    """Define a token format by its literal prefixes, separated by `|`, and a pattern for the rest.

    The match runs on to the end of the word, so a token that is longer than documented is still removed whole.
    """
    # The boundary is tested after the literal so that `re` can search for the literal.
    starts = "|".join(f"{prefix}(?<![A-Za-z0-9]{prefix})" for prefix in map(re.escape, prefixes.split("|")))
    return shaped(kind, prefixes, rf"(?P<secret>(?:{starts})(?:{body})\w*+)", check=check)
