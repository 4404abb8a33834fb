"""What pending writes cost, and upkeep on a log that has been compacted before."""

from pathlib import Path

from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

_WRITE = "anvil-merge task add new --actor bench"
_CLEAN = "git stash clear && rm -rf .git/anvil/project/pending && git reset -q --hard base && git clean -qfd"
_STATUS = "anvil-merge status"

# Each row is a command, and what is done ahead of it.
_ROWS = {
    "a write": (_WRITE, _WRITE),
    "the first write after a commit": (_WRITE, f"{_WRITE} && git -c core.compression=1 commit -qam work"),
    "`status` that puts a write back": (_STATUS, f"{_WRITE} && git checkout -q -- .anvil"),
    "`status` while a stash holds a write": (_STATUS, f"{_WRITE} && git -c core.compression=1 stash -q"),
    "`discard`": ("anvil-merge discard", _WRITE),
}
_AGAIN = "`compact` again, after one write"


def play(folder: Path, table: Table) -> None:
    if not table.wants(*_ROWS, _AGAIN):
        return
    for size in (1_000, 30_000):
        repo = _project(folder / f"upkeep-{size}", size)
        table.heading(f"Pending writes and compaction, {size:,} events")
        for name, (command, before) in _ROWS.items():
            table.row(name, Run(command, repo, f"{_CLEAN} && {before}"))
        if table.wants(_AGAIN):
            sh(f"{_CLEAN} && anvil-merge compact", repo)
            table.row(_AGAIN, Run("anvil-merge compact", repo, _WRITE))
            archived = _archived_bytes(repo)
            sh(f"{_WRITE} && anvil-merge compact", repo)
            print(f"| what that adds to the archive | {_archived_bytes(repo) - archived:,} bytes | | | |", flush=True)


def _project(repo: Path, size: int) -> Path:
    (repo / ".anvil").mkdir(parents=True)
    author = Author(anvil=False)
    (repo / ".anvil/events.jsonl").write_bytes(author.work(size - len(author.lines)).take())
    sh(f"git init -qb main && git add -A && git commit -qm base && git tag base && {_STATUS}", repo)
    return repo


def _archived_bytes(repo: Path) -> int:
    return sum(path.stat().st_size for path in repo.glob(".anvil/events-archive-*"))
