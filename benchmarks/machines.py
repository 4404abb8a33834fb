"""The machines of the comparison: each is a home folder and a clone, in which released anvil runs."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from enum import Enum
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from anvil.cli import app
from anvil.cli._helpers import BoundedSchemaProbe
from anvil.state.sqlite import read_db_schema_version
from typer.main import get_command

from benchmarks.timing import sh

# anvil starts a second interpreter to read its schema version, which is three quarters of every call. Read it here.
BoundedSchemaProbe._call_worker = lambda _, path: read_db_schema_version(path)  # type: ignore

_ANVIL = get_command(app)
_IN_EFFECT = """
    SELECT claimed_by, 'claim.created', task_id FROM claims
    UNION ALL SELECT submitted_by, 'evidence.submitted', task_id FROM evidence
    UNION ALL SELECT reviewed_by, 'task.applied', target_id FROM reviews
"""
_IGNORED = "state.db*\naudit.jsonl\npackets/\nproofs/\n.evidence-buffer/\n*.bak\ntmp/\n"


class SetUp(Enum):
    PLAIN = "plain anvil"
    UNION = "`merge=union`"
    DRIVER = "anvil-merge, on branches"
    SHARED = "anvil-merge, shared"

    @property
    def tracks_the_log(self) -> bool:
        return self in (SetUp.UNION, SetUp.DRIVER)


class Write(NamedTuple):
    actor: str
    action: str
    task: str


class Machine:
    """Its agents share one anvil state, so they never collide with each other."""

    def __init__(self, folder: Path, name: str, set_up: SetUp) -> None:
        self.name, self.set_up = name, set_up
        self.home, self.clone = folder / name, folder / name / "code"
        self.acknowledged: Counter[Write] = Counter()
        self.ever_done: set[str] = set()
        self.undone: set[str] = set()
        self.breakages = 0
        self.home.mkdir()
        (self.home / ".gitconfig").write_text(f"[user]\nname = {name}\nemail = {name}@example.com\n")
        self._enter()
        sh(f"git clone -q hub.git {name}/code", folder)
        # `anvil apply` fetches, and anvil then refuses to claim on a branch that has diverged from its upstream.
        self.sh("git config --remove-section branch.main")

    def _enter(self) -> None:
        """anvil runs in this process, to spare its start-up. So the process takes on this machine's environment."""
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=str(self.home), PATH=path, USER=self.name, GIT_CONFIG_NOSYSTEM="1", LC_ALL="C.UTF-8")
        if self.set_up.tracks_the_log:
            os.environ["ANVIL_STATE_LAYOUT"] = "local"

    def sh(self, command: str) -> str:
        self._enter()
        return sh(command, self.clone)

    def try_anvil(self, command: str) -> tuple[bool, str]:
        self._enter()
        with chdir(self.clone), redirect_stdout(StringIO()) as output, redirect_stderr(StringIO()) as errors:
            try:
                _ANVIL.main(shlex.split(command), prog_name="anvil")
            except SystemExit as stop:
                if stop.code:
                    return False, output.getvalue() + errors.getvalue()
            except Exception as crash:  # as on a log that it cannot replay
                return False, repr(crash)
        return True, output.getvalue()

    def anvil(self, command: str) -> str:
        succeeded, output = self.try_anvil(command)
        if not succeeded:
            sys.exit(f"{self.set_up.value}: `anvil {command}` failed:\n{output}")
        return output

    @cached_property
    def state(self) -> Path:
        return self.clone / ".anvil" if self.set_up.tracks_the_log else Path(self.anvil("status --path-only").strip())

    def claim_next(self, agent: str, spread: bool = False) -> str:
        """Return the task, or "" if none is offered. With `spread`, our `next` picks it and not anvil's."""
        if spread:
            offered = next(iter(json.loads(self.sh(f"anvil-merge next -n 1 --json --actor {agent}"))["tasks"]), None)
        else:
            offered = json.loads(self.try_anvil(f"next --json --actor {agent}")[1])["data"]["task"]
        if not offered:
            return ""
        self.commit()  # anvil claims only in a clean tree, and then checks out a branch of its own
        self.anvil(f"claim {offered['id']} --actor {agent}")
        self.sh("git checkout -qB main && git branch -qD @{-1}")
        self.acknowledged[Write(agent, "claim.created", offered["id"])] += 1
        return str(offered["id"])

    def submit(self, agent: str, task: str) -> bool:
        command = f"submit {task} --commands pytest --files-changed {task}.py --actor {agent}"
        return self._write(Write(agent, "evidence.submitted", task), command)

    def approve(self, task: str) -> None:
        reviewer = f"{self.name}-lead"
        if self._write(Write(reviewer, "task.applied", task), f"apply {task} --approve --reviewer {reviewer}"):
            self.ever_done.add(task)

    def _write(self, write: Write, command: str) -> bool:
        """anvil refuses if an exchange has taken the task away. That is no write, and so no loss."""
        succeeded, _ = self.try_anvil(command)
        if succeeded:
            self.acknowledged[write] += 1
        return succeeded

    def commit(self) -> None:
        self.sh("git add -A && (git diff --cached --quiet || git commit -qm work)")

    def exchange(self) -> None:
        if self.set_up is SetUp.SHARED:
            self.sh("anvil-merge sync")
            self._catch_up()
        elif self.set_up.tracks_the_log:
            self.commit()
            self.sh("git pull -q --no-rebase --no-edit origin main")
            self._catch_up()
            self.sh("git push -q origin main")

    def confirm(self, agent: str, task: str) -> bool:
        """Send a new claim to the other machine, and say whether the agent may start."""
        if self.set_up is SetUp.SHARED:
            self._enter()
            command = ["anvil-merge", "sync", task, "--actor", agent]
            holds = subprocess.run(command, cwd=self.clone, capture_output=True).returncode == 0
            self._catch_up()
            return holds
        self.exchange()
        return (agent, task) in self._query("SELECT claimed_by, task_id FROM claims WHERE status = 'active'")

    def _catch_up(self) -> None:
        """Any command makes anvil apply what an exchange brought."""
        if not self.try_anvil("list")[0]:
            self.breakages += 1
            self._mend_by_hand()
        self.undone |= self.ever_done - self.done()
        self.ever_done |= self.done()

    def _mend_by_hand(self) -> None:
        log = self.state / "events.jsonl"
        log.write_bytes(b"".join(_furthest_work(log.read_bytes().splitlines(keepends=True))))
        for database in self.state.glob("state.db*"):
            database.unlink()
        self.anvil("list")
        self.commit()

    def _query(self, query: str) -> list[tuple[str, ...]]:
        with closing(sqlite3.connect(self.state / "state.db")) as database:
            return database.execute(query).fetchall()

    def done(self) -> set[str]:
        return {row[0] for row in self._query("SELECT id FROM tasks WHERE status = 'done'")}

    def in_effect(self) -> Counter[Write]:
        return Counter(Write(*row) for row in self._query(_IN_EFFECT) if row[2].startswith("T"))

    def reported(self) -> Counter[Write]:
        """Return the writes that the set-up says it has set aside."""
        if self.set_up in (SetUp.PLAIN, SetUp.UNION):
            return Counter()
        conflicts = json.loads(self.sh("anvil-merge conflicts --json"))["conflicts"]
        return Counter(Write(conflict["actor"], conflict["action"], conflict["task_id"]) for conflict in conflicts)


def _furthest_work(lines: list[bytes]) -> list[bytes]:
    """As a careful person would, keep the claim that got furthest on each task, its submission and one approval."""
    events = {line: json.loads(line) for line in lines}
    kept, submitted_under = [], {}
    steps: defaultdict[str, defaultdict[str, dict[str, bytes]]] = defaultdict(lambda: defaultdict(dict))
    for line, event in events.items():
        action, payload = event["action"], event["payload_json"]
        if action == "claim.created":
            claim = payload["id"]
        elif action == "evidence.submitted":
            claim = submitted_under[payload["evidence_id"]] = payload["claim_id"]
        elif action == "task.applied":
            claim = submitted_under.get(payload["review_attempt_id"], "")
        else:
            kept.append(line)
            continue
        steps[payload["task_id"]][claim].setdefault(action, line)
    for by_claim in steps.values():
        whole = (work for work in by_claim.values() if "claim.created" in work)
        kept += max(whole, key=len, default={}).values()
    return sorted(kept, key=lines.index)


def two_machines(folder: Path, set_up: SetUp, tasks: int) -> list[Machine]:
    """One machine makes the plan, and the other gets it in the way that the set-up has."""
    sh("git init -qb main --bare hub.git", folder)
    ann = Machine(folder, "ann", set_up)
    ann.sh("git checkout -qB main && git commit -q --allow-empty -m start")
    ann.anvil("init")
    if set_up.tracks_the_log:
        ann.anvil("migrate-events --to git --yes")  # this writes `merge=union`
        (ann.state / ".gitignore").write_text(_IGNORED)
    (ann.state / "prd.md").write_text(_prd(tasks))
    for command in ("prd parse", "prd review", "prd review --approve", "plan --no-llm", "score", "review tasks"):
        ann.anvil(command)
    ann.commit()
    ann.sh("git push -q origin main")
    if set_up is SetUp.SHARED:
        ann.sh("anvil-merge share")
    ben = Machine(folder, "ben", set_up)
    if set_up is SetUp.PLAIN:
        shutil.copytree(ann.state, ben.state, dirs_exist_ok=True)
    elif set_up is not SetUp.UNION:
        for machine in (ann, ben):
            machine.sh("anvil-merge install")
    ben.anvil("list")  # anvil builds its database
    return [ann, ben]


def _prd(tasks: int) -> str:
    head = (
        "# Project: Links\n\n## Summary\n\nFind broken links.\n\n## Goals\n\n- Report them.\n\n## Requirements\n\n"
        "- R001: Read files.\n\n## Features\n\n### F001: Checks\n\nAll.\n\n**Requirements:** R001\n\n## Tasks\n\n"
    )
    return head + "".join(
        f"### T{number:03}: Check {number}\n\n**Feature:** F001\n**Likely files:** T{number:03}.py\n\nOne check.\n\n"
        "**Acceptance criteria:**\n\n- It works.\n\n**Verification:**\n\n- `pytest`\n\n"
        for number in range(1, tasks + 1)
    )
