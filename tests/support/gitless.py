"""The bridge alone, for tests that cross it thousands of times."""

import contextlib
import shutil
from pathlib import Path

import pytest

from anvil_merge.storage.layout import Folder
from anvil_merge.sync.workspace import exchange

from support.anvil import _backend
from support.bridged import state_in


class Machine:
    """A workspace and a shared folder, with no git between machines."""

    def __init__(self, path):
        self.path, self.workspace = path, path / "root/.anvil"
        self.folder = Folder(str(path / "shared"), str(path), shared=True)
        self.shared_log = Path(self.folder.log)

    def clear(self):
        shutil.rmtree(self.path, ignore_errors=True)
        self.workspace.mkdir(parents=True)
        self.shared_log.parent.mkdir()
        self.shared_log.touch()
        return self

    def call(self, function):
        def absorb(events):
            with self.shared_log.open("ab") as log:
                log.writelines(event.line + b"\n" for event in events)

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANVIL_ROOT", str(self.workspace.parent))
            return function(self.folder, str(self.path), absorb)

    def write(self, log, device):
        """Let anvil have written a log, and send it."""
        (self.workspace / "events.jsonl").write_bytes(log)
        state = self.anvil_state()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANVIL_MERGE_DEVICE", device)
            self.call(exchange.send)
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
