"""Clones with clocks that are years apart, which work at random and trade their work by every means that git has."""

import json
import random
from contextlib import suppress
from datetime import timedelta
from functools import partial

import pytest

from anvil_merge.api import Project, Refusal
from anvil_merge.upkeep import compact
from anvil_merge.upkeep.verify import verify

from support.events import START
from support.rivals import open_to_dispute
from support.shell import Clone
from support.sizes import seeds

YEAR = timedelta(days=365)
SKEWS = {"now": 0 * YEAR, "ahead": 7 * YEAR, "behind": -9 * YEAR, "plain": 0 * YEAR}  # plain has not installed


def history_of(clone):
    return b"".join(path.read_bytes() for path in sorted(clone.log.parent.glob("events*.jsonl")))


def work_in(data):
    """Return the ids of what people wrote. Verdicts and snapshots derive from that, and may come and go."""
    lines = [json.loads(line) for line in data.splitlines() if line.strip()]
    return {line["id"] for line in lines if line["actor"] != "anvil-merge"}


class Team:
    def __init__(self, folder, seed, monkeypatch):
        self.rng, self.now, self.story = random.Random(seed), START, []
        self.reverted = set()  # event ids
        self.revertible = {}  # commits that hold a compaction or a note, each with the events that it adds
        self.commits = []  # of work, each with its clone and the events that it adds
        monkeypatch.setattr("os.urandom", random.Random(seed).randbytes)
        monkeypatch.setattr(compact, "todays_archive", self.archive_of_the_day)
        first = Clone.init(folder / "now")
        Project.init(first.root, "demo", actor="now")
        for title, file in zip("abcd", "xxyz", strict=True):
            self.api(first).add_task(title, files=[file])
        first.commit("start")
        first.install()
        self.clones = [first, *(first.clone(name, installed=name != "plain") for name in list(SKEWS)[1:])]

    def archive_of_the_day(self, folder):
        return folder.file(f"events-archive-2026-06-1{self.rng.randint(0, 1)}.jsonl")

    def api(self, clone):
        return Project(clone.root, clone.name, lambda: self.now + SKEWS[clone.name])

    def done(self, clone):
        return {task["id"] for task in self.api(clone).status()["tasks"] if task["status"] == "done"}

    def git(self, clone, command):
        """Run git. It stops where one side deleted an archive that the other added to, and then the archive is kept."""
        self.story.append(f"{clone.name}: git {command}")
        result = clone(f"git {command}", code=None)
        while result.returncode:
            unmerged = clone("git ls-files -u").stdout.splitlines()
            if not unmerged and ("nothing to commit" in result.output or "now empty" in result.output):
                clone("git cherry-pick --quit")
                return
            assert len(unmerged) > 0 and "modify/delete" in result.output, result.output
            assert all("events-archive" in line for line in unmerged), result.output
            self.story.append("    keeps the archive")
            rebasing = (clone.path / ".git/rebase-merge").exists()
            result = clone(f"git add -A && git {'rebase --continue' if rebasing else 'commit -m kept'}", code=None)

    def commit(self, clone, message):
        if not clone.is_clean:
            clone.commit(message, verify=self.rng.random() < 0.2)

    def write(self, clone):
        rng, api = self.rng, self.api(clone)
        task_id = rng.choice([task["id"] for task in api.status()["tasks"] if task["status"] != "done"] or [None])
        for _ in range(rng.choice([1, 1, 2, 3, 3])):
            self.now += timedelta(minutes=rng.choice([0, 1, 5, 40]))
            status = next((task["status"] for task in api.status()["tasks"] if task["id"] == task_id), "done")
            steps = {
                "claimed": [api.submit, api.submit, api.submit, partial(api.release, force=True), api.renew],
                "needs_review": [partial(api.review, approve=rng.random() < 0.8)],
                "done": [lambda _: api.add_task("more", files=[rng.choice("xyz")])],
            }.get(status, [partial(api.claim, lease_minutes=rng.choice([2, 600, 600]))])
            with suppress(Refusal):
                self.story.append(f"{clone.name}: {rng.choice(steps)(task_id)['action']} {task_id}")

    # Each step returns the events that it must bring, and the tasks that it must bring as done.

    def work(self, clone, _):
        before = work_in(history_of(clone))
        self.write(clone)
        if added := work_in(history_of(clone)) - before:
            self.commits.append((clone, clone.commit().head, added))
        return added, set()

    def note(self, clone, _):
        note = self.api(clone).append("progress.noted", "T001", {"notes": str(len(self.story))})["event_id"]
        self.revertible[commit := clone.commit("note").head] = {note}
        self.story.append(f"{clone.name}: note {commit}")
        return {note}, set()

    def keep(self, clone, _):
        if commands := [found["keep"] for found in self.api(clone).conflicts() if found["keep"]]:
            with suppress(Refusal):
                self.story.append(
                    f"{clone.name}: keep {self.api(clone).keep(self.rng.choice(commands).split()[-1])['id']}"
                )
            self.commit(clone, "keep")
        return set(), set()

    def compact(self, clone, _):
        if archive := compact.compact(self.api(clone).store).archive:
            self.revertible[commit := clone.commit("compact").head] = set()
            self.story.append(f"{clone.name}: compact {commit} to {archive[-16:]}")
        return set(), set()

    def revert(self, clone, _):
        if own := [commit for commit in clone("git rev-list HEAD").stdout.split() if commit in self.revertible]:
            commit = self.rng.choice(own[:3])
            self.reverted |= self.revertible.pop(commit)
            self.git(clone, f"revert --no-edit {commit}")
            if clone.name == "plain" and "no archive" in clone("anvil-merge status", code=None).stderr:
                clone("anvil-merge repair")  # a union keeps the snapshot, though git has deleted its archive
                self.commit(clone, "repair")
        return set(), set()

    def pull(self, clone, other, options="--no-rebase"):
        self.git(clone, f"pull {options} ../{other.name} main")
        if "--squash" in options:
            self.commit(clone, "squash")
        elif other.name == "plain":  # git may take a union merge whole. The hook settles it, and leaves that to commit.
            self.commit(clone, "settle")
        return work_in(history_of(other)), self.done(other)

    def rebase(self, clone, other):
        return self.pull(clone, other, "--rebase")

    def squash(self, clone, other):
        return self.pull(clone, other, "--squash")

    def cherry_pick(self, clone, other):
        held = work_in(history_of(clone))
        if picks := [(commit, added) for by, commit, added in self.commits if by is other and not added <= held]:
            commit, added = self.rng.choice(picks)
            clone(f"git fetch -q ../{other.name} {commit}")
            self.git(clone, f"cherry-pick {commit}")
            return added, set()
        return set(), set()

    def stash(self, clone, other):
        self.write(clone)
        stashed, done = work_in(history_of(clone)), self.done(clone)
        if clone.is_clean:
            return self.pull(clone, other)
        self.git(clone, "stash")
        self.git(clone, f"pull ../{other.name} main")
        self.git(clone, "stash pop")
        self.commit(clone, "stashed")
        return stashed | work_in(history_of(other)), done | self.done(other)

    def play(self, step, clone, other):
        events, done = work_in(history_of(clone)), self.done(clone)
        brought, finished = step(clone, other)
        assert clone.is_clean, clone("git diff").stdout
        history = history_of(clone)
        assert (events | brought) - self.reverted - work_in(history) == set()
        assert (done | finished) - open_to_dispute(history) - self.done(clone) == set()
        if clone.name != "plain":
            assert [problem for problem in verify(self.api(clone).store) if problem["severity"] == "error"] == []

    def play_at_random(self):
        weights = {self.work: 9, self.note: 1, self.keep: 2, self.compact: 2, self.revert: 2, self.pull: 3}
        weights |= {self.rebase: 2, self.squash: 1, self.cherry_pick: 1, self.stash: 1}
        [step] = self.rng.choices(list(weights), list(weights.values()))
        self.play(step, *self.rng.sample(self.clones, 2))


@pytest.mark.parametrize("seed", seeds(20, by_default=2))
def test_nothing_is_lost_or_undone(tmp_path, seed, monkeypatch):
    team = Team(tmp_path, seed, monkeypatch)
    first, *rest = team.clones
    try:
        for _ in range(50):
            team.play_at_random()
        for clone, other in [*((first, other) for other in rest), *((other, first) for other in rest)]:
            team.play(team.pull, clone, other)
    finally:
        print(*team.story, sep="\n")
    assert team.done(first) and all(history_of(clone) == history_of(first) for clone in rest)
