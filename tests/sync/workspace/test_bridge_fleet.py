"""Two machines with three agents each work through a PRD, with anvil as installed."""

import contextlib
import json
import random
from collections import Counter

import pytest
from anvil.cli import app
from typer.testing import CliRunner

from anvil_merge.api import Project, SyncFailed

from support.anvil import PRD, task_text
from support.bridged import pair, sync_all
from support.hub import Hub

TWELVE = PRD[: PRD.index("### T001")] + "".join(
    task_text(f"T{number:03d}", f"Step {number}", files=f"src/{number}.py") for number in range(1, 13)
)
# What anvil says when another agent was first, or the state has moved on.
REFUSALS = ("not ready", "expected 'ready'", "already", "no active claim", "needs_review", "exact approved", "owner is")


class Agent:
    def __init__(self, laptop, name, tally):
        self.laptop, self.name, self.tally = laptop, name, tally
        self.task = self.worktree = None

    def anvil(self, command, where=None):
        """Return what a command prints, or None if anvil refused it in the ordinary way."""
        with self.laptop.at_home(), contextlib.chdir(where or self.laptop.root):
            hook = f"hook record-file-change --file src/{self.name}.py --tool Edit --actor {self.name}"
            size = self.laptop.log.stat().st_size
            assert CliRunner().invoke(app, hook).exit_code == 0 and self.laptop.log.stat().st_size > size
            result = CliRunner().invoke(app, command, env={"ANVIL_ACTOR": self.name})
        self.tally["commands"] += 1
        if result.exit_code == 0:
            return result.stdout
        assert isinstance(result.exception, SystemExit), f"{command}: {result.exception!r}"
        assert any(words in result.output for words in REFUSALS), f"{command}: {result.output}"
        self.tally["refusals"] += 1
        return None

    def claim(self, task):
        if answer := self.anvil(f"claim {task} --worktree --json"):
            self.task, self.worktree = task, json.loads(answer)["data"]["claim"]["worktree_path"]

    def confirm(self):
        with self.laptop.at_home():
            is_held = Project(self.laptop.root, self.name).sync(self.task)["task"]["held"]
        if not is_held:
            assert not any(claim.claimed_by == self.name for claim in active_claims(self.laptop))
            self.tally["claims lost"] += 1
            self.clear_up()

    def submit(self):
        self.anvil(f"submit {self.task} --commands pytest --files-changed x.py", self.worktree)
        self.clear_up()

    def clear_up(self):
        self.laptop(
            f"b=$(git -C {self.worktree} branch --show-current); git worktree remove {self.worktree}; git branch -D $b"
        )
        self.task = None


def active_claims(laptop):
    with laptop.backend() as backend:
        return backend.list_active_claims()


def having(laptop, status):
    return [task for task, (_, found, _) in laptop.state["tasks"].items() if found == status]


def replan(laptop, task):
    laptop.edit_prd(r"\Z", task_text(task, f"Asked for by {laptop.name}", files=f"src/{task}.py"))
    laptop.replan()


@pytest.mark.skipif("not config.getoption('--full')", reason="each seed is some 150 anvil commands")
@pytest.mark.parametrize("seed", range(5))
def test_a_fleet_works_through_a_prd(tmp_path, seed):
    rng, tally, hub = random.Random(seed), Counter(), Hub(tmp_path / "hub.git")
    ann, ben = laptops = pair(hub, TWELVE)
    agents = [Agent(laptop, f"{laptop.name}-{number}", tally) for number in (1, 2, 3) for laptop in laptops]

    for agent in agents[:2]:
        agent.claim("T001")
    for agent in agents[:2]:
        agent.confirm()
    assert tally["claims lost"] == 1

    for step in range(400):
        if step == 10:
            ben.go_offline()
        if step == 16:
            replan(ann, "T013")
            replan(ben, "T014")
        if step == 26:
            ben.go_online(hub)
        agent = rng.choice(agents)
        laptop = agent.laptop
        with contextlib.suppress(SyncFailed) if 10 <= step < 26 and laptop is ben else contextlib.nullcontext():
            if agent.task:
                agent.submit()
            elif (waiting := having(laptop, "needs_review")) and rng.random() < 0.8:
                rejecting = not tally["rejections"] or rng.random() < 0.1
                tally["rejections"] += rejecting
                agent.anvil(
                    f"apply {waiting[0]} --reviewer carol " + ("--reject --reason no" if rejecting else "--approve")
                )
            elif ready := having(laptop, "ready"):
                agent.claim(rng.choice(ready[:3]))
                if agent.task and rng.random() < 0.6:
                    agent.confirm()
            elif having(laptop, "drafted") or having(laptop, "proposed"):
                agent.anvil("score")
                agent.anvil("review tasks")
            if rng.random() < 0.25:
                laptop.sync()
        if step > 26 and len(having(laptop, "done")) == len(laptop.state["tasks"]):
            sync_all(ann, ben)
            if len(having(ann, "done")) == len(ann.state["tasks"]):
                break
    print(f"{step} steps", dict(tally))
    ann.doctor()
    ben.doctor()
    assert ann.state == ben.state and ann.live == ben.live
    assert sorted(having(ann, "done")) == [f"T{number:03d}" for number in range(1, 15)]
