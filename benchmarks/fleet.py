"""What it costs to look at the whole clone: 20 worktrees and 200 unmerged branches, each with a log of its own."""

import shutil
from pathlib import Path

from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

LOG = ".anvil/events.jsonl"
WORKTREES, BRANCHES, FORKS = 20, 200, 10
SPARE_TASKS = 100  # for the timed claims to take

PYTHON_CLAIMS = """
from anvil_merge.api import Project
project = Project(actor="bench")
for _ in range(10):
    project.release(project.claim_next(here={here})["id"])
"""
MCP_CLAIMS = """
import anyio, os
from mcp import ClientSession, StdioServerParameters, stdio_client
async def main():
    server = StdioServerParameters(command="anvil-merge", args=["mcp", "--actor", "bench"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        for _ in range(10):
            assert not (await client.call_tool("claim_next", {{"here": {here}}})).isError
            assert not (await client.call_tool("release", {{}})).isError
anyio.run(main)
"""


def play(folder: Path, table: Table) -> None:
    if table.wants("fleet: status --all, next, claim --next, claim_next, diff, conflicts BRANCH, first call"):
        for size in (1_000, 10_000):
            table.heading(f"{size:,} events, {WORKTREES} worktrees, {BRANCHES} branches")
            repo = build(folder / f"fleet-{size}", size)
            _commands(repo, table)
        _programs(repo, table)


def build(folder: Path, size: int) -> Path:
    """Return the main worktree. Each branch forks from one of main's last commits, claims a task and notes progress."""
    repo = folder / "repo"
    (repo / ".anvil").mkdir(parents=True)
    (repo / ".anvil/config.yaml").write_text("events_storage: git\n")
    sh("git init -qb main", repo)
    author = Author(anvil=False)
    tasks = [f"T-{number:010x}" for number in range(BRANCHES + SPARE_TASKS)]
    for task in tasks:
        author.add("task.created", "task", task, id=task, title=task, status="ready", likely_files=[f"{task}.py"])
    log = author.work(size - len(author.lines) - 10 * FORKS).take()
    for fork in range(FORKS):
        log += author.work(10).take()
        (repo / LOG).write_bytes(log)
        sh("git add -A && git commit -qm main", repo)
        for number in range(fork, BRANCHES, FORKS):
            (repo / LOG).write_bytes(log + author.fork(f"agent-{number}").work(5, [tasks[number]]).take())
            commit = "$(git commit-tree -p HEAD -m work $(git write-tree))"
            sh(f"git add {LOG} && git branch agent-{number} {commit}", repo)
    sh("git reset -q --hard", repo)
    for number in range(WORKTREES):
        sh(f"git worktree add -q ../agent-{number} agent-{number}", repo)
    sh("anvil-merge install && anvil-merge status", repo)
    return repo


def _commands(repo: Path, table: Table) -> None:
    def run(command: str, before: str = "") -> Run:
        return Run(f"anvil-merge {command}", repo, before)

    def forget() -> None:
        shutil.rmtree(repo / ".git/anvil/project/elsewhere", ignore_errors=True)

    table.row("status --all, first call", Run("anvil-merge status --all", repo, forget))
    sh("anvil-merge status --all", repo)
    table.row("status --all", run("status --all"), run("status"))
    note = """cd ../agent-0 && anvil-merge append progress.noted T-0000000000 --payload '{"notes": "on"}'"""
    table.row("status --all, after a write elsewhere", run("status --all", note), run("status", note))
    table.row("next", run("next"), run("next --here"))
    give_back = "anvil-merge release --actor bench || true"
    spare = f"T-{BRANCHES + SPARE_TASKS - 1:010x}"
    table.row(
        "claim --next",
        run("claim --next --actor bench", give_back),
        run(f"claim {spare} --here --actor bench", give_back),
    )
    sh(give_back, repo)
    table.row("diff", run("diff main...agent-9"))
    table.row("conflicts BRANCH", run("conflicts agent-9"))


def _programs(repo: Path, table: Table) -> None:
    for name, program in (("Python", PYTHON_CLAIMS), ("MCP", MCP_CLAIMS)):
        for here in (False, True):
            (repo.parent / f"{name}-{here}.py").write_text(program.format(here=here))
        alone = Run(f"python ../{name}-True.py", repo, name="the same with here=True")
        table.row(f"claim_next and release, 10 times by {name}", Run(f"python ../{name}-False.py", repo), alone)
