"""The clone's other logs, which feed the shared one: each worktree's tracked log, and anvil's workspace."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from anvil_merge import system
from anvil_merge.anvil import workspace
from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, bulk
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import logfile
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import ledger, live, published, settings
from anvil_merge.sync.difference import Difference, without
from anvil_merge.sync.workspace import exchange


@dataclass
class Neighbours:
    """One exchange with them. It collects what the user should be told."""

    folder: Folder
    wait: float = system.LOCK_WAIT_SECONDS
    notices: list[str] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)

    def take_from_anvil(self) -> None:
        self._cross(exchange.send)

    def give_to_anvil(self) -> None:
        self._cross(exchange.receive)

    def take_from_worktrees(self) -> None:
        """Take in events that reached a tracked log, such as those of a branch that is older than the sharing."""
        seen = ledger.memo(self.folder).tracked
        digests = {entry.partition(" ")[0] for entry in seen.values()}
        now = {}
        for tracked in tracked_folders(self.folder):
            stamp = logfile.stamp(tracked)
            digest, _, old_stamp = seen.get(tracked.log, "").partition(" ")
            try:
                if stamp != old_stamp:
                    digest = hashlib.sha256(text := logfile.contents(tracked)).hexdigest()
                    if digest not in digests:
                        self._take_from(tracked, text)
                digests.add(digest)
                now[tracked.log] = f"{digest} {stamp}"
            except Refusal as refusal:
                self.notices.append(f"a tracked log was left out. {refusal}")
        if now != seen:
            ledger.remember(self.folder, tracked=now)

    def _take_from(self, tracked: Folder, text: bytes) -> None:
        from anvil_merge.storage import scrub_records

        ours = system.contents(self.folder.log)
        if not tracked.archives() and ours.startswith(text) and text.endswith(b"\n"):
            return
        with bulk():
            log = whole_log(tracked, text)
            if log.local:
                if not dialect_for(log).anvil:  # anvil's own, under its local layout, comes through the bridge
                    self.notices.append(f"{shown(tracked.log)} is in local mode, so its events are not shared.")
                return
            published.check_same_project(ours, join(log.lines[:100]), shown(tracked.log))
            lines = Difference.between(join(log.lines), ours).lines
        # The tracked log keeps an event that was scrubbed from the shared one, and must not bring it back.
        scrubbed = {old_id for scrub in scrub_records.newest_first(self.folder) for old_id in scrub.renames}
        self._absorb(without(lines, scrubbed))
        settings.pool(self.folder, system.contents(tracked.allowed))

    def _cross(self, crossing: Callable[[Folder, str, exchange.Absorb, float], exchange.Report]) -> None:
        report = crossing(self.folder, self.folder.root, self._absorb, self.wait)
        self.notices += [note for note in report.notes if note not in self.notices]

    def _absorb(self, events: list[Event]) -> None:
        if events:
            self.conflicts += live.absorb(self.folder, events, self.wait).conflicts


def tracked_folders(folder: Folder) -> list[Folder]:
    worktrees = folder.worktree.all() if folder.worktree else []
    return [tracked for tracked in map(folder.in_worktree, worktrees) if os.path.exists(tracked.log)]


def whole_log(tracked: Folder, text: bytes) -> Log:
    """Read a tracked log together with its archives. Shared state has no archives, as no sync costs the whole log."""
    log = Log.load(text, shown(tracked.log))
    archives = [Log.load_file(path) for path in tracked.archives()]
    if not archives:
        return log
    return Log.load(b"".join(join(part.lines) for part in [*archives, log]), shown(tracked.log))


def paths(folder: Folder) -> list[str]:
    """List the other logs that exist."""
    candidates = [workspace.find(folder.root).log, *(tracked.log for tracked in tracked_folders(folder))]
    return [path for path in dict.fromkeys(candidates) if os.path.exists(path)]
