"""The cases that were written without sight of the rules."""

import json

import pytest
from unseen_cases import clean, leaky

from anvil_merge.secrets.payload import find, redact

SEEDS = range(20)
RUN = 8
LEAKY = [{kind: (payload, secret) for kind, payload, secret in leaky(seed)} for seed in SEEDS]
CLEAN = [dict(clean(seed)) for seed in SEEDS]


@pytest.mark.parametrize("kind", LEAKY[0])
def test_no_run_of_a_secret_survives_redaction(kind: str) -> None:
    for cases in LEAKY:
        payload, secret = cases[kind]
        assert secret in json.dumps(payload)
        redacted = json.dumps(redact(payload, {hit.secret: hit.kind for hit in find(payload)}))
        runs = [secret[start : start + RUN] for start in range(len(secret) - RUN + 1)]
        assert runs
        assert [run for run in runs if run in redacted] == []


@pytest.mark.parametrize("kind", CLEAN[0])
def test_a_clean_payload_passes(kind: str) -> None:
    for cases in CLEAN:
        assert find(cases[kind]) == []
