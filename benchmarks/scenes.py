"""What is timed, for one kind and size of log."""

import json
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.logs import PRD, Author, in_local_mode
from benchmarks.timing import Run, Table, sh

LOG = ".anvil/events.jsonl"
NO_HOOKS = "git -c core.hooksPath=/dev/null -c core.attributesFile=/dev/null"  # the second names our filters
_INSTALL = "anvil-merge install --hook-files"  # hooks in config would run despite NO_HOOKS

APPENDS = """
from anvil_merge.api import Project
project = Project(actor="bench")
with project.batch():
    for n in range(10_000):
        project.append("progress.noted", "{task}", {{"notes": f"step {{n}} is done"}})
"""
SINGLE_APPENDS = APPENDS.replace("with project.batch():", "if True:").replace("10_000", "100")
MCP_CALLS = """
import anyio, os
from mcp import ClientSession, StdioServerParameters, stdio_client
async def main():
    server = StdioServerParameters(command="anvil-merge", args=["mcp", "--actor", "bench"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        for _ in range(50):
            assert not (await client.call_tool("show", {{"id": "{task}"}})).isError
            note = {{"action": "progress.noted", "target": "{task}", "payload": {{"notes": "x"}}}}
            assert not (await client.call_tool("append", note)).isError
anyio.run(main)
"""


class Stage:
    """A repository whose branches `ours`, `theirs` and `rival` each add 50 events to `main`."""

    def __init__(self, folder: Path, table: Table, anvil: bool, size: int) -> None:
        self.folder, self.table, self.size, self.repo = folder, table, size, folder / "repo"
        self.author = author = Author(anvil)
        self.base = author.work(size - len(author.lines)).take()
        self.python = Run("python -c pass", folder)
        (self.repo / ".anvil").mkdir(parents=True)
        self.write(".anvil/config.yaml", b"project_name: p\nproject_id: p\nevents_storage: git\n")
        self.write(".anvil/.gitattributes", b"events.jsonl merge=union\n")
        self.write(".anvil/prd.md", PRD.encode())
        self.write(LOG, self.base)
        self.sh("git init -qb main && git add -A && git commit -qm base && git remote add origin .")
        self.sh(_INSTALL)
        (folder / "main").write_bytes(self.base)
        for name, tasks in (("ours", author.ready[:4]), ("theirs", author.ready[4:8]), ("rival", author.ready[1:5])):
            (folder / name).write_bytes(self.base + author.fork(name).work(50, tasks).take())
            self.sh(f"{NO_HOOKS} checkout -qb {name} main && cp ../{name} {LOG} && {NO_HOOKS} commit -qam {name}")
        self.objects = set(self.repo.glob(".git/objects/*/*"))

    def write(self, name: str, data: bytes) -> None:
        (self.repo / name).write_bytes(data)

    def sh(self, command: str) -> str:
        return sh(command, self.repo)

    def run(self, command: str, before: str = "", name: str = "") -> Run:
        return Run(command, self.repo, before, name=name)

    def reset(self, branch: str = "ours", then: str = "anvil-merge status") -> None:
        """git does not compress a blob that it already has, so also delete those that a run made."""
        shutil.rmtree(self.repo / ".git/anvil/project/pending", ignore_errors=True)  # or a run's writes come back
        self.sh(f"{NO_HOOKS} checkout -qfB work {branch} && git clean -qf .anvil && {then}")
        for path in set(self.repo.glob(".git/objects/*/*")) - self.objects:
            path.unlink()

    def add_long_branch(self, commits: int) -> None:
        """Make the branch `long` from `main`, with five events in each commit."""
        self.reset("main", ":")
        branch = self.author.fork("long")
        for _ in range(commits):
            with (self.repo / LOG).open("ab") as log:
                log.write(branch.work(5).take())
            self.sh(f"{NO_HOOKS} -c core.compression=1 commit -qam step")
        self.sh("git branch long && git update-ref refs/remotes/origin/main main")
        self.objects = set(self.repo.glob(".git/objects/*/*"))

    def drive(self, name: str, base: str, ours: str, theirs: str) -> None:
        copy = f"cp {ours} merged"
        peer = Run(f"git merge-file --union merged {base} {theirs}", self.folder, copy, name="git merge-file --union")
        self.table.row(name, Run(f"anvil-merge driver {base} merged {theirs}", self.folder, copy), peer)


def merging(stage: Stage) -> None:
    stage.drive("driver, no conflict", "main", "ours", "theirs")
    stage.drive("driver, competing claims", "main", "ours", "rival")
    if stage.size > 100_000:
        stage.table.row("`verify`", Run("anvil-merge verify", stage.repo, lambda: stage.reset(then=":")))
        return
    union = f"{NO_HOOKS} merge -q theirs"
    attributes = stage.repo / ".git/info/attributes"
    installed = attributes.read_bytes()

    def prepare(text: bytes) -> None:
        attributes.write_bytes(text)
        stage.reset()

    peer = Run(union, stage.repo, lambda: prepare(b""), name="merge=union")
    stage.table.row("whole `git merge`", Run("git merge -q theirs", stage.repo, lambda: prepare(installed)), peer)
    attributes.write_bytes(installed)


def reading(stage: Stage, beside_anvil: bool) -> None:
    """anvil rebuilds its database after any change to the log, so the rows are in the order that needs fewest."""

    def row(name: str, before: str, anvil_before: str) -> None:
        peer = stage.run("anvil status", anvil_before) if beside_anvil else None
        stage.table.row(name, stage.run("anvil-merge status", before), peer)

    stage.sh(f"{NO_HOOKS} checkout -qf main")
    stage.sh("cp ../ours ../merged && anvil-merge driver ../main ../merged ../theirs")
    own = "merge" if stage.author.anvil else "state"
    row("cold rebuild", f"rm -f .anvil/{own}.db", "rm -f .anvil/state.db*")
    row("`status`, warm", "anvil-merge status", "anvil status")

    # We do not claim in anvil's logs, so there we take the same history, less the line that makes it anvil's.
    twin, task = stage.folder / "twin", stage.author.ready[-1]
    (twin / ".anvil").mkdir(parents=True)
    (twin / "log").write_bytes(stage.base.replace(b"state.initialized", b"state.noted"))
    ours = Run(f"anvil-merge claim {task}", twin, f"cp log {LOG} && anvil-merge status")
    tidy = f"{NO_HOOKS} checkout -qf main && rm -rf .git/refs/heads/agent && anvil status"
    peer = stage.run(f"anvil claim {task} --actor a --force", tidy, "anvil claim")
    stage.table.row("`claim`, warm", ours, peer if beside_anvil else None)

    # Each run takes turns between two logs, so that anvil never finds the one that its database holds.
    other = f"cmp -s ../merged .git/seen && cp ../ours {LOG} || cp ../merged {LOG}; cp {LOG} .git/seen"
    row("first read after a merge", f"cp ../ours {LOG} && anvil-merge status && cp ../merged {LOG}", other)


def hooks(stage: Stage) -> None:
    stage.reset()
    stage.write(LOG, (stage.folder / "ours").read_bytes() + stage.author.fork("more").work(20).take())
    stage.sh("git add -A && anvil-merge scan --staged")
    gate = stage.run(".git/hooks/pre-commit")
    if stage.author.anvil:  # the hook then looks for the commit's claims on the other branches, through a cache
        cold = stage.run(gate.command, "rm -rf .git/anvil/project/elsewhere")
        stage.table.row("pre-commit, first look at the other branches", cold)
    stage.table.row("pre-commit, 20 new events", gate, stage.run("git diff --cached"))
    if stage.size <= 10_000:
        peer = Run(f"detect-secrets-hook --no-verify {LOG}", stage.repo, codes=(0, 1), name="detect-secrets-hook")
        stage.table.row("pre-commit, 20 new events", gate, peer)
    if stage.size <= 1_000:
        stage.table.row("start-up: pre-commit", gate, stage.python)
        switch = f"git reset -q --hard ours && anvil-merge status && {NO_HOOKS} reset -q --hard theirs"
        for hook in ("post-merge 0", "post-rewrite rebase", "post-checkout ours theirs 1"):
            stage.table.row(f"start-up: {hook.split()[0]}", stage.run(f".git/hooks/{hook}", switch), stage.python)
        (stage.folder / "push").write_text(f"refs/heads/x {stage.sh('git rev-parse ours')} refs/heads/x {'0' * 40}\n")
        stage.sh("git update-ref refs/remotes/origin/main main")
        stage.table.row("start-up: pre-push", stage.run("sh -c '.git/hooks/pre-push origin . <../push'"), stage.python)
        driver = Run("anvil-merge driver main merged theirs", stage.folder, "cp ours merged")
        stage.table.row("start-up: driver", driver, stage.python)
        stage.table.row("start-up: `status`", stage.run("anvil-merge status", "anvil-merge status"), stage.python)


def other_commands(stage: Stage) -> None:
    stage.reset()
    task = stage.author.ready[0]
    stage.sh(f"cp ../ours {LOG} && anvil-merge driver ../main {LOG} ../rival && anvil-merge status")
    for command in ("log", "log -n 20", f"log {task}", f"show {task}", "conflicts", "verify", "scan"):
        stage.table.row(f"`{command.replace(task, 'TASK')}`", stage.run(f"anvil-merge {command}"))
    if stage.table.wants("`keep`"):
        loser = json.loads(stage.sh("anvil-merge conflicts --json"))["conflicts"][0]["claim_id"]
        (stage.folder / "contested").write_bytes((stage.repo / LOG).read_bytes())
        again = partial(stage.reset, then=f"cp ../contested {LOG} && anvil-merge status")
        stage.table.row("`keep`", Run(f"anvil-merge keep {loser}", stage.repo, again))
    scripts = {"10,000 appends in a batch": APPENDS, "100 single appends": SINGLE_APPENDS, "100 MCP calls": MCP_CALLS}
    for name, script in scripts.items():
        (stage.folder / "script.py").write_text(script.format(task=task))
        stage.table.row(name, Run("python ../script.py", stage.repo, stage.reset))
    stage.table.row("`compact`", Run("anvil-merge compact", stage.repo, stage.reset))
    if stage.table.wants("`migrate`"):
        local = stage.folder / "local"
        (stage.folder / "sequence").write_bytes(in_local_mode(stage.base))
        local.mkdir()
        prepare = f"rm -rf .anvil && mkdir .anvil && cp ../sequence {LOG}"
        stage.table.row("`migrate`", Run("anvil-merge migrate --git-events", local, prepare))


def long_branches(stage: Stage) -> None:
    if not stage.table.wants("pre-push, 200 commits", "rebase, 50 commits"):
        return
    stage.add_long_branch(200)
    (stage.folder / "push").write_text(f"refs/heads/x {stage.sh('git rev-parse long')} refs/heads/x {'0' * 40}\n")
    stage.table.row("pre-push, 200 commits", stage.run("sh -c '.git/hooks/pre-push origin . <../push'"))
    if stage.size > 10_000:  # git alone takes minutes to compress 50 versions of such a log
        return
    installed = partial(stage.reset, "long~150", f"{_INSTALL} && anvil-merge status")
    plain = partial(stage.reset, "long~150", "rm -f .git/info/attributes")
    union = Run(f"{NO_HOOKS} rebase -q theirs", stage.repo, plain, name="merge=union")
    stage.table.row("rebase, 50 commits", Run("git rebase -q theirs", stage.repo, installed), union)
    stage.sh(_INSTALL)


def other_shapes(stage: Stage) -> None:
    folder, author = stage.folder, stage.author
    if stage.table.wants("driver, 20,000 new events a side"):
        for name in ("far", "away"):
            (folder / name).write_bytes(stage.base + author.fork(name).work(20_000).take())
        stage.drive("driver, 20,000 new events a side", "main", "far", "away")
    if stage.table.wants("driver, a history of 500 merges"):
        tip, parts = Author(author.anvil), []
        for number in range(500):
            one, other = (tip.fork(f"{name}{number}").work(stage.size // 1000) for name in "ab")
            pairs = zip(one.lines, other.lines, strict=True)
            parts += [tip.take(), *(line + b"\n" for pair in pairs for line in sorted(pair, key=_instant))]
            tip = one.fork("tip")
        base = b"".join(parts)
        (folder / "forked").write_bytes(base)
        for name in ("left", "right"):
            (folder / name).write_bytes(base + tip.fork(name).work(50).take())
        stage.drive("driver, a history of 500 merges", "forked", "left", "right")


def one_hot_file(stage: Stage) -> None:
    """One actor holds many claims that all list one file. Four times as many should cost about four times as much."""
    for count in (1_000, 4_000, 16_000) if stage.table.wants("claims by one actor on one file") else ():
        author, project = Author(anvil=False), stage.folder / f"hot-{count}"
        for number in range(count):
            task, claim = f"T-{number:010x}", f"C-{number:010x}"
            author.add("task.created", "task", task, id=task, title=task, status="ready")
            author.add("claim.created", "claim", claim, id=claim, task_id=task, expected_files=["hot.py"])
        (project / ".anvil").mkdir(parents=True)
        (project / LOG).write_bytes(author.take())
        cold = Run("anvil-merge status", project, "rm -f .anvil/state.db")
        stage.table.row(f"{count:,} claims by one actor on one file, cold `status`", cold)


def entangled(stage: Stage) -> None:
    """Every task lists one of 50 files, so a dispute reaches a fiftieth of the history and not four tasks."""
    if stage.table.wants("driver, competing claims, tasks share files"):
        for name in ("main", "ours", "rival"):
            text = (stage.folder / name).read_bytes()
            shared = re.sub(rb"src/T-([0-9a-f]{2})[0-9a-f]+", lambda found: b"src/%d" % (int(found[1], 16) % 50), text)
            (stage.folder / f"{name}.shared").write_bytes(shared.replace(b'"generation"', b'"force":true,"generation"'))
        stage.drive("driver, competing claims, tasks share files", "main.shared", "ours.shared", "rival.shared")


def _instant(line: bytes) -> str:
    return str(json.loads(line)["timestamp"]).rstrip("Z")


def play(stage: Stage, beside_anvil: bool) -> None:
    anvil, size = stage.author.anvil, stage.size
    whose = "anvil's" if anvil else "our"
    stage.table.heading(f"{size:,} events, {whose} log, {len(stage.base) / 1e6:.1f} MB")
    scenes: list[Callable[[Stage], None]] = [merging, partial(reading, beside_anvil=beside_anvil), hooks]
    if not anvil and size in (1_000, 100_000):
        scenes += [other_commands, long_branches]
    if not anvil and size == 100_000:
        scenes += [other_shapes, one_hot_file, entangled]
    for scene in scenes:
        scene(stage)
    shutil.rmtree(stage.folder)
