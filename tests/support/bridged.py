"""Machines on which released anvil runs as installed, with its workspace under HOME, and shares through a hub."""

import contextlib
import functools
import json
import re
import shutil
from pathlib import Path

import pytest

from anvil_merge.anvil import workspace
from anvil_merge.api import Project

from support.anvil import PRD, Anvil, _backend, our_state
from support.events import state_of
from support.hub import Hub, Machine
from support.shell import copy_tree, run

CLAIMS = ("claim.created", "bundle.claimed")


def expect_no_waiting_anvil(patch):
    """Skip the pause in which a rewrite of anvil's log lets commands that wait for its lock go first."""
    patch.setattr("anvil_merge.sync.workspace.workspace_lock.LONGEST_RETRY_SECONDS", 0)


class Laptop(Anvil, Machine):
    """A clone in a home folder of its own, which gives it a device, a workspace and a place for worktrees."""

    runs_anvil_meanwhile = False  # in other processes, during a sync

    def __init__(self, path):
        super().__init__(path)
        self.home = self.path.parent
        with self.at_home():
            self.workspace = Path(workspace.find(str(self.path)).path)
        self.log, self.prd = self.workspace / "events.jsonl", self.workspace / "prd.md"

    @classmethod
    def found(cls, hub, name="ann", prd=PRD):
        """Plan a project with anvil alone, and push its code."""
        laptop = cls.cloned(hub, name)
        laptop("git commit -qm start --allow-empty && git push -qu origin HEAD")
        laptop.anvil("init")
        laptop.prd.write_text(prd)
        laptop.replan()
        return laptop

    @classmethod
    def cloned(cls, hub, name):
        hub.clone(f"{name}-home/{name}")
        return cls(hub.path.parent / f"{name}-home/{name}")

    @contextlib.contextmanager
    def at_home(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(self.home))
            if not self.runs_anvil_meanwhile:
                expect_no_waiting_anvil(patch)
            yield

    @property
    def environment(self):
        return {}

    def __call__(self, *command, **options):
        with self.at_home():
            return run(command[0], self.root, *command[1:], **options)

    def anvil(self, command, code=0, **env):
        with self.at_home():
            return super().anvil(command, code, **env)

    def share(self):
        with self.at_home():
            return Project(self.root).share()

    def sync(self, *task):
        with self.at_home():
            return super().sync(*task)

    @contextlib.contextmanager
    def project(self):
        with self.at_home():
            yield Project(self.root)

    @contextlib.contextmanager
    def backend(self):
        with self.at_home(), contextlib.closing(_backend(self.workspace, "local")) as backend:
            backend.initialize()
            yield backend

    def edit_prd(self, old, new):
        text = re.sub(old, new, self.prd.read_text(), count=1, flags=re.S)
        assert text != self.prd.read_text()
        self.prd.write_text(text)

    def claim(self, task="T001", options="--shared-tree", actor=None):
        self.anvil(f"claim {task} --actor {actor or self.name} {options}")
        self("b=$(git branch --show-current) && git checkout -q main && git branch -qD $b")
        return [event["target_id"] for event in self.events if event["action"].endswith(CLAIMS)][-1]

    def edit(self, path="x.py"):
        self.anvil(f"hook record-file-change --file {path} --tool Edit --actor {self.name}")

    @property
    def state(self):
        """What anvil's next command sees."""
        with self.backend() as backend:
            return state_in(backend)

    def check(self):
        assert self.state == our_state(state_of(self.live))

    def doctor(self):
        """Among other things, anvil checks that its database is what its log replays to."""
        report = json.loads(self.anvil("doctor --json"))
        assert "error" not in re.findall(r'"severity": "(\w+)"', json.dumps(report)), report


def state_in(backend):
    return {
        "tasks": {t.id: (t.title, t.status.value, tuple(t.dependencies)) for t in backend.list_tasks()},
        "claims": {claim.id for claim in backend.list_active_claims()},
        "prds": {prd.id: (prd.revision, prd.status.value, prd.title) for prd in backend.list_prds()},
        "bundles": {bundle.id: bundle.status.value for bundle in backend.list_bundles()},
    }


def pair(hub, prd=PRD):
    """Return the machine that shared a project, and one that joined."""
    ann = Laptop.found(hub, prd=prd)
    ann.share()
    ben = Laptop.cloned(hub, "ben")
    ben.sync()
    return ann, ben


@functools.cache
def _recorded_pair(base):
    home = base / "pair"
    home.mkdir()
    hub = Hub(home / "hub.git")
    return hub, *pair(hub), copy_tree(home, base / "pair-as-new")


def fresh_pair(tmp_path):
    """Return a hub and a `pair`, restored from a copy. A workspace is named after its clone's path, so that stays."""
    hub, ann, ben, saved = _recorded_pair(tmp_path.parents[1])
    shutil.rmtree(hub.path.parent)
    copy_tree(saved, hub.path.parent)
    return hub, ann, ben


def sync_all(*laptops):
    for laptop in (*laptops, *laptops[:-1]):
        laptop.sync()
    for laptop in laptops:
        laptop.check()
