"""install, guide, uninstall, doctor, init, migrate and demo."""

import shlex
import sys

import click

from anvil_merge.api.project import Project
from anvil_merge.cli.config import config as config
from anvil_merge.cli.output import actor_option, dry_run_option, json_option, open_project, print_json
from anvil_merge.cli.safe_printing import count, out, say
from anvil_merge.log.paths import shown
from anvil_merge.results import Check


@click.command(epilog="Example: git clone URL app && cd app && anvil-merge install")
@click.option(
    "--diff/--no-diff",
    default=None,
    help="Show events as readable lines in `git diff` and `git log -p`. Such a diff cannot be applied.",
)
@click.option("--hook-files", is_flag=True, help="Also serve a git older than 2.54, such as an editor's own.")
def install(diff: bool | None, hook_files: bool) -> None:
    """Register the merge driver and hooks in this clone.

    It checks that the secret gate runs, and joins shared state if a remote has any.
    """
    from anvil_merge.install.doctor import INSTALL

    result = open_project().install(diff, hook_files)
    if faults := result["faults"]:
        lines = [f"{check['name']}: {check['fault']}." for check in faults]
        lines += [f"Run `{check['fix']}`." for check in faults if check["fix"] != INSTALL]
        sys.exit(say("the hooks do not all run, so the secret gate may be off. Mend this, and install again:", lines))
    out([f"Installed the merge driver and hooks in {result['top']}.", *result["notices"], result["next_step"]])


@click.command(epilog="Example: anvil-merge guide >> AGENTS.md")
def guide() -> None:
    """Print the loop that an agent should follow in this project.

    It is Markdown for AGENTS.md, and fits the project's set-up.
    """
    out(["", *open_project().guide().splitlines()])  # the file that it is added to may lack a last line break


@click.command(epilog="Example: anvil-merge uninstall")
def uninstall() -> None:
    """Undo `install`. The project's data stays."""
    out([f"Removed the merge driver and hooks from {open_project().uninstall()}."])


@click.command(epilog="Example: anvil-merge doctor --fix")
@click.option("--fix", is_flag=True, help="Install again where that mends a fault.")
@json_option
def doctor(fix: bool, as_json: bool) -> None:
    """Check that git really uses the driver and hooks.

    It also checks what is tracked and ignored. Each fault names its fix. A note is advice, and no fault.
    """
    result, installed_again = open_project().doctor(fix)
    if installed_again:
        say("installed again.")
    if as_json:
        print_json(result)
    else:
        out(map(_check_line, result["checks"]))
        out(f"note  {line}" for line in result["advice"])
    sys.exit(not result["ok"])


def _check_line(check: Check) -> str:
    if check["ok"]:
        return f"ok    {check['name']}"
    return f"FAULT {check['name']}: {check['fault']}. Run `{check['fix']}`."


@click.command(epilog="Example: anvil-merge init --name billing")
@click.option("--name", help="The project's name. Default: this folder's.")
@click.option("--local", is_flag=True, help="Keep the log on this machine, with sequence-numbered ids.")
@actor_option
@json_option
def init(name: str | None, local: bool, actor: str | None, as_json: bool) -> None:
    """Start a project in this folder."""
    folder = Project.init(".", name, local, actor).folder
    if as_json:
        return print_json({"log": folder.log})
    next_steps = "" if local else " Commit .anvil, and run `anvil-merge install` in each clone."
    out([f"Started {shown(folder.log)}.{next_steps}"])


@click.command(epilog="Example: anvil-merge migrate --git-events --dry-run")
@click.option("--git-events", is_flag=True, required=True, help="Move from local mode to git mode.")
@click.option("--from", "other", type=click.Path(exists=True, dir_okay=False), help="Add this unmigrated log's events.")
@dry_run_option
@json_option
def migrate(git_events: bool, other: str | None, dry_run: bool, as_json: bool) -> None:
    """Give a local-mode log hash ids, so that git can merge it."""
    if not git_events:
        raise click.UsageError("give --git-events.")
    result = open_project().migrate(other, dry_run)
    if as_json:
        return print_json(result._asdict())
    events = count(result.events, "event")
    if dry_run:
        return out([f"Would migrate {events}."])
    out([f"Migrated {events}. The old log is {shown(result.backup)}." if result.backup else "The log is in git mode."])
    out([f"Commit it: {shlex.join(['git', 'add', *map(shown, result.to_commit)])} && git commit"])
    if result.backup and not other:
        say("a pull overwrites an ignored log. Teammates who never ran anvil-merge should `install` first.")


@click.command(epilog="Example: anvil-merge demo")
def demo() -> None:
    """Watch git merge two clones, in a temporary folder."""
    from anvil_merge.cli.demo import run

    run()
