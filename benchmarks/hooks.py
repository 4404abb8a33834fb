"""Setting a clone up, and what the hooks add to commits that leave the log alone."""

from pathlib import Path

from benchmarks.logs import Author
from benchmarks.timing import Run, Table, sh

SIZES = (1_000, 100_000)
_NAMES = ("`install`", "`doctor`", "`status` that mends the hooks", "commit of code", "commit of a document")


def play(folder: Path, table: Table, sizes: tuple[int, ...] = SIZES) -> None:
    for size in sizes if table.wants(*_NAMES) else ():
        repo = folder / f"hooks-{size}"
        (repo / ".anvil").mkdir(parents=True)
        (repo / ".anvil/events.jsonl").write_bytes(Author(anvil=False).work(size).take())
        sh("git init -q && touch code.py notes.md && git add -A && git commit -qm base", repo)
        sh("anvil-merge install && anvil-merge status", repo)
        table.heading(f"Set-up and hooks, at {size:,} events")
        table.row("`install`", Run("anvil-merge install", repo, "anvil-merge uninstall"))
        table.row("`doctor`", Run("anvil-merge doctor", repo))
        mending = Run("anvil-merge status", repo, "anvil-merge status && rm .git/anvil-merge/hooks/pre-commit")
        table.row("`status` that mends the hooks", mending, Run("anvil-merge status", repo, "anvil-merge status"))
        for kind, name in (("code", "code.py"), ("a document", "notes.md")):
            edit = f"echo more >>{name} && git add {name}"
            unhooked = Run("git commit --no-verify -qm edit", repo, edit)
            table.row(f"commit of {kind}", Run("git commit -qm edit", repo, edit), unhooked)
