"""Two machines that both run `agent-1`."""

import getpass
import socket

import pytest

from anvil_merge.api import Refusal

from support.anvil import Anvil
from support.laptops import two_laptops


@pytest.fixture
def laptops(tmp_path, monkeypatch):
    return two_laptops(tmp_path, monkeypatch)


def collide_on_branches(lena, omar, lenas="T001", omars="T001"):
    """Return what Omar is told, once both have claimed and have each other's events."""
    lena.api.claim(lenas), omar.api.claim(omars)
    lena.commit(), omar.commit()
    lena("git push -q")
    told = omar.install()("git pull -q").output
    omar("git push -q"), lena("git pull -q")
    return told


def collide_on_shared_state(lena, omar, lenas="T001", omars="T001"):
    """Omar's agent is refused, as a claim asks the remote first."""
    lena.api.share(), omar.api.sync()
    lena.api.claim(lenas)
    told = omar(f"anvil-merge claim {omars}", code=1).output
    omar.api.sync(), lena.api.sync()
    return told


COLLISIONS = [collide_on_branches, collide_on_shared_state]


def active(laptop):
    return [(claim["device"], claim["device_label"]) for claim in laptop.api.status(ended_claims=False)["claims"]]


@pytest.mark.parametrize("collide", COLLISIONS)
def test_the_loser_is_told_apart_and_cannot_act_on_the_winners_claim(laptops, collide):
    lena, omar = laptops
    assert "agent-1 (Lena)" in collide(lena, omar)
    assert active(lena) == active(omar) == [(lena.device, "Lena")]
    claim = omar.api.show("T001")["claim_id"]
    attempts = [
        lambda api: api.renew("T001"),
        lambda api: api.release("T001"),
        lambda api: api.submit("T001"),
        lambda api: api.claim("T001"),
        lambda api: api.append("claim.released", claim, {"claim_id": claim, "released_by": "agent-1"}),
        lambda api: api.append(
            "evidence.submitted",
            "T001",
            {"task_id": "T001", "claim_id": claim, "submitted_by": "agent-1", "evidence_id": "V-000001"},
        ),
    ]
    for attempt in attempts:
        with pytest.raises(Refusal, match=r"agent-1 \(Lena\)"):
            attempt(omar.api)
    with pytest.raises(Refusal, match="0 active claims"):
        omar.api.renew()
    lena.api.renew(), lena.api.submit("T001")
    assert lena.api.show("T001")["status"] == "needs_review"


@pytest.mark.parametrize("collide", COLLISIONS)
def test_claims_on_one_file_clash_between_devices_and_not_on_one(laptops, collide):
    lena, omar = laptops
    assert "agent-1 (Lena)" in collide(lena, omar, "T002", "T003")
    assert active(omar) == [(lena.device, "Lena")]
    lena.api.claim("T003")
    assert active(lena) == [(lena.device, "Lena")] * 2


@pytest.mark.parametrize("collide", COLLISIONS)
def test_force_takes_over_ones_own_claim_and_the_log_shows_it(laptops, collide):
    lena, omar = laptops
    collide(lena, omar)
    omar("anvil-merge claim T001 --force")
    if collide is collide_on_branches:
        omar.commit(), omar("git push -q"), lena("git pull -q")
    else:
        lena.api.sync()
    assert active(lena) == active(omar) == [(omar.device, "Omar")]
    assert "taken over from agent-1 (Lena)" in lena("anvil-merge log T001").stdout
    assert "agent-1 (Omar)" in lena("anvil-merge submit T001", code=1).stderr
    omar("anvil-merge submit T001 && anvil-merge verify --strict")


def test_a_label_shows_only_where_a_name_is_ambiguous_and_filters_take_either_form(laptops):
    lena, omar = laptops
    assert "Lena" not in lena("anvil-merge log").stdout
    assert {event["device_label"] for event in lena.api.log()} == {"Lena"}
    told = collide_on_branches(lena, omar)
    for text in (told, *(lena(f"anvil-merge {command}").stdout for command in ("log", "conflicts", "show T001"))):
        assert "agent-1 (Lena)" in text and "agent-1 (Omar)" in text
    assert "agent-1 (Lena)" in omar("anvil-merge status").stdout

    def devices(wanted):
        return [event["device"] for event in lena.api.log(actor=wanted, action="claim")]

    assert devices("agent-1") == [lena.device, omar.device]
    assert devices("agent-1 (Omar)") == devices(f"agent-1 ({omar.device})") == [omar.device]


def test_actors_lists_each_name_and_device_with_its_committers(laptops):
    lena, omar = laptops
    collide_on_branches(lena, omar)
    lena("anvil-merge task add four --actor planner")
    rows = [(a["shown_as"], a["device"], a["events"], a["committers"]) for a in lena.json("actors")["actors"]]
    assert sorted(rows) == [
        ("agent-1 (Lena)", lena.device, 5, ["Lena <lena@example.com>"]),
        ("agent-1 (Omar)", omar.device, 1, ["Omar <omar@example.com>"]),
        ("planner", lena.device, 1, []),
    ]
    [omars] = omar.api.log(actor="agent-1 (Omar)")
    line = f"actor\tagent-1\t{omar.device}\tOmar\t1\t{omars['timestamp'][:19]}\tOmar <omar@example.com>\n"
    assert line in lena("anvil-merge actors").stdout


def test_the_device_is_under_the_hash_and_says_nothing_of_the_machine(laptops, tmp_path):
    lena, omar = laptops
    assert {str(event["payload_json"]["device"]) for event in lena.events} == {
        str({"id": lena.device, "label": "Lena"})
    }
    text = lena.log.read_text()
    assert str(tmp_path) not in text
    assert not {socket.gethostname(), getpass.getuser()} & set(text.split('"'))
    lena.log.write_text(text.replace(lena.device, omar.device))
    assert "is not the hash of its line" in lena("anvil-merge verify", code=1).stdout


def test_anvils_log_gets_no_device_and_a_collision_of_one_name_says_what_to_set(tmp_path):
    ann = Anvil.create(tmp_path / "ann")
    ben = ann.clone("ben")
    for clone in (ann, ben):
        clone.claim(actor="agent-1")
        clone("anvil-merge renew T001 --actor agent-1")
        clone.commit()
    assert "ANVIL_ACTOR" in ben("git pull -q").output
    assert b'"device"' not in ben.log.read_bytes()
    assert ben.statuses["T001"] == "claimed"
