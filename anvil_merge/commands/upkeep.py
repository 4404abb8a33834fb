"""rebuild, reconcile, verify, repair and compact."""

import sys

import click

from anvil_merge.api.reader import Reader
from anvil_merge.commands.output import ProgressBar, dry_run_option, json_option, print_json
from anvil_merge.commands.text import conflict_lines, count, out
from anvil_merge.store.layout import Folder, shown
from anvil_merge.store.settle import settle

since_option = click.option("--since", metavar="REV", help="Also look for events that REV or a later commit held.")


@click.command()
@json_option
def rebuild(as_json: bool) -> None:
    """Make the projection again from the log."""
    events = Reader(progress=ProgressBar()).rebuild()
    print_json({"events": events}) if as_json else out([f"Rebuilt the projection from {count(events, 'event')}."])


@click.command()
@dry_run_option
@json_option
def reconcile(dry_run: bool, as_json: bool) -> None:
    """Settle a merge that no driver saw."""
    folder = Folder.above(".")
    result = settle(folder, dry_run)
    if as_json:
        return print_json(result._asdict())
    done = f"Would rewrite {shown(folder.log)}." if dry_run else f"Reconciled {shown(folder.log)}. Commit it."
    out([*conflict_lines(result.conflicts), done if result.changed else "Nothing to reconcile."])


@click.command()
@since_option
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@json_option
def verify(since: str | None, strict: bool, as_json: bool) -> None:
    """Check the log, its archives and the projection."""
    from anvil_merge.upkeep.verify import verify

    problems = verify(Folder.above("."), since)
    ok = not any(strict or problem["severity"] == "error" for problem in problems)
    if as_json:
        print_json({"ok": ok, "problems": problems})
    else:
        out([f"{p['where']}: {p['severity']}: {p['message']}" for p in problems] or ["The log is sound."])
    sys.exit(not ok)


@click.command()
@since_option
@dry_run_option
@json_option
def repair(since: str | None, dry_run: bool, as_json: bool) -> None:
    """Mend markers, broken lines, duplicates and order."""
    from anvil_merge.upkeep.repair import repair

    results = repair(Folder.above("."), since, dry_run)
    if as_json:
        return print_json({"repaired": [result._asdict() for result in results]})
    for path, backup, done, conflicts in results:
        out([f"Would repair {shown(path)}." if dry_run else f"Repaired {shown(path)}. The old one is {shown(backup)}."])
        out(
            f"  {line}"
            for line in [*(f"{what}: {times:,}" for what, times in done.items()), *conflict_lines(conflicts)]
        )
    out(["Nothing to repair."] * (not results))


@click.command()
@json_option
def compact(as_json: bool) -> None:
    """Archive the log, and leave a snapshot in its place."""
    from anvil_merge.upkeep.compact import compact

    result = compact(Folder.above("."))
    if as_json:
        return print_json(result._asdict())
    if not result.archived:
        return out(["Nothing to compact."])
    out([f"Moved {count(result.archived, 'event')} to {shown(result.archive)}. Commit it together with the log."])
