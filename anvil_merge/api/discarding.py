"""Dropping writes that no commit holds yet."""

from typing import TypedDict

from anvil_merge.api.writer import Writer
from anvil_merge.errors import Refusal


class DiscardedEvent(TypedDict):
    id: str
    timestamp: str
    actor: str
    action: str
    target_id: str


class Discarded(TypedDict):
    discarded: list[DiscardedEvent]
    backup: str  # the file that keeps them; empty if nothing was dropped


class Discarding(Writer):
    def discard(self, first: str | None = None, dry_run: bool = False) -> Discarded:
        """Drop this worktree's uncommitted writes into a backup, whoever made them.

        `first` is the id of an event: only it and the later ones go. `dry_run` lists them, and drops none.
        """
        from anvil_merge.upkeep.discard import discard

        if self._transaction:
            raise Refusal("events cannot be discarded inside a batch. Raise an error there, and none is written.")
        events, backup = discard(self.folder, first, dry_run)
        rows = [
            DiscardedEvent(id=e.id, timestamp=e.timestamp, actor=e.actor, action=e.action, target_id=e.target_id)
            for e in events
        ]
        return Discarded(discarded=rows, backup=backup)
