"""An acknowledged write outlasts whatever git does to the log, until it is committed or discarded."""

import json
import os
import shutil
import sys
from collections import Counter

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.storage import store_lookup
from anvil_merge.storage.layout import Folder
from anvil_merge.upkeep.scrub import scrub
from anvil_merge.upkeep.verify import verify

from support.events import Branch, ids_in, token
from support.shell import LOG, Clone, copy_tree, require, tree

ALL = ["one", "three", "two"]


@pytest.fixture(scope="module")
def template(scratch_environment, tmp_path_factory):
    clone = Clone.init(tmp_path_factory.mktemp("pending") / "ann")
    project = Project.init(clone.root, "demo", actor="ann")
    project.uninstall()  # or the first write would install
    with project.batch():
        for title in ("one", "two", "three"):
            project.add_task(title)
    clone.write("code", "0\n")
    clone.commit("start")
    return clone


@pytest.fixture
def ann(template, tmp_path):
    """No hook and no driver: pending writes need neither."""
    return Clone(copy_tree(template.path, tmp_path / "ann")).refresh_index()


def times_in_file(clone, receipt):
    return Counter(event["id"] for event in clone.events)[receipt["event_id"]]


def is_sound(clone):
    return verify(store_lookup.open_store(str(clone.root))) == []


def agent(title):
    """A shell command that writes as an agent would, and then reads."""
    script = f"from anvil_merge.api import Project; p = Project(actor='agent'); p.add_task('{title}'); p.status()"
    return f'{sys.executable} -c "{script}"'


@pytest.mark.parametrize(
    "command",
    [
        "git reset -q --hard",
        "git checkout -- .anvil",
        "git checkout -qf -b other && git reset -q --hard",
        "git reset -q --hard && git clean -qxfd",
        "git stash -q && git stash drop -q",
        "git add -A && git reset -q --hard",
    ],
)
def test_a_write_that_git_removes_is_put_back(ann, command):
    receipt = ann.api.add_task("kept")
    ann(command)
    assert not times_in_file(ann, receipt)
    assert ann.api.show("T004")["title"] == "kept"
    assert times_in_file(ann, receipt) == 1 and is_sound(ann)


@pytest.mark.parametrize("reflogs", ["true", "false"])
@pytest.mark.parametrize(
    "command", ["git revert --no-edit HEAD", "git reset -q --hard HEAD~", "git checkout -q -b old HEAD~"]
)
def test_what_was_committed_is_not_revived(ann, command, reflogs):
    ann(f"git config core.logAllRefUpdates {reflogs} && git reflog expire --expire=all --all && rm -rf .git/logs")
    ann.add("committed")
    ann(command)
    assert ann.titles == ALL and ann.is_clean


def test_a_commit_that_only_the_reflog_knows_is_found_whatever_its_date(ann):
    ann.api.add_task("committed")
    ann("git commit -qam old", GIT_COMMITTER_DATE="2001-01-01T00:00:00Z")
    ann.api.add_task("also committed")
    ann("git commit -qam old && git reset -q --hard HEAD~2 && git reset -q", GIT_COMMITTER_DATE="2001-01-01T00:00:00Z")
    assert ann.titles == ALL and ann.is_clean


def test_of_a_partly_committed_log_only_the_rest_comes_back(ann):
    ann.api.add_task("staged")
    ann("git add -A")
    ann.api.add_task("unstaged")
    ann("git commit -qm part && git reset -q --hard HEAD~")
    assert ann.titles == [*ALL, "unstaged"]


def test_a_stashed_claim_counts_and_the_stash_still_applies(ann):
    claim = ann.api.claim("T001")
    ann("git stash -q")
    with pytest.raises(Refusal, match="ann"):
        Project(ann.root, "ben").claim("T001", here=True)
    assert ann.claims == [("ann", "active")] and ann.is_clean
    ann("git stash pop -q")
    assert ann.claims == [("ann", "active")] and times_in_file(ann, claim) == 1


def test_a_write_between_a_stash_and_its_reset_waits_for_the_pop(ann):
    ann.api.add_task("stashed")
    stash = ann("git stash create").stdout.strip()
    late = ann.api.add_task("late")
    ann(f"git stash store {stash} && git reset -q --hard")
    assert "late" in ann.titles
    ann("git stash pop -q")
    assert ann.titles == ["late", "one", "stashed", "three", "two"] and times_in_file(ann, late) == 1


def test_a_stash_that_is_committed_in_another_worktree_has_left_this_one(ann):
    ann.api.add_task("moved")
    ann("git stash -q && git worktree add -q ../other && cd ../other && git stash pop -q && git commit -qam moved")
    assert ann.titles == ALL and ann.is_clean


def test_writes_among_the_steps_of_a_rebase_do_not_stop_it(ann):
    ann("echo 1 >code && git commit -qam 1 && echo 2 >code && git commit -qam 2")
    ann.api.add_task("autostashed")
    ann.write("../agent", agent("step $(cat code)"))
    ann("git rebase -q --autostash --force-rebase --exec 'sh ../agent' HEAD~2")
    assert ann.titles == ["autostashed", "one", "step 1", "step 2", "three", "two"]
    assert len(ann.events) == 7 and is_sound(ann)


@pytest.mark.parametrize(("backend", "hooks"), [("--merge", False), ("--apply", False), ("--apply", True)])
def test_a_committed_claim_counts_while_a_rebase_has_yet_to_replay_it(ann, backend, hooks):
    if hooks:
        ann.install()
    ann("git checkout -qb upstream && echo 1 >code && git commit -qam 1")
    ann("git checkout -q main && echo 2 >code && git commit -qam 2")
    ann.api.claim("T001")
    ann.commit()
    ann(f"! git rebase {backend} upstream")
    assert len(ann.events) == 4 and ann.claims == [("ann", "active")]
    with pytest.raises(Refusal, match="ann"):
        Project(ann.root, "ben").claim("T001", here=True)
    ann.api.submit("T001", ["true"])
    ann("git rebase --skip")
    assert ann.api.show("T001")["status"] == "needs_review" and len(ann.events) == 6 and is_sound(ann)


@pytest.mark.parametrize("ending", ["git merge --abort", "git commit -qam merged"])
def test_a_write_during_a_stopped_merge_says_that_it_waits(ann, ending):
    ann("git checkout -qb other && echo 1 >code")
    ann.add("theirs")
    ann("git checkout -q main && echo 2 >code && git commit -qam 2 && ! git merge other")
    receipt = ann.api.add_task("meanwhile")
    assert "middle of a merge" in receipt["notices"][0] and receipt["alias"] == "T005"
    assert "meanwhile" in ann.titles and not times_in_file(ann, receipt)
    ann(ending)
    assert "meanwhile" in ann.titles and times_in_file(ann, receipt) == 1


def test_a_claim_that_comes_back_is_settled_against_what_arrived(ann):
    ben = ann.clone("ben", installed=False)
    ben.api.claim("T001")
    ann.api.claim("T001")
    ben.add("later")
    ann("git reset -q --hard && git pull -q ben main")
    assert ann.claims == [("ann", "superseded"), ("ben", "active")] and is_sound(ann)


def test_an_event_in_a_carrier_is_not_missing(tmp_path):
    base = Branch.with_tasks()
    base.add("state.initialized", "p"), base.add("feature.created", "F1", id="F1"), base.task("T1", feature_id="F1")
    early, late = base.fork("early"), base.fork("ann", lag=5)
    early.claim("C1", minutes=10**7), late.claim("C2", minutes=10**7)
    clone = Clone.init(tmp_path / "ann")
    clone.write(LOG, late.data.decode())
    clone.commit()
    submitted = clone.api.submit("T1", ["true"])
    clone.append(early.events[-1].line + b"\n")
    clone("anvil-merge reconcile")
    carried = clone.log.read_bytes()
    assert submitted["event_id"] in ids_in(carried) and not times_in_file(clone, submitted)
    clone.api.status()
    assert clone.log.read_bytes() == carried
    clone("git stash -q && git stash drop -q")
    assert clone.api.show("T1")["status"] == "needs_review" and times_in_file(clone, submitted) == 1
    clone.log.write_bytes(carried)
    clone.commit()
    clone("git reset -q --hard HEAD~")
    assert clone.claims == [("ann", "active")] and clone.is_clean


def test_a_write_outlasts_a_compaction_that_is_thrown_away(ann):
    ann.api.add_task("kept")
    ann("anvil-merge compact")
    assert "kept" in ann.titles and {event["action"] for event in ann.events} == {"snapshot"}
    ann("git clean -qfd && anvil-merge repair && anvil-merge verify --strict && git reset -q --hard && git clean -qfd")
    assert "kept" in ann.titles and is_sound(ann)


@pytest.mark.parametrize("runner", ["pre-commit", "prek"])
@pytest.mark.parametrize("rolls_back", [False, True])
def test_the_stash_and_rollback_of_a_hook_runner(ann, runner, rolls_back):
    require(runner)
    ann.write("../agent", agent("from the hook") + (f" && echo >>{LOG}" if rolls_back else ""))
    outsider = "env -u PRE_COMMIT sh ../agent"  # as an agent in another terminal would run
    hook = {"id": "agent", "name": "agent", "language": "system", "entry": outsider, "pass_filenames": False}
    ann.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]}))
    ann(f"git add -A && {runner} install")
    ann.api.add_task("unstaged")
    ann("git commit -qm config", code="fail" if rolls_back else 0)
    assert ann.titles == ["from the hook", *ALL, "unstaged"] and len(ann.events) == 6


def test_a_writer_never_creates_the_log(ann):
    project = ann.api
    ann.log.unlink()
    with pytest.raises(Refusal, match="is gone"):
        project.add_task("new")
    assert not ann.log.exists()


def test_a_write_that_git_overtakes_is_still_acknowledged(ann):
    project = ann.api
    with project.batch():
        project.add_task("overtaken")
        ann(f"rm {LOG} && git checkout -- {LOG}")
        with (
            pytest.raises(Refusal, match="holds the lock"),
            store_lookup.open_store(project.folder.root).locked(wait=0),
        ):
            pass
    assert "overtaken" in ann.titles and len(ann.events) == 5


def test_after_a_scrub_neither_the_secret_nor_the_old_events_come_back(ann):
    ann.append(Branch.after(ann.log.read_bytes()).note(token()).line + b"\n")
    child = ann.api.add_task("child")
    ann.write(".anvil/config.yaml", "secrets:\n  rules:\n    acme: 'acme_[0-9a-f]{12}'\n")
    ann("git commit -qm rule .anvil/config.yaml && echo >.anvil/config.yaml")
    secret = "acme_" + "0123456789ab"
    leaky = ann.api.add_task(f"use {secret}")
    ann("git checkout -- .anvil/config.yaml")

    def copies():
        everything = tree(ann.path, skip=["evidence", "originals"])
        return sorted(
            name for name, (data, _) in everything.items() if secret.encode() in data or token().encode() in data
        )

    assert copies() == [LOG, ".anvil/state.db", ".git/anvil/project/pending/journal.jsonl"]
    scrub(store_lookup.open_store(str(ann.root)))
    assert copies() == []
    ann("git reset -q --hard")
    assert len(ann.titles) == 5 and "child" in ann.titles
    assert not {child["event_id"], leaky["event_id"]} & ids_in(ann.log.read_bytes())
    assert copies() == []


def test_discard_drops_pending_events_into_a_backup(ann):
    ann.api.add_task("first")
    second = ann.api.add_task("second")["event_id"]
    ann.api.claim("T005")
    assert "Would discard 3 events" in ann("anvil-merge discard --dry-run").stdout
    assert "not a pending event" in ann(f"anvil-merge discard {ann.events[0]['id']}", code=1).stderr
    result = ann.json(f"discard {second}")
    assert [event["action"] for event in result["discarded"]] == ["task.created", "claim.created"]
    assert ids_in((ann.root / result["backup"]).read_bytes()) == {event["id"] for event in result["discarded"]}
    assert ann.titles == ["first", *ALL]
    ann("git reset -q --hard")
    assert len(ann.api.discard()["discarded"]) == 1
    assert ann.titles == ALL and ann.is_clean and ann.api.discard() == {"discarded": [], "backup": ""}


def test_discarding_a_claim_takes_its_verdict_too(ann):
    ben = ann.clone("ben", installed=False)
    ann.api.claim("T001")
    ben.api.claim("T001")
    ben.commit()
    ann("git reset -q --hard && git pull -q ben main")
    assert ann.claims == [("ann", "active"), ("ben", "superseded")]
    ann.api.discard()
    assert ann.claims == [("ben", "active")] and ann.is_clean


def test_a_project_that_is_cleaned_away_before_its_first_commit(tmp_path):
    clone = Clone.init(tmp_path / "new")
    Project.init(clone.root, actor="ann").add_task("kept")
    clone("git clean -qxfd")
    assert "`anvil-merge repair`" in clone("anvil-merge status", code=1).stderr
    clone("anvil-merge repair && anvil-merge verify --strict")
    assert clone.titles == ["kept"]
    shutil.rmtree(clone.root / ".anvil")
    assert Project.init(clone.root, actor="ann").add_task("afresh")["alias"] == "T001"
    assert clone.titles == ["afresh"]


def test_a_torn_journal_loses_no_acknowledged_event(ann):
    ann.api.add_task("before")
    with (ann.path / ".git/anvil/project/pending/journal.jsonl").open("ab") as journal:
        journal.write(b'{"timestamp":"20')
    ann.api.add_task("after")
    ann("git reset -q --hard")
    assert ann.titles == ["after", "before", *ALL]


def test_the_journal_keeps_only_what_is_pending(ann):
    ann.add("committed")
    pending = ann.api.add_task("pending")
    assert ids_in((ann.path / ".git/anvil/project/pending/journal.jsonl").read_bytes()) == {pending["event_id"]}


def test_another_worktrees_log_is_read_with_its_pending_events(ann):
    receipt, folder = ann.api.add_task("pending"), Folder(os.path.dirname(ann.log))
    before = store_lookup.in_worktree(folder).stamp()
    ann("git reset -q --hard")
    assert (
        receipt["event_id"] in ids_in(store_lookup.in_worktree(folder).read().data)
        and store_lookup.in_worktree(folder).stamp() != before
    )
    assert ann.is_clean


def test_the_journal_of_a_removed_worktree_stays_and_is_not_inherited(ann):
    ann("git worktree add -q --detach ../linked")
    linked = Clone(ann.path.parent / "linked")
    linked.api.add_task("left behind")
    linked("git reset -q --hard")
    assert "left behind" in linked.titles and ann.titles == ALL
    ann("git worktree remove --force ../linked && git worktree add -q --detach ../linked")
    assert linked.titles == ALL
    for _ in range(2):
        assert "the worktree linked was removed" in ann("anvil-merge status").stderr
    assert "anvil-merge recover" in ann("anvil-merge doctor", 1).output
    ann("anvil-merge recover && git reset -q --hard")
    assert "left behind" in ann.titles and is_sound(ann) and ann.api.status()["notices"] == []


def test_of_a_removed_worktree_only_what_no_commit_holds_is_named(ann):
    for name in ("committed", "abandoned", "alive"):
        ann(f"git worktree add -q ../{name}")
        Clone(ann.path.parent / name).api.add_task(name)
    ann("git -C ../committed commit -qam work && git worktree remove ../committed")
    assert ann.api.status()["notices"] == []
    ann("git worktree remove --force ../abandoned")
    assert len(ann.api.status()["notices"]) == 1
    with open(ann.api.recover(discard=True)["backup"]) as backup:
        assert ["abandoned" in line for line in backup] == [True]
    assert ann.titles == ALL and ann.api.status()["notices"] == [] and ann.api.recover()["events"] == []


def test_a_removed_worktrees_writes_are_recovered_into_shared_state(ann):
    ann("git worktree add -q ../gone")
    gone = Clone(ann.path.parent / "gone").api
    gone.claim(gone.add_task("left behind")["id"])
    ann("git worktree remove --force ../gone && anvil-merge share")
    assert "the worktree gone was removed" in ann("anvil-merge status").stderr
    ann("anvil-merge recover && anvil-merge verify")
    assert "left behind" in ann.titles and ann.claims == [("gone", "active")] and ann.api.status()["notices"] == []


def test_after_share_the_tracked_log_is_left_as_git_has_it(ann):
    ann.api.add_task("pending")
    ann("git stash -q && anvil-merge share && git stash drop -q")
    store_lookup.in_worktree(ann.api.folder.dot_anvil).refresh()
    assert "pending" in ann.titles and ann.is_clean
