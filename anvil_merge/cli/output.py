"""Results for a terminal, a pipe or a program."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from anvil_merge import errors
from anvil_merge.api import Project
from anvil_merge.cli.safe_printing import mask, safe, say
from anvil_merge.errors import Refusal

if TYPE_CHECKING:
    from rich.progress import Progress


def _answer_refusals_in_json(context: click.Context, _: click.Parameter, wanted: bool) -> bool:
    """Have a refusal printed as JSON too, on its way out of the command."""

    @contextmanager
    def printing_errors() -> Iterator[None]:
        try:
            yield
        except (Refusal, OSError) as problem:
            print_json(errors.as_json(problem))
            raise

    if wanted:
        context.with_resource(printing_errors())
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_answer_refusals_in_json, help="Print JSON, for programs."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
here_option = click.option(
    "--here", is_flag=True, help="Leave out the clone's other worktrees and branches. So does ANVIL_MERGE_HERE=1."
)
label_filter = click.option(
    "--label", "labels", multiple=True, help="Only tasks with this label. Repeatable: with all."
)
feature_filter = click.option("--feature", metavar="ID", help="Only this feature's tasks.")

actor_option = click.option(
    "--actor", help="Who writes. Default: ANVIL_ACTOR, then git's user.name. Beside anvil, anvil's default."
)

_COLOURS = {"ready": "cyan", "claimed": "yellow", "active": "yellow", "needs_review": "magenta", "done": "green"}


def examples(*commands: str) -> str:
    """Return a command's epilog. click does not wrap a paragraph that starts with a backspace."""
    return "\n".join(["\b", "Examples:", *(f"  anvil-merge {command}" for command in commands)])


def open_project(actor: str | None = None, attended: bool = False) -> Project:
    """Return the project of this folder. Notices that no result takes along are said at the end, as after a refusal.

    With `attended`, git may ask for a password if a person is at the terminal.
    """
    attended = attended and os.isatty(0) and os.isatty(2)
    # Results are masked as they are printed, together with everything else.
    project = Project(".", actor, progress=ProgressBar(), attended=attended, must_exist=False, redact=False)

    def say_notices() -> None:
        for notice in project.notices:
            say(notice)

    click.get_current_context().call_on_close(say_notices)
    return project


def print_json(value: Any) -> None:
    import orjson

    value = mask().value(value)
    try:
        text = orjson.dumps(value, option=orjson.OPT_INDENT_2)
    except orjson.JSONEncodeError:  # integers past 64 bits, and lone surrogates
        text = b"\xff"
    sys.stdout.buffer.write((text if text.isascii() else json.dumps(value, indent=2).encode()) + b"\n")


def table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns on a terminal. In a pipe, print a line a row, with the title and tabs between."""
    cells = [list(map(safe, row)) for row in mask().rows([list(map(str, row)) for row in rows])]
    if not sys.stdout.isatty():
        sys.stdout.writelines("\t".join([title.lower().removesuffix("s"), *row]) + "\n" for row in cells)
    elif cells:
        cells = [row + [""] * (len(headers) - len(row)) for row in cells]
        widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
        widths[-1] = 0
        click.secho(title, bold=True)
        click.secho("  " + "  ".join(map(str.ljust, headers, widths)).rstrip(), dim=True)
        lines = ("  ".join(_coloured(cell, width) for cell, width in zip(row, widths, strict=True)) for row in cells)
        sys.stdout.writelines([*(f"  {line.rstrip()}\n" for line in lines), "\n"])


def _coloured(cell: str, width: int) -> str:
    return click.style(cell.ljust(width), fg=_COLOURS[cell]) if width and cell in _COLOURS else cell.ljust(width)


class ProgressBar:
    """A bar on stderr, for work that is long enough to be told of its progress."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def __call__(self, step: str, done: float) -> None:
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task(step, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=step, completed=done, refresh=True)
        if done >= 1:
            self._bar.stop()
            self._bar = None
