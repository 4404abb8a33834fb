"""One version of a project's log, from a commit or from this worktree, read whole and in memory."""

import os
from functools import cached_property

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event, bulk
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, LOG, is_archive
from anvil_merge.state import conflicts, history, snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.model import State
from anvil_merge.storage import archives, logfile
from anvil_merge.storage.layout import Folder


class LogVersion:
    def __init__(self, folder: Folder, name: str, live: bytes, archived: list[bytes]) -> None:
        self.folder, self.name, self.live, self.archived = folder, name, live, archived

    @classmethod
    def working(cls, folder: Folder) -> "LogVersion":
        name = "this clone" if folder.shared else "this worktree"
        return cls(folder, name, logfile.contents(folder), list(map(system.contents, folder.archives())))

    @classmethod
    def committed(cls, folder: Folder, repo: Repo, commit: str, name: str) -> "LogVersion":
        """A commit from before the project holds an empty log, and so does no commit at all."""
        path = os.path.join(folder.prefix, FOLDER)
        entries = repo.names("ls-tree", "-z", commit, "--", f":(top,literal){path}/") if commit else []
        blobs = {os.path.basename(entry.partition("\t")[2]): entry.split()[2] for entry in entries}
        live = repo.fetched_blob(blobs[LOG]) if LOG in blobs else b""
        return cls(folder, name, live, [repo.fetched_blob(blob) for file, blob in blobs.items() if is_archive(file)])

    @cached_property
    def _log(self) -> Log:
        return self._load(self.live)

    @cached_property
    def state(self) -> State:
        with bulk():
            return history.evaluate(self._log.events, dialect_for(self._log), self.from_archives).state

    @cached_property
    def event_ids(self) -> set[str]:
        """Every event that was written, so that compaction neither adds nor removes any."""
        found = snapshots.find(self._log.events)
        parts = {part.id for snapshot in found for part in snapshot.parts}
        return ({event.id for event in self._log.events} | snapshots.covered(found)) - parts

    @cached_property
    def _by_id(self) -> dict[str, Event]:
        return {event.id: event for event in self._log.events}

    def conflicts(self) -> list[Conflict]:
        return conflicts.explain(self.state, self.state.set_aside.all(), self._by_id.get)

    def from_archives(self, wanted: set[str]) -> list[Event]:
        held = {event.id: event for text in self.archived for event in self._load(text).lines}
        return archives.pick(self.folder, held, wanted)

    def _load(self, text: bytes) -> Log:
        log = Log(text)
        for damage in log.damage:
            raise Refusal(
                f"line {damage.number} of the log in {self.name} {damage.reason}. Run `anvil-merge repair` there."
            )
        return log
