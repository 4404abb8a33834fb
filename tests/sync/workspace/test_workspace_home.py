"""Beside anvil, a workspace belongs to a repository, and follows the team's settings and its `sync --accept`."""

import shutil

from support.bridged import Laptop, fresh_pair
from support.hub import Hub
from support.shell import run


def test_a_moved_clone_brings_its_unsynced_work_along(tmp_path):
    hub, ann, _ = fresh_pair(tmp_path)
    ann.claim()
    moved = Laptop(ann.path.rename(ann.home / "renamed"))
    assert str(ann.workspace) in moved("anvil-merge sync").stderr
    assert hub.log.count(b'"claim.created"') == 1 and moved.state["claims"]
    moved("anvil-merge sync T001 --actor ann")


def test_a_new_repository_at_an_old_path_does_not_publish_the_old_project(tmp_path):
    hub, ann, _ = fresh_pair(tmp_path)
    public = Hub(tmp_path / "public.git")
    shutil.rmtree(ann.path)
    run(f"git clone -q {public.url} {ann.path}")
    ann("git commit -qm start --allow-empty && git push -qu origin HEAD")
    for command in ("init", "share", "share --remote origin"):
        assert str(ann.workspace.parent) in ann(f"anvil-merge {command}", 1).stderr and not public.tip
    ann.workspace.parent.rename(tmp_path / "old")
    ann("anvil-merge share")
    assert public.log.count(b"\n") == 1 < hub.log.count(b"\n")


def test_a_rule_reaches_every_workspace_and_a_server_does_not(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    ann("anvil-merge config set needs_review_cap 3 && anvil-merge config set custom_base_url http://localhost:8000/v1")
    assert "whole number" in ann("anvil-merge config set needs_review_cap many", 1).stderr
    ben.sync()
    ours, theirs = ((laptop.workspace / "config.yaml").read_text() for laptop in (ann, ben))
    assert "needs_review_cap: 3" in ours and "needs_review_cap: 3" in theirs
    assert "localhost:8000" in ours and "localhost:8000" not in theirs + hub.file("config.yaml").decode()
    assert ann("anvil-merge config get custom_base_url").stdout == "http://localhost:8000/v1\n"


def test_anvil_does_not_bring_back_what_accept_dropped(tmp_path):
    hub, ann, _ = fresh_pair(tmp_path)
    good = hub.tip
    ann.claim()
    ann.sync()
    hub.move(good)
    ann("anvil-merge sync --accept && anvil-merge sync")
    assert b'"claim.created"' not in hub.log and not ann.state["claims"]
    ann.check()
