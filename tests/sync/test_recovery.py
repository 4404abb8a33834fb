"""After an accident, each clone is told a way out, and that way works."""

import re
from pathlib import Path

import pytest

from anvil_merge.results import SyncFailed

from support import bridged
from support.hub import Hub

SECRET = "door" + "48151623"


def code_of(machine, command):
    return machine.json(command, code=1)["error"]["code"]


def test_a_restore_from_a_clone_that_is_behind_pauses_claims_until_a_person_resumes(hub, alice, bob):
    alice.api.claim("T003")
    bob.api.claim("T001")
    hub.git("branch", "-D", "anvil-state")
    assert "sync --resume" in alice("anvil-merge sync --republish").output
    for command in ("claim T001", "claim --next --offline", "sync T003 --actor alice"):
        assert code_of(alice, command) == "rewound"
    assert code_of(hub.member("newcomer"), "claim T001") == "rewound"
    assert alice.api.submit("T003", next=True)["next"] is None
    assert "sync --resume" in alice("anvil-merge doctor", code=1).output
    assert alice.api.status()["needs_you"][0]["command"] == "anvil-merge sync --resume"

    said = bob("anvil-merge sync", code=1).output
    assert "--republish`, which loses nothing" in said and "--accept`, which drops 1 event" in said
    bob.sync(republish=True)
    assert code_of(bob, "claim T002") == "rewound"
    bob("anvil-merge sync --resume")
    assert code_of(alice, "claim T001") == "taken" and alice.api.claim("T002")["confirmed"]
    assert not alice.sync(republish=True)["notices"] and bob.sync("T001")["task"]["held"]
    assert alice.live == bob.live == hub.log


def test_a_restore_lets_no_offline_claim_beat_a_confirmed_one(hub, alice, bob):
    alice.api.claim("T001", offline=True)
    bob.api.claim("T001")
    hub.git("branch", "-D", "anvil-state")
    assert "add `--resume` here" in alice("anvil-merge sync --republish", code=1).output
    bob.sync(republish=True), alice.sync(republish=True, resume=True)
    assert [machine.sync("T001")["task"]["held"] for machine in (alice, bob)] == [False, True]


def test_a_move_from_a_home_that_is_gone_carries_no_offline_claim(hub, alice):
    alice.api.claim("T001", offline=True)
    new = Hub(hub.path.with_name("new.git"))
    hub.path.rename(hub.path.with_name("gone"))
    assert "Release it" in alice(f"git remote add new {new.url} && anvil-merge share --remote new", code=1).output
    alice("anvil-merge release T001 && anvil-merge share --remote new")


def test_a_restore_whose_answer_is_lost_pauses_claims_only_once(hub, alice, bob):
    hub.git("branch", "-D", "anvil-state")
    hub.hook("reference-transaction", '[ "$1" = committed ] || exit 0; rm "$0"; kill -9 $PPID')
    alice.sync(republish=True), bob.sync(resume=True), alice.sync()
    assert bob.api.claim("T001")["confirmed"]


def test_a_restore_that_another_command_completes_pauses_claims_too(hub, alice, bob):
    bob.api.claim("T001")
    hub.git("branch", "-D", "anvil-state")
    hook = hub.hook("pre-receive", "exit 1")
    alice("anvil-merge sync --republish", code=1)
    hook.unlink()
    assert code_of(alice, "claim T001") == "rewound"
    alice.sync()
    assert code_of(hub.member("newcomer"), "claim T001") == "rewound"


def test_a_move_from_a_home_that_is_gone_pauses_claims(hub, alice, bob):
    bob.api.claim("T001")
    new = Hub(hub.path.with_name("new.git"))
    hub.path.rename(hub.path.with_name("gone"))
    for machine in (alice, bob):
        machine(f"git remote add new {new.url}")
        machine.share(remote="new")
        assert code_of(machine, "claim T001") == "rewound"
    alice.sync(resume=True)
    assert code_of(alice, "claim T001") == "taken"


def test_anvils_claim_during_the_pause_does_not_beat_one_that_was_confirmed(tmp_path):
    hub, ann, ben = bridged.fresh_pair(tmp_path)
    ben.claim("T001"), ben.sync()
    hub.git("branch", "-D", "anvil-state")
    ann("anvil-merge sync --republish")
    ann.claim("T001")
    with pytest.raises(SyncFailed, match="paused"):
        ann.sync("T001")
    ben("anvil-merge sync --republish --resume")
    assert [laptop.sync("T001")["task"]["held"] for laptop in (ann, ben)] == [False, True]


def test_each_side_gets_out_of_a_second_project(hub):
    founder = hub.clone("founder")
    founder("git commit -q --allow-empty -m code && git push -q origin HEAD")
    founder("anvil-merge share && anvil-merge task add ours && anvil-merge sync")
    hub.git("branch", "-D", "anvil-state")
    newcomer = hub.clone("newcomer")
    newcomer("anvil-merge install && anvil-merge share && anvil-merge task add stray && anvil-merge sync")

    fix = re.search(r"with `(\S+ git push .*)`", founder("anvil-merge sync", code=1).output)[1]
    assert fix in founder("anvil-merge doctor", code=1).output
    founder(f"{fix} && anvil-merge sync --resume")
    said = newcomer("anvil-merge doctor", code=1).output
    assert "run `anvil-merge share --off`, move .anvil out of the way, and run `anvil-merge share`" in said
    newcomer("anvil-merge share --off && mv .anvil ../stray && anvil-merge share && anvil-merge doctor")
    newcomer("anvil-merge claim --next")
    founder.sync()
    assert founder.live == newcomer.live == hub.log and b"ours" in hub.log and b"stray" not in hub.log


def test_a_purge_deletes_boards_and_a_clone_is_reminded_until_it_follows(hub, alice, bob):
    alice.api.add_task(f"open {SECRET}")
    alice.sync()
    bob.sync()
    boards = [Path(machine.store.folder.data, "board.html") for machine in (alice, bob)]
    for machine in (alice, bob):
        machine("anvil-merge board")
    assert all(SECRET in board.read_text() for board in boards)
    alice.write("notes.txt", SECRET)
    said = alice("anvil-merge purge --text-file -", stdin=SECRET).output
    assert "notes.txt" in said and "delete the file" in said and "exported" in said
    assert "filter-repo" not in said and "board.html" not in said

    bob("git pull -q")
    for command in ("status", "next", "status"):
        assert "out of date. Run `anvil-merge sync`" in bob(f"anvil-merge {command}").stderr
    bob.sync()
    assert "out of date" not in bob("anvil-merge status").output
    assert not any(board.exists() for board in boards)


def test_doctor_says_that_it_could_not_reach_the_remote(hub, alice):
    assert "could not reach" not in alice("anvil-merge doctor").stdout
    hub.path.rename(hub.path.with_name("gone"))
    assert "note  could not reach the remote" in alice("anvil-merge doctor").stdout
