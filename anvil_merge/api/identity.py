"""Who is behind the names in the log, as far as git can tell."""

from collections import defaultdict
from typing import TypedDict

from anvil_merge.api.reader import Reader
from anvil_merge.log.actors import Actor, Names, device_of
from anvil_merge.log.event import SYSTEM_ACTOR, Event


class ActorRow(TypedDict):
    """A name on a device."""

    name: str
    device: str  # "" for events that record none
    device_label: str
    shown_as: str  # as tables and messages name it. Filters take this too.
    events: int
    last_active: str
    committers: list[str] | None  # of the commits that brought its events; None if this clone lacks the history


class Identity(Reader):
    def actors(self) -> list[ActorRow]:
        """List each name and device that has written, with its last activity and who committed its events."""
        from anvil_merge.upkeep import origins

        events = [event for event in origins.every_event(self.folder) if event.actor != SYSTEM_ACTOR]
        committers = origins.committers(self.folder, [event.line for event in events])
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
