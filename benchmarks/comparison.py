"""One fleet on two machines, under each way of keeping anvil's state: what is taken twice, undone or lost.

    python -m benchmarks.comparison [--tasks 24] [--seeds 1 2 3]

Time runs in rounds. In each, every agent takes one step with released anvil: it claims what `anvil next` offers, works,
submits, or has its work approved. The seed fixes how long work takes and when each machine exchanges state, alike for
every set-up. Results are read from anvil's own database, and compared with what anvil told the agents.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from pathlib import Path

from benchmarks.machines import Machine, SetUp, Write, two_machines
from benchmarks.timing import Release

AGENTS_PER_MACHINE = 3
ROUNDS_OF_WORK = (1, 3)  # the least and the most, from a claim to its submission
ROUNDS_BETWEEN_EXCHANGES = 4  # on average, for each machine


class Schedule(Enum):
    NOW_AND_THEN = "exchanging now and then"
    AT_EACH_CLAIM = "also exchanging before and after each claim"


@dataclass
class Agent:
    name: str
    machine: Machine
    task: str = ""
    submits_in: int = 0  # a round. The review comes in the next.


@dataclass
class Fleet:
    machines: list[Machine]
    schedule: Schedule
    seed: int
    starts: Counter[str] = field(default_factory=Counter)  # how many agents began work on each task

    def dice(self, *occasion: object) -> random.Random:
        """Draws go by occasion and not by turn, so they stay the same once two set-ups have diverged."""
        return random.Random(repr((self.seed, *occasion)))

    def work(self) -> None:
        numbers = range(1, AGENTS_PER_MACHINE + 1)
        agents = [Agent(f"{machine.name}-{number}", machine) for machine in self.machines for number in numbers]
        for now in count():
            in_turn = self.dice("turns", now).sample(agents, len(agents))
            idle = [agent for agent in in_turn if not agent.task]
            for agent in in_turn:
                self._carry_on(agent, now)
            self._claim(idle, now)
            if len(idle) == len(agents) and not any(agent.task for agent in agents):
                break
            for machine in self.machines:
                if self.dice("exchange", machine.name, now).randrange(ROUNDS_BETWEEN_EXCHANGES) == 0:
                    machine.exchange()
        for machine in 2 * self.machines:
            machine.exchange()

    def _carry_on(self, agent: Agent, now: int) -> None:
        if agent.task and now == agent.submits_in:
            if not agent.machine.submit(agent.name, agent.task):
                agent.task = ""
        elif agent.task and now > agent.submits_in:
            agent.machine.approve(agent.task)
            agent.task = ""

    def _claim(self, idle: list[Agent], now: int) -> None:
        """The claims of one round race: all are made before any is sent."""
        careful = self.schedule is Schedule.AT_EACH_CLAIM
        for machine in self.machines:
            if careful and any(agent.machine is machine for agent in idle):
                machine.exchange()
        for agent in idle:
            agent.task = agent.machine.claim_next(agent.name)
        for agent in idle:
            if agent.task and careful and not agent.machine.confirm(agent.name, agent.task):
                agent.task = ""
            if agent.task:
                self.starts[agent.task] += 1
                agent.submits_in = now + self.dice("work", agent.name, now).randint(*ROUNDS_OF_WORK)


def measure(set_up: SetUp, schedule: Schedule, tasks: int, seed: int) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="anvil-merge-comparison-") as scratch:
        machines = two_machines(Path(scratch).resolve(), set_up, tasks)
        fleet = Fleet(machines, schedule, seed)
        fleet.work()
        gone: Counter[Write] = Counter()
        unreported: Counter[Write] = Counter()
        for machine in machines:
            missing = machine.acknowledged - machine.in_effect()
            gone += missing
            unreported += missing - machine.reported()
        figures = {
            "tasks": tasks,
            "done on both machines": len(machines[0].done() & machines[1].done()),
            "taken twice": sum(starts > 1 for starts in fleet.starts.values()),
            "done, then undone": len(machines[0].undone | machines[1].undone),
            "merges that anvil cannot open": sum(machine.breakages for machine in machines),
            "writes": sum(machine.acknowledged.total() for machine in machines),
            "set aside and reported": gone.total() - unreported.total(),
            "lost": unreported.total(),
            "known to one machine only": len(set(machines[0].in_effect()) ^ set(machines[1].in_effect())),
        }
        return Counter(figures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.comparison", description="Count what a fleet loses.")
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    options = parser.parse_args()
    with Release("ours", Path(sys.executable).parent).in_use(), ProcessPoolExecutor() as pool:
        runs = {
            (schedule, set_up): [pool.submit(measure, set_up, schedule, options.tasks, seed) for seed in options.seeds]
            for schedule in Schedule
            for set_up in SetUp
        }
        for schedule in Schedule:
            columns = [[run.result() for run in runs[schedule, set_up]] for set_up in SetUp]
            print(
                f"\n| {schedule.value} | {' | '.join(set_up.value for set_up in SetUp)} |\n|---|{'--:|' * len(SetUp)}"
            )
            for name in columns[0][0]:
                totals = (str(sum(figures[name] for figures in column)) for column in columns)
                print(f"| {name} | {' | '.join(totals)} |", flush=True)


if __name__ == "__main__":
    main()
