"""What belongs to the clone: aliases and the evidence buffer. Also how a folder finds its clone."""

import hashlib
import os
import time

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.storage import evidence_buffer, projection_blocks, store_lookup
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.upkeep.compact import compact

from support.shell import Clone


@pytest.fixture
def linked(alice):
    alice("git -c core.hooksPath=/dev/null worktree add -q ../linked")
    return Clone(alice.path.parent / "linked")


def aliases(clone):
    return {task["alias"]: task["title"] for task in clone.api.status()["tasks"]}


def test_gits_folders_are_found_as_git_finds_them(alice, linked, tmp_path):
    separate = Clone.init(tmp_path / "separate", f"--separate-git-dir {tmp_path}/apart")
    (linked.path / "deep").mkdir()
    (tmp_path / "link").symlink_to(linked.path / "deep")
    for start in (alice.path, linked.path / "deep", tmp_path / "link", separate.path):
        answer = Clone(start)("git rev-parse --show-toplevel --git-dir --git-common-dir").stdout.splitlines()
        assert list(Worktree.holding(str(start))) == [os.path.realpath(start / path) for path in answer]
    assert [one.top for one in Worktree.holding(str(linked.path)).all()] == [str(alice.path), str(linked.path)]


def test_a_shared_folder_is_found_where_nothing_is_checked_out(alice, linked):
    shared = SharedStore(alice.api.folder, alice.api.folder.worktree)
    assert not linked.api.is_shared
    shared.create(alice.log.read_bytes())
    linked("rm -r .anvil && mkdir -p src/deep")
    found = store_lookup.open_store(str(linked.path / "src/deep"))
    assert (type(found), found.folder.path, found.folder.root) == (SharedStore, shared.folder.path, str(linked.path))


def test_the_projects_of_one_repository_stay_apart(alice):
    alice.api.add_task("top")
    for place in ("a/b", "a%2Fb"):
        (alice.path / place).mkdir(parents=True)
        assert Project.init(alice.path / place, actor="ann").add_task(place)["alias"] == "T001"
    assert [task["title"] for task in Project(alice.path / "a/b").status()["tasks"]] == ["a/b"]


def test_an_alias_names_one_task_in_every_worktree(alice, linked):
    assert [one.api.add_task(one.name)["alias"] for one in (alice, linked, alice)] == ["T004", "T005", "T006"]
    linked.commit()
    alice.commit()
    alice("git merge -q --no-edit linked && git clean -qxfd")
    assert aliases(alice)["T005"] == "linked" and aliases(linked)["T005"] == "linked"


def test_the_alias_files_of_worktrees_move_to_the_clone(alice, linked):
    ids = [task["id"] for task in alice.api.status()["tasks"]]
    alice.write(".anvil/.local/aliases", f"T002 {ids[0]}\r\nT001 {ids[1]}")
    linked.write(".anvil/.local/aliases", f"T001 {ids[0]}\nT007 {ids[2]}\n")
    alice("rm -r .git/anvil")
    assert aliases(linked) == aliases(alice) == {"T002": "one", "T001": "two", "T007": "three"}


@pytest.mark.parametrize("compactions", [0, 1, 2])
def test_a_fresh_clone_numbers_in_order_of_creation(alice, compactions):
    project = alice.api
    for turn in range(3):
        for number in range(5):
            project.add_feature(f"{turn}.{number}")
            project.claim(project.add_task(f"{turn}.{number}")["id"])
        if turn < compactions:
            compact(project.store)
    alice.commit()
    ours, fresh = project.status(), alice.clone("fresh", installed=False).api.status()
    for kind in ("tasks", "features", "claims"):
        assert [(row["alias"], row["id"]) for row in fresh[kind]] == [(row["alias"], row["id"]) for row in ours[kind]]


def test_evidence_outlasts_its_worktree(alice, linked):
    linked.api.claim("T001")
    linked.api.submit("T001", ["pytest"], output="3 passed")
    recorded = linked.events[-1]["payload_json"]
    assert (linked.root / ".anvil" / recorded["output_path"]).read_text() == "3 passed"
    linked.commit()
    alice("git worktree remove ../linked")
    folder = alice.api.folder
    assert evidence_buffer.locate_output(folder, recorded["output_sha256"])[1] == b"3 passed"
    [path] = evidence_buffer.paths(folder, "output-")
    assert os.stat(path).st_mode & 0o077 == 0
    alice.write(path, "4 passed")
    assert evidence_buffer.locate_output(folder, recorded["output_sha256"]) is None


def test_a_worktrees_own_buffer_is_found_and_then_copied_to_the_clone(alice, linked):
    sha256 = hashlib.sha256(b"old").hexdigest()
    linked.write(f".anvil/.evidence-buffer/output-{sha256[:16]}.txt", "old")
    assert evidence_buffer.locate_output(alice.api.folder, sha256)[1] == b"old"
    linked("rm -f .anvil/state.db && anvil-merge status")  # as an upgrade also starts with a rebuild
    alice("git worktree remove ../linked")
    assert evidence_buffer.locate_output(alice.api.folder, sha256)[1] == b"old"


def test_a_run_of_writes_does_not_hash_the_log_and_an_edit_is_still_seen(alice, monkeypatch):
    for number in range(3):
        alice.api.append("progress.noted", "T001", {"notes": f"{number}" * 60_000})
    with monkeypatch.context() as patch:
        patch.setattr(projection_blocks, "intact", None)
        for number in range(5):
            assert alice.api.show(alice.api.add_task(f"new {number}")["alias"])["title"] == f"new {number}"
    alice.commit()
    for old, new in (("one", "uno"), ("uno", "ein"), ("ein", "une")):
        alice.api.add_task("just written")
        alice.log.write_bytes(alice.log.read_bytes().replace(f'"{old}"'.encode(), f'"{new}"'.encode()))
        assert aliases(alice)["T001"] == new
    time.sleep(0.02)
    alice.api.status()
    before = alice.log.stat()
    alice.log.write_bytes(alice.log.read_bytes().replace(b'"une"', b'"yek"'))
    os.utime(alice.log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert aliases(alice)["T001"] == "yek"


def test_a_log_outside_the_sparse_checkout_is_not_called_absent(alice):
    alice("git sparse-checkout set --cone src && rm -rf .anvil")
    with pytest.raises(Refusal, match="sparse checkout"):
        Project(alice.root)


def test_anvil_root_names_the_project(alice, tmp_path, monkeypatch):
    monkeypatch.setenv("ANVIL_ROOT", str(alice.root))
    assert Project().folder.root == str(alice.root)
    monkeypatch.setenv("ANVIL_ROOT", str(tmp_path / "nowhere"))
    with pytest.raises(Refusal, match="not a folder"):
        Project()
