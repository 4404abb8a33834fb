"""A purge takes a secret out of every clone and the remote, and changes nothing else."""

import base64
import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from anvil_merge.errors import Refusal
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.secrets.log_purge import Rewrite
from anvil_merge.sync.remote import Remote

from support.anvil import PRD, task_text
from support.bridged import Laptop, fresh_pair, pair, sync_all
from support.events import token
from support.hub import killed_at
from support.shell import copy_tree
from support.sizes import LONG_FORM

SECRET = "door" + "48151623"  # no built-in rule knows it
RULE = "secrets:\n  rules:\n    door: 'door[0-9]+'\n"


def holders(*folders, secret=SECRET):
    """Return each file under some folders that holds the secret, and each repository with an object that does."""
    found = set()
    for path in (path for folder in folders for path in Path(folder).rglob("*")):
        if path.name == "objects":
            command = ["git", "--git-dir", path.parent, "cat-file", "--batch-all-objects", "--batch"]
            data = subprocess.run(command, capture_output=True, check=True).stdout
        else:
            data = path.read_bytes() if path.is_file() else b""
        encoded = re.findall(rb'_base64": ?"([^"]+)"', data)
        if any(secret.encode() in text for text in [data, *map(base64.b64decode, encoded)]):
            found.add(path)
    return found


def standing(machine):
    status = machine.api.status()
    tasks = [(task["alias"], task["id"], task["status"]) for task in status["tasks"]]
    return tasks, [(claim["id"], claim["claimed_by"], claim["status"]) for claim in status["claims"]]


def notes(machine):
    return [event["payload_json"]["notes"] for event in machine.api.log(action="progress.noted")]


@pytest.fixture
def leaked(hub, alice, bob):
    """Alice has published the secret and finished a task after it, and Bob has it all."""
    alice.note(f"open {SECRET} first")
    alice.api.claim("T001")
    alice.api.submit("T001", ["pytest"])
    alice.api.review("T001", approve=True)
    alice.sync()
    bob.sync()


def test_a_clone_that_had_left_is_cleaned_when_it_joins_again(hub):
    lead = hub.clone("lead")
    lead("git commit -q --allow-empty -m code && git push -q origin HEAD && anvil-merge share")
    lead(f"anvil-merge task add 'open {SECRET} first' && anvil-merge sync")
    eve = hub.clone("eve")
    eve("anvil-merge install && anvil-merge share --off && anvil-merge task add mine")
    lead.api.purge([SECRET])
    eve("anvil-merge share")
    assert holders(eve.path) == set() and eve("git status --porcelain").stdout == ""
    assert len(eve.api.status()["tasks"]) == 2 and eve.live == hub.log and SECRET.encode() not in hub.log


def test_three_clones_keep_the_secret_only_where_the_commands_said(hub, tmp_path):
    ann, ben = pair(hub, PRD.replace("Find broken links.", f"Find broken links behind {SECRET}."))
    cy = Laptop.cloned(hub, "cy")
    cy.sync()
    ann.claim("T001")
    with ann.at_home():
        ann.submit_imported_proof(f"using {SECRET}\n", signed=True)
    ann.approve()
    ann.sync()
    ben.claim("T005")
    sync_all(ben, cy, ann)
    cy("git fetch -q && git gc -q")  # so that the old blobs are in a pack
    cy.go_offline()
    with cy.project() as project:
        project.append(
            "progress.noted",
            "T005",
            {"task_id": "T005", "actor": "cy", "notes": f"try {SECRET}", "noted_at": "2027-01-01T00:00:00Z"},
        )
    ben.write("notes.txt", SECRET)
    commit = ben.commit().head
    before = ann.statuses

    said = ben("anvil-merge purge --text-file -", stdin=f"\ufeff{SECRET}\r\n").output
    assert f"notes.txt in the commits {commit[:7]}" in said and "Rotate" in said and "Ask the host" in said
    said += ann("anvil-merge sync").output
    ann.finish("T002")
    ann.sync()
    cy.go_online(hub)
    said += cy("anvil-merge sync --republish").output
    sync_all(ann, ben, cy)

    assert SECRET not in said and b"try [REDACTED:purged]" in hub.log
    assert ann.statuses == ben.statuses == cy.statuses == before | {"T002": "done"}
    assert "behind [REDACTED:purged]." in ann.prd.read_text()
    ann.doctor()
    ben("anvil-merge verify")
    assert hub.git("rev-list", "--max-parents=0", "--format=%s", "anvil-state").count(b"Purge") == 1
    hub.git("gc", "-q", "--prune=now")  # what the host is asked to do
    assert holders(tmp_path) == {ben.path / "notes.txt", ben.path / ".git/objects"}
    ben("git reset -q --hard HEAD~ && git reflog expire --expire=now --all && git gc -q --prune=now")
    assert holders(tmp_path) == set()
    cy("git fsck --no-dangling")


def test_the_rules_find_it_and_an_offline_clone_keeps_its_work(hub, alice, bob, leaked):
    bob.api.add_task("written offline")
    bob.note(f"{SECRET} again")
    before, old_ids, old_tip = standing(bob), re.findall(rb"E-[0-9a-f]{12}", hub.log)[-6:], hub.tip
    alice.write(".anvil/config.yaml", RULE)
    said = alice("anvil-merge purge --dry-run").stdout
    assert "door (fingerprint" in said and "Would rewrite" in said and hub.tip == old_tip

    assert len(alice.json("purge")["events"]) == 1
    bob("git pull -q")
    assert "sync" in bob("anvil-merge status").stderr
    bob.sync()
    alice.sync()
    assert standing(bob) == before and bob.live == alice.live == hub.log
    assert notes(alice) == ["open [REDACTED:door] first", "[REDACTED:purged] again"]
    assert holders(alice.path, bob.path) == set()
    everything = b"".join(map(hub.file, hub.entries)) + hub.git("cat-file", "commit", hub.tip)
    assert not [name for name in [*old_ids, old_tip.encode()] if name in everything]
    assert not alice.api.purge().replaced


def test_a_claim_made_after_a_purge_follows_it_first(hub, alice, bob, leaked):
    bob.api.claim("T002")
    alice.api.purge([SECRET])
    bob.api.claim("T003")
    assert SECRET.encode() not in hub.log and hub.log == bob.live


def test_a_host_that_forbids_a_forced_push_leaves_all_as_it_was(hub, alice, leaked):
    hub.git("config", "receive.denyNonFastForwards", "true")
    tip, log = hub.tip, alice.live
    assert "must let you force-push" in alice("anvil-merge purge --text-file -", code=1, stdin=SECRET).stderr
    assert (hub.tip, alice.live) == (tip, log) and alice.sync()["sent"] == 0


@pytest.mark.parametrize("text", ["", "door", "task.created"])
def test_a_text_that_cannot_be_purged_is_refused(hub, alice, leaked, text):
    tip = hub.tip
    alice("anvil-merge purge --text-file -", code=1, stdin=text)
    assert hub.tip == tip


def test_two_purges_race_and_both_count(hub, alice, bob, leaked, monkeypatch):
    alice.note("and gate" + "271828")
    alice.sync()
    carol, push = hub.member("carol"), Remote.push

    def after_bob(*arguments):
        monkeypatch.setattr(Remote, "push", push)
        bob.api.purge(["gate" + "271828"])
        return push(*arguments)

    monkeypatch.setattr(Remote, "push", after_bob)
    alice.api.purge([SECRET])
    for machine in (bob, carol):
        machine.sync()
        assert notes(machine) == ["open [REDACTED:purged] first", "and [REDACTED:purged]"]
    assert holders(alice.path, bob.path, carol.path) | holders(carol.path, secret="gate" + "271828") == set()


@pytest.mark.parametrize("who", ["purger", "follower"])
def test_a_kill_at_any_step_is_finished_by_the_same_command(hub, alice, bob, leaked, tmp_path, request, who):
    machine, work = (alice, lambda: alice.api.purge([SECRET])) if who == "purger" else (bob, bob.sync)
    machine.note(f"{SECRET} again")
    before = standing(machine)
    if who == "follower":
        alice.api.purge([SECRET])
    saved = copy_tree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-saved"))
    for step in itertools.count(1, 1 if request.config.getoption("--full") else 23):
        if not killed_at(step, work):
            break
        work()
        machine.sync()
        assert standing(machine) == before and machine.live == hub.log, step
        assert notes(machine) == ["open [REDACTED:purged] first", "[REDACTED:purged] again"], step
        assert holders(machine.path) == set(), step
        for path in (hub.path, machine.path):
            shutil.rmtree(path)
            copy_tree(saved / path.name, path)
    assert step > 20


def forge(hub, edit):
    """Replace the log as a purge would, with any edit."""
    lines = Rewrite(Log(hub.log)).apply(lambda event: json.loads(edit(event.line.decode()))).lines
    hub.edit({"events-000001.jsonl": join(lines), "purges": b"2027-01-01T00:00:00Z purge 00\n"})


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (f"open {SECRET}", "shut [REDACTED:x]", "drops or alters the progress.noted"),
        ('"accepted"', '"[REDACTED:x]"', "changes where"),
    ],
)
def test_a_purge_cannot_alter_work(hub, bob, leaked, old, new, fault):
    forge(hub, lambda line: line.replace(old, new))
    log = bob.live
    with pytest.raises(Refusal, match=fault):
        bob.sync()
    assert bob.live == log


def test_a_purge_cannot_drop_work_unless_that_is_accepted(hub, alice, bob, leaked):
    alice.api.purge([SECRET])
    hub.edit({"events-000001.jsonl": join(Log(hub.log).lines[:-1])})
    bob.note(f"{SECRET} again")
    assert "drops or alters the task.applied" in bob("anvil-merge sync", code=1).stderr
    bob("anvil-merge sync --accept")
    assert b"task.applied" not in hub.log and b"] again" in hub.log and holders(bob.path) == set()


def test_the_old_history_is_refused_if_it_comes_back_and_purged_again(hub, alice, bob, leaked):
    alice.api.purge([SECRET])
    hub.git("update-ref", "-d", "refs/heads/anvil-state")
    bob.note("written on the old history")
    bob.sync(republish=True)  # nothing can tell this clone of the purge
    for command in ("sync", "sync --republish", "sync --accept"):
        assert "`anvil-merge purge`" in alice(f"anvil-merge {command}", code=1).stderr
    alice.api.purge()
    bob.sync()
    assert notes(alice) == notes(bob) == ["open [REDACTED:purged] first", "written on the old history"]
    assert holders(alice.path, bob.path) == set()


def test_a_tracked_log_brings_no_old_event_back_and_its_commits_are_named(hub):
    alice = hub.founder(tasks=(f"open {SECRET}", "two"))
    said = alice("anvil-merge purge --text-file -", code=1, stdin=SECRET).stdout
    assert f".anvil/events.jsonl in the commits {alice.head[:7]}" in said and "git filter-repo" in said
    alice.share()
    assert any(alice.head[:7] in place for place in alice.api.purge([SECRET]).left)
    log = hub.log
    hub.member("bob")
    hub.clone("carol").share()
    assert hub.log == log and SECRET.encode() not in log


def test_a_secret_that_only_an_earlier_commit_holds_is_purged(hub, alice, bob):
    hub.edit({"README.md": f"use {token()}".encode()})
    bob.sync()
    hub.edit({"README.md": b"clean"})
    assert alice.api.purge().replaced
    bob.sync()
    hub.git("gc", "-q", "--prune=now")
    assert holders(hub.path, alice.path, bob.path, secret=token()) == set()


@LONG_FORM
def test_a_task_that_shared_its_id_stays_done(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.edit_prd("Find broken links", f"Find {SECRET}")
    ann.replan()
    sync_all(ann, ben)
    for laptop in (ann, ben):
        laptop.edit_prd(r"\Z", task_text("T009", f"By {laptop.name}"))
        laptop.replan()
        laptop.finish("T009")
    sync_all(ann, ben)
    before = sorted(task[:2] for task in ann.state["tasks"].values())
    assert ("By ben", "done") in before and ("By ann", "done") in before
    with ann.project() as project:
        project.purge([SECRET])
    sync_all(ann, ben)
    assert sorted(task[:2] for task in ben.state["tasks"].values()) == before


def test_allow_gives_everyone_a_published_false_alarm_back(hub, alice, bob):
    other = token().replace("ghp_", "gho_")
    found = alice.note(f"{token()} and {other}")["redacted"]
    alice.sync()
    bob.api.claim("T001")
    assert "restored the text" in alice(f"anvil-merge allow {found[0]['fingerprint']}").stdout
    bob.sync()
    assert token().encode() in bob.live
    alice.sync(), bob.sync()  # as `allow` says. Until the allowance reaches bob, his results mask the text.
    assert notes(bob) == notes(alice) == [f"{token()} and [REDACTED:github-token]"]
    assert standing(bob) == standing(alice) and other.encode() not in hub.log


def test_republishing_over_a_branch_that_was_scrubbed_by_hand_sends_no_old_event(hub, alice, bob, leaked):
    hub.git("update-ref", "-d", "refs/heads/anvil-state")
    alice.write(".anvil/config.yaml", RULE)
    alice("anvil-merge sync --republish; anvil-merge scrub && anvil-merge sync")
    log = hub.log
    bob.sync(republish=True)
    assert hub.log == bob.live == log and SECRET.encode() not in log
    assert bob.note(f"{SECRET} again")["redacted"]


def test_a_purged_branch_that_is_damaged_is_not_restored_from_the_old_events(hub, alice, bob, leaked):
    alice.api.purge([SECRET])
    hub.edit({"events-000001.jsonl": b"{"})
    assert "that has followed the purge" in bob("anvil-merge sync --republish", code=1).stderr
    alice.sync(republish=True)
    bob.sync()
    assert hub.log == bob.live and SECRET.encode() not in hub.log
