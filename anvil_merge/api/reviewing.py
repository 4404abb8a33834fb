"""Submitting work, and judging it."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anvil_merge.api import lookup
from anvil_merge.api.results import Receipt
from anvil_merge.api.sharing import published_at_once
from anvil_merge.api.writer import Writer, again_after_rebuild
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage import evidence_buffer
from anvil_merge.storage.elsewhere import obstacles
from anvil_merge.storage.elsewhere.union import turned_off

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction


class Reviewing(Writer):
    @published_at_once
    @again_after_rebuild
    def submit(
        self, task: str, commands: Sequence[str] = (), files: Sequence[str] = (), output: str | bytes | None = None
    ) -> Receipt:
        """Submit a task that you hold for review. `output` stays out of git; the log gets its hash and path."""
        with self._writing() as work:
            claim = self._active_claim(work, task)
            self._refuse_if_overtaken(work, claim)
            payload: Payload = {
                "task_id": claim.task_id,
                "claim_id": claim.id,
                "submitted_by": self.actor,
                "evidence_id": work.new_id("V", self.actor),
                "commands_run": lookup.listed(commands, "commands"),
                "files_changed": lookup.listed(files, "files"),
            }
            body = output.encode(errors="replace") if isinstance(output, str) else output
            if body is not None:
                sha256 = hashlib.sha256(body).hexdigest()
                payload |= work.state.dialect.output_fields(sha256, evidence_buffer.output_path(sha256))
            receipt = work.add(self.actor, "evidence.submitted", "task", claim.task_id, payload)
            if body is not None:
                work.outputs.append(body)
            return receipt

    @again_after_rebuild
    def review(self, task: str, approve: bool, notes: str | None = None) -> Receipt:
        """Approve a submitted task, which makes it done, or reject it, after which it can be claimed again."""
        with self._writing() as work:
            judged = lookup.task(work, task)
            if judged.status != TaskStatus.NEEDS_REVIEW:
                raise Refusal(f"{task} is {judged.status}. {self._where_to_review(work, judged)}")
            payload = {"task_id": judged.id, "reviewer": self.actor, "notes": notes}
            payload |= work.state.dialect.review_fields(approve, judged.evidence_id)
            return work.add(self.actor, "task.applied", "task", judged.id, payload)

    def _refuse_if_overtaken(self, work: "Transaction", claim: Claim) -> None:
        """Late work is welcome, unless it would beat a claim made elsewhere once the lease had ended."""
        self._lock_clone()
        if not claim.has_expired(work.clock()):
            return
        with self._elsewhere(work.view, turned_off()) as elsewhere:
            task = lookup.task(work, claim.task_id)
            if reason := obstacles.taken(elsewhere, task, work.clock(), but_for=claim.id):
                raise Refusal(
                    f"the lease of {claim.id} has ended, and {work.view.alias(task.id)} {reason}. "
                    "To submit all the same, and let the merge decide, set ANVIL_MERGE_HERE=1."
                )

    def _where_to_review(self, work: "Transaction", task: Task) -> str:
        """A review can only be written where the submission is."""
        with self._elsewhere(work.view) as elsewhere:
            if (
                elsewhere.view
                and (merged := elsewhere.view.state.tasks[task.id])
                and merged.status == TaskStatus.NEEDS_REVIEW
            ):
                evidence = elsewhere.view.state.evidence[merged.evidence_id]
                if evidence and (place := elsewhere.place_of(evidence.event_id)):
                    return f"It was submitted in {place}. Review it there, or merge that first."
        return "Only a submitted task can be reviewed."
