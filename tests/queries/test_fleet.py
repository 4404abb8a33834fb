"""Choosing the next task, and seeing the whole fleet: next, task edit, status --all, show, diff and conflicts."""

import os
import pty
import re
import subprocess
from typing import get_args, get_type_hints

import pytest

from anvil_merge import results
from anvil_merge.api import Refusal

from support.fleet import GIT, finish, free, later, on_branch, worktree
from support.shell import Clone


def on_a_terminal(clone, *arguments):
    main, terminal = pty.openpty()
    subprocess.run(["anvil-merge", *arguments], cwd=clone.root, stdout=terminal, check=True)
    return re.sub(r"\x1b\[\d+m", "", os.read(main, 1 << 16).decode())


def test_next_goes_by_priority_and_then_age(alice):
    alice("anvil-merge task add urgent --priority critical && anvil-merge task edit T001 --priority low")
    alice.api.add_task("after two", dependencies=["T002"], priority="high")
    assert free(alice.api) == ["T004", "T002", "T003", "T001"]
    assert [line.split("\t")[1] for line in alice("anvil-merge next -n 2").stdout.splitlines()] == ["T004", "T002"]
    finish(alice.api, "T002")
    project = alice.api
    with project.batch():
        taken = [project.claim_next()["task"]["alias"] for _ in range(4)]
    assert taken == ["T004", "T005", "T003", "T001"]


def test_with_nothing_free_it_says_why(alice):
    alice.api.edit_task("T002", dependencies=["T001"]), alice.api.claim("T003"), alice.commit()
    on_branch(alice, "b1", lambda api: (finish(api, "T001"), api.add_task("theirs")))
    assert [(task["alias"], task["reason"]) for task in alice.api.next()["waiting"]] == [
        ("T001", "was done by b1 in branch b1"),
        ("T002", "depends on T001, which is done in branch b1 but not merged here"),
        ("T003", f"is claimed by alice until {alice.api.show('C001')['lease_expires_at']}"),
        ("T004", "is only in branch b1"),
    ]
    said = alice("anvil-merge claim --next", code=1).stderr
    assert "1 taken elsewhere, 1 waiting for another task, 1 claimed, 1 not merged here" in said
    with pytest.raises(Refusal, match="only in branch b1"):
        alice.api.claim("T004")


def test_edits_of_different_fields_on_two_branches_both_stand(alice):
    on_branch(alice, "b1", lambda api: api.edit_task("T001", title="uno", files=["./a.py"], description="first"))
    alice("anvil-merge task edit T001 --priority high --depends-on T002"), alice.commit(), alice("git merge -q b1")
    task, needed = alice.api.show("T001"), alice.api.show("T002")["id"]
    fields = [task[field] for field in ("title", "description", "priority", "files", "dependencies")]
    assert fields == ["uno", "first", "high", ["a.py"], [needed]]
    with pytest.raises(Refusal, match="T-"):
        alice.api.edit_task("T002", dependencies=["T001"])
    alice("anvil-merge task edit T001 --no-dependencies")
    assert [alice.api.show("T001")[field] for field in ("files", "dependencies")] == [["a.py"], []]


def test_status_all_gives_holder_place_lease_and_note(alice):
    w1 = worktree(alice, "w1")
    w1.api.claim("T001", lease_minutes=90)
    for text in ("started", "lexer done"):
        w1.api.append("progress.noted", "T001", {"notes": text})
    on_branch(alice, "b2", lambda api: (api.claim("T002"), api.submit("T002")))
    here, everywhere = alice.json("status"), alice.json("status --all")
    assert [[task[key] for key in ("status", "holder", "place", "note")] for task in everywhere["tasks"]] == [
        ["claimed", "w1", "worktree ../w1 (branch w1)", "lexer done"],
        ["needs_review", "b2", "branch b2", ""],
        ["ready", "", "here", ""],
    ]
    assert here.keys() == everywhere.keys() and here["tasks"][0].keys() == everywhere["tasks"][0].keys()
    assert {task["status"] for task in here["tasks"]} == {"ready"} and alice.is_clean
    assert re.search(
        r"claimed +one +w1 +worktree .* 1h \d\dm left +lexer done", on_a_terminal(alice, "status", "--all")
    )


def test_status_marks_blocked_tasks_and_ended_leases(alice):
    alice.api.edit_task("T002", dependencies=["T001"])
    alice.api.claim("T001", lease_minutes=0.0001), alice.api.claim("T003", lease_minutes=3030)
    shown = on_a_terminal(alice, "status")
    assert re.search(r"one +lease ended \w+ ago", shown) and re.search("two +blocked by T001", shown)
    assert re.search("T003 +2d 2h left +alice", shown)
    piped = [line.split("\t") for line in alice("anvil-merge status").stdout.splitlines()]
    assert piped.pop(0)[:3] == ["needs you", "lease ended", "T001"]
    assert piped[1][4:] == ["two", "blocked by T001"] and piped[2][4:] == ["three"] and piped[-1][4].endswith("Z")
    assert later(alice, 3031).status()["tasks"][2]["lease_seconds_left"] < 0


def test_a_submission_is_shown_from_any_worktree_if_its_hash_fits(alice):
    def work(api):
        api.claim("T001"), api.append("progress.noted", "T001", {"notes": "half way"})
        api.submit("T001", ["ruff", "pytest -q"], output="3 passed\n\x1b[2Jin 1 s\n")

    on_branch(alice, "b1", work)
    task = alice.api.show("T001", everywhere=True)
    assert [note["notes"] for note in task["notes"]] == ["half way"]
    shown = alice(f"anvil-merge show {task['evidence_id']}").stdout
    assert re.search(r"commands +ruff\n +pytest -q\n", shown) and re.search(r"output +3 passed\n +\\x1b", shown)
    alice(f"{GIT} merge -q b1 && anvil-merge compact")
    assert alice.api.show("T001")["notes"] == task["notes"]
    assert alice.api.show(task["evidence_id"])["commands"] == ["ruff", "pytest -q"]
    [kept] = alice.path.glob(".git/**/output-*")
    kept.write_text("4 passed")
    changed = alice.api.show(task["evidence_id"])
    assert changed["output"] is None and "recorded hash" in changed["output_problem"]


def test_show_returns_what_its_types_declare(alice):
    alice.api.add_feature("f"), alice.api.parse_prd("# Plan"), alice.api.claim("T001")
    event = alice.api.submit("T001")["event_id"]
    types = {get_args(get_type_hints(one)["kind"])[0]: one for one in get_args(results.Details)}
    shown = [alice.api.show(name) for name in ("T001", "C001", "F001", "default", event)]
    shown.append(alice.api.show(shown[0]["evidence_id"]))
    assert {one["kind"] for one in shown} == types.keys() - {"bundle"}
    for one in shown:
        assert types[one["kind"]].__required_keys__ <= one.keys()


@pytest.fixture
def rivals(alice):
    """Branch b1 has a claim and a submission that will lose to main's claim."""
    alice.api.claim("T001"), alice.commit()
    b1 = worktree(alice, "b1", "HEAD~")
    b1.api.claim("T001", here=True), b1.api.submit("T001"), b1.commit()
    return alice


def test_a_preview_says_what_the_merge_will_and_changes_nothing(rivals):
    def reasons(conflicts):
        return [(found["event_id"], found["reason"]) for found in conflicts]

    before = rivals.log.read_bytes()
    foreseen = rivals.json("conflicts b1")["conflicts"]
    assert rivals.log.read_bytes() == before and rivals.is_clean and rivals.api.conflicts() == []
    rivals("git merge -q b1")
    assert len(foreseen) == 2 and reasons(foreseen) == reasons(rivals.api.conflicts())
    assert reasons(rivals.api.conflicts(since="HEAD^")) == reasons(rivals.api.diff("HEAD^..")["conflicts"])
    assert len(rivals.json("conflicts --since HEAD^")["conflicts"]) == 2
    assert rivals.api.conflicts(since="HEAD") == rivals.api.conflicts("b1") == []


def test_work_set_aside_shows_until_its_task_is_done(rivals):
    rivals("git merge -q b1")
    assert [found["action"] for found in rivals.api.status()["set_aside"]] == ["claim.created", "evidence.submitted"]
    report = rivals("anvil-merge status && anvil-merge conflicts && anvil-merge log --json").stdout
    assert "set aside\tT001" in report
    names = set(re.findall(r"\b[ECTV]-[0-9a-f]{6,}", report))
    assert {name[0] for name in names} == set("ECTV") and all(map(rivals.api.show, names))
    rivals.api.submit("T001"), rivals.api.review("T001", approve=True)
    assert rivals.api.status()["set_aside"] == []


def test_diff_summarises_a_range(alice):
    def changes(revisions=None):
        return [(one["change"], one["alias"], one["actor"]) for one in alice.api.diff(revisions)["changes"]]

    on_branch(alice, "b1", lambda api: (finish(api, "T001"), api.claim(api.add_task("`x` @all\n# h")["id"])))
    alice.api.edit_task("T002", priority="high"), alice.api.claim("T003")
    assert changes() == changes("HEAD") == [("claimed", "T003", "alice"), ("edited", "T002", "")]
    alice.commit()
    assert changes() == [] and changes("..b1")[2] == ("released", "T003", "alice")
    assert changes("main...b1") == [("finished", "T001", "b1"), ("claimed", "T004", "b1"), ("added", "T004", "")]
    assert "Finished\n  T001 one (b1)\n" in alice("anvil-merge diff main...b1").stdout
    assert "`` `x` @all\\n# h ``" in alice("anvil-merge diff main...b1 --format markdown").stdout
    alice("anvil-merge compact")
    assert [alice.json("diff")[key] for key in ("events_added", "events_removed", "changes")] == [0, 0, []]


def test_prd_parse_and_append_say_what_they_do_not_do(alice):
    assert "makes no tasks" in alice("anvil-merge prd parse -", stdin="# Plan\n\n## Tasks\n").stderr

    def has_no_effect(action, **payload):
        return any("no effect" in notice for notice in alice.api.append(action, "T001", payload)["notices"])

    assert has_no_effect("task.updated", title="x")
    assert not has_no_effect("progress.noted", notes="x")
    assert not has_no_effect("task.edited", task_id="T001", title="x")


@pytest.mark.parametrize("command", ["status", "show T002", "claim T404", "conflicts"])
def test_a_loss_that_no_merge_reported_here_is_told_once(rivals, command):
    b1 = Clone(rivals.path.parent / "b1")
    rivals("git merge -q b1"), b1(f"{GIT} merge -q --ff-only main")
    assert b1(f"anvil-merge {command}", code=None).output.count("is superseded") == 1
    assert b1.api.status()["notices"] == []
