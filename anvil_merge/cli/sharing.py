"""share and sync."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from anvil_merge.cli.output import json_option, print_json
from anvil_merge.cli.text import count, out, say
from anvil_merge.errors import Refusal
from anvil_merge.log.paths import shown
from anvil_merge.state import reports
from anvil_merge.storage import told
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH, ledger, start
from anvil_merge.sync.ledger import THIS_CLONE, place
from anvil_merge.sync.loop import Report, Sync
from anvil_merge.sync.remote import Rejected, Unreachable
from anvil_merge.sync.results import Synced, SyncFailed


@click.command(epilog="Example: anvil-merge share --remote upstream")
@click.option("--remote", metavar="NAME", help="Publish on this remote. Default: origin, or the only one.")
@click.option("--off", is_flag=True, help="Write the log back into this worktree, and stop sharing.")
@json_option
def share(remote: str | None, off: bool, as_json: bool) -> None:
    """Keep one live log for the team, on the branch anvil-state."""
    if off and remote:
        raise click.UsageError("--off takes no --remote.")
    if off:
        left = start.leave(Folder.above("."))
        if as_json:
            return print_json(left._asdict())
        return out([f"This clone goes on with {shown(left.log)}. The shared log is kept as {shown(left.backup)}."])
    folder, report = start.share(".", remote, attended=_is_attended())
    result = _result_or_exit(folder, report, as_json)
    if as_json:
        return print_json(result)
    _describe(result)
    if result["remote"]:
        out([f"The state is shared. Teammates join with `anvil-merge sync`, and nobody checks {BRANCH} out."])
    else:
        out(["The state is shared by this clone's worktrees. Once it has a remote, run `anvil-merge share` again."])


@click.command(epilog="Example: anvil-merge sync T001 || echo 'T001 is not mine'")
@click.argument("task", required=False)
@click.option("--republish", is_flag=True, help="Send everything again, after the branch was rewound or deleted.")
@click.option("--actor", help="Who should hold TASK. Default: ANVIL_ACTOR, else git's user.name.")
@json_option
def sync(task: str | None, republish: bool, actor: str | None, as_json: bool) -> None:
    """Exchange events with the team.

    With TASK, exit 0 only if you hold that task in the published log.
    """
    before = Folder.find(".")
    folder = start.join(".", attended=_is_attended())
    if not (before and before.shared) and not as_json:
        out([f"This clone uses the shared state of {place(ledger.load(folder).remote)}, and has the hooks installed."])
    report = Sync(folder, attended=_is_attended()).run(republish)
    result = _result_or_exit(folder, report, as_json, _still_held(folder, task, actor) if report.problem else [])
    if task is not None:
        from anvil_merge.api.sharing import holding
        from anvil_merge.api.writer import Writer

        result["task"] = holding(Writer(folder.root, actor), task)
    if as_json:
        print_json(result)
    else:
        _describe(result)
    if result["task"] and not result["task"]["held"]:
        sys.exit(say(result["task"]["message"]))
    if result["task"] and not as_json:
        out([result["task"]["message"]])


def _is_attended() -> bool:
    return os.isatty(0) and os.isatty(2)


def _still_held(folder: Folder, task: str | None, actor: str | None) -> list[str]:
    from anvil_merge.api.sharing import still_held
    from anvil_merge.api.writer import Writer

    with suppress(Refusal):  # why the sync failed matters more than a mistyped task
        return still_held(Writer(folder.root, actor), task) if task else []
    return []


def _result_or_exit(folder: Folder, report: Report, as_json: bool, last_words: Sequence[str] = ()) -> Synced:
    told.note(folder, report.conflicts)
    try:
        return report.result()
    except SyncFailed as failure:
        if as_json:
            print_json({**failure.result, "problem": str(failure)})
        else:
            _describe(failure.result, finished=False)
        advice = []
        if isinstance(report.problem, Unreachable | Rejected):
            advice.append("Your work is kept, and goes out with the next sync or push.")
        sys.exit(say(str(failure), [*advice, *last_words]))


def _describe(result: Synced, finished: bool = True) -> None:
    for notice in result["notices"]:
        say(notice)
    if result["conflicts"]:
        say("competing work was settled.", reports.brief(result["conflicts"]))
    where = place(result["remote"] or THIS_CLONE)
    if result["received"] or result["sent"]:
        out([f"Received {count(result['received'], 'event')} and sent {result['sent']:,} ({where})."])
    elif finished:
        out([f"Up to date with {where}."])
