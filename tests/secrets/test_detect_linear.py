"""No rule may take more than linear time on repetitive text."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial

import pytest
from detect_cases import leak, token
from detect_contexts import CONTEXTS
from detect_tokens import TOKENS

from anvil_merge.secrets import patterns
from anvil_merge.secrets.payload import find, redact
from anvil_merge.secrets.rules.checks import CHECKS

EXAMPLES = [leak(f"«{form}»")[0] for forms in TOKENS.values() for form in forms.split()]
EXAMPLES += [leak(template)[0] for template in CONTEXTS]
FILLERS = ["a", "A1", " ", "\n", "-", "1-", "a.", "=", '"', "\\", "a:", " -a"]
SMALL = 3_000


def seconds(work: Callable[[str], object], text: str) -> float:
    start = time.process_time()
    work(text)
    return time.process_time() - start


def grows_linearly(work: Callable[[str], object], head: str, unit: str) -> bool:
    def cost(size: int) -> float:
        return seconds(work, head + unit * (size // len(unit)))

    # Quadratic work on the small text takes milliseconds. Eight times the text then takes 64 times as long.
    return cost(SMALL) < 0.002 or any(cost(SMALL * 16) < 28 * cost(SMALL * 2) for _ in range(3))


def stresses(regex: re.Pattern[str], triggers: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield starts of a match to repeat, or to follow with a long run, so that the match fails late and often."""
    starts = {trigger or "a" for trigger in triggers[:3]}
    matches = [match for text in EXAMPLES if (match := regex.search(text))]
    for match in matches[:: len(matches) // 3 + 1]:
        starts.update(match[0][: max(1, len(match[0]) * share // 4)] for share in range(1, 5))
    for start in starts:
        yield from (("", start + joint) for joint in ("", " ", "-", "\n"))
        yield from ((start, filler) for filler in FILLERS)


def apply(regex: re.Pattern[str], check: str, text: str) -> object:
    return list(CHECKS[check](regex.finditer(text)))


@pytest.mark.parametrize("rule", patterns.build(), ids=lambda rule: rule[0] or rule[4])
def test_each_rule_is_linear(rule: patterns.Rule) -> None:
    _, pattern, flags, triggers, check, _ = rule
    regex = re.compile(pattern, flags)
    work = partial(apply, regex, check)
    assert [stress for stress in stresses(regex, triggers) if not grows_linearly(work, *stress)] == []


def scrub(value: object) -> object:
    return redact(value, {hit.secret: hit.kind for hit in find(value)})


@pytest.mark.parametrize("unit", ["\x1b[", "\x1b]0", "\x1b[0m", "\\", '\\"', "%25", "token=", "QUFB", token() + " "])
def test_decoding_and_redacting_are_linear(unit: str) -> None:
    assert grows_linearly(scrub, "", unit)
