"""install, uninstall, doctor, init, migrate and demo."""

import shlex
import sys

import click

from anvil_merge.api.project import Project
from anvil_merge.commands.output import dry_run_option, json_option, print_json
from anvil_merge.commands.text import count, out, say
from anvil_merge.commands.write import actor_option
from anvil_merge.git import doctor as examination
from anvil_merge.git import install as installation
from anvil_merge.git.repo import Repo
from anvil_merge.store.layout import Folder, shown


@click.command()
@click.option("--diff/--no-diff", default=None, help="Show events as readable lines in `git diff` and `git log -p`.")
def install(diff: bool | None) -> None:
    """Register the merge driver and hooks in this clone."""
    repo = Repo.require(".")
    installation.install(repo, diff)
    out([f"Installed the merge driver and hooks in {repo.top}."])


@click.command()
def uninstall() -> None:
    """Undo `install`."""
    repo = Repo.require(".")
    installation.uninstall(repo)
    out([f"Removed the merge driver and hooks from {repo.top}."])


@click.command()
@click.option("--fix", is_flag=True, help="Install again where that mends a fault.")
@json_option
def doctor(fix: bool, as_json: bool) -> None:
    """Check that git really uses the driver and hooks."""
    repo = Repo.require(".")
    checks = examination.examine(repo)
    if fix and any(check["fix"] == examination.INSTALL for check in checks):
        installation.install(repo)
        say("installed again.")
        checks = examination.examine(repo)
    healthy = all(check["ok"] for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    else:
        out(f"ok    {c['name']}" if c["ok"] else f"FAULT {c['name']}: {c['fault']}. Run `{c['fix']}`." for c in checks)
    sys.exit(not healthy)


@click.command()
@click.option("--name", help="The project's name. Default: this folder's.")
@click.option("--local", is_flag=True, help="Keep the log on this machine, with sequence-numbered ids.")
@actor_option
@json_option
def init(name: str | None, local: bool, actor: str | None, as_json: bool) -> None:
    """Start a project in this folder."""
    folder = Project.init(".", name, local, actor).folder
    if as_json:
        return print_json({"log": folder.log})
    out(
        [f"Started {shown(folder.log)}." + " Commit .anvil, and run `anvil-merge install` in each clone." * (not local)]
    )


@click.command()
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


@click.command()
def demo() -> None:
    """Watch git merge two clones, in a temporary folder."""
    from anvil_merge.commands.demo import run

    run()
