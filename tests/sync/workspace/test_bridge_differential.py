"""Every recorded pair of histories, through the bridge from both sides, against released anvil in local mode.

The ordinary run records a few histories and takes a seeded sample. `--all-merges` takes every pair of them all.
"""

import random
from collections import Counter
from itertools import combinations_with_replacement

import pytest

from anvil_merge.anvil import schemas
from anvil_merge.log.lines import read

from support import histories
from support.anvil import our_state
from support.differential import SHIFTS, driver, shifted
from support.events import state_of

FEW = {
    "ready": (
        *("claim", "claim, proof, approve", "claim, submit, reject", "T005 needs T001", "revise, replan", "retitle"),
        *("revise by planning", "add T003, finish it", "bundle, complete", "edit hook"),
    ),
    "done": ("void, claim", "score"),
}


@pytest.fixture(scope="module")
def families(tmp_path_factory, request):
    chosen = histories.FAMILIES
    if not request.config.getoption("--all-merges"):
        chosen = {
            family: (chosen[family][0], {name: chosen[family][1][name] for name in FEW[family]}) for family in FEW
        }
    return histories.record(tmp_path_factory.mktemp("histories"), migrate=False, families=chosen)


def sides_of(machine, family, base, logs):
    """Send each history as each of two devices. Return the shared base, and each side's files and shared log."""
    machine.clear().write(base, "first")
    machine.receive()
    shared_base, start, sides = machine.shared_log.read_bytes(), machine.save(family), {}
    for name, recorded in logs.items():
        for side, log in enumerate(recorded):
            machine.restore(start)
            assert not any(map(schemas.faults, read(log).events)), f"{family}: {name} does not fit our schemas"
            state = machine.write(log, f"device {side}")
            shared = machine.shared_log.read_bytes()
            assert our_state(state_of(shared)) == state, f"{family}: {name} changed on its way out"
            sides[name, side] = machine.save(f"{family}-{name}-{side}"), shared
            assert machine.receive()[:3] == (0, 0, False), f"{family}: {name}"
            assert (machine.workspace / "events.jsonl").read_bytes() == log
    return shared_base, sides


def test_anvil_has_our_state_on_both_sides_of_every_merge(families, machine, request):
    counts, wrong = Counter(), []
    for family, (base, logs) in families.items():
        shared_base, sides = sides_of(machine, family, base, logs)
        cases = [(*pair, shift) for pair in combinations_with_replacement(logs, 2) for shift in SHIFTS]
        if not request.config.getoption("--all-merges"):
            cases = random.Random(0).sample(cases, min(len(cases), 20))
        for one, other, shift in cases:
            both = sides[one, 0], sides[other, 1]
            merged = driver(
                shared_base, *(shifted(shared_base, log, by) for (_, log), by in zip(both, shift, strict=True))
            )
            expected = our_state(state_of(merged))
            counts["merges"] += 1
            for side, (saved, _) in enumerate(both):
                machine.restore(saved)
                machine.shared_log.write_bytes(merged)
                counts["rewritten" if machine.receive().rewritten else "appended"] += 1
                try:
                    assert machine.anvil_state() == expected
                    assert machine.receive()[:3] == (0, 0, False), "a second sync did something"
                except Exception as error:
                    wrong.append(f"{family}: {one} | {other} {shift}, side {side}: {error}"[:600])
    print(dict(counts), f"{len(wrong)} wrong", *wrong, sep="\n")
    assert not wrong
    assert counts["rewritten"] and counts["appended"]
