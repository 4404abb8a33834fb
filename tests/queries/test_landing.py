"""Whether a task's code is on the target branch, and what follows for the tasks that depend on it."""

import pytest

from anvil_merge.api import Project
from anvil_merge.cli import details_text
from anvil_merge.errors import Code, Refusal

from support.hub import Hub, Machine
from support.shell import copy_repositories

LINES = "".join(f"line {number}\n" for number in range(12))
MERGES = {
    "merge": "git merge -q --no-ff --no-edit origin/work",
    "squash": "git merge -q --squash origin/work && git commit -qm squashed",
    "rebase": "git cherry-pick HEAD..origin/work",
}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    hub = Hub(tmp_path_factory.mktemp("landing") / "team/hub.git")
    lead = hub.founder(tasks=["parser"])
    lead.write("notes.txt", LINES)
    lead.commit()
    lead("git push -q")
    lead.share()
    lead.api.add_task("printer", dependencies=["T001"])
    lead.sync()
    hub.member("dev").api.claim("T001")
    return hub.path.parent


@pytest.fixture
def hub(template, tmp_path):
    copy_repositories(template, tmp_path / "team")
    return Hub(tmp_path / "team/hub.git")


@pytest.fixture
def lead(hub):
    return Machine(hub.path.parent / "alice")


@pytest.fixture
def dev(hub):
    """It holds T001, and is on a branch with no commits."""
    machine = Machine(hub.path.parent / "dev")
    machine("git checkout -qb work")
    return machine


def work(dev, message="work"):
    """Push two commits, of which one changes a line next to one that `move_on` changes."""
    dev.write("notes.txt", LINES.replace("line 5", "five"))
    dev.commit(message)
    dev.write("parser.py", "def parse(): ...\n")
    dev.commit(message)
    dev("git push -q origin HEAD")


def approve(lead):
    lead.sync()
    lead("git fetch -q")
    return lead.api.review("T001", approve=True)


def move_on(lead):
    lead.write("notes.txt", LINES.replace("line 3", "three"))
    lead.commit("meanwhile")


def merge(lead, how="squash"):
    lead(f"git fetch -q && {MERGES[how]} && git push -q origin main :work")


def landed(machine):
    return machine.api.show("T001")["landed"]


def free(machine):
    return [task["alias"] for task in machine.api.next()["tasks"]]


def task_line(machine):
    return f"work\n\nTask: {machine.api.show('T001')['id']}"


@pytest.mark.parametrize("how", MERGES)
def test_a_task_waits_until_its_dependency_is_merged(hub, lead, dev, how):
    work(dev)
    dev.api.submit("T001")
    approve(lead)
    move_on(lead)
    lead("git push -q")
    assert (landed(lead), free(lead)) == (False, [])
    assert f"its code (work {dev.head[:12]}) is not merged into origin/main" in lead.api.next()["why_none"]
    assert "task landed T001" in lead.api.next()["why_none"]
    assert "approved, not merged" in lead("anvil-merge status").stdout
    assert lead.api.status(statuses=["ready"])["tasks"] == []
    assert "blocked by T001 (approved, not merged)" in lead("anvil-merge status --status blocked").stdout
    with pytest.raises(Refusal, match="task landed T001") as refusal:
        lead.api.claim("T002")
    assert refusal.value.code == Code.NOT_READY

    merge(lead, how)
    assert (landed(lead), free(lead)) == (True, ["T002"])
    assert [task["alias"] for task in lead.api.status(statuses=["ready"])["tasks"]] == ["T002"]
    fresh = hub.member("fresh")
    assert (landed(fresh), free(fresh)) == (True, ["T002"])
    assert "parse()" in fresh(fresh.api.show("T001")["diff_command"]).stdout


def test_a_claim_fetches_the_target_and_says_how_to_get_the_code(hub, lead, dev):
    other = hub.member("other")
    work(dev)
    dev.api.submit("T001")
    approve(lead)
    merge(lead)
    lead.sync()
    refs = other("git for-each-ref refs/heads refs/remotes").stdout
    receipt = other.api.claim_next()
    assert other("git for-each-ref refs/heads refs/remotes").stdout == refs
    assert "has the code of T001" in receipt["notices"][0] and not (other.path / "parser.py").exists()
    other(receipt["update_command"])
    assert (other.path / "parser.py").exists()
    other.api.release()
    assert other.api.claim_next()["update_command"] == ""


@pytest.mark.parametrize("options", ["--depth 1", "--filter=blob:none", "--single-branch --branch side"])
def test_a_clone_that_cannot_tell_fetches_more(hub, lead, dev, options):
    hub.git("config", "uploadpack.allowFilter", "true")
    lead("git push -q origin main:side")
    work(dev)
    dev.api.submit("T001")
    approve(lead)
    merge(lead)
    lead.write("parser.py", "changed since\n")
    lead.commit()
    lead("git push -q")
    lead.sync()
    thin = hub.clone("thin", options)
    Project.join(thin.root)
    assert "cannot tell" in thin.api.next()["why_none"]
    assert thin.api.claim_next()["task"]["alias"] == "T002"


def test_a_part_of_the_work_is_not_enough_even_with_the_task_line(lead, dev):
    work(dev, task_line(dev))
    dev.api.submit("T001")
    approve(lead)
    move_on(lead)
    lead("git cherry-pick origin/work~1 && git push -q")
    assert landed(lead) is False
    lead("git cherry-pick origin/work && git push -q")
    assert landed(lead) is True


def test_a_squash_that_was_changed_by_hand_needs_the_task_line_or_a_person(hub, lead, dev):
    work(dev)
    dev.api.submit("T001")
    approve(lead)
    lead.write("parser.py", "resolved by hand\n")
    lead.commit(task_line(lead) + "0")
    lead("git push -q")
    assert landed(lead) is False
    assert lead.api.claim("T002", force=True)["confirmed"]
    lead(f"git commit -q --amend -m '{task_line(lead)}' && git push -qf")
    assert landed(lead) is True

    lead("git commit -q --amend -m rewritten && git push -qf")
    lead.sync()
    assert landed(lead) is False
    lead("anvil-merge task landed T001")
    assert landed(hub.member("fresh")) is True


def test_the_same_change_before_the_start_does_not_count(lead, dev):
    lead.write("parser.py", "x\n")
    lead.commit(task_line(lead))
    lead("git revert --no-edit HEAD && git push -q")
    dev("git pull -q origin main")
    dev.write("parser.py", "x\n")
    dev.commit()
    dev.api.submit("T001")
    approve(lead)
    assert landed(lead) is False


def test_merging_the_rejected_attempt_does_not_land_the_approved_one(lead, dev):
    work(dev, task_line(dev))
    dev.api.submit("T001")
    lead.sync()
    lead.api.review("T001", approve=False)
    lead.api.claim("T001")
    lead("git checkout -qb again")
    lead.write("parser.py", "better\n")
    lead.commit(task_line(lead))
    lead.api.submit("T001")
    approve(lead)
    lead(f"git checkout -q main && git merge -q --squash origin/work && git commit -qm '{task_line(lead)}'")
    lead("git push -q")
    assert landed(lead) is False


def test_uncommitted_work_lands_with_its_branch_and_not_with_its_start(lead, dev):
    dev.write("parser.py", "x\n")
    assert "not committed (parser.py)" in dev.api.submit("T001")["notices"][0]
    approve(lead)
    move_on(lead)
    lead("git push -q")
    dev("git pull -q origin main")
    assert (landed(lead), landed(dev)) == (False, False)
    dev.commit()
    dev("git push -q origin HEAD")
    lead(f"git fetch -q && {MERGES['squash']} && git push -q")
    assert landed(lead) is True


def test_uncommitted_work_does_not_land_by_the_targets_change_to_its_file(lead, dev):
    dev.write("notes.txt", LINES.replace("line 9", "nine"))
    dev.api.submit("T001")
    approve(lead)
    move_on(lead)
    lead("git push -q")
    dev("git pull -q --ff-only --autostash origin main && git push -q origin HEAD")
    dev.sync()
    assert landed(dev) is False
    dev.commit()
    dev("git push -q origin HEAD")
    lead(f"git fetch -q && {MERGES['merge']} && git push -q")
    assert landed(lead) is True


def test_a_target_must_exist_and_work_submitted_without_it_still_lands(lead, dev):
    assert "or fetch it" in dev("anvil-merge config set target_branch mian", code=1).stderr
    dev("git branch mian && anvil-merge config set target_branch mian")
    work(dev)
    dev.api.submit("T001")
    assert b"patch_id" not in dev.live
    dev("anvil-merge config set target_branch main")
    dev("git checkout -q main && git merge -q --squash work && git commit -qm squashed && git push -q origin main")
    lead.sync()
    assert landed(lead) is False  # it lacks the commit
    approve(lead)
    assert (landed(lead), free(lead)) == (True, ["T002"])


def test_a_rejection_of_work_on_the_target_does_not_speak_of_merging_it(lead, dev):
    dev("git checkout -q main")
    work(dev)
    dev.api.submit("T001")
    lead.sync()
    assert "you rejected T001" in lead("anvil-merge review T001 --reject --reason slow").stderr
    assert "submitted from main, so fix it" in dev("anvil-merge sync").stderr


def test_a_submission_with_no_code_holds_nothing_up(lead, dev):
    assert "no task will wait" in dev.api.submit("T001")["notices"][0]
    approve(lead)
    assert (landed(lead), free(lead)) == (None, ["T002"])


def test_the_config_names_the_target(lead, dev):
    work(dev)
    dev.api.submit("T001")
    lead.sync()
    lead("git fetch -q && git push -q origin origin/work:refs/heads/develop")
    assert landed(lead) is False
    lead("anvil-merge config set target_branch develop")
    assert "merged, not reviewed" in lead("anvil-merge status").stdout
    lead("git push -q origin :develop")
    assert lead.api.review("T001", approve=True) and lead.sync()["remote"] == "origin"


def test_a_reviewer_elsewhere_sees_the_code_and_the_output_that_was_shared(lead, dev):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    work(dev)
    dev.write("extra.py", "x\n")
    dev.commit()
    dev.write("out.txt", f"{'early ' * 1000}token {secret}\n3 passed\n")
    said = dev("anvil-merge submit T001 --pr https://example.com/pull/7 --output-file out.txt --share-output").stderr
    assert "on no remote yet" in said and "kept a secret" in said and "not committed" not in said
    dev("git push -q origin HEAD")
    lead.sync()
    task = lead.api.show("T001")
    assert (task["branch"], task["commit"], task["pr"]) == ("work", dev.head, "https://example.com/pull/7")
    assert task["output"].endswith("3 passed\n") and len(task["output"]) == 4000 and secret.encode() not in lead.live
    assert "+++ b/extra.py" in lead(task["diff_command"]).stdout
    assert f"you approved T001 (parser) at commit {dev.head[:12]}" in lead("anvil-merge review T001 --approve").stderr


def test_output_stays_in_the_clone_unless_the_project_shares_it(dev):
    dev.api.submit("T001", output="first run")
    dev.api.review("T001", approve=False)
    dev.api.claim("T001")
    dev("anvil-merge config set share_output true")
    dev.api.submit("T001", output="second run")
    assert b"first run" not in dev.live and b"second run" in dev.live


@pytest.mark.parametrize(
    "ending", ["review T001 --reject --reason 'no tests'", "release T001 --force --reason slow", ""]
)
def test_the_author_and_the_next_agent_hear_how_an_attempt_ended(lead, dev, ending):
    work(dev)
    dev.api.note("T001", "lexer done")
    if "review" in ending:
        dev.api.submit("T001")
    else:
        dev.api.renew(lease_minutes=60 if ending else 1e-6)
    lead.sync()
    if ending:
        lead(f"anvil-merge {ending}")
    receipt = lead.api.claim("T001")
    [attempt] = receipt["attempts"]
    why = {"rev": "rejected by alice: no tests", "rel": "--force: slow", "": "after its lease ran out"}[ending[:3]]
    assert (attempt["actor"], attempt["branch"], attempt["note"]) == ("dev", "work", "lexer done")
    assert [why in notice and "lexer done" in notice for notice in receipt["notices"]] == [True]
    assert why in dev("anvil-merge sync").stderr
    assert why not in dev("anvil-merge sync && anvil-merge status").stderr + lead("anvil-merge status").stderr


def test_the_next_agents_own_branch_is_not_taken_for_an_earlier_attempts(lead, dev):
    task = dev.api.show("T001")["id"]
    long_ago, to_come = ({"GIT_COMMITTER_DATE": f"{year}-01-01T00:00:00Z"} for year in (2001, 2090))
    dev(f"git checkout -qb first/{task} && git commit -q --allow-empty -m begun && git push -q origin HEAD", **long_ago)
    lead("anvil-merge release T001 --force && git fetch -q && anvil-merge claim T001")
    for step in (f"git checkout -qb again/{task}", "git commit -q --allow-empty -m more"):
        lead(step, **to_come)
        assert lead.json("show T001")["attempts"][0]["branch"] == f"first/{task}"


def test_a_dispatcher_acts_for_an_agent_that_may_push_only_its_branch(hub, lead, dev):
    dev.api.release()
    dev.sync()
    task = lead.json("claim --next --actor hosted-1")["task"]
    hub.hook("update", 'test "$1" != refs/heads/anvil-state || test -z "$HOSTED"')
    hosted = hub.clone("hosted")
    lead.api.add_task("spare")
    lead.sync()
    hosted("anvil-merge sync", HOSTED="1")
    assert "docs/reference/landing.md" in hosted("anvil-merge claim --next", code=1, HOSTED="1").stderr

    submit = "git fetch -q && anvil-merge submit T001 --actor hosted-1 --branch work"
    assert "no branch work" in lead(submit, code=1).stderr
    hosted("git checkout -qb work && git push -q --no-verify origin HEAD")
    assert "no commit that origin/main lacks" in lead(submit, code=1).stderr
    work(hosted, f"work\n\nTask: {task['id']}")
    lead(submit)
    assert lead.api.show("T001")["commit"] == hosted.head
    approve(lead)
    merge(lead)
    assert "T002" in free(lead)


def test_on_a_terminal_a_task_is_a_page(lead, dev, monkeypatch):
    def page(task):
        with monkeypatch.context() as patch:
            patch.setattr("sys.stdout.isatty", lambda: True)
            return "\n".join(details_text.lines(dev.api.show(task)))

    work(dev)
    dev.api.submit("T001", commands=["pytest"], output="3 passed")
    assert page("T001").startswith("T001  parser\n")
    assert all(words in page("T001") for words in ("awaiting review", "git diff", "pytest", "3 passed"))
    assert not any(words in page("T001") for words in ("released", "edited_by", "prd_id"))
    assert "blocked by T001" in page("T002") and "ready" not in page("T002")
    dev.api.review("T001", approve=True)
    assert "blocked by T001 (approved, not merged)" in page("T002")


def test_the_state_may_have_a_repository_of_its_own(tmp_path):
    code, state = Hub(tmp_path / "code.git"), Hub(tmp_path / "state.git")
    lead = code.founder(tasks=["parser"])
    lead(f"git remote add state {state.url} && anvil-merge share --remote state")
    lead.commit()
    lead("git push -q && anvil-merge task add printer --depends-on T001")
    lead("anvil-merge claim T001 && git checkout -qb work")
    work(lead)
    lead("anvil-merge submit T001 && anvil-merge review T001 --approve && git checkout -q main")
    assert "not merged into origin/main" in lead.api.next()["why_none"]
    merge(lead)
    assert lead.api.claim_next()["task"]["alias"] == "T002"


def test_odd_fields_in_a_submission_stay_text(dev):
    claim = dev.api.show("T001")["claim_id"]
    fields = {"task_id": "T001", "claim_id": claim, "submitted_by": "dev", "evidence_id": "V-000001"}
    fields |= {"branch": "-x; touch oops\n", "commit_sha": "f" * 40, "start_sha": "--all", "commit_patch_ids": [[], 1]}
    dev.api.append("evidence.submitted", "T001", fields)
    dev.api.review("T001", approve=True)
    dev("anvil-merge status && anvil-merge show T001 && anvil-merge next")
    dev(dev.api.show("T001")["diff_command"], code="fail")
    assert landed(dev) is False and not (dev.path / "oops").exists()
