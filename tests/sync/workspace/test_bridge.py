"""anvil as installed, on two machines."""

import json
import os
import shutil
from pathlib import Path

import pytest

from anvil_merge.anvil import workspace
from anvil_merge.errors import Refusal
from anvil_merge.log.log import Log

from support.anvil import PRD, Anvil, task_text
from support.bridged import Laptop, fresh_pair, sync_all
from support.shell import Clone, run, tree


def test_two_commands_and_a_teammate_works_at_once(hub):
    ann = Laptop.cloned(hub, "ann")
    ann("git commit -qm start --allow-empty && git push -qu origin HEAD")
    ann.anvil("init --with-sample")
    with (ann.workspace / "config.yaml").open("a") as config:
        config.write("needs_review_cap: 7\ncustom_base_url: http://localhost:8000/v1\n")
    for command in ("init", "status", "migrate --git-events", "doctor"):
        assert "anvil-merge share" in ann(f"anvil-merge {command}", 1).output
    assert not (ann.root / ".anvil").exists()
    before = tree(ann.workspace)
    ann("anvil-merge share")
    assert tree(ann.workspace, skip=["anvil-merge-home"]) == before and ann.is_clean

    ben = Laptop.cloned(hub, "ben")
    ben("anvil-merge install && anvil-merge doctor")
    assert ben.anvil("status --path-only", ANVIL_STATE_LAYOUT=None).strip() == str(ben.workspace)
    assert "needs_review_cap: 7" in (ben.workspace / "config.yaml").read_text()
    assert b"localhost" not in hub.file("config.yaml")
    ben.anvil("claim T001 --worktree --actor ben")
    ben("anvil-merge sync T001")
    ben.submit()
    ben("git commit -qm work --allow-empty && git push -q")
    ann("git pull -q")
    assert ann.statuses["T001"] == "needs_review"
    ann.approve()
    ann("git commit -qm more --allow-empty && git push -q")
    ben("git fetch -q")
    assert ben.statuses["T001"] == "done"
    assert b'"device"' in hub.log and b'"device"' not in ann.log.read_bytes() + ben.log.read_bytes()
    ben.check()
    ben.doctor()


def test_the_second_claim_exits_1_and_anvil_shows_it(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ben.claim()
    winner = ann.claim()
    ben.edit()
    ann("anvil-merge sync T001")
    old = ben.log.read_bytes()
    said = ben("anvil-merge sync T001", 1).stderr
    assert ben.state["claims"] == {winner} and b"file_changed" in ben.log.read_bytes()
    assert Path(said.partition("The old one is ")[2].splitlines()[0].rstrip(".")).read_bytes() == old
    ben.doctor()
    ben.finish("T005")
    sync_all(ben, ann)
    assert ann.statuses["T005"] == "done"


def test_offline_the_claim_is_said_to_stand_and_can_be_given_up(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    ben.claim(actor="agent-7")
    ben.go_offline()
    assert "still hold" not in ben("anvil-merge sync T005", 1).stderr
    said = ben("anvil-merge sync T001", 1).stderr
    assert "You still hold T001, unconfirmed" in said
    ben(said.split("`")[-2])
    ben.go_online(hub)
    sync_all(ben, ann)
    assert ann.statuses["T001"] == "ready"


def test_share_off_leaves_anvil_at_work_and_the_clone_healthy(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ben("git fetch -q && anvil-merge status && anvil-merge share --off")
    assert "undone" not in ben("anvil-merge status", 1).stderr
    ben("anvil-merge doctor")
    ben.finish()
    ann.sync()
    assert ann.statuses["T001"] == "ready" and ben.is_clean
    ben.share()
    sync_all(ann, ben)
    assert ann.statuses["T001"] == "done"


def test_only_the_last_backups_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("anvil_merge.sync.workspace.peer._BACKUPS", 2)
    _, ann, _ = fresh_pair(tmp_path)
    for torn in (b'{"a', b'{"b', b'{"c'):
        ann.append(torn)
        ann.sync()
    assert sorted(path.read_bytes()[-1:] for path in ann.path.glob(".git/anvil/*/evidence/workspace-*")) == [b"b", b"c"]


def test_work_on_other_tasks_is_appended(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.finish("T001")
    ben.finish("T005")
    before = [laptop.log.read_bytes() for laptop in (ann, ben)]
    sync_all(ann, ben)
    assert ann.log.read_bytes().startswith(before[0]) and ben.log.read_bytes().startswith(before[1])


def test_our_commands_act_as_anvils_actor_and_reach_anvil(hub, monkeypatch):
    monkeypatch.setenv("USER", "lena")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "0123456789abcdef")
    ann = Laptop.found(hub)
    ann.share()
    ann.anvil("claim T001 --worktree")
    with ann.project() as project:
        assert project.actor == ann.events[-1]["actor"] == "lena-0123456789ab"
        project.renew("T001")
        project.release("T001")
    assert ann.statuses["T001"] == "ready"
    ann.check()


def test_one_name_on_two_machines_is_pointed_out(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.claim("T001", actor="agent-1")
    ann.sync()
    assert ben.sync()["notices"] == []
    ben.claim("T005", actor="agent-1")
    ben.sync()
    assert any("Set ANVIL_ACTOR" in notice for notice in ann.sync()["notices"])


def test_the_prd_file_follows_unless_it_has_edits(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.edit_prd(r"\Z", task_text("T003", "Sort the report"))
    ann.plan()  # revises inside the batch, whose operation the review then cites
    ann.approve_prd()
    sync_all(ann, ben)
    assert ben.prd.read_text() == ann.prd.read_text()
    ben.claim("T003")

    ben.edit_prd("Report them", "Report them all")
    edited = ben.prd.read_text()
    assert not any("prd.md" in notice for notice in ben.sync()["notices"])
    ann.edit_prd("broken links", "dead links")
    ann.replan()
    ann.sync()
    assert any("has edits of yours" in notice for notice in ben.sync()["notices"])
    assert ben.prd.read_text() == edited
    Path(f"{ben.prd}.incoming").replace(ben.prd)
    assert ben.sync()["notices"] == []
    ben.claim("T005")


def test_one_retitles_and_the_other_revises(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.edit_prd("Project: Links", "Project: Dead links")
    ann.anvil("prd parse")
    ben.edit_prd("Report them", "Report them all")
    ben.replan()
    sync_all(ben, ann)
    for laptop in (ann, ben):
        assert laptop.prd.read_text() == PRD.replace(": Links", ": Dead links").replace("them.", "them all.")
    ann.finish()
    ann.plan()
    sync_all(ann, ben)
    ben.edit_prd("Dead links", "Links")  # back to the very text that was retitled
    ben.anvil("prd parse")
    sync_all(ben, ann)
    assert ann.state["prds"] == {"default": (3, "approved", "Links")}


def test_a_second_prd_gets_its_file(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    for command in ("prd parse", "prd review", "prd review --approve", "plan --no-llm"):
        (ann.workspace / "prds").mkdir(exist_ok=True)
        (ann.workspace / "prds/_anvil-prd-JZSXQ5A.md").write_text(PRD.replace(": Links", ": Next"))
        ann.anvil(f"{command} --prd Next")
    sync_all(ann, ben)
    assert tree(ben.workspace / "prds") == tree(ann.workspace / "prds")


def test_a_voided_acceptance_arrives_under_other_numbers(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    ben.edit()
    ben.sync()
    ann.finish()
    ann.void_acceptance()
    sync_all(ann, ben)
    assert ben.statuses["T001"] == "drafted" and b"invalidation" in hub.log
    ben.anvil("review tasks")
    ben.claim(actor="dave")
    assert not ben.sync("T001")["task"]["held"], "whoever voided it may not redo it"
    ben.finish()
    sync_all(ben, ann)
    assert ann.statuses["T001"] == "done"


def test_a_signature_counts_only_where_its_issuer_is_trusted(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    for task in ("T001", "T005"):
        ann.claim(task)
        with ann.at_home():
            ann.submit_imported_proof(signed=True)
        ann.sync()
        ben.sync()
        ben.reject(task)
        sync_all(ben, ann)
        shutil.copy(ann.home / ".anvil/trust.txt", ben.home / ".anvil")
    modes = [proof["trust_mode"] for event in ben.events for proof in event["payload_json"].get("proofs", [])]
    assert modes == ["claim_owner_self_attested", "configured_issuer_verified"]


def test_a_newer_anvils_event_passes_through(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    line = ann.events[-1] | {"action": "task.pinned", "id": f"E{len(ann.events) + 1:06d}", "schema": 9}
    line["payload_json"] = {"task_id": "T001", "pinned_event_id": "E000003", "weight": 0.1, "note": "é\u2028"}
    ann.append(json.dumps(line).encode() + b"\n")
    ann.sync()
    ben.sync()
    assert ben.events[-1] == line
    assert json.loads(hub.log.split(b"\n")[-2])["payload_json"]["pinned_event_id"].startswith("E-")


def test_a_copy_of_the_workspace_is_merged_in(hub):
    ann = Laptop.found(hub)
    ann.claim("T002", actor="ben")
    ben = Laptop.cloned(hub, "ben")
    shutil.copytree(ann.workspace, ben.workspace)
    common = len(ann.events)
    ann.finish("T001")
    ben.finish("T005")
    ben.submit("T002")
    ann.share()
    ben("anvil-merge install")
    sync_all(ben, ann)
    assert ann.statuses == {"T001": "done", "T002": "needs_review", "T004": "ready", "T005": "done"}
    assert hub.log.count(b"\n") == common + 7


def test_another_project_is_refused_and_an_empty_one_gives_way(hub):
    Laptop.found(hub).share()
    tip, ben, cat = hub.tip, Laptop.cloned(hub, "ben"), Laptop.cloned(hub, "cat")
    ben.anvil("init --with-sample")
    before = tree(ben.workspace)
    for command in ("install", "sync", "share"):
        assert "another project" in ben(f"anvil-merge {command}", 1).output
    assert tree(ben.workspace) == before and hub.tip == tip
    cat.anvil("init")
    cat.sync()
    cat.finish()
    sync_all(cat)


@pytest.mark.parametrize("in_repository", [True, False], ids=["tracked", "migrated under HOME"])
def test_a_git_mode_project_moves_over(hub, in_repository):
    if in_repository:
        old = Anvil.create(hub.path.parent / "ann-home/ann", migrate=False)
        old.edit_prd("broken", "dead")
        old.plan()
        old.approve_prd()
        old.write(".gitignore", "")
        old(f"anvil-merge migrate --git-events && git remote add origin {hub.url}")
        old.commit()
        old("git push -qu origin main")
        assert "anvil-merge share" in old("anvil-merge doctor").output
        assert "unset ANVIL_STATE_LAYOUT" in old("anvil-merge share", HOME=str(Laptop(old.path).home)).output
        old("git add -f .anvil/state-moved && git commit -qm moved")
        ann = Laptop(old.path)
    else:
        ann = Laptop.found(hub)
        ann.anvil("migrate-events --to git --yes")
        ann.approve_prd()
        ann.share()
    ben = Laptop.cloned(hub, "ben")
    ben.sync()
    ann.finish()
    ben.edit_prd(r"\Z", task_text("T003", "Sort the report"))
    ben.plan()
    ben.approve_prd()
    sync_all(ann, ben)
    ann.finish("T003")
    assert ben.statuses["T001"] == "done" and b"lamport" not in ann.log.read_bytes()


@pytest.mark.parametrize("form", ["CRLF and blank lines", "no final newline", "torn"])
def test_a_workspace_log_as_people_save_it(tmp_path, form):
    hub, ann, ben = fresh_pair(tmp_path)
    ann.claim()
    data = ann.log.read_bytes()
    forms = {"no final newline": data[:-1], "torn": data + b'{"timest'}
    ann.log.write_bytes(forms.get(form, data.replace(b"\n", b"\r\n\r\n")))
    ben.claim("T005")
    sync_all(ben, ann)
    assert len(ben.events) == data.count(b"\n") + 1 == hub.log.count(b"\n")


def test_a_broken_line_is_named_and_nothing_changes(hub):
    ann = Laptop.found(hub)
    ann.share()
    number = len(ann.events) + 1
    ann.append(b"not an event\n")
    before = tree(ann.workspace)
    with pytest.raises(Refusal, match=f"events.jsonl: line {number} is not valid JSON"):
        ann.sync()
    assert tree(ann.workspace) == before


def test_the_workspace_is_where_anvil_says(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    run(
        """set -e; mkdir home outside named named/.anvil; git init -q 'my shöp'; ln -s 'my shöp' link
        cd link; mkdir sub; git commit -qm start --allow-empty; git worktree add -q ../linked; cd ..
        git clone -q --bare link bare.git; git -C bare.git worktree add -q ../of-bare
        git init -q --separate-git-dir apart.git apart; git init -q older
        mkdir -p home/.anvil/workspaces/older/.anvil; touch home/.anvil/workspaces/older/.anvil/state.db
        git -C link -c protocol.file.allow=always submodule -q add ../bare.git module
        git -C link/module worktree add -q ../../of-module -b other"""
    )
    places = ("link/sub", "linked", "of-bare", "apart", "older", "outside", "link/module", "of-module")
    for place, root in [*((place, "") for place in places), ("linked", str(tmp_path / "named"))]:
        monkeypatch.setenv("ANVIL_ROOT", root)
        expected = Anvil(tmp_path / place).anvil("status --path-only", ANVIL_STATE_LAYOUT=None).strip()
        assert workspace.find(os.fspath(tmp_path / place)).path == expected, place


def test_a_title_does_not_make_a_project_anvils(tmp_path):
    alice = Clone.init(tmp_path / "alice").start_project()
    alice.api.add_task("state.initialized")
    assert not Log.opening_of(alice.api.folder.log).is_anvils
