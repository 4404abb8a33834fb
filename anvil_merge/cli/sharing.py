"""share and sync."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from anvil_merge import errors
from anvil_merge.cli.output import json_option, open_project, print_json
from anvil_merge.cli.safe_printing import count, out, say
from anvil_merge.errors import Code, Refusal
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Synced, SyncFailed
from anvil_merge.state import conflict_text
from anvil_merge.storage.state_branch import THIS_CLONE, place
from anvil_merge.sync.retired_log import is_blank


@click.command(epilog="Example: anvil-merge share --remote upstream")
@click.option(
    "--remote", metavar="NAME", help="Publish on this remote, or move there. Default: origin, or the only one."
)
@click.option("--hidden/--no-hidden", default=None, help="Keep the state on a ref that is no branch, or move it back.")
@click.option("--off", is_flag=True, help="Write the log back into this worktree, and stop sharing.")
@json_option
def share(remote: str | None, hidden: bool | None, off: bool, as_json: bool) -> None:
    """Keep one live log for the team, on the branch anvil-state.

    Where there is no project yet, start one.
    """
    if off and (remote or hidden is not None):
        raise click.UsageError("--off takes no --remote or --hidden.")
    if off:
        left = open_project().leave()
        if as_json:
            return print_json(left._asdict())
        return out([f"This clone goes on with {shown(left.log)}. The shared log is kept as {shown(left.backup)}."])
    project = open_project(attended=True)
    with _reporting_failure(as_json):
        result = project.share(remote, hidden)
    if as_json:
        return print_json(result)
    _describe(result)
    if result["remote"]:
        out(["The state is shared. Teammates join with `anvil-merge install`."])
    else:
        out(["The state is shared by this clone's worktrees. Once it has a remote, run `anvil-merge share` again."])
    if is_blank(Log.opening_of(project.folder.log)):
        out(["Next, add tasks: anvil-merge task add TITLE, or anvil-merge import FILE"])
    else:
        out(["Next, tell your agents how to work: anvil-merge guide >> AGENTS.md"])


@click.command(epilog="Example: anvil-merge sync T001 || echo 'T001 is not mine'")
@click.argument("task", required=False)
@click.option("--republish", is_flag=True, help="Restore a deleted, reset or rewritten branch from this clone.")
@click.option("--accept", is_flag=True, help="Take such a branch as it is. What it lacks goes to a backup.")
@click.option("--resume", is_flag=True, help="Allow claims again, once every clone has run --republish.")
@click.option("--actor", help="Who should hold TASK. Default: ANVIL_ACTOR, else git's user.name.")
@json_option
def sync(task: str | None, republish: bool, accept: bool, resume: bool, actor: str | None, as_json: bool) -> None:
    """Exchange events with the team.

    With TASK, exit 0 only if you hold that task in the published log.
    """
    project = open_project(actor, attended=True)
    is_joining = not project.is_shared
    with _reporting_failure(as_json):
        result = project.sync(task, republish, accept, resume)
    if is_joining and not as_json:
        where = place(result["remote"] or THIS_CLONE)
        out([f"This clone uses the shared state of {where}, and has the hooks installed."])
    not_held = (
        Refusal(holding["message"], Code.NOT_HOLDER) if (holding := result["task"]) and not holding["held"] else None
    )
    if as_json:
        print_json({**result, **errors.as_json(not_held)} if not_held else result)
    else:
        _describe(result)
    if not_held:
        sys.exit(say(str(not_held)))
    if result["task"] and not as_json:
        out([result["task"]["message"]])


@contextmanager
def _reporting_failure(as_json: bool) -> Iterator[None]:
    """If a sync stops, say what it had done until then, and exit."""
    try:
        yield
    except SyncFailed as failure:
        if as_json:
            print_json({**failure.result, "problem": str(failure), **errors.as_json(failure)})
        else:
            _describe(failure.result, finished=False)
        sys.exit(say(str(failure), failure.advice))


def _describe(result: Synced, finished: bool = True) -> None:
    for notice in result["notices"]:
        say(notice)
    if result["conflicts"]:
        say("competing work was settled.", conflict_text.brief(result["conflicts"]))
    where = place(result["remote"] or THIS_CLONE)
    if result["received"] or result["sent"]:
        out([f"Received {count(result['received'], 'event')} and sent {result['sent']:,} ({where})."])
    elif finished:
        out([f"Up to date with {where}."])
