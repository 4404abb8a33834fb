"""A short story, acted out with real git in a temporary folder."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pygit2

from anvil_merge.errors import Refusal
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join, read

LOG = ".anvil/events.jsonl"


class Clone:
    def __init__(self, stage: Path, person: str) -> None:
        self.person, self.path = person, stage / person
        self.path.mkdir()
        identity = {f"GIT_{role}_{part}": person for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | identity
        self.environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "ANVIL_ACTOR": person}

    def run(self, command: str, show: bool = False, code: int = 0) -> None:
        program, *arguments = shlex.split(command)
        start = [sys.executable, "-P", "-m", "anvil_merge"] if program == "anvil-merge" else [program]
        done = subprocess.run(
            [*start, *arguments], cwd=self.path, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if done.returncode != code:
            raise Refusal(f"the demo stopped at `{command}`: {done.stdout.decode()}")
        if show:
            click.secho(f"  {self.person}$ {command}", fg="cyan")
            click.echo("".join(f"  {line}\n" for line in done.stdout.decode().splitlines()), nl=False)

    def commit(self) -> None:
        self.run("git add -A")
        self.run("git commit -qm work")

    def committed_log(self) -> bytes:
        return pygit2.Repository(self.path).revparse_single(f"HEAD:{LOG}").read_raw()


def _scene(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="anvil-merge-demo-") as stage:
        alice, bob = Clone(Path(stage), "alice"), Clone(Path(stage), "bob")
        _start(alice, bob)
        _compete(alice, bob)
        _leak(bob)


def _start(alice: Clone, bob: Clone) -> None:
    _scene("1. alice starts a project, and bob clones it.")
    for command in ("git init -qb main", "anvil-merge init", "anvil-merge install"):
        alice.run(command)
    alice.run("anvil-merge task add 'Write the parser'", show=True)
    alice.run("anvil-merge task add 'Write the manual'", show=True)
    alice.commit()
    bob.run("git clone -q ../alice .")
    bob.run("anvil-merge install")


def _compete(alice: Clone, bob: Clone) -> None:
    _scene("2. Neither sees the other's work, and both claim T001.")
    alice.run("anvil-merge claim T001", show=True)
    alice.commit()
    for command in ("claim T001", "submit T001 --command pytest", "claim T002"):
        bob.run(f"anvil-merge {command}", show=True)
    bob.commit()

    _scene("3. git merges the two logs. The earlier claim wins, and bob is told.")
    bob.run("git pull -q --no-rebase --no-edit", show=True)
    bob.run("anvil-merge log --graph", show=True)
    bob.run("anvil-merge status", show=True)
    alice.run("git pull -q --no-rebase --no-edit ../bob main")
    dirty = pygit2.Repository(bob.path).status()
    click.echo(f"  bob's tree is {'dirty' if dirty else 'clean'}.", nl=False)
    click.echo(
        f" Both clones hold {'the same' if alice.committed_log() == bob.committed_log() else 'different'} bytes."
    )


def _leak(bob: Clone) -> None:
    _scene("4. An agent logs a command's output, token and all. The commit hook takes it out.")
    token, log = "ghp_" + secrets.token_hex(18), bob.path / LOG
    last = read(log.read_bytes()).events[-1]
    fields = envelope(last.instant, "agent", "command.ran", "command", "deploy", {"output": f"using {token}"})
    log.write_bytes(log.read_bytes() + join([issue(fields, last.id, last.lamport + 1)]))
    bob.run("git commit -qam deploy", show=True, code=1)
    bob.run("git commit -qam deploy", show=True)
    click.echo(f"  The token is {'in' if token.encode() in bob.committed_log() else 'not in'} the commit.")
