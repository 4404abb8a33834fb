"""Recording the code of submissions that anvil made, which name at most a branch and a commit."""

import json
from datetime import UTC, datetime
from functools import partial

from anvil_merge.queries import code_to_submit, submitted_code
from anvil_merge.queries.landing import Landing
from anvil_merge.queries.submitted_code import SubmittedCode
from anvil_merge.state.model import Evidence
from anvil_merge.storage import device, transaction
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.writes import reviews

_RECENT = "decision = '' OR (decision = 'accepted' AND event_id IN (SELECT value FROM json_each(?)))"


def add(store: SharedStore) -> None:
    """Note the patch ids of what was submitted on this device, while the clone still has its branch."""
    for evidence, code in store.query(partial(_unrecorded, store)):
        author = transaction.Author(
            evidence.submitted_by, device.current(store.folder.root), partial(datetime.now, UTC)
        )
        with transaction.begin(store, author) as work:
            reviews.note_code(work, evidence.task_id, evidence.id, code.fields())
            work.commit()


def _unrecorded(store: SharedStore, view: Projection) -> list[tuple[Evidence, SubmittedCode]]:
    recent = view.select(view.state.evidence, _RECENT, json.dumps([event.id for event in store.unpublished()]))
    submissions = submitted_code.of_tasks(view, [evidence.task_id for evidence in recent])
    recent = [one for one in recent if one.id in submissions and not submissions[one.id].code.change.start]
    here, landing, found = device.current_id(store.folder.root) if recent else "", Landing(store, view), []
    for evidence in recent:
        is_ours = (claim := view.state.claims[evidence.claim_id]) and claim.device == here
        if is_ours and (code := code_to_submit.completed(landing, submissions[evidence.id].code)):
            found.append((evidence, code))
    return found
