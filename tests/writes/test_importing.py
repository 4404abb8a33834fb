"""`import`, for each format: what it keeps, what it refuses, and that it adds nothing twice."""

import json

import pytest

from anvil_merge.api import Refusal

from support.events import token
from support.hub import Hub


def bead(name, blocks=(), parent=None, **fields):
    links = [{"issue_id": name, "depends_on_id": other, "type": "blocks"} for other in blocks]
    links += [{"issue_id": name, "depends_on_id": parent, "type": "parent-child"}] if parent else []
    record = {"id": name, "title": f"Title of {name}", "status": "open", "priority": 2, "issue_type": "task"}
    return record | {"dependencies": links} | fields


def beads(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def issue(number, **fields):
    url = f"https://example.com/acme/app/issues/{number}"
    return {"number": number, "title": f"Title {number}", "body": "", "state": "OPEN", "url": url} | fields


COMMENT = {"author": "ann", "text": "seen on Linux too", "created_at": "2026-01-02T03:04:05Z"}
BEADS = beads(
    bead("bd-2", blocks=["web-1.1"], parent="bd-epic", priority=0, labels=["api"], issue_type="bug", assignee="ann"),
    bead("bd-epic", issue_type="epic", title="Login"),
    bead("web-1.1", status="closed", description="Why.", design="How.", comments=[COMMENT], notes=None),
    bead("bd-3", blocks=["bd-2", "bd-gone"], parent="bd-2", status="in_progress", priority=4),
    bead("bd-gone", status="tombstone"),
    bead("bd-later", status="deferred"),
)
GITHUB = json.dumps(
    [
        issue(12, labels=[{"name": "P1"}, {"name": "ui"}], milestone={"number": 1, "title": "v1"}, body="Text."),
        issue(7, state="CLOSED", comments=[{"author": {"login": "bob"}, "body": "fixed"}], milestone=None),
        issue(3, state="CLOSED", stateReason="NOT_PLANNED"),
    ],
    indent=2,
)
CHECKLIST = """\
# Tasks: Links

- a plain item, with a [link](x)

## Parser

- [ ] T001 Write the
  parser

  It must not recurse.
  * [x] lexer
  * [ ] grammar
- [X] T002 [P] Docs
1. [ ] T003 Ship (depends on T001, T002)

```
- [ ] an example
```

## Checker

- [ ] grammar
- [ ] grammar
"""
LISTS = {"beads": BEADS, "github": GITHUB, "markdown": CHECKLIST}


def imported(clone):
    status = clone.api.status()
    names = {one["id"]: one["title"] for one in (*status["tasks"], *status["features"])}
    return [
        (task["title"], task["status"], names.get(task["feature_id"]), [names[key] for key in task["dependencies"]])
        for task in status["tasks"][3:]
    ]


def test_beads(alice):
    result = alice.api.import_tasks(BEADS)
    assert imported(alice) == [
        ("Title of bd-2", "ready", "Login", ["Title of web-1.1"]),
        ("Title of web-1.1", "done", None, []),
        ("Title of bd-3", "ready", "Login", ["Title of bd-2"]),
        ("Title of bd-later", "closed", None, []),
    ]
    assert [result[key] for key in ("tasks", "done", "features")] == [4, 1, 1]
    for part in ("assignee", "deleted", "deferred", "parent-child", "not in the list", "at work"):
        assert [number for what, number in result["left_out"].items() if part in what] == [1]
    show = alice.api.show
    assert (show("bd-2")["priority"], show("bd-2")["labels"]) == ("critical", ["api", "bug"])
    assert show("bd-3")["priority"] == "low" and show("bd-epic")["kind"] == "feature"
    assert alice.api.claim_next()["task"]["old_id"] == "bd-2"
    for _ in ("as it is", "from a snapshot"):
        assert show("web-1.1")["description"] == "Why.\n\n## Design\n\nHow."
        assert [(note["actor"], note["notes"]) for note in show("web-1.1")["notes"]] == [("ann", COMMENT["text"])]
        assert [task["old_id"] for task in alice.api.status(labels=["api"])["tasks"]] == ["bd-2"]
        assert alice.api.import_tasks(BEADS)["known"] == 5
        alice.api.compact()


def test_an_epic_stands_for_its_tasks_in_a_dependency(alice):
    first = bead("e1", issue_type="epic", blocks=["a"]), bead("a", parent="e1"), bead("b", parent="e1")
    second = bead("e2", issue_type="epic", blocks=["e1"]), bead("c", parent="e2")
    alice.api.import_tasks(beads(*first, *second, bead("d", blocks=["e2"])))
    assert [needs for *_, needs in imported(alice)] == [[], [], ["Title of a", "Title of b"], ["Title of c"]]


def test_github(alice):
    alice.api.import_tasks(GITHUB)
    assert imported(alice) == [
        ("Title 3", "closed", None, []),
        ("Title 7", "done", None, []),
        ("Title 12", "ready", "v1", []),
    ]
    twelve = alice.api.show("12")
    assert (twelve["priority"], twelve["labels"], twelve["description"][:5]) == ("high", ["P1", "ui"], "Text.")
    assert alice.api.show("#7")["notes"][0]["actor"] == "bob"
    assert alice.api.import_tasks(GITHUB.replace("acme/app", "acme/web"))["tasks"] == 3
    with pytest.raises(Refusal, match=r"12 is the old id of T0.. and T0"):
        alice.api.claim("12")


def test_a_checklist(alice):
    assert alice.api.import_tasks(CHECKLIST)["left_out"] == {"items in code blocks or HTML": 1}
    assert imported(alice) == [
        ("Write the parser", "ready", "Parser", ["lexer", "grammar"]),
        ("lexer", "done", "Parser", []),
        ("grammar", "ready", "Parser", []),
        ("[P] Docs", "done", "Parser", []),
        ("Ship (depends on T001, T002)", "ready", "Parser", ["Write the parser", "[P] Docs"]),
        ("grammar", "ready", "Checker", []),
        ("grammar", "ready", "Checker", []),
    ]
    assert (alice.api.show("T001")["title"], alice.api.show("#T001")["description"]) == ("one", "It must not recurse.")


@pytest.mark.parametrize("source", LISTS.values(), ids=LISTS)
def test_no_second_import_adds_anything_and_nor_does_a_merge_of_two(alice, bob, source):
    alice.write("list", source)
    assert alice("anvil-merge import list --dry-run").stdout.startswith("Would import") and len(alice.titles) == 3
    alice("anvil-merge import list")
    alone = imported(alice)
    bob.write("../saved", "\ufeff\r\n" + source.replace("\n", "\r\n").rstrip())
    bob("anvil-merge import - <../saved")
    assert imported(bob) == alone
    last = alice.api.status()["tasks"][-1]["id"]
    alice.api.delete_task(last), alice.commit(), bob.commit()
    bob("git pull -q && anvil-merge verify --strict")
    assert imported(bob) == alone[:-1] and bob.api.conflicts() == []
    assert bob.api.import_tasks(source)["tasks"] == 0 and bob.is_clean


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (beads(bead("a")) + '\n{"id": "b", "title"\n' + beads(bead("c")), "line 3: .* not JSON"),
        (beads(bead("a"), bead("b", priority=9)), "line 2: priority"),
        (beads(bead("a"), bead("b", title=" ")), "line 2: title: it is blank"),
        (beads(bead("a"), bead("b", title="long" * 200)), "line 2: b .*title"),
        (beads(bead("a"), bead("b", title="\ud800")), "line 2"),
        (beads(bead("a"), ["b"]), "line 2: the record"),
        (beads(bead("a"), bead("a", status="closed")), "line 2: a is also on line 1"),
        (beads(bead("a", blocks=["b"]), bead("b", blocks=["a"])), "line [12]: .* wait for itself"),
        ('{"a":' * 100_000, "line 1"),
        (json.dumps([issue(1), issue(2, state=None)], indent=1), "line 9: entry 2 of the list: state: .* `gh issue"),
        (json.dumps([issue(1), issue(2)])[:-1], "does not end"),
        (json.dumps([issue(1, labels=[])])[:-2], "line 1"),
        ("- [ ] a\n-[ ] b\n", "line 2: Markdown does not read"),
        ("- [ ] a\n- [-] b\n", "line 2: Markdown does not read"),
        ("- [ ] a\n- [ ]\n", "line 2: .*title"),
        ("id,title\n1,a\n", "no task list"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_names_its_line_and_nothing_is_written(alice, source, said):
    with pytest.raises(Refusal, match=said):
        alice.api.import_tasks(source)
    assert alice.is_clean


def test_a_secret_in_a_comment_stays_out_of_the_log(alice):
    result = alice.api.import_tasks(beads(bead("a", comments=[COMMENT | {"text": f"use {token()}"}])))
    assert len(result["redacted"]) == 1 and token() not in alice.log.read_text()


def test_in_shared_state_the_tasks_are_published(tmp_path):
    hub = Hub(tmp_path / "hub.git")
    founder = hub.founder(tasks=())
    founder.share()
    founder.api.import_tasks(BEADS)
    teammate = hub.clone("teammate")
    teammate("anvil-merge install")
    assert teammate.api.import_tasks(BEADS)["known"] == 5
