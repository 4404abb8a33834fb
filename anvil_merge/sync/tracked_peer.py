"""`TrackedPeer`: the logs in the clone's worktrees, which gain events when an old branch is merged."""

import hashlib
import os

from anvil_merge.errors import Refusal
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log, without
from anvil_merge.log.paths import shown
from anvil_merge.storage import scrub_originals, store_lookup
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.elsewhere import merged_view
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.sync import incoming_events, retired_log, settings_merge
from anvil_merge.sync.branch_peer import check_same_project
from anvil_merge.sync.peer import Pulled, Pushed


class TrackedPeer:
    def __init__(self, store: SharedStore) -> None:
        self.store = store

    def pull(self) -> Pulled:
        """Take in the new events of each tracked log that has changed."""
        folders = map(self.store.folder.in_worktree, self.store.worktree.all())
        imported, found = self.store.database.all(Fact.IMPORTED), Pulled()
        digests = {digest for _, digest in imported.values()}
        for tracked in (store_lookup.in_worktree(folder) for folder in folders if os.path.exists(folder.log)):
            stamp, path = tracked.stamp(), tracked.folder.log
            if path in imported and imported[path][0] == stamp:
                continue
            try:
                log = tracked.read()
                if (digest := hashlib.sha256(log.data).hexdigest()) not in digests:
                    new = self._take_from(tracked, log)
                    found = Pulled([*found.events, *new.events], [*found.conflicts, *new.conflicts])
            except Refusal as refusal:
                self.store.reporter.say(f"a tracked log was left out. {refusal}")
                continue
            digests.add(digest)
            self.store.database.set(Fact.IMPORTED, [stamp, digest], path)
        return found

    def push(self) -> Pushed:
        """Do nothing: a tracked log stays as it is, so that the tree stays clean."""
        return Pushed()

    def _take_from(self, tracked: LogStore, live: Log) -> Pulled:
        shared, name = self.store.read(), shown(tracked.folder.log)
        if not tracked.folder.archives() and shared.data.startswith(live.data) and live.data.endswith(b"\n"):
            return Pulled()
        with bulk():
            log = with_archives(tracked, live)
            if log.local:
                if not log.is_anvils:  # anvil's own, under its local layout, comes through the bridge
                    self.store.reporter.say(f"{name} is in local mode, so its events are not shared.")
                return Pulled()
            if shared.data and retired_log.is_blank(log):
                return Pulled()
            check_same_project(shared, log, name)
            lines = Log(join(log.lines)).lines_not_in(shared)
        # A tracked log keeps an event that was scrubbed from the shared one, and an old commit one that was reverted.
        scrubbed = {old_id for scrub in scrub_originals.newest_first(self.store.folder) for old_id in scrub.renames}
        if lines := without(lines, scrubbed | self.store.dropped):
            reverted = merged_view.reverted(tracked)
            lines = [line for line in lines if line.id not in reverted]
        settings_merge.apply(self.store.folder, settings_merge.of_folder(tracked.folder, seeds=()))
        return incoming_events.absorb(self.store, lines)


def with_archives(tracked: LogStore, live: Log) -> Log:
    """Parse a tracked log together with its archives. Shared state has none, as no sync costs the whole log."""
    name = shown(tracked.folder.log)
    logs = [*map(Log.load_file, tracked.folder.archives()), Log.load(live.data, name)]
    return Log.load(b"".join(join(part.lines) for part in logs), name) if len(logs) > 1 else logs[0]
