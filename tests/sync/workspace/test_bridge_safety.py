"""anvil running during a sync, and a sync killed at any step, lose nothing."""

import asyncio
import fcntl
import itertools
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from anvil_merge.anvil.workspace import Workspace
from anvil_merge.sync.workspace import workspace_lock

from support.bridged import fresh_pair, sync_all
from support.hub import killed_at
from support.shell import copy_tree

# anvil gives a second interpreter two seconds to start and read its schema version, which a busy machine exceeds.
PATIENT = "from anvil.cli import _helpers; _helpers.SCHEMA_PROBE_TIMEOUT_SECONDS = 60; from {0} import {1}; {1}()"


def edited(laptop):
    return sorted(event["target_id"] for event in laptop.events if event["action"] == "file_changed")


def test_a_sync_waits_for_a_command_that_has_read_the_log_and_not_yet_written(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ben.claim("T005")
    ben.sync()
    with ann.backend():
        before = ann.log.read_bytes()
        ann("git fetch -q")
        assert "still running" in ann("anvil-merge release T005 --force").stderr
        assert ann.log.read_bytes() == before
    sync_all(ann)


def test_a_command_that_waits_for_the_old_log_goes_before_those_on_the_new(tmp_path):
    _, ann, _ = fresh_pair(tmp_path)
    place, order = Workspace(str(ann.workspace)), []

    def as_anvil(name, opened):
        with open(ann.log, "rb") as log:
            opened.set()
            fcntl.flock(log, fcntl.LOCK_EX)
            order.append(f"{name} starts")
            threading.Event().wait(0.2)
            order.append(f"{name} ends")

    with ThreadPoolExecutor() as pool:
        with workspace_lock.idle(place, 5) as log:
            pool.submit(as_anvil, "early", opened := threading.Event())
            opened.wait()
            workspace_lock.replace(place, log, ann.log.read_bytes())
        pool.submit(as_anvil, "late", threading.Event())
    assert order == ["early starts", "early ends", "late starts", "late ends"]


@pytest.mark.skipif("not config.getoption('--full')", reason="starts anvil dozens of times")
def test_commands_and_the_mcp_server_lose_nothing_during_appends_and_rewrites(tmp_path):
    rounds = 15
    _, ann, ben = fresh_pair(tmp_path)
    ann.runs_anvil_meanwhile = True
    ann.claim("T005")
    ann.sync()
    with ann.at_home():
        environment = dict(os.environ)
    stop, noted, recorded = threading.Event(), [], []

    def run_commands(name):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            command = [
                sys.executable,
                "-c",
                PATIENT.format("anvil.cli", "app"),
                "progress",
                "T005",
                f"{name}-{number}",
                "--actor",
                "ann",
            ]
            done = subprocess.run(command, cwd=ann.root, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            recorded.append(f"{name}-{number}")

    async def call_tools():
        server = StdioServerParameters(
            command=sys.executable,
            args=["-c", PATIENT.format("anvil.mcp_server", "main")],
            env=environment,
            cwd=ann.root,
        )
        with open(os.devnull, "w") as quiet:
            async with stdio_client(server, quiet) as streams, ClientSession(*streams) as client:
                await client.initialize()
                while not stop.is_set():
                    note = {"task_id": "T005", "actor": "ann", "notes": f"note-{len(noted)}"}
                    result = await client.call_tool("submit_progress", note)
                    assert not result.isError, result.content
                    noted.append(note["notes"])
                    await asyncio.sleep(0.3)

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(run_commands, "cli"), pool.submit(asyncio.run, call_tools())]
        try:
            while not (noted and recorded) and not any(job.done() for job in jobs):
                stop.wait(0.1)
            rewrites = 0
            for number in range(rounds):
                ben.edit(f"{number}.py")
                ben.sync()
                ann.sync()
                claim = ben.claim()
                ann.claim()
                ben.sync()
                rewrites += any("written anew" in notice for notice in ann.sync()["notices"])
                ben.anvil(f"release {claim} --actor ben")
                ben.sync()
                ann.sync()
        finally:
            stop.set()
        for job in jobs:
            job.result()
    sync_all(ann, ben)
    print(f"{rewrites} rewrites, {len(recorded)} commands, {len(noted)} tool calls")
    assert rewrites == rounds
    for laptop in (ann, ben):
        laptop.doctor()
        with laptop.backend() as backend:
            payloads = [row[0] for row in backend._conn.execute("SELECT payload_json FROM events")]
        assert len(payloads) == len(laptop.events)
        assert [text for text in noted + recorded if sum(f'"{text}"' in payload for payload in payloads) != 1] == []


@pytest.mark.parametrize("task", ["T005", "T001"], ids=["append", "rewrite"])
def test_a_kill_at_any_step_loses_and_repeats_nothing(task, tmp_path, request):
    hub, ann, ben = fresh_pair(tmp_path)
    winner = ben.claim("T001")
    ben.edit("ben.py")
    ben.sync()
    own = ann.claim(task)
    ann.edit("before.py")
    saved = copy_tree(hub.path.parent, tmp_path / "saved")
    for step in itertools.count(1, 1 if request.config.getoption("--full") else 11):
        for name in ("ann-home", "hub.git"):
            shutil.rmtree(hub.path.parent / name)
            copy_tree(saved / name, hub.path.parent / name)
        killed = killed_at(step, ann.sync)
        ann.edit("after.py")
        ann.sync()
        assert edited(ann) == ["after.py", "before.py", "ben.py"], step
        assert ann.state["claims"] == ({winner, own} if task == "T005" else {winner}), step
        assert hub.log.count(b'"action":"file_changed"') == 3 and hub.log == ann.live, step
        if not killed:
            break
    print(f"{step} steps")
    assert step > 5
