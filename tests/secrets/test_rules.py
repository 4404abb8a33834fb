"""Every rule is held to the samples that stand beside it."""

import json
import random
import subprocess
import sys

import pytest

from anvil_merge.secrets.detect import scan
from anvil_merge.secrets.payload import find, redact
from anvil_merge.secrets.rules.catalogue import all_rules

from support.secret_samples import ALNUM, encode, fill, leak, token

SEEDS = range(5)
# No one rule answers for these, as none should so much as match.
ORDINARY = [
    "commit <h40> (HEAD -> fix/token-refresh)",
    "<h64>  dist/secrets-1.0.tar.gz",
    "session_id=<g1> request_id=req_<a24> trace_id=<h32>",
    "client_id: <a32>",
    "- name: DB_PASSWORD\n  type: string\n- name: BUILD\n  value: <a20>",
    "Account AC<h32> made pi_<a24> for cus_<a14>",
    "msg_01<a22> toolu_01<a22> chatcmpl-<a29>",
    "pod/token-service-<h10>-<l5>   1/1   Running",
    '"integrity": "sha512-<b86>=="',
    "ssh-rsa AAAAB3NzaC1yc2E<b350> bob@host",
    "data:image/png;base64,<b200>+AIza<a40>/<b200>",
    "X-Hub-Signature-256: sha256=<h64>",
    "https://docs.internal/d/<u44>/edit?usp=sharing",
    "dist/assets/password-<u8>.js  1.2 kB",
    ": ${DB_PASSWORD:?must-be-set-first}",
    "mysql -u root -p app_production2",
    "if password == confirm2:",
    "tests/test_token.py::test_refresh[<h8>] PASSED",
    "Use sk-learn-compatible-estimator-wrappers and the task-management-dashboard-v2.",
    "docker run -u 1000:1000 -p 8080:80 app && mkdir -p build2/out && ssh -p 2222 host",
    "http://localhost:8080/users/@bob and https://host:443/a@b",
    "git@github.com:acme/secret-scanner.git",
    "pytest -k login -p xdist.plugin",
]


def secrets_in(text):
    return [text[span.start : span.end] for span in scan(text)]


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: f"{rule.kind or 'named'}:{rule.triggers[0]}")
def test_a_rule_catches_its_leaks_whole_and_passes_its_lookalikes(rule):
    assert rule.leaks and rule.lookalikes
    for template in rule.leaks:
        for seed in SEEDS:
            text, secret = leak(template, seed)
            assert secret in secrets_in(text), template
            assert secret.replace("\n", "\r\n") in secrets_in(text.replace("\r", "").replace("\n", "\r\n")), template
            if template.startswith("got «"):
                assert [span.kind for span in scan(text)] == [rule.kind]
        text, secret = leak(template)
        assert any(rule.check(rule.compile().finditer(text))) or "\\" in text or "%" in text, "another rule caught it"
        for value in (text, json.dumps({"notes": text, "id": "E-1"})[:-3]):  # the second is a broken line of a log
            redacted = redact(value, {hit.secret: hit.kind for hit in find(value)})
            assert not [part for part in secret.split() if len(part) > 7 and part in redacted], template
            assert redacted != value and find(redacted) == [], template
    for template in rule.lookalikes:
        for seed in SEEDS:
            text = fill(template, random.Random(seed))
            assert secrets_in(text) == secrets_in(json.dumps({"notes": text})) == [], template


@pytest.mark.parametrize("template", ORDINARY)
def test_ordinary_text_passes(template):
    assert secrets_in(fill(template, random.Random(0))) == []


@pytest.mark.parametrize("hidden", ["export TOKEN=«ghp_<a36>»", "«-----BEGIN " + "PRIVATE KEY-----\n<k4>»"])
def test_base64_that_hides_a_secret_is_one(hidden):
    blob = encode(leak(hidden)[0])
    assert [span[2:] for span in scan(f"echo {blob} | base64 -d")] == [("encoded-secret", blob)]


@pytest.mark.parametrize(("expiry", "count"), [(1_572_006_954, 0), (1_790_000_000, 1)])
def test_a_jwt_passes_only_if_it_expired_years_ago(expiry, count):
    header, _, signature = leak("«<j43>»")[1].split(".")
    assert len(scan(".".join([header, encode(json.dumps({"exp": expiry})).rstrip("="), signature]))) == count


def test_offsets_survive_letters_that_grow_when_lowered():
    text, secret = leak("İİİ password=«<a16>»")
    assert secrets_in(text) == [secret]


def test_an_escaped_secret_is_found_deep_in_a_long_text():
    filler = "a line of C:\\temp and 100%20 more\n" + "plain words\n" * 100
    text, secret = leak(filler * 3 + '{\\"client_secret\\":\\"«<a32>»\\"}\n' + filler)
    assert secrets_in(text) == [secret]


PROBE = """
import sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event
sys.addaudithook(refuse)
from anvil_merge.secrets.payload import find
for text in sys.argv[1:]:
    print(len(find(text)), "detect_secrets" in sys.modules)
"""


def test_detect_secrets_is_loaded_only_for_a_word_that_could_be_a_token_and_stays_offline():
    texts = ["TASK ASIA ghp_" + "x" * 36 + " eu-us1", token()]
    output = subprocess.check_output([sys.executable, "-c", PROBE, *texts], text=True)
    assert output.splitlines() == ["0 False", "1 True"]


@pytest.mark.parametrize(("symbols", "most_missed"), [("", 1), ("!@#%^*-_=+", 10)])
def test_the_rules_for_lookalikes_let_hardly_any_generated_password_through(symbols, most_missed):
    rng = random.Random(0)
    passwords = ["".join(rng.choices(ALNUM + symbols, k=14)) for _ in range(2000)]
    assert len([password for password in passwords if not scan(f"password: {password}")]) <= most_missed
