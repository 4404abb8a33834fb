"""A short story, acted out with real git in a temporary folder. Each sentence of fact is read from the result."""

import os
import secrets
import shlex
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import click

from anvil_merge.api import Project
from anvil_merge.errors import Refusal
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join, read
from anvil_merge.state.statuses import ClaimStatus

LOG = ".anvil/events.jsonl"
TASKS = ("Write the parser", "Write the manual", "Add a cache", "Ship it")


class Step(NamedTuple):
    """A command that has run."""

    person: str
    command: str
    code: int
    output: str

    def show(self) -> None:
        click.secho(f"  {self.person}$ {self.command}", fg="cyan")
        click.echo("".join(f"  {line}\n" for line in self.output.splitlines()), nl=False)


class Machine:
    """One person's clone, with a home of its own, so that none of the viewer's settings are read or changed."""

    def __init__(self, stage: Path, person: str) -> None:
        self.person, self.path = person, stage / person / "app"
        self.path.mkdir(parents=True)
        (self.path.parent / ".gitconfig").write_text(f"[user]\nname = {person}'s laptop\n")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("GIT_", "ANVIL_", "XDG_"))}
        identity = {f"GIT_{role}_{part}": person for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        self.environment = inherited | identity | {"HOME": str(self.path.parent), "GIT_CONFIG_NOSYSTEM": "1"}
        self.environment |= {"ANVIL_ACTOR": person, "PYTHONUSERBASE": site.getuserbase()}

    def attempt(self, command: str) -> Step:
        program, *arguments = shlex.split(command)
        start = [sys.executable, "-P", "-m", "anvil_merge"] if program == "anvil-merge" else [program]
        done = subprocess.run(
            [*start, *arguments], cwd=self.path, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return Step(self.person, command, done.returncode, done.stdout.decode())

    def run(self, command: str, code: int = 0) -> Step:
        step = self.attempt(command)
        if step.code != code:
            raise Refusal(f"the demo stopped at `{command}`: {step.output}")
        return step

    def commit(self) -> None:
        self.run("git add -A")
        self.run("git commit -qm work")

    def committed_log(self) -> str:
        return self.run(f"git show HEAD:{LOG}").output

    def active_claims(self) -> list[Mapping[str, Any]]:
        return [claim for claim in Project(self.path).status()["claims"] if claim["status"] == ClaimStatus.ACTIVE]


def _scene(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _at_once(*commands: tuple[Machine, str]) -> list[Step]:
    with ThreadPoolExecutor() as pool:
        steps = list(pool.map(lambda pair: pair[0].attempt(pair[1]), commands))
    for step in steps:
        step.show()
    return steps


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="anvil-merge-demo-") as stage:
        alice, bob = Machine(Path(stage), "alice"), Machine(Path(stage), "bob")
        _start(alice, bob)
        _compete(alice, bob)
        _leak(bob)
        _share(alice, bob)
        _board(alice)


def _start(alice: Machine, bob: Machine) -> None:
    alice.run("git init -q --bare -b main ../../origin.git")
    for command in ("git init -qb main", "git remote add origin ../../origin.git", "anvil-merge init"):
        alice.run(command)
    alice.run("anvil-merge install")
    for title in TASKS:
        alice.run(f"anvil-merge task add '{title}'")
    alice.commit()
    alice.run("git push -qu origin main")
    bob.run("git clone -q ../../origin.git .")
    bob.run("anvil-merge install")


def _compete(alice: Machine, bob: Machine) -> None:
    _scene(f"1. alice and bob have each cloned a project with {len(TASKS)} tasks. Both claim T001.")
    for machine in (alice, bob):
        machine.run("anvil-merge claim T001").show()
        machine.commit()
    alice.run("git push -q")

    _scene("2. git merges the two logs. The earlier claim wins, and bob is told.")
    [own] = bob.active_claims()
    bob.run("git pull -q --no-rebase --no-edit").show()
    click.echo(f"  bob's tree is {'dirty' if bob.run('git status --porcelain').output else 'clean'}.")

    _scene("3. bob is nearly done, so they agree to keep his claim.")
    bob.run(f"anvil-merge keep {own['id']}").show()
    bob.commit()
    bob.run("git push -q")
    alice.run("git pull -q --no-rebase --no-edit")
    [holder] = alice.active_claims()
    likeness = "the same" if alice.committed_log() == bob.committed_log() else "different"
    click.echo(f"  After alice pulls, T001 is held by {holder['claimed_by']}, and both clones hold {likeness} bytes.")


def _leak(bob: Machine) -> None:
    _scene("4. An agent logs a command's output, token and all. The commit hook takes it out.")
    token, log = "ghp_" + secrets.token_hex(18), bob.path / LOG
    last = read(log.read_bytes()).events[-1]
    fields = envelope(last.instant, "agent", "command.ran", "command", "deploy", {"output": f"using {token}"})
    log.write_bytes(log.read_bytes() + join([issue(fields, last.id, last.lamport + 1)]))
    bob.run("git commit -qam deploy", code=1).show()
    bob.run("git commit -qam deploy").show()
    click.echo(f"  The token is {'in' if token in bob.committed_log() else 'not in'} the commit.")


def _share(alice: Machine, bob: Machine) -> None:
    _scene("5. alice shares the state, and two of her agents ask for work at the same moment.")
    alice.run("anvil-merge share").show()
    _at_once(*((alice, f"anvil-merge claim --next --actor agent-{number}") for number in (1, 2)))
    taken = {claim["task_id"] for claim in alice.active_claims() if claim["claimed_by"].startswith("agent-")}
    click.echo(f"  They took {'different tasks' if len(taken) == 2 else 'less than a task each'}.")

    _scene("6. The two machines race for the last task. The first claim to be published wins.")
    bob.run("anvil-merge sync")
    winners = [
        step for step in _at_once(*((machine, "anvil-merge claim T004") for machine in (alice, bob))) if not step.code
    ]
    click.echo(f"  {'Exactly one' if len(winners) == 1 else len(winners)} of them got it.")


def _board(alice: Machine) -> None:
    _scene("7. An agent submits its work. alice writes a board of all that has happened.")
    [claim] = [claim for claim in alice.active_claims() if claim["claimed_by"] == "agent-1"]
    alice.run("git switch -qc agent-1")
    (alice.path / "work.txt").write_text("Done.\n")
    alice.commit()
    alice.run(f"anvil-merge submit {claim['task_id']} --command pytest --actor agent-1")
    page = Path(tempfile.mkdtemp(prefix="anvil-merge-board-"), "board.html")  # it outlasts the clones
    alice.run(shlex.join(["anvil-merge", "board", str(page)])).show()
    click.echo("  It opens with what needs her:")
    for need in Project(alice.path).status()["needs_you"]:
        click.echo(f"    {need['alias']}: {need['message']}.")
    click.echo(f"  Open {page.as_uri()} in a browser.")
