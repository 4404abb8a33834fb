"""Several people move the state at once, their commands are cut short, and no task is confirmed twice."""

import random
from contextlib import suppress

import pytest

from anvil_merge.errors import Refusal
from anvil_merge.sync import moving_home, pacing
from anvil_merge.sync.branch_peer import BranchPeer

from support.hub import Hub
from support.probes import Killed
from support.sizes import seeds

STEPS_OF_A_MOVE = [(BranchPeer, "end_restoring"), (moving_home, "_try_to_close"), (moving_home, "_end_pause")]


def die(*_):
    raise Killed


class Team:
    """Three clones and three repositories. Each clone has origin, and most have a remote for the others."""

    def __init__(self, hub, seed):
        self.rng, self.holders, self.last_move = random.Random(seed), {}, {}
        founder = hub.founder(tasks=[f"task {number}" for number in range(40)])
        founder.share()
        self.machines = [founder, hub.member("bob"), hub.member("carol")]
        self.remotes = {machine: ["origin"] for machine in self.machines}
        for name in ("new", "other"):
            url = Hub(hub.path.with_name(f"{name}.git")).url
            for machine in self.rng.sample(self.machines, self.rng.choice([2, 3])):
                machine(f"git remote add {name} {url}")
                self.remotes[machine].append(name)

    def move(self, machine):
        remote, hidden = self.rng.choice(self.remotes[machine]), self.rng.choice([None, None, None, None, True, False])
        self.last_move[machine] = {"remote": remote, "hidden": hidden}
        return self.move_again(machine)

    def move_again(self, machine):
        if where := self.last_move.get(machine):
            with pytest.MonkeyPatch.context() as patch, suppress(Killed):
                if step := self.rng.choice([*STEPS_OF_A_MOVE, None]):
                    patch.setattr(*step, die)
                print(where, step and step[1], end=" ")
                return machine.share(**where)["notices"]

    def claim(self, machine):
        task = machine.api.claim_next()["task"]["id"]
        assert self.holders.setdefault(task, machine.name) == machine.name
        return task

    def sync(self, machine):
        return machine.sync()["remote"]

    def play(self, step, machine):
        print(machine.name, step.__name__, end=" ")
        try:
            print(step(machine))
        except Refusal as refusal:
            print(refusal)


@pytest.mark.parametrize("seed", seeds(40, by_default=1))
def test_no_task_is_confirmed_twice(hub, seed, monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_failure", lambda _: 0)
    monkeypatch.setattr(pacing, "pause_after_loss", lambda *_: 0)
    team = Team(hub, seed)
    for _ in range(30):
        [step] = team.rng.choices([team.move, team.move_again, team.claim, team.sync], [3, 4, 4, 1])
        team.play(step, team.rng.choice(team.machines))
    for machine in team.machines:
        team.play(team.claim, machine)
