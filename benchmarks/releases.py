"""Everyday commands on a small log, beside another installed release. Each has a repository of its own."""

from functools import partial
from pathlib import Path

from benchmarks.scenes import LOG, NO_HOOKS, Stage
from benchmarks.timing import Release, Run, Table

SIZE = 1_000


def _runs(stage: Stage, release: Release) -> dict[str, Run]:
    """Return each row's command, with what puts the repository in the state for it."""
    stage.add_long_branch(50)
    task = stage.author.ready[-1]
    (stage.folder / "push").write_text(f"refs/heads/x {stage.sh('git rev-parse ours')} refs/heads/x {'0' * 40}\n")
    (stage.folder / "more").write_bytes((stage.folder / "ours").read_bytes() + stage.author.fork("x").work(20).take())

    def run(command: str, then: str = ":", branch: str = "ours") -> Run:
        before = partial(stage.reset, branch, f"anvil-merge status && {then}")
        return Run(command, stage.repo, before, name=release.name, release=release)

    looked_around = "anvil-merge next"  # the first look at the other branches fills a cache
    note = f"""append progress.noted {task} --payload '{{"notes": "done"}}'"""
    return {
        "`claim`": run(f"anvil-merge claim {task}", looked_around),
        "`task add`": run("anvil-merge task add new"),
        "`note`": run(f"anvil-merge {f'note {task} done' if release.offers('note') else note}"),
        "`submit`": run(f"anvil-merge submit {task} --command true", f"anvil-merge claim {task}"),
        "the driver": run("anvil-merge driver ../main ../merged ../theirs", "cp ../ours ../merged"),
        "pre-commit": run(".git/hooks/pre-commit", f"cp ../more {LOG} && git add -A"),
        "post-merge": run(".git/hooks/post-merge 0", f"{NO_HOOKS} reset -q --hard theirs"),
        "pre-push": run("sh -c '.git/hooks/pre-push origin . <../push'"),
        "`status`": run("anvil-merge status", "anvil-merge status"),
        "`next`": run("anvil-merge next", looked_around),
        "a rebase of 50 commits": run("git rebase -q theirs", branch="long"),
    }


def play(folder: Path, table: Table, releases: list[Release]) -> None:
    table.heading(f"Everyday commands, {SIZE:,} events")
    columns = []
    for number, release in enumerate(releases):
        with release.in_use():
            columns.append(_runs(Stage(folder / str(number), table, anvil=False, size=SIZE), release))
    for name in columns[0]:
        table.row(name, *(column[name] for column in columns))
