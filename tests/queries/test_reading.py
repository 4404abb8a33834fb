"""The projection, aliases, and the commands that read."""

import os
import pty
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from anvil_merge.storage import projection_builder

from support.events import Branch, token

HOSTILE = "\x1b]0;x\x07\x1b[2J\u202e [red]b[/] `c` <img src=x> @all\n# h\n```\n\"]; click subject call x() |';--"


def sql(clone, statement):
    with closing(sqlite3.connect(clone.root / ".anvil/state.db")) as db, db:
        return db.execute(statement).fetchall()


def was_rebuilt(clone):
    """Read, and tell whether that made a new file. The old one is held open, so its inode is not used again."""
    with open(path := clone.root / ".anvil/state.db", "rb") as old:
        clone.api.status()
        return not os.path.samestat(os.fstat(old.fileno()), path.stat())


@pytest.fixture
def contested(alice, bob):
    task = alice.api.add_task(HOSTILE)["id"]
    alice.commit()
    bob("git pull")
    alice.api.claim(task)
    alice.commit()
    bob.name = f"bob {HOSTILE}"
    bob.api.claim(task), bob.api.submit(task)
    bob.commit()
    bob.merge_output = bob("git pull").output
    return bob


def test_an_edit_that_keeps_size_and_time_is_seen(alice):
    assert not was_rebuilt(alice)
    before = alice.log.stat()
    alice.log.write_bytes(alice.log.read_bytes().replace(b'"one"', b'"uno"'))
    os.utime(alice.log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert alice.titles == ["three", "two", "uno"]


def test_an_append_a_merge_and_a_checkout_are_incremental(alice):
    project = alice.api
    with project.batch():
        for number in range(600):
            project.add_task(str(number))
    alice.commit()
    alice("anvil-merge uninstall && git branch side")
    for branch in ("main", "side"):
        alice(f"git checkout -q {branch}")
        assert not was_rebuilt(alice)
        project.claim("T001", here=True)
        alice.commit()
    alice.install()("git -c core.hooksPath=/dev/null merge main")
    assert not was_rebuilt(alice)
    assert alice.claims == [("alice", "active"), ("alice", "superseded")]


@pytest.mark.parametrize(
    "damage",
    [
        lambda db: db.unlink(),
        lambda db: db.write_bytes(b""),
        lambda db: db.write_bytes(b"not a database" * 100),
        lambda db: db.write_bytes(db.read_bytes()[:20000]),
        lambda db: db.write_bytes(db.read_bytes()[:16384].ljust(db.stat().st_size, b"\xff")),
        lambda db: sqlite3.connect(db).executescript("UPDATE meta SET value = 'other' WHERE key = 'version'"),
        lambda db: sqlite3.connect(db).executescript("DROP TABLE tasks"),
    ],
    ids=["missing", "empty", "junk", "cut", "spoilt", "other schema", "lost table"],
)
@pytest.mark.parametrize("command", ["status", "claim T002"])
def test_a_damaged_projection_is_rebuilt(alice, damage, command):
    damage(alice.root / ".anvil/state.db")
    alice(f"anvil-merge {command}")
    assert sql(alice, "SELECT count(*) FROM tasks") == [(3,)]


def test_a_reader_keeps_one_view_while_the_projection_is_replaced(alice):
    with closing(alice.api.store.view()) as view:
        alice.log.write_bytes(alice.log.read_bytes().replace(b'"one"', b'"uno"'))
        assert "uno" in alice.titles
        assert view.value("SELECT count(*) FROM tasks WHERE title = 'one'") == 1


def test_aliases_outlast_merges_switches_and_rebuilds(alice, bob):
    alice.add("earlier")
    bob.add("mine")

    def aliases():
        return {task["title"]: task["alias"] for task in bob.api.status()["tasks"]}

    before = aliases()
    bob("git pull && git checkout -q HEAD~ && git checkout -q main && rm .anvil/state.db")
    assert aliases() == before | {"earlier": "T005"} and before["mine"] == "T004"


def test_the_audit_mirror_keeps_suppressed_events_with_their_reason(contested):
    rows = sql(contested, "SELECT seq, action, suppressed FROM audit ORDER BY seq")
    assert [row[0] for row in rows] == list(range(1, len(contested.events) + 1))
    assert [action for _, action, reason in rows if reason] == ["claim.created", "evidence.submitted"]


def test_log_filters(contested):
    def actions(options):
        return [event["action"] for event in contested.json(f"log {options}")]

    assert actions("--actor alice --action claim") == ["claim.created"]
    assert actions("-n 1") == actions(contested.events[-1]["id"])
    assert sorted(actions("T004")) == ["claim.created"] * 2 + ["claim.superseded", "evidence.submitted", "task.created"]
    assert actions("""--actor "' OR 1=1 --" """) == []


def test_the_graph_draws_forks_and_marks_what_lost(contested):
    lanes = [line.split("  E-")[0] for line in contested("anvil-merge log --graph").stdout.splitlines()]
    assert lanes == ["*"] * 5 + ["|\\", "| *", "x", "|\\", "| *", "x"]


def test_text_from_events_stays_text(contested):
    commands = ("status", "show T004", "log", "log --graph", "conflicts", "textconv .anvil/events.jsonl", "log --json")
    for output in [contested.merge_output, *(contested(f"anvil-merge {command}").output for command in commands)]:
        assert "[red]b[/]" in output and not set(output) & set("\x1b\x07\u202e") and "\n# h" not in output


def test_markdown_and_mermaid_are_not_obeyed(contested):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(contested("anvil-merge conflicts --format markdown").stdout)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert not any("@all" in child.content for child in inline if child.type == "text")
    [picture] = [token.content for token in tokens if token.type == "fence"]
    assert "==>|wins|" in picture and all(line.count('"') in (0, 2) for line in picture.splitlines())


def test_a_terminal_gets_a_table_and_a_pipe_gets_tabs(alice):
    main, terminal = pty.openpty()
    subprocess.run(["anvil-merge", "status"], cwd=alice.root, stdout=terminal, check=True)
    assert b"alias  id" in os.read(main, 4096)
    assert alice("anvil-merge status").stdout.splitlines()[0].split("\t")[::3] == ["task", "ready"]


def test_long_work_reports_its_progress(alice, monkeypatch):
    from anvil_merge.api import Project

    monkeypatch.setattr(projection_builder, "_LONG_WORK_BYTES", 0)
    steps = []
    Project(alice.root, progress=lambda step, done: steps.append(done)).rebuild()
    assert steps == sorted(steps) and (steps[0], steps[-1]) == (0, 1)


def test_odd_numbers_and_text_are_shown_exactly(alice):
    from support.events import edited

    event = edited(
        Branch.after(alice.log.read_bytes()).note(), lamport=2**70, payload_json={"n": 2**70 + 1, "s": "\ud800"}
    )
    alice.append(event.line + b"\n")
    assert alice.json(f"show {event.id}")["payload_json"] == {"n": 2**70 + 1, "s": "\ud800"}
    alice(f"anvil-merge show {event.id} && anvil-merge task add next")
    assert alice.events[-1]["lamport"] == 2**70 + 1


def test_a_closed_pipe_is_no_error(alice):
    assert alice("anvil-merge log | true").stderr == ""


def test_a_terminal_that_knows_only_ascii(alice):
    alice.api.add_task("Café")
    assert "Caf\\xe9" in alice("anvil-merge status", PYTHONIOENCODING="ascii").stdout


def test_show_gives_the_reason_of_a_rejection(alice):
    alice.api.claim("T001"), alice.api.submit("T001"), alice.api.review("T001", False, "too slow\nsee \x1b[2J")
    alice.api.claim("T001"), alice.api.submit("T001")
    first, second = sorted(alice.api.show("T001")["evidence"], key=lambda item: not item["decision"])
    assert first["review_notes"] == alice.api.show(first["id"])["review_notes"] == "too slow\nsee \x1b[2J"
    assert second["review_notes"] == ""
    for name in ("T001", first["id"]):
        assert re.search(r"too slow\n +see \\x1b\[2J\n", alice(f"anvil-merge show {name}").stdout)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_show_redacts_output_by_the_projects_policy(alice, encoding):
    with open(alice.root / ".anvil/config.yaml", "a") as config:
        config.write("secrets:\n  rules:\n    acme-key: 'Zq[0-9]{8}'\n  allow:\n    - 'Zq0{8}'\n")
    body = f"using {token()}\nZq12345678 Zq00000000\n3 passed".encode(encoding)
    alice.api.claim("T001")
    event = alice.api.submit("T001", output=body)["event_id"]
    for name in (event, alice.api.show("T001")["evidence_id"]):
        shown = alice.api.show(name)
        assert shown["output"] == "using [REDACTED:github-token]\n[REDACTED:acme-key] Zq00000000\n3 passed"
        assert shown["output_redacted"] == ["acme-key", "github-token"]
        assert Path(shown["output_file"]).read_bytes() == body
    text = alice(f"anvil-merge show {name}").output
    assert token() not in text and shown["output_file"] in text


def test_show_prints_a_prd_as_lines_to_copy(alice):
    event = alice.api.parse_prd('# Plan\n\n- a "b" \\ c\n  - d\x1b[2J\n')["event_id"]
    text = alice(f"anvil-merge show {event}").stdout
    assert text.endswith('\nsource_text:\n# Plan\n\n- a "b" \\ c\n  - d\\x1b[2J\n')


def test_show_says_who_deleted_a_task(alice):
    task = alice.api.show("T003")["id"]
    event = alice.api.append("task.deleted", task, {"task_id": task})["event_id"]
    said = f"T003 was deleted by alice in {event}."
    assert alice.api.show("T003")["deleted"] == said
    assert alice("anvil-merge show T003").stdout.splitlines()[0].endswith(said)
