"""How often landing is recognised in a real history, and what it costs `next`.

Run `python -m benchmarks.landing [REPOSITORY]` for the first part alone. It replays this repository by default.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from anvil_merge.git import patch_ids
from anvil_merge.git.patch_ids import Change, Query
from anvil_merge.git.repo import Repo
from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

BEHIND = 5  # how many commits the target gains while a branch is open
TASKS, COMMITS, WAITING = 5_000, 50_000, 100
TRAILER = "task: T-4f2a9c"


def play(folder: Path, table: Table) -> None:
    if table.wants("landing: a real history"):
        replay(Path(__file__).parents[1], folder / "replay")
    if table.wants("landing: next, status"):
        table.heading(f"{TASKS:,} done tasks, each squashed, {COMMITS:,} commits, {WAITING} tasks that depend on them")
        ours, plain = (build(folder / name, with_code=name == "code") for name in ("code", "plain"))
        forget = "python -c \"import sqlite3 as s; s.connect('.git/anvil/project/clone.db', isolation_level=None)"
        forget += '.execute(\\"DELETE FROM facts WHERE name = \'landed\'\\")"'
        for command in ("next", "status"):
            run = Run(f"anvil-merge {command}", ours)
            table.row(f"landing: {command}, first in a clone", run._replace(before=forget))
            table.row(f"landing: {command}", run, run._replace(folder=plain, name="with no code recorded"))


def replay(source: Path, folder: Path) -> None:
    """Print how each kind of merge is judged. Only the rows named "not merged" should never be called landed."""
    sh(f"git clone -q --no-tags '{source}' '{folder}'", Path())
    sh("git config user.name bench && git config user.email bench@example.com", folder)
    repo, cases, landed = Repo(str(folder)), Counter[str](), Counter[str]()
    for kind, change, tip in _cases(repo):
        query = Query(change.commit, change.patch_id, change.parts, TRAILER, frozenset(change.parts), change.start, 0)
        cases[kind] += 1
        landed[kind] += bool(patch_ids.search(repo, tip, {"": query})[""].found_in)
    print(f"\n### {sh('git rev-list --count origin/HEAD', folder)} real commits\n")
    print("| the work was | cases | called landed |\n|---|--:|--:|")
    print(*(f"| {kind} | {cases[kind]} | {landed[kind]} |" for kind in sorted(cases)), sep="\n")


def _cases(repo: Repo) -> Iterator[tuple[str, Change, str]]:
    """Move each run of real commits onto an older commit, as a branch. The real commits are then its rebase.

    Where they do not apply there, the branch's side of each conflict is taken, so the real ones differ from it.
    """
    for run in _runs(repo):
        before, start = f"{run[0]}^", repo.commit(f"{run[0]}~{BEHIND + 1}")
        if not start or not (applied := _pick(repo, start, run) or _pick(repo, start, run, "-Xtheirs")):
            continue
        branch, conflict = applied
        change = patch_ids.describe(repo, branch, repo.commit(before))
        if not change.patch_id:
            continue
        squash = ("commit-tree", f"{run[-1]}^{{tree}}", "-p", before, "-m")
        yield "merged", change, repo.ask(*squash, "merge", "-p", branch)
        yield f"squashed{conflict}", change, repo.ask(*squash, "squash")
        yield f"rebased{conflict}", change, run[-1]
        if conflict:
            yield f"squashed{conflict}, with a Task line", change, repo.ask(*squash, f"squash\n\n{TRAILER}")
        yield "not merged", change, repo.commit(before)
        if len(run) > 1:
            yield "not merged but for some of its commits", change, run[-2]


def _runs(repo: Repo) -> Iterator[list[str]]:
    """Cut the history into runs of one to four commits, each the only parent of the next."""
    sizes, run = cycle((1, 2, 3, 4)), list[str]()
    size = next(sizes)
    for line in repo.ask("rev-list", "--topo-order", "--reverse", "--no-merges", "--parents", "HEAD").split("\n"):
        commit, *parents = line.split()
        if run and (len(run) == size or parents != run[-1:]):
            yield run
            run, size = [], next(sizes)
        run.append(commit)
    yield run


def _pick(repo: Repo, start: str, run: list[str], *options: str) -> tuple[str, str] | None:
    repo.run("checkout", "-qf", "--detach", start)
    if repo.attempt("cherry-pick", *options, *run).returncode:
        repo.attempt("cherry-pick", "--abort")
        return None
    return repo.commit("HEAD"), ", after a conflict" if options else ""


def build(folder: Path, with_code: bool) -> Path:
    """Make a shared project in which every tenth commit is the squash of a task, whose own commit is gone."""
    (folder / ".anvil").mkdir(parents=True)
    sh("git init -qb main", folder)
    stream = "".join(
        f"commit refs/heads/main\ncommitter a <a@example.com> {1_700_000_000 + number} +0000\ndata 5\nwork\n\n"
        f"M 644 inline src{number % 20}/file{number % 400}.py\ndata 12\nx = {number:07}\n\n"
        for number in range(COMMITS)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    sh("git reset -q --hard", folder)
    commits = sh("git rev-list --reverse main", folder).split()
    squashes = range(COMMITS // TASKS - 1, COMMITS, COMMITS // TASKS)
    ids = patch_ids.patch_ids(Repo(str(folder)), [commits[at] for at in squashes])
    author = Author(anvil=False)
    for at in squashes:
        task, claim, evidence = (f"{kind}-{at:010x}" for kind in "TCV")
        code = {"branch": f"agent/{task}", "commit_sha": commits[at][::-1], "start_sha": commits[at - BEHIND]}
        code = code | {"patch_id": ids[commits[at]]} if with_code else {}
        author.add("task.created", "task", task, id=task, title=task, status="ready")
        author.add("claim.created", "claim", claim, id=claim, task_id=task, claimed_by="base")
        author.add("evidence.submitted", "task", task, task_id=task, claim_id=claim, evidence_id=evidence, **code)
        author.add("task.applied", "task", task, task_id=task, reviewer="lead", decision="accepted")
    for at in squashes[:: TASKS // WAITING]:
        task = f"T-f{at:09x}"
        author.add("task.created", "task", task, id=task, title=task, status="ready", dependencies=[f"T-{at:010x}"])
    (folder / ".anvil/config.yaml").write_text("events_storage: git\n")
    (folder / ".anvil/events.jsonl").write_bytes(author.take())
    sh(f"git clone -q --bare . ../{folder.name}.git && git remote add origin ../{folder.name}.git", folder)
    sh("git fetch -q && anvil-merge share && anvil-merge next", folder)
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        replay(Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(__file__).parents[1], Path(scratch, "replay"))
