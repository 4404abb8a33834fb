"""The bridge alone, for tests that cross it thousands of times."""

import contextlib
import shutil
from typing import NamedTuple

import pytest

from anvil_merge.anvil.workspace import Workspace
from anvil_merge.storage import store_lookup
from anvil_merge.sync.workspace.peer import WorkspaceSync

from support.anvil import _backend
from support.bridged import state_in


class Received(NamedTuple):
    sent: bool
    received: int
    rewritten: bool
    notes: list[str]


class Machine:
    """A workspace and a shared folder, with no git between machines."""

    def __init__(self, path):
        self.path, self.workspace = path, path / "root/.anvil"
        self.shared_log = path / ".git/anvil/project/shared/events.jsonl"

    def clear(self):
        shutil.rmtree(self.path, ignore_errors=True)
        self.workspace.mkdir(parents=True)
        self.shared_log.parent.mkdir(parents=True)
        (self.path / ".git/HEAD").touch()
        self.shared_log.touch()
        return self

    def exchange(self, direction):
        """Pull from the workspace or push to it, and return what was said. The folder only looks like a repository."""
        store = store_lookup.open_store(str(self.path))
        done = direction(WorkspaceSync(store, Workspace(str(self.workspace))))
        return done, store.reporter.take()

    def receive(self):
        before = self.shared_log.read_bytes()
        pushed, notices = self.exchange(WorkspaceSync.push)
        rewritten = any("written anew" in notice for notice in notices)
        return Received(self.shared_log.read_bytes() != before, len(pushed.events), rewritten, notices)

    def write(self, log, device):
        """Let anvil have written a log, and send it."""
        (self.workspace / "events.jsonl").write_bytes(log)
        state = self.anvil_state()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANVIL_MERGE_DEVICE", device)
            self.exchange(WorkspaceSync.pull)
        return state

    def anvil_state(self):
        """Open anvil as a command does: it applies only the lines that its database lacks."""
        with contextlib.closing(_backend(self.workspace, "local")) as backend:
            backend.initialize()
            return state_in(backend)

    def save(self, name):
        return shutil.copytree(self.path, self.path.with_name(name))

    def restore(self, saved):
        shutil.rmtree(self.path)
        shutil.copytree(saved, self.path)
