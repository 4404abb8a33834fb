"""scrub and allow in real clones: no secret stays behind, and no false alarm costs text."""

import re

import pytest

from anvil_merge.log.event import is_derived
from anvil_merge.log.lines import join, read
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.upkeep.allow import allow
from anvil_merge.upkeep.scan import scan_project
from anvil_merge.upkeep.scrub import scrub

from support.events import Branch
from support.secret_samples import leak, token
from support.shell import Clone, run

RULE = "secrets:\n  rules:\n    acme-key: 'acme_live_[0-9a-f]{24}'\n"
ACME = leak("«acme_live_<h24>»")[1]
PRD = "# Project: Shop\n\n## Summary\n\nCall it with {}.\n\n## Goals\n\n- Sell.\n\n## Requirements\n\n- R001: Sell.\n"


def store(clone):
    return clone.api.store


def folder(clone):
    return store(clone).folder


def note(clone, *texts):
    """Append as anvil does, with no scan."""
    path = folder(clone).log
    with open(path, "rb+") as log:
        branch = Branch.after(log.read())
        events = [branch.note(text) for text in texts]
        log.write(join(events))
    return events


def scan(clone):
    return scan_project(folder(clone), policy_of(folder(clone)))


def teach(clone, config):
    with open(folder(clone).config, "a") as file:
        file.write(config)


def holders(clone, secret):
    """List the files that hold the secret, but for the evidence buffer."""
    paths = (path for path in clone.path.rglob("*") if path.is_file() and path.parent.name != "evidence")
    return [str(path.relative_to(clone.path)) for path in paths if secret.encode() in path.read_bytes()]


def test_a_scrubbed_secret_stays_in_no_projection_journal_or_cache(alice):
    alice("git worktree add -q ../linked")
    linked = Clone(alice.path.parent / "linked")
    linked.api.add_task("elsewhere")
    alice.api.add_task(f"use {ACME}")  # no rule knows it yet
    alice.api.status(everywhere=True), linked.api.status(everywhere=True)
    assert {"state.db", "pending", "elsewhere"} <= {part for name in holders(alice, ACME) for part in name.split("/")}
    teach(alice, RULE)
    scrub(store(alice))
    assert holders(alice, ACME) == holders(linked, ACME) == []
    assert "use [REDACTED:acme-key]" in alice.titles and len(alice.titles) == 4
    assert holders(alice, ACME) == []


def test_a_pending_event_that_git_took_out_of_the_file_is_scrubbed_too(alice):
    alice.api.add_task(f"use {ACME}")
    alice("git checkout -q .anvil/events.jsonl")
    teach(alice, RULE)
    assert len(scrub(store(alice)).findings) == 1
    assert "use [REDACTED:acme-key]" in alice.titles and holders(alice, ACME) == []


def test_every_rewritten_event_is_listed_with_its_cause(alice):
    password = leak("«<a20>»")[1]
    _, *old = note(alice, "before", f"DB_PASSWORD={password}", f"tried {password}", "after")
    output = alice("anvil-merge scrub").stdout
    new = [event["id"] for event in alice.events[-3:]]
    listed = re.findall(r"Rewrote (\S+) as (\S+): this progress.noted (\w+)", output)
    assert listed == list(zip([event.id for event in old], new, ["held", "repeated", "follows"], strict=True))
    assert password not in output


def test_allow_shows_the_text_after_a_commit_and_after_the_worktree_is_gone(alice):
    alice("git worktree add -q ../linked")
    linked = Clone(alice.path.parent / "linked")
    note(linked, f"{token(1)} and {token(2)}")
    alarm, _ = scrub(store(linked)).findings
    linked.commit()
    alice("git merge -q linked && git worktree remove --force ../linked && git clean -qxfd")
    output = alice(f"anvil-merge allow {alarm.fingerprint}").output
    assert f"{alice.events[-1]['id']} payload_json.notes: {token(1)}" in output
    assert token(2) not in output and "restored" not in output


def test_one_allow_covers_the_text_in_every_event_and_clone(alice):
    for text in ("first", "second"):
        note(alice, f"{text} {token()}")
        alarm = scrub(store(alice)).findings[0]
    assert allow(store(alice), [alarm.fingerprint]).restored
    assert [event["payload_json"]["notes"] for event in alice.events[-2:]] == [f"first {token()}", f"second {token()}"]
    alice.commit(verify=True)
    bob = alice.clone("bob")
    assert bob.api.add_task(f"again {token()}")["redacted"] == []
    assert bob.api.add_task(f"but not {token(1)}")["redacted"]
    assert token() not in (bob.root / ".anvil/allowed-findings").read_text()


@pytest.mark.parametrize("path", [".anvil/prd.md", "docs/plan.md"])
def test_a_prd_is_scrubbed_and_restored_byte_for_byte_and_its_revisions_pass(alice, path):
    prd = alice.write(path, "")
    prd.write_bytes(original := PRD.format(token()).replace("\n", "\r\n").encode())
    alice(f"anvil-merge prd parse {path} && git add -A")
    result = scrub(store(alice))
    assert result.files == [str(prd)]
    assert prd.read_bytes() == original.replace(token().encode(), b"[REDACTED:github-token]")
    assert allow(store(alice), [result.findings[0].fingerprint]).restored
    assert prd.read_bytes() == original and token() in alice.log.read_text()
    prd.write_bytes(original + b"- R002: Sell more.\r\n")
    assert alice.json(f"prd revise {path}")["redacted"] == [] == scan(alice)
    alice.commit(verify=True)


def test_scrub_rewrites_no_file_but_a_prd_and_says_what_is_still_staged(alice):
    others = [alice.write(name, f"# Notes\n{token()}\n") for name in (".env", "README.md", ".anvil/notes.md")]
    note(alice, token())
    alice("git add -f .anvil/notes.md README.md .anvil/events.jsonl")
    result = alice.json("scrub")
    assert result["files"] == [] and all(token() in path.read_text() for path in others)
    assert result["still_staged"] == [".anvil/events.jsonl", ".anvil/notes.md", "README.md"]
    assert [finding.where for finding in scan(alice)] == [str(others[2].relative_to(alice.path.parent)) + ":2"]


def test_allow_learns_the_text_of_a_finding_that_only_an_unpushed_commit_holds(bob):
    note(bob, token())
    bob.commit()
    bob("git revert --no-edit HEAD")
    [fingerprint] = re.findall(r"fingerprint (\w{16})", bob("git push origin HEAD:side", code="fail").stderr)
    assert allow(store(bob), [fingerprint, "0" * 16]).unknown == ["0" * 16]
    assert bob.api.add_task(token())["redacted"] == []
    bob("git push origin HEAD:side")


def test_a_bad_pattern_keeps_the_gate_shut(alice):
    teach(alice, "secrets:\n  rules:\n    acme-key: 'acme_(live'\n")
    note(alice, "harmless")
    for command in ("git commit -am x", "anvil-merge task add x", "anvil-merge scan"):
        assert re.search(r"config.yaml:\d+: the pattern of acme-key", alice(command, code="fail").stderr)


def test_scan_reads_a_text_file_whole(alice):
    alice.write("build.log", leak("make\n$ printenv DEPLOY_TOKEN\n«<a32>»\n")[0])
    [finding] = alice.json("scan build.log", code=1)["findings"]
    assert (finding["where"], finding["kind"]) == ("build.log:3", "printed-secret")


def test_shared_state_is_scrubbed_until_it_is_published(alice):
    run("git init -q --bare remote")
    alice("git remote add origin ../remote && git push -q origin main && anvil-merge share")
    [published] = note(alice, f"published {ACME}")
    alice("anvil-merge sync")
    teach(alice, RULE)
    other = leak("«acme_live_<h24>»", 1)[1]
    note(alice, f"{other} and {token()}")
    assert "acme-key" in alice("anvil-merge sync", code=1).stderr
    real, alarm = scrub(store(alice)).findings
    assert real.secret == other and holders(alice, other) == []
    assert allow(store(alice), [alarm.fingerprint]).restored
    alice("anvil-merge sync")
    history = run("git -C remote log -p --all").stdout
    assert published.id in history and f"[REDACTED:acme-key] and {token()}" in history and other not in history
    assert [finding.secret for finding in scan(alice)] == [ACME]


def plan(branch, **titles):
    operations = []
    for name, title in titles.items():
        created = {"id": name, "title": title, "feature_id": "F1"}
        drafted = {"task_id": name, "from": "proposed", "to": "drafted"}
        for action, payload in (("task.created", created), ("task.status_changed", drafted)):
            operations.append({"action": action, "target_kind": "task", "target_id": name, "payload_json": payload})
    branch.add("planning.batch_applied", "default", expected_prd_revision=1, operations=operations)


def test_derived_lines_are_scrubbed_into_what_every_clone_would_derive(tmp_path):
    base = Branch.with_tasks()
    base.add("state.initialized", "p")  # only a log that anvil reads has derived lines
    base.add("prd.parsed", "default", title="Shop", expected_absent=True)
    base.add("feature.created", "F1", id="F1", title="F1")
    ann, ben = base.fork("ann"), base.fork("ben", lag=1)
    plan(ann, T1="ann's")
    plan(ben, T1="ben's", T2=f"use {token()}")  # this plan loses, and T2 survives as a derived event
    clone = Clone.init(tmp_path / "clone")
    clone.write(".anvil/events.jsonl", (ann.data + ben.data).decode())
    clone("anvil-merge reconcile")
    assert any(is_derived(event) and token().encode() in event.line for event in read(clone.log.read_bytes()).events)
    scrub(store(clone))
    scrubbed = clone.log.read_bytes()
    assert token().encode() not in scrubbed
    clone("anvil-merge reconcile && anvil-merge verify --strict")
    assert clone.log.read_bytes() == scrubbed
    assert clone.titles == ["ann's", "use [REDACTED:github-token]"]
