"""Logs written line by line."""

import copy
import json
import random
import string
from datetime import UTC, datetime, timedelta

from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.log.event import parse
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge.driver import merge_logs
from anvil_merge.state.replay import replay

START = datetime(2026, 6, 10, 9, tzinfo=UTC)


def token(seed=0):
    return "gh" + "p_" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=36))


class Branch:
    """A chain of events. Each comes a minute after the one before, and a fork can lag so that it sorts later."""

    def __init__(self, actor="root"):
        self.actor, self.now, self.events = actor, START, []

    @classmethod
    def after(cls, data, actor="agent"):
        branch = cls(actor)
        branch.events = Log.load(data, "log").lines
        branch.now = branch.events[-1].instant
        return branch

    @classmethod
    def with_tasks(cls, *task_ids, **fields):
        branch = cls()
        branch.add("project.created", "p", id="p")
        for task_id in task_ids:
            branch.task(task_id, **fields)
        return branch

    @classmethod
    def of_anvil(cls):
        """Start a log that anvil drives. Its tasks need the feature F1."""
        branch = cls.with_tasks()
        branch.add("state.initialized", "p"), branch.add("feature.created", "F1", id="F1")
        return branch

    def fork(self, actor, lag=0):
        other = copy.copy(self)
        other.actor, other.now, other.events = actor, self.now + timedelta(seconds=lag), list(self.events)
        return other

    @property
    def data(self):
        return join(self.events)

    def add(self, action, target="x", parent=None, **payload):
        self.now += timedelta(minutes=1)
        kind = {"evidence": "task", "progress": "task"}.get(word := action.split(".")[0], word)
        last = self.events[-1] if self.events else None
        fields = envelope(self.now, self.actor, action, kind, target, payload)
        self.events.append(issue(fields, (parent or last).id if last else None, last.lamport + 1 if last else 1))
        return self.events[-1]

    def note(self, text="note", task="T1"):
        return self.add(
            "progress.noted", task, task_id=task, actor=self.actor, notes=text, noted_at=self.now.isoformat()
        )

    def task(self, task_id, **fields):
        return self.add("task.created", task_id, **{"id": task_id, "title": task_id, "status": "ready"} | fields)

    def claim(self, claim_id, task="T1", minutes=600, generation=1, **fields):
        lease = (self.now + timedelta(minutes=minutes + 1)).isoformat()
        payload = {"id": claim_id, "task_id": task, "claimed_by": self.actor, "lease_expires_at": lease}
        return self.add("claim.created", claim_id, **payload, generation=generation, **fields)

    def release(self, claim_id):
        return self.add("claim.released", claim_id, claim_id=claim_id, released_by=self.actor)

    def submit(self, claim_id, task="T1"):
        return self.add("evidence.submitted", task, task_id=task, claim_id=claim_id, evidence_id=f"V{claim_id}")

    def review(self, claim_id, decision="accepted", task="T1"):
        return self.add("task.applied", task, task_id=task, decision=decision, review_attempt_id=f"V{claim_id}")


def state_of(*logs):
    log = Log.load(b"".join(getattr(log, "data", log) for log in logs), "log")
    return replay(log.events, dialect_for(log)).state


def why_not(event, *logs):
    """Return the code of the reason why an event is set aside, or "" if it counts."""
    aside = state_of(*logs).set_aside[event.id]
    return aside.code if aside else ""


def respelled(event):
    return json.dumps(json.loads(event.line), sort_keys=True).encode()


def edited(event, **fields):
    return parse(json.dumps(json.loads(event.line) | fields, separators=(",", ":")).encode())


def ids_in(data):
    """Return the id of every event, plain or carried, by a reading that shares no code with the product."""
    lines = [json.loads(line) for line in data.split(b"\n") if line.strip()]
    carried = [json.loads(line["payload_json"]["audit_note"]) for line in lines if line.get("target_kind") == "event"]
    return {line["id"] for line in lines + carried}


def merged(base, ours, theirs, **options):
    """Return the driver's result for three logs or branches."""
    base, ours, theirs = (getattr(log, "data", log) for log in (base, ours, theirs))
    outcome = merge_logs(base, ours, theirs, **options)
    assert outcome.damage is None, outcome.damage
    return ours[: outcome.shared] + outcome.rest
