"""Record the golden projects with a released version, real git and real anvil.

`format-1` was recorded once, in a checkout of f13c66d, and is never recorded again:

    PYTHONPATH=tests .venv/bin/python /path/to/this/record.py /path/to/format-1

So `anvil_merge` and `support` are that checkout's.
"""

import json
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from packing import TOKEN, observe, pack, tables

from anvil_merge.api import Project

from support import histories, shell
from support.anvil import Anvil
from support.shell import Clone

PRD = "# Links\n\nFind broken links.\n"
SCRATCH = Path("/tmp/golden")  # anvil writes the clone's path into each claim, so it is one that says nothing


def merged(ours, theirs):
    for clone in (ours, theirs):
        clone.commit()
    theirs("git pull -X theirs")
    return theirs


def started(folder):
    ann = Clone.init(folder / "ann")
    ann.start_project()
    return ann


def verdict(folder):
    """Ben's claim loses, with a submission and its output under it. His own task has the alias T004, and Ann's T005."""
    ann = started(folder)
    ben = ann.clone("ben")
    ann.api.claim("T001")
    ann.api.add_task("from ann")
    ben.api.add_feature("a feature")
    ben.api.add_task("from ben", feature="F001", dependencies=["T002"], files=["src/naïve.py"])
    ben.api.claim("T001")
    ben.api.submit("T001", ["pytest"], ["a.py"], output="1 passed\r\n")
    ben.api.claim("T002")
    ben.api.submit("T002", ["pytest"], ["b.py"], output="2 passed\r\n")
    return merged(ann, ben)


def carriers(folder):
    """Ben loses a claim with a submission under it, and a plan. Ann's claim on T005 was given up."""
    ann = Anvil.create(folder / "ann")
    ben = ann.clone("ben")
    ann.claim("T001"), ann.claim("T005"), histories.release(ann), histories.add_t003(ann), ann.replan()
    for _ in range(3):
        ben.anvil("score T002")
    ben.claim("T001"), ben.submit("T001"), ben.claim("T005"), histories.add_t003(ben), ben.replan()
    return merged(ann, ben)


def snapshot(folder):
    """A compaction whose rows use every column of every table, and two events after it."""
    ann = started(folder)
    api = ann.api
    api.append("project.created", "demo", {"id": "demo", "name": "A demo"})
    api.parse_prd(PRD), api.review_prd(), api.approve_prd()
    requirements = {"requirements": [{"id": "R001", "text": "Read files."}], "expected_absent": True}
    api.append("prd.parsed", "next", {"prd_id": "next", "title": "Next", "status": "draft"} | requirements, "prd")
    api.parse_prd("# Later\n\nMore.\n", "later"), api.review_prd("later"), api.approve_prd("later")
    api.add_feature("a feature")
    api.add_task("four", feature="F001", dependencies=["T002"], files=["four.py"])
    subtask = {"id": "T-00000a", "title": "five", "status": "ready", "likely_files": ["five.py"]}
    api.append("task.expanded", "T004", {"parent_task_id": "T004", "subtasks": [subtask | {"conflict_groups": ["db"]}]})
    api.append("task.scored", "T004", {"task_id": "T004"})
    api.append("sync_mapping.upserted", "T004", {"task_id": "T004", "external_system": "tracker", "external_id": "7"})
    for title in ("bundled", "voided", "also needs five.py"):
        api.add_task(title, files=["five.py"] if "five" in title else [])
    _bundle(api, "T006")
    _voided(api, "T007")

    api.claim("T002"), api.release("T002"), api.claim("T002"), api.submit("T002", ["pytest"])
    Project(ann.root, "carol").review("T002", approve=True)
    claim = api.claim("T005")["id"]
    api.append("progress.attested", claim, {"claim_id": claim, "semantic_digest": "progress"})

    ann.commit()
    ben = ann.clone("ben")
    for clone in (ann, ben):
        clone.api.claim("T001")
        clone.api.revise_prd(f"{PRD}\nFor {clone.name}.\n")
        clone.api.append("task.created", "T-00000b", {"id": "T-00000b", "title": f"of {clone.name}", "status": "ready"})
    ben.api.submit("T001", ["pytest"])
    ann.api.claim("T004"), ann.api.release("T004"), ben.api.claim("T004")
    merged(ann, ben)
    ben("anvil-merge compact")
    ben.api.add_task("after the snapshot")
    ben.api.claim("T003")
    return ben


def _bundle(api, alias):
    task = api.show(alias)["id"]
    lease = (datetime.now(UTC) + timedelta(hours=4)).isoformat()
    api.append("bundle.created", "B1", {"id": "B1", "task_ids": [task]})
    claim = {"id": "BC1", "bundle_id": "B1", "claimed_by": "dave", "lease_expires_at": lease, "expected_files": []}
    api.append("bundle.claimed", "B1", claim | {"member_claims": [{"id": "C-00000c", "task_id": task}]})
    api.append("bundle.claim_renewed", "B1", {"bundle_id": "B1", "bundle_claim_id": "BC1", "lease_expires_at": lease})


def _voided(api, task):
    api.claim(task), api.submit(task, ["pytest"])
    voiding = {"invalidation": {"accepted_event_id": api.review(task, approve=True)["event_id"]}}
    api.append("task.applied", task, {"task_id": task, "reviewer": "erin", "decision": "rejected"} | voiding)


def local(folder):
    """A local-mode log. Its first task is deleted, so that a task's number is not its place."""
    ann = Clone.init(folder / "ann")
    api = Project.init(ann.root, "demo", local=True, actor="ann")
    api.add_feature("a feature")
    for title in ("one", "two", "three"):
        api.add_task(title, feature="F001")
    api.append("task.deleted", "T001", {"task_id": "T001"})
    api.claim("T002"), api.submit("T002", ["pytest"], output="3 passed\n"), api.review("T002", approve=True)
    api.claim("T003")
    return ann


def migrated(folder):
    """The same, moved to git mode, which writes an id mapping."""
    ann = local(folder)
    ann("anvil-merge migrate --git-events")
    return ann


def secrets(folder):
    """One finding is allowed, and stands in the log. Another is scrubbed, and its original is in the buffer."""
    ann = started(folder)
    [finding] = ann.api.append("progress.noted", "T001", {"notes": f"a false alarm: {TOKEN}"})["redacted"]
    ann(f"anvil-merge allow {finding['fingerprint']}")
    ann.commit(verify=True)
    ann.api.append("progress.noted", "T002", {"notes": f"scrubbed: {TOKEN}"})
    ann.api.claim("T002")
    return ann


def undone_own(folder):
    """Ben had not pulled. His idle claim came after Ann's work was approved, and the release let it win."""
    ann = started(folder)
    ben = ann.clone("ben")
    ann.api.claim("T002"), ann.api.claim("T001"), ann.api.submit("T001", ["pytest"])
    Project(ann.root, "carol").review("T001", approve=True)
    ben.api.claim("T001")
    return merged(ann, ben)


def undone_anvil(folder):
    """The same beside anvil, where Ann's claim, submission and approval went into carriers."""
    ann = Anvil.create(folder / "ann")
    ben = ann.clone("ben")
    ann.claim("T002"), ann.finish("T001")
    ben.claim("T001")
    return merged(ann, ben)


def main(target):
    for scene in (verdict, carriers, snapshot, local, migrated, secrets, undone_own, undone_anvil):
        SCRATCH.mkdir()
        with pytest.MonkeyPatch.context() as patch:
            shell.isolate(patch, SCRATCH)
            clone = scene(SCRATCH)
            clone("anvil-merge verify --strict")
            folder = target / scene.__name__.replace("_", "-")
            expected = observe(clone.root) | {"tables": tables(clone.root)}
            pack(clone.root, folder)
            (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
