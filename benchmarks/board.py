"""The board of a large fleet: 5,000 tasks, 64 agents on 8 machines, and 100,000 events that end now."""

import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from anvil_merge.log.event import timestamp_of
from anvil_merge.log.ids import envelope, issue
from benchmarks.logs import WORDS
from benchmarks.timing import Run, Table, sh

_AGENTS = 64
_STEP = timedelta(seconds=1.5)  # between events


class Fleet:
    """Writes a log in which each agent takes the next task, notes its progress, and submits."""

    def __init__(self, tasks: int, events: int) -> None:
        self.rng, self.now, self.parent = random.Random(0), datetime.now(UTC) - _STEP * events, ""
        self.lines: list[bytes] = []
        self._add(0, "project.created", "project", "p", id="p", name="fleet")
        self.ready = [f"T-{number:06x}" for number in range(tasks)]
        for number, task in enumerate(self.ready):
            earlier = self.ready[max(0, number - 400) : max(0, number - 100)]
            fields: dict[str, Any] = {"title": self._text(3, 8), "description": self._text(20, 60), "status": "ready"}
            fields |= {"dependencies": self.rng.sample(earlier, min(len(earlier), self.rng.randint(0, 2)))}
            self._add(0, "task.created", "task", task, id=task, labels=[self.rng.choice(WORDS)], **fields)
        self.held: dict[int, tuple[str, str]] = {}
        while len(self.lines) < events:
            self._step(self.rng.randrange(_AGENTS))

    def _step(self, agent: int) -> None:
        if agent not in self.held:
            task, claim = self.held[agent] = self.ready.pop(0), f"C-{len(self.lines):06x}"
            lease = timestamp_of(self.now + timedelta(hours=4))
            self._add(agent, "claim.created", "claim", claim, id=claim, task_id=task, lease_expires_at=lease)
            return
        task, claim = self.held[agent]
        if self.rng.random() > 0.04:
            self._add(agent, "progress.noted", "task", task, task_id=task, notes=self._text(10, 55))
            return
        del self.held[agent]
        evidence = f"V-{len(self.lines):06x}"
        self._add(agent, "evidence.submitted", "task", task, task_id=task, claim_id=claim, evidence_id=evidence)
        if (roll := self.rng.random()) > 0.01:
            self._add(0, "task.applied", "task", task, task_id=task, decision="accepted" if roll > 0.1 else "rejected")

    def _text(self, least: int, most: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=self.rng.randint(least, most)))

    def _add(self, agent: int, action: str, kind: str, target: str, /, **payload: Any) -> None:
        self.now += _STEP
        payload["device"] = {"id": f"D-{agent % 8:012x}", "label": f"build-{agent % 8}"}
        fields = envelope(self.now, f"agent-{agent}", action, kind, target, payload)
        event = issue(fields, self.parent or None, len(self.lines) + 1)
        self.parent = event.id
        self.lines.append(event.line)


def play(folder: Path, table: Table) -> None:
    if not table.wants("`board`"):
        return
    (folder / ".anvil").mkdir()
    (folder / ".anvil/events.jsonl").write_bytes(b"".join(line + b"\n" for line in Fleet(5_000, 100_000).lines))
    sh("git init -qb main && anvil-merge status", folder)
    table.heading("The board: 5,000 tasks, 64 agents and 100,000 events")
    table.row("`board`", Run("anvil-merge board board.html", folder), Run("anvil-merge status --all", folder))
    print(f"| its size | {(folder / 'board.html').stat().st_size:,} bytes | | | |", flush=True)
    if browser := shutil.which("chromium"):
        print(f"| opening it in Chromium | {_milliseconds_to_open(browser, folder / 'board.html'):,.0f} ms | | | |")


def _milliseconds_to_open(browser: str, page: Path) -> float:
    """Return the time from the start of navigation until the page has loaded and a frame of it is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser).new_page()
        tab.goto(page.as_uri())
        drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        return float(tab.evaluate(drawn))
