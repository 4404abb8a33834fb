"""Machines work at random, with offline spells, kills and skewed clocks, and must end with one log."""

import json
import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from anvil_merge.api import Project
from anvil_merge.errors import Refusal

from support.events import ids_in
from support.hub import BRANCH, MARKER, killed_at

LEASE_MINUTES = 30 * 24 * 60  # far above the skew. A renewal sets four hours, which a skewed clock sees end.


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(30 if metafunc.config.getoption("--full") else 1))


class Agent:
    def __init__(self, hub, name, rng, tally):
        self.hub, self.rng, self.tally = hub, rng, tally
        self.machine = hub.member(name)
        skew = timedelta(hours=rng.uniform(-6, 6))
        self.api = Project(self.machine.root, name, clock=lambda: datetime.now(UTC) + skew)
        self.online = True
        self.receipts = []

    def step(self):
        steps = {self.claim: 6, self.finish: 4, self.review: 2, self.plan: 2, self.api.sync: 2}
        steps |= {self.fetch: 1, self.toggle_network: 2, self.crash: 2}
        [chosen] = self.rng.choices(list(steps), list(steps.values()))
        with suppress(Refusal):
            if "event_id" in (result := chosen() or {}):
                self.receipts.append(result)

    def task(self, *statuses):
        tasks = [task["id"] for task in self.api.status()["tasks"] if task["status"] in statuses]
        return self.rng.choice(tasks[:2]) if tasks else "none"

    def claim(self):
        if self.rng.random() < 0.5:
            return self.api.claim_next(LEASE_MINUTES, offline=not self.online)
        return self.api.claim(self.task("ready", "drafted"), LEASE_MINUTES, offline=not self.online)

    def finish(self):
        claims = self.api.status(ended_claims=False)["claims"]
        mine = [claim["task_id"] for claim in claims if claim["claimed_by"] == self.machine.name]
        finish = self.rng.choice([self.api.submit, self.api.submit, self.api.release, self.api.renew])
        return finish(self.rng.choice(mine)) if mine else None

    def review(self):
        return self.api.review(self.task("needs_review"), approve=self.rng.random() < 0.6)

    def plan(self):
        return self.api.add_task("more", files=[f"file-{self.rng.randrange(3)}.py"])

    def fetch(self):
        self.machine("git fetch -q", code=None)

    def toggle_network(self):
        self.online = not self.online
        if self.online:
            self.machine.go_online(self.hub)
        else:
            self.machine.go_offline()

    def crash(self):
        self.tally["kills"] += killed_at(self.rng.randint(1, 24), self.rng.choice([self.api.sync, self.claim]))


def given_up_before_it_lost(hub, claim_id):
    """Such a claim beats nobody. Tell by the first commit of the branch that has a verdict on it."""
    commits = hub.git("log", "--reverse", "--format=%H", f'-Gclaim.superseded.*"claim_id":"{claim_id}"', BRANCH).split()
    return b'"claim.released"' in hub.git("grep", f'"claim_id":"{claim_id}"', commits[0])


def test_all_converge_and_no_confirmed_claim_loses_to_an_unfinished_one(hub, seed):
    rng, tally = random.Random(seed), Counter()
    hub.founder(tasks=list("abcdef")).share()
    agents = [Agent(hub, f"agent-{number}", rng, tally) for number in range(4)]
    for _ in range(80):
        rng.choice(agents).step()
    for agent in agents * 2:
        agent.machine.go_online(hub)
        agent.api.sync()

    log, api = hub.log, agents[0].api
    assert all(agent.machine.live == log and agent.machine.changes <= {MARKER} for agent in agents)
    assert len(ids_in(log)) == len(log.splitlines())
    receipts = [receipt for agent in agents for receipt in agent.receipts]
    assert {receipt["event_id"] for receipt in receipts} <= ids_in(log)
    agents[0].machine("anvil-merge verify")

    events = [json.loads(line)["payload_json"] for line in log.splitlines()]
    approved = {payload.get("review_attempt_id") for payload in events if payload.get("decision") == "accepted"}
    finished = {payload["claim_id"] for payload in events if payload.get("evidence_id", "") in approved}
    expired = {payload["claim_id"] for payload in events if payload.get("reason") == "lease_expired"}
    claims = {claim["id"]: claim for claim in api.status()["claims"]}
    for receipt in receipts:
        if receipt["action"] == "claim.created":
            claim = claims[receipt["id"]]
            lost = claim["status"] == "superseded" and claim["id"] not in expired
            lost = lost and not given_up_before_it_lost(hub, claim["id"])
            tally["confirmed" if receipt["confirmed"] else "unconfirmed", "lost" if lost else "stood"] += 1
            if receipt["confirmed"] and lost and claim["superseded_by"] not in finished:
                pytest.fail(f"{claim} lost to {claims.get(claim['superseded_by'])}")
    print(f"\nseed {seed}: {dict(tally)}")
