"""Which PRD events count. This causal rule stands above clock order; legacy payloads pass through it untouched."""

from collections.abc import Iterator

from anvil_merge.state.model import PrdFact

_CONTENT = ("parse", "revision")
_OBSERVED = {"review": ("reviewed", "approved"), "approval": ("approved",)}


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


class Policy:
    def __init__(self, facts: dict[str, PrdFact]) -> None:
        self.facts = facts
        self.losses: dict[str, str] = {}  # why each losing fact loses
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
        for fact in self._current("review", "approval"):
            if loss := self._judge_lifecycle(fact):
                self.losses[fact.id] = loss

    def only_retitles(self, fact_id: str) -> bool:
        fact, base = self.facts[fact_id], self._bases[fact_id]
        return fact.current and base is not None and _same_substance(fact, base)

    def _current(self, *kinds: str) -> list[PrdFact]:
        return [fact for fact in self.facts.values() if fact.kind in kinds and fact.current]

    def _descends(self, fact: PrdFact, ancestor: PrdFact) -> bool:
        return next((up for up in ancestors(self.facts, fact) if up.rank <= ancestor.rank), None) == ancestor

    def _judge_parses(self) -> None:
        """The first writer wins a create-if-absent parse."""
        for parse in self._current("parse"):
            first = self._first_parses.setdefault(parse.prd_id, parse)
            if first is not parse:
                self.losses[parse.id] = f"{first.id} created PRD {parse.prd_id} first"

    def _judge_revisions(self) -> None:
        """Of the revisions made to one substance, the earliest that changes it wins. Titles are settled apart."""
        roots: dict[str, PrdFact] = {}  # for each content, the nearest one at or above it that changed substance
        groups: dict[str, list[PrdFact]] = {}
        for fact in self.facts.values():
            if fact.kind in _CONTENT:
                base = self._bases[fact.id]
                roots[fact.id] = roots[base.id] if base and _same_substance(fact, base) else fact
                if fact.kind == "revision" and fact.current and base:
                    groups.setdefault(roots[base.id].id, []).append(fact)
                elif fact.kind == "revision" and fact.current:
                    self.losses[fact.id] = "the PRD content or plan that it builds on does not count"
        titled: list[tuple[int, bool, int, PrdFact]] = []
        for root_id, group in groups.items():
            root = self.facts[root_id]
            if root_id in self.losses:
                self.losses |= {fact.id: f"it revises {root_id}, which does not count" for fact in group}
                continue
            titled += [
                (f.revision, True, f.rank, f) for f in group if _same_substance(f, root) and f.title != root.title
            ]
            if winner := next((fact for fact in group if not _same_substance(fact, root)), None):
                titled.append((winner.revision, False, winner.rank, winner))
                self._successors[root_id] = winner
                for fact in group:
                    if fact is not winner and not self._descends(winner, fact):
                        self.losses[fact.id] = f"{winner.id} changed the substance of PRD {fact.prd_id} first"
        self.titles = {fact.prd_id: fact.title for *_, fact in sorted(titled)}

    def _judge_plans(self) -> None:
        """A plan counts if it was made for the final content, or lies on the way to it."""
        on_the_way = {
            up.id for head in self.heads.values() for up in ancestors(self.facts, head) if up.prd_id == head.prd_id
        }
        for plan in self._current("plan"):
            base = self._bases[plan.id]
            if (
                not base
                or base.id in self.losses
                or (base.revision, base.source_sha256) != (plan.revision, plan.source_sha256)
            ):
                self.losses[plan.id] = "the PRD content that it plans does not count"
            elif base is not (head := self.heads[plan.prd_id]) and plan.id not in on_the_way:
                self.losses[plan.id] = f"it plans revision {plan.revision}, and {head.id} revised the PRD meanwhile"

    def _judge_lifecycle(self, fact: PrdFact) -> str:
        """A review or approval is bound to the content that it descends from, and to the status that it saw."""
        base, first = self._bases[fact.id], self._first_parses.get(fact.prd_id)
        if not base or base.id in self.losses or (first and self._roots[fact.id] != first.id):
            return "the PRD content that it judges does not count"
        if base.revision != fact.revision:
            return f"it judges revision {fact.revision} but follows revision {base.revision}"
        if fact.content_event_id:
            digests_match = (fact.source_sha256, fact.material_sha256) == (base.source_sha256, base.material_sha256)
            if not digests_match or fact.content_event_id not in base.known_as:
                return f"it is bound to other content than {base.id}"
            review = self.facts.get(fact.review_event_id)
            if fact.kind == "approval" and not (
                review
                and review.id not in self.losses
                and review.content_event_id == fact.content_event_id
                and self._descends(fact, review)
            ):
                return "the review that it follows does not count"
        successor = self._successors.get(base.id)
        if successor and not self._descends(successor, fact):
            seen = fact.rank < successor.rank and successor.observed_status in _OBSERVED[fact.kind]
            return "" if seen else f"{successor.id} changed the substance of PRD {fact.prd_id} meanwhile"
        return ""
