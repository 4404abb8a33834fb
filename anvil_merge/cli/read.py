"""The commands that only read: status, next, show, log, diff and conflicts."""

from typing import Any

import click

from anvil_merge.cli.output import (
    examples,
    feature_filter,
    here_option,
    json_option,
    label_filter,
    open_project,
    print_json,
    table,
)
from anvil_merge.cli.safe_printing import out, say
from anvil_merge.state import conflict_text
from anvil_merge.state.statuses import TaskStatus

format_option = click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text")
all_option = click.option("--all", "everywhere", is_flag=True, help="Across the clone's worktrees and branches.")
_COUNT = click.IntRange(0, 2**62)


@click.command(epilog=examples("status", "status --label frontend --status ready", "status --all --json"))
@all_option
@label_filter
@feature_filter
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice([status.value for status in TaskStatus]),
    metavar="STATUS",
    help="Only tasks that are ready, blocked, claimed, needs_review, done, closed, and so on. Repeatable.",
)
@click.option("--search", metavar="TEXT", help="Only tasks with this in their ids, title, labels or description.")
@json_option
def status(everywhere: bool, as_json: bool, **filters: Any) -> None:
    """List tasks, active claims, features and PRDs.

    It opens with what needs you, and also lists work that was set aside on open tasks.
    """
    from anvil_merge.cli import status_text

    result = open_project().status(ended_claims=as_json, everywhere=everywhere, **filters)
    if as_json:
        return print_json(result)
    if not result["tasks"]:
        how = 'Add one with `anvil-merge task add "TITLE"`.'
        say("no task fits the filter." if any(filters.values()) else f"there are no tasks yet. {how}")
    status_text.print_status(result, everywhere, every_task=bool(filters["statuses"] or filters["search"]))
    for notice in result["notices"]:
        say(notice)


@click.command("next", epilog=examples("next -n 5", "next --json"))
@click.option("-n", "--limit", type=_COUNT, help="Only the first so many.")
@click.option("--actor", help="Who asks. Beside anvil, each has its own order. Default: ANVIL_ACTOR.")
@label_filter
@feature_filter
@here_option
@json_option
def next_tasks(limit: int | None, actor: str | None, here: bool, as_json: bool, **filters: Any) -> None:
    """List the tasks that can be started now, most urgent first."""
    from anvil_merge.cli import status_text

    result = open_project(actor).next(limit, here, **filters)
    if as_json:
        return print_json(result)
    status_text.print_free(result["tasks"])
    for message in filter(None, [result["why_none"], *result["notices"]]):
        say(message)


@click.command(epilog=examples("show T001", "show V-4f2a9c", "show T001 --all"))
@click.argument("id")
@all_option
@json_option
def show(id: str, everywhere: bool, as_json: bool) -> None:
    """Describe a task, claim, submission, feature, PRD or event.

    An id that is not here is looked for in the clone's other worktrees and branches.
    """
    from anvil_merge.cli import details_text

    result = open_project().show(id, everywhere)
    if as_json:
        return print_json(result)
    out(details_text.lines(result))


@click.command(epilog=examples("log T001", "log --actor agent-1 --action claim -n 20"))
@click.argument("id", required=False)
@click.option("--actor", help="Only this actor's events.")
@click.option("--action", help="Only this action, or all that start with this word.")
@click.option("-n", "--limit", type=_COUNT, help="Only the latest so many.")
@click.option("--graph", is_flag=True, help="Draw where the history forks, with x for what is set aside.")
@json_option
def log(id: str | None, actor: str | None, action: str | None, limit: int | None, graph: bool, as_json: bool) -> None:
    """List events, oldest first: all, or those about ID."""
    from anvil_merge.cli import event_text

    events = open_project().log(id, actor, action, limit)
    if as_json:
        return print_json(events)
    out(event_text.graph(events) if graph else event_text.lines(events))


@click.command(epilog=examples("diff", "diff main@{yesterday}..main", "diff main...agent-1 --format markdown"))
@click.argument("revisions", required=False, metavar="[A..B]")
@format_option
@json_option
def diff(revisions: str | None, form: str, as_json: bool) -> None:
    """Summarise how the state changed between two commits.

    A...B starts where the two fork. A alone ends at this worktree. With neither, it is what is not committed yet,
    or in shared state not published.
    """
    from anvil_merge.cli import diff_text

    result = open_project().diff(revisions)
    if as_json or form == "json":
        print_json(result)
    elif form == "markdown":
        out(diff_text.as_markdown(result))
    else:
        out(diff_text.as_text(result))


@click.command(epilog=examples("conflicts", "conflicts origin/main", "conflicts --since ORIG_HEAD"))
@click.argument("branch", required=False)
@click.option("--since", metavar="REV", help="Only what was not yet set aside at this commit.")
@format_option
@json_option
def conflicts(branch: str | None, since: str | None, form: str, as_json: bool) -> None:
    """Explain what merges set aside, who won, and why.

    With BRANCH, say what merging it would set aside, and change nothing. Markdown has a diagram for each task.
    """
    from anvil_merge.cli import conflict_markdown

    found = open_project().conflicts(branch, since)
    if as_json or form == "json":
        print_json({"conflicts": found})
    elif form == "markdown":
        out(conflict_markdown.summary(found))
    elif not found:
        out(["No conflicts."])
    elif branch:
        out([f"Nothing is merged yet. After a merge of {branch}:", *conflict_text.lines(found)])
    else:
        out(conflict_text.lines(found))
        if not all(conflict["settled"] for conflict in found):
            say("the log does not record all of this yet. Run `anvil-merge reconcile`.")


@click.command(epilog=examples("actors", "actors --json"))
@json_option
def actors(as_json: bool) -> None:
    """List who has written: each name and device."""

    found = open_project().actors()
    if as_json:
        return print_json({"actors": found})
    rows = [
        [
            actor["name"],
            actor["device"] or "-",
            actor["device_label"] or "-",
            actor["events"],
            actor["last_active"][:19],
            "?" if actor["committers"] is None else ", ".join(actor["committers"]) or "-",
        ]
        for actor in found
    ]
    table("Actors", ["name", "device", "label", "events", "last active", "committed by"], rows)
    if any(actor["committers"] is None for actor in found):
        say("this clone cannot read the log's whole history, so it cannot name committers. Use a full clone.")
