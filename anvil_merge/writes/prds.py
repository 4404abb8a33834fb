"""A PRD's life: parsed, revised, reviewed and approved."""

import re

from anvil_merge.anvil import digest_rebinding
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.results import Receipt
from anvil_merge.state.model import Prd
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import lookup


def parse(work: Transaction, source: str, prd: str) -> Receipt:
    """Create a PRD from Markdown. Its first `# heading` is its title. This makes no tasks."""
    payload = _content(work, prd, source) | {"status": "draft", "expected_absent": True}
    if work.state.prds[prd]:
        raise Refusal(f"PRD {prd} already exists. Change it with `anvil-merge prd revise FILE`.")
    receipt = work.add("prd.parsed", "prd", prd, payload)
    receipt["notices"].append("this records the PRD, and makes no tasks. Add them with `anvil-merge task add`.")
    return receipt


def revise(work: Transaction, source: str, prd: str) -> Receipt:
    """Replace a PRD's Markdown. A change to anything but the title returns it to draft."""
    payload = _content(work, prd, source)
    old = _existing(work, prd)
    if old.source_sha256 == payload["source_sha256"]:
        raise Refusal(f"that text is already revision {old.revision} of PRD {prd}.")
    payload |= {"revision": old.revision + 1, "status": old.status, "expected_status": old.status}
    return work.add("prd.revised", "prd", prd, payload, parent=old.content_event_id)


def review(work: Transaction, prd: str) -> Receipt:
    """Mark the current revision of a draft PRD as reviewed."""
    judged = _awaiting(work, prd, "draft", "reviewed")
    payload = _judgement(work, judged) | {"reviewer": work.actor} | _binding(judged)
    parent = judged.review_event_id or judged.content_event_id
    return work.add("prd.reviewed", "prd", prd, payload, parent=parent)


def approve(work: Transaction, prd: str) -> Receipt:
    """Approve the current revision of a reviewed PRD."""
    judged = _awaiting(work, prd, "reviewed", "approved")
    payload = _judgement(work, judged) | {"approver": work.actor}
    # The event's parent is the review that it rests on, which is what binds it to that lineage.
    # A PRD that was retitled since has no review of this very text, so the parent is the text.
    parent = judged.content_event_id
    review = work.state.prd_facts[judged.review_event_id]
    if review and review.content_event_id == judged.content_event_id:
        parent = judged.review_event_id
        payload |= _binding(judged) | {"review_event_id": judged.review_event_id}
    return work.add("prd.approved", "prd", prd, payload, parent=parent)


def _content(work: Transaction, prd_id: str, source: str) -> Payload:
    work.state.dialect.check_writable("prd.parsed")
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
    heading = re.search(r"(?m)^ {0,3}#[ \t]+(?:Project:[ \t]*)?(\S(?:.*\S)?)", source)
    if not heading:
        raise Refusal("the PRD has no title. Give it a line such as `# Link checker`.")
    payload = {"project_id": lookup.project_id(work), "prd_id": prd_id, "title": heading[1], "source_text": source}
    return payload | digest_rebinding.prd_binding(source, heading[1], heading.start(1))


def _existing(work: Transaction, prd_id: str) -> Prd:
    if prd := work.state.prds[prd_id]:
        return prd
    raise Refusal(f"there is no PRD {prd_id}. Create it with `anvil-merge prd parse FILE`.")


def _awaiting(work: Transaction, prd_id: str, status: str, next_status: str) -> Prd:
    work.state.dialect.check_writable(f"prd.{next_status}")
    prd = _existing(work, prd_id)
    if prd.status != status:
        raise Refusal(f"PRD {prd_id} is {prd.status}. Only a {status} PRD can be {next_status}.")
    return prd


def _judgement(work: Transaction, prd: Prd) -> Payload:
    return {
        "project_id": lookup.project_id(work),
        "prd_id": prd.id,
        "expected_revision": prd.revision,
        "expected_status": prd.status,
    }


def _binding(prd: Prd) -> Payload:
    """Return the fields that tie a review or approval to the exact text."""
    return {
        "binding_version": 1,
        "content_event_id": prd.content_event_id,
        "source_sha256": prd.source_sha256,
        "material_sha256": prd.material_sha256,
    }
