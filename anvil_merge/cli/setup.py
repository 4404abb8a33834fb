"""install, uninstall, doctor, init, migrate and demo."""

import os
import shlex
import sys

import click

from anvil_merge.api.project import Project
from anvil_merge.cli.output import dry_run_option, json_option, print_json
from anvil_merge.cli.text import count, out, say
from anvil_merge.cli.write import actor_option
from anvil_merge.git.repo import Repo
from anvil_merge.install import doctor as examination
from anvil_merge.install import installer as installation
from anvil_merge.log.paths import shown
from anvil_merge.storage.layout import Folder


@click.command(epilog="Example: git clone URL app && cd app && anvil-merge install")
@click.option("--diff/--no-diff", default=None, help="Show events as readable lines in `git diff` and `git log -p`.")
@click.option("--hook-files", is_flag=True, help="Also serve a git older than 2.54, such as an editor's own.")
def install(diff: bool | None, hook_files: bool) -> None:
    """Register the merge driver and hooks in this clone."""
    from anvil_merge.anvil import advice
    from anvil_merge.sync import hooked

    repo = Repo.require(".")
    installation.install(repo, diff, hook_files)
    if notes := hooked.on_install(repo.top):
        installation.install(repo)  # beside anvil, shared state needs one more hook
    elif not Folder.find(".") and (unshared := advice.unshared(repo.top)):
        notes = [unshared]
    if faults := [check for check in examination.gate(repo) if not check["ok"]]:
        lines = [f"{check['name']}: {check['fault']}." for check in faults]
        lines += [f"Run `{check['fix']}`." for check in faults if check["fix"] != examination.INSTALL]
        sys.exit(say("the hooks do not all run, so the secret gate may be off. Mend this, and install again:", lines))
    out([f"Installed the merge driver and hooks in {repo.top}.", *notes, *examination.unserved_git(repo)])


@click.command(epilog="Example: anvil-merge uninstall")
def uninstall() -> None:
    """Undo `install`."""
    repo = Repo.require(".")
    installation.uninstall(repo)
    out([f"Removed the merge driver and hooks from {repo.top}."])


@click.command(epilog="Example: anvil-merge doctor --fix")
@click.option("--fix", is_flag=True, help="Install again where that mends a fault.")
@json_option
def doctor(fix: bool, as_json: bool) -> None:
    """Check that git really uses the driver and hooks."""
    from anvil_merge.sync import hooked
    from anvil_merge.sync.workspace import checkup

    repo = Repo.require(".")
    checks = examination.examine(repo)
    if fix and any(check["fix"] == examination.INSTALL for check in checks):
        installation.install(repo)
        say("installed again.")
        checks = examination.examine(repo)
    beside_anvil = checkup.checks(os.getcwd(), hooked.has_left(repo.top))
    checks += examination.reported([*hooked.checks(repo.top), *beside_anvil])
    healthy, advice = all(check["ok"] for check in checks), [*examination.advice(repo), *checkup.remarks(os.getcwd())]
    if as_json:
        print_json({"ok": healthy, "checks": checks, "advice": advice})
    else:
        out(map(_check_line, checks))
        out(f"note  {line}" for line in advice)
    sys.exit(not healthy)


def _check_line(check: examination.Check) -> str:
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
    from anvil_merge.upkeep import migrate as migration

    if not git_events:
        raise click.UsageError("give --git-events.")
    folder = Folder.above(".")
    result = migration.bring_in(folder, other, dry_run) if other else migration.migrate(folder, dry_run)
    if as_json:
        return print_json(result._asdict())
    events = count(result.events, "event")
    if dry_run:
        return out([f"Would migrate {events}."])
    out([f"Migrated {events}. The old log is {shown(result.backup)}." if result.backup else "The log is in git mode."])
    out([f"Commit it: {shlex.join(['git', 'add', *map(shown, result.to_commit)])} && git commit"])
    if result.backup and not other:
        say("a pull overwrites an ignored log. Teammates with one should run `anvil-merge install` first.")


@click.command(epilog="Example: anvil-merge demo")
def demo() -> None:
    """Watch git merge two clones, in a temporary folder."""
    from anvil_merge.cli.demo import run

    run()
