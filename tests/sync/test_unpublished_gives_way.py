"""A write that was made out of reach of the remote gives way to a published rival, whichever is earlier."""

import pytest


def status_of(machine, task="T001"):
    return machine.api.show(task)["status"]


def settle(hub, *machines):
    for machine in machines * 2:
        machine.go_online(hub)
        machine.sync()
    for machine in machines:
        assert machine.live == hub.log
        machine("anvil-merge verify")


@pytest.fixture
def offline_bob(alice, bob):
    """bob has seen alice's claim on T001, and nothing since."""
    alice.api.claim("T001")
    bob.sync()
    bob.go_offline()
    return bob


@pytest.mark.parametrize("notes_first", [0, 3], ids=["earlier", "later"])
@pytest.mark.parametrize(("published", "outcome"), [(True, "done"), (False, "drafted")])
def test_a_review(hub, alice, bob, published, outcome, notes_first):
    alice.api.claim("T001"), alice.api.submit("T001"), bob.sync(), bob.go_offline()
    for _ in range(notes_first):
        bob.note("reading")
    mine = bob.api.review("T001", approve=not published)
    assert mine["confirmed"] is False
    alice.note("one event on"), alice.api.review("T001", approve=published)
    settle(hub, bob, alice)
    assert status_of(alice) == status_of(bob) == outcome
    assert [conflict["event_id"] for conflict in alice.api.conflicts()] == [mine["event_id"]]


def test_a_lead_can_keep_the_review_that_gave_way(hub, alice, bob):
    alice.api.claim("T001"), alice.api.submit("T001"), bob.sync(), bob.go_offline()
    mine = bob.api.review("T001", approve=True)
    alice.note("one event on"), alice.api.review("T001", approve=False)
    settle(hub, bob, alice)
    assert bob.api.keep(mine["event_id"])["confirmed"]
    settle(hub, alice, bob)
    assert status_of(alice) == "done"


@pytest.mark.parametrize(("write", "outcome"), [("renew", "claimed"), ("submit", "needs_review")])
def test_a_forced_release(hub, alice, offline_bob, write, outcome):
    offline_bob.api.release("T001", force=True)
    alice.note("one event on"), getattr(alice.api, write)("T001")
    settle(hub, offline_bob, alice)
    assert status_of(alice) == outcome


@pytest.mark.parametrize("done", [True, False])
@pytest.mark.parametrize("rival", [lambda api: api.claim("T001", offline=True), lambda api: api.delete_task("T001")])
def test_a_claim_or_deletion_to_a_closing(hub, alice, bob, rival, done):
    bob.go_offline()
    rival(bob.api)
    alice.api.close_task("T001", "not needed", done)
    settle(hub, bob, alice)
    assert status_of(alice) == ("done" if done else "closed")
    assert alice.api.status(ended_claims=False)["claims"] == []


def test_a_release_with_no_rival_stands(hub, alice, offline_bob):
    offline_bob.api.release("T001", force=True)
    alice.note("one event on")
    settle(hub, offline_bob, alice)
    assert status_of(alice) == "ready"


def test_the_acceptance_of_other_work(hub, alice, bob):
    bob.go_offline()
    bob.api.claim("T001", offline=True), bob.api.submit("T001"), bob.api.review("T001", approve=True)
    alice.note("one event on"), alice.api.claim("T001")
    published = alice.api.submit("T001"), alice.api.review("T001", approve=True)
    settle(hub, bob, alice)
    assert status_of(alice) == "done"
    assert {found["event_id"] for found in alice.api.conflicts()}.isdisjoint(one["event_id"] for one in published)


@pytest.mark.parametrize(("has_seen_it", "outcome"), [(False, "done"), (True, "claimed")])
def test_a_choice_undoes_only_an_acceptance_that_its_writer_saw(hub, alice, bob, has_seen_it, outcome):
    lost = bob.api.claim("T001", offline=True)
    alice.api.claim("T001"), alice.api.submit("T001"), bob.sync()
    alice.api.review("T001", approve=True)
    if has_seen_it:
        bob.sync()
    bob.go_offline()
    assert bob.api.keep(lost["id"])["confirmed"] is False
    alice.api.claim("T002")
    settle(hub, bob, alice)
    assert status_of(alice) == outcome


def test_a_review_is_checked_against_the_latest_state(hub, alice, bob):
    alice.api.claim("T001"), alice.api.submit("T001"), bob.sync()
    alice.api.review("T001", approve=True)
    assert "T001 is done" in bob("anvil-merge review T001 --reject", code=1).stderr
    assert bob.live == hub.log


def test_a_loser_is_told_to_stop_and_keep_is_left_to_a_lead(alice, bob):
    bob.api.claim("T001", offline=True), alice.api.claim("T001")
    told = bob("anvil-merge sync T001", code=1).stderr
    assert "bob should stop work on it" in told
    assert "A lead may overrule this with `anvil-merge keep" in told and "would set aside alice's claim" in told
