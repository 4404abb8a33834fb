"""The project, and the features under which its tasks are grouped."""

from anvil_merge.log.event import Event
from anvil_merge.state.action import Action, Creates, Field, Reach, Schema, naming
from anvil_merge.state.fields import DEFAULT_PRD, loose, text
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import Feature, Index, ProjectRecord, is_hash_suffixed, key_of
from anvil_merge.state.reasons import Reason, SetAsideKind, Unmet


def project_created(fold: Fold, event: Event) -> None:
    fold.state.projects.put(ProjectRecord(text(event.payload, "id", event.target_id), text(event.payload, "name", "")))


def feature_created(fold: Fold, event: Event) -> None:
    payload = event.payload
    feature_id = text(payload, "id", event.target_id)
    old = fold.state.features[feature_id]
    if "imported_from" in payload and (old or fold.state.removed[key_of("feature", feature_id)]):
        raise Unmet(Reason.ALREADY, feature_id, "imported", kind=SetAsideKind.REDUNDANT)
    if old and is_hash_suffixed(feature_id):
        raise Unmet(Reason.ID_TAKEN, feature_id, "feature", old.event_id)
    title, prd_id = text(payload, "title", ""), text(payload, "prd_id", DEFAULT_PRD)
    fold.state.features.put(
        Feature(feature_id, title, prd_id, old.event_id if old else event.id, loose(payload, "old_id"))
    )


def feature_deleted(fold: Fold, event: Event) -> None:
    feature_id = text(event.payload, "feature_id")
    if not fold.state.features[feature_id]:
        raise Unmet(Reason.NO_FEATURE, feature_id)
    if tasks := [task.id for task in fold.state.tasks.all() if task.feature_id == feature_id]:
        raise Unmet(Reason.FEATURE_IN_USE, feature_id, min(tasks))
    fold.state.features.remove(feature_id)
    fold.state.removed.put(Index(key_of("feature", feature_id), (event.id,)))


ACTIONS = (
    Action("project.created", project_created),
    Action(
        "feature.created",
        feature_created,
        Schema(required={"id": Field.NAME, "title": Field.NAME}, optional={"description": Field.TEXT}),
        touches=naming("id"),
        reach=Reach.SETTING,
        creates=Creates("F", "id"),
    ),
    Action("feature.deleted", feature_deleted, reach=Reach.EVERYTHING),
)
