"""From PRD events and planning batches to the facts that the PRD policy weighs."""

from collections.abc import Callable

from anvil_merge.log.actors import DEVICE_KEY
from anvil_merge.log.event import Event, Payload
from anvil_merge.log.ids import digest
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, content_operation, loose, nested, number, objects
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import PrdFact
from anvil_merge.state.prd_precedence import PrdPolicy, content_ancestor
from anvil_merge.state.reasons import NeedsHistory, SetAsideKind
from anvil_merge.state.statuses import FactKind

KINDS = {
    "prd.parsed": FactKind.PARSE,
    "prd.revised": FactKind.REVISION,
    "prd.reviewed": FactKind.REVIEW,
    "prd.approved": FactKind.APPROVAL,
    BATCH: FactKind.PLAN,
}
_SUBSTANCE = (
    "target_version target_tag summary goals non_goals acceptance_criteria risks open_questions assumptions "
    "source_sha256"
)


def weigh(fold: Fold) -> None:
    """Give a pass its PRD policy.

    anvil never sees a plan that loses, and the gap that it leaves in the parent chain can make other events lose.
    """
    while True:
        policy = fold.prd_policy = PrdPolicy(_gather(fold))
        if fold.resumed:
            _check_earlier_facts(fold)
        plans = [event.id for event in fold.events if event.id in policy.losses and event.action == BATCH]
        if not (plans and fold.state.dialect.uses_carriers):
            return
        fold.excluded |= {plan: policy.losses[plan]._replace(kind=SetAsideKind.LOST) for plan in plans}


def store(fold: Fold, event_id: str) -> None:
    fold.state.prd_facts.put(fold.prd_policy.facts[event_id]._replace(loss=_loss_of(fold, event_id)))


def choose_titles(fold: Fold) -> None:
    """Give each PRD the title that wins, once a pass has applied every event."""
    state, policy = fold.state, fold.prd_policy
    for prd in state.prds.all():
        contents = (fact for fact in policy.facts.values() if fact.prd_id == prd.id and fact.substance)
        applied = [fact for fact in contents if not state.set_aside[fact.id]]
        title = policy.titles.get(prd.id, applied[-1].title if applied else prd.title)
        if title != prd.title:
            state.prds.put(prd._replace(title=title))


def _loss_of(fold: Fold, fact_id: str) -> str:
    loss = fold.prd_policy.losses.get(fact_id)
    return " ".join([loss.reason.code, *loss.details]) if loss else ""


def _check_earlier_facts(fold: Fold) -> None:
    """Raise NeedsHistory unless the policy judges the facts that the state has as it did before."""
    state = fold.state
    if any(fact.loss != _loss_of(fold, fact.id) for fact in state.prd_facts.all()):
        raise NeedsHistory
    if any(aside.action == BATCH for aside in state.set_aside.all()):
        raise NeedsHistory


def _gather(fold: Fold) -> dict[str, PrdFact]:
    """Return the facts that the state holds, then those of the new events, in clock order.

    An event that is excluded is no fact. For anvil it leaves a gap in the chain, and so it does here.
    """
    facts = {fact.id: fact for fact in sorted(fold.state.prd_facts.all(), key=lambda fact: fact.rank)}
    nearest = dict.fromkeys(fold.excluded, "") | {fact_id: fact_id for fact_id in facts}

    def above(event: Event) -> str:
        path, found = [], ""
        for step in fold.chain(event.parent):
            if step in nearest:
                found = nearest[step]
                break
            path.append(step)
        nearest.update(dict.fromkeys(path, found))
        fold.relied_on.update(path)
        return found

    for event in [event for event in fold.events if event.action in KINDS and event.id not in fold.excluded]:
        facts[event.id] = _fact(event, above, facts, fold.state.dialect.local)
        nearest[event.id] = event.id
    fold.relied_on.update(facts)
    return facts


def _fact(event: Event, above: Callable[[Event], str], facts: dict[str, PrdFact], local: bool) -> PrdFact:
    kind, payload, known_as = KINDS[event.action], event.payload, [event.id]
    if kind == FactKind.PLAN and (content := content_operation(payload)):
        kind, payload = KINDS[content[1]["action"]], nested(content[1], "payload_json")
        if local or DEVICE_KEY in event.payload:  # written in local mode, where a review may cite the operation
            known_as.append(content[0])
    current, revision = {
        FactKind.PARSE: (payload.get("expected_absent") is True, 1),
        FactKind.REVISION: (payload.get("expected_status") is not None, number(payload, "revision")),
        FactKind.PLAN: (not local, number(payload, "expected_prd_revision")),
    }.get(kind, (payload.get("expected_revision") is not None, number(payload, "expected_revision")))
    bound = payload.get("binding_version") == 1
    fact = PrdFact(
        id=event.id,
        rank=len(facts),
        above="" if kind == FactKind.PARSE and (current or not facts) else above(event),
        prd_id=loose(payload, "prd_id") or DEFAULT_PRD,
        kind=kind,
        current=current,
        revision=revision,
        observed_status=loose(payload, "expected_status"),
        title=loose(payload, "title"),
        source_sha256=loose(payload, "expected_prd_source_sha256" if kind == FactKind.PLAN else "source_sha256"),
        material_sha256=loose(payload, "material_sha256"),
        substance="",
        requirements=(),
        known_as=tuple(known_as),
        content_event_id=loose(payload, "content_event_id") if bound else "",
        review_event_id=loose(payload, "review_event_id") if bound else "",
        bridged=DEVICE_KEY in event.payload,
    )
    return (
        _with_substance(fact, payload, content_ancestor(facts, fact))
        if kind in (FactKind.PARSE, FactKind.REVISION)
        else fact
    )


def _with_substance(fact: PrdFact, payload: Payload, base: PrdFact | None) -> PrdFact:
    inherited = base.requirements if base and fact.kind == FactKind.REVISION else ()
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
