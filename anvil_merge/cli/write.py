"""The commands that write events."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, BinaryIO, TextIO, cast

import click

from anvil_merge.api.project import LEASE_MINUTES, Project
from anvil_merge.cli import import_text
from anvil_merge.cli.output import (
    actor_option,
    dry_run_option,
    examples,
    feature_filter,
    here_option,
    json_option,
    label_filter,
    open_project,
    print_json,
)
from anvil_merge.cli.receipt_text import sentence
from anvil_merge.cli.safe_printing import count, out, say
from anvil_merge.errors import Refusal
from anvil_merge.results import Imported, Receipt, Submitted
from anvil_merge.state import conflict_text
from anvil_merge.state.fields import DEFAULT_PRD
from anvil_merge.state.statuses import PRIORITIES

lease_option = click.option("--lease", type=float, default=LEASE_MINUTES, show_default=True, metavar="MINUTES")
description_option = click.option("--description", default="")
prd_option = click.option("--prd", "prd_id", default=DEFAULT_PRD, show_default=True, help="Which PRD.")
markdown_argument = click.argument("file", type=click.File(encoding="utf-8-sig"))


def writes(command: Callable[..., Receipt | list[Receipt]]) -> Callable[..., None]:
    """Give a command its project, and print its receipts. Only then does a claim count as heard of."""

    @actor_option
    @json_option
    @wraps(command)
    def run(actor: str | None, as_json: bool, **options: Any) -> None:
        project = open_project(actor)
        with project.answering():
            with _needing_utf8():
                result = command(project, **options)
            _print_receipts(result, as_json)
            sys.stdout.flush()

    return run


def _print_receipts(result: Receipt | list[Receipt], as_json: bool) -> None:
    receipts = result if isinstance(result, list) else [result]
    receipts = [*receipts, *filter(None, [cast(Submitted, receipts[-1]).get("next")])]
    _say_notices(receipts)
    if as_json:
        print_json(result)
    else:
        out(map(sentence if sys.stdout.isatty() else _receipt_line, receipts))


def _say_notices(results: Sequence[Receipt | Imported]) -> None:
    for found in (found for result in results for found in result["redacted"]):
        undo = f"If it is a false alarm, run `anvil-merge allow {found['fingerprint']}`."
        say(f"kept a secret ({found['kind']}) out of {found['field']}. {undo}")
    for notice in dict.fromkeys(notice for result in results for notice in result["notices"]):
        say(notice)


@contextmanager
def _needing_utf8() -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Refusal("the text is not UTF-8, so nothing was written. Save it as UTF-8.") from None


def _receipt_line(receipt: Receipt) -> str:
    words = [*dict.fromkeys([receipt["id"], receipt["alias"]]), receipt["action"]]
    if receipt.get("confirmed") is False and "task" in receipt:
        words.append("unconfirmed")
    if task := receipt.get("task"):
        words += [task["alias"], task["title"]]
    return "  ".join(words)


@click.group(epilog=examples("feature add Parser"))
def feature() -> None:
    """Add a feature."""


@feature.command("add", epilog=examples("feature add Parser"))
@click.argument("title")
@description_option
@writes
def add_feature(project: Project, title: str, description: str) -> Receipt:
    """Add a feature, under which tasks can be grouped."""
    return project.add_feature(title, description)


@click.group(epilog=examples('task add "Parse links"', "task edit T001 --priority high"))
def task() -> None:
    """Add, edit, close, reopen or delete a task."""


@task.command("add", epilog=examples('task add "Parse links" --file links.py --depends-on T001 --priority high'))
@click.argument("title")
@click.option("--feature", help="The feature that it belongs to.")
@click.option("--depends-on", "dependencies", multiple=True, metavar="TASK", help="A task to finish first. Repeatable.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="A file that it will change. Repeatable.")
@click.option("--label", "labels", multiple=True, help="A word by which agents can choose it. Repeatable.")
@click.option("--priority", type=click.Choice(PRIORITIES), default="medium", show_default=True)
@description_option
@writes
def add_task(project: Project, **options: Any) -> Receipt:
    """Add a task, ready to be claimed."""
    return project.add_task(**options)


@task.command("edit", epilog=examples("task edit T002 --priority critical", "task edit T002 --no-dependencies"))
@click.argument("task")
@click.option("--title")
@click.option("--description")
@click.option("--priority", type=click.Choice(PRIORITIES))
@click.option("--file", "files", multiple=True, metavar="PATH", help="Replaces its files. Repeatable.")
@click.option("--no-files", is_flag=True, help="Leave it with no files.")
@click.option("--depends-on", "dependencies", multiple=True, metavar="TASK", help="Replaces the list. Repeatable.")
@click.option("--no-dependencies", is_flag=True, help="Leave it with no dependencies.")
@click.option("--label", "labels", multiple=True, help="Replaces its labels. Repeatable.")
@click.option("--no-labels", is_flag=True, help="Leave it with no labels.")
@click.option("--feature", metavar="ID", help='Moves it to this feature, or with "" to none.')
@writes
def edit_task(project: Project, **options: Any) -> Receipt:
    """Change the given fields of a task, and leave the others."""
    for name in ("files", "dependencies", "labels"):
        emptied = options.pop(f"no_{name}")
        if emptied and options[name]:
            raise click.UsageError("give a list its new members or empty it, and not both.")
        if not (emptied or options[name]):
            del options[name]
    return project.edit_task(**options)


@task.command("close", epilog=examples('task close T001 --reason "a duplicate of T007"'))
@click.argument("task")
@click.option("--reason", required=True)
@click.option("--done", is_flag=True, help="Its work is done, so the tasks that depend on it can start.")
@writes
def close_task(project: Project, task: str, reason: str, done: bool) -> Receipt:
    """End a task without a review."""
    return project.close_task(task, reason, done)


@task.command("reopen", epilog=examples('task reopen T001 --reason "it broke again"'))
@click.argument("task")
@click.option("--reason")
@writes
def reopen_task(project: Project, task: str, reason: str | None) -> Receipt:
    """Make a closed or done task ready again."""
    return project.reopen_task(task, reason)


@task.command("delete", epilog=examples("task delete T001"))
@click.argument("task")
@writes
def delete_task(project: Project, task: str) -> Receipt:
    """Remove a task that was never claimed."""
    return project.delete_task(task)


@click.command("import", epilog=examples("import .beads/issues.jsonl", "import TODO.md --dry-run"))
@click.argument("file", type=click.File(encoding="utf-8"))
@dry_run_option
@actor_option
@json_option
def import_tasks(file: TextIO, dry_run: bool, actor: str | None, as_json: bool) -> None:
    """Add the tasks of a Beads file, a GitHub list or a checklist.

    FILE is a Beads issues.jsonl, the JSON of `gh issue list`, or Markdown. It may be - for stdin.
    """
    with _needing_utf8():
        result = open_project(actor, attended=True).import_tasks(file.read(), dry_run)
    _say_notices([result])
    if as_json:
        return print_json(result)
    out(import_text.lines(result, dry_run))


@click.command(epilog=examples('note T001 "the lexer is done"'))
@click.argument("task")
@click.argument("text")
@writes
def note(project: Project, task: str, text: str) -> Receipt:
    """Add a note to a task."""
    return project.note(task, text)


@task.command("landed", epilog=examples("task landed T001"))
@click.argument("task")
@writes
def mark_landed(project: Project, task: str) -> Receipt:
    """Say that a task's code is merged, where git cannot tell."""
    return project.mark_landed(task)


@click.command(epilog=examples("claim --next --actor agent-1", "claim T001 --lease 30"))
@click.argument("task", required=False)
@click.option("--next", "take_next", is_flag=True, help="Take the first task that `next` lists.")
@label_filter
@feature_filter
@lease_option
@click.option(
    "--force",
    is_flag=True,
    help="Despite unfinished dependencies, files that another claim holds, or your own claim on another device.",
)
@click.option(
    "--wait",
    type=float,
    is_flag=False,
    flag_value=math.inf,
    default=0,
    metavar="[SECONDS]",
    help="With --next, wait until a task is free, or for so long. It ends when every task is done.",
)
@click.option("--offline", is_flag=True, help="In shared state, do not publish. It gives way to any claim that is.")
@here_option
@writes
def claim(
    project: Project,
    task: str | None,
    take_next: bool,
    lease: float,
    force: bool,
    here: bool,
    offline: bool,
    **filters: Any,
) -> Receipt:
    """Claim a task. If this exits 0, the task is yours."""
    if take_next == (task is not None):
        raise click.UsageError("give either a task or --next.")
    if any(filters.values()) and not take_next:
        raise click.UsageError("--label, --feature and --wait go with --next.")
    if task is not None:
        return project.claim(task, lease, force, here, offline)
    if force:
        raise click.UsageError("--next takes only a task that is free. To use --force, name the task.")
    return project.claim_next(lease, here, offline=offline, **filters)


@click.command(epilog=examples("renew", "renew T001 --lease 60"))
@click.argument("id", required=False)
@lease_option
@writes
def renew(project: Project, id: str | None, lease: float) -> Receipt:
    """Extend a lease. ID is a claim or its task; without it, your only claim."""
    return project.renew(id, lease)


@click.command(epilog=examples('release T001 --reason "needs a design first"'))
@click.argument("id", required=False)
@click.option("--reason")
@click.option("--force", is_flag=True, help="Release someone else's claim.")
@writes
def release(project: Project, id: str | None, reason: str | None, force: bool) -> Receipt:
    """Give up a claim. ID is a claim or its task; without it, your only claim."""
    return project.release(id, reason, force)


@click.command(epilog=examples("submit T001 --command pytest --file links.py --output-file pytest.txt"))
@click.argument("task")
@click.option("--command", "commands", multiple=True, help="A command that you ran. Repeatable.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="A file that you changed. Repeatable.")
@click.option("--output-file", type=click.File("rb"), help="Their output, or - for stdin. It stays in this clone.")
@click.option(
    "--share-output/--no-share-output",
    default=None,
    help="Put the output's last 4,000 characters in the log. Default: the project's `share_output`.",
)
@click.option("--branch", help="The branch that has the work. Default: this worktree's.")
@click.option("--commit", help="The commit that has the work. Default: the branch's latest.")
@click.option("--pr", metavar="URL", help="Its pull request.")
@click.option("--next", is_flag=True, help="Also claim the next free task, in the same push.")
@label_filter
@feature_filter
@lease_option
@writes
def submit(project: Project, output_file: BinaryIO | None, lease: float, **options: Any) -> Receipt:
    """Submit a task that you hold for review, with its branch and commit."""
    if (options["labels"] or options["feature"]) and not options["next"]:
        raise click.UsageError("--label and --feature go with --next.")
    return project.submit(output=output_file.read() if output_file else None, lease_minutes=lease, **options)


@click.command(epilog=examples("review T001 T002 --approve", 'review T001 --reject --reason "no tests"'))
@click.argument("tasks", nargs=-1, required=True)
@click.option("--approve/--reject", default=None, help="The decision. One is required.")
@click.option("--reason")
@writes
def review(project: Project, tasks: list[str], approve: bool | None, reason: str | None) -> Receipt | list[Receipt]:
    """Approve or reject submitted tasks."""
    if approve is None:
        raise click.UsageError("give --approve or --reject.")
    receipts = project.review_all(tasks, approve, reason)
    return receipts if len(receipts) > 1 else receipts[0]


@click.group(epilog=examples("prd parse docs/prd.md"))
def prd() -> None:
    """Parse, revise, review or approve a PRD."""


@prd.command("parse", epilog=examples("prd parse docs/prd.md"))
@markdown_argument
@prd_option
@writes
def parse_prd(project: Project, file: TextIO, prd_id: str) -> Receipt:
    """Create a PRD from a Markdown file. Its first # heading is the title. This makes no tasks."""
    return project.parse_prd(file.read(), prd_id)


@prd.command("revise", epilog=examples("prd revise docs/prd.md"))
@markdown_argument
@prd_option
@writes
def revise_prd(project: Project, file: TextIO, prd_id: str) -> Receipt:
    """Replace a PRD's text with a Markdown file. Any change but the title makes it a draft again."""
    return project.revise_prd(file.read(), prd_id)


@prd.command("review", epilog=examples("prd review"))
@prd_option
@writes
def review_prd(project: Project, prd_id: str) -> Receipt:
    """Mark a draft PRD as reviewed."""
    return project.review_prd(prd_id)


@prd.command("approve", epilog=examples("prd approve"))
@prd_option
@writes
def approve_prd(project: Project, prd_id: str) -> Receipt:
    """Approve a reviewed PRD."""
    return project.approve_prd(prd_id)


@click.command(epilog=examples("""append progress.noted T001 --payload '{"notes": "lexer done"}'"""))
@click.argument("action")
@click.argument("target", required=False)
@click.option("--payload", default="{}", metavar="JSON", help="A JSON object, or - for stdin.")
@click.option("--kind", help="The kind of the target, if it is not a known task, claim or feature.")
@writes
def append(project: Project, action: str, target: str | None, payload: str, kind: str | None) -> Receipt:
    """Write any other event, such as progress.noted."""
    try:
        value = json.loads(sys.stdin.buffer.read() if payload == "-" else payload)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="--payload") from None
    if not isinstance(value, dict):
        raise click.BadParameter("it must be a JSON object", param_hint="--payload")
    return project.append(action, target, value, kind)


@click.command(epilog=examples("conflicts    # gives the ids", "keep C-2d3870"))
@click.argument("id")
@actor_option
@json_option
def keep(id: str, actor: str | None, as_json: bool) -> None:
    """Make a claim, submission or task that was set aside count.

    Its rival is set aside in its place. Use this when the team has merged the loser's code.
    """
    kept = open_project(actor).keep(id)
    for notice in kept["notices"]:
        say(notice)
    if as_json:
        return print_json(kept)
    name = "  ".join(dict.fromkeys([kept["id"], kept["alias"]]))
    out([f"Kept {name}, with {count(len(kept['counts_again']), 'event')}.", *conflict_text.lines(kept["set_aside"])])
    if kept["to_redo"]:
        out(["Left to do:", *(f"  {line}" for line in kept["to_redo"])])
