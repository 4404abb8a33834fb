"""Seeded logs with a realistic mix: about 25 events a task and 500 bytes a line. anvil opens those of its kind."""

import copy
import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from anvil_merge.anvil import digest_rebinding
from anvil_merge.log.event import timestamp_of
from anvil_merge.log.ids import envelope, issue

PRD = "# Project: Benchmark\n\n## Summary\n\nTime it.\n\n## Goals\n\n- Be quick.\n\n## Requirements\n\n- R001: Merge.\n"
_PROSE = (
    "parser cache retry the build fails when config is missing so add a test and refactor error handling in module "
    "request timeout schema migration review logging index query passed in with for from done next blocked token"
)
WORDS = _PROSE.split()
_IN_FLIGHT = 12


class Author:
    """Writes one branch. Several tasks are under way at a time."""

    def __init__(self, anvil: bool) -> None:
        self.anvil, self.name, self.rng = anvil, "base", random.Random(0)
        self.now, self.parent, self.lamport = datetime(2026, 1, 5, tzinfo=UTC), "", 0
        self.lines: list[bytes] = []
        self._under_way: list[Iterator[None]] = []
        times = dict.fromkeys(("created_at", "updated_at"), timestamp_of(self.now))
        self.add("project.created", "project", "p", id="p", name="p", description="", **times)
        if anvil:
            self.add("state.initialized", "project", "p")
        self._approve_prd()
        self.add("feature.created", "feature", "F001", id="F001", title="Everything")
        self.ready = [self._create() for _ in range(40)]

    def fork(self, name: str) -> "Author":
        other = copy.copy(self)
        other.name, other.rng, other.lines, other._under_way = name, random.Random(name), [], []
        return other

    def take(self) -> bytes:
        text, self.lines = b"".join(line + b"\n" for line in self.lines), []
        return text

    def add(self, action: str, kind: str, target: str, /, **payload: Any) -> None:
        self.now += timedelta(microseconds=self.rng.randint(1, 2_000_000))
        event = issue(
            envelope(self.now, self.name, action, kind, target, payload), self.parent or None, self.lamport + 1
        )
        self.parent, self.lamport = event.id, event.lamport
        self.lines.append(event.line)

    def work(self, count: int, tasks: list[str] | None = None) -> "Author":
        """Write this many events, starting with the given ready tasks and then making new ones."""
        self._under_way += [self._life(task) for task in tasks or []]
        goal = len(self.lines) + count
        while len(self.lines) < goal:
            if len(self._under_way) < (len(tasks) if tasks else _IN_FLIGHT):
                self._under_way.append(self._life(None))
            life = self.rng.choice(self._under_way)
            if next(life, "over"):
                self._under_way.remove(life)
        return self

    def _approve_prd(self) -> None:
        source = digest_rebinding.prd_binding(PRD, "Benchmark", PRD.index("Benchmark"))
        stored = {"source_text": PRD, "source_encoding": "utf-8", "source_revision": 1, "provenance_state": "available"}
        content = {"project_id": "p", "title": "Benchmark", "expected_absent": True, "content_available": True}
        self.add("prd.parsed", "prd", "p", **content, **stored, **source)
        bound = {"project_id": "p", "expected_revision": 1, "binding_version": 1, "content_event_id": self.parent}
        bound |= {key: source[key] for key in ("source_sha256", "material_sha256")}
        self.add("prd.reviewed", "prd", "p", **bound, expected_status="draft", reviewer="carol")
        bound["review_event_id"] = self.parent
        self.add("prd.approved", "prd", "p", **bound, expected_status="reviewed", approver="carol")

    def _id(self, kind: str) -> str:
        return f"{kind}{self.rng.getrandbits(40):010X}" if self.anvil else f"{kind}-{self.rng.getrandbits(40):010x}"

    def _text(self, least: int, most: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=self.rng.randint(least, most)))

    def _create(self) -> str:
        task, times = self._id("T"), dict.fromkeys(("created_at", "updated_at"), timestamp_of(self.now))
        fields = {"title": self._text(3, 8), "description": self._text(20, 60), "status": "ready", **times}
        lists = {"dependencies": [], "conflict_groups": [], "likely_files": [f"src/{task}.py"]}
        self.add("task.created", "task", task, id=task, feature_id="F001", **fields, **lists)
        return task

    def _life(self, task: str | None) -> Iterator[None]:
        if task is None:
            task = self._create()
            yield
        claim, evidence, me, path = self._id("C"), self._id("V"), self.name, f"src/{task}.py"

        def lease() -> dict[str, str]:
            until = timestamp_of(self.now + timedelta(days=3650))
            return {"lease_expires_at": until, "last_heartbeat_at": timestamp_of(self.now)}

        held: dict[str, Any] = {"claimed_by": me, "claim_type": "task", "status": "active", "generation": 1}
        held |= {"created_at": timestamp_of(self.now), "expected_files": [path]}
        self.add("claim.created", "claim", claim, id=claim, task_id=task, **held, **lease())
        for _ in range(self.rng.randint(6, 36)):
            yield
            roll, now = self.rng.random(), timestamp_of(self.now)
            if roll < 0.15:
                self.add("claim.renewed", "claim", claim, claim_id=claim, renewed_by=me, **lease())
            elif roll < 0.4:
                self.add("file_changed", "file", path, file=path, tool="Edit", actor=me, changed_at=now)
            else:
                self.add("progress.noted", "task", task, task_id=task, actor=me, notes=self._text(10, 55), noted_at=now)
        yield
        proof = {"commands_run": ["pytest -q"], "files_changed": [path], "output_excerpt": self._text(40, 200)}
        self.add(
            "evidence.submitted",
            "task",
            task,
            task_id=task,
            claim_id=claim,
            submitted_by=me,
            evidence_id=evidence,
            **proof,
        )
        yield
        verdict = {"decision": "accepted", "schema_version": 1, "review_attempt_id": evidence}
        self.add("task.applied", "task", task, task_id=task, reviewer="carol", **verdict)


def in_local_mode(log: bytes) -> bytes:
    """Return the same history with no clock, and with sequence numbers for its event ids wherever they appear."""
    events = [json.loads(line) for line in log.splitlines()]
    numbers = {event["id"]: f"E{number:06d}" for number, event in enumerate(events, 1)}
    for event in events:
        del event["parent_event_id"], event["lamport"]
    text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    return re.sub(r"E-[0-9a-f]{12}", lambda found: numbers.get(found[0], found[0]), text).encode()
