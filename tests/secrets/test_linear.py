"""No rule may take more than linear time on repetitive text."""

import random
import time
from collections.abc import Callable

import pytest

from anvil_merge.secrets.detect import scan
from anvil_merge.secrets.payload import find, redact
from anvil_merge.secrets.rules.catalogue import all_rules

from support.secret_samples import leak, token

FILLERS = ["a", "A1", " ", "\n", "-", "1-", "a.", "=", '"', "\\", "a:", " -a"]
SMALL = 3_000


def seconds(work: Callable[[str], object], text: str) -> float:
    start = time.thread_time()
    work(text)
    return time.thread_time() - start


def grows_linearly(work: Callable[[str], object], head: str, unit: str) -> bool:
    def cost(size: int) -> float:
        return seconds(work, head + unit * (size // len(unit)))

    # Quadratic work on the small text takes milliseconds. Eight times the text then takes 64 times as long.
    return cost(SMALL) < 0.003 or any(cost(SMALL * 8) < 24 * cost(SMALL) for _ in range(3))


def stresses(rule, most):
    """Yield starts of a match to repeat, or to follow with a long run, so that the match fails late and often."""
    starts = set(rule.triggers[:most])
    for template in rule.leaks[:: len(rule.leaks) // most + 1]:
        text = leak(template.removeprefix("got "))[0][:200]
        starts.update(text[: max(1, len(text) * share // 4)] for share in range(1, 5))
    for start in sorted(starts):
        yield from (("", start + joint) for joint in ("", " ", "-", "\n"))
        yield from ((start, filler) for filler in FILLERS)


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: f"{rule.kind or 'named'}:{rule.triggers[0]}")
def test_each_rule_is_linear(rule, request):
    cases = list(stresses(rule, 6))
    if not request.config.getoption("--full"):
        cases = random.Random(rule.pattern).sample(cases, 6)
    assert [case for case in cases if not grows_linearly(scan, *case)] == []


def scrub(value: object) -> object:
    return redact(value, {hit.secret: hit.kind for hit in find(value)})


@pytest.mark.parametrize("unit", ["\x1b[", "\x1b]0", "\x1b[0m", "\\", '\\"', "%25", "token=", "QUFB", token() + " "])
def test_decoding_and_redacting_are_linear(unit: str) -> None:
    assert grows_linearly(scrub, "", unit)
