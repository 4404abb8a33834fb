"""What goes wrong around a sync: the network, the process, and the branch itself."""

import itertools
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from anvil_merge.api import SyncFailed
from anvil_merge.errors import Refusal
from anvil_merge.storage import state_branch
from anvil_merge.sync.remote import Remote

from support import shell
from support.events import Branch, ids_in
from support.hub import BRANCH, Hub, killed_at, listening

SEGMENT = "events-000001.jsonl"


def notes_in(log):
    return sorted(note for line in log.splitlines() if (note := json.loads(line)["payload_json"].get("notes")))


def goes_out_later(hub, machine):
    machine.go_online(hub)
    assert machine.sync()["sent"] == 1
    assert machine.live == hub.log


def test_a_hung_remote_times_out(hub, alice, monkeypatch):
    monkeypatch.setenv("ANVIL_MERGE_TIMEOUT", "0.5")
    hung_up = threading.Event()

    def say_nothing(connection):
        while connection.recv(4096):
            pass
        hung_up.set()

    with listening(say_nothing) as port:
        alice(f"git config remote.origin.url git://127.0.0.1:{port}/hub.git")
        with pytest.raises(Refusal, match=r"did not answer in 0\.5 seconds"):
            alice.api.claim("T001")
        assert hung_up.wait(10)
    assert alice.claims == []
    alice.api.claim("T001", offline=True)
    monkeypatch.delenv("ANVIL_MERGE_TIMEOUT")
    goes_out_later(hub, alice)


def demand_password(connection):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")


def test_at_a_terminal_git_may_ask_for_a_password(alice):
    screen, terminal = os.openpty()
    start = "import os; os.login_tty(0); os.execvp('anvil-merge', ['anvil-merge', 'sync'])"
    with listening(demand_password) as port:
        alice(f"git config remote.origin.url http://127.0.0.1:{port}/hub.git")
        env = os.environ | {"no_proxy": "127.0.0.1"}
        with subprocess.Popen([sys.executable, "-c", start], cwd=alice.root, stdin=terminal, env=env):
            os.close(terminal)
            shown = os.read(screen, 1000)
            os.close(screen)  # which hangs up
    assert shown.startswith(b"Username for")


def test_a_password_prompt_with_no_terminal_fails_at_once(hub, alice):
    alice.note("kept")
    with listening(demand_password) as port:
        alice(f"git config remote.origin.url http://127.0.0.1:{port}/hub.git")
        done = alice("anvil-merge sync --json", code=1, no_proxy="127.0.0.1")
    assert "could not read Username" in json.loads(done.stdout)["problem"] and "Your work is kept" in done.stderr
    goes_out_later(hub, alice)


def test_a_refused_push_gives_the_remotes_reason(hub, alice, bob):
    bob.api.claim("T002")
    hook = hub.hook("pre-receive", "echo frozen until Monday; exit 1")
    with pytest.raises(Refusal, match="frozen until Monday"):
        alice.api.claim("T001")
    alice.api.claim("T001", offline=True)
    with pytest.raises(SyncFailed, match="frozen until Monday"):
        alice.sync()
    assert alice.claims == [("alice", "active"), ("bob", "active")]
    hook.unlink()
    goes_out_later(hub, alice)


def test_a_push_that_arrived_without_an_answer_confirms_the_claim_once(hub, alice):
    hub.hook("reference-transaction", '[ "$1" != committed ] || kill -9 $PPID')
    assert alice.api.claim_next()["confirmed"] is True
    assert alice.claims == [("alice", "active")]
    alice.note("too")
    result = alice.sync()
    assert (result["sent"], result["received"], result["retries"]) == (1, 0, 0)
    assert alice.live == hub.log


def before_first_push(monkeypatch, interruption):
    push = Remote.push

    def interrupted(*args):
        monkeypatch.setattr(Remote, "push", push)
        interruption()
        return push(*args)

    monkeypatch.setattr(Remote, "push", interrupted)


def test_the_loser_of_a_race_writes_nothing_and_moves_on(hub, alice, bob, monkeypatch):
    before_first_push(monkeypatch, lambda: bob.api.claim("T001"))
    with pytest.raises(Refusal, match="claimed by bob"):
        alice.api.claim("T001")
    before_first_push(monkeypatch, lambda: bob.api.claim("T002"))
    assert alice.api.claim_next()["confirmed"]
    assert alice.sync("T003")["task"]["held"]
    assert hub.log.count(b'"claim.created"') == 3


def test_a_writer_is_not_kept_waiting_by_the_network(hub, alice, monkeypatch):
    before_first_push(monkeypatch, lambda: alice.note("meanwhile"))
    assert alice.api.claim("T001")["confirmed"]
    assert alice.api.status()["shared"]["unpublished"] == 1
    assert alice.claims == [("alice", "active")]
    goes_out_later(hub, alice)


def test_a_branch_deleted_just_before_the_push_stays_deleted(hub, alice, monkeypatch):
    before_first_push(monkeypatch, lambda: hub.git("branch", "-D", BRANCH))
    alice.note("late")
    with pytest.raises(SyncFailed, match="was deleted"):
        alice.sync()
    assert not hub.tip


def test_syncs_and_writers_at_once_lose_and_double_nothing(hub, alice, bob):
    def work(job):
        number, machine = job
        for step in range(3):
            machine.note(f"{number}.{step}")
            machine.sync()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, enumerate([alice, alice, alice, bob])))
    alice.sync()
    assert notes_in(hub.log) == [f"{number}.{step}" for number in range(4) for step in range(3)]
    assert alice.live == hub.log


def test_a_kill_at_any_step_of_a_sync_loses_and_doubles_nothing(hub, alice, bob, request):
    written = []
    for step in itertools.count(1, 1 if request.config.getoption("--full") else 3):
        alice.note(f"a{step}")
        bob.note(f"b{step}")
        written += [f"a{step}", f"b{step}"]
        bob.sync()
        was_killed = killed_at(step, alice.sync)
        assert f"a{step}" in notes_in(alice.live)
        alice.sync()
        assert alice.live == hub.log and notes_in(hub.log) == sorted(written)
        if not was_killed:
            break
    assert step > 15


def test_a_kill_at_any_step_of_joining_leaves_a_clone_that_can_join(hub, alice):
    bob = hub.clone("bob")
    for step in itertools.count(1):
        killed_at(step, bob.sync)
        assert bob.titles == ["one", "three", "two"]
        if bob.api.is_shared:
            break
    bob.note("joined")
    goes_out_later(hub, bob)


def test_a_lock_left_by_a_killed_git_is_cleared(hub, alice, bob):
    bob.api.claim("T001")
    alice.write(".git/refs/anvil/state.lock", "")
    assert alice.sync()["received"] == 1


@pytest.mark.parametrize("how", ["rewound", "deleted", "edited"])
def test_a_branch_that_lost_events_stops_the_sync(hub, alice, how):
    first, text = hub.tip, hub.log
    alice.api.claim("T001")
    if how == "edited":
        hub.edit({SEGMENT: text})
    elif how == "rewound":
        hub.move(first)
    else:
        hub.git("branch", "-D", BRANCH)
    tip, log = hub.tip, alice.live
    alice("git fetch -q --prune")
    assert alice.claims == [("alice", "active")]
    with pytest.raises(SyncFailed, match=r"was (rewound|deleted).*sync --republish"):
        alice.sync()
    assert (hub.tip, alice.live) == (tip, log)
    alice.sync(republish=True)
    assert hub.log == log


def test_a_live_log_that_lost_events_gets_them_back(hub, alice):
    alice.api.claim("T001")
    os.truncate(alice.folder.log, alice.live.rindex(b"\n", 0, -1) + 1)
    assert "published" in alice("anvil-merge verify", code=1).output
    alice.sync()
    assert alice.live == hub.log and alice.claims == [("alice", "active")]


def test_a_bad_branch_is_refused_and_the_live_log_untouched(hub, alice, monkeypatch):
    monkeypatch.setattr(state_branch, "MAX_FILE_BYTES", 50_000)
    good, text = hub.tip, hub.log
    other = Branch.with_tasks("T1")
    last = text.splitlines(keepends=True)[-1]
    later_twin = json.dumps(json.loads(last) | {"lamport": 1 << 60}).encode() + b"\n"
    cases = [
        ("holds the project 'p'", {SEGMENT: other.data}, "100644"),
        ("line 5 of events-000001.jsonl is not valid JSON", {SEGMENT: text + b"oops\n" + last}, "100644"),
        ("cut short", {SEGMENT: text + last[:50]}, "100644"),
        ("was rewritten", {SEGMENT: text.replace(b'"three"', b'"3"')}, "100644"),
        ("second, different event", {"events-000002.jsonl": later_twin}, "100644"),
        ("not a plain file", {"config.yaml": b"../../elsewhere"}, "120000"),
        ("has a config.yaml that cannot be read", {"config.yaml": b"secrets: {rules: {any: '('}}"}, "100644"),
        ("not the segment before it", {"events-000003.jsonl": b""}, "100644"),
        ("has no state.json", {"state.json": None}, "100644"),
        ("cannot be read", {"state.json": b"[]"}, "100644"),
        ("the path '../out'", {"state.json": b'{"format": 1, "path": "../out"}'}, "100644"),
        ("one project", {"state.json": b'{"format": 1, "path": "other"}'}, "100644"),
        ("Upgrade", {"state.json": b'{"format": 2}', "new-kind-of-file": b""}, "100644"),
        ("a file of more than", {SEGMENT: text + b"\n" * 50_000}, "100644"),
    ]
    alice.note("unpublished")
    before = shell.tree(alice.folder.path, skip=["memo.json"])
    for message, changes, mode in cases:
        hub.edit(changes, mode)
        with pytest.raises(SyncFailed, match=message):
            alice.sync()
        assert shell.tree(alice.folder.path, skip=["memo.json"]) == before, message
        hub.move(good)
    hub.edit({SEGMENT: text + b"oops\n" + last})
    assert "is damaged" in alice("git fetch -q && anvil-merge status").stderr
    hub.edit({SEGMENT: text})
    goes_out_later(hub, alice)


def test_another_project_can_neither_share_nor_join(hub, alice):
    stranger, tip = hub.founder("stranger", title="other"), hub.tip
    for attempt in (stranger.share, stranger.sync):
        with pytest.raises(Refusal, match="holds the project 'demo', and this clone has 'other'"):
            attempt()
    assert not stranger.api.is_shared and hub.tip == tip


def test_a_segment_as_an_editor_saves_it_gives_the_same_log(hub, alice):
    clean = hub.log
    hub.edit({SEGMENT: b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n").rstrip()})
    assert hub.member("bob").live == clean
    alice.sync()
    assert alice.live == hub.log == clean


def supports(option):
    return shell.run(f"git init -q {option} probe", code=None).returncode == 0


@pytest.mark.parametrize(
    ("init", "clone"),
    [
        ("", "--depth 1"),
        ("", "--depth 1 --no-single-branch"),
        ("", "--single-branch"),
        ("", "--filter=blob:none"),
        ("", "--filter=tree:0"),
        ("--object-format=sha256", ""),
        ("--ref-format=reftable", "--ref-format=reftable"),
    ],
)
def test_unusual_clones(tmp_path, init, clone):
    if not supports(init):
        pytest.skip(f"this git has no {init}")
    hub = Hub(tmp_path / "hub.git", init)
    hub.git("config", "uploadpack.allowFilter", "true")
    alice = hub.founder()
    alice.share()
    alice.api.claim("T001")
    bob = hub.clone("bob", clone)
    assert bob.sync()["sent"] == 0
    assert bob.api.claim_next()["confirmed"]
    alice.api.add_task("four")
    alice.sync()
    if "--single-branch" not in clone and clone != "--depth 1":
        bob(f"git fetch -q {'--depth 1' if 'depth' in clone else ''}")
        assert "four" in bob.titles
    bob.note("back")
    bob.sync()
    assert bob.live == hub.log and len(ids_in(hub.log)) == 8
