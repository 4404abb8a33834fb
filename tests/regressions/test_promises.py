"""Promises of storage and sync that one small edit to the source would break."""

import hashlib
import json
import os
from datetime import datetime

import pytest
import yaml

from support.anvil import PRD
from support.bridged import Laptop

SECRET = "demo-key-271828"
RULE = "secrets:\n  rules:\n    demo-key: 'demo-key-[0-9]{6}'\n"


def published(hub):
    return [json.loads(line) for line in hub.log.splitlines()]


def reissued(event):
    """Return an edited event's line, with the id that the log's format gives it."""
    payload = json.dumps(event["payload_json"], sort_keys=True, separators=(",", ":"))
    moment = datetime.fromisoformat(event["timestamp"]).isoformat()
    parts = [event[key] for key in ("parent_event_id", "action", "target_kind", "target_id")]
    digest = hashlib.sha256("\x1f".join([*parts, payload, event["actor"], moment]).encode()).hexdigest()
    return json.dumps(event | {"id": f"E-{digest[:12]}"}, separators=(",", ":")).encode() + b"\n"


def pad(clone):
    """Make the log a few hundred kilobytes long, and commit it."""
    project = clone.api
    with project.batch():
        for number in range(100):
            project.append("progress.noted", "T001", {"notes": f"step {number} " * 400})
    clone.commit()


def in_one_tick(stat):
    """Wrap a `stat` function, so that every file has the same times."""
    times = {"st_mtime": 1e9, "st_ctime": 1e9, "st_mtime_ns": 10**18, "st_ctime_ns": 10**18}

    def stopped(*args, **options):
        _, (numbered, named) = stat(*args, **options).__reduce__()
        return os.stat_result(numbered, named | times)

    return stopped


@pytest.fixture
def ann(hub):
    """A clone that has shared the project in anvil's workspace."""
    laptop = Laptop.found(hub)
    laptop("anvil-merge share")
    return laptop


def test_a_scrubbed_event_does_not_return_from_a_tracked_log(hub):
    alice = hub.founder()
    bob, carol = hub.clone("bob"), hub.clone("carol")  # neither joins
    alice("anvil-merge share")
    bob.note(f"used {SECRET}"), bob.commit()
    carol.add("from carol")
    alice("git pull -q ../bob main")
    alice.write(".anvil/config.yaml", (alice.root / ".anvil/config.yaml").read_text() + RULE)
    alice("anvil-merge sync", code=1)
    alice("anvil-merge scrub", code=None)
    alice("anvil-merge sync")
    alice("git pull -q ../carol main && anvil-merge sync")
    assert SECRET in alice.log.read_text() and b"from carol" in hub.log
    notes = [event["payload_json"]["notes"] for event in alice.api.log(action="progress.noted")]
    assert notes == ["used [REDACTED:demo-key]"]


@pytest.mark.parametrize("config", ["", "secrets: 7\n"], ids=["taken in by the pull", "not taken in"])
def test_a_push_after_a_pull_publishes_anvils_events(config, hub, ann):
    """While the secret rules have a mistake, nothing is taken from anvil."""
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    ben.claim("T005")
    ben("anvil-merge sync")
    claim = ann.claim("T001")
    rules = ann.write(".anvil/config.yaml", config)
    ann("git pull -q")
    rules.unlink()
    ann("git commit -q --allow-empty -m work && git push -q")
    assert claim.encode() in hub.log


def test_server_and_key_settings_are_not_taken_from_the_branch(hub, ann):
    private = {"llm_provider": "custom", "custom_base_url": "https://llm.invalid", "custom_api_key_env": "SOME_KEY"}
    settings = yaml.safe_load(hub.file("config.yaml")) | private | {"default_lease_minutes": 77}
    hub.edit({"config.yaml": yaml.safe_dump(settings).encode()})
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    taken = yaml.safe_load((ben.workspace / "config.yaml").read_text())
    assert taken["default_lease_minutes"] == 77
    assert not taken.keys() & private.keys()


def test_a_prd_id_from_the_branch_names_no_path(hub, ann, tmp_path):
    (ann.workspace / "prds").mkdir(exist_ok=True)
    (ann.workspace / "prds/second.md").write_text(PRD)
    ann.anvil("prd parse --prd second")
    ann("anvil-merge sync")
    segment = max(name for name in hub.entries if name.startswith("events-"))
    *earlier, last = hub.file(segment).splitlines(keepends=True)
    assert reissued(json.loads(last)) == last
    event = json.loads(last.replace(b'"second"', b'"../../outside"'))
    hub.edit({segment: b"".join([*earlier, reissued(event)])})
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    assert "../../outside" in [prd["id"] for prd in ben.json("status")["prds"]]
    assert ben.prd.read_text() == PRD
    assert not list(tmp_path.rglob("outside*"))


def test_a_withheld_event_is_never_a_parent(hub, ann):
    """Its id is a hash of its secret, and no other clone has the event."""
    ann.write(".anvil/config.yaml", RULE), ann.commit()
    ann.claim("T001")
    ann("anvil-merge sync")
    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge sync")
    ben.claim("T002")  # it is news to Ann, and sorts before what she withholds
    ben("anvil-merge sync")
    with ann.at_home():
        ann.submit_imported_proof(f"using {SECRET}\n", signed=True)
    ann.approve()
    assert "stays on this machine" in ann("anvil-merge sync").output
    claim = ann.claim("T005")
    ann("anvil-merge sync")
    events = published(hub)
    assert claim in [event["target_id"] for event in events] and b"evidence.submitted" not in hub.log
    assert {event["parent_event_id"] for event in events[1:]} <= {event["id"] for event in events}


def test_a_change_in_the_same_clock_tick_as_a_read_is_seen(hub, monkeypatch):
    """The file system's clock stands still, and the log is overwritten in place by one of the same size."""
    alice = hub.founder()
    logs = {}
    for title in ("first", "other"):
        alice.add(title)
        logs[title] = alice.log.read_bytes()
        alice("git reset -q --hard HEAD~")
    assert len(logs["first"]) == len(logs["other"])
    for name in ("stat", "fstat"):
        monkeypatch.setattr(os, name, in_one_tick(getattr(os, name)))
    for title, log in logs.items():
        alice.log.write_bytes(log)
        for _ in ("a read that folds", "one that may trust the last"):
            assert title in alice.titles


def test_a_line_that_leaves_the_log_leaves_the_databases(hub):
    alice = hub.founder()
    pad(alice)

    def databases_hold_it():
        contents = (path.read_bytes() for path in alice.path.rglob("*") if path.is_file())
        return any(data.startswith(b"SQLite format") and b"regretted" in data for data in contents)

    alice.note("regretted words " * 2000), alice.commit()
    alice("anvil-merge status")
    assert databases_hold_it()
    alice("git reset -q --hard HEAD~ && anvil-merge status")
    assert not databases_hold_it()


@pytest.mark.real_start
def test_a_write_that_fails_does_not_count(hub):
    """The limit on a file's size lets the event into the short journal, and not into the long log."""
    alice = hub.founder()
    pad(alice)
    alice.api.add_task("before")
    log = alice.log.read_bytes()
    alice("ulimit -f 200 && anvil-merge task add failed", code=1)
    assert alice.log.read_bytes() == log
    alice.api.add_task("after")
    assert alice.titles == ["after", "before", "one", "three", "two"]
