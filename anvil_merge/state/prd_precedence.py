"""Which PRD events count. This causal rule stands above clock order; legacy payloads pass through it untouched."""

from collections.abc import Iterator

from anvil_merge.state.model import PrdFact
from anvil_merge.state.reasons import Cause, Reason, SetAsideKind
from anvil_merge.state.statuses import FactKind, PrdStatus

_CONTENT = (FactKind.PARSE, FactKind.REVISION)
_OBSERVED: dict[str, tuple[PrdStatus, ...]] = {
    FactKind.REVIEW: (PrdStatus.REVIEWED, PrdStatus.APPROVED),
    FactKind.APPROVAL: (PrdStatus.APPROVED,),
}


def _loss(reason: Reason, *details: object, blockers: tuple[str, ...] = ()) -> Cause:
    return Cause(reason, tuple(map(str, details)), SetAsideKind.SKIPPED, blockers)


def _beaten(fact: PrdFact, winner: PrdFact) -> Cause:
    return _loss(Reason.PRD_REVISED, winner.id, fact.prd_id, blockers=(winner.id,))


def ancestors(facts: dict[str, PrdFact], fact: PrdFact) -> Iterator[PrdFact]:
    while fact.above in facts:
        fact = facts[fact.above]
        yield fact


def content_ancestor(facts: dict[str, PrdFact], fact: PrdFact) -> PrdFact | None:
    return next((up for up in ancestors(facts, fact) if up.kind in _CONTENT and up.prd_id == fact.prd_id), None)


def _same_substance(one: PrdFact, other: PrdFact) -> bool:
    if one.material_sha256 and other.material_sha256:
        return one.material_sha256 == other.material_sha256
    return one.substance == other.substance


class PrdPolicy:
    """The judgement of all PRD facts: which of them lose, and each PRD's final content and title."""

    def __init__(self, facts: dict[str, PrdFact]) -> None:
        self.facts = facts
        self.losses: dict[str, Cause] = {}  # why each losing fact loses
        self.titles: dict[str, str] = {}  # the title of each PRD that a current revision names
        self.heads: dict[str, PrdFact] = {}  # the final content of each PRD
        self._successors: dict[str, PrdFact] = {}  # for each content, the material revision that replaced it
        self._bases = {fact.id: content_ancestor(facts, fact) for fact in facts.values()}
        self._roots: dict[str, str] = {}  # where each fact's chain starts; a create-if-absent parse starts one
        for fact in facts.values():
            self._roots[fact.id] = self._roots.get(fact.above, fact.id)
        self._first_parses: dict[str, PrdFact] = {}
        self._judge_parses()
        self._judge_revisions()
        self.heads = {f.prd_id: f for f in facts.values() if f.kind in _CONTENT and f.id not in self.losses}
        self._judge_plans()
        for fact in self._current(FactKind.REVIEW, FactKind.APPROVAL):
            if loss := self._judge_lifecycle(fact):
                self.losses[fact.id] = loss

    def only_retitles(self, fact_id: str) -> bool:
        fact, base = self.facts[fact_id], self._bases[fact_id]
        return fact.current and base is not None and _same_substance(fact, base)

    def _without(self, base: PrdFact | None) -> Cause:
        """Return the loss of a fact whose content does not count. Whatever beat that content blocks it too."""
        loss = self.losses.get(base.id) if base else None
        return _loss(Reason.CONTENT_SET_ASIDE, blockers=loss.blockers if loss else ())

    def _current(self, *kinds: FactKind) -> list[PrdFact]:
        return [fact for fact in self.facts.values() if fact.kind in kinds and fact.current]

    def _descends(self, fact: PrdFact, ancestor: PrdFact) -> bool:
        return next((up for up in ancestors(self.facts, fact) if up.rank <= ancestor.rank), None) == ancestor

    def _judge_parses(self) -> None:
        """Mark every create-if-absent parse of a PRD as lost, except the first."""
        for parse in self._current(FactKind.PARSE):
            first = self._first_parses.setdefault(parse.prd_id, parse)
            if first is not parse:
                self.losses[parse.id] = _loss(Reason.PRD_EXISTS, first.id, parse.prd_id, blockers=(first.id,))

    def _judge_revisions(self) -> None:
        """Mark the revisions that lose, and choose each PRD's title.

        Of the revisions made to one substance, the earliest that changes it wins. Titles are chosen apart.
        """
        roots: dict[str, PrdFact] = {}  # for each content, the nearest one at or above it that changed substance
        groups: dict[str, list[PrdFact]] = {}
        for fact in self.facts.values():
            if fact.kind in _CONTENT:
                base = self._bases[fact.id]
                roots[fact.id] = roots[base.id] if base and _same_substance(fact, base) else fact
                if fact.kind == FactKind.REVISION and fact.current and base:
                    groups.setdefault(roots[base.id].id, []).append(fact)
                elif fact.kind == FactKind.REVISION and fact.current:
                    self.losses[fact.id] = self._without(None)
        titled: list[tuple[int, bool, int, PrdFact]] = []
        for root_id, group in groups.items():
            root = self.facts[root_id]
            if root_id in self.losses:
                self.losses |= {fact.id: self._without(root) for fact in group}
                continue
            retitlings = (f for f in group if _same_substance(f, root) and (f.title != root.title or f.bridged))
            titled += [(fact.revision, True, fact.rank, fact) for fact in retitlings]
            if winner := next((fact for fact in group if not _same_substance(fact, root)), None):
                titled.append((winner.revision, False, winner.rank, winner))
                self._successors[root_id] = winner
                for fact in group:
                    if fact is not winner and not self._descends(winner, fact):
                        self.losses[fact.id] = _beaten(fact, winner)
        self.titles = {fact.prd_id: fact.title for *_, fact in sorted(titled)}

    def _judge_plans(self) -> None:
        """Mark the plans that lose. A plan counts if it was made for the final content, or lies on the way to it."""
        on_the_way = {
            up.id for head in self.heads.values() for up in ancestors(self.facts, head) if up.prd_id == head.prd_id
        }
        for plan in self._current(FactKind.PLAN):
            base = self._bases[plan.id]
            if (
                not base
                or base.id in self.losses
                or (base.revision, base.source_sha256) != (plan.revision, plan.source_sha256)
            ):
                self.losses[plan.id] = self._without(base)
            elif base is not (head := self.heads[plan.prd_id]) and plan.id not in on_the_way:
                self.losses[plan.id] = _beaten(plan, head)

    def _judge_lifecycle(self, fact: PrdFact) -> Cause | None:
        """Return why a review or approval loses, if it does.

        It is bound to the content that it descends from, and to the status that it saw.
        """
        base, first = self._bases[fact.id], self._first_parses.get(fact.prd_id)
        if not base or base.id in self.losses or (first and self._roots[fact.id] != first.id):
            return self._without(base)
        if base.revision != fact.revision:
            return _loss(Reason.PRD_AT_OTHER_REVISION, fact.revision, fact.prd_id, base.revision)
        if fact.content_event_id:
            digests_match = (fact.source_sha256, fact.material_sha256) == (base.source_sha256, base.material_sha256)
            if not digests_match or fact.content_event_id not in base.known_as:
                return _loss(Reason.OTHER_CONTENT, base.id)
            review = self.facts.get(fact.review_event_id)
            if fact.kind == FactKind.APPROVAL and not (
                review
                and review.id not in self.losses
                and review.content_event_id == fact.content_event_id
                and self._descends(fact, review)
            ):
                return _loss(Reason.REVIEW_SET_ASIDE)
        successor = self._successors.get(base.id)
        if successor and not self._descends(successor, fact):
            seen = fact.rank < successor.rank and successor.observed_status in _OBSERVED[fact.kind]
            return None if seen else _beaten(fact, successor)
        return None
