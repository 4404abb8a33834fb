"""Labels and filters, notes, and closing, reopening and deleting tasks."""

import os
import pty
import subprocess

import pytest

from anvil_merge.api import Refusal

from support.hub import Hub


def statuses(clone):
    return [task["status"] for task in clone.api.status()["tasks"]]


def titles(listing):
    return [task["title"] for task in listing["tasks"]]


def finish(clone, task):
    clone.api.claim(task), clone.api.submit(task), clone.api.review(task, approve=True)


def on_a_terminal(clone, *arguments):
    ours, theirs = pty.openpty()
    subprocess.run(["anvil-merge", *arguments], cwd=clone.root, stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(65536).decode()


def test_an_agent_is_handed_only_the_tasks_that_fit(alice):
    alice("anvil-merge feature add Login && anvil-merge task add page --label ui --label web --feature F001")
    alice("anvil-merge task edit T002 --label ui && anvil-merge task edit T003 --feature F001")
    assert titles(alice.json("next --label ui")) == ["two", "page"]
    assert titles(alice.json("next --label ui --label web")) == ["page"]
    assert titles(alice.json("status --feature F001")) == ["three", "page"]
    assert alice.json("claim --next --label ui")["task"]["title"] == "two"
    assert alice.json("submit T002 --next --feature F001 --label ui")["next"]["task"]["labels"] == ["ui", "web"]
    of_the_web = alice.json("status --label web")
    assert (len(of_the_web["features"]), len(of_the_web["claims"]), of_the_web["needs_you"]) == (1, 1, [])
    assert not alice.json("status --search one --status needs_review")["features"]
    assert alice.json("claim --next --label ui", code=1)["error"]["code"] == "nothing_free"
    assert alice.json("claim --next --wait 60 --label backend", code=1)["error"]["code"] == "all_done"
    assert alice.json("next --feature F009", code=1)["error"]["code"] == "unknown"
    alice("anvil-merge task edit T004 --no-labels --feature ''")
    assert titles(alice.json("status --feature F001")) == ["three"] and not titles(alice.json("status --label web"))


def test_status_filters_by_status_and_by_text_even_after_compaction(alice):
    alice.api.add_task("four", dependencies=["T001"], description="About the Straße.")
    alice.api.edit_task("T002", description="strasse"), alice.api.edit_task("T002", description="road")
    alice.api.claim("T003"), alice.api.compact()
    assert titles(alice.json("status --search STRASSE")) == ["four"]
    assert titles(alice.json("status --status ready --status claimed")) == ["one", "two", "three"]
    [row] = alice("anvil-merge status --status blocked").stdout.splitlines()
    assert row.split("\t")[3:] == ["ready", "four", "blocked by T001"]
    with pytest.raises(Refusal, match="needs_review"):
        alice.api.status(statuses=["dnoe"])


def test_only_a_task_that_is_done_frees_its_dependents(alice):
    alice.api.edit_task("T003", dependencies=["T002", "T001"])
    alice("anvil-merge task close T001 --reason duplicate")
    [waiting] = alice.api.next()["waiting"]
    assert (waiting["alias"], waiting["reason"]) == ("T003", "depends on T001, which was closed undone")
    assert "task reopen T001" in alice("anvil-merge claim T003", code=1).stderr
    alice("anvil-merge task reopen T001 && anvil-merge claim T001 && anvil-merge task close T001 --reason fixed --done")
    reasons = [note["notes"] for note in alice.api.show("T001")["notes"]]
    assert reasons == ["Closed: duplicate", "Reopened", "Closed as done: fixed"]
    alice.api.close_task("T002", "already so", done=True)
    assert titles(alice.api.next()) == ["three"] and alice.claims == [("alice", "released")]
    alice.api.close_task("T003", "no need")
    assert alice.json("claim --next", code=1)["error"]["code"] == "all_done"


def test_accepted_work_can_be_reopened_and_done_again(alice):
    finish(alice, "T001"), alice.api.compact(), alice.api.reopen_task("T001", "it broke")
    assert statuses(alice)[0] == "ready"
    finish(alice, "T001")
    assert statuses(alice)[0] == "done" and alice.api.conflicts() == [] and alice.api.verify() == []


def test_a_reopening_undoes_only_the_acceptances_that_its_writer_saw(alice, bob):
    finish(alice, "T001"), finish(bob, "T001"), alice.api.reopen_task("T001")
    alice.commit(), bob.commit(), bob("git pull -q")
    assert statuses(bob)[0] == "done"
    bob.api.reopen_task("T001")
    assert statuses(bob)[0] == "ready" and bob.api.verify() == []


def test_what_would_lose_work_or_free_a_task_is_refused(alice):
    alice("anvil-merge claim T001 --actor bob && anvil-merge claim T002 && anvil-merge submit T002")
    alice.api.add_task("four", dependencies=["T003"]), alice.api.add_task("five"), alice.commit()
    alice("git worktree add -q ../side && cd ../side && anvil-merge claim T005")
    for command, said in {
        "task close T001 --reason no": "claimed by bob",
        "task close T002 --reason no": "awaits review",
        "task close T003 --reason ' '": "give a reason",
        "task close T005 --reason no": "in worktree",
        "task reopen T003": "Only a closed or done",
        "task delete T001": "task close T001",
        "task delete T003": "T004 depends on T003",
        "task delete T005": "in worktree",
        "note T003 ''": "blank",
        """append task.status_changed T003 --payload '{"from": "ready", "to": "dnoe"}'""": "must be one of",
        """append task.created X --payload '{"id": "X", "title": "x", "status": ["x"]}'""": "must be one of",
    }.items():
        assert said in alice(f"anvil-merge {command}", code=1).stderr
    assert alice.is_clean
    alice("anvil-merge task delete T004 && anvil-merge task delete T003")
    assert alice.titles == ["five", "one", "two"]


def test_in_shared_state_a_closing_is_published_and_an_offline_one_gives_way(tmp_path):
    hub = Hub(tmp_path / "hub.git")
    founder = hub.founder(tasks=("one", "two"))
    founder.share()
    teammate = hub.clone("teammate")
    teammate("anvil-merge install")
    founder.api.close_task("T001", "no need")
    assert teammate.json("claim T001", code=1)["error"]["code"] == "not_ready"
    away = (tmp_path / "hub.git").rename(tmp_path / "away")
    assert founder.api.close_task("T002", "no need")["confirmed"] is False
    away.rename(tmp_path / "hub.git")
    teammate.api.claim("T002"), founder.sync()
    assert statuses(founder) == ["closed", "claimed"]


def test_a_terminal_gets_sentences_and_a_count_of_what_is_done(alice):
    assert on_a_terminal(alice, "task", "add", "four", "--depends-on", "T002") == 'Added T004 "four".\r\n'
    assert on_a_terminal(alice, "claim", "T001").startswith('Claimed T001 "one" (T-')
    assert on_a_terminal(alice, "release") == 'Released "one".\r\n'
    assert on_a_terminal(alice, "task", "delete", "T003") == 'Deleted "three".\r\n'
    for decision, said in (("--reject", "Rejected"), ("--approve", "Approved")):
        alice.api.claim("T001"), alice.api.submit("T001")
        assert on_a_terminal(alice, "review", "T001", decision) == f'{said} T001 "one".\r\n'
    listed = on_a_terminal(alice, "status")
    assert "And 1 done task" in listed and "T001" not in listed
    assert "ready" not in next(line for line in listed.splitlines() if "T004" in line)
    assert "T001" in on_a_terminal(alice, "status", "--status", "done")
    assert alice("anvil-merge note T002 hello").stdout.split()[1:] == ["T002", "progress.noted"]
