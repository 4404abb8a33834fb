"""The MCP server and the commands that name commits, on a small log and on a large one."""

import os
import statistics
import time
from pathlib import Path
from typing import Any

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client, types

from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

SIZES = (1_000, 100_000)
COMMITS = 10

Call = tuple[str, dict[str, Any]]


def play(folder: Path, table: Table, sizes: tuple[int, int] = SIZES) -> None:
    if not table.wants("100 MCP calls", "MCP `log`", "MCP `status`", "`show EVENT`", "`actors`", "`verify --signed`"):
        return
    repos = [_Repository(folder / f"identity-{size}", size) for size in sizes]
    table.heading(f"MCP and identity, at {sizes[1]:,} events in {COMMITS} signed commits")
    small, large = repos
    event = f"anvil-merge show {large.event}"
    pickaxe = Run(f"git log -S{large.event} --show-signature", large.path, name="git log -S EVENT --show-signature")
    table.row("`show EVENT`, first time", Run(event, large.path, "rm -f .git/anvil/project/provenance.db"), pickaxe)
    table.row("`show EVENT`", Run(event, large.path), pickaxe)
    table.row("`actors`", Run("anvil-merge actors", large.path))
    table.row(
        "`verify --signed`", Run("anvil-merge verify --signed", large.path), Run("anvil-merge verify", large.path)
    )
    for name in filter(table.wants, large.calls):
        ours, beside = (anyio.run(_seconds, repo.path, repo.calls[name]) for repo in (large, small))
        cells = f"{ours * 1000:,.0f} ms | the same at {sizes[0]:,} events | {beside * 1000:,.0f} ms"
        print(f"| {name} | {cells} | {beside / ours:.2f} |", flush=True)


class _Repository:
    def __init__(self, path: Path, size: int) -> None:
        self.path, author = path, Author(anvil=False)
        (path / ".anvil").mkdir(parents=True)
        sh("git init -q && ssh-keygen -q -t ed25519 -N '' -f .git/key", path)
        sh("echo bench $(cat .git/key.pub) > .git/signers", path)
        for setting in ("gpg.format ssh", "user.signingKey .git/key", "gpg.ssh.allowedSignersFile .git/signers"):
            sh(f"git config {setting}", path)
        for _ in range(COMMITS):
            with (path / ".anvil/events.jsonl").open("ab") as log:
                log.write(author.work(size // COMMITS - len(author.lines)).take())
            sh("git add -A && git commit -qS -m work", path)
        sh("anvil-merge install && anvil-merge status", path)
        self.event, task = author.parent, author.ready[0]
        note = {"action": "progress.noted", "target": author.ready[1], "payload": {"notes": "x"}}
        self.calls: dict[str, list[Call]] = {
            "100 MCP calls": [("show", {"id": task}), ("append", note)] * 50,
            "MCP `log`, a page": [("log", {})],
            "MCP `status`, a page": [("status", {})],
        }


async def _seconds(path: Path, calls: list[Call]) -> float:
    """Time calls through the real client.

    The server's start is left out, and so is the client's check of each result against its schema. Both cost the same
    at any size, and would hide what the size costs.
    """
    server = StdioServerParameters(command="anvil-merge", args=["mcp"], env=dict(os.environ), cwd=path)
    taken = []
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        await client.list_tools()
        for _ in range(3):
            start = time.perf_counter()
            for tool, arguments in calls:
                request = types.CallToolRequest(params=types.CallToolRequestParams(name=tool, arguments=arguments))
                result = await client.send_request(types.ClientRequest(request), types.CallToolResult)
                if result.isError:
                    raise SystemExit(f"the MCP tool {tool} failed: {result.content}")
            taken.append(time.perf_counter() - start)
    return statistics.median(taken)
