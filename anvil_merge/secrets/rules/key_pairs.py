"""Credentials that come in two halves. The id has a format, and the secret that goes with it is just random text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.secrets import distant_labels, value_checks
from anvil_merge.secrets.randomness import roughness
from anvil_merge.secrets.rules.rule import Found, Matches, Rule, Scope
from anvil_merge.secrets.spans import marker

KIND = "paired-secret"
_NEAR = 1000  # characters on either side of the first half


class Pair(NamedTuple):
    kind: str  # of the first half's finding
    triggers: list[str]
    first: str
    second: str
    leaks: list[str]
    lookalikes: list[str]

    def seconds(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield where the second half stands in a stretch of text."""
        regex = re.compile(rf"(?<![\w+/.-])(?:{self.second})(?![\w+/=-])", re.ASCII)
        for match in regex.finditer(text, start, end + 100):
            if match.start() >= end:
                return
            # A word before a tab or a comma is another column, such as a user called "build", and labels nothing.
            label = re.search(r"\b([A-Za-z_-]{2,24})[\"':= ]{1,6}$", text[max(0, match.start() - 32) : match.start()])
            if label and distant_labels.is_other_thing(label[1]):
                continue
            if value_checks.is_token(match[0]) and roughness(match[0])[1] >= 0.4:
                yield match.span()

    def check(self, matches: Matches) -> Found:
        done = 0
        for match in matches:
            if match[0].startswith("[") or value_checks.is_token(match[0]):
                start, done = max(done, match.start() - _NEAR), match.end() + _NEAR
                yield from ((*span, "") for span in self.seconds(match.string, start, done))

    def rule(self) -> Rule:
        # An earlier scrub may have taken the first half and left the second.
        scrubbed = marker(self.kind)
        pattern = rf"(?<![A-Za-z0-9]){self.first}(?![A-Za-z0-9])|\{scrubbed}"
        triggers = [*self.triggers, scrubbed]
        return Rule(KIND, triggers, pattern, self.check, self.leaks, self.lookalikes, Scope.TRIGGER, is_format=True)


_NOT_HEX = r"(?![0-9a-f]{30}|[0-9A-F]{30})"

PAIRS = (
    Pair(
        kind="aws-access-key",
        triggers=["AKIA", "ASIA"],
        first="A[KS]IA[A-Z0-9]{16}",
        second=_NOT_HEX + "[A-Za-z0-9+/]{40}",
        leaks=[
            "ACCESSKEY\tAKIA<U16>\t2026-06-01T10:00:00+00:00\t«<b40>»\tActive\tdeploy",
            "«<b40>»\nAKIA<U16>\n",
            "boto3.Session('AKIA<U16>', region, '«<b40>»')",
            "s3fs bucket [REDACTED:aws-access-key] then «<b40>»",
        ],
        lookalikes=["[REDACTED:aws-access-key] was removed in <h40>", "[REDACTED:aws-access-key] RequestId: <a40>"],
    ),
    Pair(
        kind="alibaba-key",
        triggers=["LTAI"],
        first="LTAI[A-Za-z0-9]{12,20}",
        second=_NOT_HEX + "[A-Za-z0-9]{30}",
        leaks=["ossutil config -i LTAI<a20> -k «<a30>»"],
        lookalikes=["[REDACTED:alibaba-key] in DescribeInstanceAttributeReply"],
    ),
    Pair(
        kind="tencent-key",
        triggers=["AKID"],
        first="AKID[A-Za-z0-9]{32}",
        second=_NOT_HEX + "[A-Za-z0-9]{32}",
        leaks=["coscmd config -a AKID<a32> -s «<a32>»"],
        lookalikes=["[REDACTED:tencent-key] uploaded <h32>"],
    ),
    Pair(
        kind="twilio-key",
        triggers=["AC", "SK"],
        first="(?:AC|SK)[0-9a-f]{32}",
        second="[A-Za-z0-9]{32}",
        leaks=["SID  Friendly Name  Value\nSK<h32>  deploy  «<a32>»"],
        lookalikes=["AC<h32> sent SM<h32>, etag: <h32>"],
    ),
    Pair(
        kind="google-hmac-key",
        triggers=["GOOG"],
        first="GOOG[A-Z0-9]{20}(?:[A-Z0-9]{37})?",
        second=_NOT_HEX + "[A-Za-z0-9+/]{40}",
        leaks=["GOOG1E<U55> «<b40>»"],
        lookalikes=["GOOG1E<U55> ACTIVE <h40>"],
    ),
)

RULES = tuple(pair.rule() for pair in PAIRS)
