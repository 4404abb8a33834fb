"""No task is taken twice in one clone: what other worktrees and branches hold, and what does not block."""

import random
import shutil
import threading

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.storage.elsewhere import common_prefix, line_cache

from support.fleet import GIT, finish, free, later, on_branch, worktree
from support.shell import LOG, Clone


def refusal(call, *args, **options):
    with pytest.raises(Refusal) as refused:
        call(*args, **options)
    return str(refused.value)


def test_a_claim_says_who_has_the_task_and_where(alice):
    worktree(alice, "w1").api.claim("T001")
    on_branch(alice, "b2", lambda api: (api.claim("T002"), api.submit("T002")))
    bob = alice.clone("bob")
    finish(bob.api, "T003"), bob.commit(), alice("git fetch -q bob")
    before = alice.log.read_bytes()
    assert "claimed by w1 in worktree ../w1 (branch w1) until" in alice("anvil-merge claim T001 --force", 1).stderr
    assert "submitted by b2 in branch b2" in refusal(alice.api.claim, "T002")
    assert "done by bob in remote branch bob/main" in refusal(alice.api.claim, "T003")
    assert "submitted in branch b2" in refusal(alice.api.review, "T002", True)
    assert "no task is free (3 taken elsewhere)" in refusal(alice.api.claim_next)
    claim = {"id": "C-123456", "task_id": "T001", "claimed_by": "alice", "lease_expires_at": "2999-01-01T00:00:00Z"}
    assert "claimed by w1" in refusal(alice.api.append, "claim.created", payload=claim)
    assert alice.log.read_bytes() == before and alice.claims == []
    alice("anvil-merge claim T001 --here && ANVIL_MERGE_HERE=1 anvil-merge claim T002")


def test_a_file_held_elsewhere_blocks_even_the_same_name(alice):
    for title in "ab":
        alice.api.add_task(title, files=["x.py"])
    alice.commit()
    Project(worktree(alice, "w1").root, "alice").claim("T004")
    assert "shares file x.py with T004, held by alice in worktree" in refusal(alice.api.claim, "T005")
    assert "T005" not in free(alice.api)
    alice.api.claim("T005", force=True)


def test_a_conflict_group_held_elsewhere_blocks(alice):
    for task in ("T-aaaaaa", "T-bbbbbb"):
        fields = {"id": task, "title": task, "status": "ready", "conflict_groups": ["schema"]}
        alice.api.append("task.created", task, fields)
    alice.commit()
    worktree(alice, "w1").api.claim("T004")
    assert "shares conflict group schema with T004" in refusal(alice.api.claim, "T005")


def test_a_stashed_claim_blocks(alice):
    w1 = worktree(alice, "w1")
    w1.api.claim("T001")
    w1("git stash -q")
    assert b"claim.created" not in w1.log.read_bytes()
    assert free(alice.api) == ["T002", "T003"]


def test_a_claim_after_one_that_ended_elsewhere_survives_the_merge(alice):
    on_branch(alice, "b1", lambda api: (api.claim("T001", 5), api.claim("T002"), api.release("T002")))
    assert free(alice.api) == ["T002", "T003"]
    later(alice, 6).claim("T001"), later(alice, 6).claim("T002")
    alice.commit(), alice("git merge -q b1")
    assert [by for by, status in alice.claims if status == "active"] == ["alice", "alice"]
    assert "T002" not in [alice.api.show(found["task_id"])["alias"] for found in alice.api.conflicts()]


def test_a_lease_that_ended_here_but_was_renewed_elsewhere_blocks(alice):
    w1 = worktree(alice, "w1")
    w1.api.claim("T001", 5), w1.commit(), alice(f"{GIT} merge -q w1")
    assert "T001" in free(later(alice, 6))
    w1.api.renew("T001", 60)
    assert "claimed by w1 in worktree" in refusal(later(alice, 6).claim, "T001")


def test_a_rejection_elsewhere_blocks_until_it_is_merged(alice):
    on_branch(alice, "b1", lambda api: (api.claim("T001"), api.submit("T001"), api.review("T001", False)))
    assert "rejected in branch b1" in refusal(alice.api.claim, "T001")
    alice(f"{GIT} merge -q b1")
    assert alice.api.claim_next()["task"]["alias"] == "T001"


@pytest.mark.parametrize("merge", ["merge -q b1", "merge -q --squash b1"])
@pytest.mark.parametrize("undo", ["release", "revert"])
def test_a_merged_branch_does_not_block(alice, merge, undo):
    on_branch(alice, "b1", lambda api: api.claim("T001"))
    alice(f"{GIT} {merge} && {GIT} commit -q --allow-empty -m squash && {GIT} worktree add -q --detach ../behind")
    if undo == "release":
        alice.api.release("T001", force=True)
    else:
        alice(f"{GIT} revert --no-edit $(git log -1 --format=%H -- {LOG})")
    assert free(alice.api) == ["T001", "T002", "T003"]
    alice("git worktree remove ../behind")
    assert free(alice.api) == ["T001", "T002", "T003"]


def test_a_claim_that_its_branch_reverted_does_not_block_from_an_older_copy(alice):
    w1 = worktree(alice, "w1")
    w1.api.claim("T001"), w1.commit(), w1("git update-ref refs/remotes/origin/w1 HEAD")
    fork = worktree(w1, "fork")
    fork.api.claim("T002"), fork.commit()
    assert free(alice.api) == ["T003"]
    w1(f"{GIT} revert --no-edit HEAD")
    assert free(alice.api) == ["T001", "T003"]


def test_compaction_on_either_side_hides_nothing(alice):
    w1 = worktree(alice, "w1")
    finish(w1.api, "T001"), w1.commit(), w1("anvil-merge compact"), w1.commit()
    assert b"claim.created" not in w1.log.read_bytes().replace(b'"snapshot"', b"")
    alice.api.claim("T002"), alice.commit(), alice("anvil-merge compact"), alice.commit()
    assert free(alice.api) == free(w1.api) == ["T003"]
    alice("git worktree remove --force ../w1")
    assert "done by w1 in branch w1" in refusal(alice.api.claim, "T001")


def test_claims_at_the_same_moment_give_one_winner(alice):
    agents = [alice.api, *(worktree(alice, f"w{number}").api for number in range(5))]
    start, won = threading.Barrier(len(agents)), []

    def race(agent):
        start.wait()
        for take in (lambda: agent.claim("T002"), agent.claim_next):
            try:
                won.append(take()["task"]["alias"])
            except Refusal as refused:
                assert "T002 is claimed" in str(refused) or "no task is free" in str(refused)

    threads = [threading.Thread(target=race, args=[agent]) for agent in agents]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(won) == ["T001", "T002", "T003"]


def test_what_cannot_be_read_is_named_and_skipped(alice):
    broken, gone, torn = (worktree(alice, name) for name in ("broken", "gone", "torn"))
    broken.log.write_bytes(b"<<<<<<< ours\n" + broken.log.read_bytes()), broken.commit()
    shutil.rmtree(gone.path)
    torn.api.claim("T001"), torn.commit()
    torn.log.write_bytes(b"\xef\xbb\xbf" + torn.log.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"timestamp":"20')
    alice("git branch pages $(git commit-tree -m empty $(git mktree </dev/null))")
    done = alice("anvil-merge claim --next")
    assert "T002  two" in done.stdout
    assert [line.split(": ")[1:3] for line in done.stderr.splitlines() if "skipped" in line] == [
        ["skipped worktree ../broken (branch broken)", "line 1 of its log is a conflict marker."],
        ["skipped worktree ../gone (branch gone)", "it is missing. If it is gone for good, run `git worktree prune`."],
        ["skipped branch broken", "line 1 of its log is a conflict marker."],
    ]


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_nothing(alice, left_out):
    on_branch(alice, "b1", lambda api: api.claim("T001"))
    on_branch(alice, "b2", lambda api: api.claim("T002"))
    alice("git config uploadpack.allowFilter true")
    bob = alice.clone("bob", f"--filter={left_out}")
    packs = sorted(bob.path.glob(".git/objects/pack/*"))
    found = bob.api.next()
    assert len(found["tasks"]) == 3 and sorted(bob.path.glob(".git/objects/pack/*")) == packs
    assert found["notices"] == [
        f"skipped remote branch origin/{name}: this partial clone has not fetched its log." for name in ("b1", "b2")
    ]
    bob(f"git show origin/b1:{LOG}")
    assert free(bob.api) == ["T002", "T003"]


@pytest.mark.parametrize("name", ["lines-2.db", "merged/state.db", "merged/events.jsonl"])
def test_a_damaged_cache_is_made_again(alice, name):
    worktree(alice, "w1").api.claim("T001")
    free(alice.api)
    path = alice.path / line_cache.location(alice.api.folder) / name
    path.write_bytes(path.read_bytes()[:16384].ljust(path.stat().st_size + 1, b"\xff"))
    assert free(alice.api) == ["T002", "T003"]


def test_a_warm_call_starts_two_git_processes_and_reads_no_blob(alice, monkeypatch):
    on_branch(alice, "b1", lambda api: api.claim("T001"))
    w2 = worktree(alice, "w2")
    free(alice.api)
    w2.api.claim("T002")
    started, attempt = [], Repo.attempt
    monkeypatch.setattr(Repo, "attempt", lambda repo, *args, **k: started.append(args[0]) or attempt(repo, *args, **k))
    monkeypatch.setattr(Repo, "blob", None)
    assert free(alice.api) == ["T003"] and started == ["worktree", "for-each-ref"]


def test_a_project_in_a_subfolder_of_a_sha256_repository(tmp_path):
    clone = Clone.init(tmp_path / "mono", "--object-format=sha256", "services/api")
    clone.start_project()
    clone("git -c core.hooksPath=/dev/null worktree add -q -b w1 ../../../w1")
    w1 = Clone(tmp_path / "w1", "services/api")
    w1.api.claim("T001"), w1.commit(), w1(f"{GIT} checkout -q --detach main"), w1.api.claim("T002")
    places = [task["place"] for task in clone.api.status(everywhere=True)["tasks"]]
    assert places == ["branch w1", "worktree w1", "here"]


@pytest.mark.parametrize("seed", range(2))
def test_the_whole_clone_is_what_git_would_merge(alice, monkeypatch, seed):
    """Small chunks put the cache's reuse to work on a short log."""
    monkeypatch.setattr(line_cache, "_CHUNK_BYTES", 900)
    monkeypatch.setattr(common_prefix, "_SHORTEST_BYTES", 0)
    monkeypatch.setattr(common_prefix, "_MARGIN_BYTES", 300)
    rng, agents = random.Random(seed), [worktree(alice, f"w{number}") for number in range(3)]
    for step in range(30):
        agent = rng.choice(agents)
        api, roll = agent.api, rng.random()
        mine = [
            task["id"] for task in api.status()["tasks"] if task["holder"] == agent.name and task["status"] == "claimed"
        ]
        if roll < 0.2:
            agent(f"{GIT} commit -qam work; {GIT} merge -q {rng.choice(agents).name}")
        elif mine:
            api.release(mine[0]) if roll < 0.4 else api.submit(mine[0])
        elif free(api):
            api.claim_next()
        else:
            api.add_task(str(step))

    def summary(status):
        return [(task["id"], task["status"], task["holder"]) for task in status["tasks"]]

    foreseen = summary(alice.api.status(everywhere=True))
    for agent in agents:
        agent(f"{GIT} commit -qam work", code=None), alice(f"{GIT} merge -q {agent.name}")
    assert summary(alice.api.status()) == foreseen and alice.api.conflicts() == []


def test_late_work_is_refused_only_once_another_worktree_has_the_task(alice):
    w1 = worktree(alice, "w1")
    w1.api.claim("T001", 5), w1.api.claim("T002", 5)
    later(alice, 6).claim("T001")
    assert "has ended, and T001 is claimed by alice in worktree" in refusal(later(w1, 7).submit, "T001")
    later(w1, 7).submit("T002")


def test_acting_on_a_claim_that_is_elsewhere_says_where(alice):
    w1 = worktree(alice, "w1")
    claim = w1.api.claim("T002")["id"]
    said = "T002 is claimed by w1 in worktree"
    assert said in refusal(alice.api.release, "T002", force=True)
    assert said in refusal(alice.api.renew, claim)
    assert said in refusal(alice.api.submit, "T002")
    assert said in refusal(Project(alice.root, "w1").renew)
    assert "alice has 0 active claims" in refusal(alice.api.renew)
    w1.api.release("T002")
    assert "T002 has no active claim" in refusal(alice.api.renew, "T002")


def test_an_agent_is_told_of_a_verdict_that_it_has_not_merged(alice):
    w1 = worktree(alice, "w1")
    for task in ("T001", "T002"):
        w1.api.claim(task), w1.api.submit(task)
    w1.commit(), alice(f"{GIT} merge -q w1")
    assert "T001 is needs_review" in refusal(w1.api.claim, "T001")
    alice.api.review("T001", False, "slow"), alice.api.review("T002", True), alice.commit()
    said = refusal(w1.api.claim, "T001")
    assert "rejected by alice in worktree" in said and "(branch main)" in said and "Merge that branch" in said
    assert "accepted by alice in worktree" in refusal(w1.api.claim, "T002")
    assert w1.api.show("T001", everywhere=True)["evidence"][0]["review_notes"] == "slow"
    w1(f"{GIT} merge -q main")
    w1.api.claim("T001")
