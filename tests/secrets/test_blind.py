"""The sets of cases that were written without sight of the rules."""

import json

import blind_cases
import pytest
import second_blind_cases
import unseen_cases

from anvil_merge.secrets.payload import find, redact

SEEDS = range(20)
RUN = 8
LEAKS = [
    {name: case for name, *case in unseen_cases.leaky(seed)}
    | {f"blind {name}": case for name, *case in blind_cases.leaks(seed)}
    for seed in SEEDS
]
LOOKALIKES = [
    dict(unseen_cases.clean(seed)) | {f"blind {name}": case for name, case in blind_cases.lookalikes(seed)}
    for seed in SEEDS
]


def spelt(value):
    return json.dumps(value, ensure_ascii=False)


@pytest.mark.parametrize("name", LEAKS[0])
def test_no_run_of_a_secret_survives_redaction(name):
    for cases in LEAKS:
        payload, secret = cases[name]
        secret = spelt(secret)[1:-1]
        assert len(secret) >= RUN and secret in spelt(payload)
        redacted = spelt(redact(payload, {hit.secret: hit.kind for hit in find(payload)}))
        runs = [secret[start : start + RUN] for start in range(len(secret) - RUN + 1)]
        assert [run for run in runs if run in redacted] == []


@pytest.mark.parametrize("name", LOOKALIKES[0])
def test_a_lookalike_passes(name):
    for cases in LOOKALIKES:
        assert find(cases[name]) == []


def test_the_second_blind_set_has_one_miss_and_one_false_alarm():
    def survives(text, secret):
        redacted = redact({"notes": text}, {hit.secret: hit.kind for hit in find({"notes": text})})["notes"]
        return any(secret[start : start + RUN] in redacted for start in range(max(len(secret) - RUN + 1, 1)))

    assert [name for name, *case in second_blind_cases.LEAKS if survives(*case)] == ["docker_login_trace"]
    assert [name for name, text in second_blind_cases.LOOKALIKES if find({"notes": text})] == ["helm_template"]
