"""Branches that work at random on the same few tasks, in memory. They write only what a writer would be allowed to."""

import json
import random
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

from anvil_merge.errors import Refusal
from anvil_merge.log.event import encode
from anvil_merge.log.log import Log
from anvil_merge.merge.driver import merge_logs
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state.fields import CHOICE
from anvil_merge.state.snapshots import no_archives
from anvil_merge.state.write_checks import admit

from support.events import Branch, state_of


def merged(base, ours, theirs, **options):
    outcome = merge_logs(base, ours, theirs, **options)
    assert outcome.damage is None
    return ours[: outcome.shared] + outcome.rest


@lru_cache(64)
def done_tasks(data):
    return frozenset(task.id for task in state_of(data).tasks.all() if task.status == "done")


def open_to_dispute(data):
    """Return the tasks on which someone made a choice, rejected a submission that someone else accepted, or reopened.

    tests/merge/test_closing_merges.py says exactly what a reopening may undo.
    """
    lines = [json.loads(line) for line in data.splitlines() if line.strip()]
    choices = [line["payload_json"] for line in lines if line["action"] in (CHOICE, "task.reopened")]
    reviews = [line["payload_json"] for line in lines if line["action"] == "task.applied"]
    accepted, rejected = (
        {(review["task_id"], review["review_attempt_id"]) for review in reviews if review["decision"] == decision}
        for decision in ("accepted", "rejected")
    )
    return {choice["task_id"] for choice in choices} | {task for task, _ in accepted & rejected}


class Rivals:
    def __init__(self, seed, tasks=5, choices=True):
        self.rng, self.choices, self.names = random.Random(seed), choices, 0
        self.trunk = Branch.with_tasks()
        for _ in range(tasks):
            self.add_task(self.trunk)

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def add_task(self, branch):
        branch.task(self.name("T"), conflict_groups=self.rng.choice([[], [], [], ["db"], ["ui"]]))

    def fork(self, actor, steps, branch=None):
        return self.work((branch or self.trunk).fork(actor, self.rng.choice([0, 7, 20, -4000, 4000])), steps)

    def merge(self, ours, theirs):
        """Make the trunk the merge of two branches that were forked from it."""
        self.trunk = Branch.after(merged(self.trunk.data, ours.data, theirs.data))

    def grow(self, rounds):
        for _ in range(rounds):
            self.merge(self.fork("ann", self.rng.randint(1, 6)), self.fork("ben", self.rng.randint(1, 6)))
        return self.trunk

    def work(self, branch, steps):
        state, task_id = state_of(branch), None
        for _ in range(steps):
            if not (task_id and state.tasks[task_id]) or self.rng.random() < 0.3:
                task_id = self.rng.choice(sorted(state.tasks.all())).id
            self._propose(branch, state, state.tasks[task_id])
            event = branch.events.pop()
            with suppress(Refusal):
                state = admit(state, event, lambda event=event: state_of(branch, event.line))
                branch.events.append(event)
                if event.action == CHOICE:
                    branch.events, state, _ = reconcile(branch.events, no_archives)
        return branch

    def _propose(self, branch, state, task):
        rng, roll = self.rng, self.rng.random()
        lost = sorted(aside for aside in state.set_aside.all() if aside.action == "claim.created")
        if roll < 0.05 and lost and self.choices:
            kept = rng.choice(lost)
            branch.add(CHOICE, kept.id, event_id=kept.id, task_id=kept.task_id)
        elif roll < 0.09:
            branch.note("é", task.id)
        elif roll < 0.12 or task.status == "done":
            self.add_task(branch)
        elif task.status == "ready":
            latest, files = state.claims[task.claim_id], rng.choice([[], [], ["src/a.py"], ["src/é.py"]])
            generation = latest.generation + 1 if latest else 1
            branch.claim(self.name("C"), task.id, rng.choice([2, 600, 600]), generation, expected_files=files)
        elif task.status == "claimed":
            self._work_under(branch, state.claims[task.claim_id])
        elif task.status == "needs_review":
            branch.review(task.claim_id, rng.choice(["accepted", "accepted", "rejected"]), task.id)
        else:
            branch.add("task.status_changed", task.id, task_id=task.id, from_status=task.status, to_status="ready")

    def _work_under(self, branch, claim):
        actor, branch.actor = branch.actor, claim.claimed_by
        step = self.rng.choice(["submit", "submit", "submit", "release", "renew", "expire"])
        if step == "submit":
            branch.submit(claim.id, claim.task_id)
        elif step == "release":
            branch.release(claim.id)
        elif step == "renew":
            lease = (branch.now + timedelta(hours=10)).isoformat()
            branch.add("claim.renewed", claim.id, claim_id=claim.id, lease_expires_at=lease)
        else:
            branch.add("claim.stale", claim.id, claim_id=claim.id)
        branch.actor = actor


def _each_line(spell):
    return lambda data: b"".join(spell(json.loads(line)) + b"\n" for line in data.splitlines())


def _escaped(fields):
    """Spell the names that a search looks for with escapes, as JSON allows."""
    line = json.dumps(fields, separators=(",", ":")).encode()
    return line.replace(b"/", b"\\/").replace(b'"T', b'"\\u0054').replace(b'"db"', b'"d\\u0062"')


SPELLINGS = {
    "tidy": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "spaces": _each_line(lambda fields: json.dumps(fields, ensure_ascii=False).encode()),
    "sorted keys": _each_line(lambda fields: encode(dict(sorted(fields.items())))),
    "escapes": _each_line(_escaped),
    "escaped keys": lambda data: data.replace(b"_groups", b"\\u005fgroups").replace(b'"claim.', b'"cl\\u0061im.'),
}


def meaning(data):
    """Return a log's events in the file's order, whatever their spelling."""
    return [event._replace(line=b"") for event in Log.load(data, "log").written]
