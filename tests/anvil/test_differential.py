"""Our merges against released anvil, over histories that anvil recorded.

CI takes a seeded sample of the stored recording. With `--full` or `--all-merges`, anvil records them afresh.
`tests/run.sh -n0 -s --all-merges -k every_pair` merges every pair, and prints the counts.
"""

import json
import random
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

from anvil_merge.log.ids import hash_id
from anvil_merge.merge import independence, shared_prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.secrets import scanner
from anvil_merge.storage import projection_blocks, projection_builder
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import LogStore

from support import histories
from support.anvil import anvil_state
from support.differential import check, driver, finished, healed, pairs, shifted, tally, union
from support.events import state_of


@pytest.fixture(scope="module")
def families(request, tmp_path_factory):
    if request.config.getoption("--full") or request.config.getoption("--all-merges"):
        return histories.record(tmp_path_factory.mktemp("histories"))
    return histories.stored()


@pytest.fixture(scope="module")
def merges(families):
    return list(pairs(families))


@pytest.fixture
def sample(request):
    """Return a function that draws some merges: `count` with --full, and otherwise a third of that."""
    share = 1 if request.config.getoption("--full") else 3
    return lambda merges, seed, count=60: random.Random(seed).sample(merges, count // share)


def sides(families, one, other, family="ready"):
    base, logs = families[family]
    return base, logs[one][0], shifted(base, logs[other][1], 50)


def commits(base, log):
    """Return a branch's log after each of its events."""
    new = log[len(base) :].splitlines(keepends=True)
    return [base + b"".join(new[:count]) for count in range(len(new) + 1)]


def is_a_contested_review(name):
    """One side approves and the other rejects the same submission. The first review stands."""
    family, _, histories = name.partition(": ")
    return family in ("claimed", "submitted") and "reject" in histories and "approve" in histories


def test_every_pair_opens_and_agrees_with_us(merges, request, sample):
    chosen = merges if request.config.getoption("--all-merges") else sample(merges, 0, 400)
    results = dict(map(tally, chosen))
    totals = sum(results.values(), Counter())
    print(
        f"\n{len(chosen)} merges",
        *(f"{merge:18}{what:18}{n:6}" for (merge, what), n in sorted(totals.items())),
        sep="\n",
    )
    assert [name for name, counts in results.items() if not counts["driver", "right"]] == []
    unhealed = [name for name, counts in results.items() if not counts["union, reconcile", "right"]]
    bundle_proofs = ("+0 | bundle, complete +50", "+0 | bundle, finish +50")
    assert [name for name in unhealed if not name.endswith(bundle_proofs)] == [], (
        "only the limit in docs/reference/conflicts.md"
    )
    undone = [name for name, counts in results.items() if counts["driver", "undid finished work"]]
    print(*undone, sep="\n")
    assert [name for name in undone if not is_a_contested_review(name)] == []
    assert totals["driver", "lost an event"] == 0 < totals["union", "will not open"]


def test_what_anvil_wrote_on_one_branch_is_whole_clean_and_hashed_as_we_hash(families):
    for _, logs in families.values():
        for name, (log, _) in logs.items():
            assert [finding for line in log.splitlines() for finding in scanner.in_line(line)] == []
            if name != "edit hook":
                assert all(hash_id(line) == line["id"] for line in map(json.loads, log.splitlines()))
                assert healed(log) == log and state_of(log).set_aside.all() == []


def test_neither_swapping_sides_nor_a_shortcut_changes_a_byte(merges, monkeypatch, sample):
    for name, base, ours, theirs in sample(merges, 1, 300):
        quick = driver(base, ours, theirs)
        with monkeypatch.context() as patch:
            patch.setattr(shared_prefix, "start_checking", lambda *_: shared_prefix.Prefix)
            patch.setattr(independence, "independent", lambda *_: False)
            assert quick == driver(base, theirs, ours), name


@pytest.mark.parametrize(
    "case",
    [
        ("finish", "claim T005"),
        ("finish", "second PRD"),
        ("T005 needs T001", "claim T002"),
        ("link T001", "edit hook"),
        ("create a task", "bundle, claim"),
        ("retitle", "claim, submit"),
        ("expire", "expire", "claimed"),
        ("approve", "approve", "submitted"),
    ],
    ids=" | ".join,
)
def test_unrelated_or_identical_work_gets_no_carrier(families, case):
    assert b"set_aside" not in driver(*sides(families, *case))


def test_both_add_a_t003(families):
    logs = sides(families, "add T003, claim it", "add T003, claim it")
    [batch] = [found for found in merge_logs(*logs).conflicts if found["action"] == "planning.batch_applied"]
    assert 'T003 "ben task"' in batch["reason"] and batch["keep"] == f"anvil-merge keep {batch['event_id']}"
    assert anvil_state(driver(*logs))["tasks"]["T003"][:2] == ("ann task", "claimed")


@pytest.mark.parametrize("finisher", ["add T003, finish it", "add T003 by planning, finish it", "add T003, prove it"])
def test_the_finished_t003_keeps_its_id_and_its_prd(families, finisher):
    base, ours, theirs = sides(families, "add T003, claim it", finisher)
    steps, log = commits(base, theirs), ours
    for before, after in pairwise(steps):
        log = driver(before, log, after)
        check(log, ours, after)
        assert anvil_state(log)["tasks"]["T003"][:2] == (
            ("ben task", "done") if after == theirs else ("ann task", "claimed")
        )
    for result in (log, driver(base, ours, theirs)):
        state, tasks = state_of(result), anvil_state(result)["tasks"]
        assert [task[:2] for key, task in tasks.items() if key.startswith("T003")] == [("ben task", "done")]
        assert state.prds["default"].source_sha256 == state_of(theirs).prds["default"].source_sha256


def test_two_finished_tasks_with_one_id_are_both_done(families):
    tasks = anvil_state(driver(*sides(families, "add T003, prove it", "add T003, prove it")))["tasks"]
    [second] = [key for key in tasks if key.startswith("T003.")]
    assert (tasks["T003"][:2], tasks[second][:2]) == (("ann task", "done"), ("ben task", "done"))


def test_tasks_that_each_side_adds_both_stay_with_their_work(families):
    log = driver(*sides(families, "add a task, finish it", "add a task, finish it"))
    tasks = anvil_state(log)["tasks"]
    assert (tasks["T012"][:2], tasks["T013"][:2]) == (("ann task", "done"), ("ben task", "done"))
    lines = [json.loads(line) for line in log.splitlines()]
    carried = {line["target_id"] for line in lines if line["target_kind"] == "event"}
    derived = [line for line in lines if line["actor"] == "anvil-merge" and not line["action"].startswith("sync.")]
    assert [line["action"] for line in derived] == ["task.created", "task.status_changed"]
    assert all(line["parent_event_id"] in carried for line in derived)


def test_a_claim_that_counts_again_gets_its_own_line_back(families):
    base, ours, theirs = sides(families, "claim", "finish")
    claimed = commits(base, theirs)[1]
    first = driver(base, ours, claimed)
    second = driver(claimed, first, theirs)
    line = claimed.splitlines()[-1]
    assert line not in first.splitlines() and line in second.splitlines()
    check(second, ours, theirs)
    assert second == driver(claimed, theirs, first) and anvil_state(second)["tasks"]["T001"][1] == "done"


def test_more_work_on_a_t003_that_was_set_aside_does_not_finish_the_other(families):
    base, ours, theirs = sides(families, "add T003", "add T003, finish it")
    planned = commits(base, theirs)[-4]
    submitted = commits(base, theirs)[-2]
    again = driver(planned, driver(base, ours, planned), submitted)
    check(again, ours, submitted)
    assert anvil_state(again)["tasks"]["T003"][:2] == ("ann task", "ready")


def test_no_prd_revision_is_lost_without_a_report(merges):
    lost = 0
    for name, *logs in merges:
        if "revise" in name and name.count("+0") == 1:
            outcome = merge_logs(*logs)
            assert outcome.damage is None, name
            state = state_of(logs[1][: outcome.shared] + outcome.rest)
            reported = {found["event_id"] for found in outcome.conflicts}
            for line in (json.loads(text) for text in (logs[1] + logs[2]).splitlines() if b"prd.revised" in text):
                if line["action"] == "prd.revised" and not ((fact := state.prd_facts[line["id"]]) and not fact.loss):
                    assert line["id"] in reported, name
                    lost += 1
    assert lost


def test_three_branches(families):
    rng, (base, logs) = random.Random(2), families["ready"]
    for _ in range(60):
        one, two, three = (
            shifted(base, rng.choice(logs[name]), rng.randint(0, 3)) for name in rng.sample(list(logs), 3)
        )
        check(driver(base, driver(base, one, two), three), one, two, three)


def test_merging_again_after_more_work_on_both_sides(merges, sample):
    """Each side's first half is merged, and then the branches that still hold the carried originals."""
    rng = random.Random(3)
    for _, base, ours, theirs in sample(merges, 3):
        early = [rng.choice(commits(base, side)[1:] or [base]) for side in (ours, theirs)]
        merged = driver(early[1], driver(early[0], driver(base, *early), ours), theirs)
        check(merged, ours, theirs)
        assert driver(base, merged, theirs) == merged


def test_a_rebase_of_several_commits(merges, sample):
    for name, base, ours, theirs in sample(merges, 4, 30) + sample([m for m in merges if "finish" in m[0]], 4, 30):
        head, steps = ours, commits(base, theirs)
        for before, after in pairwise(steps):
            head = driver(before, head, after)
        check(head, ours, theirs)
        assert is_a_contested_review(name) or finished(head) >= finished(driver(base, ours, theirs)), name


def test_a_cherry_pick_that_depends_on_unpicked_events(merges, sample):
    for _, base, ours, theirs in sample([merge for merge in merges if len(commits(merge[1], merge[3])) > 2], 5):
        picked = driver(commits(base, theirs)[-2], ours, theirs)
        check(picked, ours, theirs.splitlines()[-1])
        check(driver(base, picked, theirs), ours, theirs)


def test_reconcile_heals_a_union_merge(merges, sample):
    for _, base, ours, theirs in sample(merges, 6):
        result = healed(union(base, ours, theirs))
        check(result, ours, theirs)
        assert result == healed(union(base, theirs, ours))


def test_reconcile_heals_what_a_digest_binds_from_the_order_of_the_lines(merges):
    for name, base, ours, theirs in merges:
        if name.startswith(("done", "ready: plan again +50 | bundle, complete")) and "+0 |" not in name:
            check(healed(union(base, ours, theirs)), ours, theirs)


def test_stray_lines_get_the_same_ids_from_the_driver_and_from_reconcile(families):
    base, ours, theirs = sides(families, "edit hook", "edit hook")
    merged = driver(base, ours, theirs)
    check(merged)
    assert merged.count(b"file_changed") == 2 and b"E000001" not in merged
    assert (
        merged == healed(union(base, theirs, ours)) == driver(base, healed(ours), theirs) == driver(ours, merged, ours)
    )


def test_a_projection_built_in_pieces_has_the_state_of_a_replay(merges, sample, tmp_path, monkeypatch):
    """Carriers, plans and colliding ids all look further back than one piece."""
    refolds, refolded = [], projection_builder.refolded
    monkeypatch.setattr(projection_builder, "refolded", lambda *args: refolds.append(refolded(*args)) or refolds[-1])
    monkeypatch.setattr(projection_builder, "PIECE_BYTES", 6000)
    (tmp_path / ".anvil").mkdir()
    store = LogStore(Folder(str(tmp_path / ".anvil")))
    for name, *logs in sample(merges, 9, 240):
        (tmp_path / ".anvil/events.jsonl").write_bytes(merged := driver(*logs))
        with closing(store.rebuild()) as view:
            assert view.state.contents() == state_of(merged).contents(), name
    assert any(event.carrier for fold in refolds for event in fold.events)


def test_a_projection_that_rewinds_has_the_state_of_a_replay(merges, sample, tmp_path, monkeypatch):
    rewinds, rewound = [], projection_builder.rewound
    monkeypatch.setattr(projection_builder, "rewound", lambda *args: (rewinds.append(1) or x for x in rewound(*args)))
    monkeypatch.setattr(projection_builder, "_REWINDS", range(1, 9))
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 500)
    (tmp_path / ".anvil").mkdir()
    store = LogStore(Folder(str(tmp_path / ".anvil")))
    for name, base, ours, theirs in sample(merges, 10, 90):
        for data in (ours, driver(base, ours, theirs), theirs):
            (tmp_path / ".anvil/events.jsonl").write_bytes(data)
            assert store.query(lambda view: view.state.contents()) == state_of(data).contents(), name
    assert rewinds
