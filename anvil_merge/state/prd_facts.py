"""From PRD events and planning batches to the facts that the PRD policy weighs."""

from collections.abc import Callable, Container

from anvil_merge.log.event import Event, Payload
from anvil_merge.log.ids import digest, operation_id
from anvil_merge.state.context import Fold
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, loose, nested, number, objects
from anvil_merge.state.model import PrdFact
from anvil_merge.state.prd_policy import content_ancestor

KINDS = {
    "prd.parsed": "parse",
    "prd.revised": "revision",
    "prd.reviewed": "review",
    "prd.approved": "approval",
    BATCH: "plan",
}
_SUBSTANCE = (
    "target_version target_tag summary goals non_goals acceptance_criteria risks open_questions assumptions "
    "source_sha256"
)


def gather(fold: Fold, failed: Container[str]) -> dict[str, PrdFact]:
    """Return the facts that the state holds, then those of the new events, in clock order.

    An event that is carried, or is a batch that failed, is no fact and leaves a gap in the chain, as it does for anvil.
    """
    facts = {fact.id: fact for fact in sorted(fold.state.prd_facts.all(), key=lambda fact: fact.rank)}
    carriers = {event.carrier.id: event for event in fold.events if event.carrier}
    nearest: dict[str | None, str] = {None: ""} | {held.id: "" for held in carriers.values()}
    nearest |= {fact_id: fact_id for fact_id in facts}

    def above(event: Event) -> str:
        step, path = event.parent, {event.id}
        while step is not None and step not in nearest and step not in path:
            path.add(step)
            step = carriers[step].parent if step in carriers else fold.parent_of(step)
        nearest.update(dict.fromkeys(path, nearest.get(step, "")))
        return nearest[event.id]

    for event in [event for event in fold.events if event.action in KINDS and not event.carrier]:
        if event.id not in failed:
            facts[event.id] = _fact(event, above, facts, fold.state.dialect.local)
        nearest[event.id] = "" if event.id in failed else event.id
    return facts


def content_operation(batch: Payload) -> tuple[str, Payload] | None:
    """Return the id and the fields of the parse or revision that a batch stands in for."""
    found = [
        (operation_id(index, operation), operation)
        for index, operation in enumerate(objects(batch, "operations"))
        if operation.get("action") in ("prd.parsed", "prd.revised")
    ]
    return found[0] if len(found) == 1 else None


def _fact(event: Event, above: Callable[[Event], str], facts: dict[str, PrdFact], local: bool) -> PrdFact:
    kind, payload, known_as = KINDS[event.action], event.payload, [event.id]
    if kind == "plan" and (content := content_operation(payload)):
        kind, payload = KINDS[content[1]["action"]], nested(content[1], "payload_json")
        if local or "device" in event.payload:  # written in local mode, where a review may cite the operation
            known_as.append(content[0])
    current, revision = {
        "parse": (payload.get("expected_absent") is True, 1),
        "revision": (payload.get("expected_status") is not None, number(payload, "revision")),
        "plan": (not local, number(payload, "expected_prd_revision")),
    }.get(kind, (payload.get("expected_revision") is not None, number(payload, "expected_revision")))
    bound = payload.get("binding_version") == 1
    fact = PrdFact(
        id=event.id,
        rank=len(facts),
        above="" if kind == "parse" and (current or not facts) else above(event),
        prd_id=loose(payload, "prd_id") or DEFAULT_PRD,
        kind=kind,
        current=current,
        revision=revision,
        observed_status=loose(payload, "expected_status"),
        title=loose(payload, "title"),
        source_sha256=loose(payload, "expected_prd_source_sha256" if kind == "plan" else "source_sha256"),
        material_sha256=loose(payload, "material_sha256"),
        substance="",
        requirements=(),
        known_as=tuple(known_as),
        content_event_id=loose(payload, "content_event_id") if bound else "",
        review_event_id=loose(payload, "review_event_id") if bound else "",
    )
    return _with_substance(fact, payload, content_ancestor(facts, fact)) if kind in ("parse", "revision") else fact


def _with_substance(fact: PrdFact, payload: Payload, base: PrdFact | None) -> PrdFact:
    inherited = base.requirements if base and fact.kind == "revision" else ()
    requirements = {entry.rpartition(" ")[0]: entry for entry in inherited}
    for requirement in objects(payload, "requirements_superseded"):
        requirements.pop(loose(requirement, "id"), None)
    for key in ("requirements", "requirements_unchanged", "requirements_added"):
        for requirement in objects(payload, key):
            name, stated = loose(requirement, "id"), {k: v for k, v in requirement.items() if v and "revision" not in k}
            requirements[name] = f"{name} {digest('requirement', stated)[:12]}"
    entries = tuple(sorted(requirements.values()))
    substance = digest("substance", [entries, *(payload.get(key) or None for key in _SUBSTANCE.split())])
    return fact._replace(requirements=entries, substance=substance[:16])
