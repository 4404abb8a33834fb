"""keep."""

import click

from anvil_merge.api.keeping import Keeping
from anvil_merge.cli.output import ProgressBar, examples, json_option, print_json, say_notices_at_exit
from anvil_merge.cli.text import count, out, say
from anvil_merge.cli.write import actor_option
from anvil_merge.state import reports


@click.command(epilog=examples("conflicts    # gives the ids", "keep C-2d3870"))
@click.argument("id")
@actor_option
@json_option
def keep(id: str, actor: str | None, as_json: bool) -> None:
    """Make a claim, submission or task that was set aside count.

    Its rival is set aside in its place. Use this when the team has merged the loser's code.
    """
    project = Keeping(actor=actor, progress=ProgressBar())
    say_notices_at_exit(project)
    kept = project.keep(id)
    for notice in kept["notices"]:
        say(notice)
    if as_json:
        return print_json(kept)
    name = "  ".join(dict.fromkeys([kept["id"], kept["alias"]]))
    out([f"Kept {name}, with {count(len(kept['counts_again']), 'event')}.", *reports.lines(kept["set_aside"])])
    if kept["to_redo"]:
        out(["Left to do:", *(f"  {line}" for line in kept["to_redo"])])
