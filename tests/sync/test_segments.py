"""The branch's format."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from anvil_merge.log.event import parse
from anvil_merge.storage import branch_segments
from benchmarks.logs import Author

from support.events import Branch
from support.hub import BRANCH

GOLDEN = Path(__file__).parents[1] / "golden" / "state-branch-1"


@pytest.fixture(scope="module")
def lines():
    rng = random.Random(1)
    return [rng.randbytes(rng.choice([100, 200, 300, 900])).hex().encode() + b"\n" for _ in range(12_000)]


def test_segments_are_whole_lines_that_concatenate_to_the_log(lines):
    log = b"".join(lines)
    pieces = list(branch_segments.cut(log))
    assert b"".join(pieces) == log
    assert all(piece.endswith(b"\n") for piece in pieces)
    whole = [len(piece) >= branch_segments.WHOLE.least for piece in pieces]
    assert whole == sorted(whole, reverse=True) and len(pieces[-1]) < 64 * 1024
    assert list(branch_segments.cut(log[len(pieces[0]) :])) == pieces[1:]


def test_the_cuts_are_part_of_the_format(lines):
    sizes = [len(piece) for piece in branch_segments.cut(b"".join(lines))]
    assert sizes[:3] + sizes[-3:] == [286995, 208868, 173622, 9411, 9012, 2202]


def test_a_change_in_the_middle_leaves_the_other_segments_as_they_were(lines):
    before, rng, rewritten = set(branch_segments.cut(b"".join(lines))), random.Random(2), []
    for _ in range(30):
        at = rng.randrange(len(lines))
        changed = [*lines[:at], b"a late event, or a carrier" * 20 + b"\n", *lines[at + rng.randint(0, 1) :]]
        rewritten.append(len(set(branch_segments.cut(b"".join(changed))) - before))
    assert len(before) > 30 and max(rewritten) <= 3 and sum(rewritten) < 36


def test_a_branch_built_in_steps_has_the_blobs_of_one_written_at_once(hub):
    alice = hub.founder()
    alice.log.write_bytes(Author(anvil=False).work(1500).take())
    alice.commit()
    alice.share()
    old = hub.entries
    opening = alice.live.splitlines()[:400]
    late = Branch.after(b"\n".join(opening) + b"\n").note("late")
    with open(alice.folder.log, "ab") as log:
        log.write(late.line + b"\n")
    alice.sync()
    names = [name for name in hub.entries if name.startswith("events-")]
    assert [hub.file(name) for name in names] == list(branch_segments.cut(alice.live))
    assert len(names) > 2 and sum(hub.entries[name] != old.get(name) for name in names) == 1
    assert [parse(line).id for line in hub.log.splitlines()].index(late.id) in (400, 401)


def golden_files():
    return {path.name: path.read_bytes() for path in GOLDEN.iterdir()}


def test_the_golden_branch_opens(hub):
    hub.edit(golden_files())
    tip = hub.tip
    bob = hub.member("bob")
    assert bob.titles == ["one", "three", "two"]
    assert bob.claims == [("alice", "active"), ("bob", "superseded")]
    assert hub.tip == tip


def test_the_golden_log_is_published_as_the_golden_branch(hub):
    alice = hub.founder()
    alice.log.write_bytes(golden_files()["events-000001.jsonl"])
    alice.commit()
    alice.share()
    published, golden = {name: hub.file(name) for name in hub.entries}, golden_files()
    assert json.loads(published.pop("state.json")).items() > json.loads(golden.pop("state.json")).items()
    assert published == golden
    assert subprocess.run(["git", "merge-base", "main", BRANCH], cwd=hub.path).returncode == 1
