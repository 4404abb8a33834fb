"""status, show, log and conflicts."""

import json
from typing import Any

import click

from anvil_merge.api.reader import Reader
from anvil_merge.commands.output import ProgressBar, json_option, print_json, table
from anvil_merge.commands.text import conflict_lines, out, say


def _reader() -> Reader:
    return Reader(progress=ProgressBar())


@click.command()
@json_option
def status(as_json: bool) -> None:
    """List tasks, active claims, features and PRDs."""
    result = _reader().status(ended_claims=as_json)
    if as_json:
        return print_json(result)
    if not any(result.values()):
        say('there are no tasks yet. Add one with `anvil-merge task add "TITLE"`.')
    alias = {task["id"]: task["alias"] for task in result["tasks"]}
    table(
        "PRDs",
        ["id", "status", "revision", "title"],
        [[p["id"], p["status"], p["revision"], p["title"]] for p in result["prds"]],
    )
    table("Features", ["alias", "id", "title"], [[f["alias"], f["id"], f["title"]] for f in result["features"]])
    tasks = [[task["alias"], task["id"], task["status"], task["title"]] for task in result["tasks"]]
    table("Tasks", ["alias", "id", "status", "title"], tasks)
    claims = [
        [c["alias"], c["id"], alias[c["task_id"]], c["lease_expires_at"], c["claimed_by"]] for c in result["claims"]
    ]
    table("Claims", ["alias", "id", "task", "until", "by"], claims)


@click.command()
@click.argument("id")
@json_option
def show(id: str, as_json: bool) -> None:
    """Describe a task, claim, feature, PRD or event."""
    result = _reader().show(id)
    if as_json:
        return print_json(result)
    for field, value in result.items():
        if value:
            first, *rest = _value_lines(field, value)
            out([f"{field:17}{first}", *(f"{'':17}{line}" for line in rest)])


def _value_lines(field: str, value: Any) -> list[str]:
    if field == "claims":
        beaten = {claim["id"]: f" by {claim['superseded_by']}" * bool(claim["superseded_by"]) for claim in value}
        return [f"{claim['id']}  {claim['claimed_by']}  {claim['status']}{beaten[claim['id']]}" for claim in value]
    if field == "evidence":
        return [f"{item['id']}  {item['submitted_by']}  {item['decision'] or 'awaiting review'}" for item in value]
    if isinstance(value, dict):
        return json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    return [", ".join(map(str, value)) if isinstance(value, list) else str(value)]


@click.command()
@click.argument("id", required=False)
@click.option("--actor", help="Only this actor's events.")
@click.option("--action", help="Only this action, or all that start with this word.")
@click.option("-n", "--limit", type=click.IntRange(0, 2**62), help="Only the latest so many.")
@click.option("--graph", is_flag=True, help="Draw where the history forks.")
@json_option
def log(id: str | None, actor: str | None, action: str | None, limit: int | None, graph: bool, as_json: bool) -> None:
    """List events, oldest first: all, or those about ID."""
    from anvil_merge.commands import event_text

    events = _reader().log(id, actor, action, limit)
    if as_json:
        return print_json(events)
    out(event_text.graph(events) if graph else map(event_text.line, events))


@click.command()
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text")
@json_option
def conflicts(form: str, as_json: bool) -> None:
    """Explain what merges set aside, who won, and why."""
    from anvil_merge.commands import markdown

    found = _reader().conflicts()
    if as_json or form == "json":
        print_json({"conflicts": found})
    elif form == "markdown":
        out(markdown.summary(found))
    else:
        out(conflict_lines(found) if found else ["No conflicts."])
        if not all(conflict["settled"] for conflict in found):
            say("the log does not record all of this yet. Run `anvil-merge reconcile`.")
