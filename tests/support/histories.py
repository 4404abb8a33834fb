"""Branch histories that are chosen to collide, recorded with released anvil.

A family is a shared starting point, and the things that a branch may do from there. One recording is stored, so that
each run merges the same events. After a change to this file or to the version of anvil, store a new one:

    PYTHONPATH=tests .venv/bin/python -m support.histories
"""

import gzip
import hashlib
import json
import shutil
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from support import shell
from support.anvil import PRD, Anvil, task_text

STORED = shell.CHECKOUT / "tests/anvil/histories.json.gz"
SCRATCH = Path("/tmp/histories")  # anvil writes the clone's path into each claim, so it is one that says nothing


def steps(*actions):
    return lambda a: [action(a) for action in actions]


def do(command):
    return lambda a: a.anvil(command.format(me=a.name))


def active_claim(a):
    return [event for event in a.events if event["action"] == "claim.created"][-1]["target_id"]


def release(a):
    a.anvil(f"release {active_claim(a)} --force --actor {a.name}")


def expire(a):
    now = a.events[-1]["timestamp"]
    a.emit("claim.stale", "claim", active_claim(a), claim_id=active_claim(a), detected_at=now, reason="lease_expired")


def lapse(a):
    a.claim(options="--lease 0.001")
    time.sleep(0.1)


def as_holder(action):
    """Act as the actor who holds the shared claim."""

    def act(a):
        name, a.name = a.name, "holder"
        action(a)
        a.name = name

    return act


def revise(a):
    a.edit_prd("Find broken links", f"Find broken links for {a.name}")


def retitle(a):
    a.edit_prd("Project: Links", f"Project: Links by {a.name}")


def add_t003(a):
    a.edit_prd(r"\Z", task_text("T003", f"{a.name} task"))


def add_own_task(a):
    a.edit_prd(r"\Z", task_text(own_task(a), f"{a.name} task"))


def own_task(a):
    return "T012" if a.name == "ann" else "T013"


def drop(task):
    return lambda a: a.edit_prd(rf"### {task}:.*?(?=### |\Z)", "")


def drop_feature(a):
    drop("T005")(a)
    a.edit_prd(r"### F003:.*?(?=## Tasks)", "")


def new_task(a, task_id, feature="F003", **fields):
    times = dict.fromkeys(("created_at", "updated_at"), a.events[-1]["timestamp"])
    return {"id": task_id, "feature_id": feature, "title": f"{a.name} task", "description": "", **times, **fields}


def create(task_id, **fields):
    return lambda a: a.emit("task.created", "task", task_id, **new_task(a, task_id, status="ready", **fields))


def expand(a):
    a.emit("task.expanded", "task", "T005", parent_task_id="T005", subtasks=[new_task(a, "T005.1", status="ready")])


def link(task):
    mapping = {"task_id": task, "external_system": "github_issues", "external_id": "7"}
    return lambda a: a.emit("sync_mapping.upserted", "task", task, **mapping, last_synced_at=a.events[-1]["timestamp"])


def second_prd(a):
    a.write(".anvil/prds/next.md", PRD.replace("Project: Links", f"Project: Next by {a.name}"))
    for command in ("prd parse", "prd review", "prd review --approve", "plan --no-llm"):
        a.anvil(f"{command} --prd next")


def bundle(tasks, name="B1"):
    return do(f"bundle create {name} {tasks} --prd default --coordinator {{me}} --actor {{me}}")


def claim_bundle(a):
    a.claim("B1", "--bundle --shared-tree")


def on(task, action):
    return lambda a: action(a, task)


claim, submit, approve, reject, finish = Anvil.claim, Anvil.submit, Anvil.approve, Anvil.reject, Anvil.finish
replan, parse, reopen = Anvil.replan, do("prd parse"), do("review tasks")
with_proof = steps(Anvil.capture, submit)

FAMILIES = {
    "ready": (
        steps(),
        {
            "claim": claim,
            "claim, release": steps(claim, release),
            "claim, release, claim": steps(claim, release, claim),
            "claim, lease ends": lapse,
            "claim, lease ends, reaped": steps(lapse, do("next")),
            "claim, submit": steps(claim, submit),
            "claim, proof, approve": steps(claim, with_proof, approve),
            "claim, imported proof": steps(claim, Anvil.submit_imported_proof),
            "claim, attest": steps(claim, Anvil.attest),
            "claim, submit, reject": steps(claim, submit, reject),
            "rejected, then finished": steps(claim, submit, reject, reopen, finish),
            "finish": finish,
            "claim T002": on("T002", claim),
            "finish T004, which shares a file": on("T004", finish),
            "claim T005": on("T005", claim),
            "score": do("score T001"),
            "T005 needs T001": do("deps --add 'T005->T001'"),
            "T001 needs T005": do("deps --add 'T001->T005'"),
            "plan again": Anvil.plan,
            "plan again, revise": steps(Anvil.plan, revise, parse),
            "revise": steps(revise, parse),
            "revise, replan": steps(revise, replan),
            "revise, replan, finish": steps(revise, replan, finish),
            "revise by planning": steps(revise, Anvil.plan),
            "retitle": steps(retitle, parse),
            "retitle, plan": steps(retitle, parse, Anvil.plan),
            "add T003": steps(add_t003, replan),
            "add T003, finish it": steps(add_t003, replan, on("T003", finish)),
            "add T003 by planning, finish it": steps(
                add_t003, parse, Anvil.plan, Anvil.approve_prd, on("T003", finish)
            ),
            "add T003, claim it": steps(add_t003, replan, on("T003", claim)),
            "add T003, prove it": steps(
                add_t003, replan, on("T003", claim), Anvil.capture, on("T003", submit), on("T003", approve)
            ),
            "add a task, finish it": steps(add_own_task, replan, lambda a: a.finish(own_task(a))),
            "delete T001": steps(drop("T001"), replan),
            "delete T001, revise": steps(drop("T001"), replan, revise, parse),
            "reuse T001": steps(
                drop("T001"), replan, lambda a: a.edit_prd(r"\Z", task_text("T001", "Another")), replan
            ),
            "delete a feature": steps(drop_feature, replan),
            "create a task": create("T009"),
            "create a task, finish it": steps(create("T009"), on("T009", finish)),
            "create a subtask": create("T008", parent_task_id="T005"),
            "expand, claim": steps(expand, on("T005.1", claim)),
            "link T001": link("T001"),
            "link T005": link("T005"),
            "second PRD": second_prd,
            "bundle": bundle("T001 T005"),
            "another bundle": bundle("T001", "B2"),
            "bundle, claim": steps(bundle("T001 T002"), claim_bundle),
            "bundle, release": steps(bundle("T001"), claim_bundle, do("bundle release B1 --actor {me}")),
            "bundle, complete": steps(bundle("T001"), claim_bundle, with_proof, do("bundle complete B1 --actor {me}")),
            "bundle, finish": steps(bundle("T001"), claim_bundle, with_proof, approve),
            "edit hook": do("hook record-file-change --file x.py --tool Edit --actor {me}"),
        },
    ),
    "claimed": (
        as_holder(claim),
        {
            "release": release,
            "force-release, claim": steps(release, claim),
            "force-release, finish": steps(release, finish),
            "expire": expire,
            "attest": Anvil.attest,
            "submit": as_holder(submit),
            "submit with proof": as_holder(with_proof),
            "imported proof": Anvil.submit_imported_proof,
            "submit, approve": steps(as_holder(submit), approve),
            "submit, reject": steps(as_holder(submit), reject),
            "revise, replan": steps(revise, replan),
            "note": do("progress T001 build --actor holder"),
        },
    ),
    "submitted": (
        as_holder(steps(claim, submit)),
        {
            "approve": approve,
            "reject": reject,
            "reject as incomplete": lambda a: a.reject(options="--reason-code evidence_incomplete"),
            "reject, claim": steps(reject, reopen, claim),
            "reject, finish": steps(reject, reopen, finish),
            "change its checks": steps(lambda a: a.edit_prd("- `pytest`", "- `make check`"), replan),
        },
    ),
    "done": (
        steps(do("deps --add 'T005->T001'"), as_holder(finish)),
        {
            "void": Anvil.void_acceptance,
            "void, claim": steps(Anvil.void_acceptance, reopen, claim),
            "claim what depends on it": on("T005", claim),
            "score": do("score T001"),
            "revise": steps(revise, parse),
        },
    ),
    "bundled": (
        as_holder(steps(bundle("T001 T005"), claim_bundle)),
        {
            "release": as_holder(do("bundle release B1 --actor holder")),
            "renew": as_holder(do("bundle renew B1 --actor holder")),
            "submit one": as_holder(with_proof),
            "submit both": as_holder(steps(submit, on("T005", submit))),
            "supersede": as_holder(
                steps(
                    do("bundle release B1 --actor holder"),
                    bundle("T001", "B2"),
                    do("bundle supersede B1 --replacement B2 --actor holder"),
                )
            ),
            "replan": steps(revise, replan),
        },
    ),
    "draft": (
        steps(revise, parse),
        {
            "review": do("prd review"),
            "approve": Anvil.approve_prd,
            "approve, plan": steps(Anvil.approve_prd, Anvil.plan),
            "plan": Anvil.plan,
            "plan, revise": steps(Anvil.plan, lambda a: a.edit_prd("Report them", f"Tell {a.name}"), parse),
            "plan, revise by planning": steps(Anvil.plan, add_t003, Anvil.plan),
            "retitle, approve": steps(retitle, parse, Anvil.approve_prd),
            "approve, retitle": steps(Anvil.approve_prd, retitle, parse),
        },
    ),
}


def record(folder, actors=("ann", "ben"), migrate=True, families=FAMILIES):
    """Return, for each family, the shared log and each history's log as each actor records it."""
    start, recorded = Anvil.create(folder / "start", migrate), {}
    start("anvil-merge uninstall")
    start.write(".git/info/exclude", "state.db*\npackets/\n.evidence-buffer/\n")

    def branch(source, name, action):
        shutil.rmtree(folder / name, ignore_errors=True)
        clone = Anvil(shell.copy_tree(source.path, folder / name))
        action(clone)
        return clone

    for family, (prepare, histories) in families.items():
        base = branch(start, family, prepare)
        logs = {}
        for name, history in histories.items():
            try:
                logs[name] = [branch(base, actor, history).log.read_bytes() for actor in actors]
            except Exception as error:
                error.add_note(f"while recording {family}: {name}")
                raise
        recorded[family] = base.log.read_bytes(), logs
    return recorded


def stored():
    """Return what `record` returned when it was stored. Fail if anvil or this file has changed since."""
    recording = json.loads(gzip.decompress(STORED.read_bytes()))
    assert recording["made by"] == _maker(), f"{STORED} is out of date. {__file__} says how to store a new one."
    return {
        family: (base.encode(), {name: [(base + end).encode() for end in ends] for name, ends in endings.items()})
        for family, (base, endings) in recording["families"].items()
    }


def _maker():
    return {"anvil": version("anvil-state"), "script": hashlib.sha256(Path(__file__).read_bytes()).hexdigest()}


def _store(recorded):
    """Store each family's shared log once, and of each history only what it adds."""
    families = {}
    for family, (base, histories) in recorded.items():
        assert all(log.startswith(base) for logs in histories.values() for log in logs)
        endings = {name: [log[len(base) :].decode() for log in logs] for name, logs in histories.items()}
        families[family] = base.decode(), endings
    recording = {"made by": _maker(), "families": families}
    STORED.write_bytes(gzip.compress(json.dumps(recording, indent=1).encode(), mtime=0))


if __name__ == "__main__":
    SCRATCH.mkdir()
    try:
        with pytest.MonkeyPatch.context() as patch:
            shell.isolate(patch, SCRATCH)
            _store(record(SCRATCH))
    finally:
        shutil.rmtree(SCRATCH)
