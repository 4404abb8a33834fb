"""Rewriting published history, and checking that two histories differ only by redaction.

An id is a hash of its event and its parent, so an old id could confirm a guess at the secret. A purge therefore gives
new ids to an event and to all that follows it, and publishes no table of them. A clone finds each event's new form by
its clock, and proves it by making the same change to its own copy and arriving at the same id.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from anvil_merge.anvil import digest_rebinding, uncheckable_proofs
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.errors import Code, Refusal
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, Payload, exact
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.secrets import scanner
from anvil_merge.secrets.encodings import from_base64
from anvil_merge.secrets.known_secrets import Occurrences
from anvil_merge.secrets.payload import redact
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.spans import MARKER_START, TeamRule
from anvil_merge.state import id_collisions
from anvil_merge.state.fields import nested, objects
from anvil_merge.state.model import State, key_of
from anvil_merge.state.snapshot_replay import evaluate
from anvil_merge.state.snapshots import no_archives

KIND = "purged"
SHORTEST = 6  # a shorter text would match ordinary words and numbers

Edit = Callable[[Event], Payload]  # gives an event's fields as they should be

_MARKER = re.compile(r"\[REDACTED:[\w.-]{1,40}\]")


class Rewrite(Rewriter):
    """Gives the events of one log their new forms. Parents must come before their children."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._lines = log.lines
        self._collisions = _state_of(log.lines).id_collisions.all()
        self._new: dict[str, Event] = {}  # by old id
        self.edited: list[Event] = []  # the old events whose text changes, and not only their ids
        self.bound: dict[str, str] = {}  # what binds the text of each event that cannot change, by its id

    @property
    def lines(self) -> list[Event]:
        """The new log, without the events that are bound."""
        kept = (line for line in self._lines if carriers.real_id(line) not in self.bound)
        return Log(join(map(self.new_form, kept))).lines

    def new_form(self, line: Event) -> Event:
        cargo = carriers.cargo(line)
        if cargo is None or cargo.id not in self._new:
            return self._new.get(line.id, line)
        task_id = str(line.payload.get("task_id", ""))
        return carriers.carry(self._new[cargo.id], self.renames.get(task_id, task_id))

    def apply(self, edit: Edit, lines: list[Event] | None = None) -> "Rewrite":
        for line in self._lines if lines is None else lines:
            event = carriers.unwrapped(line)
            try:
                fields = edit(event)
                self.enter(line, self.reissued(event, fields), fields)
            except digest_rebinding.Bound as cause:
                self.bound[event.id] = str(cause)
        return self

    def reissued(self, event: Event, edited: Payload) -> Event:
        """Return an event with some edited fields, and with the ids and digests that follow from them."""
        old, edited = exact(event.line), deepcopy(edited)
        if edited != old:
            _rebind(old, edited, self.renames)
        fields = self.fields(event, edited)
        return event if fields == old else self.issue(event, fields, fields.get("parent_event_id"), event.lamport)

    def enter(self, line: Event, new: Event, edited: Payload) -> None:
        """Take an event for a line's new form. A task that shared its id has one that derives from its event's."""
        event = carriers.unwrapped(line)
        if new.id == event.id:
            return
        self._new[event.id] = new
        self.renames[line.id] = self.new_form(line).id
        if edited.keys() != (old := exact(event.line)).keys() or any(
            edited[key] != old[key] for key in old if key != "parent_event_id"
        ):
            self.edited.append(event)
        for collision in self._collisions:
            if collision.event_id == event.id:
                moved = collision._replace(id=key_of(new.id, collision.task_id))
                self.renames[id_collisions.derived_id(collision)] = id_collisions.derived_id(moved)

    def changed_outcome(self, lines: list[Event] | None = None) -> str:
        """Name a task, claim, review or PRD that stands differently once some lines are rewritten, if there is one."""
        lines = self._lines if lines is None else lines
        before = _outcomes(_state_of(lines), self.renames)
        after = _outcomes(_state_of(Log(join(map(self.new_form, lines))).lines), {})
        return min((name for name in before.keys() | after.keys() if before.get(name) != after.get(name)), default="")


def redacting(secrets: Collection[str], policy: Policy, only_these: bool = False) -> Edit:
    """Return the edit that takes out some texts wherever they stand, and unless told otherwise what the rules find."""
    policy = with_texts(policy, secrets)

    def edit(event: Event) -> Payload:
        fields: Payload = exact(event.line)
        real, allowed = scanner.judge(event.line, policy)
        given = [one for one in real + allowed if any(secret in one.secret for secret in secrets)]
        found = {one.secret: one.kind for one in (given if only_these else given + real)}
        return redact(fields, found, policy.rules) if found else fields

    return edit


def with_texts(policy: Policy, secrets: Collection[str]) -> Policy:
    """Add a rule that finds some texts."""
    rule = TeamRule(KIND, Occurrences(dict.fromkeys(secrets, KIND)).find)
    return policy._replace(rules=(*policy.rules, rule)) if secrets else policy


class Comparison(NamedTuple):
    rewrite: Rewrite  # of our log, into the other's terms
    secrets: set[str]  # the texts that the other history has lost
    matched: list[Event]  # our lines that it has, in either form
    unmatched: list[Event]  # these are rewritten too, so that they follow it and repeat no secret

    def rewritten(self) -> Log:
        """Return our log in the other's terms, or refuse."""
        if bound := ", ".join(self.rewrite.bound):
            raise Refusal(f"{bound} holds a purged secret, and a digest binds it there.", Code.SECRET)
        return Log(join(self.rewrite.lines))


def compare(
    ours: Log, theirs: Log, policy: Policy, may_restore: bool = True, known: Collection[str] = ()
) -> Comparison:
    """Find our events in a history that may have been rewritten. With `may_restore` it may also have text back.

    `known` are secrets that it need not show to be such.
    """
    candidates: dict[object, list[Event]] = {}
    for event in theirs.events:
        if event.id not in ours.by_id:
            candidates.setdefault(_clock(event), []).append(event)
    plain_ids = {event.id for event in ours.events}
    result = Comparison(Rewrite(ours), set(), [], [])
    for line in ours.lines:
        event = carriers.unwrapped(line)
        is_matched = event.id in theirs.by_id
        for twin in () if is_matched else candidates.get(_clock(event), ()):
            overlay = Overlay(may_restore)
            edited = overlay.of(exact(event.line), exact(twin.line))
            if event.parent not in plain_ids and "parent_event_id" in edited:  # a carrier, which may have gone since
                edited["parent_event_id"] = twin.parent
            try:
                is_matched = result.rewrite.reissued(event, edited).id == twin.id
            except digest_rebinding.Bound:
                continue
            if is_matched:
                result.rewrite.enter(line, twin._replace(carrier=None), edited)
                result.secrets.update(text for text in overlay.removed if len(text) >= SHORTEST)
                break
            result.rewrite.renames.pop(event.id, None)
        (result.matched if is_matched else result.unmatched).append(line)
    # A text that was left standing in other places is no secret that we could search for.
    kept = join(map(result.rewrite.new_form, result.matched))
    result.secrets.difference_update([text for text in result.secrets if stands_in(text, kept)])
    result.secrets.update(known)
    result.rewrite.apply(redacting(result.secrets, policy, only_these=True), result.unmatched)
    return result


def in_present_form(old: Log, present: Log, policy: Policy) -> Log:
    """Return a log from elsewhere, such as an old branch, as it would be had it followed every purge."""
    clocks = set(map(_clock, present.events))
    if not any(event.id not in present.by_id and _clock(event) in clocks for event in old.events):
        return old
    return compare(old, present, policy).rewritten()


def _clock(event: Event) -> object:
    """Return what a rewrite leaves of an event's identity."""
    return event.lamport, event.instant, event.action


def stands_in(text: str, log: bytes) -> bool:
    """Tell whether a text is in a log, as more than a chance part of an id, a digest or a time."""
    return not re.fullmatch("[0-9a-f]+", text) and text.encode(errors="replace") in log


class Overlay:
    """Takes over from one JSON value each text that is a redaction of the other's, and nothing else."""

    def __init__(self, may_restore: bool, may_remove: bool = True) -> None:
        self._may_restore, self._may_remove = may_restore, may_remove
        self.removed: set[str] = set()

    def of(self, old: Any, new: Any, key: str = "") -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            renamed = dict(
                zip((name for name in old if name not in new), (name for name in new if name not in old), strict=False)
            )
            others = ((name, renamed.get(name, name)) for name in old)
            return {self.of(name, other): self.of(old[name], new.get(other), name) for name, other in others}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return [self.of(one, other, key) for one, other in zip(old, new, strict=True)]
        if isinstance(old, str) and isinstance(new, str) and old != new:
            decoded = (from_base64(old) or "", from_base64(new) or "") if key.endswith("_base64") else ("", "")
            return new if self._differ_by_markers(old, new) or self._differ_by_markers(*decoded) else old
        return old

    def _differ_by_markers(self, old: str, new: str) -> bool:
        if self._may_remove and (removed := _replaced_texts(old, new)) is not None:
            self.removed.update(text for text in removed if MARKER_START not in text)
            return True
        if not self._may_restore:
            return False
        if _replaced_texts(new, old) is not None:
            return True
        olds, news = old.split("\n"), new.split("\n")  # one text may have lost a secret and got a false alarm back
        pairs = zip(olds, news, strict=False)
        return 1 < len(olds) == len(news) and all(
            one == other or self._differ_by_markers(one, other) for one, other in pairs
        )


def _replaced_texts(whole: str, redacted: str) -> list[str] | None:
    """Return what each marker stands for, or None unless one text is the other with markers put in."""
    first, *pieces = _MARKER.split(redacted)
    if not pieces or not whole.startswith(first) or not whole.endswith(pieces[-1]):
        return None
    texts, start, stop = [], len(first), len(whole) - len(pieces[-1])
    for piece in pieces[:-1]:
        if (end := whole.find(piece, start + 1, stop)) < 0:
            return None
        texts.append(whole[start:end])
        start = end + len(piece)
    return [*texts, whole[start:stop]] if start < stop else None


def _rebind(old: Payload, edited: Payload, renames: dict[str, str]) -> None:
    """Mend the digests of an edited event. A proof whose text changes loses its signature, which no longer fits."""
    unsigned = deepcopy(old)
    old_proofs, new_proofs = (objects(nested(fields, "payload_json"), "proofs") for fields in (unsigned, edited))
    for before, after in zip(old_proofs, new_proofs, strict=False):
        if before != after:
            uncheckable_proofs.without_untrusted_signatures({"proofs": [before, after]}, set())
    digest_rebinding.rebind(unsigned, edited, renames)
    if unsigned != old:
        renames[digest_rebinding.evidence_digest(old)] = digest_rebinding.evidence_digest(edited)


def _state_of(lines: list[Event]) -> State:
    return evaluate(carriers.unwrap(lines), dialect_of(lines), no_archives).state


def _outcomes(state: State, renames: Mapping[str, str]) -> dict[str, list[object]]:
    def rows() -> Iterator[tuple[object, ...]]:
        for task in state.tasks.all():
            yield task.id, task.status, task.priority, task.claim_id, task.evidence_id, *task.dependencies
        for claim in state.claims.all():
            holder = (claim.claimed_by, claim.device) if claim.status == "active" else ()
            yield claim.id, claim.task_id, claim.status, claim.lease_expires_at, *holder
        yield from ((evidence.id, evidence.decision) for evidence in state.evidence.all())
        yield from ((prd.id, prd.status, prd.revision) for prd in state.prds.all())
        yield from ((aside.id, aside.kind) for aside in state.set_aside.all())

    renamed = ([renames.get(cell, cell) if isinstance(cell, str) else cell for cell in row] for row in rows())
    return {str(row[0]): row for row in renamed}
