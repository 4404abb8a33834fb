"""Timing whole processes, and printing the table."""

import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

# A child starts with its parent's peak memory, so a small process launches each one.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
_BUDGET_SECONDS = 4  # a command is repeated up to 9 times, while its runs take less than this in all


class Release(NamedTuple):
    """An installed anvil-merge."""

    name: str
    programs: Path  # the folder with its executable, and with a `python` that imports it

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put it first on the PATH. The whole environment is restored afterwards."""
        with mock.patch.dict(os.environ, PATH=f"{self.programs}{os.pathsep}{os.environ['PATH']}"):
            yield

    def offers(self, usage: str) -> bool:
        """Tell whether it has a command, such as `note`, or an option of one, such as `submit --next`."""
        command, _, option = usage.partition(" ")
        done = subprocess.run([self.programs / "anvil-merge", command, "--help"], capture_output=True, text=True)
        return not done.returncode and option in done.stdout


class Run(NamedTuple):
    command: str
    folder: Path
    before: str | Callable[[], object] = ""  # untimed, ahead of each run
    codes: tuple[int, ...] = (0,)
    name: str = ""
    release: Release | None = None  # by default, the one on the PATH


def sh(command: str, folder: Path) -> str:
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{command}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def once(run: Run) -> tuple[float, float]:
    """Return the seconds that a command takes, and its peak memory in MB."""
    if run.release:
        with run.release.in_use():
            return once(run._replace(release=None))
    sh(run.before or ":", run.folder) if isinstance(run.before, str) else run.before()
    os.sync()
    launch = [sys.executable, "-IS", "-c", _LAUNCHER, *shlex.split(run.command)]
    done = subprocess.run(launch, cwd=run.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    seconds, peak, code = done.stdout.split()
    if int(code) not in run.codes:
        sys.exit(f"`{run.command}` exited {code}:\n{done.stderr}")
    return float(seconds), int(peak) / (1 << (20 if sys.platform == "darwin" else 10))


class Table:
    def __init__(self, only: str) -> None:
        self.only = only

    def heading(self, text: str) -> None:
        print(f"\n### {text}\n\n| what | ours | beside | its time | ratio |\n|---|--:|---|--:|--:|", flush=True)

    def wants(self, *names: str) -> bool:
        return any(self.only in name for name in names)

    def row(self, name: str, ours: Run, peer: Run | None = None) -> None:
        """Time the two in turn, and print their medians. The ratio is how many times faster we are."""
        if not self.wants(name):
            return
        samples: dict[Run, list[tuple[float, float]]] = {run: [] for run in (ours, peer) if run}
        for _ in range(9):
            for run, taken in samples.items():
                if sum(seconds for seconds, _ in taken) < _BUDGET_SECONDS:
                    taken.append(once(run))
        times = [statistics.median(seconds for seconds, _ in taken) for taken in samples.values()]
        cells = [
            f"{t * 1000:,.0f} ms, {max(m for _, m in taken):,.0f} MB"
            for t, taken in zip(times, samples.values(), strict=True)
        ]
        beside = f"`{peer.name or peer.command}` | {cells[1]} | {times[1] / times[0]:.2f}" if peer else " | | "
        print(f"| {name} | {cells[0]} | {beside} |", flush=True)
