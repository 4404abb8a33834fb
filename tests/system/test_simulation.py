"""Clones that work at random, with skewed clocks, and merge at random."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge import independence, shared_prefix
from anvil_merge.merge.driver import merge_logs
from anvil_merge.storage import projection_blocks, projection_builder
from anvil_merge.storage.reconcile_log import settle
from anvil_merge.upkeep.compact import compact
from anvil_merge.upkeep.verify import verify

from support.events import START, ids_in, state_of
from support.rivals import done_tasks, merged, open_to_dispute
from support.sizes import seeds

LOG = "events.jsonl"


class World:
    """Commits are dictionaries of files. Bases are found and merged as git's recursive strategy does."""

    def __init__(self, folder, seed):
        self.rng, self.minutes = random.Random(seed), 0
        self.commits, self.ancestry, self.written = [], [], {}
        self.clones = []
        for number in range(self.rng.randint(3, 5)):
            (folder / f"{number}/.anvil").mkdir(parents=True)
            (folder / f"{number}/.anvil/events.jsonl").touch()
            clock = partial(self.time, self.rng.choice([0, 0, -90, 45]))
            self.clones.append(Project(folder / str(number), f"actor{number}", clock))
        self.heads = dict.fromkeys(self.clones, self.commit({LOG: b""}))
        for title in "abcd":
            self.clones[0].add_task(title, files=[self.rng.choice("xyz")])
        self.save(self.clones[0])
        for clone in self.clones[1:]:
            self.pull(clone, self.clones[0])

    def time(self, skew):
        return START + timedelta(minutes=self.minutes + skew)

    def commit(self, files, *parents):
        self.commits.append(files)
        self.ancestry.append({len(self.ancestry)}.union(*(self.ancestry[parent] for parent in parents)))
        return len(self.commits) - 1

    def files(self, clone):
        return {path.name: path.read_bytes() for path in Path(clone.folder.path).glob("events*.jsonl")}

    def save(self, clone, *merged_in):
        files = self.files(clone)
        self.written |= {line.id: line for data in files.values() for line in Log.load(data, "log").lines}
        self.heads[clone] = self.commit(files, self.heads[clone], *merged_in)

    def merge(self, one, other):
        common = self.ancestry[one] & self.ancestry[other]
        base, *more = [c for c in common if not any(c != d and c in self.ancestry[d] for d in common)]
        for another in more:
            base = self.commit(self.merge(base, another), base, another)
        sides = [self.commits[commit] for commit in (base, one, other)]
        names = sides[1].keys() | sides[2].keys()
        stored = b"".join(data for side in sides for name, data in side.items() if name != LOG)

        def archives(wanted):
            return [line for line in Log.load(stored, "archives").lines if line.id in wanted]

        return {
            name: merged(*(side.get(name, b"") for side in sides), archive=name != LOG, archives=archives)
            for name in names
        }

    def pull(self, clone, other, head=None):
        head = self.heads[other] if head is None else head
        before = [b"".join(self.commits[commit].values()) for commit in (self.heads[clone], head)]
        for name, data in self.merge(self.heads[clone], head).items():
            with open(clone.folder.file(name), "wb") as file:
                file.write(data)
        assert not settle(clone.store).changed, "the driver left work for the hook"
        after = b"".join(self.files(clone).values())
        assert set().union(*map(done_tasks, before)) - open_to_dispute(after) <= done_tasks(after)
        self.save(clone, head)

    def work(self, clone):
        rng, status = self.rng, clone.status()
        self.minutes += rng.choice([0, 1, 1, 5, 40])
        task = rng.choice(status["tasks"])
        next_steps = {
            "claimed": [clone.submit, clone.submit, partial(clone.release, force=True), clone.renew, clone.claim],
            "needs_review": [partial(clone.review, approve=rng.random() < 0.4)],
        }.get(task["status"], [partial(clone.claim, lease_minutes=rng.choice([2, 30, 600]))])
        source = f"# Title {rng.randint(0, 2)}\n\nText {rng.randint(0, 2)}\n"
        others = [
            lambda: clone.add_task("more", dependencies=[task["id"]], files=[rng.choice("xyzw")]),
            lambda: clone.append("progress.noted", task["id"], {"notes": "n"}),
            rng.choice(
                [
                    partial(clone.close_task, task["id"], "no need"),
                    partial(clone.reopen_task, task["id"]),
                    partial(clone.edit_task, task["id"], labels=[rng.choice("ab")]),
                    partial(clone.import_tasks, f"# Imported\n- [ ] {rng.choice('ab')}\n  - [ ] c\n"),
                    lambda: len(status["tasks"]) > 4 and clone.delete_task(task["id"]),
                ]
            ),
            rng.choice(
                [
                    partial(clone.parse_prd, source),
                    partial(clone.revise_prd, source),
                    clone.review_prd,
                    clone.approve_prd,
                ]
            ),
        ]
        with suppress(Refusal):
            rng.choice(next_steps)(task["id"]) if rng.random() < 0.7 else rng.choice(others)()
        self.save(clone)

    def check(self, clone):
        everything = b"".join(self.files(clone).values())
        state = clone.store.query(lambda view: view.state.contents())
        assert state == state_of(everything).contents()
        assert set(Counter(claim.task_id for claim in state["claims"] if claim.status == "active").values()) <= {1}
        return state


def dump(clone):
    with closing(sqlite3.connect(clone.folder.file("state.db"))) as db:
        bookkeeping = ('INSERT INTO "blocks"', 'INSERT INTO "undo"')
        return [line for line in db.iterdump() if not line.startswith(bookkeeping) and "stamp'," not in line]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Logs of a hundred events then take the paths that large ones do."""
    monkeypatch.setattr(projection_blocks, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(shared_prefix, "CHUNK", 2000)
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
    monkeypatch.setattr(projection_builder, "UNDO_DEPTH", 25)


@pytest.mark.parametrize("compacting", [False, True])
@pytest.mark.parametrize("seed", seeds(8, by_default=3))
def test_clones_converge(tmp_path, seed, compacting, monkeypatch):
    world, caught_up, catch_up = World(tmp_path, seed), Counter(), projection_builder._replace_tail
    monkeypatch.setattr(
        projection_builder, "_replace_tail", lambda *args: (catch_up(*args), caught_up.update(["tail"]))
    )
    for _ in range(130):
        clone, other = world.rng.sample(world.clones, 2)
        roll = world.rng.random()
        if roll < 0.75:
            world.work(clone)
        elif roll < 0.8 and compacting:
            compact(clone.store)
            world.save(clone)
        else:
            head = world.heads[clone]
            world.pull(clone, other)
            if roll > 0.93:
                world.pull(other, clone, head)  # criss-cross
        world.check(clone)
        if roll > 0.9 and not compacting:
            incremental = dump(clone)
            clone.rebuild()
            assert dump(clone) == incremental
    first, *rest = world.clones
    for clone, other in [*((first, other) for other in rest), *((other, first) for other in rest)]:
        world.pull(clone, other)
    final = world.files(first)
    assert all(world.files(clone) == final and world.check(clone) == world.check(first) for clone in rest)
    assert ids_in(b"".join(final.values())) == world.written.keys()
    lines = 2 * list(world.written.values())
    world.rng.shuffle(lines)
    assert state_of(join(lines)).contents() == world.check(first)
    assert verify(first.store) == []
    assert caught_up["tail"] > 20


@pytest.mark.parametrize("seed", seeds(3, by_default=1))
def test_no_shortcut_of_the_driver_changes_the_merge(tmp_path, seed, monkeypatch):
    world, independent, skipped = World(tmp_path, seed), independence.independent, 0
    one, other = world.clones[:2]
    for title in "efghijkl":
        one.add_task(title)
    world.save(one)
    for _ in range(50):
        world.pull(other, one), world.pull(one, other)
        base = world.files(one)[LOG]
        for clone in world.rng.choices([one, other], k=4):
            world.work(clone)
        logs = base, world.files(one)[LOG], world.files(other)[LOG]
        answers = []
        monkeypatch.setattr(
            independence, "independent", lambda *a, seen=answers: seen.append(independent(*a)) or seen[0]
        )
        quick = merge_logs(*logs)
        monkeypatch.setattr(independence, "independent", lambda *_: False)
        slow = merge_logs(*logs)  # after a reopening it may rewrite more of the file, with the same bytes
        assert (logs[1][: slow.shared] + slow.rest, slow[2:]) == (logs[1][: quick.shared] + quick.rest, quick[2:])
        with monkeypatch.context() as patch:
            patch.setattr(shared_prefix, "start_checking", lambda *_: shared_prefix.Prefix)
            assert merged(*logs) == logs[1][: quick.shared] + quick.rest
        skipped += any(answers)
    assert 10 < skipped < 50
