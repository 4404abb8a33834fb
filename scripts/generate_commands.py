"""Write docs/reference/commands.md from the commands' own help.

Run `.venv/bin/python scripts/generate_commands.py` after a change to a command. A test fails until you do.
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from anvil_merge.cli.group import SECTIONS, cli
from anvil_merge.cli.output import actor_option, json_option

TARGET = Path(__file__).resolve().parents[1] / "docs/reference/commands.md"

OPENING = """\
# Commands

<!-- scripts/generate_commands.py writes this page from the commands' help. Do not edit it. -->

`anvil-merge COMMAND --help` gives the same text, with examples.
See also [Output, errors and variables](conventions.md). These options mean the same wherever a command has them:"""


@click.command(add_help_option=False)
@actor_option
@json_option
def common() -> None:
    """Holds the options that are described once, at the top of the page."""


def leaves(name: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    """Yield a command, or each of a group's, with its full name."""
    if isinstance(command, click.Group):
        for subname, subcommand in command.commands.items():
            yield from leaves(f"{name} {subname}", subcommand)
    else:
        yield name, command


def options(command: click.Command) -> list[tuple[str, str]]:
    """Return each option's form and meaning, as --help prints them, but for the bounds of a number."""
    context = click.Context(command)
    records = (param.get_help_record(context) for param in command.params if isinstance(param, click.Option))
    return [(form, re.sub(r" *\[\d+<=x<=\d+\]", "", meaning)) for form, meaning in filter(None, records)]


def bullets(records: list[tuple[str, str]]) -> str:
    return "\n".join(f"- `{form}`" + (f": {' '.join(meaning.split())}" if meaning else "") for form, meaning in records)


def entry(name: str, command: click.Command) -> list[str]:
    """Return the paragraphs about one command."""
    own = [record for record in options(command) if record not in options(common)]
    shared = [f"[{record[0]}]" for record in options(command) if record not in own]
    arguments = command.collect_usage_pieces(click.Context(command))[1:]  # the first is [OPTIONS]
    usage = " ".join([name, *arguments, *shared])
    description = inspect.cleandoc(command.help or "").replace("\n\n", "\n")
    return [f"### {name}", f"`{usage}`: {description}" if usage != name else description, bullets(own)]


def page() -> str:
    paragraphs = [OPENING, bullets(options(common))]
    for title, (_, names) in SECTIONS.items():
        paragraphs.append(f"## {title}")
        for name in names:
            command = cli.get_command(click.Context(cli), name)
            assert command, f"SECTIONS names {name}, which its module lacks"
            paragraphs += [paragraph for leaf in leaves(name, command) for paragraph in entry(*leaf)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    TARGET.write_text(page())
