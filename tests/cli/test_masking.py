"""No message prints a secret, whoever wrote it."""

import json

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.log.ids import issue
from anvil_merge.secrets.rules.catalogue import all_rules
from anvil_merge.storage.output_masking import Mask

from support.events import token
from support.secret_samples import leak


def add_unscrubbed(clone, title):
    """Append a task as a writer with no gate would."""
    created = next(event for event in clone.events if event["action"] == "task.created")
    payload, last = created["payload_json"] | {"id": "T-abcdef", "title": title}, clone.events[-1]
    fields = created | {"target_id": "T-abcdef", "payload_json": payload}
    clone.append(issue(fields, last["id"], last["lamport"] + 1).line + b"\n")


@pytest.mark.parametrize("command", ["status", "status --json", "log", "show T004"])
def test_an_unscrubbed_event_is_shown_without_its_secret(alice, command):
    add_unscrubbed(alice, f"{'x ' * 40}deploy {token()}")  # `log` cuts a title in the middle of this token
    said = alice(f"anvil-merge {command}").output
    assert "deploy [REDACTED" in said and token()[:10] not in said


def test_python_gets_what_json_prints_unless_it_asks_for_the_text(alice):
    add_unscrubbed(alice, f"deploy {token()}")
    project = alice.api
    with project.batch():
        receipt = project.note("T004", "seen")
    with pytest.raises(Refusal) as refusal:
        project.show(token())
    for result in (project.status(), project.next(), project.log(), project.diff(), receipt, refusal.value):
        assert "[REDACTED:github-token]" in str(result) and token() not in str(result)
    assert project.show("T004") == alice.json("show T004")
    assert Project(alice.root, redact=False).show("T004")["title"] == f"deploy {token()}"


def test_a_project_that_is_not_found_is_refused_without_the_secret(tmp_path):
    with pytest.raises(Refusal, match="REDACTED:github-token") as refusal:
        Project(tmp_path / token())
    assert token() not in str(refusal.value)


def test_a_teams_rule_counts_and_what_it_allows_is_shown(alice):
    add_unscrubbed(alice, "open sesame or open barley")
    alice.write(".anvil/config.yaml", "secrets:\n  rules:\n    door: 'open \\w+'\n  allow: ['open barley']\n")
    assert "[REDACTED:door] or open barley" in alice("anvil-merge status").stdout


@pytest.mark.parametrize("command", ["status {}", "diff {}", "show {} --json"])
def test_an_argument_is_not_echoed(alice, command):
    said = alice(f"anvil-merge {command.format(token())}", code="fail").output
    assert "[REDACTED:github-token]" in said and token() not in said


def test_a_secret_in_a_files_name_stops_a_commit(alice):
    alice.write(f".anvil/prds/{token()}.md", "# Plan\n")
    for command in ("anvil-merge scan", "git add -A && git commit -qm plan"):
        said = alice(command, code="fail").output
        assert "(its name): github-token" in said and token() not in said


def test_the_cheap_test_lets_no_sample_of_a_rule_through(tmp_path):
    mask = Mask(str(tmp_path))
    samples = [leak(template) for rule in all_rules() for template in rule.leaks]
    assert [text for text, secret in samples if text == mask.text(text)] == []
    assert [text for text, secret in samples if json.dumps([text]) == json.dumps(mask.value([text]))] == []


def test_one_secret_in_a_long_listing_is_found(tmp_path):
    mask, titles = Mask(str(tmp_path)), [f"Refresh OAuth2 token {number}" for number in range(999)]
    shown = [*titles[:500], "use [REDACTED:github-token]", *titles[500:]]
    titles.insert(500, f"use {token()}")
    assert mask.rows([[title] for title in titles]) == [[title] for title in shown]
    assert mask.value({"tasks": [{"title": title} for title in titles]})["tasks"] == [{"title": one} for one in shown]
