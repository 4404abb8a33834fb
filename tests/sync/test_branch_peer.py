"""What a clone takes from the state branch, what it sends there, and what it leaves alone on the way."""

import json
from pathlib import Path
from subprocess import CompletedProcess

import pytest
import yaml

from anvil_merge.errors import Busy, Code
from anvil_merge.git import push_command
from anvil_merge.git.repo import Repo
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.storage import branch_segments, project_home, state_branch
from anvil_merge.storage.home_route import Address
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BadBranch
from anvil_merge.sync import incoming_events, local_catch_up, loop, push_and_fetch_hooks, settings_merge
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.loop import Sync
from anvil_merge.sync.peer import PushOutcome
from anvil_merge.sync.remote import NoAnswer, Remote
from anvil_merge.sync.time_limit import TimeLimit

from support.events import Branch, ids_in, token, why_not
from support.hub import BRANCH
from support.probes import before, failing, holding, killed_before, locks_at, never_waiting, once_before, refusal

SEGMENT = "events-000001.jsonl"
PURGE = b"2027-01-01T00:00:00Z purge 00\n"
RULE = b"secrets:\n  rules:\n    door: 'door[0-9]+'\n"


@pytest.fixture
def hub(team):
    return team.hub


@pytest.fixture
def bob(team):
    return team.bob


def peer_of(machine):
    return BranchPeer(store := machine.store, Remote.of(store))


def add_by_hand(machine, data):
    with open(machine.folder.log, "ab") as file:
        file.write(data)


def header(hub, **keys):
    return {"state.json": json.dumps(json.loads(hub.file("state.json")) | keys).encode()}


def after_all(machine, actor):
    """Start a branch whose events follow all that a machine has."""
    return Branch.after(machine.live, actor)


def first_task(machine):
    return machine.api.show("T001")["id"]


# Taking in


@pytest.mark.parametrize(
    ("addition", "fault"),
    [
        (lambda log: Branch.after(log).add("state.initialized", "demo").line, "only anvil's own projects"),
        (lambda log: local_mode_line(log), "local-mode event"),
    ],
    ids=["anvil's mark", "local mode"],
)
def test_a_line_that_would_spoil_the_project_is_not_taken(hub, bob, addition, fault):
    log = bob.live
    hub.edit({SEGMENT: log + addition(log) + b"\n"})
    assert fault in str(refusal(peer_of(bob).examine, Remote.of(bob.store).fetch()))


def local_mode_line(log):
    fields = json.loads(Branch.after(log).note().line) | {"id": "E000009"}
    return json.dumps({key: fields[key] for key in fields.keys() - {"lamport", "parent_event_id"}}).encode()


@pytest.mark.parametrize("path", ["/etc", "a/../..", ".git", "a/.GIT/hooks", "a//b", "./a", "a\x1b[2J"])
def test_the_branch_names_no_path_outside_the_worktree(hub, path):
    hub.edit(header(hub, path=path))
    assert "gives the project the path" in str(refusal(project_home.read, Repo(str(hub.path)), hub.tip))


def test_a_home_that_would_drive_a_terminal_is_not_read(hub):
    hub.edit(header(hub, home="acme/\x1b[2J"))
    assert isinstance(refusal(project_home.read, Repo(str(hub.path)), hub.tip), BadBranch)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"format": 2, "signpost": True, "home": "acme/new"}, "has moved to acme/new"),
        ({"moves": 1, "home": "acme/new"}, "has moved to acme/new"),
        ({"format": 2, "signpost": True, "moves": -1}, "note of an earlier move"),
    ],
)
def test_a_commit_that_names_a_later_home_is_not_merged(hub, bob, keys, fault):
    hub.edit(header(hub, **keys))
    bob("git fetch -q")
    assert fault in str(refusal(peer_of(bob).take_in, hub.tip))


def test_a_signpost_is_in_a_format_that_an_older_release_refuses():
    assert json.loads(Home(is_signpost=True).text)["format"] > json.loads(Home().text)["format"] == 1


@pytest.mark.parametrize(
    ("url", "is_home"),
    [("host:acme/app", True), ("host:app", True), ("host:fork/app", False), ("host:acme/app2", False)],
)
def test_only_the_whole_name_leads_to_the_home(url, is_home):
    assert Address.of(url, "/").leads_to(Home(repository="acme/app")) is is_home


def test_a_rewound_branch_is_refused_even_once_git_has_dropped_the_old_commit(team):
    hub, _, bob = team
    first = hub.tip
    bob.api.claim("T001")
    hub.move(first)
    with failing(SharedStore, "published_from", state_branch.MissingFile("pruned")):
        assert refusal(bob.sync).code == Code.REWOUND
    assert hub.tip == first


def test_a_published_claim_beats_an_earlier_one_that_comes_from_outside(team):
    hub, _, bob = team
    task, early = first_task(bob), after_all(bob, "early")
    rival = early.claim("C-early", task, minutes=10**7)
    bob.api.claim("T001")
    store = bob.store
    with locks_at(store.folder, SharedStore, "load_file") as held:
        pulled = incoming_events.absorb(store, [rival])
    assert [conflict["actor"] for conflict in pulled.conflicts] == ["early"] and "log" in held[0]
    assert why_not(rival, bob.live) and not incoming_events.absorb(store, [rival]).events
    assert ids_in(hub.log) < ids_in(bob.live) and rival.id in [event.id for event in store.unpublished()]


def test_an_unpublished_claim_has_no_such_advantage(bob):
    rival = after_all(bob, "early").claim("C-early", first_task(bob), minutes=10**7)
    bob.api.claim("T001", offline=True)
    assert [conflict["actor"] for conflict in incoming_events.absorb(bob.store, [rival]).conflicts] == ["bob"]


def test_an_unpublished_verdict_goes_when_its_loser_turns_out_to_be_published(team):
    hub, alice, bob = team
    rival = after_all(bob, "early").claim("C-early", first_task(bob), minutes=10**7)
    alice.api.claim("T001")
    incoming_events.absorb(
        bob.store, [rival, confirmed := Log(hub.log).events[-1]]
    )  # as a merge of two branches brings them
    assert why_not(confirmed, bob.live)
    bob.sync()
    assert why_not(rival, hub.log) and not why_not(confirmed, hub.log)


def test_an_event_that_the_log_ends_with_is_not_absorbed_again(bob):
    store, event = bob.store, after_all(bob, "ann").note(task=first_task(bob))
    assert [len(incoming_events.absorb(store, [event, event]).events) > 0 for _ in range(2)] == [True, False]
    assert bob.live.count(event.line) == 1


def test_an_event_that_sorts_earlier_is_absorbed_in_its_place(bob):
    event = after_all(bob, "ann").note(task=first_task(bob))
    bob.note("later")
    incoming_events.absorb(bob.store, [event])
    assert bob.live == join(Log(bob.live).lines) and event.id in ids_in(bob.live)


# Sending


def test_a_secret_is_stopped_before_git_has_a_blob_of_it(hub, bob):
    add_by_hand(bob, after_all(bob, "ann").note(token()).line + b"\n")
    assert refusal(bob.sync).code == Code.SECRET
    assert token() not in bob("git cat-file --batch-all-objects --batch | tr -cd '[:print:]'").stdout


def test_a_line_that_is_still_being_written_is_not_staged(bob):
    bob.note("whole")
    whole = bob.live
    add_by_hand(bob, b'{"timestamp":"2027')
    assert peer_of(bob).stage().log.data == whole


@pytest.mark.parametrize("rival", ["beaten", "refused"])
def test_a_push_that_is_not_accepted_is_not_recorded(team, rival):
    hub, alice, bob = team
    note, head = bob.note("kept")["event_id"], hub.tip
    alice.api.claim("T001") if rival == "beaten" else hub.hook("pre-receive", "exit 1")
    tip = hub.tip
    assert peer_of(bob).push().outcome is PushOutcome[rival.upper()]
    assert (hub.tip, bob.store.head) == (tip, head) and [event.id for event in bob.store.unpublished()] == [note]


def test_a_branch_that_was_rewound_since_the_fetch_gets_no_push(hub, bob):
    first = hub.tip
    bob.api.claim("T001"), bob.note("late"), hub.move(first)
    assert peer_of(bob).push().outcome is PushOutcome.BEATEN and hub.tip == first


def test_a_sync_leaves_all_of_the_users_git_alone(team):
    hub, alice, bob = team
    hub.git("tag", "theirs", hub.tip)
    bob("git fetch -q --no-tags && git tag -am mine mine refs/anvil/state && git config push.followTags true")
    bob("git config fetch.pruneTags true && git config remote.origin.tagOpt --tags")
    alice.api.claim("T001")
    ran = bob.path / "hook ran"
    bob.write(".git/hooks/pre-push", f"#!/bin/sh\ntouch '{ran}'\n", 0o755)
    look = "git for-each-ref refs/heads refs/remotes refs/tags; cat .git/FETCH_HEAD; cksum .git/index .git/config"
    users, parent = bob(look).stdout, hub.tip
    bob.api.claim("T002")
    assert bob(look).stdout == users and not ran.exists() and hub.git("tag") == b"theirs\n"
    assert hub.git("rev-parse", f"{BRANCH}^").decode().strip() == parent


def test_git_may_ask_nothing_and_has_a_time_limit_when_nobody_attends(bob, monkeypatch):
    attempt, talks = Repo.attempt, {}

    def noting(repo, *words, **options):
        talks.update(dict.fromkeys({"fetch", "push", "commit-tree"} & set(words), options))
        return attempt(repo, *words, **options)

    monkeypatch.setattr(Repo, "attempt", noting)
    bob.note("sent")
    Sync(bob.store, limit=TimeLimit(20)).run()
    assert len(talks) == 3 and all(options["timeout"] < 21 for options in talks.values())
    silent = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
    assert all(talks[talk]["env"].items() >= (silent | {"LC_ALL": "C"}).items() for talk in ("fetch", "push"))


@pytest.mark.parametrize(
    ("verdict", "said", "outcome"),
    [
        ("[rejected] (stale info)", "", "BEATEN"),
        ("[remote rejected] (cannot lock ref 'refs/heads/anvil-state')", "", "BEATEN"),
        ("[remote rejected] (protected branch hook declined)", "", "REFUSED"),
        ("", "fatal: Authentication failed for 'https://{token}@host.invalid/acme/app'", "REFUSED"),
        ("[remote rejected] (Internal Server Error)", "", "INTERRUPTED"),
        ("", "fatal: the remote end hung up unexpectedly", "INTERRUPTED"),
    ],
)
def test_gits_words_tell_whether_a_push_may_have_arrived(bob, monkeypatch, verdict, said, outcome):
    remote = Remote.of(bob.store)
    report = f"!\tabc:refs/heads/{BRANCH}\t{verdict}\n" if verdict else ""
    done = CompletedProcess([], 1, report.encode(), said.format(token=token()).encode())
    monkeypatch.setattr(Repo, "attempt", lambda *_, **__: done)
    pushed = remote.push("child", "parent")
    assert pushed.outcome is PushOutcome[outcome] and token() not in str(pushed.problem)


def test_a_connection_that_hung_is_not_tried_again(bob):
    with before(Remote, "fetch", lambda _: None) as fetches, failing(Remote, "look", NoAnswer("hung")):
        refusal(bob.api.claim, "T001")
    assert len(fetches) == 1


def test_a_clone_with_no_route_pushes_nowhere(hub, bob):
    bob.note("stays"), bob("git remote remove origin")
    tip, pushed = hub.tip, peer_of(bob).push()
    assert "no remote of this clone leads there" in str(pushed.problem) and hub.tip == tip


def test_a_sync_that_failed_is_not_called_done(bob):
    bob.go_offline()
    store = bob.store
    assert not loop.try_sync(store, "it failed") and store.reporter.take()[0].startswith("it failed")


# The two answers to a branch that is not what the clone last saw


@pytest.mark.parametrize("answer", [{"accept": True}, {"republish": True}])
def test_another_project_is_neither_accepted_nor_overwritten(hub, bob, answer):
    log, head = bob.live, hub.tip
    hub.edit({SEGMENT: Branch.with_tasks("T1").data})
    tip = hub.tip
    assert "holds the project 'p'" in str(refusal(bob.sync, **answer))
    assert (bob.live, bob.store.head, hub.tip) == (log, head, tip)


def test_another_project_is_not_taken_for_a_purge(hub, bob):
    log = bob.live
    hub.edit({SEGMENT: Branch.with_tasks("T1").data, "purges": PURGE})
    assert "holds the project 'p'" in str(refusal(bob.sync, accept=True)) and bob.live == log


def test_a_deleted_branch_is_not_accepted_as_an_empty_one(hub, bob):
    log = bob.live
    hub.git("branch", "-D", BRANCH)
    assert refusal(bob.sync, accept=True).code == Code.REWOUND and bob.live == log


def test_after_a_kill_no_event_that_accept_dropped_passes_for_unpublished(hub, bob):
    first = hub.tip
    bob.api.claim("T001"), hub.move(first)
    with locks_at(bob.folder, BranchPeer, "accept") as held, killed_before(SharedStore, "replace"):
        bob.sync(accept=True)
    assert held == [{"sync"}] and not bob.store.unpublished() and refusal(bob.sync).code == Code.REWOUND


def test_a_restore_keeps_the_clones_settings_and_gains_the_branchs_rules(hub, bob):
    Path(bob.folder.config).write_text("target_branch: ours\n")
    hub.edit({"config.yaml": b"target_branch: theirs\n" + RULE})
    bob.sync(republish=True)
    settings = yaml.safe_load(hub.file("config.yaml"))
    assert settings["target_branch"] == "ours" and "door" in settings["secrets"]["rules"]


def test_the_record_of_purges_goes_onto_a_branch_that_starts_again(hub, bob):
    hub.edit({"purges": PURGE})
    bob.sync(), hub.git("branch", "-D", BRANCH), bob.sync(republish=True)
    assert hub.file("purges") == PURGE


def test_a_broken_rule_is_not_published_to_stop_everyones_writes(hub, bob):
    tip = hub.tip
    Path(bob.folder.config).write_text("secrets: {rules: {any: '('}}\n")
    refusal(peer_of(bob).stage)
    assert hub.tip == tip


def test_a_rule_in_the_worktrees_config_counts_here_and_goes_to_the_team(hub, bob):
    bob.write(".anvil/config.yaml", RULE.decode())
    assert bob.note("door" + "48151623")["redacted"]
    bob.sync()
    assert b"door[0-9]+" in hub.file("config.yaml")


# What the user's own git does


@pytest.fixture
def fetched(team):
    """Bob, whose own fetch has brought a claim."""
    team.alice.api.claim("T001")
    team.bob("git fetch -q")
    return team.bob


def test_a_read_neither_waits_for_a_sync_nor_forgets_what_was_fetched_meanwhile(fetched):
    with holding(fetched.folder.sync_lock), never_waiting():
        assert fetched.claims == []
    assert fetched.claims == [("alice", "active")]


def test_a_fetched_commit_is_merged_under_the_locks_and_tried_again_if_the_log_was_busy(fetched):
    with failing(incoming_events, "take_in", Busy("a writer")):
        assert fetched.claims == []
    with locks_at(fetched.folder, incoming_events, "take_in") as held:
        assert fetched.claims == [("alice", "active")]
    assert held[0] >= {"sync", "log"}


def test_a_read_never_follows_a_purge(hub, bob):
    head = hub.tip
    hub.edit({"purges": PURGE})
    bob("git fetch -q")
    local_catch_up.catch_up(store := bob.store)
    assert store.head == head and "was rewritten" in store.reporter.take()[0]


def test_what_a_fetch_brings_from_a_fork_is_not_taken_in(hub, bob):
    fork = hub.path.with_name("fork.git")
    bob(f"git clone -q --bare {hub.url} {fork} && git remote set-url --push origin {hub.url}")
    tip = hub.tip
    hub.edit({SEGMENT: hub.log + after_all(bob, "stranger").note("only on the fork").line + b"\n"})
    hub.git("push", "-q", str(fork), BRANCH), hub.move(tip)
    bob(f"git remote set-url origin {fork} && git fetch -q")
    bob.api.status()
    assert b"only on the fork" not in bob.live and bob.store.head == tip


@pytest.fixture
def pushing(monkeypatch):
    monkeypatch.setattr(push_command, "options", lambda: push_command.parse([]))


def test_a_push_of_code_goes_on_when_the_disk_is_full(bob, pushing):
    with failing(SharedStore, "refresh"):
        assert "was not published" in push_and_fetch_hooks.on_push(str(bob.root))[0]


def test_a_push_of_code_with_no_state_to_send_makes_no_connection(bob, pushing):
    bob.go_offline()
    assert push_and_fetch_hooks.on_push(str(bob.root)) == []


def test_a_push_of_code_waits_neither_long_for_the_remote_nor_for_another_sync(bob, pushing):
    bob.note("unpublished")

    def time_runs_out(limit, _):
        waits.append(limit.left)
        limit.cancel()

    waits = []
    with holding(bob.folder.sync_lock), before(TimeLimit, "sleep", time_runs_out):
        assert "your push goes on" in push_and_fetch_hooks.on_push(str(bob.root))[-1]
    assert len(waits) == 1 and waits[0] <= 10


# Time limits and signatures


def test_a_time_limit_ends_with_the_one_around_it():
    inner = TimeLimit(600, within=(outer := TimeLimit(600)))
    outer.cancel(), inner.sleep(600)
    assert inner.left == outer.left == 0


def test_a_commit_that_cannot_be_signed_confirms_no_claim(hub, bob):
    tip = hub.tip
    bob("git config commit.gpgSign true && git config gpg.program false")
    assert "could not commit" in str(refusal(bob.api.claim, "T001")) and hub.tip == tip and bob.claims == []


# A log of several segments


@pytest.fixture
def long_log(team, monkeypatch):
    """The team, with a log in which every line is a whole segment."""
    monkeypatch.setattr(branch_segments, "WHOLE", branch_segments.Grain(least=1, usual_extra=1))
    team.bob.note("first"), team.bob.sync()
    assert len(team.bob.store.published.segments) == 5
    return team


def test_an_event_that_sorts_early_is_published_in_its_place_among_the_segments(long_log):
    hub, alice, bob = long_log
    alice.note("early"), bob.note("second"), bob.note("third"), bob.sync()
    alice.sync(), bob.sync()
    assert alice.live == bob.live == hub.log == join(Log(hub.log).lines) and len(ids_in(hub.log)) == 8


def test_a_secret_in_an_old_segment_that_was_edited_here_is_not_published(long_log):
    hub, _, bob = long_log
    Path(bob.folder.log).write_bytes(bob.live.replace(b'"one"', f'"{token()}"'.encode()))
    tip = hub.tip
    assert refusal(peer_of(bob).push).code == Code.SECRET and hub.tip == tip


def test_an_old_segment_that_is_changed_here_during_a_push_is_put_right(long_log):
    hub, _, bob = long_log

    def swap_two_lines():
        lines = bob.live.splitlines(keepends=True)
        Path(bob.folder.log).write_bytes(b"".join([lines[0], lines[2], lines[1], *lines[3:]]))

    bob.note("second")
    with once_before(Remote, "push", swap_two_lines):
        bob.sync()
    bob.sync()
    assert bob.live == hub.log and len(ids_in(hub.log)) == 6


def test_an_old_segment_that_the_branch_has_lost_stops_the_sync(long_log):
    hub, _, bob = long_log
    hub.edit({"events-000002.jsonl": b""})
    assert refusal(bob.sync).code == Code.REWOUND


def test_a_segment_that_git_lacks_is_not_read_as_empty(bob):
    version = bob.store.published
    lacking = version._replace(segments=(version.segments[0]._replace(blob="1" * len(version.commit)),))
    assert isinstance(refusal(state_branch.read_from, bob.store.repo, lacking, 0), state_branch.MissingFile)
    assert isinstance(
        refusal(state_branch.read_version, bob.store.repo, lacking.segments[0].blob), state_branch.MissingFile
    )


# The team's rules


@pytest.mark.parametrize(
    ("files", "answer"), [({}, BranchPeer.accept), ({"purges": PURGE}, BranchPeer.pull)], ids=["accept", "purge"]
)
def test_a_rule_that_comes_with_a_rewritten_branch_counts_here(hub, bob, files, answer):
    hub.edit({"config.yaml": RULE} | files)
    answer(peer_of(bob))
    assert bob.note("door" + "48151623")["redacted"]


def test_a_kill_between_the_settings_and_the_log_loses_no_rule(hub, bob):
    hub.edit({"config.yaml": RULE})
    with killed_before(settings_merge, "take_in"):
        bob.sync()
    bob.sync()
    assert hub.file("config.yaml") == RULE and bob.note("door" + "48151623")["redacted"]


def test_no_push_takes_a_published_event_off_the_branch(hub, bob):
    old = bob.live
    bob.api.claim("T001")
    Path(bob.folder.log).write_bytes(old)
    tip, store = hub.tip, bob.store
    assert "lacks published events" in str(refusal(BranchPeer(store, Remote.of(store)).push)) and hub.tip == tip
