"""Each shortcut gives what the long way gives: parse every line, and fold them all."""

import itertools
import random
from collections import Counter
from contextlib import closing

import pytest

from anvil_merge import system
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge import independence, relevant_history, shared_prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state import snapshot_replay, snapshots
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import projection_blocks, projection_builder
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import LogStore

from support.events import Branch, state_of
from support.rivals import SPELLINGS, Rivals, done_tasks, meaning, merged, open_to_dispute
from support.shortcuts import resumed_at


@pytest.fixture
def seeds(request):
    return lambda count: range(count * 10 if request.config.getoption("--full") else count)


def long_merge(*logs):
    return join(reconcile(Log.load(b"".join(logs), "log").lines, no_archives).lines)


def tangled(seed):
    """Return a history with old merges in it, which ends in one more."""
    return Rivals(seed, tasks=3).grow(4).events


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_driver_merges_and_reports_as_the_long_way_does(seeds, spelling, monkeypatch):
    monkeypatch.setattr(shared_prefix, "CHUNK", 2000)
    seen = Counter()
    for seed in seeds(60 if spelling == "tidy" else 15):
        rivals = Rivals(f"{spelling} {seed}", tasks=6)
        for _ in range(4):
            ours, theirs = (rivals.fork(actor, rivals.rng.randint(1, 5)) for actor in ("ann", "ben"))
            tidy = [branch.data for branch in (rivals.trunk, ours, theirs)]
            logs = list(map(SPELLINGS[spelling], tidy))
            quick = merge_logs(*logs)
            result = logs[1][: quick.shared] + quick.rest
            assert meaning(result) == meaning(long_merge(*tidy)), seed
            assert result == merged(logs[0], logs[2], logs[1]), seed
            with monkeypatch.context() as patch:
                patch.setattr(shared_prefix, "start_checking", lambda *_: shared_prefix.Prefix)
                patch.setattr(independence, "independent", lambda *_: False)
                assert merge_logs(*logs).conflicts == quick.conflicts, seed
            seen[bool(quick.conflicts)] += 1
            rivals.merge(ours, theirs)
    assert seen[True] > 5 and seen[False] > 5


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_clash_in_a_conflict_group_is_found_however_the_shared_history_is_saved(spelling):
    base = Branch.with_tasks("T1", "T2", conflict_groups=["db"])
    ann, ben = base.fork("ann"), base.fork("ben", lag=5)
    ann.claim("A", "T1"), ben.claim("B", "T2")
    shared = SPELLINGS[spelling](base.data)
    [conflict] = merge_logs(shared, shared + join(ann.events[-1:]), shared + join(ben.events[-1:])).conflicts
    assert (conflict["claim_id"], conflict["winner"]["claim_id"]) == ("B", "A")


def test_a_dispute_reads_only_what_it_can_reach():
    base = Branch.with_tasks("T1", "T2", "T3")
    base.claim("A", "T2", expected_files=["a.py"]), base.claim("B", "T3", expected_files=["b.py"])
    disputed = [base.fork("ann").claim("C", "T1", expected_files=["a.py"])]
    reached = {event.target_id for event in relevant_history.events_for(base.data, len(base.data), disputed)}
    assert reached - {"p"} == {"T1", "T2", "A"}


def test_resuming_anywhere_gives_the_replay_or_asks_for_history(seeds):
    seen = Counter()
    for seed in seeds(60):
        events = tangled(seed)
        seen += resumed_at(events, range(4, len(events)), seed)
    assert seen["asked"] > 100 and seen["resumed"] > 100


def test_a_snapshot_stands_for_the_events_that_it_covers(seeds):
    seen = Counter()
    for seed in seeds(60):
        rivals = Rivals(seed, tasks=3)
        rivals.grow(2)
        ours, theirs = rivals.fork("ann", 3), rivals.fork("ben", 6)
        archived = {event.id: event for event in ours.events}
        ours.events = ours.events + snapshots.take(state_of(ours), set(archived), ours.events[-1])
        rivals.work(ours, 5)
        everything = ours.data + (theirs.data if seed % 2 else b"")
        live = [event for event in Log.load(everything, "log").lines if event.id not in archived]
        fold = snapshot_replay.evaluate(live, Dialect(), lambda ids, archived=archived: [archived[key] for key in ids])
        assert fold.state.contents() == state_of(everything).contents(), seed
        seen[fold.resumed] += 1
    assert seen[True] > 10 and seen[False] > 10


@pytest.mark.parametrize("spelling", ["tidy", "crlf", "bom", "blank lines", "escapes"])
def test_the_projection_follows_a_log_that_changes_at_its_end(seeds, spelling, tmp_path, monkeypatch):
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 700)
    updates, replace_tail = [], projection_builder._replace_tail
    monkeypatch.setattr(projection_builder, "_replace_tail", lambda *args: updates.append(replace_tail(*args)))
    for seed in seeds(3):
        (tmp_path / f"{seed}/.anvil").mkdir(parents=True)
        folder, rivals = Folder(str(tmp_path / f"{seed}/.anvil")), Rivals(f"{spelling} {seed}")
        for _ in range(4):
            ours, theirs = rivals.fork("ann", 4), rivals.fork("ben", 4)
            union = ours.data + join(theirs.events[len(rivals.trunk.events) :])
            rivals.merge(ours, theirs)
            for data in (ours.data, theirs.data, union, rivals.trunk.data):
                system.replace(folder.log, SPELLINGS[spelling](data), durable=False)
                assert LogStore(folder).query(lambda view: view.state.contents()) == state_of(data).contents(), seed
    assert len(updates) > 10


def test_the_done_tasks_do_not_depend_on_the_order_of_merges(seeds):
    finished = 0
    for seed in seeds(25):
        rivals = Rivals(seed, tasks=3)
        base = rivals.grow(1).data
        sides = [rivals.fork(actor, 7).data for actor in ("ann", "ben", "cat")]
        halfway = [b"".join(side.splitlines(keepends=True)[: base.count(b"\n") + 1]) for side in sides]
        results = []
        for one, two, three in itertools.permutations(range(3)):
            results.append(merged(base, merged(base, sides[one], sides[two]), sides[three]))
            early = merged(base, merged(base, halfway[one], halfway[two]), sides[three])
            results.append(merged(halfway[two], merged(halfway[one], early, sides[one]), sides[two]))
        done = done_tasks(results[0])
        assert all(done_tasks(result) == done for result in results), seed
        on_a_side = set().union(*map(done_tasks, sides))
        assert on_a_side - open_to_dispute(results[0]) <= done, seed
        finished += len(on_a_side)
    assert finished > 20


def test_replacing_the_end_of_a_file_is_like_writing_it_whole(tmp_path):
    rng, path = random.Random(0), tmp_path / "log"
    for _ in range(200):
        kept, old, new = (
            b"".join(b"x" * rng.randint(0, 9000) + b"\n" for _ in range(rng.randint(0, 2))) for _ in "abc"
        )
        path.write_bytes(kept + old)
        system.replace_end(str(path), len(kept), new)
        assert path.read_bytes() == kept + new


def rows_of(folder):
    """Return all that a rebuilt projection holds but its blocks, which end where its pieces do."""
    with closing(LogStore(folder).rebuild(on_disk=True)) as view:
        tables = ["events", "meta", *view.state.tables]
        return {name: sorted(view.db.execute(f"SELECT * FROM {name}")) for name in tables}


@pytest.mark.parametrize("spelling", ["tidy", "crlf", "escaped keys"])
def test_a_projection_built_in_pieces_is_the_one_built_at_once(seeds, spelling, tmp_path, monkeypatch):
    seen = Counter()
    for name in ("_fill", "refolded"):
        step = getattr(projection_builder, name)
        monkeypatch.setattr(projection_builder, name, lambda *a, n=name, step=step: (seen.update([n]), step(*a))[1])
    (tmp_path / ".anvil").mkdir()
    folder = Folder(str(tmp_path / ".anvil"))
    for seed in (runs := seeds(20)):
        rivals = Rivals(f"{spelling} {seed}")
        data, piece = rivals.grow(4).data, rivals.rng.randint(500, 4000)
        system.replace(folder.log, SPELLINGS[spelling](data), durable=False)
        at_once = rows_of(folder)
        with monkeypatch.context() as patch:
            patch.setattr(projection_builder, "PIECE_BYTES", piece)
            assert rows_of(folder) == at_once, seed
        shorter = b"".join(data.splitlines(keepends=True)[:-3])  # which uses the records for taking events back
        system.replace(folder.log, SPELLINGS[spelling](shorter), durable=False)
        assert LogStore(folder).query(lambda view: view.state.contents()) == state_of(shorter).contents(), seed
    assert seen["refolded"] > 2 and seen["_fill"] < 1.3 * len(runs)
