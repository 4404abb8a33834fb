"""After an accident, each clone is told a way out, and that way works."""

import re
from pathlib import Path

SECRET = "door" + "48151623"


def test_a_restore_from_a_clone_that_is_behind_calls_on_the_others(hub, alice, bob):
    bob.api.claim("T001")
    bob.api.submit("T001", ["pytest"])
    hub.git("branch", "-D", "anvil-state")
    said = alice("anvil-merge sync --republish").output
    assert re.search(r"last synced at \d{4}-.* before anyone claims", said)
    said = bob("anvil-merge sync", code=1).output
    lacking = re.search(r"lacks (\d+) of", said)[1]
    assert "--republish`, which loses nothing" in said and f"--accept`, which drops {lacking} events" in said
    bob.sync(republish=True)
    assert not alice.sync(republish=True)["notices"]
    assert alice.live == bob.live == hub.log and b"pytest" in hub.log


def test_each_side_gets_out_of_a_second_project(hub):
    founder = hub.clone("founder")
    founder("git commit -q --allow-empty -m code && git push -q origin HEAD")
    founder("anvil-merge share && anvil-merge task add ours && anvil-merge sync")
    hub.git("branch", "-D", "anvil-state")
    newcomer = hub.clone("newcomer")
    newcomer("anvil-merge install && anvil-merge share && anvil-merge task add stray && anvil-merge sync")

    fix = re.search(r"with `(\S+ git push .*)`", founder("anvil-merge sync", code=1).output)[1]
    assert fix in founder("anvil-merge doctor", code=1).output
    founder(fix)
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
