"""board."""

import gc
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import click

from anvil_merge.api import Project
from anvil_merge.cli.output import examples, open_project
from anvil_merge.cli.safe_printing import out, say
from anvil_merge.errors import Refusal, describe


@click.command(epilog=examples("board --open", "board --watch --open", "board fleet.html"))
@click.argument("file", required=False)
@click.option("--watch", is_flag=True, help="Keep the file fresh until Ctrl-C. In shared state this syncs.")
@click.option(
    "--every",
    type=click.IntRange(1, 86_400),
    default=10,
    metavar="SECONDS",
    help="How often, with --watch. Default: 10.",
)
@click.option("--open", "show", is_flag=True, help="Show it in your browser.")
def board(file: str | None, watch: bool, every: int, show: bool) -> None:
    """Write an HTML page of who is on what, and what needs you.

    It needs no server and no network. Without FILE it goes into git's own folder. Its path is printed.
    """
    project = open_project()
    path = project.board(file, every if watch else 0, sync=watch)
    out([path])
    sys.stdout.flush()
    if watch:
        if show:  # starting a browser may not return until it is closed
            Thread(target=_open_in_browser, args=[path], daemon=True).start()
        with suppress(KeyboardInterrupt):
            _keep_fresh(project, path, every)
    elif show:
        _open_in_browser(path)


def _open_in_browser(path: str) -> None:
    import webbrowser

    if not webbrowser.open(Path(path).as_uri()):
        say("no browser was found. Open that file in one, or set BROWSER.")


def _keep_fresh(project: Project, path: str, seconds: int) -> None:
    """Write the page again and again. A round may fail, as in the middle of a merge. What lasts is said only once."""
    gc.enable()  # other commands are too short to need it
    said: list[str] = []
    try:
        while True:
            said, new = project.notices.copy(), [notice for notice in project.notices if notice not in said]
            for notice in new:
                say(notice)
            project.notices.clear()
            time.sleep(seconds)
            try:
                project.board(path, seconds, sync=True)
            except (Refusal, OSError) as problem:
                project.notices.append(describe(problem))
    finally:  # Ctrl-C may come in the middle of a round, and the command says what is left as it ends
        project.notices[:] = [notice for notice in project.notices if notice not in said]
