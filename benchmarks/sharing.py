"""Shared state beside a tracked log under git's union merge. Both go through a bare remote on this disk."""

import os
from collections.abc import Callable
from pathlib import Path

from anvil_merge.api import Project
from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

NEW_EVENTS = 20
TRACKED_LOG = ".anvil/events.jsonl"
COMMIT_PULL_PUSH = "git commit -qam work && git pull -q --no-rebase --no-edit && git push -q"

API_CLAIMS = """
from anvil_merge.api import Project
project = Project(actor="bench")
for _ in range(10):
    project.release(project.claim("{task}")["id"])
"""
MCP_SYNCS = """
import anyio, os
from mcp import ClientSession, StdioServerParameters, stdio_client
async def main():
    server = StdioServerParameters(command="anvil-merge", args=["mcp", "--actor", "bench"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        for _ in range(20):
            assert not (await client.call_tool("sync", {})).isError
anyio.run(main)
"""


class Pair:
    """Two clones of one remote, and a writer for each."""

    def __init__(self, folder: Path, author: Author, log: bytes, shared: bool) -> None:
        self.ours, self.theirs, self.author, self.shared = folder / "ours", folder / "theirs", author, shared
        self.rounds = 0
        (self.ours / ".anvil").mkdir(parents=True)
        (self.ours / ".anvil/.gitattributes").write_text("events.jsonl merge=union\n")
        (self.ours / TRACKED_LOG).write_bytes(log)
        sh("git init -qb main --bare remote.git", folder)
        sh("git init -qb main && git remote add origin ../remote.git && git config gc.auto 0", self.ours)
        if shared:
            sh("git commit -qm start --allow-empty && git push -qu origin main", self.ours)
            sh("anvil-merge share && rm -r .anvil", self.ours)
        else:
            sh("git add -A && git commit -qm base && git push -qu origin main", self.ours)
        sh("git clone -q -c gc.auto=0 remote.git theirs", folder)
        if shared:
            sh("anvil-merge sync", self.theirs)

    def diverge(self) -> None:
        """Each side writes new events at the same time, on tasks of its own, and the other side publishes first."""
        self.rounds += 1
        writers = [self.author.fork(f"{name}-{self.rounds}") for name in ("ours", "theirs")]
        for clone, writer in zip((self.ours, self.theirs), writers, strict=True):
            if self.shared:
                Project(clone).sync()
            else:
                sh("git pull -q --no-rebase --no-edit", clone)
            with open(Project(clone).folder.log, "ab") as log:
                log.write(writer.work(NEW_EVENTS).take())
        self.author = writers[0]
        self.author.lamport = max(writer.lamport for writer in writers)
        if self.shared:
            Project(self.theirs).sync()
        else:
            sh("git commit -qam work && git push -q", self.theirs)


def _pairs(folder: Path, size: int) -> Callable[[bool], Pair]:
    author = Author(anvil=False)
    log = author.work(size - len(author.lines)).take()
    return lambda shared: Pair(folder / f"{size}-{'shared' if shared else 'tracked'}", author, log, shared)


def syncing(folder: Path, table: Table, size: int) -> None:
    names = [f"sync, {NEW_EVENTS} new events on each side", "sync, nothing new", "claim, confirmed"]
    names += ["sync from Python: 10 confirmed claims and releases", "sync over MCP: 20 calls, nothing new"]
    if not table.wants(*names):
        return
    table.heading(f"Shared state, {size:,} events")
    make = _pairs(folder, size)
    shared, tracked = make(True), make(False)
    by_git = Run(f"sh -c '{COMMIT_PULL_PUSH}'", tracked.ours, tracked.diverge, name="git commit, pull and push")
    table.row(names[0], Run("anvil-merge sync", shared.ours, shared.diverge), by_git)
    sh("anvil-merge sync", shared.ours)
    table.row(names[1], Run("anvil-merge sync", shared.ours), Run("git fetch -q", shared.ours))
    task = shared.author.ready[0]
    release = f"anvil-merge release {task} || true"
    table.row(names[2], Run(f"anvil-merge claim {task}", shared.ours, release))
    for name, script in ((names[3], API_CLAIMS.format(task=task)), (names[4], MCP_SYNCS)):
        (folder / "script.py").write_text(script)
        table.row(name, Run(f"python {folder / 'script.py'}", shared.ours, release))


def growth(folder: Path, table: Table, syncs: int) -> None:
    """Print how much a clone's .git grows, with no gc, as it syncs a log that starts at 10 MB."""
    if not table.wants("sync, growth of .git"):
        return
    pair = _pairs(folder, 20_000)(True)
    parts = {"git's objects": pair.ours / ".git/objects", "the live log": pair.ours / ".git/anvil"}
    before = {name: _sizes(path) for name, path in parts.items()}
    for _ in range(syncs):
        pair.diverge()
        Project(pair.ours).sync()
    print(f"\n{syncs:,} syncs of a 10 MB log, with {NEW_EVENTS} new events on each side, grew .git by:\n")
    for name, path in parts.items():
        size, blocks = (now - then for now, then in zip(_sizes(path), before[name], strict=True))
        print(f"- {name}: {size / 1e6:.1f} MB, which take {blocks / 1e6:.1f} MB on disk")


def _sizes(folder: Path) -> tuple[int, int]:
    """Return the bytes in a folder's files, and in the disk blocks that hold them."""
    found = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum(file.st_size for file in found), sum(file.st_blocks * 512 for file in found)


def play(folder: Path, table: Table) -> None:
    """BENCHMARK_SYNCS=1000 measures the growth at full length, which takes minutes."""
    for size in (1_000, 100_000):
        syncing(folder, table, size)
    growth(folder, table, int(os.environ.get("BENCHMARK_SYNCS", "50")))
