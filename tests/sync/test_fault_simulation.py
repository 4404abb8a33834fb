"""Each kind of write meets each kind of fault, and exit 0 stays the truth."""

import contextlib
import json
import random
from collections import Counter

import pytest

from anvil_merge.api import Project
from anvil_merge.sync import pacing

from support import bridged
from support.faults import Command, Line, damaged

STEPS_OF_A_WRITE = 34
CONNECTION_FAULTS = [
    {"fetch1": "drop"},
    {"push1": "drop"},
    {"push1": "lose"},
    {"push": "refuse"},
    {"fetch": "drop", "push": "drop"},
    {"push1": "lose", **{f"fetch{number}": "drop" for number in range(2, 8)}},
    {"push1": "lose", "fetch": "drop"},
]
FAULTS = [
    *(("line", fault) for fault in CONNECTION_FAULTS),
    ("damage", None),
    *((kind, step) for kind in ("kill_at", "disk_full_at") for step in range(1, STEPS_OF_A_WRITE + 1)),
]
WRITES = ["claim", "claim_next", "renew", "release", "submit", "submit_next", "approve", "reject"]
WRITES_IF_FULL = ["close", "keep"]


@pytest.fixture(autouse=True)
def no_pause_after_failures(monkeypatch):
    monkeypatch.setattr(pacing, "pause_after_failure", lambda failures: 0)


@pytest.fixture
def faults(request):
    """Every fault with --full. Otherwise a seeded few, of which some are kills and some a full disk."""
    rng = random.Random(request.node.name)
    if request.config.getoption("--full"):
        return rng.sample(FAULTS, len(FAULTS))
    return [*rng.sample(FAULTS[:8], 1), *rng.sample(FAULTS[8:], 2)]


@contextlib.contextmanager
def meeting(fault, hub, line):
    """Switch a fault on. Yield the options of the command that is to meet it."""
    kind, detail = fault
    with damaged(hub) if kind == "damage" else contextlib.nullcontext():
        line.fail(**detail if kind == "line" else {})
        yield {kind: detail} if kind.endswith("_at") else {}
    line.mend()


def succeeded(result):
    return result is not None and "error" not in result


class Team:
    """Two machines. `holders` is what the exit codes have told their agents, and the log is checked against it."""

    def __init__(self, hub):
        self.hub, self.lead = hub, hub.founder(tasks=())
        self.lead.share()
        self.worker = hub.member("worker")
        self.line, self.holders, self.acknowledged, self.accepted = Line(hub, self.worker), {}, set(), set()
        self.tally = Counter()

    def hear(self, name, receipt):
        for one in filter(None, (receipt, receipt.get("next"))):
            self.acknowledged.add(one["event_id"])
            if one["action"] == "claim.created":
                assert one["confirmed"] and one["event_id"].encode() in self.hub.log
                assert self.holders.setdefault(one["id"], name) == name
                active = [claim for claim in self.published_claims() if claim["task_id"] == one["task"]["id"]]
                assert [claim["id"] for claim in active] == [one["id"]]

    def published_claims(self):
        if self.lead.store.head != self.hub.tip:
            self.lead.sync()
        return self.lead.api.status(ended_claims=False)["claims"]

    def prepare(self, write, name):
        """Add tasks, and bring one to where the write applies. Return the write."""
        api = Project(self.worker.root, name)
        task, *_ = (self.lead.api.add_task(title)["id"] for title in "abcd")
        self.lead.sync()
        if write == "keep":
            self.worker.sync()
            rival, lost = self.lead.api.claim(task), api.claim(task, offline=True)
            self.hear("lead", rival), self.worker.sync()
            self.holders[lost["id"]] = name
        elif write not in ("claim", "claim_next", "close"):
            self.hear(name, api.claim(task))
        if write in ("approve", "reject"):
            api.submit(task)
        api = Project(self.worker.root, name)  # a connection to a database must not cross a fork
        return task, {
            "claim": lambda: api.claim(task),
            "claim_next": api.claim_next,
            "renew": lambda: api.renew(task),
            "release": lambda: api.release(task),
            "submit": lambda: api.submit(task),
            "submit_next": lambda: api.submit(task, next=True),
            "approve": lambda: api.review(task, approve=True),
            "reject": lambda: api.review(task, approve=False),
            "close": lambda: api.close_task(task, "not needed"),
            "keep": lambda: api.keep(lost["id"]),
        }[write]

    def run(self, write, fault, name, is_stale):
        task, work = self.prepare(write, name)
        if is_stale:
            self.lead.api.note(task, "meanwhile"), self.lead.sync()
        with meeting(fault, self.hub, self.line) as options:
            commands = {name: Command(work, **options)}
            commands[f"beside-{name}"] = Command(Project(self.worker.root, f"beside-{name}").claim_next)
            results = {who: command.result() for who, command in commands.items()}
        for who, result in results.items():
            if succeeded(result):
                self.hear(who, result)
        self.hear("lead", self.lead.api.claim_next())
        self.worker.sync()
        self.check_what_failed(write, name, results[name])
        self.check_nobody_holds_unknowingly()
        self.check_acceptances()
        self.tally[fault[0], "done" if succeeded(results[name]) else "killed" if not results[name] else "refused"] += 1

    def check_what_failed(self, write, name, result):
        """A refusal has left nothing, or says that it may have. No write is made twice."""
        published = self.published()
        made = Counter(event["action"] for event in published if event["actor"] == name)
        before = {"claim": 0, "claim_next": 0, "close": 0, "approve": 2, "reject": 2}.get(write, 1)
        assert made.total() <= before + (2 if write == "submit_next" else 1), made
        if result and "error" in result and "If the push did arrive" not in result["error"]["message"]:
            assert made.total() == before, (result, made)
        assert self.acknowledged <= {event["id"] for event in published}

    def check_nobody_holds_unknowingly(self):
        for claim in self.published_claims():
            if claim["id"] not in self.holders:
                retry = Project(self.worker.root, claim["claimed_by"]).claim_next()
                assert retry["id"] == claim["id"]
                self.hear(claim["claimed_by"], retry)
                self.tally["given back"] += 1
        assert max(Counter(claim["task_id"] for claim in self.published_claims()).values()) == 1

    def check_acceptances(self):
        done = {task["id"] for task in self.lead.api.status()["tasks"] if task["status"] == "done"}
        assert self.accepted <= done
        self.accepted = done

    def published(self):
        return [json.loads(line) for line in self.hub.log.splitlines()]


@pytest.mark.parametrize("write", WRITES + WRITES_IF_FULL)
def test_a_write_that_shares_a_push_meets_each_fault(hub, write, faults, request):
    if write in WRITES_IF_FULL and not request.config.getoption("--full"):
        pytest.skip("only with --full")
    team = Team(hub)
    for number, fault in enumerate(faults):
        if write == "keep" and fault[0].endswith("_at"):  # it syncs twice
            fault = fault[0], fault[1] * 2
        print(fault)
        team.run(write, fault, f"agent-{number}", is_stale=number % 2)
    team.worker.sync()
    assert team.worker.live == team.lead.live == hub.log
    assert len(team.lead.api.conflicts()) == (len(faults) if write == "keep" else 0)
    team.worker("anvil-merge verify")
    print(f"\n{write}: {dict(team.tally)}")


def test_beside_anvil_only_one_of_two_claims_is_ever_confirmed(tmp_path, faults):
    for fault in faults:
        print(fault)
        hub, ann, ben = bridged.fresh_pair(tmp_path)
        line = Line(hub, ben)
        ann.claim("T001"), ben.claim("T001")
        with meeting(fault, hub, line) as options:
            first = Command(lambda: ben.sync("T001"), **options).result()  # noqa: B023
        holds = [laptop.sync("T001")["task"]["held"] for laptop in (ann, ben)]
        assert sorted(holds) == [False, True]
        assert holds[1] or not (succeeded(first) and first["task"]["held"])
        bridged.sync_all(ann, ben)
