"""A move never leaves two homes that confirm claims, whatever cuts it short or happens meanwhile."""

import json
import re
from contextlib import suppress

import pytest

from anvil_merge.errors import Code, Refusal
from anvil_merge.storage.state_branch import HIDDEN_REF
from anvil_merge.sync import incoming_events, moving_home, pacing
from anvil_merge.sync.branch_peer import BranchPeer

from support.events import Branch
from support.faults import Line
from support.hub import BRANCH, Hub
from support.probes import killed_before, once_before, refusal

SECRET = "quince-marmalade-77"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_failure", lambda _: 0)
    monkeypatch.setattr(pacing, "pause_after_loss", lambda *_: 0)


@pytest.fixture
def new(hub, alice, bob):
    return another_hub(hub, "new", alice, bob)


def another_hub(hub, name, *machines):
    other = Hub(hub.path.with_name(f"{name}.git"))
    for machine in machines:
        machine(f"git remote add {name} {other.url}")
    return other


def winners(*machines):
    """Have each machine claim T001, and name those that get it."""
    names = []
    for machine in machines:
        with suppress(Refusal):
            names += [machine.name] * machine.api.claim("T001")["confirmed"]
    return names


def mirror(hub, onto):
    hub.git("push", "-q", onto.url, "refs/heads/*:refs/heads/*")


def test_claims_go_on_after_a_move(alice, bob, new):
    alice.share(remote="new")
    assert winners(bob, alice) == ["bob"] and "paused" not in json.loads(new.file("state.json"))


def test_a_killed_move_confirms_nothing_at_the_new_home_until_it_is_run_again(hub, alice, bob, new):
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="new")
    assert winners(alice, bob) == ["bob"]
    (line := Line(hub, alice)).fail(fetch="drop")
    assert "may still confirm claims" in str(refusal(alice.share, remote="new"))
    line.mend()
    alice.share(remote="new")
    assert bob.sync("T001")["task"]["held"] and alice.api.claim("T002")["confirmed"]


@pytest.mark.parametrize("where", [{"remote": "new"}, {"hidden": True}], ids=str)
def test_a_move_that_is_killed_just_after_its_first_push_can_be_finished(alice, bob, new, where):
    with killed_before(BranchPeer, "end_restoring"):
        alice.share(**where)
    alice.share(**where)
    assert winners(bob, alice) == ["bob"]


def test_a_second_move_first_closes_the_home_that_the_first_left_open(hub, alice, bob, new):
    another_hub(hub, "other", alice, bob)
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="new")
    alice.share(remote="other")
    assert winners(bob, alice) == ["bob"] and bob.store.remote == "other"


def test_a_claim_made_offline_during_a_move_does_not_beat_a_confirmed_one(alice, bob, new):
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="new")
    offline = Branch.after(alice.live, "alice").claim("C-offline", alice.api.show("T001")["id"])
    incoming_events.absorb(alice.store, [offline])  # as anvil's would be, which knows of no pause
    bob.api.claim("T001")
    assert "was never confirmed" in str(refusal(alice.share, remote="new"))
    alice.api.release("T001", force=True), alice.share(remote="new")
    assert bob.sync("T001")["task"]["held"]


def test_a_teammate_who_follows_brings_no_offline_claim_and_undoes_no_setting(hub, alice, bob, new):
    bob.api.claim("T001", offline=True)
    hub.path.rename(hub.path.with_name("gone"))
    alice.share(remote="new"), alice.api.config().set("share_output", "true")
    assert "was never confirmed" in str(refusal(bob.share, remote="new"))
    bob.api.release("T001"), bob.share(remote="new")
    assert b"share_output: true" in new.file("config.yaml")


def test_a_mirror_with_the_homes_own_path_is_paused_until_the_old_home_is_closed(hub, alice, bob):
    twin = Hub(hub.path.parents[1] / "elsewhere" / hub.path.parent.name / hub.path.name)
    mirror(hub, onto=twin)
    alice(f"git remote add twin {twin.url}"), bob(f"git remote add twin {twin.url}")
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="twin")
    assert winners(alice, bob) == ["bob"]
    alice.share(remote="twin")
    assert bob.sync("T001")["task"]["held"] and alice.api.claim("T002")["confirmed"] and alice.live == twin.log


def test_a_move_that_is_run_again_ends_no_pause_but_its_own(alice, bob, new):
    with killed_before(moving_home, "_end_pause"):
        alice.share(remote="new")
    bob.sync(resume=True), alice.sync()
    new.git("branch", "-D", BRANCH)
    alice.sync(republish=True)
    alice.share(remote="new")
    assert winners(alice, bob) == []


@pytest.mark.parametrize(
    ("where", "step"),
    [({"remote": "new"}, (moving_home, "_try_to_close")), ({"hidden": True}, (BranchPeer, "end_restoring"))],
    ids=["to a remote", "to the hidden ref"],
)
def test_a_person_cannot_resume_claims_in_the_middle_of_their_move(alice, bob, new, where, step):
    bob.api.claim("T003")  # so his next claim is pushed without a fetch
    with killed_before(*step):
        alice.share(**where)
    way_out = re.search("is not finished.*`(.*)`", str(refusal(alice.sync, resume=True)))[1]
    assert winners(alice, bob) == ["bob"]
    alice(way_out)
    assert bob.sync("T001")["task"]["held"] and alice.api.claim("T002")["confirmed"]


@pytest.mark.parametrize("resumed_by", ["alice", "bob"])
def test_once_claims_have_resumed_the_old_branch_may_be_deleted(hub, alice, bob, resumed_by):
    hub.hook("update", f'[ "$1" != refs/heads/{BRANCH} ]')
    alice.share(hidden=True)
    assert {"alice": alice, "bob": bob}[resumed_by].sync(resume=True)["notices"] == []
    hub.git("branch", "-D", BRANCH)
    if resumed_by == "alice":  # who has ended her move, so a later pause has nothing to do with it
        hub.git("update-ref", "-d", HIDDEN_REF), alice.sync(republish=True)
    assert "old home" not in str(alice.share(hidden=True)["notices"])


def test_an_old_branch_that_is_deleted_during_a_move_leaves_claims_paused(hub, alice, bob, new):
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="new")
    bob.api.claim("T001")
    hub.git("branch", "-D", BRANCH)
    assert any("sync --resume" in notice for notice in alice.share(remote="new")["notices"])
    assert winners(alice) == []
    bob.share(remote="new"), alice.sync(resume=True)
    assert bob.sync("T001")["task"]["held"] and alice.api.claim("T002")["confirmed"]


def test_a_move_that_was_begun_twice_still_loses_to_one_that_finished(hub, alice, bob, new):
    another_hub(hub, "other", bob)
    for step in ((BranchPeer, "end_restoring"), (moving_home, "_try_to_close")):
        with killed_before(*step):
            alice.share(remote="new")
    bob.share(remote="other")
    assert "someone else has moved the state" in str(refusal(alice.share, remote="new"))
    assert winners(alice, bob) == ["bob"]


def test_a_teammate_who_follows_a_move_that_lost_does_not_make_it_win(hub, alice, bob, new):
    carol = hub.member("carol")
    carol(f"git remote add new {new.url}"), another_hub(hub, "other", bob)
    for machine in (alice, carol):
        with killed_before(moving_home, "_try_to_close"):
            machine.share(remote="new")
    bob.share(remote="other")
    alice.share(remote="new")
    assert winners(alice, bob) == ["bob"]


def test_a_move_to_the_hidden_ref_loses_to_one_that_left_its_note_first(alice, bob, new):
    with once_before(moving_home, "_publish_at", lambda: bob("anvil-merge share --remote new")):
        assert "someone else has moved the state" in str(refusal(alice.share, hidden=True))
    assert winners(alice, bob) == ["bob"]


def test_a_move_that_could_leave_no_note_and_then_lost_cannot_be_resumed(hub, alice, bob, new):
    another_hub(hub, "other", bob)
    obstacle = hub.hook("pre-receive", "exit 1")
    alice.share(remote="new")
    obstacle.unlink(), bob.share(remote="other")
    assert "someone else has moved the state" in str(refusal(alice.share, remote="new"))
    assert "is not finished" in str(refusal(alice.sync, resume=True))


def test_the_loser_of_two_moves_is_done_once_the_winner_moves_to_its_copy(hub, alice, bob, new):
    another_hub(hub, "other", alice, bob)
    with killed_before(moving_home, "_try_to_close"):
        alice.share(remote="new")
    bob.share(remote="other"), bob.share(remote="new")
    alice.share(remote="new"), alice.sync(resume=True)
    assert winners(alice, bob) == ["alice"]


def test_a_move_is_not_overtaken_by_the_one_that_follows_it(hub, alice, bob, new):
    another_hub(hub, "other", alice, bob)
    with killed_before(moving_home, "_end_pause"):
        alice.share(remote="new")
    bob.sync(resume=True), bob.share(remote="other")
    alice.share(remote="other")
    assert winners(alice, bob) == ["alice"]


def test_of_two_moves_at_once_one_wins_and_the_other_can_follow(hub, alice, bob, new):
    other = another_hub(hub, "other", alice, bob)
    with once_before(moving_home, "_try_to_close", lambda: bob("anvil-merge share --remote other")):
        assert "someone else has moved the state" in str(refusal(alice.share, remote="new"))
    assert "is not finished" in alice("anvil-merge sync --resume", code=1).stderr
    for elsewhere in ({"remote": "origin"}, {"hidden": True}):
        assert "someone else has moved the state" in str(refusal(alice.share, **elsewhere))
    bob.share(remote="other")  # the winner is not told to follow the loser
    assert winners(alice, bob) == ["bob"]
    alice("anvil-merge share --remote other --no-hidden")
    assert alice.api.claim("T002")["confirmed"] and alice.live == other.log


@pytest.mark.parametrize("obstacle", ["a hook", "a stale lock"])
def test_an_old_home_that_takes_no_signpost_leaves_claims_paused(hub, alice, bob, new, obstacle):
    path = hub.hook("pre-receive", "exit 1") if obstacle == "a hook" else hub.path / f"refs/heads/{BRANCH}.lock"
    path.touch()
    assert any("sync --resume" in notice for notice in alice.share(remote="new")["notices"])
    path.unlink()
    assert winners(alice, bob) == ["bob"]


def test_an_offline_claim_does_not_move_as_it_could_beat_one_at_the_old_home(alice, new):
    alice.api.claim("T001", offline=True)
    assert "was never confirmed" in str(refusal(alice.share, remote="new")) and not new.tip
    alice.sync(), alice.share(remote="new")
    assert alice.sync("T001")["task"]["held"]


def test_an_offline_claim_can_be_released_where_no_push_is_taken_and_a_confirmed_one_cannot(hub, alice):
    alice.api.claim("T001"), alice.api.claim("T002", offline=True)
    hub.hook("update", f'[ "$1" != refs/heads/{BRANCH} ]')
    assert "was never confirmed" in str(refusal(alice.share, hidden=True))
    assert refusal(alice.api.release, "T001").code == Code.REJECTED
    assert not alice.api.release("T002")["confirmed"]
    alice.share(hidden=True), alice.sync(resume=True)
    assert alice.claims == [("alice", "active"), ("alice", "released")] and alice.api.claim("T003")["confirmed"]


def test_one_dropped_fetch_does_not_make_a_move_miss_a_purge(hub, alice, bob, new):
    alice.note(f"it is {SECRET}"), alice.sync(), bob.sync()
    bob.api.purge([SECRET])
    bob.api.claim("T001")
    Line(hub, alice).fail(fetch1="drop")
    alice.share(remote="new")
    assert SECRET.encode() not in new.log and bob.sync("T001")["task"]["held"]


def test_a_purge_during_a_move_keeps_claims_paused_until_it_is_repeated(alice, bob, new):
    alice.note(f"it is {SECRET}"), alice.sync(), bob.sync()
    with once_before(moving_home, "_try_to_close", lambda: (bob.api.purge([SECRET]), bob.api.claim("T001"))):
        assert "still has the secret" in str(refusal(alice.share, remote="new"))
    assert winners(alice) == []
    bob.api.purge(), bob.sync(resume=True)
    assert SECRET.encode() not in new.log and bob.sync("T001")["task"]["held"]


def test_a_rule_that_reaches_the_old_home_during_a_move_comes_along(alice, bob, new):
    with once_before(
        moving_home, "_try_to_close", lambda: bob.api.config().set("secrets.rules.acme", "acme_[0-9]{12}")
    ):
        alice.share(remote="new")
    assert b"acme_[0-9]" in new.file("config.yaml")


def test_a_move_from_a_home_that_is_gone_to_its_stale_mirror_pauses_claims(hub, alice, bob, new):
    mirror(hub, onto=new)
    bob.api.claim("T001")
    hub.path.rename(hub.path.with_name("gone"))
    alice.share(remote="new")
    assert refusal(alice.api.claim, "T001").code == Code.REWOUND


def test_a_clone_of_a_mirror_that_declares_it_the_home_pauses_claims(hub, bob, new):
    mirror(hub, onto=new)
    bob.api.claim("T001")
    (carol := new.clone("carol")).share(remote="origin")
    assert refusal(carol.api.claim, "T001").code == Code.REWOUND
    carol.sync(resume=True)
    assert carol.api.claim("T002")["confirmed"]


def test_a_move_to_a_stale_mirror_keeps_a_pause(hub, alice, bob, new):
    mirror(hub, onto=new)
    bob.api.claim("T001")
    hub.git("branch", "-D", BRANCH)
    alice.sync(republish=True), alice.share(remote="new")
    assert refusal(alice.api.claim, "T001").code == Code.REWOUND


def test_a_clone_that_has_not_joined_starts_no_second_home(hub, alice):
    new = another_hub(hub, "new", carol := hub.clone("carol"))
    assert "state is on origin" in str(refusal(carol.share, remote="new"))
    assert not new.tip and not carol.path.joinpath(".git/anvil-merge").exists()


def test_a_new_project_can_be_shared_elsewhere_while_origin_is_away(hub):
    state = another_hub(hub, "state", alice := hub.founder())
    alice.go_offline(), alice.share(remote="state")
    assert winners(alice) == ["alice"] and state.log == alice.live


def test_a_dropped_connection_does_not_start_private_state_again_at_origin(hub):
    alice = hub.founder()
    another_hub(hub, "private", alice)
    alice.share(remote="private")
    alice.commit()("git push -q")
    bob = hub.clone("bob")
    Line(hub, bob).fail(fetch1="drop")
    assert refusal(bob.share).code == Code.UNREACHABLE and not hub.tip
