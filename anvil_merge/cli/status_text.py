"""`status` and `next` as tables. A terminal gets times as people say them, and a pipe gets timestamps."""

import sys
from collections import Counter
from datetime import UTC, datetime
from itertools import groupby

from anvil_merge.cli.output import table
from anvil_merge.cli.safe_printing import count, out, say, shortened, span
from anvil_merge.log.actors import Actor, Names
from anvil_merge.queries.task_filters import shown_status
from anvil_merge.results import Need, Standing, Status, TaskRow
from anvil_merge.state.fields import instant
from anvil_merge.state.statuses import ENDED

_NOTE_WIDTH = 60
_MOST_OF_A_KIND = 5
_OUT_OF_STEP: dict[tuple[str, bool | None], str] = {
    ("done", False): "approved, not merged",
    ("needs_review", True): "merged, not reviewed",
}


def print_status(status: Status, everywhere: bool, every_task: bool) -> None:
    """Print the tables. A terminal gets only a count of the tasks that have ended, unless `every_task` is asked for."""
    alias = {task["id"]: task["alias"] for task in status["tasks"]} | status.get("aliases", {})
    summed_up = ENDED if sys.stdout.isatty() and not every_task else ()
    tasks = [task for task in status["tasks"] if task["status"] not in summed_up]
    _print_needs(status["needs_you"])
    prds = [[prd["id"], prd["status"], prd["revision"], prd["title"]] for prd in status["prds"]]
    table("PRDs", ["id", "status", "revision", "title"], prds)
    table("Features", ["alias", "id", "title"], [[f["alias"], f["id"], f["title"]] for f in status["features"]])
    if everywhere:
        headers = ["alias", "id", "status", "title", "holder", "place", "lease", "note", "machine"]
        table("Tasks", headers, [_across_the_clone(task, alias) for task in tasks])
    else:
        table("Tasks", ["alias", "id", "status", "title", ""], [_here(task, alias) for task in tasks])
        _print_claims(status, alias)
    for name, number in Counter(task["status"] for task in status["tasks"] if task["status"] in summed_up).items():
        out([f"And {count(number, f'{name} task')}: `anvil-merge status --status {name}`", ""])
    aside = [
        [alias.get(one["task_id"], one["task_id"]), one["event_id"], one["actor"], one["action"], one["reason"]]
        for one in status["set_aside"]
    ]
    table("Set aside", ["task", "event", "by", "what", "why"], aside)
    if shared := status.get("shared"):
        _print_standing(shared)


def print_free(tasks: list[TaskRow]) -> None:
    rows = [[task["alias"], task["id"], task["priority"], task["title"]] for task in tasks]
    table("Tasks", ["alias", "id", "priority", "title"], rows)


def _print_needs(needs: list[Need]) -> None:
    """Print what waits for a person. A terminal gets only the oldest few of each kind."""
    rows = []
    for kind, group in groupby(needs, key=lambda need: need["kind"]):
        of_kind = [[kind, need["alias"], need["message"], need["command"]] for need in group]
        if sys.stdout.isatty() and (more := of_kind[_MOST_OF_A_KIND:]):
            of_kind[_MOST_OF_A_KIND:] = [[kind, "", f"and {len(more):,} more", "anvil-merge board --open"]]
        rows += of_kind
    table("Needs you", ["why", "task", "", "run"], rows)


def _here(task: TaskRow, alias: dict[str, str]) -> list[str]:
    row = _named(task)
    left = task["lease_seconds_left"]
    if left is not None and left <= 0:
        row.append(_lease(left))
    elif blocked := _blocked(task, alias):
        row.append(blocked)
    elif words := _OUT_OF_STEP.get((task["status"], task["landed"])):
        row.append(words)
    return row


def _across_the_clone(task: TaskRow, alias: dict[str, str]) -> list[str]:
    note = task["note"] or ""
    if sys.stdout.isatty():
        note = shortened(note, _NOTE_WIDTH, "...")
    if not task["holder"]:
        note = _blocked(task, alias) or note
    whereabouts = [task["holder"], task["place"], _lease(task["lease_seconds_left"]), note, task["machine"]]
    return [*_named(task), *whereabouts]


def _named(task: TaskRow) -> list[str]:
    if not sys.stdout.isatty():
        return [task["alias"], task["id"], task["status"], task["title"]]
    return [task["alias"], task["id"], shown_status(task), task["title"] + "".join(f" [{x}]" for x in task["labels"])]


def _print_claims(status: Status, alias: dict[str, str]) -> None:
    holders = [Actor(claim["claimed_by"], claim["device"], claim["device_label"]) for claim in status["claims"]]
    names = Names(holders)
    tasks = {task["id"]: task for task in status["tasks"]}
    rows = []
    for claim, holder in zip(status["claims"], holders, strict=True):
        task = tasks[claim["task_id"]]
        until = _lease(task["lease_seconds_left"]) if sys.stdout.isatty() else claim["lease_expires_at"]
        rows.append([claim["alias"], claim["id"], alias[claim["task_id"]], until, names.of(holder), task["machine"]])
    table("Claims", ["alias", "id", "task", "lease", "by", "machine"], rows)


def _print_standing(shared: Standing) -> None:
    synced = shared["synced_at"] or "never"
    if sys.stdout.isatty() and (then := instant(synced)):
        synced = f"{span(max((datetime.now(UTC) - then).total_seconds(), 0))} ago"
    row = [shared["remote"] or "this clone only", f"{count(shared['unpublished'], 'event')} unpublished", synced]
    table("Shared", ["on", "", "last sync"], [row])
    if shared["refused"]:
        say(f"this clone's last push was refused: {shared['refused']}")


def _blocked(task: TaskRow, alias: dict[str, str]) -> str:
    waits = [alias[key] for key in task["blocked_by"]]
    waits += [f"{alias[key]} (approved, not merged)" for key in task["awaits_merge"]]
    return f"blocked by {', '.join(waits)}" if waits else ""


def _lease(seconds_left: float | None) -> str:
    if seconds_left is None:
        return ""
    return f"{span(seconds_left)} left" if seconds_left > 0 else f"lease ended {span(-seconds_left)} ago"
