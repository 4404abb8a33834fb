"""The effect of the PRD events that the policy keeps.

Inside a planning batch anvil checks what an operation expected to find, so there a mismatch fails the batch.
"""

from anvil_merge.log.event import Event
from anvil_merge.state.action import Action, Field, Reach, Schema
from anvil_merge.state.fields import DEFAULT_PRD, loose, number, objects, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Prd
from anvil_merge.state.reasons import Reason, SetAsideKind, Unmet
from anvil_merge.state.statuses import PrdStatus


def _named(fold: Fold, event: Event) -> Prd:
    prd_id = text(event.payload, "prd_id", DEFAULT_PRD)
    if prd := fold.state.prds[prd_id]:
        return prd
    raise Unmet(Reason.NO_PRD, prd_id, kind=SetAsideKind.SKIPPED)


def _content(event: Event, own_id: str, revision: int, requirement_ids: tuple[str, ...]) -> Prd:
    payload = event.payload
    digests = loose(payload, "source_sha256"), loose(payload, "material_sha256")
    prd_id, title = text(payload, "prd_id", DEFAULT_PRD), text(payload, "title", "")
    return Prd(prd_id, title, PrdStatus.DRAFT, revision, *digests, own_id, requirement_ids, event.id)


def _requirement_ids(event: Event, key: str) -> tuple[str, ...]:
    return tuple(loose(requirement, "id") for requirement in objects(event.payload, key))


def parsed(fold: Fold, event: Event, own_id: str) -> None:
    prd = _content(event, own_id, 1, _requirement_ids(event, "requirements"))
    if event.payload.get("expected_absent") is True and (old := fold.state.prds[prd.id]):
        raise Unmet(Reason.PRD_EXISTS, old.changed_by, prd.id, kind=SetAsideKind.SKIPPED)
    fold.state.prds.put(prd)


def revised(fold: Fold, event: Event, own_id: str) -> None:
    payload, old = event.payload, _named(fold, event)
    revision, added = number(payload, "revision") or old.revision + 1, _requirement_ids(event, "requirements_added")
    bound = payload.get("lineage_version") == 1
    if own_id != event.id:
        _expect(old, "revision", revision - 1)
        _expect(old, "status", payload.get("expected_status"))
        _expect(old, "content_event_id", payload.get("parent_content_event_id"))
    if fold.state.dialect.needs_references and (twice := set(added) & set(old.requirement_ids)):
        raise Unmet(Reason.REQUIREMENT_EXISTS, min(twice))
    prd = _content(event, own_id, revision, (*old.requirement_ids, *added))
    if bound:
        keeps_status = prd.material_sha256 == old.material_sha256
        keeps_status &= old.reviewed_content_id == payload.get("parent_content_event_id")
    else:
        keeps_status = fold.state.dialect.keeps_unbound_status and fold.prd_policy.only_retitles(event.id)
    if keeps_status and old.status != PrdStatus.DRAFT:
        prd = prd._replace(status=old.status, reviewed_content_id=own_id, review_event_id=old.review_event_id)
    fold.state.prds.put(prd)


def reviewed(fold: Fold, event: Event, own_id: str) -> None:
    prd = _lifecycle(fold, event, own_id)
    if prd:
        content_id = loose(event.payload, "content_event_id") or prd.content_event_id
        fold.state.prds.put(
            prd._replace(status=PrdStatus.REVIEWED, reviewed_content_id=content_id, review_event_id=own_id)
        )


def approved(fold: Fold, event: Event, own_id: str) -> None:
    prd = _lifecycle(fold, event, own_id)
    if prd and event.payload.get("binding_version") == 1:
        _expect(prd, "content_event_id", event.payload.get("content_event_id"))
        _expect(prd, "review_event_id", event.payload.get("review_event_id"))
    if prd:
        fold.state.prds.put(prd._replace(status=PrdStatus.APPROVED))


def _lifecycle(fold: Fold, event: Event, own_id: str) -> Prd | None:
    """Check what a review or approval observed. Return the PRD to promote, if it promotes one."""
    prd = _named(fold, event)._replace(changed_by=event.id)
    if event.payload.get("binding_version") is None and not fold.state.dialect.keeps_unbound_status:
        fold.state.prds.put(prd._replace(status=PrdStatus.DRAFT, reviewed_content_id="", review_event_id=""))
        return None
    _expect(prd, "status", event.payload.get("expected_status"))
    judged = event.payload.get("content_event_id")
    if fold.state.dialect.needs_references and judged != prd.content_event_id:
        raise Unmet(Reason.PRD_RETITLED, judged, prd.content_event_id, prd.id)
    if own_id != event.id:
        _expect(prd, "revision", event.payload.get("expected_revision"))
        _expect(prd, "content_event_id", event.payload.get("content_event_id"))
    return prd


def _expect(prd: Prd, field: str, expected: object) -> None:
    if expected is not None and getattr(prd, field) != expected:
        raise Unmet(Reason.PRD_UNEXPECTED, prd.id, field, getattr(prd, field), expected, kind=SetAsideKind.SKIPPED)


# Each also takes the id by which later events cite this one. Inside a plan that is not the event's id.
EFFECTS = {"prd.parsed": parsed, "prd.revised": revised, "prd.reviewed": reviewed, "prd.approved": approved}


def _on_its_own(fold: Fold, event: Event) -> None:
    if loss := fold.prd_policy.losses.get(event.id):
        raise Unmet.of(loss)
    EFFECTS[event.action](fold, event, event.id)


_CONTENT = Schema(optional={"prd_id": Field.NAME, "title": Field.TITLE})

ACTIONS = (
    Action("prd.parsed", _on_its_own, _CONTENT, reach=Reach.SETTING),
    Action("prd.revised", _on_its_own, _CONTENT, reach=Reach.SETTING),
    Action("prd.reviewed", _on_its_own, reach=Reach.SETTING),
    Action("prd.approved", _on_its_own, reach=Reach.SETTING),
)
