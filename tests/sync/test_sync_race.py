"""Clones race through a backlog with `claim --next`. With --full there are eight, and a hundred tasks."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from support.hub import BRANCH, MARKER, git_daemon


def work_through_the_backlog(machine, home):
    env = {"HOME": str(home), "GIT_TRACE": str(home / "trace")}
    claimed = []
    while (claim := machine("anvil-merge claim --next --json", code=None, **env)).returncode == 0:
        receipt = json.loads(claim.stdout)
        assert receipt["confirmed"], receipt
        machine(f"anvil-merge submit {receipt['id']}", **env)
        assert machine.changes <= {MARKER}
        claimed.append(receipt["id"])
    assert "no task" in claim.stderr.lower(), claim.stderr
    machine("anvil-merge sync", **env)
    return claimed


@pytest.mark.parametrize("transport", ["file", "daemon"])
def test_each_task_is_claimed_once(hub, transport, tmp_path, request):
    clones, tasks = (8, 100) if request.config.getoption("--full") else (3, 3)
    alice = hub.founder(tasks=[f"task {number}" for number in range(tasks)])
    alice.share()
    with git_daemon(hub) if transport == "daemon" else nullcontext(hub.url) as hub.url:
        machines = [hub.member(f"agent-{number}") for number in range(clones)]
        homes = [tmp_path / f"home-{number}" for number in range(clones)]
        for home in homes:
            home.mkdir()
        started = time.monotonic()
        with ThreadPoolExecutor(clones) as pool:
            claimed = list(pool.map(work_through_the_backlog, machines, homes))
        seconds = time.monotonic() - started
        for machine in [*machines, alice]:
            machine.sync()
            assert machine.live == hub.log

    events = [json.loads(line) for line in hub.log.splitlines()]
    claims = Counter(event["payload_json"]["task_id"] for event in events if event["action"] == "claim.created")
    assert sum(map(len, claimed)) == len(claims) == tasks and set(claims.values()) == {1}
    assert [task["status"] for task in alice.api.status()["tasks"]] == ["needs_review"] * tasks
    assert alice.api.conflicts() == []
    pushes = sum((home / "trace").read_text().count("built-in: git push") for home in homes)
    retries = pushes - (int(hub.git("rev-list", "--count", BRANCH)) - 1)
    print(f"\n{transport}: {tasks / seconds:.2f} claims a second, {retries} retries, {sorted(map(len, claimed))} each")
