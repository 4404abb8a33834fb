"""A team's own rules, its allowed texts, and its baseline."""

import json
import subprocess
import sys
import time

import pytest

from anvil_merge.errors import Refusal
from anvil_merge.log.event import MAX_LINE_BYTES
from anvil_merge.secrets import redaction, scanner
from anvil_merge.secrets.policy import Policy, text_digest

from support.events import Branch
from support.secret_samples import encode, leak, token

CONFIG = """project_name: demo
secrets:
  rules:
    acme-key: 'acme_live_[0-9a-f]{24}'
    Door_Code: 'door (?P<secret>\\d{6})'
  allow:
    - 'trial-test-\\d+'
"""
ACME = leak("«acme_live_<h24>»")[1]


def team(config=CONFIG):
    return Policy().including(config=config.encode())


def found_in(text, policy):
    return [(finding.kind, finding.secret) for finding in scanner.in_line(Branch().note(text).line, policy)]


@pytest.mark.parametrize(
    "config",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\n\n").strip().encode(),
        (CONFIG + "secrets:\n  rules:\n    other: 'zz[0-9]{9}'\n").encode(),
        json.dumps({"secrets": {"rules": {"acme-key": "acme_live_[0-9a-f]{24}"}}}).encode(),
    ],
    ids=["plain", "crlf-bom", "utf-16", "blank-lines", "merged-twice", "flow"],
)
def test_a_teams_rule_finds_what_no_other_does(config):
    assert found_in(f"used {ACME}", Policy()) == []
    assert found_in(f"used {ACME}", Policy().including(config=config)) == [("acme-key", ACME)]


@pytest.mark.parametrize("text", [f"é \x1b[1m{ACME[:12]}\x1b[0m{ACME[12:]}", encode(f"it is {ACME}"), "door 481516"])
def test_a_teams_secret_is_redacted_however_it_is_written(text):
    event = Branch().note(text)
    [scrubbed] = redaction.redact_events([event], team()).replaced.values()
    assert "[REDACTED:" in scrubbed.payload["notes"]
    assert ACME[12:] not in scrubbed.payload["notes"] and "481516" not in scrubbed.payload["notes"]
    assert scanner.in_line(scrubbed.line, team()) == []


def test_a_broad_rule_leaves_ids_field_names_and_its_own_marker_alone():
    policy = team("secrets: {rules: {broad: '[0-9a-f]{12}|progress|broad|notes'}}")
    event = Branch().note("0123456789ab")
    result = redaction.redact_events([event], policy)
    assert [finding.field for finding in result.findings] == ["payload_json.notes"]
    assert result.replaced[event.line].payload == event.payload | {"notes": "[REDACTED:broad]"}


def test_an_allow_pattern_must_match_the_whole_text():
    assert found_in("DB_PASSWORD=trial-test-2041", Policy())
    assert not found_in("DB_PASSWORD=trial-test-2041", team())
    assert found_in("DB_PASSWORD=trial-test-2041!Zq8", team())


def test_the_config_passes_its_own_rules():
    config = CONFIG.replace("  allow:", "    vault-password: 'Zq7\\w{30}K9x'\n  allow:")
    assert scanner.in_text(config.encode(), team(config)) == []


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("rules:\n    a: '(unclosed'", "config.yaml:3: the pattern of a is not valid"),
        ("rules:\n    a: '(a)\\1'", "RE2"),
        ("rules:\n    a: 'x*'", "matches empty text"),
        ("rules:\n    a: [x]", "must be text"),
        ("rules:\n    a:", "must be text"),
        ("rules:\n    a]: x", "a rule's name"),
        ("rules:\n    a: '" + "\\pL{999}" * 3 + "'", "too large"),
        ("rules: [a]", "must be a mapping"),
        ("rule:\n    a: x", "only `rules` and `allow`"),
        ("allow: x", "must be a list"),
        ("allow: ['.*']", "matches empty text"),
        ("rules: {a: 'x", "not valid YAML"),
        ("rules:\n    a: !!python/object/apply:os.mkdir [made]", "must be text"),
    ],
)
def test_a_mistake_is_refused_with_its_place(section, complaint, tmp_path):
    with pytest.raises(Refusal, match=complaint):
        team(f"secrets:\n  {section}\n")
    assert not (tmp_path / "made").exists()


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    assert found_in("a" * 50_000, team("secrets: {rules: {slow: '(a+)+b'}, allow: ['(a|aa)+b']}")) == []


def test_a_pattern_that_rereads_the_text_is_stopped(monkeypatch):
    monkeypatch.setattr("anvil_merge.secrets.team_rules._MAX_CPU_SECONDS", 0.05)
    with pytest.raises(Refusal, match="slow takes too long"):
        found_in("a" * 500_000, team("secrets: {rules: {slow: 'a.*z|a'}}"))


def test_a_baseline_clears_only_what_its_audit_marked_and_runs_no_code(tmp_path):
    harmless, real, unaudited, jwt = (leak(form, n)[1] for n, form in enumerate([*["«<a20>»"] * 3, "«<j43>»"]))
    text = f'password = "{harmless}"\nsecret = "{real}"\napi_key = "{unaudited}"\nsaw {jwt}\n'
    (tmp_path / "settings.py").write_text(text)
    baseline = json.loads(
        subprocess.check_output([sys.executable, "-m", "detect_secrets", "scan", "-n", "settings.py"])
    )
    for entry in baseline["results"]["settings.py"]:
        if entry["line_number"] != 3:
            entry["is_secret"] = entry["line_number"] == 2
    (tmp_path / "plugin.py").write_text("open('ran', 'w')")
    baseline["plugins_used"].append({"name": "Ours", "path": f"file://{tmp_path}/plugin.py"})
    baseline["filters_used"].append({"path": f"file://{tmp_path}/plugin.py::check"})
    policy = Policy().including(baseline=json.dumps(baseline).encode("utf-8-sig"))
    assert [secret for _, secret in found_in(text, policy)] == [real, unaudited]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("baseline", [b"<<<<<<< HEAD", b"[]", b'{"version": "1.5.0", "results": {"a": [1]}}'])
def test_a_broken_baseline_clears_nothing(baseline):
    with pytest.raises(Refusal, match="not a baseline"):
        found_in(token(), Policy().including(baseline=baseline))


def test_an_allowed_text_does_not_clear_another_secret_in_its_place():
    base = Branch()
    alarm, real = (base.fork("x").note(token(seed)).line for seed in (1, 2))
    [finding] = scanner.in_line(alarm)
    policy = Policy().including(allowed=f"{finding.fingerprint} {text_digest(finding.secret)}\r\n".encode())
    assert scanner.in_line(alarm, policy) == []
    assert [other.fingerprint for other in scanner.in_line(real, policy)] == [finding.fingerprint]


def test_a_bare_fingerprint_survives_a_new_finding_before_it():
    base, secret = Branch(), leak("«<a32>»")[1]
    [old] = scanner.in_line(base.fork("x").note(f"nothing\nthen {token()}").line)
    line = base.fork("x").note(f"$ printenv API_TOKEN\n{secret}\nthen {token()}").line
    assert [f.secret for f in scanner.in_line(line, Policy().including(allowed=old.fingerprint.encode()))] == [secret]


def test_a_files_fingerprint_holds_nothing_of_the_secret_and_names_the_line():
    [one], [other] = (scanner.in_text(f"# T\n\n{token(n)} {token(n)}\n".encode(), Policy(), "prd.md") for n in (1, 2))
    assert (one.fingerprint, one.where) == (other.fingerprint, "prd.md:3")


def test_an_over_long_line_is_refused_unread():
    line, start = b"token=" * (MAX_LINE_BYTES // 6 + 1), time.process_time()
    with pytest.raises(Refusal, match="log:7 is longer than the limit"):
        scanner.in_lines([(line, "log:7")], Policy())
    with pytest.raises(Refusal, match="longer than the limit"):
        scanner.in_text(line, Policy())
    assert time.process_time() - start < 5


@pytest.mark.parametrize("key", ["secret", "Secrets", "secrests", "secerts", "secret_rules"])
def test_a_misspelt_section_is_an_error(key):
    with pytest.raises(Refusal, match=r"config\.yaml:2: .* is named `secrets`"):
        team(CONFIG.replace("secrets:", f"{key}:"))
