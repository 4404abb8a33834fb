"""The board's file and facts. None of this needs a browser."""

import random
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.board import dependencies, facts
from anvil_merge.board.facts import Column
from anvil_merge.board.timeline import Outcome
from anvil_merge.log.lines import join
from benchmarks.board import Fleet

from support.bridged import fresh_pair
from support.events import Branch, token
from support.hub import Hub


def gathered(clone):
    store = clone.api.store
    return store.query(lambda view: facts.gather(store, view, datetime.now(UTC)))


def columns(board):
    return {task["alias"]: column for column, tasks in board.cards.items() for task in tasks}


def bars(board):
    lanes = [lane for lanes in board.timeline.machines.values() for lane in lanes]
    return {lane.agent.name: [(bar.stint.outcome, bar.row) for bar in lane.bars] for lane in lanes}


def at(clone, minutes_ago, actor):
    return Project(clone.root, actor, clock=lambda: datetime.now(UTC) - timedelta(minutes=minutes_ago))


def test_it_goes_outside_the_worktree_and_opens_in_the_users_browser(alice):
    opener = alice.write("../opener", '#!/bin/sh\necho "$1" > ../opened\n', 0o755)
    page = Path(alice("anvil-merge board --open", BROWSER=str(opener)).stdout.strip())
    assert page.is_relative_to(alice.root / ".git") and "three" in page.read_text() and alice.is_clean
    assert (alice.root / "../opened").read_text().strip() == page.as_uri()


@pytest.mark.parametrize("name", [".anvil/events.jsonl", ".anvil", "missing/board.html"])
def test_it_replaces_only_another_board(alice, name):
    assert name.partition("/")[0] in alice(f"anvil-merge board {name}", code=1).stderr and alice.is_clean
    alice("anvil-merge board page.html && anvil-merge task add four && anvil-merge board page.html")
    assert "four" in (alice.root / "page.html").read_text()


def test_no_secret_reaches_the_page_even_where_text_is_cut(alice):
    log = Branch.after(alice.log.read_bytes(), f"agent {token(1)}")
    events = [
        log.task("T1", title="a" * 100 + f" {token(2)}", description=token(3), labels=[token(4)]),
        log.claim("C1"),
        log.note("b" * 80 + f" {token(5)}"),
        log.add(
            "evidence.submitted", "T1", claim_id="C1", branch=token(6), pr_url=f"https://example.com/?t={token(7)}"
        ),
    ]
    alice.append(join(events))
    text = Path(alice.api.board()).read_text()
    assert "[REDACTED:" in text and "b" * 80 in text
    assert [seed for seed in range(1, 8) if token(seed)[:12] in text] == []


def test_it_shows_the_clones_other_worktrees(alice):
    alice.api.edit_task("T003", dependencies=["T001"])
    alice.commit()
    alice("git worktree add -q ../agent")
    agent = Project(alice.root / "../agent", "agent")
    agent.claim("T001"), agent.submit("T001"), agent.review("T001", approve=True), agent.claim("T002")
    board = gathered(alice)
    assert columns(board) == {"T001": Column.NOT_MERGED, "T002": Column.IN_PROGRESS, "T003": Column.BLOCKED}
    assert "(branch agent)" in Path(alice.api.board()).read_text()


def test_approved_work_is_not_merged_until_its_code_lands(tmp_path):
    ann = Hub(tmp_path / "hub.git").founder()
    ann.share()
    ann.api.edit_task("T002", dependencies=["T001"])
    ann.api.claim("T001")
    ann("git checkout -qb work && echo 1 > one.py && git add one.py && git commit -qm one")
    ann.api.submit("T001"), ann.api.review("T001", approve=True)
    assert columns(gathered(ann)) == {"T001": Column.NOT_MERGED, "T002": Column.BLOCKED, "T003": Column.READY}
    ann("git checkout -q main && git merge -q work && git push -q")
    assert columns(gathered(ann)) == {"T001": Column.DONE, "T002": Column.READY, "T003": Column.READY}


def test_beside_anvil_it_shows_anvils_work_and_its_commands_work(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ben.claim(), ben.submit()
    ben.sync(), ann.sync()
    board = gathered(ann)
    assert columns(board)["T001"] == Column.IN_REVIEW and bars(board) == {"ben": [(Outcome.SUBMITTED, 0)]}
    assert "ben" in Path(ann.api.board()).read_text()
    ann(board.needs["review"][0]["command"])
    assert ann.statuses["T001"] == "done"


def test_the_timeline_says_how_each_claim_ended_and_what_was_wasted(alice, bob):
    at(alice, 3000, "long ago").claim("T001"), at(alice, 2990, "long ago").release()
    at(alice, 100, "dead").claim("T001", lease_minutes=30)
    at(alice, 90, "busy").claim("T002"), at(alice, 80, "busy").claim("T003"), at(alice, 70, "busy").release("T002")
    bob.api.note("T003", "by the log's clock, this makes the next claim the later one")
    at(bob, 20, "late").claim("T003"), at(bob, 10, "late").renew()
    alice.commit(), bob.commit()
    alice("git pull -q --no-edit bob main")
    board = gathered(alice)
    assert bars(board) == {
        "dead": [(Outcome.EXPIRED, 0)],
        "busy": [(Outcome.RELEASED, 0), (Outcome.WORKING, 1)],
        "late": [(Outcome.LOST, 0)],
    }
    [lanes] = board.timeline.machines.values()
    wasted = {lane.agent.name: (round(lane.wasted / timedelta(minutes=1)), bool(lane.idle_since)) for lane in lanes}
    assert wasted == {"dead": (30, True), "busy": (20, False), "late": (10, True)}
    assert "1 earlier claim on the timeline" in board.left_out


@pytest.mark.parametrize("year", [1, 2020, 9999])
def test_odd_events_from_other_writers_stop_nothing(alice, year):
    log = Branch.after(alice.log.read_bytes(), "\x1b[2J")
    log.now = datetime(year, 1, 1, tzinfo=UTC)
    events = [log.task("T0", title="", dependencies=["T0", "gone"], description=7, priority="now", feature_id="gone")]
    for number, lease in enumerate(["soon", "", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"], 1):
        task, claim = f"T{number}", f"C{number}"
        events += [log.task(task), log.add("claim.created", claim, task_id=task, lease_expires_at=lease)]
        events += [log.add("progress.noted", task, task_id=task, notes=[None, 7, {"a": []}, "\0"][number - 1])]
    events += [log.task("T5", status="needs_review"), log.task("T6", status="claimed"), log.task("T7", status="odd")]
    alice.append(join(events))
    text = Path(alice.api.board()).read_text()
    assert text.count('<li class="card"') == 11 and "lead into a cycle: T0" in text and not re.search("[\0\x1b]", text)
    assert text.count('<svg class="bar') >= 1


def test_a_compacted_log_and_a_closed_task(alice):
    api = alice.api
    api.claim("T001"), api.submit("T001"), api.claim("T002"), api.close_task("T003", "not needed")
    alice.commit()
    api.compact()
    assert columns(gathered(alice)) == {"T001": Column.IN_REVIEW, "T002": Column.IN_PROGRESS, "T003": Column.DONE}
    text = Path(api.board()).read_text()
    assert "compaction has archived" in text and "Closed, and not done" in text


@pytest.mark.parametrize("seed", range(20))
def test_the_chain_and_the_bottlenecks_agree_with_a_plain_search(seed):
    rng = random.Random(seed)
    needs = {f"T{n}": [f"T{m}" for m in range(n) if rng.random() < 0.2] for n in range(12)}
    cycle = {"A": ["B"], "B": ["A", "T0"], "C": ["B"]}
    rows = [{"id": key, "blocked_by": needed} for key, needed in (needs | cycle).items()]
    graph = dependencies.graph(rng.sample(rows, len(rows)))

    def paths(key):
        return [[key], *([*path, key] for needed in needs[key] for path in paths(needed))]

    every_path = [path for key in needs for path in paths(key)]
    chain = [task["id"] for task in graph.chain]
    assert chain in every_path and len(chain) == max(map(len, every_path))
    waiting = {key: len({path[-1] for path in every_path if path[0] == key}) - 1 for key in needs}
    assert [number for _, number in graph.bottlenecks] == sorted(filter(None, waiting.values()), reverse=True)[:5]
    assert all(waiting[task["id"]] == number for task, number in graph.bottlenecks)
    assert {task["id"] for task in graph.cyclic} == set(cycle)
    places = {node.task["id"]: (node.x, node.y) for node in graph.nodes}
    assert len(set(places.values())) == len(places)
    assert all(places[first][0] < places[then][0] for path in every_path for first, then in pairwise(path))


def test_a_large_project_stays_under_3_mb_and_says_what_is_left_out(tmp_path):
    project = Project.init(tmp_path, "large")
    Path(project.folder.log).write_bytes(b"\n".join([*Fleet(tasks=5_000, events=9_000).lines, b""]))
    text = Path(project.board()).read_text()
    left_out = sum(int(number.replace(",", "")) for number in re.findall(r"<li>([\d,]+) cards? under", text))
    assert len(text.encode()) < 3_000_000 and left_out + text.count('<li class="card"') == 5_000 and left_out
