"""The write commands, and the Python API under them."""

import fcntl
import hashlib
import json
import re
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from anvil_merge.api import Project, Refusal

from support.events import Branch, token
from support.shell import Clone, run


def test_a_task_from_start_to_finish(tmp_path):
    clone = Clone(tmp_path)
    clone("anvil-merge init && anvil-merge feature add Parser && mkdir deep")
    first = clone.json("task add Lex --feature F001 --file ./lex.py")
    assert re.fullmatch("T-[0-9a-f]{6}", first["id"]) and first["alias"] == "T001"
    clone(f"cd deep && anvil-merge task add Parse --depends-on {first['id']}")
    assert "depends on T001" in clone("anvil-merge claim T002", code=1).stderr
    clone("anvil-merge claim t001 && anvil-merge renew && anvil-merge release C001 && anvil-merge claim T001")
    clone("anvil-merge submit T001 --command pytest && anvil-merge review T001 --reject --reason slow --actor carol")
    assert clone.json("show T001")["status"] == "drafted"
    clone("anvil-merge claim T001 && anvil-merge submit T001 --output-file -", stdin="3 passed")
    clone(
        """anvil-merge review T001 --approve && anvil-merge append progress.noted T002 --payload '{"notes": "next"}'"""
    )
    status = clone.json("status")
    assert [(task["alias"], task["status"]) for task in status["tasks"]] == [("T001", "done"), ("T002", "ready")]
    assert [claim["status"] for claim in status["claims"]] == ["released"] * 3
    text = clone.log.read_text()
    assert not re.search(r'"[TFC]00\d"|"seq"|3 passed', text)
    evidence = clone.events[-3]["payload_json"]
    assert (clone.log.parent / evidence["output_path"]).read_text() == "3 passed"
    assert evidence["output_sha256"] == hashlib.sha256(b"3 passed").hexdigest()
    clone("anvil-merge verify --strict")


def test_a_prd_from_start_to_finish(alice):
    def step(command, text=None):
        alice(f"anvil-merge prd {command}", stdin=text)
        [prd] = alice.json("status")["prds"]
        return prd["title"], prd["revision"], prd["status"]

    assert step("parse -", "\ufeff# One\r\n\r\nText") == ("One", 1, "draft")
    step("review")
    assert step("revise -", "# Two\n\nText\n") == ("Two", 2, "reviewed")
    assert step("approve") == ("Two", 2, "approved")
    assert step("revise -", "# Two\n\nOther text\n") == ("Two", 3, "draft")
    step("review")
    assert step("approve") == ("Two", 3, "approved")


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("claim T404", 1, "there is no task T404"),
        ("claim T001 --actor bob", 1, "claimed by alice"),
        ("claim T002 --lease 0", 1, "a lease must be"),
        ("claim T002 --lease nan", 1, "a lease must be"),
        ("release T001 --actor bob", 1, "not by bob"),
        ("release --actor bob", 1, "0 active claims"),
        ("submit T002", 1, "no active claim"),
        ("review T001 --approve", 1, "Only a submitted task"),
        ("review T001", 2, "--approve"),
        ("task add ' '", 1, "title: Input should not be blank"),
        (f"task add {'x' * 600}", 1, "at most 512"),
        ("task add x --feature F404", 1, "there is no feature"),
        ("task add $(printf 'caf\\351')", 1, "not written"),
        ("prd approve", 1, "there is no PRD"),
        ("prd parse /dev/null", 1, "no title"),
        ("append x.y --payload '[1]'", 2, "JSON object"),
        ("append x.y --payload '{'", 2, "not JSON"),
        ("append snapshot", 1, "cannot be appended"),
        (f"""append x.y --payload '{'{"a":' * 300}1{"}" * 300}'""", 1, "256 levels"),
        ("""append task.deleted T001 --payload '{"task_id": "T001"}'""", 1, "cannot be deleted"),
        ("claim", 2, "a task or --next"),
        ("claim T002 --next", 2, "a task or --next"),
        ("task edit T002", 1, "nothing to change"),
        ("task edit T002 --depends-on T002", 1, "not written"),
        ("diff nowhere..", 1, "no commit or branch nowhere"),
        ("conflicts -- --output=x", 1, "no commit or branch --output=x"),
        ("show $(printf '\\377')", 1, "not valid UTF-8"),
        ("show nothing", 1, "there is no id"),
        ("log nothing", 1, "there is no id"),
        ("init", 1, "already exists"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_message_and_changes_nothing(alice, command, code, message):
    alice.api.claim("T001")
    before = alice.log.read_bytes()
    done = alice(f"anvil-merge {command}", code=code)
    assert message in done.stderr and done.stdout == "" and alice.log.read_bytes() == before


def test_no_project_and_a_broken_log(alice):
    assert "anvil-merge init" in run("anvil-merge status", code=1).stderr
    alice.log.write_bytes(broken := alice.log.read_bytes().replace(b'"actor"', b"actor", 1))
    for command in ("status", "claim T001", "compact", "migrate --git-events", "reconcile", "scrub"):
        assert "line 1 is not valid JSON" in alice(f"anvil-merge {command}", code=1).stderr
    assert alice.log.read_bytes() == broken


def test_an_ended_lease_is_recorded_as_stale(alice):
    alice.api.claim("T001", lease_minutes=5)
    later = Project(alice.root, "bob", clock=lambda: datetime.now(UTC) + timedelta(minutes=6))
    later.claim("T001")
    assert [event["action"] for event in alice.events[-2:]] == ["claim.stale", "claim.created"]
    assert alice.claims == [("alice", "stale"), ("bob", "active")]


def test_a_claim_on_a_held_file_is_refused_unless_forced(alice):
    one, other = (alice.api.add_task(title, files=["x.py"])["id"] for title in "ab")
    alice.api.claim(one)
    with pytest.raises(Refusal, match=r"shares file x\.py"):
        Project(alice.root, "bob").claim(other)
    Project(alice.root, "bob").claim(other, force=True)
    assert alice.claims == [("alice", "active"), ("bob", "active")]


@pytest.mark.parametrize("cut", [1, 40])
def test_a_write_never_glues_onto_the_last_line(alice, cut):
    alice.log.write_bytes(alice.log.read_bytes()[:-cut])
    alice.api.add_task("four")
    assert alice.titles == ["four", "one", *["three"] * (cut == 1), "two"]
    assert len(list(alice.root.glob(".git/anvil/project/evidence/*.bak"))) == (cut > 1)
    alice("anvil-merge verify --strict")


def test_a_batch_is_written_whole_or_not_at_all(alice):
    project, before = alice.api, alice.log.read_bytes()
    with pytest.raises(Refusal), project.batch():
        project.claim(project.add_task("x")["id"])
        project.claim("T404")
    assert alice.log.read_bytes() == before
    with project.batch():
        receipts = [project.add_task(str(number)) for number in range(700)]
    assert (receipts[-1]["alias"], len(receipts[0]["id"]), len(receipts[-1]["id"])) == ("T703", 8, 12)


def test_an_id_that_two_branches_both_made_still_works_after_the_merge(alice):
    base = Branch.after(alice.log.read_bytes())
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.task("T-4f2a9c", title="ann's"), ben.task("T-4f2a9c", title="ben's"), ben.note()
    alice.log.write_bytes(ann.data + ben.data)
    alice.api.claim("T-4f2a9c"), alice.api.submit("T-4f2a9c"), alice.api.rebuild()
    assert [alice.api.show("T-4f2a9c")[key] for key in ("title", "status")] == ["ann's", "needs_review"]


def test_a_secret_never_reaches_the_log(alice):
    done = alice(f"anvil-merge task add 'use {token()}'")
    alice("anvil-merge prd parse -", stdin=f"# Plan\n\nUse {token()}.\n")
    alice("anvil-merge prd review && anvil-merge prd approve && anvil-merge verify --strict")
    assert token() not in alice.log.read_text() + done.output and "github-token" in done.stderr
    assert "use [REDACTED:github-token]" in alice.titles


WRITER = "import sys; from anvil_merge.api import Project\nfor n in range(int(sys.argv[1])): Project().add_task(str(n))"


def test_eight_processes_lose_nothing(alice):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, "15"], cwd=alice.root) for _ in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    lamports = [event["lamport"] for event in alice.events]
    assert lamports == sorted(set(lamports)) and len(lamports) == 124
    assert len({task["alias"] for task in alice.api.status()["tasks"]}) == 123
    alice("anvil-merge verify --strict")


def test_a_writer_follows_a_log_that_was_replaced_while_it_waited(alice):
    with alice.log.open("ab") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        writer = threading.Thread(target=alice.api.add_task, args=["waited"])
        writer.start()
        time.sleep(0.2)
        assert "waited" not in alice.log.read_text()
        alice("rm .anvil/events.jsonl && git checkout -q .anvil")
    writer.join()
    assert "waited" in alice.titles


@pytest.mark.parametrize("config", ["events_storage: local\n", "events:\n  storage: local\n"])
def test_local_mode(tmp_path, config):
    clone = Clone.init(tmp_path / "local").install()
    clone.write(".anvil/config.yaml", config)
    clone("anvil-merge init && anvil-merge task add one && anvil-merge claim T001")
    assert [(event["id"], event["target_id"]) for event in clone.events[1:]] == [
        ("E000002", "T001"),
        ("E000003", "C001"),
    ]
    assert list(clone.events[-1])[-2:] == ["payload_json", "id"] and clone.is_clean
    clone("rm .anvil/state.db && git add -f .anvil/events.jsonl && git commit -qm x")
    assert clone("anvil-merge hook post-merge 0").output == "" and not (clone.root / ".anvil/state.db").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda api: api.log(actor="\udcff"),
        lambda api: api.log(limit=2**70),
        lambda api: api.next(limit=-1),
        lambda api: api.show(""),
        lambda api: api.diff("\0"),
        lambda api: api.diff("\udcff"),
        lambda api: api.conflicts("main", since="main"),
        lambda api: api.claim("\udcff"),
        lambda api: api.add_task("x", files="x.py"),
        lambda api: api.add_task("x", files=[""]),
        lambda api: api.add_task("x", priority="urgent"),
        lambda api: api.edit_task("T001", title=" "),
        lambda api: api.append("x.y", payload=json.loads('{"a":' * 600 + "1" + "}" * 600)),
    ],
)
def test_an_odd_argument_is_a_refusal(alice, call):
    with pytest.raises(Refusal):
        call(alice.api)
    assert alice.is_clean and alice.api.log(action="x" * 100_000) == []


@pytest.mark.parametrize("hide", ["rm -r .anvil", "git sparse-checkout set --no-cone /src", ": > .anvil/events.jsonl"])
def test_init_never_starts_over_a_project_that_git_holds(alice, hide):
    alice(hide)
    with pytest.raises(Refusal, match="git"):
        Project.init(alice.root)
    assert not alice.log.exists() or not alice.log.read_bytes()


def test_append_cannot_act_on_anothers_claim_or_an_old_one(alice):
    old = alice.api.claim("T001")["id"]
    alice.api.release("T001")
    bob = Project(alice.root, "bob")
    bob.claim("T001"), bob.submit("T001"), bob.review("T001", approve=True)
    held, before = bob.claim("T002")["id"], alice.log.read_bytes()
    release = {"claim_id": held, "released_by": "alice"}
    late = {"task_id": "T001", "claim_id": old, "submitted_by": "alice", "evidence_id": "V-123456"}
    for action, target, payload, message in (
        ("claim.released", held, release, "claimed by bob, not by alice"),
        ("evidence.submitted", "T001", late, "is released"),
    ):
        with pytest.raises(Refusal, match=message):
            alice.api.append(action, target, payload)
        assert message in alice(f"anvil-merge append {action} {target} --payload -", 1, json.dumps(payload)).stderr
    assert alice.log.read_bytes() == before


def test_a_late_submission_does_not_undo_accepted_work_on_its_file(alice):
    for title in "ab":
        alice.api.add_task(title, files=["x.py"])
    alice.commit(), alice("git checkout -qb late")
    alice.api.claim("T004", lease_minutes=0.0001), alice.commit(), alice("git checkout -q main")
    bob = Project(alice.root, "bob")
    bob.claim("T005"), bob.submit("T005"), bob.review("T005", approve=True)
    alice.commit(), alice("git merge -q late")
    alice("anvil-merge submit T004")
    assert alice.api.show("T005")["status"] == "done" and alice.api.conflicts() == []
    alice("anvil-merge verify")


def test_a_refused_submission_leaves_no_output_behind(alice):
    alice.api.claim("T001")
    with pytest.raises(Refusal):
        Project(alice.root, "bob").submit("T001", output="not his")
    with pytest.raises(Refusal), (api := alice.api).batch():
        api.submit("T001", output="undone")
        api.claim("T999")
    assert list(alice.root.rglob("output-*")) == []
    with api.batch():
        with pytest.raises(Refusal):
            api.submit("T001", ["x" * 2**20], output="too long")
        api.submit("T001", output="kept")
    assert {path.read_text() for path in alice.root.rglob("output-*")} == {"kept"}
