"""verify, repair, compact and migrate."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.log.log import Log
from anvil_merge.state import snapshots
from benchmarks.logs import Author, in_local_mode

from support.events import Branch, edited, ids_in, state_of, token
from support.shell import LOG, Clone, tree


def status_of(clone):
    """The time left on a lease differs from one reading to the next, and what has landed is for git to say."""
    status = clone.api.status()
    return status | {"tasks": [task | {"lease_seconds_left": None, "landed": None} for task in status["tasks"]]}


def rewrite(clone, change):
    events = Log.load(clone.log.read_bytes(), "log").lines
    clone.log.write_bytes(b"".join(getattr(item, "line", item) + b"\n" for item in change(events)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: [*e[:3], edited(e[3], actor="eve")], "not the hash"),
        (lambda e: [*e[:3], edited(e[3], lamport=3)], "not above its parent's"),
        (lambda e: [*e[:3], edited(e[3], timestamp="2026-01-01T00:00:00")], "bad envelope"),
        (lambda e: [*e, e[1]], "more than once"),
        (lambda e: [*e, edited(e[1], lamport=9)], "second, different event"),
        (lambda e: [*e, e[1].line[:30]], "cut short"),
        (lambda e: [b"=======", *e], "conflict marker"),
    ],
)
def test_verify_finds(alice, change, message):
    rewrite(alice, change)
    assert message in alice("anvil-merge verify", code=1).stdout


@pytest.mark.parametrize(
    ("change", "message"), [(lambda e: e[::-1], "clock order"), (lambda e: e[::2], "not in the log")]
)
def test_verify_warns_of_what_git_does_in_ordinary_use(alice, change, message):
    rewrite(alice, change)
    assert message in alice("anvil-merge verify").stdout
    alice("anvil-merge verify --strict", code=1)


def test_verify_finds_a_wrong_projection(alice):
    with closing(sqlite3.connect(alice.root / ".anvil/state.db")) as db, db:
        db.execute("UPDATE tasks SET status = 'done'")
    assert "projection differs" in alice("anvil-merge verify", code=1).stdout
    alice("anvil-merge rebuild && anvil-merge verify")


def test_events_lost_to_a_merge_strategy_are_found_and_restored(alice, bob):
    start = alice.head
    alice.add("theirs")
    bob.add("ours")
    bob("git pull -s ours && anvil-merge verify --strict")
    assert alice.events[-1]["id"] in bob(f"anvil-merge verify --since {start}", code=1).stdout
    assert "restored: 1" in bob(f"anvil-merge repair --since {start}").stdout
    bob(f"anvil-merge verify --strict --since {start}")
    assert "names no commit" in bob("anvil-merge verify --since nope", code=1).stderr


@pytest.mark.parametrize(("style", "size"), [("merge", 7), ("diff3", 7), ("zdiff3", 3), ("diff3", 32)])
def test_repair_of_markers_gives_what_the_driver_would(alice, bob, style, size):
    for clone in (alice, bob):
        clone.api.claim("T001")
        clone.commit()
    bob("git pull")
    expected = bob.log.read_bytes()
    bob.write(".git/info/attributes", f"events.jsonl merge=text conflict-marker-size={size}\n")
    bob(f"git reset -q --hard HEAD~ && git -c merge.conflictStyle={style} pull", code="fail")
    broken = bob.log.read_bytes()
    assert "Would repair" in bob("anvil-merge repair --dry-run").stdout and bob.log.read_bytes() == broken
    [result] = bob.json("repair")["repaired"]
    assert bob.log.read_bytes() == expected and open(result["backup"], "rb").read() == broken  # noqa: SIM115
    assert "Nothing to repair" in bob("anvil-merge repair").stdout


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data.replace(b"}\n{", b"}{"),
        lambda data: data.replace(b"}\n{", b'}\n{"timestamp":"2026-01-01T00:{', 1),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"".join(reversed(data.splitlines(keepends=True))) + data + b'{"timest',
    ],
    ids=["glued", "glued to a torn line", "CR only", "UTF-16", "shuffled, doubled and torn"],
)
def test_repair_recovers_every_event(alice, spoil):
    good = alice.log.read_bytes()
    alice.log.write_bytes(spoil(good))
    alice("anvil-merge repair")
    assert alice.log.read_bytes() == good


@pytest.mark.parametrize(
    "change",
    [
        lambda e: [e[0], b"junk", *e[1:]],
        lambda e: [*e[:-1], edited(e[-1], lamport=9)],
        lambda e: [*e[:-1], edited(e[-1], actor="eve")],
    ],
    ids=["unreadable line", "two lamports", "two contents"],
)
def test_the_remedy_of_a_conflict_resolves_it(alice, bob, change):
    rewrite(alice, change)
    alice.commit()
    bob.add("ours")
    assert f"Run `anvil-merge repair`, then `git add {LOG}`" in bob("git pull", code="fail").stderr
    bob(f"anvil-merge repair && git add {LOG} && git commit -m merged && anvil-merge verify")
    assert bob.titles == ["one", "ours", "three", "two"]


@pytest.fixture
def local(tmp_path):
    clone = Clone.init(tmp_path / "local")
    project = Project.init(clone.root, "demo", local=True, actor="ann")
    project.add_task("one", project.add_feature("feature")["id"])
    project.add_task("T001", dependencies=["T001"])
    project.parse_prd("# Plan\n"), project.review_prd(), project.approve_prd(), project.claim("T001")
    (clone.root / ".anvil/.gitignore").unlink()
    return clone


def test_a_busy_log_is_migrated_only_if_its_state_stays_the_same(local):
    hashed = Author(anvil=False).work(300).take()
    good = in_local_mode(hashed)
    # This review cites an id that means nothing in local mode, and that migration would give to the PRD.
    parse_id = json.loads(hashed.splitlines()[1])["id"]
    dangling = good.replace(b'"content_event_id":"E000002"', f'"content_event_id":"{parse_id}"'.encode())
    local.log.write_bytes(dangling)
    assert "PRD default would not keep its status" in local("anvil-merge migrate --git-events", code=1).stderr
    assert local.log.read_bytes() == dangling
    local.log.write_bytes(good)
    local("anvil-merge migrate --git-events")
    assert state_of(local.log.read_bytes()).prds["default"].status == "approved"


@pytest.fixture
def tracked_local(local):
    local.install().commit()
    return local, local.clone("other")


def test_the_remedy_for_colliding_local_ids_resolves_them(tracked_local):
    for clone in tracked_local:
        clone.api.claim(clone.api.add_task(clone.name)["id"])
        clone.commit()
    other = tracked_local[1]
    assert "E000009" in other("git pull", code="fail").stderr
    other("anvil-merge repair && git commit -am merged && anvil-merge verify --strict")
    assert [(t["title"], t["status"]) for t in other.api.status()["tasks"][2:]] == [
        ("local", "claimed"),
        ("other", "claimed"),
    ]


def test_the_remedy_for_a_branch_that_missed_the_migration_resolves_it(tracked_local):
    local, other = tracked_local
    local("anvil-merge migrate --git-events")
    local.commit(verify=True)
    other("anvil-merge submit T001 --actor ann && anvil-merge task add late")
    other.commit()
    assert "local-mode event" in other("git pull", code="fail").stderr
    other("anvil-merge repair && git commit -am merged && anvil-merge verify --strict")
    assert {t["title"]: t["status"] for t in other.api.status()["tasks"]} == {
        "one": "needs_review",
        "T001": "ready",
        "late": "ready",
    }


@pytest.mark.parametrize(
    ("file", "rule"),
    [
        (".gitignore", ".anvil/"),
        (".gitignore", ".anvil/events.jsonl"),
        (".gitignore", "*.jsonl"),
        (".gitignore", ".anvil/*"),
        (".git/info/exclude", ".anvil"),
        (".anvil/.gitignore", "*"),
        ("../global-ignore", ".anvil/"),
    ],
)
def test_migrate(local, file, rule):
    local('git config --global core.excludesFile "$PWD/../global-ignore"')
    local.write(file, f"{rule}\n")
    local.write(".anvil/config.yaml", "# why\nevents_storage: local  # or git\nother: 1\n")
    old, before = local.log.read_bytes(), tree(local.path)
    assert "8 events" in local("anvil-merge migrate --git-events --dry-run").stdout and tree(local.path) == before
    advice = local("anvil-merge migrate --git-events").stdout.splitlines()[-1].removeprefix("Commit it: ")
    local(f"{advice} -m migrated && anvil-merge doctor && anvil-merge verify --strict")
    assert (local.root / ".anvil/config.yaml").read_text() == "# why\nevents_storage: git  # or git\nother: 1\n"
    assert old in [data for data, _ in tree(local.root / ".git/anvil").values()]
    clone = local.clone("clone")
    assert sorted(tree(clone.root / ".anvil")) == [
        ".gitattributes",
        ".gitignore",
        "config.yaml",
        "events.jsonl",
        "id_mapping.json",
    ]
    status = clone.json("status")
    assert [(t["alias"], t["id"][:2], t["title"]) for t in status["tasks"]] == [
        ("T001", "T-", "one"),
        ("T002", "T-", "T001"),
    ]
    assert status["prds"][0]["status"] == "approved" and status["tasks"][1]["dependencies"] == [
        status["tasks"][0]["id"]
    ]
    assert clone.json("show E000008")["action"] == clone.json("log E000008")[0]["action"] == "claim.created"
    local("anvil-merge migrate --git-events")
    assert local("git status --porcelain --untracked-files=no").stdout == ""


def test_two_machines_migrate_to_the_same_bytes(local, tmp_path):
    other = Clone(shutil.copytree(local.path, tmp_path / "elsewhere"))
    for clone, zone in ((local, "UTC"), (other, "Asia/Tokyo")):
        clone("anvil-merge migrate --git-events", TZ=zone)
    assert tree(local.root / ".anvil", [".local"]) == tree(other.root / ".anvil", [".local"])


@pytest.mark.parametrize("later_events", [0, 4])
def test_a_secret_stops_a_migration_until_it_is_scrubbed(local, later_events):
    local.append(
        edited(Log.load(local.log.read_bytes(), "").lines[1], id="E000009", action="note", actor=token()).line + b"\n"
    )
    for number in range(later_events):  # the start and the end of a log are scanned by different processes
        local.api.add_task(f"later {number}")
    before = tree(local.path)
    assert "E000009" in local("anvil-merge migrate --git-events", code=1).stderr and tree(local.path) == before
    local("anvil-merge scrub && anvil-merge migrate --git-events && anvil-merge scan")


def test_uninstall_drops_the_second_link_in_a_clone_that_never_installed(local):
    local.write(".gitignore", ".anvil/\n")
    local.commit()
    mate = local.clone("mate", installed=False)
    shutil.copytree(local.root / ".anvil", mate.root / ".anvil", ignore=shutil.ignore_patterns(".local"))
    mate("anvil-merge status")
    assert mate.log.stat().st_nlink == 2
    mate("anvil-merge uninstall")
    assert mate.log.stat().st_nlink == 1


def test_a_teammates_unmigrated_log_survives_the_pull(local):
    local.write(".gitignore", ".anvil/\n")
    local.commit()
    mate = local.clone("mate", installed=False)
    shutil.copytree(local.root / ".anvil", mate.root / ".anvil")
    mate("anvil-merge install && echo junk >>.anvil/events.jsonl && anvil-merge repair")
    mate("anvil-merge task add 'only here'")
    local("anvil-merge migrate --git-events")
    local.commit()
    told = mate("git pull").stderr
    assert "only here" not in mate.titles
    mate(told.split("`")[1])
    assert mate.titles == ["T001", "one", "only here"]
    mate("git commit -am mine && anvil-merge doctor && anvil-merge verify --strict")


@pytest.mark.parametrize("command", ["status", "install"])
def test_a_teammates_ignored_files_survive_the_pull(local, command):
    local.write(".gitignore", ".anvil/\n")
    local.write(".anvil/prd.md", "# Plan\n")
    local.commit()
    mate = local.clone("mate", installed=False)
    shutil.copytree(local.root / ".anvil", mate.root / ".anvil", ignore=shutil.ignore_patterns(".local"))
    mate(f"anvil-merge {command} && echo '# mine' >>.anvil/config.yaml")
    mate.api.add_task("only here")
    if command == "install":  # then even an editor that saves a new file loses nothing
        mate("cp .anvil/prd.md new && mv new .anvil/prd.md")
    mate("echo More >>.anvil/prd.md")
    own = {name: (mate.root / ".anvil" / name).read_text() for name in ("config.yaml", "prd.md")}
    local("anvil-merge migrate --git-events")
    local.commit()
    told = mate("git pull -q && anvil-merge status").stderr
    assert "unmigrated/prd.md" in told and (mate.root / ".anvil/prd.md").read_text() == "# Plan\n"
    mate(told.split("`")[1])
    assert "only here" in mate.titles and mate("anvil-merge status").stderr == ""
    assert {path.name: path.read_text() for path in mate.root.glob(".anvil/.local/unmigrated/*")} == own


def test_one_corpus_gives_one_state_in_both_modes(alice, tmp_path):
    project = alice.api
    project.parse_prd("# A\n"), project.review_prd(), project.approve_prd(), project.revise_prd("# B\n")
    for task, approve in (("T001", False), ("T001", True), ("T002", True)):
        project.claim(task), project.renew(), project.submit(task), project.review(task, approve)
    project.claim("T003")
    twin = Clone(tmp_path / "twin")
    twin.write(LOG, in_local_mode(alice.log.read_bytes()).decode())
    assert status_of(twin) == status_of(alice)
    for clone in (alice, twin):
        dumps = []
        for _ in range(2):
            clone("anvil-merge rebuild")
            with closing(sqlite3.connect(clone.root / ".anvil/state.db")) as db:
                dumps.append(list(db.iterdump()))
        assert dumps[0] == dumps[1]


def test_local_mode_keeps_file_order(tmp_path):
    branch = Branch.with_tasks("T1")
    branch.now = branch.events[0].instant
    branch.claim("A")
    assert state_of(in_local_mode(branch.data)).tasks["T1"].status == "claimed"


def test_compaction_keeps_the_state_and_the_old_ids(alice):
    claim = alice.api.claim("T001")
    alice.commit()
    before, ids = status_of(alice), ids_in(alice.log.read_bytes())
    archive = alice.json("compact")["archive"]
    alice.commit(verify=True)
    assert {event["action"] for event in alice.events} == {"snapshot"} and ids_in(open(archive, "rb").read()) == ids  # noqa: SIM115
    assert status_of(alice) == before and "Nothing to compact" in alice("anvil-merge compact").stdout
    assert alice.json(f"show {claim['event_id']}")["action"] == "claim.created"
    assert [event["action"] for event in alice.json("log T001")] == ["task.created", "claim.created"]
    alice("anvil-merge submit T001 && anvil-merge compact && anvil-merge verify --strict --since HEAD~2")


def test_an_old_branch_and_its_earlier_claim_after_a_compaction(alice, bob):
    bob.api.claim("T001")
    bob.commit()
    alice.api.claim("T001")
    alice("anvil-merge compact")
    alice.commit()
    assert "bob's claim" in alice("git pull bob main").stderr
    assert alice.claims == [("alice", "superseded"), ("bob", "active")]
    assert {event["action"] for event in alice.events} == {"snapshot", "claim.created", "claim.superseded"}
    alice("anvil-merge verify --strict")


def test_two_branches_compact_on_one_day(alice, bob):
    for clone in (alice, bob):
        clone.api.add_task(clone.name)
        clone("anvil-merge compact")
        clone.commit(verify=True)
    bob("git pull && anvil-merge verify --strict")
    assert bob.is_clean and bob.titles == ["alice", "bob", "one", "three", "two"]
    bob("anvil-merge compact && anvil-merge verify --strict")
    assert len({event["target_id"] for event in bob.events}) == 1


def test_after_compacting_100_000_events_a_rebuild_opens_no_archive(tmp_path):
    branch, clone = Branch.with_tasks(), Clone(tmp_path)
    for number in range(20_000):
        task = f"T{number}"
        (
            branch.task(task),
            branch.claim(f"C{number}", task),
            branch.add("x.y"),
            branch.submit(f"C{number}", task),
            branch.add("x.y"),
        )
    clone.write(LOG, branch.data.decode())
    clone("git init -q")
    clone.commit()
    clone("anvil-merge compact && rm .anvil/events-archive-*")
    assert max(map(len, clone.log.read_bytes().splitlines())) < 2 * snapshots.PART_BYTES
    assert [task["status"] for task in clone.api.status()["tasks"]] == ["needs_review"] * 20_000
    assert "Restore the events-archive files" in clone("anvil-merge show E-000000000000", code=1).stderr


def test_verify_finds_a_snapshot_that_lies(alice):
    alice("anvil-merge compact")
    alice.log.write_bytes(alice.log.read_bytes().replace(b'"ready"', b'"done"'))
    assert "this snapshot is not the state" in alice("anvil-merge verify", code=1).stdout


def test_a_snapshot_of_another_format_is_passed_over(alice):
    alice("anvil-merge compact")
    rewrite(
        alice,
        lambda parts: [edited(p, payload_json=p.payload | {"format": 99, "rows": [json.dumps(0)]}) for p in parts],
    )
    assert alice.titles == ["one", "three", "two"]


@pytest.mark.parametrize(
    ("command", "titles"),
    [
        ("git checkout -q old && git cherry-pick main", ["later"]),
        ("git revert --no-edit HEAD~", ["later"]),
        ("anvil-merge task add stashed && git stash -q && git checkout -q old && git stash pop", ["stashed"]),
    ],
    ids=["cherry-pick", "revert", "stash"],
)
def test_a_snapshot_that_a_merge_removes_takes_no_events_with_it(alice, command, titles):
    alice("git branch old && anvil-merge compact")
    alice.commit()
    alice.add("later")
    alice(command)
    assert alice.titles == sorted(["one", "two", "three", *titles])
    assert "snapshot" not in alice.log.read_text()


def test_a_revert_that_the_other_side_has_archived_is_reported(alice, bob):
    alice.add("wrong")
    bob("git pull -q && git revert --no-edit HEAD")
    alice("anvil-merge compact")
    alice.commit()
    assert "kept 1 reverted event" in bob("git pull").stderr


def test_a_teammates_copy_of_a_history_that_was_scrubbed_adds_only_what_is_new(local, tmp_path):
    def leak(clone, seed):
        event = Log.load(clone.log.read_bytes(), "").lines[-1]
        clone.append(edited(event, id=f"E{event.lamport + 1:06d}", action="note", actor=token(seed)).line + b"\n")

    leak(local, 0)
    local.api.add_task("shared")
    mate = Clone(shutil.copytree(local.path, tmp_path / "mate"))
    mate.api.claim(mate.api.add_task("mine")["id"])
    leak(mate, 1)
    local("anvil-merge scrub && anvil-merge migrate --git-events")
    local(f"anvil-merge migrate --git-events --from {mate.log} && anvil-merge scan && anvil-merge verify --strict")
    assert local.titles == ["T001", "mine", "one", "shared"] and ("mate", "active") in local.claims


@pytest.mark.parametrize("command", ["repair", "reconcile"])
def test_a_lost_archive_is_restored_from_gits_history(alice, command):
    for title in ("first", "second"):
        alice.api.add_task(title)
        alice("anvil-merge compact")
        alice.commit()
    alice("git rm -q .anvil/events-archive-*")
    alice.commit()
    assert "`anvil-merge repair`" in alice("anvil-merge verify", code=1).stdout
    alice(f"anvil-merge {command} --dry-run")
    assert alice.is_clean
    alice(f"anvil-merge {command} && anvil-merge verify --strict")
    assert [event["action"] for event in alice.api.log("T005")] == ["task.created"]


def test_a_log_that_is_sound_before_a_migration_is_sound_after_it(local):
    """In local mode anvil passes over a second submission under one claim. In git mode it must be in a carrier."""
    Project(local.root, "ann").submit("T001", ["true"])
    first, *rest = local.events
    again = rest[-1] | {"payload_json": rest[-1]["payload_json"] | {"evidence_id": "V-again"}}
    events = [first, first | {"action": "state.initialized", "payload_json": {}}, *rest, again]
    local.log.write_text("".join(json.dumps(e | {"id": f"E{n:06}"}) + "\n" for n, e in enumerate(events, 1)))
    local("anvil-merge verify && anvil-merge migrate --git-events && anvil-merge verify")


def test_upkeep_of_shared_state(alice):
    alice("anvil-merge share")
    shared = Path(alice.api.folder.log)
    good = shared.read_bytes()
    assert "needs no compaction" in alice("anvil-merge compact").stdout
    assert "is shared" in alice("anvil-merge migrate --git-events", code=1).stderr
    assert "no pending events" in alice("anvil-merge discard", code=1).stderr
    shared.write_bytes(b"junk\n" + good)
    assert "not valid JSON" in alice("anvil-merge verify", code=1).stdout
    alice("anvil-merge repair && anvil-merge verify --strict --since HEAD")
    assert shared.read_bytes() == good and alice.is_clean


def test_anvils_own_workspace_is_not_migrated(local, tmp_path):
    workspace = Clone(tmp_path / "home/.anvil/workspaces/demo-1f3a9c07")
    workspace.write(LOG, local.log.read_text())
    said = workspace("anvil-merge migrate --git-events", code=1, HOME=str(tmp_path / "home")).stderr
    assert "`anvil-merge share`" in said and workspace.log.read_bytes() == local.log.read_bytes()
