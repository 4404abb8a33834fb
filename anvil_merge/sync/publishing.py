"""Writes that are published as they are made."""

from anvil_merge.results import Receipt
from anvil_merge.storage import transaction
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Author, Write
from anvil_merge.sync import auto_import, merging
from anvil_merge.sync.loop import Crowded, Sync
from anvil_merge.sync.requests import Requests


def publish(store: SharedStore, author: Author, write: Write) -> Receipt:
    """Check a write against the latest state, and publish it. If the remote is out of reach, it is written here."""
    requests, sync = Requests(store, author, write), Sync(store)
    sync.run(requests)
    if requests.refusal:
        raise requests.refusal
    if requests.is_published and requests.receipt:
        receipt = requests.receipt
    elif isinstance(sync.problem, Crowded):
        raise sync.problem
    elif requests.last_draft and requests.receipt:  # the push may have arrived, so the log gets these very events
        receipt = requests.receipt
        requests.last_draft.keep_originals(store.folder)
        merging.absorb(store, requests.last_draft.events)
    else:
        with transaction.begin(store, author) as work:
            receipt = write(work)
            work.commit()
    if "task" in receipt:
        receipt["confirmed"] = requests.is_published
    if not requests.is_published:
        auto_import.pass_on(store)
        store.reporter.say(
            "this claim is unconfirmed, and gives way if another is published first. "
            f"`anvil-merge sync TASK` will tell. It was not published because: {sync.problem}"
            if "task" in receipt
            else "this is written but not published, so another machine may take the task once the old lease ends. "
            f"Run `anvil-merge sync` before then. It failed because: {sync.problem}"
        )
    return receipt
