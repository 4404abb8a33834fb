"""Whole days of work in worktrees: agents that speak MCP, and agents that use anvil."""

import json
import random
from collections import Counter

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client

from support.anvil import Anvil
from support.fleet import free, worktree


def plan(lead, size):
    """Add tasks that depend on earlier ones, and some that share a file."""
    rng, project = random.Random(0), lead.api
    ids = [task["id"] for task in project.status()["tasks"]]
    with project.batch():
        while len(ids) < size:
            needs = rng.sample(ids, rng.randint(0, 2))
            ids.append(project.add_task(f"task {len(ids)}", None, needs, [f"{rng.randrange(size)}.py"])["id"])
    lead.commit()


def test_agents_in_worktrees_finish_a_plan_through_mcp(alice, request):
    size, tasks = (8, 40) if request.config.getoption("--full") else (3, 6)
    plan(alice, tasks)
    agents = [worktree(alice, f"agent-{number}") for number in range(size)]
    finished = Counter()
    lead_is_free, main_moved = anyio.Lock(), anyio.Condition()

    def accept(agent, task):
        alice(f"git merge -q --no-edit {agent.name}")
        alice.api.review(task, approve=True)
        alice.commit(verify=True)

    async def work(agent, client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.isError or "no task is free" in result.content[0].text, result.content
            return None if result.isError else json.loads(result.content[0].text)

        while (seen := finished.total()) < tasks:
            await anyio.to_thread.run_sync(agent, "git merge -q --no-edit main")
            if not (receipt := await call("claim_next")):
                async with main_moved:
                    if finished.total() == seen:
                        await main_moved.wait()
                continue
            task = receipt["task"]
            assert all((agent.root / needed).exists() for needed in task["dependencies"])
            agent.write(task["id"], "the work")
            await call("append", action="progress.noted", target=task["id"], payload={"notes": "written"})
            await call("submit", task=task["id"], commands=["true"], output="ok")
            await anyio.to_thread.run_sync(agent.commit, "work", True)
            async with lead_is_free:
                await anyio.to_thread.run_sync(accept, agent, task["id"])
            async with main_moved:
                finished[agent.name] += 1
                main_moved.notify_all()

    async def run_agent(agent):
        server = StdioServerParameters(command="anvil-merge", args=["mcp", "--actor", agent.name], cwd=agent.root)
        async with stdio_client(server) as streams, ClientSession(*streams) as client:
            await client.initialize()
            await work(agent, client)

    async def day():
        with anyio.fail_after(600):
            async with anyio.create_task_group() as group:
                for agent in agents:
                    group.start_soon(run_agent, agent)

    anyio.run(day)
    status = alice.api.status(everywhere=True)
    print(f"tasks by agent: {dict(finished)}")
    assert [task["status"] for task in status["tasks"]] == ["done"] * tasks
    assert [claim["status"] for claim in status["claims"]] == ["released"] * tasks
    assert alice.api.conflicts() == [] and len(finished) > 1
    alice("anvil-merge verify --strict")


def test_beside_anvil_next_looks_elsewhere_and_a_commit_warns(tmp_path):
    ann = Anvil.create(tmp_path / "ann")
    ben = Anvil(worktree(ann, "ben").path)
    assert "T001" in free(ann.api)
    ben.claim("T001", "--shared-tree")
    assert "T001" not in free(ann.api) and "T005" in free(ann.api)
    ann.claim("T005")
    assert "claim on" not in ann("git commit -qam free").stderr
    ann.claim("T001")
    assert "claimed by ben in worktree ../ben" in ann("git commit -qam taken").stderr
    assert "claimed by ann in worktree ../ann" in ben("git commit -qam first").stderr
