"""Real git, our tool and released anvil on one project."""

import fcntl
import json
import re

import pytest

from anvil_merge.log.lines import join

from support import histories
from support.anvil import Anvil, anvil_state
from support.events import Branch, token
from support.shell import LOG, copy_tree, tree


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Anvil.create(tmp_path_factory.mktemp("template") / "ann")


@pytest.fixture
def ann(template, tmp_path):
    return Anvil(copy_tree(template.path, tmp_path / "ann"))


@pytest.fixture
def ben(ann):
    return ann.clone("ben")


def test_work_on_different_tasks_is_all_there(ann, ben):
    ann.finish("T001"), ben.claim("T005")
    ann.commit(verify=True), ben.commit(verify=True)
    assert "anvil-merge" not in ben("git pull").output
    listed = json.loads(ben("anvil list --json").stdout)["data"]["tasks"]
    assert {task["id"]: task["status"] for task in listed} == {
        "T001": "done",
        "T002": "ready",
        "T004": "ready",
        "T005": "claimed",
    }
    ben("anvil-merge verify --strict && anvil-merge doctor")


@pytest.mark.parametrize("command", ["status", "note T005 seen"])
def test_what_anvil_wrote_before_a_command_of_ours_outlasts_a_reset(ann, command):
    ann.claim("T001")
    ann(f"anvil-merge {command} && git reset -q --hard && anvil-merge status && anvil-merge verify --strict")
    assert ann.statuses["T001"] == "claimed"
    ann("git commit -qam claim && git reset -q --hard HEAD^ && anvil-merge status")
    assert ann.is_clean and ann.claims == []


def test_a_look_at_another_branchs_log_leaves_nothing_pending(ann, ben):
    ben.claim(), ben.commit()
    ann(f"git fetch -q {ben.path} HEAD:refs/remotes/ben/main && anvil-merge status")
    ann("git restore --source ben/main .anvil/events.jsonl && anvil-merge status")
    ann("git restore .anvil/events.jsonl && anvil-merge status")
    assert ann.is_clean


@pytest.mark.parametrize("option", ["--no-rebase", "--rebase"])
def test_after_a_conflict_both_databases_open_and_work_goes_on(ann, ben, option):
    ann.claim(), ann.commit()
    ben.claim(), ben.commit(), ben.submit(), ben.commit()
    database = tree(ben.root / ".anvil")["state.db"]
    assert "ann's claim" in ben(f"git pull {option}").stderr
    assert tree(ben.root / ".anvil")["state.db"] == database and ben.is_clean
    ann("git pull ben main")
    assert ann.statuses["T001"] == ben.statuses["T001"] == "claimed"
    assert [event["action"] for event in ben.json("log --actor ben")] == ["claim.created", "evidence.submitted"]
    assert ben.json("log --action claim.superseded")[0]["carrier_id"] and ben.claims[1] == ("ben", "superseded")
    ann.submit(), ann.approve(), ann.finish("T005"), ann.commit(verify=True)
    fresh = ann.clone("fresh")
    assert fresh.statuses["T001"] == fresh.statuses["T005"] == "done"
    fresh("anvil-merge verify --strict")


def test_in_a_rebase_a_claim_that_the_next_commit_releases_beats_nobody(ann, ben):
    released, _ = ann.claim(), ann.commit()
    live, _ = ben.claim(), ben.commit()
    ann.anvil(f"release {released} --actor ann"), ann.commit()
    ann("git pull --rebase ben main")
    assert anvil_state(ann.log.read_bytes())["claims"] == {live} and ann.is_clean


def test_work_on_the_surviving_t003_counts_after_the_merge(ann, ben):
    for clone in (ann, ben):
        histories.add_t003(clone), clone.replan()
    ben.claim("T005")
    ann.commit(), ben.commit()
    ben("git pull -X theirs")
    ben.finish("T003"), ben.commit()
    assert not ben.json("reconcile")["changed"]
    assert anvil_state(ben.log.read_bytes())["tasks"]["T003"][:2] == ("ann task", "done")


def test_keep_brings_a_t003_back_under_a_free_id_and_anvil_finishes_it(ann, ben):
    for clone in (ann, ben):
        histories.add_t003(clone), clone.replan()
    ben.claim("T003"), ben.capture(), ben.submit("T003")
    ann.commit(), ben.commit()
    report = ben("git pull -X theirs").stderr
    said = ben(re.search('T003 "ben task" is set aside.*\n.*`(anvil-merge keep .*?)`', report)[1]).stdout
    assert "Kept T006" in said and "without its proofs" in said and 'Put "ben task" in the PRD as T006' in said
    assert (ben.statuses["T003"], ben.statuses["T006"]) == ("ready", "needs_review")
    ben.approve("T006"), ben.finish("T003"), ben.commit(verify=True)
    ann("git pull ben main && anvil-merge verify --strict")
    tasks = anvil_state(ann.log.read_bytes())["tasks"]
    assert (tasks["T003"][:2], tasks["T006"][:2]) == (("ann task", "done"), ("ben task", "done"))


def test_keep_reverses_a_verdict_and_anvil_goes_on_with_the_kept_claim(ann, ben):
    ann.claim(), ann.commit()
    claim = ben.claim()
    ben.commit()
    ben(f"git pull && anvil-merge keep {claim} && anvil-merge verify --strict")
    ben.submit(), ben.approve(), ben.commit(verify=True)
    ann("git pull ben main && anvil-merge verify --strict")
    assert ann.statuses["T001"] == "done" and ann.claims[0] == ("ann", "superseded")


def test_reconcile_heals_what_union_and_the_edit_hook_broke(ann):
    ben = ann.clone("ben", installed=False)
    ben.write(".git/info/exclude", "state.db*\npackets/\n")
    ann.claim(), ben.claim(), ben.submit()
    for clone in (ann, ben):
        clone.anvil(f"hook record-file-change --file x.py --tool Edit --actor {clone.name}")
        clone.commit(verify=True)
    ben("git pull")
    ben.anvil("list", code=1)
    ben("anvil-merge verify", code=1)
    ben("anvil-merge reconcile && anvil-merge verify --strict && anvil-merge status")
    assert ben.statuses["T001"] == "claimed" and ben("git status --porcelain").stdout == f" M {LOG}\n"


def test_a_plain_verdict_moves_into_a_carrier(ann):
    ann.append(
        join([Branch.after(ann.log.read_bytes()).add("claim.superseded", "C1", claim_id="C1", superseded_by="C0")])
    )
    ann("anvil-merge hook post-merge 0")
    assert ann.statuses["T001"] == "ready"


def test_a_checkout_under_anvils_lock_does_no_work(ann):
    with ann.log.open("ab") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        assert ann("anvil-merge hook post-checkout a b 1").output == ""
    assert not (ann.root / ".anvil/merge.db").exists()
    ann("anvil claim T001 --actor ann")
    assert ann.claims == [("ann", "active")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("task add x", "anvil plan"),
        ("feature add x", "anvil plan"),
        ("claim T001", "anvil claim"),
        ("prd review", "anvil prd"),
        ("append weather.changed", "would not open"),
        ("compact", "snapshot"),
        ("append task.applied T001", "would not open"),
        ("""append progress.noted T001 --payload '{"notes": "x", "mood": 1}'""", "mood"),
    ],
)
def test_what_anvil_could_not_open_is_refused(ann, command, message):
    assert message in ann(f"anvil-merge {command}", code=1).stderr and ann.is_clean


@pytest.mark.parametrize(("decision", "status"), [("approve", "done"), ("reject", "ready")])
def test_anvil_opens_what_we_write(ann, decision, status):
    ann.claim("T001"), ann.claim("T005")
    ann("anvil-merge renew T001 && anvil-merge release T005 && anvil-merge submit T001 --output-file -", stdin="ok")
    ann(
        f"anvil-merge review T001 --{decision} && anvil-merge append progress.noted T001 --payload -",
        stdin='{"notes": "x"}',
    )
    assert (ann.statuses["T001"], ann.statuses["T005"]) == (status, "ready")


def test_anvil_opens_our_rejection_merged_with_a_later_approval(ann):
    ann.claim("T001"), ann.submit("T001"), ann.commit()
    ann("git checkout -qb side && anvil-merge review T001 --reject"), ann.commit()
    ann("git checkout -q main && anvil-merge review T001 --approve --actor lead"), ann.commit()
    approval = ann.events[-1]["id"]
    ann("git merge -q --no-edit side")
    assert ann.statuses["T001"] == ann.json("show T001")["status"] == "ready"  # the earlier review stands
    ann(f"anvil-merge keep {approval}")
    assert ann.statuses["T001"] == ann.json("show T001")["status"] == "done"


def commit_twice(clone):
    assert token() not in clone("git add -A && git commit -m x", code="fail").output
    clone("git add -A && git commit -m x && anvil-merge verify --strict && anvil-merge scan")
    assert token() not in clone("git log -p --all").stdout


def test_a_token_in_submitted_output(ann):
    ann.claim()
    ann.write("out.txt", f"deploying with {token()}\n")
    ann("anvil submit T001 --commands pytest --files-changed x.py --output-file out.txt --actor ann")
    commit_twice(ann)
    ann("anvil apply T001 --approve --reviewer carol")
    assert ann.statuses["T001"] == "done"


def test_a_token_in_a_captured_command_that_a_rejection_cites(ann):
    ann.claim(), ann.capture(f"deploy {token()}"), ann.submit(command=f"deploy {token()}"), ann.reject()
    assert b"semantic_digest" in ann.log.read_bytes()
    commit_twice(ann)
    assert ann.statuses["T001"] == "drafted"


def test_a_token_in_the_acceptance_proof_that_anvil_writes_beside_the_log(ann):
    ann.claim(), ann.capture(f"deploy {token()}"), ann.submit(command=f"deploy {token()}"), ann.approve()
    commit_twice(ann)


def test_a_token_in_a_prd_that_is_still_staged_and_a_false_alarm_there(ann):
    ann.edit_prd("Extract links\\.", f"Call it with {token()}.")
    ann.anvil("prd parse")
    refusal = ann("git add -A && git commit -m x", code="fail").stderr
    assert ".anvil/prd.md:43: github-token" in ann(f"git add {LOG} && git commit -m x", code="fail").stderr
    ann(f"anvil-merge allow {' '.join(re.findall('fingerprint ([0-9a-f]{16})', refusal))}")
    ann.commit(verify=True)
    assert token() in (ann.root / ".anvil/prd.md").read_text()


def test_a_token_in_an_imported_proof(ann):
    ann.claim(), ann.submit_imported_proof(f"using {token()}\n"), ann.approve()
    commit_twice(ann)
    assert ann.statuses["T001"] == "done"


@pytest.mark.parametrize("steps", [Anvil.replan, Anvil.plan])
def test_a_token_in_a_prd(ann, steps):
    ann.edit_prd("Extract links\\.", f"Call it with {token()}.")
    steps(ann)
    before = anvil_state(ann.log.read_bytes())
    commit_twice(ann)
    assert anvil_state(ann.log.read_bytes()) == before


def test_a_token_under_a_signature_has_a_way_out(ann):
    ann.claim(), ann.submit_imported_proof(f"using {token()}\n", signed=True), ann.approve()
    before = ann.log.read_bytes()
    refusal = ann("git commit -am x", code="fail").stderr
    assert "bound by a signature" in refusal and ann.log.read_bytes() == before
    ann(re.search("`(.*?)`", refusal)[1] + " && git commit -am x && anvil-merge scan")
    ann.submit(), ann.approve()
    assert ann.statuses["T001"] == "done"


@pytest.mark.parametrize("history", ["approved by hand", "approved after planning", "bundled", "voided"])
def test_a_migrated_project_is_the_same_to_anvil(tmp_path, history):
    local = Anvil.create(tmp_path / "local", migrate=False)
    if history == "approved after planning":
        histories.revise(local), local.plan(), local.approve_prd()
    if history == "bundled":
        histories.bundle("T002 T005")(local), local.anvil("bundle claim B1 --shared-tree --actor local")
    else:
        local.finish()
    if history == "voided":
        local.void_acceptance()
    before = local.statuses
    assert local.prd_status == "approved"
    local("anvil-merge verify --strict && anvil-merge migrate --git-events")
    local.commit(verify=True)
    for clone in (local, local.clone("clone")):
        assert (clone.statuses, clone.prd_status) == (before, "approved")
        clone("anvil-merge verify --strict")


def test_a_task_that_is_retitled_after_a_prd_revision_is_the_same_task(ann):
    histories.create("T009")(ann), histories.revise(ann), ann.anvil("prd parse")
    histories.create("T009", title="better")(ann)
    assert not ann.json("reconcile")["changed"] and "better" in ann.titles
