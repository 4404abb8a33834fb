"""driver, hook, textconv and mcp: the commands that programs call."""

import sys
from typing import BinaryIO

import click

from anvil_merge.cli import hook as hooks
from anvil_merge.cli.output import examples
from anvil_merge.cli.safe_printing import out
from anvil_merge.errors import Refusal
from anvil_merge.log.lines import split


@click.command(epilog=examples("driver base.jsonl ours.jsonl theirs.jsonl"))
@click.argument("base")
@click.argument("ours")
@click.argument("theirs")
@click.argument("path", required=False)
def driver(base: str, ours: str, theirs: str, path: str | None) -> None:
    """Merge three logs into OURS. Exit 3 is a conflict.

    PATH is the file's name in the repository, which tells a log from an archive.
    """
    from anvil_merge.cli.driver import run

    sys.exit(run(base, ours, theirs, *filter(None, [path])))


@click.command(context_settings={"ignore_unknown_options": True}, epilog=examples("hook pre-commit"))
@click.argument("name", type=click.Choice(hooks.HOOKS))
@click.argument("arguments", nargs=-1)
def hook(name: str, arguments: tuple[str, ...]) -> None:
    """Run one of the git hooks."""
    sys.exit(hooks.run(name, list(arguments)))


@click.command(epilog=examples("textconv .anvil/events.jsonl"))
@click.argument("file", type=click.File("rb"))
def textconv(file: BinaryIO) -> None:
    """Print a log as readable lines, for `git diff`."""
    from anvil_merge.cli.event_text import of_raw_line

    out(map(of_raw_line, filter(None, split(file.read()))))


@click.command(epilog=examples("mcp --project ~/src/links --actor agent-1 --tools worker"))
@click.option("--project", default=".", type=click.Path(exists=True, file_okay=False), help="Default: this folder.")
@click.option("--actor", help="Who writes, where a call names nobody.")
@click.option("--tools", type=click.Choice(["all", "worker"]), default="all", help="`worker` offers only the loop's.")
def mcp(project: str, actor: str | None, tools: str) -> None:
    """Serve the project to agents over stdio."""
    try:
        from anvil_merge.mcp.server import serve
    except ImportError:
        raise Refusal("the MCP server needs the `mcp` extra. Run `install.sh --mcp`.") from None
    serve(project, actor, worker_only=tools == "worker")
