"""anvil as installed, after a sync, beside anvil in its own git mode after a union merge."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.logs import PRD, Author, in_local_mode
from benchmarks.timing import Run, Table, sh

_NEWS = "sync of 50 events, then `anvil status`"
_ALONE = "sync of 50 events, alone"
_IDLE = "sync with nothing new"
_REWRITE = "sync that rewrites the workspace, alone"
_REPLAY = "`anvil status` after a rewrite"
_CONFIG = "project_name: p\nproject_id: p\n"


class Machine:
    """A clone with a home folder of its own, in which anvil runs with no variable set."""

    def __init__(self, folder: Path, name: str) -> None:
        self.home, self.clone = folder / name, folder / name / "code"
        self.home.mkdir()
        shutil.copy(Path.home() / ".gitconfig", self.home)
        sh(f"git clone -q hub.git {name}/code", folder)
        self.prefix = f"env -u ANVIL_STATE_LAYOUT HOME={self.home}"
        find = "from anvil_merge.anvil.workspace import find; print(find('.').path)"
        self.workspace = Path(self.sh(f'{sys.executable} -c "{find}"'))

    def sh(self, command: str) -> str:
        return sh(f"{self.prefix} {command}", self.clone)

    def run(self, command: str, before: Callable[[], object] | str = "") -> Run:
        return Run(f"{self.prefix} sh -c '{command}'", self.clone, before)

    def write(self, lines: bytes) -> None:
        """Append a branch of the history as anvil would, under the next numbers."""
        with open(self.workspace / "events.jsonl", "r+b") as log:
            old = log.read()
            for number, line in enumerate(in_local_mode(lines).splitlines(), old.count(b"\n") + 1):
                log.write(line[: line.rindex(b'"id":')] + b'"id":"E%06d"}\n' % number)


def play(folder: Path, table: Table, sizes: tuple[int, ...] = (30_000,)) -> None:
    for size in sizes if table.wants(_NEWS, _ALONE, _IDLE, _REWRITE, _REPLAY) else ():
        table.heading(f"Beside anvil's own workspace, {size:,} events")
        _play(folder / f"bridge-{size}", table, size)


def _play(folder: Path, table: Table, size: int) -> None:
    folder.mkdir(parents=True)
    sh("git init -qb main --bare hub.git", folder)
    author = Author(anvil=True)
    base = author.work(size - len(author.lines)).take()
    ann, ben = Machine(folder, "ann"), Machine(folder, "ben")
    ann.workspace.mkdir(parents=True)
    (ann.workspace / "events.jsonl").write_bytes(in_local_mode(base))
    (ann.workspace / "config.yaml").write_text(_CONFIG)
    (ann.workspace / "prd.md").write_text(PRD)
    ann.sh("git commit -qm start --allow-empty && git push -q origin HEAD:main")
    ann.sh("anvil-merge share")
    ben.sh("anvil-merge sync")
    tasks = iter(author.ready)

    def news() -> None:
        """The other machine publishes 50 events."""
        task = next(tasks)
        ann.write(author.fork(f"ann-{task}").work(50, [task]).take())
        ann.sh("anvil-merge sync")

    def collision() -> None:
        """Both claim one task, and the other machine publishes first."""
        task = next(tasks)
        for machine, name in ((ann, "ann"), (ben, "ben")):
            machine.write(author.fork(f"{name}-{task}").work(1, [task]).take())
        ann.sh("anvil-merge sync")

    # anvil's first command builds its database, which is also all that it does after a rewrite.
    table.row(_REPLAY, ben.run("anvil status", lambda: (ben.workspace / "state.db").write_bytes(b"")))
    if table.wants(_NEWS):
        ben.sh("anvil status")
        table.row(_NEWS, ben.run("anvil-merge sync && anvil status", news), _union_merge(folder, author, base, ben))
    table.row(_ALONE, ben.run("anvil-merge sync", news))
    table.row(_IDLE, ben.run("anvil-merge sync"))
    table.row(_REWRITE, ben.run("anvil-merge sync", collision))


def _union_merge(folder: Path, author: Author, base: bytes, machine: Machine) -> Run:
    """Return anvil's next command in git mode, after a merge has added 50 lines.

    anvil then deletes its database and replays all, so the first run loses nothing by having none to delete.
    """
    state = folder / "tracked" / ".anvil"
    state.mkdir(parents=True)
    (state / "config.yaml").write_text(f"{_CONFIG}events_storage: git\n")
    (state / "events.jsonl").write_bytes(base)
    command = f"env ANVIL_STATE_LAYOUT=local HOME={machine.home} anvil status"
    tasks = iter(author.ready)

    def merge() -> None:
        task = next(tasks)
        with open(state / "events.jsonl", "ab") as log:
            log.write(author.fork(f"ann-{task}").work(50, [task]).take())

    return Run(command, state.parent, merge, name="anvil status")
