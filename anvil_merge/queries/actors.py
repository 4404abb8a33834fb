"""Who is behind the names in the log, as far as git can tell."""

from collections import defaultdict

from anvil_merge.log.actors import Actor, Names, device_of
from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.queries import event_origins
from anvil_merge.results import ActorRow
from anvil_merge.storage.store import LogStore


def listing(store: LogStore) -> list[ActorRow]:
    """List each name and device that has written, with its last activity and who committed its events."""
    events = [event for event in event_origins.every_event(store) if event.actor != SYSTEM_ACTOR]
    committers = event_origins.committers(store, [event.line for event in events])
    grouped: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for event in events:
        grouped[event.actor, device_of(event.payload).id].append(event)
    by_actor = {}
    for (name, _), written in sorted(grouped.items()):
        written.sort(key=lambda event: event.instant)
        by_actor[Actor(name, *device_of(written[-1].payload))] = written  # under its latest label
    names = Names(by_actor)
    return [
        ActorRow(
            name=actor.name,
            device=actor.device,
            device_label=actor.label,
            shown_as=names.of(actor),
            events=len(written),
            last_active=written[-1].timestamp,
            committers=None if committers is None else _committers_of(written, committers),
        )
        for actor, written in by_actor.items()
    ]


def _committers_of(events: list[Event], committers: dict[bytes, list[str]]) -> list[str]:
    return sorted({committer for event in events for committer in committers.get(event.line, ())})
