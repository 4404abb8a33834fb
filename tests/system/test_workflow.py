"""The steps of docs/github-workflow.yml, run against a local remote."""

import json

import pytest
import yaml

from support.gate import leak
from support.shell import CHECKOUT, LOG, Clone, git_version, require, run

WORKFLOW = CHECKOUT / "docs/github-workflow.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]


def run_job(tmp_path, job, branch, code=0, **env):
    """Run a job's last step in a fresh clone. Return its summary and its outputs."""
    run(f"git clone -q --branch {branch} remote.git runner", tmp_path)
    written = {name: tmp_path / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    (tmp_path / "step").write_text(JOBS[job]["steps"][-1]["run"])
    env |= {"RUNNER_TEMP": str(tmp_path)} | {name: str(path) for name, path in written.items()}
    Clone(tmp_path / "runner")("bash -e ../step", code, **env)
    return "".join(path.read_text() for path in written.values() if path.exists())


def publish(clone, branch):
    clone.commit()
    clone(f"git init -q --bare ../remote.git && git push -q --no-verify ../remote.git HEAD:refs/heads/{branch}")


def test_it_passes_zizmor_and_only_the_merge_may_write():
    require("zizmor")
    run(f"zizmor --offline --persona pedantic '{WORKFLOW}'")
    assert [name for name, job in JOBS.items() if "write" in job["permissions"].values()] == ["merge"]


@pytest.mark.skipif(git_version() < (2, 38), reason="GitHub's runners have merge-tree --write-tree")
def test_only_a_branch_whose_log_alone_conflicts_is_chosen(alice, tmp_path):
    require("jq")
    start = alice.head
    branches = {"log": (True, "a"), "code": (False, "b"), "both": (True, "c"), "neither": (False, "d")}
    for branch, (adds_task, text) in (branches | {"main": (True, "main")}).items():
        alice(f"git checkout -q --detach {start}")
        alice.write("shared" if branch in ("code", "both", "main") else branch, text)
        if adds_task:
            alice.api.add_task(branch)
        publish(alice, branch)
    (tmp_path / "open").write_text("".join(f"{branch}\n" for branch in branches))
    assert json.loads(run_job(tmp_path, "find", "main").removeprefix("branches=")) == ["log"]


@pytest.mark.parametrize("leaky", [False, True])
def test_the_merge_is_checked_and_pushed(alice, bob, tmp_path, leaky):
    for clone, branch in ((alice, "main"), (bob, "feature")):
        clone.api.claim("T001")
        if leaky and clone is bob:
            leak(clone)
        publish(clone, branch)
    summary = run_job(tmp_path, "merge", "feature", code=int(leaky))
    assert ("claim.superseded" in run(f"git -C remote.git show feature:{LOG}").stdout) != leaky
    assert leaky or "```mermaid" in summary


@pytest.mark.parametrize("fault", [None, "leak", "drop"])
def test_the_check_needs_no_install_and_always_writes_its_summary(alice, tmp_path, fault):
    base = alice.add("old").head
    if fault == "drop":
        alice(f"git checkout -q HEAD~ -- {LOG} && git commit -q --no-verify -m drop")
    alice.api.add_task("a new task")
    if fault == "leak":
        leak(alice)
    publish(alice, "feature")
    assert "a new task" in run_job(tmp_path, "check", "feature", code=int(bool(fault)), BASE=base)
