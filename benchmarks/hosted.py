"""Fleets on a remote as slow as a hosted one, and shared state with a long log. No network is used.

git reaches the remote through a script in the place of ssh, which records each connection and waits before it.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from anvil_merge.git.config import Config
from anvil_merge.git.repo import Repo
from anvil_merge.storage import state_branch
from benchmarks.logs import Author
from benchmarks.timing import Release, Run, Table, once, sh

CONNECT_SECONDS = 0.4  # before each fetch and push
RECEIVE_SECONDS = 0.3  # inside each push that reaches the remote's hook, during which another can overtake it
LOOP_SECONDS = 60

# ssh's last argument is the command for the remote, such as `git-receive-pack '/path'`.
_SSH = f"""#!/bin/sh
shift $(($# - 1))
if [ -e "$0.connections" ]; then echo "${{1%% *}}" >>"$0.connections"; sleep {CONNECT_SECONDS}; fi
exec sh -c "$1"
"""
_PRE_RECEIVE = f"#!/bin/sh\nif [ -e ../ssh.connections ]; then sleep {RECEIVE_SECONDS}; fi\n"
_PLAN = """
from anvil_merge.api import Project
with (project := Project()).batch():
    for number in range(1, 401):
        project.add_task(f"Task {number}")
"""


class Agent:
    """Runs one command after another, and remembers which tasks it was given."""

    def __init__(self, clone: Path, name: str, chains: bool) -> None:
        self.clone, self.name, self.chains = clone, name, chains
        self.tasks: list[str] = []
        self.gave_up = 0

    def claim(self) -> str:
        receipt = self._run("claim", "--next")
        self.gave_up += not receipt
        return self._take(receipt)

    def loop(self, seconds: float) -> None:
        """Claim and submit with no work in between, and start nothing after so many seconds."""
        end, task = time.monotonic() + seconds, ""
        while time.monotonic() < end:
            if not task:
                task = self.claim()
                continue
            receipt = self._run("submit", task, "--command", "true", *["--next"] * self.chains)
            task = self._take(receipt.get("next"))

    def _take(self, receipt: dict[str, Any] | None) -> str:
        self.tasks += [receipt["task"]["id"]] if receipt else []
        return self.tasks[-1] if receipt else ""

    def _run(self, *words: str) -> dict[str, Any]:
        command = ["anvil-merge", *words, "--json", "--actor", self.name]
        environment = os.environ | {"ANVIL_MERGE_DEVICE": self.clone.name}
        done = subprocess.run(command, cwd=self.clone, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
        return {} if done.returncode else dict(json.loads(done.stdout))


class Tally(NamedTuple):
    seconds: float
    connections: int
    pushes: int  # also those that were turned down
    claims: int
    gave_up: int

    def per_claim(self) -> str:
        return f"{self.seconds:.0f} s, {self.pushes} pushes, {self.pushes / max(self.claims, 1):.2f} a claim"

    def per_task(self) -> str:
        pushes, rate = self.pushes / max(self.claims, 1), self.claims / self.seconds
        return f"{pushes:.1f} pushes a task, {rate:.2f} tasks a second"

    def failures(self) -> str:
        return f"{self.gave_up} of {self.claims + self.gave_up} claims gave up"


class Fleet:
    """Clones of one slow remote, each a device of its own, with 400 free tasks."""

    def __init__(self, folder: Path, release: Release, clones: int, agents: int) -> None:
        self._connections = folder / "ssh.connections"  # the remote is slow while this exists
        sh("git init -qb main --bare hub.git", folder)
        for path, script in ((folder / "ssh", _SSH), (folder / "hub.git/hooks/pre-receive", _PRE_RECEIVE)):
            path.write_text(script)
            path.chmod(0o755)
        os.environ.update(GIT_SSH_COMMAND=str(folder / "ssh"), GIT_SSH_VARIANT="ssh")  # while the release is in use
        (folder / "plan.py").write_text(_PLAN)
        start = "git commit -qm start --allow-empty && git push -q origin HEAD:main"
        for number in range(clones):
            join = (
                "anvil-merge sync"
                if number
                else f"{start} && anvil-merge init && python ../plan.py && anvil-merge share"
            )
            sh(
                f"git clone -q ssh://hosted.invalid{folder}/hub.git clone-{number} && cd clone-{number} && {join}",
                folder,
            )
        chains = release.offers("submit --next")
        places = [(clone, seat) for clone in range(clones) for seat in range(agents)]
        self.agents = [Agent(folder / f"clone-{clone}", f"agent-{clone}-{seat}", chains) for clone, seat in places]

    def race(self, work: Callable[[Agent], object]) -> Tally:
        """Start every agent at once. Stop the benchmark if two were given one task."""
        self._connections.write_text("")
        start = time.monotonic()
        with ThreadPoolExecutor(len(self.agents)) as pool:
            list(pool.map(work, self.agents))
        seconds, commands = time.monotonic() - start, self._connections.read_text().split()
        holders = Counter(task for agent in self.agents for task in agent.tasks)
        if twice := [task for task, count in holders.items() if count > 1]:
            sys.exit(f"Two agents were given {', '.join(twice)}.")
        gave_up = sum(agent.gave_up for agent in self.agents)
        return Tally(seconds, len(commands), commands.count("git-receive-pack"), len(holders), gave_up)


def _claim_once(clones: int, agents: int, folder: Path, release: Release) -> str:
    tally = Fleet(folder, release, clones, agents).race(Agent.claim)
    return f"{tally.per_claim()}; {tally.failures()}"


def _loop(clones: int, seconds: float, folder: Path, release: Release) -> str:
    tally = Fleet(folder, release, clones, 1).race(partial(Agent.loop, seconds=seconds))
    return f"{tally.per_task()}; {tally.failures()}"


def _lone_agent(folder: Path, release: Release) -> str:
    fleet = Fleet(folder, release, 1, 1)
    fleet.race(Agent.claim)
    tally = fleet.race(Agent.claim)
    return f"{tally.connections} connection{'s' * (tally.connections != 1)}, {tally.seconds:.1f} s"


def _beside_anvil(trials: int, folder: Path, release: Release) -> str:
    """Take the worst case: every agent has picked and claimed before any has synced. Losers start again."""
    from benchmarks.machines import Machine, SetUp, two_machines  # it imports anvil

    counts = []
    for trial in range(trials):
        (place := folder / str(trial)).mkdir()
        machines = [*two_machines(place, SetUp.SHARED, 40), *(Machine(place, n, SetUp.SHARED) for n in ("cat", "dan"))]
        idle, lost = [(machine, f"{machine.name}-{seat}") for seat in range(3) for machine in machines], 0
        while idle:
            for machine in machines:
                machine.exchange()
            claims = [
                (machine, agent, machine.claim_next(agent, release.offers("next --actor"))) for machine, agent in idle
            ]
            idle = [(machine, agent) for machine, agent, task in claims if not machine.confirm(agent, task)]
            lost += len(idle)
        counts.append(lost)
    return f"lost claims in each trial: {', '.join(map(str, counts))}"


def _publish_log(folder: Path, size: int) -> None:
    """Make a remote whose state branch holds so many events. `share` would hold them all in memory at once."""
    author, founder = Author(anvil=False), folder / "founder"
    (founder / ".anvil").mkdir(parents=True)
    (founder / ".anvil/events.jsonl").write_bytes(end := author.work(100).take())
    sh("git init -qb main --bare ../hub.git && git init -qb main && git remote add origin ../hub.git", founder)
    sh("git commit -qm start --allow-empty && git push -q origin main && anvil-merge share", founder)
    repo = Repo(str(founder))
    version = first = state_branch.read_version(repo, repo.commit(state_branch.OUR_REF))
    kept, left = state_branch.Version(), size - end.count(b"\n")
    while left > 0:
        end += (more := author.work(min(left, 50_000)).take())
        version, left = state_branch.write_version(repo, first, kept, end, {}), left - more.count(b"\n")
        stable = state_branch.stable_segments(version, version.size)
        kept, end = stable, end[stable.size - kept.size :]
    commit = state_branch.commit(Config(repo), version, first.commit, "Publish a long log", None).commit
    sh(f"git push -q --no-verify origin {commit}:refs/heads/{state_branch.BRANCH}", founder)


def _long_log(size: int, folder: Path, release: Release) -> str:
    """The remote answers at once here, so that the times are this machine's work."""
    _publish_log(folder, size)
    sh("git clone -q hub.git clone", folder)
    join, status = (once(Run(f"anvil-merge {command}", folder / "clone")) for command in ("sync", "status"))
    claims = [once(Run("anvil-merge claim --next", folder / "clone")) for _ in range(5)]
    claim = median(seconds for seconds, _ in claims), max(memory for _, memory in claims)
    figures = {"join": join, "first `status`": status, "a claim": claim}
    return "; ".join(f"{name} {seconds:.2f} s, {memory:,.0f} MB" for name, (seconds, memory) in figures.items())


def play(
    folder: Path, table: Table, releases: list[Release], sizes: list[int], shrink: int, most_for_other: int
) -> None:
    """`shrink` divides the fleets and their time. The other release gets at most `most_for_other` events."""
    few, some, many = (max(count // shrink, 1) for count in (8, 16, 32))
    rows: dict[str, Callable[[Path, Release], str]] = {
        f"{few} clones of {few} agents claim once, together": partial(_claim_once, few, few),
        f"{some} agents in one clone claim once": partial(_claim_once, 1, some),
        f"{some} clones loop": partial(_loop, some, LOOP_SECONDS / shrink),
        f"{many} clones loop": partial(_loop, many, LOOP_SECONDS / shrink),
        "a lone agent's next claim": _lone_agent,
        "12 anvil agents on 4 machines start on 40 tasks": partial(_beside_anvil, max(5 // shrink, 1)),
    }
    long_logs = {f"a shared log of {size:,} events": size for size in sizes}
    rows |= {name: partial(_long_log, size) for name, size in long_logs.items()}
    print(f"\n### A hosted remote\n\n| what | {' | '.join(one.name for one in releases)} | load |")
    print("|---" * (len(releases) + 2) + "|", flush=True)
    for name in filter(table.wants, rows):
        cells = []
        for release in releases:
            (scratch := folder / "row").mkdir()
            with release.in_use():
                is_too_long = release is not releases[0] and long_logs.get(name, 0) > most_for_other
                cells.append("not run" if is_too_long else rows[name](scratch, release))
            shutil.rmtree(scratch)
        print(f"| {name} | {' | '.join(cells)} | {os.getloadavg()[0]:.1f} |", flush=True)
