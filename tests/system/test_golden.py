"""Projects that a release stored open with the state that it gave. `golden/record.py` tells the story of each."""

import hashlib
import json
import re
from datetime import datetime
from pathlib import Path

import pytest
from golden.packing import TOKEN, observe, tables, unpack

from anvil_merge.api import Project, Refusal

from support.anvil import anvil_state
from support.shell import Clone, tree

FORMAT_1 = Path(__file__).parents[1] / "golden" / "format-1"
UNCHANGED = ("verdict", "carriers", "snapshot", "local", "migrated", "secrets")
UNDONE = ("undone-own", "undone-anvil")

# The projection's own columns may change. Each that is left out is named here, so that none drops out unnoticed.
NOT_COMPARED = {
    ("suppressed", "reason"),  # words for people
    ("prd_facts", "loss"),  # the same
    ("claims", "contested"),  # a hint that a resumed fold must start again, and no part of the outcome
}


def opened(name, tmp_path):
    clone = Clone.init(tmp_path / name)
    unpack(FORMAT_1 / name, clone.root)
    return clone, json.loads((FORMAT_1 / name / "expected.json").read_text())


def restricted(found, expected):
    """Leave out the keys that are new since the release. A row that is new, or a key that is gone, still shows."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: restricted(value, expected[key]) for key, value in found.items() if key in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(restricted, found, expected))
    return found


def assert_state_is(clone, expected):
    stored = tables(clone.root)
    for name, rows in expected["tables"].items():
        if name == "rivals":  # it has become `namesakes`, which the test of the archive compares
            continue
        found = stored[name]
        assert found.keys() == rows.keys(), name
        for key, row in rows.items():
            wanted = {column: value for column, value in row.items() if (name, column) not in NOT_COMPARED}
            assert restricted(found[key], wanted) == wanted, name
    observed = observe(clone.root)
    # `log` lists the archived events too while a snapshot of an older format is passed over.
    archives = b"".join(path.read_bytes() for path in clone.root.glob(".anvil/events-archive-*"))
    archived = {json.loads(line)["id"] for line in archives.splitlines()}
    observed["events"] = [event for event in observed["events"] if event["id"] not in archived]
    for part, found in observed.items():
        assert restricted(found, expected[part]) == expected[part], part


def at_recording_time(clone, actor):
    """The recorded leases have long ended by the real clock."""
    return Project(clone.root, actor, clock=lambda: datetime.fromisoformat(clone.events[-1]["timestamp"]))


def task_named(clone, alias):
    return next(task for task in clone.api.status()["tasks"] if task["alias"] == alias)


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_project_opens_with_the_same_state_and_keeps_its_bytes(name, tmp_path):
    clone, expected = opened(name, tmp_path)
    before = tree(clone.root / ".anvil")
    assert_state_is(clone, expected)
    clone("anvil-merge verify --strict")
    assert not clone.json("reconcile")["changed"]
    after = tree(clone.root / ".anvil")
    assert {path: after.get(path) for path in before} == before


def test_a_snapshot_is_read_without_its_archive(tmp_path):
    clone, expected = opened("snapshot", tmp_path)
    [archive] = clone.root.glob(".anvil/events-archive-*")
    archive.unlink()
    assert_state_is(clone, expected)
    with pytest.raises(Refusal, match=r"five\.py"):
        at_recording_time(clone, "zoe").claim("T008")


def test_every_column_of_the_snapshot_tells_in_that_comparison(tmp_path):
    """If two columns were equal in every row, reading one for the other would go unseen."""
    clone, _ = opened("snapshot", tmp_path)
    parts = [event["payload_json"] for event in clone.events if "rows" in event["payload_json"]]
    assert len(parts) == 12
    for part in parts:
        columns = [json.dumps(column) for column in zip(*part["rows"], strict=True)]
        assert len(set(columns)) == len(part["columns"]), part["table"]


def test_an_archive_gives_the_history_and_a_new_compaction_the_same_state(tmp_path):
    clone, expected = opened("snapshot", tmp_path)
    actions = [event["action"] for event in clone.api.log("T002", action="claim")]
    assert actions == ["claim.created", "claim.released", "claim.created"]
    [rival] = expected["tables"]["rivals"].values()
    [namesake] = tables(clone.root)["namesakes"].values()
    assert namesake["task_id"] == rival["id"]
    assert [[namesake["event_id"]], [namesake["title"]]] == [json.loads(rival[key]) for key in ("event_ids", "titles")]
    clone("anvil-merge compact && anvil-merge verify --strict")
    assert restricted(clone.api.status(), expected["status"]) == expected["status"]


def test_anvil_opens_the_carriers(tmp_path):
    clone, expected = opened("carriers", tmp_path)
    in_anvil = {key: task[:2] for key, task in anvil_state(clone.log.read_bytes())["tasks"].items()}
    assert in_anvil == {task["id"]: (task["title"], task["status"]) for task in expected["status"]["tasks"]}


def test_the_holder_of_a_claim_that_has_no_device_goes_on(tmp_path):
    clone, _ = opened("verdict", tmp_path)
    with pytest.raises(Refusal):
        at_recording_time(clone, "ben").submit("T001")
    at_recording_time(clone, "ann").submit("T001", ["pytest"])
    clone("anvil-merge review T001 --approve && anvil-merge verify --strict")
    assert task_named(clone, "T001")["status"] == "done"


def test_buffered_evidence_is_where_the_log_says(tmp_path):
    clone, _ = opened("verdict", tmp_path)
    submissions = [event["payload_json"] for event in clone.api.log(action="evidence.submitted")]
    outputs = [(clone.root / ".anvil" / submission["output_path"]).read_bytes() for submission in submissions]
    assert outputs == [b"1 passed\r\n", b"2 passed\r\n"]
    assert [hashlib.sha256(output).hexdigest() for output in outputs] == [s["output_sha256"] for s in submissions]


def test_ids_from_before_a_migration_still_work(tmp_path):
    clone, _ = opened("migrated", tmp_path)
    (clone.root / ".anvil/.local/aliases").unlink()
    assert clone.api.show("E000001")["action"] == "project.created"
    assert task_named(clone, "T002")["title"] == "two"


def test_an_allowed_finding_stays_allowed(tmp_path):
    clone, _ = opened("secrets", tmp_path)
    clone.install().commit(verify=True)
    assert TOKEN in clone("git show").stdout
    clone("anvil-merge scan")
    (clone.root / ".anvil/allowed-findings").unlink()
    clone("anvil-merge scan", code=1)


def test_the_original_of_a_scrubbed_event_comes_back(tmp_path):
    clone, expected = opened("secrets", tmp_path)
    newest = max(clone.root.glob(".anvil/.evidence-buffer/scrub-*"))
    [fingerprint] = json.loads(newest.read_text())["fingerprints"]
    clone(f"anvil-merge allow {fingerprint} && anvil-merge verify --strict")
    notes = [event["payload_json"]["notes"] for event in clone.api.log(action="progress.noted")]
    assert notes == [f"a false alarm: {TOKEN}", f"scrubbed: {TOKEN}"]
    assert restricted(clone.api.status(), expected["status"]) == expected["status"]


@pytest.mark.parametrize("name", UNDONE)
def test_accepted_work_that_the_release_had_undone_is_done_again(name, tmp_path):
    clone, released = opened(name, tmp_path)
    statuses = {task["alias"]: task["status"] for task in released["status"]["tasks"]}
    assert statuses["T001"] == "claimed"
    for _ in ("as it was stored", "once reconciled"):
        assert {task["alias"]: task["status"] for task in clone.api.status()["tasks"]} == statuses | {"T001": "done"}
        assert clone.claims == [("ann", "active"), ("ann", "released"), ("ben", "superseded")]
        [conflict] = clone.api.conflicts()
        assert (conflict["actor"], conflict["winner"]["claimed_by"]) == ("ben", "ann")
        clone("anvil-merge reconcile && anvil-merge verify --strict")
    written = {event["id"] for event in released["events"] if event["action"] != "claim.superseded"}
    assert written <= {event["id"] for event in clone.api.log()}
    if name == "undone-anvil":
        assert anvil_state(clone.log.read_bytes())["tasks"]["T001"][1] == "done"


def test_the_golden_files_hold_no_token_and_keep_their_line_endings():
    files = {path: path.read_bytes() for path in FORMAT_1.rglob("*") if path.is_file()}
    assert not [path for path, data in files.items() if re.search(rb"gh[p]_\w", data)]
    assert sum(b"\r\n" in data for data in files.values()) == 2
