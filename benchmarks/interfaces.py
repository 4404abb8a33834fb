"""A task's whole life, command by command, through the command line, Python and MCP.

The command line pays for a process each time. Python and MCP are timed a call at a time, in a process that stays.
"""

import json
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client

from anvil_merge.api import Project
from benchmarks.logs import Author
from benchmarks.sharing import Pair
from benchmarks.timing import Table, sh

INTERFACES = ("command line", "Python", "MCP")
_ROUNDS = 3


class Step(NamedTuple):
    name: str
    command: str
    method: str  # of `Project`, and the MCP tool if there is one
    arguments: dict[str, Any]


def _steps(clone: Path, label: str) -> Iterator[Step]:
    """Yield steps that each leave the state which the next needs. Tasks are told apart by a label."""
    setup = Project(clone, "someone")
    spare, first, second, done = (setup.add_task(name, labels=[label])["id"] for name in "abcd")
    setup.claim(done), setup.submit(done)
    (checklist := clone.parent / "list.md").write_text(f"- [ ] {label}\n")
    yield Step("task add", "task add new", "add_task", {"title": "new"})
    yield Step("task edit", f"task edit {spare} --title e", "edit_task", {"task": spare, "title": "e"})
    yield Step("note", f"note {spare} seen", "note", {"task": spare, "text": "seen"})
    yield Step("task close", f"task close {spare} --reason no", "close_task", {"task": spare, "reason": "no"})
    yield Step("task reopen", f"task reopen {spare}", "reopen_task", {"task": spare})
    yield Step("task delete", f"task delete {spare}", "delete_task", {"task": spare})
    yield Step("next --label", f"next --label {label}", "next", {"labels": [label]})
    yield Step("claim", f"claim {first}", "claim", {"task": first})
    then_next = {"task": first, "next": True, "labels": [label]}
    yield Step("submit --next", f"submit {first} --next --label {label}", "submit", then_next)
    yield Step("release", f"release {second}", "release", {"id": second})
    yield Step("review", f"review {done} --approve", "review", {"task": done, "approve": True})
    yield Step("show", f"show {done}", "show", {"id": done})
    yield Step("status --search", f"status --search {label}", "status", {"search": label})
    yield Step("import", f"import {checklist}", "import_tasks", {"source": checklist.read_text()})
    yield Step("guide", "guide", "guide", {})
    yield Step("board", "board", "board", {})
    yield Step("recover", "recover", "recover", {})
    yield Step("purge --dry-run", "purge --dry-run", "purge", {"dry_run": True})


async def _time_each(clone: Path) -> dict[str, dict[str, list[float]]]:
    """Return the seconds that each step took, by interface."""
    taken: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    project, arguments = Project(clone, "bench"), ["mcp", "--actor", "bench"]
    server = StdioServerParameters(command="anvil-merge", args=arguments, env=dict(os.environ), cwd=clone)
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        tools = {tool.name for tool in (await client.list_tools()).tools}
        for number, interface in enumerate(INTERFACES * _ROUNDS):
            for step in _steps(clone, f"round-{number}"):
                started = time.perf_counter()
                if interface == "command line":
                    sh(f"anvil-merge {step.command}", clone)
                elif interface == "Python":
                    getattr(project, step.method)(**step.arguments)
                elif step.method not in tools:
                    continue
                elif (answer := await client.call_tool(step.method, step.arguments)).model_dump(by_alias=True)[
                    "isError"
                ]:
                    raise SystemExit(f"{step.method} failed: {json.dumps(answer.model_dump(mode='json'))}")
                taken[step.name][interface].append(time.perf_counter() - started)
    return taken


def play(folder: Path, table: Table) -> None:
    for size in (1_000, 100_000):
        author = Author(anvil=False)
        log = author.work(size - len(author.lines)).take()
        for kind in ("tracked", "shared"):
            if not table.wants(title := f"Each command, {size:,} events, {kind} log"):
                continue
            clone = Pair(folder / f"{size}-{kind}", author, log, shared=kind == "shared").ours
            sh("anvil-merge install", clone)
            print(f"\n### {title}\n\n| ms | {' | '.join(INTERFACES)} |\n|---|--:|--:|--:|")
            for name, times in anyio.run(_time_each, clone).items():
                cells = (f"{statistics.median(times[one]) * 1000:,.0f}" if times[one] else "" for one in INTERFACES)
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
