"""Telling an author that someone else ended its attempt at a task."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.queries import attempts
from anvil_merge.queries.landing import target_of
from anvil_merge.state.statuses import OPEN_IN_SQL
from anvil_merge.storage import device
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore

_AUDIENCE = "authors"
_STILL_NEWS = timedelta(days=7)  # on a task that has ended by now
_ENDINGS = f"""
    SELECT events.id, claims.id, claims.task_id, claims.claimed_by, claims.device, events.actor FROM (
        SELECT claim_id, review_event_id AS ending FROM evidence WHERE decision = 'rejected'
        UNION ALL SELECT id, ended_by FROM claims WHERE evidence_id = '' AND ended_by != ''
    ) AS ended CROSS JOIN claims ON claims.id = ended.claim_id CROSS JOIN events ON events.id = ending
    CROSS JOIN tasks ON tasks.id = claims.task_id
    WHERE (events.actor != claims.claimed_by OR events.device != claims.device)
    AND (tasks.{OPEN_IN_SQL} OR events.timestamp > ?)
"""


def tell_author(
    store: LogStore,
    view: Projection,
    actor: Callable[[], str],
) -> None:
    """Say, once, that someone else rejected the actor's work, released its claim, or took over after its lease.

    Beside anvil, which alone is told names, anyone on the author's device hears of it unless ANVIL_ACTOR is set.
    """
    if not (ended := view.db.execute(_ENDINGS, [timestamp_of(datetime.now(UTC) - _STILL_NEWS)]).fetchall()):
        return
    here = ("", device.current_id(store.folder.root))
    on_this_device = {event_id: row for event_id, *row in ended if row[3] in here}
    is_nameless = view.state.dialect.anvil and not workspaces.named_actor()
    with suppress(OSError):  # a reader who may not write would be told every time
        notices = {}
        for event_id in store.database.unreported(_AUDIENCE, on_this_device):
            claim_id, task_id, author, authors_device, ender = on_this_device[event_id]
            if author == actor() or (is_nameless and authors_device and ender != actor()):
                notices[event_id] = _what_happened(store, view, task_id, claim_id)
        store.reporter.say_once(_AUDIENCE, notices)


def _what_happened(store: LogStore, view: Projection, task_id: str, claim_id: str) -> str:
    attempt = next(one for one in attempts.of_task(view, task_id) if one["claim_id"] == claim_id)
    task, alias = view.state.tasks[task_id], view.alias(task_id)
    assert task
    advice = "Stop work on it, unless you claim it again."
    if attempt["outcome"] == "rejected":
        advice = f"Do not merge {attempt['branch'] or 'it'} as it is."
        with suppress(Refusal):  # a bad setting is no reason to withhold the news
            if attempt["branch"] and attempt["branch"] == target_of(store).branch:
                advice = f"It was submitted from {attempt['branch']}, so fix it or undo it there."
    if task.claim_id != claim_id and (successor := view.state.claims[task.claim_id]):
        advice += f" {successor.claimed_by} has claimed it since."
    ending = attempts.ending_in_words(attempt).removesuffix(".")
    return f"{attempt['actor']}'s work on {alias} ({task.title}) was {ending}. {advice}"
