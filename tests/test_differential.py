"""Our merges against released anvil, over histories that anvil recorded.

CI takes a seeded sample. `tests/run.sh -n0 -s --all-merges -k every_pair` takes them all, and prints the counts.
"""

import json
import random
from collections import Counter

import pytest

from anvil_merge.log.ids import hash_id
from anvil_merge.merge import footprint, prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.secrets import findings

from support import histories
from support.anvil import anvil_state
from support.differential import check, driver, healed, pairs, shifted, tally, union
from support.events import state_of


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return histories.record(tmp_path_factory.mktemp("histories"))


@pytest.fixture(scope="module")
def merges(families):
    return list(pairs(families))


def sample(merges, seed, count=60):
    return random.Random(seed).sample(merges, count)


def sides(families, one, other, family="ready"):
    base, logs = families[family]
    return base, logs[one][0], shifted(base, logs[other][1], 50)


def commits(base, log):
    """Return a branch's log after each of its events."""
    new = log[len(base) :].splitlines(keepends=True)
    return [base + b"".join(new[:count]) for count in range(len(new) + 1)]


def test_every_pair_opens_and_agrees_with_us(merges, request):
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
    assert all(name.endswith("+0 | bundle, complete +50") for name in unhealed), "only the limit in docs/anvil.md"
    assert totals["driver", "lost an event"] == 0 < totals["union", "will not open"]


def test_what_anvil_wrote_on_one_branch_is_whole_clean_and_hashed_as_we_hash(families):
    for _, logs in families.values():
        for name, (log, _) in logs.items():
            assert [finding for line in log.splitlines() for finding in findings.in_line(line)] == []
            if name != "edit hook":
                assert all(hash_id(line) == line["id"] for line in map(json.loads, log.splitlines()))
                assert healed(log) == log and state_of(log).set_aside.all() == []


def test_neither_swapping_sides_nor_a_shortcut_changes_a_byte(merges, monkeypatch):
    for name, base, ours, theirs in sample(merges, 1, 300):
        quick = driver(base, ours, theirs)
        with monkeypatch.context() as patch:
            patch.setattr(prefix, "check", lambda *_: prefix.Prefix())
            patch.setattr(footprint, "independent", lambda *_: False)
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
    logs = sides(families, "add T003", "add T003, finish it")
    [batch] = [found for found in merge_logs(*logs).conflicts if found["action"] == "planning.batch_applied"]
    assert 'T003 "ben task"' in batch["reason"] and "anvil plan" in batch["remedy"]
    assert anvil_state(driver(*logs))["tasks"]["T003"][:2] == ("ann task", "ready")


def test_more_work_on_a_t003_that_was_set_aside_does_not_finish_the_other(families):
    base, ours, theirs = sides(families, "add T003", "add T003, finish it")
    planned = commits(base, theirs)[-4]
    again = driver(planned, driver(base, ours, planned), theirs)
    check(again, ours, theirs)
    assert anvil_state(again)["tasks"]["T003"][:2] == ("ann task", "ready")


def test_no_prd_revision_is_lost_without_a_report(merges):
    lost = 0
    for name, *logs in merges:
        if "revise" in name and name.count("+0") == 1:
            state, reported = state_of(driver(*logs)), {found["event_id"] for found in merge_logs(*logs).conflicts}
            for line in map(json.loads, (logs[1] + logs[2]).splitlines()):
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


def test_merging_again_after_more_work_on_both_sides(merges):
    """Each side's first half is merged, and then the branches that still hold the carried originals."""
    rng = random.Random(3)
    for _, base, ours, theirs in sample(merges, 3):
        early = [rng.choice(commits(base, side)[1:] or [base]) for side in (ours, theirs)]
        merged = driver(early[1], driver(early[0], driver(base, *early), ours), theirs)
        check(merged, ours, theirs)
        assert driver(base, merged, theirs) == merged


def test_a_rebase_of_several_commits(merges):
    for _, base, ours, theirs in sample(merges, 4):
        head, steps = ours, commits(base, theirs)
        for before, after in zip(steps, steps[1:], strict=False):  # noqa: RUF007
            head = driver(before, head, after)
        check(head, ours, theirs)


def test_a_cherry_pick_that_depends_on_unpicked_events(merges):
    for _, base, ours, theirs in sample([merge for merge in merges if len(commits(merge[1], merge[3])) > 2], 5):
        picked = driver(commits(base, theirs)[-2], ours, theirs)
        check(picked, ours, theirs.splitlines()[-1])
        check(driver(base, picked, theirs), ours, theirs)


def test_reconcile_heals_a_union_merge(merges):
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
