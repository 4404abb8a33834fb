"""rebuild, reconcile, verify, repair, compact, discard and recover."""

import sys

import click

from anvil_merge.cli.output import dry_run_option, json_option, open_project, print_json
from anvil_merge.cli.safe_printing import count, out
from anvil_merge.log.paths import shown
from anvil_merge.state import conflict_text

since_option = click.option("--since", metavar="REV", help="Also look for events that REV or a later commit held.")


@click.command(epilog="Example: anvil-merge rebuild")
@json_option
def rebuild(as_json: bool) -> None:
    """Make the projection again from the log. Reads do this when they need to."""

    events = open_project().rebuild()
    if as_json:
        return print_json({"events": events})
    out([f"Rebuilt the projection from {count(events, 'event')}."])


@click.command(epilog="Example: git pull && anvil-merge reconcile")
@dry_run_option
@json_option
def reconcile(dry_run: bool, as_json: bool) -> None:
    """Settle a merge that no driver saw."""

    project = open_project()
    changed, conflicts, restored = project.reconcile(dry_run)
    if as_json:
        return print_json({"changed": changed, "conflicts": conflicts, "restored": restored})
    if restored:
        out([f"{'Would restore' if dry_run else 'Restored'} {count(restored, 'archived event')} from git's history."])
    out(conflict_text.lines(conflicts))
    if not changed:
        out(["Nothing to reconcile."])
    elif dry_run:
        out([f"Would rewrite {shown(project.folder.log)}."])
    else:
        out([f"Reconciled {shown(project.folder.log)}. {project.store.how_to_record}."])


@click.command(epilog="Example: anvil-merge verify --strict --since origin/main")
@since_option
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--signed", is_flag=True, help="Also fail on an event that no trusted signature vouches for.")
@json_option
def verify(since: str | None, strict: bool, signed: bool, as_json: bool) -> None:
    """Check the log, its archives and the projection."""

    problems = open_project().verify(since, signed)
    ok = not any(strict or problem["severity"] == "error" for problem in problems)
    if as_json:
        print_json({"ok": ok, "problems": problems})
    else:
        out([f"{p['where']}: {p['severity']}: {p['message']}" for p in problems] or ["The log is sound."])
    sys.exit(not ok)


@click.command(epilog="Example: anvil-merge repair --dry-run")
@since_option
@dry_run_option
@json_option
def repair(since: str | None, dry_run: bool, as_json: bool) -> None:
    """Mend markers, broken lines, duplicates and order, after a backup."""

    results = open_project().repair(since, dry_run)
    if as_json:
        return print_json({"repaired": [result._asdict() for result in results]})
    for path, backup, done, conflicts in results:
        if dry_run:
            out([f"Would repair {shown(path)}."])
        else:
            out([f"Repaired {shown(path)}. The old one is {shown(backup)}." if backup else f"Restored {shown(path)}."])
        out(f"  {what}: {times:,}" for what, times in done.items())
        out(f"  {line}" for line in conflict_text.lines(conflicts))
    if not results:
        out(["Nothing to repair."])


@click.command(epilog="Example: anvil-merge compact && git add .anvil && git commit")
@json_option
def compact(as_json: bool) -> None:
    """Archive the log, and leave a snapshot in its place."""

    project = open_project()
    result = project.compact()
    if as_json:
        return print_json(result._asdict())
    if project.is_shared:
        return out(["Shared state needs no compaction: a sync reads and writes only the segments that changed."])
    if not result.archived:
        return out(["Nothing to compact."])
    out([f"Moved {count(result.archived, 'event')} to {shown(result.archive)}. Commit it together with the log."])


@click.command(epilog="Example: anvil-merge discard --dry-run")
@click.argument("first", metavar="[EVENT]", required=False)
@dry_run_option
@json_option
def discard(first: str | None, dry_run: bool, as_json: bool) -> None:
    """Drop the writes that no commit holds yet, into a backup.

    It drops all of this worktree's, whoever made them. With EVENT, it drops that one and those after it.
    """

    result = open_project().discard(first, dry_run)
    if as_json:
        return print_json(result)
    events = result["discarded"]
    out(f"{event['id']} {event['action']} {event['target_id']} by {event['actor']}" for event in events)
    if not events:
        out(["Nothing is pending."])
    elif dry_run:
        out([f"Would discard {count(len(events), 'event')}."])
    else:
        out([f"Discarded {count(len(events), 'event')}. The backup is {shown(result['backup'])}."])


@click.command(epilog="Example: anvil-merge recover && git commit -m 'Recover tasks' .anvil")
@click.option("--discard", "drop", is_flag=True, help="Drop them into a backup instead.")
@json_option
def recover(drop: bool, as_json: bool) -> None:
    """Bring back the uncommitted writes of removed worktrees."""
    result = open_project().recover(drop)
    if as_json:
        return print_json(result)
    out(f"{event['id']} {event['action']} {event['target_id']} by {event['actor']}" for event in result["events"])
    if not (events := len(result["events"])):
        out(["No removed worktree left any writes."])
    elif drop:
        out([f"Discarded {count(events, 'event')}. The backup is {shown(result['backup'])}."])
    else:
        out([f"Recovered {count(events, 'event')} into this worktree. Commit the log."])
