"""`Requests`: the writes that a sync drafts against the latest state, and that reach the log once published."""

from anvil_merge.errors import Refusal
from anvil_merge.results import Receipt
from anvil_merge.storage import transaction
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Author, Draft, Write


class Requests:
    def __init__(self, store: SharedStore, author: Author, write: Write) -> None:
        self._store, self._author, self._write = store, author, write
        self.last_draft: Draft | None = None
        self.receipt: Receipt | None = None
        self.refusal: Refusal | None = None
        self.is_published = False

    def draft(self) -> Draft:
        """Check the write against the log as it is now."""
        self.last_draft = None
        with transaction.begin(self._store, self._author) as work:
            try:
                self.receipt = self._write(work)
            except Refusal as refusal:
                self.refusal = refusal
                raise
            self.last_draft = work.draft()
        return self.last_draft

    def confirm(self) -> None:
        """Record that the last draft is published."""
        assert self.last_draft
        self.is_published = True
        with self._store.reporter.reporting_errors():
            self.last_draft.keep_originals(self._store.folder)
