"""A move and a `sync --accept` that are cut short, at any step, are completed by running them again."""

import itertools
import json
import shutil

import pytest

from support.hub import Hub, killed_at
from support.shell import copy_tree


def after_each_kill(request, tmp_path, work):
    """Yield after a function was killed at one step, with the repositories put back before the next."""
    saved = copy_tree(tmp_path, tmp_path.parent / f"{tmp_path.name}-saved")
    for step in itertools.count(9, 1 if request.config.getoption("--full") else 23):
        was_killed = killed_at(step, work)
        yield
        if not was_killed:
            return
        for folder in filter(lambda path: path.is_dir(), saved.iterdir()):
            shutil.rmtree(tmp_path / folder.name)
            copy_tree(folder, tmp_path / folder.name)


@pytest.fixture
def new(tmp_path, alice, bob):
    hub = Hub(tmp_path / "new.git")
    for machine in (alice, bob):
        machine(f"git remote add new {hub.url}")
    return hub


def is_open(hub):
    """Tell whether a repository would confirm a claim."""
    return bool(hub.tip) and not {"paused", "signpost"} & json.loads(hub.file("state.json")).keys()


def test_a_killed_move(request, tmp_path, hub, alice, bob, new):
    alice.note("unpublished")
    for _ in after_each_kill(request, tmp_path, lambda: alice.share(remote="new")):
        assert not (is_open(hub) and is_open(new))
        alice.share(remote="new")
        assert bob.sync()["remote"] == "new" and alice.live == bob.live == new.log and b"unpublished" in new.log
        assert is_open(new)


def test_an_old_home_that_was_away_during_the_move_is_closed_later(hub, tmp_path, alice, bob, new):
    hub.path.rename(tmp_path / "away")
    assert any("Run this command again" in notice for notice in alice.share(remote="new")["notices"])
    (tmp_path / "away").rename(hub.path)
    bob.api.claim("T001")
    alice.share(remote="new")
    alice.sync(resume=True)
    assert bob.sync("T001")["task"]["held"] and bob.live == new.log and alice.claims == [("bob", "active")]


def test_a_killed_accept(request, hub, tmp_path, alice):
    good = hub.tip
    alice.note("dropped")
    alice.sync()
    alice.note("unpublished")
    hub.move(good)
    for _ in after_each_kill(request, tmp_path, lambda: alice.sync(accept=True)):
        alice.sync(accept=True)
        assert alice.live == hub.log and b"unpublished" in hub.log and b"dropped" not in hub.log
