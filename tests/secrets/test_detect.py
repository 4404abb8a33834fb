"""What the rules catch, and what they let pass."""

import json
import random

import pytest
from detect_cases import encode, fill, leak, token
from detect_clean import CLEAN
from detect_contexts import BEGIN, CONTEXTS, KEY
from detect_secrets.plugins.base import RegexBasedDetector
from detect_tokens import TOKENS

from anvil_merge.secrets.detect import scan
from anvil_merge.secrets.patterns import TOKEN
from anvil_merge.secrets.payload import find, redact
from anvil_merge.secrets.rules import commands, contexts, stock, vendors

SEEDS = range(5)
DETECTORS = [*stock.DETECTORS, *vendors.DETECTORS, *commands.DETECTORS, *contexts.DETECTORS]


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_caught_whole_with_no_context(kind: str) -> None:
    for template in TOKENS[kind].split():
        for seed in SEEDS:
            text, secret = leak(f"got «{template}» back", seed)
            assert [span[2:] for span in scan(text)] == [(kind, secret)]


@pytest.mark.parametrize("template", CONTEXTS)
def test_a_secret_is_caught_whole_by_its_context(template: str) -> None:
    for seed in SEEDS:
        text, secret = leak(template, seed)
        assert secret in [text[start:end] for start, end, _, _ in scan(text)]


@pytest.mark.parametrize("template", CONTEXTS)
def test_redaction_leaves_nothing_to_find_even_in_a_broken_log_line(template: str) -> None:
    text, secret = leak(template)
    for value in (text, json.dumps({"notes": text, "id": "E-1"})[:-3]):
        redacted = redact(value, {hit.secret: hit.kind for hit in find(value)})
        assert "[REDACTED:" in redacted
        assert not [line for line in secret.split() if len(line) > 7 and line in redacted]
        assert find(redacted) == []


@pytest.mark.parametrize("template", CLEAN)
def test_a_lookalike_passes(template: str) -> None:
    for seed in SEEDS:
        text = fill(template, random.Random(seed))
        assert scan(text) == []
        assert scan(json.dumps({"notes": text})) == []


@pytest.mark.parametrize("hidden", [f"export TOKEN=«{token()}»", f"«{BEGIN}{KEY}\n<k4>»"], ids=["token", "key"])
def test_base64_that_hides_a_secret_is_one(hidden: str) -> None:
    blob = encode(leak(hidden)[0])
    assert [span[2:] for span in scan(f"echo {blob} | base64 -d")] == [("encoded-secret", blob)]


def test_offsets_survive_letters_that_grow_when_lowered() -> None:
    text, secret = leak("İİİ password=«<a16>»")
    assert [text[start:end] for start, end, _, _ in scan(text)] == [secret]


def test_every_detector_has_an_example_that_its_triggers_let_through() -> None:
    templates = [f"«{template}»" for formats in TOKENS.values() for template in formats.split()] + CONTEXTS
    texts = [leak(template)[0] for template in templates] + [encode(f"see {token()}")]
    unexercised = []
    for detector in DETECTORS:
        plugin = detector()
        assert isinstance(plugin, RegexBasedDetector)
        caught = [
            text if detector.mode == TOKEN else text.lower() for text in texts if any(plugin.analyze_string(text))
        ]
        assert all(any(trigger in text for trigger in detector.triggers) for text in caught), detector.denylist
        if not caught:
            unexercised.append(detector.denylist)
    assert unexercised == []
