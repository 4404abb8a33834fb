"""Merging recorded histories in pairs, and asking released anvil what it makes of each result."""

import json
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement

from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge.driver import merge_logs
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state.snapshots import no_archives

from support.anvil import anvil_state, our_state
from support.events import ids_in, state_of

SHIFTS = ((0, 0), (0, 1), (0, 50), (50, 0))  # added to each side's lamports, which are not hashed


@cache
def shifted(base, log, by):
    new = [json.loads(line) for line in log[len(base) :].splitlines()]
    moved = (line | {"lamport": line["lamport"] + by} if "lamport" in line else line for line in new)
    return base + b"".join(
        json.dumps(line, separators=(",", ":"), ensure_ascii=False).encode() + b"\n" for line in moved
    )


def pairs(families):
    """Yield a name and the base, ours and theirs of every merge."""
    for family, (base, logs) in families.items():
        for one, other in combinations_with_replacement(logs, 2):
            for a, b in SHIFTS:
                name = f"{family}: {one} +{a} | {other} +{b}"
                yield name, base, shifted(base, logs[one][0], a), shifted(base, logs[other][1], b)


def driver(base, ours, theirs):
    outcome = merge_logs(base, ours, theirs)
    assert outcome.damage is None, outcome.damage
    return ours[: outcome.shared] + outcome.rest


def union(base, ours, theirs):
    return ours + theirs[len(base) :]


def healed(data):
    log = Log.load(data, "log")
    return join(reconcile(log.lines, no_archives, sides_of_union_merges(log.written)).lines)


def reconciled_union(base, ours, theirs):
    return healed(union(base, ours, theirs))


def check(merged, *inputs):
    """Assert that anvil opens a log and agrees with us, and that it holds every event of its inputs."""
    assert anvil_state(merged) == our_state(state_of(merged))
    for data in inputs:
        assert ids_in(data) - {"E000001"} <= ids_in(merged)
    lines = Log.load(merged, "merged").lines
    assert reconcile(lines, no_archives).lines == lines


def finished(data):
    """Return the titles of the tasks that anvil itself holds to be done."""
    return {title for title, status, _ in anvil_state(data)["tasks"].values() if status == "done"}


def judge(merge, base, ours, theirs, expected):
    try:
        state = anvil_state(merged := merge(base, ours, theirs))
    except Exception:
        return "will not open"
    return "right" if state == (expected or our_state(state_of(merged))) else "another state"


@cache
def _finished(side):
    return finished(healed(side))  # anvil cannot open a log with a stray line


def tally(merge_case):
    name, *sides = merge_case
    merged = driver(*sides)
    expected = our_state(state_of(merged))
    merges = {"union": union, "driver": lambda *_: merged}
    counts = Counter({(kind, judge(merge, *sides, expected)): 1 for kind, merge in merges.items()})
    counts["union, reconcile", judge(reconciled_union, *sides, None)] = 1
    counts["driver", "lost an event"] = not (ids_in(sides[1]) | ids_in(sides[2])) - {"E000001"} <= ids_in(merged)
    finished_on_a_side = (_finished(sides[1]) | _finished(sides[2])) - _finished(sides[0])
    counts["driver", "had finished work"] = bool(finished_on_a_side)
    counts["driver", "undid finished work"] = not finished_on_a_side <= finished(merged)
    counts["driver", "needed a carrier"] = b'"set_aside"' in merged
    return name, counts
