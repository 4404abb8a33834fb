"""A recent dispute is folded again from a little way back, with the result that a replay of the whole log gives."""

from collections import Counter
from contextlib import closing

import pytest

from anvil_merge import system
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import CHOICE
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import replay, resume
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import projection_blocks, projection_builder, reconcile_log
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import LogStore

from support.events import Branch, merged, state_of
from support.rivals import Rivals
from support.shortcuts import resumed_at


@pytest.fixture
def seeds(request):
    return lambda count: range(count * 40 if request.config.getoption("--full") else count)


def choose(rivals, branch):
    """Add the choice of one of the last events that are set aside, and return it."""
    asides = {aside.id: aside for aside in state_of(branch).set_aside.all()}
    if lost := [asides[event.id] for event in branch.events if event.id in asides]:
        kept = rivals.rng.choice(lost[-4:])
        return branch.add(CHOICE, kept.id, event_id=kept.id, task_id=kept.task_id)


def union(rivals):
    """Return a merge that no driver saw. It has no verdicts, so its fold may take several passes."""
    sides = (rivals.fork(actor, rivals.rng.randint(2, 7)).data for actor in ("ann", "ben", "cat"))
    return Branch.after(join(Log(*sides).lines))


def test_resuming_before_a_choice_gives_the_replay_or_asks_for_history(seeds):
    seen = Counter()
    for seed in seeds(16):
        rivals = Rivals(seed, tasks=4)
        for _ in range(3):
            rivals.trunk = union(rivals) if seed % 2 else rivals.grow(1)
            if not choose(rivals, rivals.trunk):
                continue
            events = rivals.trunk.events
            seen += resumed_at(events, range(max(len(events) - 20, 1), len(events)), seed)
    assert seen["asked"] > 100 and seen["resumed"] > 20


def test_a_choice_is_first_to_rule_on_a_claim_that_accepted_work_had_overruled():
    base = Branch.with_tasks("T1", "T2")
    idle, done, late = base.fork("ann"), base.fork("ben", 5), base.fork("cat", 100)
    idle.claim("A", "T1", expected_files=["a.py"])
    done.claim("B", "T1"), done.submit("B", "T1"), done.review("B", "accepted", "T1")
    for _ in range(4):
        late.note("waiting", "T2")
    kept = late.claim("C", "T2", expected_files=["a.py"])
    choice = late.add(CHOICE, kept.id, event_id=kept.id, task_id="T2")
    *earlier, _, _ = events = Log(idle.data, done.data, late.data).lines
    assert events[-2:] == [kept, choice] and replay(events, Dialect()).state.claims["A"].superseded_by == "C"
    with pytest.raises(NeedsHistory):
        resume(replay(earlier, Dialect()).state, [kept, choice])


def test_a_store_that_rewinds_admits_settles_and_projects_as_a_replay_does(seeds, tmp_path, monkeypatch):
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 700)
    monkeypatch.setattr(projection_builder, "_REWINDS", (3, 8, 20))
    monkeypatch.setattr(projection_builder, "UNDO_DEPTH", 20)
    monkeypatch.setattr(system, "flush", lambda *_: None)
    monkeypatch.setattr(system, "_LONGEST_TICK_SECONDS", 10)  # so that the projection follows each write
    seen = Counter()
    for module, name in ((projection_builder, "refolded"), (reconcile_log, "settle")):
        step = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, n=name, step=step: (seen.update([n]), step(*a))[1])
    for seed in seeds(6):
        (tmp_path / f"{seed}/.anvil").mkdir(parents=True)
        store, rivals = LogStore(Folder(str(tmp_path / f"{seed}/.anvil"))), Rivals(seed, tasks=6)
        for _ in range(4):
            ours, theirs = rivals.fork("ann", 4), rivals.fork("ben", 4)
            rivals.merge(ours, theirs)
            for data in (ours.data, union(rivals).data, theirs.data, rivals.trunk.data):
                system.replace(store.folder.log, data, durable=False)
                assert store.query(lambda view: view.state.contents()) == state_of(data).contents(), seed
            if not (choice := choose(rivals, rivals.trunk)):
                continue
            seen["choices"] += 1
            with store.locked(), closing(store.view()) as view:
                replays = seen["refolded"]
                assert projection_builder.state_with(view, [choice]).contents() == state_of(rivals.trunk).contents()
                seen["admitted"] += seen["refolded"] == replays
                view.close()
                store.append([choice], view.log_stamp)
            reconcile_log.settle_after_write(store)
            settled = reconcile(rivals.trunk.events, no_archives)
            assert system.contents(store.folder.log) == join(settled.lines), seed
            assert store.query(lambda view: view.state.contents()) == settled.state.contents(), seed
            rivals.trunk = Branch.after(join(settled.lines))
    assert 3 < seen["admitted"] < seen["choices"] and 0 < seen["settle"] < seen["choices"] - 3


@pytest.fixture
def disputed(tmp_path, monkeypatch):
    """Return a store, and a settled log that ends with a dispute, some notes and the choice of the loser."""
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(projection_builder, "_REWINDS", (2, 9))
    base = Branch.with_tasks("T1", "T2", "T3")
    ann, ben = base.fork("ann"), base.fork("ben", 5)
    ann.claim("A", "T1")
    loser = ben.claim("B", "T1")
    branch = Branch.after(merged(base, ann, ben))
    for _ in range(4):
        branch.note("later", "T2")
    branch.add(CHOICE, loser.id, event_id=loser.id, task_id="T1")
    return LogStore(Folder(system.make_folder(str(tmp_path / ".anvil")))), branch


def test_a_choice_that_leaves_the_log_stops_counting(disputed):
    store, branch = disputed
    for events, status in ((branch.events, "active"), (branch.events[:-1], "superseded")):
        system.replace(store.folder.log, join(events), durable=False)
        assert store.query(lambda view: view.state.claims["B"].status) == status


def test_settling_after_a_write_tidies_the_start_of_the_log_too(disputed):
    store, branch = disputed
    system.replace(store.folder.log, join(branch.events[:-1]).replace(b"\n", b"\r\n", 1), durable=False)
    with store.locked():
        store.append(branch.events[-1:], store.query(lambda view: view.log_stamp))
    reconcile_log.settle_after_write(store)
    assert system.contents(store.folder.log) == join(reconcile(branch.events, no_archives).lines)
