"""Writers append all through a run of random git operations in their worktree."""

import itertools
import random
import subprocess
import sys
import threading
from collections import Counter

import pytest

WRITER = """
import os, sys, time
from anvil_merge.api import Project, Refusal
project = Project(actor=sys.argv[1])
while not os.path.exists("../stop"):
    try:
        print(project.append("progress.noted", "T001", {"notes": "step"})["event_id"], flush=True)
        time.sleep(0.03)
        project.status()
    except Refusal:  # as while git has unlinked the log
        pass
    time.sleep(0.05)
"""

# None of these drops a commit for good, so every acknowledged event must be in the log at the end.
OPERATIONS = [
    "git add -A && git commit -qm work",
    "git commit -qam work",
    "git pull -q --no-edit",
    "git pull -q --no-edit --autostash",
    "git pull -q --rebase --autostash",
    "git reset -q --hard && git pull -q --rebase",
    "git reset -q --hard && git pull -q --no-edit",
    "git stash -q",
    "git stash -q && git stash pop -q",
    "git stash pop -q",
    "git stash drop -q",
    "git reset -q --hard",
    "git checkout -- .anvil",
    "git checkout -qf --detach first && git checkout -qf main",
    "git clean -qxfd",
]
# An operation may fail on a log that a writer has just changed, and the user then backs out.
BACK_OUT = """
if [ -d .git/rebase-merge ]; then git rebase --abort || git rebase --quit; fi
if [ -e .git/MERGE_HEAD ] || ! git symbolic-ref -q HEAD; then git checkout -qf main; fi
"""


def test_every_acknowledged_event_is_there_once(alice, bob, request):
    rng, steps = random.Random(13), 300 if request.config.getoption("--full") else 40
    bob("git tag first")
    outputs = [bob.path.parent / f"acknowledged-{number}" for number in range(2)]
    writers = []
    for path in outputs:
        with path.open("w") as output:
            writers.append(subprocess.Popen([sys.executable, "-c", WRITER, path.name], cwd=bob.path, stdout=output))
    succeeded = Counter()
    try:
        for step in range(steps):
            command = rng.choice(OPERATIONS)
            if "pull" in command:
                alice.add(f"task {step}")
            succeeded[command] += bob(command, code=None).returncode == 0
            bob(BACK_OUT, code=None)
    finally:
        (bob.path.parent / "stop").touch()
        codes = [writer.wait(60) for writer in writers]
    bob("git stash clear && git reset -q --hard && git checkout -q main && anvil-merge verify")

    acknowledged = [event_id for path in outputs for event_id in path.read_text().split()]
    in_log = Counter(event["id"] for event in bob.events)
    print(f"{len(acknowledged)} events, {succeeded.total()} of {steps} operations succeeded: {succeeded}")
    assert codes == [0, 0] and len(acknowledged) > steps / 4 and succeeded.total() > steps / 2
    assert [event_id for event_id in acknowledged if in_log[event_id] != 1] == []


@pytest.mark.parametrize("use", [lambda project: project.status(), lambda project: project.note("T001", "step")])
@pytest.mark.parametrize("opening", range(1, 4))
def test_git_may_unlink_the_log_just_before_any_opening(alice, monkeypatch, use, opening):
    project, log, lock = alice.api, alice.path / ".anvil/events.jsonl", alice.path / ".git/index.lock"
    text, openings, really_open = log.read_bytes(), itertools.count(1), open
    finishing = threading.Timer(0.02, lambda: (log.write_bytes(text), lock.unlink()))

    def open_as_git_replaces(path, *rest, **more):
        if path == str(log) and next(openings) == opening:
            lock.touch()
            log.unlink()
            finishing.start()
        return really_open(path, *rest, **more)

    monkeypatch.setattr("builtins.open", open_as_git_replaces)
    assert use(project)
    finishing.join()
